//! The commit, which empties the stage into the project. Every step is one that the next command can repeat.

use std::io::ErrorKind;
use std::path::Path;

use skillpkg_format::disk::{self, Durability};
use skillpkg_format::installed::Layout;
use skillpkg_format::lock::Lock;
use skillpkg_format::{Name, Observer, Result, error};

use super::agents::places::Reach;
use super::journal::{Journal, digest_of, inode};
use super::stage::{self, DELIVERED, JOURNAL, LOCK, RECORD, SETTINGS, SKILLS};
use super::{docks, swap};
use crate::{links, settings};

/// The journal, once only the old folders are left to delete.
const FINISHED: &str = "finished.json";

pub struct Commit<'a> {
    pub layout: &'a Layout,
    pub reach: &'a Reach,
    pub observer: &'a dyn Observer,
}

/// Whether a command is moving folders into place, or was stopped while it did.
pub fn is_committing(layout: &Layout) -> bool {
    stage::folder(layout).join(JOURNAL).exists()
}

impl Commit<'_> {
    /// Finishes the commit of a command that was stopped, or clears the stage of one that had not begun to commit.
    /// If that command was a rollback, returns its environment.
    pub fn recover(&self) -> Result<Option<Name>> {
        let stage = stage::folder(self.layout);
        if !stage.exists() {
            return Ok(None);
        }
        let journal = match Journal::read(&stage.join(JOURNAL), self.layout)? {
            Some(journal) => {
                self.observer.note("finishing a command that was interrupted");
                self.finish(&journal)?;
                Some(journal)
            }
            None => {
                let finished = Journal::read(&stage.join(FINISHED), self.layout).ok().flatten();
                self.clear_stage()?;
                finished
            }
        };
        Ok(journal.filter(|journal| journal.is_rollback).map(|journal| journal.env))
    }

    pub fn finish(&self, journal: &Journal) -> Result<()> {
        let steps = self.move_files(journal).and_then(|()| self.move_skills(journal));
        let steps = steps.and_then(|()| self.move_records(&journal.env)).and_then(|()| self.clear_stage());
        steps.map_err(|error| error.hint("once that is fixed, the next command finishes this one"))
    }

    fn move_files(&self, journal: &Journal) -> Result<()> {
        let (stage, env) = (stage::folder(self.layout), &journal.env);
        let files = [
            (SETTINGS, self.layout.project.join(settings::FILE), journal.old_settings),
            (LOCK, self.layout.lock(env), journal.old_lock),
        ];
        for (name, target, old) in files {
            if stage.join(name).is_file() && !target.is_symlink() && digest_of(&target)? == old {
                if name == LOCK {
                    self.keep_previous_lock(env, &stage.join(LOCK))?;
                }
                match fs_err::rename(stage.join(name), &target) {
                    // `.skillpkg` is mounted, as a container's volume or a build's cache is.
                    Err(fault) if fault.kind() == ErrorKind::CrossesDevices => {
                        disk::replace(&target, &fs_err::read(stage.join(name))?, Durability::Flushed)?;
                    }
                    moved => moved?,
                }
            }
        }
        Ok(())
    }

    /// For `rollback`. A lock that is no text, which `rollback --to` can replace, is not worth going back to.
    fn keep_previous_lock(&self, env: &Name, successor: &Path) -> Result<()> {
        let Ok(Some(old)) = disk::read_text(&self.layout.lock(env)) else { return Ok(()) };
        let mark = Lock::successor_mark(&fs_err::read_to_string(successor)?);
        fs_err::create_dir_all(self.layout.states())?;
        let draft = successor.with_extension("previous");
        fs_err::write(&draft, mark + &old)?;
        Ok(fs_err::rename(draft, self.layout.previous_lock(env))?)
    }

    fn move_skills(&self, journal: &Journal) -> Result<()> {
        let (stage, folder) = (stage::folder(self.layout), self.layout.env(&journal.env));
        let (staging, swaps) = (stage.join(SKILLS), swap::Swapper { commit: self, began: journal.began });
        if inode(&folder)?.is_some() {
            swaps.apply(&journal.swaps, &staging, &folder)?;
        } else if stage.join(RECORD).exists() && staging.exists() {
            fs_err::rename(&staging, &folder)?;
        }
        for dock in &journal.docks {
            let folder = self.reach.locate(&dock.folder)?;
            links::refuse_link(&docks::staging(&folder))?;
            dock.move_ignore_file(&folder)?;
            swaps.apply(&dock.swaps, &docks::staging(&folder), &folder)?;
        }
        Ok(())
    }

    fn move_records(&self, env: &Name) -> Result<()> {
        let stage = stage::folder(self.layout);
        for (name, target) in [(DELIVERED, self.layout.delivered()), (RECORD, self.layout.state(env))] {
            if stage.join(name).exists() {
                fs_err::create_dir_all(self.layout.states())?;
                fs_err::rename(stage.join(name), target)?;
            }
        }
        Ok(fs_err::rename(stage.join(JOURNAL), stage.join(FINISHED))?)
    }

    pub fn clear_stage(&self) -> Result<()> {
        let stage = stage::folder(self.layout);
        docks::listed(&stage, self.reach)?.iter().try_for_each(|dock| self.discard(dock))?;
        self.discard(&stage.join(SKILLS))?;
        self.discard(&stage)
    }

    /// What another user owns, such as a container's `__pycache__`, cannot be deleted and must not stop every command.
    fn discard(&self, folder: &Path) -> Result<()> {
        remove_each_in(folder);
        match fs_err::remove_dir_all(folder) {
            Err(fault) if fault.kind() == ErrorKind::PermissionDenied && stage::require_writable(folder).is_ok() => {
                let kept = swap::new_backup(self.layout)?.join("undeletable");
                fs_err::rename(folder, &kept)?;
                let warning = error!(Io, "these old files cannot be deleted, for lack of permission").at(kept);
                self.observer.warn(warning.hint("delete them as their owner"));
                Ok(())
            }
            removed => disk::if_found(removed).map(drop),
        }
    }
}

/// Deleting waits on the disk and not the processor, so many folders go on more threads than there are cores. What
/// fails here fails again, and is reported, when `folder` itself is removed.
fn remove_each_in(folder: &Path) {
    const THREADS: usize = 16;
    let entries = (!folder.is_symlink()).then(|| fs_err::read_dir(folder).ok()).flatten().into_iter().flatten();
    let folders = entries.flatten().filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
    let paths: Vec<_> = folders.map(|entry| entry.path()).collect();
    std::thread::scope(|scope| {
        for share in paths.chunks(paths.len().div_ceil(THREADS).max(2)).skip(1) {
            scope.spawn(move || share.iter().try_for_each(fs_err::remove_dir_all));
        }
    });
}
