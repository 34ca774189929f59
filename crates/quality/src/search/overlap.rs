//! Which skills say so nearly the same that a model could take one for the other.
//!
//! Similarity is the cosine of two summaries' terms, from 0 to 1. A term weighs the square root of its frequency times
//! its rarity, so the words that a whole collection shares count for little. Rarity is taken as if the collection had
//! [`UNRELATED`] more skills, which keeps a word that the only two skills share from looking common.

use foldhash::HashMap;

use super::{Document, Hit, Index, best_of, tokenize};

/// The similarity from which two skills overlap.
pub const CONFUSABLE: f32 = 0.5;
/// How many overlaps are named for one skill.
pub const MOST_OVERLAPS: usize = 3;

const UNRELATED: f32 = 50.0;
/// With [`CANDIDATES`], bounds the work for one skill, however many there are.
const POSTINGS_READ: usize = 1000;
const CANDIDATES: usize = 24;

/// The pairs that overlap, as `(first, second, similarity)` with `first < second`, the most similar first.
///
/// No document is in more than [`MOST_OVERLAPS`] pairs. Two with one name are versions of one skill, and no pair.
pub fn overlaps(documents: &[Document]) -> Vec<(usize, usize, f32)> {
    let summary = |it: &Document| Document { body: String::new(), ..it.clone() };
    let index = Index::new(documents.iter().map(summary));
    let mut pairs = Vec::new();
    for (at, document) in index.documents.iter().flatten().enumerate() {
        let hits = index.near(&document.terms, &document.name, false, |_| true);
        pairs.extend(hits.into_iter().map(|hit| (at.min(hit.index), at.max(hit.index), hit.score)));
    }
    pairs.sort_by(|a, b| (a.0, a.1).cmp(&(b.0, b.1)).then(b.2.total_cmp(&a.2)));
    pairs.dedup_by_key(|pair| (pair.0, pair.1));
    pairs.sort_by(|a, b| b.2.total_cmp(&a.2));
    let mut named = vec![0; documents.len()];
    pairs.retain(|&(first, second, _)| {
        let has_room = named[first].max(named[second]) < MOST_OVERLAPS;
        [first, second].into_iter().for_each(|at| named[at] += usize::from(has_room));
        has_room
    });
    pairs
}

impl Index {
    /// The documents that overlap with one from outside, the most similar first, without any of its own name.
    pub fn similar(&self, document: &Document, is_eligible: impl Fn(usize) -> bool) -> Vec<Hit> {
        let mut frequencies = std::collections::BTreeMap::<_, u32>::new();
        for (text, weight) in document.summary() {
            tokenize(text).into_iter().for_each(|term| *frequencies.entry(term).or_default() += weight);
        }
        let numbered = |((term, frequency), unused): ((String, u32), u32)| {
            (self.terms.get(term.as_str()).copied().unwrap_or(unused), frequency)
        };
        let terms: Vec<_> = frequencies.into_iter().zip(self.terms.len() as u32..).map(numbered).collect();
        let mut hits = self.near(&terms, &super::words::name_key(&document.name), true, is_eligible);
        hits.truncate(MOST_OVERLAPS);
        hits
    }

    /// An outsider is counted as part of the collection, so that it is all the same which of two came first.
    fn near(
        &self,
        terms: &[(u32, u32)],
        name: &str,
        is_outsider: bool,
        is_eligible: impl Fn(usize) -> bool,
    ) -> Vec<Hit> {
        let all = (self.size() + usize::from(is_outsider)) as f32 + UNRELATED;
        let weigh = |(term, frequency): (u32, u32), is_own: bool| {
            let holders = self.holders(term) + usize::from(is_outsider && is_own);
            (frequency as f32).sqrt() * (all / (holders + 1) as f32).ln()
        };
        let mut weights: Vec<_> = terms.iter().map(|&it| (it.0, weigh(it, true))).collect();
        weights.sort_by_key(|&(term, _)| self.holders(term));
        let own_square: f32 = weights.iter().map(|(_, weight)| weight * weight).sum();

        // Rare terms go first. Once the rest weigh too little, no document can overlap through them alone.
        let (mut shared, mut unread, mut budget) = (HashMap::<usize, f32>::default(), own_square, POSTINGS_READ);
        for &(term, weight) in &weights {
            if unread < own_square * CONFUSABLE * CONFUSABLE {
                break;
            }
            for posting in self.summaries.postings(term).take(budget) {
                *shared.entry(posting.document()).or_default() += weight * weight;
                budget -= 1;
            }
            unread -= weight * weight;
        }
        let other = |index: usize| self.documents[index].as_ref().filter(|it| *it.name != *name && is_eligible(index));
        let candidates = shared.into_iter().filter(|&(index, _)| other(index).is_some());
        let candidates = best_of(candidates.map(|(index, score)| Hit { index, score }).collect(), CANDIDATES);

        let weights: HashMap<_, _> = weights.into_iter().collect();
        let measure = |Hit { index, .. }| {
            let (mut product, mut square) = (0.0, 0.0);
            for &counted in &other(index)?.terms {
                let own = weights.get(&counted.0);
                let weight = weigh(counted, own.is_some());
                product += weight * own.unwrap_or(&0.0);
                square += weight * weight;
            }
            let score = (product / (square * own_square).sqrt()).min(1.0);
            (score >= CONFUSABLE).then_some(Hit { index, score })
        };
        best_of(candidates.into_iter().filter_map(measure).collect(), CANDIDATES)
    }
}
