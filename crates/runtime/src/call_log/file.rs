//! A call log on disk, which any number of processes share.
//!
//! - A writer holds the lock of the newest file while it appends, rotates or makes the key.
//! - `FILE.key` is the key's format, `1`, a space, and the key in hexadecimal. Only its owner may read it.
//! - No link is followed: not the file, not the key, and no folder from `.skillpkg` down.

use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use fs_err::os::unix::fs::{FileExt, OpenOptionsExt};
use fs_err::{File, OpenOptions};
use memchr::memmem::Finder;
use skillpkg_format::call::CallRecord;
use skillpkg_format::disk::if_found;
use skillpkg_format::installed::Layout;
use skillpkg_format::key::random_bytes;
use skillpkg_format::{Result, error};
use skillpkg_quality::health::{ROTATED_FILES, rotated};

use super::arguments::Key;

/// With the rotated files, room for over two million calls.
const LARGEST_FILE: u64 = 64 << 20;
/// A trace is taken to have begun after a stretch of this many bytes, about 20,000 calls, with none of its own.
const LONGEST_SILENCE: u64 = 4 << 20;
const BLOCK: u64 = 64 << 10;
const KEY_PREFIX: &str = "1 ";

#[derive(Clone)]
pub struct LogFile {
    path: PathBuf,
    largest: u64,
}

impl LogFile {
    pub fn new(path: &Path) -> Result<Self> {
        Ok(Self { path: std::path::absolute(path)?, largest: LARGEST_FILE })
    }

    #[cfg(test)]
    pub fn rotating_at(self, largest: u64) -> Self {
        Self { largest, ..self }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// The key, which is made if there is none. This also proves that the log can be written.
    pub fn key(&self) -> Result<Key> {
        let (_turn, path) = (self.lock()?, self.path.with_added_extension("key"));
        if let Some(key) = read_key(&path) {
            return Ok(key);
        }
        let (key, mut file) = (random_bytes(), tempfile::NamedTempFile::new_in(self.folder())?);
        writeln!(file, "{KEY_PREFIX}{}", const_hex::encode(key))?;
        file.persist(&path).map_err(|fault| error!(Io, "cannot write this file: {fault}").at(&path))?;
        Ok(key)
    }

    pub fn append(&self, lines: &[u8]) -> Result<()> {
        let (mut turn, mut size) = self.lock()?;
        while size > 0 && size + lines.len() as u64 > self.largest {
            for age in (0..ROTATED_FILES).rev() {
                if_found(fs_err::rename(rotated(&self.path, age), rotated(&self.path, age + 1)))?;
            }
            (turn, size) = self.lock()?;
        }
        // A writer that was killed, or ran out of space, may have left half a line.
        let (file, mut last) = (&mut turn.0, [b'\n']);
        file.read_at(&mut last, size.saturating_sub(1))?;
        if last != [b'\n'] {
            file.write_all(b"\n")?;
        }
        // A batch that does not fit is counted as lost, so no part of it may stay.
        Ok(file.write_all(lines).inspect_err(|_| drop(file.set_len(size)))?)
    }

    /// The newest file, locked, and its size.
    fn lock(&self) -> Result<(Turn, u64)> {
        loop {
            let turn = Turn::take(self.open()?)?;
            let (held, named) = (turn.0.metadata()?, if_found(fs_err::symlink_metadata(&self.path))?);
            // Otherwise the writer before rotated it.
            if named.is_some_and(|named| named.ino() == held.ino()) {
                return Ok((turn, held.len()));
            }
        }
    }

    fn open(&self) -> Result<File> {
        let in_project = self.path.ancestors().position(|it| it.ends_with(Layout::FOLDER)).unwrap_or(0);
        let refusal = |path: &Path, what: &str| {
            let hint = "delete it, name another file with `--call-log`, or log to standard error with `--call-log -`";
            Err(error!(Invalid, "this is {what}, so no calls are logged through it").at(path).hint(hint))
        };
        if let Some(link) = self.path.ancestors().take(in_project + 1).find(|it| it.is_symlink()) {
            return refusal(link, "a link");
        }
        if !self.folder().is_dir() {
            fs_err::create_dir_all(self.folder())?;
        }
        let file = plain_file().append(true).create(true).open(&self.path)?;
        if file.metadata()?.is_file() { Ok(file) } else { refusal(&self.path, "not a regular file") }
    }

    /// Oldest first. It reads from the end, and parses only the lines that name the trace.
    pub fn calls_in_trace(&self, id: &str) -> Result<Vec<CallRecord>> {
        let needle = format!(r#""trace":{}"#, serde_json::Value::from(id));
        let (finder, mut calls, mut silence) = (Finder::new(&needle), Vec::new(), 0);
        let (mut buffer, mut inodes) = (vec![0; BLOCK as usize], Vec::new());
        for age in 0..=ROTATED_FILES {
            let Some(file) = if_found(plain_file().open(rotated(&self.path, age)))? else { continue };
            let metadata = file.metadata()?;
            // A rotation meanwhile brings a file round again.
            let mut end = if inodes.contains(&metadata.ino()) { 0 } else { metadata.len() };
            inodes.push(metadata.ino());
            while end > 0 && silence < LONGEST_SILENCE {
                let lines = lines_before(&file, end, &mut buffer)?;
                let earlier = calls.len();
                let in_block = finder.find_iter(lines).map(|at| line_around(lines, at));
                calls.extend(in_block.filter_map(|line| serde_json::from_slice::<CallRecord>(line).ok()));
                calls[earlier..].reverse();
                silence = if calls.len() > earlier { 0 } else { silence + lines.len() as u64 };
                end -= lines.len() as u64;
            }
        }
        calls.reverse();
        Ok(calls)
    }
}

/// Unlocks its file. Closing would not, if a worker was forked meanwhile and shares it.
pub struct Turn(File);

impl Turn {
    pub fn take(file: File) -> io::Result<Self> {
        file.lock()?;
        Ok(Self(file))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// Follows no link, and does not wait for the other end of a pipe.
fn plain_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    options
}

/// A key that others can read, such as one that came with a clone, is no key.
fn read_key(path: &Path) -> Option<Key> {
    let file = plain_file().open(path).ok()?;
    file.metadata().ok().filter(|it| it.mode() & 0o077 == 0)?;
    let text = io::read_to_string(file.take(128)).ok()?;
    const_hex::decode_to_array(text.strip_prefix(KEY_PREFIX)?.trim_end()).ok()
}

/// As many whole lines before the offset `end` as fit in `buffer`; of a longer line, its last part.
fn lines_before<'a>(file: &File, end: u64, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
    let start = end.saturating_sub(buffer.len() as u64);
    let block = &mut buffer[..(end - start) as usize];
    file.read_exact_at(block, start)?;
    let first_break = memchr::memchr(b'\n', &block[..block.len() - 1]).filter(|_| start > 0);
    Ok(&block[first_break.map_or(0, |at| at + 1)..])
}

fn line_around(lines: &[u8], at: usize) -> &[u8] {
    let start = memchr::memrchr(b'\n', &lines[..at]).map_or(0, |it| it + 1);
    &lines[start..memchr::memchr(b'\n', &lines[at..]).map_or(lines.len(), |it| at + it)]
}
