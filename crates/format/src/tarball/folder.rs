//! Writes checked files into a new folder, in as few system calls as it can.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{Mode, OFlags, RawMode};

use super::Contents;
use super::header::Stat;
use super::intake::Sink;
use crate::{Error, Result, error};

pub(super) struct Folder<'a> {
    path: &'a Path,
    handle: OwnedFd,
    file: Option<File>,
}

/// Makes the folder `path` and lets `write` fill it. A failure leaves no folder.
pub(super) fn create(path: &Path, write: impl FnOnce(&mut Folder) -> Result<Contents>) -> Result<Contents> {
    fs_err::create_dir(path)?;
    fill(path, write).inspect_err(|_| drop(fs_err::remove_dir_all(path)))
}

pub(super) fn fill(path: &Path, write: impl FnOnce(&mut Folder) -> Result<Contents>) -> Result<Contents> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let handle = rustix::fs::open(path, flags, Mode::empty()).map_err(|fault| cannot_write(path, fault))?;
    write(&mut Folder { path, handle, file: None })
}

fn cannot_write(path: &Path, fault: impl Into<io::Error>) -> Error {
    error!(Io, "cannot write here: {}", fault.into()).at(path)
}

impl Sink for Folder<'_> {
    fn begin(&mut self, path: &str, stat: Stat, new_folders: &[&str]) -> Result<()> {
        for &folder in new_folders {
            rustix::fs::mkdirat(&self.handle, folder, Mode::from_raw_mode(0o755))
                .map_err(|fault| cannot_write(&self.path.join(folder), fault))?;
        }
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = rustix::fs::openat(&self.handle, path, flags, Mode::from_raw_mode(stat.mode() as RawMode))
            .map_err(|fault| cannot_write(&self.path.join(path), fault))?;
        self.file = Some(file.into());
        Ok(())
    }

    fn write(&mut self, path: &str, bytes: &[u8]) -> Result<()> {
        let file = self.file.as_mut().expect("a file has begun");
        file.write_all(bytes).map_err(|fault| cannot_write(&self.path.join(path), fault))
    }
}
