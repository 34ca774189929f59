//! Running a skill's code, confined.

mod command;
#[cfg(target_os = "linux")]
mod confine;
mod interpreter;
#[cfg(target_os = "linux")]
mod keeper;
mod masks;
mod numbers;
mod output;
mod process;
mod program;
mod reply;
#[cfg(test)]
mod tests;
mod url;
mod warm;

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
use skillpkg_format::call::code;
use skillpkg_format::skill::{Entry, Manifest};
use skillpkg_format::{Name, Result};
use tokio::sync::watch;

use self::masks::Masks;
use self::program::Runner;
use self::warm::{Turn, Worker};
use crate::{Failure, Host, locked};

/// How long `close` waits for the calls that it cuts short to let go of their workers.
const CLOSING_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sandbox {
    /// Refuse to run where the system cannot confine.
    Required,
    /// Say so, and run.
    WherePossible,
    Off,
}

/// What a worker may do beyond reading its own files and writing its scratch folder.
#[derive(Clone)]
pub struct Policy {
    pub sandbox: Sandbox,
    pub network: bool,
    /// Files and folders, by absolute paths.
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Variables with their values.
    pub secrets: Vec<(String, String)>,
}

/// The device and inode that each granted path leads to, if it exists.
type Targets = Vec<Option<(u64, u64)>>;

impl Policy {
    /// Landlock binds a worker to these, so it is refused a file or folder that later takes a granted path.
    fn targets(&self) -> Targets {
        let target = |path| fs_err::metadata(path).ok().map(|it| (it.dev(), it.ino()));
        self.read.iter().chain(&self.write).map(target).collect()
    }
}

/// All that it takes to start a skill's workers.
#[derive(Clone)]
pub struct Launch {
    pub name: Name,
    pub folder: PathBuf,
    pub manifest: Arc<Manifest>,
    /// The skills that it depends on, directly or not, each importable by its name.
    pub libraries: Vec<(Name, PathBuf)>,
    pub venv: Option<PathBuf>,
    pub policy: Policy,
    pub working_folder: PathBuf,
    pub host: Arc<Host>,
}

/// The key of a result that is lifted out of it.
pub(crate) const SUMMARY: &str = "result_summary";

pub struct Success {
    pub data: Value,
    pub summary: Option<String>,
}

/// Whether this system can confine a worker; if not, why.
pub fn can_confine() -> Result<()> {
    #[cfg(target_os = "linux")]
    return confine::check_support();
    #[cfg(not(target_os = "linux"))]
    Err(skillpkg_format::error!(Denied, "skills can be confined only on Linux"))
}

/// The real program of a Python that meets `requirement`, such as `>=3.9`.
pub fn find_python(requirement: Option<&str>, host: &Host) -> Result<PathBuf> {
    interpreter::python(requirement, host)
}

/// Fails if the entry or its interpreter is missing. Runs none of the skill's code.
pub fn check(launch: &Launch) -> Result<()> {
    Runner::of(launch).map(drop)
}

#[derive(Debug, PartialEq)]
enum Confinement {
    On,
    Off,
    /// It is wanted and impossible, for this reason.
    Waived(String),
    /// It is required and impossible, for this reason.
    Refused(String),
}

impl Confinement {
    fn choose(sandbox: Sandbox, support: Result<()>) -> Self {
        match (sandbox, support) {
            (Sandbox::Off, _) => Self::Off,
            (_, Ok(())) => Self::On,
            (Sandbox::WherePossible, Err(why)) => Self::Waived(why.to_string()),
            (Sandbox::Required, Err(why)) => Self::Refused(why.to_string()),
        }
    }
}

/// A skill's warm workers. Dropping it kills them and all that they started.
pub struct Pool {
    launch: Launch,
    confinement: Confinement,
    idle: Mutex<Vec<(Worker, Targets)>>,
    /// Each call in progress holds a receiver.
    closing: watch::Sender<()>,
}

impl Pool {
    /// Starts nothing.
    pub fn new(launch: Launch) -> Self {
        // No code of a URL entry runs here, so there is nothing to confine.
        let is_remote = matches!(launch.manifest.entry, Some(Entry::Url(_)));
        let sandbox = if is_remote { Sandbox::Off } else { launch.policy.sandbox };
        let confinement = Confinement::choose(sandbox, can_confine());
        Self { launch, confinement, idle: Mutex::default(), closing: watch::Sender::new(()) }
    }

    /// What every caller should know, such as that the skill runs unconfined.
    pub fn warning(&self) -> Option<String> {
        let Confinement::Waived(why) = &self.confinement else { return None };
        Some(format!("`{}` runs unconfined: {why}", self.launch.name))
    }

    /// Runs one call on an idle worker, or on a new one. Dropping the future kills that worker.
    pub async fn run(&self, arguments: &Value, timeout: Duration) -> Result<Success, Failure> {
        let mut closing = self.closing.subscribe();
        tokio::select! {
            biased;
            _ = closing.changed() => Err(Failure::new(code::INTERNAL, "skillpkg stopped during the call")
                .hint("it may have taken effect, so check before you call again")),
            outcome = self.dispatch(arguments, timeout) => outcome.map_err(|it| Masks::of(&self.launch).apply_to(it)),
            () = tokio::time::sleep(timeout) => Err(reply::timed_out(&self.launch.name, timeout)),
        }
    }

    /// Kills every worker, busy ones too.
    pub async fn close(&self) {
        self.closing.send_replace(());
        let _ = tokio::time::timeout(CLOSING_TIME, self.closing.closed()).await;
        locked(&self.idle).clear();
    }

    async fn dispatch(&self, arguments: &Value, timeout: Duration) -> Result<Success, Failure> {
        let (launch, name) = (&self.launch, &self.launch.name);
        if let Confinement::Refused(why) = &self.confinement {
            return Err(Failure::new(code::PERMISSION_DENIED, format!("`{name}` must run confined, and {why}")).hint(
                format!("to run it unconfined, set `sandbox = false` under `[grants.{name}]` in skillpkg.toml"),
            ));
        }
        let confined = self.confinement == Confinement::On;
        let targets = if confined { launch.policy.targets() } else { Targets::new() };
        loop {
            let idle = locked(&self.idle).pop();
            let was_idle = idle.is_some();
            let mut worker = match idle {
                Some((worker, bound_to)) if bound_to == targets => worker,
                Some(_) => continue,
                None => match Runner::of(launch).map_err(|it| Failure::from_error(code::DEPENDENCY_MISSING, &it))? {
                    Runner::Warm(function) => Worker::start(launch, &function, confined)?,
                    Runner::Command(program) => return command::run(launch, &program, confined, arguments).await,
                    Runner::Url(url) => return url::post(name, url, arguments, timeout).await,
                },
            };
            match worker.call(arguments).await {
                Turn::Answered { outcome, is_spent } => {
                    if !is_spent {
                        locked(&self.idle).push((worker, targets));
                    }
                    return outcome;
                }
                // It died while idle, so none of the call has run.
                Turn::Unheard if was_idle => {}
                Turn::Unheard | Turn::Died => return Err(reply::crashed(name, worker.ending().await)),
            }
        }
    }
}
