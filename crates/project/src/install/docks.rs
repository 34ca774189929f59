//! The parts of the stage that lie in agents' folders.
//!
//! Such a folder may be on another file system, so its new entries wait inside it, in `.skillpkg-stage/`. The stage lists
//! these docks before it makes them. The list may come with a cloned project, and a folder may become a link, so each
//! one must pass [`Reach::locate`] just before it is used.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use skillpkg_format::{Digest, Result, disk};

use super::agents::places::Reach;
use super::journal::{self, Swap};
use super::stage::require_writable;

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
        real.ancestors().find(|it| it.exists()).map(require_writable).transpose()?;
        self.folders.push(folder.to_owned());
        let list = serde_json::to_vec(&self.folders).map_err(std::io::Error::other)?;
        disk::replace(&stage.join(LIST), &list, disk::Durability::Buffered)?;
        self.made.splice(..0, real.ancestors().take_while(|it| !it.exists()).map(Path::to_owned));
        fs_err::create_dir_all(real)?;
        let staging = staging(real);
        disk::if_found(fs_err::remove_dir_all(&staging))?;
        fs_err::create_dir(&staging)?;
        Ok(staging)
    }

    pub fn remove_made_folders(&self) {
        self.made.iter().for_each(|folder| _ = fs_err::remove_dir(folder));
    }
}

/// The dock in the agents' folder `real`.
pub fn staging(real: &Path) -> PathBuf {
    real.join(".skillpkg-stage")
}

/// The docks that `stage` lists.
pub fn listed(stage: &Path, reach: &Reach) -> Result<Vec<PathBuf>> {
    let list = disk::if_found(fs_err::read(stage.join(LIST)))?.unwrap_or_default();
    let folders = serde_json::from_slice::<Vec<PathBuf>>(&list).unwrap_or_default();
    Ok(folders.iter().filter_map(|folder| reach.locate(folder).ok()).map(|real| staging(&real)).collect())
}

impl Dock {
    pub fn move_ignore_file(&self, real: &Path) -> Result<()> {
        let (staged, target) = (staging(real).join(IGNORE), real.join(".gitignore"));
        if staged.is_file() && !target.is_symlink() && journal::digest_of(&target)? == self.old_ignore {
            match fs_err::metadata(&staged)?.len() {
                0 => drop(disk::if_found(fs_err::remove_file(target))?),
                _ => fs_err::rename(staged, target)?,
            }
        }
        Ok(())
    }
}
