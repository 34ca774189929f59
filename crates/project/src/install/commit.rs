//! The stage, and the commit that empties it into the project.
//!
//! `.skillpkg/.stage/` holds the new skill folders, lock, settings and record. Writing its journal is the point of no
//! return: before, the stage is litter; after, every step is a rename that the next command can repeat. The journal
//! holds names, and no path but those of agents' folders (see [`docks`]), since a cloned project can bring one along.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use skillpkg_format::disk::{self, Durability};
use skillpkg_format::installed::{Delivered, Installed, Layout};
use skillpkg_format::lock::Lock;
use skillpkg_format::{Digest, Name, Observer, Result, error};

use super::agents::places::Reach;
use super::docks::{self, Dock, Docks};
use super::inspect::{self, Difference};
use crate::{Plan, settings};

const FORMAT: u32 = 1;
const JOURNAL: &str = "journal.json";
const SKILLS: &str = "skills";
const LOCK: &str = "lock";
const SETTINGS: &str = "settings";
const RECORD: &str = "record";
const DELIVERED: &str = "delivered";

#[derive(Serialize, Deserialize)]
pub struct Journal {
    format: u32,
    env: Name,
    /// The hashes of the files that the staged ones replace. One that someone has changed since is left alone.
    old_settings: Option<Digest>,
    old_lock: Option<Digest>,
    pub swaps: Vec<Swap>,
    #[serde(default)]
    pub docks: Vec<Dock>,
}

#[derive(Serialize, Deserialize)]
pub struct Swap {
    #[serde(deserialize_with = "Name::deserialize_with_canary")]
    pub name: Name,
    /// The inode of the new folder, which tells whether the swap has happened; absent for a removal.
    pub new: Option<u64>,
    pub back_up: bool,
}

impl Swap {
    /// Asks for a backup if the old entry is still in `folder`, and `compare` finds edits or has no record of it.
    pub fn heed_edits(
        &mut self,
        folder: &Path,
        compare: impl Fn(&Path) -> Result<Option<Vec<Difference>>>,
    ) -> Result<()> {
        let path = folder.join(self.name.as_str());
        if inode(&path)?.is_some_and(|there| Some(there) != self.new) {
            self.back_up |= compare(&path)?.is_none_or(|it| it.iter().any(Difference::holds_data));
        }
        Ok(())
    }
}

/// Made on first use, so that a command with nothing to do writes nothing.
pub struct Stage {
    layout: Layout,
    env: Name,
    folder: PathBuf,
    made: bool,
    /// `.skillpkg` is new, and goes too if nothing is committed.
    made_parent: bool,
    reach: Reach,
    docks: Docks,
}

fn stage_folder(layout: &Layout) -> PathBuf {
    layout.folder().join(".stage")
}

fn backups(layout: &Layout) -> PathBuf {
    layout.folder().join(".backup")
}

pub fn inode(path: &Path) -> Result<Option<u64>> {
    Ok(disk::if_found(fs_err::symlink_metadata(path))?.map(|metadata| metadata.ino()))
}

pub fn digest_of(path: &Path) -> Result<Option<Digest>> {
    Ok(disk::if_found(fs_err::read(path))?.map(Digest::of))
}

/// A cloned project can hold links anywhere, and nothing may be written through one.
pub fn refuse_link(path: &Path) -> Result<()> {
    if path.is_symlink() {
        return Err(error!(Invalid, "this is a link, and skillpkg never writes through one")
            .at(path)
            .hint("replace the link by what it points to, or delete it"));
    }
    Ok(())
}

fn refuse_links(layout: &Layout, env: &Name) -> Result<()> {
    [layout.folder(), layout.env(env), layout.states(), backups(layout)].iter().try_for_each(|path| refuse_link(path))
}

pub fn replace_record(layout: &Layout, env: &Name, record: &Installed) -> Result<()> {
    disk::replace(&layout.state(env), &record.to_json(), Durability::Flushed)
}

/// Writes `text` at `staged` to replace `target`, and returns the hash of what is there now.
pub fn stage_file(staged: &Path, text: &str, target: &Path) -> Result<Option<Digest>> {
    refuse_link(target)?;
    let old = digest_of(target)?;
    fs_err::write(staged, text)?;
    // A power cut may cost a file that is new, never one that was there.
    if old.is_some() {
        fs_err::set_permissions(staged, fs_err::metadata(target)?.permissions())?;
        fs_err::File::open(staged)?.sync_data()?;
    }
    Ok(old)
}

impl Stage {
    pub fn new(layout: &Layout, env: &Name, reach: Reach) -> Result<Self> {
        refuse_links(layout, env)?;
        Ok(Self {
            layout: layout.clone(),
            env: env.clone(),
            folder: stage_folder(layout),
            made: false,
            made_parent: false,
            reach,
            docks: Docks::default(),
        })
    }

    pub fn make(&mut self) -> Result<()> {
        if !self.made {
            self.made_parent = !self.layout.folder().exists();
            if self.made_parent {
                fs_err::create_dir(self.layout.folder())?;
                fs_err::write(self.layout.folder().join(".gitignore"), "*\n")?;
            }
            fs_err::create_dir(&self.folder)?;
            self.made = true;
            fs_err::create_dir(self.folder.join(SKILLS))?;
        }
        Ok(())
    }

    pub fn skill(&self, name: &Name) -> PathBuf {
        self.folder.join(SKILLS).join(name.as_str())
    }

    pub fn installed_skill(&self, name: &Name) -> PathBuf {
        self.layout.skill(&self.env, name)
    }

    pub fn identity_of(&self, name: &Name) -> Result<u64> {
        Ok(fs_err::symlink_metadata(self.skill(name))?.ino())
    }

    /// Stages the plan's lock and settings if they change, and starts the journal.
    pub fn put_files(&mut self, plan: &Plan) -> Result<Journal> {
        let mut journal = Journal {
            format: FORMAT,
            env: self.env.clone(),
            old_settings: None,
            old_lock: None,
            swaps: Vec::new(),
            docks: Vec::new(),
        };
        if let Some(text) = &plan.settings {
            journal.old_settings = self.put(SETTINGS, text, &self.layout.project.join(settings::FILE))?;
        }
        if plan.changes_lock() {
            journal.old_lock = self.put(LOCK, &plan.lock.to_toml(), &self.layout.lock(&self.env))?;
        }
        Ok(journal)
    }

    fn put(&mut self, name: &str, text: &str, target: &Path) -> Result<Option<Digest>> {
        self.make()?;
        stage_file(&self.folder.join(name), text, target)
    }

    /// Where the new entries of an agents' folder wait.
    pub fn open_dock(&mut self, folder: &Path, real: &Path) -> Result<PathBuf> {
        self.make()?;
        self.docks.open(&self.folder, folder, real)
    }

    pub fn put_delivered(&mut self, record: &Delivered) -> Result<()> {
        self.make()?;
        Ok(fs_err::write(self.folder.join(DELIVERED), serde_json::to_vec(record).map_err(std::io::Error::other)?)?)
    }

    pub fn put_record(&mut self, record: &Installed) -> Result<()> {
        self.make()?;
        Ok(fs_err::write(self.folder.join(RECORD), record.to_json())?)
    }

    pub fn commit(mut self, journal: &Journal, observer: &dyn Observer) -> Result<()> {
        if !self.made && journal.swaps.is_empty() {
            return Ok(());
        }
        self.make()?;
        fs_err::write(self.folder.join(JOURNAL), serde_json::to_vec(journal).expect("the journal is plain data"))?;
        (self.made, self.made_parent) = (false, false);
        apply(&self.layout, &self.reach, journal, observer)
            .map_err(|error| error.hint("once that is fixed, the next command finishes this one"))
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if self.made {
            let _ = docks::clear(&self.folder, &self.reach);
            self.docks.remove_made_folders();
        }
        if self.made_parent {
            let _ = fs_err::remove_dir_all(self.layout.folder());
        } else if self.made {
            let _ = fs_err::remove_dir_all(&self.folder);
        }
    }
}

/// Finishes the commit of a command that was stopped, or clears the stage of one that had not begun to commit.
pub fn recover(layout: &Layout, reach: &Reach, observer: &dyn Observer) -> Result<()> {
    let stage = stage_folder(layout);
    if inode(&stage)?.is_none() {
        return Ok(());
    }
    [layout.folder(), stage.clone(), stage.join(SKILLS)].iter().try_for_each(|path| refuse_link(path))?;
    let journal = disk::if_found(fs_err::read(stage.join(JOURNAL)))?
        .and_then(|json| serde_json::from_slice::<Journal>(&json).ok());
    let Some(mut journal) = journal.filter(|journal| journal.format == FORMAT) else {
        docks::clear(&stage, reach)?;
        return Ok(fs_err::remove_dir_all(stage)?);
    };
    refuse_links(layout, &journal.env)?;
    observer.note("finishing a command that was interrupted");
    // The old folders may have been edited since they were surveyed.
    let record = Installed::read(&layout.state(&journal.env)).ok().flatten();
    for swap in &mut journal.swaps {
        let old = record.as_ref().and_then(|record| record.skill(&swap.name));
        let compare = |path: &Path| old.map(|old| inspect::compare(path, layout, old, None)).transpose();
        swap.heed_edits(&layout.env(&journal.env), compare)?;
    }
    let delivered = Delivered::read(layout);
    journal.docks.iter_mut().try_for_each(|dock| dock.heed_edits(reach, delivered.as_ref()))?;
    apply(layout, reach, &journal, observer)
}

fn apply(layout: &Layout, reach: &Reach, journal: &Journal, observer: &dyn Observer) -> Result<()> {
    let (stage, env) = (stage_folder(layout), &journal.env);
    let files = [
        (SETTINGS, layout.project.join(settings::FILE), journal.old_settings),
        (LOCK, layout.lock(env), journal.old_lock),
    ];
    for (name, target, old) in files {
        if stage.join(name).is_file() && digest_of(&target)? == old {
            if name == LOCK && old.is_some() {
                fs_err::create_dir_all(layout.states())?;
                let mark = Lock::read(&stage.join(LOCK))?.map(|lock| lock.successor_mark()).unwrap_or_default();
                let text = mark + &String::from_utf8_lossy(&fs_err::read(&target)?).replace('\u{feff}', "");
                disk::replace(&layout.previous_lock(env), text.as_bytes(), Durability::Buffered)?;
            }
            fs_err::rename(stage.join(name), target)?;
        }
    }

    let (staged_skills, folder) = (stage.join(SKILLS), layout.env(env));
    if inode(&folder)?.is_some() {
        journal.swaps.iter().try_for_each(|swap| apply_swap(layout, &staged_skills, &folder, swap, observer))?;
    } else if stage.join(RECORD).exists() && staged_skills.exists() {
        fs_err::rename(&staged_skills, &folder)?;
    }

    journal.docks.iter().try_for_each(|dock| dock.apply(layout, reach, observer))?;

    for (name, target) in [(DELIVERED, layout.delivered()), (RECORD, layout.state(env))] {
        if stage.join(name).exists() {
            fs_err::create_dir_all(layout.states())?;
            fs_err::rename(stage.join(name), target)?;
        }
    }
    fs_err::remove_file(stage.join(JOURNAL))?;
    docks::clear(&stage, reach)?;
    remove_each_in(&staged_skills)?;
    Ok(fs_err::remove_dir_all(stage)?)
}

/// Deleting waits on the disk and not the processor, so many folders go on more threads than there are cores.
fn remove_each_in(folder: &Path) -> Result<()> {
    const THREADS: usize = 16;
    let entries = disk::if_found(fs_err::read_dir(folder))?.into_iter().flatten();
    let paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    std::thread::scope(|scope| {
        for share in paths.chunks(paths.len().div_ceil(THREADS).max(2)).skip(1) {
            // What fails here fails again, and is reported, when the stage is removed.
            scope.spawn(move || share.iter().try_for_each(fs_err::remove_dir_all));
        }
    });
    Ok(())
}

pub fn apply_swap(
    layout: &Layout,
    staged_skills: &Path,
    folder: &Path,
    swap: &Swap,
    observer: &dyn Observer,
) -> Result<()> {
    let (staged, target) = (staged_skills.join(swap.name.as_str()), folder.join(swap.name.as_str()));
    let aside = staged_skills.join(format!("{}.old", swap.name));
    let old = match swap.new {
        Some(new) => {
            if inode(&staged)? == Some(new) {
                exchange(&staged, &target, &aside)?;
            }
            if inode(&aside)?.is_some() { aside } else { staged }
        }
        None => {
            disk::if_found(fs_err::rename(&target, &aside))?;
            aside
        }
    };
    if swap.back_up && inode(&old)?.is_some() {
        back_up(layout, &old, &swap.name, observer)?;
    }
    Ok(())
}

/// Puts `staged` at `target` with no moment between the two. What was there ends up at `staged`, or at `aside` on a
/// file system that cannot exchange.
pub fn exchange(staged: &Path, target: &Path, aside: &Path) -> Result<()> {
    match rustix::fs::renameat_with(CWD, staged, CWD, target, RenameFlags::EXCHANGE) {
        Ok(()) => return Ok(()),
        Err(Errno::NOENT) => {}
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP | Errno::XDEV) => {
            disk::if_found(fs_err::rename(target, aside))?;
        }
        Err(fault) => return Err(error!(Io, "cannot replace this folder: {fault}").at(target)),
    }
    Ok(fs_err::rename(staged, target)?)
}

/// Moves `old` under `.skillpkg/.backup/`, and says where.
pub fn back_up(layout: &Layout, old: &Path, name: &Name, observer: &dyn Observer) -> Result<()> {
    fs_err::create_dir_all(backups(layout))?;
    let prefix = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S-").to_string();
    let backup = tempfile::Builder::new().prefix(&prefix).tempdir_in(backups(layout))?.keep().join(name.as_str());
    if old.is_symlink() && old.is_dir() {
        // The edits are in the cache, which may be cleaned.
        disk::copy_folder(old, &backup)?;
    } else {
        match fs_err::rename(old, &backup) {
            Err(fault) if fault.kind() == ErrorKind::CrossesDevices => disk::copy_entry(old, &backup)?,
            moved => moved?,
        }
    }
    observer.note(&format!("the edited `{name}` is backed up in `{}`", backup.display()));
    Ok(())
}

/// Whether a command is moving folders into place, or was stopped while it did.
pub fn is_committing(layout: &Layout) -> bool {
    stage_folder(layout).join(JOURNAL).exists()
}
