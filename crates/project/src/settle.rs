//! From the settings and the old lock to what an environment asks for, and from that to its new lock.

use std::collections::{BTreeMap, BTreeSet};

use skillpkg_format::lock::{self, Forced, Lock, LockedSkill, Route, RouteState, SkillSet};
use skillpkg_format::{Name, Result};

use crate::routes::Routes;
use crate::settings::Want;
use crate::solve::{Preferences, Root, Roots, unmet};
use crate::sources::Request;
use crate::{Plan, Session};

/// What an environment asks for: what travels on by promotion, and what stays.
#[derive(Default)]
pub(crate) struct Asked {
    pub shared: Roots,
    pub local: Roots,
    pub routes: Routes,
}

impl Asked {
    fn installed(&self) -> Roots {
        self.shared.iter().chain(&self.local).map(|(name, root)| (name.clone(), root.clone())).collect()
    }

    pub fn unmet_by(&self, lock: &Lock) -> BTreeSet<Name> {
        let mut names = unmet(&self.shared, &lock.travelling(), lock);
        if !self.local.is_empty() || !lock.onward.is_empty() || lock.skills.iter().any(|skill| skill.local) {
            names.extend(unmet(&self.installed(), &lock.installed(), lock));
        }
        let is_wanted = |name: &Name| {
            self.shared.contains_key(name)
                || self.local.contains_key(name)
                || lock.skill(name).is_some()
                || lock.onward.iter().any(|it| it.name == *name)
                || lock.routes.iter().any(|it| it.to == *name)
        };
        names.extend(
            lock.routes
                .iter()
                .filter(|route| !is_wanted(&route.from) && !self.routes.aliases.contains(&route.from))
                .map(|it| it.from.clone()),
        );
        names
    }
}

impl Session<'_> {
    /// Whether `lock` is what the settings ask for.
    pub(crate) fn is_current(&self, lock: &Lock) -> Result<bool> {
        Ok(self.asked(Some(lock), &BTreeSet::new(), &BTreeSet::new())?.unmet_by(lock).is_empty())
    }

    /// What the environment asks for. One that follows its lock listens to the settings only for the `named` skills.
    pub(crate) fn asked(
        &self,
        before: Option<&Lock>,
        named: &BTreeSet<Name>,
        updating: &BTreeSet<Name>,
    ) -> Result<Asked> {
        let followed = before.filter(|_| self.env.from.is_some());
        let upstream =
            if before.is_none() { self.project.upstream_lock(&self.env.name)?.map(|(_, lock)| lock) } else { None };
        let mut asked = Asked::default();
        asked.routes.all.extend(before.iter().flat_map(|lock| lock.routes.clone()));
        // A first lock must not bring back a skill that is only an alias upstream.
        let is_alias = |route: &&Route| route.state == RouteState::Finished && !route.local;
        asked.routes.all.extend(upstream.iter().flat_map(|lock| &lock.routes).filter(is_alias).cloned());
        let travelling = followed.or(upstream.as_ref()).map(Lock::travelling).unwrap_or_default();
        if let Some(lock) = followed {
            let exactly = |skills: &SkillSet| -> Roots {
                let direct = skills.values().filter(|skill| skill.direct && !named.contains(&skill.name));
                direct.map(|skill| (skill.name.clone(), Root::exactly(skill, lock))).collect()
            };
            asked = Asked { shared: exactly(&travelling), local: exactly(&lock.installed()), ..asked };
            asked.local.retain(|name, _| lock.skill(name).is_some_and(|skill| skill.local));
            asked.routes.aliases =
                lock.routes.iter().map(|it| it.from.clone()).filter(|name| asked.routes.is_finished(name)).collect();
        }
        let heard = |(name, _): &(&Name, &Want)| followed.is_none() || named.contains(name);
        let roots = |table: &BTreeMap<Name, Want>| -> Result<Roots> {
            let request = |(name, want)| Request { name, want, updating: updating.contains(name) };
            let requests: Vec<_> = table.iter().filter(heard).map(request).collect();
            Ok(requests
                .iter()
                .map(|it| it.name.clone())
                .zip(self.roots(&requests, before.or(upstream.as_ref()))?)
                .collect())
        };
        asked.shared.extend(roots(&self.project.settings.skills)?);
        for (name, root) in roots(&self.env.settings.skills)? {
            let want = &self.env.settings.skills[&name];
            // Past dev, another version of a shared skill is what this environment tries, so it is what travels.
            let is_shared = asked.shared.contains_key(&name) || travelling.contains_key(&name);
            let travels = self.env.from.is_some() && is_shared && !matches!(want, Want::Path { .. });
            (if travels { &mut asked.shared } else { &mut asked.local }).insert(name, root);
        }
        Ok(asked)
    }

    /// Settles what the environment asks for. A first lock prefers the versions upstream.
    pub(crate) fn relock(
        &mut self,
        before: Option<Lock>,
        named: &BTreeSet<Name>,
        mut preferences: Preferences,
    ) -> Result<Plan> {
        let asked = self.asked(before.as_ref(), named, &preferences.updating)?;
        let upstream = if before.is_none() { self.project.upstream_lock(&self.env.name)? } else { None };
        let Some((_, upstream)) = upstream else { return self.settle(before, &asked, preferences) };
        preferences.prefer(&upstream.travelling());
        let mut plan = self.settle(before, &asked, preferences)?;
        plan.lock.set_pins(|user| upstream.pins_of(user).cloned());
        Ok(plan)
    }

    /// Resolves `asked`, keeping the versions of `before` unless `preferences` name others.
    pub(crate) fn settle(&mut self, before: Option<Lock>, asked: &Asked, preferences: Preferences) -> Result<Plan> {
        let old = before.clone().unwrap_or_default();
        let kept: Vec<_> =
            old.skills.iter().chain(&old.onward).filter(|it| !preferences.updating.contains(&it.name)).collect();
        let choice = &self.registries.choice;
        // Only an update of everything, towards the project's own setting, may leave the locked registry.
        if !kept.is_empty() || choice.flag.is_some() || choice.variable.is_some() {
            self.registries.hold_to(&old);
        }
        lock::check_no_circle(&asked.routes.all)?;
        // A route that travels needs the release of its target, also where that has a stand-in.
        let stays = |name: &Name| asked.local.contains_key(name) && !asked.shared.contains_key(name);
        let travels_to = |name: &Name| asked.routes.all.iter().any(|it| it.to == *name && !stays(&it.from));
        let is_needed = |name: &Name| !asked.shared.contains_key(name) && (!stays(name) || travels_to(name));
        let targets: Vec<_> = asked.routes.target_roots().filter(|(name, _)| is_needed(name)).collect();
        let is_open = |name: &Name| {
            preferences.updating.contains(name)
                || (old.skill(name).is_none() && !preferences.versions.contains_key(name))
        };
        self.announce(asked.shared.iter().chain(&asked.local).filter(|(name, _)| is_open(name)))?;
        self.fetch_logs(
            asked.shared.iter().chain(&asked.local).chain(targets.iter().map(|(name, root)| (name, root))),
        )?;

        let mut used = BTreeMap::new();
        let mut shared = Preferences { versions: BTreeMap::new(), updating: preferences.updating.clone() };
        shared.prefer(&old.travelling());
        shared.versions.extend(preferences.versions);
        let (travelling, travelling_routes) = self.solve_routed(&asked.shared, &asked.routes, &shared, &mut used)?;
        let (installed, own_routes) = if asked.local.is_empty() {
            (travelling.clone(), BTreeSet::new())
        } else {
            let mut local = Preferences { versions: BTreeMap::new(), updating: shared.updating };
            local.prefer(&old.installed());
            // Where it can, the environment runs the very versions that it promotes.
            let mut same = travelling.clone();
            same.retain(|name, _| !asked.local.contains_key(name));
            local.updating.retain(|name| !same.contains_key(name));
            local.prefer(&same);
            self.solve_routed(&asked.installed(), &asked.routes, &local, &mut used)?
        };
        let mut lock = Lock::new(&installed, &travelling, used.into_values().collect());
        lock.set_pins(|user| old.pins_fit_for(user).cloned());
        let still_runs = |forced: &&Forced| lock.skill(&forced.name).is_some_and(|it| it.version == forced.version);
        lock.forced = old.forced.iter().filter(still_runs).cloned().collect();
        let applying =
            asked.routes.all.iter().filter(|it| travelling_routes.contains(&it.from) || own_routes.contains(&it.from));
        lock.routes =
            applying.map(|route| Route { local: !travelling_routes.contains(&route.from), ..route.clone() }).collect();

        self.confirm_kept(&kept, &old, &lock)?;
        if self.says_the_same(&old, &lock) {
            lock = old;
        }
        Ok(Plan { before, lock, repin: Some(BTreeSet::new()), ..Plan::default() })
    }

    /// A release that has vanished or changed under the lock must not be papered over by choosing another.
    fn confirm_kept(&self, kept: &[&LockedSkill], old: &Lock, new: &Lock) -> Result<()> {
        let same_name = |id| new.registry(id).zip(old.registry(id)).is_some_and(|(new, old)| new.name == old.name);
        for skill in kept {
            let Some(id) = skill.source.registry().filter(|&id| same_name(id)) else { continue };
            let mut now =
                new.skill(&skill.name).into_iter().chain(new.onward.iter().filter(|it| it.name == skill.name));
            if now.any(|it| it.source.registry() == Some(id)) {
                self.registries.confirm(old, skill)?;
            }
        }
        Ok(())
    }

    /// Whether the locks differ at most in the heads of `registry.log`, which alone are no reason to write one.
    fn says_the_same(&self, old: &Lock, new: &Lock) -> bool {
        let ids = |lock: &Lock| lock.registries.iter().map(|it| (it.name.clone(), it.id)).collect::<Vec<_>>();
        let stands = |it: &lock::LockedRegistry| {
            self.registries.client(&it.name).registry().is_some_and(|log| log.contains(it.head))
        };
        ids(new) == ids(old)
            && old.registries.iter().all(stands)
            && (&new.skills, &new.onward, &new.routes) == (&old.skills, &old.onward, &old.routes)
    }
}
