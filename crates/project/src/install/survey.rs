//! What an environment's folder holds, and what must happen to each skill for it to match a lock.

use std::collections::BTreeSet;

use rayon::prelude::*;
use skillpkg_format::installed::{Installed, InstalledSkill, Layout};
use skillpkg_format::lock::{Lock, LockedSkill};
use skillpkg_format::{Error, Name, Result, disk, error};

use super::InstallOptions;
use super::inspect::{self, Difference};
use super::inventory::{Inventory, WORTH_THREADS};
use super::stage::Stage;
use crate::Session;

#[derive(Default)]
pub struct Survey<'a> {
    /// To be written.
    pub missing: Vec<&'a LockedSkill>,
    /// To be removed.
    unwanted: Vec<Name>,
    /// In the way of a missing skill, and not installed by skillpkg.
    foreign: BTreeSet<Name>,
    /// To be moved to a backup rather than deleted.
    back_up: BTreeSet<Name>,
    /// A skill stays although it is edited.
    pub keeps_edits: bool,
}

pub enum Verdict {
    Keep,
    /// Kept, with the user's edits in it.
    KeepEdited(Vec<Difference>),
    Clear {
        back_up: bool,
    },
    /// Must go, but holds the user's edits.
    Blocked(Vec<Difference>),
}

impl Verdict {
    /// For a folder that differs so from its record, and `stays` as it is recorded or must go.
    pub fn on(differences: Vec<Difference>, stays: bool, force: bool) -> Self {
        match (stays, differences.iter().any(Difference::is_edit)) {
            (true, _) if differences.is_empty() => Self::Keep,
            (true, true) if !force => Self::KeepEdited(differences),
            (false, true) if !force => Self::Blocked(differences),
            _ => Self::Clear { back_up: differences.iter().any(Difference::holds_data) },
        }
    }
}

/// Names the edits in a skill that `stays`, or that the command would lose.
pub fn edits(env: &Name, name: &Name, stays: bool, differences: &[Difference]) -> Error {
    let so = if stays { ", so it is not what the lock says" } else { " that this would lose" };
    error!(Invalid, "`{name}` has edits{so}")
        .with_details(differences.iter().map(|it| it.report(env, name)))
        .hint("run the command again with `--force` to move your edits to a backup")
}

impl<'a> Survey<'a> {
    pub fn take(session: &Session, lock: &'a Lock, inventory: &Inventory, options: InstallOptions) -> Result<Self> {
        let (layout, env) = (&session.project.layout, &session.env.name);
        let (record, mut survey) = (inventory.record.as_ref(), Self::default());
        let folder_exists = layout.env(env).exists();
        let recorded = record.map_or(&[][..], |record| &record.skills);
        let outgrown = record.map(|record| session.outgrown(lock, record)).unwrap_or_default();

        let judge = |(index, skill): (usize, &InstalledSkill)| -> Result<Verdict> {
            let stays = lock.skill(&skill.locked.name).is_some_and(|locked| {
                let keeps_mode =
                    locked.source.registry().is_none() || options.link_mode.is_none_or(|it| it == skill.link_mode);
                let is_recorded = (inventory.is_believed && skill.locked == *locked) || inspect::records(skill, locked);
                keeps_mode && is_recorded && !outgrown.contains(&locked.name)
            });
            if stays && !options.force && inventory.untouched.get(index) == Some(&true) {
                return Ok(Verdict::Keep);
            }
            let folder = layout.skill(env, &skill.locked.name);
            let differences = inspect::compare(&folder, layout, skill, record.map(|record| record.checked))?;
            Ok(Verdict::on(differences, stays, options.force))
        };
        let verdicts: Result<Vec<_>> = match recorded.len() {
            ..WORTH_THREADS => recorded.iter().enumerate().map(judge).collect(),
            _ => recorded.par_iter().enumerate().map(judge).collect(),
        };

        let (mut kept, mut faults) = (BTreeSet::new(), Vec::new());
        for (skill, verdict) in recorded.iter().zip(verdicts?) {
            let name = &skill.locked.name;
            match verdict {
                Verdict::Keep => drop(kept.insert(name)),
                Verdict::KeepEdited(differences) => {
                    kept.insert(name);
                    survey.keeps_edits = true;
                    let report = edits(env, name, true, &differences);
                    if options.exact { faults.push(report) } else { session.observer.warn(report) }
                }
                Verdict::Blocked(differences) => faults.push(edits(env, name, false, &differences)),
                Verdict::Clear { back_up } => {
                    survey.back_up.extend(back_up.then(|| name.clone()));
                    let respelt = |locked: &LockedSkill| locked.name.as_str() != name.as_str();
                    survey.unwanted.extend(lock.skill(name).is_none_or(respelt).then(|| name.clone()));
                }
            }
        }
        Error::gather(faults, |count| format!("{count} skills have edits"))?;

        for locked in lock.skills.iter().filter(|locked| !kept.contains(&locked.name)) {
            let recorded = record.and_then(|record| record.skill(&locked.name));
            let is_ours = recorded.is_some_and(|skill| skill.locked.name.as_str() == locked.name.as_str());
            if folder_exists
                && !is_ours
                && disk::if_found(fs_err::symlink_metadata(layout.skill(env, &locked.name)))?.is_some()
            {
                survey.foreign.insert(locked.name.clone());
            }
            survey.missing.push(locked);
        }
        Ok(survey)
    }

    /// Puts the swaps in the journal, once the missing skills of `installed` are staged.
    pub fn stage_swaps(&self, installed: &Installed, layout: &Layout, stage: &mut Stage) -> Result<()> {
        // A folder that skillpkg did not install may be replaced only by its equal.
        for skill in self.foreign.iter().filter_map(|name| installed.skill(name)) {
            let folder = stage.installed_skill(&skill.locked.name);
            let differences = inspect::compare(&folder, layout, skill, None)?;
            if differences.iter().any(Difference::holds_data) {
                return Err(inspect::foreign(&folder, &skill.locked.name, &differences));
            }
        }
        let mut names = self.unwanted.iter().chain(self.missing.iter().map(|locked| &locked.name));
        names.try_for_each(|name| stage.swap(name, self.back_up.contains(name)))
    }
}
