//! One command's turn in one environment of a project.

use std::fs::TryLockError;
use std::path::Path;

use skillpkg_format::installed::{Installed, Layout, UserFolders};
use skillpkg_format::lock::Lock;
use skillpkg_format::{Error, Name, Observer, Result, error};
use skillpkg_registry::client::{Access, Client};

use crate::install::Commit;
use crate::install::places::Reach;
use crate::registries::Registries;
use crate::sources::Memo;
use crate::{Environment, Project, RegistryChoice, install, links};

pub struct Session<'a> {
    pub project: Project,
    pub env: Environment,
    pub observer: &'a dyn Observer,
    /// The environment that `SKILLPKG_ENV` names, which agents then see.
    pub ambient_env: Option<Name>,
    /// Present in the global project, which delivers to the user's own folders.
    pub(crate) user: Option<UserFolders>,
    pub(crate) registries: Registries,
    /// What this command has read of path and git sources.
    pub(crate) memo: Memo,
    pub(crate) inventory: Option<install::Taking>,
    /// The command asks what is newest, so the cache cannot stand in for a registry that is down.
    pub(crate) needs_fresh_logs: bool,
    /// Why the cache stands in for a registry, if it does.
    pub(crate) outage: Option<Error>,
    /// The environment whose interrupted rollback this command has just finished.
    pub(crate) rolled_back: Option<Name>,
    /// The project's folder, locked: the system frees it however the process ends, and it leaves no file.
    _turn: fs_err::File,
}

impl<'a> Session<'a> {
    /// Waits for the project's other commands, and finishes what an interrupted one left.
    /// With a `user`, `root` is their global project.
    pub fn open(
        user: Option<UserFolders>,
        root: &Path,
        env: Option<&Name>,
        choice: RegistryChoice,
        observer: &'a dyn Observer,
    ) -> Result<Self> {
        if !root.is_dir() {
            return Err(error!(NotFound, "there is no folder `{}`", root.display()).hint("make it, or fix `--project`"));
        }
        let turn = fs_err::File::open(root)?;
        if let Err(TryLockError::WouldBlock) = turn.file().try_lock() {
            observer.note("waiting for another skillpkg command in this project");
            turn.file().lock()?;
        }
        let reach = Reach { root: root.to_owned(), anywhere: user.is_some() };
        let layout = Layout { project: root.to_owned() };
        links::refuse_in(&layout)?;
        let rolled_back = Commit { layout: &layout, reach: &reach, observer }.recover()?;
        let project = Project::read(root)?;
        let env = project.environment(env)?;
        Ok(Self {
            project,
            env,
            observer,
            ambient_env: None,
            user,
            registries: Registries::new(choice),
            memo: Memo::default(),
            inventory: None,
            needs_fresh_logs: false,
            outage: None,
            rolled_back,
            _turn: turn,
        })
    }

    /// Ends the session of a process that is about to exit. The system takes the logs back sooner than they are freed.
    pub fn end_with_process(self) {
        std::mem::forget(self.registries);
    }

    /// The user's folders, and whether the command is offline.
    pub fn access(&self) -> &Access {
        &self.registries.choice.access
    }

    pub fn lock(&self) -> Result<Option<Lock>> {
        self.project.lock(&self.env.name)
    }

    /// The lock, which must exist.
    pub fn existing_lock(&self) -> Result<Lock> {
        self.project.require_existing()?;
        self.lock()?.ok_or_else(|| {
            error!(NotFound, "`{}` has no lock", self.env.name).hint(match self.env.from {
                Some(_) => format!("run `skillpkg promote {}`, and commit the lock", self.env.name),
                None => format!("run `skillpkg install{}`, and commit the lock", self.env.option()),
            })
        })
    }

    /// What is installed. An unreadable record counts as none: installing adopts the folders that match.
    pub fn installed(&self) -> Option<Installed> {
        Installed::read(&self.project.layout.state(&self.env.name)).ok().flatten()
    }

    pub(crate) fn reach(&self) -> Reach {
        Reach { root: self.project.root().to_owned(), anywhere: self.user.is_some() }
    }

    pub(crate) fn client(&mut self, registry: &Name) -> Result<&mut Client> {
        self.registries.open(registry, &self.project, &self.env)
    }
}
