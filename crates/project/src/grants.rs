//! Reading and writing the grants in `skillpkg.toml`.

use std::path::{Path, PathBuf};

use skillpkg_format::disk::{self, Durability};
use skillpkg_format::grant::Grant;
use skillpkg_format::{Name, Result};

use crate::edit::Editor;
use crate::{Environment, Project, Scope, Session, links, settings};

impl Project {
    fn written_grant(&self, env: Option<&Environment>, name: &Name) -> Grant {
        let own = env.and_then(|env| env.settings.grants.get(name)).cloned().unwrap_or_default();
        own.over(self.settings.grants.get(name).cloned().unwrap_or_default())
    }

    /// What `name` is given in `env`, with absolute paths.
    pub fn grant(&self, env: &Environment, name: &Name) -> Grant {
        let mut grant = self.written_grant(Some(env), name);
        for path in grant.read.iter_mut().chain(&mut grant.write).flatten() {
            *path = self.root().join(settings::with_slashes(&path.to_string_lossy()));
        }
        grant
    }

    pub fn wants_sandbox(&self, env: &Environment) -> bool {
        env.settings.sandbox.or(self.settings.sandbox).unwrap_or(true)
    }

    /// An existing `path` as the settings spell it: relative if it is inside the project.
    pub fn path_for_settings(&self, path: &Path) -> Result<PathBuf> {
        let (path, root) = (fs_err::canonicalize(path)?, fs_err::canonicalize(self.root())?);
        Ok(match path.strip_prefix(root) {
            Ok(inside) if inside.as_os_str().is_empty() => ".".into(),
            Ok(inside) => inside.into(),
            Err(_) => path,
        })
    }
}

impl Session<'_> {
    /// The table that `scope` edits: an environment's own, where it has one, would hide a change to the project's.
    fn grants_table(&self, name: &Name, scope: Scope) -> Option<&Environment> {
        (scope == Scope::Environment || self.env.settings.grants.contains_key(name)).then_some(&self.env)
    }

    pub fn grant_to_edit(&self, name: &Name, scope: Scope) -> Grant {
        self.project.written_grant(self.grants_table(name, scope), name)
    }

    /// Writes a skill's grant, or with `None` leaves it no grant in this environment, or in the whole project.
    pub fn write_grant(&self, name: &Name, grant: Option<&Grant>, scope: Scope) -> Result<()> {
        self.project.require_existing()?;
        let mut editor = Editor::new(&self.project)?;
        let table = self.grants_table(name, scope).map(|env| &env.name);
        match (grant, scope) {
            (Some(grant), _) => editor.set_grant(table, name, grant),
            (None, Scope::Environment) if self.project.settings.grants.contains_key(name) => {
                editor.set_grant(table, name, &Grant::nothing())
            }
            (None, Scope::Environment) => editor.remove_grant(table, name),
            (None, Scope::Project) => {
                editor.remove_grant(None, name);
                let own = self.project.settings.env.iter().filter(|(_, env)| env.grants.contains_key(name));
                own.for_each(|(env, _)| editor.remove_grant(Some(env), name));
            }
        }
        let path = self.project.settings_path();
        links::refuse_link(&path)?;
        disk::replace(&path, editor.text().as_bytes(), Durability::Flushed)
    }
}
