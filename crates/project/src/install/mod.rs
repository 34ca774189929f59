//! The installer: surveys what is there, stages what is missing, and commits by renaming.

mod agents;
mod commit;
mod docks;
mod fetch;
mod inspect;
mod inventory;
mod journal;
mod shelf;
mod stage;
mod survey;
mod swap;
mod unpack;
mod yanks;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub(crate) use agents::places;
pub(crate) use commit::Commit;
pub use commit::is_committing;
pub use inspect::Difference;
pub(crate) use inventory::Taking;
use jiff::Timestamp;
use journal::Journal;
use skillpkg_format::installed::{self, Installed, InstalledSkill, LinkMode, Venv};
use skillpkg_format::lock::{Change, Lock, RouteChange};
use skillpkg_format::{Name, Observer, Result};
use stage::{News, Stage};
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
    pub fn commit(mut self, observer: &dyn Observer) -> Result<Outcome> {
        self.stage.commit(observer)?;
        Ok(Outcome::new(self.plan, &self.stage.journal))
    }

    /// Where the files of a skill are until the commit: on the stage, or installed already.
    pub fn folder(&self, name: &Name) -> PathBuf {
        if self.writes(name) { self.stage.skill(name) } else { self.stage.installed_skill(name) }
    }

    /// Whether the skill gets a new folder.
    pub fn writes(&self, name: &Name) -> bool {
        self.stage.journal.swaps.iter().any(|swap| swap.name == *name && swap.new.is_some())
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
        if changed { self.stage.put_record(installed, News::Content) } else { Ok(()) }
    }

    /// What committing would do.
    pub fn preview(self) -> Outcome {
        Outcome::new(self.plan, &self.stage.journal)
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
    /// Starts on the part of [`Self::stage`] that needs no plan, and has tarballs sent ahead while one is made.
    pub fn look_ahead(&mut self) {
        self.inventory = Some(Taking::start(&self.project.layout, &self.env.name));
    }

    /// Stages the lock and the settings alone.
    pub fn stage_lock(&self, plan: Plan) -> Result<Staged> {
        let mut stage = Stage::new(&self.project.layout, &self.env.name, self.reach(), Timestamp::now());
        stage.put_files(&plan)?;
        Ok(Staged { plan, installed: None, stage })
    }

    /// Stages the lock, the settings and every skill folder that differs from the lock.
    pub fn stage(&mut self, plan: Plan, options: InstallOptions) -> Result<Staged> {
        let taking = self.inventory.take().unwrap_or_else(|| Taking::start(&self.project.layout, &self.env.name));
        let mut stage = Stage::new(&self.project.layout, &self.env.name, self.reach(), taking.began);
        let (inventory, is_confirmed) = taking.finish(|record| self.is_still_confirmed(&plan.lock, record));
        let survey = Survey::take(self, &plan.lock, &inventory, options)?;

        let is_current = is_confirmed.transpose()? == Some(true) && survey.missing.is_empty();
        let (mut installed, news) = match inventory.record {
            Some(record) if is_current && record.routes == plan.lock.routes => (record, News::None),
            record => self.renew(record, &plan, &survey, options, &mut stage)?,
        };
        self.heed_yanks(&installed.skills, &plan)?;
        for skill in &installed.skills {
            let warn = |flag| crate::warn_deprecated(&skill.locked, flag, &plan.lock, &self.env, self.observer);
            skill.deprecated.iter().for_each(warn);
        }

        stage.put_files(&plan)?;
        survey.stage_swaps(&installed, &self.project.layout, &mut stage)?;
        let news = news.max(self.stamp(&mut installed, inventory.is_believed, &survey, &stage)?);
        stage.put_record(&installed, news)?;
        self.stage_deliveries(&plan, &installed.skills, options, &mut stage)?;
        Ok(Staged { plan, installed: Some(installed), stage })
    }

    /// The record that `plan` calls for, with the stamp of the `old` one. Fetches the skills that are missing.
    fn renew(
        &mut self,
        old: Option<Installed>,
        plan: &Plan,
        survey: &Survey,
        options: InstallOptions,
        stage: &mut Stage,
    ) -> Result<(Installed, News)> {
        let (lock, mut fetched) = (&plan.lock, self.fetch(plan, &survey.missing, options, stage)?);
        let mut skills = Vec::new();
        for (locked, confirmed) in lock.skills.iter().zip(fetched.confirmed) {
            let kept = || old.as_ref()?.skill(&locked.name).cloned();
            let skill = fetched.skills.remove(&locked.name).or_else(kept).expect("a skill is either kept or fetched");
            let (yanked, deprecated) = confirmed.map_or((None, None), |it| (it.published.yanked, it.deprecated));
            skills.push(InstalledSkill { locked: locked.clone(), yanked, deprecated, ..skill });
        }
        let (routes, confirmed) = (lock.routes.clone(), self.fingerprints(lock));
        let news = match &old {
            Some(old) if (&old.skills, &old.routes) != (&skills, &routes) => News::Content,
            Some(old) if old.confirmed != confirmed => News::Checks,
            Some(_) => News::None,
            None => stage.make().map(|()| News::Content)?,
        };
        let (checked, place) = old.map(|old| (old.checked, old.place)).unwrap_or_default();
        Ok((Installed { format: installed::FORMAT, checked, place, skills, routes, confirmed }, news))
    }

    /// Notes in `record` when and where its folders were last seen to match.
    fn stamp(&self, record: &mut Installed, is_believed: bool, survey: &Survey, stage: &Stage) -> Result<News> {
        // A record with no place is never believed, so known edits are not forgotten.
        let place = if survey.keeps_edits { String::new() } else { inspect::place(&self.project.layout)? };
        let news = match stage.journal.swaps.is_empty() {
            true if is_believed && record.place == place => return Ok(News::None),
            true => News::Checks,
            false => News::Content,
        };
        (record.checked, record.place) = (Timestamp::now(), place);
        Ok(news)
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
