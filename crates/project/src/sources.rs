//! Skills that come from no registry.

use std::path::PathBuf;

use skillpkg_format::lock::{LockedSkill, Source};
use skillpkg_format::skill::Skill;
use skillpkg_format::{Name, Result, Version, error};

use crate::Session;

/// The version of a skill whose manifest gives none, as on its first publish.
const UNVERSIONED: Version = Version::new(1, 0, 0);

impl Session<'_> {
    /// The skill in the folder at `path`, which is relative to the project.
    pub(crate) fn read_path_source(&self, name: &Name, path: &str) -> Result<Skill> {
        let root = fs_err::canonicalize(self.project.root())?;
        let folder: PathBuf = fs_err::canonicalize(root.join(path)).map_err(|_| {
            error!(NotFound, "`{name}` comes from `{path}`, which does not exist")
                .hint(format!("fix its `path`, or run `skillpkg remove {name}`"))
        })?;
        let tree = if folder.starts_with(&root) { &root } else { &folder };
        Skill::read(&folder, tree, Some(name), self.observer)
    }

    /// Locks the folder at `path`: live in dev, else by the hash of its files.
    pub(crate) fn pin_path(&self, name: &Name, path: &str) -> Result<LockedSkill> {
        let skill = self.read_path_source(name, path)?;
        let files = if self.env.is_dev() { None } else { Some(skill.contents()?.hash()) };
        Ok(LockedSkill {
            name: name.clone(),
            version: skill.manifest.version.unwrap_or(UNVERSIONED),
            source: Source::Path { path: path.into(), files },
            dependencies: skill.manifest.dependencies,
            direct: true,
            local: false,
        })
    }
}
