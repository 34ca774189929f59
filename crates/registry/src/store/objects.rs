//! Putting git objects on disk so that they survive a power cut.
//!
//! libgit2 would deflate tarballs again, search them for deltas and flush each object in turn, so the two layouts of
//! gitformat-loose(5) and gitformat-pack(5) are written here. A file gets its real name only after it is flushed.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::thread;

use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;
use git2::{Indexer, ObjectType, Oid};
use sha1::{Digest as _, Sha1};
use skillpkg_format::disk::{flush_folder, if_found};
use skillpkg_format::{Result, error};

use super::git_error;
use crate::git;
use crate::remote::Tarball;
use crate::wire::Content;

/// From this many objects on, one pack is written. Fewer stay loose, as every pack slows every reader a little.
const PACK_FROM: usize = 64;

const BUFFER_BYTES: usize = 256 << 10;

/// A repack, like `git gc`, clears away files with this prefix that a killed writer left in `objects/`.
pub(super) const TEMPORARY: &str = "tmp_";

#[derive(Clone)]
pub(super) struct Object {
    pub id: Oid,
    pub size: u64,
    kind: ObjectType,
    source: Tarball,
    compression: Compression,
}

impl Object {
    pub fn new(kind: ObjectType, content: impl Into<bytes::Bytes>) -> Result<Self> {
        Self::hash(kind, Tarball::Memory(content.into()), Compression::fast())
    }

    pub fn tarball(tarball: &Tarball) -> Result<Self> {
        Self::hash(ObjectType::Blob, tarball.clone(), Compression::none())
    }

    fn hash(kind: ObjectType, source: Tarball, compression: Compression) -> Result<Self> {
        let mut content = Content::open(&source)?;
        let size = content.size();
        let mut sink = Sha1Writer(io::sink(), Sha1::new_with_prefix(loose_header(kind, size)));
        io::copy(&mut content, &mut sink)?;
        let id = Oid::from_bytes(&sink.1.finalize()).expect("an object id is a SHA-1 hash");
        Ok(Self { id, size, kind, source, compression })
    }

    fn deflate(&self, prefix: &[u8], out: impl Write) -> Result<()> {
        let mut encoder = ZlibEncoder::new(out, self.compression);
        encoder.write_all(prefix)?;
        io::copy(&mut Content::open(&self.source)?, &mut encoder)?;
        encoder.finish()?;
        Ok(())
    }

    /// The type and the low four bits of the size, then seven more bits a byte while the top bit is set.
    fn pack_header(&self) -> Vec<u8> {
        let mut header = vec![(self.kind.raw() as u8) << 4 | (self.size & 0xf) as u8];
        let mut rest = self.size >> 4;
        while rest > 0 {
            let last = header.len() - 1;
            header[last] |= 0x80;
            header.push((rest & 0x7f) as u8);
            rest >>= 7;
        }
        header
    }
}

fn loose_header(kind: ObjectType, size: u64) -> String {
    format!("{kind} {size}\0")
}

fn loose_folder(repository: &Path, id: Oid) -> PathBuf {
    repository.join(format!("objects/{:02x}", id.as_bytes()[0]))
}

pub(super) fn loose_path(repository: &Path, id: Oid) -> PathBuf {
    loose_folder(repository, id).join(&id.to_string()[2..])
}

/// Streams a blob, if it is loose. libgit2's own stream maps the whole file into memory.
pub(super) fn open_loose(repository: &Path, id: Oid) -> Result<Option<Content>> {
    let path = loose_path(repository, id);
    let Some(file) = if_found(fs_err::File::open(&path))? else { return Ok(None) };
    let mut reader = BufReader::new(ZlibDecoder::new(file));
    let mut header = Vec::new();
    let size = reader
        .by_ref()
        .take(32)
        .read_until(0, &mut header)
        .ok()
        .and_then(|_| str::from_utf8(&header).ok()?.strip_prefix("blob ")?.strip_suffix('\0')?.parse().ok());
    let size =
        size.ok_or_else(|| error!(Io, "this git object is damaged").at(path).hint("restore it from a backup"))?;
    Ok(Some(Content::stream(size, reader)))
}

pub(super) fn store(repository: &Path, objects: &[Object]) -> Result<()> {
    let distinct: BTreeMap<_, _> = objects.iter().map(|object| (object.id, object)).collect();
    let distinct: Vec<_> = distinct.into_values().collect();
    if distinct.len() < PACK_FROM { store_loose(repository, &distinct) } else { store_pack(repository, &distinct) }
}

/// A thread for each object, so that the file system can serve their flushes together.
pub(super) fn store_loose(repository: &Path, objects: &[&Object]) -> Result<()> {
    objects.chunks(PACK_FROM).try_for_each(|group| {
        group.iter().try_for_each(|object| fs_err::create_dir_all(loose_folder(repository, object.id)))?;
        thread::scope(|scope| {
            let start = |&object| thread::Builder::new().spawn_scoped(scope, move || write_loose(repository, object));
            let writers = group.iter().map(start).collect::<io::Result<Vec<_>>>()?;
            flush_folder(&repository.join("objects"))?;
            writers.into_iter().try_for_each(|writer| writer.join().unwrap_or_else(|panic| resume_unwind(panic)))
        })
    })
}

fn write_loose(repository: &Path, object: &Object) -> Result<()> {
    place_loose(repository, object.id, |out| object.deflate(loose_header(object.kind, object.size).as_bytes(), out))
}

/// Has git put a large tarball in a pack of its own, which a push copies as it is. A loose one would be mapped whole
/// and deflated again.
pub(super) fn store_for_push(repository: &Path, tarball: &Object) -> Result<()> {
    let Tarball::File(path) = &tarball.source else { return store_loose(repository, &[tarball]) };
    let Some(path) = path.to_str() else { return store_loose(repository, &[tarball]) };
    let args = ["-c", "core.compression=0", "hash-object", "-w", "--no-filters", "--", path];
    git::run_locally(repository, &args, &[]).map(drop)
}

/// Makes a loose copy of a packed blob of `size` bytes. Git streams it, where libgit2 would hold all of it.
pub(super) fn loosen(repository: &Path, id: Oid, size: u64) -> Result<()> {
    fs_err::create_dir_all(loose_folder(repository, id))?;
    flush_folder(&repository.join("objects"))?;
    place_loose(repository, id, |out| {
        let mut encoder = ZlibEncoder::new(out, Compression::none());
        encoder.write_all(loose_header(ObjectType::Blob, size).as_bytes())?;
        git::stream_locally(repository, &["cat-file", "blob", &id.to_string()], &mut encoder)?;
        encoder.finish()?;
        Ok(())
    })
}

fn place_loose(repository: &Path, id: Oid, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let path = loose_path(repository, id);
    let read_only = PermissionsExt::from_mode(0o444);
    let file =
        tempfile::Builder::new().prefix(TEMPORARY).permissions(read_only).tempfile_in(repository.join("objects"))?;
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, &file);
    fill(&mut out)?;
    out.into_inner().map_err(io::Error::from)?.as_file().sync_data()?;
    file.persist(&path).map_err(|fault| error!(Io, "cannot write this file: {}", fault.error).at(&path))?;
    flush_folder(&loose_folder(repository, id))
}

fn store_pack(repository: &Path, objects: &[&Object]) -> Result<()> {
    let git = |fault| git_error(&fault, repository);
    let staging = tempfile::Builder::new().prefix(TEMPORARY).tempdir_in(repository.join("objects"))?;
    let indexer = Indexer::new(None, staging.path(), 0, false).map_err(git)?;
    let mut pack = Sha1Writer(BufWriter::with_capacity(BUFFER_BYTES, indexer), Sha1::new());
    pack.write_all(&[*b"PACK", 2_u32.to_be_bytes(), (objects.len() as u32).to_be_bytes()].concat())?;
    for object in objects {
        pack.write_all(&object.pack_header())?;
        object.deflate(&[], &mut pack)?;
    }
    let Sha1Writer(mut out, checksum) = pack;
    out.write_all(&checksum.finalize())?;
    let name = out.into_inner().map_err(|fault| fault.into_error())?.commit().map_err(git)?;

    let folder = repository.join("objects/pack");
    fs_err::create_dir_all(&folder)?;
    // Readers find a pack by its index, so that comes last.
    for file in [format!("pack-{name}.pack"), format!("pack-{name}.idx")] {
        fs_err::File::open(staging.path().join(&file))?.sync_data()?;
        fs_err::rename(staging.path().join(&file), folder.join(&file))?;
    }
    flush_folder(&folder)
}

struct Sha1Writer<W>(W, Sha1);

impl<W: Write> Write for Sha1Writer<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.0.write(bytes)?;
        self.1.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
