//! The skills of one finished install. A call keeps the catalog that it started with.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use skillpkg_format::call::code;
use skillpkg_format::lock::{LockedSkill, Route, RouteState};
use skillpkg_format::{Name, Result, lock, text};

use crate::live::Watch;
use crate::routing::{self, Halt, HaltFile, Lane};
use crate::skill::Dependency;
use crate::{Deployed, Failure, Skill, Source, Stamp, tools};

/// An install that seems to commit for longer was killed. Its folders are each whole, so they are used as they are.
pub(crate) const LONGEST_COMMIT: Duration = Duration::from_secs(2);
pub(crate) const COMMIT_POLL: Duration = Duration::from_millis(2);

type Skills = BTreeMap<Name, Deployed>;

#[derive(Clone)]
pub struct Catalog {
    pub env: Name,
    pub(crate) stamp: Stamp,
    /// The manifests and schemas of live folders.
    pub(crate) descriptions: Watch,
    skills: BTreeMap<Name, Arc<Skill>>,
    /// Sorted by the name that each is from.
    lanes: Vec<Arc<Lane>>,
    pub(crate) halts: Vec<Halt>,
    pub(crate) halt_file: Option<HaltFile>,
}

impl Catalog {
    /// Loads between two installs. Skills that are as in `previous` keep their warm workers.
    pub(crate) fn load(
        source: &dyn Source,
        previous: Option<&Catalog>,
        is_long_running: bool,
        call_log: Option<&Path>,
    ) -> Result<Self> {
        let (began, before) = (Instant::now(), previous.map(|it| it.descriptions.renewed()));
        let (stamp, deployment) = loop {
            let (stamp, overdue) = (source.stamp(), began.elapsed() > LONGEST_COMMIT);
            if overdue || !source.is_changing() {
                let deployment = source.load();
                if overdue || (!source.is_changing() && source.stamp() == stamp) {
                    break (stamp, deployment?);
                }
            }
            std::thread::sleep(COMMIT_POLL);
        };
        let descriptions = Watch::of_descriptions(deployment.skills.iter().filter(|_| is_long_running), before);
        let mut skills =
            Skills::from_iter(deployment.skills.into_iter().map(|it| (it.installed.locked.name.clone(), it)));
        let applies = |route: &Route| {
            route.target().is_some() && skills.get(&route.from).is_none_or(|it| route.applies_to(&it.installed.locked))
        };
        let mut routes: Vec<_> = deployment.routes.into_iter().filter(applies).collect();
        routes.sort_by(|a, b| a.from.cmp(&b.from));
        add_aliases(&mut skills, &routes);
        for name in &deployment.switched_off {
            skills.entry(name.clone()).and_modify(|skill| skill.grant.enabled = Some(false));
        }
        let needed = needed_of(&skills);
        let skill = |(name, deployed): (Name, Deployed)| {
            let dependencies = dependencies_of(&deployed.installed.locked, &needed);
            let kept = previous
                .and_then(|it| it.skills.get(&name))
                .filter(|it| it.deployed == deployed && it.dependencies == dependencies && !it.watch.sees_an_edit());
            (
                name,
                kept.cloned()
                    .unwrap_or_else(|| Arc::new(Skill::new(deployed, dependencies, is_long_running, call_log))),
            )
        };
        Ok(Self {
            skills: skills.into_iter().map(skill).collect(),
            lanes: routes.into_iter().map(|route| Arc::new(Lane::new(route))).collect(),
            halts: deployment.halt_file.as_ref().map(HaltFile::read).transpose()?.unwrap_or_default(),
            halt_file: deployment.halt_file,
            env: deployment.env,
            stamp,
            descriptions,
        })
    }

    /// The same skills, no longer out of date at `stamp`.
    pub(crate) fn restamped(&self, stamp: Stamp) -> Self {
        Self { stamp, descriptions: self.descriptions.renewed(), ..self.clone() }
    }

    /// Sorted by name.
    pub fn skills(&self) -> impl Iterator<Item = &Arc<Skill>> {
        self.skills.values()
    }

    pub fn skill(&self, name: &Name) -> Option<&Arc<Skill>> {
        self.skills.get(name)
    }

    /// The skills that agents are shown: no canary, and no instructions that a route has replaced.
    pub fn offered(&self) -> impl Iterator<Item = &Arc<Skill>> {
        let is_replaced = |skill: &Skill| {
            self.lane(skill.name()).is_some_and(|lane| {
                !skill.is_function()
                    && !lane.route.to.is_canary()
                    && lane.route.swaps_folder(skill.deployed.installed.kind)
            })
        };
        self.skills().filter(move |skill| skill.is_offered() && !is_replaced(skill))
    }

    pub(crate) fn lanes(&self) -> &[Arc<Lane>] {
        &self.lanes
    }

    pub(crate) fn lane(&self, from: &Name) -> Option<&Arc<Lane>> {
        self.lanes.binary_search_by(|lane| lane.route.from.cmp(from)).ok().map(|at| &self.lanes[at])
    }

    /// The skill that runs when a call takes `route`, past any aliases.
    pub(crate) fn final_target(&self, route: &Route) -> Option<&Arc<Skill>> {
        let onward = |name: &&Name| {
            self.lane(name).map(|lane| &lane.route).filter(|it| it.state == RouteState::Finished).map(|it| &it.to)
        };
        self.skill(std::iter::successors(Some(&route.to), onward).take(self.lanes.len() + 1).last()?)
    }

    /// `name`, and every name whose calls it takes: a prerequisite is met by whichever side ran.
    pub(crate) fn names_of<'a>(&'a self, name: &'a Name) -> impl Iterator<Item = &'a Name> {
        let routed_here =
            |name: &'a Name| self.lanes.iter().filter(move |lane| lane.route.to == *name).map(|lane| &lane.route.from);
        lock::reach([name], routed_here).into_iter()
    }

    fn typed(&self, name: &str) -> Option<&Arc<Skill>> {
        self.skills.get(&tools::skill_name(name).parse().ok()?)
    }

    /// Whether a call of `typed` could reach a live folder that has changed since it was loaded.
    pub(crate) fn is_edited_for(&self, typed: &str) -> bool {
        let onward = |skill: &&Arc<Skill>| self.skill(&self.lane(skill.name())?.route.to);
        std::iter::successors(self.typed(typed), onward).take(self.lanes.len() + 1).any(|it| it.watch.sees_an_edit())
    }

    /// The function skill that a caller means.
    pub(crate) fn function(&self, typed: &str) -> Result<&Arc<Skill>, Failure> {
        let missing = |message: String, hint: String| Err(Failure::new(code::SKILL_NOT_FOUND, message).hint(hint));
        match self.typed(typed) {
            Some(skill) if skill.is_function() => Ok(skill),
            Some(skill) => missing(
                format!("`{typed}` is of the kind `{}`, so it cannot be called", skill.deployed.installed.kind),
                if skill.deployed.installed.has_skill_md {
                    "read its SKILL.md instead"
                } else {
                    "call a skill that uses it"
                }
                .into(),
            ),
            None => {
                let callable = self.skills().filter(|it| it.is_function() && it.is_offered()).map(|it| it.name());
                let hint = match text::closest(typed, callable) {
                    Some(close) => format!("did you mean `{close}`?"),
                    None => "use a name from the list of tools; `skillpkg install NAME` adds a skill".into(),
                };
                missing(format!("no skill named `{typed}` is installed in `{}`", self.env), hint)
            }
        }
    }
}

/// Each skill that another depends on, made once for all that do.
fn needed_of(skills: &Skills) -> BTreeMap<Name, Arc<Dependency>> {
    let mut needed = BTreeMap::new();
    let names = skills.values().flat_map(|it| it.installed.locked.dependencies.keys());
    for (name, Deployed { installed, folder, .. }) in names.filter_map(|name| skills.get_key_value(name)) {
        needed.entry(name.clone()).or_insert_with(|| {
            let (locked, folder) = (installed.locked.clone(), folder.clone());
            Arc::new(Dependency { locked, folder, is_unsafe: installed.is_unsafe() })
        });
    }
    needed
}

fn dependencies_of(skill: &LockedSkill, needed: &BTreeMap<Name, Arc<Dependency>>) -> Vec<Arc<Dependency>> {
    let needs = |name| needed.get(name).into_iter().flat_map(|it| it.locked.dependencies.keys());
    let others = lock::reach(skill.dependencies.keys(), needs).into_iter().filter(|name| **name != skill.name);
    others.filter_map(|name| needed.get(name).cloned()).collect()
}

/// Gives each finished route whose old skill is gone an alias. One may lead to another, so this goes on while any is new.
fn add_aliases(skills: &mut Skills, routes: &[Route]) {
    loop {
        let known = skills.len();
        for route in routes.iter().filter(|route| route.state == RouteState::Finished) {
            if let Some(to) = skills.get(&route.to).filter(|_| !skills.contains_key(&route.from)) {
                skills.insert(route.from.clone(), routing::alias_of(route, to));
            }
        }
        if skills.len() == known {
            return;
        }
    }
}
