//! Guessing which tarballs an install will ask for, so that they can follow the logs with no second round trip.

use std::collections::{HashSet, VecDeque};

use skillpkg_format::log::{Check, SkillLog, skill_log_path};
use skillpkg_format::{Digest, Name, Range, Result, Version};

use super::{LARGE_BYTES, Snapshot};
use crate::remote::LogQuery;
use crate::wire::MAX_FORESEEN_BYTES;

/// What a guess needs to know of a release that is not yanked.
pub(super) struct Offer {
    version: Version,
    /// Of its entry in the log.
    line: usize,
    digest: Digest,
    size: u64,
    dependencies: Box<[(Name, Range)]>,
}

fn offers_in(log: &SkillLog) -> Vec<Offer> {
    let available = log.releases().iter().filter(|published| published.yanked.is_none());
    let offers = available.map(|published| Offer {
        version: published.release.version.clone(),
        line: published.line,
        digest: published.release.digest,
        size: published.release.size,
        dependencies: published.release.dependencies.clone().into_iter().collect(),
    });
    offers.collect()
}

impl Snapshot {
    /// The small tarballs that `query.to_install` leads to, if each skill gets the newest release in the first range
    /// that asks for it. A release that the asker has seen before is left out, as its cache may have the tarball.
    pub fn foresee(&self, query: &LogQuery) -> Result<Vec<Digest>> {
        let mut pending: VecDeque<_> = query.to_install.clone().into_iter().collect();
        let (mut met, mut digests, mut bytes) = (HashSet::new(), Vec::new(), 0);
        while let Some((name, range)) = pending.pop_front() {
            if !met.insert(name.clone()) {
                continue;
            }
            let log = self.log(&skill_log_path(&name))?;
            // Refusing a log is the client's job.
            let read = || SkillLog::read(name.clone(), log.text(), &*self.registry().ok()?, Check::Cached).ok();
            let offers = log.offers.get_or_init(|| read().as_ref().map(offers_in).unwrap_or_default());
            let Some(newest) = range.select(offers, |offer| &offer.version).next_back() else { continue };
            let offer = &offers[newest];
            pending.extend(offer.dependencies.iter().filter(|(name, _)| !met.contains(name)).cloned());
            let is_news = query.skills.get(&name).copied().flatten().is_none_or(|seen| offer.line > seen.lines);
            if is_news && offer.size <= LARGE_BYTES && bytes + offer.size <= MAX_FORESEEN_BYTES {
                bytes += offer.size;
                digests.push(offer.digest);
            }
        }
        Ok(digests)
    }
}
