//! What was read from git, by object id. An id names its content, so nothing here can go stale.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use git2::Oid;
use quick_cache::{OptionsBuilder, Weighter, sync};
use skillpkg_format::log::RegistryLog;

use super::LogFile;
use super::tree::Tree;

const TREE_BYTES: u64 = 32 << 20;
const LOG_BYTES: u64 = 48 << 20;
const VERIFIED_LOGS: usize = 10_000;

pub(super) type Cache<T> = sync::Cache<Oid, T, ByMemory>;

pub(super) struct Caches {
    /// A commit's id gives its root tree.
    pub trees: Cache<Arc<Tree>>,
    pub logs: Cache<Arc<LogFile>>,
    pub tarballs: Cache<Bytes>,
    /// The states of skills' logs whose every signature a review has checked.
    pub verified: sync::Cache<Oid, ()>,
    /// The state of `registry.log` that last passed its checks.
    pub registry: Mutex<Option<(Oid, Arc<RegistryLog>)>>,
}

impl Caches {
    pub fn new(tarball_bytes: u64) -> Self {
        Self {
            trees: bounded(TREE_BYTES),
            logs: bounded(LOG_BYTES),
            tarballs: bounded(tarball_bytes),
            verified: sync::Cache::new(VERIFIED_LOGS),
            registry: Mutex::default(),
        }
    }
}

fn bounded<T: Clone>(bytes: u64) -> Cache<T>
where
    ByMemory: Weighter<Oid, T>,
{
    // Few shards, because an item must fit in one.
    let options = OptionsBuilder::new().shards(2).estimated_items_capacity(10_000).weight_capacity(bytes).build();
    Cache::with_options(options.expect("both capacities are set"), ByMemory, Default::default(), Default::default())
}

/// Estimates the bytes that an item holds.
#[derive(Clone)]
pub(super) struct ByMemory;

const PER_ITEM: usize = 256;

impl Weighter<Oid, Arc<Tree>> for ByMemory {
    fn weight(&self, _: &Oid, tree: &Arc<Tree>) -> u64 {
        (PER_ITEM + tree.names().len() * 160) as u64
    }
}

impl Weighter<Oid, Arc<LogFile>> for ByMemory {
    fn weight(&self, _: &Oid, log: &Arc<LogFile>) -> u64 {
        (PER_ITEM + log.text().len() * 3 / 2) as u64
    }
}

impl Weighter<Oid, Bytes> for ByMemory {
    fn weight(&self, _: &Oid, tarball: &Bytes) -> u64 {
        (PER_ITEM + tarball.len()) as u64
    }
}
