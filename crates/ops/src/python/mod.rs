//! The Python packages of skills: pinning them in the lock, and installing them into virtual environments.
//!
//! Packages that cannot be had never stop an install. The skill is installed without them, and says why when called.

mod uv;
mod venvs;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use skillpkg_format::installed::{InstalledSkill, Layout};
use skillpkg_format::lock::{Pins, PythonNeeds, PythonUser};
use skillpkg_format::skill::Manifest;
use skillpkg_format::{Error, Name, Observer, Result, error};
use skillpkg_project::{Environment, Plan, Session, Staged};
use skillpkg_registry::Home;
use skillpkg_runtime::Host;

use self::uv::Uv;
pub use self::venvs::{NewVenvs, remove_unused};

/// The virtual environment of `skill`, if it or its libraries need packages; an error with a hint if it is missing.
pub fn environment_of(layout: &Layout, env: &Environment, skill: &InstalledSkill) -> Result<Option<PathBuf>> {
    let Some(venv) = skill.venv.clone().transpose()? else { return Ok(None) };
    let folder = layout.venv(&venv);
    if !venvs::is_usable(&folder) {
        return Err(error!(NotFound, "the Python packages of `{}`, or their interpreter, are gone", skill.locked.name)
            .hint(format!("run `skillpkg install{}`", env.option())));
    }
    Ok(Some(folder))
}

/// A virtual environment in `scratch` with the packages of all `manifests`, if they need any.
pub fn temporary_environment(
    manifests: &[&Manifest],
    scratch: &Path,
    home: &Home,
    host: &Host,
    offline: bool,
    observer: &dyn Observer,
) -> Result<Option<PathBuf>> {
    let needs = PythonNeeds::joined(&manifests.iter().map(|manifest| PythonNeeds::of(manifest)).collect::<Vec<_>>());
    if needs.packages.is_empty() {
        return Ok(None);
    }
    let uv = Uv::new(home, host, offline, observer);
    let pins = uv.resolve(&needs, false)?;
    let folder = tempfile::Builder::new().prefix("python-").tempdir_in(scratch)?;
    uv.install(&pins, &uv.find_python(Some(&pins.python()))?, folder.path())?;
    Ok(Some(folder.keep()))
}

/// The Python side of one change to an environment.
pub struct Packages<'a> {
    uv: Uv<'a>,
    /// What this command has resolved, or failed to.
    resolved: BTreeMap<PythonNeeds, Result<Pins>>,
}

impl<'a> Packages<'a> {
    pub fn new(session: &Session<'a>, host: &'a Host) -> Self {
        let access = session.access();
        Self { uv: Uv::new(&access.home, host, access.offline, session.observer), resolved: BTreeMap::new() }
    }

    /// Pins what has no pins, and what the plan updates.
    pub fn pin(&mut self, plan: &mut Plan, observer: &dyn Observer) {
        let Some(updating) = &plan.repin else { return };
        let users = plan.lock.all_python_users();
        if users.is_empty() {
            return;
        }
        let old = plan.lock.clone();
        plan.lock.set_pins(|user| {
            let (kept, is_updating) = (old.pins_fit_for(user), !user.imports.is_disjoint(updating));
            if kept.is_some() && !is_updating {
                return kept.cloned();
            }
            let resolve = || self.uv.resolve(&user.needs, is_updating);
            match (self.resolved.entry(user.needs.clone()).or_insert_with(resolve), kept) {
                (Ok(pins), _) => Some(pins.clone()),
                (Err(fault), Some(kept)) => {
                    observer.warn(fault.clone().context(format!("`{}` keeps its Python packages", user.name)));
                    Some(kept.clone())
                }
                (Err(_), None) => None,
            }
        });
    }

    /// Warns of each skill that the lock has no pins for.
    pub fn warn_of_unpinned(&self, plan: &Plan, session: &Session) {
        for user in plan.lock.all_python_users().iter().filter(|user| plan.lock.pins_of(user).is_none()) {
            session.observer.warn(self.why_unpinned(user, &session.env));
        }
    }

    fn why_unpinned(&self, user: &PythonUser, env: &Environment) -> Error {
        let name = &user.name;
        let again = match env.from {
            Some(_) => format!("`skillpkg update {name}{}`", env.option()),
            None => format!("`skillpkg install{}`", env.option()),
        };
        match self.resolved.get(&user.needs) {
            Some(Err(fault)) => lacking(name, fault, &again),
            _ => error!(NotFound, "the lock pins no Python packages for `{name}`")
                .hint(format!("run {again}, and commit the lock")),
        }
    }

    /// Makes the virtual environments that the staged skills lack, and records which skill has which.
    pub fn install(&self, staged: &mut Staged, session: &Session) -> Result<NewVenvs> {
        let (lock, env) = (&staged.plan.lock, &session.env);
        let (mut new, mut by_pins, mut venvs) = (NewVenvs::default(), BTreeMap::new(), BTreeMap::new());
        for user in lock.python_users() {
            let venv = lock.pins_of(&user).ok_or_else(|| self.why_unpinned(&user, env)).and_then(|pins| {
                let made = by_pins.entry(pins).or_insert_with(|| new.ensure(&session.project.layout, pins, &self.uv));
                made.clone().map_err(|it| lacking(&user.name, &it, &format!("`skillpkg install{}`", env.option())))
            });
            venvs.insert(user.name, venv);
        }
        staged.record_venvs(venvs)?;
        Ok(new)
    }
}

/// `fault` as the reason why the skill `name` has no packages, with the command that tries `again`.
fn lacking(name: &Name, fault: &Error, again: &str) -> Error {
    let first = fault.hint.as_deref().unwrap_or("fix that");
    fault.clone().context(format!("`{name}` lacks its Python packages")).hint(format!("{first}; then run {again}"))
}
