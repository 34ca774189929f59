//! Why a request failed, and whether to make it again.

use std::io;
use std::thread;
use std::time::Duration;

use skillpkg_format::{Error, Result, error};
use ureq::Body;
use ureq::http::{Response, StatusCode};

use super::HttpRemote;
use crate::wire::MAX_ERROR_BYTES;

/// The pause before each retry, unless the server names one.
pub(crate) const PAUSES: [Duration; 3] =
    [Duration::from_millis(50), Duration::from_millis(250), Duration::from_secs(1)];

/// A server that asks for a longer pause is reported as down.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub(crate) enum Failure {
    /// The connection broke.
    Cut(String),
    /// No connection was made, or it stalled.
    Down(String),
    /// The other side says that the same request may yet succeed, though its status does not.
    Passing(Error),
    /// An error status. `error` is there if `skillpkg-server` sent it.
    Status {
        status: StatusCode,
        pause: Option<Duration>,
        error: Option<Error>,
    },
    Final(Error),
}

impl Failure {
    pub fn from_response(mut response: Response<Body>) -> Self {
        let pause = skillpkg_http::asked_pause(response.headers());
        let body = response.body_mut().with_config().limit(MAX_ERROR_BYTES).read_to_vec().unwrap_or_default();
        Self::Status { status: response.status(), pause, error: serde_json::from_slice(&body).ok() }
    }

    /// How long to wait before trying again, if that can help.
    fn pause(&self, usual: Duration) -> Option<Duration> {
        match self {
            Self::Cut(_) | Self::Passing(_) => Some(usual),
            Self::Status { status, pause, .. } if status.is_server_error() || status.as_u16() == 429 => {
                Some(pause.unwrap_or(usual)).filter(|&pause| pause <= LONGEST_PAUSE)
            }
            _ => None,
        }
    }

    fn into_error(self, url: &str) -> Error {
        let hint = |cause: &str, usual: &str| skillpkg_http::advice(url, cause).unwrap_or_else(|| usual.to_owned());
        match self {
            Self::Final(error) | Self::Passing(error) | Self::Status { error: Some(error), .. } => error,
            Self::Cut(cause) => {
                error!(Unreachable, "the connection to the registry at `{url}` keeps breaking: {cause}")
                    .hint(hint(&cause, "check your network, and try again"))
            }
            Self::Down(cause) => error!(Unreachable, "cannot reach the registry at `{url}`: {cause}")
                .hint(hint(&cause, "check the URL and your network, and that the server is running")),
            Self::Status { status, .. } => {
                let answered = format!("the registry at `{url}` answered `{status}`");
                match status.as_u16() {
                    401 | 403 | 407 => {
                        error!(Denied, "{answered}").hint(hint(status.as_str(), "ask whoever runs it for access"))
                    }
                    413 => {
                        error!(Invalid, "{answered}").hint("raise the limit on request bodies of the proxy before it")
                    }
                    429 | 500.. => error!(Unreachable, "{answered}").hint(hint(status.as_str(), "try again later")),
                    _ => error!(Invalid, "{answered}").hint("check that the URL is that of a skillpkg registry"),
                }
            }
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

impl From<io::Error> for Failure {
    fn from(fault: io::Error) -> Self {
        ureq::Error::from(fault).into()
    }
}

impl From<ureq::Error> for Failure {
    fn from(fault: ureq::Error) -> Self {
        use io::ErrorKind::*;
        match fault {
            ureq::Error::Timeout(_) => Self::Down("it did not answer in time".to_owned()),
            ureq::Error::BodyExceedsLimit(limit) => {
                Self::Final(error!(Untrusted, "the registry sent a file of more than {} MiB", limit >> 20))
            }
            ureq::Error::Io(fault) => match fault.downcast::<Error>() {
                Ok(error) => Self::Final(error),
                Err(fault) => match fault.kind() {
                    UnexpectedEof | ConnectionReset | ConnectionAborted | BrokenPipe | NotConnected => {
                        Self::Cut(fault.to_string())
                    }
                    StorageFull | QuotaExceeded | ReadOnlyFilesystem | NotFound => Self::Final(fault.into()),
                    _ => Self::Down(fault.to_string()),
                },
            },
            other => Self::Down(other.to_string()),
        }
    }
}

impl HttpRemote {
    pub(super) fn retrying<T>(&self, attempt: impl FnMut() -> Result<T, Failure>) -> Result<T> {
        retry(attempt).map_err(|failure| match failure {
            Failure::Status { status: StatusCode::UNAUTHORIZED, error: Some(_), .. } if self.withholds_token => {
                let host = self.url.host_str().unwrap_or_default();
                error!(
                    Denied,
                    "`{}` needs a token, and over `http://` anyone on the network could read it",
                    self.shown()
                )
                .hint(format!("use an `https://` URL; if you trust the network, set `SKILLPKG_INSECURE_HOST={host}`"))
            }
            failure => failure.into_error(self.shown()),
        })
    }
}

/// Repeats `attempt` while that can help, and returns its last outcome.
pub(crate) fn retry<T>(mut attempt: impl FnMut() -> Result<T, Failure>) -> Result<T, Failure> {
    let mut pauses = PAUSES.into_iter();
    loop {
        let failure = match attempt() {
            Ok(value) => return Ok(value),
            Err(failure) => failure,
        };
        match pauses.next().and_then(|usual| failure.pause(usual)) {
            Some(pause) => thread::sleep(pause),
            None => return Err(failure),
        }
    }
}
