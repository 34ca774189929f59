//! The user's own `git`, which has their credentials and proxies, run on URLs and refs that nobody vouches for.
//!
//! - Only a [`GitUrl`] and a [`GitRef`] reach its command line, so neither can be an option or name a helper program.
//! - No hook runs, and variables that point at another repository are dropped.
//! - Nothing prompts without a terminal.
//! - A host that falls silent is given up on, unless the user has an SSH command of their own.
//! - A host that is busy, or hangs up, is asked again as often as a server is.

mod address;
mod export;
mod failure;
mod mirror;

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::thread;

use skillpkg_format::{Result, disk, error};

pub use self::address::{GitRef, GitUrl};
pub use self::mirror::Mirror;
pub(crate) use self::mirror::{claim_repository, renew_repository};
use crate::http::retry::PAUSES;

const SETTINGS: [&str; 10] = [
    // A host that stays silent for two minutes is down.
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=120",
    "protocol.ext.allow=never",
    "core.hooksPath=/dev/null",
    "gc.auto=0",
    "maintenance.auto=false",
    // A pack arrives whole or not at all, so a commit that is there has its files.
    "fetch.unpackLimit=1",
    // Large files are streamed, and little of a pack is mapped at a time.
    "core.bigFileThreshold=8m",
    "core.packedGitWindowSize=8m",
    "core.packedGitLimit=32m",
];

/// Git runs this in a shell. `GIT_SSH_COMMAND` goes before it, and `GIT_SSH` would not without the test.
const IMPATIENT_SSH: &str = "core.sshCommand=test -z \"$GIT_SSH\" || exec \"$GIT_SSH\" \"$@\"; \
    exec ssh -o ConnectTimeout=30 -o ServerAliveInterval=30 -o ServerAliveCountMax=3";

/// Git itself pays no heed to this variable. `GIT_SSL_CAINFO` goes before it.
const SAME_AUTHORITIES: &str = "--config-env=http.sslCAInfo=SSL_CERT_FILE";

/// Git filters only where it is told to, and the host of a `file://` URL is a child of this process.
const FILTERING_HOST: &str = "--upload-pack=git -c uploadpack.allowFilter=true upload-pack";

/// Git sets these for its hooks, from which skillpkg may be run.
const OTHER_REPOSITORY: [&str; 8] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

/// Runs `git ARGS -- URL REFSPECS` in the bare `repository`, and returns what it printed.
///
/// A ref or commit that the other side lacks is `NotFound`. A push that another came before is `Raced`, and one that
/// the host declines is `Denied`. Any other failure is `Unreachable`.
pub fn run(repository: &Path, args: &[&str], url: &GitUrl, refspecs: &[&str]) -> Result<Vec<u8>> {
    run_with_input(repository, args, url, refspecs, &[])
}

/// Removes the locks that a killed git left in `repository`, whose turn the caller has.
pub(crate) fn clear_locks(repository: &Path) -> Result<()> {
    for folder in ["", "refs/fetched", "refs/heads", "refs/tags"] {
        for entry in disk::if_found(fs_err::read_dir(repository.join(folder)))?.into_iter().flatten() {
            let path = entry?.path();
            if path.extension().is_some_and(|it| it == "lock") {
                disk::if_found(fs_err::remove_file(path))?;
            }
        }
    }
    Ok(())
}

/// Whether git finds fault with a mirror. Its errors in a fetch do not tell that from a fault of the host.
pub(crate) fn is_damaged(repository: &Path) -> bool {
    let check = output(command(repository, &["fsck", "--no-dangling", "--no-progress"]), &[]);
    check.is_ok_and(|output| output.status.code().is_some_and(|code| code != 0))
}

/// Runs the fetch `args` to the `depth` that is given as an option, or without it if the host serves plain files.
pub(crate) fn fetch_to_depth(
    repository: &Path,
    args: &[&str],
    depth: &str,
    url: &GitUrl,
    refspecs: &[&str],
) -> Result<()> {
    match run(repository, &[args, &[depth]].concat(), url, refspecs) {
        Err(fault) if fault.to_string().contains("does not support shallow") => run(repository, args, url, refspecs),
        outcome => outcome,
    }
    .map(drop)
}

pub(crate) fn run_with_input(
    repository: &Path,
    args: &[&str],
    url: &GitUrl,
    refspecs: &[&str],
    input: &[u8],
) -> Result<Vec<u8>> {
    let is_push = args.contains(&"push");
    let args = [&transport_options(repository, args, url)[..], &["--", url.with_credentials()], refspecs].concat();
    let mut pauses = PAUSES.into_iter();
    loop {
        let mut git = command(repository, &args);
        if is_push {
            // The loser of a race would otherwise fetch every tree of the winner's commit, only to look at it.
            git.env("GIT_NO_LAZY_FETCH", "1");
        }
        let output = output(git, input).map_err(|fault| {
            error!(Io, "cannot run `git` to reach `{url}`: {fault}").hint("install git, and put it on the `PATH`")
        })?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let said = url.redact(&String::from_utf8_lossy(&output.stderr));
        match pauses.next().filter(|_| failure::is_passing(&said)) {
            Some(pause) => thread::sleep(pause),
            None => return Err(failure::explain(&said, url, is_push)),
        }
    }
}

/// `args`, with what the transport of `url` needs.
fn transport_options<'a>(repository: &Path, args: &[&'a str], url: &GitUrl) -> Vec<&'a str> {
    let is_unset = |setting| run_locally(repository, &["config", "--get", setting], &[]).is_err();
    if url.is_ssh() && is_unset("core.sshCommand") {
        [&["-c", IMPATIENT_SSH], args].concat()
    } else if url.as_str().starts_with("https:") && skillpkg_http::authorities().is_some() && is_unset("http.sslCAInfo")
    {
        [&[SAME_AUTHORITIES], args].concat()
    } else if url.is_file() && args.contains(&"fetch") {
        [args, &[FILTERING_HOST]].concat()
    } else {
        args.to_vec()
    }
}

/// Runs a git command that needs no host, and returns what it printed.
pub(crate) fn run_locally(repository: &Path, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
    succeeded(output(command(repository, args), input)?, repository)
}

/// As [`run_locally`], for output that is too large to hold.
pub(crate) fn stream_locally(repository: &Path, args: &[&str], out: &mut dyn Write) -> Result<()> {
    let mut child = command(repository, args).spawn()?;
    let copied = child.stdout.take().map(|mut stdout| io::copy(&mut stdout, out));
    let output = child.wait_with_output()?;
    copied.transpose()?;
    succeeded(output, repository).map(drop)
}

fn succeeded(output: Output, repository: &Path) -> Result<Vec<u8>> {
    match output.status.success() {
        true => Ok(output.stdout),
        false => Err(error!(Io, "git failed: {}", String::from_utf8_lossy(&output.stderr).trim()).at(repository)),
    }
}

fn command(repository: &Path, args: &[&str]) -> Command {
    let mut git = Command::new("git");
    git.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(args);
    git.env("GIT_DIR", repository).env("LC_ALL", "C");
    for name in OTHER_REPOSITORY {
        git.env_remove(name);
    }
    if !io::stdin().is_terminal() {
        git.env("GIT_TERMINAL_PROMPT", "0").env("GCM_INTERACTIVE", "never");
        git.env("SSH_ASKPASS", "false").env("SSH_ASKPASS_REQUIRE", "force");
    }
    git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    git
}

fn output(mut git: Command, input: &[u8]) -> io::Result<Output> {
    let mut child = git.spawn()?;
    let stdin = child.stdin.take().filter(|_| !input.is_empty());
    thread::scope(|scope| {
        if let Some(mut stdin) = stdin {
            // A git that stops reading has failed, and its status says so.
            scope.spawn(move || drop(stdin.write_all(input)));
        }
        child.wait_with_output()
    })
}

fn damaged(fault: git2::Error) -> skillpkg_format::Error {
    error!(Io, "cannot use a cached git repository: {}", fault.message()).hint("run `skillpkg cache clean`")
}
