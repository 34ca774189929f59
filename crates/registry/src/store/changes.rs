//! Which logs differ between two commits. Shards with one id are never opened.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use git2::Oid;
use skillpkg_format::log::skill_log_path;
use skillpkg_format::{Name, Result};

use super::Snapshot;
use super::tree::Tree;

impl Snapshot {
    /// The skills whose log is new, other or gone since `commit`; `None` if the repository lacks that commit.
    pub(super) fn changed_since(&self, commit: &str) -> Result<Option<Vec<Name>>> {
        let earlier = commit.parse::<Oid>().ok().and_then(|commit| self.store.snapshot_at(commit).ok());
        let Some(earlier) = earlier else { return Ok(None) };
        let (old, new) = (self.folder(&earlier.root, b"index")?, self.folder(&self.root, b"index")?);
        let mut names = BTreeSet::new();
        let shards: BTreeSet<_> = old.names().chain(new.names()).collect();
        for shard in shards.into_iter().filter(|shard| old.folder(shard) != new.folder(shard)) {
            let (old, new) = (self.folder(&old, shard)?, self.folder(&new, shard)?);
            let files = old.names().chain(new.names()).filter(|file| old.file(file) != new.file(file));
            names.extend(files.filter_map(|file| str::from_utf8(file).ok()?.strip_suffix(".log")?.parse().ok()));
        }
        Ok(Some(names.into_iter().collect()))
    }

    /// Whether there are more than `limit` skills. It reads no more shards than it takes to tell.
    pub fn has_more_skills_than(&self, limit: usize) -> Result<bool> {
        let (shards, mut count) = (self.folder(&self.root, b"index")?, 0);
        for shard in shards.names() {
            count += self.folder(&shards, shard)?.names().len();
            if count > limit {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Has a mirror fetch the logs of `names` together, which it would otherwise do one by one.
    pub(crate) fn obtain_logs(&self, names: &[Name]) -> Result<()> {
        self.store.promisor().map_or(Ok(()), |_| self.obtain(names.iter().map(skill_log_path)))
    }

    /// As [`Self::skill_log`], for a reader of all logs, who would flood the cache.
    pub fn skill_log_uncached(&self, name: &Name) -> Result<Bytes> {
        let Some(id) = self.find(&skill_log_path(name))? else { return Ok(Bytes::new()) };
        self.store.log_text(id, true)
    }

    /// Empty if there is none.
    fn folder(&self, parent: &Tree, name: &[u8]) -> Result<Arc<Tree>> {
        parent.folder(name).map_or_else(|| Ok(Arc::default()), |id| self.store.tree(id))
    }
}
