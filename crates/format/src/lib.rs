//! Every type that skillpkg stores, and its rules. Nothing here uses the network.

pub mod call;
mod digest;
pub mod disk;
mod error;
pub mod grant;
pub mod installed;
pub mod interface;
pub mod key;
mod kind;
pub mod lock;
pub mod log;
mod memo;
mod name;
mod observer;
pub mod period;
mod range;
pub mod skill;
pub mod tarball;
pub mod text;
pub mod token;

pub use digest::{Digest, Hashing};
pub use error::{Error, ErrorKind, Report, Result, Warning};
pub use key::{PublicKey, SecretKey};
pub use kind::Kind;
pub use name::Name;
pub use observer::{Observer, Recorder, Silent};
pub use range::{Range, Requirement};
pub use semver::Version;
