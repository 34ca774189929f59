//! Which version a skill's files are published as, and whether the change of interface allows it.

use skillpkg_format::interface::{Change, Verdict};
use skillpkg_format::log::{Published, SkillLog};
use skillpkg_format::{Digest, Error, Range, Version, error};

/// The release that has these very files and answers to `stated`, the manifest's version.
pub(super) fn same<'a>(log: &'a SkillLog, stated: Option<&Version>, files: Digest) -> Option<&'a Published> {
    let has_files = |published: &&Published| published.release.files == files;
    match stated {
        Some(version) => log.release(version).filter(has_files),
        // The highest counts even if it is yanked, or a scheduled publish would bring its files back.
        None => log.latest().filter(has_files).or(log.releases().last().filter(has_files)),
    }
}

/// The release whose callers new files must not break: the closest lower one that is stable and not yanked. Under a
/// version that is taken the files will get a later one, so it is the newest of that version's line.
pub(super) fn baseline<'a>(log: &'a SkillLog, stated: Option<&Version>) -> Option<&'a Published> {
    let is_below = |version: &Version| match stated {
        Some(stated) if log.is_taken(stated) => version <= stated || is_compatible(stated, version),
        Some(stated) => version < stated,
        None => true,
    };
    log.releases()
        .iter()
        .rfind(|it| it.yanked.is_none() && it.release.version.pre.is_empty() && is_below(&it.release.version))
}

/// Whether those who ask for `^old` would get `new`.
pub(super) fn is_compatible(old: &Version, new: &Version) -> bool {
    Range::caret(old).matches(new)
}

/// A release before this one, and how the interface has changed since.
pub(super) struct Since {
    pub version: Version,
    pub changes: Vec<Change>,
}

impl Since {
    fn has(&self, verdict: Verdict) -> bool {
        self.changes.iter().any(|change| change.verdict == verdict)
    }
}

/// Why `version` will not do, if it will not.
pub(super) fn objection(log: &SkillLog, version: &Version, since: Option<&Since>) -> Option<Error> {
    let (name, next) = (log.name(), smallest_allowed(log, Some(version), since));
    let hint = format!("set the version of `{name}` to `{next}`, or publish with `--bump`");
    if log.is_taken(version) {
        let cause = if log.release(version).is_some() {
            "is already published with other files"
        } else {
            "is taken by a void entry"
        };
        return Some(
            error!(Invalid, "`{name}@{version}` {cause}").hint(format!("a published version never changes: {hint}")),
        );
    }
    let since = since.filter(|since| since.has(Verdict::Breaking) && is_compatible(&since.version, version))?;
    let breaking = since.changes.iter().filter(|change| change.verdict == Verdict::Breaking);
    let message = error!(Invalid, "`{name}@{version}` would break callers of {}, so it must be {next}", since.version);
    Some(message.with_details(breaking.map(|change| error!(Invalid, "{}", change.what))).hint(hint))
}

/// The lowest free version that the change allows. It is stable unless `stated` is not: only the author ends a trial.
pub(super) fn smallest_allowed(log: &SkillLog, stated: Option<&Version>, since: Option<&Since>) -> Version {
    let mut trials = std::iter::successors(stated.filter(|it| !it.pre.is_empty()).cloned(), next_pre_release);
    if let Some(free) = trials.find(|trial| !log.is_taken(trial)) {
        return free;
    }
    let highest = log.releases().last().map(|published| &published.release.version);
    let lowest = match since {
        // A line that exists already has callers of its own, so a break starts a new one.
        Some(since) if since.has(Verdict::Breaking) => {
            let is_new = |line: &Version| !log.releases().iter().any(|it| is_compatible(line, &it.release.version));
            let lines = std::iter::successors(Some(next_line(&since.version)), |line| Some(next_line(line)));
            lines.take(log.releases().len() + 1).find(is_new).unwrap_or_else(|| next_line(&since.version))
        }
        Some(since @ Since { version: Version { major: major @ 1.., minor, .. }, .. })
            if since.has(Verdict::Addition) =>
        {
            Version::new(*major, minor.saturating_add(1), 0)
        }
        Some(since) => Version::new(since.version.major, since.version.minor, since.version.patch.saturating_add(1)),
        None => stated.or(highest).cloned().unwrap_or(Version::new(1, 0, 0)),
    };
    let floor = stated.filter(|stated| **stated > lowest).unwrap_or(&lowest);
    let mut patches = (floor.patch..=u64::MAX).map(|patch| Version::new(floor.major, floor.minor, patch));
    patches.find(|next| !log.is_taken(next)).unwrap_or(Version::new(floor.major, floor.minor.saturating_add(1), 0))
}

/// `rc.2` after `rc.1`, and `beta.1` after `beta`.
fn next_pre_release(version: &Version) -> Option<Version> {
    let text = version.pre.as_str();
    let (stem, last) = text.split_at(text.rfind('.').map_or(0, |dot| dot + 1));
    let next = match last.parse::<u32>() {
        Ok(number) => format!("{stem}{}", u64::from(number) + 1),
        Err(_) => format!("{text}.1"),
    };
    Some(Version { pre: next.parse().ok()?, ..Version::new(version.major, version.minor, version.patch) })
}

/// The lowest version that `^version` leaves out.
fn next_line(version: &Version) -> Version {
    match version {
        Version { major: 0, minor: 0, patch, .. } => Version::new(0, 0, patch.saturating_add(1)),
        Version { major: 0, minor, .. } => Version::new(0, minor.saturating_add(1), 0),
        Version { major, .. } => Version::new(major.saturating_add(1), 0, 0),
    }
}
