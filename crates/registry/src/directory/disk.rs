//! The directory of a registry on this disk, for one command.
//!
//! Its summaries are kept in the cache as `directories/<hash of the registry's path>.json`, with the commit that they
//! describe, so that the next command reads only the logs that differ. A fault of that file is a miss.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use skillpkg_format::disk::{self, Durability};
use skillpkg_format::{Digest, Name, Result, error};
use skillpkg_quality::search::Document;

use super::{Dependent, Directory, Finder, Found, Position, QUICKLY_BUILT, Query, Similar, Summary};
use crate::store::Store;

const FORMAT: u32 = 1;
/// Fewer logs are quicker to read again than the file is to write.
const WORTH_SAVING: usize = 32;

#[derive(Serialize, Deserialize)]
struct Saved<S> {
    format: u32,
    position: Option<Position>,
    skills: Vec<S>,
}

pub(crate) struct DiskFinder {
    store: Store,
    file: PathBuf,
}

impl DiskFinder {
    pub fn new(store: Store, cache: &Path) -> Self {
        let key = Digest::of(store.path().as_os_str().as_bytes()).hex();
        Self { store, file: cache.join(format!("directories/{key}.json")) }
    }

    fn directory(&self) -> Result<Directory> {
        let mut directory = self.load().unwrap_or_default();
        if directory.catch_up(&self.store.snapshot()?, false)? >= WORTH_SAVING {
            self.save(&directory).ok();
        }
        Ok(directory)
    }

    fn load(&self) -> Option<Directory> {
        let saved = serde_json::from_slice::<Saved<Summary>>(&fs_err::read(&self.file).ok()?).ok();
        let saved = saved.filter(|saved| saved.format == FORMAT)?;
        let mut directory = Directory { position: saved.position, ..Directory::default() };
        directory.extend(saved.skills.into_iter().map(|summary| {
            let document = summary.document();
            (summary, document)
        }));
        Some(directory)
    }

    fn save(&self, directory: &Directory) -> Result<()> {
        let skills = directory.page(0, usize::MAX).collect();
        let saved = Saved { format: FORMAT, position: directory.position.clone(), skills };
        let json = serde_json::to_vec(&saved).map_err(|fault| error!(Io, "{fault}"))?;
        self.file.parent().map_or(Ok(()), fs_err::create_dir_all)?;
        disk::replace(&self.file, &json, Durability::Buffered)
    }
}

impl Finder for DiskFinder {
    fn search(&self, query: &Query) -> Result<Found> {
        self.directory()?.search(query)
    }

    fn similar(&self, documents: &[Document]) -> Result<Option<Vec<Vec<Similar>>>> {
        if self.store.snapshot()?.has_more_skills_than(QUICKLY_BUILT)? {
            return Ok(None);
        }
        self.directory()?.similar(documents)
    }

    fn dependents(&self, name: &Name) -> Result<Vec<Dependent>> {
        self.directory()?.dependents(name)
    }
}
