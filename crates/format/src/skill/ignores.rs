//! `.gitignore` and `.skillignore`, applied as git applies its own.
//!
//! The nearest file with a matching pattern decides, and `.skillignore` comes after the `.gitignore` beside it. Rules
//! start afresh at the root of a repository; outside one, every parent folder counts. A user's global ignore file and
//! `.git/info/exclude` never do, so that one commit packs the same everywhere. Among the files of a commit, only
//! its own `.skillignore` files count. An ignore file that is a link is not read.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::root;
use crate::{Result, error};

const FILES: [&str; 2] = [".gitignore", ".skillignore"];

/// The rules in force in one folder.
#[derive(Clone, Default)]
pub(super) struct Ignores {
    layer: Option<Arc<Layer>>,
    /// Where the files of a commit start, if this folder is among them.
    commit: Option<Arc<Path>>,
}

struct Layer {
    patterns: Gitignore,
    outer: Ignores,
}

impl Ignores {
    pub fn of_commit(root: &Path) -> Self {
        Self { layer: None, commit: Some(root.into()) }
    }

    pub fn is_of_commit(&self) -> bool {
        self.commit.is_some()
    }

    /// In place of these rules, those that the parents of the absolute path `folder` hand down to it.
    pub fn restart_at(&self, folder: &Path) -> Result<Self> {
        let is_repository =
            |folder: &Path| self.commit.as_deref().map_or_else(|| folder.join(".git").exists(), |root| root == folder);
        let count = folder.ancestors().position(is_repository).unwrap_or(usize::MAX);
        let parents: Vec<_> = folder.ancestors().skip(1).take(count).collect();
        parents.into_iter().rev().try_fold(Self { layer: None, ..self.clone() }, |rules, parent| {
            rules.enter(parent, |name| parent.join(name).exists())
        })
    }

    /// Adds the ignore files of `folder`; `has` says whether it holds something of a given name.
    pub fn enter(&self, folder: &Path, has: impl Fn(&str) -> bool) -> Result<Self> {
        let outer = if has(".git") { Self::default() } else { self.clone() };
        let names = FILES.iter().skip(self.is_of_commit().into()).filter(|name| has(name));
        let files: Vec<PathBuf> =
            names.map(|name| folder.join(name)).filter(|path| path.is_file() && !path.is_symlink()).collect();
        let Some(last) = files.last() else { return Ok(outer) };
        let mut builder = GitignoreBuilder::new(folder);
        for path in &files {
            let bytes = root::read_capped(path)?;
            root::check_size(&bytes, path)?;
            let text = encoding_rs::UTF_8.decode(&bytes).0;
            // PowerShell's `>>` appends UTF-16 to any file, and git reads such a `.gitignore` without a word.
            if text.contains('\0') && path.ends_with(FILES[1]) {
                return Err(root::wide_text(path));
            }
            for line in text.split(['\r', '\n']) {
                // For git, a pattern that is malformed matches nothing.
                let _ = builder.add_line(Some(path.clone()), &with_plain_braces(line));
            }
        }
        let patterns =
            builder.build().map_err(|fault| error!(Invalid, "cannot use these patterns: {fault}").at(last))?;
        Ok(Self { layer: Some(Arc::new(Layer { patterns, outer })), commit: self.commit.clone() })
    }

    /// The ignore file that excludes the absolute `path`, if one does.
    pub fn excluding(&self, path: &Path, is_folder: bool) -> Option<&Path> {
        let layer = self.layer.as_ref()?;
        match layer.patterns.matched(path, is_folder) {
            ignore::Match::None => layer.outer.excluding(path, is_folder),
            ignore::Match::Ignore(pattern) => pattern.from(),
            ignore::Match::Whitelist(_) => None,
        }
    }
}

/// Refuses an ignore file under a name that is not read, as what it lists would be published for good.
pub(super) fn check_name(path: &Path) -> Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let plain = name.trim().to_ascii_lowercase();
    match FILES.into_iter().find(|&right| name != right && plain.trim_end_matches(".txt") == right) {
        Some(right) => {
            Err(error!(Invalid, "this file is not read under this name, so what it lists would be published")
                .at(path)
                .hint(format!("rename it to `{right}`, or list it there")))
        }
        None => Ok(()),
    }
}

/// Git has no `{a,b}`, but the matcher does.
fn with_plain_braces(pattern: &str) -> String {
    let mut plain = String::with_capacity(pattern.len());
    let mut escaped = false;
    for character in pattern.chars() {
        if !escaped && matches!(character, '{' | '}') {
            plain.push('\\');
        }
        escaped = !escaped && character == '\\';
        plain.push(character);
    }
    plain
}
