//! The published tree: its bounds, and its folders one at a time.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::FileType;
use std::path::{Path, PathBuf};

use super::ignores::Ignores;
use crate::tarball::is_litter;
use crate::{Result, Warning, bail, error};

/// Where a project keeps the skills that it has installed.
pub(super) const INSTALLED: &str = crate::installed::Layout::FOLDER;

/// The real paths under which links and `$ref`s must stay.
pub(super) struct Tree(HashSet<PathBuf>);

impl Tree {
    pub fn new(roots: impl IntoIterator<Item = PathBuf>) -> Self {
        Self(roots.into_iter().collect())
    }

    /// The part of `real` below the nearest root.
    pub fn relative<'a>(&self, real: &'a Path) -> Option<&'a Path> {
        real.strip_prefix(real.ancestors().find(|folder| self.0.contains(*folder))?).ok()
    }

    /// Refuses a target that a skill may not take files from.
    pub fn check(&self, real: &Path) -> Result<()> {
        match self.relative(real) {
            None => Err(error!(Invalid, "it leads outside the published tree, to `{}`", real.display())
                .hint("copy the target into the skill, or name a folder that holds both")),
            Some(inside) if inside.iter().any(|part| part == ".git") => bail!(Invalid, "it leads into `.git`"),
            Some(_) => Ok(()),
        }
    }
}

/// A folder to be listed.
#[derive(Clone)]
pub(super) struct Place {
    /// As the user would write it.
    pub shown: PathBuf,
    pub real: PathBuf,
    /// The rules of its parents.
    pub ignores: Ignores,
}

pub(super) struct Listing {
    /// Sorted, without litter.
    pub entries: Vec<(OsString, FileType)>,
    /// The rules for those entries.
    pub ignores: Ignores,
}

impl Place {
    pub fn open(folder: &Path) -> Result<Self> {
        let real = fs_err::canonicalize(folder)?;
        Ok(Self { shown: folder.into(), ignores: Ignores::default().restart_at(&real)?, real })
    }

    pub fn list(&self) -> Result<Listing> {
        let mut entries = Vec::new();
        for entry in fs_err::read_dir(&self.shown)? {
            let entry = entry?;
            entries.push((entry.file_name(), entry.file_type()?));
        }
        let ignores = self.ignores.enter(&self.real, |wanted| entries.iter().any(|(name, _)| name == wanted))?;
        entries.retain(|(name, _)| !is_never_packed(name));
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(Listing { entries, ignores })
    }

    pub fn child(&self, name: &OsStr, listing: &Listing) -> Self {
        Self { shown: self.shown_path(name), real: self.real.join(name), ignores: listing.ignores.clone() }
    }

    pub fn shown_path(&self, name: &OsStr) -> PathBuf {
        if self.shown == Path::new(".") { name.into() } else { self.shown.join(name) }
    }
}

pub(super) fn is_never_packed(name: &OsStr) -> bool {
    name == INSTALLED || name.to_str().is_some_and(is_litter)
}

pub(super) fn dangling(link: &Path) -> Warning {
    error!(NotFound, "this link leads nowhere, so it is left out").at(link)
}
