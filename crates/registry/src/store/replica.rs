//! How fresh a mirror is. A replica follows its host in the background, so readers wait only for what it lacks.

use std::path::Path;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use skillpkg_format::log::{Head, REGISTRY_LOG, package_path, skill_log_path};
use skillpkg_format::{Digest, Error, ErrorKind, Result, error};

use super::upstream::Upstream;
use super::{Shared, Snapshot, Store};
use crate::Location;
use crate::remote::LogQuery;

const POLL_EVERY: Duration = Duration::from_millis(500);
/// A host that hangs must not stop reads.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// The steps of one command share a fetch for this long.
const CLIENT_FRESH_FOR: Duration = Duration::from_secs(3);

impl Store {
    /// Opens a registry for a process that lives long: up to `tarball_bytes` of small tarballs stay in memory.
    ///
    /// One on a git host is mirrored under `data`. A mirror that is there already opens even if the host is down.
    pub fn open_for_server(location: &Location, data: &Path, tarball_bytes: u64) -> Result<Self> {
        let url = match location {
            Location::Git(url) => url,
            Location::Disk(path) => return Self::unchecked(path, tarball_bytes, true, None)?.checked(),
            Location::Embedded | Location::Http(_) => {
                return Err(error!(
                    Invalid,
                    "the server serves a registry on its own disk or on a git host, not another server"
                )
                .hint("give `--registry` a `git+` URL, or a path from `skillpkg registry init PATH`"));
            }
        };
        let store = Self::mirror(url, &data.join("mirrors"), true, tarball_bytes)?;
        store.mending(|| match store.refresh() {
            Err(fault) if fault.kind != ErrorKind::Unreachable || store.tip().is_err() => Err(fault),
            _ => store.clone().checked()?.snapshot()?.registry(),
        })?;
        let (follower, loosener) = (Arc::downgrade(&store.0), store.clone());
        thread::Builder::new().spawn(move || follow(&follower))?;
        // If this fails, large tarballs are served from memory.
        thread::Builder::new().spawn(move || loosener.loosen_packed_tarballs())?;
        Ok(store)
    }

    /// Why the last exchange with the git host failed, if it did.
    pub fn upstream_fault(&self) -> Option<Error> {
        self.0.upstream.as_ref()?.contact().fault.clone()
    }

    /// As [`Self::snapshot`], for when a key or a name is about to be refused: a mirror fetches first.
    ///
    /// A replica whose host does not answer gives what it has.
    pub fn fresh_snapshot(&self) -> Result<Snapshot> {
        match &self.0.upstream {
            Some(upstream) if upstream.is_replica => await_fetch(upstream),
            _ => self.refresh()?,
        }
        self.snapshot()
    }

    /// A snapshot that is fresh if it would otherwise lack a name, head or tarball that is asked about.
    pub fn snapshot_for(&self, query: &LogQuery, packages: &[Digest]) -> Result<Snapshot> {
        let snapshot = self.snapshot()?;
        let is_behind = match &self.0.upstream {
            None => false,
            Some(upstream) if upstream.is_replica => snapshot.lacks(query, packages)?,
            Some(upstream) => upstream.contact().started.is_none_or(|it| it.elapsed() > CLIENT_FRESH_FOR),
        };
        if is_behind { self.fresh_snapshot() } else { Ok(snapshot) }
    }
}

impl Snapshot {
    fn lacks(&self, query: &LogQuery, packages: &[Digest]) -> Result<bool> {
        let lacks_log = |path: &str, head: Option<Head>| -> Result<bool> {
            let log = self.log(path)?;
            Ok(head.map_or(log.text().is_empty(), |head| log.past(head).is_none()))
        };
        for (name, &head) in &query.skills {
            if lacks_log(&skill_log_path(name), head)? {
                return Ok(true);
            }
        }
        // An object store has a tarball before any replica has its line.
        if self.registry()?.packages().is_none() {
            for digest in packages {
                if self.find(&package_path(digest))?.is_none() {
                    return Ok(true);
                }
            }
        }
        lacks_log(REGISTRY_LOG, query.registry)
    }
}

/// Waits for an exchange with the host that starts from now on.
fn await_fetch(upstream: &Upstream) {
    let (asked, mut contact) = (Instant::now(), upstream.contact());
    contact.is_awaited = true;
    upstream.changed.notify_all();
    drop(upstream.changed.wait_timeout_while(contact, LONGEST_WAIT, |contact| contact.started < Some(asked)));
}

/// Fetches at intervals and on demand, for as long as the store is in use.
fn follow(shared: &Weak<Shared>) {
    while let Some(store) = shared.upgrade().map(Store) {
        let Some(upstream) = &store.0.upstream else { return };
        drop(upstream.changed.wait_timeout_while(upstream.contact(), POLL_EVERY, |contact| !contact.is_awaited));
        upstream.contact().is_awaited = false;
        // `upstream_fault` keeps the failure.
        store.refresh().ok();
    }
}
