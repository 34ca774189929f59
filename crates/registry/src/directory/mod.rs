//! All of a registry's skills at a glance: a summary of each, and an index of their words.
//!
//! No signature is checked for it. What it says is for finding a skill, and never decides what is installed.

mod disk;
mod follow;
mod question;
mod tables;

use std::collections::{BTreeMap, BTreeSet};

use skillpkg_format::{Error, Name, Result};
use skillpkg_quality::search::{Document, Index};

pub(crate) use self::disk::DiskFinder;
pub use self::question::{
    Dependent, Dependents, Finder, Found, Match, Query, Similar, SimilarAnswer, SimilarQuery, Summary,
};
use crate::store::Position;

/// Up to how many skills a publish may wait for a directory to be built.
pub const QUICKLY_BUILT: usize = 2000;

/// A skill whose releases are all yanked is not in it.
#[derive(Default)]
pub struct Directory {
    /// By place in the index; `None` where one was removed.
    summaries: Vec<Option<Summary>>,
    places: BTreeMap<Name, usize>,
    /// Pairs of a skill and one that depends on it.
    uses: BTreeSet<(Name, Name)>,
    index: Index,
    /// How far it has followed a store, if it does.
    position: Option<Position>,
    /// The skills whose tarballs could not be read on the way there.
    unread: BTreeMap<Name, Error>,
}

impl Directory {
    /// Adds skills, each in place of any of its name, to be found by the words of its document.
    pub fn extend(&mut self, skills: impl IntoIterator<Item = (Summary, Document)>) {
        let start = self.summaries.len();
        self.index.extend(skills.into_iter().map(|(summary, document)| {
            self.summaries.push(Some(summary));
            document
        }));
        for place in start..self.summaries.len() {
            let name = self.at(place).name.clone();
            self.remove(&name);
            let needs: Vec<_> =
                self.at(place).dependencies.iter().map(|(used, _)| (used.clone(), name.clone())).collect();
            self.uses.extend(needs);
            self.places.insert(name, place);
        }
        // The cost is that of a pass over the index, once in as many changes as a fifth of its skills.
        if self.summaries.len() > self.len() + self.len() / 5 {
            self.index.compact();
            self.summaries.retain(Option::is_some);
            self.places = self.summaries.iter().flatten().enumerate().map(|(at, it)| (it.name.clone(), at)).collect();
        }
    }

    fn remove(&mut self, name: &Name) {
        let Some(place) = self.places.remove(name) else { return };
        self.index.remove(place);
        for (used, _) in self.summaries[place].take().into_iter().flat_map(|it| it.dependencies) {
            self.uses.remove(&(used, name.clone()));
        }
    }

    fn at(&self, place: usize) -> &Summary {
        self.summaries[place].as_ref().expect("nothing points to a removed skill")
    }

    pub fn len(&self) -> usize {
        self.places.len()
    }

    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    pub fn get(&self, name: &Name) -> Option<&Summary> {
        self.places.get(name).map(|&place| self.at(place))
    }

    /// Up to `limit` skills by name, after the first `offset`.
    pub fn page(&self, offset: usize, limit: usize) -> impl Iterator<Item = &Summary> {
        self.places.values().skip(offset).take(limit).map(|&place| self.at(place))
    }
}

impl Finder for Directory {
    fn search(&self, query: &Query) -> Result<Found> {
        let mut matches: Vec<_> = if query.words.trim().is_empty() {
            self.page(0, usize::MAX).map(|summary| (summary, 0.0)).collect()
        } else {
            self.index.search(&query.words, usize::MAX).iter().map(|hit| (self.at(hit.index), hit.score)).collect()
        };
        matches.retain(|(summary, _)| query.admits(summary));
        // Names settle ties, so that the order does not depend on how the directory grew.
        matches.sort_by(|(a, a_score), (b, b_score)| {
            let by_flag = a.deprecated.is_some().cmp(&b.deprecated.is_some());
            by_flag.then(b_score.total_cmp(a_score)).then_with(|| a.name.cmp(&b.name))
        });
        let page = matches.iter().skip(query.offset).take(query.limit);
        let results = page.map(|&(summary, score)| Match { summary: summary.clone(), score }).collect();
        Ok(Found { results, total: matches.len() })
    }

    fn similar(&self, documents: &[Document]) -> Result<Option<Vec<Vec<Similar>>>> {
        let similar = |document| {
            let hits = self.index.similar(document, |place| self.at(place).deprecated.is_none());
            hits.iter().map(|hit| Similar::new(self.at(hit.index), hit.score)).collect()
        };
        Ok(Some(documents.iter().map(similar).collect()))
    }

    fn dependents(&self, name: &Name) -> Result<Vec<Dependent>> {
        let lowest = (name.clone(), "0".parse()?);
        let users = self.uses.range(lowest..).take_while(|(used, _)| used == name);
        Ok(users.filter_map(|(_, user)| self.get(user)?.as_dependent_of(name)).collect())
    }
}
