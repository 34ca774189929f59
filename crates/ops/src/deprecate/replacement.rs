//! Whether the replacement that a flag names can take over.

use std::collections::BTreeMap;

use skillpkg_format::interface::{self, Verdict};
use skillpkg_format::log::{Deprecation, Published, Release, SkillLog};
use skillpkg_format::{Error, Kind, Observer, Requirement, Result, Version, error};
use skillpkg_registry::client::{Client, Scope};

use super::covers;

/// Refuses a replacement that is missing, circular, deprecated or, if calls are to move, unfit.
pub(super) fn check(client: &mut Client, log: &SkillLog, flag: &Deprecation, observer: &dyn Observer) -> Result<()> {
    let Some(replacement) = &flag.replacement else { return Ok(()) };
    refuse_circle(client, log, flag, replacement, observer)?;
    let target = choose(client, log, flag, replacement)?;
    let Some(route) = &flag.route else { return Ok(()) };

    let lines = newest_of_each_line(log, flag);
    let releases: Vec<_> = lines.iter().map(|&it| (log.name(), it)).chain([(&replacement.name, &target)]).collect();
    let described = crate::releases::describe(client, &releases, observer)?;
    let (new, olds) = described.split_last().expect("the replacement is described");
    let declared: Vec<_> = olds.iter().map(|old| interface::parameter_names(&old.1)).collect();
    let mut faults = Vec::new();
    for ((release, old), own) in lines.iter().zip(olds).zip(&declared) {
        // One map serves all lines, so it may name a parameter that only another line has.
        let mut map = route.map.clone();
        map.retain(|name, _| own.contains(name.as_str()) || !declared.iter().any(|it| it.contains(name.as_str())));
        let (old, new) = ((&old.0, &old.1), (&new.0, &new.1));
        let skill = format!("`{}@{}`", log.name(), release.version);
        let placed = |fault: Error| if olds.len() > 1 { fault.context(&skill) } else { fault };
        faults.extend(interface::misfits(old, new, &map).map_err(placed)?.into_iter().map(placed));
        for change in interface::compare(old, new, &map).iter().filter(|it| it.verdict == Verdict::Warning) {
            let warning = error!(Invalid, "from {skill} to `{replacement}`, {}", change.what);
            observer.warn(warning.hint("this cannot be judged, so check that no caller relies on it"));
        }
    }
    if faults.is_empty() {
        return Ok(());
    }
    let (name, to, version) = (log.name(), &replacement.name, &target.version);
    let narrow = if olds.len() > 1 { format!("flag fewer versions with `{name}@RANGE`, ") } else { String::new() };
    Err(error!(Invalid, "`{to}@{version}` does not fit the callers of `{name}`").with_details(faults).hint(format!(
        "rename arguments with `--map OLD=NEW`, {narrow}or name the replacement in warnings only with `--no-route`"
    )))
}

/// The release of `replacement` that a project would get once `flag` stands in `log`.
pub(super) fn choose(
    client: &Client,
    log: &SkillLog,
    flag: &Deprecation,
    replacement: &Requirement,
) -> Result<Release> {
    let (to, range) = (&replacement.name, replacement.range_or_any());
    let other = client.skill(to).ok_or_else(|| client.unknown_skill(to))?;
    let is_flagged = |it: &Published| to == log.name() && covers(flag, it);
    let flag_on = |it: &Published| other.deprecation(&it.release.version);
    let usable = other.available(&range);
    let best = usable.max_by_key(|it| (!is_flagged(it), flag_on(it).is_none())).ok_or_else(|| {
        error!(NotFound, "the replacement, `{to}`, has no unyanked version that matches `{range}`")
            .hint(format!("`skillpkg info {to}` lists its versions"))
    })?;
    let version = &best.release.version;
    if is_flagged(best) {
        return Err(error!(Invalid, "the replacement is circular: this flag covers `{to}@{version}` too")
            .hint(format!("name another skill, or flag only older versions, as in `{to}@<{version}`")));
    }
    let Some(standing) = flag_on(best) else { return Ok(best.release.clone()) };
    Err(error!(Invalid, "the replacement, `{to}@{version}`, {}", standing.notice()).hint(match &standing.replacement {
        Some(next) if next != replacement => format!("try `--replacement {next}`"),
        _ => format!("name another replacement, or first run `skillpkg deprecate {to} --undo`"),
    }))
}

/// Follows the flags from `replacement` on, and fails if they come back to what `flag` covers.
fn refuse_circle(
    client: &mut Client,
    log: &SkillLog,
    flag: &Deprecation,
    replacement: &Requirement,
    observer: &dyn Observer,
) -> Result<()> {
    let (mut chain, mut next) = (Vec::new(), Some(replacement.clone()));
    while let Some(step) = next.take().filter(|step| !chain.contains(step)) {
        client.sync(std::slice::from_ref(&step.name), Scope::Named, observer)?;
        let Some(other) = client.skill(&step.name) else { break };
        let range = step.range_or_any();
        let usable = other.available(&range);
        let Some(best) = usable.max_by_key(|it| other.deprecation(&it.release.version).is_none()) else { break };
        chain.push(step);
        if chain.len() > 1 && other.name() == log.name() && covers(flag, best) {
            let steps: String = chain.iter().map(|step| format!(" → `{step}`")).collect();
            return Err(error!(Invalid, "the replacement is circular: `{}`{steps}", log.name())
                .hint(format!("first run `skillpkg deprecate {} --undo`", replacement.name)));
        }
        next = other.deprecation(&best.release.version).and_then(|it| it.replacement.clone());
    }
    Ok(())
}

/// Checked semver lets the newest release of a compatible line speak for the callers of all of it.
fn newest_of_each_line<'a>(log: &'a SkillLog, flag: &Deprecation) -> Vec<&'a Release> {
    let line = |version: &Version| match (version.major, version.minor) {
        (0, 0) => (0, 0, version.patch),
        (0, minor) => (0, minor, 0),
        (major, _) => (major, 0, 0),
    };
    let covered = log.releases().iter().filter(|it| it.yanked.is_none() && covers(flag, it));
    let mut routed: Vec<_> = covered.map(|it| &it.release).filter(|it| it.kind != Kind::Library).collect();
    // The last of a line wins, and a pre-release speaks for no stable one.
    routed.sort_by_key(|it| it.version.pre.is_empty());
    routed.into_iter().map(|it| (line(&it.version), it)).collect::<BTreeMap<_, _>>().into_values().collect()
}
