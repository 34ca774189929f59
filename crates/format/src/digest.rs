//! SHA-256 digests, written `sha256:` and 64 lower-case hex digits.

use std::fmt;
use std::io::{self, Read, Write};
use std::str::FromStr;

use sha2::{Digest as _, Sha256};

use crate::{Error, Result, error, stored_as_string};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub [u8; 32]);

stored_as_string!(Digest, "a digest: `sha256:` and 64 hex digits");

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// The digest and length of all that `reader` holds.
    pub fn of_reader(mut reader: impl Read) -> io::Result<(Self, u64)> {
        let mut sink = Hashing::new(io::sink());
        io::copy(&mut reader, &mut sink)?;
        Ok(sink.sum())
    }

    pub fn from_hex(hex: &str) -> Option<Self> {
        (hex.len() == 64).then(|| const_hex::decode_to_array(hex).ok()).flatten().map(Self)
    }

    pub fn hex(&self) -> String {
        const_hex::encode(self.0)
    }

    /// Enough digits to tell digests apart by eye.
    pub fn short(&self) -> String {
        const_hex::encode(&self.0[..6])
    }
}

impl FromStr for Digest {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.strip_prefix("sha256:")
            .and_then(Self::from_hex)
            .ok_or_else(|| error!(Invalid, "`{text}` is not a digest: expected `sha256:` and 64 hex digits"))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("sha256:")?;
        f.write_str(const_hex::Buffer::<32>::new().format(&self.0))
    }
}

/// A reader or writer that hashes and counts what passes through it.
pub struct Hashing<T> {
    inner: T,
    hasher: Sha256,
    size: u64,
}

impl<T> Hashing<T> {
    pub fn new(inner: T) -> Self {
        Self { inner, hasher: Sha256::new(), size: 0 }
    }

    /// The digest and length of what has passed so far.
    pub fn sum(&self) -> (Digest, u64) {
        (Digest(self.hasher.clone().finalize().into()), self.size)
    }

    pub fn into_inner(self) -> T {
        self.inner
    }

    fn absorb(&mut self, bytes: &[u8]) -> usize {
        self.hasher.update(bytes);
        self.size += bytes.len() as u64;
        bytes.len()
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.inner.read(buffer)?;
        Ok(self.absorb(&buffer[..read]))
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        Ok(self.absorb(&bytes[..written]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
