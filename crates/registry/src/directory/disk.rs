//! The directory of a registry on this disk, for one command.
//!
//! It is kept in the cache as `directories/<hash of the registry's path>-v1.db`, so that the next command reads only
//! the logs that differ, and only the part of the index that it asks about. A fault of that file is a miss.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};
use skillpkg_format::{Digest, Name, Result, error};
use skillpkg_quality::search::Document;

use super::tables::{Fault, Tables};
use super::{Dependent, Directory, Finder, Found, QUICKLY_BUILT, Query, Similar};
use crate::store::Store;

/// How long to wait while another command brings the file up to date.
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct DiskFinder {
    store: Store,
    file: PathBuf,
}

impl DiskFinder {
    pub fn new(store: Store, cache: &Path) -> Self {
        let key = Digest::of(store.path().as_os_str().as_bytes()).hex();
        Self { store, file: cache.join(format!("directories/{key}-v1.db")) }
    }

    fn ask<T>(&self, question: impl Fn(&Tables<'_>) -> rusqlite::Result<T>) -> Result<T> {
        let mut answer = self.ask_in(self.open(), &question);
        if matches!(&answer, Err(Fault::File(fault)) if fault.sqlite_error_code() != Some(ErrorCode::DatabaseBusy))
            && fs_err::remove_file(&self.file).is_ok()
        {
            answer = self.ask_in(self.open(), &question);
        }
        if matches!(answer, Err(Fault::File(_))) {
            answer = self.ask_in(Connection::open_in_memory(), &question);
        }
        answer.map_err(|fault| match fault {
            Fault::Registry(fault) => fault,
            Fault::File(fault) => error!(Io, "cannot index the registry: {fault}"),
        })
    }

    fn open(&self) -> rusqlite::Result<Connection> {
        let made = self.file.parent().map_or(Ok(()), fs_err::create_dir_all);
        made.map_err(|_| rusqlite::Error::InvalidPath(self.file.clone()))?;
        let connection = Connection::open_with_flags(&self.file, OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI)?;
        connection.busy_timeout(PATIENCE)?;
        connection.pragma_update(None, "synchronous", "OFF")?;
        Ok(connection)
    }

    fn ask_in<T>(
        &self,
        connection: rusqlite::Result<Connection>,
        question: impl Fn(&Tables<'_>) -> rusqlite::Result<T>,
    ) -> Result<T, Fault> {
        let mut connection = connection?;
        let reading = connection.transaction()?;
        let (tables, snapshot) = (Tables::open(&reading)?, self.store.snapshot()?);
        if tables.is_at(&snapshot) {
            return Ok(question(&tables)?);
        }
        drop(reading);
        let writing = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // The branch is read again under the lock, so that the file never steps back.
        let answer = question(&Tables::open(&writing)?.catch_up(&self.store.snapshot()?)?)?;
        // The answer holds even if it could not be kept.
        writing.commit().ok();
        Ok(answer)
    }
}

impl Finder for DiskFinder {
    fn search(&self, query: &Query) -> Result<Found> {
        self.ask(|tables| tables.search(query))
    }

    fn similar(&self, documents: &[Document]) -> Result<Option<Vec<Vec<Similar>>>> {
        if self.store.snapshot()?.has_more_skills_than(QUICKLY_BUILT)? {
            return Ok(None);
        }
        let mut directory = Directory::default();
        directory.extend(self.ask(|tables| tables.summaries())?.into_iter().map(|summary| {
            let document = summary.document();
            (summary, document)
        }));
        directory.similar(documents)
    }

    fn dependents(&self, name: &Name) -> Result<Vec<Dependent>> {
        self.ask(|tables| tables.dependents(name))
    }
}
