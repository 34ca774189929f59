//! Measuring and emptying the cache.

use std::io::ErrorKind;
use std::path::Path;

use skillpkg_format::Result;
use skillpkg_format::disk::if_found;
use skillpkg_registry::Home;

/// The bytes in the cache's files. Links are not followed.
pub fn size(home: &Home) -> Result<u64> {
    let (mut folders, mut bytes) = (vec![home.cache.clone()], 0);
    while let Some(folder) = folders.pop() {
        for entry in entries(&folder)? {
            match if_found(entry.metadata())? {
                Some(metadata) if metadata.is_dir() => folders.push(entry.path()),
                Some(metadata) => bytes += metadata.len(),
                None => {}
            }
        }
    }
    Ok(bytes)
}

/// Empties the cache, and returns the bytes freed. The folder stays, as it may be a link or a mount point.
pub fn clean(home: &Home) -> Result<u64> {
    let bytes = size(home)?;
    for entry in entries(&home.cache)? {
        let remove = if entry.file_type()?.is_dir() { fs_err::remove_dir_all } else { fs_err::remove_file };
        match remove(entry.path()) {
            // Another command is filling it anew.
            Err(fault) if fault.kind() == ErrorKind::DirectoryNotEmpty => {}
            removed => drop(if_found(removed)?),
        }
    }
    Ok(bytes)
}

fn entries(folder: &Path) -> Result<Vec<fs_err::DirEntry>> {
    Ok(if_found(fs_err::read_dir(folder))?.into_iter().flatten().collect::<Result<_, _>>()?)
}
