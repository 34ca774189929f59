//! `.skillpkg/.stage/journal.json`: what a commit is to do, so that the next command can finish it.
//!
//! - It holds names, and no path but those of agents' folders (see [`super::docks`]).
//! - It names its `.skillpkg` folder, so one that came with a clone or a copy is never carried out.
//! - One that does not parse was cut short, and then no rename has happened.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use skillpkg_format::installed::Layout;
use skillpkg_format::{Digest, Name, Result, disk, error};

use super::docks::Dock;
use super::inspect;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Journal {
    format: u32,
    place: String,
    pub env: Name,
    /// A folder that changed after this holds an edit that nobody has looked at.
    pub began: Timestamp,
    pub is_rollback: bool,
    /// The hashes of the files that the staged ones replace. One that someone has changed since is left alone.
    pub old_settings: Option<Digest>,
    pub old_lock: Option<Digest>,
    pub swaps: Vec<Swap>,
    pub docks: Vec<Dock>,
}

/// One skill's folder, added, replaced or removed. Inodes tell how far that has come.
#[derive(Serialize, Deserialize)]
pub struct Swap {
    #[serde(deserialize_with = "Name::deserialize_with_canary")]
    pub name: Name,
    /// Absent for an addition.
    pub old: Option<u64>,
    /// Absent for a removal.
    pub new: Option<u64>,
    pub back_up: bool,
}

pub fn inode(path: &Path) -> Result<Option<u64>> {
    Ok(disk::if_found(fs_err::symlink_metadata(path))?.map(|metadata| metadata.ino()))
}

pub fn digest_of(path: &Path) -> Result<Option<Digest>> {
    Ok(disk::if_found(fs_err::read(path))?.map(Digest::of))
}

impl Swap {
    /// Makes the entry `name` of `folder` what it is in `staging`, which may be nothing.
    pub fn new(name: &Name, staging: &Path, folder: &Path, back_up: bool) -> Result<Self> {
        let (old, new) = (inode(&folder.join(name.as_str()))?, inode(&staging.join(name.as_str()))?);
        Ok(Self { name: name.clone(), old, new, back_up })
    }
}

impl Journal {
    pub fn new(env: &Name, began: Timestamp) -> Self {
        Self {
            format: FORMAT,
            place: String::new(),
            env: env.clone(),
            began,
            is_rollback: false,
            old_settings: None,
            old_lock: None,
            swaps: Vec::new(),
            docks: Vec::new(),
        }
    }

    pub fn write(&mut self, path: &Path, layout: &Layout) -> Result<()> {
        self.place = inspect::place(layout)?;
        Ok(fs_err::write(path, serde_json::to_vec(self).map_err(std::io::Error::other)?)?)
    }

    pub fn read(path: &Path, layout: &Layout) -> Result<Option<Self>> {
        let Some(json) = disk::if_found(fs_err::read(path))? else { return Ok(None) };
        match serde_json::from_slice::<Self>(&json) {
            Ok(journal) if journal.format == FORMAT && journal.place == inspect::place(layout)? => Ok(Some(journal)),
            Err(fault) if !fault.is_data() => Ok(None),
            _ => {
                Err(error!(Untrusted, "this unfinished change was begun elsewhere, or by another version of skillpkg")
                    .at(path.parent().unwrap_or(path))
                    .hint("delete this folder, and run `skillpkg install --force`, which backs up what it replaces"))
            }
        }
    }
}
