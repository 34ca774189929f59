//! What an environment's lock holds, and whether each skill is ready to use.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use skillpkg_format::installed::Installed;
use skillpkg_format::lock::LockedSkill;
use skillpkg_format::log::Deprecation;
use skillpkg_format::{Kind, Name, Result, Version};

use crate::Session;

#[derive(Serialize)]
pub struct Listed {
    pub name: Name,
    pub version: Version,
    #[serde(serialize_with = "lossily")]
    pub path: PathBuf,
    pub status: Status,
    /// With `dependency_missing`: what is missing, and how to get it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// Absent until it is installed.
    pub kind: Option<Kind>,
    pub direct: bool,
    /// A second version, which a route tries beside the first.
    pub canary: bool,
    pub yanked: bool,
    pub deprecated: Option<Deprecation>,
    #[serde(skip)]
    pub locked: LockedSkill,
}

/// JSON has no way to hold a folder's name that is not UTF-8.
fn lossily<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ready,
    /// Its interpreter, packages or secrets are missing.
    DependencyMissing,
    /// The lock names it, but its folder is absent or holds another release.
    NotInstalled,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Session<'_> {
    /// The skills of `env`, sorted by name.
    pub fn list(&self, env: &Name) -> Result<Vec<Listed>> {
        self.project.require_existing()?;
        let record = Installed::read(&self.project.layout.state(env)).ok().flatten();
        let listed = |locked: LockedSkill| {
            let path = self.project.layout.skill(env, &locked.name);
            let installed = record.as_ref().and_then(|record| record.skill(&locked.name));
            let installed = installed.filter(|it| it.locked.is_same_release(&locked) && path.exists());
            Listed {
                name: locked.name.base(),
                canary: locked.name.is_canary(),
                version: locked.version.clone(),
                path,
                status: if installed.is_some() { Status::Ready } else { Status::NotInstalled },
                hint: None,
                kind: installed.map(|it| it.kind),
                direct: locked.direct,
                yanked: installed.is_some_and(|it| it.yanked.is_some()),
                deprecated: installed.and_then(|it| it.deprecated.clone()),
                locked,
            }
        };
        Ok(self.project.lock(env)?.unwrap_or_default().skills.into_iter().map(listed).collect())
    }
}
