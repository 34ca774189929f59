//! Delivery: one environment's SKILL.md skills, in the folders where agents look.
//!
//! This module decides what those folders need and stages it. The swaps join the environment's own in one journal.

mod copies;
mod ignore;
mod judge;
pub mod places;
mod wishes;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use judge::Judge;
use rayon::prelude::*;
use skillpkg_format::installed::{self, Delivered, Delivery, Installed, InstalledSkill};
use skillpkg_format::{Error, Name, Result, error};
use wishes::{Entry, Folder};

use super::InstallOptions;
use super::docks::{self, Dock};
use super::inspect::{self, Difference, Problem};
use super::journal::{Swap, inode};
use super::stage::{self, News, Stage};
use super::survey::{self, Verdict};
use crate::{Plan, Session, links};

/// The entries of one folder that change, each with whether the old one goes to a backup.
type Changes<'a> = Vec<(&'a Entry<'a>, bool)>;

impl Session<'_> {
    /// Agents see `SKILLPKG_ENV`, else dev, else the environment installed where dev never was.
    fn is_shown(&self) -> Result<bool> {
        Ok(match &self.ambient_env {
            Some(ambient) => *ambient == self.env.name,
            None => self.env.is_dev() || !self.project.layout.state(&self.project.environment(None)?.name).exists(),
        })
    }

    /// Stages what the agents' folders need to show `skills`, whose own swaps are on the stage already.
    pub(super) fn stage_deliveries(
        &self,
        plan: &Plan,
        skills: &[InstalledSkill],
        options: InstallOptions,
        stage: &mut Stage,
    ) -> Result<()> {
        let (layout, env, reach) = (&self.project.layout, &self.env.name, self.reach());
        let (listed, old) = (places::listed(self.project.settings.agents.as_deref())?, Delivered::read(layout));
        // Once they show an environment they follow it, whoever changes it: a rollback must reach the agents too.
        let shows_this = old.as_ref().is_some_and(|old| old.env == *env);
        if (listed.is_empty() && old.is_none()) || !(shows_this || self.is_shown()?) {
            return Ok(());
        }
        let fresh = stage.journal.swaps.iter().filter(|it| it.new.is_some());
        let fresh: BTreeMap<_, _> = fresh.map(|it| (it.name.clone(), stage.skill(&it.name))).collect();
        let files_of = |name: &Name| fresh.get(name).cloned().unwrap_or_else(|| layout.skill(env, name));
        let mut folders =
            self.agents_folders(&listed, &wishes::shown(skills, &plan.lock.routes), old.as_ref(), &files_of)?;
        for leaving in plan.changes().iter().filter_map(|change| change.from.as_ref()) {
            folders.iter_mut().filter(|it| it.is_listed).for_each(|folder| _ = folder.entry(&leaving.name.base()));
        }

        let believed = old.as_ref().is_some_and(|old| inspect::is_believed(old.checked, &old.place, layout));
        let mut judge = Judge::new(self, plan, options.force, old.as_ref().map(|old| old.checked), believed)?;
        let (mut held, mut all_changes, mut faults, mut keeps_edits) = (BTreeMap::new(), Vec::new(), Vec::new(), false);
        for folder in &folders {
            let (short, mut changes, mut ours) = (reach.shorten(&folder.real)?, Changes::new(), BTreeMap::new());
            for entry in folder.entries.values() {
                let (name, path) = (&entry.name, folder.real.join(entry.name.as_str()));
                match judge.verdict(&path, entry)? {
                    None => {
                        if let Some((_, wanted)) = &entry.wanted {
                            let differences = copies::compare(&path, wanted, None)?;
                            faults.push(inspect::foreign(&short.join(name.as_str()), name, &differences));
                        }
                    }
                    Some(Verdict::Keep) => {}
                    Some(Verdict::Clear { back_up }) => {
                        judge.leaving.extend(entry.wanted.is_none().then_some(path));
                        changes.push((entry, back_up));
                    }
                    Some(Verdict::KeepEdited(differences)) => {
                        keeps_edits = true;
                        let report = survey::edits(env, name, true, &within(&short, differences));
                        if options.exact { faults.push(report) } else { self.observer.warn(report) }
                    }
                    Some(Verdict::Blocked(differences)) => {
                        faults.push(survey::edits(env, name, false, &within(&short, differences)));
                    }
                }
                ours.extend(entry.wanted.as_ref().map(|(_, delivery)| (name.clone(), delivery.clone())));
            }
            held.extend((!ours.is_empty()).then_some((short, ours)));
            all_changes.push(changes);
        }
        Error::gather(faults, |count| format!("{count} of the agents' folders are in the way"))?;

        let mut docks = Vec::new();
        for (folder, changes) in folders.iter().zip(&all_changes) {
            docks.extend(self.stage_folder(folder, changes, &files_of, &|name| fresh.contains_key(name), stage)?);
        }
        let is_unchanged = believed && docks.is_empty();
        stage.journal.docks = docks;
        if old.is_none() && held.is_empty() {
            return Ok(());
        }
        let record = Delivered {
            format: installed::FORMAT,
            env: env.clone(),
            checked: old.as_ref().filter(|_| is_unchanged).map_or_else(Timestamp::now, |old| old.checked),
            place: if keeps_edits { String::new() } else { inspect::place(layout)? },
            folders: held,
        };
        let news = match old {
            Some(old) if old == record => News::None,
            Some(old) if (&old.env, &old.folders) == (&record.env, &record.folders) => News::Checks,
            _ => News::Content,
        };
        stage.put_delivered(&record, news)
    }

    fn stage_folder(
        &self,
        folder: &Folder,
        changes: &Changes,
        files_of: &(dyn Fn(&Name) -> PathBuf + Sync),
        is_fresh: &(dyn Fn(&Name) -> bool + Sync),
        stage: &mut Stage,
    ) -> Result<Option<Dock>> {
        if folder.entries.is_empty() {
            return Ok(None);
        }
        let is_rewritten = |name: &str| changes.binary_search_by(|(entry, _)| entry.name.as_str().cmp(name)).is_ok();
        let delivered = folder.entries.iter().filter(|(_, entry)| entry.wanted.is_some());
        let delivered: Vec<_> = delivered.map(|(name, _)| (name.as_str(), is_rewritten(name))).collect();
        let ignore_file = folder.real.join(ignore::FILE);
        let old_ignore = links::read_text(&ignore_file)?.unwrap_or_default();
        let new_ignore = ignore::text(&folder.real, &old_ignore, &delivered);
        if changes.is_empty() && new_ignore == old_ignore {
            return Ok(None);
        }

        let short = self.reach().shorten(&folder.real)?;
        let staging = stage.open_dock(&short, &folder.real)?;
        let mut dock = Dock { folder: short, old_ignore: None, swaps: Vec::new() };
        if new_ignore != old_ignore {
            dock.old_ignore = stage::put_file(&staging.join(docks::IGNORE), &new_ignore, &ignore_file)?;
        }
        let (layout, env_option) = (&self.project.layout, self.env.option());
        let stage_entry = |&(entry, back_up): &(&Entry, bool)| {
            if let Some((skill, delivery)) = &entry.wanted {
                let (name, source) = (&skill.locked.name, files_of(&skill.locked.name));
                if matches!(delivery, Delivery::Copy(_))
                    && !is_fresh(name)
                    && inspect::compare(&source, layout, skill, None)?.iter().any(|it| it.problem != Problem::Added)
                {
                    return Err(error!(Invalid, "`{name}` has edits, so agents cannot be given what the lock says")
                        .at(source)
                        .hint(format!("`skillpkg install --force{env_option}` restores it, and backs up your edits")));
                }
                copies::write(delivery, &source, &staging.join(entry.name.as_str()))?;
            }
            Swap::new(&entry.name, &staging, &folder.real, back_up)
        };
        let copies = changes.iter().filter(|(entry, _)| matches!(entry.wanted, Some((_, Delivery::Copy(_)))));
        dock.swaps = match copies.count() {
            ..2 => changes.iter().map(stage_entry).collect::<Result<_>>()?,
            _ => changes.par_iter().map(stage_entry).collect::<Result<_>>()?,
        };
        for (skill, _) in changes.iter().filter_map(|(entry, _)| entry.wanted.as_ref()) {
            self.warn_if_misspelt(skill, &dock.folder)?;
        }
        Ok(Some(dock))
    }

    /// A live folder is the user's own, so nothing can be added to it.
    fn warn_if_misspelt(&self, skill: &InstalledSkill, folder: &Path) -> Result<()> {
        if skill.files.is_empty()
            && let Some(source) = self.source_folder(&skill.locked)?
            && !source.join(copies::SKILL_MD).exists()
        {
            let warning = error!(Invalid, "agents that read `{}` will not find this skill", folder.display());
            self.observer.warn(warning.at(source).hint("rename its `skill.md` to `SKILL.md`"));
        }
        Ok(())
    }

    /// How the agents' folders differ from what is `installed`, if they show this environment.
    pub(super) fn verify_deliveries(&self, installed: &Installed) -> Result<Vec<(Name, Vec<Difference>)>> {
        let (layout, record) = (&self.project.layout, Delivered::read(&self.project.layout));
        let shows_this = match &record {
            Some(record) => record.env == self.env.name,
            None => self.is_shown()?,
        };
        if !shows_this {
            return Ok(Vec::new());
        }
        let (listed, mut report) = (places::listed(self.project.settings.agents.as_deref())?, Vec::new());
        let files_of = |name: &Name| layout.skill(&self.env.name, name);
        for folder in self.agents_folders(
            &listed,
            &wishes::shown(&installed.skills, &installed.routes),
            record.as_ref(),
            &files_of,
        )? {
            let short = self.reach().shorten(&folder.real)?;
            for entry in folder.entries.values() {
                let path = folder.real.join(entry.name.as_str());
                let differences = match &entry.wanted {
                    Some((_, delivery)) => copies::compare(&path, delivery, None)?,
                    None if inode(&path)?.is_some() => vec![Difference::of_folder(Problem::NotAsLocked)],
                    None => continue,
                };
                report.push((entry.name.clone(), within(&short, differences)));
            }
        }
        Ok(report)
    }
}

fn within(folder: &Path, differences: Vec<Difference>) -> Vec<Difference> {
    differences.into_iter().map(|it| Difference { agents_folder: Some(folder.to_owned()), ..it }).collect()
}
