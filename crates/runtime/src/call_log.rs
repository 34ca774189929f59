//! The call log: JSON Lines, one [`CallRecord`] a line, in about the order in which the calls ended.
//!
//! It never holds arguments or results. Calls that could not be written are counted in a line of their own.

mod arguments;
mod file;
mod queue;
mod running;

use std::path::Path;
use std::sync::Arc;

use arguments::ArgumentHasher;
use file::LogFile;
use queue::{Queue, Sink};
use running::{Claim, Running};
use serde_json::Value;
use skillpkg_format::call::CallRecord;
use skillpkg_format::key::random_bytes;
use skillpkg_format::{Observer, Result};

/// Writes out what it still holds when it is dropped.
pub struct CallLog(Option<Kept>);

struct Kept {
    hasher: ArgumentHasher,
    queue: Queue,
    file: Option<LogFile>,
}

/// The calls of a trace before the one that asks.
#[derive(Default)]
pub(crate) struct Earlier {
    pub logged: Vec<CallRecord>,
    pub running: usize,
    claim: Option<Claim>,
}

impl CallLog {
    /// Keeps nothing.
    pub fn none() -> Self {
        Self(None)
    }

    /// Appends to the file at `path`, and rotates it. Fails if it cannot be written.
    pub fn file(path: &Path) -> Result<Self> {
        let file = LogFile::new(path)?;
        let hasher = ArgumentHasher::new(&file.key()?);
        Ok(Self(Some(Kept { hasher, queue: Queue::new(Sink::File(file.clone())), file: Some(file) })))
    }

    /// Writes the lines to a stream, such as standard error. Its hashes compare only with each other.
    pub fn stream(stream: Box<dyn std::io::Write + Send>) -> Self {
        let hasher = ArgumentHasher::new(&random_bytes());
        Self(Some(Kept { hasher, queue: Queue::new(Sink::Stream(stream)), file: None }))
    }

    /// Warns `observer` whenever calls start to go unlogged.
    pub fn report_to(&self, observer: Arc<dyn Observer + Send>) {
        if let Some(kept) = &self.0 {
            kept.queue.report_to(observer);
        }
    }

    pub(crate) fn hash_arguments(&self, arguments: &Value) -> String {
        self.0.as_ref().map(|kept| kept.hasher.hash(arguments)).unwrap_or_default()
    }

    /// Never waits for the disk.
    pub(crate) fn record(&self, record: CallRecord) {
        if let Some(kept) = &self.0 {
            kept.queue.push(record);
        }
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        self.file_kept().map(LogFile::path)
    }

    fn file_kept(&self) -> Option<&LogFile> {
        self.0.as_ref()?.file.as_ref()
    }

    /// `None` if this log cannot be read back. With `is_capped`, running calls count too, this one from now until
    /// [`Self::leave_trace`].
    pub(crate) fn join_trace(&self, id: &str, is_capped: bool) -> Option<Earlier> {
        let file = self.file_kept()?;
        let running = is_capped.then(|| Running::lock(file.path())).transpose().ok()?;
        self.flush();
        let logged = file.calls_in_trace(id).ok()?;
        let (claim, running) = running.map(|it| it.join(id)).transpose().ok()?.unzip();
        Some(Earlier { logged, running: running.unwrap_or(0), claim })
    }

    /// After [`Self::record`].
    pub(crate) fn leave_trace(&self, earlier: Earlier) {
        let Some((claim, file)) = earlier.claim.zip(self.file_kept()) else { return };
        if let Ok(running) = Running::lock(file.path()) {
            self.flush();
            running.leave(claim);
        }
    }

    pub(crate) fn flush(&self) {
        if let Some(kept) = &self.0 {
            kept.queue.flush();
        }
    }
}

#[cfg(test)]
mod tests;
