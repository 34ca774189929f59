//! A directory without bodies, as SQLite tables. It answers as a [`Directory`](super::Directory) in memory does.
//!
//! - `state` has one row: the version of skillpkg that found the terms, the position, and the totals.
//! - `skills` has each summary as JSON, under a number.
//! - `lists` has the skills that hold each term, 9 bytes apiece: number, frequency and length, little-endian. A
//!   [`Label`] has a list too, under a text that no term can be.

use std::collections::{BTreeMap, HashSet};

use rusqlite::types::Type;
use rusqlite::{Connection, OptionalExtension, Row, params};
use serde::Serialize;
use serde::de::DeserializeOwned;
use skillpkg_format::{Error, Name};
use skillpkg_quality::search::{Hit, Index, Occurrence, Totals, name_key, query_terms};

use super::question::plain_tag;
use super::{Dependent, Found, Match, Query, Summary};
use crate::store::{Position, Snapshot, Step};

const SCHEMA: &str = "
    DROP TABLE IF EXISTS state;
    DROP TABLE IF EXISTS skills;
    DROP TABLE IF EXISTS lists;
    CREATE TABLE state (version TEXT, position BLOB, documents INTEGER, filled INTEGER, length INTEGER);
    CREATE TABLE skills (number INTEGER PRIMARY KEY, name TEXT UNIQUE, summary BLOB);
    CREATE TABLE lists (term TEXT PRIMARY KEY, list BLOB);
";
/// Another version may cut text into other terms.
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// So many skills are indexed in memory at a time.
const INDEXED_TOGETHER: usize = 16_384;
/// To put more skills than this in order, all names are walked.
const LOOKED_UP: usize = 256;

pub(super) enum Fault {
    File(rusqlite::Error),
    Registry(Error),
}

impl From<rusqlite::Error> for Fault {
    fn from(fault: rusqlite::Error) -> Self {
        Self::File(fault)
    }
}

impl From<Error> for Fault {
    fn from(fault: Error) -> Self {
        Self::Registry(fault)
    }
}

/// What finds a skill other than its words.
enum Label<'a> {
    Any,
    Deprecated,
    Named(&'a str),
    Tag(&'a str),
    Owner(&'a Name),
    Uses(&'a Name),
}

impl Label<'_> {
    fn text(&self) -> String {
        match self {
            Self::Any => ":any".to_owned(),
            Self::Deprecated => ":deprecated".to_owned(),
            Self::Named(name) => format!(":named {}", name_key(name)),
            Self::Tag(tag) => format!(":tag {}", plain_tag(tag)),
            Self::Owner(owner) => format!(":owner {}", owner.key()),
            Self::Uses(name) => format!(":uses {}", name.key()),
        }
    }

    fn all_of(summary: &Summary) -> Vec<String> {
        let owners: Vec<_> = summary.owner_names().collect();
        let labels = [Label::Any, Label::Named(summary.name.as_str())].into_iter();
        let labels = labels.chain(summary.deprecated.as_ref().map(|_| Label::Deprecated));
        let labels = labels.chain(summary.tags.iter().map(|tag| Label::Tag(tag)));
        let labels = labels.chain(owners.iter().map(Label::Owner));
        let labels = labels.chain(summary.dependencies.iter().map(|(name, _)| Label::Uses(name)));
        labels.map(|label| label.text()).collect()
    }
}

fn encode(Occurrence { document, frequency, length }: Occurrence) -> [u8; 9] {
    let ([a, b, c, d], [e, f, g, h]) = (document.to_le_bytes(), length.to_le_bytes());
    [a, b, c, d, frequency, e, f, g, h]
}

fn decode(&[a, b, c, d, frequency, e, f, g, h]: &[u8; 9]) -> Occurrence {
    Occurrence { document: u32::from_le_bytes([a, b, c, d]), frequency, length: u32::from_le_bytes([e, f, g, h]) }
}

fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("it has only strings for keys")
}

fn from_json<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> rusqlite::Result<T> {
    serde_json::from_slice(row.get_ref(column)?.as_blob()?)
        .map_err(|fault| rusqlite::Error::FromSqlConversionFailure(column, Type::Blob, fault.into()))
}

/// The totals of some numbered skills, and their part of each list.
fn index(skills: &[(u32, Summary)]) -> (Totals, BTreeMap<String, Vec<u8>>) {
    let index = Index::new(skills.iter().map(|(_, summary)| summary.document()));
    let renumber = |it: Occurrence| encode(Occurrence { document: skills[it.document as usize].0, ..it });
    let lists = index.occurrences().map(|(term, list)| (term.to_owned(), list.flat_map(renumber).collect()));
    let mut lists: BTreeMap<_, Vec<_>> = lists.collect();
    for &(document, ref summary) in skills {
        for label in Label::all_of(summary) {
            lists.entry(label).or_default().extend(encode(Occurrence { document, frequency: 0, length: 0 }));
        }
    }
    (index.totals(), lists)
}

/// The tables, within one transaction.
pub(super) struct Tables<'a> {
    database: &'a Connection,
    /// `None` if there are no tables that this version can use.
    position: Option<Position>,
    totals: Totals,
}

impl<'a> Tables<'a> {
    pub fn open(database: &'a Connection) -> rusqlite::Result<Self> {
        let empty = Self { database, position: None, totals: Totals::default() };
        if !database.table_exists(None::<&str>, "state")? {
            return Ok(empty);
        }
        let read = |row: &Row<'_>| {
            let totals = Totals { documents: row.get(1)?, filled: row.get(2)?, length: row.get(3)? };
            Ok(Self { database, position: Some(from_json(row, 0)?), totals })
        };
        let state = "SELECT position, documents, filled, length FROM state WHERE version = ?";
        Ok(database.query_row(state, [VERSION], read).optional()?.unwrap_or(empty))
    }

    pub fn is_at(&self, snapshot: &Snapshot) -> bool {
        self.position.as_ref().is_some_and(|position| position.is_at(snapshot))
    }

    pub fn catch_up(mut self, snapshot: &Snapshot) -> Result<Self, Fault> {
        let step = Step::new(self.position.as_ref(), snapshot)?;
        if step.starts_anew {
            self.database.execute_batch(SCHEMA)?;
            self.totals = Totals::default();
        } else {
            step.names.chunks(INDEXED_TOGETHER).try_for_each(|names| self.remove(names))?;
        }
        let mut summaries = step.summaries(|summary, _| (to_json(&summary), summary)).peekable();
        while summaries.peek().is_some() {
            self.add(summaries.by_ref().take(INDEXED_TOGETHER))?;
        }
        drop(summaries);
        let Totals { documents, filled, length } = self.totals;
        let state = params![VERSION, to_json(&step.to), documents, filled, length];
        self.database.execute("DELETE FROM state", [])?;
        self.database.execute("INSERT INTO state VALUES (?, ?, ?, ?, ?)", state)?;
        Ok(Self { position: Some(step.to), ..self })
    }

    fn add(&mut self, summaries: impl Iterator<Item = Result<(Vec<u8>, Summary), Error>>) -> Result<(), Fault> {
        let mut insert = self.database.prepare_cached("INSERT INTO skills (name, summary) VALUES (?, ?)")?;
        let mut skills = Vec::new();
        for summary in summaries {
            let (json, summary) = summary?;
            skills.push((insert.insert(params![summary.name.key(), json])? as u32, summary));
        }
        let (totals, lists) = index(&skills);
        self.count(totals, 1);
        for (term, added) in lists {
            self.set_list(&term, &[self.encoded_list(&term)?, added].concat())?;
        }
        Ok(())
    }

    fn remove(&mut self, names: &[Name]) -> rusqlite::Result<()> {
        let mut delete = self.database.prepare_cached("DELETE FROM skills WHERE name = ? RETURNING number, summary")?;
        let mut skills = Vec::new();
        for name in names {
            skills.extend(delete.query_row([name.key()], |row| Ok((row.get(0)?, from_json(row, 1)?))).optional()?);
        }
        let (totals, lists) = index(&skills);
        self.count(totals, -1);
        let gone: HashSet<_> = skills.iter().map(|&(number, _)| number).collect();
        for term in lists.keys() {
            let kept = self.list(term)?.into_iter().filter(|it| !gone.contains(&it.document));
            self.set_list(term, &kept.flat_map(encode).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    fn count(&mut self, part: Totals, sign: i64) {
        self.totals.documents += sign * part.documents;
        self.totals.filled += sign * part.filled;
        self.totals.length += sign * part.length;
    }

    fn set_list(&self, term: &str, list: &[u8]) -> rusqlite::Result<()> {
        match list {
            [] => self.database.prepare_cached("DELETE FROM lists WHERE term = ?")?.execute([term]),
            _ => self.database.prepare_cached("REPLACE INTO lists VALUES (?, ?)")?.execute(params![term, list]),
        }
        .map(drop)
    }

    fn encoded_list(&self, term: &str) -> rusqlite::Result<Vec<u8>> {
        let mut select = self.database.prepare_cached("SELECT list FROM lists WHERE term = ?")?;
        Ok(select.query_row([term], |row| row.get(0)).optional()?.unwrap_or_default())
    }

    fn list(&self, term: &str) -> rusqlite::Result<Vec<Occurrence>> {
        Ok(self.encoded_list(term)?.as_chunks().0.iter().map(decode).collect())
    }

    /// The numbers of the skills that have `label`, in order.
    fn labelled(&self, label: &Label<'_>) -> rusqlite::Result<Vec<u32>> {
        let mut numbers: Vec<_> = self.list(&label.text())?.iter().map(|it| it.document).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    fn summary(&self, number: u32) -> rusqlite::Result<Summary> {
        let mut select = self.database.prepare_cached("SELECT summary FROM skills WHERE number = ?")?;
        select.query_row([number], |row| from_json(row, 0))
    }

    /// The first `limit` by name of the skills `numbers`, which are in order.
    fn first_by_name(&self, numbers: &[u32], limit: usize) -> rusqlite::Result<Vec<u32>> {
        if numbers.len() > LOOKED_UP {
            let mut select = self.database.prepare_cached("SELECT number FROM skills ORDER BY name")?;
            let all = select.query_map([], |row| row.get(0))?;
            let wanted = all.filter(|it| it.as_ref().map_or(true, |number| numbers.binary_search(number).is_ok()));
            return wanted.take(limit.min(numbers.len())).collect();
        }
        let mut select = self.database.prepare_cached("SELECT name FROM skills WHERE number = ?")?;
        let named = numbers.iter().map(|&number| select.query_row([number], |row| Ok((row.get(0)?, number))));
        Ok(named.collect::<rusqlite::Result<BTreeMap<String, _>>>()?.into_values().take(limit).collect())
    }

    /// All of them, by name.
    pub fn summaries(&self) -> rusqlite::Result<Vec<Summary>> {
        let mut select = self.database.prepare("SELECT summary FROM skills ORDER BY name")?;
        select.query_map([], |row| from_json(row, 0))?.collect()
    }

    pub fn dependents(&self, name: &Name) -> rusqlite::Result<Vec<Dependent>> {
        let users = self.first_by_name(&self.labelled(&Label::Uses(name))?, usize::MAX)?;
        users.into_iter().filter_map(|user| self.summary(user).map(|it| it.as_dependent_of(name)).transpose()).collect()
    }

    pub fn search(&self, query: &Query) -> rusqlite::Result<Found> {
        let mut hits = if query.words.trim().is_empty() {
            self.labelled(&Label::Any)?.into_iter().map(|number| Hit { index: number as usize, score: 0.0 }).collect()
        } else {
            let lists: rusqlite::Result<Vec<_>> = query_terms(&query.words).iter().map(|it| self.list(it)).collect();
            self.totals.score(&lists?, &self.labelled(&Label::Named(&query.words))?)
        };
        let is_among = |numbers: &[u32], hit: &Hit| numbers.binary_search(&(hit.index as u32)).is_ok();
        for label in query.tags.iter().map(|tag| Label::Tag(tag)).chain(query.owner.iter().map(Label::Owner)) {
            let admitted = self.labelled(&label)?;
            hits.retain(|hit| is_among(&admitted, hit));
        }
        let deprecated = self.labelled(&Label::Deprecated)?;
        let mut ranked: Vec<_> = hits.iter().map(|it| (is_among(&deprecated, it), it.score, it.index as u32)).collect();
        ranked.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)).then(a.2.cmp(&b.2)));

        // Names settle ties, and are read only as far as the page goes.
        let (mut best, end) = (Vec::new(), query.offset.saturating_add(query.limit));
        for tied in ranked.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            if best.len() == end {
                break;
            }
            let numbers: Vec<_> = tied.iter().map(|it| it.2).collect();
            best.extend(self.first_by_name(&numbers, end - best.len())?.into_iter().map(|it| (it, tied[0].1)));
        }
        let page = best.into_iter().skip(query.offset);
        let results = page.map(|(number, score)| Ok(Match { summary: self.summary(number)?, score }));
        Ok(Found { results: results.collect::<rusqlite::Result<_>>()?, total: hits.len() })
    }
}
