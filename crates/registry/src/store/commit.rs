//! Turning a reviewed submission into one commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use git2::{ObjectType, Oid};
use jiff::Timestamp;
use skillpkg_format::Result;
use skillpkg_format::log::package_path;

use super::objects::{self, Object};
use super::push::Pushes;
use super::tree::Tree;
use super::{LARGE_BYTES, Review, Snapshot, Store, branch};
use crate::remote::Submission;

impl Store {
    /// Checks the tarballs of `submission` against the `review` of its lines, and stores it durably as one commit.
    pub fn accept(&self, review: Review, submission: &Submission) -> Result<()> {
        // A purge that overtook this write may have deleted an object before the write stored it again.
        self.land(review, submission).inspect_err(|_| drop(self.delete_purged(submission.packages.keys())))?;
        self.tidy();
        self.finish_purges(submission)
    }

    fn land(&self, mut review: Review, submission: &Submission) -> Result<()> {
        if review.has_landed() {
            // Whoever wrote it may have died before flushing.
            return branch::flush(self.path());
        }
        let mut tarballs = review.check_tarballs(&submission.packages)?;
        if self.keep_outside(submission)? {
            tarballs.clear();
        }
        let (large, small): (Vec<_>, Vec<_>) = tarballs.values().partition(|tarball| tarball.size > LARGE_BYTES);
        match self.promisor() {
            Some(_) => large.iter().try_for_each(|tarball| objects::store_for_push(self.path(), tarball))?,
            None => objects::store_loose(self.path(), &large)?,
        }
        let mut pushes = Pushes::start();
        while !review.logs.is_empty() {
            let turn = self.take_turn()?;
            let tip = self.snapshot()?;
            if !review.holds_at(&tip)? {
                drop(turn);
                review = self.review(submission)?;
                continue;
            }
            let logs = review.logs.iter().map(|(path, log)| (path.clone(), log.id));
            let logs = logs.chain(review.removed.iter().map(|path| (path.clone(), Oid::ZERO_SHA1)));
            let files = tarballs.iter().map(|(digest, tarball)| (package_path(digest), tarball.id)).chain(logs);
            let mut objects: Vec<_> = small.iter().copied().chain(review.logs.values()).cloned().collect();
            let commit = build(Some(&tip), &files.collect(), &review.message, &mut objects)?;
            objects::store(self.path(), &objects)?;
            if self.advance(turn, tip.commit, commit, &mut pushes)? {
                return Ok(());
            }
        }
        branch::flush(self.path())
    }
}

/// Adds to `objects` the trees and the commit that put `files` on top of `parent`, and returns the commit's id.
/// A file whose id is zero is removed.
pub(super) fn build(
    parent: Option<&Snapshot>,
    files: &BTreeMap<String, Oid>,
    message: &str,
    objects: &mut Vec<Object>,
) -> Result<Oid> {
    let root = parent.map(|parent| Tree::clone(&parent.root)).unwrap_or_default();
    let files = files.iter().map(|(path, &id)| (path.as_str(), id)).collect();
    let tree = edit(parent.map(|parent| &parent.store), root, files, objects)?;
    let parent = parent.map(|parent| format!("parent {}\n", parent.commit)).unwrap_or_default();
    // The signed lines say who acted, so the commit claims nothing.
    let who = format!("skillpkg <skillpkg@localhost> {} +0000", Timestamp::now().as_second());
    let text = format!("tree {tree}\n{parent}author {who}\ncommitter {who}\n\n{message}\n");
    add(ObjectType::Commit, text.into(), objects)
}

fn edit(store: Option<&Store>, mut tree: Tree, files: Vec<(&str, Oid)>, objects: &mut Vec<Object>) -> Result<Oid> {
    let mut folders = BTreeMap::<_, Vec<_>>::new();
    for (path, id) in files {
        match path.split_once('/') {
            Some((folder, below)) => folders.entry(folder).or_default().push((below, id)),
            None if id.is_zero() => tree.remove(path),
            None => tree.set_file(path, id),
        }
    }
    for (name, files) in folders {
        let folder = match store.zip(tree.folder(name.as_bytes())) {
            Some((store, id)) => Tree::clone(&*store.tree(id)?),
            None => Tree::default(),
        };
        tree.set_folder(name, edit(store, folder, files, objects)?);
    }
    let id = add(ObjectType::Tree, tree.to_bytes(), objects)?;
    if let Some(store) = store {
        // The next reader wants just these.
        store.0.caches.trees.insert(id, Arc::new(tree));
    }
    Ok(id)
}

pub(super) fn add(kind: ObjectType, content: Vec<u8>, objects: &mut Vec<Object>) -> Result<Oid> {
    let object = Object::new(kind, content)?;
    let id = object.id;
    objects.push(object);
    Ok(id)
}
