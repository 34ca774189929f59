//! Who uses a registry, and with which folders.

use std::fmt;
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use skillpkg_format::token::Token;
use skillpkg_format::{Name, Observer, Result, SecretKey, error};
use skillpkg_http::Hosts;
use url::Url;

use crate::Home;
use crate::http::{HttpRemote, is_in_the_clear};

#[derive(Clone, Debug)]
pub struct Access {
    pub home: Home,
    /// Read the cache alone.
    pub offline: bool,
    pub identity: Identity,
    /// `SKILLPKG_TOKEN`, which is sent only to the URL inside it.
    pub token: Option<Token>,
    /// `SKILLPKG_INSECURE_HOST`: the hosts that may be sent a token over plain HTTP, listed as in `NO_PROXY`.
    pub insecure_hosts: String,
    pub object_store: crate::store::outside::Credentials,
}

#[derive(Clone, Debug)]
pub struct Identity {
    /// What the user is called as the first admin of a new registry.
    pub name: Name,
    pub key: KeySource,
}

#[derive(Clone)]
pub enum KeySource {
    /// The user's own key file, made on first use.
    Home,
    File(PathBuf),
    /// An OpenSSH private key.
    Text(String),
}

impl fmt::Debug for KeySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Home => f.write_str("Home"),
            Self::File(path) => f.debug_tuple("File").field(path).finish(),
            Self::Text(_) => f.write_str("Text(..)"),
        }
    }
}

/// How long a token that skillpkg mints for itself lasts: past the longest command, and a wrong clock.
const OWN_TOKEN_LIFETIME: SignedDuration = SignedDuration::from_mins(30);

impl Access {
    /// The server at `url`, with a token unless others could read that and the user has not allowed it.
    pub(super) fn server(&self, url: &Url, observer: &dyn Observer) -> Result<HttpRemote> {
        let server = HttpRemote::new(url.clone());
        if is_in_the_clear(url) && !Hosts::new(&self.insecure_hosts).contains(url.host_str().unwrap_or_default()) {
            return Ok(server.withholding_token());
        }
        Ok(server.with_token(self.token_for(url, observer)?))
    }

    /// The token to show the server at `url`: the given one if it is for that URL, else one from the user's key.
    fn token_for(&self, url: &Url, observer: &dyn Observer) -> Result<Option<Token>> {
        match &self.token {
            Some(token) if token.claims.url == url.as_str().trim_end_matches('/') => return Ok(Some(token.clone())),
            Some(token) => {
                observer.note(&format!("`SKILLPKG_TOKEN` is for {}, so it is not sent to {url}", token.claims.url))
            }
            None => {}
        }
        Ok(self.existing_key()?.map(|key| Token::mint(&key, url.as_str(), Timestamp::now() + OWN_TOKEN_LIFETIME)))
    }

    /// The signing key. Only the home key is ever made: a named file that is missing is a mistake.
    pub fn key(&self) -> Result<SecretKey> {
        self.existing_key()?.map_or_else(|| SecretKey::load_or_create(&self.home.key_file()), Ok)
    }

    /// The signing key, or `None` if the home key has not been made yet.
    pub fn existing_key(&self) -> Result<Option<SecretKey>> {
        match &self.identity.key {
            KeySource::Home => SecretKey::load(&self.home.key_file()),
            // The path is left out of the message: it may be a mangled key.
            KeySource::File(path) if !path.exists() => Err(error!(NotFound, "`SKILLPKG_KEY` names no file")
                .hint("set it to the path of an OpenSSH Ed25519 key, or to the key itself")),
            KeySource::File(path) => SecretKey::load(path),
            KeySource::Text(text) => {
                SecretKey::from_openssh(text).map(Some).map_err(|error| error.context("`SKILLPKG_KEY`"))
            }
        }
    }
}
