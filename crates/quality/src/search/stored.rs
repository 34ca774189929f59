//! For an index of summaries that is kept in a file, of which a search reads only the lists of its own terms.

use foldhash::HashMap;

use super::field::bm25;
use super::{Hit, Index, rarity};

/// A term in one summary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Occurrence {
    pub document: u32,
    pub frequency: u8,
    /// Of the whole summary.
    pub length: u32,
}

/// What scoring needs to know of all summaries. The totals of two collections add up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub documents: i64,
    /// How many of them have a term.
    pub filled: i64,
    pub length: i64,
}

impl Index {
    pub fn totals(&self) -> Totals {
        let (filled, length) = self.summaries.totals();
        Totals { documents: self.size() as i64, filled: filled as i64, length: length as i64 }
    }

    /// Each term, with its occurrences in summaries.
    pub fn occurrences(&self) -> impl Iterator<Item = (&str, impl Iterator<Item = Occurrence>)> {
        self.terms.iter().map(|(text, &term)| (&**text, self.summaries.occurrences(term)))
    }
}

impl Totals {
    /// The hits of [`Index::search`] where there are no bodies, in no order.
    ///
    /// `lists` has the occurrences of each of the [`query_terms`](super::query_terms), and `named` the documents whose
    /// [`name_key`](super::name_key) is the query's.
    pub fn score(&self, lists: &[Vec<Occurrence>], named: &[u32]) -> Vec<Hit> {
        let mut scores = HashMap::<u32, f32>::default();
        for list in lists {
            let score = bm25(rarity(list.len(), self.documents as usize), self.filled as usize, self.length as u64);
            for it in list {
                *scores.entry(it.document).or_default() += score(it.frequency, it.length);
            }
        }
        let best = scores.values().copied().fold(0.0, f32::max);
        scores.extend(named.iter().map(|&document| (document, best + 1.0)));
        scores.into_iter().map(|(document, score)| Hit { index: document as usize, score }).collect()
    }
}
