//! Skills that come from no registry: pinning, staging and comparing those of folders and git repositories.

mod import;
mod pick;
mod reader;
mod spec;

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use skillpkg_format::installed::Installed;
use skillpkg_format::lock::{Lock, LockedSkill, PythonNeeds, Source};
use skillpkg_format::tarball::Contents;
use skillpkg_format::{Error, ErrorKind, Name, Result, Version, bail, error};

pub(crate) use self::import::import;
pub(crate) use self::reader::Memo;
use self::reader::{Reader, Spot};
pub use self::spec::{GitSpec, Spec};
use crate::registries::default_name;
use crate::settings::Want;
use crate::solve::Root;
use crate::{Environment, Session};

/// The version of a skill whose manifest gives none, as on its first publish.
const UNVERSIONED: Version = Version::new(1, 0, 0);

/// A skill that the project asks for.
pub(crate) struct Request<'a> {
    pub name: &'a Name,
    pub want: &'a Want,
    /// Whether a locked git skill may move to a newer commit.
    pub updating: bool,
}

enum Step {
    Done(Root),
    /// To be read, and left as it was locked if its files are the same.
    Pin(Spot, Option<LockedSkill>),
}

impl Reader<'_> {
    fn pin(&self, name: &Name, spot: &Spot, live: bool) -> Result<LockedSkill> {
        let (read, path) = (self.require(spot, name)?, self.path_of(spot)?);
        self.say_warnings(spot, &read);
        let files = || read.skill.contents().map(|contents| contents.hash()).map_err(|fault| spot.relabel(&fault));
        let source = match &spot.commit {
            Some(commit) => Source::Git {
                url: commit.url.to_string(),
                reference: commit.reference.as_ref().map(|it| it.as_str().into()),
                commit: commit.id.clone(),
                path,
                files: files()?,
            },
            None => Source::Path { path, files: (!live).then(files).transpose()? },
        };
        let manifest = &read.skill.manifest;
        let (version, dependencies) = (manifest.version.clone().unwrap_or(UNVERSIONED), manifest.dependencies.clone());
        let (kind, python) = (manifest.kind, PythonNeeds::of(manifest));
        Ok(LockedSkill { name: name.clone(), version, kind, source, python, dependencies, direct: true, local: false })
    }

    fn path_source(&self, name: &Name, path: &str) -> Result<Spot> {
        self.folder(Path::new(path))?.ok_or_else(|| {
            error!(NotFound, "`{name}` comes from `{path}`, which does not exist")
                .hint(format!("fix its `path`, or run `skillpkg remove {name}`"))
        })
    }

    fn stage(&self, locked: &LockedSkill, spot: &Spot, staged: &Path) -> Result<Contents> {
        let name = &locked.name;
        let read = self.require(spot, name)?;
        if let Source::Path { path, files: None } = &locked.source {
            // The stage is one level deeper than the environment's folder, where this link will be.
            fs_err::os::unix::fs::symlink(Path::new("../..").join(path), staged)?;
            return Ok(Contents { files: Vec::new(), manifest: read.skill.manifest.clone() });
        }
        let contents = read.skill.copy_to(staged).map_err(|fault| spot.relabel(&fault))?;
        let is_as_locked =
            (contents.manifest.kind, &PythonNeeds::of(&contents.manifest)) == (locked.kind, &locked.python);
        match &locked.source {
            source if source.files() == Some(contents.hash()) && is_as_locked => Ok(contents),
            source if source.files() == Some(contents.hash()) => Err(error!(
                Untrusted,
                "the lock and the manifest of `{name}` differ in its kind or Python requirements"
            )
            .hint("restore the lock from git, or remove the skill and install it again")),
            Source::Path { path, .. } => {
                Err(error!(Untrusted, "the files of `{name}` in `{path}` have changed since they were locked"))
            }
            _ => Err(error!(Untrusted, "the lock's hash of `{name}` is not that of the files in its commit")
                .hint("restore the lock from git, or remove the skill and install it again")),
        }
    }
}

impl Session<'_> {
    fn reader(&self) -> Result<Reader<'_>> {
        let project = fs_err::canonicalize(self.project.root())?;
        Ok(Reader { project, memo: &self.memo, observer: self.observer })
    }

    /// What the resolver starts from. A git skill that `known` has needs no git.
    pub(crate) fn root(&self, name: &Name, want: &Want, known: Option<&Lock>) -> Result<Root> {
        Ok(self.roots(&[Request { name, want, updating: false }], known)?.remove(0))
    }

    /// [`Self::root`] for each request in turn, read in parallel.
    pub(crate) fn roots(&self, requests: &[Request], known: Option<&Lock>) -> Result<Vec<Root>> {
        let (reader, is_dev) = (self.reader()?, self.env.is_dev());
        let steps = requests.iter().map(|request| self.step(&reader, request, known)).collect::<Result<Vec<_>>>()?;
        let finish = |(step, request): (Step, &Request)| match step {
            Step::Done(root) => Ok(root),
            Step::Pin(spot, locked) => {
                let mut pinned = reader.pin(request.name, &spot, is_dev)?;
                if let (Source::Path { path, .. }, Want::Path { path: written }) = (&mut pinned.source, request.want) {
                    path.clone_from(written);
                }
                Ok(Root::Fixed(locked.filter(|it| it.source.files() == pinned.source.files()).unwrap_or(pinned)))
            }
        };
        if steps.iter().all(|step| matches!(step, Step::Done(_))) {
            return steps.into_iter().zip(requests).map(finish).collect();
        }
        steps.into_par_iter().zip(requests).map(finish).collect::<Vec<_>>().into_iter().collect()
    }

    fn step(&self, reader: &Reader, request: &Request, known: Option<&Lock>) -> Result<Step> {
        let &Request { name, want, updating } = request;
        let (url, reference, path) = match want {
            Want::Registry { range, registry } => {
                let registry = registry.clone().unwrap_or_else(default_name);
                return Ok(Step::Done(Root::Registry { registry, range: range.clone() }));
            }
            Want::Path { path } => {
                let keys = ["env", self.env.name.as_str(), "skills", name.as_str()];
                let keys = if self.env.settings.skills.get(name) == Some(want) { &keys[..] } else { &keys[2..] };
                let spot = reader.path_source(name, path).map_err(|fault| self.project.locate(fault, keys))?;
                return Ok(Step::Pin(spot, None));
            }
            Want::Git { url, reference, path } => (url, reference.as_ref(), path.as_deref()),
        };
        let mut locked = known.into_iter().flat_map(|lock| lock.skill(name).into_iter().chain(&lock.onward));
        let locked = locked.find(|skill| skill.name == *name && want.describes(skill));
        let locked = locked.map(|skill| LockedSkill { direct: true, local: false, ..skill.clone() });
        let access = &self.registries.choice.access;
        let newest = || reader.resolve(access, url, reference);
        if let Some(skill @ LockedSkill { source: Source::Git { commit, .. }, .. }) = &locked
            && (!updating || *commit == newest()?)
        {
            return Ok(Step::Done(Root::Fixed(skill.clone())));
        }
        let spot = reader.commit(access, url, reference, &newest()?, path.unwrap_or_default());
        let spot = spot.map_err(|fault| fault.context(format!("`{name}`")))?;
        Ok(Step::Pin(if path.is_some() { spot } else { reader.search(&spot, name)? }, locked))
    }

    /// What `locked` would become, if it is a git or pinned path skill whose own files have changed.
    pub fn newest_of_source(&self, locked: &LockedSkill) -> Result<Option<LockedSkill>> {
        let (reader, access) = (self.reader()?, &self.registries.choice.access);
        let spot = match &locked.source {
            Source::Registry { .. } | Source::Path { files: None, .. } => return Ok(None),
            Source::Path { path, .. } => reader.path_source(&locked.name, path)?,
            Source::Git { url, reference, commit, path, .. } => {
                let (url, reference) = (url.parse()?, reference.as_deref().map(str::parse).transpose()?);
                let newest = reader.resolve(access, &url, reference.as_ref())?;
                if newest == *commit {
                    return Ok(None);
                }
                reader.commit(access, &url, reference.as_ref(), &newest, path)?
            }
        };
        let newest =
            LockedSkill { direct: locked.direct, local: locked.local, ..reader.pin(&locked.name, &spot, false)? };
        Ok((newest.source.files() != locked.source.files()).then_some(newest))
    }

    /// The live skills of `lock` whose manifests no longer say what `record` does. Planning has read them already.
    pub(crate) fn outgrown<'l>(&self, lock: &'l Lock, record: &Installed) -> BTreeSet<&'l Name> {
        let reader = LazyCell::new(|| self.reader().ok());
        let differs = |locked: &LockedSkill| {
            let Source::Path { path, files: None } = &locked.source else { return None };
            let (name, reader) = (&locked.name, reader.as_ref()?);
            let (old, read) = (record.skill(name)?, reader.require(&reader.path_source(name, path).ok()?, name).ok()?);
            let new = &read.skill.manifest;
            Some((old.kind, old.has_skill_md, &old.env_keys) != (new.kind, new.skill_md.is_some(), &new.env_keys))
        };
        lock.skills.iter().filter(|locked| differs(locked) == Some(true)).map(|locked| &locked.name).collect()
    }

    /// Copies the skill in a live folder: not all that is there, since a lock can name any folder.
    pub(crate) fn copy_live(&self, name: &Name, path: &str, to: &Path) -> Result<()> {
        let reader = self.reader()?;
        reader.require(&reader.path_source(name, path)?, name)?.skill.copy_to(to).map(drop)
    }

    /// Puts the locked files of a path or git skill at `staged`.
    pub(crate) fn stage_source(&self, locked: &LockedSkill, staged: &Path) -> Result<Contents> {
        Ok(self.stage_sources(&[(locked, staged.into())], false)?.remove(0))
    }

    /// [`Self::stage_source`] for many skills, in parallel.
    pub(crate) fn stage_sources(&self, skills: &[(&LockedSkill, PathBuf)], is_rollback: bool) -> Result<Vec<Contents>> {
        let reader = self.reader()?;
        let advise = |locked: &LockedSkill, fault: Error| match &locked.source {
            Source::Path { path, .. } if is_rollback => {
                fault.hint(format!("restore `{path}` as it was locked, or go back to another lock with `--to GIT_REV`"))
            }
            Source::Path { .. } if fault.kind == ErrorKind::Untrusted && fault.hint.is_none() => {
                fault.hint(format!("restore them, or lock them as they are with {}", self.relocking(&locked.name)))
            }
            _ => fault,
        };
        let spots = skills.iter().map(|(locked, _)| self.locked_spot(&reader, locked).map_err(|it| advise(locked, it)));
        let spots = spots.collect::<Result<Vec<_>>>()?;
        let staged: Vec<_> =
            skills.par_iter().zip(spots).map(|((locked, staged), spot)| reader.stage(locked, &spot, staged)).collect();
        skills.iter().zip(staged).map(|((locked, _), staged)| staged.map_err(|it| advise(locked, it))).collect()
    }

    /// The commands that bring the present files of the path skill `name` to this environment, the way that it came.
    fn relocking(&self, name: &Name) -> String {
        let update = |env: &Environment| format!("`skillpkg update {name}{}`", env.option());
        if self.env.settings.skills.contains_key(name) {
            return update(&self.env);
        }
        let upstreams = self.project.upstreams(&self.env.name).unwrap_or_default();
        // In dev the folder is live, so there is nothing to lock.
        let locked = upstreams.iter().rev().filter(|it| !it.is_dev() && self.project.layout.lock(&it.name).exists());
        let step = |env: &Environment| match env.from {
            Some(_) => format!("`skillpkg promote {} {name}`", env.name),
            None => update(env),
        };
        locked.chain([&self.env]).map(step).collect::<Vec<_>>().join(", then ")
    }

    fn locked_spot(&self, reader: &Reader, locked: &LockedSkill) -> Result<Spot> {
        let name = &locked.name;
        match &locked.source {
            Source::Registry { .. } => bail!(Invalid, "`{name}` comes from a registry"),
            Source::Path { path, .. } => reader.path_source(name, path),
            Source::Git { url, commit, path, .. } => url
                .parse()
                .and_then(|url| reader.commit(&self.registries.choice.access, &url, None, commit, path))
                .map_err(|fault| fault.context(format!("`{name}`"))),
        }
    }
}
