//! The operations that span skills, registries and projects.

pub mod cache;
mod pack;
mod publish;
mod registry;
mod yank;

pub use pack::{Archive, pack};
pub use publish::{Failed, Publication, PublishOptions, Released, publish};
pub use registry::{Audit, VoidEntry, init_registry, verify_registry};
pub use yank::{Yanked, yank};
