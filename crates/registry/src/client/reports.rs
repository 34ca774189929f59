//! The reports that a server keeps. Nothing in them is signed.

use skillpkg_format::{Observer, Result, error};

use super::Client;
use crate::Location;
use crate::http::HttpRemote;

impl Client {
    /// Whether it is reached over HTTP, and so may keep reports.
    pub fn is_server(&self) -> bool {
        matches!(self.location, Location::Http(_))
    }

    /// Makes a request that only a server can answer.
    pub fn ask_server<T>(&mut self, observer: &dyn Observer, ask: impl FnOnce(&HttpRemote) -> Result<T>) -> Result<T> {
        let remote = if self.is_server() { self.connect(observer)? } else { None };
        let server = remote.as_deref().and_then(|remote| remote.as_server()).ok_or_else(|| {
            error!(Invalid, "{} keeps no reports", self.location)
                .hint("only a `skillpkg-server` does: name one with `--registry`")
        })?;
        ask(server).map_err(|fault| self.explain_refusal(fault))
    }
}
