//! Writing to a git host. A push without force is the compare-and-swap: the host takes it only on top of its branch.

use std::time::{Duration, Instant};

use git2::Oid;
use skillpkg_format::{Error, ErrorKind, Result, error};

use super::branch::{self, Turn};
use super::upstream::Upstream;
use super::{BRANCH, Store};
use crate::git::{self, GitUrl};
use crate::race::Race;

/// How long a writer keeps pushing while others win.
const PATIENCE: Duration = Duration::from_secs(90);
const PAUSE_PER_LOSS: Duration = Duration::from_millis(60);
/// A branch that cannot be moved for this long, by anyone, is locked for good or on a full disk.
const STUCK_AFTER: Duration = Duration::from_secs(5);

/// Not thin, as the blobs that deltas would rest on may not be here.
const PUSH: [&str; 5] = ["push", "--quiet", "--no-thin", "--no-signed", "--recurse-submodules=no"];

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

impl Store {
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
                .hint(
                    "ask whoever runs the host to check its disk, and to remove any old `main.lock` or `HEAD.lock`",
                ));
        } else if let Some(repository) = upstream.url.folder() {
            // Here the host's git is a child of the writer, and dies with it.
            branch::outwait_locks(&repository)?;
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
