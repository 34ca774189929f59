//! The calls that each side of each route took.

use std::collections::BTreeMap;
use std::path::PathBuf;

use foldhash::HashMap;
use skillpkg_format::call::Side;
use skillpkg_format::{Name, Observer, Result};

use super::scan::{Gather, scan};
use super::{Health, Tally};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sides {
    pub old: Health,
    pub new: Health,
}

/// Counts the routed calls in `files` in one pass, by the name that each route is from.
pub fn read_sides(files: &[PathBuf], observer: &dyn Observer) -> Result<BTreeMap<Name, Sides>> {
    let tallies = scan(files, observer, |tallies: &mut Tallies, line| {
        let (Some(from), Some(side)) = (line.route, line.side) else { return Some(()) };
        if !tallies.0.contains_key(from) {
            tallies.0.insert(from.into(), (from.parse().ok()?, Default::default()));
        }
        tallies.0.get_mut(from)?.1[usize::from(side == Side::New)].count(&line)
    })?;
    let mut routes = BTreeMap::<Name, Sides>::new();
    for (from, [old, new]) in tallies.0.into_values() {
        let sides = routes.entry(from).or_default();
        sides.old.merge(old.into_health());
        sides.new.merge(new.into_health());
    }
    Ok(routes)
}

/// The old and the new side, by the route's name as it is spelt.
#[derive(Default)]
struct Tallies(HashMap<String, (Name, [Tally; 2])>);

impl Gather for Tallies {
    fn merge(&mut self, other: Self) {
        for (spelling, (from, sides)) in other.0 {
            let (_, known) = self.0.entry(spelling).or_insert_with(|| (from, Default::default()));
            known.iter_mut().zip(sides).for_each(|(known, side)| known.merge(side));
        }
    }
}
