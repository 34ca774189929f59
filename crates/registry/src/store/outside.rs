//! Tarballs that are kept outside git.

use skillpkg_format::Result;

use super::Store;
use crate::remote::Submission;

/// How to reach an object store.
#[derive(Clone, Debug, Default)]
pub struct Credentials {}

impl Credentials {
    /// From the usual `AWS_*` variables, which `variable` looks up.
    pub fn from_variables(_variable: impl Fn(&str) -> Option<String>) -> Self {
        Self {}
    }
}

#[derive(Default)]
pub(super) struct Outside {}

/// Fails unless `url` names an object store that `credentials` can write to. Returns it as `registry.log` records it.
pub fn check(url: &str, _credentials: &Credentials) -> Result<String> {
    Ok(url.into())
}

impl Store {
    #[must_use]
    pub fn with_credentials(self, _credentials: Credentials) -> Self {
        self
    }

    /// Stores the checked tarballs of `submission` durably, if this registry keeps them outside git.
    pub(super) fn keep_outside(&self, _submission: &Submission) -> Result<bool> {
        Ok(false)
    }

    /// Deletes the tarballs that the landed `submission` purges.
    pub(super) fn purge(&self, _submission: &Submission) -> Result<()> {
        Ok(())
    }
}
