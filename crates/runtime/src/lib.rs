//! Calling installed skills. The command line, MCP and HTTP all go through [`Runtime::call`].

pub mod call_log;
mod catalog;
mod deployment;
mod engine;
mod failure;
mod grants;
pub mod routing;
mod schema;
pub mod serve;
mod skill;
pub mod tools;
mod traces;
pub mod worker;

pub use catalog::Catalog;
pub use deployment::{Deployed, Deployment, Host, Source, Stamp};
pub use engine::{Options, Request, Runtime};
pub use failure::Failure;
pub use grants::files_named_in;
pub use schema::{Schema, referred};
pub use skill::Skill;
