//! What reports need of a project: its name, and the registries that its skills came from.

use skillpkg_format::lock::Lock;
use skillpkg_format::{Digest, Result, error};
use skillpkg_registry::client::Client;

use crate::registries::Registries;
use crate::{Environment, Project, RegistryChoice, Session};

impl Project {
    /// `name` in `skillpkg.toml`, else the name of its folder.
    pub fn name(&self) -> Result<String> {
        if let Some(name) = &self.settings.name {
            return Ok(name.trim().to_owned());
        }
        let root = fs_err::canonicalize(self.root())?;
        root.file_name().map(|name| name.to_string_lossy().into_owned()).ok_or_else(|| {
            error!(Invalid, "the project has no name").at(self.settings_path()).hint("set `name` at the top")
        })
    }
}

impl RegistryChoice {
    /// The outcome of `visit` for each registry of `lock` that is a server. It is given the registry's id.
    pub fn each_server<T>(
        &self,
        project: &Project,
        env: &Environment,
        lock: &Lock,
        mut visit: impl FnMut(Digest, &mut Client) -> Result<T>,
    ) -> Vec<Result<T>> {
        let mut registries = Registries::new(self.clone());
        registries.hold_to(lock);
        let outcomes = lock.registries.iter().map(|locked| {
            let client = registries.open(&locked.name, project, env)?;
            client.is_server().then(|| visit(locked.id, client)).transpose()
        });
        outcomes.filter_map(Result::transpose).collect()
    }
}

impl Session<'_> {
    pub fn registry_choice(&self) -> &RegistryChoice {
        &self.registries.choice
    }
}
