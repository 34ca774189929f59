//! Why a call failed, and what its caller is told.

use std::fmt::Display;
use std::time::Duration;

use serde_json::Value;
use skillpkg_format::call::{CallError, code};
use skillpkg_format::skill::Manifest;
use skillpkg_format::{Error, Name};

/// Longer messages and hints are cut: they go into a model's context.
const LONGEST_TEXT: usize = 2000;

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub code: String,
    pub message: String,
    pub hint: Option<String>,
    /// What a `PARTIAL_FAILURE` did achieve.
    pub data: Option<Value>,
    /// The skill itself reported it, as opposed to crashing or running out of time. Only then can a retry be safe.
    pub raised: bool,
    /// How long a server asked its caller to wait.
    pub retry_after: Duration,
}

impl Failure {
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        let (code, message) = (code.into(), message.into());
        Self { code, message, hint: None, data: None, raised: false, retry_after: Duration::ZERO }
    }

    pub fn from_error(code: &str, error: &Error) -> Self {
        Self { hint: error.hint.clone(), ..Self::new(code, error.to_string()) }
    }

    pub(crate) fn cannot_start(name: &Name, fault: impl Display) -> Self {
        Self::new(code::INTERNAL, format!("cannot start `{name}`: {fault}")).hint(
            "nothing ran: tell the user, who should check that `TMPDIR` is a folder with free space in which programs \
             may run",
        )
    }

    #[must_use]
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub(crate) fn is_retryable(&self, manifest: Option<&Manifest>) -> bool {
        let declared = manifest.and_then(|it| it.failure_modes.iter().find(|mode| mode.error_code == self.code));
        let by_default = matches!(self.code.as_str(), code::RATE_LIMITED | code::OCR_UNAVAILABLE);
        self.raised && declared.map_or(by_default, |mode| mode.retryable)
    }

    pub(crate) fn into_error(self, manifest: Option<&Manifest>) -> CallError {
        let retryable = self.is_retryable(manifest);
        let wait = format!("wait {:.0} s, then call again", self.retry_after.as_secs_f64().ceil().max(1.0));
        let usual_hint = match self.code.as_str() {
            code::INVALID_PARAMS => "correct the arguments and call again",
            code::FILE_NOT_FOUND => "check the path, or ask the user where the file is",
            code::TIMEOUT => "it may have taken effect, so check before you call again; a smaller request may finish",
            code::PARTIAL_FAILURE => "use `data` for what succeeded, and call again for the rest only",
            code::INTERNAL | code::INVALID_RESULT => "the skill is at fault: tell the user, and do not invent a result",
            _ if retryable && !self.retry_after.is_zero() => &wait,
            _ if retryable => "wait a little, then call again",
            _ => "the same call will fail again: change the arguments, or tell the user",
        };
        let hint = self.hint.filter(|hint| !hint.is_empty()).unwrap_or_else(|| usual_hint.into());
        CallError { code: self.code, message: shortened(self.message), hint: shortened(hint), retryable }
    }
}

/// For a place that has room for only one text.
pub(crate) fn with_hint(error: &Error) -> String {
    error.hint.as_ref().map_or_else(|| error.to_string(), |hint| format!("{error}; {hint}"))
}

pub(crate) fn shortened(mut text: String) -> String {
    if text.len() > LONGEST_TEXT {
        text.truncate(text.floor_char_boundary(LONGEST_TEXT));
        text.push('…');
    }
    text
}
