//! The Python packages of skills.

use std::path::PathBuf;

use skillpkg_format::Result;
use skillpkg_format::installed::{Installed, InstalledSkill, Layout};
use skillpkg_project::Environment;

/// The virtual environment of `skill`, if it or its libraries need packages; an error with a hint if it is missing.
pub fn environment_of(_: &Layout, _: &Environment, _: &Installed, _: &InstalledSkill) -> Result<Option<PathBuf>> {
    Ok(None)
}
