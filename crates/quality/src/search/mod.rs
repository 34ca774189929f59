//! Finding skills by words.
//!
//! A document's score is BM25 over its summary (name, keywords and description), plus a small share of BM25 over its
//! body. The two saturate apart, so no amount of repeating in a body adds up to a match in a summary.

mod words;

use std::ops::Range;

use foldhash::HashMap;
pub use words::tokenize;

const K1: f32 = 1.2;
const B: f32 = 0.75;
/// How many words of a description one word of these counts for.
const NAME_WEIGHT: u32 = 2;
const KEYWORD_WEIGHT: u32 = 2;
const BODY_SHARE: f32 = 0.2;
/// The bytes of a body that are indexed.
const LONGEST_BODY: usize = 64 << 10;
/// A longer run of text is a sentence of an unspaced script, and unlikely to come again.
const LONGEST_REMEMBERED_RUN: usize = 32;

#[derive(Clone, Debug, Default)]
pub struct Document {
    pub name: String,
    pub description: String,
    pub keywords: Vec<String>,
    pub body: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hit {
    /// The document's place among those that the index was built from.
    pub index: usize,
    /// Above zero, and comparable only within one search.
    pub score: f32,
}

/// Keeps none of the documents' text but their names, and four bytes for each distinct term of a field.
pub struct Index {
    names: Vec<Box<str>>,
    terms: HashMap<Box<str>, u32>,
    summaries: Field,
    bodies: Field,
}

impl Index {
    /// # Panics
    /// With more than 2²⁴ documents.
    pub fn new(documents: impl IntoIterator<Item = Document>) -> Self {
        let mut vocabulary = Vocabulary::default();
        let (mut names, mut summaries, mut bodies) = (Vec::new(), FieldBuilder::default(), FieldBuilder::default());
        for Document { name, description, keywords, body } in documents {
            vocabulary.each_term(&name, |term| summaries.count(term, NAME_WEIGHT));
            vocabulary.each_term(&keywords.join(" "), |term| summaries.count(term, KEYWORD_WEIGHT));
            vocabulary.each_term(&description, |term| summaries.count(term, 1));
            vocabulary.each_term(&body[..body.floor_char_boundary(LONGEST_BODY)], |term| bodies.count(term, 1));
            summaries.end_document();
            bodies.end_document();
            names.push(words::name_key(&name));
        }
        Self { names, terms: vocabulary.terms, summaries: summaries.finish(), bodies: bodies.finish() }
    }

    /// The documents that match any term, best first and then in their own order. One whose name is the query leads.
    pub fn search(&self, query: &str, limit: usize) -> Vec<Hit> {
        let mut terms: Vec<_> = tokenize(query).iter().filter_map(|it| self.terms.get(it.as_str()).copied()).collect();
        terms.sort_unstable();
        terms.dedup();
        let mut scores = vec![0.0; self.names.len()];
        for term in terms {
            let (in_summaries, in_bodies) = (self.summaries.postings(term), self.bodies.postings(term));
            self.summaries.score(in_summaries, self.rarity(in_summaries.len()), &mut scores);
            self.bodies.score(in_bodies, BODY_SHARE * self.rarity(in_summaries.len() + in_bodies.len()), &mut scores);
        }

        let (key, best) = (words::name_key(query), scores.iter().copied().fold(0.0, f32::max));
        let is_named = |index: usize| !key.is_empty() && self.names[index] == key;
        let hit = |(index, score)| Hit { index, score: if is_named(index) { best + 1.0 } else { score } };
        let mut hits: Vec<_> = scores.into_iter().enumerate().map(hit).filter(|hit| hit.score > 0.0).collect();
        let order = |a: &Hit, b: &Hit| b.score.total_cmp(&a.score).then(a.index.cmp(&b.index));
        if limit < hits.len() {
            hits.select_nth_unstable_by(limit, order);
            hits.truncate(limit);
        }
        hits.sort_unstable_by(order);
        hits
    }

    /// The inverse document frequency of a term with so many matches.
    fn rarity(&self, matches: usize) -> f32 {
        let (all, matches) = (self.names.len() as f32, matches.min(self.names.len()) as f32);
        ((all - matches + 0.5) / (matches + 0.5)).ln_1p()
    }
}

/// Numbers the terms, and remembers those of each run of text, so that a word is stemmed once.
#[derive(Default)]
struct Vocabulary {
    terms: HashMap<Box<str>, u32>,
    /// Where in `run_terms` the terms of a run are.
    runs: HashMap<Box<str>, Range<usize>>,
    run_terms: Vec<u32>,
}

impl Vocabulary {
    fn each_term(&mut self, text: &str, mut emit: impl FnMut(u32)) {
        for run in words::runs(text) {
            if let Some(known) = self.runs.get(run) {
                self.run_terms[known.clone()].iter().copied().for_each(&mut emit);
                continue;
            }
            let start = self.run_terms.len();
            words::terms_of_run(run, &mut |term| {
                let next = self.terms.len() as u32;
                let number = self.terms.get(term).copied().unwrap_or_else(|| {
                    self.terms.insert(term.into(), next);
                    next
                });
                self.run_terms.push(number);
                emit(number);
            });
            if run.len() <= LONGEST_REMEMBERED_RUN {
                self.runs.insert(run.into(), start..self.run_terms.len());
            } else {
                self.run_terms.truncate(start);
            }
        }
    }
}

/// A document's index in 24 bits, and how often a term is in it in 8.
#[derive(Clone, Copy)]
struct Posting(u32);

impl Posting {
    fn new(document: usize, frequency: u32) -> Self {
        assert!(document < 1 << 24, "too many documents for one index");
        Self((document as u32) << 8 | frequency.min(0xff))
    }

    fn document(self) -> usize {
        (self.0 >> 8) as usize
    }

    fn frequency(self) -> f32 {
        f32::from(self.0 as u8)
    }
}

struct Field {
    /// By term.
    postings: Vec<Box<[Posting]>>,
    /// By document: the frequency at which a term earns half of the most that it can.
    saturation: Vec<f32>,
}

impl Field {
    fn postings(&self, term: u32) -> &[Posting] {
        self.postings.get(term as usize).map_or(&[], AsRef::as_ref)
    }

    fn score(&self, postings: &[Posting], weight: f32, scores: &mut [f32]) {
        for posting in postings {
            let (document, frequency) = (posting.document(), posting.frequency());
            scores[document] += weight * frequency * (K1 + 1.0) / (frequency + self.saturation[document]);
        }
    }
}

#[derive(Default)]
struct FieldBuilder {
    postings: Vec<Vec<Posting>>,
    lengths: Vec<f32>,
    /// By term, in the document that is being read.
    frequencies: Vec<u32>,
    /// The terms whose frequency is not zero.
    present: Vec<usize>,
}

impl FieldBuilder {
    fn count(&mut self, term: u32, weight: u32) {
        let term = term as usize;
        if term >= self.frequencies.len() {
            self.frequencies.resize(term + 1, 0);
            self.postings.resize_with(term + 1, Vec::new);
        }
        if self.frequencies[term] == 0 {
            self.present.push(term);
        }
        self.frequencies[term] += weight;
    }

    fn end_document(&mut self) {
        let mut length = 0;
        for term in self.present.drain(..) {
            let frequency = std::mem::take(&mut self.frequencies[term]);
            self.postings[term].push(Posting::new(self.lengths.len(), frequency));
            length += frequency;
        }
        self.lengths.push(length as f32);
    }

    fn finish(self) -> Field {
        let filled = self.lengths.iter().filter(|length| **length > 0.0).count();
        let average = (self.lengths.iter().sum::<f32>() / filled.max(1) as f32).max(1.0);
        Field {
            postings: self.postings.into_iter().map(Vec::into_boxed_slice).collect(),
            saturation: self.lengths.iter().map(|length| K1 * (1.0 - B + B * length / average)).collect(),
        }
    }
}

#[cfg(test)]
mod tests;
