//! How each candidate's interface differs from the release before it.

use std::collections::{BTreeMap, HashMap};

use skillpkg_format::log::Published;
use skillpkg_format::skill::{Interface, Manifest};
use skillpkg_format::{Digest, Kind, Observer, Result, Version, interface};
use skillpkg_registry::client::{Client, Draft};

use super::batch::{Batch, Candidate};
use super::version::{self, Since};
use crate::releases;

enum Earlier<'a> {
    Published(Box<Published>),
    InBatch(&'a Version, &'a Candidate),
}

/// The manifests of published releases, kept while a publish is retried.
#[derive(Default)]
pub(super) struct History(HashMap<Digest, (Manifest, Interface)>);

impl History {
    /// For each of the batch's candidates in turn. Downloads only the releases whose callers could break.
    pub fn compare(
        &mut self,
        batch: &Batch,
        draft: &Draft,
        client: &mut Client,
        observer: &dyn Observer,
    ) -> Result<Vec<Option<Since>>> {
        let earlier: Vec<_> = batch.candidates.iter().map(|candidate| earlier(candidate, batch, draft)).collect();
        let mut wanted = Vec::new();
        for (candidate, earlier) in batch.candidates.iter().zip(&earlier) {
            if let Some(Earlier::Published(published)) = earlier
                && let release = &published.release
                && (release.kind != Kind::Instructions || candidate.packed.contents.manifest.kind != Kind::Instructions)
                && !self.0.contains_key(&release.digest)
            {
                wanted.push((&candidate.name, release));
            }
        }
        if !wanted.is_empty() {
            self.0.extend(
                wanted.iter().map(|(_, release)| release.digest).zip(releases::describe(client, &wanted, observer)?),
            );
        }
        let since = |(candidate, earlier): (&Candidate, &Option<Earlier>)| {
            let (version, old) = match earlier.as_ref()? {
                Earlier::Published(it) => (
                    &it.release.version,
                    self.0.get(&it.release.digest).map(|(manifest, interface)| (manifest, interface)),
                ),
                Earlier::InBatch(version, other) => (*version, Some(other.described())),
            };
            let changes = old.map(|old| interface::compare(old, candidate.described(), &BTreeMap::new()));
            Some(Since { version: version.clone(), changes: changes.unwrap_or_default() })
        };
        Ok(batch.candidates.iter().zip(&earlier).map(since).collect())
    }
}

/// `None` if nothing is new, or no release's range could take the new one.
fn earlier<'a>(candidate: &Candidate, batch: &'a Batch, draft: &Draft) -> Option<Earlier<'a>> {
    let (log, stated) = (draft.log(&candidate.name), candidate.stated_version());
    if version::same(&log, stated, candidate.files).is_some() {
        return None;
    }
    let published = version::baseline(&log, stated);
    let places = batch.places(&candidate.name);
    let lower = &places[..places.partition_point(|&place| batch.candidates[place].stated_version() < stated)];
    let lower = lower.iter().map(|&place| &batch.candidates[place]);
    let mut lower = lower.filter_map(|other| Some((other.stated_version()?, other)));
    let (version, earlier) = match lower.rfind(|(it, _)| it.pre.is_empty() && !log.is_taken(it)) {
        Some((version, other)) if published.is_none_or(|it| it.release.version < *version) => {
            (version, Earlier::InBatch(version, other))
        }
        _ => (&published?.release.version, Earlier::Published(Box::new(published?.clone()))),
    };
    stated.is_none_or(|stated| log.is_taken(stated) || version::is_compatible(version, stated)).then_some(earlier)
}
