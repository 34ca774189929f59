//! Which files belong to a skill.

use std::fs::Metadata;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::ignores::{self, Ignores};
use super::tree::{INSTALLED, Place, Tree, dangling};
use super::{Manifest, SourceFile, root, secrets};
use crate::tarball::MAX_PATH_DEPTH;
use crate::tarball::check::{Checker, LEAVE_OUT, MAX_FOLDERS, too_many_folders};
use crate::{Error, Observer, Result, error};

pub(super) struct Selection<'a> {
    /// Sorted by path, once the walk is over.
    pub files: Vec<SourceFile>,
    pub faults: Vec<Error>,
    tree: &'a Tree,
    observer: &'a dyn Observer,
    checker: Checker,
    /// The real paths of the folders being walked.
    open: Vec<PathBuf>,
    folders: usize,
}

/// A linked folder as it is seen from the link's side, where other ignore rules hold.
type View = (PathBuf, Ignores);

pub(super) fn find<'a>(sorted: &'a [SourceFile], path: &str) -> Option<&'a SourceFile> {
    sorted.binary_search_by(|file| file.path.as_str().cmp(path)).ok().map(|at| &sorted[at])
}

impl<'a> Selection<'a> {
    /// Fails only when a limit is passed or a folder cannot be read; faults of single files are collected.
    pub fn of(place: &Place, tree: &'a Tree, observer: &'a dyn Observer) -> Result<Self> {
        let (files, faults, open) = Default::default();
        let mut selection = Self { files, faults, tree, observer, checker: Checker::default(), open, folders: 0 };
        selection
            .walk(place, "", &[])
            .map_err(|fault| if fault.path.is_none() { fault.at(&place.shown) } else { fault })?;
        selection.files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(selection)
    }

    fn walk(&mut self, place: &Place, prefix: &str, views: &[View]) -> Result<()> {
        // Links can multiply folders without adding a file.
        if self.folders > MAX_FOLDERS {
            return Err(too_many_folders());
        }
        self.folders += 1;
        if self.open.len() > MAX_PATH_DEPTH {
            return Err(error!(Invalid, "this folder is more than {MAX_PATH_DEPTH} deep")
                .at(&place.shown)
                .hint(LEAVE_OUT));
        }
        let listing = place.list()?;
        self.open.push(place.real.clone());
        for (name, kind) in &listing.entries {
            let mut child = place.child(name, &listing);
            let mut views: Vec<View> = views.iter().map(|(path, rules)| (path.join(name), rules.clone())).collect();
            let is_folder = kind.is_dir() || (kind.is_symlink() && child.real.is_dir());
            if listing.ignores.excluding(&child.real, is_folder).is_some()
                || views.iter().any(|(path, rules)| rules.excluding(path, is_folder).is_some())
            {
                continue;
            }
            let Some(name) = name.to_str() else {
                self.faults.push(error!(Invalid, "this name is not UTF-8").at(child.shown).hint("rename it"));
                continue;
            };
            if kind.is_symlink() {
                let Some(target) = self.follow(&child) else { continue };
                views.push((std::mem::replace(&mut child.real, target), listing.ignores.clone()));
                if is_folder {
                    child.ignores = child.ignores.restart_at(&child.real)?;
                }
            }
            if is_folder {
                self.walk(&child, &format!("{prefix}{name}/"), &views)?;
                continue;
            }
            let source = if kind.is_symlink() { child.real } else { child.shown.clone() };
            let metadata = fs_err::metadata(&source)?;
            if metadata.is_file() {
                let file = self.count(format!("{prefix}{name}"), source, &metadata)?;
                self.files.push(file);
            } else {
                self.observer.warn(error!(Invalid, "this is not a regular file, so it is left out").at(child.shown));
            }
        }
        self.open.pop();
        Ok(())
    }

    fn count(&mut self, path: String, source: PathBuf, metadata: &Metadata) -> Result<SourceFile> {
        self.checker.count(&path, metadata.len())?;
        Ok(SourceFile { path, source, size: metadata.len(), executable: metadata.permissions().mode() & 0o100 != 0 })
    }

    /// The target of a link, if it is to be packed.
    fn follow(&mut self, link: &Place) -> Option<PathBuf> {
        let Ok(target) = fs_err::canonicalize(&link.real) else {
            self.observer.warn(dangling(&link.shown));
            return None;
        };
        if let Err(fault) = self.tree.check(&target) {
            self.faults.push(fault.context("cannot follow this link").at(&link.shown));
            return None;
        }
        if self.open.iter().any(|folder| folder.starts_with(&target)) {
            self.observer
                .warn(error!(Invalid, "this link leads to a folder that holds it, so it is left out").at(&link.shown));
            return None;
        }
        let is_installed = self.tree.relative(&target)?.iter().any(|part| part == INSTALLED);
        (!is_installed).then_some(target)
    }

    /// Checks the manifest's `$ref`s, and adds the files outside the folder that they reach.
    pub fn add_schemas(&mut self, manifest: &Manifest, place: &Place) {
        let interface = manifest.interface_from(|schema| {
            let path = schema.packed_path();
            if let Some(file) = find(&self.files, &path) {
                return root::read_capped(&file.source).map(Some);
            }
            let source = if schema.is_shared() { schema.in_source(&place.real, self.tree)? } else { None };
            let Some(source) = source else { return Ok(None) };
            let file = self.count(path, source.clone(), &fs_err::metadata(&source)?)?;
            self.files.insert(self.files.partition_point(|other| other.path < file.path), file);
            root::read_capped(&source).map(Some)
        });
        if let Err(fault) = interface {
            self.faults.push(fault.at(place.shown.join(manifest.data_file.as_deref().unwrap_or_default())));
        }
    }

    /// The files, and every fault with those of paths and secrets added.
    pub fn check(mut self, place: &Place) -> (Vec<SourceFile>, Vec<Error>) {
        let folder = &place.shown;
        for file in &self.files {
            self.faults.extend(self.checker.place(&file.path).err().map(|fault| fault.at(folder)));
            if !place.ignores.is_of_commit() {
                let shown = folder.join(&file.path);
                self.faults.extend(secrets::check(file, &shown).and_then(|()| ignores::check_name(&shown)).err());
            }
        }
        (self.files, self.faults)
    }
}
