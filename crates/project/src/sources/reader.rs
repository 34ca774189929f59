//! Opens folders and commits, and reads skills there: each once in a command.

use std::collections::HashMap;
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use skillpkg_format::installed::Layout;
use skillpkg_format::skill::{Collection, Skill};
use skillpkg_format::{Error, Name, Observer, Recorder, Result, Warning, disk, error};
use skillpkg_registry::client::Access;
use skillpkg_registry::git::{GitRef, GitUrl, Mirror};
use tempfile::TempDir;

use crate::install::places;
use crate::settings::{self, Want};

const INSTALLED: &str = Layout::FOLDER;
/// Some collections have hundreds of dead links, which are not their user's to fix.
const MOST_WARNINGS: usize = 3;

struct Once<K, V>(Mutex<HashMap<K, V>>);

impl<K, V> Default for Once<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Once<K, V> {
    /// No lock is held during `make`, which may use other threads.
    fn get(&self, key: K, make: impl FnOnce() -> Result<V>) -> Result<V> {
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(value) = known().get(&key) {
            return Ok(value.clone());
        }
        let value = make()?;
        Ok(known().entry(key).or_insert(value).clone())
    }
}

/// What one command has fetched and read.
#[derive(Default)]
pub struct Memo {
    commits: Once<(String, Option<GitRef>), Result<String>>,
    exports: Once<(String, String), Arc<TempDir>>,
    skills: Once<PathBuf, Option<Arc<Read>>>,
}

pub struct Read {
    pub skill: Skill,
    /// Kept until the skill is chosen, and said once.
    warnings: Mutex<Vec<Warning>>,
}

/// A folder on this disk or in a commit.
#[derive(Clone)]
pub struct Spot {
    /// Its real path.
    pub folder: PathBuf,
    pub commit: Option<Commit>,
}

#[derive(Clone)]
pub struct Commit {
    pub url: GitUrl,
    pub reference: Option<GitRef>,
    pub id: String,
    files: Arc<TempDir>,
}

impl Spot {
    pub fn beside(&self, folder: PathBuf) -> Self {
        Self { folder, commit: self.commit.clone() }
    }

    /// Names the repository in place of the folder that its files were written to.
    pub fn relabel(&self, fault: &Error) -> Error {
        let Some(Commit { url, files, .. }) = &self.commit else { return fault.clone() };
        let relabel = |text: &str| text.replace(&*files.path().to_string_lossy(), url.as_str());
        let mut new = Error::new(fault.kind, relabel(&fault.message));
        new = fault.path.iter().fold(new, |new, path| new.at(relabel(&path.to_string_lossy())));
        new = fault.line.into_iter().fold(new, Error::on_line);
        new = fault.hint.iter().fold(new, Error::hint);
        new.with_details(fault.details.iter().map(|detail| self.relabel(detail)))
    }
}

/// The way from the real path `from` to the real path `to`.
fn relative(from: &Path, to: &Path) -> Result<String> {
    let path = places::way(from, to);
    path.into_os_string().into_string().map_err(|_| error!(Invalid, "this path is not UTF-8").at(to))
}

pub struct Reader<'a> {
    /// The project's real path.
    pub project: PathBuf,
    pub memo: &'a Memo,
    pub observer: &'a dyn Observer,
}

impl Reader<'_> {
    /// The folder at `path`, which is absolute or relative to the project.
    pub fn folder(&self, path: &Path) -> Result<Option<Spot>> {
        let Some(folder) = disk::if_found(fs_err::canonicalize(self.project.join(path)))? else { return Ok(None) };
        let installed = self.project.join(INSTALLED);
        if folder.starts_with(&installed) || self.project.join(path).starts_with(&installed) {
            return Err(error!(Invalid, "this is inside `{INSTALLED}`, whose folders installing replaces")
                .at(path)
                .hint("copy the skill to a folder of your own, and install that"));
        }
        Ok(Some(Spot { folder, commit: None }))
    }

    /// The commit that `reference` names.
    pub fn resolve(&self, access: &Access, url: &GitUrl, reference: Option<&GitRef>) -> Result<String> {
        self.memo.commits.get((url.key().into(), reference.cloned()), || {
            self.observer.begin(&format!("Fetching {url}"), 1);
            let commit = Mirror::open(&access.home.cache, url, access.offline)?.resolve(reference);
            self.observer.step();
            Ok(commit)
        })?
    }

    /// The folder `path` in the commit `id`, which `reference` led to.
    pub fn commit(
        &self,
        access: &Access,
        url: &GitUrl,
        reference: Option<&GitRef>,
        id: &str,
        path: &str,
    ) -> Result<Spot> {
        let files = self.memo.exports.get((url.key().into(), id.into()), || {
            let mirror = Mirror::open(&access.home.cache, url, access.offline)?;
            Ok(Arc::new(mirror.export(id)?))
        })?;
        let folder = disk::if_found(fs_err::canonicalize(files.path().join(settings::inner_path(path)?)))?;
        let Some(folder) = folder.filter(|folder| folder.starts_with(files.path())) else {
            return Err(error!(NotFound, "`{url}` has no folder `{path}` at commit {}", &id[..7])
                .hint(format!("if a skill has moved, remove it and run `skillpkg install {url} --skill NAME`")));
        };
        Ok(Spot {
            folder,
            commit: Some(Commit { url: url.clone(), reference: reference.cloned(), id: id.into(), files }),
        })
    }

    /// Links stay inside the commit, else the project, else the folder's git repository, else the folder.
    fn collection(&self, spot: &Spot) -> Collection {
        match &spot.commit {
            Some(commit) => Collection::commit(commit.files.path()),
            None if spot.folder.starts_with(&self.project) => Collection::folder(&self.project),
            None => {
                let repository = spot.folder.ancestors().find(|folder| folder.join(".git").exists());
                Collection::folder(repository.unwrap_or(&spot.folder))
            }
        }
    }

    /// The folders at and below `spot` that have a manifest.
    pub fn find(&self, spot: &Spot, observer: &dyn Observer) -> Result<Vec<Spot>> {
        let recorder = Recorder::default();
        let folders = self.collection(spot).find(&spot.folder, &recorder).map_err(|fault| spot.relabel(&fault))?;
        let warnings = recorder.into_warnings();
        warnings.iter().take(MOST_WARNINGS).for_each(|warning| observer.warn(spot.relabel(warning)));
        if warnings.len() > MOST_WARNINGS {
            observer.warn(error!(
                Invalid,
                "and {} more links or manifests are left out",
                warnings.len() - MOST_WARNINGS
            ));
        }
        Ok(folders.into_iter().map(|folder| spot.beside(folder)).collect())
    }

    pub fn read(&self, spot: &Spot, spare: Option<&Name>) -> Result<Option<Arc<Read>>> {
        self.memo.skills.get(spot.folder.clone(), || {
            let recorder = Recorder::default();
            let skill = self.collection(spot).read(&spot.folder, spare, &recorder).map_err(|it| spot.relabel(&it))?;
            Ok(skill.map(|mut skill| {
                if let Ok(project) = self.project.strip_prefix(&spot.folder) {
                    skill.files.retain(|file| {
                        !Path::new(&file.path).strip_prefix(project).is_ok_and(is_written_by_installing)
                    });
                }
                Arc::new(Read { skill, warnings: Mutex::new(recorder.into_warnings()) })
            }))
        })
    }

    /// The skill that the project calls `name`, which must be at `spot`.
    pub fn require(&self, spot: &Spot, name: &Name) -> Result<Arc<Read>> {
        self.read(spot, Some(name))?.ok_or_else(|| {
            let fault = error!(NotFound, "`{name}` comes from here, but there is no skill here").at(&spot.folder);
            spot.relabel(&fault.hint(format!("fix its `path`, or run `skillpkg remove {name}`")))
        })
    }

    pub fn say_warnings(&self, spot: &Spot, read: &Read) {
        let warnings = std::mem::take(&mut *read.warnings.lock().unwrap_or_else(PoisonError::into_inner));
        warnings.iter().for_each(|warning| self.observer.warn(spot.relabel(warning)));
    }

    /// The folder as a lock has it: inside its commit, or relative to the project.
    pub fn path_of(&self, spot: &Spot) -> Result<String> {
        match &spot.commit {
            Some(commit) => relative(commit.files.path(), &spot.folder),
            None => relative(&self.project, &spot.folder).map(|path| if path.is_empty() { ".".into() } else { path }),
        }
    }

    pub fn want_of(&self, spot: &Spot) -> Result<Want> {
        let path = self.path_of(spot)?;
        Ok(match spot.commit.clone() {
            Some(Commit { url, reference, .. }) => Want::Git { url, reference, path: Some(path) },
            None => Want::Path { path },
        })
    }
}

/// A skill that holds its own project must not hold its own lock or copies, or it would change with every install.
fn is_written_by_installing(in_project: &Path) -> bool {
    let parts: Vec<_> = in_project.iter().filter_map(|part| part.to_str()).collect();
    match parts[..] {
        [file] => file == settings::FILE || (file.starts_with("skillpkg.") && file.ends_with(".lock")),
        [agent, "skills", _, ..] => agent.starts_with('.'),
        _ => false,
    }
}
