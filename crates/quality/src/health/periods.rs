//! The calls of each version in the last two periods, and before them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use foldhash::HashMap;
use jiff::Timestamp;
use skillpkg_format::{Name, Observer, Result, Version};

use super::scan::{Gather, Line, scan};
use super::{Counts, Filter};

#[derive(Clone, Debug, Default)]
pub struct Periods {
    /// The period that ends now.
    pub last: Counts,
    pub previous: Counts,
    pub earlier: Counts,
}

impl Periods {
    pub fn total(&self) -> Counts {
        [&self.last, &self.previous, &self.earlier].into_iter().sum()
    }

    fn merge(&mut self, other: &Self) {
        self.last.merge(&other.last);
        self.previous.merge(&other.previous);
        self.earlier.merge(&other.earlier);
    }
}

/// The calls of one skill, by version.
pub type History = BTreeMap<Version, Periods>;

/// Counts the calls in `files` in one pass, in periods of `seconds` that end at `now`.
///
/// A live folder may stand in for a release of the same version, so only the calls of one of the two count: those of
/// the folder for a skill that `is_live`.
pub fn read_periods(
    files: &[PathBuf],
    filter: &Filter,
    now: Timestamp,
    seconds: u64,
    is_live: impl Fn(&Name) -> bool,
    observer: &dyn Observer,
) -> Result<BTreeMap<Name, History>> {
    let start = |periods: u64| now.as_millisecond().saturating_sub_unsigned(seconds.saturating_mul(periods * 1000));
    let starts = [start(1), start(2)];
    let tally = scan(files, observer, |tally: &mut Tally, line| match filter.admits(&line) {
        true => tally.count(&line, starts),
        false => Some(()),
    })?;
    let mut skills = BTreeMap::<Name, History>::new();
    for (name, version, was_live, periods) in tally.versions {
        if was_live == is_live(&name) {
            skills.entry(name).or_default().entry(version).or_default().merge(&periods);
        }
    }
    Ok(skills)
}

#[derive(Default)]
struct Tally {
    /// Each with whether it was a live folder.
    versions: Vec<(Name, Version, bool, Periods)>,
    places: HashMap<String, usize>,
    key: String,
}

impl Tally {
    fn count(&mut self, line: &Line, [last, previous]: [i64; 2]) -> Option<()> {
        self.key.clear();
        let was_live = line.release.is_none();
        self.key.extend([line.skill, "\n", line.version, if was_live { "\n" } else { "" }]);
        let place = match self.places.get(&self.key) {
            Some(&place) => place,
            None => {
                self.versions.push((
                    line.skill.parse().ok()?,
                    line.version.parse().ok()?,
                    was_live,
                    Periods::default(),
                ));
                *self.places.entry(self.key.clone()).or_insert(self.versions.len() - 1)
            }
        };
        let periods = &mut self.versions[place].3;
        let counts = match line.time {
            time if time >= last => &mut periods.last,
            time if time >= previous => &mut periods.previous,
            _ => &mut periods.earlier,
        };
        line.add_to(counts, Timestamp::from_millisecond(line.time).ok()?);
        Some(())
    }
}

impl Gather for Tally {
    fn merge(&mut self, other: Self) {
        self.versions.extend(other.versions);
    }
}
