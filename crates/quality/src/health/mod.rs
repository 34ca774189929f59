//! How skills behave when they are called, from the call log.
//!
//! A log is a file of [`CallRecord`] lines, and the older files that rotation made of it: `FILE.1` is the newest of
//! those, and there are at most [`ROTATED_FILES`].

mod counts;
pub mod judge;
mod periods;
pub mod report;
mod scan;
mod sides;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use counts::{Counts, Histogram};
use foldhash::HashMap;
use jiff::Timestamp;
use jiff::civil::Date;
pub use periods::{History, Periods, read_periods};
use scan::{Gather, Line, scan};
use serde::{Deserialize, Serialize};
pub use sides::{Sides, read_sides};
use skillpkg_format::call::{CallRecord, RECORD_FORMAT};
use skillpkg_format::{Name, Observer, Result, Version};

pub const ROTATED_FILES: usize = 7;

/// A line of the log that stands for calls whose records could not be written.
#[derive(Serialize, Deserialize)]
pub struct LostCalls {
    pub format: u32,
    pub lost: u64,
}

/// What the file `newest` is called after `age` rotations.
pub fn rotated(newest: &Path, age: usize) -> PathBuf {
    if age == 0 { newest.to_owned() } else { newest.with_added_extension(age.to_string()) }
}

/// The files of a log that exist, oldest first.
pub fn files(newest: &Path) -> Vec<PathBuf> {
    (0..=ROTATED_FILES).rev().map(|age| rotated(newest, age)).filter(|path| path.is_file()).collect()
}

/// The files of logs that a user named, each once. A pipe, or a path to nothing, stands for itself.
pub fn named_files(logs: &[PathBuf]) -> Vec<PathBuf> {
    let mut all = Vec::from_iter(logs.iter().flat_map(|log| files(log).into_iter().chain([log.clone()])));
    all.sort();
    all.dedup();
    all
}

/// Which calls count. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub env: Option<Name>,
    pub since: Option<Timestamp>,
    pub skill: Option<Name>,
}

impl Filter {
    fn admits(&self, line: &Line) -> bool {
        let matches = |wanted: &Option<Name>, text: &str| wanted.as_ref().is_none_or(|name| is_spelling(name, text));
        self.since.is_none_or(|since| line.time >= since.as_millisecond())
            && matches(&self.env, line.env)
            && matches(&self.skill, line.skill)
    }
}

/// As parsing `text` and comparing, without the allocations.
fn is_spelling(name: &Name, text: &str) -> bool {
    name.key().bytes().eq(text.bytes().map(|byte| if byte == b'-' { b'_' } else { byte.to_ascii_lowercase() }))
}

/// The calls of one release. It derefs to their [`Counts`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReleaseHealth {
    pub name: Name,
    pub version: Version,
    /// The first digits of the files' hash; `None` for a live folder.
    pub release: Option<String>,
    pub total: Counts,
    /// By the day in UTC.
    pub days: BTreeMap<Date, Counts>,
}

impl ReleaseHealth {
    fn key(&self) -> (&Name, &Version, &Option<String>) {
        (&self.name, &self.version, &self.release)
    }

    fn merge(&mut self, other: Self) {
        self.total.merge(&other.total);
        for (day, counts) in other.days {
            self.days.entry(day).and_modify(|known| known.merge(&counts)).or_insert(counts);
        }
    }
}

impl std::ops::Deref for ReleaseHealth {
    type Target = Counts;

    fn deref(&self) -> &Counts {
        &self.total
    }
}

/// Collecting releases into one merges those that are the same.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Health(Vec<ReleaseHealth>);

impl Health {
    /// Sorted by name, version and release.
    pub fn releases(&self) -> std::slice::Iter<'_, ReleaseHealth> {
        self.0.iter()
    }

    /// The releases of one version.
    pub fn of(&self, name: &Name, version: &Version) -> impl Iterator<Item = &ReleaseHealth> {
        let first = self.0.partition_point(|it| (&it.name, &it.version) < (name, version));
        self.0[first..].iter().take_while(move |it| it.name == *name && it.version == *version)
    }

    /// The first release of each version, with the counts of all. A live folder is counted apart.
    pub fn versions(&self) -> impl Iterator<Item = (&ReleaseHealth, Counts)> {
        let versions = self
            .0
            .chunk_by(|a, b| a.name == b.name && a.version == b.version && a.release.is_some() == b.release.is_some());
        versions.map(|same| (&same[0], same.iter().map(|it| &it.total).sum()))
    }

    pub fn merge(&mut self, other: Self) {
        *self = self.0.drain(..).chain(other.0).collect();
    }
}

impl FromIterator<ReleaseHealth> for Health {
    fn from_iter<I: IntoIterator<Item = ReleaseHealth>>(releases: I) -> Self {
        let mut releases = Vec::from_iter(releases);
        releases.sort_by(|a, b| a.key().cmp(&b.key()).then_with(|| a.name.as_str().cmp(b.name.as_str())));
        let mut merged: Vec<ReleaseHealth> = Vec::new();
        for release in releases {
            match merged.last_mut() {
                Some(last) if last.key() == release.key() => last.merge(release),
                _ => merged.push(release),
            }
        }
        Self(merged)
    }
}

/// Counts the calls in `files`. Lines that are not records are skipped, with one warning.
pub fn read(files: &[PathBuf], filter: &Filter, observer: &dyn Observer) -> Result<Health> {
    let tally = scan(files, observer, |tally: &mut Tally, line| match filter.admits(&line) {
        true => tally.count(&line),
        false => Some(()),
    })?;
    Ok(tally.into_health())
}

/// The calls of one trace, in the order in which they began.
pub fn trace(files: &[PathBuf], id: &str, filter: &Filter, observer: &dyn Observer) -> Result<Vec<CallRecord>> {
    let mut calls = scan(files, observer, |calls: &mut Vec<CallRecord>, line| {
        if line.trace == id && filter.admits(&line) {
            calls.push(CallRecord {
                format: RECORD_FORMAT,
                time: Timestamp::from_millisecond(line.time).ok()?.as_millisecond(),
                env: line.env.parse().ok()?,
                skill: line.skill.parse().ok()?,
                version: line.version.parse().ok()?,
                release: line.release.map(str::to_owned),
                args: line.args.to_owned(),
                latency_us: line.latency_us,
                code: line.code,
                retried: line.retried,
                refused: line.refused,
                route: line.route.and_then(|name| name.parse().ok()),
                side: line.side,
                trace: line.trace.into_owned(),
            });
        }
        Some(())
    })?;
    calls.sort_by_key(began_ms);
    Ok(calls)
}

/// When a call began, in milliseconds since 1970.
pub fn began_ms(call: &CallRecord) -> i64 {
    call.time.saturating_sub_unsigned(call.latency_us / 1000)
}

impl Gather for Vec<CallRecord> {
    fn merge(&mut self, other: Self) {
        self.extend(other);
    }
}

/// Counts by day alone, and parses the name and version of a release once.
#[derive(Default)]
struct Tally {
    releases: Vec<ReleaseHealth>,
    places: HashMap<String, usize>,
    key: String,
}

impl Tally {
    fn into_health(self) -> Health {
        let with_total = |release: ReleaseHealth| ReleaseHealth { total: release.days.values().sum(), ..release };
        self.releases.into_iter().map(with_total).collect()
    }

    fn count(&mut self, line: &Line) -> Option<()> {
        let time = Timestamp::from_millisecond(line.time).ok()?;
        self.key.clear();
        self.key.extend([line.skill, "\n", line.version, "\n", line.release.unwrap_or_default()]);
        let place = match self.places.get(&self.key) {
            Some(&place) => place,
            None => {
                self.releases.push(ReleaseHealth {
                    name: line.skill.parse().ok()?,
                    version: line.version.parse().ok()?,
                    release: line.release.map(str::to_owned),
                    total: Counts::default(),
                    days: BTreeMap::new(),
                });
                *self.places.entry(self.key.clone()).or_insert(self.releases.len() - 1)
            }
        };
        let day = self.releases[place].days.entry(report::day_of(time)).or_default();
        line.add_to(day, time);
        Some(())
    }
}

impl Gather for Tally {
    fn merge(&mut self, other: Self) {
        self.releases.extend(other.releases);
    }
}

#[cfg(test)]
mod tests;
