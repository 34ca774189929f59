//! Projects: `skillpkg.toml`, the resolver and the installer.
//!
//! Every change takes three steps. A [`Session`] makes a [`Plan`], which writes nothing. Staging it fetches and checks
//! every file beside the project. Committing what is [`Staged`] only renames.

mod cutover;
mod edit;
mod export;
mod flags;
mod gate_settings;
mod grants;
mod install;
mod list;
mod outdated;
mod plan;
mod project;
mod promote;
mod registries;
mod reporting;
mod resolve;
mod rollback;
mod routes;
mod session;
pub mod settings;
mod solve;
mod sources;

pub use cutover::{Cutover, Steering};
pub use flags::warn_deprecated;
pub use install::{Difference, InstallOptions, Outcome, Staged, is_committing, refuse_link};
pub use list::{Listed, Status};
pub use outdated::Outdated;
pub use plan::{Addition, Plan, Scope};
pub use project::{Environment, Project};
pub use registries::RegistryChoice;
pub use session::Session;
