//! Routes in the resolver: each brings in its target, and goes when the skill that it leads from does.

use std::collections::{BTreeMap, BTreeSet};

use skillpkg_format::lock::{self, LockedRegistry, Route, RouteState, SkillSet};
use skillpkg_format::{Name, Result, error};

use crate::Session;
use crate::solve::{Preferences, Root, Roots};

/// The routes that an environment has or is to get.
#[derive(Clone, Default)]
pub struct Routes {
    pub all: Vec<Route>,
    /// Names that are asked for although a finished route has left them no skill of their own.
    pub aliases: BTreeSet<Name>,
}

impl Routes {
    pub fn is_finished(&self, name: &Name) -> bool {
        lock::route_of(&self.all, name).is_some_and(|route| route.state == RouteState::Finished)
    }

    /// Adds a route, in place of any from the same name.
    pub fn set(&mut self, route: Route) {
        self.remove(&route.from);
        self.all.push(route);
        self.all.sort_by(|a, b| a.from.cmp(&b.from));
    }

    pub fn remove(&mut self, from: &Name) {
        self.all.retain(|route| route.from != *from);
    }

    pub fn target_roots(&self) -> impl Iterator<Item = (Name, Root)> {
        let root = |route: &Route| Root::Registry { registry: route.registry.clone(), range: route.range.clone() };
        self.all.iter().filter_map(move |route| Some((route.target()?.clone(), root(route))))
    }
}

impl Session<'_> {
    /// As [`Self::solve`], with the targets of the routes that apply. Also returns the names that those lead from.
    pub(crate) fn solve_routed(
        &self,
        asked: &Roots,
        routes: &Routes,
        preferences: &Preferences,
        used: &mut BTreeMap<Name, LockedRegistry>,
    ) -> Result<(SkillSet, BTreeSet<Name>)> {
        let mut roots = asked.clone();
        roots.retain(|name, _| !routes.is_finished(name));
        let targets: Roots = routes.target_roots().filter(|(name, _)| !routes.is_finished(name)).collect();
        loop {
            let mut skills = self.solve(&roots, preferences, used)?;
            // A canary of the very version that runs has nothing left to try.
            let is_spent = |route: &Route| {
                route.to.is_canary() && skills.get(&route.from).is_some_and(|it| route.range.matches(&it.version))
            };
            let standing: Vec<_> = routes.all.iter().filter(|route| !is_spent(route)).cloned().collect();
            let reached = lock::routed_closure(&skills, &standing, asked.keys().chain(&routes.aliases));
            let reached: BTreeSet<_> = reached.into_iter().cloned().collect();
            let applying: Vec<_> = standing.iter().filter(|route| reached.contains(&route.from)).collect();
            let known = roots.len();
            for (name, root) in applying.iter().filter_map(|route| targets.get_key_value(route.target()?)) {
                roots.entry(name.clone()).or_insert_with(|| root.clone());
            }
            if roots.len() > known {
                continue;
            }
            for route in applying.iter().filter(|route| route.target().is_some()) {
                if let Some(target) = skills.get(&route.to).filter(|target| !target.fits(&route.range)) {
                    let Route { from, to, range, .. } = route;
                    return Err(error!(
                        Invalid,
                        "the route of `{from}` needs `{to}@{range}`, and the project has {target}"
                    )
                    .hint(format!("change the range of `{to}`, or run `skillpkg cutover {from} --abort`")));
                }
            }
            skills.retain(|name, _| reached.contains(name));
            skills
                .values_mut()
                .for_each(|skill| skill.direct = asked.contains_key(&skill.name) && !routes.is_finished(&skill.name));
            return Ok((skills, applying.into_iter().map(|route| route.from.clone()).collect()));
        }
    }
}
