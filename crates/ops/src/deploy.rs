//! A project's environment, as the runtime's source of skills. It needs no cache, key, registry or write access.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use skillpkg_format::installed::{Installed, InstalledSkill, Layout};
use skillpkg_format::lock::{self, LockedSkill, Route, Source as Origin};
use skillpkg_format::skill::{Interface, Manifest};
use skillpkg_format::{Name, Result, Silent, error};
use skillpkg_project::{Environment, Project};
use skillpkg_runtime::routing::HaltFile;
use skillpkg_runtime::worker::Sandbox;
use skillpkg_runtime::{Deployed, Deployment, Source, Stamp};

use crate::python;

pub struct InstalledEnvironment {
    layout: Layout,
    env: Name,
    /// The files whose change means that there is something new to load.
    watched: [PathBuf; 3],
    /// What relative paths in arguments are relative to.
    working_folder: PathBuf,
    only: Option<Name>,
}

impl InstalledEnvironment {
    pub fn new(project: &Project, env: &Environment, working_folder: PathBuf) -> Result<Self> {
        project.require_existing()?;
        let watched = [project.layout.state(&env.name), project.settings_path(), project.layout.halts(&env.name)];
        Ok(Self { layout: project.layout.clone(), env: env.name.clone(), watched, working_folder, only: None })
    }

    /// Loads just what a call of `name` can reach, if there is such a skill.
    #[must_use]
    pub fn for_calling(self, name: &str) -> Self {
        Self { only: name.parse().ok(), ..self }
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
        let onward = |name| {
            let dependencies = installed.skill(name).into_iter().flat_map(|it| it.locked.dependencies.keys());
            dependencies.chain(lock::route_of(&installed.routes, name).and_then(Route::target))
        };
        let is_known =
            |name: &&Name| installed.skill(name).is_some() || lock::route_of(&installed.routes, name).is_some();
        let reach = self.only.as_ref().filter(is_known).map(|name| lock::reach([name], onward));
        let skills =
            installed.skills.iter().filter(|it| reach.as_ref().is_none_or(|reach| reach.contains(&it.locked.name)));
        let deploy = |skill: &InstalledSkill| {
            let folder = self.layout.skill(&env.name, &skill.locked.name);
            let mut deployed = ungranted(&project, &env, &installed, skill, folder);
            deployed.grant = project.grant(&env, &skill.locked.name.base());
            if deployed.grant.sandbox == Some(false) {
                deployed.sandbox = Sandbox::Off;
            }
            Deployed { working_folder: self.working_folder.clone(), ..deployed }
        };
        Ok(Deployment {
            env: env.name.clone(),
            skills: skills.map(deploy).collect(),
            routes: installed.routes.clone(),
            halt_file: Some(HaltFile(self.layout.halts(&env.name))),
        })
    }
}

pub fn reach_of<'a>(installed: &'a Installed, name: &'a Name) -> BTreeSet<&'a Name> {
    lock::reach([name], |name| installed.skill(name).into_iter().flat_map(|it| it.locked.dependencies.keys()))
}

/// `skill` of `installed` as it runs from `folder`, with no grant and that folder as its working folder.
pub fn ungranted(
    project: &Project,
    env: &Environment,
    installed: &Installed,
    skill: &InstalledSkill,
    folder: PathBuf,
) -> Deployed {
    let sandbox = match project.wants_sandbox(env) {
        false => Sandbox::Off,
        true if env.is_dev() => Sandbox::WherePossible,
        true => Sandbox::Required,
    };
    let (folder, tree) = place_of(project, &skill.locked, folder);
    Deployed {
        installed: skill.clone(),
        description: describe(&folder, &tree).map_err(|it| it.hint(format!("run `skillpkg install{}`", env.option()))),
        grant: Default::default(),
        sandbox,
        venv: python::environment_of(&project.layout, env, installed, skill),
        working_folder: folder.clone(),
        folder,
    }
}

pub fn describe(folder: &Path, tree: &Path) -> Result<(Arc<Manifest>, Interface)> {
    let manifest = Manifest::read(folder, &Silent)?
        .ok_or_else(|| error!(NotFound, "this skill's files are missing").at(folder))?;
    let interface = manifest.interface(folder, tree)?;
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
