//! Finding the real Python or Node behind a name on the PATH, which is often a version manager's slow script.
//!
//! Each candidate is asked once, and its answer kept in the memo folder as a JSON file. The file's name is a hash of
//! all that the answer depends on, and of the folder's inode and birth time. Nobody can know those before the folder
//! exists here, so a memo that came with a copy of the project is never read.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;

use pep440_rs::{Version, VersionSpecifiers};
use serde::{Deserialize, Serialize};
use skillpkg_format::disk::{self, Durability};
use skillpkg_format::{Digest, Result, error};

use crate::{Host, locked};

const MEMO_FORMAT: u32 = 1;
const OLDEST_PYTHON: [u64; 3] = [3, 9, 0];
const NEWEST_PYTHON_MINOR: u64 = 25;
const OLDEST_NODE: [u64; 3] = [18, 0, 0];
const PYTHON_PROBE: &[&str] =
    &["-ISBc", "import sys; print('%d.%d.%d' % sys.version_info[:3]); print(sys._base_executable)"];
const NODE_PROBE: &[&str] = &["-p", "process.versions.node + '\\n' + process.execPath"];

#[derive(Clone, Serialize, Deserialize)]
struct Finding {
    format: u32,
    program: PathBuf,
    version: [u64; 3],
    /// Of `program`, when it was asked.
    stamp: String,
}

pub(super) fn python(requirement: Option<&str>, host: &Host) -> Result<PathBuf> {
    let wanted: Option<VersionSpecifiers> = requirement
        .map(|text| text.parse().map_err(|_| error!(Invalid, "`{text}` is not a Python version requirement")))
        .transpose()?;
    let fits = |version: [u64; 3]| {
        version >= OLDEST_PYTHON && wanted.as_ref().is_none_or(|wanted| wanted.contains(&Version::new(version)))
    };
    let numbered = (OLDEST_PYTHON[1]..=NEWEST_PYTHON_MINOR).rev().map(|minor| format!("python3.{minor}"));
    let names = ["python3".into(), "python".into()].into_iter().chain(numbered);
    let candidates = names.flat_map(|name| host.programs(name));
    let found = candidates.filter_map(|it| identify(&it, PYTHON_PROBE, host)).find(|it| fits(it.version));
    found.map(|it| it.program).ok_or_else(|| {
        error!(NotFound, "no Python on the PATH is `{}`", requirement.unwrap_or(">=3.9"))
            .hint("install such a Python, 3.9 or later, and put it on the PATH")
    })
}

pub(super) fn node(host: &Host) -> Result<PathBuf> {
    let mut found = host.programs("node".into()).filter_map(|it| identify(&it, NODE_PROBE, host));
    found.find(|it| it.version >= OLDEST_NODE).map(|it| it.program).ok_or_else(|| {
        error!(NotFound, "no Node.js on the PATH is version {} or later", OLDEST_NODE[0]).hint("install Node.js")
    })
}

/// Changes when the file is replaced or edited.
fn stamp(path: &Path) -> Option<String> {
    let file = path.metadata().ok()?;
    Some(format!("{} {} {} {}.{}", file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

fn identify(candidate: &Path, probe: &[&str], host: &Host) -> Option<Finding> {
    /// Spares a listing of many skills the same question where the memo is unwritable.
    static ASKED: Mutex<BTreeMap<String, Option<Finding>>> = Mutex::new(BTreeMap::new());

    let question = question(candidate, host);
    let is_current = |it: &Finding| it.format == MEMO_FORMAT && stamp(&it.program).as_ref() == Some(&it.stamp);
    let mut asked = locked(&ASKED);
    if let Some(known) = asked.get(&question).filter(|known| known.as_ref().is_none_or(is_current)) {
        return known.clone();
    }
    let file = host.memo.as_deref().and_then(|folder| memo_file(folder, &question));
    let remembered = file.as_ref().and_then(|file| serde_json::from_slice(&fs_err::read(file).ok()?).ok());
    let finding = remembered.filter(is_current).or_else(|| {
        let finding = ask(candidate, probe, host)?;
        if let (Some(file), Ok(bytes)) = (&file, serde_json::to_vec(&finding)) {
            let _ = disk::replace(file, &bytes, Durability::Buffered);
        }
        Some(finding)
    });
    asked.insert(question, finding.clone());
    finding
}

/// All that decides what `candidate` starts: itself, the PATH, and the settings of the usual version managers.
fn question(candidate: &Path, host: &Host) -> String {
    let steers = |name: &str| {
        name == "PATH"
            || (name.ends_with("_VERSION")
                && (name.contains("ENV_") || name.starts_with("ASDF_") || name.starts_with("MISE_")))
    };
    let variables: Vec<_> = host.variables.iter().filter(|(name, _)| steers(name)).collect();
    let beside_shims = candidate.ancestors().nth(2).map(|root| root.join("version"));
    let in_home =
        host.variables.get("HOME").into_iter().flat_map(|home| {
            [".tool-versions", ".config/mise/config.toml"].map(|settings| Path::new(home).join(settings))
        });
    let settings: Vec<_> = beside_shims.into_iter().chain(in_home).filter_map(|file| stamp(&file)).collect();
    format!("{candidate:?} {:?} {variables:?} {settings:?}", stamp(candidate))
}

fn memo_file(folder: &Path, question: &str) -> Option<PathBuf> {
    // A link would take our writes out of the project.
    let real_folder = |path: &Path| path.symlink_metadata().ok().filter(|it| it.is_dir());
    real_folder(folder.parent()?)?;
    let _ = fs_err::create_dir(folder);
    let identity = real_folder(folder)?;
    let key = format!("{} {} {:?} {question}", identity.dev(), identity.ino(), identity.created().ok()?);
    Some(folder.join(Digest::of(key).hex()).with_extension("json"))
}

/// Runs outside the project, whose files could otherwise tell a version manager what to start.
fn ask(candidate: &Path, probe: &[&str], host: &Host) -> Option<Finding> {
    let variables =
        host.variables.iter().filter(|(name, _)| !matches!(name.as_str(), "PWD" | "PYENV_DIR" | "NODE_OPTIONS"));
    let mut command = Command::new(candidate);
    command.args(probe).current_dir("/").env_clear().envs(variables).stdin(Stdio::null());
    let output = command.output().ok().filter(|output| output.status.success())?;
    let text = String::from_utf8(output.stdout).ok()?;
    let mut lines = text.lines().rev();
    let program = fs_err::canonicalize(lines.next().filter(|path| path.starts_with('/'))?).ok()?;
    let numbers: Vec<u64> = lines.next()?.split(['.', '-']).map_while(|number| number.parse().ok()).collect();
    Some(Finding { format: MEMO_FORMAT, version: numbers.try_into().ok()?, stamp: stamp(&program)?, program })
}
