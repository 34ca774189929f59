//! An agents' copy of a skill: what it holds, how it is made, and how it is recognised.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use fs_err::os::unix::fs::OpenOptionsExt;
use jiff::Timestamp;
use skillpkg_format::installed::Delivery;
use skillpkg_format::tarball::{self, FileRecord};
use skillpkg_format::{Digest, Result, disk};

use crate::install::inspect::{self, Difference, Problem};

pub const SKILL_MD: &str = "SKILL.md";

/// A `skill.md` in another letter case, which agents do not find.
fn misspelt(files: &[FileRecord]) -> Option<&FileRecord> {
    files.iter().find(|file| file.path != SKILL_MD && file.path.eq_ignore_ascii_case(SKILL_MD))
}

/// The files of the skill in `source`, with a `SKILL.md` beside one that agents would miss.
pub fn files_for_agents(files: &[FileRecord], source: &Path) -> Vec<FileRecord> {
    let twin = misspelt(files).filter(|_| !source.join(SKILL_MD).exists());
    files.iter().cloned().chain(twin.map(|file| FileRecord { path: SKILL_MD.into(), ..file.clone() })).collect()
}

/// Writes `delivery` at `staged`. Files are never linked, so an edit to the copy stays in the copy.
pub fn write(delivery: &Delivery, source: &Path, staged: &Path) -> Result<()> {
    let files = match delivery {
        Delivery::Link(text) => return Ok(fs_err::os::unix::fs::symlink(text, staged)?),
        Delivery::Copy(files) => files,
    };
    let mut made = None;
    for file in files {
        tarball::check_path(&file.path)?;
        let parent = Path::new(&file.path).parent();
        if std::mem::replace(&mut made, parent) != parent {
            fs_err::create_dir_all(staged.join(parent.unwrap_or(Path::new(""))))?;
        }
        let original = misspelt(files).filter(|_| file.path == SKILL_MD).unwrap_or(file);
        let mut from = fs_err::File::open(source.join(&original.path))?;
        let mode = if file.executable { 0o755 } else { 0o644 };
        let mut to =
            fs_err::OpenOptions::new().write(true).create_new(true).mode(mode).open(staged.join(&file.path))?;
        std::io::copy(from.file_mut(), to.file_mut())?;
    }
    Ok(())
}

/// How the entry at `path` differs from `delivery`, by hashing. `checked` is when it last matched.
pub fn compare(path: &Path, delivery: &Delivery, checked: Option<Timestamp>) -> Result<Vec<Difference>> {
    let Some(metadata) = disk::if_found(fs_err::symlink_metadata(path))? else {
        return Ok(vec![Difference::of_folder(Problem::Missing)]);
    };
    match delivery {
        Delivery::Copy(files) if metadata.is_dir() => inspect::compare_files(path, files, checked),
        Delivery::Link(text) if metadata.is_symlink() && fs_err::read_link(path)? == *text => Ok(Vec::new()),
        _ => Ok(vec![Difference::of_folder(Problem::Modified)]),
    }
}

/// The hash that a lock would hold for the skill in `folder`, unless more than plain files are in it.
pub fn locked_hash(folder: &Path) -> Result<Option<Digest>> {
    let mut files = Vec::new();
    for Difference { path, .. } in inspect::compare_files(folder, &[], None)? {
        let metadata = fs_err::symlink_metadata(folder.join(&path))?;
        if !metadata.is_file() {
            return Ok(None);
        }
        let (digest, size) = Digest::of_reader(fs_err::File::open(folder.join(&path))?)?;
        files.push(FileRecord { path, size, executable: inspect::is_executable(metadata.mode()), digest });
    }
    if let Some(digest) = misspelt(&files).map(|file| file.digest) {
        files.retain(|file| file.path != SKILL_MD || file.digest != digest);
    }
    Ok(Some(tarball::files_hash(&files)))
}
