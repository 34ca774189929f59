//! Reading blobs out of packs with plain reads, in the layouts of gitformat-pack(5).
//!
//! libgit2 maps each pack, so a pass over all skills leaves the whole repository resident, and it holds a blob whole.
//! Whatever is not a blob stored whole under a version 2 index is left to it.

use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};

use bytes::Bytes;
use flate2::bufread::ZlibDecoder;
use git2::{ObjectType, Oid};
use sha1::{Digest as _, Sha1};

use super::LARGE_BYTES;
use crate::wire::Content;

const INDEX_MAGIC: &[u8] = b"\xfftOc\0\0\0\x02";
const FAN_OUT: usize = INDEX_MAGIC.len();
const IDS: usize = FAN_OUT + 256 * 4;
const ID_BYTES: usize = 20;
/// An offset with this bit is a place in the table of 64-bit offsets.
const IS_FAR: usize = 1 << 31;

/// The packs as last listed. One that was deleted since still reads the same, as its file stays open.
#[derive(Default)]
pub(super) struct Packs(RwLock<Vec<Arc<Pack>>>);

struct Pack {
    index_path: PathBuf,
    index: Vec<u8>,
    file: fs_err::File,
}

/// The place of an object. As a reader, it yields the pack from there on.
pub(super) struct Packed {
    pack: Arc<Pack>,
    offset: u64,
}

impl Packs {
    pub fn find(&self, id: Oid) -> Option<Packed> {
        let packs = self.0.read().unwrap_or_else(PoisonError::into_inner);
        packs.iter().find_map(|pack| Some(Packed { offset: pack.offset_of(id)?, pack: pack.clone() }))
    }

    /// Opens the packs that are new, and lets go of those that are gone.
    pub fn list(&self, repository: &Path) {
        let mut packs = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let paths = fs_err::read_dir(repository.join("objects/pack")).into_iter().flatten().flatten();
        let indexes = paths.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|it| it == "idx"));
        let open = |path| packs.iter().find(|pack| pack.index_path == path).cloned().or_else(|| Pack::open(path));
        *packs = indexes.filter_map(open).collect();
    }

    pub fn close(&self) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).clear();
    }
}

impl Pack {
    fn open(index_path: PathBuf) -> Option<Arc<Self>> {
        let file = fs_err::File::open(index_path.with_extension("pack")).ok()?;
        let index = fs_err::read(&index_path).ok().filter(|index| index.starts_with(INDEX_MAGIC))?;
        Some(Arc::new(Self { index_path, index, file }))
    }

    /// After the fan-out table come all ids in order, their checksums, their offsets, and the 64-bit offsets.
    fn offset_of(&self, id: Oid) -> Option<u64> {
        let word = |at: usize| Some(u32::from_be_bytes(*self.index.get(at..)?.first_chunk()?) as usize);
        let up_to = |byte: u8| word(FAN_OUT + 4 * usize::from(byte));
        let (first, count) = (id.as_bytes()[0], up_to(u8::MAX)?);
        let (start, end) = (first.checked_sub(1).map_or(Some(0), up_to)?, up_to(first)?);
        let ids = self.index.get(IDS..)?.as_chunks::<ID_BYTES>().0.get(start..end)?;
        let key = |id: &[u8; ID_BYTES]| id.first_chunk().copied().map(u128::from_be_bytes);
        let wanted = id.as_bytes().first_chunk()?;
        let place = ids.binary_search_by_key(&key(wanted), key).ok().filter(|&place| ids[place] == *wanted)?;
        let offsets = IDS + count * (ID_BYTES + 4);
        match word(offsets + 4 * (start + place))? {
            near if near < IS_FAR => Some(near as u64),
            far => {
                Some(u64::from_be_bytes(*self.index.get(offsets + 4 * count + 8 * (far - IS_FAR)..)?.first_chunk()?))
            }
        }
    }
}

impl Packed {
    /// Streams it, if it is a blob and not a delta.
    pub fn blob(self) -> Option<Content> {
        let mut reader = BufReader::with_capacity(4096, self);
        let mut next = || (&mut reader).bytes().next()?.ok();
        // The type and the low four bits of the size, then seven more bits a byte while the top bit is set.
        let mut byte = next().filter(|byte| i32::from(byte >> 4 & 7) == ObjectType::Blob.raw())?;
        let (mut size, mut shift) = (u64::from(byte & 0xf), 4);
        while byte & 0x80 != 0 {
            byte = next()?;
            size |= u64::from(byte & 0x7f).checked_shl(shift)?;
            shift += 7;
        }
        Some(match size > LARGE_BYTES {
            true => Content::stream(size, ZlibDecoder::new(BufReader::with_capacity(64 << 10, reader))),
            false => Content::stream(size, ZlibDecoder::new(reader)),
        })
    }
}

/// All of `content`, if it is the blob `id`.
pub(super) fn intact(content: Content, id: Oid) -> Option<Bytes> {
    let bytes = content.into_bytes().ok()?;
    let hash = Sha1::new_with_prefix(format!("blob {}\0", bytes.len())).chain_update(&bytes).finalize();
    (hash[..] == *id.as_bytes()).then_some(bytes)
}

impl Read for Packed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.pack.file.file().read_at(buffer, self.offset)?;
        self.offset += read as u64;
        Ok(read)
    }
}

#[cfg(test)]
mod tests {
    use skillpkg_format::Digest;

    use super::*;
    use crate::git;

    #[test]
    fn blobs_read_as_git_packed_them_and_damage_is_never_returned() {
        let noise = |size: usize| (0..).flat_map(|at: u32| Digest::of(at.to_le_bytes()).0).take(size).collect();
        let blobs: Vec<Vec<u8>> = (0..300).chain([5000, 70_000, LARGE_BYTES as usize + 1]).map(noise).collect();
        // The second form sends every offset past 64 through the table of 64-bit offsets.
        for version in ["--index-version=2", "--index-version=2,64"] {
            let folder = tempfile::tempdir().unwrap();
            let repository = git2::Repository::init_bare(folder.path()).unwrap();
            let ids: Vec<_> = blobs.iter().map(|blob| repository.blob(blob).unwrap()).collect();
            let list: String = ids.iter().map(|id| format!("{id}\n")).collect();
            let base = folder.path().join("objects/pack/pack");
            let args = ["pack-objects", "--quiet", "--window=0", version, base.to_str().unwrap()];
            git::run_locally(folder.path(), &args, list.as_bytes()).unwrap();

            let packs = Packs::default();
            packs.list(folder.path());
            for (&id, blob) in ids.iter().zip(&blobs) {
                assert_eq!(intact(packs.find(id).unwrap().blob().unwrap(), id).unwrap(), blob);
            }
            assert!(packs.find(Oid::ZERO_SHA1).is_none());
            assert!(intact(packs.find(ids[1]).unwrap().blob().unwrap(), ids[2]).is_none());
        }
    }
}
