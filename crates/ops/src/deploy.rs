//! A project's environment, as the runtime's source of skills. It needs no cache, key, registry or write access.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use skillpkg_format::installed::{Installed, InstalledSkill, Layout};
use skillpkg_format::lock::{self, LockedSkill, Source as Origin};
use skillpkg_format::skill::{Interface, Manifest};
use skillpkg_format::{Name, Result, Silent, error};
use skillpkg_project::{Environment, Project};
use skillpkg_runtime::routing::HaltFile;
use skillpkg_runtime::worker::Sandbox;
use skillpkg_runtime::{Deployed, Deployment, Source, Stamp};

use crate::python;

/// Fewer skills are read before a pool of threads would pay for its start and its memory.
const WORTH_THREADS: usize = 200;

pub struct InstalledEnvironment {
    layout: Layout,
    env: Name,
    /// The files whose change means that there is something new to load.
    watched: [PathBuf; 3],
    /// What relative paths in arguments are relative to.
    working_folder: PathBuf,
    extent: Extent,
}

/// Which skills to load. Each comes with all that a call of it can reach.
enum Extent {
    All,
    Some(BTreeSet<Name>),
    /// All if there is no such skill, so that a close name can be suggested.
    Called(Name),
}

impl InstalledEnvironment {
    pub fn new(project: &Project, env: &Environment, working_folder: PathBuf) -> Result<Self> {
        project.require_existing()?;
        let watched = [project.layout.state(&env.name), project.settings_path(), project.layout.halts(&env.name)];
        Ok(Self { layout: project.layout.clone(), env: env.name.clone(), watched, working_folder, extent: Extent::All })
    }

    /// Loads just what a call of `name` can reach, if there is such a skill.
    #[must_use]
    pub fn for_calling(self, name: &str) -> Self {
        Self { extent: name.parse().map_or(Extent::All, Extent::Called), ..self }
    }

    /// Loads just what calls of `names` can reach. The status of a route from any other skill then says nothing.
    #[must_use]
    pub fn narrowed_to(self, names: impl IntoIterator<Item = Name>) -> Self {
        Self { extent: Extent::Some(names.into_iter().collect()), ..self }
    }
}

impl Source for InstalledEnvironment {
    fn stamp(&self) -> Stamp {
        let stamp =
            |it: std::fs::Metadata| [it.ino().into(), it.size().into(), it.mtime().into(), it.mtime_nsec().into()];
        self.watched.iter().flat_map(|path| fs_err::metadata(path).map_or([0; 4], stamp)).collect()
    }

    fn is_changing(&self) -> bool {
        skillpkg_project::is_committing(&self.layout)
    }

    fn load(&self) -> Result<Deployment> {
        let project = Project::read(&self.layout.project)?;
        project.require_existing()?;
        let env = project.environment(Some(&self.env))?;
        let installed = Installed::read(&self.layout.state(&env.name))?.ok_or_else(|| {
            error!(NotFound, "nothing is installed in `{}`", env.name)
                .hint(format!("run `skillpkg install{}`", env.option()))
        })?;
        let routes: BTreeMap<_, _> = installed.routes.iter().map(|route| (&route.from, route)).collect();
        let onward = |name| {
            let dependencies = installed.skill(name).into_iter().flat_map(|it| it.locked.dependencies.keys());
            dependencies.chain(routes.get(name).and_then(|route| route.target()))
        };
        let reached = |names: BTreeSet<&Name>| Vec::from_iter(names.into_iter().filter_map(|it| installed.skill(it)));
        let skills = match &self.extent {
            Extent::Some(names) => reached(lock::reach(names, onward)),
            Extent::Called(name) if installed.skill(name).is_some() || routes.contains_key(name) => {
                reached(lock::reach([name], onward))
            }
            Extent::All | Extent::Called(_) => installed.skills.iter().collect(),
        };
        let deploy = |skill: &InstalledSkill| {
            let folder = self.layout.skill(&env.name, &skill.locked.name);
            Deployed { working_folder: self.working_folder.clone(), ..granted(&project, &env, skill, folder) }
        };
        let skills = match skills.len() {
            ..WORTH_THREADS => skills.into_iter().map(deploy).collect(),
            _ => skills.into_par_iter().map(deploy).collect(),
        };
        let is_off = |name: &&Name| project.grant(&env, name).enabled == Some(false);
        Ok(Deployment {
            env: env.name.clone(),
            skills,
            routes: installed.routes.clone(),
            switched_off: routes.keys().copied().filter(is_off).cloned().collect(),
            halt_file: Some(HaltFile(self.layout.halts(&env.name))),
        })
    }
}

pub fn reach_of<'a>(installed: &'a Installed, name: &'a Name) -> BTreeSet<&'a Name> {
    lock::reach([name], |name| installed.skill(name).into_iter().flat_map(|it| it.locked.dependencies.keys()))
}

/// As [`ungranted`], with what the project grants it.
pub fn granted(project: &Project, env: &Environment, skill: &InstalledSkill, folder: PathBuf) -> Deployed {
    let (deployed, grant) = (ungranted(project, env, skill, folder), project.grant(env, &skill.locked.name.base()));
    let sandbox = if grant.sandbox == Some(false) { Sandbox::Off } else { deployed.sandbox };
    Deployed { grant, sandbox, ..deployed }
}

/// `skill` as it runs from `folder`, with no grant and that folder as its working folder.
pub fn ungranted(project: &Project, env: &Environment, skill: &InstalledSkill, folder: PathBuf) -> Deployed {
    let sandbox = match project.wants_sandbox(env) {
        false => Sandbox::Off,
        true if env.is_dev() => Sandbox::WherePossible,
        true => Sandbox::Required,
    };
    let (folder, tree) = place_of(project, &skill.locked, folder);
    let mut schema_files = Vec::new();
    let description = describe_noting(&folder, &tree, &mut schema_files).map_err(|fault| {
        match skill.locked.source.files().is_none() && folder.exists() {
            true => fault.hint("correct the skill's files: its folder is live, so that needs no install"),
            false => fault.hint(format!("run `skillpkg install{}`", env.option())),
        }
    });
    Deployed {
        installed: skill.clone(),
        description,
        schema_files,
        grant: Default::default(),
        sandbox,
        venv: python::environment_of(&project.layout, env, skill),
        working_folder: folder.clone(),
        folder,
    }
}

pub fn describe(folder: &Path, tree: &Path) -> Result<(Arc<Manifest>, Interface)> {
    describe_noting(folder, tree, &mut Vec::new())
}

fn describe_noting(folder: &Path, tree: &Path, schema_files: &mut Vec<PathBuf>) -> Result<(Arc<Manifest>, Interface)> {
    let manifest = Manifest::read(folder, &Silent)?
        .ok_or_else(|| error!(NotFound, "this skill's files are missing").at(folder))?;
    let interface = manifest.interface_noting(folder, tree, schema_files)?;
    Ok((Arc::new(manifest), interface))
}

/// The real folder of a skill whose files are at `folder`, and the tree that its schemas may reach.
fn place_of(project: &Project, skill: &LockedSkill, folder: PathBuf) -> (PathBuf, PathBuf) {
    match &skill.source {
        // A live folder's schemas may lie anywhere in the project.
        Origin::Path { path, files: None } => {
            let real = |path: &Path| fs_err::canonicalize(path).unwrap_or_else(|_| path.to_owned());
            let (folder, root) = (real(&project.root().join(path)), real(project.root()));
            let tree = if folder.starts_with(&root) { root } else { folder.clone() };
            (folder, tree)
        }
        _ => (folder.clone(), folder),
    }
}

pub fn describe_locked(project: &Project, skill: &LockedSkill, folder: PathBuf) -> Result<(Arc<Manifest>, Interface)> {
    let (folder, tree) = place_of(project, skill, folder);
    describe(&folder, &tree)
}
