//! A report: the calls of one log file as counts, which is all that ever leaves a machine.
//!
//! - It is one JSON object with `format` 1, the `project`, the `reporter` and `rows`.
//! - In a server's answer it also has `member`, who sent it. What a request says there is ignored.
//! - A row counts the calls of one release in one environment on one day in UTC.
//! - The reporter is the hash of the file's first record, which holds a keyed hash and so cannot be guessed. It is the
//!   same after rotation and in a copy, differs between machines, and needs nothing written.
//! - A file only grows, so of two rows of one reporter for the same release and day, that with more calls is the newer.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{Timestamp, ToSpan};
use serde::{Deserialize, Serialize};
use skillpkg_format::{Digest, Name, Result, Version, bail};

use super::scan::{LONGEST_LINE, Line};
use super::{Counts, Health, ReleaseHealth, Tally};

pub const REPORT_FORMAT: u32 = 1;
/// Older days are neither sent nor kept.
pub const KEPT_DAYS: i64 = 90;
/// A project that called a skill this recently still uses it.
pub const RECENT_DAYS: i64 = 30;
/// In one request.
pub const MOST_ROWS: usize = 200;
const MOST_CALLS: u64 = 1_000_000_000_000;
const MOST_CODES: usize = 64;
const MOST_LATENCIES: usize = 2000;
const LONGEST_TEXT: usize = 255;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub format: u32,
    pub project: String,
    pub reporter: Digest,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<Name>,
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub env: Name,
    pub skill: Name,
    pub version: Version,
    /// The first digits of the files' hash; `None` for a live folder.
    pub release: Option<String>,
    pub day: Date,
    pub counts: Counts,
}

/// The recent calls of one version of a skill, by one project in one environment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub project: String,
    pub env: Name,
    pub version: Version,
    pub counts: Counts,
}

pub fn day_of(time: Timestamp) -> Date {
    Offset::UTC.to_datetime(time).date()
}

impl Row {
    /// Whether its day is among the last `days`. Tomorrow is too, as clocks differ.
    pub fn is_within(&self, days: i64, now: Timestamp) -> bool {
        let today = day_of(now);
        today.saturating_sub(days.days()) < self.day && self.day <= today.saturating_add(1.day())
    }

    fn key(&self) -> (&Name, &Name, &Version, &Option<String>, Date) {
        (&self.env, &self.skill, &self.version, &self.release, self.day)
    }

    fn is_possible(&self) -> bool {
        let counts = &self.counts;
        let settled = counts.successes.saturating_add(counts.rejected).saturating_add(counts.refused);
        (1..=MOST_CALLS).contains(&counts.calls)
            && [settled, counts.retries].iter().chain(counts.failures.values()).all(|&part| part <= counts.calls)
            && counts.retries_that_helped <= counts.retries
            && [counts.first, counts.last].iter().all(|time| time.is_some_and(|time| day_of(time) == self.day))
            && counts.failures.len() <= MOST_CODES
            && counts.latency.steps() <= MOST_LATENCIES
            && counts.failures.keys().chain(&self.release).all(|text| is_label(text))
    }
}

fn is_label(text: &str) -> bool {
    !text.trim().is_empty() && text.len() <= LONGEST_TEXT && !text.contains(char::is_control)
}

impl Report {
    /// A report like this one, of other rows.
    pub fn with_rows(&self, rows: Vec<Row>) -> Self {
        Self { project: self.project.clone(), member: self.member.clone(), rows, ..*self }
    }

    /// Checks the rules and limits of one request.
    pub fn check(&self) -> Result<()> {
        if self.format != REPORT_FORMAT {
            bail!(Invalid, "the report has format {}, not {REPORT_FORMAT}", self.format);
        }
        if !is_label(&self.project) {
            bail!(Invalid, "a project's `name` has 1 to {LONGEST_TEXT} bytes, and no control character");
        }
        if self.rows.len() > MOST_ROWS {
            bail!(Invalid, "the report has {} rows, and the limit is {MOST_ROWS}", self.rows.len());
        }
        match self.rows.iter().find(|row| !row.is_possible()) {
            Some(row) => bail!(Invalid, "the counts of `{}` on {} are impossible or past a limit", row.skill, row.day),
            None => Ok(()),
        }
    }

    /// Takes in more rows of the same reporter, keeping the newer of two for one release and day.
    pub fn update(&mut self, rows: impl IntoIterator<Item = Row>) {
        self.rows.extend(rows);
        self.rows.sort_by(|a, b| a.key().cmp(&b.key()).then(b.counts.calls.cmp(&a.counts.calls)));
        self.rows.dedup_by(|a, b| a.key() == b.key());
    }
}

impl FromIterator<Row> for Health {
    fn from_iter<I: IntoIterator<Item = Row>>(rows: I) -> Self {
        let release = |Row { skill, version, release, day, counts, .. }| ReleaseHealth {
            name: skill,
            version,
            release,
            total: Counts::clone(&counts),
            days: [(day, counts)].into(),
        };
        rows.into_iter().map(release).collect()
    }
}

/// Counts the records of one log file, or stream, as its bytes are written to it. Other text is passed over.
#[derive(Default)]
pub struct Meter {
    reporter: Option<Digest>,
    environments: BTreeMap<String, Tally>,
    unfinished: Vec<u8>,
}

impl Meter {
    pub fn of_file(path: &Path) -> Result<Self> {
        let mut meter = Self::default();
        io::copy(&mut fs_err::File::open(path)?, &mut meter)?;
        meter.end_line();
        Ok(meter)
    }

    /// The reporter of the file at `path`, which is read only as far as its first record.
    pub fn reporter_of(path: &Path) -> Result<Option<Digest>> {
        let (mut meter, mut file) = (Self::default(), fs_err::File::open(path)?);
        while meter.reporter.is_none() && io::copy(&mut io::Read::take(&mut file, 4096), &mut meter)? > 0 {}
        meter.end_line();
        Ok(meter.reporter)
    }

    /// All that was counted so far; `None` before the first record.
    pub fn report(&self, project: &str) -> Option<Report> {
        let mut rows = Vec::new();
        for (env, tally) in &self.environments {
            let Ok(env) = env.parse::<Name>() else { continue };
            // This joins the spellings of one name.
            for release in Health::from_iter(tally.releases.iter().cloned()).0 {
                rows.extend(release.days.into_iter().map(|(day, mut counts)| {
                    // A skill chooses its codes, and an odd one must not cost the whole report.
                    let codes = counts.failures.into_iter().filter(|(code, _)| is_label(code));
                    counts.failures = codes.take(MOST_CODES).collect();
                    let (skill, version) = (release.name.clone(), release.version.clone());
                    Row { env: env.clone(), skill, version, release: release.release.clone(), day, counts }
                }));
            }
        }
        Some(Report {
            format: REPORT_FORMAT,
            project: project.to_owned(),
            reporter: self.reporter?,
            member: None,
            rows,
        })
    }

    fn end_line(&mut self) {
        if let Some(line) = Line::find(self.unfinished.trim_ascii()) {
            let identity = || format!("reporter {} {} {} {}", line.time, line.args, line.latency_us, line.trace);
            self.reporter.get_or_insert_with(|| Digest::of(identity()));
            self.environments.entry(line.env.to_owned()).or_default().count(&line);
        }
        self.unfinished.clear();
    }
}

impl Write for Meter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            if self.unfinished.len() < LONGEST_LINE as usize {
                self.unfinished.extend(piece);
            }
            if piece.ends_with(b"\n") {
                self.end_line();
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
