//! Projects: `skillpkg.toml`, the resolver and the installer.
//!
//! Every change takes three steps. A [`Session`] makes a [`Plan`], which writes nothing. Staging it fetches and checks
//! every file beside the project. Committing what is [`Staged`] only renames.

mod amend;
mod cutover;
mod edit;
mod export;
mod flags;
mod gate_settings;
mod git;
mod grants;
mod idle;
mod install;
mod links;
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
mod settle;
mod solve;
mod sources;

pub use amend::{Addition, Scope};
pub use cutover::{Cutover, Steering};
pub use flags::warn_deprecated;
pub use install::{Difference, InstallOptions, Outcome, Staged, is_committing};
pub use links::refuse_link;
pub use list::{Listed, Status};
pub use outdated::Outdated;
pub use plan::Plan;
pub use project::{Environment, Project};
pub use registries::RegistryChoice;
pub use session::Session;
pub use sources::{GitSpec, Spec};
