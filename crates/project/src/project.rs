//! A project as its files describe it: where it is, its settings and its environments.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use skillpkg_format::disk::{self, Durability};
use skillpkg_format::installed::Layout;
use skillpkg_format::lock::Lock;
use skillpkg_format::{Name, Result, error};

use crate::edit::Editor;
use crate::install::places;
use crate::settings::{self, EnvSettings, Settings};

/// The environments that need no declaring, each promoted from the one before.
const BUILT_IN: [&str; 3] = ["dev", "staging", "prod"];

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
        Self::from_text(Layout { project: root.to_owned() }, disk::read_text(&root.join(settings::FILE))?)
    }

    pub(crate) fn from_text(layout: Layout, text: Option<String>) -> Result<Self> {
        let settings = Settings::parse(text.as_deref().unwrap_or(""), &layout.project.join(settings::FILE))?;
        let project = Self { layout, settings, text };
        places::listed(project.settings.agents.as_deref()).map_err(|error| error.at(project.settings_path()))?;
        for name in project.settings.env.keys() {
            project.upstreams(name).map_err(|error| error.at(project.settings_path()))?;
        }
        Ok(project)
    }

    /// Writes a first `skillpkg.toml`.
    pub fn create(root: &Path, registry: Option<&str>) -> Result<()> {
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
        fs_err::create_dir_all(root)?;
        disk::replace(&project.settings_path(), editor.text().as_bytes(), Durability::Flushed)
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
        let own = self.settings.env.keys().filter(|name| !BUILT_IN.contains(&name.as_str()));
        built_in().chain(own.cloned()).collect()
    }

    /// The environment of this name, or dev.
    pub fn environment(&self, name: Option<&Name>) -> Result<Environment> {
        let names = self.environment_names();
        let wanted = name.unwrap_or(&names[0]);
        let Some(position) = names.iter().position(|name| name == wanted) else {
            return Err(error!(NotFound, "no environment is named `{wanted}`")
                .hint(format!("declare it in `{}` with `[env.{wanted}]`", settings::FILE))
                .suggest(wanted.as_str(), &names));
        };
        let settings = self.settings.env.get(wanted).cloned().unwrap_or_default();
        let built_in_upstream = (1..BUILT_IN.len()).contains(&position).then(|| names[position - 1].clone());
        Ok(Environment { name: names[position].clone(), from: settings.from.clone().or(built_in_upstream), settings })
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
        Lock::read(&self.layout.lock(env))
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
