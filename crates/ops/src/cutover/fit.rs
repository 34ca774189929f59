//! Whether the target of a cutover can take the calls that it is given.

use std::collections::BTreeMap;

use skillpkg_format::interface::{self, Verdict};
use skillpkg_format::lock::{self, Lock, LockedSkill, Route, RouteState};
use skillpkg_format::{Name, Result, error};
use skillpkg_project::{Cutover, Plan, Session};

use crate::deploy;

/// Calls that were written for one skill, and that a cutover hands to another for the first time.
pub struct Handover<'a> {
    from: &'a LockedSkill,
    to: &'a LockedSkill,
    map: BTreeMap<String, String>,
}

impl<'a> Handover<'a> {
    pub fn of(cutover: &Cutover, old: &'a Lock, new: &'a Lock) -> Option<Self> {
        let name = &cutover.from;
        let Some(route) = lock::route_of(&new.routes, name) else {
            // A finished canary leaves no route, and so no map.
            let (from, to) = (old.skill(name)?, new.skill(name)?);
            return (from.version != to.version).then(|| Self { from, to, map: BTreeMap::new() });
        };
        let (to, former) = (new.skill(route.target()?)?, lock::route_of(&old.routes, name));
        let is_same_target = |it: &Route| it.range == route.range || old.skill(&it.to) == Some(to);
        if former.is_some_and(|it| (&it.to, &it.map) == (&route.to, &route.map) && is_same_target(it)) {
            return None;
        }
        if let Some(from) = old.skill(name) {
            return Some(Self { from, to, map: route.map.clone() });
        }
        // An alias has the interface of its former target, under the former map.
        let former = former?;
        let map = route.map.iter().map(|(old, new)| (former.map.get(old).unwrap_or(old).clone(), new.clone()));
        Some(Self { from: old.skill(&former.to)?, to, map: map.filter(|(old, new)| old != new).collect() })
    }
}

/// The callers of `name` keep their arguments, so the skill that gets their calls must take them.
pub fn check_fit(
    session: &mut Session,
    name: &Name,
    handover: &Handover,
    old: &Lock,
    plan: &Plan,
    force: bool,
) -> Result<()> {
    let Handover { from, to, map } = handover;
    let mut describe = |lock: &Lock, skill| {
        let scratch = tempfile::tempdir()?;
        let folders = session.export(lock, &[skill], scratch.path())?;
        deploy::describe_locked(&session.project, skill, folders[&skill.name].clone())
    };
    let (before, after) = (describe(old, from)?, describe(&plan.lock, to)?);
    let (before, after) = ((&*before.0, &before.1), (&*after.0, &after.1));
    let faults = interface::misfits(before, after, map)?;
    let state = lock::route_of(&plan.lock.routes, name).map(|route| route.state);
    let target = format!("{}@{}", to.name.base(), to.version);
    let doubts = interface::compare(before, after, map).into_iter().filter(|it| it.verdict == Verdict::Warning);
    let doubts: Vec<_> = doubts.map(|it| error!(Invalid, "{}", it.what)).collect();
    if !doubts.is_empty() {
        let warning = error!(Invalid, "`{target}` may not fit every caller of `{name}`");
        session.observer.warn(warning.with_details(doubts).hint("check that no caller relies on what has changed"));
    }
    if faults.is_empty() {
        return Ok(());
    }
    // With no route there is no `--map` to suggest.
    let faults = faults.into_iter().map(|it| if state.is_none() { error!(Invalid, "{}", it.message) } else { it });
    let report = error!(Invalid, "`{target}` does not fit the callers of `{name}`").with_details(faults);
    if from.kind != to.kind {
        return Err(report.hint(format!("choose a skill of the same kind as `{name}`")));
    }
    if force {
        session.observer.warn(report);
        return Ok(());
    }
    Err(report.hint(match state {
        None => "a finished canary keeps no `--map`: finish with `--force`, and change the callers at the same time",
        Some(RouteState::Finished) => {
            "rename arguments with `--map OLD=NEW`; with `--force`, a call that it refuses fails"
        }
        Some(_) => {
            "rename arguments with `--map OLD=NEW`; with `--force`, a call that it would refuse stays on the old side"
        }
    }))
}
