//! Which locked skills have something newer, or have been withdrawn.

use std::collections::BTreeMap;

use serde::Serialize;
use skillpkg_format::lock::{Lock, LockedSkill};
use skillpkg_format::log::{Deprecation, Yank};
use skillpkg_format::{Name, Range, Result};
use skillpkg_registry::client::Scope;

use crate::Session;
use crate::settings::Want;

#[derive(Serialize)]
pub struct Outdated {
    pub name: Name,
    pub current: String,
    /// The newest that the project's range and the locked dependents allow.
    pub wanted: String,
    pub latest: String,
    pub yanked: bool,
    pub deprecated: Option<Deprecation>,
}

/// What its registry says against a locked release, if anything.
pub struct Notice<'a> {
    pub skill: &'a LockedSkill,
    pub yanked: Option<Yank>,
    pub deprecated: Option<Deprecation>,
}

impl Session<'_> {
    /// Asks about each skill of `lock` that comes from a registry. One that cannot be reached is an error.
    pub fn notices<'a>(&mut self, lock: &'a Lock) -> Result<Vec<Notice<'a>>> {
        self.sync_lock(lock)?;
        let mut notices = Vec::new();
        for skill in &lock.skills {
            let confirmed = self.registries.confirm(lock, skill)?;
            notices.extend(confirmed.map(|it| Notice {
                skill,
                yanked: it.published.yanked,
                deprecated: it.deprecated,
            }));
        }
        Ok(notices)
    }

    /// Asks each registry of `lock` for the logs of its skills.
    pub(crate) fn sync_lock(&mut self, lock: &Lock) -> Result<()> {
        self.registries.hold_to(lock);
        let observer = self.observer;
        for registry in &lock.registries {
            let names = lock.names_from(registry.id);
            self.client(&registry.name)?.sync(&names, Scope::Named, observer)?;
        }
        Ok(())
    }

    /// The skills that are behind, yanked or deprecated.
    pub fn outdated(&mut self) -> Result<Vec<Outdated>> {
        let lock = self.existing_lock()?;
        self.sync_lock(&lock)?;
        let mut ranges = BTreeMap::<&Name, Vec<&Range>>::new();
        for (name, range) in lock.skills.iter().flat_map(|skill| &skill.dependencies) {
            ranges.entry(name).or_default().push(range);
        }
        let mut outdated = Vec::new();
        for skill in lock.skills.iter().filter(|skill| !skill.name.is_canary()) {
            let want = self.env.settings.skills.get(&skill.name).or(self.project.settings.skills.get(&skill.name));
            let mut ranges = ranges.remove(&skill.name).unwrap_or_default();
            if let Some(Want::Registry { range, .. }) = want {
                ranges.push(range);
            }
            let row = self.compare_with_newest(&lock, skill, &ranges)?;
            row.deprecated.iter().for_each(|flag| crate::warn_deprecated(skill, flag, &lock, &self.env, self.observer));
            if row.wanted != row.current || row.latest != row.current || row.yanked || row.deprecated.is_some() {
                outdated.push(row);
            }
        }
        Ok(outdated)
    }

    fn compare_with_newest(&self, lock: &Lock, skill: &LockedSkill, ranges: &[&Range]) -> Result<Outdated> {
        let (name, current) = (skill.name.clone(), skill.to_string());
        let Some(confirmed) = self.registries.confirm(lock, skill)? else {
            let latest = self.newest_of_source(skill)?.map_or_else(|| current.clone(), |newest| newest.to_string());
            return Ok(Outdated { name, current, wanted: latest.clone(), latest, yanked: false, deprecated: None });
        };
        let newest = |fits: &dyn Fn(&skillpkg_format::Version) -> bool| {
            let available = confirmed.log.releases().iter().rev().filter(|it| it.yanked.is_none());
            available.map(|it| &it.release.version).find(|version| fits(version)).unwrap_or(&skill.version).to_string()
        };
        Ok(Outdated {
            name,
            current,
            wanted: newest(&|version| ranges.iter().all(|range| range.matches(version))),
            latest: newest(&|version| version.pre.is_empty() || !skill.version.pre.is_empty()),
            yanked: confirmed.published.yanked.is_some(),
            deprecated: confirmed.deprecated,
        })
    }
}
