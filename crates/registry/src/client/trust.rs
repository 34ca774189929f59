//! `trust-v1.db`: what one user has seen, kept outside the cache.
//!
//! - `pins` maps a location to the registry id that it first showed.
//! - `heads` maps a registry id and a log to the furthest head verified. A head only moves forward along its chain.
//! - Changes to the file are flushed through a journal. A command that has seen nothing new changes nothing.

use rusqlite::{OptionalExtension, Transaction};
use skillpkg_format::disk::Durability;
use skillpkg_format::log::Head;
use skillpkg_format::{Digest, Error, Name, Result, error};

use super::database::{Database, head};
use crate::Home;

const SCHEMA: &str = "
    CREATE TABLE pins (location TEXT PRIMARY KEY, id BLOB) WITHOUT ROWID;
    CREATE TABLE heads (registry BLOB, log TEXT, lines INTEGER, hash BLOB, PRIMARY KEY (registry, log)) WITHOUT ROWID;";

pub(super) struct Trust(Database);

impl Trust {
    pub fn new(home: &Home) -> Self {
        Self(Database::new(home.data.join("trust-v1.db"), "", SCHEMA, Durability::Flushed))
    }

    pub fn pin(&mut self, location: &str) -> Result<Option<Digest>> {
        Ok(self.0.read(|transaction| pin(transaction, location)).map_err(|fault| self.unreadable(&fault))?.flatten())
    }

    pub fn unpin(&mut self, location: &str) -> Result<()> {
        let mut unpin = || {
            let transaction = self.0.write()?;
            transaction.execute("DELETE FROM pins WHERE location = ?", [location])?;
            transaction.commit()
        };
        unpin().map_err(|fault| self.unwritable(&fault))
    }

    /// The remembered head of each of `logs`.
    pub fn heads(&mut self, id: Digest, logs: &[&str]) -> Result<Vec<Option<Head>>> {
        let heads = self.0.read(|transaction| heads(transaction, id, logs.iter().copied()));
        Ok(heads.map_err(|fault| self.unreadable(&fault))?.unwrap_or_else(|| vec![None; logs.len()]))
    }

    pub fn skills(&mut self, id: Digest) -> Result<Vec<Name>> {
        let logs = self.0.read(|transaction| {
            let mut select = transaction.prepare("SELECT log FROM heads WHERE registry = ?")?;
            select.query_map([id.0], |row| row.get(0))?.collect::<rusqlite::Result<Vec<String>>>()
        });
        // `registry.log` is not a name, and so is left out.
        Ok(logs.map_err(|fault| self.unreadable(&fault))?.iter().flatten().filter_map(|log| log.parse().ok()).collect())
    }

    /// The one way in which a head moves back.
    pub fn replace_heads(&mut self, id: Digest, heads: &[(String, Option<Head>)]) -> Result<()> {
        let mut replace = || {
            let change = self.begin()?;
            for (log, head) in heads {
                change.0.execute("DELETE FROM heads WHERE registry = ? AND log = ?", (id.0, log))?;
                head.map(|head| change.remember(id, log, head)).transpose()?;
            }
            change.commit()
        };
        replace().map_err(|fault| self.unwritable(&fault))
    }

    pub fn begin(&mut self) -> rusqlite::Result<Change<'_>> {
        self.0.write().map(Change)
    }

    /// Never taken for an empty store: that would turn damage into trust.
    fn unreadable(&self, fault: &rusqlite::Error) -> Error {
        error!(Io, "cannot read the record of trusted registries: {fault}")
            .at(self.0.path())
            .hint("restore this file, or delete it to trust each registry as on first use")
    }

    pub fn unwritable(&self, fault: &rusqlite::Error) -> Error {
        error!(Io, "cannot update the record of trusted registries: {fault}")
            .at(self.0.path())
            .hint("set `SKILLPKG_HOME` to a folder that you can write to")
    }
}

/// A write in progress. Other processes wait, so what it reads stays true until it commits.
pub(super) struct Change<'a>(Transaction<'a>);

impl Change<'_> {
    /// Pins `location` to `id` unless it has a pin, and returns the pin.
    pub fn pin(&self, location: &str, id: Digest) -> rusqlite::Result<Digest> {
        if let Some(earlier) = pin(&self.0, location)? {
            return Ok(earlier);
        }
        self.0.execute("INSERT INTO pins VALUES (?, ?)", (location, id.0)).map(|_| id)
    }

    pub fn heads<'k>(&self, id: Digest, logs: impl Iterator<Item = &'k str>) -> rusqlite::Result<Vec<Option<Head>>> {
        heads(&self.0, id, logs)
    }

    pub fn remember(&self, id: Digest, log: &str, head: Head) -> rusqlite::Result<()> {
        let mut insert = self.0.prepare_cached("INSERT OR REPLACE INTO heads VALUES (?, ?, ?, ?)")?;
        insert.execute((id.0, log, head.lines as i64, head.hash.0)).map(drop)
    }

    pub fn commit(self) -> rusqlite::Result<()> {
        self.0.commit()
    }
}

fn pin(transaction: &Transaction, location: &str) -> rusqlite::Result<Option<Digest>> {
    transaction.query_row("SELECT id FROM pins WHERE location = ?", [location], |row| row.get(0).map(Digest)).optional()
}

fn heads<'k>(
    transaction: &Transaction,
    id: Digest,
    logs: impl Iterator<Item = &'k str>,
) -> rusqlite::Result<Vec<Option<Head>>> {
    let mut select = transaction.prepare_cached("SELECT lines, hash FROM heads WHERE registry = ? AND log = ?")?;
    logs.map(|log| select.query_row((id.0, log), head).optional()).collect()
}
