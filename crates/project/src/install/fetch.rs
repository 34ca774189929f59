//! Fills the stage with the skills that are missing, and checks the whole lock against the signed logs.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::OnceLock;

use rayon::prelude::*;
use skillpkg_format::installed::{Installed, InstalledSkill, LinkMode};
use skillpkg_format::lock::{Lock, LockedRegistry, LockedSkill, Source};
use skillpkg_format::tarball::{self, Contents, FileRecord};
use skillpkg_format::{Digest, ErrorKind, Kind, Name, Result};
use skillpkg_registry::client::Wanted;

use super::InstallOptions;
use super::shelf::Shelf;
use super::stage::Stage;
use crate::Session;
use crate::registries::Confirmed;

pub struct Fetched {
    pub skills: BTreeMap<Name, InstalledSkill>,
    /// For each skill of the lock in turn, what its registry says.
    pub confirmed: Vec<Option<Confirmed>>,
}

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
    fn installed(self, locked: &LockedSkill, link_mode: LinkMode) -> (Name, InstalledSkill) {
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
struct Download<'a> {
    skill: &'a LockedSkill,
    registry: Digest,
    digest: Digest,
    /// Its files, if the shelf had them already. They are then linked.
    shelved: Option<Unpacked>,
    contents: OnceLock<Contents>,
}

impl Session<'_> {
    /// Whether `record` has confirmed these very skills against logs that have not moved since.
    pub(super) fn is_still_confirmed(&mut self, lock: &Lock, record: &Installed) -> Result<bool> {
        let is_same_lock = record.skills.iter().map(|skill| &skill.locked).eq(&lock.skills)
            && record.confirmed.iter().map(|(registry, _)| registry).eq(&lock.registries);
        self.registries.hold_to(lock);
        let observer = self.observer;
        for (registry, known) in record.confirmed.iter().filter(|_| is_same_lock) {
            if !self.client(&registry.name)?.is_unchanged(&lock.names_from(registry.id), *known, observer)? {
                return Ok(false);
            }
        }
        Ok(is_same_lock)
    }

    /// The logs against which [`Self::fetch`] has confirmed `lock`.
    pub(super) fn fingerprints(&mut self, lock: &Lock) -> Vec<(LockedRegistry, Digest)> {
        let of = |registry: &LockedRegistry| {
            Some((registry.clone(), self.client(&registry.name).ok()?.fingerprint(&lock.names_from(registry.id))?))
        };
        lock.registries.iter().filter_map(of).collect()
    }

    pub(super) fn fetch(
        &mut self,
        lock: &Lock,
        missing: &[&LockedSkill],
        options: InstallOptions,
        stage: &mut Stage,
    ) -> Result<Fetched> {
        if !missing.is_empty() {
            stage.make()?;
        }
        let (stage, observer, mode) = (&*stage, self.observer, options.link_mode.unwrap_or_default());
        observer.begin("Installing", missing.len());
        let (mut skills, mut downloads, mut sources) = (BTreeMap::new(), Vec::new(), Vec::new());
        for &skill in missing {
            if let Source::Registry { id, digest, .. } = skill.source {
                downloads.push(Download { skill, registry: id, digest, shelved: None, contents: OnceLock::new() });
            } else {
                sources.push((skill, stage.skill(&skill.name)));
            }
        }
        if !sources.is_empty() {
            for ((skill, _), contents) in sources.iter().zip(self.stage_sources(&sources)?) {
                skills.extend([Unpacked::from(contents).installed(skill, LinkMode::Copy)]);
                observer.step();
            }
        }
        let shelf =
            (mode != LinkMode::Copy && !downloads.is_empty()).then(|| Shelf::open(&self.access().home, options.force));
        let shelf = shelf.transpose()?;
        let link = |shelf: &Shelf, skill: &LockedSkill, files: &Unpacked| {
            shelf.link(skill, files, mode, &stage.skill(&skill.name))
        };
        if let Some(shelf) = &shelf {
            // Links into one folder are made one at a time, so they are spread among the looks.
            downloads.par_iter_mut().try_for_each(|Download { skill, shelved, .. }| {
                *shelved = shelf.find(skill);
                shelved.iter().try_for_each(|files| link(shelf, skill, files))
            })?;
        }

        self.registries.hold_to(lock);
        let mut failure = None;
        for registry in lock.registries.iter().filter(|registry| lock.registry(registry.id) == Some(registry)) {
            let check = lock.names_from(registry.id);
            let needed: Vec<_> =
                downloads.iter().filter(|it| it.registry == registry.id && it.shelved.is_none()).collect();
            let wanted: Vec<_> =
                needed.iter().map(|it| Wanted { name: it.skill.name.clone(), digest: it.digest }).collect();
            let unpack = |index: usize, tarball: &mut dyn Read| {
                let Download { skill, contents, .. } = needed[index];
                let folder = shelf.as_ref().map_or_else(|| Ok(stage.skill(&skill.name)), |shelf| shelf.draft(skill))?;
                let unpacked =
                    tarball::unpack(tarball, &folder).map_err(|error| error.context(format!("`{}`", skill.name)))?;
                contents.get_or_init(|| unpacked);
                Ok(())
            };
            if !check.is_empty() {
                let client = self.client(&registry.name)?;
                if let Err(error) = client.download(&check, &wanted, &unpack, observer) {
                    if check.iter().any(|name| client.log(name).is_none()) {
                        return Err(error);
                    }
                    let outage = self.outage.clone().filter(|_| error.kind == ErrorKind::NotFound);
                    failure = Some((registry.id, outage.unwrap_or(error)));
                    break;
                }
            }
        }
        if let Some((id, error)) = failure {
            // A lock that the signed logs contradict is the cause; the tarball that is not there only follows from it.
            let from_there = lock.skills.iter().filter(|skill| skill.source.registry() == Some(id));
            return Err(from_there
                .filter_map(|skill| self.registries.confirm(lock, skill).err())
                .next()
                .unwrap_or(error));
        }

        let confirmed =
            lock.skills.iter().map(|skill| self.registries.confirm(lock, skill)).collect::<Result<Vec<_>>>()?;
        let finish = |Download { skill, shelved, contents, .. }: Download| {
            let unpacked = match (shelved, contents.into_inner()) {
                (Some(shelved), _) => shelved,
                (None, contents) => {
                    let contents = contents.expect("a finished download has handed over every tarball");
                    let index = lock.skills.partition_point(|other| other.name < skill.name);
                    let release = &confirmed[index].as_ref().expect("a registry skill is confirmed").published.release;
                    contents.check_release(&skill.name.base(), release)?;
                    let unpacked = Unpacked::from(contents);
                    if let Some(shelf) = &shelf {
                        shelf.keep(skill, &unpacked)?;
                        link(shelf, skill, &unpacked)?;
                    }
                    unpacked
                }
            };
            Ok(unpacked.installed(skill, mode))
        };
        skills.extend(match shelf {
            Some(_) => downloads.into_par_iter().map(finish).collect::<Result<Vec<_>>>()?,
            None => downloads.into_iter().map(finish).collect::<Result<_>>()?,
        });
        Ok(Fetched { skills, confirmed })
    }
}
