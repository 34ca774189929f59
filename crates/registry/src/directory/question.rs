//! What a directory is asked and what it answers, on this disk and as a server's JSON alike.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use skillpkg_format::log::{Deprecation, RegistryLog, Release, SkillLog};
use skillpkg_format::{Kind, Name, Range, Result, Version, error};
use skillpkg_quality::search::Document;

/// Answers questions about all skills of a registry. No answer is verified.
pub trait Finder {
    /// Best first, or by name if the query has no words. Deprecated skills come last.
    fn search(&self, query: &Query) -> Result<Found>;

    /// For each document, the undeprecated skills that overlap with it; `None` if finding them would take long.
    fn similar(&self, documents: &[Document]) -> Result<Option<Vec<Vec<Similar>>>>;

    /// The skills whose latest release depends on `name`, by name.
    fn dependents(&self, name: &Name) -> Result<Vec<Dependent>>;

    /// As [`Self::dependents`], but `None` unless a server has the answer at hand.
    fn dependents_at_hand(&self, _: &Name) -> Result<Option<Vec<Dependent>>> {
        Ok(None)
    }
}

/// A skill, as its latest release describes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub name: Name,
    pub version: Version,
    pub kind: Kind,
    pub description: String,
    pub keywords: Vec<String>,
    pub tags: Vec<String>,
    /// Members' names.
    pub owners: Vec<String>,
    /// The flag that covers this release.
    pub deprecated: Option<Box<Deprecation>>,
    #[serde(with = "pairs")]
    pub dependencies: Box<[(Name, Range)]>,
}

/// A map in JSON, kept as a slice: the smallest `BTreeMap` weighs more than the rest of a summary.
mod pairs {
    use super::*;

    pub fn serialize<S: serde::Serializer>(pairs: &[(Name, Range)], to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(pairs.iter().map(|(name, range)| (name, range)))
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Box<[(Name, Range)]>, D::Error> {
        Ok(BTreeMap::deserialize(from)?.into_iter().collect())
    }
}

impl Summary {
    pub(super) fn of(log: &SkillLog, release: &Release, registry: &RegistryLog) -> Self {
        Self {
            name: log.name().clone(),
            version: release.version.clone(),
            kind: release.kind,
            description: release.description.clone(),
            keywords: release.keywords.clone(),
            tags: release.tags.clone(),
            owners: log.owners().iter().map(|key| registry.name_of(key)).collect(),
            deprecated: log.deprecation(&release.version).cloned().map(Box::new),
            dependencies: release.dependencies.clone().into_iter().collect(),
        }
    }

    pub(super) fn owner_names(&self) -> impl Iterator<Item = Name> {
        self.owners.iter().filter_map(|owner| owner.parse().ok())
    }

    pub(super) fn as_dependent_of(&self, name: &Name) -> Option<Dependent> {
        let (_, range) = self.dependencies.iter().find(|(used, _)| used == name)?;
        Some(Dependent { name: self.name.clone(), version: self.version.clone(), range: range.clone() })
    }

    /// Its words, without a body.
    pub fn document(&self) -> Document {
        let keywords = self.keywords.iter().chain(&self.tags).cloned().collect();
        Document { name: self.name.to_string(), description: self.description.clone(), keywords, body: String::new() }
    }
}

pub(super) fn plain_tag(tag: &str) -> String {
    tag.trim().to_lowercase()
}

#[derive(Clone, Debug)]
pub struct Query {
    pub words: String,
    /// A skill must have all of them, in any letter case.
    pub tags: Vec<String>,
    pub owner: Option<Name>,
    pub offset: usize,
    pub limit: usize,
}

impl Query {
    pub const DEFAULT_LIMIT: usize = 20;

    pub(super) fn admits(&self, summary: &Summary) -> bool {
        self.tags.iter().map(|tag| plain_tag(tag)).all(|wanted| summary.tags.iter().any(|it| plain_tag(it) == wanted))
            && self.owner.as_ref().is_none_or(|owner| summary.owner_names().any(|it| it == *owner))
    }

    /// As the query string of a URL.
    pub fn to_url_query(&self) -> String {
        url::form_urlencoded::Serializer::new(String::new())
            .append_pair("q", &self.words)
            .extend_pairs(self.tags.iter().map(|tag| ("tag", tag)))
            .extend_pairs(self.owner.iter().map(|owner| ("owner", owner.as_str())))
            .extend_pairs([("offset", self.offset.to_string()), ("limit", self.limit.to_string())])
            .finish()
    }

    /// Unknown keys and empty values are passed over.
    pub fn from_url_query(text: &str) -> Result<Self> {
        let mut query = Self::default();
        for (key, value) in url::form_urlencoded::parse(text.as_bytes()).filter(|(_, value)| !value.is_empty()) {
            let number = || value.parse().map_err(|_| error!(Invalid, "`{key}` must be a whole number, not `{value}`"));
            match &*key {
                "q" => query.words = value.into_owned(),
                "tag" => query.tags.push(value.into_owned()),
                "owner" => query.owner = Some(value.parse()?),
                "offset" => query.offset = number()?,
                "limit" => query.limit = number()?,
                _ => {}
            }
        }
        Ok(query)
    }
}

impl Default for Query {
    fn default() -> Self {
        Self { words: String::new(), tags: Vec::new(), owner: None, offset: 0, limit: Self::DEFAULT_LIMIT }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Found {
    pub results: Vec<Match>,
    /// How many match, on all pages.
    pub total: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Match {
    #[serde(flatten)]
    pub summary: Summary,
    /// Comparable only within one search; zero if it had no words.
    pub score: f32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Similar {
    pub name: Name,
    pub version: Version,
    pub description: String,
    /// From 0 to 1.
    pub similarity: f32,
}

impl Similar {
    pub fn new(summary: &Summary, similarity: f32) -> Self {
        let Summary { name, version, description, .. } = summary;
        Self { name: name.clone(), version: version.clone(), description: description.clone(), similarity }
    }
}

#[derive(Serialize, Deserialize)]
pub struct SimilarQuery<'a> {
    pub skills: Cow<'a, [Document]>,
}

#[derive(Serialize, Deserialize)]
pub struct SimilarAnswer {
    pub similar: Option<Vec<Vec<Similar>>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Dependent {
    pub name: Name,
    /// Its latest release.
    pub version: Version,
    /// The versions of the skill that it takes.
    pub range: Range,
}

#[derive(Serialize, Deserialize)]
pub struct Dependents {
    pub dependents: Vec<Dependent>,
}
