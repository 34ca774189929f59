//! `skillpkg check`: a dry run of `publish`, and the lint.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rayon::prelude::*;
use skillpkg_format::skill::{Discovered, Manifest, Skill, discover};
use skillpkg_format::{ErrorKind, Kind, Name, Observer, Result, Silent, Version, Warning, error};
use skillpkg_quality::lint::{self, Finding, Rule, Surroundings};
use skillpkg_quality::search::{Document, overlaps};
use skillpkg_registry::client::Client;
use skillpkg_runtime::Schema;

use crate::pack::located;
use crate::search::{SearchOptions, Similar, similar, similar_in_meaning};
use crate::{Failed, Publication, PublishOptions, publish};

/// A publish of more new names than this leaves overlap to `check`.
const MOST_COMPARED: usize = 100;

#[derive(Default)]
pub struct CheckOptions {
    /// Another name for the one skill.
    pub name: Option<Name>,
    /// How overlap with the registry's skills is judged.
    pub search: SearchOptions,
}

#[derive(Debug)]
pub struct Checked {
    /// How many skills were found, readable or not.
    pub skills: usize,
    /// Whether the checks that need the registry were made.
    pub registry_checked: bool,
    /// What `publish` would refuse.
    pub errors: Vec<Failed>,
    pub warnings: Vec<Finding>,
}

pub fn check(client: &mut Client, paths: &[PathBuf], options: &CheckOptions, observer: &dyn Observer) -> Checked {
    let (name, listener) = (options.name.as_ref(), Listener { observer, warnings: Mutex::default() });
    let rehearsal =
        PublishOptions { dry_run: true, uncompressed: true, name: name.cloned(), ..PublishOptions::default() };
    let outcome = (!client.is_offline()).then(|| publish(client, paths, &rehearsal, &listener));
    let found = discover(paths, name, if outcome.is_some() { &Silent } else { &listener });

    let registry_checked = matches!(outcome, Some(Ok(_)));
    let unchecked = "versions, owners, dependencies and overlap were not checked against the registry";
    let errors = match outcome {
        Some(Ok(publication)) => publication.failed,
        Some(Err(error)) if error.kind != ErrorKind::Unreachable => {
            let path = client.location().to_string().into();
            local_faults(&found).into_iter().chain([Failed { path, error }]).collect()
        }
        Some(Err(error)) => {
            observer.warn(error.context(unchecked));
            local_faults(&found)
        }
        None => {
            observer.note(&format!("{unchecked}, because of `--offline`"));
            local_faults(&found)
        }
    };

    let rivals = rivals(&found.skills, registry_checked.then_some(client), &options.search, observer);
    let places: HashMap<_, _> = found.skills.iter().enumerate().map(|(place, it)| (&*it.folder, place)).collect();
    let (mut said, mut unowned) = (vec![Vec::new(); found.skills.len()], Vec::new());
    for warning in listener.warnings.into_inner().unwrap_or_else(|poisoned| poisoned.into_inner()) {
        match warning.path.as_deref().and_then(|path| path.ancestors().find_map(|folder| places.get(folder))) {
            Some(&place) => said[place].push(warning),
            None => unowned.push(Finding::of_packaging(&warning)),
        }
    }
    let compile = |schema: &_| Schema::compile(schema).map(drop);
    let lint = |(place, skill): (usize, &Skill)| {
        lint::lint(skill, &Surroundings { rivals: &rivals[place], warnings: &said[place], compile: &compile })
    };
    let mut warnings: Vec<_> = found.skills.par_iter().enumerate().flat_map_iter(lint).collect();
    warnings.extend(unowned);
    // A nested skill's files are its parent's too.
    let mut seen = HashSet::new();
    warnings.retain(|it| seen.insert((it.path.clone(), it.line, it.message.clone())));
    Checked { skills: found.skills.len() + found.failed.len(), registry_checked, errors, warnings }
}

/// Passes progress on, and keeps the warnings that are about a file.
struct Listener<'a> {
    observer: &'a dyn Observer,
    warnings: Mutex<Vec<Warning>>,
}

impl Observer for Listener<'_> {
    fn warn(&self, warning: Warning) {
        match warning.path {
            Some(_) => self.warnings.lock().unwrap_or_else(|poisoned| poisoned.into_inner()).push(warning),
            None => self.observer.warn(warning),
        }
    }

    fn note(&self, text: &str) {
        self.observer.note(text);
    }

    fn begin(&self, work: &str, steps: usize) {
        self.observer.begin(work, steps);
    }

    fn step(&self) {
        self.observer.step();
    }
}

/// What stops skills from being read or packed.
fn local_faults(found: &Discovered) -> Vec<Failed> {
    let unread = found.failed.iter().map(|it| Failed { path: it.path.clone(), error: it.error.clone() });
    let unpacked = found.skills.par_iter().filter_map(|skill| {
        let error = skill.contents().and_then(|_| skill.interface()).err()?;
        Some(Failed { path: skill.folder.clone(), error: located(error, &skill.folder) })
    });
    unread.chain(unpacked.collect::<Vec<_>>()).collect()
}

/// For each skill, those of the tree and the registry that a model could confuse with it, the closest first.
fn rivals(
    skills: &[Skill],
    client: Option<&mut Client>,
    options: &SearchOptions,
    observer: &dyn Observer,
) -> Vec<Vec<String>> {
    let places: Vec<_> = (0..skills.len()).filter(|&place| skills[place].manifest.kind != Kind::Library).collect();
    let documents: Vec<_> =
        places.iter().map(|&place| Document::of(&skills[place].name, &skills[place].manifest)).collect();
    let mut rivals = vec![Vec::new(); skills.len()];
    for (a, b, similarity) in overlaps(&documents) {
        for (own, other) in [(a, b), (b, a)].map(|(own, other)| (own, &skills[places[other]].name)) {
            if !refers_to(&documents[own], other) {
                rivals[places[own]].push((similarity, format!("`{other}`")));
            }
        }
    }
    let local: HashSet<_> = skills.iter().map(|skill| &skill.name).collect();
    let published = client.map(|client| published_rivals(client, &documents, &local, options, observer));
    places.iter().zip(published.unwrap_or_default()).for_each(|(&place, published)| rivals[place].extend(published));
    rivals.into_iter().map(closest_first).collect()
}

/// A description that names the other skill has told the two apart. A name of one word may be there by chance.
fn refers_to(document: &Document, other: &Name) -> bool {
    let mut words = document.description.split(|it| !Name::allows(it));
    other.as_str().contains(['-', '_']) && words.any(|word| word.parse::<Name>().is_ok_and(|it| it == *other))
}

fn closest_first(mut rivals: Vec<(f32, String)>) -> Vec<String> {
    rivals.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
    let mut seen = HashSet::new();
    rivals.into_iter().map(|(_, name)| name).filter(|name| seen.insert(name.clone())).collect()
}

/// The registry's rivals of each document, less those that are `known`. A search that fails adds none.
fn published_rivals(
    client: &mut Client,
    documents: &[Document],
    known: &HashSet<&Name>,
    options: &SearchOptions,
    observer: &dyn Observer,
) -> Vec<Vec<(f32, String)>> {
    if documents.is_empty() {
        return Vec::new();
    }
    let mut rivals = vec![Vec::new(); documents.len()];
    let mut add = |found: Result<Vec<Vec<Similar>>>, how: &str| {
        let found =
            found.map_err(|it| observer.warn(it.context(format!("overlap{how} with the registry was not checked"))));
        for ((rivals, document), similar) in rivals.iter_mut().zip(documents).zip(found.unwrap_or_default()) {
            let others = similar.into_iter().filter(|it| !known.contains(&it.name) && !refers_to(document, &it.name));
            rivals.extend(others.map(|it| (it.similarity, format!("`{}@{}`", it.name, it.version))));
        }
    };
    add(similar(client, documents, observer), "");
    if let Some(settings) = &options.semantic {
        add(similar_in_meaning(client, documents, settings, observer), " by meaning");
    }
    rivals
}

/// Names the earlier skills that a model could confuse with each name that `publication` brings to the registry.
pub fn warn_of_overlap(client: &mut Client, publication: &Publication, observer: &dyn Observer) {
    let is_new = |name: &Name, version: &Version| {
        client.skill(name).is_none_or(|log| log.releases().iter().all(|it| it.release.version == *version))
    };
    let new: Vec<_> = publication.published.iter().filter(|it| is_new(&it.name, &it.version)).collect();
    if new.len() > MOST_COMPARED {
        return observer.note("so many new skills are not compared with the registry's; `skillpkg check` does that");
    }
    let is_judged = |manifest: &Manifest| manifest.kind != Kind::Library && !Rule::Overlap.is_silenced_by(manifest);
    let read = |name: &Name, folder: &Path| {
        let manifest = Manifest::read(folder, &Silent).ok().flatten().filter(is_judged)?;
        Some((folder.join(manifest.file_name()), Document::of(name, &manifest)))
    };
    let (paths, documents): (Vec<PathBuf>, Vec<Document>) =
        new.iter().filter_map(|it| read(&it.name, &it.path)).unzip();
    let rivals = published_rivals(
        client,
        &documents,
        &new.iter().map(|it| &it.name).collect(),
        &SearchOptions::default(),
        observer,
    );
    for ((path, document), rivals) in paths.iter().zip(&documents).zip(rivals).filter(|(_, it)| !it.is_empty()) {
        let (name, rivals) = (&document.name, lint::some_of(&closest_first(rivals)));
        let warning = error!(Invalid, "a model could confuse `{name}` with {rivals}").at(path);
        observer.warn(warning.hint("say in the description what sets it apart, or improve the other skill instead"));
    }
}
