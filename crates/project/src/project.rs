//! A project as its files describe it: where it is, its settings and its environments.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use skillpkg_format::disk::{self, Durability};
use skillpkg_format::installed::Layout;
use skillpkg_format::lock::Lock;
use skillpkg_format::{Error, Name, Observer, Result, error};

use crate::edit::Editor;
use crate::gate_settings::GateSettings;
use crate::plan::listing;
use crate::settings::{self, EnvSettings, Settings};
use crate::{links, sources};

/// The environments that need no declaring, each promoted from the one before.
pub(crate) const BUILT_IN: [&str; 3] = ["dev", "staging", "prod"];

#[derive(Clone, Debug)]
pub struct Project {
    pub layout: Layout,
    pub settings: Settings,
    /// The text of `skillpkg.toml`, if there is one.
    pub(crate) text: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Environment {
    pub name: Name,
    /// With an upstream, the environment follows its own lock; without, `skillpkg.toml`.
    pub from: Option<Name>,
    pub settings: EnvSettings,
}

impl Environment {
    pub fn is_dev(&self) -> bool {
        self.name.as_str() == BUILT_IN[0]
    }

    /// The option that picks this environment, with a space before it; nothing for dev.
    pub fn option(&self) -> String {
        if self.is_dev() { String::new() } else { format!(" --env {}", self.name) }
    }
}

fn built_in() -> impl Iterator<Item = Name> {
    BUILT_IN.into_iter().map(|name| name.parse().expect("a built-in environment has a valid name"))
}

impl Project {
    /// The nearest folder at or above `start` with a `skillpkg.toml`, else `start`. The search ends at the top of a
    /// git repository, so that a checkout is never taken for part of the folder that happens to hold it.
    pub fn find_root(start: &Path) -> PathBuf {
        let has_settings = |folder: &&Path| folder.join(settings::FILE).is_file();
        let top = start.ancestors().find(|folder| has_settings(folder) || folder.join(".git").exists());
        top.filter(has_settings).unwrap_or(start).to_owned()
    }

    /// The project at `root`; one with no `skillpkg.toml` has default settings.
    pub fn read(root: &Path) -> Result<Self> {
        Self::from_text(Layout { project: root.to_owned() }, links::read_text(&root.join(settings::FILE))?)
    }

    pub(crate) fn from_text(layout: Layout, text: Option<String>) -> Result<Self> {
        let settings = Settings::parse(text.as_deref().unwrap_or(""), &layout.project.join(settings::FILE))?;
        let project = Self { layout, settings, text };
        project.settings.env.keys().try_for_each(|name| project.check_environment(name))?;
        Ok(project)
    }

    fn check_environment(&self, name: &Name) -> Result<()> {
        let place = |fault, keys: &[&str]| self.locate(fault, &[&["env", name.as_str()], keys].concat());
        let is_gated = !self.upstreams(name).map_err(|fault| place(fault, &["from"]))?.is_empty();
        let gate = &self.settings.env[name].gate;
        if !is_gated && *gate != GateSettings::default() {
            let fault = error!(Invalid, "`{name}` is promoted from no environment, so its `gate` would never apply")
                .hint(format!("set `from` in `[env.{name}]`, or move the gate to `staging` or `prod`"));
            return Err(place(fault.suggest(name.as_str(), &BUILT_IN[1..]), &["gate"]));
        }
        if let Some(share) = gate.min_success.filter(|share| !(0.0..=1.0).contains(share)) {
            let fault = error!(Invalid, "`min-success` of `{name}` is {share}");
            return Err(place(fault.hint("write a share between 0 and 1, such as `0.95`"), &["gate", "min-success"]));
        }
        Ok(())
    }

    /// `fault`, at the line of `skillpkg.toml` that has the value at `keys`.
    pub(crate) fn locate(&self, fault: Error, keys: &[&str]) -> Error {
        settings::locate(fault, self.text.as_deref().unwrap_or_default(), &self.settings_path(), keys)
    }

    /// Writes a first `skillpkg.toml`, with the skills of a `skills-lock.json` in `root`. Returns those that it took,
    /// and warns of each other.
    pub fn create_importing(root: &Path, registry: Option<&str>, observer: &dyn Observer) -> Result<Vec<Name>> {
        let project = Self::read(root)?;
        if project.exists() {
            return Err(error!(Invalid, "this project already exists")
                .at(project.settings_path())
                .hint("add a skill with `skillpkg install NAME`"));
        }
        let mut editor = Editor::new(&project)?;
        if let Some(registry) = registry {
            editor.set_registry(None, registry);
        }
        let imported = sources::import(root, observer)?;
        imported.iter().for_each(|(name, want)| editor.set_skill(None, name, want));
        fs_err::create_dir_all(root)?;
        disk::replace(&project.settings_path(), editor.text().as_bytes(), Durability::Flushed)?;
        Ok(imported.into_keys().collect())
    }

    pub fn root(&self) -> &Path {
        &self.layout.project
    }

    pub fn settings_path(&self) -> PathBuf {
        self.root().join(settings::FILE)
    }

    pub fn exists(&self) -> bool {
        self.text.is_some()
    }

    pub fn require_existing(&self) -> Result<()> {
        if self.exists() {
            return Ok(());
        }
        Err(error!(NotFound, "there is no `{}` in `{}`", settings::FILE, self.root().display())
            .hint("start a project with `skillpkg install NAME` or `skillpkg init`"))
    }

    /// The built-in environments, then the project's own.
    pub fn environment_names(&self) -> Vec<Name> {
        let own = self.settings.env.keys().filter(|name| built_in().all(|it| it != **name));
        built_in().chain(own.cloned()).collect()
    }

    /// The environment of this name, or dev.
    pub fn environment(&self, name: Option<&Name>) -> Result<Environment> {
        let names = self.environment_names();
        let wanted = name.unwrap_or(&names[0]);
        let Some(position) = names.iter().position(|name| name == wanted) else {
            let hint =
                format!("choose one of {}, or declare `[env.{wanted}]` in `{}`", listing(&names), settings::FILE);
            return Err(error!(NotFound, "no environment is named `{wanted}`")
                .hint(hint)
                .suggest(wanted.as_str(), &names));
        };
        let settings = self.settings.env.get(wanted).cloned().unwrap_or_default();
        let built_in_upstream = (1..BUILT_IN.len()).contains(&position).then(|| names[position - 1].clone());
        let as_declared = |from: &Name| names.iter().find(|name| *name == from).unwrap_or(from).clone();
        let from = settings.from.as_ref().map(as_declared).or(built_in_upstream);
        Ok(Environment { name: names[position].clone(), from, settings })
    }

    /// The environments that `name` is promoted from, nearest first.
    pub fn upstreams(&self, name: &Name) -> Result<Vec<Environment>> {
        let (mut chain, mut seen) = (Vec::new(), BTreeSet::from([name.clone()]));
        let mut next = self.environment(Some(name))?.from;
        while let Some(upstream) = next {
            if !seen.insert(upstream.clone()) {
                return Err(error!(Invalid, "the `from` keys lead from `{upstream}` back to itself"));
            }
            let environment = self.environment(Some(&upstream))?;
            next = environment.from.clone();
            chain.push(environment);
        }
        Ok(chain)
    }

    pub fn lock(&self, env: &Name) -> Result<Option<Lock>> {
        let path = self.layout.lock(env);
        links::read_text(&path)?.map(|text| Lock::parse(&text, &path)).transpose()
    }

    /// The nearest environment upstream of `env` that has a lock, and that lock.
    pub fn upstream_lock(&self, env: &Name) -> Result<Option<(Environment, Lock)>> {
        for upstream in self.upstreams(env)? {
            if let Some(lock) = self.lock(&upstream.name)? {
                return Ok(Some((upstream, lock)));
            }
        }
        Ok(None)
    }
}
