//! A cloned project can hold links to anywhere. Nothing is written through one, and no stranger's file is read.

use std::path::Path;

use skillpkg_format::installed::Layout;
use skillpkg_format::{Error, Result, disk, error};

const REPLACE: &str = "replace the link by what it points to, or delete it";

fn forbidden(link: &Path) -> Error {
    error!(Invalid, "this is a link, and skillpkg never writes through one").at(link).hint(REPLACE)
}

pub fn refuse_link(path: &Path) -> Result<()> {
    if path.is_symlink() { Err(forbidden(path)) } else { Ok(()) }
}

/// Refuses a `.skillpkg` that is a link, or has one among its folders, records, logs or staged files.
pub fn refuse_in(layout: &Layout) -> Result<()> {
    let top = layout.folder();
    refuse_link(&top)?;
    let mut folders = vec![top.clone()];
    while let Some(folder) = folders.pop() {
        for entry in disk::if_found(fs_err::read_dir(&folder))?.into_iter().flatten() {
            let entry = entry?;
            if entry.file_type()?.is_symlink() {
                return Err(forbidden(&entry.path()));
            }
            if folder == top && matches!(entry.file_name().to_str(), Some(".state" | ".stage" | ".calls")) {
                folders.push(entry.path());
            }
        }
    }
    Ok(())
}

/// The text of a project's file. A link to a file of the same name is how dotfiles and mounted settings arrive; any
/// other could lead to a device that never ends, or to a secret that an error would quote.
pub fn read_text(path: &Path) -> Result<Option<String>> {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let is_namesake = |real: &Path| real.is_file() && real.as_os_str().as_encoded_bytes().ends_with(name);
    if path.is_symlink() && !fs_err::canonicalize(path).is_ok_and(|real| is_namesake(&real)) {
        return Err(error!(Invalid, "this is a link, and leads to no file of the same name").at(path).hint(REPLACE));
    }
    disk::read_text(path)
}
