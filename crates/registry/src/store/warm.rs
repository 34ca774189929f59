//! Reading only what is in memory already, for a thread that must not wait.
//!
//! `None` never says that something does not exist, only that a [`Snapshot`](super::Snapshot) has to be asked.

use std::sync::{Arc, PoisonError};

use bytes::Bytes;
use git2::Oid;
use skillpkg_format::log::{REGISTRY_LOG, RegistryLog};

use super::Store;
use super::cache::Caches;
use super::tree::Tree;

/// The cached part of one commit.
pub struct Warm<'a> {
    caches: &'a Caches,
    root: Arc<Tree>,
}

impl Store {
    /// What is in memory of the registry as it is now. Reads the branch's file, so it sees every finished write.
    pub fn warm(&self) -> Option<Warm<'_>> {
        let caches = &self.0.caches;
        Some(Warm { caches, root: caches.trees.get(&self.loose_tip()?)? })
    }
}

impl Warm<'_> {
    /// `registry.log`, if a snapshot has checked this very state of it.
    pub fn registry(&self) -> Option<Arc<RegistryLog>> {
        let id = self.find(REGISTRY_LOG)?;
        let checked = self.caches.registry.lock().unwrap_or_else(PoisonError::into_inner);
        checked.as_ref().filter(|(it, _)| *it == id).map(|(_, registry)| registry.clone())
    }

    /// The text of the log at `path`.
    pub fn log(&self, path: &str) -> Option<Bytes> {
        Some(self.caches.logs.get(&self.find(path)?)?.text().clone()).filter(|text| !text.is_empty())
    }

    /// The tarball at `path`.
    pub fn package(&self, path: &str) -> Option<Bytes> {
        self.caches.tarballs.get(&self.find(path)?)
    }

    fn find(&self, path: &str) -> Option<Oid> {
        let mut names = path.split('/').map(str::as_bytes);
        let file = names.next_back()?;
        names.try_fold(self.root.clone(), |tree, folder| self.caches.trees.get(&tree.folder(folder)?))?.file(file)
    }
}
