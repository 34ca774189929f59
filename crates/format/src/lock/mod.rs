//! `skillpkg.<env>.lock`: exactly what one environment runs.
//!
//! - TOML, sorted by name, with no absolute path and no credential: equal inputs give equal bytes.
//! - `[[skill]]` is what the environment installs. One marked `local` stays in this environment.
//! - `[[onward]]` is what promotion takes in place of a local skill; it is not installed here.
//! - `[[route]]` moves the calls of one skill to another. A ramp's start is the only time in a lock.
//! - `[[python]]` pins the Python packages of the skills that it names.
//! - A lock is untrusted. Reading checks its shape; installing checks it against the signed logs.

mod python;
mod route;
mod skill;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

pub use self::python::{Pin, Pins, PythonNeeds, PythonUser};
pub use self::route::{Route, RouteChange, RouteState, check_no_circle, now, route_changes, route_of, routed_closure};
pub use self::skill::{LockedSkill, Source};
use crate::log::Head;
use crate::{Digest, Name, Result, bail, disk, error, text};

const FORMAT: u32 = 1;
const HEADER: &str = "# Written by skillpkg. Commit this file; do not edit it.\n";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    /// The version of this file's format.
    pub format: u32,
    #[serde(default, rename = "registry", skip_serializing_if = "Vec::is_empty")]
    pub registries: Vec<LockedRegistry>,
    #[serde(default, rename = "skill", skip_serializing_if = "Vec::is_empty")]
    pub skills: Vec<LockedSkill>,
    /// What promotion takes in place of local skills.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub onward: Vec<LockedSkill>,
    #[serde(default, rename = "route", skip_serializing_if = "Vec::is_empty")]
    pub routes: Vec<Route>,
    /// What the gate held against releases that `--force` let in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub forced: Vec<Forced>,
    /// The pinned Python packages.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub python: Vec<Pins>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Forced {
    #[serde(deserialize_with = "Name::deserialize_with_canary")]
    pub name: Name,
    pub version: Version,
    pub despite: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LockedRegistry {
    /// Its key in `[registries]`, which says where it is.
    pub name: Name,
    pub id: Digest,
    /// The head of `registry.log` when the lock last changed.
    pub head: Head,
}

/// Skills by name: one view of a lock, or one solution of the resolver.
pub type SkillSet = BTreeMap<Name, LockedSkill>;

impl Default for Lock {
    fn default() -> Self {
        Self {
            format: FORMAT,
            registries: Vec::new(),
            skills: Vec::new(),
            onward: Vec::new(),
            routes: Vec::new(),
            forced: Vec::new(),
            python: Vec::new(),
        }
    }
}

impl Lock {
    /// A lock that installs `installed` and promotes `travelling`.
    pub fn new(installed: &SkillSet, travelling: &SkillSet, registries: Vec<LockedRegistry>) -> Self {
        let stays = |skill: &LockedSkill| travelling.get(&skill.name) != Some(skill);
        Self {
            registries,
            skills: installed.values().map(|skill| LockedSkill { local: stays(skill), ..skill.clone() }).collect(),
            onward: travelling.values().filter(|skill| installed.get(&skill.name) != Some(skill)).cloned().collect(),
            ..Self::default()
        }
    }

    pub fn read(path: &Path) -> Result<Option<Self>> {
        disk::read_text(path)?.map(|text| Self::parse(&text, path)).transpose()
    }

    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let restore = "restore the lock from git, or delete it and run `skillpkg lock`";
        let parsed = text::from_toml::<Self>(text, path);
        let format = match &parsed {
            Ok(lock) => lock.format,
            Err(_) => toml::from_str::<Versioned>(text).map_or(FORMAT, |versioned| versioned.format),
        };
        if format != FORMAT {
            return Err(error!(Invalid, "this lock has format {format}, not {FORMAT}")
                .at(path)
                .hint("upgrade skillpkg"));
        }
        let mut lock = parsed.map_err(|error| if error.hint.is_some() { error } else { error.hint(restore) })?;
        lock.skills.sort_by(|a, b| a.name.cmp(&b.name));
        lock.check().map_err(|error| error.at(path).hint(restore))?;
        Ok(lock)
    }

    fn check(&self) -> Result<()> {
        let travelling = self.skills.iter().filter(|skill| !skill.local).chain(&self.onward);
        for view in [self.skills.iter().collect::<Vec<_>>(), travelling.collect()] {
            let mut by_name = BTreeMap::new();
            if let Some(twice) = view.iter().find_map(|skill| by_name.insert(&skill.name, *skill)) {
                bail!(Invalid, "`{}` is locked twice", twice.name);
            }
            for skill in view {
                if skill.source.registry().is_some_and(|id| self.registry(id).is_none()) {
                    bail!(Invalid, "`{}` comes from a registry that the lock does not list", skill.name);
                }
                for (name, range) in &skill.dependencies {
                    if !by_name.get(name).is_some_and(|locked| locked.fits(range)) {
                        bail!(Invalid, "`{}` needs `{name}@{range}`, which is not locked", skill.name);
                    }
                }
            }
        }
        for (index, route) in self.routes.iter().enumerate() {
            route.check()?;
            let is_locked = |name: &Name| {
                self.skills.iter().chain(&self.onward).any(|it| it.name == *name)
                    || route_of(&self.routes, name).is_some()
            };
            if route_of(&self.routes[..index], &route.from).is_some() || route.target().is_some_and(|to| !is_locked(to))
            {
                bail!(Invalid, "`{}` needs one route, to a skill that is locked", route.from);
            }
        }
        check_no_circle(&self.routes)?;
        self.python.iter().try_for_each(Pins::check)
    }

    pub fn to_toml(&self) -> String {
        let text = toml::to_string(self).expect("a lock is plain data");
        // A package can have a hundred hashes: one to a line keeps a diff readable.
        let unfold = |line: &str| match line.strip_prefix("hashes = [").and_then(|it| it.strip_suffix("]\n")) {
            Some(hashes) => format!("hashes = [\n    {},\n]\n", hashes.replace(", ", ",\n    ")),
            None => line.to_owned(),
        };
        let text = if self.python.is_empty() { text } else { text.split_inclusive('\n').map(unfold).collect() };
        format!("{HEADER}{text}")
    }

    /// A comment line for the top of a lock that `toml` replaces, to tell later whether it still is the last.
    pub fn successor_mark(toml: &str) -> String {
        format!("# Replaced by the lock {}\n", Digest::of(toml))
    }

    pub fn skill(&self, name: &Name) -> Option<&LockedSkill> {
        self.skills.binary_search_by(|skill| skill.name.cmp(name)).ok().map(|index| &self.skills[index])
    }

    pub fn registry(&self, id: Digest) -> Option<&LockedRegistry> {
        self.registries.iter().find(|registry| registry.id == id)
    }

    /// The published names of the installed skills that come from the registry `id`.
    pub fn names_from(&self, id: Digest) -> Vec<Name> {
        self.skills.iter().filter(|skill| skill.source.registry() == Some(id)).map(|skill| skill.name.base()).collect()
    }

    /// What this environment installs.
    pub fn installed(&self) -> SkillSet {
        self.skills.iter().map(|skill| (skill.name.clone(), LockedSkill { local: false, ..skill.clone() })).collect()
    }

    /// What promotion takes from this environment.
    pub fn travelling(&self) -> SkillSet {
        let skills = self.skills.iter().filter(|skill| !skill.local).chain(&self.onward);
        skills.map(|skill| (skill.name.clone(), skill.clone())).collect()
    }

    /// The skills that `other` installs differently, by name.
    pub fn changes_to(&self, other: &Self) -> Vec<Change> {
        let names: BTreeSet<_> = self.skills.iter().chain(&other.skills).map(|skill| &skill.name).collect();
        let (old_pins, new_pins) = (self.pinned_packages(), other.pinned_packages());
        let change = |name: &Name| {
            let (from, to) = (self.skill(name), other.skill(name));
            let same = from.zip(to).is_some_and(|(from, to)| from.is_same_release(to))
                && old_pins.get(name) == new_pins.get(name);
            (!same).then(|| Change { name: name.clone(), from: from.cloned(), to: to.cloned() })
        };
        names.into_iter().filter_map(change).collect()
    }
}

/// The names in `roots`, and all that they depend on.
pub fn closure<'a>(skills: &'a SkillSet, roots: impl IntoIterator<Item = &'a Name>) -> BTreeSet<&'a Name> {
    reach(roots, |name| skills.get(name).into_iter().flat_map(|skill| skill.dependencies.keys()))
}

/// The names in `roots`, and all that `next` leads to from them.
pub fn reach<'a, I: IntoIterator<Item = &'a Name>>(
    roots: impl IntoIterator<Item = &'a Name>,
    next: impl Fn(&'a Name) -> I,
) -> BTreeSet<&'a Name> {
    let mut reached = BTreeSet::new();
    let mut pending: Vec<_> = roots.into_iter().collect();
    while let Some(name) = pending.pop() {
        if reached.insert(name) {
            pending.extend(next(name));
        }
    }
    reached
}

/// A skill added, removed, or moved to another release or to other Python packages.
#[derive(Clone, Debug)]
pub struct Change {
    pub name: Name,
    pub from: Option<LockedSkill>,
    pub to: Option<LockedSkill>,
}

impl Change {
    /// Whether only its Python packages change.
    pub fn keeps_release(&self) -> bool {
        self.from.as_ref().zip(self.to.as_ref()).is_some_and(|(from, to)| from.is_same_release(to))
    }
}
