//! A SQLite file that is opened when first needed, and made by its first write.
//!
//! Its format version is part of its name, so that two versions of skillpkg can share a home.
//!
//! A power cut can tear a file that is being overwritten, so that is what is flushed, if anything. It leaves a new file
//! empty, as if it had not been written. So a first command, such as every one in CI, waits for no disk.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, Row, Transaction, TransactionBehavior};
use skillpkg_format::Digest;
use skillpkg_format::disk::Durability;
use skillpkg_format::log::Head;

const LOCK_PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Database {
    path: PathBuf,
    /// Run on opening.
    settings: &'static str,
    /// Run by the first write.
    schema: &'static str,
    durability: Durability,
    connection: Option<Connection>,
}

impl Database {
    pub fn new(path: PathBuf, settings: &'static str, schema: &'static str, durability: Durability) -> Self {
        Self { path, settings, schema, durability, connection: None }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Runs `read` on one snapshot; `None` if nothing was ever written.
    pub fn read<T>(&mut self, read: impl FnOnce(&Transaction) -> rusqlite::Result<T>) -> rusqlite::Result<Option<T>> {
        if self.connection.is_none() && !self.path.exists() {
            return Ok(None);
        }
        let transaction = self.connect()?.transaction()?;
        has_schema(&transaction)?.then(|| read(&transaction)).transpose()
    }

    /// Starts a write, which other writers wait for.
    pub fn write(&mut self) -> rusqlite::Result<Transaction<'_>> {
        if let (None, Some(folder)) = (&self.connection, self.path.parent()) {
            fs_err::create_dir_all(folder).map_err(|_| rusqlite::Error::InvalidPath(folder.to_owned()))?;
        }
        let has_content = || fs_err::metadata(&self.path).is_ok_and(|file| file.len() > 0);
        let flushes = self.durability == Durability::Flushed && has_content();
        let (schema, connection) = (self.schema, self.connect()?);
        connection.pragma_update(None, "synchronous", if flushes { "FULL" } else { "OFF" })?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if !has_schema(&transaction)? {
            transaction.execute_batch(schema)?;
            transaction.pragma_update(None, "user_version", 1)?;
        }
        Ok(transaction)
    }

    /// Deletes the file, so that the next write starts afresh.
    pub fn discard(&mut self) {
        self.connection = None;
        fs_err::remove_file(&self.path).ok();
    }

    fn connect(&mut self) -> rusqlite::Result<&mut Connection> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => {
                let flags = OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI;
                let connection = Connection::open_with_flags(&self.path, flags)?;
                connection.busy_timeout(LOCK_PATIENCE)?;
                connection.execute_batch(self.settings)?;
                connection
            }
        };
        Ok(self.connection.insert(connection))
    }
}

fn has_schema(transaction: &Transaction) -> rusqlite::Result<bool> {
    transaction.prepare_cached("PRAGMA user_version")?.query_row([], |row| row.get(0))
}

/// The head in a row's first two columns.
pub(super) fn head(row: &Row) -> rusqlite::Result<Head> {
    Ok(Head { lines: row.get::<_, u32>(0)? as usize, hash: Digest(row.get(1)?) })
}
