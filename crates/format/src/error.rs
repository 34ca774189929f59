//! The one error type: what went wrong, where, and what to do next.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A warning has the shape of an error; only what its receiver does differs.
pub type Warning = Error;

/// What a caller can do about an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// The input breaks a rule.
    Invalid,
    NotFound,
    /// Another writer came first: reread and try again.
    Raced,
    /// The key or token may not do this.
    Denied,
    /// A signature, digest or chain does not hold.
    Untrusted,
    /// A registry or git host did not answer.
    Unreachable,
    Io,
}

/// Boxed, so that a `Result` stays small.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Error(Box<Report>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub kind: ErrorKind,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<PathBuf>,
    /// Counted from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    /// The next command or edit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// The single faults or steps that `message` sums up.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<Error>,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Report {
            kind,
            message: message.into(),
            path: None,
            line: None,
            hint: None,
            details: Vec::new(),
        }))
    }

    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    #[must_use]
    pub fn at(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.path = Some(path.into());
        self
    }

    #[must_use]
    pub fn on_line(mut self, line: usize) -> Self {
        self.0.line = Some(line);
        self
    }

    #[must_use]
    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    #[must_use]
    pub fn with_details(mut self, details: impl IntoIterator<Item = Error>) -> Self {
        self.0.details.extend(details);
        self
    }

    /// Puts `context` before the message.
    #[must_use]
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// No error for no faults, the fault itself for one, and `summary` over all of them for more.
    pub fn gather(mut faults: Vec<Error>, summary: impl FnOnce(usize) -> String) -> Result<()> {
        match faults.len() {
            0 => Ok(()),
            1 => Err(faults.remove(0)),
            count => Err(Error::new(faults[0].kind, summary(count)).with_details(faults)),
        }
    }
}

impl std::ops::Deref for Error {
    type Target = Report;

    fn deref(&self) -> &Report {
        &self.0
    }
}

/// `path:line: message`, then one indented line for each detail. The hint is left to the printer.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.path, self.line) {
            (Some(path), Some(line)) => write!(f, "{}:{line}: ", path.display())?,
            (Some(path), None) => write!(f, "{}: ", path.display())?,
            (None, Some(line)) => write!(f, "line {line}: ")?,
            (None, None) => {}
        }
        f.write_str(&self.message)?;
        self.details.iter().try_for_each(|detail| write!(f, "\n  {}", detail.to_string().replace('\n', "\n  ")))
    }
}

impl std::error::Error for Error {}

/// Recovers an [`Error`] that travelled through a reader or writer.
impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Error::new(ErrorKind::Io, error.to_string()))
    }
}

impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// `error!(Invalid, "format", args…)` makes an [`Error`] of that [`ErrorKind`].
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+))
    };
}

/// Returns early with [`error!`].
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::error!($($error)+))
    };
}
