//! Skills that come from no registry.

use std::path::{Path, PathBuf};

use skillpkg_format::lock::{LockedSkill, Source};
use skillpkg_format::skill::Skill;
use skillpkg_format::tarball::Contents;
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

    /// Puts the locked files of a path or git skill at `staged`.
    pub(crate) fn stage_source(&self, locked: &LockedSkill, staged: &Path) -> Result<Contents> {
        let name = &locked.name;
        let Source::Path { path, files } = &locked.source else {
            return Err(error!(Invalid, "`{name}` comes from git, which this skillpkg cannot install"));
        };
        let skill = self.read_path_source(name, path)?;
        let Some(files) = files else {
            // The stage is one level deeper than the environment's folder, where this link will be.
            fs_err::os::unix::fs::symlink(Path::new("../..").join(path), staged)?;
            return Ok(Contents { files: Vec::new(), manifest: skill.manifest });
        };
        let contents = skill.copy_to(staged)?;
        if contents.hash() != *files {
            return Err(error!(Untrusted, "the files of `{name}` in `{path}` have changed since they were locked")
                .hint(format!(
                    "restore them, or lock them as they are with `skillpkg update {name}{}`",
                    self.env.option()
                )));
        }
        Ok(contents)
    }
}
