//! How an installed folder differs from what was put there.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jiff::Timestamp;
use rayon::prelude::*;
use rustix::fs::{AtFlags, Mode, OFlags, Stat};
use serde::Serialize;
use skillpkg_format::installed::{Installed, InstalledSkill, Layout};
use skillpkg_format::lock::{Lock, LockedSkill, Source};
use skillpkg_format::tarball::{self, FileRecord};
use skillpkg_format::{Digest, Error, Name, Observer, Result, disk, error};

use super::shelf;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Difference {
    /// Within the skill's folder; empty for the folder itself.
    pub path: String,
    pub problem: Problem,
    /// The agents' folder that holds this copy of the skill; absent for the environment's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agents_folder: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Problem {
    Missing,
    Empty,
    /// Other bytes, though nobody wrote to it since the install and the machine has restarted: a power cut.
    Torn,
    ModeChanged,
    Modified,
    Added,
    /// The folder holds another release than the lock names, or one that the lock lacks.
    NotAsLocked,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Missing => "missing",
            Self::Empty => "empty",
            Self::Torn => "damaged",
            Self::ModeChanged => "executable bit changed",
            Self::Modified => "modified",
            Self::Added => "added",
            Self::NotAsLocked => "not what the lock says",
        })
    }
}

impl Difference {
    pub(super) fn of_folder(problem: Problem) -> Self {
        Self { path: String::new(), problem, agents_folder: None }
    }

    /// This difference, at its path from the project's root.
    pub fn report(&self, env: &Name, skill: &Name) -> Error {
        let folder = self.agents_folder.clone().unwrap_or_else(|| Layout { project: PathBuf::new() }.env(env));
        error!(Untrusted, "{}", self.problem).at(folder.join(skill.as_str()).join(&self.path))
    }

    /// Whether someone's work is in it. Anything else is damage, which installing repairs.
    pub(super) fn is_edit(&self) -> bool {
        matches!(self.problem, Problem::Modified | Problem::Added)
    }

    /// Whether deleting the file loses bytes that skillpkg did not write.
    pub(super) fn holds_data(&self) -> bool {
        self.is_edit() || self.problem == Problem::Torn
    }
}

/// Names the `.skillpkg` folder on its disk; a copy or a clone of it gets another name.
pub fn place(layout: &Layout) -> Result<String> {
    let metadata = fs_err::metadata(layout.folder())?;
    let born = metadata.created().ok().and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    Ok(format!("{}-{}", metadata.ino(), born.unwrap_or_default().as_nanos()))
}

pub fn machine_restarted_since(time: Timestamp) -> bool {
    let uptime = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    Timestamp::now().as_second() - time.as_second() > uptime.tv_sec
}

/// Installed files are not flushed, so after a restart they are hashed once. So are those of a copied project.
pub fn is_believed(checked: Timestamp, recorded_place: &str, layout: &Layout) -> bool {
    !machine_restarted_since(checked) && place(layout).is_ok_and(|place| place == recorded_place)
}

/// Whether `skill` is the record of installing `locked`.
pub fn records(skill: &InstalledSkill, locked: &LockedSkill) -> bool {
    skill.locked.name.as_str() == locked.name.as_str()
        && match locked.source.files() {
            Some(files) => tarball::files_hash(&skill.files) == files,
            None => skill.locked.source == locked.source,
        }
}

pub fn is_executable(mode: u32) -> bool {
    mode & 0o100 != 0
}

/// Whether each of `files` has its size and mode, none was written after `since`, and nothing was added beside them.
#[allow(clippy::unnecessary_cast, reason = "the widths of these fields differ between platforms")]
pub fn is_untouched(folder: &Path, files: &[FileRecord], since: Timestamp) -> bool {
    let Ok(handle) = rustix::fs::open(folder, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()) else { return false };
    let stat = |path: &str| rustix::fs::statat(&handle, path, AtFlags::SYMLINK_NOFOLLOW).ok();
    let is_old = |stat: &Stat| !is_after(stat.st_mtime as i64, stat.st_mtime_nsec as i64, since);
    let is_as_recorded = |file: &FileRecord| {
        stat(&file.path).is_some_and(|it| {
            it.st_size as u64 == file.size && is_executable(it.st_mode as u32) == file.executable && is_old(&it)
        })
    };
    // With their last `/`, and empty for the top.
    let prefixes = files.iter().flat_map(|file| file.path.match_indices('/').map(|(end, _)| &file.path[..=end]));
    let prefixes: BTreeSet<_> = prefixes.chain([""]).collect();
    let paths = LazyCell::new(|| files.iter().map(|file| file.path.as_str()).collect::<BTreeSet<_>>());
    let has_no_stranger = |prefix: &str| {
        let is_expected = |entry: fs_err::DirEntry| {
            let name = entry.file_name().to_string_lossy().into_owned();
            let path = format!("{prefix}{name}");
            is_litter(prefix, &name) || paths.contains(path.as_str()) || prefixes.contains((path + "/").as_str())
        };
        fs_err::read_dir(folder.join(prefix)).is_ok_and(|mut entries| entries.all(|it| it.is_ok_and(is_expected)))
    };
    // Adding to a folder changes its time, so only such a folder is listed.
    let is_unchanged = |prefix: &str| stat(if prefix.is_empty() { "." } else { prefix }).is_some_and(|it| is_old(&it));
    files.iter().all(is_as_recorded) && prefixes.iter().all(|prefix| is_unchanged(prefix) || has_no_stranger(prefix))
}

fn is_after(seconds: i64, nanoseconds: i64, time: Timestamp) -> bool {
    (seconds, nanoseconds) > (time.as_second(), time.subsec_nanosecond().into())
}

/// Whether the entry `name` in the folder `prefix` is what tools leave behind. A repository is someone's work, and a
/// `.pyc` outside `__pycache__` is a module that Python imports.
fn is_litter(prefix: &str, name: &str) -> bool {
    tarball::is_litter(name) && name != ".git" && (!name.ends_with(".pyc") || prefix.ends_with("__pycache__/"))
}

/// Whether anything inside `folder` was written, or moved there, after `since`. No link is followed.
pub fn has_changed(folder: &Path, since: Timestamp) -> Result<bool> {
    let mut pending = Vec::from_iter(fs_err::symlink_metadata(folder)?.is_dir().then(|| folder.to_owned()));
    while let Some(folder) = pending.pop() {
        for entry in fs_err::read_dir(folder)? {
            let entry = entry?;
            if is_litter("", &entry.file_name().to_string_lossy()) {
                continue;
            }
            let it = entry.metadata()?;
            // A further hard link, from any project, changes the other time.
            let is_shared = it.is_file() && it.nlink() > 1;
            let (seconds, nanoseconds) =
                if is_shared { (it.mtime(), it.mtime_nsec()) } else { (it.ctime(), it.ctime_nsec()) };
            if is_after(seconds, nanoseconds, since) {
                return Ok(true);
            }
            pending.extend(it.is_dir().then(|| entry.path()));
        }
    }
    Ok(false)
}

/// How `folder` differs from `skill`, by hashing. `checked` is when it last matched.
pub fn compare(
    folder: &Path,
    layout: &Layout,
    skill: &InstalledSkill,
    checked: Option<Timestamp>,
) -> Result<Vec<Difference>> {
    let Some(metadata) = disk::if_found(fs_err::symlink_metadata(folder))? else {
        return Ok(vec![Difference::of_folder(Problem::Missing)]);
    };
    if let Source::Path { path, files: None } = &skill.locked.source {
        let real = |path: &Path| fs_err::canonicalize(path).ok();
        return Ok(match metadata.is_symlink() {
            true if real(folder).is_some_and(|it| Some(it) == real(&layout.project.join(path))) => Vec::new(),
            true => vec![Difference::of_folder(Problem::Missing)],
            false => vec![Difference::of_folder(Problem::Modified)],
        });
    }
    // Any other link may lead to the user's own files, which are neither to be read nor to be named.
    if metadata.is_symlink() && !shelf::holds(folder) {
        return Ok(vec![Difference::of_folder(if folder.exists() { Problem::Modified } else { Problem::Missing })]);
    }
    compare_files(folder, &skill.files, checked)
}

pub fn compare_files(folder: &Path, files: &[FileRecord], checked: Option<Timestamp>) -> Result<Vec<Difference>> {
    if folder.is_file() {
        return Ok(vec![Difference::of_folder(Problem::Modified)]);
    }
    let torn_before = checked.filter(|&time| machine_restarted_since(time));
    let mut expected: BTreeMap<_, _> = files.iter().map(|file| (file.path.as_str(), file)).collect();
    let (mut differences, mut pending) = (Vec::new(), vec![String::new()]);
    while let Some(prefix) = pending.pop() {
        for entry in disk::if_found(fs_err::read_dir(folder.join(&prefix)))?.into_iter().flatten() {
            let entry = entry?;
            let file_name = entry.file_name().to_string_lossy().into_owned();
            let (path, metadata) = (format!("{prefix}{file_name}"), entry.metadata()?);
            let problem = match expected.remove(path.as_str()) {
                None if file_name == ".git" => Problem::Added,
                None if is_litter(&prefix, &file_name) && !holds_any(&expected, &path) => continue,
                None if metadata.is_dir() => {
                    pending.push(path + "/");
                    continue;
                }
                None => Problem::Added,
                Some(_) if !metadata.is_file() => Problem::Modified,
                Some(file)
                    if metadata.len() == file.size
                        && Digest::of_reader(fs_err::File::open(entry.path())?)?.0 == file.digest =>
                {
                    if is_executable(metadata.mode()) == file.executable {
                        continue;
                    }
                    Problem::ModeChanged
                }
                Some(_) if metadata.len() == 0 => Problem::Empty,
                Some(_) if torn_before.is_some_and(|time| metadata.mtime() <= time.as_second()) => Problem::Torn,
                Some(_) => Problem::Modified,
            };
            differences.push(Difference { path, problem, agents_folder: None });
        }
    }
    differences.extend(
        expected.into_keys().map(|path| Difference { path: path.into(), ..Difference::of_folder(Problem::Missing) }),
    );
    differences.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(differences)
}

fn holds_any(files: &BTreeMap<&str, &FileRecord>, folder: &str) -> bool {
    files.keys().any(|path| path.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/')))
}

/// The error for a folder that is in the way of the skill `name`, from which it has these `differences`.
pub fn foreign(folder: &Path, name: &Name, differences: &[Difference]) -> Error {
    const MOST_SHOWN: usize = 8;
    let files = differences.iter().filter(|it| !it.path.is_empty()).take(MOST_SHOWN);
    error!(Invalid, "skillpkg did not install this folder, and it differs from `{name}`")
        .at(folder)
        .with_details(files.map(|it| error!(Invalid, "{}", it.problem).at(&it.path)))
        .hint("not even `--force` touches it: move it elsewhere or delete it, then run the command again")
}

pub fn verify(
    layout: &Layout,
    env: &Name,
    lock: &Lock,
    record: Option<&Installed>,
    observer: &dyn Observer,
) -> Result<BTreeMap<Name, Vec<Difference>>> {
    observer.begin("Verifying", lock.skills.len());
    let check = |locked: &LockedSkill| {
        observer.step();
        let differences = match record.and_then(|record| record.skill(&locked.name)) {
            Some(skill) if records(skill, locked) => compare(&layout.skill(env, &locked.name), layout, skill, None)?,
            Some(_) => vec![Difference::of_folder(Problem::NotAsLocked)],
            None => vec![Difference::of_folder(Problem::Missing)],
        };
        Ok((locked.name.clone(), differences))
    };
    let mut report: BTreeMap<_, _> = lock.skills.par_iter().map(check).collect::<Result<_>>()?;
    for skill in record.iter().flat_map(|record| &record.skills) {
        report.entry(skill.locked.name.clone()).or_insert_with(|| vec![Difference::of_folder(Problem::NotAsLocked)]);
    }
    Ok(report)
}
