//! Published releases, read without installing them.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::OnceLock;

use serde::Serialize;
use skillpkg_format::interface::{self, Change};
use skillpkg_format::log::Release;
use skillpkg_format::skill::{Interface, Manifest};
use skillpkg_format::{Name, Observer, Requirement, Result, error, tarball};
use skillpkg_registry::client::{Client, Scope, Wanted};

use crate::deploy;
use crate::review::{FileChange, compare_folders};

/// What `read` makes of each release's tarball.
fn download<T: Send + Sync>(
    client: &mut Client,
    releases: &[(&Name, &Release)],
    observer: &dyn Observer,
    read: impl Fn(usize, &mut dyn Read) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let wanted: Vec<_> = releases.iter().map(|&(name, it)| Wanted { name: name.clone(), digest: it.digest }).collect();
    let results: Vec<_> = releases.iter().map(|_| OnceLock::new()).collect();
    client.download(
        &[],
        &wanted,
        &|index, tarball| read(index, tarball).map(|it| drop(results[index].set(it))),
        observer,
    )?;
    Ok(results.into_iter().map(|it| it.into_inner().expect("a download delivers every tarball")).collect())
}

/// The manifest and interface of each release.
pub fn describe(
    client: &mut Client,
    releases: &[(&Name, &Release)],
    observer: &dyn Observer,
) -> Result<Vec<(Manifest, Interface)>> {
    download(client, releases, observer, |index, tarball| {
        let ((name, release), (contents, interface)) = (releases[index], tarball::describe(tarball)?);
        contents.check_release(name, release)?;
        Ok((contents.manifest, interface))
    })
}

#[derive(Serialize)]
pub struct ReleaseDiff {
    pub from: String,
    pub to: String,
    pub interface: Vec<Change>,
    pub files: Vec<FileChange>,
}

/// How the newest release that `sides[1]` matches differs from the newest that `sides[0]` matches.
pub fn diff_releases(client: &mut Client, sides: [&Requirement; 2], observer: &dyn Observer) -> Result<ReleaseDiff> {
    client.sync(&sides.map(|side| side.name.clone()), Scope::Named, observer)?;
    let [old, new] = sides.map(|side| {
        let (log, range) =
            (client.skill(&side.name).ok_or_else(|| client.unknown_skill(&side.name))?, side.range_or_any());
        let found =
            log.releases().iter().filter(|it| range.matches(&it.release.version)).max_by_key(|it| it.yanked.is_none());
        let missing = || {
            error!(NotFound, "no version matches `{side}`").hint(format!("`skillpkg info {}` lists them", side.name))
        };
        found.map(|it| it.release.clone()).ok_or_else(missing)
    });
    let (old, new, scratch) = (old?, new?, tempfile::tempdir()?);
    let (releases, folders) =
        ([(&sides[0].name, &old), (&sides[1].name, &new)], ["old", "new"].map(|it| scratch.path().join(it)));
    let described = download(client, &releases, observer, |index, tarball| {
        tarball::unpack(tarball, &folders[index])?.check_release(releases[index].0, releases[index].1)?;
        deploy::describe(&folders[index], &folders[index])
    })?;
    let [from, to] = releases.map(|(name, release)| format!("{name}@{}", release.version));
    let interface =
        interface::compare((&described[0].0, &described[0].1), (&described[1].0, &described[1].1), &BTreeMap::new());
    Ok(ReleaseDiff { from, to, interface, files: compare_folders(Some(&folders[0]), &folders[1])? })
}
