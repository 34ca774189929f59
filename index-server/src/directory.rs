//! The registry's directory, kept in memory. Requests that need it wait without a thread while it catches up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use skillpkg_format::{ErrorKind, Result};
use skillpkg_registry::directory::{Directory, QUICKLY_BUILT};
use skillpkg_registry::store::{Snapshot, Store};
use tokio::sync::{OwnedRwLockReadGuard, RwLock};

use crate::response::{blocking, giving_way};

#[derive(Clone)]
pub struct LiveDirectory {
    store: Store,
    directory: Arc<RwLock<Directory>>,
    is_built: Arc<AtomicBool>,
}

impl LiveDirectory {
    pub fn new(store: Store) -> Self {
        Self { store, directory: Arc::default(), is_built: Arc::default() }
    }

    /// Runs `work`, off the async threads, on a directory that holds every write that has been acknowledged.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Directory) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let directory = self.current().await?;
        blocking(move || work(&directory)).await
    }

    /// Catches up in the background, so that the next request need not.
    pub fn catch_up_soon(&self) {
        let this = self.clone();
        tokio::spawn(async move {
            if let Err(error) = this.current().await {
                tracing::error!(error = ?error.to_string(), "cannot index the registry");
            }
        });
    }

    /// Whether [`Self::read`] would wait for the first build of a large registry.
    pub async fn is_far_behind(&self) -> Result<bool> {
        if self.is_built.load(Ordering::Relaxed) {
            return Ok(false);
        }
        let this = self.clone();
        blocking(move || this.snapshot()?.has_more_skills_than(QUICKLY_BUILT)).await
    }

    async fn current(&self) -> Result<OwnedRwLockReadGuard<Directory>> {
        let (this, directory) = (self.clone(), self.directory.clone().read_owned().await);
        if let Some(directory) = blocking(move || Ok(directory.is_at(&this.snapshot()?).then_some(directory))).await? {
            return Ok(directory);
        }
        let (this, mut directory) = (self.clone(), self.directory.clone().write_owned().await);
        blocking(move || {
            // The branch is read under the lock, so that the directory never steps back.
            let snapshot = this.snapshot()?;
            if !this.is_built.load(Ordering::Relaxed) && snapshot.has_more_skills_than(QUICKLY_BUILT)? {
                giving_way(|| directory.follow(&snapshot))?;
            } else {
                directory.follow(&snapshot)?;
            }
            if let Some(first) = directory.faults().next() {
                let skills = directory.faults().len();
                tracing::warn!(skills, first = ?first.to_string(), "search leaves out the text of some skills");
            }
            if !this.is_built.swap(true, Ordering::Relaxed) {
                tracing::info!(skills = directory.len(), "indexed");
            }
            Ok(directory.downgrade())
        })
        .await
    }

    fn snapshot(&self) -> Result<Snapshot> {
        self.store.snapshot().map_err(|error| error.with_kind(ErrorKind::Io))
    }
}
