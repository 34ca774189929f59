//! The folders that hold one user's state.

use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct Home {
    /// The key, the user's settings and the global project.
    pub config: PathBuf,
    /// What must outlive the cache: the embedded registry, pinned ids and remembered heads.
    pub data: PathBuf,
    /// Only what can be fetched again.
    pub cache: PathBuf,
}

impl Home {
    /// Everything in one folder.
    pub fn under(root: &Path) -> Self {
        Self { config: root.to_owned(), data: root.to_owned(), cache: root.join("cache") }
    }

    pub fn key_file(&self) -> PathBuf {
        self.config.join("key")
    }

    pub fn embedded_registry(&self) -> PathBuf {
        self.data.join("embedded.git")
    }
}
