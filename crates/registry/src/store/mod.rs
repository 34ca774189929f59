//! A registry on this disk: a bare git repository whose branch `main` holds the logs and tarballs.
//!
//! Readers take a [`Snapshot`] of one commit and never wait. Writers check first and alone ([`Store::review`], then
//! [`Store::accept`]), and take turns only to store their objects and move the branch.
//!
//! A registry on a git host is the same thing over a mirror.

mod blobs;
mod branch;
mod cache;
mod changes;
mod commit;
mod foresee;
mod init;
mod log_file;
mod objects;
pub mod outside;
mod packs;
mod push;
mod repack;
mod replica;
mod review;
mod snapshot;
mod step;
mod tree;
mod upstream;
mod warm;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use git2::{ErrorCode, Oid, Repository};
use skillpkg_format::log::REGISTRY_LOG;
use skillpkg_format::{Digest, Error, Name, Result, error};

use self::cache::Caches;
pub(crate) use self::log_file::LogFile;
pub use self::review::Review;
pub use self::snapshot::Snapshot;
pub use self::step::{Position, Step};
use self::tree::Tree;
pub use self::warm::Warm;
use crate::directory::{DiskFinder, Finder};
use crate::remote::{LogQuery, Receiver, Remote, Submission};
use crate::wire::{Content, MAX_LOG_BYTES};

const BRANCH: &str = "refs/heads/main";

/// A tarball above this size is kept as a loose object, which can be streamed, and is never cached.
const LARGE_BYTES: u64 = 1 << 20;

const IDLE_HANDLES: usize = 8;

/// Cheap to clone; clones share their caches.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    path: PathBuf,
    /// A libgit2 handle serves one thread at a time.
    idle: Mutex<Vec<Repository>>,
    packs: packs::Packs,
    caches: Caches,
    is_long_lived: bool,
    upstream: Option<upstream::Upstream>,
    outside: outside::Outside,
}

impl Store {
    /// Opens the registry at exactly `path`.
    pub fn open(path: &Path) -> Result<Self> {
        Self::unchecked(path, 0, false, None)?.checked()
    }

    fn unchecked(
        path: &Path,
        tarball_bytes: u64,
        is_long_lived: bool,
        upstream: Option<upstream::Upstream>,
    ) -> Result<Self> {
        let (path, caches) = (std::path::absolute(path)?, Caches::new(tarball_bytes));
        Ok(Self(Arc::new(Shared {
            path,
            idle: Mutex::default(),
            packs: Default::default(),
            caches,
            is_long_lived,
            upstream,
            outside: Default::default(),
        })))
    }

    fn checked(self) -> Result<Self> {
        match self.snapshot()?.find(REGISTRY_LOG)? {
            Some(_) => Ok(self),
            None => Err(self.no_registry()),
        }
    }

    pub fn path(&self) -> &Path {
        &self.0.path
    }

    fn tip(&self) -> Result<Oid> {
        let tip = self.git(|repository| match repository.refname_to_id(BRANCH) {
            Err(fault) if fault.code() == ErrorCode::NotFound => Ok(None),
            other => other.map(Some),
        })?;
        tip.ok_or_else(|| self.no_registry())
    }

    fn git<T>(&self, work: impl FnOnce(&Repository) -> Result<T, git2::Error>) -> Result<T> {
        let idle = || self.0.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let reused = idle().pop();
        let repository = reused.map_or_else(|| Repository::open_bare(self.path()), Ok).map_err(|fault| {
            if fault.code() == ErrorCode::NotFound { self.no_registry() } else { git_error(&fault, self.path()) }
        })?;
        let outcome = work(&repository).map_err(|fault| git_error(&fault, self.path()));
        let mut idle = idle();
        if idle.len() < IDLE_HANDLES {
            idle.push(repository);
        }
        outcome
    }

    /// Reads an object. A repack may have moved it under an open handle, so a failure gets a second try with a new one.
    fn read<T>(&self, work: impl Fn(&Repository) -> Result<T, git2::Error>) -> Result<T> {
        self.git(&work).or_else(|_| {
            self.close_handles();
            self.git(|repository| work(&Repository::open_bare(repository.path())?))
        })
    }

    /// Lets go of packs that were deleted.
    fn close_handles(&self) {
        self.0.idle.lock().unwrap_or_else(PoisonError::into_inner).clear();
        self.0.packs.close();
    }

    fn no_registry(&self) -> Error {
        let location = match &self.0.upstream {
            Some(upstream) => crate::Location::Git(upstream.url.clone()),
            None => crate::Location::Disk(self.path().to_owned()),
        };
        let check = match (&self.0.upstream, host_among(self.path())) {
            (Some(_), _) => "check the URL".to_owned(),
            (None, Some(host)) => format!("write `https://{host}` if you meant a server"),
            (None, None) => "check the path".to_owned(),
        };
        error!(NotFound, "there is no registry at `{location}`")
            .hint(format!("{check}, or make one with `skillpkg registry init {location}`"))
    }
}

/// The part of `path` that does not exist, if it starts like a URL whose scheme was left out.
fn host_among(path: &Path) -> Option<&str> {
    let rest = path.strip_prefix(path.ancestors().find(|it| it.exists())?).ok()?.to_str()?;
    let first = rest.split('/').next()?;
    (first.contains(['.', ':']) && !first.starts_with('.') && !rest.ends_with(".git")).then_some(rest)
}

fn git_error(fault: &git2::Error, path: &Path) -> Error {
    error!(Io, "cannot use this git repository: {}", fault.message()).at(path)
}

impl Remote for Store {
    fn fetch(&self, query: &LogQuery, packages: &[Digest], receiver: &mut dyn Receiver) -> Result<()> {
        let (update, snapshot) = self.mending(|| {
            let snapshot = self.snapshot_for(query, packages)?;
            snapshot.obtain_for(query, packages)?;
            Ok((snapshot.logs(query)?, snapshot))
        })?;
        receiver.logs(update)?;
        let mut seen = BTreeSet::new();
        let mut packages = snapshot.packages(packages.iter().copied().filter(|&digest| seen.insert(digest)).collect());
        let delivered = packages.try_for_each(|found| {
            let (digest, mut package) = found?;
            receiver.package(digest, package.size(), &mut package)
        });
        // It is too late to start again, but the next command finds a sound mirror.
        self.mending(|| delivered.clone())
    }

    fn names(&self) -> Result<Option<Vec<Name>>> {
        self.mending(|| self.snapshot()?.names().map(Some))
    }

    fn finder(&self, cache: &Path) -> Box<dyn Finder> {
        Box::new(DiskFinder::new(self.clone(), cache))
    }

    fn submit(&self, submission: &Submission) -> Result<()> {
        self.refresh()?;
        self.accept(self.review(submission)?, submission)
    }
}

impl Store {
    /// The registry as it is on this disk now. Reads the branch, and nothing else if that has not moved.
    pub fn snapshot(&self) -> Result<Snapshot> {
        self.snapshot_at(self.tip()?)
    }

    fn snapshot_at(&self, commit: Oid) -> Result<Snapshot> {
        let root = self.0.caches.trees.get_or_insert_with(&commit, || {
            self.read(|repository| Ok(Arc::new(Tree::from_git(&repository.find_commit(commit)?.tree()?))))
        })?;
        Ok(Snapshot { store: self.clone(), commit, root })
    }

    fn tree(&self, id: Oid) -> Result<Arc<Tree>> {
        let read = || self.read(|repository| Ok(Arc::new(Tree::from_git(&repository.find_tree(id)?))));
        self.0.caches.trees.get_or_insert_with(&id, read)
    }

    fn log_text(&self, id: Oid, one_of_many: bool) -> Result<Bytes> {
        Ok(self.open_blob(id, MAX_LOG_BYTES, one_of_many)?.into_bytes()?)
    }

    /// Streams a blob above `held_bytes`. Loading the packs' indexes pays only in a server, or for `one_of_many`.
    fn open_blob(&self, id: Oid, held_bytes: u64, one_of_many: bool) -> Result<Content> {
        // A damaged blob falls through to libgit2, which names the damage.
        let take = |content: Content| match content.size() > held_bytes {
            true => Some(content),
            false => packs::intact(content, id).map(Content::from),
        };
        let known = self.0.packs.find(id);
        let may_list = known.is_none() && (one_of_many || self.0.is_long_lived);
        if let Some(content) = known.and_then(|packed| take(packed.blob()?)) {
            return Ok(content);
        }
        if let Some(content) = objects::open_loose(self.path(), id)?.and_then(take) {
            return Ok(content);
        }
        self.obtain(&[id])?;
        if may_list {
            self.0.packs.list(self.path());
            if let Some(content) = self.0.packs.find(id).and_then(|packed| take(packed.blob()?)) {
                return Ok(content);
            }
        }
        self.read(|repository| Ok(Bytes::copy_from_slice(repository.odb()?.read(id)?.data()).into()))
    }
}
