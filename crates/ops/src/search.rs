//! Finding skills, in a registry or an environment, by words or by meaning.

use std::collections::HashMap;

use rayon::prelude::*;
use skillpkg_format::installed::{Installed, InstalledSkill};
use skillpkg_format::skill::Manifest;
use skillpkg_format::{Name, Observer, Result, Silent, disk, error};
use skillpkg_project::{Environment, Project};
use skillpkg_quality::search::{Document, Hit, MOST_OVERLAPS, best_of};
use skillpkg_quality::semantic::{self, Model, Settings, cosine};
use skillpkg_registry::client::Client;
use skillpkg_registry::directory::{Directory, Finder, Summary};
pub use skillpkg_registry::directory::{Found, Match, Query, Similar};

#[derive(Default)]
pub struct SearchOptions {
    /// With these, meaning counts as well as words.
    pub semantic: Option<Settings>,
}

/// The registry's skills that match `query`, best first and deprecated ones last. The answer is not verified.
pub fn search(client: &mut Client, query: &Query, options: &SearchOptions, observer: &dyn Observer) -> Result<Found> {
    find(&*client.finder(observer)?, query, options, observer).map_err(|fault| client.explain_refusal(fault))
}

/// As [`search`], among the skills that are installed in `env`. It needs no registry.
pub fn search_installed(
    project: &Project,
    env: &Environment,
    query: &Query,
    options: &SearchOptions,
    observer: &dyn Observer,
) -> Result<Found> {
    project.require_existing()?;
    let skills = Installed::read(&project.layout.state(&env.name))?.map(|it| it.skills).unwrap_or_default();
    let read = |skill| read_installed(project, env, skill).map_err(|fault| observer.warn(fault)).ok();
    let skills: Vec<_> = skills.par_iter().filter(|it| !it.locked.name.is_canary()).filter_map(read).collect();
    let mut directory = Directory::default();
    directory.extend(skills);
    find(&directory, query, options, observer)
}

fn read_installed(project: &Project, env: &Environment, skill: &InstalledSkill) -> Result<(Summary, Document)> {
    let (locked, name) = (&skill.locked, &skill.locked.name);
    let folder = project.layout.skill(&env.name, name);
    let manifest = Manifest::read(&folder, &Silent)?.ok_or_else(|| {
        error!(NotFound, "the files of `{name}` are missing").hint(format!("run `skillpkg install{}`", env.option()))
    })?;
    let body = manifest.skill_md.as_ref().map(|file| disk::read_text(&folder.join(file))).transpose()?.flatten();
    let document = Document::installed(name, &manifest, body.unwrap_or_default());
    let summary = Summary {
        name: name.clone(),
        version: locked.version.clone(),
        kind: manifest.kind,
        description: manifest.description,
        keywords: manifest.keywords,
        tags: manifest.tags,
        owners: Vec::new(),
        deprecated: skill.deprecated.clone().map(Box::new),
        dependencies: manifest.dependencies.into_iter().collect(),
    };
    Ok((summary, document))
}

fn find(finder: &dyn Finder, query: &Query, options: &SearchOptions, observer: &dyn Observer) -> Result<Found> {
    let Some(settings) = options.semantic.as_ref().filter(|_| !query.words.trim().is_empty()) else {
        return finder.search(query);
    };
    let whole = Query { offset: 0, limit: usize::MAX, ..query.clone() };
    let by_words = finder.search(&whole)?.results;
    let skills = finder.search(&Query { words: String::new(), ..whole })?.results;
    let model = Model::open(settings, observer)?;
    let vectors = embed(&model, &skills)?;
    let request = model.embed(std::slice::from_ref(&query.words))?.concat();
    let cosines: Vec<_> = vectors.iter().map(|vector| cosine(vector, &request)).collect();

    let places: HashMap<_, _> = skills.iter().enumerate().map(|(place, it)| (&it.summary.name, place)).collect();
    let hit = |it: &Match| Some(Hit { index: *places.get(&it.summary.name)?, score: it.score });
    let word_hits = best_of(by_words.iter().filter_map(hit).collect(), usize::MAX);
    // Every skill is near in some degree, so the deprecated go last among the nearest, not among all.
    let mut hits = semantic::blend(&cosines, &word_hits, query.offset.saturating_add(query.limit));
    hits.drain(..query.offset.min(hits.len()));
    hits.sort_by_key(|hit| skills[hit.index].summary.deprecated.is_some());
    let results: Vec<_> = hits.iter().map(|hit| Match { score: hit.score, ..skills[hit.index].clone() }).collect();
    Ok(Found { total: query.offset + results.len(), results })
}

/// For each document, up to three of the registry's undeprecated skills that a model could confuse with it by words.
///
/// Where that would take long the lists are empty, and a note says so.
pub(crate) fn similar(
    client: &mut Client,
    documents: &[Document],
    observer: &dyn Observer,
) -> Result<Vec<Vec<Similar>>> {
    let found = client.finder(observer)?.similar(documents)?;
    Ok(found.unwrap_or_else(|| {
        let location = client.location();
        observer.note(&format!("overlaps were not looked for: {location} is large, and has no index ready"));
        vec![Vec::new(); documents.len()]
    }))
}

/// As [`similar`], by meaning.
pub(crate) fn similar_in_meaning(
    client: &mut Client,
    documents: &[Document],
    settings: &Settings,
    observer: &dyn Observer,
) -> Result<Vec<Vec<Similar>>> {
    let finder = client.finder(observer)?;
    let mut skills = finder.search(&Query { limit: usize::MAX, ..Query::default() })?.results;
    skills.retain(|it| it.summary.deprecated.is_none());
    let model = Model::open(settings, observer)?;
    let theirs = embed(&model, &skills)?;
    let ours = model.embed(&documents.iter().map(semantic::text_of).collect::<Vec<_>>())?;
    let nearest = |(document, own): (&Document, &Vec<f32>)| {
        let name = document.name.parse::<Name>().ok();
        let hits = theirs.iter().enumerate().map(|(index, vector)| Hit { index, score: cosine(vector, own).min(1.0) });
        let is_other = |hit: &Hit| Some(&skills[hit.index].summary.name) != name.as_ref();
        let hits = hits.filter(|hit| hit.score >= semantic::CONFUSABLE).filter(is_other).collect();
        best_of(hits, MOST_OVERLAPS).iter().map(|hit| Similar::new(&skills[hit.index].summary, hit.score)).collect()
    };
    Ok(documents.par_iter().zip(&ours).map(nearest).collect())
}

fn embed(model: &Model, skills: &[Match]) -> Result<Vec<Vec<f32>>> {
    model.embed(&skills.iter().map(|it| semantic::text_of(&it.summary.document())).collect::<Vec<_>>())
}
