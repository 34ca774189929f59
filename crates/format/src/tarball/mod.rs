//! A skill's tarball: one gzip member that holds one tar archive, with nothing after either.
//!
//! - Entries are regular files, and a manifest is among those at the root.
//! - A path is relative UTF-8 with `/` between its parts. No part is empty, `.`, `..`, `.git` or `__pycache__`, or has
//!   a backslash or a control character. No two paths, or their folders, differ only in case or Unicode form.
//! - Headers are ustar. A path past 100 bytes uses the prefix field if it can, and else a GNU long name.
//! - Packing sorts by path and writes mode 0644 or 0755 with time and owner zero, so equal files give equal bytes.
//! - Reading refuses what tar readers disagree on: pax headers, binary numbers, two names for a file, and data in
//!   padding.
//!
//! Packing, copying, inspecting and unpacking all pass their files through one check of paths and limits.

pub(crate) mod check;
mod folder;
mod header;
mod intake;
mod pack;
#[cfg(test)]
mod tests;
mod unpack;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

pub use self::check::{
    MAX_DESCRIPTION_CHARS, MAX_FILE_NAME_BYTES, MAX_FILES, MAX_FRONT_MATTER_BYTES, MAX_MANIFEST_BYTES,
    MAX_PACKED_BYTES, MAX_PATH_BYTES, MAX_PATH_DEPTH, MAX_UNPACKED_BYTES, check_path,
};
pub use self::pack::{Packed, pack};
pub use self::unpack::{describe, has_long_names, inspect, instructions, unpack, unpack_into};
use crate::lock::PythonNeeds;
use crate::log::Release;
use crate::skill::Manifest;
use crate::{Digest, Name, Result, error};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileRecord {
    pub path: String,
    pub size: u64,
    pub executable: bool,
    pub digest: Digest,
}

/// What a tarball holds.
#[derive(Clone, Debug)]
pub struct Contents {
    /// Sorted by path.
    pub files: Vec<FileRecord>,
    pub manifest: Manifest,
}

impl Contents {
    pub fn hash(&self) -> Digest {
        files_hash(&self.files)
    }

    /// Refuses contents that are not what the signed `release` of `name` says.
    pub fn check_release(&self, name: &Name, release: &Release) -> Result<()> {
        let manifest = &self.manifest;
        let difference = if self.hash() != release.files {
            "other files".into()
        } else if manifest.name.as_ref().filter(|own| *own != name) != release.renamed_from.as_ref() {
            manifest.name.as_ref().map_or("no name".into(), |own| format!("the name `{own}`"))
        } else if let Some(version) = manifest.version.as_ref().filter(|version| **version != release.version) {
            format!("the version `{version}`")
        } else if manifest.kind != release.kind {
            format!("the kind `{}`", manifest.kind)
        } else if manifest.dependencies != release.dependencies {
            "other dependencies".into()
        } else if PythonNeeds::of(manifest) != release.python {
            "other Python requirements".into()
        } else if manifest.description != release.description {
            "another description".into()
        } else if manifest.keywords != release.keywords || manifest.tags != release.tags {
            "other keywords or tags".into()
        } else {
            return Ok(());
        };
        let version = &release.version;
        Err(error!(Untrusted, "the tarball of `{name}@{version}` does not match its signed entry: it has {difference}")
            .hint("tell the skill's owners; `skillpkg registry verify` checks the whole registry"))
    }
}

/// One hash for a set of files, in whatever order they come and however they were compressed.
///
/// It is SHA-256 over `skillpkg files v1` and a NUL, then for each file in path order its path, a NUL, `x` if it is
/// executable or else `-`, and the 32 bytes of its digest.
pub fn files_hash(files: &[FileRecord]) -> Digest {
    let mut sorted: Vec<_> = files.iter().collect();
    sorted.sort_by_key(|file| &file.path);
    let mut hasher = Sha256::new_with_prefix(b"skillpkg files v1\0");
    for file in sorted {
        hasher.update(&file.path);
        hasher.update(if file.executable { b"\0x" } else { b"\0-" });
        hasher.update(file.digest.0);
    }
    Digest(hasher.finalize().into())
}

/// Whether a file or folder of this name is something that tools leave behind, and never part of a skill.
pub fn is_litter(file_name: &str) -> bool {
    matches!(file_name, ".git" | ".DS_Store" | "__pycache__" | "node_modules" | ".venv") || file_name.ends_with(".pyc")
}
