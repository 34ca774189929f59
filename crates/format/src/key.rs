//! Ed25519 keys, stored and shown in OpenSSH's formats.

use std::fmt;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::str::FromStr;

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use ssh_key::private::{Ed25519Keypair, Ed25519PrivateKey};
use ssh_key::public::Ed25519PublicKey;

use crate::memo::Memo;
use crate::{Error, Result, disk, error, stored_as_string};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PublicKey(pub [u8; 32]);

stored_as_string!(PublicKey, "a public key line: `ssh-ed25519 AAAA…`");

impl PublicKey {
    /// The key as a curve point, which is slow to find and worth keeping. A weak key, for which anyone can sign, is refused.
    pub fn verifier(&self) -> Result<VerifyingKey> {
        let key = VerifyingKey::from_bytes(&self.0).ok().filter(|key| !key.is_weak());
        key.ok_or_else(|| error!(Invalid, "`{self}` is not a valid Ed25519 key"))
    }
}

impl FromStr for PublicKey {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self> {
        thread_local!(static KNOWN: Memo<PublicKey> = Memo::default());
        KNOWN.with(|known| known.get_or_parse(line, Self::parse))
    }
}

impl PublicKey {
    fn parse(line: &str) -> Result<Self> {
        let key = ssh_key::PublicKey::from_openssh(line.trim()).ok();
        key.as_ref().and_then(|key| key.key_data().ed25519()).map(|key| Self(key.0)).ok_or_else(|| {
            // The text is left out: it may be a private key pasted by mistake.
            error!(Invalid, "expected a public key line, `ssh-ed25519 AAAA…`").hint("`skillpkg key show` prints it")
        })
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&ssh_key::PublicKey::from(Ed25519PublicKey(self.0)).to_openssh().map_err(|_| fmt::Error)?)
    }
}

#[derive(Clone)]
pub struct SecretKey(SigningKey);

/// Bytes from the system's random source.
pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has a random source");
    bytes
}

impl SecretKey {
    pub fn from_seed(seed: [u8; 32]) -> Self {
        Self(SigningKey::from_bytes(&seed))
    }

    pub fn generate() -> Self {
        Self::from_seed(random_bytes())
    }

    pub fn from_openssh(text: &str) -> Result<Self> {
        let hint = "use an Ed25519 key with no passphrase: `ssh-keygen -t ed25519 -N ''` makes one";
        let key = ssh_key::PrivateKey::from_openssh(text.trim())
            .map_err(|fault| error!(Invalid, "this is not an OpenSSH private key: {fault}").hint(hint))?;
        if key.is_encrypted() {
            return Err(error!(Invalid, "this key is locked by a passphrase").hint(hint));
        }
        let pair = key.key_data().ed25519().ok_or_else(|| error!(Invalid, "this is not an Ed25519 key").hint(hint))?;
        Ok(Self::from_seed(pair.private.to_bytes()))
    }

    /// The key in the file at `path`, or `None` if there is no such file.
    pub fn load(path: &Path) -> Result<Option<Self>> {
        disk::read_text(path)?.map(|text| Self::from_openssh(&text).map_err(|error| error.at(path))).transpose()
    }

    /// Reads the key at `path`, first making one with mode 0600 if there is none. Racing processes get the same key.
    pub fn load_or_create(path: &Path) -> Result<Self> {
        if let Some(key) = Self::load(path)? {
            return Ok(key);
        }
        let key = Self::generate();
        let folder = path.parent().unwrap_or(Path::new("."));
        fs_err::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        let pair = Ed25519Keypair {
            public: Ed25519PublicKey(key.public().0),
            private: Ed25519PrivateKey::from_bytes(key.0.as_bytes()),
        };
        let text = ssh_key::PrivateKey::from(pair).to_openssh(ssh_key::LineEnding::LF);
        file.write_all(text.map_err(|fault| error!(Io, "cannot encode the new key: {fault}"))?.as_bytes())?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(path) {
            Ok(_) => disk::flush_folder(folder).map(|()| key),
            Err(lost) if lost.error.kind() == ErrorKind::AlreadyExists => {
                Self::load(path)?.ok_or_else(|| error!(Io, "this link leads to no key").at(path))
            }
            Err(fault) => Err(error!(Io, "cannot save the new key: {}", fault.error).at(path)),
        }
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }

    pub fn sign(&self, message: &[u8]) -> Signature {
        self.0.sign(message)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn racing_first_uses_agree_on_one_private_file() {
        let home = tempfile::tempdir().unwrap();
        let path = home.path().join("keys/key");
        let keys: Vec<_> = std::thread::scope(|scope| {
            let racers: Vec<_> = (0..8).map(|_| scope.spawn(|| SecretKey::load_or_create(&path).unwrap())).collect();
            racers.into_iter().map(|racer| racer.join().unwrap().public()).collect()
        });
        assert!(keys.iter().all(|key| *key == keys[0]));
        assert_eq!(fs_err::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(format!("{} a comment\n", keys[0]).parse::<PublicKey>().unwrap(), keys[0]);
    }
}
