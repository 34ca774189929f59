//! The one check of limits and paths, for packing, the server and unpacking.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;

use super::header;
use crate::{Error, Result, bail, error};

pub const MAX_FILES: usize = 10_000;
/// A few bytes of paths can ask for many folders, each of which takes a block of the disk.
pub const MAX_FOLDERS: usize = 2 * MAX_FILES;
/// Of the files with their tar headers.
pub const MAX_UNPACKED_BYTES: u64 = 256 << 20;
pub const MAX_PACKED_BYTES: u64 = 100 << 20;
pub const MAX_PATH_BYTES: usize = 1024;
pub const MAX_PATH_DEPTH: usize = 32;
/// Of one part of a path: file systems allow no more.
pub const MAX_FILE_NAME_BYTES: usize = 255;
pub const MAX_MANIFEST_BYTES: usize = 1 << 20;
pub const MAX_FRONT_MATTER_BYTES: usize = 64 << 10;
pub const MAX_DESCRIPTION_CHARS: usize = 8192;

pub(crate) const LEAVE_OUT: &str = "list what the skill does not need in `.skillignore`";

/// Takes a skill's files one by one, and refuses those that do not fit with the ones before.
#[derive(Default)]
pub(crate) struct Checker {
    /// Each file and folder, by its parent's number and its folded name.
    nodes: HashMap<(usize, String), Node>,
    files: usize,
    folders: usize,
    bytes: u64,
}

struct Node {
    number: usize,
    spelling: Box<str>,
    is_file: bool,
}

impl Checker {
    /// Counts one more file. After a failure there is no point in going on.
    pub fn count(&mut self, path: &str, size: u64) -> Result<()> {
        self.files += 1;
        self.bytes = self.bytes.saturating_add(header::stored_size(path, size));
        if self.files > MAX_FILES {
            return Err(error!(Invalid, "the skill has more than {MAX_FILES} files").hint(LEAVE_OUT));
        }
        if self.bytes > MAX_UNPACKED_BYTES {
            let limit = MAX_UNPACKED_BYTES >> 20;
            return Err(error!(Invalid, "`{path}` takes the skill past {limit} MiB unpacked").hint(LEAVE_OUT));
        }
        Ok(())
    }

    /// Checks `path`, and returns the folders that it is the first to need, outermost first.
    pub fn place<'a>(&mut self, path: &'a str) -> Result<Vec<&'a str>> {
        check_path(path)?;
        let mut new_folders = Vec::new();
        let (mut parent, mut start) = (0, 0);
        for part in path.split('/') {
            let end = start + part.len();
            let (so_far, is_file) = (&path[..end], end == path.len());
            let folded = fold(part);
            if matches!(folded.as_str(), ".git" | "" | "." | "..") {
                bail!(Invalid, "the path `{}` has a part that is read as `{folded}`", path.escape_debug());
            }
            if folded == "__pycache__" {
                bail!(Invalid, "`{so_far}` could hold code that Python runs in place of the skill's source");
            }
            let number = self.nodes.len() + 1;
            parent = match self.nodes.entry((parent, folded)) {
                Entry::Vacant(slot) => {
                    new_folders.extend((!is_file).then_some(so_far));
                    slot.insert(Node { number, spelling: part.into(), is_file }).number
                }
                Entry::Occupied(slot) => match slot.get() {
                    node if *node.spelling != *part => {
                        let other = format!("{}{}", &path[..start], node.spelling);
                        return Err(error!(
                            Invalid,
                            "`{other}` and `{so_far}` collide where file names ignore case or Unicode form"
                        )
                        .hint("rename one of them"));
                    }
                    node if node.is_file != is_file => bail!(Invalid, "`{so_far}` is both a file and a folder"),
                    _ if is_file => bail!(Invalid, "`{path}` appears twice"),
                    node => node.number,
                },
            };
            start = end + 1;
        }
        self.folders += new_folders.len();
        if self.folders > MAX_FOLDERS {
            return Err(too_many_folders());
        }
        Ok(new_folders)
    }
}

pub(crate) fn too_many_folders() -> Error {
    error!(Invalid, "the skill has more than {MAX_FOLDERS} folders").hint(LEAVE_OUT)
}

pub(crate) fn too_large_packed() -> Error {
    error!(Invalid, "the tarball is larger than {} MiB", MAX_PACKED_BYTES >> 20).hint(LEAVE_OUT)
}

/// Refuses a path that could not name a file inside a skill on every system.
pub fn check_path(path: &str) -> Result<()> {
    let fault = if path.len() > MAX_PATH_BYTES {
        format!("is longer than {MAX_PATH_BYTES} bytes")
    } else if path.starts_with('/') || path.split('/').any(|part| part == "..") {
        "leads outside the skill".into()
    } else if path.split('/').any(|part| matches!(part, "" | ".")) {
        "has an empty or `.` part".into()
    } else if path.split('/').count() > MAX_PATH_DEPTH {
        format!("is more than {MAX_PATH_DEPTH} deep")
    } else if path.split('/').any(|part| part.len() > MAX_FILE_NAME_BYTES) {
        format!("has a part longer than {MAX_FILE_NAME_BYTES} bytes")
    } else if path.contains(|character: char| character.is_control() || character == '\\') {
        "has a backslash or a control character".into()
    } else {
        return Ok(());
    };
    bail!(Invalid, "the path `{}` {fault}", path.escape_debug())
}

/// The one spelling of all the names that some file system takes for `name`.
fn fold(name: &str) -> String {
    if name.is_ascii() {
        return name.to_ascii_lowercase();
    }
    // HFS+ passes over these when it compares names.
    let invisible = |character: &char| matches!(character, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
    name.chars().filter(|character| !invisible(character)).nfd().default_case_fold().nfd().collect()
}
