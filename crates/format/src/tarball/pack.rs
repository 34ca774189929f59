//! From a skill's folder to a tarball, a copy or a list of hashes.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::intake::{Archive, Discard, feed};
use super::{Contents, MAX_PACKED_BYTES, check, folder, header};
use crate::lock::PythonNeeds;
use crate::log::Release;
use crate::skill::Skill;
use crate::{Digest, Hashing, Name, Result, Version};

/// A tarball that has been written.
#[derive(Clone, Debug)]
pub struct Packed {
    pub digest: Digest,
    pub size: u64,
    pub contents: Contents,
}

impl Packed {
    /// The log entry that publishes this tarball as `name@version`.
    pub fn release(&self, name: &Name, version: Version) -> Release {
        let manifest = &self.contents.manifest;
        Release {
            version,
            kind: manifest.kind,
            description: manifest.description.clone(),
            digest: self.digest,
            size: self.size,
            files: self.contents.hash(),
            dependencies: manifest.dependencies.clone(),
            python: PythonNeeds::of(manifest),
            keywords: manifest.keywords.clone(),
            tags: manifest.tags.clone(),
            renamed_from: manifest.name.clone().filter(|own| own != name),
        }
    }
}

pub fn pack(skill: &Skill, out: impl Write) -> Result<Packed> {
    let out = Hashing::new(Capped { inner: out, written: 0 });
    let mut archive = Archive(BufWriter::with_capacity(64 << 10, GzEncoder::new(out, Compression::default())));
    let contents = feed(skill, &mut archive)?;
    header::write_end(&mut archive.0)?;
    let mut out = archive.0.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?;
    out.flush()?;
    let (digest, size) = out.sum();
    Ok(Packed { digest, size, contents })
}

impl Skill {
    /// What a tarball of this skill would hold.
    pub fn contents(&self) -> Result<Contents> {
        feed(self, &mut Discard)
    }

    /// Writes what unpacking this skill's tarball would. `dest` must not exist, and its parent must.
    pub fn copy_to(&self, dest: &Path) -> Result<Contents> {
        folder::create(dest, |folder| feed(self, folder))
    }
}

struct Capped<W> {
    inner: W,
    written: u64,
}

impl<W: Write> Write for Capped<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.written + bytes.len() as u64 > MAX_PACKED_BYTES {
            return Err(check::too_large_packed().into());
        }
        self.inner.write(bytes).inspect(|&written| self.written += written as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
