//! The resolver: PubGrub over a [`Universe`] that is already fetched, so it is a pure function.
//!
//! All versions are known, so a version is its index in its package's list, and a range is the set of indices that
//! [`Range::matches`]. No rule about pre-releases is repeated here.

mod explain;
#[cfg(test)]
mod tests;
mod versions;

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::convert::Infallible;

use pubgrub::{Dependencies, DependencyProvider, PackageResolutionStatistics, PubGrubError, VersionSet};
use skillpkg_format::{Name, Range, Result, Version, error};

use self::versions::Versions;

/// An index into [`Universe::packages`].
pub type PackageId = usize;

/// The package whose one version requires what the project asks for.
pub const PROJECT: PackageId = 0;

pub struct Universe {
    pub packages: Vec<Package>,
}

pub struct Package {
    pub name: Name,
    /// Lowest version first.
    pub candidates: Vec<Candidate>,
    /// The candidate to keep if it still fits. It alone may be yanked.
    pub preferred: Option<usize>,
    /// Gets its newest version before any other package keeps its preferred one.
    pub updating: bool,
    /// A path or git source, which stands in for whatever version is required.
    pub fits_any_range: bool,
}

pub struct Candidate {
    pub version: Version,
    pub dependencies: Vec<(PackageId, Range)>,
    pub yanked: bool,
    pub deprecated: bool,
}

impl Package {
    fn admits(&self, index: usize, range: &Range) -> bool {
        self.is_on_offer(index) && (self.fits_any_range || range.matches(&self.candidates[index].version))
    }

    fn is_on_offer(&self, index: usize) -> bool {
        !self.candidates[index].yanked || self.preferred == Some(index)
    }

    fn matching(&self, range: &Range) -> Versions {
        let mut admitted: Vec<_> = match self.fits_any_range {
            true => (0..self.candidates.len()).collect(),
            false => range.select(&self.candidates, |candidate| &candidate.version).collect(),
        };
        admitted.retain(|&index| self.is_on_offer(index));
        Versions::of(&admitted)
    }

    /// The indices in `versions`, lowest first.
    fn indices(&self, versions: &Versions) -> impl DoubleEndedIterator<Item = usize> + use<> {
        versions.below(self.candidates.len())
    }
}

/// One candidate for each package that the project needs, or why there is no such set.
pub fn resolve(universe: &Universe) -> Result<Vec<(PackageId, usize)>> {
    match pubgrub::resolve(&Provider { universe, matching: RefCell::default() }, PROJECT, 0_usize) {
        Ok(solution) => Ok(solution.into_iter().filter(|(package, _)| *package != PROJECT).collect()),
        Err(PubGrubError::NoSolution(proof)) => Err(explain::conflict(universe, &proof)),
        Err(other) => Err(error!(Invalid, "the resolver failed: {other}")),
    }
}

struct Provider<'a> {
    universe: &'a Universe,
    matching: RefCell<HashMap<(PackageId, &'a str), Versions>>,
}

impl DependencyProvider for Provider<'_> {
    type P = PackageId;
    type V = usize;
    type VS = Versions;
    type M = String;
    type Priority = (bool, bool, u32, Reverse<PackageId>);
    type Err = Infallible;

    fn prioritize(
        &self,
        &id: &PackageId,
        versions: &Versions,
        conflicts: &PackageResolutionStatistics,
    ) -> Self::Priority {
        let package = &self.universe.packages[id];
        let can_stay = package.preferred.is_some_and(|index| versions.contains(&index));
        (package.updating, can_stay, conflicts.conflict_count(), Reverse(id))
    }

    fn choose_version(&self, &id: &PackageId, versions: &Versions) -> Result<Option<usize>, Infallible> {
        let package = &self.universe.packages[id];
        let kept = package.preferred.filter(|index| versions.contains(index));
        let current = || package.indices(versions).rfind(|&index| !package.candidates[index].deprecated);
        Ok(kept.or_else(current).or_else(|| package.indices(versions).next_back()))
    }

    fn get_dependencies(
        &self,
        &id: &PackageId,
        &index: &usize,
    ) -> Result<Dependencies<PackageId, Versions, String>, Infallible> {
        let packages = &self.universe.packages;
        let mut matching = self.matching.borrow_mut();
        let mut constraints = Vec::new();
        for (needed, range) in &packages[id].candidates[index].dependencies {
            if *needed != id {
                let versions =
                    matching.entry((*needed, range.as_str())).or_insert_with(|| packages[*needed].matching(range));
                constraints.push((*needed, versions.clone()));
            } else if !packages[id].admits(index, range) {
                return Ok(Dependencies::Unavailable("requires another version of itself".into()));
            }
        }
        Ok(Dependencies::Available(constraints.into_iter().collect()))
    }
}
