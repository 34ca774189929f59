//! The files at a skill's root that describe it, held in memory so that folders and tarballs share one parser.

use std::borrow::Cow;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::tarball::MAX_MANIFEST_BYTES;
use crate::{Error, Result, error, text};

pub(super) const SKILL_MD: &str = "SKILL.md";
/// Other tools use this name too.
pub(super) const MANIFEST_JSON: &str = "manifest.json";
/// In order of preference.
pub(super) const DATA_MANIFESTS: [&str; 3] = ["skill.json", "skill.toml", MANIFEST_JSON];
pub(super) const REQUIREMENTS: &str = "requirements.txt";

/// Whether a file of this name can make its folder a skill.
pub fn is_manifest_name(file_name: &str) -> bool {
    [SKILL_MD].iter().chain(&DATA_MANIFESTS).any(|name| name.eq_ignore_ascii_case(file_name))
}

#[derive(Default)]
pub(crate) struct RootFiles(Vec<RootFile>);

pub(crate) struct RootFile {
    pub name: String,
    /// For messages.
    pub path: PathBuf,
    /// Stops soon after the limit.
    pub bytes: Vec<u8>,
}

impl RootFiles {
    pub fn wants(path: &str) -> bool {
        is_manifest_name(path) || path.eq_ignore_ascii_case(REQUIREMENTS)
    }

    /// Reads those that matter of a folder's files, given as their paths in the skill and on disk.
    pub(super) fn read<'a>(folder: &Path, files: impl Iterator<Item = (&'a String, &'a PathBuf)>) -> Result<Self> {
        let read = |(name, source): (&String, &PathBuf)| {
            Ok(RootFile { name: name.clone(), path: folder.join(name), bytes: read_capped(source)? })
        };
        files.filter(|(name, _)| Self::wants(name)).map(read).collect::<Result<_>>().map(Self)
    }

    /// Where to put the bytes of the file at `path`, if it matters.
    pub fn slot(&mut self, path: &str) -> Option<&mut RootFile> {
        Self::wants(path).then(|| self.0.push_mut(RootFile { name: path.into(), path: path.into(), bytes: Vec::new() }))
    }

    pub(super) fn get(&self, name: &str) -> Option<&RootFile> {
        self.0.iter().filter(|file| file.name.eq_ignore_ascii_case(name)).min_by_key(|file| &file.name)
    }
}

impl RootFile {
    pub fn append(&mut self, bytes: &[u8]) {
        if self.bytes.len() <= MAX_MANIFEST_BYTES {
            self.bytes.extend_from_slice(bytes);
        }
    }

    pub(super) fn text(&self) -> Result<Cow<'_, str>> {
        decode(&self.bytes, &self.path)
    }
}

/// The text of a manifest or schema, with a line feed at the end of each line.
pub(super) fn decode<'a>(bytes: &'a [u8], path: &Path) -> Result<Cow<'a, str>> {
    check_size(bytes, path)?;
    let text = text::decode(bytes, path)?;
    if text.bytes().take(2).any(|byte| byte == 0) {
        return Err(wide_text(path));
    }
    if text.contains('\r') || text.starts_with('\u{feff}') {
        return Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n").into());
    }
    Ok(text)
}

/// UTF-32, and UTF-16 with no mark, pass for UTF-8 that has NULs.
pub(super) fn wide_text(path: &Path) -> Error {
    error!(Invalid, "this is not UTF-8 text").at(path).on_line(1).hint("save the file as UTF-8")
}

pub(super) fn check_size(bytes: &[u8], path: &Path) -> Result<()> {
    if bytes.len() > MAX_MANIFEST_BYTES {
        return Err(error!(Invalid, "this file is larger than {} MiB", MAX_MANIFEST_BYTES >> 20)
            .at(path)
            .hint("move most of it into other files of the skill"));
    }
    Ok(())
}

/// Reads no more of a file than it takes to see that it is past the limit.
pub(super) fn read_capped(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(16 << 10);
    fs_err::File::open(path)?.take(MAX_MANIFEST_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
