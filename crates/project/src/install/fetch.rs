//! Fills the stage with the skills that are missing, and checks the whole lock against the signed logs.

use std::collections::BTreeMap;
use std::io::Read;

use rayon::prelude::*;
use skillpkg_format::installed::{Installed, InstalledSkill, LinkMode};
use skillpkg_format::lock::{Lock, LockedRegistry, LockedSkill};
use skillpkg_format::{Digest, ErrorKind, Name, Result};

use super::InstallOptions;
use super::shelf::Shelf;
use super::stage::Stage;
use super::unpack::{Destination, Download, Unpacked};
use crate::registries::Confirmed;
use crate::{Plan, Session};

/// From this many downloads on, a thread makes their folders while the registry answers.
const WORTH_PREPARING: usize = 8;

pub struct Fetched {
    pub skills: BTreeMap<Name, InstalledSkill>,
    /// For each skill of the lock in turn, what its registry says.
    pub confirmed: Vec<Option<Confirmed>>,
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
        plan: &Plan,
        missing: &[&LockedSkill],
        options: InstallOptions,
        stage: &mut Stage,
    ) -> Result<Fetched> {
        let lock = &plan.lock;
        if !missing.is_empty() {
            stage.make()?;
        }
        let (observer, mode) = (self.observer, options.link_mode.unwrap_or_default());
        observer.begin("Installing", missing.len());
        let (mut skills, mut downloads, mut sources) = (BTreeMap::new(), Vec::new(), Vec::new());
        for &skill in missing {
            match Download::of(skill) {
                Some(download) => downloads.push(download),
                None => sources.push((skill, stage.skill(&skill.name))),
            }
        }
        if !sources.is_empty() {
            for ((skill, _), contents) in sources.iter().zip(self.stage_sources(&sources, plan.is_rollback)?) {
                skills.extend([Unpacked::from(contents).installed(skill, LinkMode::Copy)]);
                observer.step();
            }
        }
        let shelf =
            (mode != LinkMode::Copy && !downloads.is_empty()).then(|| Shelf::open(&self.access().home, options.force));
        let destination = Destination { stage, shelf: shelf.transpose()?, mode };
        if destination.shelf.is_some() {
            // Links into one folder are made one at a time, so they are spread among the looks.
            downloads.par_iter_mut().try_for_each(|download| destination.link_if_shelved(download))?;
        }

        self.registries.hold_to(lock);
        for registry in lock.registries.iter().filter(|registry| lock.registry(registry.id) == Some(registry)) {
            let needed: Vec<_> = downloads.iter().filter(|it| it.is_needed_from(registry.id)).collect();
            self.download(lock, registry, &needed, &destination)?;
        }
        let confirmed =
            lock.skills.iter().map(|skill| self.registries.confirm(lock, skill)).collect::<Result<Vec<_>>>()?;
        let finish = |download: Download| {
            let skill = download.skill;
            let index = lock.skills.partition_point(|other| other.name < skill.name);
            let release = &confirmed[index].as_ref().expect("a registry skill is confirmed").published.release;
            Ok(destination.finish(download, release)?.installed(skill, mode))
        };
        skills.extend(match destination.shelf {
            Some(_) => downloads.into_par_iter().map(finish).collect::<Result<Vec<_>>>()?,
            None => downloads.into_iter().map(finish).collect::<Result<_>>()?,
        });
        Ok(Fetched { skills, confirmed })
    }

    /// Unpacks `needed`, and brings up to date the logs of all that `lock` has from `registry`.
    fn download(
        &mut self,
        lock: &Lock,
        registry: &LockedRegistry,
        needed: &[&Download],
        destination: &Destination,
    ) -> Result<()> {
        let (check, observer) = (lock.names_from(registry.id), self.observer);
        if check.is_empty() {
            return Ok(());
        }
        let wanted: Vec<_> = needed.iter().map(|download| download.wanted()).collect();
        let unpack = |index: usize, tarball: &mut dyn Read| destination.unpack(needed[index], tarball);
        let client = self.client(&registry.name)?;
        let outcome = std::thread::scope(|scope| {
            if needed.len() >= WORTH_PREPARING {
                scope.spawn(|| needed.iter().for_each(|download| _ = destination.folder(download)));
            }
            client.download(&check, &wanted, &unpack, observer)
        });
        let Err(error) = outcome else { return Ok(()) };
        if check.iter().any(|name| client.log(name).is_none()) {
            return Err(error);
        }
        // A lock that the signed logs contradict is the cause; the tarball that is not there only follows from it.
        for skill in lock.skills.iter().filter(|skill| skill.source.registry() == Some(registry.id)) {
            self.registries.confirm(lock, skill)?;
        }
        Err(self.outage.clone().filter(|_| error.kind == ErrorKind::NotFound).unwrap_or(error))
    }
}
