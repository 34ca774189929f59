//! Tarballs that are kept outside git, in the S3-compatible store that `registry.log` names.
//!
//! - A tarball is the object `PREFIX/packages/<shard>/<sha256>`, stored before the commit that releases it.
//! - A purge commits the empty file `purged/<shard>/<sha256>` and then deletes the object. The file stops every
//!   reader at once, also one that has the tarball in memory.
//! - That file is written only while no live release has the tarball, stays for good, and bars every later release of
//!   it. So deleting a marked object is safe at any time, however late or often.

mod answer;
mod bucket;
mod credentials;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use git2::Oid;
use skillpkg_format::log::{self, Check, Line, SkillAction, SkillLog, package_path};
use skillpkg_format::{Digest, Result};

pub use self::bucket::Bucket;
pub use self::credentials::Credentials;
use super::{LARGE_BYTES, Snapshot, Store};
use crate::http::files::{CONNECTIONS, in_parallel};
use crate::remote::Submission;
use crate::wire::Content;

/// How many tarballs of a batch are fetched ahead of their turn.
const READ_AHEAD: usize = 4 * CONNECTIONS;

#[derive(Default)]
pub(super) struct Outside {
    credentials: OnceLock<Credentials>,
    /// By URL. Kept for their connections.
    buckets: Mutex<BTreeMap<String, Arc<Bucket>>>,
}

/// Fails unless `url` names an object store that `credentials` can write to. Returns it as `registry.log` records it.
pub fn check(url: &str, credentials: &Credentials) -> Result<String> {
    const PROBE: &str = "write-check";
    let bucket = Bucket::new(url, credentials)?;
    // Some stores make a bucket on the first write, which would hide a misspelt name.
    bucket.list(PROBE)?;
    bucket.put(PROBE, b"skillpkg\n")?;
    bucket.delete(PROBE)?;
    Ok(bucket.url().to_owned())
}

impl Store {
    /// Clones share the first credentials that any of them is given.
    #[must_use]
    pub fn with_credentials(self, credentials: Credentials) -> Self {
        self.0.outside.credentials.get_or_init(|| credentials);
        self
    }

    /// Stores the checked tarballs of `submission` durably, if this registry keeps them outside git.
    pub(super) fn keep_outside(&self, submission: &Submission) -> Result<bool> {
        if submission.packages.is_empty() {
            return Ok(false);
        }
        let Some(bucket) = self.snapshot()?.bucket()? else { return Ok(false) };
        let tarballs: Vec<_> = submission.packages.iter().collect();
        in_parallel(&tarballs, |(digest, tarball)| bucket.upload(&package_path(digest), tarball), |_, ()| Ok(()))?;
        Ok(true)
    }

    /// Deletes the tarballs that the landed `submission` purges, and all purged ones of a skill that it names with no
    /// lines, which is how a purge whose deletion failed is finished.
    pub(super) fn finish_purges(&self, submission: &Submission) -> Result<()> {
        let snapshot = self.snapshot()?;
        if snapshot.registry()?.packages().is_none() {
            return Ok(());
        }
        for (name, lines) in &submission.skills {
            // The marks decide what goes. The log only says where to look for them.
            let log =
                || SkillLog::read(name.clone(), &snapshot.skill_log(name)?, &*snapshot.registry()?, Check::Cached);
            match lines.is_empty() {
                true => self.delete_purged(log()?.releases().iter().map(|it| &it.release.digest))?,
                false => self.delete_purged(purged_by(lines, log)?.iter())?,
            }
        }
        Ok(())
    }

    /// Deletes the objects of those `digests` that are marked as purged.
    pub(super) fn delete_purged<'a>(&self, digests: impl Iterator<Item = &'a Digest>) -> Result<()> {
        for digest in digests {
            let snapshot = self.snapshot()?;
            if snapshot.is_purged(digest)?
                && let Some(bucket) = snapshot.bucket()?
            {
                bucket.delete(&package_path(digest)).map_err(|error| {
                    error
                        .context("the purge is recorded, but its tarball is not deleted")
                        .hint("it is no longer served; once the object store takes deletions, run the same purge again")
                })?;
            }
        }
        Ok(())
    }
}

impl Snapshot {
    /// The object store of this registry, if it has one. Contacts nothing.
    pub fn bucket(&self) -> Result<Option<Arc<Bucket>>> {
        let registry = self.registry()?;
        let Some(url) = registry.packages() else { return Ok(None) };
        let outside = &self.store.0.outside;
        let mut buckets = outside.buckets.lock().unwrap_or_else(PoisonError::into_inner);
        if !buckets.contains_key(url) {
            let bucket = Bucket::new(url, outside.credentials.get().unwrap_or(&Credentials::default()))?;
            buckets
                .insert(url.to_owned(), Arc::new(if self.store.0.is_long_lived { bucket.of_server() } else { bucket }));
        }
        Ok(buckets.get(url).cloned())
    }

    pub fn has_object_store(&self) -> bool {
        self.registry().is_ok_and(|registry| registry.packages().is_some())
    }

    /// Those of the tarballs that exist, in order. An object store is asked for several at a time.
    pub fn packages(self, digests: Vec<Digest>) -> impl Iterator<Item = Result<(Digest, Content)>> + Send {
        let is_outside = digests.len() > 1 && self.has_object_store();
        let mut ahead = BTreeMap::new();
        (0..digests.len()).filter_map(move |index| {
            if is_outside && index % READ_AHEAD == 0 {
                match self.read_ahead(&digests[index..digests.len().min(index + READ_AHEAD)]) {
                    Ok(small) => ahead = small,
                    Err(error) => return Some(Err(error)),
                }
            }
            let digest = digests[index];
            let found = ahead.remove(&digest).map_or_else(|| self.package(&digest), Ok);
            Some(found.transpose()?.map(|content| (digest, content)))
        })
    }

    /// Leaves out the large tarballs, whose connections could time out while they wait.
    fn read_ahead(&self, digests: &[Digest]) -> Result<BTreeMap<Digest, Option<Content>>> {
        let mut small = BTreeMap::new();
        let keep = |digest: &Digest, found: Option<Content>| {
            if found.as_ref().is_none_or(|content| content.size() <= LARGE_BYTES) {
                small.insert(*digest, found);
            }
            Ok(())
        };
        in_parallel(digests, |digest| self.package(digest), keep)?;
        Ok(small)
    }

    pub(super) fn open_outside(&self, digest: &Digest, may_cache: bool) -> Result<Option<Content>> {
        if self.is_purged(digest)? {
            return Ok(None);
        }
        let Some(bucket) = self.bucket()? else { return Ok(None) };
        let (cache, id) = (&self.store.0.caches.tarballs, cache_key(digest));
        if let Some(bytes) = cache.get(&id) {
            return Ok(Some(bytes.into()));
        }
        match bucket.open(&package_path(digest))? {
            Some(content) if may_cache && content.size() <= LARGE_BYTES => {
                let bytes = content.into_bytes()?;
                // A damaged object is the client's to refuse, and must not outlive its repair.
                if Digest::of(&bytes) == *digest {
                    cache.insert(id, bytes.clone());
                }
                Ok(Some(bytes.into()))
            }
            other => Ok(other),
        }
    }

    pub(super) fn is_purged(&self, digest: &Digest) -> Result<bool> {
        Ok(self.find(&purge_mark(digest))?.is_some())
    }
}

/// The cache of tarballs is keyed by git ids, which are as long as 20 bytes of a digest.
pub(super) fn cache_key(digest: &Digest) -> Oid {
    Oid::from_bytes(&digest.0[..20]).expect("an object id has 20 bytes")
}

pub(super) fn purge_mark(digest: &Digest) -> String {
    package_path(digest).replacen("packages", "purged", 1)
}

/// The tarballs of the releases that `lines` purge. `log` holds those lines.
pub(super) fn purged_by(lines: &str, log: impl FnOnce() -> Result<SkillLog>) -> Result<Vec<Digest>> {
    let mut versions = Vec::new();
    for line in log::lines(lines.as_bytes())? {
        if let SkillAction::Yank { version, yank } = Line::parse(line)?.entry.action
            && yank.purged
        {
            versions.push(version);
        }
    }
    if versions.is_empty() {
        return Ok(Vec::new());
    }
    let log = log()?;
    Ok(versions.iter().filter_map(|version| log.release(version)).map(|it| it.release.digest).collect())
}
