//! A text file of a skill, to point into.

use std::ops::Range;
use std::path::{Path, PathBuf};

use skillpkg_format::skill::{Skill, SourceFile, find_key};
use skillpkg_format::text;

use super::{Finding, Rule};

/// A larger file is data, which no agent or reviewer reads through.
const LARGEST: u64 = 4 << 20;
/// How many bytes of a line are kept on each side of where a finding starts.
const CONTEXT: usize = 1000;

pub(super) struct Sheet {
    /// As the user would name it.
    pub path: PathBuf,
    pub text: String,
}

impl Sheet {
    /// `None` if the file is not text. One that cannot be read stops a publish, and is reported as an error.
    pub fn of(skill: &Skill, file: &SourceFile) -> Option<Self> {
        (file.size <= LARGEST).then(|| Self::read(skill.folder.join(&file.path), &file.source))?
    }

    pub fn read(path: PathBuf, source: &Path) -> Option<Self> {
        let text = text::decode(&fs_err::read(source).ok()?, &path).ok()?.into_owned();
        Some(Self { path, text })
    }

    /// The last of `keys`, each of which is inside the one before.
    pub fn key(&self, keys: &[&str]) -> Option<Range<usize>> {
        let start = find_key(&self.text, keys)?;
        Some(start..start + keys.last()?.len())
    }

    pub fn word_after(&self, offset: usize, word: &str) -> Option<Range<usize>> {
        let start = offset + self.text[offset..].find(word)?;
        Some(start..start + word.len())
    }

    /// The line of this number, less its indent.
    pub fn line(&self, number: usize) -> Range<usize> {
        let start = self.text.split_inclusive('\n').take(number.saturating_sub(1)).map(str::len).sum();
        let line = self.text[start..].lines().next().unwrap_or_default().trim_end();
        start + line.len() - line.trim_start().len()..start + line.len()
    }

    pub fn finding(
        &self,
        rule: Rule,
        span: Range<usize>,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Finding {
        let text = &self.text;
        let start = text[..span.start].rfind('\n').map_or(0, |at| at + 1);
        let start = text.floor_char_boundary(start.max(span.start.saturating_sub(CONTEXT)));
        let source = text[start..text.floor_char_boundary(span.start + CONTEXT)].lines().next().unwrap_or_default();
        let within = |offset: usize| (offset - start).min(source.len());
        Finding {
            rule,
            message: message.into(),
            path: self.path.clone(),
            line: Some(text::line_of(text, span.start)),
            source: Some(source.into()),
            span: within(span.start)..within(span.end),
            fix: Some(fix.into()),
        }
    }
}
