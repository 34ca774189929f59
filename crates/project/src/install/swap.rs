//! Replacing one skill's folder by another, without losing an edit in the old one.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rustix::fs::{CWD, RenameFlags};
use rustix::io::Errno;
use skillpkg_format::installed::Layout;
use skillpkg_format::{Result, disk, error};

use super::commit::Commit;
use super::journal::{Swap, inode};
use super::{inspect, shelf};

/// A new folder under `.skillpkg/.backup/`, named by the time.
pub fn new_backup(layout: &Layout) -> Result<PathBuf> {
    let backups = layout.folder().join(".backup");
    fs_err::create_dir_all(&backups)?;
    let prefix = Timestamp::now().strftime("%Y%m%d-%H%M%S-").to_string();
    Ok(tempfile::Builder::new().prefix(&prefix).tempdir_in(backups)?.keep())
}

pub struct Swapper<'a> {
    pub commit: &'a Commit<'a>,
    pub began: Timestamp,
}

impl Swapper<'_> {
    /// The old folders end up in `staging`, or in a backup.
    pub fn apply(&self, swaps: &[Swap], staging: &Path, folder: &Path) -> Result<()> {
        swaps.iter().try_for_each(|swap| self.swap(swap, staging, &folder.join(swap.name.as_str())))
    }

    fn swap(&self, swap: &Swap, staging: &Path, target: &Path) -> Result<()> {
        // No name starts with a dot.
        let (staged, aside) = (staging.join(swap.name.as_str()), staging.join(format!(".old-{}", swap.name)));
        if swap.new.is_none() {
            if inode(&aside)?.is_none() {
                self.set_aside(swap, target, &aside)?;
            }
        } else if inode(&staged)? == swap.new {
            match rustix::fs::renameat_with(CWD, &staged, CWD, target, RenameFlags::EXCHANGE) {
                Ok(()) => {}
                Err(Errno::NOENT) if swap.old.is_none() => return Ok(fs_err::rename(&staged, target)?),
                // Where the file system cannot exchange, there is a moment with no folder.
                Err(Errno::NOENT | Errno::INVAL | Errno::NOSYS | Errno::NOTSUP | Errno::XDEV) => {
                    self.set_aside(swap, target, &aside)?;
                    fs_err::rename(&staged, target)?;
                }
                Err(fault) => return Err(error!(Io, "cannot replace this folder: {fault}").at(target)),
            }
        }
        [staged, aside].iter().try_for_each(|old| self.back_up_if_edited(swap, old))
    }

    fn set_aside(&self, swap: &Swap, target: &Path, aside: &Path) -> Result<()> {
        let moved = match fs_err::rename(target, aside) {
            // An overlay, as in a container, cannot move a folder of a lower layer.
            Err(fault) if fault.kind() == ErrorKind::CrossesDevices => {
                self.back_up_if_edited(swap, target)?;
                fs_err::remove_dir_all(target)
            }
            moved => moved,
        };
        disk::if_found(moved).map(drop)
    }

    /// A download, a gate or an interruption gives time for an edit, so the old folder is looked at once more.
    fn back_up_if_edited(&self, swap: &Swap, old: &Path) -> Result<()> {
        let Some(there) = inode(old)? else { return Ok(()) };
        if !swap.back_up && Some(there) == swap.old && !inspect::has_changed(old, self.began)? {
            return Ok(());
        }
        let backup = new_backup(self.commit.layout)?.join(swap.name.as_str());
        if old.is_symlink() && shelf::holds(old) {
            // The edits are in the cache, which may be cleaned.
            disk::copy_folder(old, &backup)?;
        } else {
            match fs_err::rename(old, &backup) {
                Err(fault) if fault.kind() == ErrorKind::CrossesDevices => disk::copy_entry(old, &backup)?,
                moved => moved?,
            }
        }
        self.commit.observer.note(&format!("the edited `{}` is backed up in `{}`", swap.name, backup.display()));
        Ok(())
    }
}
