//! The one way that files pass, whether they are hashed, packed, copied or unpacked.

use std::io::{self, Read, Write};

use super::check::Checker;
use super::header::{self, Stat};
use super::{Contents, FileRecord};
use crate::skill::{Manifest, RootFiles, Skill};
use crate::{Hashing, Result, Silent, error};

/// A file up to this size is written in one call.
const CHUNK: u64 = 128 << 10;

/// Where checked files go.
pub(super) trait Sink {
    /// Starts a file, after making the folders that it is the first to need.
    fn begin(&mut self, _path: &str, _stat: Stat, _new_folders: &[&str]) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, _path: &str, _bytes: &[u8]) -> Result<()> {
        Ok(())
    }

    fn end(&mut self, _stat: Stat) -> Result<()> {
        Ok(())
    }
}

pub(super) struct Discard;

impl Sink for Discard {}

/// Writes tar entries.
pub(super) struct Archive<W>(pub W);

impl<W: Write> Sink for Archive<W> {
    fn begin(&mut self, path: &str, stat: Stat, _: &[&str]) -> Result<()> {
        header::write(&mut self.0, path, stat)
    }

    fn write(&mut self, _: &str, bytes: &[u8]) -> Result<()> {
        Ok(self.0.write_all(bytes)?)
    }

    fn end(&mut self, stat: Stat) -> Result<()> {
        header::write_padding(&mut self.0, stat.size)
    }
}

#[derive(Default)]
pub(super) struct Intake {
    checker: Checker,
    files: Vec<FileRecord>,
    root: RootFiles,
    buffer: Vec<u8>,
}

impl Intake {
    /// Checks a file, then hashes `stat.size` bytes of `source` on their way to `sink`.
    pub fn take(&mut self, path: String, stat: Stat, source: &mut impl Read, sink: &mut impl Sink) -> Result<()> {
        self.checker.count(&path, stat.size)?;
        sink.begin(&path, stat, &self.checker.place(&path)?)?;
        let mut kept = self.root.slot(&path);
        let mut hashing = Hashing::new(io::sink());
        let mut left = stat.size;
        while left > 0 {
            let length = left.min(CHUNK) as usize;
            self.buffer.resize(length.max(self.buffer.len()), 0);
            let chunk = &mut self.buffer[..length];
            source.read_exact(chunk)?;
            hashing.write_all(chunk)?;
            sink.write(&path, chunk)?;
            if let Some(kept) = &mut kept {
                kept.append(chunk);
            }
            left -= length as u64;
        }
        self.files.push(FileRecord { path, size: stat.size, executable: stat.executable, digest: hashing.sum().0 });
        sink.end(stat)
    }

    pub fn finish(mut self) -> Result<Contents> {
        let manifest = Manifest::parse(&self.root, &Silent)?;
        let manifest = manifest.ok_or_else(|| error!(Invalid, "the package has no manifest at its root"))?;
        self.files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(Contents { files: self.files, manifest })
    }
}

/// Passes the files of a skill's folder to `sink`.
pub(super) fn feed(skill: &Skill, sink: &mut impl Sink) -> Result<Contents> {
    let mut intake = Intake::default();
    for file in &skill.files {
        let mut source = fs_err::File::open(&file.source)?.take(file.size + 1);
        let stat = Stat { size: file.size, executable: file.executable };
        let taken = intake.take(file.path.clone(), stat, &mut source, sink);
        let changed = match &taken {
            Ok(()) => io::copy(&mut source, &mut io::sink())? > 0,
            Err(_) => source.get_ref().metadata()?.len() != file.size,
        };
        if changed {
            return Err(error!(Io, "this file changed while it was read")
                .at(&file.source)
                .hint("run the command again"));
        }
        taken?;
    }
    intake.finish()
}
