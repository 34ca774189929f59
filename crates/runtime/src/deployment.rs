//! What the runtime is given: an environment's skills with their grants.

use std::path::PathBuf;
use std::sync::Arc;

use skillpkg_format::grant::Grant;
use skillpkg_format::installed::InstalledSkill;
use skillpkg_format::lock::Route;
use skillpkg_format::skill::{Interface, Manifest};
use skillpkg_format::{Name, Result};

use crate::routing::HaltFile;
use crate::worker::Sandbox;

#[derive(Clone, Debug)]
pub struct Deployment {
    pub env: Name,
    pub skills: Vec<Deployed>,
    pub routes: Vec<Route>,
    /// The names that routes lead from and that the project has switched off. An alias has no grant that could say so.
    pub switched_off: Vec<Name>,
    /// Where halts are kept; absent if they last only as long as the runtime.
    pub halt_file: Option<HaltFile>,
}

impl Deployment {
    /// Skills with no routes.
    pub fn of(env: Name, skills: Vec<Deployed>) -> Self {
        Self { env, skills, routes: Vec::new(), switched_off: Vec::new(), halt_file: None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Deployed {
    pub installed: InstalledSkill,
    pub folder: PathBuf,
    /// Or why they cannot be read: one broken skill does not stop the others.
    pub description: Result<(Arc<Manifest>, Interface)>,
    /// The files that its schemas refer to. Those of a live folder may lie outside it.
    pub schema_files: Vec<PathBuf>,
    /// With absolute paths.
    pub grant: Grant,
    pub sandbox: Sandbox,
    /// The virtual environment with its Python packages, if it has any; or why they are missing.
    pub venv: Result<Option<PathBuf>>,
    /// What relative paths in arguments are relative to.
    pub working_folder: PathBuf,
}

/// Differs whenever a [`Source`] would load something else.
pub type Stamp = Vec<i128>;

/// Where a runtime gets its skills, again after every install.
pub trait Source: Send + Sync {
    /// Asked on every call, so it must be cheap.
    fn stamp(&self) -> Stamp;

    /// Whether an install is moving folders right now.
    fn is_changing(&self) -> bool;

    fn load(&self) -> Result<Deployment>;
}

/// Skills that never change.
impl Source for Deployment {
    fn stamp(&self) -> Stamp {
        Stamp::new()
    }

    fn is_changing(&self) -> bool {
        false
    }

    fn load(&self) -> Result<Deployment> {
        Ok(self.clone())
    }
}
