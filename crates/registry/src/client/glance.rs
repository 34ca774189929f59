//! The short check of an install that has nothing to do: have these logs moved since they were last read?

use skillpkg_format::log::{Head, REGISTRY_LOG};
use skillpkg_format::{Digest, ErrorKind, Name, Observer, Result, bail};

use super::Client;
use crate::remote::{LogQuery, LogTail, LogUpdate, Receiver};

/// One hash for the heads of `registry.log` and of some skills' logs.
fn fingerprint(heads: impl IntoIterator<Item = Option<Head>>) -> Option<Digest> {
    let hashes: Option<Vec<_>> = heads.into_iter().map(|head| Some(head?.hash.0)).collect();
    Some(Digest::of(hashes?.as_flattened()))
}

/// Whether an answer came, and held nothing new.
struct Quiet(bool);

impl Receiver for Quiet {
    fn logs(&mut self, update: LogUpdate) -> Result<()> {
        let is_empty = |tail: &LogTail| matches!(tail, LogTail::Past(lines) if lines.is_empty());
        self.0 = is_empty(&update.registry) && update.skills.iter().all(|(_, tail)| is_empty(tail));
        Ok(())
    }

    fn package(&mut self, _: Digest, _: u64, _: &mut dyn std::io::Read) -> Result<()> {
        bail!(Untrusted, "the registry sent a tarball that was not asked for")
    }
}

impl Client {
    /// Stands for the synced logs of `names` as they are now.
    pub fn fingerprint(&self, names: &[Name]) -> Option<Digest> {
        let skills = names.iter().map(|name| self.log(name)?.head());
        fingerprint(skills.chain([self.registry().map(|registry| registry.head())]))
    }

    /// Whether the logs of `names` are still as they were at `known`, a [`Self::fingerprint`]: this user has seen
    /// nothing newer, and the registry has nothing newer. What was concluded from them then still holds.
    pub fn is_unchanged(&mut self, names: &[Name], known: Digest, observer: &dyn Observer) -> Result<bool> {
        self.identify()?;
        let Some(id) = self.id.filter(|_| self.pinned && self.synced.is_empty()) else { return Ok(false) };
        let mut heads = self.trust.heads(id, &names.iter().map(Name::key).chain([REGISTRY_LOG]).collect::<Vec<_>>())?;
        if fingerprint(heads.iter().copied()) != Some(known) {
            return Ok(false);
        }
        if self.is_offline() {
            return Ok(true);
        }
        let query = LogQuery {
            registry: heads.pop().flatten(),
            skills: names.iter().cloned().zip(heads).collect(),
            ..LogQuery::default()
        };
        let mut quiet = Quiet(false);
        match self.connect(observer).and_then(|remote| remote.map_or(Ok(()), |it| it.fetch(&query, &[], &mut quiet))) {
            Ok(()) => Ok(quiet.0),
            Err(down) if down.kind == ErrorKind::Unreachable => {
                observer.warn(super::download::cache_stands_in(down));
                Ok(true)
            }
            // The full check says why.
            Err(_) => Ok(false),
        }
    }
}
