//! Finding skills by words.
//!
//! A document's score is BM25 over its summary (name, keywords and description), plus a small share of BM25 over its
//! body. The two saturate apart, so no amount of repeating in a body adds up to a match in a summary.

mod field;
mod overlap;
mod stored;
mod words;

use foldhash::HashMap;
pub use overlap::{CONFUSABLE, MOST_OVERLAPS, overlaps};
use serde::{Deserialize, Serialize};
use skillpkg_format::Name;
use skillpkg_format::skill::Manifest;
pub use stored::{Occurrence, Totals};
pub use words::{name_key, query_terms, tokenize};

use self::field::{Field, Tally, Vocabulary};

/// How many words of a description one word of these counts for.
const NAME_WEIGHT: u32 = 2;
const KEYWORD_WEIGHT: u32 = 2;
const BODY_SHARE: f32 = 0.2;
/// The bytes of a body that are indexed.
pub const LONGEST_BODY: usize = 64 << 10;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Document {
    pub name: String,
    pub description: String,
    #[serde(default)]
    pub keywords: Vec<String>,
    /// Never sent: only summaries are compared across a network.
    #[serde(skip)]
    pub body: String,
}

impl Document {
    /// What a registry's log says of a skill: its name, description, keywords and tags.
    pub fn of(name: &Name, manifest: &Manifest) -> Self {
        let keywords = manifest.keywords.iter().chain(&manifest.tags).cloned().collect();
        Self { name: name.to_string(), description: manifest.description.clone(), keywords, body: String::new() }
    }

    /// All that finds an installed skill: also its title, its example requests and the `body` of its `SKILL.md`.
    pub fn installed(name: &Name, manifest: &Manifest, body: String) -> Self {
        let mut document = Self { body, ..Self::of(name, manifest) };
        document.keywords.extend(manifest.title.iter().chain(&manifest.intent_examples).cloned());
        document
    }

    /// The texts of the summary, each with its weight.
    fn summary(&self) -> impl Iterator<Item = (&str, u32)> {
        let keywords = self.keywords.iter().map(|keyword| (keyword.as_str(), KEYWORD_WEIGHT));
        [(self.name.as_str(), NAME_WEIGHT), (self.description.as_str(), 1)].into_iter().chain(keywords)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hit {
    /// The document's place among those that the index was built from.
    pub index: usize,
    /// Above zero, and comparable only within one search.
    pub score: f32,
}

/// Keeps none of the documents' text but their names. After any change it scores as a new index would.
#[derive(Default)]
pub struct Index {
    /// `None` where one was removed.
    documents: Vec<Option<Indexed>>,
    removed: usize,
    terms: HashMap<Box<str>, u32>,
    /// By term: how many summaries hold it.
    holders: Vec<u32>,
    summaries: Field,
    bodies: Field,
}

struct Indexed {
    name: Box<str>,
    /// Each term of the summary, with its frequency.
    terms: Box<[(u32, u32)]>,
}

impl Index {
    pub fn new(documents: impl IntoIterator<Item = Document>) -> Self {
        let mut index = Self::default();
        index.extend(documents);
        index
    }

    /// Adds documents after the last place.
    ///
    /// # Panics
    /// With more than 2²⁴ documents.
    pub fn extend(&mut self, documents: impl IntoIterator<Item = Document>) {
        let (mut vocabulary, mut tally) = (Vocabulary::new(&mut self.terms), Tally::default());
        for document in documents {
            for (text, weight) in document.summary() {
                vocabulary.each_term(text, |term| tally.count(term, weight));
            }
            let terms = tally.take();
            self.summaries.push(&terms);
            for &(term, _) in &terms {
                self.holders.resize(self.holders.len().max(term as usize + 1), 0);
                self.holders[term as usize] += 1;
            }
            let body = &document.body[..document.body.floor_char_boundary(LONGEST_BODY)];
            vocabulary.each_term(body, |term| tally.count(term, 1));
            self.bodies.push(&tally.take());
            self.documents.push(Some(Indexed { name: words::name_key(&document.name), terms }));
        }
    }

    /// The other documents keep their places.
    pub fn remove(&mut self, index: usize) {
        let Some(document) = self.documents[index].take() else { return };
        document.terms.iter().for_each(|&(term, _)| self.holders[term as usize] -= 1);
        self.summaries.remove(index);
        self.bodies.remove(index);
        self.removed += 1;
    }

    /// Frees what removed documents hold. The others close ranks, in their order.
    pub fn compact(&mut self) {
        let mut free = 0..;
        let places: Vec<_> = self.documents.iter().map(|it| it.as_ref().and_then(|_| free.next())).collect();
        self.summaries.renumber(&places);
        self.bodies.renumber(&places);
        self.documents.retain(Option::is_some);
        self.removed = 0;
    }

    /// The documents that match any term, best first and then in their own order. One whose name is the query leads.
    pub fn search(&self, query: &str, limit: usize) -> Vec<Hit> {
        let mut scores = vec![0.0; self.documents.len()];
        for &term in query_terms(query).iter().filter_map(|it| self.terms.get(it.as_str())) {
            let (in_summaries, in_bodies) = (self.holders(term), self.bodies.postings(term).count());
            self.summaries.score(term, rarity(in_summaries, self.size()), &mut scores);
            self.bodies.score(term, BODY_SHARE * rarity(in_summaries + in_bodies, self.size()), &mut scores);
        }

        let (key, best) = (words::name_key(query), scores.iter().copied().fold(0.0, f32::max));
        let is_named =
            |index: usize| !key.is_empty() && self.documents[index].as_ref().is_some_and(|it| it.name == key);
        let hit = |(index, score)| Hit { index, score: if is_named(index) { best + 1.0 } else { score } };
        best_of(scores.into_iter().enumerate().map(hit).filter(|hit| hit.score > 0.0).collect(), limit)
    }

    fn size(&self) -> usize {
        self.documents.len() - self.removed
    }

    fn holders(&self, term: u32) -> usize {
        self.holders.get(term as usize).map_or(0, |&count| count as usize)
    }
}

/// The inverse document frequency of a term with so many matches among `all` documents.
fn rarity(matches: usize, all: usize) -> f32 {
    let (all, matches) = (all as f32, matches.min(all) as f32);
    ((all - matches + 0.5) / (matches + 0.5)).ln_1p()
}

/// Best first, and then in the documents' order.
pub fn best_of(mut hits: Vec<Hit>, limit: usize) -> Vec<Hit> {
    let order = |a: &Hit, b: &Hit| b.score.total_cmp(&a.score).then(a.index.cmp(&b.index));
    if limit < hits.len() {
        hits.select_nth_unstable_by(limit, order);
        hits.truncate(limit);
    }
    hits.sort_unstable_by(order);
    hits
}

#[cfg(test)]
mod tests;
