//! Who uses a registry, and with which folders.

use std::fmt;
use std::path::PathBuf;

use skillpkg_format::{Name, Result, SecretKey, error};

use crate::Home;

#[derive(Clone, Debug)]
pub struct Access {
    pub home: Home,
    /// Read the cache alone.
    pub offline: bool,
    pub identity: Identity,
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

impl Access {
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
