//! Options that say where a command works, and on what.

use std::collections::BTreeMap;
use std::path::PathBuf;

use skillpkg_format::{Name, Result, bail, error};
use skillpkg_project::{Environment, Project, Scope, Session};
use skillpkg_registry::client::Client;

use crate::context::Context;

#[derive(clap::Args)]
pub struct EnvOption {
    /// The environment [default: SKILLPKG_ENV, else dev]
    #[arg(long = "env", id = "env", short, value_name = "NAME")]
    pub name: Option<Name>,
}

impl EnvOption {
    pub fn scope(&self) -> Scope {
        if self.name.is_some() { Scope::Environment } else { Scope::Project }
    }

    /// A session that uses no registry.
    pub fn open<'a>(&self, context: &Context<'a>) -> Result<Session<'a>> {
        context.session(self.name.as_ref(), &RegistryOption::default(), true)
    }

    /// The project and the environment, with no turn taken in them.
    pub fn read(&self, context: &Context) -> Result<(Project, Environment)> {
        context.environment(self.name.as_ref())
    }
}

#[derive(clap::Args, Default)]
pub struct RegistryOption {
    /// The registry: a path, a URL or a name from [registries] [default: SKILL_REPO_URL, else the project's, else
    /// yours, else the embedded one]
    #[arg(long = "registry", id = "registry", global = true, value_name = "LOCATION")]
    pub location: Option<String>,
}

impl RegistryOption {
    pub fn client(&self, context: &Context) -> Result<Client> {
        context.client(self, false)
    }
}

#[derive(clap::Args)]
pub struct SourceOptions {
    #[command(flatten)]
    pub registry: RegistryOption,

    /// Use the cache alone
    #[arg(long)]
    pub offline: bool,
}

impl SourceOptions {
    pub fn open<'a>(&self, env: Option<&Name>, context: &Context<'a>) -> Result<Session<'a>> {
        context.session(env, &self.registry, self.offline)
    }

    pub fn client(&self, context: &Context) -> Result<Client> {
        context.client(&self.registry, self.offline)
    }
}

#[derive(clap::Args)]
pub struct SessionOptions {
    #[command(flatten)]
    pub env: EnvOption,

    #[command(flatten)]
    pub sources: SourceOptions,
}

impl SessionOptions {
    pub fn open<'a>(&self, context: &Context<'a>) -> Result<Session<'a>> {
        self.sources.open(self.env.name.as_ref(), context)
    }
}

#[derive(clap::Args)]
pub struct LogOption {
    /// Read this log, and the files rotated from it, in place of the environment's; may be repeated
    #[arg(long = "calls", id = "calls", value_name = "FILE")]
    pub named: Vec<PathBuf>,
}

#[derive(clap::Args)]
pub struct SkillPaths {
    /// Folders to search for skills, or single manifests [default: this folder]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

impl SkillPaths {
    pub fn or_here(&self, context: &Context) -> Vec<PathBuf> {
        if self.paths.is_empty() { vec![context.named_folder().to_owned()] } else { self.paths.clone() }
    }
}

#[derive(clap::Args)]
pub struct PackOptions {
    #[command(flatten)]
    pub paths: SkillPaths,

    /// Use this name for the one skill, in place of its own
    #[arg(long)]
    pub name: Option<Name>,
}

#[derive(clap::Args)]
pub struct MapOption {
    /// Pass an argument on under another name; may be repeated
    #[arg(long, value_name = "OLD=NEW", value_delimiter = ',', value_parser = renaming)]
    map: Vec<(String, String)>,
}

impl MapOption {
    pub fn renamings(&self) -> Result<BTreeMap<String, String>> {
        let mut map = BTreeMap::new();
        for (old, new) in &self.map {
            if let Some(other) = map.insert(old.clone(), new.clone()).filter(|other| other != new) {
                bail!(Invalid, "`--map` renames `{old}` to both `{other}` and `{new}`");
            }
        }
        Ok(map)
    }
}

fn renaming(text: &str) -> Result<(String, String)> {
    let pair = text.split_once('=').map(|(old, new)| (old.trim().to_owned(), new.trim().to_owned()));
    pair.filter(|(old, new)| !old.is_empty() && !new.is_empty())
        .ok_or_else(|| error!(Invalid, "expected two argument names, as in `order_id=id`"))
}
