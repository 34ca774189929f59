//! Bringing a directory up to a commit, by reading only the logs that differ.

use std::io::Read;
use std::path::Path;

use flate2::read::GzDecoder;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use skillpkg_format::log::{Check, RegistryLog, SkillLog};
use skillpkg_format::{Digest, Name, Result, text};
use skillpkg_quality::search::{Document, LONGEST_BODY};

use super::{Directory, Summary};
use crate::store::Snapshot;

const SKILL_MD: &str = "SKILL.md";
/// So many skills are read in parallel, and wait in memory to be indexed.
const READ_TOGETHER: usize = 256;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Position {
    commit: String,
    /// Of the registry's id and revoked keys: what can change the meaning of a log that has not changed.
    authority: Digest,
}

impl Directory {
    pub fn is_at(&self, snapshot: &Snapshot) -> bool {
        self.position.as_ref().is_some_and(|position| position.commit == snapshot.commit())
    }

    /// Catches up with `snapshot`, indexing each changed skill's `SKILL.md` too. After a failure it is empty.
    pub fn follow(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.catch_up(snapshot, true).map(drop).inspect_err(|_| *self = Self::default())
    }

    /// Returns how many logs it read.
    pub(super) fn catch_up(&mut self, snapshot: &Snapshot, with_bodies: bool) -> Result<usize> {
        if self.is_at(snapshot) {
            return Ok(0);
        }
        let registry = RegistryLog::read(&snapshot.registry_log()?, Check::Cached)?;
        let revoked = registry.members().filter_map(|it| Some(it.revoked.as_ref()?.key.to_string()));
        let mut revoked: Vec<_> = revoked.collect();
        revoked.sort();
        let authority = Digest::of(format!("{} {}", registry.id(), revoked.join(" ")));

        let earlier = self.position.take().filter(|position| position.authority == authority);
        let names = match earlier.map(|it| snapshot.changed_since(&it.commit)).transpose()?.flatten() {
            Some(changed) => changed,
            None => {
                *self = Self::default();
                snapshot.names()?
            }
        };
        snapshot.obtain_logs(&names)?;
        names.iter().for_each(|name| self.remove(name));
        let mut outcome = Ok(names.len());
        let read = |name: &Name| read(snapshot, &registry, name.clone(), with_bodies);
        let read = names.chunks(READ_TOGETHER).flat_map(|names| names.par_iter().map(read).collect::<Vec<_>>());
        self.extend(read.map_while(|skill| skill.map_err(|fault| outcome = Err(fault)).ok()).flatten());
        self.position = outcome.is_ok().then(|| Position { commit: snapshot.commit(), authority });
        outcome
    }
}

/// `None` if nothing of the skill can be installed. One damaged log must not hide all the other skills.
fn read(
    snapshot: &Snapshot,
    registry: &RegistryLog,
    name: Name,
    with_body: bool,
) -> Result<Option<(Summary, Document)>> {
    let text = snapshot.skill_log_uncached(&name)?;
    let Ok(log) = SkillLog::read(name, &text, registry, Check::Cached) else { return Ok(None) };
    let Some(latest) = log.latest().filter(|latest| latest.yanked.is_none()) else { return Ok(None) };
    let summary = Summary::of(&log, &latest.release, registry);
    let body = with_body.then(|| instructions(snapshot, &latest.release.digest)).flatten().unwrap_or_default();
    let document = Document { body, ..summary.document() };
    Ok(Some((summary, document)))
}

/// The start of a tarball's `SKILL.md`. Nothing past it is inflated.
fn instructions(snapshot: &Snapshot, digest: &Digest) -> Option<String> {
    let mut archive = tar::Archive::new(GzDecoder::new(snapshot.open_package(digest, false).ok()??));
    let mut files = archive.entries().ok()?.map_while(Result::ok);
    let file = files.find(|file| file.path_bytes().eq_ignore_ascii_case(SKILL_MD.as_bytes()))?;
    let mut bytes = Vec::new();
    file.take(LONGEST_BODY as u64).read_to_end(&mut bytes).ok()?;
    // The cut may fall inside a character.
    Some(text::decode(&bytes, Path::new(SKILL_MD)).unwrap_or_else(|_| String::from_utf8_lossy(&bytes)).into_owned())
}
