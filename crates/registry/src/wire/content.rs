//! Bytes of a known length, wherever they are.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use skillpkg_format::Result;

use crate::remote::Tarball;

/// A reader that yields exactly [`Self::size`] bytes, or fails.
pub struct Content(Source);

enum Source {
    Memory(Bytes),
    Stream(io::Take<Box<dyn Read + Send>>),
}

impl Content {
    pub fn stream(size: u64, reader: impl Read + Send + 'static) -> Self {
        Self(Source::Stream((Box::new(reader) as Box<dyn Read + Send>).take(size)))
    }

    pub fn open(tarball: &Tarball) -> Result<Self> {
        match tarball {
            Tarball::Memory(bytes) => Ok(bytes.clone().into()),
            Tarball::File(path) => {
                let file = fs_err::File::open(path)?;
                Ok(Self::stream(file.metadata()?.len(), file))
            }
        }
    }

    /// How many bytes are left to read.
    pub fn size(&self) -> u64 {
        match &self.0 {
            Source::Memory(bytes) => bytes.len() as u64,
            Source::Stream(reader) => reader.limit(),
        }
    }

    pub fn into_bytes(mut self) -> io::Result<Bytes> {
        if let Source::Memory(bytes) = self.0 {
            return Ok(bytes);
        }
        let mut bytes = vec![0; self.size() as usize];
        self.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

impl From<Bytes> for Content {
    fn from(bytes: Bytes) -> Self {
        Self(Source::Memory(bytes))
    }
}

impl Read for Content {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.0 {
            Source::Memory(bytes) => bytes.reader().read(buffer),
            Source::Stream(reader) => match reader.read(buffer)? {
                0 if reader.limit() > 0 && !buffer.is_empty() => Err(io::Error::other("a tarball ends too early")),
                read => Ok(read),
            },
        }
    }
}
