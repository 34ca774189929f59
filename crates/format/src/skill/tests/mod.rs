mod files;
mod manifests;
mod schemas;
mod trees;
mod typed;

use std::path::PathBuf;

use tempfile::TempDir;

use super::{Discovered, Skill, discover};
use crate::Recorder;

pub(crate) fn md(name: &str) -> String {
    format!("---\nname: {name}\ndescription: Does a job.\n---\nSteps.\n")
}

/// A folder `tree` inside a scratch folder.
pub(crate) struct Scratch(TempDir);

impl Scratch {
    /// A content that starts with `-> ` makes a link.
    pub fn of(files: &[(&str, &str)]) -> Self {
        let scratch = Self(tempfile::tempdir().unwrap());
        fs_err::create_dir(scratch.path("")).unwrap();
        for (path, content) in files {
            scratch.write(path, content);
        }
        scratch
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join("tree").join(relative)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs_err::create_dir_all(path.parent().unwrap()).unwrap();
        match content.as_ref().strip_prefix(b"-> ") {
            Some(target) => fs_err::os::unix::fs::symlink(str::from_utf8(target).unwrap(), path).unwrap(),
            None => fs_err::write(path, content).unwrap(),
        }
    }

    /// What is under `relative`, and the warnings.
    pub fn discover(&self, relative: &str) -> (Discovered, String) {
        let recorder = Recorder::default();
        let discovered = discover(&[self.path(relative)], None, &recorder);
        (discovered, self.lines(recorder.into_warnings()))
    }

    #[track_caller]
    pub fn skills(&self) -> Vec<Skill> {
        let (discovered, _) = self.discover("");
        assert!(discovered.failed.is_empty(), "{:?}", discovered.failed);
        discovered.skills
    }

    #[track_caller]
    pub fn skill(&self) -> Skill {
        let [skill] = self.skills().try_into().unwrap();
        skill
    }

    pub fn warnings(&self) -> String {
        self.discover("").1
    }

    pub fn faults(&self) -> String {
        self.lines(self.discover("").0.failed.into_iter().map(|failure| failure.error))
    }

    fn lines(&self, errors: impl IntoIterator<Item = crate::Error>) -> String {
        let lines: Vec<_> = errors.into_iter().map(|error| error.to_string()).collect();
        lines.join("\n").replace(self.path("").to_str().unwrap(), "")
    }
}

fn paths(skill: &Skill) -> String {
    skill.files.iter().map(|file| &*file.path).collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub(crate) fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "expected `{words}` in: {text}");
}
