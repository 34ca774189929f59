//! How the text of skills changes between two releases: what their user must read before taking one.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use skillpkg_format::lock::Lock;
use skillpkg_format::{Digest, Name, Result};
use skillpkg_project::Session;

/// Larger files are compared by their hashes alone.
const LARGEST_TEXT: u64 = 1 << 20;

#[derive(Debug, Serialize)]
pub struct FileChange {
    pub path: String,
    pub change: FileChangeKind,
    /// A unified diff; absent for a file that is binary or very large.
    pub diff: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FileChangeKind {
    Added,
    Removed,
    Modified,
    /// The executable bit changed, and perhaps the text.
    ModeChanged,
}

/// The changed files of each skill that `new` adds to `old` or moves.
pub fn review(session: &mut Session, old: &Lock, new: &Lock) -> Result<BTreeMap<Name, Vec<FileChange>>> {
    let changes: Vec<_> = old.changes_to(new).into_iter().filter(|change| change.to.is_some()).collect();
    let scratch = [tempfile::tempdir()?, tempfile::tempdir()?];
    let before = session.export(
        old,
        &changes.iter().filter_map(|it| it.from.as_ref()).collect::<Vec<_>>(),
        scratch[0].path(),
    )?;
    let after =
        session.export(new, &changes.iter().filter_map(|it| it.to.as_ref()).collect::<Vec<_>>(), scratch[1].path())?;
    after
        .iter()
        .map(|(name, new)| Ok((name.clone(), compare_folders(before.get(name).map(PathBuf::as_path), new)?)))
        .collect()
}

pub fn compare_folders(old: Option<&Path>, new: &Path) -> Result<Vec<FileChange>> {
    let (before, after) = (old.map(files_under).transpose()?.unwrap_or_default(), files_under(new)?);
    let mut changes = Vec::new();
    for path in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let (old, new) = (before.get(path), after.get(path));
        let change = match (old, new) {
            (None, _) => FileChangeKind::Added,
            (_, None) => FileChangeKind::Removed,
            (Some(old), Some(new)) if old.executable != new.executable => FileChangeKind::ModeChanged,
            (Some(old), Some(new)) if old.digest != new.digest => FileChangeKind::Modified,
            _ => continue,
        };
        let text = |file: Option<&File>| file.map_or(Ok(Some(String::new())), File::text);
        let diff = text(old)?.zip(text(new)?).map(|(old, new)| {
            similar::TextDiff::configure()
                .timeout(Duration::from_secs(1))
                .diff_lines(&old, &new)
                .unified_diff()
                .to_string()
        });
        changes.push(FileChange { path: path.clone(), change, diff });
    }
    Ok(changes)
}

struct File {
    path: PathBuf,
    digest: Digest,
    size: u64,
    executable: bool,
}

impl File {
    fn text(&self) -> Result<Option<String>> {
        if self.size > LARGEST_TEXT {
            return Ok(None);
        }
        // One stray byte must not hide a file's text from review.
        let bytes = fs_err::read(&self.path)?;
        Ok((!bytes.contains(&0)).then(|| String::from_utf8_lossy(&bytes).into_owned()))
    }
}

fn files_under(root: &Path) -> Result<BTreeMap<String, File>> {
    let (mut files, mut pending) = (BTreeMap::new(), vec![String::new()]);
    while let Some(prefix) = pending.pop() {
        for entry in fs_err::read_dir(root.join(&prefix))? {
            let entry = entry?;
            let (name, metadata) = (entry.file_name().to_string_lossy().into_owned(), entry.metadata()?);
            // An installed copy may have bytecode. Other litter, such as `node_modules`, can come in a tarball.
            if metadata.is_dir() && name != "__pycache__" {
                pending.push(format!("{prefix}{name}/"));
            } else if metadata.is_file() {
                let (digest, size) = Digest::of_reader(fs_err::File::open(entry.path())?)?;
                files.insert(
                    prefix.clone() + &name,
                    File { path: entry.path(), digest, size, executable: metadata.mode() & 0o100 != 0 },
                );
            }
        }
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::compare_folders;

    #[test]
    fn every_file_that_a_tarball_can_hold_is_shown() {
        let root = tempfile::tempdir().unwrap();
        for folder in [".venv", "__pycache__", "node_modules"] {
            fs_err::create_dir(root.path().join(folder)).unwrap();
            fs_err::write(root.path().join(folder).join("code"), "").unwrap();
        }
        let changes = compare_folders(None, root.path()).unwrap();
        assert_eq!(Vec::from_iter(changes.iter().map(|it| &it.path)), [".venv/code", "node_modules/code"]);
    }
}
