//! What the environment and the global options say. No other module reads a variable.

use std::path::{Path, PathBuf};
use std::time::Instant;

use etcetera::BaseStrategy;
use skillpkg_format::installed::UserFolders;
use skillpkg_format::token::Token;
use skillpkg_format::{Name, Result, error};
use skillpkg_project::{Environment, Project, RegistryChoice, Session};
use skillpkg_quality::semantic;
use skillpkg_registry::Home;
use skillpkg_registry::client::{Access, Client, Identity, KeySource};
use skillpkg_registry::store::outside::Credentials;
use skillpkg_runtime::Host;

use crate::ui::Ui;

/// The option of every command that uses a registry.
#[derive(clap::Args, Default)]
pub struct RegistryOption {
    /// The registry: a path, a URL or a name from [registries] [default: SKILL_REPO_URL, else the project's, else
    /// yours, else the embedded one]
    #[arg(long, value_name = "LOCATION")]
    pub registry: Option<String>,
}

pub struct Context<'a> {
    pub ui: &'a Ui,
    pub began: Instant,
    project: Option<PathBuf>,
}

/// The value of a variable that is set and not blank.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

fn user_folders() -> Result<UserFolders> {
    let base = etcetera::choose_base_strategy()
        .map_err(|_| error!(NotFound, "you have no home folder").hint("set `HOME` to a folder"))?;
    let claude = variable("CLAUDE_CONFIG_DIR").map(std::path::absolute).transpose()?;
    Ok(UserFolders { home: std::path::absolute(base.home_dir())?, config: base.config_dir(), claude })
}

impl<'a> Context<'a> {
    pub fn new(ui: &'a Ui, project: Option<PathBuf>) -> Self {
        Self { ui, began: Instant::now(), project }
    }

    /// The same context in the user's global project.
    pub fn global(self) -> Result<Self> {
        let root = self.global_root()?;
        fs_err::create_dir_all(&root)?;
        Ok(Self { project: Some(root), ..self })
    }

    fn global_root(&self) -> Result<PathBuf> {
        Ok(self.home()?.config.join("global"))
    }

    pub fn home(&self) -> Result<Home> {
        if let Some(root) = variable("SKILLPKG_HOME") {
            return Ok(Home::under(&std::path::absolute(root)?));
        }
        let base = etcetera::choose_base_strategy()
            .map_err(|_| error!(NotFound, "you have no home folder").hint("set `SKILLPKG_HOME` to a folder"))?;
        let [config, data, cache] =
            [base.config_dir(), base.data_dir(), base.cache_dir()].map(|it| it.join("skillpkg"));
        Ok(Home { config, data, cache })
    }

    pub fn access(&self, offline: bool) -> Result<Access> {
        let key = match variable("SKILLPKG_KEY") {
            // Anything but one short line is key text, which must never be echoed as a file name.
            Some(text) if text.contains("PRIVATE KEY") || text.trim().contains('\n') || text.len() > 255 => {
                KeySource::Text(text)
            }
            Some(path) => KeySource::File(path.trim().into()),
            None => KeySource::Home,
        };
        let name = variable("USER").and_then(|user| user.parse().ok()).map_or_else(|| "admin".parse(), Ok)?;
        let token =
            variable("SKILLPKG_TOKEN").map(|text| text.parse::<Token>().map_err(|it| it.context("`SKILLPKG_TOKEN`")));
        Ok(Access {
            home: self.home()?,
            offline,
            identity: Identity { name, key },
            token: token.transpose()?,
            object_store: Credentials::from_variables(variable),
        })
    }

    /// Where the embedding model comes from.
    pub fn semantic_settings(&self) -> Result<semantic::Settings> {
        Ok(semantic::Settings {
            cache: self.home()?.cache.join("semantic"),
            endpoint: variable("HF_ENDPOINT").unwrap_or_else(|| semantic::DEFAULT_ENDPOINT.into()),
            offline: false,
            folder: variable("SKILLPKG_MODEL").map(|folder| std::path::absolute(folder.trim())).transpose()?,
        })
    }

    /// `--project`, else the nearest folder upwards with a `skillpkg.toml`, else the working folder.
    pub fn project_root(&self) -> Result<PathBuf> {
        match &self.project {
            Some(folder) => Ok(std::path::absolute(folder)?),
            None => Ok(Project::find_root(&std::env::current_dir()?)),
        }
    }

    /// `--project`, else the working folder.
    pub fn named_folder(&self) -> &Path {
        self.project.as_deref().unwrap_or(Path::new("."))
    }

    /// The environment that `SKILLPKG_ENV` names.
    pub fn ambient_env(&self) -> Result<Option<Name>> {
        variable("SKILLPKG_ENV")
            .map(|name| name.trim().parse::<Name>().map_err(|it| it.context("`SKILLPKG_ENV`")))
            .transpose()
    }

    pub fn registry_choice(&self, option: &RegistryOption, offline: bool) -> Result<RegistryChoice> {
        Ok(RegistryChoice {
            flag: option.registry.clone(),
            variable: variable("SKILL_REPO_URL"),
            working_folder: std::env::current_dir()?,
            access: self.access(offline)?,
        })
    }

    /// This command's turn in `env`, else in the environment that `SKILLPKG_ENV` names, else in dev.
    pub fn session(&self, env: Option<&Name>, option: &RegistryOption, offline: bool) -> Result<Session<'a>> {
        let (root, ambient_env) = (self.project_root()?, self.ambient_env()?);
        // However it is reached, the global project delivers to the same folders.
        let real = |folder: &Path| fs_err::canonicalize(folder).ok();
        let is_global = real(&self.global_root()?).is_some_and(|global| Some(global) == real(&root));
        let (user, choice) = (is_global.then(user_folders).transpose()?, self.registry_choice(option, offline)?);
        let mut session = Session::open_for(user, &root, env.or(ambient_env.as_ref()), choice, self.ui)?;
        session.ambient_env = ambient_env;
        Ok(session)
    }

    /// The project and an environment of it, for commands that take no turn in it.
    pub fn environment(&self, env: Option<&Name>) -> Result<(Project, Environment)> {
        let project = Project::read(&self.project_root()?)?;
        let env = project.environment(env.or(self.ambient_env()?.as_ref()))?;
        Ok((project, env))
    }

    /// This machine, as the runtime of `project` sees it.
    pub fn host(&self, project: &Project) -> Host {
        let variables =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        Host { variables: variables.collect(), memo: Some(project.layout.toolchains()) }
    }

    /// A client of the default registry, for commands that change no project.
    pub fn client(&self, option: &RegistryOption, offline: bool) -> Result<Client> {
        let (project, env) = self.environment(None)?;
        self.registry_choice(option, offline)?.default_client(&project, &env)
    }
}
