//! One git tree, in a form that threads can share and a writer can edit.

use std::collections::HashMap;

use git2::Oid;

const FOLDER_MODE: i32 = 0o040_000;
const FILE_MODE: i32 = 0o100_644;

#[derive(Clone, Default)]
pub(super) struct Tree(HashMap<Box<[u8]>, (i32, Oid)>);

impl Tree {
    pub fn from_git(tree: &git2::Tree<'_>) -> Self {
        Self(tree.iter().map(|entry| (entry.name_bytes().into(), (entry.filemode(), entry.id()))).collect())
    }

    pub fn names(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.0.keys().map(|name| &**name)
    }

    pub fn folder(&self, name: &[u8]) -> Option<Oid> {
        self.0.get(name).filter(|(mode, _)| *mode == FOLDER_MODE).map(|&(_, id)| id)
    }

    /// A regular file, executable or not.
    pub fn file(&self, name: &[u8]) -> Option<Oid> {
        self.0.get(name).filter(|(mode, _)| mode & !0o111 == FILE_MODE).map(|&(_, id)| id)
    }

    pub fn set_folder(&mut self, name: &str, id: Oid) {
        self.0.insert(name.as_bytes().into(), (FOLDER_MODE, id));
    }

    pub fn set_file(&mut self, name: &str, id: Oid) {
        self.0.insert(name.as_bytes().into(), (FILE_MODE, id));
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(name.as_bytes());
    }

    /// The content of the git object. Git sorts a folder as if its name ended in `/`.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut entries: Vec<_> = self.0.iter().collect();
        entries.sort_by_cached_key(|(name, (mode, _))| {
            [&name[..], if *mode == FOLDER_MODE { &b"/"[..] } else { &[] }].concat()
        });
        let mut bytes = Vec::new();
        for (name, (mode, id)) in entries {
            for part in [format!("{mode:o} ").as_bytes(), name, b"\0", id.as_bytes()] {
                bytes.extend_from_slice(part);
            }
        }
        bytes
    }
}
