//! Signed logs, as pure functions of bytes: no files, no network, no clock.
//!
//! - A log is JSON Lines, append-only. A line is exactly `{"entry":ENTRY,"sig":"BASE64"}` and a line feed.
//! - `sig` is Ed25519 over `skillpkg-log-entry`, a zero byte, and the bytes of `ENTRY`.
//! - A line's hash is SHA-256 of the line without its line feed. Each entry names the hash of the line before.
//! - The hash of the first line of `registry.log` is the registry's id, which every other entry names.
//! - A broken link, a bad signature or a key that was never a member spoils the log: it is refused.
//! - A member's entry that lacks authority, breaks a limit or lies past that member's revocation is *void*: it stays in
//!   the chain and has no effect, except that a version it releases is taken. Writers refuse to add one.

mod entry;
mod line;
mod registry;
mod signatures;
mod skill;
#[cfg(test)]
mod tests;

pub use entry::*;
pub use line::{FORMAT, Line, MAX_LINE_BYTES, lines};
pub use registry::{Member, RegistryLog};
pub use signatures::Signatures;
pub use skill::{Published, SkillLog};

use crate::{Digest, Error, Name};

pub const REGISTRY_LOG: &str = "registry.log";

/// Where a registry keeps a skill's log. The shard comes from a hash, as names often share a prefix.
pub fn skill_log_path(name: &Name) -> String {
    format!("index/{:02x}/{}.log", Digest::of(name.key()).0[0], name.key())
}

/// Where a registry keeps a tarball.
pub fn package_path(digest: &Digest) -> String {
    format!("packages/{:02x}/{}", digest.0[0], digest.hex())
}

/// How much to check of the lines that extend a log. Links and authority are always checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    /// No signature: these very bytes were verified before.
    Cached,
    /// The signature that ends each run by one key, which vouches for the run, and those at revocation heads.
    Runs,
    /// Every signature.
    All,
    /// Every signature, and a void entry is an error: for lines about to be written.
    New,
}

/// An entry that is chained but has no effect.
#[derive(Clone, Debug)]
pub struct Void {
    /// Counted from 1.
    pub line: usize,
    pub reason: Error,
}
