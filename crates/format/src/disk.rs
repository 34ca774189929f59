//! Reading files that may be absent, and replacing files so that no reader sees half of one.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::{Result, error, text};

/// Whether a write must survive a power cut, or only the death of this process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    Flushed,
    Buffered,
}

/// Turns "not found" into `None`.
pub fn if_found<T>(result: io::Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// The text of a file, or `None` if there is no such file.
pub fn read_text(path: &Path) -> Result<Option<String>> {
    if_found(fs_err::read(path))?.map(|bytes| Ok(text::decode(&bytes, path)?.into_owned())).transpose()
}

/// Replaces `path` in one rename, keeping its mode. A link at `path` is replaced, not followed.
pub fn replace(path: &Path, bytes: &[u8], durability: Durability) -> Result<()> {
    let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let write = || -> io::Result<()> {
        let mut file = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder)?;
        file.write_all(bytes)?;
        if let Some(old) = fs_err::symlink_metadata(path).ok().filter(std::fs::Metadata::is_file) {
            file.as_file().set_permissions(old.permissions())?;
        }
        if durability == Durability::Flushed {
            file.as_file().sync_data()?;
        }
        file.persist(path)?;
        Ok(())
    };
    write().map_err(|fault| error!(Io, "cannot write this file: {fault}").at(path))
}

/// Makes the renames and creations in `folder` survive a power cut.
pub fn flush_folder(folder: &Path) -> Result<()> {
    Ok(fs_err::File::open(folder)?.sync_all()?)
}

/// Copies what is in the folder `from`, which may be a link to one. Links inside stay links.
pub fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    fs_err::create_dir(to)?;
    fs_err::read_dir(from)?.try_for_each(|entry| {
        let entry = entry?;
        copy_entry(&entry.path(), &to.join(entry.file_name()))
    })
}

/// Copies a file, a folder or a link as what it is.
pub fn copy_entry(from: &Path, to: &Path) -> Result<()> {
    match fs_err::symlink_metadata(from)?.file_type() {
        kind if kind.is_dir() => copy_folder(from, to),
        kind if kind.is_symlink() => Ok(fs_err::os::unix::fs::symlink(fs_err::read_link(from)?, to)?),
        _ => Ok(fs_err::copy(from, to).map(drop)?),
    }
}
