//! Sets of indices into a package's candidates.
//!
//! Every span includes its start and excludes its end. PubGrub's own sets allow for versions between 4 and 5, so each
//! rejected candidate would leave a span behind, and backtracking would take quadratic time and memory.

use std::fmt;
use std::ops::Bound;

use pubgrub::{Ranges, VersionSet};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Versions(Ranges<usize>);

impl Versions {
    /// `indices` must ascend.
    pub fn of(indices: &[usize]) -> Self {
        let runs = indices.chunk_by(|a, b| a + 1 == *b);
        Self(runs.map(|run| (Bound::Included(run[0]), Bound::Excluded(run[0] + run.len()))).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Its indices below `count`, lowest first.
    pub fn below(&self, count: usize) -> impl DoubleEndedIterator<Item = usize> + use<> {
        let at = |bound: &Bound<usize>, open| match *bound {
            Bound::Included(index) | Bound::Excluded(index) => index.min(count),
            Bound::Unbounded => open,
        };
        self.0.iter().map(|(start, end)| at(start, 0)..at(end, count)).collect::<Vec<_>>().into_iter().flatten()
    }
}

impl VersionSet for Versions {
    type V = usize;

    fn empty() -> Self {
        Self(Ranges::empty())
    }

    fn singleton(index: usize) -> Self {
        Self(Ranges::between(index, index + 1))
    }

    fn complement(&self) -> Self {
        Self(self.0.complement())
    }

    fn intersection(&self, other: &Self) -> Self {
        Self(self.0.intersection(&other.0))
    }

    fn union(&self, other: &Self) -> Self {
        Self(self.0.union(&other.0))
    }

    fn contains(&self, index: &usize) -> bool {
        self.0.contains(index)
    }

    fn is_disjoint(&self, other: &Self) -> bool {
        self.0.is_disjoint(&other.0)
    }

    fn subset_of(&self, other: &Self) -> bool {
        self.0.subset_of(&other.0)
    }
}

impl fmt::Display for Versions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
