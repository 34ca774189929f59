//! Planning: what the lock and `skillpkg.toml` should become. Nothing here writes to the project.

use std::collections::{BTreeMap, BTreeSet};

use skillpkg_format::lock::{self, Change, Lock, Route, RouteChange, SkillSet};
use skillpkg_format::{Error, Name, Result, error};

use crate::Session;
use crate::settings::{self, Want};
use crate::solve::{Preferences, Root};

#[derive(Default)]
pub struct Plan {
    pub before: Option<Lock>,
    pub lock: Lock,
    /// The skills whose Python packages move to their newest versions. Absent if no pin may be added either.
    pub repin: Option<BTreeSet<Name>>,
    /// The new text of `skillpkg.toml`, if it changes.
    pub(crate) settings: Option<String>,
    pub(crate) is_rollback: bool,
}

impl Plan {
    pub fn changes_lock(&self) -> bool {
        self.before.as_ref() != Some(&self.lock)
    }

    pub fn route_changes(&self) -> Vec<RouteChange> {
        lock::route_changes(self.before.as_ref().map_or(&[], |before| &before.routes), &self.lock.routes)
    }

    pub fn changes(&self) -> Vec<Change> {
        if !self.changes_lock() {
            return Vec::new();
        }
        self.before.as_ref().unwrap_or(&Lock::default()).changes_to(&self.lock)
    }
}

pub(crate) fn listing<'a>(names: impl IntoIterator<Item = &'a Name>) -> String {
    const MOST_SHOWN: usize = 8;
    let names: Vec<_> = names.into_iter().map(|name| format!("`{name}`")).collect();
    match names.len() {
        ..=MOST_SHOWN => names.join(", "),
        count => format!("{} and {} more", names[..MOST_SHOWN].join(", "), count - MOST_SHOWN),
    }
}

/// The lines of `table` that ask for something else than `skills`, a view of `lock`, has.
pub(crate) fn unmet_lines<'a>(table: &'a BTreeMap<Name, Want>, skills: &SkillSet, lock: &Lock) -> Vec<&'a Name> {
    let differs = |(name, want): &(&Name, &Want)| {
        skills.get(name).map_or(lock::route_of(&lock.routes, name).is_none(), |it| !want.describes(it))
    };
    table.iter().filter(differs).map(|(name, _)| name).collect()
}

impl Session<'_> {
    /// Keeps the lock if it is current. With `locked`, one that is not is an error.
    pub fn plan_sync(&mut self, locked: bool) -> Result<Plan> {
        self.project.require_existing()?;
        let before = if locked { Some(self.existing_lock()?) } else { self.lock()? };
        let Some(lock) = &before else { return self.relock(None, &BTreeSet::new(), Preferences::default()) };
        self.registries.hold_to(lock);
        if self.env.from.is_some() {
            self.note_if_behind(lock);
        } else {
            let stale = self.asked(Some(lock), &BTreeSet::new(), &BTreeSet::new())?.unmet_by(lock);
            if !stale.is_empty() && locked {
                return Err(error!(Invalid, "the lock does not match `{}` for {}", settings::FILE, listing(&stale))
                    .at(self.project.layout.lock(&self.env.name))
                    .hint(format!("run `skillpkg lock{}` and commit the lock", self.env.option())));
            } else if !stale.is_empty() {
                return self.relock(before, &BTreeSet::new(), Preferences::default());
            }
        }
        let repin = (!locked && self.env.from.is_none()).then(BTreeSet::new);
        Ok(Plan { lock: lock.clone(), before, repin, ..Plan::default() })
    }

    /// Moves the named skills, or all, to the newest versions that their ranges allow.
    pub fn plan_update(&mut self, names: &[Name]) -> Result<Plan> {
        self.project.require_existing()?;
        self.needs_fresh_logs = true;
        let before = self.lock()?;
        let locked = before.iter().flat_map(|lock| lock.skills.iter().chain(&lock.onward)).map(|skill| &skill.name);
        let known: BTreeSet<_> =
            locked.chain(self.project.settings.skills.keys()).chain(self.env.settings.skills.keys()).collect();
        if let Some(unknown) = names.iter().find(|name| !known.contains(name)) {
            return Err(self.not_asked_for(unknown, before.as_ref()));
        }
        if let (Some(from), Some(_), []) = (&self.env.from, &before, names) {
            let env = &self.env.name;
            return Err(error!(Invalid, "`{env}` takes its versions from `{from}`").hint(format!(
                "run `skillpkg promote {env}`, or name the skills: `skillpkg update NAME --env {env}`"
            )));
        }
        let repin: BTreeSet<_> =
            if names.is_empty() { known.into_iter().cloned().collect() } else { names.iter().cloned().collect() };
        // A canary has one version, so choosing it anew could only fail, once that is yanked.
        let updating: BTreeSet<_> = repin.iter().filter(|name| !name.is_canary()).cloned().collect();
        let standing = before.clone().map(|lock| self.without_unsafe_canaries(lock, &updating)).transpose()?;
        let preferences = Preferences { updating: updating.clone(), ..Preferences::default() };
        let plan = Plan { before, ..self.relock(standing, &updating, preferences)? };
        let asked = self.asked(plan.before.as_ref(), &updating, &updating)?;
        let plan = self.follow_flags(plan, asked, &updating)?;
        Ok(Plan { repin: Some(repin), ..plan })
    }

    /// Ends the canaries of `names` that are yanked for security. `cutover --abort` cannot while another release is too.
    fn without_unsafe_canaries(&mut self, mut lock: Lock, names: &BTreeSet<Name>) -> Result<Lock> {
        let mut ended = Vec::new();
        for route in lock.routes.iter().filter(|route| names.contains(&route.from)) {
            let Some(version) = route.target().and_then(Name::canary_version) else { continue };
            self.registries.hold_to(&lock);
            let root = Root::Registry { registry: route.registry.clone(), range: route.range.clone() };
            self.fetch_logs([(&route.to, &root)])?;
            let log = self.registries.client(&route.registry).skill(&route.from);
            if log.and_then(|log| log.release(&version)?.yanked.clone()).is_some_and(|yank| yank.security) {
                ended.push(route.from.clone());
            }
        }
        lock.routes.retain(|route| !ended.contains(&route.from));
        Ok(lock)
    }

    pub(crate) fn not_asked_for(&self, name: &Name, lock: Option<&Lock>) -> Error {
        let skills = lock.map_or(&[][..], |lock| &lock.skills);
        if let Some(Route { from, .. }) =
            lock.iter().flat_map(|lock| &lock.routes).find(|route| route.target() == Some(name))
        {
            return error!(Invalid, "`{name}` is here because the calls of `{from}` move to it")
                .hint(format!("run `skillpkg cutover {from} --abort{}`", self.env.option()));
        }
        let dependents: Vec<_> =
            skills.iter().filter(|it| it.dependencies.contains_key(name)).map(|it| &it.name).collect();
        if !dependents.is_empty() {
            return error!(Invalid, "`{name}` is here only as a dependency of {}", listing(dependents))
                .hint("remove what needs it; `skillpkg tree` shows the chain");
        }
        error!(NotFound, "`{}` has no skill named `{name}`", self.env.name)
            .hint(format!("`skillpkg list{}` shows what it has", self.env.option()))
            .suggest(name.as_str(), skills.iter().map(|skill| &skill.name).chain(self.project.settings.skills.keys()))
    }

    fn note_if_behind(&self, lock: &Lock) {
        let (env, travelling) = (&self.env.name, lock.travelling());
        let (shared, own) = (&self.project.settings.skills, &self.env.settings.skills);
        let changed = unmet_lines(shared, &travelling, lock).into_iter().filter(|name| !own.contains_key(name));
        let removed =
            travelling.values().filter(|it| it.direct && !shared.contains_key(&it.name) && !own.contains_key(&it.name));
        let ahead: BTreeSet<_> = changed.chain(removed.map(|skill| &skill.name)).collect();
        if !ahead.is_empty() {
            let names = listing(ahead);
            self.observer.note(&format!("`{env}` follows its lock, and `[skills]` has moved ahead for {names}: `skillpkg promote {env}` moves it on"));
        }
        for name in unmet_lines(own, &lock.installed(), lock) {
            self.observer.note(&format!("`{env}` follows its lock, and `[env.{env}.skills]` has moved ahead: run `skillpkg update {name} --env {env}`"));
        }
    }
}
