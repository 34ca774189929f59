//! Noticing an edit in a live folder, whose old code a warm worker would go on running.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use skillpkg_format::tarball::is_litter;

/// Of code, manifests and schemas. Other files are read when they are needed, and a skill may be writing them.
const LOADED_ONCE: [&str; 9] = ["py", "js", "mjs", "cjs", "json", "toml", "yaml", "yml", "md"];

/// Some live folders, as they were when a skill was loaded.
#[derive(Default)]
pub(crate) struct Watch(Vec<(PathBuf, u64)>);

impl Watch {
    pub fn of<'a>(folders: impl Iterator<Item = &'a PathBuf>) -> Self {
        Self(folders.map(|folder| (folder.clone(), fingerprint(folder))).collect())
    }

    pub fn sees_an_edit(&self) -> bool {
        self.0.iter().any(|(folder, seen)| fingerprint(folder) != *seen)
    }
}

/// Of names, sizes and times, in any order. Hidden entries, such as a project's own `.skillpkg`, are passed over.
fn fingerprint(folder: &Path) -> u64 {
    let (mut sum, mut pending) = (0, vec![folder.to_owned()]);
    while let Some(folder) = pending.pop() {
        for entry in fs_err::read_dir(folder).into_iter().flatten().flatten() {
            let (name, path) = (entry.file_name(), entry.path());
            if name.to_str().is_none_or(|name| name.starts_with('.') || is_litter(name)) {
                continue;
            }
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push(path);
            } else if path.extension().is_some_and(|own| LOADED_ONCE.iter().any(|it| own.eq_ignore_ascii_case(it))) {
                let mut hasher = DefaultHasher::new();
                (&path, fs_err::metadata(&path).ok().map(|it| (it.len(), it.modified().ok()))).hash(&mut hasher);
                sum = hasher.finish().wrapping_add(sum);
            }
        }
    }
    sum
}
