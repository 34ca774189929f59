//! One release on its way from a tarball to the stage: straight there, or by way of the shelf.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use skillpkg_format::installed::{InstalledSkill, LinkMode};
use skillpkg_format::lock::{LockedSkill, Source};
use skillpkg_format::log::Release;
use skillpkg_format::tarball::{self, Contents, FileRecord};
use skillpkg_format::{Digest, Kind, Name, Result};
use skillpkg_registry::client::Wanted;

use super::shelf::Shelf;
use super::stage::Stage;

/// What the record keeps of a skill's files.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Unpacked {
    pub kind: Kind,
    pub has_skill_md: bool,
    pub files: Vec<FileRecord>,
    #[serde(default)]
    pub env_keys: Vec<String>,
}

impl From<Contents> for Unpacked {
    fn from(contents: Contents) -> Self {
        let Contents { manifest, files } = contents;
        Self { kind: manifest.kind, has_skill_md: manifest.skill_md.is_some(), files, env_keys: manifest.env_keys }
    }
}

impl Unpacked {
    pub fn installed(self, locked: &LockedSkill, link_mode: LinkMode) -> (Name, InstalledSkill) {
        let Self { kind, has_skill_md, files, env_keys } = self;
        let skill = InstalledSkill {
            locked: locked.clone(),
            kind,
            has_skill_md,
            link_mode,
            yanked: None,
            deprecated: None,
            files,
            env_keys,
            venv: None,
        };
        (locked.name.clone(), skill)
    }
}

/// A missing skill that comes from a registry.
pub struct Download<'a> {
    pub skill: &'a LockedSkill,
    registry: Digest,
    digest: Digest,
    /// Its files, if the shelf had them already. They are then linked.
    shelved: Option<Unpacked>,
    folder: OnceLock<Result<PathBuf>>,
    contents: OnceLock<Contents>,
}

impl<'a> Download<'a> {
    /// `None` for a skill from a folder or from git.
    pub fn of(skill: &'a LockedSkill) -> Option<Self> {
        let Source::Registry { id: registry, digest, .. } = skill.source else { return None };
        Some(Self { skill, registry, digest, shelved: None, folder: OnceLock::new(), contents: OnceLock::new() })
    }

    pub fn is_needed_from(&self, registry: Digest) -> bool {
        self.registry == registry && self.shelved.is_none()
    }

    pub fn wanted(&self) -> Wanted {
        Wanted { name: self.skill.name.clone(), digest: self.digest }
    }
}

pub struct Destination<'a> {
    pub stage: &'a Stage,
    /// Present if `mode` links.
    pub shelf: Option<Shelf>,
    pub mode: LinkMode,
}

impl Destination<'_> {
    pub fn link_if_shelved(&self, download: &mut Download) -> Result<()> {
        let Some(shelf) = &self.shelf else { return Ok(()) };
        download.shelved = shelf.find(download.skill);
        download.shelved.iter().try_for_each(|files| self.link(shelf, download.skill, files))
    }

    fn link(&self, shelf: &Shelf, skill: &LockedSkill, files: &Unpacked) -> Result<()> {
        shelf.link(skill, files, self.mode, &self.stage.skill(&skill.name))
    }

    /// The empty folder for its files, made by whoever asks first.
    pub fn folder<'d>(&self, Download { skill, folder, .. }: &'d Download) -> Result<&'d Path> {
        let make = || {
            let path = self.shelf.as_ref().map_or_else(|| Ok(self.stage.skill(&skill.name)), |it| it.draft(skill))?;
            fs_err::create_dir(&path)?;
            Ok(path)
        };
        folder.get_or_init(make).as_deref().map_err(Clone::clone)
    }

    pub fn unpack(&self, download: &Download, tarball: &mut dyn Read) -> Result<()> {
        let unpacked = self.folder(download).and_then(|folder| tarball::unpack_into(tarball, folder));
        let contents = unpacked.map_err(|error| error.context(format!("`{}`", download.skill.name)))?;
        download.contents.get_or_init(|| contents);
        Ok(())
    }

    /// Checks what was unpacked against its signed `release`. Only then may it go on the shelf.
    pub fn finish(&self, Download { skill, shelved, contents, .. }: Download, release: &Release) -> Result<Unpacked> {
        if let Some(shelved) = shelved {
            return Ok(shelved);
        }
        let contents = contents.into_inner().expect("a finished download has handed over every tarball");
        contents.check_release(&skill.name.base(), release)?;
        let unpacked = Unpacked::from(contents);
        if let Some(shelf) = &self.shelf {
            shelf.keep(skill, &unpacked)?;
            self.link(shelf, skill, &unpacked)?;
        }
        Ok(unpacked)
    }
}
