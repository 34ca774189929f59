//! Moving the branch, which is the transaction.
//!
//! skillpkg's writers queue on a lock of the operating system, which ends with its process. The move itself follows
//! git's protocol (create `main.lock`, compare, rename), so a `git push` into the repository is never overwritten.

use std::io::{self, Read, Write};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use fs_err::{File, OpenOptions};
use git2::Oid;
use skillpkg_format::Result;
use skillpkg_format::disk::{flush_folder, if_found};

use super::{BRANCH, Store};

/// Git holds a ref's lock for milliseconds. One that lasts this long was left by a killed process.
const ABANDONED_AFTER: Duration = Duration::from_secs(3);

/// The right to move the branch, until it is dropped.
pub(super) struct Turn<'a> {
    store: &'a Store,
    _lock: File,
}

impl Store {
    /// The commit that the branch's own file names. `None` leaves the question to libgit2: the ref may be packed.
    pub(super) fn loose_tip(&self) -> Option<Oid> {
        let mut line = [0; 64];
        let length = File::open(self.path().join(BRANCH)).ok()?.read(&mut line).ok()?;
        let hex = line[..length].strip_suffix(b"\n").filter(|hex| hex.len() == 40)?;
        str::from_utf8(hex).ok()?.parse().ok()
    }

    pub(super) fn take_turn(&self) -> Result<Turn<'_>> {
        let lock = OpenOptions::new().create(true).append(true).open(self.path().join("skillpkg-writer"))?;
        lock.file().lock()?;
        Ok(Turn { store: self, _lock: lock })
    }
}

impl Turn<'_> {
    /// Moves the branch durably from `from` to `to`. False if it is no longer at `from`.
    pub fn swap(&self, from: Oid, to: Oid) -> Result<bool> {
        let branch = self.store.path().join(BRANCH);
        let path = branch.with_extension("lock");
        let lock = lock_ref(&path)?;
        let swap = || -> Result<bool> {
            if self.store.tip()? != from {
                return Ok(false);
            }
            write_ref(lock, to)?;
            fs_err::rename(&path, &branch)?;
            Ok(true)
        };
        let swapped = swap();
        match swapped {
            Ok(true) => flush(self.store.path())?,
            _ => drop(fs_err::remove_file(&path)),
        }
        swapped
    }
}

pub(super) fn write_ref(mut file: File, commit: Oid) -> io::Result<()> {
    file.write_all(format!("{commit}\n").as_bytes())?;
    file.sync_data()
}

/// Makes the last move of the branch survive a power cut.
pub(super) fn flush(repository: &Path) -> Result<()> {
    flush_folder(&repository.join("refs/heads"))
}

/// Waits until git can move the branch of `repository`, clearing the locks that were abandoned. It also locks `HEAD`.
pub(super) fn outwait_locks(repository: &Path) -> Result<()> {
    for path in [BRANCH, "HEAD"].map(|name| repository.join(name).with_extension("lock")) {
        if path.exists() {
            lock_ref(&path)?;
            fs_err::remove_file(&path)?;
        }
    }
    Ok(())
}

fn lock_ref(path: &Path) -> Result<File> {
    let mut watched = (None, Instant::now());
    loop {
        match OpenOptions::new().write(true).create_new(true).open(path) {
            Err(fault) if fault.kind() == io::ErrorKind::AlreadyExists => {}
            other => return Ok(other?),
        }
        let Some(modified) = if_found(fs_err::symlink_metadata(path).and_then(|it| it.modified()))? else { continue };
        if watched.0 != Some(modified) {
            watched = (Some(modified), Instant::now());
        }
        // The watch covers a lock whose time is in the future.
        if modified.elapsed().unwrap_or_default().max(watched.1.elapsed()) >= ABANDONED_AFTER {
            if_found(fs_err::remove_file(path))?;
        } else {
            thread::sleep(Duration::from_millis(5));
        }
    }
}
