//! Questions to the git repository that holds a project.

use std::path::Path;
use std::process::{Command, Stdio};

use skillpkg_format::{Result, error};

/// What `git ARGUMENTS` prints in `folder`.
pub fn ask(folder: &Path, arguments: &[&str]) -> Result<Vec<u8>> {
    let mut git = Command::new("git");
    // A clone can hold a folder that passes for a bare repository, whose settings name programs to run.
    git.args(["-c", "safe.bareRepository=explicit", "-c", "core.fsmonitor=false"]);
    // A git hook sets these for the top of its own repository.
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    let output = git.args(arguments).current_dir(folder).stdin(Stdio::null()).output();
    let output = output.map_err(|fault| error!(Io, "cannot run `git`: {fault}"))?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    Err(error!(NotFound, "{}", String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("fatal: ")))
}
