//! Planning: what the lock and `skillpkg.toml` should become. Nothing here writes to the project.

use std::collections::{BTreeMap, BTreeSet};

use skillpkg_format::lock::{self, Change, Lock, Route, RouteChange, SkillSet};
use skillpkg_format::{Error, Name, Range, Result, error};

use crate::edit::Editor;
use crate::registries::default_name;
use crate::routes::Routes;
use crate::settings::{self, Want};
use crate::solve::{Preferences, Root, Roots, unmet};
use crate::sources::Request;
use crate::{Project, Session};

pub struct Plan {
    pub before: Option<Lock>,
    pub lock: Lock,
    /// The skills whose Python packages move to their newest versions. Absent if no pin may be added either.
    pub repin: Option<BTreeSet<Name>>,
    /// The new text of `skillpkg.toml`, if it changes.
    pub(crate) settings: Option<String>,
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

/// Which table of `skillpkg.toml` a command edits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Project,
    Environment,
}

pub struct Addition {
    pub name: Name,
    /// Absent for a bare name: the range that the project has, else the newest version and its successors.
    pub want: Option<Want>,
}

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

    fn unmet_by(&self, lock: &Lock) -> BTreeSet<Name> {
        let mut names = unmet(&self.shared, &lock.travelling(), lock);
        if !self.local.is_empty() || !lock.onward.is_empty() || lock.skills.iter().any(|skill| skill.local) {
            names.extend(unmet(&self.installed(), &lock.installed(), lock));
        }
        let is_wanted = |name: &Name| {
            self.shared.contains_key(name)
                || self.local.contains_key(name)
                || lock.skill(name).is_some()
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

pub(crate) fn listing<'a>(names: impl IntoIterator<Item = &'a Name>) -> String {
    const MOST_SHOWN: usize = 8;
    let names: Vec<_> = names.into_iter().map(|name| format!("`{name}`")).collect();
    match names.len() {
        ..=MOST_SHOWN => names.join(", "),
        count => format!("{} and {} more", names[..MOST_SHOWN].join(", "), count - MOST_SHOWN),
    }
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
        Ok(Plan { lock: lock.clone(), before, repin, settings: None })
    }

    /// Adds skills, and records `--registry`. With no skills it is [`Self::plan_sync`] after that.
    pub fn plan_add(&mut self, additions: Vec<Addition>, scope: Scope) -> Result<Plan> {
        let (original, env) = (self.project.text.clone(), self.env.name.clone());
        let table = (scope == Scope::Environment).then_some(&env);
        self.refuse_clashes(&additions, scope)?;
        let mut editor = Editor::new(&self.project)?;
        let named_registry = if additions.is_empty() {
            self.project.require_existing()?;
            None
        } else {
            self.registries.choice.take_named_flag(&self.project)?.filter(|name| *name != default_name())
        };
        if let Some(location) = self.registries.choice.flag_for_settings(self.project.root())? {
            let has_default = self.project.settings.registries.contains_key(&default_name());
            let is_the_envs = self.env.settings.registry.is_some() || (scope == Scope::Environment && has_default);
            if !location.parse().is_ok_and(|name: Name| self.project.settings.registries.contains_key(&name)) {
                editor.set_registry(is_the_envs.then_some(&env), &location);
            }
        }

        let mut open_ranges = Vec::new();
        for Addition { name, want } in &additions {
            let own = table.and_then(|_| self.env.settings.skills.get(name));
            let current = own.or(self.project.settings.skills.get(name));
            let current_registry =
                if let Some(Want::Registry { registry, .. }) = current { registry.clone() } else { None };
            let registry = named_registry.clone().or(current_registry);
            let want = match want.as_ref().or(current) {
                Some(Want::Registry { range, .. }) => Want::Registry { range: range.clone(), registry },
                Some(other) => other.clone(),
                None => {
                    open_ranges.push((name, registry.clone()));
                    Want::Registry { range: Range::any(), registry }
                }
            };
            if table.map_or(current, |_| own) != Some(&want) || matches!(want, Want::Registry { .. }) {
                editor.set_skill(table, name, &want);
            }
        }
        self.adopt(&editor)?;
        let named = additions.iter().map(|addition| addition.name.clone()).collect();
        let plan = match additions.len() {
            0 => self.plan_sync(false)?,
            _ => self.relock(self.lock()?, &named, Preferences::default())?,
        };
        let chosen = if scope == Scope::Environment { plan.lock.installed() } else { plan.lock.travelling() };
        for (name, registry) in open_ranges {
            if let Some(skill) = chosen.get(name) {
                editor.set_skill(table, name, &Want::Registry { range: Range::caret(&skill.version), registry });
            }
        }
        self.with_settings(plan, original, &editor)
    }

    /// A skill never takes the name of one from another source, except as an environment's stand-in.
    fn refuse_clashes(&self, additions: &[Addition], scope: Scope) -> Result<()> {
        let (table, env_option) = match scope {
            Scope::Project => (&self.project.settings.skills, String::new()),
            Scope::Environment => (&self.env.settings.skills, format!(" --env {}", self.env.name)),
        };
        let mut taken: BTreeMap<_, _> = table.iter().collect();
        let is_unregistered = |it: &Addition| matches!(it.want, Some(Want::Path { .. } | Want::Git { .. }));
        let lock = if scope == Scope::Project && additions.iter().any(is_unregistered) { self.lock()? } else { None };
        let registry = Want::Registry { range: Range::any(), registry: None };
        taken.extend(
            lock.iter()
                .flat_map(|lock| &lock.skills)
                .filter(|it| !it.direct && !table.contains_key(&it.name))
                .map(|it| (&it.name, &registry)),
        );
        let mut clashes = Vec::new();
        for Addition { name, want } in additions {
            let want = want.as_ref().or(table.get(name)).unwrap_or(&registry);
            if let Some(first) = taken.insert(name, want).filter(|first| !first.has_source_of(want)) {
                let hint = match table.contains_key(name) {
                    true => format!(
                        "run `skillpkg remove {name}{env_option}` first, or keep both: `--as NAME` renames a path or git skill"
                    ),
                    false => format!("install the path or git skill by itself, with `--skill {name} --as NAME`"),
                };
                clashes.push(
                    error!(Invalid, "two skills are named `{name}`: one from {first}, and one from {want}").hint(hint),
                );
            }
        }
        Error::gather(clashes, |count| format!("{count} names are taken"))
    }

    /// Removes skills from `skillpkg.toml`, or just from the lock of an environment that follows its lock.
    pub fn plan_remove(&mut self, names: &[Name], scope: Scope) -> Result<Plan> {
        self.project.require_existing()?;
        let (original, before) = (self.project.text.clone(), self.lock()?);
        let mut editor = Editor::new(&self.project)?;
        let mut dropped = BTreeSet::new();
        let routes = Routes { all: before.iter().flat_map(|lock| lock.routes.clone()).collect(), ..Routes::default() };
        let aliases: Vec<_> =
            routes.all.iter().filter(|it| names.contains(&it.from) && routes.is_finished(&it.from)).collect();
        for name in names {
            let (own, shared) =
                (self.env.settings.skills.contains_key(name), self.project.settings.skills.contains_key(name));
            let locked = before.as_ref().and_then(|lock| lock.skill(name));
            let alias = aliases.iter().find(|route| route.from == *name);
            if !own && !shared && alias.is_none() && !locked.is_some_and(|skill| skill.direct) {
                return Err(self.not_asked_for(name, before.as_ref()));
            }
            // An alias leaves its line to the skill that it stood for.
            let mut take_out = |table: Option<&Name>, wants: &BTreeMap<Name, Want>| {
                editor.remove_skill(table, name);
                if let Some(route) = alias.filter(|route| !wants.contains_key(&route.to) && !names.contains(&route.to))
                {
                    let registry = Some(route.registry.clone()).filter(|registry| *registry != default_name());
                    editor.set_skill(table, &route.to, &Want::Registry { range: route.range.clone(), registry });
                }
            };
            if own {
                take_out(Some(&self.env.name), &self.env.settings.skills);
            }
            if shared && (scope == Scope::Project || (!own && self.env.from.is_none())) {
                take_out(None, &self.project.settings.skills);
            } else if !own {
                dropped.insert(name.clone());
            }
        }
        self.adopt(&editor)?;
        let mut asked = self.asked(before.as_ref(), &names.iter().cloned().collect(), &BTreeSet::new())?;
        asked.shared.retain(|name, _| !dropped.contains(name));
        for route in aliases {
            asked.routes.remove(&route.from);
            if self.env.from.is_some() && !route.local && !names.contains(&route.to) {
                asked
                    .shared
                    .entry(route.to.clone())
                    .or_insert(Root::Registry { registry: route.registry.clone(), range: route.range.clone() });
            }
        }
        let plan = self.settle(before, &asked, Preferences::default())?;
        self.with_settings(plan, original, &editor)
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
        let updating: BTreeSet<_> =
            if names.is_empty() { known.into_iter().cloned().collect() } else { names.iter().cloned().collect() };
        let plan =
            self.relock(before, &updating, Preferences { updating: updating.clone(), ..Preferences::default() })?;
        let asked = self.asked(plan.before.as_ref(), &updating, &updating)?;
        let plan = self.follow_flags(plan, asked, &updating)?;
        Ok(Plan { repin: Some(updating), ..plan })
    }

    fn not_asked_for(&self, name: &Name, lock: Option<&Lock>) -> Error {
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

    /// Plans from the edited settings from now on.
    fn adopt(&mut self, editor: &Editor) -> Result<()> {
        self.project = Project::from_text(self.project.layout.clone(), Some(editor.text()))?;
        self.env = self.project.environment(Some(&self.env.name))?;
        Ok(())
    }

    pub(crate) fn with_settings(&mut self, plan: Plan, original: Option<String>, editor: &Editor) -> Result<Plan> {
        self.adopt(editor)?;
        let text = editor.text();
        Ok(Plan { settings: (original.as_ref() != Some(&text)).then_some(text), ..plan })
    }

    fn note_if_behind(&self, lock: &Lock) {
        let (env, travelling, installed) = (&self.env.name, lock.travelling(), lock.installed());
        let differs = |name: &Name, want: &Want, skills: &SkillSet| {
            skills.get(name).map_or(lock::route_of(&lock.routes, name).is_none(), |it| !want.describes(it))
        };
        let (shared, own) = (&self.project.settings.skills, &self.env.settings.skills);
        let changed = shared.iter().filter(|(name, want)| !own.contains_key(name) && differs(name, want, &travelling));
        let removed =
            travelling.values().filter(|it| it.direct && !shared.contains_key(&it.name) && !own.contains_key(&it.name));
        let ahead: BTreeSet<_> = changed.map(|(name, _)| name).chain(removed.map(|skill| &skill.name)).collect();
        if !ahead.is_empty() {
            let names = listing(ahead);
            self.observer.note(&format!("`{env}` follows its lock, and `[skills]` has moved ahead for {names}: `skillpkg promote {env}` moves it on"));
        }
        for (name, _) in own.iter().filter(|(name, want)| differs(name, want, &installed)) {
            self.observer.note(&format!("`{env}` follows its lock, and `[env.{env}.skills]` has moved ahead: run `skillpkg update {name} --env {env}`"));
        }
    }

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

    fn relock(&mut self, before: Option<Lock>, named: &BTreeSet<Name>, mut preferences: Preferences) -> Result<Plan> {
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
        let targets: Vec<_> = asked
            .routes
            .target_roots()
            .filter(|(name, _)| !asked.shared.contains_key(name) && !asked.local.contains_key(name))
            .collect();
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
        lock.set_pins(|user| old.pins_of(user).cloned());
        let applying =
            asked.routes.all.iter().filter(|it| travelling_routes.contains(&it.from) || own_routes.contains(&it.from));
        lock.routes =
            applying.map(|route| Route { local: !travelling_routes.contains(&route.from), ..route.clone() }).collect();

        // A release that has vanished or changed under the lock must not be papered over by choosing another.
        for skill in kept.into_iter().filter(|it| installed.contains_key(&it.name) || travelling.contains_key(&it.name))
        {
            let now = installed.get(&skill.name).into_iter().chain(travelling.get(&skill.name));
            let same_registry =
                |id| lock.registry(id).zip(old.registry(id)).is_some_and(|(new, old)| new.name == old.name);
            if now
                .filter_map(|it| it.source.registry())
                .any(|id| Some(id) == skill.source.registry() && same_registry(id))
            {
                self.registries.confirm(&old, skill)?;
            }
        }
        let ids = |lock: &Lock| lock.registries.iter().map(|it| (it.name.clone(), it.id)).collect::<Vec<_>>();
        let stands = |it: &lock::LockedRegistry| {
            self.registries.client(&it.name).registry().is_some_and(|log| log.contains(it.head))
        };
        if ids(&lock) == ids(&old)
            && old.registries.iter().all(stands)
            && (&lock.skills, &lock.onward, &lock.routes) == (&old.skills, &old.onward, &old.routes)
        {
            lock = old;
        }
        Ok(Plan { before, lock, repin: Some(BTreeSet::new()), settings: None })
    }
}
