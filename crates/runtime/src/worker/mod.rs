//! Running a skill's code, confined.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use skillpkg_format::skill::Manifest;
use skillpkg_format::{Name, Result};

use crate::{Failure, Host};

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

pub struct Success {
    pub data: Value,
    pub summary: Option<String>,
}

/// Whether this system can confine a worker; if not, why.
pub fn can_confine() -> Result<()> {
    unimplemented!()
}

/// The real program of a Python that meets `requirement`, such as `>=3.9`.
pub fn find_python(_requirement: Option<&str>, _host: &Host) -> Result<PathBuf> {
    unimplemented!()
}

/// Fails if the entry or its interpreter is missing. Runs none of the skill's code.
pub fn check(_launch: &Launch) -> Result<()> {
    unimplemented!()
}

/// A skill's warm workers. Dropping it kills them and all that they started.
pub struct Pool {}

impl Pool {
    /// Starts nothing.
    pub fn new(_launch: Launch) -> Self {
        unimplemented!()
    }

    /// What every caller should know, such as that the skill runs unconfined.
    pub fn warning(&self) -> Option<String> {
        unimplemented!()
    }

    /// Runs one call on an idle worker, or on a new one. Dropping the future kills that worker.
    pub async fn run(&self, _arguments: &Value, _timeout: Duration) -> Result<Success, Failure> {
        unimplemented!()
    }

    pub async fn close(&self) {
        unimplemented!()
    }
}
