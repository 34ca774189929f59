//! What the last finished install put in one environment's folder.
//!
//! `.skillpkg/<env>/<name>/` holds the skills, and `.skillpkg/.state/<env>.json` this record, which is replaced last.
//! `.skillpkg/.state/.agents.json` records what was delivered to the agents' folders.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::lock::{LockedRegistry, LockedSkill, Route};
use crate::log::{Deprecation, Yank};
use crate::tarball::FileRecord;
use crate::{Digest, Kind, Name, Result, disk, error};

pub const FORMAT: u32 = 1;

/// Where a project keeps what git ignores. No name starts with a dot, so no environment clashes with these folders.
#[derive(Clone, Debug)]
pub struct Layout {
    pub project: PathBuf,
}

impl Layout {
    pub const FOLDER: &str = ".skillpkg";

    pub fn folder(&self) -> PathBuf {
        self.project.join(Self::FOLDER)
    }

    pub fn env(&self, env: &Name) -> PathBuf {
        self.folder().join(env.as_str())
    }

    pub fn skill(&self, env: &Name, skill: &Name) -> PathBuf {
        self.env(env).join(skill.as_str())
    }

    pub fn states(&self) -> PathBuf {
        self.folder().join(".state")
    }

    pub fn state(&self, env: &Name) -> PathBuf {
        self.states().join(format!("{env}.json"))
    }

    pub fn delivered(&self) -> PathBuf {
        self.states().join(".agents.json")
    }

    /// The lock as it was before its last change here.
    pub fn previous_lock(&self, env: &Name) -> PathBuf {
        self.states().join(format!("{env}.previous.lock"))
    }

    /// The newest file of the call log.
    pub fn call_log(&self, env: &Name) -> PathBuf {
        self.folder().join(".calls").join(format!("{env}.jsonl"))
    }

    /// Where Python's virtual environments are, and what is known of the interpreters.
    pub fn toolchains(&self) -> PathBuf {
        self.folder().join(".toolchains")
    }

    pub fn venv(&self, venv: &Venv) -> PathBuf {
        self.toolchains().join(venv.folder_name())
    }

    /// The routes that have halted on this machine.
    pub fn halts(&self, env: &Name) -> PathBuf {
        self.states().join(format!("{env}.halts.json"))
    }

    pub fn lock(&self, env: &Name) -> PathBuf {
        self.project.join(format!("skillpkg.{env}.lock"))
    }
}

/// Where a user's agents keep their settings, and so where the global project delivers.
#[derive(Clone, Debug)]
pub struct UserFolders {
    pub home: PathBuf,
    /// The XDG config folder.
    pub config: PathBuf,
    /// `CLAUDE_CONFIG_DIR`.
    pub claude: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LinkMode {
    #[default]
    Copy,
    Hardlink,
    Symlink,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Installed {
    pub format: u32,
    /// When the files were last known to match.
    pub checked: Timestamp,
    /// Identifies the folder on its disk, so that a record that was copied or cloned is not believed.
    pub place: String,
    /// Sorted by name.
    pub skills: Vec<InstalledSkill>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub routes: Vec<Route>,
    /// For each registry of the lock: what the lock says of it, and a fingerprint of the logs that confirmed the skills.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub confirmed: Vec<(LockedRegistry, Digest)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InstalledSkill {
    pub locked: LockedSkill,
    pub kind: Kind,
    pub has_skill_md: bool,
    pub link_mode: LinkMode,
    /// As the registry said when it was last asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub yanked: Option<Yank>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deprecated: Option<Deprecation>,
    /// Empty for a live folder.
    pub files: Vec<FileRecord>,
    /// The secrets that it needs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub env_keys: Vec<String>,
    /// Where its Python packages are, if it needs any; or why it lacks them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub venv: Option<Result<Venv>>,
}

/// A virtual environment, which all skills with the same pins and interpreter share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Venv {
    pub pins: Digest,
    /// Of the interpreter's real path.
    pub interpreter: Digest,
}

impl Venv {
    pub const PREFIX: &str = "venv-";

    /// How the folders with these pins start, whatever their interpreter.
    pub fn prefix_of(pins: Digest) -> String {
        format!("{}{}-", Self::PREFIX, &pins.hex()[..32])
    }

    pub fn folder_name(&self) -> String {
        Self::prefix_of(self.pins) + &self.interpreter.hex()[..12]
    }
}

/// What skillpkg has put in the agents' folders.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delivered {
    pub format: u32,
    /// The environment that they show.
    pub env: Name,
    /// As in [`Installed`].
    pub checked: Timestamp,
    pub place: String,
    /// By real folder, relative to the project when inside it.
    pub folders: BTreeMap<PathBuf, BTreeMap<Name, Delivery>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    Copy(Vec<FileRecord>),
    /// A symbolic link with this text.
    Link(PathBuf),
}

impl Delivered {
    /// An unreadable record counts as none: installing adopts the folders that match.
    pub fn read(layout: &Layout) -> Option<Self> {
        let record = serde_json::from_slice::<Self>(&fs_err::read(layout.delivered()).ok()?).ok()?;
        (record.format == FORMAT).then_some(record)
    }
}

impl InstalledSkill {
    /// Whether it is yanked for security, so that it must not run.
    pub fn is_unsafe(&self) -> bool {
        self.yanked.as_ref().is_some_and(|yank| yank.security)
    }
}

impl Installed {
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let Some(bytes) = disk::if_found(fs_err::read(path))? else { return Ok(None) };
        match serde_json::from_slice::<Self>(&bytes) {
            Ok(installed) if installed.format == FORMAT => Ok(Some(installed)),
            _ => Err(error!(Invalid, "the record of installed skills cannot be read")
                .at(path)
                .hint("run `skillpkg install`")),
        }
    }

    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("the record is plain data")
    }

    pub fn skill(&self, name: &Name) -> Option<&InstalledSkill> {
        self.skills.binary_search_by(|skill| skill.locked.name.cmp(name)).ok().map(|index| &self.skills[index])
    }
}
