//! What every kind of registry can be asked. Nothing that a [`Remote`] answers is trusted.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use skillpkg_format::log::Head;
use skillpkg_format::{Digest, Name, Range, Result};

use crate::directory::Finder;
use crate::http::{Foreseen, HttpRemote};

/// Asks for `registry.log` and some skills' logs, past the heads that the asker has.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LogQuery {
    pub registry: Option<Head>,
    pub skills: BTreeMap<Name, Option<Head>>,
    /// Also answer, whole, for every other skill that any release of these depends on, directly or not.
    pub closure: bool,
    /// These are about to be resolved and installed, so a server may send the tarballs that it expects to be chosen.
    pub to_install: BTreeMap<Name, Range>,
}

/// How a log compares with the head that was asked about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LogTail {
    /// The lines past that head; none if nothing is new.
    Past(Bytes),
    /// The whole log: no head was given, or the log does not pass through it. Empty if there is no such log.
    Whole(Bytes),
}

/// Read from one commit where the registry allows it.
#[derive(Clone, Debug)]
pub struct LogUpdate {
    pub registry: LogTail,
    /// A log that was asked about with a head, and still ends there, may be left out.
    pub skills: Vec<(Name, LogTail)>,
}

/// Takes the parts of a download as they arrive: the logs first, then the tarballs in any order.
pub trait Receiver {
    fn logs(&mut self, update: LogUpdate) -> Result<()>;

    /// `body` yields exactly `size` bytes, or fails.
    fn package(&mut self, digest: Digest, size: u64, body: &mut dyn Read) -> Result<()>;

    /// Comes last, if a server was told of skills [to install](LogQuery::to_install).
    fn foreseen(&mut self, _: Foreseen) {}
}

/// One write: all of it lands as one commit, or none does.
#[derive(Clone, Debug, Default)]
pub struct Submission {
    /// Signed lines to append to `registry.log`.
    pub registry: String,
    /// Signed lines to append to each skill's log.
    pub skills: BTreeMap<Name, String>,
    /// The tarballs that those lines release.
    pub packages: BTreeMap<Digest, Tarball>,
}

#[derive(Clone, Debug)]
pub enum Tarball {
    Memory(Bytes),
    File(PathBuf),
}

pub trait Remote: Send + Sync {
    /// Answers `query`, then sends each of `packages` that it has, all in one round trip where it can.
    fn fetch(&self, query: &LogQuery, packages: &[Digest], receiver: &mut dyn Receiver) -> Result<()>;

    /// Every skill's name, or `None` if this kind of registry cannot list them.
    fn names(&self) -> Result<Option<Vec<Name>>>;

    /// What answers questions about all skills at once. It may keep files in the folder `cache`.
    fn finder(&self, cache: &Path) -> Box<dyn Finder>;

    /// Itself, if it is reached over HTTP, as a registry that keeps reports is.
    fn as_server(&self) -> Option<&HttpRemote> {
        None
    }

    /// Checks and durably stores `submission`. Fails with `ErrorKind::Raced` if a line no longer follows its log.
    fn submit(&self, submission: &Submission) -> Result<()>;
}
