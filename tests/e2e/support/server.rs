use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use super::{World, program, repository};

/// A server on a free loopback port, killed when dropped.
pub struct Server {
    pub url: String,
    pub process: Child,
}

impl Server {
    /// `skillpkg-server` over the registry at `registry`.
    pub fn start(world: &World, registry: &Path) -> Self {
        Self::spawn(Self::command(world, registry).arg("--public"))
    }

    /// As [`Self::start`], for members only.
    pub fn private(world: &World, registry: &Path) -> Self {
        Self::spawn(&mut Self::command(world, registry))
    }

    /// A private `skillpkg-server` over a path or a git URL, for [`Self::spawn`].
    pub fn command(world: &World, registry: impl AsRef<OsStr>) -> Command {
        let mut command = world.command(program("skillpkg-server"));
        command.arg("--registry").arg(registry).args(["--listen", "127.0.0.1:0"]);
        command
    }

    /// Serves the repositories in the scratch folder through `git http-backend`, to `member:sesame`.
    pub fn git_host(world: &World) -> Self {
        let script = repository().join("tests/e2e/support/git_host.py");
        Self::spawn(world.command("python3").arg(script).arg(world.path("")).arg("member:sesame"))
    }

    /// A plain static server over `folder`.
    pub fn static_files(folder: &Path) -> Self {
        Self::spawn(Command::new("python3").args(["-u", "-m", "http.server", "0", "-b", "127.0.0.1", "-d"]).arg(folder))
    }

    /// Any server whose first line of output holds its URL.
    pub fn spawn(command: &mut Command) -> Self {
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let url = line.split([' ', '(', ')', '\n']).find(|word| word.starts_with("http://"));
        Self { url: url.expect("the server did not start").trim_end_matches('/').to_owned(), process }
    }

    pub fn address(&self) -> &str {
        self.url.trim_start_matches("http://")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Below the ports that the system hands out, one of which another test could take before it is bound.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next = || (20_000 + (std::process::id() % 100 * 100 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 10_000) as u16;
    std::iter::repeat_with(next).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}
