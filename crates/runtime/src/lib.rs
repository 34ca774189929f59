//! Calling installed skills. The command line, MCP and HTTP all go through [`Runtime::call`].

pub mod call_log;
mod catalog;
mod deployment;
mod engine;
mod envelope;
mod failure;
mod grants;
mod host;
mod live;
pub mod routing;
mod schema;
pub mod serve;
mod skill;
mod temp_folder;
pub mod tools;
mod traces;
pub mod worker;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use catalog::Catalog;
pub use deployment::{Deployed, Deployment, Source, Stamp};
pub use engine::{Options, Request, Runtime};
pub use failure::Failure;
pub use grants::files_named_in;
pub use host::Host;
pub use schema::{Schema, referred};
pub use skill::Skill;
pub use temp_folder::TempFolder;

/// A call that panicked must not stop the others.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
