//! A log as its keeper sees it: bytes to cut at a head, and names to follow.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use skillpkg_format::log::{Check, Head, Line, RegistryLog, SkillAction};
use skillpkg_format::{Digest, Name, Result};

use super::foresee::Offer;
use crate::remote::LogTail;

/// The default is a log that does not exist.
#[derive(Default)]
pub(crate) struct LogFile {
    text: Bytes,
    /// Each whole line's hash, and the offset just past its line feed.
    lines: OnceLock<Vec<(Digest, usize)>>,
    dependencies: OnceLock<Vec<Name>>,
    pub(super) offers: OnceLock<Vec<Offer>>,
    registry: OnceLock<Result<Arc<RegistryLog>>>,
}

impl LogFile {
    pub fn new(text: Bytes) -> Self {
        Self { text, ..Self::default() }
    }

    pub fn text(&self) -> &Bytes {
        &self.text
    }

    /// This file as `registry.log`, with every signature checked.
    pub fn as_registry(&self) -> Result<Arc<RegistryLog>> {
        self.registry.get_or_init(|| RegistryLog::read(&self.text, Check::All).map(Arc::new)).clone()
    }

    fn whole_lines(&self) -> impl Iterator<Item = &[u8]> {
        self.text.split_inclusive(|&byte| byte == b'\n').filter_map(|line| line.strip_suffix(b"\n"))
    }

    fn lines(&self) -> &[(Digest, usize)] {
        self.lines.get_or_init(|| {
            let mut end = 0;
            let index = |line: &[u8]| {
                end += line.len() + 1;
                (Digest::of(line), end)
            };
            self.whole_lines().map(index).collect()
        })
    }

    pub fn last_hash(&self) -> Option<Digest> {
        self.lines().last().map(|&(hash, _)| hash)
    }

    /// What follows `head`, if the log passes through it.
    pub fn past(&self, head: Head) -> Option<Bytes> {
        let &(hash, end) = self.lines().get(head.lines.checked_sub(1)?)?;
        (hash == head.hash).then(|| self.text.slice(end..))
    }

    pub fn tail(&self, head: Option<Head>) -> LogTail {
        head.and_then(|head| self.past(head)).map_or_else(|| LogTail::Whole(self.text.clone()), LogTail::Past)
    }

    /// Whether `text` stands in the log right after the line with the hash `prev`, or at its start.
    pub fn holds(&self, prev: Option<Digest>, text: &[u8]) -> bool {
        let end_of = |prev| self.lines().iter().find(|&&(hash, _)| hash == prev).map(|&(_, end)| end);
        prev.map_or(Some(0), end_of).is_some_and(|start| self.text[start..].starts_with(text))
    }

    /// What any release depends on. A line that cannot be read is passed over: refusing it is the client's job.
    pub fn dependencies(&self) -> &[Name] {
        self.dependencies.get_or_init(|| {
            let needs = |line| match Line::parse(str::from_utf8(line).ok()?).ok()?.entry.action {
                SkillAction::Release(release) => Some(release.dependencies.into_keys()),
                _ => None,
            };
            self.whole_lines().filter_map(needs).flatten().collect::<BTreeSet<_>>().into_iter().collect()
        })
    }
}
