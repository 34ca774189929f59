//! Routes in the resolver: each brings in its target, and goes when the skill that it leads from does.

use std::collections::{BTreeMap, BTreeSet};

use skillpkg_format::lock::{self, LockedRegistry, Route, RouteState, SkillSet};
use skillpkg_format::{Error, Name, Result, error};

use crate::Session;
use crate::flags::composed;
use crate::plan::listing;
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

    /// Removes the route from `alias`. Those that led to it lead to its target instead.
    pub fn bypass(&mut self, alias: &Name) {
        let Some(next) = lock::route_of(&self.all, alias).cloned() else { return };
        self.remove(alias);
        for route in self.all.iter_mut().filter(|route| route.to == *alias) {
            route.map = composed(&route.map, &next.map);
            (route.to, route.range, route.registry) = (next.to.clone(), next.range.clone(), next.registry.clone());
        }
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
        let mut last_added = Vec::new();
        loop {
            let mut skills = self.solve(&roots, preferences, used).map_err(|it| self.blame_routes(it, &last_added))?;
            // A canary of the very version that runs has nothing left to try.
            let is_spent = |route: &Route| {
                route.to.is_canary() && skills.get(&route.from).is_some_and(|it| route.range.matches(&it.version))
            };
            let standing: Vec<_> = routes.all.iter().filter(|route| !is_spent(route)).cloned().collect();
            let reached = lock::routed_closure(&skills, &standing, asked.keys().chain(&routes.aliases));
            let reached: BTreeSet<_> = reached.into_iter().cloned().collect();
            let applying: Vec<_> = standing.iter().filter(|route| reached.contains(&route.from)).collect();
            last_added.clear();
            for route in &applying {
                if let Some((name, root)) = route.target().and_then(|it| targets.get_key_value(it))
                    && !roots.contains_key(name)
                {
                    roots.insert(name.clone(), root.clone());
                    last_added.push(route.from.clone());
                }
            }
            if !last_added.is_empty() {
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

    /// The targets of the routes from `names` brought `fault`, so no line of the settings is to blame.
    fn blame_routes(&self, fault: Error, names: &[Name]) -> Error {
        let (routes, name) = match names {
            [] => return fault,
            [name] => ("the route", name.as_str()),
            _ => ("a route", "NAME"),
        };
        fault.context(format!("the target of {routes} from {} cannot be had", listing(names))).hint(format!(
            "choose another with `--to`, or stop a route that stands with `skillpkg cutover {name} --abort{}`",
            self.env.option()
        ))
    }
}
