//! Writes a commit's files straight from its objects, so that no attribute, filter or setting changes a byte.
//!
//! Submodules are left out. Links are made last, so that no write can go through one.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use fs_err::os::unix::fs::OpenOptionsExt;
use git2::{Oid, Repository};
use rayon::prelude::*;
use skillpkg_format::{Result, bail};

use super::damaged;

/// A few objects can stand for any number of files.
const MAX_ENTRIES: usize = 500_000;
const MAX_BYTES: usize = 4 << 30;

const FOLDER: i32 = 0o040_000;
const EXECUTABLE: i32 = 0o100_755;
const LINK: i32 = 0o120_000;
const SUBMODULE: i32 = 0o160_000;

struct Entry {
    path: PathBuf,
    id: Oid,
    mode: i32,
}

/// Everything under `tree`, each folder before what it holds.
fn list(repository: &Repository, tree: Oid, root: &Path) -> Result<Vec<Entry>> {
    let (mut entries, mut pending) = (Vec::new(), vec![(root.to_owned(), tree)]);
    while let Some((folder, id)) = pending.pop() {
        for entry in &repository.find_tree(id).map_err(damaged)? {
            let (name, id, mode) = (OsStr::from_bytes(entry.name_bytes()), entry.id(), entry.filemode());
            if Path::new(name).file_name() != Some(name) || name.eq_ignore_ascii_case(".git") {
                bail!(Untrusted, "the commit has a file named `{}`, which git itself refuses", name.display());
            }
            if entries.len() == MAX_ENTRIES {
                bail!(Invalid, "the commit has more than {MAX_ENTRIES} files");
            }
            let path = folder.join(name);
            pending.extend((mode == FOLDER).then(|| (path.clone(), id)));
            entries.push(Entry { path, id, mode });
        }
    }
    Ok(entries)
}

pub(super) fn write(repository: &Repository, tree: Oid, root: &Path) -> Result<()> {
    let entries = list(repository, tree, root)?;
    let objects = repository.odb().map_err(damaged)?;
    entries.iter().filter(|it| it.mode == FOLDER).try_for_each(|it| fs_err::create_dir(&it.path))?;
    let total = AtomicUsize::new(0);
    entries.par_iter().filter(|it| !matches!(it.mode, FOLDER | LINK | SUBMODULE)).try_for_each(|entry| {
        let blob = objects.read(entry.id).map_err(damaged)?;
        if total.fetch_add(blob.len(), Ordering::Relaxed) + blob.len() > MAX_BYTES {
            bail!(Invalid, "the commit's files take more than {} GiB", MAX_BYTES >> 30);
        }
        let mode = if entry.mode == EXECUTABLE { 0o755 } else { 0o644 };
        let mut file = fs_err::OpenOptions::new().write(true).create_new(true).mode(mode).open(&entry.path)?;
        Ok(file.write_all(blob.data())?)
    })?;
    for link in entries.iter().filter(|it| it.mode == LINK) {
        let target = objects.read(link.id).map_err(damaged)?;
        fs_err::os::unix::fs::symlink(OsStr::from_bytes(target.data()), &link.path)?;
    }
    Ok(())
}
