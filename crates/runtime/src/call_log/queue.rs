//! Records on their way from the calls to the log. A thread writes them in batches, so that no call waits.

use std::io::Write;
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use skillpkg_format::call::{CallRecord, RECORD_FORMAT};
use skillpkg_format::{Observer, Result, Silent, error};
use skillpkg_quality::health::LostCalls;

use super::file::LogFile;
use crate::locked;

/// How long a record waits for others to share its write.
const LINGER: Duration = Duration::from_millis(20);
/// Only a disk or reader that stalls for seconds fills the queue.
pub const CAPACITY: usize = 50_000;

pub enum Sink {
    File(LogFile),
    Stream(Box<dyn Write + Send>),
}

impl Sink {
    fn write(&mut self, lines: &[u8]) -> Result<()> {
        match self {
            Self::File(file) => file.append(lines),
            // A pipe keeps only short writes whole, and workers print to the same one.
            Self::Stream(stream) => {
                lines.split_inclusive(|byte| *byte == b'\n').try_for_each(|line| stream.write_all(line))?;
                Ok(stream.flush()?)
            }
        }
    }
}

#[derive(Default)]
struct Pending {
    records: Vec<CallRecord>,
    /// Calls that found the queue full, or whose write failed, and that the log does not yet admit to.
    lost: u64,
}

struct Writer {
    sink: Sink,
    observer: Arc<dyn Observer + Send>,
    is_failing: bool,
}

struct Shared {
    pending: Mutex<Pending>,
    /// Held from taking a batch until it is written, which keeps the batches in order.
    writer: Mutex<Writer>,
}

impl Shared {
    fn flush(&self) {
        let mut writer = locked(&self.writer);
        let Pending { records, lost } = std::mem::take(&mut *locked(&self.pending));
        let mut lines = Vec::new();
        records.iter().for_each(|record| push_line(&mut lines, record));
        if lost > 0 {
            push_line(&mut lines, &LostCalls { format: RECORD_FORMAT, lost });
        }
        if lines.is_empty() {
            return;
        }
        let fault = match writer.sink.write(&lines) {
            Ok(()) => (lost > 0 && !writer.is_failing).then(|| error!(Io, "the log is written too slowly")),
            Err(fault) => {
                locked(&self.pending).lost += lost + records.len() as u64;
                Some(fault)
            }
        };
        let was_failing = std::mem::replace(&mut writer.is_failing, fault.is_some());
        if let Some(fault) = fault.filter(|_| !was_failing) {
            writer.observer.warn(fault.context("some calls are not logged"));
        }
    }
}

pub struct Queue {
    shared: Arc<Shared>,
    /// Wakes the thread, which starts with the first record and ends when this is dropped.
    bell: OnceLock<SyncSender<()>>,
}

impl Queue {
    pub fn new(sink: Sink) -> Self {
        let writer = Mutex::new(Writer { sink, observer: Arc::new(Silent), is_failing: false });
        Self { shared: Arc::new(Shared { pending: Mutex::default(), writer }), bell: OnceLock::new() }
    }

    pub fn report_to(&self, observer: Arc<dyn Observer + Send>) {
        locked(&self.shared.writer).observer = observer;
    }

    pub fn push(&self, record: CallRecord) {
        let mut pending = locked(&self.shared.pending);
        let starts_batch = pending.records.is_empty();
        if pending.records.len() < CAPACITY {
            pending.records.push(record);
        } else {
            pending.lost += 1;
        }
        drop(pending);
        if starts_batch {
            // A bell that is already ringing needs no second pull.
            let _ = self.bell.get_or_init(|| self.start_thread()).try_send(());
        }
    }

    fn start_thread(&self) -> SyncSender<()> {
        let ((bell, rings), shared) = (mpsc::sync_channel(1), Arc::downgrade(&self.shared));
        // Should the system refuse a thread, the records wait for `flush`.
        let _ = std::thread::Builder::new().name("call-log".into()).spawn(move || {
            for () in rings {
                std::thread::sleep(LINGER);
                shared.upgrade().inspect(|shared| shared.flush());
            }
        });
        bell
    }

    pub fn flush(&self) {
        self.shared.flush();
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.flush();
    }
}

fn push_line(lines: &mut Vec<u8>, entry: &impl serde::Serialize) {
    serde_json::to_writer(&mut *lines, entry).expect("an entry is plain data");
    lines.push(b'\n');
}
