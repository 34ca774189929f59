//! Planning a promotion: the exact releases that an environment's upstream tried.

use std::collections::BTreeSet;

use skillpkg_format::lock::{self, Lock, LockedSkill, Route, RouteState, SkillSet, Source};
use skillpkg_format::{Error, Name, Result, error};

use crate::plan::listing;
use crate::registries::default_name;
use crate::routes::Routes;
use crate::settings::Want;
use crate::settle::Asked;
use crate::solve::{Preferences, Root};
use crate::{Plan, Session};

impl Session<'_> {
    /// Takes everything from upstream, or the skills in `names` with what they need. Returns that upstream too.
    pub fn plan_promote(&mut self, names: &[Name]) -> Result<(Name, Plan)> {
        self.project.require_existing()?;
        let (from, upstream) = self.promotion_source()?;
        let before = self.lock()?;
        let old = before.clone().unwrap_or_default();
        if names.is_empty() {
            self.follow_moved_registries(&from, &upstream, &old)?;
        }
        self.registries.hold_to(&old);
        let (offered, current) = (upstream.travelling(), old.travelling());
        let routes = promoted_routes(&upstream, &old, names);
        let target = if names.is_empty() {
            let staying = upstream.skills.iter().filter(|it| it.local && it.direct).map(|it| &it.name);
            if let staying @ [_, ..] = &staying.collect::<Vec<_>>()[..] {
                self.observer
                    .note(&format!("`[env.{from}.skills]` stays in `{from}`: {}", listing(staying.iter().copied())));
            }
            offered.clone()
        } else {
            self.with_named(names, &from, &upstream, &old, &routes)?
        };
        let is_offered = |skill: &LockedSkill| offered.get(&skill.name).is_some_and(|it| it.source == skill.source);
        let origin = |skill: &LockedSkill| if is_offered(skill) { &upstream } else { &old };

        let mut asked = Asked { routes, ..Asked::default() };
        for skill in target.values().filter(|skill| skill.direct) {
            let root = match &skill.source {
                Source::Path { path, files: None } => {
                    self.root(&skill.name, &Want::Path { path: path.clone() }, None)?
                }
                _ => Root::exactly(skill, origin(skill)),
            };
            asked.shared.insert(skill.name.clone(), root);
        }
        let taken = lock::routed_closure(&offered, &upstream.routes, names);
        let is_unrelated = |name: &Name| before.is_some() && !names.is_empty() && !taken.contains(name);
        let held = self.hold_own_skills(&mut asked, &target, &old, names, is_unrelated)?;

        let released = target.values().filter(|it| it.source.registry().is_some() && !held.contains(&it.name));
        let versions = released.clone().map(|skill| (skill.name.clone(), skill.version.clone())).collect();
        let moving = released.clone().filter(|skill| current.get(&skill.name) != Some(skill));
        let preferences = Preferences { versions, updating: moving.map(|skill| skill.name.clone()).collect() };
        let mut plan = self.settle(before, &asked, preferences)?;
        plan.lock.set_pins(|user| {
            let (tried, own) = (upstream.pins_of(user), old.pins_of(user));
            let is_taken = (names.is_empty() || taken.contains(&user.name)) && !held.contains(&user.name);
            if is_taken { tried.or(own) } else { own.or(tried) }.cloned()
        });

        let arrived = plan.lock.travelling();
        let mismatch = |tried: &LockedSkill| {
            let (name, version, env) = (tried.name.base(), &tried.version, &self.env.name);
            let here = arrived.get(&tried.name).filter(|here| !here.is_same_release(tried))?;
            Some(if here.version == *version {
                error!(Untrusted, "`{name}@{version}` has other files in the registry of `{env}` than `{from}` tried")
                    .hint("publish the same files to both registries, under a new version")
            } else {
                error!(Invalid, "`{env}` cannot take `{name}@{version}`, which `{from}` tried; it would get {here}")
                    .hint(format!("publish that version to the registry of `{env}`, or loosen `[env.{env}.skills]`"))
            })
        };
        Error::gather(released.filter_map(mismatch).collect(), |count| {
            format!("{count} skills cannot be promoted as tried")
        })?;
        Ok((from, plan))
    }

    /// Where both environments go by one line of `[registries]` and `upstream` has moved to another registry, this one
    /// moves with it.
    fn follow_moved_registries(&mut self, from: &Name, upstream: &Lock, old: &Lock) -> Result<()> {
        let shares_default =
            self.env.settings.registry.is_none() && self.project.environment(Some(from))?.settings.registry.is_none();
        let is_locked = |name: &Name| old.registries.iter().any(|it| it.name == *name);
        let shared = upstream.registries.iter().filter(|it| shares_default || it.name != default_name());
        shared.filter(|it| is_locked(&it.name)).for_each(|registry| self.registries.hold(registry));
        Ok(())
    }

    fn promotion_source(&self) -> Result<(Name, Lock)> {
        let env = &self.env.name;
        let upstreams = self.project.upstreams(env)?;
        let Some(first) = upstreams.last() else {
            return Err(error!(Invalid, "`{env}` has no environment to be promoted from").hint(format!(
                "name the environment to promote to, as in `skillpkg promote staging`, or set `from` in `[env.{env}]`"
            )));
        };
        for upstream in &upstreams {
            match self.project.lock(&upstream.name)? {
                Some(lock) => return Ok((upstream.name.clone(), lock)),
                None => self.observer.note(&format!("`{}` has no lock, so it is passed over", upstream.name)),
            }
        }
        Err(error!(NotFound, "nothing upstream of `{env}` has a lock")
            .hint(format!("run `skillpkg install{}`", first.option())))
    }

    /// `current`, with the named skills and their dependencies as `upstream` has them.
    fn with_named(
        &self,
        names: &[Name],
        from: &Name,
        upstream: &Lock,
        old: &Lock,
        routes: &Routes,
    ) -> Result<SkillSet> {
        let (env, offered) = (&self.env.name, upstream.travelling());
        let (current, old_routes) = (old.travelling(), &old.routes);
        let mut target = current.clone();
        for name in names.iter().filter(|name| !offered.contains_key(name)) {
            match target.get_mut(name) {
                Some(removed) => removed.direct = false,
                None if routes.is_finished(name) || old_routes.iter().any(|route| route.from == *name) => {}
                None if upstream.skill(name).is_some() => {
                    return Err(error!(
                        Invalid,
                        "`{name}` is in `{from}` through `[env.{from}.skills]`, which never travels"
                    )
                    .hint("move it to `[skills]`"));
                }
                None => {
                    return Err(error!(NotFound, "neither `{from}` nor `{env}` has a skill named `{name}`")
                        .suggest(name.as_str(), offered.keys().chain(current.keys())));
                }
            }
        }
        let taken = lock::routed_closure(&offered, &upstream.routes, names);
        for skill in taken.iter().filter_map(|name| offered.get(name)) {
            let stays_direct = !names.contains(&skill.name) && current.get(&skill.name).is_some_and(|it| it.direct);
            target.insert(skill.name.clone(), LockedSkill { direct: skill.direct || stays_direct, ..skill.clone() });
        }
        // A name that goes leaves its place to the target of its route, if upstream asks for that by now.
        for route in old_routes.iter().filter(|it| names.contains(&it.from)) {
            if let Some(heir) = target.get_mut(&route.to) {
                heir.direct |= offered.get(&route.to).is_some_and(|it| it.direct);
            }
        }
        let roots = target.values().filter(|skill| skill.direct).map(|skill| &skill.name);
        let needed: BTreeSet<_> =
            lock::routed_closure(&target, &routes.all, roots.chain(&routes.aliases)).into_iter().cloned().collect();
        target.retain(|name, _| needed.contains(name));
        if let Some(name) = names.iter().find(|name| offered.contains_key(name) && !needed.contains(name)) {
            return Err(error!(Invalid, "`{name}` is only a dependency in `{from}`, and nothing in `{env}` needs it")
                .hint("promote the skill that needs it"));
        }

        let (mut stuck, mut reasons) = (BTreeSet::new(), Vec::new());
        for skill in target.values() {
            for (name, range) in &skill.dependencies {
                if let Some(other) = target.get(name).filter(|other| !other.fits(range)) {
                    stuck.insert(&skill.name);
                    reasons.push(error!(
                        Invalid,
                        "`{}@{}` requires `{name}@{range}`, not {other}",
                        skill.name.base(),
                        skill.version
                    ));
                }
            }
        }
        if stuck.is_empty() {
            return Ok(target);
        }
        let all: Vec<_> = names.iter().chain(stuck.iter().copied()).map(Name::as_str).collect();
        Err(error!(
            Invalid,
            "promoting {} alone would break {} in `{env}`",
            listing(names),
            listing(stuck.iter().copied())
        )
        .with_details(reasons)
        .hint(format!("promote them together: `skillpkg promote {env} {}`", all.join(" "))))
    }

    /// Adds `[env.E.skills]` to `asked`. Returns the promoted skills that it holds at another version.
    /// A skill that is unrelated to the `named` ones stays as it is locked, whatever that table says by now.
    fn hold_own_skills(
        &self,
        asked: &mut Asked,
        target: &SkillSet,
        old: &Lock,
        named: &[Name],
        is_unrelated: impl Fn(&Name) -> bool,
    ) -> Result<BTreeSet<Name>> {
        let (env, installed) = (&self.env.name, old.installed());
        let mut held = BTreeSet::new();
        for skill in old.skills.iter().filter(|it| it.local && it.direct && is_unrelated(&it.name)) {
            asked.local.insert(skill.name.clone(), Root::exactly(&installed[&skill.name], old));
        }
        for (name, want) in self.env.settings.skills.iter().filter(|(name, _)| !is_unrelated(name)) {
            let promoted = target.get(name).filter(|_| !matches!(want, Want::Path { .. }));
            if promoted.is_some_and(|promoted| want.describes(promoted)) {
                if !asked.shared.contains_key(name) {
                    asked.shared.insert(name.clone(), self.root(name, want, Some(old))?);
                }
                continue;
            }
            let root = match installed.get(name).filter(|skill| skill.direct && want.describes(skill)) {
                Some(skill) => Root::exactly(skill, old),
                None => self.root(name, want, Some(old))?,
            };
            let Some(promoted) = promoted else {
                asked.local.insert(name.clone(), root);
                continue;
            };
            let report = error!(Invalid, "`[env.{env}.skills]` holds `{name}` back from {promoted}")
                .hint(format!("delete its line there, and run `skillpkg promote {env}` again"));
            if named.contains(name) {
                return Err(report);
            }
            self.observer.warn(report);
            asked.shared.insert(name.clone(), root);
            held.extend(lock::closure(target, [name]).into_iter().cloned());
        }
        Ok(held)
    }
}

/// The routes of `upstream`, or those that `names` reach, beside the ones that stay. A ramp that is new here starts now,
/// from the share that this environment has.
fn promoted_routes(upstream: &Lock, old: &Lock, names: &[Name]) -> Routes {
    let (offered, now) = (upstream.travelling(), lock::now());
    let taken = lock::routed_closure(&offered, &upstream.routes, names);
    let is_taken = |route: &Route| names.is_empty() || taken.contains(&route.from);
    // A route of this environment alone would travel on with a skill that now arrives under its name.
    let gives_way = |route: &Route| is_taken(route) && (!route.local || offered.contains_key(&route.from));
    let mut routes =
        Routes { all: old.routes.iter().filter(|route| !gives_way(route)).cloned().collect(), ..Routes::default() };
    for route in upstream.routes.iter().filter(|route| !route.local && is_taken(route)) {
        let own = lock::route_of(&old.routes, &route.from).filter(|own| own.to == route.to);
        let is_running =
            |own: &&Route| own.state == route.state && own.ramp_seconds == route.ramp_seconds && own.start.is_some();
        routes.set(match own.filter(is_running) {
            _ if route.ramp_seconds.is_none() || route.start.is_none() => route.clone(),
            Some(own) => Route { percent: own.percent, start: own.start, ..route.clone() },
            None => {
                let start = route.start.max(Some(now));
                Route { percent: own.map_or(0.0, |own| own.share_to_keep(now)), start, ..route.clone() }
            }
        });
    }
    let finished = routes.all.iter().filter(|route| route.state == RouteState::Finished && !route.local);
    routes.aliases = finished.map(|route| route.from.clone()).collect();
    routes
}
