//! What a yank means for skills that are locked already.

use skillpkg_format::disk::{self, Durability};
use skillpkg_format::installed::{Installed, InstalledSkill};
use skillpkg_format::lock::LockedSkill;
use skillpkg_format::log::Yank;
use skillpkg_format::{Error, Name, Result, error};

use crate::{Plan, Session};

impl Session<'_> {
    /// Warns of each yanked skill. A security yank stops the install, and is recorded so that it stops calls too.
    pub(super) fn heed_yanks(&self, skills: &[InstalledSkill], plan: &Plan) -> Result<()> {
        let move_off = |skills: &[&Name]| {
            let mut names: Vec<_> = skills.iter().map(|name| name.base().to_string()).collect();
            names.dedup();
            let (names, option) = (names.join(" "), self.env.option());
            match skills {
                [name] if name.is_canary() => format!("move off it with `skillpkg cutover {names} --abort{option}`"),
                [_] => format!("move off it with `skillpkg update {names}{option}`"),
                _ => format!("move off them with `skillpkg update {names}{option}`"),
            }
        };
        let mut unsafe_skills = Vec::new();
        for (skill, yank) in skills.iter().filter_map(|skill| Some((skill, skill.yanked.as_ref()?))) {
            let (name, version) = (&skill.locked.name, &skill.locked.version);
            let why = if yank.security { " for security" } else { "" };
            let reason = yank.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
            let report = error!(Denied, "`{}@{version}` is yanked{why}{reason}", name.base());
            match yank.security {
                true => unsafe_skills.push((skill, report)),
                false => self.observer.warn(report.hint(move_off(&[name]))),
            }
        }
        if !unsafe_skills.is_empty() {
            let yank_of = |locked: &LockedSkill| {
                unsafe_skills.iter().find(|(it, _)| it.locked.source == locked.source)?.0.yanked.clone()
            };
            self.record_yanks(yank_of);
        }
        // An update that leaves one out is refused for it.
        let names: Vec<_> = unsafe_skills.iter().map(|(skill, _)| &skill.locked.name).collect();
        let runs =
            |skill: &LockedSkill| plan.before.iter().flat_map(|it| &it.skills).any(|it| it.source == skill.source);
        let hint = match plan.is_rollback && !unsafe_skills.iter().any(|(skill, _)| runs(&skill.locked)) {
            true => "go back to another lock with `--to GIT_REV`".into(),
            false => move_off(&names),
        };
        let reports = unsafe_skills.into_iter().map(|(_, report)| report).collect();
        Error::gather(reports, |count| format!("{count} skills are yanked for security"))
            .map_err(|fault| fault.hint(hint))
    }

    /// Notes the yanks that `yank_of` knows in every environment's record, which is all that calls go by.
    /// A record that cannot be written is a warning, so that it does not hide the yank itself.
    pub fn record_yanks(&self, yank_of: impl Fn(&LockedSkill) -> Option<Yank>) {
        let layout = &self.project.layout;
        for env in self.project.environment_names() {
            let Ok(Some(mut record)) = Installed::read(&layout.state(&env)) else { continue };
            let mut changed = false;
            for skill in &mut record.skills {
                if let Some(yank) = yank_of(&skill.locked) {
                    changed |= skill.yanked.replace(yank.clone()) != Some(yank);
                }
            }
            if changed && let Err(fault) = disk::replace(&layout.state(&env), &record.to_json(), Durability::Flushed) {
                self.observer.warn(fault.context("calls of what is yanked for security could not be stopped"));
            }
        }
    }
}
