//! A skill's process, with its variables, its scratch folder and its output. Dropping it ends all that it started.

use std::io::{self, PipeWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use skillpkg_format::tarball::is_litter;

use super::Launch;
use super::masks::Masks;
use super::output::Relay;
use super::program::Program;
use crate::TempFolder;

const SYSTEM_PATH: &[&str] = if cfg!(target_os = "macos") {
    &["/opt/homebrew/bin", "/usr/local/bin", "/usr/bin", "/bin"]
} else {
    &["/usr/local/bin", "/usr/bin", "/bin"]
};
const LOCALE: &str = if cfg!(target_os = "macos") { "en_US.UTF-8" } else { "C.UTF-8" };
const LONGEST_POLL: Duration = Duration::from_millis(50);

/// A private folder that holds the shim, and beside it the skill's empty home.
pub(super) struct Scratch(TempFolder);

impl Scratch {
    pub fn new() -> io::Result<Self> {
        let scratch = Self(TempFolder::new("scratch")?);
        fs_err::create_dir(scratch.home())?;
        Ok(scratch)
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    fn home(&self) -> PathBuf {
        self.root().join("home")
    }
}

/// The fields are dropped in this order, each after all that uses it.
pub(super) struct Process {
    family: Family,
    printer: PipeWriter,
    _relay: Relay,
    _scratch: Scratch,
}

impl Process {
    /// Without `stdout`, standard output goes the way of standard error.
    pub fn start(
        launch: &Launch,
        program: &Program,
        scratch: Scratch,
        confined: bool,
        stdin: Stdio,
        stdout: Option<Stdio>,
    ) -> io::Result<Self> {
        let (relay, printer) = Relay::start(Masks::of(launch))?;
        let packaged = launch.venv.as_ref().map(|venv| venv.join("bin"));
        let folders = packaged.into_iter().chain(SYSTEM_PATH.iter().map(PathBuf::from));
        let mut command = Command::new(&program.path);
        command.args(&program.arguments).current_dir(&launch.working_folder).env_clear();
        // A folder whose name has a colon cannot be on a PATH.
        command.env("PATH", std::env::join_paths(folders).unwrap_or_else(|_| SYSTEM_PATH.join(":").into()));
        command.env("HOME", scratch.home()).env("TMPDIR", scratch.home()).env("LANG", LOCALE);
        if launch.policy.network {
            command.envs(launch.host.network_variables_for_skill(&launch.policy.secrets));
        }
        // Python would prefer bytecode, which nothing has verified. A warm worker's shim refuses it; a command is sent
        // to look elsewhere, and only when it must be, as it then compiles the standard library too.
        let is_command = stdout.is_some();
        let mut own_folders = launch.libraries.iter().map(|(_, folder)| folder).chain([&launch.folder]);
        if is_command && own_folders.any(|folder| holds_bytecode(folder)) {
            command.env("PYTHONPYCACHEPREFIX", scratch.root().join("bytecode"));
        }
        command.env("PYTHONDONTWRITEBYTECODE", "1").envs(launch.policy.secrets.iter().cloned());
        command.stdin(stdin).stdout(stdout.unwrap_or(printer.try_clone()?.into())).stderr(printer.try_clone()?);
        let family = Family::start(command, launch, confined.then_some(scratch.root()))?;
        Ok(Self { family, printer, _relay: relay, _scratch: scratch })
    }

    /// Treats `bytes` as if the skill had printed them.
    pub fn print(&mut self, bytes: &[u8]) {
        let _ = self.printer.write_all(bytes);
    }

    /// Waits for it to end by itself, and ends what it left running.
    pub async fn ending(&mut self) -> Option<ExitStatus> {
        let mut pause = Duration::from_micros(500);
        loop {
            if let Some(status) = self.family.head.try_wait().ok()? {
                self.family.kill();
                return Some(status);
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_POLL.min(pause * 2);
        }
    }
}

fn holds_bytecode(folder: &Path) -> bool {
    fs_err::read_dir(folder).into_iter().flatten().flatten().any(|entry| match entry.file_name().to_string_lossy() {
        name if name.eq_ignore_ascii_case("__pycache__") => true,
        name if is_litter(&name) => false,
        _ => entry.file_type().is_ok_and(|kind| kind.is_dir()) && holds_bytecode(&entry.path()),
    })
}

/// A process and its descendants.
struct Family {
    head: Child,
    #[cfg(target_os = "linux")]
    lifeline: Option<PipeWriter>,
    /// Killed only once, since its id may then pass to another group.
    #[cfg(not(target_os = "linux"))]
    group: Option<rustix::process::Pid>,
}

#[cfg(target_os = "linux")]
impl Family {
    /// With `scratch`, it is confined.
    fn start(mut command: Command, launch: &Launch, scratch: Option<&Path>) -> io::Result<Self> {
        let program = Path::new(command.get_program());
        let rules = scratch.map(|scratch| super::confine::Rules::new(launch, program, scratch)).transpose()?;
        let lifeline = super::keeper::attach(&mut command, rules)?;
        Ok(Self { head: command.spawn()?, lifeline: Some(lifeline) })
    }

    fn kill(&mut self) {
        self.lifeline = None;
    }
}

#[cfg(not(target_os = "linux"))]
impl Family {
    fn start(mut command: Command, _: &Launch, _: Option<&Path>) -> io::Result<Self> {
        let head = std::os::unix::process::CommandExt::process_group(&mut command, 0).spawn()?;
        Ok(Self { group: Some(rustix::process::Pid::from_child(&head)), head })
    }

    fn kill(&mut self) {
        if let Some(group) = self.group.take() {
            let _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
            // It may have left its group.
            let _ = self.head.kill();
        }
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        self.kill();
        let _ = self.head.wait();
    }
}
