//! From what an environment asks for to a set of locked skills: fetch the logs, then run the resolver.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skillpkg_format::lock::{self, Lock, LockedRegistry, LockedSkill, RouteState, SkillSet};
use skillpkg_format::log::SkillLog;
use skillpkg_format::{ErrorKind, Name, Range, Result, Version, error};
use skillpkg_registry::client::Scope;

use crate::Session;
use crate::registries::{default_name, source_of};
use crate::resolve::{self, Candidate, Package, PackageId, Universe};

/// A skill that the project asks for by name.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "there is one for each line of `[skills]`")]
pub enum Root {
    Registry {
        registry: Name,
        range: Range,
    },
    /// A path or git source, already pinned.
    Fixed(LockedSkill),
}

pub type Roots = BTreeMap<Name, Root>;

impl Root {
    /// Asks for exactly what `lock` has.
    pub fn exactly(skill: &LockedSkill, lock: &Lock) -> Self {
        match skill.source.registry().and_then(|id| lock.registry(id)) {
            Some(registry) => Self::Registry { registry: registry.name.clone(), range: Range::exactly(&skill.version) },
            None => Self::Fixed(skill.clone()),
        }
    }

    fn is_met_by(&self, skill: &LockedSkill, lock: &Lock) -> bool {
        match self {
            Self::Registry { registry, range } => {
                let named = lock.registries.iter().find(|locked| locked.name == *registry);
                named.is_some_and(|named| Some(named.id) == skill.source.registry()) && range.matches(&skill.version)
            }
            Self::Fixed(fixed) => fixed == skill,
        }
    }
}

/// The skills for which `skills`, a view of `lock`, is not a solution of `roots`.
pub fn unmet(roots: &Roots, skills: &SkillSet, lock: &Lock) -> BTreeSet<Name> {
    let is_met = |name, root: &Root| skills.get(name).is_some_and(|skill| skill.direct && root.is_met_by(skill, lock));
    let needed = lock::routed_closure(skills, &lock.routes, roots.keys());
    let is_alias = |name| lock::route_of(&lock.routes, name).is_some_and(|route| route.state == RouteState::Finished);
    let missing = roots.iter().filter(|(name, root)| !is_alias(*name) && !is_met(*name, root)).map(|(name, _)| name);
    let unwanted =
        skills.values().filter(|it| (it.direct && !roots.contains_key(&it.name)) || !needed.contains(&it.name));
    missing.chain(unwanted.map(|skill| &skill.name)).cloned().collect()
}

/// Which versions to keep where they still fit.
#[derive(Clone, Default)]
pub struct Preferences {
    pub versions: BTreeMap<Name, Version>,
    /// These get their newest versions first.
    pub updating: BTreeSet<Name>,
}

impl Preferences {
    pub fn prefer(&mut self, skills: &SkillSet) {
        let released = skills.values().filter(|it| it.source.registry().is_some() && !self.updating.contains(&it.name));
        self.versions.extend(released.map(|skill| (skill.name.clone(), skill.version.clone())));
    }
}

/// Numbers each name, by the registry that it comes from, as the resolver's universe grows.
struct Numbering<'a> {
    roots: &'a Roots,
    ids: BTreeMap<(Name, Name), PackageId>,
    keys: Vec<(Name, Name)>,
}

impl Numbering<'_> {
    /// A dependency comes from its dependent's registry unless the project names it.
    fn id(&mut self, name: &Name, dependents_registry: &Name) -> PackageId {
        let registry = match self.roots.get(name) {
            Some(Root::Registry { registry, .. }) => registry.clone(),
            Some(Root::Fixed(_)) => default_name(),
            None => dependents_registry.clone(),
        };
        *self.ids.entry((registry, name.clone())).or_insert_with_key(|key| {
            self.keys.push(key.clone());
            self.keys.len()
        })
    }

    fn number(&mut self, dependencies: &BTreeMap<Name, Range>, registry: &Name) -> Vec<(PackageId, Range)> {
        dependencies.iter().map(|(name, range)| (self.id(name, registry), range.clone())).collect()
    }
}

impl Session<'_> {
    /// Lets the tarballs of `roots` come with their logs, if this command is to install what it resolves.
    pub(crate) fn announce<'r>(&mut self, roots: impl IntoIterator<Item = (&'r Name, &'r Root)>) -> Result<()> {
        for (name, root) in roots {
            if let (Some(_), Root::Registry { registry, range }) = (&self.inventory, root) {
                self.client(registry)?.announce(name.base(), range.clone());
            }
        }
        Ok(())
    }

    /// Fetches the logs that `roots` can reach, in one round trip for each registry.
    pub(crate) fn fetch_logs<'r>(&mut self, roots: impl IntoIterator<Item = (&'r Name, &'r Root)>) -> Result<()> {
        let mut wanted = BTreeMap::<Name, Vec<Name>>::new();
        for (name, root) in roots {
            match root {
                Root::Registry { registry, .. } => wanted.entry(registry.clone()).or_default().push(name.base()),
                Root::Fixed(skill) => {
                    skill.dependencies.keys().for_each(|it| wanted.entry(default_name()).or_default().push(it.clone()));
                }
            }
        }
        let observer = self.observer;
        for (registry, names) in wanted {
            let client = self.client(&registry)?;
            match client.sync(&names, Scope::Closure, observer) {
                Err(down) if down.kind == ErrorKind::Unreachable && !self.needs_fresh_logs => {
                    let client = self.client(&registry)?;
                    client.go_offline();
                    client.sync(&names, Scope::Closure, observer).map_err(|_| down.clone())?;
                    self.outage = Some(down.clone());
                    observer.warn(down.context("using the cache, which may be out of date"));
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    /// Chooses a version of every skill that `roots` need, from logs that are fetched. Adds the registries that it
    /// draws on to `used`.
    pub(crate) fn solve(
        &self,
        roots: &Roots,
        preferences: &Preferences,
        used: &mut BTreeMap<Name, LockedRegistry>,
    ) -> Result<SkillSet> {
        let mut numbering = Numbering { roots, ids: BTreeMap::new(), keys: Vec::new() };
        let range = |root: &Root| if let Root::Registry { range, .. } = root { range.clone() } else { Range::any() };
        let asked = roots.iter().map(|(name, root)| (name.clone(), range(root))).collect();
        let mut packages =
            vec![single(default_name(), Version::new(0, 0, 0), numbering.number(&asked, &default_name()))];
        let mut logs: Vec<Option<Arc<SkillLog>>> = vec![None];
        while let Some((registry, name)) = numbering.keys.get(packages.len() - 1).cloned() {
            if let Some(Root::Fixed(skill)) = roots.get(&name) {
                packages.push(single(name, skill.version.clone(), numbering.number(&skill.dependencies, &registry)));
                logs.push(None);
                continue;
            }
            let client = self.registries.client(&registry);
            let log = client.skill(&name.base());
            if log.is_none() && roots.contains_key(&name) {
                let fault = client.unknown_skill(&name.base());
                // A name that a lock has is no slip of the pen.
                return Err(match preferences.versions.get(&name).filter(|_| !client.is_offline()) {
                    Some(version) if self.env.settings.registry.is_some() => fault.hint(format!(
                        "`{}` has its own registry: publish the files of `{}@{version}` there too, with `--registry`",
                        self.env.name,
                        name.base()
                    )),
                    _ => fault,
                });
            }
            let candidates = log.iter().flat_map(|log| log.releases().iter().map(move |published| (log, published)));
            let candidates: Vec<_> = candidates
                .map(|(log, published)| Candidate {
                    version: published.release.version.clone(),
                    dependencies: numbering.number(&published.release.dependencies, &registry),
                    yanked: published.yanked.is_some(),
                    deprecated: log.deprecation(&published.release.version).is_some(),
                })
                .collect();
            let preferred =
                preferences.versions.get(&name).and_then(|it| candidates.iter().position(|c| c.version == *it));
            let updating = preferences.updating.contains(&name);
            packages.push(Package { name, candidates, preferred, updating, fits_any_range: false });
            logs.push(log);
        }

        let mut skills = SkillSet::new();
        for (id, index) in resolve::resolve(&Universe { packages })? {
            let (registry, name) = &numbering.keys[id - 1];
            let skill = match (roots.get(name), &logs[id]) {
                (Some(Root::Fixed(skill)), _) => skill.clone(),
                (root, log) => {
                    let signed = self.registries.client(registry).registry();
                    let (log, signed) = log.as_ref().zip(signed).expect("a chosen release comes from a log");
                    let locked = || LockedRegistry { name: registry.clone(), id: signed.id(), head: signed.head() };
                    used.entry(registry.clone()).or_insert_with(locked);
                    let published = &log.releases()[index];
                    LockedSkill {
                        name: if name.is_canary() { name.clone() } else { log.name().clone() },
                        version: published.release.version.clone(),
                        kind: published.release.kind,
                        python: published.release.python.clone(),
                        source: source_of(published, signed.id()),
                        dependencies: published.release.dependencies.clone(),
                        direct: root.is_some(),
                        local: false,
                    }
                }
            };
            if skills.insert(skill.name.clone(), skill.clone()).is_some_and(|other| other != skill) {
                return Err(error!(Invalid, "skills from two registries each need their own `{name}`")
                    .hint(format!("choose one in `[skills]`: {name} = {{ registry = \"{registry}\" }}")));
            }
        }
        Ok(skills)
    }
}

fn single(name: Name, version: Version, dependencies: Vec<(PackageId, Range)>) -> Package {
    let candidates = vec![Candidate { version, dependencies, yanked: false, deprecated: false }];
    Package { name, candidates, preferred: None, updating: false, fits_any_range: true }
}
