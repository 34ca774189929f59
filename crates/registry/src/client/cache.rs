//! `index-v1.db` in the cache: verified logs, and where in `packs-v1/` each tarball lies.
//!
//! Nothing here is trusted and nothing here may fail a command: a fault is a miss.

use std::path::PathBuf;

use bytes::Bytes;
use rusqlite::{ErrorCode, OptionalExtension, Row, Transaction};
use skillpkg_format::disk::Durability;
use skillpkg_format::log::Head;
use skillpkg_format::{Digest, Name};

use super::database::{Database, head};
use super::packs::Place;
use crate::Home;

// With no journal file, a kill during a write can damage the index, which is then made again.
// Few, large pages: a page costs a system call, and fresh memory costs more than reading a page again.
const SETTINGS: &str = "PRAGMA page_size = 16384; PRAGMA cache_size = 16; PRAGMA journal_mode = MEMORY";
const SCHEMA: &str = "
    CREATE TABLE logs (
        registry BLOB, log TEXT, lines INTEGER, hash BLOB, dependencies TEXT, text BLOB, PRIMARY KEY (registry, log)
    );
    CREATE TABLE tarballs (digest BLOB PRIMARY KEY, pack TEXT, start INTEGER, size INTEGER) WITHOUT ROWID;";

/// A log's text, with what a query needs to know before that text is parsed.
#[derive(Clone)]
pub(super) struct CachedLog {
    pub head: Head,
    pub dependencies: Vec<Name>,
    pub text: Bytes,
}

pub(super) struct Cache {
    index: Option<Database>,
    /// The folder of the pack files.
    pub packs: Option<PathBuf>,
}

impl Cache {
    pub fn new(home: &Home) -> Self {
        let index = Database::new(home.cache.join("index-v1.db"), SETTINGS, SCHEMA, Durability::Buffered);
        Self { index: Some(index), packs: Some(home.cache.join("packs-v1")) }
    }

    pub fn disabled() -> Self {
        Self { index: None, packs: None }
    }

    pub fn logs(&mut self, id: Digest, logs: &[&str]) -> Vec<Option<CachedLog>> {
        let parse = |row: &Row| {
            let dependencies = row.get_ref(2)?.as_str()?.split(' ').filter_map(|name| name.parse().ok()).collect();
            Ok(CachedLog { head: head(row)?, dependencies, text: row.get::<_, Vec<u8>>(3)?.into() })
        };
        self.look_up(logs.len(), |index| {
            let mut select = index
                .prepare_cached("SELECT lines, hash, dependencies, text FROM logs WHERE registry = ? AND log = ?")?;
            logs.iter().map(|log| select.query_row((id.0, log), parse).optional()).collect()
        })
    }

    pub fn tarballs(&mut self, digests: &[Digest]) -> Vec<Option<Place>> {
        let parse = |row: &Row| {
            Ok(Place { pack: row.get(0)?, start: row.get::<_, i64>(1)? as u64, size: row.get::<_, i64>(2)? as u64 })
        };
        self.look_up(digests.len(), |index| {
            let mut select = index.prepare_cached("SELECT pack, start, size FROM tarballs WHERE digest = ?")?;
            digests.iter().map(|digest| select.query_row([digest.0], parse).optional()).collect()
        })
    }

    pub fn store_logs(&mut self, id: Digest, logs: &[(&str, &CachedLog)]) {
        self.change(logs, "INSERT OR REPLACE INTO logs VALUES (?, ?, ?, ?, ?, ?)", |insert, (key, log)| {
            let dependencies = log.dependencies.iter().map(Name::as_str).collect::<Vec<_>>().join(" ");
            insert.execute((id.0, key, log.head.lines as i64, log.head.hash.0, dependencies, &log.text[..]))
        });
    }

    /// Returns whether the places were recorded.
    pub fn store_tarballs(&mut self, places: &[(Digest, Place)]) -> bool {
        self.change(places, "INSERT OR REPLACE INTO tarballs VALUES (?, ?, ?, ?)", |insert, (digest, place)| {
            insert.execute((digest.0, &place.pack, place.start as i64, place.size as i64))
        })
    }

    pub fn drop_logs(&mut self, id: Digest, logs: &[&str]) {
        self.change(logs, "DELETE FROM logs WHERE registry = ? AND log = ?", |delete, log| delete.execute((id.0, log)));
    }

    pub fn drop_tarballs(&mut self, digests: &[Digest]) {
        self.change(digests, "DELETE FROM tarballs WHERE digest = ?", |delete, digest| delete.execute([digest.0]));
    }

    fn look_up<T: Clone>(
        &mut self,
        count: usize,
        read: impl FnOnce(&Transaction) -> rusqlite::Result<Vec<Option<T>>>,
    ) -> Vec<Option<T>> {
        self.attempt(|index| index.read(read)).flatten().unwrap_or_else(|| vec![None; count])
    }

    fn change<T>(
        &mut self,
        items: &[T],
        sql: &str,
        execute: impl Fn(&mut rusqlite::Statement, &T) -> rusqlite::Result<usize>,
    ) -> bool {
        let write = |index: &mut Database| {
            let transaction = index.write()?;
            let mut statement = transaction.prepare(sql)?;
            items.iter().try_for_each(|item| execute(&mut statement, item).map(drop))?;
            drop(statement);
            transaction.commit()
        };
        !items.is_empty() && self.attempt(write).is_some()
    }

    fn attempt<T>(&mut self, work: impl FnOnce(&mut Database) -> rusqlite::Result<T>) -> Option<T> {
        let index = self.index.as_mut()?;
        let outcome = work(index);
        // `Unknown` is SQLite's code for a missing table or column.
        if let Err(fault) = &outcome
            && let Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) =
                fault.sqlite_error_code()
        {
            index.discard();
        }
        outcome.ok()
    }
}
