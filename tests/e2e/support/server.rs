use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use super::{World, program};

/// A server on a free loopback port, killed when dropped.
pub struct Server {
    pub url: String,
    pub process: Child,
}

impl Server {
    /// `skillpkg-server` over the registry at `registry`.
    pub fn start(world: &World, registry: &Path) -> Self {
        let mut command = world.command(program("skillpkg-server"));
        Self::spawn(command.arg("--registry").arg(registry).args(["--listen", "127.0.0.1:0", "--public"]))
    }

    /// As [`Self::start`], for members only.
    pub fn private(world: &World, registry: &Path) -> Self {
        Self::spawn(
            world.command(program("skillpkg-server")).arg("--registry").arg(registry).args(["--listen", "127.0.0.1:0"]),
        )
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
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
