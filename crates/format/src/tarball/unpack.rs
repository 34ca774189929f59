//! Reading a tarball from a stranger, as a stream.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::GzDecoder;

use super::header::{self, Stat};
use super::intake::{Discard, Intake, Sink};
use super::{Contents, MAX_MANIFEST_BYTES, MAX_PACKED_BYTES, check, folder};
use crate::skill::{Interface, is_schema_file};
use crate::{Error, Result, bail, error};

const BUFFER: usize = 32 << 10;
/// Of the JSON files held while it is not yet known which are schemas.
const MAX_KEPT_BYTES: u64 = 64 << 20;

/// Checks a whole tarball and writes nothing.
pub fn inspect(tarball: impl Read) -> Result<Contents> {
    read(tarball, &mut Discard)
}

/// Checks a tarball while writing it to `dest`, which must not exist; its parent must. A failure leaves no `dest`.
pub fn unpack(tarball: impl Read, dest: &Path) -> Result<Contents> {
    folder::create(dest, |folder| read(tarball, folder))
}

/// As [`unpack`], into an empty folder, which its maker must remove after a failure.
pub fn unpack_into(tarball: impl Read, folder: &Path) -> Result<Contents> {
    folder::fill(folder, |folder| read(tarball, folder))
}

/// As [`inspect`], with the self-contained schemas of the skill.
pub fn describe(tarball: impl Read) -> Result<(Contents, Interface)> {
    let mut schemas = Schemas::default();
    let contents = read(tarball, &mut schemas)?;
    let interface = contents.manifest.interface_from(|file| match schemas.files.get(&file.packed_path()).cloned() {
        None if schemas.bytes > MAX_KEPT_BYTES => {
            bail!(Invalid, "it is not in the tarball's first {} MiB of JSON", MAX_KEPT_BYTES >> 20)
        }
        bytes => Ok(bytes),
    })?;
    Ok((contents, interface))
}

/// As [`inspect`], with the bytes of `SKILL.md`, however that is spelt. They are empty if there is none.
pub fn instructions(tarball: impl Read) -> Result<(Contents, Vec<u8>)> {
    let mut text = Instructions(Vec::new());
    Ok((read(tarball, &mut text)?, text.0))
}

/// Whether a tarball that has passed [`inspect`] uses GNU long names, which plain ustar readers miss.
pub fn has_long_names(tarball: impl Read) -> Result<bool> {
    for entry in tar::Archive::new(GzDecoder::new(BufReader::new(tarball))).entries()?.raw(true) {
        if entry?.header().entry_type().is_gnu_longname() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn read(tarball: impl Read, sink: &mut impl Sink) -> Result<Contents> {
    let packed = BufReader::with_capacity(BUFFER, Source { inner: tarball, read: 0 });
    let mut archive = Inflated(BufReader::with_capacity(BUFFER, GzDecoder::new(packed)));
    let mut intake = Intake::default();
    while let Some((path, stat)) = header::read(&mut archive)? {
        intake.take(path, stat, &mut archive, sink)?;
        header::read_padding(&mut archive, stat.size)?;
    }
    if !archive.0.get_mut().get_mut().fill_buf()?.is_empty() {
        bail!(Invalid, "the tarball has data after its end");
    }
    intake.finish()
}

/// Caps the packed bytes, and marks the errors of their source so that they are not taken for damage.
struct Source<R> {
    inner: R,
    read: u64,
}

impl<R: Read> Read for Source<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = loop {
            match self.inner.read(buffer) {
                Err(fault) if fault.kind() == io::ErrorKind::Interrupted => {}
                result => break result.map_err(Error::from)?,
            }
        };
        self.read += read as u64;
        if self.read > MAX_PACKED_BYTES {
            return Err(check::too_large_packed().into());
        }
        Ok(read)
    }
}

/// Blames the tarball for bytes that do not inflate or that end early.
struct Inflated<R>(R);

impl<R: Read> Read for Inflated<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(blame)
    }

    fn read_exact(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        self.0.read_exact(buffer).map_err(blame)
    }
}

fn blame(fault: io::Error) -> io::Error {
    let error = fault.downcast::<Error>().unwrap_or_else(|fault| match fault.kind() {
        io::ErrorKind::UnexpectedEof => error!(Invalid, "the tarball is cut short"),
        _ => error!(Invalid, "the tarball is damaged: {fault}"),
    });
    error.into()
}

struct Instructions(Vec<u8>);

impl Sink for Instructions {
    fn write(&mut self, path: &str, bytes: &[u8]) -> Result<()> {
        // A longer one fails the tarball, but only once all of it is read.
        if path.eq_ignore_ascii_case("SKILL.md") && self.0.len() <= MAX_MANIFEST_BYTES {
            self.0.extend_from_slice(bytes);
        }
        Ok(())
    }
}

/// Keeps the files that a `$ref` could name.
#[derive(Default)]
struct Schemas {
    files: HashMap<String, Vec<u8>>,
    bytes: u64,
}

impl Sink for Schemas {
    fn begin(&mut self, path: &str, stat: Stat, _: &[&str]) -> Result<()> {
        if is_schema_file(path) && stat.size <= MAX_MANIFEST_BYTES as u64 {
            self.bytes += stat.size;
            if self.bytes <= MAX_KEPT_BYTES {
                self.files.insert(path.into(), Vec::new());
            }
        }
        Ok(())
    }

    fn write(&mut self, path: &str, bytes: &[u8]) -> Result<()> {
        if let Some(file) = self.files.get_mut(path) {
            file.extend_from_slice(bytes);
        }
        Ok(())
    }
}
