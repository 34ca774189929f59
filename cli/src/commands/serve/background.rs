//! `serve --report`: a thread that reports now and then, and once more at the end.

use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use skillpkg_format::{Name, Observer, Result, error};
use skillpkg_ops::Reporting;
use skillpkg_project::{Environment, Project, RegistryChoice};
use skillpkg_quality::health::{self, report::Meter};
use skillpkg_runtime::Options;
use skillpkg_runtime::call_log::CallLog;

use crate::shared::running::{LogPlace, RunOptions};

/// How long a server that is stopping waits for its last report.
const LAST_WAIT: Duration = Duration::from_secs(8);

pub struct Background {
    stop: mpsc::Sender<()>,
    stopped: mpsc::Receiver<()>,
    observer: Arc<dyn Observer + Send>,
}

impl Background {
    /// Where calls go to no file, this gives `options` a log that also counts them in memory.
    pub fn start(
        (project, env): (&Project, &Environment),
        choice: RegistryChoice,
        every: Duration,
        run: &RunOptions,
        options: &mut Options,
    ) -> Result<Self> {
        let (meter, usual) = (Arc::<Mutex<Meter>>::default(), project.layout.call_log(&env.name));
        let is_stream = run.call_log == Some(LogPlace::Stderr);
        let file = match &run.call_log {
            Some(LogPlace::File(path)) => Some(path.clone()),
            Some(LogPlace::Stderr | LogPlace::Off) => None,
            None => Some(usual).filter(|it| project.layout.state(&env.name).exists() && CallLog::file(it).is_ok()),
        };
        if file.is_none() {
            options.call_log = CallLog::stream(Box::new(Tee { meter: meter.clone(), to_stderr: is_stream }));
        }
        let (root, env, observer) = (project.root().to_owned(), env.name.clone(), options.observer.clone());
        let mut rounds = Rounds { root, env, choice, file, meter, sent: Vec::new() };
        let ((stop, stopping), (alive, stopped)) = (mpsc::channel(), mpsc::channel());
        std::thread::Builder::new().spawn(move || {
            let mut goes_on = true;
            while goes_on {
                goes_on = stopping.recv_timeout(every) == Err(RecvTimeoutError::Timeout);
                if let Err(fault) = rounds.report(&*observer) {
                    observer.warn(fault.context("calls were not reported"));
                }
            }
            drop(alive);
        })?;
        Ok(Self { stop, stopped, observer: options.observer.clone() })
    }

    /// Call it once the call log is flushed.
    pub fn finish(self) {
        drop(self.stop);
        if self.stopped.recv_timeout(LAST_WAIT) == Err(RecvTimeoutError::Timeout) {
            self.observer.warn(error!(Unreachable, "the last calls were not reported: the registry is too slow"));
        }
    }
}

struct Rounds {
    root: PathBuf,
    env: Name,
    choice: RegistryChoice,
    file: Option<PathBuf>,
    meter: Arc<Mutex<Meter>>,
    /// The inode, size and time of each file as it was last reported, so that only changed ones are read.
    sent: Vec<(u64, u64, i64)>,
}

impl Rounds {
    fn report(&mut self, observer: &dyn Observer) -> Result<()> {
        // Read anew, as installs go on.
        let project = Project::read(&self.root)?;
        let (env, name) = (project.environment(Some(&self.env))?, project.name()?);
        let (mut stamps, mut changed) = (Vec::new(), Vec::new());
        for file in self.file.iter().flat_map(|it| health::files(it)) {
            let stamp = fs_err::metadata(&file).map(|it| (it.ino(), it.len(), it.mtime()))?;
            changed.extend((!self.sent.contains(&stamp)).then_some(file));
            stamps.push(stamp);
        }
        let mut reports = skillpkg_ops::reports_of(&project, &changed)?;
        reports.extend(self.meter.lock().unwrap_or_else(PoisonError::into_inner).report(&name));
        if !reports.is_empty() {
            Reporting { project: &project, env: &env, choice: &self.choice, observer }.send(&reports, false)?;
        }
        self.sent = stamps;
        Ok(())
    }
}

struct Tee {
    meter: Arc<Mutex<Meter>>,
    to_stderr: bool,
}

impl Write for Tee {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.meter.lock().unwrap_or_else(PoisonError::into_inner).write_all(bytes)?;
        if self.to_stderr {
            io::stderr().write_all(bytes)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
