//! The vectors that a model has made, kept by the digest of their text.
//!
//! - The file is [`HEADER`], which holds the format's version, then records of one size, oldest first.
//! - A record is the text's SHA-256, the vector as little-endian `f32`s, and the first 8 bytes of the SHA-256 of both.
//! - A record that is cut short or fails its check counts as absent, as does a file with another header.
//! - The file is replaced whole. Of two writers at once one wins, and the other's vectors are made again when needed.

use std::path::Path;

use foldhash::{HashMap, HashSet};
use skillpkg_format::disk::{self, Durability};
use skillpkg_format::{Digest, Result};

const HEADER: &[u8] = b"skillpkg vectors 1\n";
const KEY_BYTES: usize = 32;
const CHECK_BYTES: usize = 8;
/// How many records are kept besides those just asked for.
const MOST_SPARE: usize = 20_000;

/// The vector of each text: from the file at `path`, else from one call of `make` with the distinct texts it lacks.
pub fn cached(
    path: &Path,
    width: usize,
    texts: &[String],
    make: impl FnOnce(&[&str]) -> Result<Vec<Vec<f32>>>,
) -> Result<Vec<Vec<f32>>> {
    let keys: Vec<_> = texts.iter().map(|text| Digest::of(text).0).collect();
    let wanted: HashSet<_> = keys.iter().map(|key| &key[..]).collect();
    let file = fs_err::read(path).unwrap_or_default();
    let records = file.strip_prefix(HEADER).unwrap_or_default().chunks_exact(KEY_BYTES + 4 * width + CHECK_BYTES);
    let (asked, spare): (Vec<_>, Vec<_>) = records.partition(|record| wanted.contains(&record[..KEY_BYTES]));
    let mut vectors: HashMap<_, _> = asked.into_iter().filter_map(decode).collect();

    let mut seen = HashSet::default();
    let entries = keys.iter().map(|key| &key[..]).zip(texts.iter().map(String::as_str));
    let (new_keys, new_texts): (Vec<_>, Vec<_>) =
        entries.filter(|(key, _)| !vectors.contains_key(key) && seen.insert(*key)).unzip();
    if !new_keys.is_empty() {
        vectors.extend(new_keys.into_iter().zip(make(&new_texts)?));
        let mut bytes = HEADER.to_vec();
        spare[spare.len().saturating_sub(MOST_SPARE)..].iter().for_each(|record| bytes.extend_from_slice(record));
        vectors.iter().for_each(|(key, vector)| encode(key, vector, &mut bytes));
        // A cache that cannot be written costs time, and is no reason to withhold the answer.
        let _ = path.parent().map(fs_err::create_dir_all);
        let _ = disk::replace(path, &bytes, Durability::Buffered);
    }
    Ok(keys.iter().map(|key| vectors[&key[..]].clone()).collect())
}

fn encode(key: &[u8], vector: &[f32], bytes: &mut Vec<u8>) {
    let start = bytes.len();
    bytes.extend_from_slice(key);
    bytes.extend(vector.iter().flat_map(|number| number.to_le_bytes()));
    let check = Digest::of(&bytes[start..]);
    bytes.extend_from_slice(&check.0[..CHECK_BYTES]);
}

fn decode(record: &[u8]) -> Option<(&[u8], Vec<f32>)> {
    let (content, check) = record.split_at(record.len() - CHECK_BYTES);
    let (key, numbers) = content.split_at(KEY_BYTES);
    let vector = || numbers.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
    Digest::of(content).0.starts_with(check).then(|| (key, vector()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks the answer, and returns the texts that had to be embedded.
    fn embedded(path: &Path, texts: &[&str]) -> Vec<String> {
        let vector = |text: &&str| vec![text.len() as f32, 0.5];
        let (owned, mut made): (Vec<_>, _) = (texts.iter().map(ToString::to_string).collect(), Vec::new());
        let vectors = cached(path, 2, &owned, |missing| {
            made.extend(missing.iter().map(ToString::to_string));
            Ok(missing.iter().map(vector).collect())
        });
        assert_eq!(vectors.unwrap(), texts.iter().map(vector).collect::<Vec<_>>());
        made
    }

    #[test]
    fn a_text_is_embedded_once() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/vectors");
        assert_eq!(embedded(&path, &["a", "bb", "a"]), ["a", "bb"]);
        assert_eq!(embedded(&path, &["ccc", "bb"]), ["ccc"]);
        assert!(embedded(&path, &["bb", "a", "ccc"]).is_empty());
    }

    #[test]
    fn damage_anywhere_is_repaired() {
        let folder = tempfile::tempdir().unwrap();
        let (path, texts) = (folder.path().join("vectors"), ["a", "bb"]);
        embedded(&path, &texts);
        let whole = fs_err::read(&path).unwrap();
        for place in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[place] ^= 1;
            for damaged in [&flipped[..], &whole[..place]] {
                fs_err::write(&path, damaged).unwrap();
                assert!(!embedded(&path, &texts).is_empty());
                assert!(embedded(&path, &texts).is_empty());
            }
        }
    }
}
