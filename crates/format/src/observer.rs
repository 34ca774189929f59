//! How libraries tell a program of warnings and progress without printing.

use std::sync::Mutex;

use crate::Warning;

pub trait Observer: Sync {
    fn warn(&self, _warning: Warning) {}

    /// Something worth knowing that needs no action.
    fn note(&self, _text: &str) {}

    /// `text`, with the commands in it as this user must type them.
    fn aimed(&self, text: &str) -> String {
        text.into()
    }

    /// Long work of `steps` steps starts, and ends any earlier work.
    fn begin(&self, _work: &str, _steps: usize) {}

    fn step(&self) {}
}

/// Ignores everything.
pub struct Silent;

impl Observer for Silent {}

/// Keeps the warnings.
#[derive(Default)]
pub struct Recorder(Mutex<Vec<Warning>>);

impl Recorder {
    pub fn into_warnings(self) -> Vec<Warning> {
        self.0.into_inner().unwrap_or_else(|poisoned| poisoned.into_inner())
    }
}

impl Observer for Recorder {
    fn warn(&self, warning: Warning) {
        self.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner()).push(warning);
    }
}
