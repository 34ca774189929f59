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

use crate::shared::options::RegistryOption;
use crate::ui::Ui;

pub struct Context<'a> {
    pub ui: &'a Ui,
    pub began: Instant,
    project: Option<PathBuf>,
    is_global: bool,
}

/// The value of a variable that is set and not blank.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// As [`variable`], for a path, which need not be UTF-8.
pub fn path_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.to_string_lossy().trim().is_empty()).map(PathBuf::from)
}

pub fn working_folder() -> Result<PathBuf> {
    std::env::current_dir().map_err(|fault| {
        error!(Io, "the working folder cannot be found: {fault}")
            .hint("if it was deleted or replaced, `cd` into it again")
    })
}

fn user_folders() -> Result<UserFolders> {
    let base = etcetera::choose_base_strategy()
        .map_err(|_| error!(NotFound, "you have no home folder").hint("set `HOME` to a folder"))?;
    let claude = path_variable("CLAUDE_CONFIG_DIR").map(std::path::absolute).transpose()?;
    Ok(UserFolders { home: std::path::absolute(base.home_dir())?, config: base.config_dir(), claude })
}

impl<'a> Context<'a> {
    pub fn new(ui: &'a Ui, project: Option<PathBuf>) -> Self {
        Self { ui, began: Instant::now(), project, is_global: false }
    }

    /// The same context in the user's global project.
    pub fn global(self) -> Result<Self> {
        let root = self.global_root()?;
        fs_err::create_dir_all(&root)?;
        Ok(Self { project: Some(root), is_global: true, ..self })
    }

    fn global_root(&self) -> Result<PathBuf> {
        Ok(self.home()?.config.join("global"))
    }

    pub fn home(&self) -> Result<Home> {
        if let Some(root) = path_variable("SKILLPKG_HOME") {
            return Ok(Home::under(&std::path::absolute(root)?));
        }
        let base = etcetera::choose_base_strategy()
            .map_err(|_| error!(NotFound, "you have no home folder").hint("set `SKILLPKG_HOME` to a folder"))?;
        let [config, data, cache] =
            [base.config_dir(), base.data_dir(), base.cache_dir()].map(|it| std::path::absolute(it.join("skillpkg")));
        Ok(Home { config: config?, data: data?, cache: cache? })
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
            insecure_hosts: variable("SKILLPKG_INSECURE_HOST").unwrap_or_default(),
            object_store: Credentials::from_variables(variable),
        })
    }

    /// Where the embedding model comes from.
    pub fn semantic_settings(&self, offline: bool) -> Result<semantic::Settings> {
        Ok(semantic::Settings {
            cache: self.home()?.cache.join("semantic"),
            endpoint: variable("HF_ENDPOINT").unwrap_or_else(|| semantic::DEFAULT_ENDPOINT.into()),
            offline,
            folder: variable("SKILLPKG_MODEL").map(|folder| std::path::absolute(folder.trim())).transpose()?,
        })
    }

    /// `--project`, else the nearest folder upwards with a `skillpkg.toml`, else the working folder.
    fn project_root(&self) -> Result<PathBuf> {
        match &self.project {
            Some(folder) if folder.is_dir() => Ok(std::path::absolute(folder)?),
            Some(folder) => Err(error!(NotFound, "there is no folder `{}`", folder.display())
                .hint("give `--project` the folder that holds `skillpkg.toml`, or make the folder first")),
            None => Ok(Project::find_root(&working_folder()?)),
        }
    }

    /// Where an author's skills are: `--project`, else the working folder.
    pub fn named_folder(&self) -> &Path {
        self.project.as_deref().filter(|_| !self.is_global).unwrap_or(Path::new("."))
    }

    /// Where a project is started, whatever is above it.
    pub fn new_project_root(&self) -> Result<PathBuf> {
        self.project.as_ref().map_or_else(working_folder, |folder| Ok(std::path::absolute(folder)?))
    }

    /// The environment that `SKILLPKG_ENV` names.
    fn ambient_env(&self) -> Result<Option<Name>> {
        variable("SKILLPKG_ENV")
            .map(|name| name.trim().parse::<Name>().map_err(|it| it.context("`SKILLPKG_ENV`")))
            .transpose()
    }

    pub fn registry_choice(&self, option: &RegistryOption, offline: bool) -> Result<RegistryChoice> {
        Ok(RegistryChoice {
            flag: option.location.clone(),
            variable: variable("SKILL_REPO_URL"),
            working_folder: working_folder()?,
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
        let mut session = Session::open(user, &root, env.or(ambient_env.as_ref()), choice, self.ui)
            // This error says when the name came from the variable.
            .map_err(|fault| self.environment(env).err().unwrap_or(fault))?;
        session.ambient_env = ambient_env;
        Ok(session)
    }

    /// The project and an environment of it, for commands that take no turn in it.
    pub fn environment(&self, env: Option<&Name>) -> Result<(Project, Environment)> {
        let project = Project::read(&self.project_root()?)?;
        let env = match env {
            Some(_) => project.environment(env)?,
            None => project.environment(self.ambient_env()?.as_ref()).map_err(|it| it.context("`SKILLPKG_ENV`"))?,
        };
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
