//! Which registry a name stands for, and one client for each.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use skillpkg_format::lock::{Lock, LockedRegistry, LockedSkill, Source};
use skillpkg_format::log::{Deprecation, Published, SkillLog};
use skillpkg_format::{Digest, Name, Result, disk, error};
use skillpkg_registry::Location;
use skillpkg_registry::client::{Access, Client};

use crate::settings::{self, RegistrySetting, UserSettings};
use crate::{Environment, Project};

pub fn default_name() -> Name {
    "default".parse().expect("this is a name")
}

/// What the user chose outside the project.
#[derive(Clone)]
pub struct RegistryChoice {
    /// `--registry`.
    pub flag: Option<String>,
    /// `SKILL_REPO_URL`.
    pub variable: Option<String>,
    /// What those two are relative to.
    pub working_folder: PathBuf,
    pub access: Access,
}

/// A location, and the id that the settings expect there.
type Address = (Location, Option<Digest>);

fn address(setting: &RegistrySetting, base: &Path) -> Result<Address> {
    Ok((Location::parse(&setting.url, base)?, setting.id))
}

impl RegistryChoice {
    pub fn default_client(&self, project: &Project, env: &Environment) -> Result<Client> {
        let (location, id) = self.default_address(project, env)?;
        Ok(Client::new(location, &self.access, id))
    }

    /// The same choice, which no longer needs the project to tell its default registry.
    pub fn settled(self, project: &Project, env: &Environment) -> Result<Self> {
        let (location, _) = self.default_address(project, env)?;
        Ok(Self { flag: None, variable: (location != Location::Embedded).then(|| location.to_string()), ..self })
    }

    fn default_address(&self, project: &Project, env: &Environment) -> Result<Address> {
        let configured = match &env.settings.registry {
            Some(setting) => Some(match self.named(project, &setting.url)? {
                Some((location, id)) => (location, setting.id.or(id)),
                None => address(setting, project.root())
                    .map_err(|it| project.locate(it, &["env", env.name.as_str(), "registry"]))?,
            }),
            None => self.named(project, "default")?,
        };
        let Some(chosen) = self.flag.as_ref().or(self.variable.as_ref()) else {
            return Ok(configured.unwrap_or((Location::Embedded, None)));
        };
        match self.named(project, chosen)? {
            Some(address) => Ok(address),
            // The project's `id` still holds: an override can only pick a mirror.
            None => Ok((Location::parse(chosen, &self.working_folder)?, configured.and_then(|(_, id)| id))),
        }
    }

    /// The registry that the project's settings, else the user's, list under `name`.
    fn named(&self, project: &Project, name: &str) -> Result<Option<Address>> {
        let Ok(name) = name.parse::<Name>() else { return Ok(None) };
        if let Some(setting) = project.settings.registries.get(&name) {
            return address(setting, project.root()).map(Some);
        }
        let path = self.access.home.config.join("config.toml");
        let user = UserSettings::parse(&disk::read_text(&path)?.unwrap_or_default(), &path)?;
        user.registries.get(&name).map(|it| address(it, &self.access.home.config)).transpose()
    }

    /// Takes `--registry` away if it is a name from `[registries]`, and returns that name.
    pub(crate) fn take_named_flag(&mut self, project: &Project) -> Result<Option<Name>> {
        match &self.flag {
            Some(flag) if self.named(project, flag)?.is_some() => self.flag.take().map(|it| it.parse()).transpose(),
            _ => Ok(None),
        }
    }

    /// `--registry` as `skillpkg.toml` in `root` must spell it.
    pub fn flag_for_settings(&self, root: &Path) -> Result<Option<String>> {
        let Some(flag) = self.flag.as_deref().map(str::trim) else { return Ok(None) };
        let location = Location::parse(flag, &self.working_folder)?;
        let means_the_same_there = Location::parse(flag, root)? == location;
        Ok(Some(if means_the_same_there { flag.to_owned() } else { location.to_string() }))
    }
}

/// The clients of one environment, by their names in `[registries]`.
pub struct Registries {
    pub choice: RegistryChoice,
    /// The ids that the lock holds the registries to.
    locked_ids: BTreeMap<Name, Digest>,
    clients: BTreeMap<Name, Client>,
    /// What names the environment in a hint.
    env_option: String,
}

impl Registries {
    pub fn new(choice: RegistryChoice) -> Self {
        Self { choice, locked_ids: BTreeMap::new(), clients: BTreeMap::new(), env_option: String::new() }
    }

    /// From now on, each registry must be the one that `lock` was made from, unless it is held already.
    pub fn hold_to(&mut self, lock: &Lock) {
        lock.registries.iter().for_each(|registry| self.hold(registry));
    }

    pub(crate) fn hold(&mut self, registry: &LockedRegistry) {
        self.locked_ids.entry(registry.name.clone()).or_insert(registry.id);
    }

    pub fn open(&mut self, name: &Name, project: &Project, env: &Environment) -> Result<&mut Client> {
        let vacant = match self.clients.entry(name.clone()) {
            Entry::Occupied(client) => return Ok(client.into_mut()),
            Entry::Vacant(vacant) => vacant,
        };
        let (location, id) = if *name == default_name() {
            self.choice.default_address(project, env)?
        } else {
            self.choice.named(project, name.as_str())?.ok_or_else(|| {
                error!(NotFound, "no registry is named `{name}`")
                    .hint(format!("add it to `[registries]` in `{}`", settings::FILE))
                    .suggest(name.as_str(), project.settings.registries.keys())
            })?
        };
        self.env_option = env.option();
        let expected = id.or(self.locked_ids.get(name).copied());
        Ok(vacant.insert(Client::new(location, &self.choice.access, expected)))
    }

    /// A client that [`Self::open`] made.
    pub fn client(&self, name: &Name) -> &Client {
        &self.clients[name]
    }

    /// The signed release that `skill` of `lock` claims to be, once its log is synced; `None` for other sources.
    pub fn confirm(&self, lock: &Lock, skill: &LockedSkill) -> Result<Option<Confirmed>> {
        let Some(locked) = skill.source.registry().and_then(|id| lock.registry(id)) else { return Ok(None) };
        let client = self.client(&locked.name);
        let (name, version, location) = (&skill.name.base(), &skill.version, client.location());
        if client.registry().is_none_or(|registry| registry.id() != locked.id) {
            return Err(error!(
                Untrusted,
                "`{name}` is locked to the registry `{}`, and {location} is not it", locked.id
            )
            .hint("use that registry or a mirror of it, or move the project with `skillpkg update`"));
        }
        if !client.honours(locked.head) {
            return Err(error!(Untrusted, "`registry.log` of {location} lacks a line that the lock records")
                .hint("the registry was rolled back or rewritten: ask its admin"));
        }
        let log = client.skill(name);
        let Some((log, published)) = log.as_ref().and_then(|log| Some((log, log.release(version)?))) else {
            return Err(error!(
                Untrusted,
                "`{name}@{version}` is locked, but {location} has no such release in effect"
            )
            .hint(self.relock_hint(lock)));
        };
        if !is_locked_as(published, skill, locked.id) {
            return Err(error!(Untrusted, "the lock and the signed entry of `{name}@{version}` differ")
                .hint(self.relock_hint(lock)));
        }
        Ok(Some(Confirmed {
            published: published.clone(),
            deprecated: log.deprecation(version).cloned(),
            log: log.clone(),
        }))
    }

    /// Names every skill that the synced logs contradict: an update that leaves one out is refused for it.
    fn relock_hint(&self, lock: &Lock) -> String {
        let contradicted = |skill: &LockedSkill| {
            let (locked, name) = (lock.registry(skill.source.registry()?)?, skill.name.base());
            let published = self.clients.get(&locked.name)?.log(&name)?.release(&skill.version);
            published.is_none_or(|it| !is_locked_as(it, skill, locked.id)).then(|| name.to_string())
        };
        let names: BTreeSet<_> = lock.skills.iter().chain(&lock.onward).filter_map(contradicted).collect();
        let names: String = names.iter().flat_map(|name| [" ", name]).collect();
        format!("if you trust the registry as it is now, run `skillpkg update{names}{}`", self.env_option)
    }
}

fn is_locked_as(published: &Published, skill: &LockedSkill, registry: Digest) -> bool {
    let release = &published.release;
    source_of(published, registry) == skill.source
        && (release.kind, &release.dependencies, &release.python) == (skill.kind, &skill.dependencies, &skill.python)
}

/// What the registry says of a locked release.
#[derive(Clone, Debug)]
pub struct Confirmed {
    pub published: Published,
    pub deprecated: Option<Deprecation>,
    pub log: Arc<SkillLog>,
}

pub fn source_of(published: &Published, id: Digest) -> Source {
    Source::Registry { id, entry: published.entry, digest: published.release.digest, files: published.release.files }
}
