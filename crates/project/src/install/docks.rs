//! The parts of the stage that lie in agents' folders.
//!
//! Such a folder may be on another file system, so its new entries wait inside it, in `.skillpkg-stage/`. The stage lists
//! these docks before it makes them. The list and the journal may come with a cloned project, so each folder that they
//! name must pass [`Reach::locate`] just before it is used.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use skillpkg_format::installed::{Delivered, Layout};
use skillpkg_format::{Digest, Observer, Result, disk};

use super::agents::{self, places::Reach};
use super::commit::{self, Swap};

const STAGING: &str = ".skillpkg-stage";
const LIST: &str = "docks.json";
/// The folder's new `.gitignore`; empty if it is to go.
pub const IGNORE: &str = ".ignore.new";

/// What the journal says of one agents' folder.
#[derive(Serialize, Deserialize)]
pub struct Dock {
    pub folder: PathBuf,
    pub old_ignore: Option<Digest>,
    pub swaps: Vec<Swap>,
}

/// The docks of one stage.
#[derive(Default)]
pub struct Docks {
    folders: Vec<PathBuf>,
    /// Folders made for a dock, innermost first, which go too if nothing is committed.
    made: Vec<PathBuf>,
}

impl Docks {
    /// Makes the dock of `folder`, whose real path is `real`.
    pub fn open(&mut self, stage: &Path, folder: &Path, real: &Path) -> Result<PathBuf> {
        self.folders.push(folder.to_owned());
        let list = serde_json::to_vec(&self.folders).map_err(std::io::Error::other)?;
        disk::replace(&stage.join(LIST), &list, disk::Durability::Buffered)?;
        self.made.splice(..0, real.ancestors().take_while(|it| !it.exists()).map(Path::to_owned));
        fs_err::create_dir_all(real)?;
        let staging = real.join(STAGING);
        disk::if_found(fs_err::remove_dir_all(&staging))?;
        fs_err::create_dir(&staging)?;
        Ok(staging)
    }

    pub fn remove_made_folders(&self) {
        self.made.iter().for_each(|folder| _ = fs_err::remove_dir(folder));
    }
}

/// Removes every dock that `stage` lists.
pub fn clear(stage: &Path, reach: &Reach) -> Result<()> {
    let list = disk::if_found(fs_err::read(stage.join(LIST)))?.unwrap_or_default();
    for folder in serde_json::from_slice::<Vec<PathBuf>>(&list).unwrap_or_default() {
        if let Ok(real) = reach.locate(&folder) {
            disk::if_found(fs_err::remove_dir_all(real.join(STAGING)))?;
        }
    }
    Ok(())
}

impl Dock {
    /// After an interruption: marks for a backup what was edited since it was surveyed.
    pub fn heed_edits(&mut self, reach: &Reach, record: Option<&Delivered>) -> Result<()> {
        let (folder, held) = (reach.locate(&self.folder)?, record.and_then(|it| it.folders.get(&self.folder)));
        self.swaps.iter_mut().try_for_each(|swap| {
            let old = held.and_then(|held| held.get(&swap.name));
            swap.heed_edits(&folder, |path| old.map(|old| agents::compare(path, old, None)).transpose())
        })
    }

    pub fn apply(&self, layout: &Layout, reach: &Reach, observer: &dyn Observer) -> Result<()> {
        let folder = reach.locate(&self.folder)?;
        let staging = folder.join(STAGING);
        commit::refuse_link(&staging)?;
        let (staged, target) = (staging.join(IGNORE), folder.join(".gitignore"));
        if staged.is_file() && commit::digest_of(&target)? == self.old_ignore {
            match fs_err::metadata(&staged)?.len() {
                0 => drop(disk::if_found(fs_err::remove_file(target))?),
                _ => fs_err::rename(staged, target)?,
            }
        }
        self.swaps.iter().try_for_each(|swap| commit::apply_swap(layout, &staging, &folder, swap, observer))
    }
}
