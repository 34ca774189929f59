//! Planning a route by hand.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use skillpkg_format::lock::{self, Lock, LockedSkill, Route, RouteState};
use skillpkg_format::{Kind, Name, Range, Requirement, Result, Version, error};
use skillpkg_registry::client::Scope as Reach;

use crate::edit::Editor;
use crate::registries::default_name;
use crate::settings::Want;
use crate::settle::Asked;
use crate::solve::{Preferences, Root};
use crate::{Plan, Session};

#[derive(Clone, Debug)]
pub enum Steering {
    /// Holds a share, or ramps from one. Without `percent`, a ramp starts from the share that there is.
    Set {
        percent: Option<f64>,
        ramp_seconds: Option<u64>,
        start: Option<Timestamp>,
    },
    /// Starts a paused or halted ramp again, from its first share.
    Resume {
        is_halted: bool,
    },
    Finish,
    Abort,
}

pub struct Cutover {
    pub from: Name,
    /// Absent: where its route leads already, else its flag's replacement.
    pub to: Option<Requirement>,
    pub map: BTreeMap<String, String>,
    pub steering: Steering,
}

impl Session<'_> {
    pub fn plan_cutover(&mut self, cutover: &Cutover) -> Result<Plan> {
        let (lock, from, now) = (self.existing_lock()?, &cutover.from, lock::now());
        self.registries.hold_to(&lock);
        let mut route = self.route_to_steer(cutover, &lock)?;
        let is_alias = lock::route_of(&lock.routes, from).is_some_and(|it| it.state == RouteState::Finished);
        let named = if is_alias { BTreeSet::from([from.clone()]) } else { BTreeSet::new() };
        let mut asked = self.asked(Some(&lock), &named, &BTreeSet::new())?;
        route.map.extend(cutover.map.clone());
        route.flagged &= cutover.map.is_empty();
        let splits_calls = lock.skill(from).is_none_or(|skill| skill.kind == Kind::Function);
        route = match cutover.steering {
            Steering::Set { percent, ramp_seconds, start } if splits_calls => {
                let percent = percent.unwrap_or(route.share_to_keep(now));
                let start = ramp_seconds.map(|_| start.unwrap_or(now));
                Route { state: RouteState::Active, percent, ramp_seconds, start, ..route }
            }
            Steering::Set { percent, .. } => {
                let percent = if percent == Some(0.0) { 0.0 } else { 100.0 };
                self.observer.note(&format!("`{from}` has no calls to split, so its share is {percent}%"));
                Route { state: RouteState::Active, percent, ramp_seconds: None, start: None, ..route }
            }
            Steering::Resume { .. } if route.state == RouteState::Finished => route,
            Steering::Resume { is_halted } => {
                let restarts = is_halted || route.is_paused() || route.state == RouteState::Aborted;
                let start = route.ramp_seconds.and(if restarts { Some(now) } else { route.start });
                Route { state: RouteState::Active, start, ..route }
            }
            Steering::Finish if route.to.is_canary() => return self.plan_canary_finish(&route, asked, lock),
            Steering::Finish => {
                Route { state: RouteState::Finished, percent: 100.0, ramp_seconds: None, start: None, ..route }
            }
            Steering::Abort => Route { state: RouteState::Aborted, start: None, ..route },
        };
        if route.state == RouteState::Finished
            && lock.skill(from).is_some_and(|skill| !skill.local)
            && self.env.from.is_some()
        {
            asked.routes.aliases.insert(from.clone());
        }
        asked.routes.set(route.clone());
        let plan = if is_alias && route.state != RouteState::Finished {
            self.plan_return(&route, asked, lock.clone())?
        } else {
            self.settle(Some(lock.clone()), &asked, Preferences::default())?
        };
        // The resolver may make room for a canary by moving the very version that it is to be compared with.
        let released = lock.skill(from).filter(|old| old.source.registry().is_some());
        let moved = released.zip(plan.lock.skill(from)).filter(|(old, new)| old.version != new.version);
        if let Some((old, _)) = moved.filter(|_| route.target().is_some_and(Name::is_canary)) {
            return Err(error!(Invalid, "`{}` cannot run beside {old}, as their needs conflict", route.to)
                .hint("try it in an environment of its own, or take it whole with `--finish`"));
        }
        Ok(plan)
    }

    /// An alias becomes a skill again, at the version that it had if that is known.
    fn plan_return(&mut self, route: &Route, mut asked: Asked, lock: Lock) -> Result<Plan> {
        let (name, option) = (&route.from, self.env.option());
        asked.routes.aliases.remove(name);
        let former = self.former_release(name, &lock);
        let versions = former.iter().map(|(version, _)| (name.clone(), version.clone())).collect();
        let preferences = Preferences { versions, ..Preferences::default() };
        let plan = self.settle(Some(lock.clone()), &asked, preferences.clone())?;
        match (plan.lock.skill(name), former) {
            (Some(skill), None) if lock.skill(name).is_none() => {
                self.observer
                    .note(&format!("`{name}` comes back as {skill}, which may not be the version that it had"));
                Ok(plan)
            }
            (Some(_), _) => Ok(plan),
            // The settings have dropped the name, which this environment still serves.
            (None, Some((_, root))) => {
                asked.shared.insert(name.clone(), root);
                self.settle(Some(lock), &asked, preferences)
            }
            (None, None) => Err(error!(NotFound, "nothing says which version of `{name}` is to come back")
                .hint(format!("name it first: `skillpkg install {name}@VERSION{option}`"))),
        }
    }

    /// The release of `name` in `lock` or the lock before it, unless that is yanked by now.
    fn former_release(&mut self, name: &Name, lock: &Lock) -> Option<(Version, Root)> {
        let holder = if lock.skill(name).is_some() { lock.clone() } else { self.previous_lock(lock).ok()?.1 };
        let (skill, observer) = (holder.skill(name)?, self.observer);
        let root = Root::exactly(skill, &holder);
        let Root::Registry { registry, range } = &root else { return None };
        let client = self.client(registry).ok()?;
        // If the registry is down, planning goes by the cache, and so does this.
        client.sync(std::slice::from_ref(name), Reach::Named, observer).ok();
        let is_yanked = client.skill(name).is_some_and(|log| log.available(range).next().is_none());
        (!is_yanked).then(|| (skill.version.clone(), root))
    }

    /// The route that `cutover` is about, as it stands or as it would start.
    fn route_to_steer(&mut self, cutover: &Cutover, lock: &Lock) -> Result<Route> {
        let (from, env) = (&cutover.from, self.env.name.clone());
        let current = lock::route_of(&lock.routes, from);
        let can_start = matches!(cutover.steering, Steering::Set { .. } | Steering::Finish);
        let skill = match (current, &cutover.to, lock.skill(from)) {
            (Some(current), None, _) => return Ok(current.clone()),
            // A finished route has dropped its skill, and the command that finished it may be repeated.
            (Some(current), Some(to), None) if current.to == to.name => {
                return Ok(Route { range: to.range.clone().unwrap_or(current.range.clone()), ..current.clone() });
            }
            (_, _, Some(skill)) if skill.kind == Kind::Library => {
                return Err(error!(Invalid, "`{from}` is a library, and routes move calls, never imports")
                    .hint("the skills that import it must move to its replacement"));
            }
            (_, _, Some(skill)) => skill,
            (Some(Route { to: target, .. }), Some(to), None) => {
                return Err(error!(Invalid, "`{from}` is only an alias of `{target}`").hint(format!(
                    "its calls follow those of `{target}`: run `skillpkg cutover {target} --to '{to}' --percent 10{}`",
                    self.env.option()
                )));
            }
            (_, _, None) => {
                return Err(error!(NotFound, "`{env}` has no skill named `{from}`")
                    .suggest(from.as_str(), lock.skills.iter().map(|it| &it.name)));
            }
        };
        let registry = skill.source.registry().and_then(|id| lock.registry(id)).map(|registry| registry.name.clone());
        let mut flagged = registry.as_ref().map(|registry| self.routes_of_flag(skill, registry)).transpose();
        let Some(to) = &cutover.to else {
            // Aborting a flag's route before it is made keeps `update` from making it.
            let usable = can_start || matches!(cutover.steering, Steering::Abort);
            return flagged?
                .and_then(|mut ways| ways.pop())
                .filter(|_| usable)
                .map(|route| Route { percent: 0.0, start: None, ..route })
                .ok_or_else(|| {
                    error!(NotFound, "`{from}` has no route in `{env}`")
                        .hint(format!("start one: `skillpkg cutover {from} --to NEW --percent 10`"))
                });
        };
        let registry = registry.unwrap_or_else(default_name);
        let (to, range) = self.target_of(to, skill, &registry, lock)?;
        if let Some(current) = current.filter(|current| current.to == to) {
            // `update` would put a flag's range back.
            let flagged =
                current.flagged && (range == current.range || lock.skill(&to).is_some_and(|it| it.fits(&range)));
            return Ok(Route { range, flagged, ..current.clone() });
        }
        let advised =
            flagged.iter_mut().flatten().flatten().find(|way| way.to == to).map(|way| std::mem::take(&mut way.map));
        Ok(Route {
            from: skill.name.clone(),
            to,
            range,
            registry,
            state: RouteState::Active,
            percent: 0.0,
            ramp_seconds: None,
            start: None,
            flagged: false,
            local: false,
            map: advised.unwrap_or_default(),
        })
    }

    fn target_of(
        &mut self,
        to: &Requirement,
        skill: &LockedSkill,
        registry: &Name,
        lock: &Lock,
    ) -> Result<(Name, Range)> {
        let (range, is_canary, observer) = (to.range_or_any(), to.name == skill.name, self.observer);
        if let Some(locked) = lock.skill(&to.name).filter(|locked| !is_canary && locked.fits(&range)) {
            return Ok((locked.name.clone(), to.range.clone().unwrap_or_else(|| Range::caret(&locked.version))));
        }
        let client = self.client(registry)?;
        client.sync(std::slice::from_ref(&to.name), Reach::Named, observer)?;
        let log = client.skill(&to.name).ok_or_else(|| client.unknown_skill(&to.name))?;
        let newest = log.available(&range).next_back();
        let newest = newest.map(|it| &it.release.version).ok_or_else(|| {
            error!(NotFound, "no available version matches `{to}`")
                .hint(format!("`skillpkg info {}` lists them", to.name))
        })?;
        match is_canary {
            true if *newest == skill.version => {
                Err(error!(Invalid, "`{}` runs {newest} already", skill.name).hint("name another version"))
            }
            true => Ok((skill.name.canary(newest), Range::exactly(newest))),
            false => Ok((log.name().clone(), to.range.clone().unwrap_or_else(|| Range::caret(newest)))),
        }
    }

    /// The canary's version becomes the skill's own.
    fn plan_canary_finish(&mut self, route: &Route, mut asked: Asked, lock: Lock) -> Result<Plan> {
        let (name, version) = (&route.from, route.to.canary_version().expect("this is a canary"));
        let (original, mut editor) = (self.project.text.clone(), Editor::new(&self.project)?);
        // A stand-in stays, and the canary takes the place of the version that it stands in for.
        let has_stand_in = lock.skill(name).is_some_and(|skill| !route.applies_to(skill));
        let own = self.env.settings.skills.get(name).filter(|_| !has_stand_in).map(|it| (Some(&self.env.name), it));
        let shared =
            self.project.settings.skills.get(name).filter(|_| self.env.from.is_none()).map(|want| (None, want));
        if let Some((table, want)) = own.or(shared)
            && !matches!(want, Want::Registry { range, .. } if range.matches(&version))
        {
            let registry = match want {
                Want::Registry { registry, .. } => registry.clone(),
                _ => Some(route.registry.clone()).filter(|registry| *registry != default_name()),
            };
            editor.set_skill(table, name, &Want::Registry { range: Range::caret(&version), registry });
        }
        let roots = if asked.local.contains_key(name) && !has_stand_in { &mut asked.local } else { &mut asked.shared };
        if roots.contains_key(name) || asked.routes.aliases.contains(name) {
            let root = Root::Registry { registry: route.registry.clone(), range: route.range.clone() };
            roots.insert(name.clone(), root);
        }
        asked.routes.remove(name);
        let preferences =
            Preferences { versions: [(name.clone(), version.clone())].into(), updating: [name.clone()].into() };
        let plan = self.settle(Some(lock), &asked, preferences)?;
        let skills = if has_stand_in { plan.lock.travelling() } else { plan.lock.installed() };
        if skills.get(name).is_none_or(|skill| skill.version != version) {
            let to = Requirement { name: name.clone(), range: Some(Range::caret(&version)) };
            let is_in_the_way = |it: &&Route| it.target() == Some(name) && !it.range.matches(&version);
            return Err(match plan.lock.routes.iter().find(is_in_the_way) {
                Some(Route { from, range, .. }) => error!(Invalid, "the route of `{from}` needs `{name}@{range}`")
                    .hint(format!(
                        "move that too: `skillpkg cutover {from} --to '{to}' --finish{}`",
                        self.env.option()
                    )),
                None => error!(Invalid, "the skills that depend on `{name}` do not allow {version}")
                    .hint("update them first"),
            });
        }
        self.with_settings(plan, original, &editor)
    }
}
