//! One deployed skill, with what is made for it on first use: its compiled schemas and its workers.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde_json::Value;
use skillpkg_format::call::code;
use skillpkg_format::lock::LockedSkill;
use skillpkg_format::skill::{Interface, Manifest};
use skillpkg_format::{Kind, Name, Result, disk};
use tokio::sync::OnceCell;

use crate::live::Watch;
use crate::worker::{self, Launch, Pool, SUMMARY, Success};
use crate::{Deployed, Failure, Host, Schema, TempFolder, grants};

pub struct Skill {
    pub deployed: Deployed,
    /// Every skill that it depends on, directly or not.
    pub(crate) dependencies: Vec<Arc<Dependency>>,
    /// Its live folder, and those of its dependencies.
    pub(crate) watch: Watch,
    schemas: OnceLock<Result<[Option<Schema>; 2]>>,
    pub(crate) workers: OnceCell<Workers>,
}

#[derive(PartialEq)]
pub(crate) struct Dependency {
    pub locked: LockedSkill,
    pub folder: PathBuf,
    /// Yanked for security.
    pub is_unsafe: bool,
}

pub(crate) struct Workers {
    pub pool: Pool,
    /// What the workers run from, if not the installed folders. It must outlive them.
    _private_copy: Option<TempFolder>,
}

impl Skill {
    pub(crate) fn new(
        deployed: Deployed,
        dependencies: Vec<Arc<Dependency>>,
        is_long_running: bool,
        call_log: Option<&Path>,
    ) -> Self {
        let own = std::iter::once((&deployed.installed.locked, &deployed.folder));
        let folders = own.chain(dependencies.iter().map(|it| (&it.locked, &it.folder)));
        let live = folders.filter(|(locked, _)| locked.source.files().is_none()).map(|(_, folder)| folder);
        let stays_warm = is_long_running && deployed.installed.kind == Kind::Function;
        let watch = if stays_warm { Watch::of_calls(&deployed, live, call_log) } else { Watch::default() };
        Self { deployed, dependencies, watch, schemas: OnceLock::new(), workers: OnceCell::new() }
    }

    pub fn locked(&self) -> &LockedSkill {
        &self.deployed.installed.locked
    }

    pub fn name(&self) -> &Name {
        &self.locked().name
    }

    /// `None` if it cannot be read.
    pub fn manifest(&self) -> Option<&Manifest> {
        self.deployed.description.as_ref().ok().map(|(manifest, _)| &**manifest)
    }

    pub fn interface(&self) -> Option<&Interface> {
        self.deployed.description.as_ref().ok().map(|(_, interface)| interface)
    }

    /// Whether agents should be shown it: it is readable, switched on and not yanked for security.
    pub fn is_offered(&self) -> bool {
        !self.name().is_canary()
            && self.deployed.description.is_ok()
            && self.deployed.grant.enabled != Some(false)
            && self.unsafe_release().is_none()
    }

    /// Itself or a dependency, if one of them is yanked for security.
    pub(crate) fn unsafe_release(&self) -> Option<&LockedSkill> {
        let own = self.deployed.installed.is_unsafe().then(|| self.locked());
        own.or_else(|| self.dependencies.iter().find(|it| it.is_unsafe).map(|it| &it.locked))
    }

    pub fn is_function(&self) -> bool {
        self.deployed.installed.kind == Kind::Function
    }

    /// The schemas of its parameters and its result.
    pub fn schemas(&self) -> Result<&[Option<Schema>; 2]> {
        let compile = || {
            let (_, Interface { parameters, returns }) = self.deployed.description.as_ref().map_err(Clone::clone)?;
            let compile = |what: &str, schema: &Option<Value>| {
                schema
                    .as_ref()
                    .map(Schema::compile)
                    .transpose()
                    .map_err(|it| it.context(format!("`{what}` of `{}`", self.name())))
            };
            Ok([compile("parameters", parameters)?, compile("returns", returns)?])
        };
        self.schemas.get_or_init(compile).as_ref().map_err(Clone::clone)
    }

    pub(crate) fn check(&self, arguments: &Value) -> Result<(), Failure> {
        let [parameters, _] = self.schemas().map_err(|fault| Failure::from_error(code::INTERNAL, &fault))?;
        if !arguments.is_object() {
            return Err(Failure::new(code::INVALID_PARAMS, "the arguments must be a JSON object"));
        }
        let Some(schema) = parameters else { return Ok(()) };
        schema.check(arguments).map_err(|faults| Failure {
            hint: schema.describe_parameters(),
            ..Failure::new(code::INVALID_PARAMS, faults)
        })
    }

    /// After the check: a default that breaks its own schema, such as `null`, is not the caller's mistake.
    pub(crate) fn fill_defaults(&self, arguments: &mut Value) {
        if let Ok([Some(schema), _]) = self.schemas() {
            schema.fill_defaults(arguments);
        }
    }

    /// That it is deprecated, as a sentence, if it is.
    pub fn deprecation_notice(&self) -> Option<String> {
        self.deployed.installed.deprecated.as_ref().map(|flag| format!("`{}` {}", self.name().base(), flag.notice()))
    }

    /// `returns` may describe the result with its summary, or without.
    pub(crate) fn check_result(&self, Success { data, summary }: &Success) -> Result<(), Failure> {
        let Ok([_, Some(schema)]) = self.schemas() else { return Ok(()) };
        let fits_with = |summary: &str| {
            let mut whole = data.clone();
            whole[SUMMARY] = summary.into();
            schema.check(&whole).is_ok()
        };
        let outcome =
            schema.check(data).or_else(|faults| summary.as_deref().filter(|it| fits_with(it)).map(drop).ok_or(faults));
        outcome.map_err(|faults| {
            Failure::new(code::INVALID_RESULT, format!("the result does not fit `returns`: {faults}"))
        })
    }

    /// Fails if its secrets, packages or interpreter are missing.
    pub(crate) fn launch(&self, host: &Arc<Host>, env: &Name) -> Result<Launch> {
        let (manifest, _) = self.deployed.description.as_ref().map_err(Clone::clone)?;
        let launch = Launch {
            name: self.name().base(),
            folder: self.deployed.folder.clone(),
            manifest: manifest.clone(),
            libraries: self.dependencies.iter().map(|it| (it.locked.name.clone(), it.folder.clone())).collect(),
            venv: self.deployed.venv.clone()?,
            policy: grants::policy(&self.deployed, manifest, host, env)?,
            working_folder: self.deployed.working_folder.clone(),
            host: host.clone(),
        };
        worker::check(&launch)?;
        Ok(launch)
    }

    /// Workers for `launch`. With `private`, they run from a copy that no install touches; live folders stay live.
    pub(crate) fn workers(&self, mut launch: Launch, private: bool) -> Result<Workers> {
        let copy = private.then(|| TempFolder::new("copy")).transpose()?;
        if let Some(copy) = &copy {
            let relocate = |locked: &LockedSkill, folder: &mut PathBuf, within: &Path| -> Result<()> {
                if locked.source.files().is_some() {
                    let private = within.join(locked.name.as_str());
                    disk::copy_folder(folder, &private)?;
                    *folder = private;
                }
                Ok(())
            };
            relocate(self.locked(), &mut launch.folder, copy.path())?;
            for (dependency, (_, folder)) in self.dependencies.iter().zip(&mut launch.libraries) {
                relocate(&dependency.locked, folder, copy.path())?;
            }
        }
        Ok(Workers { pool: Pool::new(launch), _private_copy: copy })
    }
}
