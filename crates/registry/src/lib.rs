//! Where logs and tarballs live, and the client that verifies what comes from there.

pub mod client;
pub mod directory;
pub mod git;
mod home;
pub mod http;
mod location;
mod race;
pub mod remote;
pub mod store;
pub mod wire;

pub use home::Home;
pub use location::Location;
