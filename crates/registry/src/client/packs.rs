//! Cached tarballs. The small ones of one download lie end to end in one pack file, as making a file costs more than
//! filling it. A large one has a pack to itself.

use std::io::{self, BufReader, Read, Seek, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use skillpkg_format::{Digest, Hashing, Result};
use tempfile::{NamedTempFile, TempPath};

use super::cache::Cache;

/// The largest tarball that is held in memory.
const SMALL: u64 = 256 << 10;
const BUFFER: usize = 64 << 10;

#[derive(Clone)]
pub(super) struct Place {
    pub pack: String,
    pub start: u64,
    pub size: u64,
}

/// A tarball whose digest has been checked.
pub(super) enum Body {
    Memory(Vec<u8>),
    File(std::fs::File),
}

impl Body {
    /// `None` if the bytes are gone or are not those of `digest`.
    pub fn load(folder: &Path, place: &Place, digest: Digest) -> Option<Self> {
        let file = fs_err::File::open(folder.join(&place.pack)).ok()?.into_file();
        if place.size > SMALL {
            let (found, _) = Digest::of_reader(BufReader::with_capacity(BUFFER, &file)).ok()?;
            return (found == digest).then_some(Self::File(file));
        }
        let mut bytes = vec![0; place.size as usize];
        file.read_exact_at(&mut bytes, place.start).ok()?;
        (Digest::of(&bytes) == digest).then_some(Self::Memory(bytes))
    }

    /// Lends a reader at the first byte.
    pub fn read(&self, read: impl FnOnce(&mut dyn Read) -> Result<()>) -> Result<()> {
        match self {
            Self::Memory(bytes) => read(&mut bytes.as_slice()),
            Self::File(file) => {
                let mut reader = BufReader::with_capacity(BUFFER, file);
                reader.rewind()?;
                read(&mut reader)
            }
        }
    }
}

/// The packs of one download. They are deleted unless they are committed.
pub(super) struct Packs {
    /// `None` if the cache cannot be written.
    folder: Option<PathBuf>,
    shared: Option<(NamedTempFile, u64)>,
    large: Vec<TempPath>,
    places: Vec<(Digest, Place)>,
}

impl Packs {
    pub fn new(cache: &Cache) -> Self {
        Self { folder: cache.packs.clone(), shared: None, large: Vec::new(), places: Vec::new() }
    }

    /// Takes in a tarball; `None` if its bytes are not those of `digest`.
    pub fn receive(&mut self, digest: Digest, size: u64, body: &mut dyn Read) -> Result<Option<Body>> {
        if size > SMALL {
            return self.spool(digest, size, body);
        }
        let mut bytes = vec![0; size as usize];
        body.read_exact(&mut bytes)?;
        if Digest::of(&bytes) != digest {
            return Ok(None);
        }
        if self.shared.is_none() {
            self.shared = self.create().map(|pack| (pack, 0));
        }
        if let Some((pack, length)) = &mut self.shared
            && pack.as_file().write_all_at(&bytes, *length).is_ok()
        {
            self.places.push((digest, Place { pack: file_name(pack.path()), start: *length, size }));
            *length += size;
        }
        Ok(Some(Body::Memory(bytes)))
    }

    fn spool(&mut self, digest: Digest, size: u64, body: &mut dyn Read) -> Result<Option<Body>> {
        let (file, path) = match self.create().map(NamedTempFile::into_parts) {
            Some((file, path)) => (file, Some(path)),
            None => (tempfile::tempfile()?, None),
        };
        let mut hashing = Hashing::new(body.take(size));
        let mut writer = io::BufWriter::with_capacity(BUFFER, &file);
        io::copy(&mut hashing, &mut writer)?;
        writer.flush()?;
        drop(writer);
        if hashing.sum().0 != digest {
            return Ok(None);
        }
        if let Some(path) = path {
            self.places.push((digest, Place { pack: file_name(&path), start: 0, size }));
            self.large.push(path);
        }
        Ok(Some(Body::File(file)))
    }

    fn create(&mut self) -> Option<NamedTempFile> {
        let folder = self.folder.take()?;
        fs_err::create_dir_all(&folder).ok()?;
        let mut builder = tempfile::Builder::new();
        builder.prefix("").rand_bytes(16).permissions(PermissionsExt::from_mode(0o666));
        let pack = builder.tempfile_in(&folder).ok()?;
        self.folder = Some(folder);
        Some(pack)
    }

    /// Keeps what has come so far.
    pub fn commit(&mut self, cache: &mut Cache) {
        if cache.store_tarballs(&std::mem::take(&mut self.places)) {
            for path in
                self.shared.take().map(|(pack, _)| pack.into_temp_path()).into_iter().chain(self.large.drain(..))
            {
                path.keep().ok();
            }
        }
    }
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
