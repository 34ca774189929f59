//! The user's own `git`, which has their credentials and proxies, run on URLs and refs that nobody vouches for.
//!
//! - Only a [`GitUrl`] and a [`GitRef`] reach its command line, so neither can be an option or name a helper program.
//! - No hook runs, and variables that point at another repository are dropped.
//! - Nothing prompts without a terminal.

mod address;
mod export;
mod mirror;

use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::{Command, Stdio};

use skillpkg_format::{Result, error};

pub use self::address::{GitRef, GitUrl};
pub use self::mirror::Mirror;

const SETTINGS: [&str; 5] = [
    "protocol.ext.allow=never",
    "core.hooksPath=/dev/null",
    "gc.auto=0",
    "maintenance.auto=false",
    // A pack arrives whole or not at all, so a commit that is there has its files.
    "fetch.unpackLimit=1",
];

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
/// A ref or commit that the other side lacks is `NotFound`; any other failure is `Unreachable`.
pub fn run(repository: &Path, args: &[&str], url: &GitUrl, refspecs: &[&str]) -> Result<Vec<u8>> {
    let mut git = Command::new("git");
    git.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(args);
    git.arg("--").arg(url.with_credentials()).args(refspecs);
    git.env("GIT_DIR", repository).env("LC_ALL", "C").stdin(Stdio::null());
    for name in OTHER_REPOSITORY {
        git.env_remove(name);
    }
    if !io::stdin().is_terminal() {
        git.env("GIT_TERMINAL_PROMPT", "0").env("GCM_INTERACTIVE", "never");
        git.env("SSH_ASKPASS", "false").env("SSH_ASKPASS_REQUIRE", "force");
    }
    let output = git.output().map_err(|fault| {
        error!(Io, "cannot run `git` to reach `{url}`: {fault}").hint("install git, and put it on the `PATH`")
    })?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let said = url.redact(&String::from_utf8_lossy(&output.stderr));
    let is_missing =
        ["couldn't find remote ref", "not our ref", "unadvertised object"].iter().any(|it| said.contains(it));
    let error = match is_missing {
        true => error!(NotFound, "`{url}` lacks what was asked for"),
        false => error!(Unreachable, "git cannot reach `{url}`")
            .hint(format!("check the URL and your access with `git ls-remote {url}`")),
    };
    let lines = said.lines().map(str::trim).filter(|line| !line.is_empty()).take(4);
    Err(error.with_details(lines.map(|line| error!(Unreachable, "{line}"))))
}

fn damaged(fault: git2::Error) -> skillpkg_format::Error {
    error!(Io, "cannot use a cached git repository: {}", fault.message()).hint("run `skillpkg cache clean`")
}
