//! The operations that span skills, registries and projects.

mod audit;
pub mod cache;
mod change;
mod check;
mod cutover;
mod deploy;
mod deprecate;
mod examples;
mod gate;
mod members;
mod new;
mod pack;
mod publish;
mod python;
mod registry;
mod releases;
mod review;
mod search;
mod yank;

pub use audit::*;
pub use change::{ChangeOptions, apply};
pub use check::*;
pub use cutover::{SideHealth, cutover, routes, sides, warn_of_held};
pub use deploy::InstalledEnvironment;
pub use deprecate::*;
pub use examples::{TestOptions, Tested, Trial, Verdict, test};
pub use members::{Revoked, add_member, change_owners, members, revoke_member, revoke_token};
pub use new::{Template, new_skill};
pub use pack::{Archive, pack};
pub use publish::{Failed, Publication, PublishOptions, Released, publish};
pub use registry::{Audit, VoidEntry, init_registry, verify_registry};
pub use releases::{ReleaseDiff, diff_releases};
pub use review::{FileChange, FileChangeKind, review};
pub use search::*;
pub use yank::{Yanked, yank};
