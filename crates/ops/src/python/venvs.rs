//! A project's virtual environments. Each appears and disappears in one rename, and never changes in between.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use skillpkg_format::installed::{Installed, Layout, Venv};
use skillpkg_format::lock::{Lock, Pins};
use skillpkg_format::{Digest, Result, disk};
use skillpkg_project::{Project, refuse_link};

use super::uv::Uv;

pub fn is_usable(folder: &Path) -> bool {
    folder.join("bin/python").exists()
}

/// What a change has added. Dropping it takes that away again.
#[derive(Default)]
pub struct NewVenvs {
    folders: Vec<PathBuf>,
    parent: Option<PathBuf>,
}

impl NewVenvs {
    pub(super) fn ensure(&mut self, layout: &Layout, pins: &Pins, uv: &Uv) -> Result<Venv> {
        let python = uv.find_python(Some(&pins.python()))?;
        let interpreter = Digest::of(fs_err::canonicalize(&python)?.as_os_str().as_encoded_bytes());
        let venv = Venv { pins: pins.digest(), interpreter };
        let (parent, folder) = (layout.toolchains(), layout.venv(&venv));
        refuse_link(&parent)?;
        refuse_link(&folder)?;
        if !is_usable(&folder) {
            if !parent.exists() {
                fs_err::create_dir_all(&parent)?;
                self.parent = Some(parent.clone());
            }
            let draft = draft_in(&parent)?;
            let made = draft.path().join("new");
            uv.install(pins, &python, &made)?;
            disk::if_found(fs_err::rename(&folder, draft.path().join("old")))?;
            fs_err::rename(made, &folder)?;
            self.folders.push(folder);
        }
        Ok(venv)
    }

    /// Returns whether there are any.
    pub fn keep(mut self) -> bool {
        !std::mem::take(&mut self.folders).is_empty()
    }
}

impl Drop for NewVenvs {
    fn drop(&mut self) {
        // What stays by a failure is removed with the unused ones.
        self.folders.iter().for_each(|folder| drop(remove(folder)));
        self.parent.iter().for_each(|parent| drop(fs_err::remove_dir(parent)));
    }
}

fn draft_in(parent: &Path) -> Result<tempfile::TempDir> {
    Ok(tempfile::Builder::new().prefix(&format!("{}draft", Venv::PREFIX)).tempdir_in(parent)?)
}

fn remove(folder: &Path) -> Result<()> {
    let aside = draft_in(folder.parent().expect("a virtual environment is in a folder"))?;
    fs_err::rename(folder, aside.path().join("old"))?;
    Ok(aside.close()?)
}

/// Removes those that no environment runs with or would roll back to, and the drafts of commands that were stopped.
pub fn remove_unused(project: &Project) -> Result<()> {
    let layout = &project.layout;
    let entries = disk::if_found(fs_err::read_dir(layout.toolchains()))?.into_iter().flatten().flatten();
    let mut unused: BTreeSet<_> =
        entries.filter_map(|it| it.file_name().into_string().ok()).filter(|it| it.starts_with(Venv::PREFIX)).collect();
    if unused.is_empty() {
        return Ok(());
    }
    refuse_link(&layout.toolchains())?;
    for env in project.environment_names() {
        let skills = Installed::read(&layout.state(&env))?.into_iter().flat_map(|installed| installed.skills);
        for venv in skills.filter_map(|skill| skill.venv?.ok()) {
            unused.remove(&venv.folder_name());
        }
        for pins in Lock::read(&layout.previous_lock(&env)).ok().flatten().iter().flat_map(|lock| &lock.python) {
            let prefix = Venv::prefix_of(pins.digest());
            unused.retain(|name| !name.starts_with(&prefix));
        }
    }
    unused.iter().try_for_each(|name| remove(&layout.toolchains().join(name)))
}
