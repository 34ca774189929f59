//! A folder or a commit that skills are installed from, read one skill at a time.

use std::path::{Path, PathBuf};

use super::Skill;
use super::discover::{self, Found};
use super::ignores::Ignores;
use super::tree::{Place, Tree};
use crate::{Name, Observer, Result};

pub struct Collection {
    tree: Tree,
    /// The root, if its files are those of a commit.
    commit: Option<PathBuf>,
}

impl Collection {
    /// Links and `$ref`s may reach anything under the real path `root`.
    pub fn folder(root: &Path) -> Self {
        Self { tree: Tree::new([root.to_owned()]), commit: None }
    }

    /// The files of a commit, at the real path `root`. As for git, `.gitignore` has no say in what is committed, and
    /// nothing above `root` has any. They are shared already, so they are not searched for secrets.
    pub fn commit(root: &Path) -> Self {
        Self { commit: Some(root.to_owned()), ..Self::folder(root) }
    }

    /// The real paths of the folders at and below the real path `folder` that have a manifest.
    pub fn find(&self, folder: &Path, observer: &dyn Observer) -> Result<Vec<PathBuf>> {
        let mut folders = Vec::new();
        for found in discover::walk(&self.place(folder)?, &self.tree, discover::MAX_DEPTH) {
            match found {
                Found::Folder(place) => folders.push(place.real),
                Found::Warning(warning) => observer.warn(warning),
                Found::Failure(failure) => return Err(failure.error),
            }
        }
        Ok(folders)
    }

    /// The skill at the real path `folder`, if there is one. It is named `spare` if it has no name of its own.
    pub fn read(&self, folder: &Path, spare: Option<&Name>, observer: &dyn Observer) -> Result<Option<Skill>> {
        let place = self.place(folder)?;
        if !place.list()?.entries.iter().any(|(name, _)| name.to_str().is_some_and(super::is_manifest_name)) {
            return Ok(None);
        }
        Skill::read_at(&place, &self.tree, spare, observer)
    }

    fn place(&self, folder: &Path) -> Result<Place> {
        self.tree.check(folder).map_err(|fault| fault.at(folder))?;
        let ignores = self.commit.as_deref().map(Ignores::of_commit).unwrap_or_default().restart_at(folder)?;
        Ok(Place { shown: folder.into(), real: folder.into(), ignores })
    }
}
