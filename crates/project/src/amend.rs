//! Plans that edit `skillpkg.toml`: adding and removing skills.

use std::collections::{BTreeMap, BTreeSet};

use skillpkg_format::lock::{self, Lock, SkillSet};
use skillpkg_format::{Error, Name, Range, Result, error};

use crate::edit::Editor;
use crate::registries::default_name;
use crate::routes::Routes;
use crate::settings::Want;
use crate::settle::Asked;
use crate::solve::{Preferences, Root};
use crate::{Plan, Project, Session};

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

impl Session<'_> {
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
        // These lose only their line in the environment's table, and stay through `[skills]`.
        let has_two_lines = |name: &&Name| {
            self.env.settings.skills.contains_key(name) && self.project.settings.skills.contains_key(name)
        };
        let staying: Vec<_> = names.iter().filter(has_two_lines).filter(|_| scope == Scope::Environment).collect();
        let goes = |name: &Name| names.contains(name) && !staying.contains(&name);
        let aliases: Vec<_> = routes.all.iter().filter(|it| goes(&it.from) && routes.is_finished(&it.from)).collect();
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
            asked.routes.bypass(&route.from);
            if self.env.from.is_some() && !route.local && !names.contains(&route.to) {
                asked
                    .shared
                    .entry(route.to.clone())
                    .or_insert(Root::Registry { registry: route.registry.clone(), range: route.range.clone() });
            }
        }
        let plan = self.settle_as_upstream(before, asked, &staying)?;
        self.with_settings(plan, original, &editor)
    }

    /// Settles `asked`, with `names` and what they need as the upstream has them, if there is one. The newest
    /// releases that `[skills]` allows may never have been tried.
    fn settle_as_upstream(&mut self, before: Option<Lock>, mut asked: Asked, names: &[&Name]) -> Result<Plan> {
        let upstream = if names.is_empty() { None } else { self.project.upstream_lock(&self.env.name)? };
        let upstream = upstream.map(|(_, lock)| lock).unwrap_or_default();
        let offered = upstream.travelling();
        let taken = lock::closure(&offered, names.iter().copied());
        let tried: SkillSet = offered.clone().into_iter().filter(|(name, _)| taken.contains(name)).collect();
        for skill in names.iter().filter_map(|name| tried.get(name)) {
            // A live folder has no hash to take over.
            if skill.source.files().is_some() {
                asked.shared.insert(skill.name.clone(), Root::exactly(skill, &upstream));
            }
        }
        let mut preferences = Preferences::default();
        preferences.prefer(&tried);
        let mut plan = self.settle(before, &asked, preferences)?;
        let settled = plan.lock.clone();
        plan.lock.set_pins(|user| {
            upstream.pins_of(user).filter(|_| tried.contains_key(&user.name)).or(settled.pins_of(user)).cloned()
        });
        Ok(plan)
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
}
