//! A registry on a git host, through a mirror on this disk.
//!
//! - The mirror's branch only ever names a commit that the host has had, and moves only in a [`Turn`].
//! - A push without force is the compare-and-swap: the host takes it only on top of its own branch.
//! - A client's mirror has the commits and trees since its first fetch, and the blobs that it has needed. A replica's
//!   has everything.

use std::path::Path;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use git2::Oid;
use skillpkg_format::log::skill_log_path;
use skillpkg_format::{Digest, Error, ErrorKind, Name, Result, disk, error};

use super::branch::{self, Turn};
use super::{BRANCH, Snapshot, Store};
use crate::git::{self, GitUrl};
use crate::race::Race;

/// How long a writer keeps pushing while others win.
const PATIENCE: Duration = Duration::from_secs(90);
const PAUSE_PER_LOSS: Duration = Duration::from_millis(60);
/// A branch that cannot be moved for this long, by anyone, is locked for good or on a full disk.
const STUCK_AFTER: Duration = Duration::from_secs(5);

/// Past this, and half of all logs, it is quicker to ask for their folder than for each of them.
const FEW_LOGS: usize = 256;
/// Git's time grows faster than the number of objects that one fetch names.
const LOGS_IN_A_FETCH: usize = 16_384;

pub(super) const FETCH: [&str; 5] =
    ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"];
/// A host that cannot filter sends everything instead.
pub(super) const NO_BLOBS: &str = "--filter=blob:none";
/// Not thin, as the blobs that deltas would rest on may not be here.
const PUSH: [&str; 5] = ["push", "--quiet", "--no-thin", "--no-signed", "--recurse-submodules=no"];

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

    fn record(&self, started: Instant, fault: Option<Error>) {
        let mut contact = self.contact();
        (contact.started, contact.fault) = (Some(started), fault);
        self.changed.notify_all();
    }
}

impl Store {
    /// Opens the registry at `url` as it is now, through a mirror in the folder `cache`.
    pub fn open_git(url: &GitUrl, cache: &Path) -> Result<Self> {
        let store = Self::mirror(url, &cache.join("registries"), false, 0)?;
        store.refresh()?;
        store.checked()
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

    fn pull(&self, upstream: &Upstream, _: &Turn<'_>) -> Result<()> {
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

    /// Moves the branch from `from` to `to`, on the host first if there is one. False if another writer came first.
    pub(super) fn advance(&self, turn: Turn<'_>, from: Oid, to: Oid, pushes: &mut Pushes) -> Result<bool> {
        let Some(upstream) = &self.0.upstream else { return turn.swap(from, to) };
        let started = Instant::now();
        let landed = match git::run(self.path(), &PUSH, &upstream.url, &[&format!("{to}:{BRANCH}")]) {
            Ok(_) => {
                // The write has landed, and the next fetch mends a mirror that could not follow.
                if turn.swap(from, to).unwrap_or(false) {
                    upstream.record(started, None);
                }
                Ok(true)
            }
            Err(fault) if pushes.race.elapsed() > PATIENCE => Err(fault),
            Err(fault) if fault.kind == ErrorKind::Raced => {
                drop(turn);
                pushes.race.pause(PAUSE_PER_LOSS);
                self.refresh().and_then(|()| self.check_progress(upstream, from, fault, pushes)).map(|()| false)
            }
            // Only the answer may have been lost, and then the next review finds the lines in place.
            Err(fault) if self.pull(upstream, &turn).is_err() || self.tip()? == from => Err(fault),
            Err(_) => Ok(false),
        };
        // A replica's host is its own affair, like its disk: the server logs such faults and tells clients no more.
        landed.map_err(|fault| if upstream.is_replica { error!(Io, "cannot push upstream: {fault}") } else { fault })
    }

    /// Git says the same of a rival's lock as of one that a killed push left. Only the rival's goes away.
    fn check_progress(&self, upstream: &Upstream, from: Oid, refusal: Error, pushes: &mut Pushes) -> Result<()> {
        if self.tip()? != from {
            pushes.stuck_since = None;
        } else if pushes.stuck_since.get_or_insert_with(Instant::now).elapsed() > STUCK_AFTER {
            return Err(error!(Io, "`{}` cannot move its branch `main`", upstream.url)
                .with_details(refusal.details.clone())
                .hint(format!("ask whoever runs the host to check its disk, and to remove any old `{BRANCH}.lock`")));
        } else if let Some(repository) = upstream.url.folder() {
            // Here the host's git is a child of the writer, and dies with it.
            branch::outwait_lock(&repository)?;
        }
        Ok(())
    }

    /// Copies this registry to `url`, which must be empty or hold an earlier state of it.
    pub fn push_to(&self, url: &GitUrl) -> Result<()> {
        let taken = || {
            error!(Invalid, "`{url}` is not empty, and holds commits that this registry lacks").hint(format!(
                "name a new repository with no README; if that is a registry already, use it with `--registry git+{url}`"
            ))
        };
        let refs = git::run(self.path(), &["ls-remote"], url, &[])?;
        if !refs.is_empty() && !String::from_utf8_lossy(&refs).split_whitespace().any(|word| word == BRANCH) {
            return Err(taken());
        }
        let pushed = git::run(self.path(), &PUSH, url, &[&format!("{}:{BRANCH}", self.tip()?)]);
        pushed.map(drop).map_err(|fault| if fault.kind == ErrorKind::Raced { taken() } else { fault })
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

/// One write's pushes.
pub(super) struct Pushes {
    race: Race,
    /// Since when the host has refused them with no other writer having won.
    stuck_since: Option<Instant>,
}

impl Pushes {
    pub fn start() -> Self {
        Self { race: Race::start(), stuck_since: None }
    }
}
