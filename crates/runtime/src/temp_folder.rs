//! Private temporary folders, which outlast not even a killed program for long.
//!
//! - A user's folders are all in `skillpkg-UID` in the system's temporary folder, which goes with the last of them.
//! - A folder is locked while it is in use, and the first one that a program makes sweeps away those that are not.
//! - If another user has taken that name, folders are made beside it and nothing is swept.

use std::fs::{DirBuilder, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Once;

use fs_err::File;

const PRIVATE: u32 = 0o700;

/// Dropping it removes the folder.
pub struct TempFolder {
    path: PathBuf,
    is_in_own_parent: bool,
    _lock: File,
}

impl TempFolder {
    /// `purpose` is a word for whoever lists the folders.
    pub fn new(purpose: &str) -> io::Result<Self> {
        static SWEPT: Once = Once::new();
        let (system, user) = (tempfile::env::temp_dir(), rustix::process::geteuid().as_raw());
        let parent = std::path::absolute(system.join(format!("skillpkg-{user}")))?;
        let is_foreign = || parent.symlink_metadata().is_ok_and(|it| !it.is_dir() || it.uid() != user);
        let unusable = |fault: io::Error| {
            io::Error::new(fault.kind(), format!("cannot make a temporary folder in `{}`: {fault}", system.display()))
        };
        loop {
            match DirBuilder::new().mode(PRIVATE).create(&parent) {
                Err(fault) if fault.kind() != ErrorKind::AlreadyExists => return Err(unusable(fault)),
                _ => {}
            }
            let is_in_own_parent = !is_foreign();
            let within = if is_in_own_parent { &parent } else { &system };
            // Until the folder is made and locked, another program may remove it or its parent.
            let (path, lock) = match make(within, purpose) {
                Err(fault) if matches!(fault.kind(), ErrorKind::NotFound | ErrorKind::WouldBlock) => continue,
                made => made.map_err(unusable)?,
            };
            if (is_in_own_parent && is_foreign()) || !path.exists() {
                continue;
            }
            if is_in_own_parent {
                SWEPT.call_once(|| sweep(&parent));
            }
            return Ok(Self { path, is_in_own_parent, _lock: lock });
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for TempFolder {
    fn drop(&mut self) {
        remove(&self.path);
        if let Some(parent) = self.path.parent().filter(|_| self.is_in_own_parent) {
            let _ = fs_err::remove_dir(parent);
        }
    }
}

fn make(within: &Path, purpose: &str) -> io::Result<(PathBuf, File)> {
    let (prefix, private) = (format!("skillpkg-{purpose}-"), PermissionsExt::from_mode(PRIVATE));
    let folder = tempfile::Builder::new().prefix(&prefix).permissions(private).tempdir_in(within)?;
    let lock = File::open(folder.path())?;
    match lock.file().try_lock() {
        Err(TryLockError::WouldBlock) => Err(ErrorKind::WouldBlock.into()),
        // Where folders cannot be locked, none is swept either.
        _ => Ok((folder.keep(), lock)),
    }
}

fn sweep(parent: &Path) {
    for folder in folders_in(parent) {
        if let Some(_lock) = File::open(&folder).ok().filter(|it| it.file().try_lock().is_ok()) {
            remove(&folder);
        }
    }
}

/// A skill may have made folders that their owner cannot empty.
fn remove(folder: &Path) {
    if fs_err::remove_dir_all(folder).is_err() {
        let mut closed = vec![folder.to_owned()];
        while let Some(folder) = closed.pop() {
            let _ = fs_err::set_permissions(&folder, PermissionsExt::from_mode(PRIVATE));
            closed.extend(folders_in(&folder));
        }
        let _ = fs_err::remove_dir_all(folder);
    }
}

/// Links are not among them.
fn folders_in(parent: &Path) -> Vec<PathBuf> {
    let entries = fs_err::read_dir(parent).into_iter().flatten().flatten();
    entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.path()).collect()
}
