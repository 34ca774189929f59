//! Deprecation flags in a project: the warning that they raise, and the routes that `update` makes of them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use skillpkg_format::lock::{self, Lock, LockedSkill, Route, RouteState};
use skillpkg_format::log::Deprecation;
use skillpkg_format::{Error, Kind, Name, Observer, Requirement, Result, error};
use skillpkg_registry::client::Scope;

use crate::settle::Asked;
use crate::solve::Preferences;
use crate::{Environment, Plan, Session};

/// Warns that `skill` is deprecated, with the chain that brings it in and what to do next.
pub fn warn_deprecated(
    skill: &LockedSkill,
    flag: &Deprecation,
    lock: &Lock,
    env: &Environment,
    observer: &dyn Observer,
) {
    let (name, option) = (&skill.name, env.option());
    let chain: Vec<_> = chain_to(lock, name).iter().map(|name| format!("`{name}`")).collect();
    let through = if chain.len() > 1 { format!(" (through {})", chain.join(" → ")) } else { String::new() };
    let warning = error!(Invalid, "`{}@{}`{through} {}", name.base(), skill.version, flag.notice());
    observer.warn(match lock::route_of(&lock.routes, name).map(|route| route.state) {
        Some(RouteState::Active) => {
            warning.hint(format!("`skillpkg cutover{option}` shows how far its calls have moved"))
        }
        None if flag.route.is_some() && skill.kind != Kind::Library && env.from.is_none() => {
            warning.hint(format!("`skillpkg update{option}` starts the move"))
        }
        _ => warning,
    });
}

/// A shortest chain of dependencies from a skill that nothing depends on, or that the project names, to `name`.
fn chain_to<'a>(lock: &'a Lock, name: &'a Name) -> Vec<&'a Name> {
    let (mut chains, mut seen) = (VecDeque::from([vec![name]]), BTreeSet::from([name]));
    while let Some(chain) = chains.pop_front() {
        let mut dependents = lock.skills.iter().filter(|skill| skill.dependencies.contains_key(chain[0])).peekable();
        if lock.skill(chain[0]).is_none_or(|skill| skill.direct) || dependents.peek().is_none() {
            return chain;
        }
        chains.extend(dependents.filter(|it| seen.insert(&it.name)).map(|it| [&[&it.name], &chain[..]].concat()));
    }
    vec![name]
}

impl Session<'_> {
    /// Brings the routes of the `updating` skills in line with their flags. A route that cannot be had is a warning.
    pub(crate) fn follow_flags(&mut self, mut plan: Plan, mut asked: Asked, updating: &BTreeSet<Name>) -> Result<Plan> {
        let lock = plan.lock.clone();
        let mut skills = lock.installed();
        skills.extend(lock.travelling());
        let mut preferences = Preferences { updating: updating.clone(), ..Preferences::default() };
        preferences.versions.extend(lock.travelling().into_values().map(|skill| (skill.name, skill.version)));
        asked.routes.all = lock.routes.clone();

        let is_new = |name: &Name| plan.before.as_ref().is_none_or(|before| before.skill(name).is_none());
        let heard: Vec<_> = skills.values().filter(|it| updating.contains(&it.name) || is_new(&it.name)).collect();
        let stays = |name: &Name, fault: Error| fault.context(format!("the calls of `{name}` stay where they are"));
        let mut changes = Vec::new();
        for skill in heard.into_iter().filter(|it| it.kind != Kind::Library && !it.name.is_canary()) {
            let Some(registry) = skill.source.registry().and_then(|id| lock.registry(id)) else { continue };
            let (name, current) = (&skill.name, lock::route_of(&lock.routes, &skill.name));
            // A canary that this update passes would take calls back to an older release.
            let former = plan.before.as_ref().and_then(|before| before.skill(name));
            let is_passed = |route: &&Route| {
                route
                    .to
                    .canary_version()
                    .zip(former)
                    .is_some_and(|(it, former)| former.version < it && it < skill.version)
            };
            let wanted = match (self.routes_of_flag(skill, &registry.name), current.filter(|it| !is_passed(it))) {
                (Err(fault), _) => {
                    self.observer.warn(stays(name, fault));
                    continue;
                }
                (_, Some(current)) if current.state == RouteState::Finished => continue,
                (_, Some(current)) if current.state == RouteState::Active && !current.flagged => continue,
                (Ok(mut ways), Some(current)) => match ways.iter().position(|way| way.to == current.to) {
                    Some(known) => {
                        let Route { range, map, .. } = ways.swap_remove(known);
                        Some(Route { range, map, ..current.clone() })
                    }
                    None => ways.pop().or((current.state == RouteState::Aborted).then(|| current.clone())),
                },
                (Ok(mut ways), None) => ways.pop(),
            };
            if wanted.as_ref() != current {
                changes.push((name, wanted));
            }
        }

        // All at once if they fit, else by halves until each route that does not fit stands alone.
        let mut groups = Vec::from_iter((!changes.is_empty()).then_some(&changes[..]));
        while let Some(group) = groups.pop() {
            let standing = asked.routes.clone();
            for (name, wanted) in group {
                asked.routes.remove(name);
                wanted.iter().for_each(|route| asked.routes.set(route.clone()));
            }
            match self.settle(plan.before.clone(), &asked, preferences.clone()) {
                Ok(routed) => plan = routed,
                Err(fault) => {
                    asked.routes = standing;
                    if let [(name, _)] = group {
                        self.observer.warn(stays(name, fault));
                    } else {
                        let (first, second) = group.split_at(group.len() / 2);
                        groups.extend([second, first]);
                    }
                }
            }
        }
        Ok(plan)
    }

    /// The route that the flag on `skill` asks for; then, while the target is deprecated too, the route straight to its
    /// replacement. Empty if no flag moves its calls.
    pub(crate) fn routes_of_flag(&mut self, skill: &LockedSkill, registry: &Name) -> Result<Vec<Route>> {
        let observer = self.observer;
        let client = self.client(registry)?;
        client.sync(std::slice::from_ref(&skill.name), Scope::Named, observer)?;
        let mut flag = client.skill(&skill.name).and_then(|log| log.deprecation(&skill.version).cloned());
        let mut ways: Vec<Route> = Vec::new();
        while let Some(Deprecation { replacement: Some(replacement), route: Some(advice), .. }) = flag {
            let Requirement { name: to, .. } = &replacement;
            client.sync(std::slice::from_ref(to), Scope::Named, observer)?;
            let (log, range) = (client.skill(to).ok_or_else(|| client.unknown_skill(to))?, replacement.range_or_any());
            let usable = log.available(&range);
            let best = usable.map(|it| &it.release.version).max_by_key(|version| log.deprecation(version).is_none());
            let best =
                best.ok_or_else(|| error!(NotFound, "no version of its replacement, `{replacement}`, is available"))?;
            let (to, range) = match *to == skill.name {
                true => (to.canary(best), skillpkg_format::Range::exactly(best)),
                false => (
                    log.name().clone(),
                    replacement.range.clone().unwrap_or_else(|| skillpkg_format::Range::caret(best)),
                ),
            };
            if ways.iter().any(|way| way.to == to && way.range == range) {
                return Err(error!(Invalid, "its replacements lead back to `{to}`"));
            }
            // An agent reads one folder or the other, so there is nothing to ramp.
            let ramp_seconds = Some(ways.first().and_then(|it| it.ramp_seconds).unwrap_or(advice.ramp_seconds));
            let ramp_seconds = ramp_seconds.filter(|&seconds| seconds > 0 && skill.kind == Kind::Function);
            ways.push(Route {
                from: skill.name.clone(),
                to,
                range,
                registry: registry.clone(),
                state: RouteState::Active,
                percent: if ramp_seconds.is_some() { 0.0 } else { 100.0 },
                ramp_seconds,
                start: ramp_seconds.map(|_| lock::now()),
                flagged: true,
                local: false,
                map: composed(ways.last().map_or(&BTreeMap::new(), |way| &way.map), &advice.map),
            });
            flag = log.deprecation(best).cloned();
        }
        Ok(ways)
    }
}

/// Renaming by `first` and then by `second`, as one map.
pub(crate) fn composed(
    first: &BTreeMap<String, String>,
    second: &BTreeMap<String, String>,
) -> BTreeMap<String, String> {
    let renamed = first.iter().map(|(old, middle)| (old.clone(), second.get(middle).unwrap_or(middle).clone()));
    let untouched =
        second.iter().filter(|(middle, _)| !first.contains_key(*middle) && !first.values().any(|it| it == *middle));
    renamed.chain(untouched.map(|(old, new)| (old.clone(), new.clone()))).filter(|(old, new)| old != new).collect()
}
