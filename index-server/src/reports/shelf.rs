//! Where stored reports lie: the registry's object store, else a folder.

use std::path::PathBuf;
use std::sync::Arc;

use skillpkg_format::disk::{self, Durability};
use skillpkg_format::{Result, error};
use skillpkg_registry::store::outside::Bucket;

pub const FOLDER: &str = "reports";

pub enum Shelf {
    Bucket(Arc<Bucket>),
    Folder(PathBuf),
    /// That of a replica with no `--data`, whose user has no home folder.
    Absent,
}

impl Shelf {
    pub fn names(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        match self {
            Self::Bucket(bucket) => {
                let keys = bucket.list(&key(""))?;
                names.extend(keys.iter().filter_map(|key| key.rsplit('/').next()).map(str::to_owned));
            }
            Self::Folder(folder) => {
                for entry in disk::if_found(fs_err::read_dir(folder))?.into_iter().flatten() {
                    names.extend(entry?.file_name().into_string());
                }
            }
            Self::Absent => {}
        }
        names.retain(|name| name.ends_with(".json"));
        Ok(names)
    }

    pub fn get(&self, name: &str) -> Result<Option<Vec<u8>>> {
        match self {
            Self::Bucket(bucket) => Ok(bucket.get(&key(name))?.map(Vec::from)),
            Self::Folder(folder) => disk::if_found(fs_err::read(folder.join(name))),
            Self::Absent => Ok(None),
        }
    }

    pub fn put(&self, name: &str, bytes: &[u8]) -> Result<()> {
        match self {
            Self::Bucket(bucket) => bucket.put(&key(name), bytes),
            Self::Folder(folder) => {
                fs_err::create_dir_all(folder)?;
                disk::replace(&folder.join(name), bytes, Durability::Flushed)?;
                // Its name must be on disk before the files that it replaces go, and so must that of a new folder.
                std::path::absolute(folder)?.ancestors().take(2).try_for_each(disk::flush_folder)
            }
            Self::Absent => Err(error!(Invalid, "this server has nowhere to keep reports")
                .hint("ask whoever runs it to start it with `--data DIR`")),
        }
    }

    pub fn delete(&self, name: &str) -> Result<()> {
        match self {
            Self::Bucket(bucket) => bucket.delete(&key(name)),
            Self::Folder(folder) => disk::if_found(fs_err::remove_file(folder.join(name))).map(drop),
            Self::Absent => Ok(()),
        }
    }
}

fn key(name: &str) -> String {
    format!("{FOLDER}/{name}")
}
