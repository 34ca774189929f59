//! The parts of an index: numbered terms, and for each field the documents that hold them.

use std::ops::Range;

use foldhash::HashMap;

use super::{Occurrence, words};

const K1: f32 = 1.2;
const B: f32 = 0.75;
/// A longer run of text is a sentence of an unspaced script, and unlikely to come again.
const LONGEST_REMEMBERED_RUN: usize = 32;

/// Numbers the terms, and remembers those of each run of text, so that a word is stemmed once.
pub(super) struct Vocabulary<'a> {
    terms: &'a mut HashMap<Box<str>, u32>,
    /// Where in `run_terms` the terms of a run are.
    runs: HashMap<Box<str>, Range<usize>>,
    run_terms: Vec<u32>,
}

impl<'a> Vocabulary<'a> {
    pub fn new(terms: &'a mut HashMap<Box<str>, u32>) -> Self {
        Self { terms, runs: HashMap::default(), run_terms: Vec::new() }
    }

    pub fn each_term(&mut self, text: &str, mut emit: impl FnMut(u32)) {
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

/// Counts the terms of one field of one document.
#[derive(Default)]
pub(super) struct Tally {
    /// By term.
    frequencies: Vec<u32>,
    /// The terms whose frequency is not zero.
    present: Vec<u32>,
}

impl Tally {
    pub fn count(&mut self, term: u32, weight: u32) {
        if term as usize >= self.frequencies.len() {
            self.frequencies.resize(term as usize + 1, 0);
        }
        if self.frequencies[term as usize] == 0 {
            self.present.push(term);
        }
        self.frequencies[term as usize] += weight;
    }

    /// Each term with its frequency. The tally starts anew.
    pub fn take(&mut self) -> Box<[(u32, u32)]> {
        self.present.drain(..).map(|term| (term, std::mem::take(&mut self.frequencies[term as usize]))).collect()
    }
}

/// A document's index in 24 bits, and how often a term is in it in 8.
#[derive(Clone, Copy)]
pub(super) struct Posting(u32);

impl Posting {
    fn new(document: usize, frequency: u32) -> Self {
        assert!(document < 1 << 24, "too many documents for one index");
        Self((document as u32) << 8 | frequency.min(0xff))
    }

    pub fn document(self) -> usize {
        (self.0 >> 8) as usize
    }

    fn frequency(self) -> u8 {
        self.0 as u8
    }
}

#[derive(Default)]
pub(super) struct Field {
    /// By term. Those of removed documents stay until [`Self::renumber`].
    postings: Vec<Vec<Posting>>,
    /// By document; zero for a removed one.
    lengths: Vec<u32>,
    total_length: u64,
    /// How many lengths are not zero.
    filled: usize,
}

impl Field {
    pub fn push(&mut self, terms: &[(u32, u32)]) {
        for &(term, frequency) in terms {
            if term as usize >= self.postings.len() {
                self.postings.resize_with(term as usize + 1, Vec::new);
            }
            let postings = &mut self.postings[term as usize];
            if postings.len() == postings.capacity() {
                // These lists are most of an index's memory, so they grow by less than double.
                postings.reserve_exact(postings.len() / 4 + 2);
            }
            postings.push(Posting::new(self.lengths.len(), frequency));
        }
        let length = terms.iter().map(|(_, frequency)| frequency).sum();
        self.lengths.push(length);
        self.total_length += u64::from(length);
        self.filled += usize::from(length > 0);
    }

    pub fn remove(&mut self, document: usize) {
        let length = std::mem::take(&mut self.lengths[document]);
        self.total_length -= u64::from(length);
        self.filled -= usize::from(length > 0);
    }

    /// Moves each document to its place, and drops those that have none.
    pub fn renumber(&mut self, places: &[Option<usize>]) {
        for postings in &mut self.postings {
            let moved = |it: &Posting| Some(Posting::new(places[it.document()]?, it.frequency().into()));
            *postings = postings.iter().filter_map(moved).collect();
            postings.shrink_to_fit();
        }
        self.lengths = self.lengths.iter().zip(places).filter_map(|(&length, place)| place.and(Some(length))).collect();
    }

    pub fn postings(&self, term: u32) -> impl Iterator<Item = Posting> {
        self.postings.get(term as usize).into_iter().flatten().copied().filter(|it| self.lengths[it.document()] > 0)
    }

    pub fn score(&self, term: u32, weight: f32, scores: &mut [f32]) {
        let score = bm25(weight, self.filled, self.total_length);
        self.occurrences(term).for_each(|it| scores[it.document as usize] += score(it.frequency, it.length));
    }

    pub fn occurrences(&self, term: u32) -> impl Iterator<Item = Occurrence> {
        self.postings(term).map(|it| Occurrence {
            document: it.document() as u32,
            frequency: it.frequency(),
            length: self.lengths[it.document()],
        })
    }

    /// How many documents have a term, and the sum of their lengths.
    pub fn totals(&self) -> (usize, u64) {
        (self.filled, self.total_length)
    }
}

/// Scores a term of this `weight` by its frequency in a document, and that document's length.
pub(super) fn bm25(weight: f32, filled: usize, total_length: u64) -> impl Fn(u8, u32) -> f32 {
    let average = (total_length as f32 / filled.max(1) as f32).max(1.0);
    move |frequency, length| {
        let (frequency, saturation) = (f32::from(frequency), K1 * (1.0 - B + B * length as f32 / average));
        weight * frequency * (K1 + 1.0) / (frequency + saturation)
    }
}
