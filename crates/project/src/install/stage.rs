//! `.skillpkg/.stage/`: the new skill folders, lock, settings and records, until they are committed.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rustix::fs::Access;
use rustix::io::Errno;
use skillpkg_format::installed::{Delivered, Installed, Layout};
use skillpkg_format::{Digest, Name, Observer, Result, Silent, disk, error};

use super::agents::places::Reach;
use super::commit::Commit;
use super::docks::Docks;
use super::journal::{self, Journal, Swap};
use crate::{Plan, links, settings};

pub const JOURNAL: &str = "journal.json";
pub const SKILLS: &str = "skills";
pub const LOCK: &str = "lock";
pub const SETTINGS: &str = "settings";
pub const RECORD: &str = "record";
pub const DELIVERED: &str = "delivered";

pub fn folder(layout: &Layout) -> PathBuf {
    layout.folder().join(".stage")
}

/// How a record differs from the one that is stored.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum News {
    None,
    /// Only in what was checked and when. That saves work, so a read-only project does without.
    Checks,
    Content,
}

/// Made on first use, so that a command with nothing to do writes nothing. Dropping it undoes the staging.
pub struct Stage {
    pub journal: Journal,
    layout: Layout,
    folder: PathBuf,
    made: bool,
    /// `.skillpkg` is new, and goes too if nothing is committed.
    made_parent: bool,
    reach: Reach,
    docks: Docks,
}

/// Passes a folder that does not exist, and a link, which is replaced and not entered.
pub fn require_writable(folder: &Path) -> Result<()> {
    match rustix::fs::access(folder, Access::WRITE_OK) {
        Err(Errno::ACCESS | Errno::PERM | Errno::ROFS) if !folder.is_symlink() => {
            Err(error!(Io, "this folder is read-only, and the command has to change it")
                .at(folder)
                .hint("make it writable, or run the command as its owner"))
        }
        _ => Ok(()),
    }
}

/// Writes `text` at `staged` to replace `target`, and returns the hash of what is there now.
pub fn put_file(staged: &Path, text: &str, target: &Path) -> Result<Option<Digest>> {
    links::refuse_link(target)?;
    target.parent().map(require_writable).transpose()?;
    let old = journal::digest_of(target)?;
    fs_err::write(staged, text)?;
    // A power cut may cost a file that is new, never one that was there.
    if old.is_some() {
        fs_err::set_permissions(staged, fs_err::metadata(target)?.permissions())?;
        fs_err::File::open(staged)?.sync_data()?;
    }
    Ok(old)
}

impl Stage {
    /// `began` is before any installed folder was looked at.
    pub fn new(layout: &Layout, env: &Name, reach: Reach, began: Timestamp) -> Self {
        Self {
            journal: Journal::new(env, began),
            layout: layout.clone(),
            folder: folder(layout),
            made: false,
            made_parent: false,
            reach,
            docks: Docks::default(),
        }
    }

    pub fn make(&mut self) -> Result<()> {
        if self.made {
            return Ok(());
        }
        let parent = self.layout.folder();
        if !parent.exists() {
            require_writable(&self.layout.project)?;
            fs_err::create_dir(&parent)?;
            self.made_parent = true;
            self.hide_from_git()?;
        }
        require_writable(&parent)?;
        fs_err::create_dir(&self.folder)?;
        self.made = true;
        Ok(fs_err::create_dir(self.folder.join(SKILLS))?)
    }

    fn hide_from_git(&self) -> Result<()> {
        let ignore = self.layout.folder().join(".gitignore");
        if fs_err::metadata(&ignore).is_ok_and(|it| it.len() > 0) { Ok(()) } else { Ok(fs_err::write(ignore, "*\n")?) }
    }

    pub fn skill(&self, name: &Name) -> PathBuf {
        self.folder.join(SKILLS).join(name.as_str())
    }

    pub fn installed_skill(&self, name: &Name) -> PathBuf {
        self.layout.skill(&self.journal.env, name)
    }

    /// The installed folder of `name` is to become the staged one, or to go if none is staged.
    pub fn swap(&mut self, name: &Name, back_up: bool) -> Result<()> {
        self.make()?;
        let swap = Swap::new(name, &self.folder.join(SKILLS), &self.layout.env(&self.journal.env), back_up)?;
        self.journal.swaps.push(swap);
        Ok(())
    }

    /// Stages the plan's lock and settings, if they change.
    pub fn put_files(&mut self, plan: &Plan) -> Result<()> {
        self.journal.is_rollback = plan.is_rollback;
        if let Some(text) = &plan.settings {
            self.journal.old_settings = self.put(SETTINGS, text, &self.layout.project.join(settings::FILE))?;
        }
        if plan.changes_lock() {
            self.journal.old_lock = self.put(LOCK, &plan.lock.to_toml(), &self.layout.lock(&self.journal.env))?;
        }
        Ok(())
    }

    fn put(&mut self, name: &str, text: &str, target: &Path) -> Result<Option<Digest>> {
        self.make()?;
        put_file(&self.folder.join(name), text, target)
    }

    /// Where the new entries of an agents' folder wait.
    pub fn open_dock(&mut self, folder: &Path, real: &Path) -> Result<PathBuf> {
        self.make()?;
        self.docks.open(&self.folder, folder, real)
    }

    pub fn put_record(&mut self, record: &Installed, news: News) -> Result<()> {
        self.put_json(RECORD, record, news)
    }

    pub fn put_delivered(&mut self, record: &Delivered, news: News) -> Result<()> {
        self.put_json(DELIVERED, record, news)
    }

    fn put_json(&mut self, name: &str, record: &impl serde::Serialize, news: News) -> Result<()> {
        let is_read_only =
            || [self.layout.folder(), self.layout.states()].iter().any(|it| require_writable(it).is_err());
        if news == News::None || (news == News::Checks && is_read_only()) {
            return Ok(());
        }
        self.make()?;
        Ok(fs_err::write(self.folder.join(name), serde_json::to_vec(record).map_err(std::io::Error::other)?)?)
    }

    /// A rename that fails after the journal is written stops every command, so the foreseeable ones fail before it.
    fn require_renames_allowed(&self) -> Result<()> {
        let mut groups = vec![(self.layout.env(&self.journal.env), &self.journal.swaps)];
        for dock in &self.journal.docks {
            groups.push((self.reach.locate(&dock.folder)?, &dock.swaps));
        }
        for (folder, swaps) in groups.into_iter().filter(|(_, swaps)| !swaps.is_empty()) {
            require_writable(&folder)?;
            let mut leaving = swaps.iter().filter(|swap| swap.old.is_some());
            leaving.try_for_each(|swap| require_writable(&folder.join(swap.name.as_str())))?;
        }
        if !self.journal.swaps.is_empty() {
            self.require_same_file_system(&self.layout.env(&self.journal.env))?;
        }
        self.require_same_file_system(&self.layout.states())?;
        require_writable(&self.layout.states())
    }

    fn require_same_file_system(&self, folder: &Path) -> Result<()> {
        let device = fs_err::metadata(&self.folder)?.dev();
        if disk::if_found(fs_err::metadata(folder))?.is_some_and(|it| it.dev() != device) {
            return Err(error!(Io, "this folder is on another file system than the `.skillpkg` that holds it")
                .at(folder)
                .hint("mount `.skillpkg` as a whole"));
        }
        Ok(())
    }

    /// Writing the journal is the point of no return: before, the stage is litter.
    pub fn commit(&mut self, observer: &dyn Observer) -> Result<()> {
        if !self.made {
            return Ok(());
        }
        self.require_renames_allowed()?;
        // Whoever made `.skillpkg` may have been stopped before this.
        self.hide_from_git()?;
        self.journal.write(&self.folder.join(JOURNAL), &self.layout)?;
        (self.made, self.made_parent) = (false, false);
        Commit { layout: &self.layout, reach: &self.reach, observer }.finish(&self.journal)
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if self.made {
            let _ = Commit { layout: &self.layout, reach: &self.reach, observer: &Silent }.clear_stage();
            self.docks.remove_made_folders();
        }
        if self.made_parent {
            let _ = fs_err::remove_dir_all(self.layout.folder());
        }
    }
}
