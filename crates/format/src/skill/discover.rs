//! Finds every skill under some paths.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::root::{MANIFEST_JSON, is_manifest_name};
use super::tree::{INSTALLED, Listing, Place, Tree, dangling};
use super::{Manifest, Skill};
use crate::{Error, Name, Observer, Recorder, Result, Silent, Warning, error};

/// How far below a path skills are looked for.
pub(super) const MAX_DEPTH: usize = 64;

#[derive(Debug, Default)]
pub struct Discovered {
    /// Sorted by name and version.
    pub skills: Vec<Skill>,
    /// Sorted by path. It is never empty when `skills` is.
    pub failed: Vec<Failure>,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub path: PathBuf,
    pub error: Error,
}

/// What a walk comes across.
pub(super) enum Found {
    Folder(Place),
    Warning(Warning),
    Failure(Failure),
}

/// A path that the user named.
struct Start {
    place: Place,
    /// A manifest stands for its skill alone.
    is_manifest: bool,
}

/// Reads the skills under `paths`, which together are the published tree. Each is a folder or a manifest.
pub fn discover(paths: &[PathBuf], rename: Option<&Name>, observer: &dyn Observer) -> Discovered {
    let mut failed = Vec::new();
    let mut starts = Vec::new();
    for (path, start) in paths.iter().zip(paths.par_iter().map(|path| start(path)).collect::<Vec<_>>()) {
        match start {
            Ok(start) => starts.extend(start),
            Err(error) => failed.push(Failure { path: path.clone(), error }),
        }
    }
    let tree = Tree::new(starts.iter().map(|start| start.place.real.clone()));
    let found: Vec<_> = starts
        .par_iter()
        .flat_map(|start| walk(&start.place, &tree, if start.is_manifest { 0 } else { MAX_DEPTH }))
        .collect();
    let (mut places, mut warnings, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    for found in found {
        match found {
            Found::Folder(place) => places.extend(seen.insert(place.real.clone()).then_some(place)),
            Found::Warning(warning) => warnings.push(warning),
            Found::Failure(failure) => failed.push(failure),
        }
    }

    observer.begin("Reading", places.len());
    let read = |place: &Place| {
        let recorder = Recorder::default();
        let skill = Skill::read_at(place, &tree, rename, &recorder);
        observer.step();
        (skill, recorder.into_warnings())
    };
    let mut groups = BTreeMap::<_, Vec<Skill>>::new();
    for (place, (skill, said)) in places.iter().zip(places.par_iter().map(read).collect::<Vec<_>>()) {
        warnings.extend(said);
        match skill {
            Ok(Some(skill)) => {
                groups.entry((skill.name.clone(), skill.manifest.version.clone())).or_default().push(skill)
            }
            Ok(None) => {}
            Err(error) => failed.push(Failure { path: place.shown.clone(), error }),
        }
    }
    // A nested skill's files are its parent's too, so the same warning can come twice.
    let mut said = HashSet::new();
    warnings.into_iter().filter(|warning| said.insert(warning.to_string())).for_each(|warning| observer.warn(warning));

    let mut skills = Vec::new();
    for one in groups.into_par_iter().map(|(_, copies)| one_of(copies)).collect::<Vec<_>>() {
        match one {
            Ok(skill) => skills.push(skill),
            Err(failure) => failed.push(failure),
        }
    }
    let first = paths.first().map_or(Path::new("."), PathBuf::as_path);
    match (rename, skills.len() + failed.len()) {
        (_, 0) => failed.push(Failure { path: first.into(), error: no_skill(first) }),
        (Some(name), 1) => skills.iter_mut().for_each(|skill| skill.name = name.clone()),
        (Some(_), count) => {
            let error = error!(Invalid, "`--name` names one skill, but there are {count} here")
                .at(first)
                .hint("give the path of that skill's manifest");
            skills.clear();
            failed.push(Failure { path: first.into(), error });
        }
        (None, _) => {}
    }
    failed.sort_by(|a, b| a.path.cmp(&b.path));
    Discovered { skills, failed }
}

pub(super) fn no_skill(path: &Path) -> Error {
    error!(NotFound, "there is no skill here").at(path).hint(
        "a skill is a folder with a `SKILL.md`, a `skill.json`, a `skill.toml`, or a `manifest.json` that has \
         `skill_id`, `kind` or `parameters`",
    )
}

/// `None` for what a shell's `*` brings along: other files, and links to installed copies.
fn start(path: &Path) -> Result<Option<Start>> {
    if !path.try_exists().unwrap_or(true) {
        return Err(error!(NotFound, "there is no such file or folder").at(path));
    }
    if fs_err::metadata(path)?.is_dir() {
        let place = Place::open(path)?;
        let is_installed = path.components().as_path().is_symlink() && is_installed(&place.real);
        return Ok((!is_installed).then_some(Start { place, is_manifest: false }));
    }
    if !path.file_name().and_then(OsStr::to_str).is_some_and(is_manifest_name) {
        return Ok(None);
    }
    let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    Ok(Some(Start { place: Place::open(folder)?, is_manifest: true }))
}

fn is_installed(real: &Path) -> bool {
    real.iter().any(|part| part == INSTALLED)
}

/// Never follows a link to a folder: a target inside the tree is found where it is.
pub(super) fn walk(place: &Place, tree: &Tree, depth_left: usize) -> Vec<Found> {
    let listing = match place.list() {
        Ok(listing) => listing,
        Err(error) => return vec![Found::Failure(Failure { path: place.shown.clone(), error })],
    };
    let mut found = Vec::new();
    if has_own_manifest(place, &listing, &mut found) {
        found.push(Found::Folder(place.clone()));
    }
    let inner: Vec<_> = listing
        .entries
        .iter()
        .filter(|(_, kind)| depth_left > 0 && !kind.is_file())
        .map(|(name, kind)| (place.child(name, &listing), kind))
        .filter(|(child, _)| listing.ignores.excluding(&child.real, true).is_none())
        .collect();
    found.par_extend(inner.par_iter().flat_map_iter(|(child, kind)| match kind.is_dir() {
        true => walk(child, tree, depth_left - 1),
        false => linked_skill(child, tree).into_iter().collect(),
    }));
    found
}

/// A warning for a link to a skill that will not be found.
fn linked_skill(link: &Place, tree: &Tree) -> Option<Found> {
    let target = fs_err::canonicalize(&link.real).ok()?;
    let is_lost = target.is_dir() && tree.relative(&target).is_none() && !is_installed(&target);
    is_lost.then(|| {
        let warning = error!(Invalid, "this link leads outside the published tree, so no skills are looked for in it");
        Found::Warning(warning.at(&link.shown))
    })
}

fn has_own_manifest(place: &Place, listing: &Listing, found: &mut Vec<Found>) -> bool {
    let (mut sure, mut maybe) = (false, false);
    for (name, kind) in &listing.entries {
        if kind.is_dir() || !name.to_str().is_some_and(is_manifest_name) {
            continue;
        }
        let (real, shown) = (place.real.join(name), place.shown_path(name));
        let is_common_name = name.eq_ignore_ascii_case(MANIFEST_JSON);
        if let Some(file) = listing.ignores.excluding(&real, false) {
            let warning = error!(Invalid, "this manifest is left out, because `{}` excludes it", file.display());
            found.extend((!is_common_name).then(|| Found::Warning(warning.at(shown))));
            continue;
        }
        match kind.is_symlink().then(|| fs_err::canonicalize(&real)) {
            Some(Err(_)) => found.push(Found::Warning(dangling(&shown))),
            // An alias of a skill that lives elsewhere.
            Some(Ok(target)) if !target.starts_with(&place.real) => {}
            _ if is_common_name => maybe = true,
            _ => sure = true,
        }
    }
    sure || (maybe && !matches!(Manifest::read(&place.shown, &Silent), Ok(None)))
}

/// The one skill that folders of one name and version stand for, if they are the same.
fn one_of(mut copies: Vec<Skill>) -> Result<Skill, Failure> {
    if copies.len() > 1 {
        copies.sort_by_cached_key(|skill| {
            let hidden = skill
                .folder
                .iter()
                .filter(|part| *part != "." && *part != ".." && part.as_encoded_bytes().starts_with(b"."));
            (hidden.count(), skill.folder.iter().count(), skill.folder.clone())
        });
        let files = |skill: &Skill| match skill.contents() {
            Ok(contents) => Ok(contents.files),
            Err(error) => Err(Failure { path: skill.folder.clone(), error }),
        };
        let first = &copies[0];
        let expected = files(first)?;
        let mut differences = Vec::new();
        for other in &copies[1..] {
            let actual = files(other)?;
            let at = expected.iter().zip(&actual).take_while(|(a, b)| a == b).count();
            let path = [expected.get(at), actual.get(at)].into_iter().flatten().map(|file| &file.path).min();
            differences.extend(path.map(|path| format!("`{}` (at `{path}`)", other.folder.display())));
        }
        if !differences.is_empty() {
            let version = first.manifest.version.as_ref().map(|version| format!("@{version}")).unwrap_or_default();
            let (name, folder, others) = (&first.name, first.folder.display(), differences.join(" and "));
            let error = error!(Invalid, "the folders that hold `{name}{version}` differ: `{folder}` and {others}")
                .hint("give each its own name or version, or list all but one in `.skillignore`");
            return Err(Failure { path: first.folder.clone(), error });
        }
    }
    Ok(copies.swap_remove(0))
}
