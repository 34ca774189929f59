//! Bringing a directory up to a commit, by reading only the logs that differ.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;

use flate2::read::GzDecoder;
use skillpkg_format::log::{Check, SkillLog};
use skillpkg_format::{Digest, Error, Name, Result, error, text};
use skillpkg_quality::search::{Document, LONGEST_BODY};

use super::{Directory, Summary};
use crate::store::{Snapshot, Step};

const SKILL_MD: &str = "SKILL.md";

impl Step<'_> {
    /// What `finish` makes of each skill that can be installed, given its summary and the digest of its tarball.
    pub(super) fn summaries<T: Send>(
        &self,
        finish: impl Fn(Summary, Digest) -> T + Sync,
    ) -> impl Iterator<Item = Result<T>> {
        // One damaged log must not hide all the other skills.
        let summarise = move |_: &Name, log: Result<SkillLog>| {
            let Ok(log) = log else { return Ok(None) };
            let latest = log.latest().filter(|latest| latest.yanked.is_none());
            Ok(latest.map(|it| finish(Summary::of(&log, &it.release, &self.registry), it.release.digest)))
        };
        self.read(Check::Cached, summarise).filter_map(Result::transpose)
    }
}

impl Directory {
    pub fn is_at(&self, snapshot: &Snapshot) -> bool {
        self.position.as_ref().is_some_and(|position| position.is_at(snapshot))
    }

    /// Catches up with `snapshot`, indexing each changed skill's `SKILL.md` too. After a failure it is empty.
    pub fn follow(&mut self, snapshot: &Snapshot) -> Result<()> {
        if self.is_at(snapshot) {
            return Ok(());
        }
        self.catch_up(snapshot).inspect_err(|_| *self = Self::default())
    }

    /// Why tarballs could not be read. Their skills are found by their summaries, and each commit brings another try.
    pub fn faults(&self) -> impl ExactSizeIterator<Item = &Error> {
        self.unread.values()
    }

    fn catch_up(&mut self, snapshot: &Snapshot) -> Result<()> {
        let mut step = Step::new(self.position.as_ref(), snapshot)?;
        if step.starts_anew {
            *self = Self::default();
        }
        step.retry(self.unread.keys().cloned());
        step.names.iter().for_each(|name| self.remove(name));

        let (mut outcome, mut unread) = (Ok(()), BTreeMap::new());
        let skills = step.summaries(|summary, digest| (summary, instructions(snapshot, &digest)));
        let skills = skills.map_while(|skill| skill.map_err(|fault| outcome = Err(fault)).ok());
        self.extend(skills.map(|(summary, body)| {
            let body = body.unwrap_or_else(|fault| {
                let Summary { name, version, .. } = &summary;
                let fault = fault.context(format!("cannot index the `{SKILL_MD}` of `{name}@{version}`"));
                unread.insert(name.clone(), fault);
                String::new()
            });
            let document = Document { body, ..summary.document() };
            (summary, document)
        }));
        (self.position, self.unread) = (Some(step.to), unread);
        outcome
    }
}

/// The start of a tarball's `SKILL.md`, if it has one. Nothing past it is inflated.
fn instructions(snapshot: &Snapshot, digest: &Digest) -> Result<String> {
    let tarball = snapshot.open_package(digest, false)?;
    let tarball = tarball.ok_or_else(|| error!(NotFound, "the registry lacks the tarball `{digest}`"))?;
    let read = || -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for file in tar::Archive::new(GzDecoder::new(tarball)).entries()? {
            let file = file?;
            if file.path_bytes().eq_ignore_ascii_case(SKILL_MD.as_bytes()) {
                file.take(LONGEST_BODY as u64).read_to_end(&mut bytes)?;
                break;
            }
        }
        Ok(bytes)
    };
    let bytes = read().map_err(|fault| error!(Io, "cannot read the tarball `{digest}`: {fault}"))?;
    // The cut may fall inside a character.
    Ok(text::decode(&bytes, Path::new(SKILL_MD)).unwrap_or_else(|_| String::from_utf8_lossy(&bytes)).into_owned())
}
