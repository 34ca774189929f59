//! `.gitignore` and `.skillignore`, applied as git applies its own.
//!
//! The nearest file with a matching pattern decides, and `.skillignore` comes after the `.gitignore` beside it. Rules
//! start afresh at the root of a repository; outside one, every parent folder counts. A user's global ignore file and
//! `.git/info/exclude` never do, so that one commit packs the same everywhere. Among the files of a commit, only
//! its own `.skillignore` files count. An ignore file that is a link is not read.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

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
            let bytes = fs_err::read(path)?;
            for line in encoding_rs::UTF_8.decode(&bytes).0.lines() {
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
