//! A registry on a git host, through a mirror on this disk.
//!
//! - The mirror's branch only ever names a commit that the host has had, and moves only in a [`Turn`].
//! - A client's mirror has the commits and trees since its first fetch, and the blobs that it has needed. A replica's
//!   has everything.

use std::path::Path;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use skillpkg_format::log::skill_log_path;
use skillpkg_format::{Digest, Error, ErrorKind, Name, Result, disk};

use super::branch::Turn;
use super::{BRANCH, Snapshot, Store};
use crate::git::{self, GitUrl};

/// Past this, and half of all logs, it is quicker to ask for their folder than for each of them.
const FEW_LOGS: usize = 256;
/// Git's time grows faster than the number of objects that one fetch names.
const LOGS_IN_A_FETCH: usize = 16_384;

pub(super) const FETCH: [&str; 5] =
    ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"];
/// A host that cannot filter sends everything instead.
pub(super) const NO_BLOBS: &str = "--filter=blob:none";

pub(super) struct Upstream {
    pub url: GitUrl,
    pub is_replica: bool,
    contact: Mutex<Contact>,
    pub changed: Condvar,
}

/// The last exchange with the host.
#[derive(Default)]
pub(super) struct Contact {
    /// Unless it failed, the mirror has all that the host had at this time.
    pub started: Option<Instant>,
    pub fault: Option<Error>,
    /// Whether a reader is waiting for the next one.
    pub is_awaited: bool,
}

impl Upstream {
    pub fn contact(&self) -> MutexGuard<'_, Contact> {
        self.contact.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn record(&self, started: Instant, fault: Option<Error>) {
        let mut contact = self.contact();
        (contact.started, contact.fault) = (Some(started), fault);
        self.changed.notify_all();
    }
}

impl Store {
    /// Opens the registry at `url` as it is now, through a mirror in the folder `cache`.
    pub fn open_git(url: &GitUrl, cache: &Path) -> Result<Self> {
        let store = Self::mirror(url, &cache.join("registries"), false, 0)?;
        store.mending(|| store.refresh().and_then(|()| store.clone().checked()))
    }

    /// Runs `work`. If that fails and this is a mirror that git finds damaged, fetches it anew and runs `work` again.
    pub(super) fn mending<T>(&self, work: impl Fn() -> Result<T>) -> Result<T> {
        let outcome = work();
        if outcome.is_ok() || self.0.upstream.is_none() || !git::is_damaged(self.path()) {
            return outcome;
        }
        let turn = git::claim_repository(self.path().parent().unwrap_or(self.path()))?;
        // Another command may have mended it meanwhile.
        if git::is_damaged(self.path()) {
            git::renew_repository(self.path())?;
        }
        drop(turn);
        self.close_handles();
        self.refresh().and_then(|()| work())
    }

    pub(super) fn mirror(url: &GitUrl, parent: &Path, is_replica: bool, tarball_bytes: u64) -> Result<Self> {
        let (path, _) = git::claim_repository(&parent.join(&Digest::of(url.as_str()).hex()[..32]))?;
        let upstream = Upstream { url: url.clone(), is_replica, contact: Mutex::default(), changed: Condvar::new() };
        Self::unchecked(&path, tarball_bytes, is_replica, Some(upstream))
    }

    /// Brings a mirror up to its host, or fails. Callers that wait together share one fetch.
    pub fn refresh(&self) -> Result<()> {
        let Some(upstream) = &self.0.upstream else { return Ok(()) };
        let asked = Instant::now();
        let turn = self.take_turn()?;
        let contact = upstream.contact();
        if contact.started >= Some(asked) {
            return contact.fault.clone().map_or(Ok(()), Err);
        }
        drop(contact);
        let before = self.tip().ok();
        self.pull(upstream, &turn)?;
        drop(turn);
        if self.tip().ok() != before {
            self.tidy();
        }
        Ok(())
    }

    pub(super) fn pull(&self, upstream: &Upstream, _: &Turn<'_>) -> Result<()> {
        git::clear_locks(self.path())?;
        if self.loose_tip().is_none() {
            // Git flushes no ref, so a power cut can leave it empty, and git then refuses to set it.
            disk::if_found(fs_err::remove_file(self.path().join(BRANCH)))?;
        }
        let args = match upstream.is_replica {
            // Loose tarballs can be streamed. Git would not flush them, and takes one that a power cut emptied for whole.
            true => [&["-c", "fetch.unpackLimit=100", "-c", "core.fsync=objects"], &FETCH[..]].concat(),
            false => [&FETCH[..], &[NO_BLOBS]].concat(),
        };
        let (started, refspec) = (Instant::now(), format!("+{BRANCH}:{BRANCH}"));
        let fetched = match upstream.is_replica || self.tip().is_ok() {
            true => git::run(self.path(), &args, &upstream.url, &[&refspec]).map(drop),
            // The logs are the history that counts, and the last commit has all of them.
            false => git::fetch_to_depth(self.path(), &args, "--depth=1", &upstream.url, &[&refspec]),
        };
        let fetched =
            fetched.map_err(|fault| if fault.kind == ErrorKind::NotFound { self.no_registry() } else { fault });
        upstream.record(started, fetched.clone().err());
        fetched
    }
}

impl Snapshot {
    /// Has a mirror fetch the logs of `names`, which may be all that there are.
    pub(crate) fn obtain_many_logs(&self, names: &[Name]) -> Result<()> {
        let Some(upstream) = self.store.promisor() else { return Ok(()) };
        if let Some(index) = self.root.folder(b"index").filter(|_| names.len() > FEW_LOGS) {
            let ids = names.iter().filter_map(|name| self.find(&skill_log_path(name)).transpose());
            let absent = self.store.absent(&ids.collect::<Result<Vec<_>>>()?)?.len();
            if absent > FEW_LOGS && !self.has_more_skills_than(2 * absent)? {
                let args = [&FETCH[..], &["--refetch", "--no-filter"]].concat();
                match git::run(self.store.path(), &args, &upstream.url, &[&index.to_string()]) {
                    // The host gives out no object by its id, and there is a way round that below.
                    Err(fault) if fault.kind == ErrorKind::NotFound => {}
                    outcome => drop(outcome?),
                }
            }
        }
        names.chunks(LOGS_IN_A_FETCH).try_for_each(|names| self.obtain_logs(names))
    }
}
