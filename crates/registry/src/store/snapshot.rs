//! Reading one commit.

use std::collections::HashSet;
use std::sync::{Arc, PoisonError};

use bytes::Bytes;
use git2::Oid;
use skillpkg_format::log::{REGISTRY_LOG, RegistryLog, package_path, skill_log_path};
use skillpkg_format::{Digest, Name, Result};

use super::outside::cache_key;
use super::tree::Tree;
use super::{LARGE_BYTES, LogFile, Store};
use crate::remote::{LogQuery, LogTail, LogUpdate};
use crate::wire::Content;

/// The registry as of one commit, whatever is written meanwhile.
#[derive(Clone)]
pub struct Snapshot {
    pub(super) store: Store,
    pub(super) commit: Oid,
    pub(super) root: Arc<Tree>,
}

impl Snapshot {
    /// The id of the git commit, in hex.
    pub fn commit(&self) -> String {
        self.commit.to_string()
    }

    /// Answers `query`, leaving out the logs that still end at their heads.
    pub fn logs(&self, query: &LogQuery) -> Result<LogUpdate> {
        let mut skills = Vec::new();
        let mut reached = HashSet::new();
        let mut pending: Vec<_> = query.skills.iter().rev().map(|(name, &head)| (name.clone(), head)).collect();
        while let Some((name, head)) = pending.pop() {
            let log = self.log(&skill_log_path(&name))?;
            if query.closure {
                let is_new = |name: &&Name| reached.insert((*name).clone()) && !query.skills.contains_key(*name);
                pending.extend(log.dependencies().iter().filter(is_new).map(|name| (name.clone(), None)));
            }
            match log.tail(head) {
                LogTail::Past(lines) if lines.is_empty() => {}
                tail => skills.push((name, tail)),
            }
        }
        Ok(LogUpdate { registry: self.log(REGISTRY_LOG)?.tail(query.registry), skills })
    }

    pub fn registry_log(&self) -> Result<Bytes> {
        Ok(self.log(REGISTRY_LOG)?.text().clone())
    }

    /// `registry.log` with every signature checked, which is done once for each state of it.
    pub fn registry(&self) -> Result<Arc<RegistryLog>> {
        let registry = self.log(REGISTRY_LOG)?.as_registry()?;
        let checked = self.find(REGISTRY_LOG)?.map(|id| (id, registry.clone()));
        *self.store.0.caches.registry.lock().unwrap_or_else(PoisonError::into_inner) = checked;
        Ok(registry)
    }

    /// Empty if there is no such skill.
    pub fn skill_log(&self, name: &Name) -> Result<Bytes> {
        Ok(self.log(&skill_log_path(name))?.text().clone())
    }

    /// A tarball. A large one is streamed.
    pub fn package(&self, digest: &Digest) -> Result<Option<Content>> {
        self.open_package(digest, true)
    }

    /// A tarball, if it is served and in memory.
    pub fn package_at_hand(&self, digest: &Digest) -> Option<Bytes> {
        let id = match self.find(&package_path(digest)).ok()? {
            Some(id) => id,
            None if self.is_purged(digest).ok()? => return None,
            None => cache_key(digest),
        };
        self.store.0.caches.tarballs.get(&id)
    }

    /// A pass over every skill should not `may_cache`: it would push out what clients ask for.
    pub fn open_package(&self, digest: &Digest, may_cache: bool) -> Result<Option<Content>> {
        let Some(id) = self.find(&package_path(digest))? else { return self.open_outside(digest, may_cache) };
        let cache = &self.store.0.caches.tarballs;
        if let Some(bytes) = cache.get(&id) {
            return Ok(Some(bytes.into()));
        }
        let content = self.store.open_blob(id, LARGE_BYTES, !may_cache)?;
        if content.size() > LARGE_BYTES {
            return Ok(Some(content));
        }
        let bytes = content.into_bytes()?;
        if may_cache {
            cache.insert(id, bytes.clone());
        }
        Ok(Some(bytes.into()))
    }

    /// Every skill that has a log, in order, spelt as [`Name::key`] spells it. A file out of its place is passed over.
    pub fn names(&self) -> Result<Vec<Name>> {
        let Some(id) = self.root.folder(b"index") else { return Ok(Vec::new()) };
        let shards = self.store.tree(id)?;
        let mut names = Vec::new();
        for (shard, id) in shards.names().filter_map(|name| Some((str::from_utf8(name).ok()?, shards.folder(name)?))) {
            names.extend(self.store.tree(id)?.names().filter_map(|file| {
                let file = str::from_utf8(file).ok()?;
                let name = file.strip_suffix(".log")?.parse().ok();
                name.filter(|name| skill_log_path(name) == format!("index/{shard}/{file}"))
            }));
        }
        names.sort_unstable();
        Ok(names)
    }

    pub(super) fn find(&self, path: &str) -> Result<Option<Oid>> {
        let (mut tree, mut rest) = (self.root.clone(), path);
        while let Some((folder, below)) = rest.split_once('/') {
            let Some(id) = tree.folder(folder.as_bytes()) else { return Ok(None) };
            (tree, rest) = (self.store.tree(id)?, below);
        }
        Ok(tree.file(rest.as_bytes()))
    }

    pub(super) fn log(&self, path: &str) -> Result<Arc<LogFile>> {
        let Some(id) = self.find(path)? else { return Ok(Arc::default()) };
        self.store.0.caches.logs.get_or_insert_with(&id, || Ok(Arc::new(LogFile::new(self.store.log_text(id, false)?))))
    }
}
