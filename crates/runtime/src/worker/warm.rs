//! A warm worker: an interpreter that runs `shim.py` or `shim.mjs`, and takes one call at a time.
//!
//! - The worker's standard input is a socket, which carries lines of JSON both ways.
//! - The first line to it is the setup. Each later one is the arguments of a call.
//! - A reply is a line break, the setup's `mark`, and then `{"data"}` or `{"error", "raised", "spent"}`.
//! - Any other line from it is noise, and goes where its printing goes.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::process::ExitStatus;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use super::process::{Process, Scratch};
use super::program::{Function, Language, Program};
use super::reply::{self, LARGEST_RESULT, Stated};
use super::{Launch, Success, numbers};
use crate::Failure;

const MARK: &str = "\u{1e}skillpkg-reply ";
const LONGEST_LINE: usize = MARK.len() + r#"{"data":}"#.len() + LARGEST_RESULT + 1;
/// How long a worker that closed its socket has to exit, so that its status can be reported.
const EXIT_TIME: Duration = Duration::from_secs(1);

pub(super) struct Worker {
    process: Process,
    language: Language,
    socket: BufReader<UnixStream>,
    /// The setup, until it leaves with the first call.
    unsent: String,
}

pub(super) enum Turn {
    /// A spent worker must take no other call.
    Answered {
        outcome: Result<Success, Failure>,
        is_spent: bool,
    },
    /// It ended without reading the call.
    Unheard,
    Died,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    data: Value,
    error: Option<Stated>,
    raised: bool,
    spent: bool,
}

impl Worker {
    pub fn start(launch: &Launch, function: &Function, confined: bool) -> Result<Self, Failure> {
        Self::spawn(launch, function, confined).map_err(|fault| Failure::cannot_start(&launch.name, fault))
    }

    fn spawn(launch: &Launch, function: &Function, confined: bool) -> io::Result<Self> {
        let (file, source, options): (_, _, &[&str]) = match function.language {
            // Isolated, with no `site`, no bytecode written and no buffering.
            Language::Python => ("shim.py", include_str!("shim.py"), &["-ISBu", "-Xutf8"]),
            Language::JavaScript => ("shim.mjs", include_str!("shim.mjs"), &["--preserve-symlinks"]),
        };
        let scratch = Scratch::new()?;
        let shim = scratch.root().join(file);
        fs_err::write(&shim, source)?;
        let libraries: Map<_, _> =
            launch.libraries.iter().map(|(name, folder)| (name.to_string(), folder.to_string_lossy().into())).collect();
        let writable = launch.policy.write.iter().map(AsRef::as_ref).chain([scratch.root()]);
        let setup = json!({
            "mark": MARK,
            "folder": launch.folder.to_string_lossy(),
            "file": function.file,
            "function": function.name,
            "libraries": libraries,
            "venv": launch.venv.as_ref().map(|venv| venv.to_string_lossy()),
            "offline": confined && !launch.policy.network,
            "writable": confined.then(|| writable.map(|path| path.to_string_lossy()).collect::<Vec<_>>()),
        });
        // The name is there for whoever lists processes.
        let arguments = options.iter().map(Into::into).chain([shim.into(), launch.name.as_str().into()]).collect();
        let program = Program { path: function.interpreter.clone(), arguments };
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        let process = Process::start(launch, &program, scratch, confined, OwnedFd::from(theirs).into(), None)?;
        ours.set_nonblocking(true)?;
        let socket = BufReader::new(UnixStream::from_std(ours)?);
        Ok(Self { process, language: function.language, socket, unsent: format!("{setup}\n") })
    }

    pub async fn call(&mut self, arguments: &Value) -> Turn {
        if let Language::JavaScript = self.language
            && let Err(failure) = numbers::check_for_javascript(arguments)
        {
            return Turn::Answered { outcome: Err(failure), is_spent: false };
        }
        let mut request = std::mem::take(&mut self.unsent).into_bytes();
        serde_json::to_writer(&mut request, arguments).expect("a value serialises, and a vector takes it");
        request.push(b'\n');
        if self.socket.write_all(&request).await.is_err() {
            return Turn::Unheard;
        }
        loop {
            let mut line = Vec::new();
            match (&mut self.socket).take(LONGEST_LINE as u64).read_until(b'\n', &mut line).await {
                // The kernel's word for a socket that was closed with something unread in it.
                Err(fault) if fault.kind() == ErrorKind::ConnectionReset => return Turn::Unheard,
                Ok(0) | Err(_) => return Turn::Died,
                Ok(_) => {}
            }
            match line.strip_prefix(MARK.as_bytes()) {
                Some(json) if json.ends_with(b"\n") => return answer(json),
                Some(_) if line.len() < LONGEST_LINE => return Turn::Died,
                Some(_) => return Turn::Answered { outcome: Err(reply::too_large()), is_spent: true },
                None if line == b"\n" => {}
                None => self.process.print(&line),
            }
        }
    }

    pub async fn ending(&mut self) -> Option<ExitStatus> {
        tokio::time::timeout(EXIT_TIME, self.process.ending()).await.ok()?
    }
}

fn answer(json: &[u8]) -> Turn {
    let (outcome, is_spent) = match serde_json::from_slice(json) {
        Ok(Reply { error: Some(stated), raised, spent, .. }) => (Err(stated.into_failure(raised)), spent),
        Ok(Reply { data, spent, .. }) => (reply::success(data, json), spent),
        Err(fault) => (Err(reply::not_json(fault)), true),
    };
    Turn::Answered { outcome, is_spent }
}
