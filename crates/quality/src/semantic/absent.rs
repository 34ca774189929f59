//! The model of a build without the `semantic` feature.

use skillpkg_format::{Observer, Result, error};

use super::Settings;

/// Has no values, since it cannot be opened.
pub enum Model {}

impl Model {
    pub fn open(_settings: &Settings, _observer: &dyn Observer) -> Result<Self> {
        Err(error!(Invalid, "this build of skillpkg lacks the `semantic` feature").hint(
            "leave out `--semantic`, or run `cargo install --locked --path cli --features semantic` in skillpkg's source",
        ))
    }

    pub fn embed(&self, _texts: &[String]) -> Result<Vec<Vec<f32>>> {
        match *self {}
    }
}
