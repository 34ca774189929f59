//! The commits of one remote repository that have been needed so far: `git/<hash of the URL>/` in the cache.

use std::path::{Path, PathBuf};

use git2::{Oid, Repository, RepositoryInitOptions};
use skillpkg_format::{Digest, ErrorKind, Result, disk, error};
use tempfile::TempDir;

use super::{GitRef, GitUrl, damaged, export};

/// What git takes for all of the history, also in a repository that is shallow.
const WHOLE_HISTORY: &str = "--depth=2147483647";

pub struct Mirror {
    url: GitUrl,
    folder: PathBuf,
    bare: PathBuf,
    offline: bool,
    /// Commands take turns in a mirror.
    _turn: fs_err::File,
}

/// The bare repository in `folder`, made if need be, and a lock on that folder.
pub(crate) fn claim_repository(folder: &Path) -> Result<(PathBuf, fs_err::File)> {
    fs_err::create_dir_all(folder)?;
    let turn = fs_err::File::open(folder)?;
    turn.file().lock()?;
    let bare = folder.join("objects.git");
    if !bare.exists() {
        renew_repository(&bare)?;
    }
    Ok((bare, turn))
}

/// Puts an empty repository in the place of `bare`, which the caller has claimed.
pub(crate) fn renew_repository(bare: &Path) -> Result<()> {
    let (scratch, mut options) = (TempDir::new_in(bare.parent().unwrap_or(bare))?, RepositoryInitOptions::new());
    let draft = scratch.path().join("new");
    Repository::init_opts(&draft, options.bare(true).external_template(false)).map_err(damaged)?;
    disk::if_found(fs_err::rename(bare, scratch.path().join("old")))?;
    Ok(fs_err::rename(draft, bare)?)
}

impl Mirror {
    pub fn open(cache: &Path, url: &GitUrl, offline: bool) -> Result<Self> {
        let folder = cache.join("git").join(&Digest::of(url.key()).hex()[..32]);
        let (bare, turn) = claim_repository(&folder)?;
        Ok(Self { url: url.clone(), folder, bare, offline, _turn: turn })
    }

    /// Runs `work`. If that fails and git finds the mirror damaged, runs it again in an empty one.
    fn mending<T>(&self, work: impl Fn(&Repository) -> Result<T>) -> Result<T> {
        let attempt = || work(&Repository::open_bare(&self.bare).map_err(damaged)?);
        match attempt() {
            Err(_) if !self.offline && super::is_damaged(&self.bare) => {
                renew_repository(&self.bare).and_then(|()| attempt())
            }
            outcome => outcome,
        }
    }

    /// The commit that `reference`, or the default branch, names now; offline, the one that it named last.
    pub fn resolve(&self, reference: Option<&GitRef>) -> Result<String> {
        self.mending(|repository| self.resolve_in(repository, reference))
    }

    fn resolve_in(&self, repository: &Repository, reference: Option<&GitRef>) -> Result<String> {
        let name = reference.map_or("HEAD", GitRef::as_str);
        let local = format!("refs/fetched/{}", Digest::of(name).hex());
        let cached = || {
            let by_name = repository.find_reference(&local).and_then(|it| it.peel_to_commit()).ok();
            let by_id = || repository.find_commit_by_prefix(reference.filter(|it| it.is_hex())?.as_str()).ok();
            by_name.or_else(by_id).map(|commit| commit.id().to_string())
        };
        if (self.offline || reference.is_some_and(GitRef::is_commit))
            && let Some(commit) = cached()
        {
            return Ok(commit);
        }
        let url = &self.url;
        if self.offline {
            return Err(error!(Unreachable, "`{name}` of `{url}` is not in the cache")
                .hint("run the command once without `--offline`"));
        }
        let missing = || {
            error!(NotFound, "`{url}` has no branch, tag or commit `{name}`")
                .hint(format!("`git ls-remote {url}` lists its branches and tags"))
        };
        match self.fetch("--depth=1", &[&format!("+{name}:{local}")]) {
            // No host takes a shortened id, and some take no id at all.
            Err(fault) if fault.kind == ErrorKind::NotFound && reference.is_some_and(GitRef::is_hex) => {
                self.fetch(WHOLE_HISTORY, &["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"])?;
            }
            Err(fault) if fault.kind == ErrorKind::NotFound => return Err(missing()),
            outcome => outcome?,
        }
        cached().ok_or_else(missing)
    }

    fn fetch(&self, depth: &str, refspecs: &[&str]) -> Result<()> {
        super::clear_locks(&self.bare)?;
        let args = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"];
        super::fetch_to_depth(&self.bare, &args, depth, &self.url, refspecs)
    }

    /// Writes the files of `commit`, which is fetched if need be, to a folder that lasts as long as the result.
    pub fn export(&self, commit: &str) -> Result<TempDir> {
        self.mending(|repository| {
            let commit = self.resolve_in(repository, Some(&commit.parse()?))?;
            let tree = Oid::from_str(&commit).and_then(|id| repository.find_commit(id)?.tree()).map_err(damaged)?;
            let folder = tempfile::Builder::new().prefix("files").tempdir_in(fs_err::canonicalize(&self.folder)?)?;
            export::write(repository, tree.id(), folder.path()).map_err(|it| it.context(format!("`{}`", self.url)))?;
            Ok(folder)
        })
    }
}
