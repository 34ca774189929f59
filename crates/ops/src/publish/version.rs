//! Which version a skill's files are published as.

use skillpkg_format::log::{Published, SkillLog};
use skillpkg_format::{Digest, Result, Version, error};

pub(super) enum Choice<'a> {
    New(Version),
    /// This release has the same files.
    Same(&'a Published),
}

/// `stated` is the manifest's version, and `files` the hash of the skill's files.
pub(super) fn choose<'a>(log: &'a SkillLog, stated: Option<&Version>, files: Digest) -> Result<Choice<'a>> {
    let same = |published: &&Published| published.release.files == files;
    let Some(version) = stated else {
        // The highest counts even if it is yanked, or a scheduled publish would bring its files back.
        let current = log.latest().filter(same).or(log.releases().last().filter(same));
        return Ok(current.map_or_else(|| Choice::New(next_version(log)), Choice::Same));
    };
    if !log.is_taken(version) {
        return Ok(Choice::New(version.clone()));
    }
    let (name, release) = (log.name(), log.release(version));
    release.filter(same).map(Choice::Same).ok_or_else(|| {
        let cause =
            if release.is_some() { "is already published with other files" } else { "is taken by a void entry" };
        error!(Invalid, "`{name}@{version}` {cause}").hint(format!(
            "a published version never changes: set the version of `{name}` to `{}`",
            free_after(log, version)
        ))
    })
}

/// The version for changed files whose manifest states none.
fn next_version(log: &SkillLog) -> Version {
    let first = Version::new(1, 0, 0);
    match log.latest() {
        Some(latest) => free_after(log, &latest.release.version),
        None if log.is_taken(&first) => free_after(log, &first),
        None => first,
    }
}

/// The lowest stable version above `version` that is not taken.
fn free_after(log: &SkillLog, version: &Version) -> Version {
    let lowest = version.patch.saturating_add(version.pre.is_empty().into());
    let mut patches = (lowest..=u64::MAX).map(|patch| Version::new(version.major, version.minor, patch));
    patches.find(|next| !log.is_taken(next)).unwrap_or(Version::new(version.major, version.minor.saturating_add(1), 0))
}
