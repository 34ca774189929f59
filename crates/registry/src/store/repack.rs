//! Gathering loose objects and small packs into one pack.
//!
//! - A file is deleted only once each of its objects is flushed elsewhere. Reachability is never asked, so the objects
//!   of a write that has not landed yet are safe, and nobody has to wait.
//! - Large tarballs stay loose, or become so, because only those can be streamed.
//! - A pack is rewritten only when the smaller ones add up to half of it, so each object is copied a few times in all.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use git2::{ObjectType, Oid};
use skillpkg_format::disk::{flush_folder, if_found};
use skillpkg_format::{Result, error};

use super::{LARGE_BYTES, Store, objects};
use crate::git;

/// Ids are spread evenly over 256 folders, so 32 objects in 16 of them stand for about 500.
const SAMPLED_FOLDERS: u8 = 15;
const SAMPLED_LOOSE: usize = 32;
const MANY_PACKS: usize = 24;
/// No write takes this long.
const LEFT_BEHIND_AFTER: Duration = Duration::from_secs(24 * 3600);

impl Store {
    /// Repacks if it is due: a server in the background, a command before it ends. A failure only costs speed.
    pub(super) fn tidy(&self) {
        let store = self.clone();
        let work = move || drop(store.repack_if_due());
        if self.0.is_long_lived { drop(thread::Builder::new().spawn(work)) } else { work() }
    }

    fn repack_if_due(&self) -> Result<()> {
        let path = self.path();
        if small_loose(path, SAMPLED_FOLDERS)?.len() < SAMPLED_LOOSE && packs(path)?.len() < MANY_PACKS {
            return Ok(());
        }
        let lock = fs_err::OpenOptions::new().create(true).append(true).open(path.join("skillpkg-repacker"))?;
        if lock.file().try_lock().is_err() {
            return Ok(());
        }
        sweep(path)?;
        // Without git, stop before the long listing.
        git::run_locally(path, &["version"], &[])?;

        let (loose, mut packs) = (small_loose(path, u8::MAX)?, packs(path)?);
        let (mut smaller, mut merged) = (loose.iter().map(|(size, _)| size).sum::<u64>(), 0);
        for (index, (size, _)) in packs.iter().enumerate() {
            merged = if *size <= 2 * smaller { index + 1 } else { merged };
            smaller += size;
        }
        packs.truncate(merged);
        let mut ids: BTreeSet<_> = loose.iter().map(|&(_, id)| id).collect();
        for (_, pack) in &packs {
            ids.extend(self.loosen_tarballs_of(pack)?);
        }
        if ids.is_empty() && packs.is_empty() {
            // Another process has just done it.
            return Ok(());
        }
        let list: String = ids.iter().map(|id| format!("{id}\n")).collect();
        let folder = path.join("objects/pack");
        let base = folder.join("pack");
        let args = ["-c", "core.fsync=all", "pack-objects", "--quiet", "--threads=1", "--delta-base-offset"];
        let names = git::run_locally(path, &[&args[..], &[&base.to_string_lossy()]].concat(), list.as_bytes())?;
        let new: Vec<_> =
            String::from_utf8_lossy(&names).lines().map(|it| folder.join(format!("pack-{it}.pack"))).collect();
        // This tells git that the host has the blobs which these trees name.
        if packs.iter().any(|(_, pack)| pack.with_extension("promisor").exists()) {
            new.iter().try_for_each(|pack| fs_err::write(pack.with_extension("promisor"), ""))?;
        }
        flush_folder(&folder)?;

        let old = packs.iter().map(|(_, pack)| pack).filter(|pack| !new.contains(pack));
        let old = old.flat_map(|pack| ["idx", "pack", "rev", "bitmap", "promisor"].map(|it| pack.with_extension(it)));
        for file in old.chain(loose.iter().map(|&(_, id)| objects::loose_path(path, id))) {
            if_found(fs_err::remove_file(file))?;
        }
        self.close_handles();
        Ok(())
    }

    pub(super) fn loosen_packed_tarballs(&self) -> Result<()> {
        let mut large = packs(self.path())?.into_iter().filter(|&(size, _)| size > LARGE_BYTES);
        large.try_for_each(|(_, pack)| self.loosen_tarballs_of(&pack).map(drop))
    }

    /// Makes a loose copy of each large blob in `pack`, and returns its other objects.
    fn loosen_tarballs_of(&self, pack: &Path) -> Result<Vec<Oid>> {
        let listing = git::run_locally(self.path(), &["show-index"], &fs_err::read(pack.with_extension("idx"))?)?;
        let mut others = Vec::new();
        for line in String::from_utf8_lossy(&listing).lines() {
            let id = line.split(' ').nth(1).and_then(|id| id.parse().ok());
            let id = id.ok_or_else(|| error!(Io, "cannot read the index of this pack").at(pack))?;
            if !self.loosen_if_large(id)? {
                others.push(id);
            }
        }
        Ok(others)
    }

    /// Whether `id` is a large blob, which then has a loose copy.
    pub(super) fn loosen_if_large(&self, id: Oid) -> Result<bool> {
        let (size, kind) = self.read(|repository| repository.odb()?.read_header(id))?;
        let is_large = kind == ObjectType::Blob && size as u64 > LARGE_BYTES;
        if is_large && !objects::loose_path(self.path(), id).exists() {
            objects::loosen(self.path(), id, size as u64)?;
        }
        Ok(is_large)
    }
}

/// Deletes the temporary files of writers that were killed.
fn sweep(repository: &Path) -> Result<()> {
    for (_, path) in [files(&repository.join("objects"))?, files(&repository.join("objects/pack"))?].concat() {
        let is_temporary = path.file_name().is_some_and(|it| it.to_string_lossy().starts_with(objects::TEMPORARY));
        let age = || fs_err::metadata(&path).ok()?.modified().ok()?.elapsed().ok();
        if is_temporary && age() > Some(LEFT_BEHIND_AFTER) {
            fs_err::remove_file(&path).or_else(|_| fs_err::remove_dir_all(&path)).ok();
        }
    }
    Ok(())
}

/// The files of `folder` with their sizes, smallest first.
fn files(folder: &Path) -> Result<Vec<(u64, PathBuf)>> {
    let entries = if_found(fs_err::read_dir(folder))?.into_iter().flatten().flatten();
    let mut files: Vec<_> = entries.filter_map(|entry| Some((entry.metadata().ok()?.len(), entry.path()))).collect();
    files.sort();
    Ok(files)
}

/// The size on disk and id of each small loose object in the folders up to `last`.
fn small_loose(repository: &Path, last: u8) -> Result<Vec<(u64, Oid)>> {
    let mut found = Vec::new();
    for folder in (0..=last).map(|it| format!("{it:02x}")) {
        let small = files(&repository.join("objects").join(&folder))?.into_iter().filter(|it| it.0 <= LARGE_BYTES);
        found.extend(small.filter_map(|(size, path)| {
            let rest = path.file_name()?.to_str().filter(|rest| rest.len() == 38)?;
            Some((size, format!("{folder}{rest}").parse::<Oid>().ok()?))
        }));
    }
    Ok(found)
}

/// The finished packs, smallest first, except those that git's own upkeep has a claim on.
fn packs(repository: &Path) -> Result<Vec<(u64, PathBuf)>> {
    let folder = repository.join("objects/pack");
    let mut packs = if folder.join("multi-pack-index").exists() { Vec::new() } else { files(&folder)? };
    packs.retain(|(_, path)| {
        let has = |extension| path.with_extension(extension).exists();
        let is_pack =
            path.file_name().and_then(|it| it.to_str()?.strip_prefix("pack-")?.strip_suffix(".pack")).is_some();
        is_pack && has("idx") && !has("keep") && !has("mtimes")
    });
    Ok(packs)
}
