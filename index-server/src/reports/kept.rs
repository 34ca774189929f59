//! The reports that members have sent.
//!
//! - A file holds one reporter's rows and the key that sent them, and is named by its hash, so it never changes.
//! - An update writes a new file, then deletes those that it has taken in. If two replicas do so at once both files
//!   stay, and readers join them.
//! - Files of two keys are never joined, so nobody can change what another sent. A reporter that another key has sent
//!   is refused, as its calls would count twice.
//! - The files of a revoked key no longer count.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use skillpkg_format::log::{Member, RegistryLog};
use skillpkg_format::{Digest, Name, PublicKey, Result, error};
use skillpkg_quality::health::Counts;
use skillpkg_quality::health::report::{KEPT_DAYS, RECENT_DAYS, REPORT_FORMAT, Report, Row, Usage};
use skillpkg_registry::store::Store;

use super::shelf::{FOLDER, Shelf};

const MOST_BYTES_OF_MEMBER: usize = 64 << 20;
/// How often to list again when a listed file has been replaced before it was read.
const LISTINGS: usize = 5;

#[derive(Serialize, Deserialize)]
struct Stored {
    key: PublicKey,
    report: Report,
    #[serde(skip)]
    size: usize,
}

impl Stored {
    /// Who sent it, if they are still a member.
    fn sender<'a>(&self, registry: &'a RegistryLog) -> Option<&'a Name> {
        registry.member(&self.key).filter(|member| member.revoked.is_none()).map(|member| &member.name)
    }
}

/// By file name.
type Files = HashMap<String, Arc<Stored>>;

#[derive(Clone)]
pub struct Reports {
    store: Store,
    data: Option<PathBuf>,
    known: Arc<Mutex<Arc<Files>>>,
    writing: Arc<Mutex<()>>,
}

impl Reports {
    /// Kept in the registry's object store if it has one, else under `data`. Does no I/O.
    pub fn new(store: Store, data: Option<PathBuf>) -> Self {
        Self { store, data, known: Arc::default(), writing: Arc::default() }
    }

    /// Who called `skill` in the last 30 days, by project, environment and version. It blocks.
    pub fn usage(&self, skill: &Name) -> Result<Vec<Usage>> {
        let (now, mut sums) = (Timestamp::now(), BTreeMap::<_, Counts>::new());
        for report in self.select(|_, row| row.skill == *skill && row.is_within(RECENT_DAYS, now))? {
            for row in report.rows {
                sums.entry((report.project.clone(), row.env, row.version)).or_default().merge(&row.counts);
            }
        }
        Ok(sums.into_iter().map(|((project, env, version), counts)| Usage { project, env, version, counts }).collect())
    }

    /// One report for each reporter and key, of the rows that are `wanted`, which also sees their project.
    pub(super) fn select(&self, wanted: impl Fn(&str, &Row) -> bool) -> Result<Vec<Report>> {
        let (now, mut reports) = (Timestamp::now(), BTreeMap::new());
        let registry = self.store.snapshot()?.registry()?;
        for stored in self.files(&self.shelf()?)?.values() {
            let (report, Some(member)) = (&stored.report, stored.sender(&registry)) else { continue };
            let rows = report.rows.iter().filter(|row| wanted(&report.project, row) && row.is_within(KEPT_DAYS, now));
            let rows: Vec<_> = rows.cloned().collect();
            if !rows.is_empty() {
                let empty = || Report { member: Some(member.clone()), ..report.with_rows(Vec::new()) };
                reports.entry((report.reporter, stored.key.to_string())).or_insert_with(empty).update(rows);
            }
        }
        Ok(reports.into_values().collect())
    }

    /// Stores `report`, and deletes the files that have expired.
    pub(super) fn take(&self, member: &Member, mut report: Report) -> Result<()> {
        report.check()?;
        let _turn = self.writing.lock().unwrap_or_else(PoisonError::into_inner);
        let (shelf, now) = (self.shelf()?, Timestamp::now());
        let (files, mut replaced, mut used) = (self.files(&shelf)?, Vec::new(), 0);
        let (registry, mut rival, mut is_own) = (self.store.snapshot()?.registry()?, None, false);
        report.member = None;
        report.update([]);
        for (name, old) in files.iter() {
            if !old.report.rows.iter().any(|row| row.is_within(KEPT_DAYS, now)) {
                replaced.push(name);
            } else if old.report.reporter != report.reporter {
                used += if old.key == member.key { old.size } else { 0 };
            } else if old.key == member.key {
                report.update(old.report.rows.iter().cloned());
                replaced.push(name);
                is_own = true;
            } else {
                rival = rival.or(old.sender(&registry));
            }
        }
        if let Some(rival) = rival.filter(|_| !is_own) {
            return Err(error!(Denied, "this call log is reported by the member `{rival}`")
                .hint("report with that member's key or token, or move the log away to start a new one"));
        }
        report.rows.retain(|row| row.is_within(KEPT_DAYS, now));
        if report.rows.is_empty() {
            return Ok(());
        }
        let bytes = serde_json::to_vec(&Stored { key: member.key, report, size: 0 }).expect("it is plain data");
        if used + bytes.len() > MOST_BYTES_OF_MEMBER {
            let limit = MOST_BYTES_OF_MEMBER >> 20;
            return Err(error!(Invalid, "the reports of `{}` would pass the limit of {limit} MiB", member.name)
                .hint("give each project a member of its own"));
        }
        let name = format!("{}.json", Digest::of(&bytes).hex());
        // Also if it is there already: whoever put it there may have died before it was flushed.
        shelf.put(&name, &bytes)?;
        replaced.into_iter().filter(|old| **old != name).try_for_each(|old| shelf.delete(old))
    }

    fn shelf(&self) -> Result<Shelf> {
        Ok(match (self.store.snapshot()?.bucket()?, &self.data) {
            (Some(bucket), _) => Shelf::Bucket(bucket),
            (None, Some(data)) => Shelf::Folder(data.join(FOLDER)),
            (None, None) => Shelf::Absent,
        })
    }

    /// What is on the shelf now. Only new files are read.
    fn files(&self, shelf: &Shelf) -> Result<Arc<Files>> {
        let remembered = || self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let mut known = remembered().clone();
        for _ in 0..LISTINGS {
            let (mut files, mut is_whole) = (Files::new(), true);
            for name in shelf.names()? {
                if let Some(stored) = known.get(&name) {
                    files.insert(name, stored.clone());
                } else if let Some(bytes) = shelf.get(&name)? {
                    match serde_json::from_slice::<Stored>(&bytes).ok().filter(|it| it.report.format == REPORT_FORMAT) {
                        Some(stored) => drop(files.insert(name, Arc::new(Stored { size: bytes.len(), ..stored }))),
                        None => tracing::warn!(file = name, "skipped a report that is damaged or of a newer format"),
                    }
                } else {
                    is_whole = false;
                }
            }
            known = Arc::new(files);
            *remembered() = known.clone();
            if is_whole {
                return Ok(known);
            }
        }
        Err(error!(Unreachable, "the reports keep changing while they are read").hint("try again"))
    }
}
