//! The installer: surveys what is there, stages what is missing, and commits by renaming.

mod agents;
mod commit;
mod docks;
mod fetch;
mod inspect;
mod inventory;
mod links;
mod survey;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub(crate) use agents::places;
pub(crate) use commit::recover;
use commit::{Journal, Stage, Swap};
pub use commit::{is_committing, refuse_link};
pub use inspect::Difference;
pub(crate) use inventory::Taking;
use jiff::Timestamp;
use skillpkg_format::installed::{self, Installed, InstalledSkill, LinkMode, Venv};
use skillpkg_format::lock::{Change, Lock, LockedSkill, RouteChange};
use skillpkg_format::log::Yank;
use skillpkg_format::{Error, Name, Observer, Result, error};
use survey::Survey;

use crate::{Plan, Session};

#[derive(Clone, Copy, Default)]
pub struct InstallOptions {
    /// Absent: copies for new skills, and installed ones stay as they are.
    pub link_mode: Option<LinkMode>,
    /// Moves the user's edits to a backup instead of stopping.
    pub force: bool,
    /// An edited skill is an error even if it stays, since it is not what the lock says.
    pub exact: bool,
}

/// A change that is fetched and checked, and has not touched the project. Dropping it undoes the staging.
pub struct Staged {
    pub plan: Plan,
    /// What the environment will hold; absent when only the lock is written.
    pub installed: Option<Installed>,
    stage: Stage,
    journal: Journal,
}

pub struct Outcome {
    pub lock: Lock,
    /// How the lock changed.
    pub changes: Vec<Change>,
    pub route_changes: Vec<RouteChange>,
    /// The skills whose folders were written.
    pub written: Vec<Name>,
    /// The skills whose folders were removed.
    pub removed: Vec<Name>,
    /// The agents' folders in which a skill was written or removed.
    pub delivered: Vec<PathBuf>,
}

impl Staged {
    pub fn commit(self, observer: &dyn Observer) -> Result<Outcome> {
        self.stage.commit(&self.journal, observer)?;
        Ok(Outcome::new(self.plan, &self.journal))
    }

    /// Where the files of a skill are until the commit: on the stage, or installed already.
    pub fn folder(&self, name: &Name) -> PathBuf {
        if self.writes(name) { self.stage.skill(name) } else { self.stage.installed_skill(name) }
    }

    /// Whether the skill gets a new folder.
    pub fn writes(&self, name: &Name) -> bool {
        self.journal.swaps.iter().any(|swap| swap.name == *name && swap.new.is_some())
    }

    /// Records where each skill's Python packages are, or why it lacks them. The other skills need none.
    pub fn record_venvs(&mut self, mut venvs: BTreeMap<Name, Result<Venv>>) -> Result<()> {
        let Some(installed) = &mut self.installed else { return Ok(()) };
        let mut changed = false;
        for skill in &mut installed.skills {
            let venv = venvs.remove(&skill.locked.name);
            changed |= skill.venv != venv;
            skill.venv = venv;
        }
        if changed { self.stage.put_record(installed) } else { Ok(()) }
    }

    /// What committing would do.
    pub fn preview(self) -> Outcome {
        Outcome::new(self.plan, &self.journal)
    }
}

impl Outcome {
    fn new(plan: Plan, journal: &Journal) -> Self {
        let names =
            |written| journal.swaps.iter().filter(|it| it.new.is_some() == written).map(|it| it.name.clone()).collect();
        let delivered = journal.docks.iter().filter(|it| !it.swaps.is_empty()).map(|it| it.folder.clone()).collect();
        Self {
            delivered,
            changes: plan.changes(),
            route_changes: plan.route_changes(),
            lock: plan.lock,
            written: names(true),
            removed: names(false),
        }
    }
}

impl Session<'_> {
    /// Starts on the part of [`Self::stage`] that needs no plan.
    pub fn look_ahead(&mut self) {
        self.inventory = Some(Taking::start(&self.project.layout, &self.env.name));
    }

    /// Stages the lock and the settings alone.
    pub fn stage_lock(&self, plan: Plan) -> Result<Staged> {
        let mut stage = Stage::new(&self.project.layout, &self.env.name, self.reach())?;
        let journal = stage.put_files(&plan)?;
        Ok(Staged { plan, installed: None, stage, journal })
    }

    /// Stages the lock, the settings and every skill folder that differs from the lock.
    pub fn stage(&mut self, plan: Plan, options: InstallOptions) -> Result<Staged> {
        let mut stage = Stage::new(&self.project.layout, &self.env.name, self.reach())?;
        let taking = self.inventory.take().unwrap_or_else(|| Taking::start(&self.project.layout, &self.env.name));
        let (inventory, is_confirmed) = taking.finish(|record| self.is_still_confirmed(&plan.lock, record));
        let survey = Survey::take(self, &plan.lock, &inventory, options)?;
        let is_current = is_confirmed.transpose()?.unwrap_or_default() && survey.missing.is_empty();
        let (record, record_is_believed) = (inventory.record, inventory.is_believed);
        // What tells whether the record must be written again.
        let stamp = record.as_ref().map(|it| (it.checked, it.place.clone(), it.routes.clone()));
        let (skills, confirmed, is_as_recorded) = match record {
            Some(record) if is_current => (record.skills, record.confirmed, true),
            record => {
                let mut fetched =
                    self.fetch(&plan.lock, &survey.missing, options.link_mode.unwrap_or_default(), &mut stage)?;
                let mut skills = Vec::new();
                for (locked, confirmed) in plan.lock.skills.iter().zip(fetched.confirmed) {
                    let kept = || record.as_ref()?.skill(&locked.name).cloned();
                    let skill =
                        fetched.skills.remove(&locked.name).or_else(kept).expect("a skill is either kept or fetched");
                    let (yanked, deprecated) =
                        confirmed.map_or((None, None), |it| (it.published.yanked, it.deprecated));
                    skills.push(InstalledSkill { locked: locked.clone(), yanked, deprecated, ..skill });
                }
                let confirmed = self.fingerprints(&plan.lock);
                let is_as_recorded =
                    record.is_some_and(|record| record.skills == skills && record.confirmed == confirmed);
                (skills, confirmed, is_as_recorded)
            }
        };
        self.heed_yanks(&skills)?;

        for (skill, flag) in skills.iter().filter_map(|skill| Some((&skill.locked, skill.deprecated.as_ref()?))) {
            crate::warn_deprecated(skill, flag, &plan.lock, &self.env, self.observer);
        }

        let mut journal = stage.put_files(&plan)?;
        for skill in
            skills.iter().filter(|skill| survey.missing.binary_search_by(|it| it.name.cmp(&skill.locked.name)).is_ok())
        {
            let name = &skill.locked.name;
            if survey.foreign.contains(name) {
                inspect::require_identical(
                    &self.project.layout.skill(&self.env.name, name),
                    &self.project.layout,
                    skill,
                )?;
            }
            let new = Some(stage.identity_of(name)?);
            journal.swaps.push(Swap { name: name.clone(), new, back_up: survey.back_up.contains(name) });
        }
        let removal = |name: &Name| Swap { name: name.clone(), new: None, back_up: survey.back_up.contains(name) };
        journal.swaps.extend(survey.unwanted.iter().map(removal));

        let checked = stamp.as_ref().filter(|_| record_is_believed && journal.swaps.is_empty()).map(|it| it.0);
        if checked.is_none() {
            stage.make()?;
        }
        // A record with no place is never believed, so known edits are not forgotten.
        let place = if survey.keeps_edits { String::new() } else { inspect::place(&self.project.layout)? };
        let installed = Installed {
            format: installed::FORMAT,
            checked: checked.unwrap_or_else(Timestamp::now),
            place,
            skills,
            routes: plan.lock.routes.clone(),
            confirmed,
        };
        if !is_as_recorded || stamp != Some((installed.checked, installed.place.clone(), installed.routes.clone())) {
            stage.put_record(&installed)?;
        }
        self.stage_deliveries(&plan, &installed.skills, options, &mut stage, &mut journal)?;
        Ok(Staged { plan, installed: Some(installed), stage, journal })
    }

    /// Warns of each yanked skill. A security yank stops the install, and is recorded so that it stops calls too.
    fn heed_yanks(&self, skills: &[InstalledSkill]) -> Result<()> {
        let mut unsafe_skills = Vec::new();
        for (skill, yank) in skills.iter().filter_map(|skill| Some((skill, skill.yanked.as_ref()?))) {
            let (name, version) = (&skill.locked.name, &skill.locked.version);
            let why = if yank.security { " for security" } else { "" };
            let reason = yank.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
            let report = error!(Denied, "`{name}@{version}` is yanked{why}{reason}")
                .hint(format!("move off it with `skillpkg update {name}{}`", self.env.option()));
            if yank.security { unsafe_skills.push((skill, report)) } else { self.observer.warn(report) }
        }
        if !unsafe_skills.is_empty() {
            let yank_of = |locked: &LockedSkill| {
                unsafe_skills.iter().find(|(it, _)| it.locked.source == locked.source)?.0.yanked.clone()
            };
            self.record_yanks(yank_of)?;
        }
        let reports = unsafe_skills.into_iter().map(|(_, report)| report).collect();
        Error::gather(reports, |count| format!("{count} skills are yanked for security"))
    }

    /// Notes the yanks that `yank_of` knows in every environment's record, which is all that calls go by.
    pub fn record_yanks(&self, yank_of: impl Fn(&LockedSkill) -> Option<Yank>) -> Result<()> {
        let layout = &self.project.layout;
        for env in self.project.environment_names() {
            let Ok(Some(mut record)) = Installed::read(&layout.state(&env)) else { continue };
            let mut changed = false;
            for skill in &mut record.skills {
                if let Some(yank) = yank_of(&skill.locked) {
                    changed |= skill.yanked.replace(yank.clone()) != Some(yank);
                }
            }
            if changed {
                commit::replace_record(layout, &env, &record)?;
            }
        }
        Ok(())
    }

    /// Hashes every installed file, the agents' copies too, and returns how each locked skill differs from its lock.
    pub fn verify(&self, lock: &Lock) -> Result<BTreeMap<Name, Vec<Difference>>> {
        let record = self.installed();
        let mut report = inspect::verify(&self.project.layout, &self.env.name, lock, record.as_ref(), self.observer)?;
        for (name, differences) in record.map(|it| self.verify_deliveries(&it)).transpose()?.unwrap_or_default() {
            report.entry(name).or_default().extend(differences);
        }
        Ok(report)
    }
}
