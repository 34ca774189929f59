//! Fetching the blobs that a client's mirror lacks, many at a time.

use std::collections::{BTreeSet, HashSet};

use git2::{OdbLookupFlags, Oid};
use skillpkg_format::log::{REGISTRY_LOG, package_path, skill_log_path};
use skillpkg_format::{Digest, ErrorKind, Result};

use super::upstream::{FETCH, NO_BLOBS, Upstream};
use super::{BRANCH, Snapshot, Store};
use crate::git;
use crate::remote::LogQuery;

impl Store {
    /// The host, if this is a mirror that may lack blobs.
    pub(super) fn promisor(&self) -> Option<&Upstream> {
        self.0.upstream.as_ref().filter(|upstream| !upstream.is_replica)
    }

    /// Those of `ids` that are still to be fetched.
    pub(super) fn absent(&self, ids: &[Oid]) -> Result<BTreeSet<Oid>> {
        if self.promisor().is_none() {
            return Ok(BTreeSet::new());
        }
        self.git(|repository| {
            let objects = repository.odb()?;
            let is_absent = |&id: &Oid| !objects.exists_ext(id, OdbLookupFlags::NO_REFRESH);
            // A refresh lists the folder of packs, which is too slow to do for every blob that is read.
            if ids.iter().any(is_absent) {
                objects.refresh()?;
            }
            Ok(ids.iter().copied().filter(is_absent).collect())
        })
    }

    /// Makes sure that the blobs `ids` are here, in one fetch at most.
    pub(super) fn obtain(&self, ids: &[Oid]) -> Result<()> {
        let absent = self.absent(ids)?;
        let Some(Upstream { url, .. }) = self.promisor().filter(|_| !absent.is_empty()) else { return Ok(()) };
        let wanted: String = absent.iter().map(|id| format!("{id}\n")).collect();
        // Told of our commits, the host would assume that we have their blobs.
        let args = [&["-c", "fetch.negotiationAlgorithm=noop"], &FETCH[..], &[NO_BLOBS, "--stdin"]].concat();
        match git::run_with_input(self.path(), &args, url, &[], wanted.as_bytes()) {
            // The host filters, but gives out no object by its id.
            Err(fault) if fault.kind == ErrorKind::NotFound => {
                git::run(self.path(), &[&FETCH[..], &["--refetch", "--no-filter"]].concat(), url, &[BRANCH])?
            }
            outcome => outcome?,
        };
        self.tidy();
        Ok(())
    }
}

impl Snapshot {
    /// Fetches what answering takes: one batch for each level of the closure, and the tarballs with the first.
    pub(super) fn obtain_for(&self, query: &LogQuery, packages: &[Digest]) -> Result<()> {
        if self.store.promisor().is_none() {
            return Ok(());
        }
        let mut others: Vec<_> = packages.iter().map(package_path).chain([REGISTRY_LOG.to_owned()]).collect();
        let mut level: Vec<_> = query.skills.keys().map(skill_log_path).collect();
        let mut met: HashSet<_> = level.iter().cloned().collect();
        while !level.is_empty() || !others.is_empty() {
            self.obtain(level.iter().cloned().chain(others.drain(..)))?;
            for path in std::mem::take(&mut level).iter().filter(|_| query.closure) {
                let log = self.log(path)?;
                level.extend(log.dependencies().iter().map(skill_log_path).filter(|path| met.insert(path.clone())));
            }
        }
        for digest in packages {
            if let Some(id) = self.find(&package_path(digest))? {
                self.store.loosen_if_large(id)?;
            }
        }
        Ok(())
    }

    pub(super) fn obtain(&self, paths: impl Iterator<Item = String>) -> Result<()> {
        let ids: Result<Vec<_>> = paths.filter_map(|path| self.find(&path).transpose()).collect();
        self.store.obtain(&ids?)
    }
}
