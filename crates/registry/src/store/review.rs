//! The checks that every write passes, whether it comes from this machine or through a server.

use std::collections::BTreeMap;
use std::io::BufReader;

use git2::{ObjectType, Oid};
use rayon::prelude::*;
use serde::de::IgnoredAny;
use skillpkg_format::log::{
    self, Check, Line, REGISTRY_LOG, RegistryAction, RegistryLog, Release, SkillAction, SkillLog,
};
use skillpkg_format::text::count;
use skillpkg_format::{Digest, Error, Name, Result, bail, error, tarball};

use super::objects::Object;
use super::outside::{purge_mark, purged_by};
use super::{Snapshot, Store};
use crate::remote::{Submission, Tarball};
use crate::wire::{Content, MAX_LOG_BYTES};

/// The verdict that a submission's lines may be written, which [`Store::accept`] takes.
#[derive(Default)]
pub struct Review {
    has_landed: bool,
    /// The files that the verdict rests on, as they were.
    read: Vec<(String, Option<Oid>)>,
    /// For a purge, the folder of all logs as it was: any of them may come to share the tarball.
    index: Option<Oid>,
    /// The logs that grow and the marks of purges, by path, with their new content.
    pub(super) logs: BTreeMap<String, Object>,
    /// The paths that leave the tree.
    pub(super) removed: Vec<String>,
    releases: BTreeMap<Digest, Vec<(Name, Release)>>,
    pub(super) message: String,
}

impl Store {
    /// Checks the lines of `submission`, and not yet its tarballs: a server can refuse before it takes those in.
    pub fn review(&self, submission: &Submission) -> Result<Review> {
        let snapshot = self.snapshot()?;
        let registry = RegistryLog::clone(&*snapshot.registry()?);
        let skills: Vec<_> = submission.skills.iter().filter(|(_, lines)| !lines.is_empty()).collect();
        let mut additions: Vec<_> = skills.iter().map(|&(name, lines)| (log::skill_log_path(name), lines)).collect();
        if !submission.registry.is_empty() {
            additions.push((REGISTRY_LOG.to_owned(), &submission.registry));
        }
        if all_landed(&snapshot, registry.id(), &additions)? {
            return Ok(Review { has_landed: !additions.is_empty(), ..Review::default() });
        }

        let mut review = Review::default();
        review.rest_on(&snapshot, REGISTRY_LOG.to_owned())?;
        let registry = registry.extend(submission.registry.as_bytes(), Check::New)?;
        check_revocations(&snapshot, &submission.registry)?;
        let checked = skills.par_iter().map(|&(name, lines)| check_skill(&snapshot, &registry, name, lines));
        let (releases, purged): (Vec<_>, Vec<_>) = all(checked.collect(), "skills")?.into_iter().unzip();
        let mut purged = purged.concat();
        for (name, release) in releases.into_iter().flatten() {
            review.releases.entry(release.digest).or_default().push((name, release));
        }
        if !review.releases.is_empty() || !purged.is_empty() {
            // Without credentials, refuse before any tarball is taken in or any purge is recorded.
            let is_outside = snapshot.bucket()?.is_some();
            if !purged.is_empty() {
                review.index = snapshot.root.folder(b"index");
                purged.retain(|digest| !review.releases.contains_key(digest));
                spare_shared(&snapshot, &registry, submission, &mut purged)?;
            }
            review.plan_purges(&purged, is_outside)?;
            review.refuse_purged(&snapshot)?;
        }
        review.message = review.describe(additions.iter().map(|(path, _)| path.as_str()));
        for (path, lines) in additions {
            let text = [snapshot.log(&path)?.text(), lines.as_bytes()].concat();
            if text.len() as u64 > MAX_LOG_BYTES {
                return Err(error!(Invalid, "the log would grow past {} MiB", MAX_LOG_BYTES >> 20).at(path));
            }
            let log = Object::new(ObjectType::Blob, text)?;
            self.0.caches.verified.insert(log.id, ());
            review.logs.insert(path.clone(), log);
            review.rest_on(&snapshot, path)?;
        }
        Ok(review)
    }
}

impl Review {
    /// Whether every line is in the registry already, as after a reply that was lost.
    pub fn has_landed(&self) -> bool {
        self.has_landed
    }

    /// Refuses a tarball that no line releases, or that has another size than its release says.
    pub fn expect_tarball(&self, digest: &Digest, size: u64) -> Result<()> {
        let Some(releases) = self.releases.get(digest) else {
            bail!(Invalid, "no line of the submission releases the tarball `{digest}`");
        };
        match releases.iter().find(|(_, release)| release.size != size) {
            Some((name, Release { version, size: signed, .. })) => {
                bail!(Untrusted, "the tarball of `{name}@{version}` has {size} bytes, but its entry says {signed}")
            }
            None => Ok(()),
        }
    }

    pub(super) fn check_tarballs(&self, tarballs: &BTreeMap<Digest, Tarball>) -> Result<BTreeMap<Digest, Object>> {
        for (digest, tarball) in tarballs {
            self.expect_tarball(digest, Content::open(tarball)?.size())?;
        }
        let checked = self.releases.par_iter().map(|(digest, releases)| {
            let (name, release) = &releases[0];
            let object = check_tarball(digest, tarballs.get(digest), releases);
            Ok((*digest, object.map_err(|error| error.context(format!("`{name}@{}`", release.version)))?))
        });
        Ok(all(checked.collect(), "tarballs")?.into_iter().collect())
    }

    /// Whether the verdict still stands at a later commit.
    pub(super) fn holds_at(&self, snapshot: &Snapshot) -> Result<bool> {
        for (path, id) in &self.read {
            if snapshot.find(path)? != *id {
                return Ok(false);
            }
        }
        Ok(self.index.is_none() || self.index == snapshot.root.folder(b"index"))
    }

    fn plan_purges(&mut self, purged: &[Digest], is_outside: bool) -> Result<()> {
        for digest in purged {
            self.logs.insert(purge_mark(digest), Object::new(ObjectType::Blob, Vec::new())?);
            self.removed.extend((!is_outside).then(|| log::package_path(digest)));
        }
        Ok(())
    }

    /// A purged tarball is never released again: its deletion may still be on its way.
    fn refuse_purged(&mut self, snapshot: &Snapshot) -> Result<()> {
        let mut faults = Vec::new();
        for (digest, releases) in &self.releases {
            let mark = purge_mark(digest);
            if snapshot.find(&mark)?.is_some() {
                let (name, Release { version, .. }) = &releases[0];
                let fault = error!(Invalid, "`{name}@{version}` has the very files of a release that was purged");
                faults.push(fault.hint("take out what it was purged for, or change any file, and publish again"));
            }
            self.read.push((mark, None));
        }
        Error::gather(faults, |number| format!("the registry refused {number} tarballs"))
    }

    fn rest_on(&mut self, snapshot: &Snapshot, path: String) -> Result<()> {
        let id = snapshot.find(&path)?;
        self.read.push((path, id));
        Ok(())
    }

    fn describe<'a>(&self, paths: impl Iterator<Item = &'a str>) -> String {
        let releases = self.releases.values().flatten().map(|(name, release)| format!("{name}@{}", release.version));
        let (verb, noun, mut items): (_, _, Vec<_>) = match self.releases.is_empty() {
            true => ("Extend", "log", paths.map(str::to_owned).collect()),
            false => ("Publish", "release", releases.collect()),
        };
        items.sort_unstable();
        match items.as_slice() {
            [only] => format!("{verb} {only}"),
            many => format!("{verb} {}\n\n{}", count(many.len(), noun), many.join("\n")),
        }
    }
}

/// True if every addition is in its log already, false if each follows its log's last line, and otherwise a race.
fn all_landed(snapshot: &Snapshot, registry: Digest, additions: &[(String, &String)]) -> Result<bool> {
    let (mut landed, mut moved) = (0, None);
    for (path, lines) in additions {
        let first = log::lines(lines.as_bytes())?.next().unwrap_or_default();
        let entry = Line::<IgnoredAny>::parse(first)?.entry;
        if entry.registry != Some(registry) {
            bail!(Untrusted, "the entry belongs to another registry");
        }
        let log = snapshot.log(path)?;
        if entry.prev != log.last_hash() {
            landed += usize::from(log.holds(entry.prev, lines.as_bytes()));
            moved.get_or_insert(path);
        }
    }
    match moved {
        Some(path) if landed < additions.len() => {
            Err(error!(Raced, "another writer changed `{path}` first").hint("run the command again"))
        }
        _ => Ok(landed == additions.len()),
    }
}

/// A revocation that names a line which a log lacks would make every client refuse that log for good.
fn check_revocations(snapshot: &Snapshot, lines: &str) -> Result<()> {
    for line in log::lines(lines.as_bytes())? {
        let RegistryAction::Revoke(revocation) = Line::parse(line)?.entry.action else { continue };
        for (name, &head) in &revocation.skills {
            if snapshot.log(&log::skill_log_path(name))?.past(head).is_none() {
                bail!(Invalid, "the revocation names a line that is not in the log of `{name}`");
            }
        }
    }
    Ok(())
}

/// The releases among some lines, and the tarballs that they purge.
type Effects = (Vec<(Name, Release)>, Vec<Digest>);

fn check_skill(snapshot: &Snapshot, registry: &RegistryLog, name: &Name, lines: &str) -> Result<Effects> {
    let id = snapshot.find(&log::skill_log_path(name))?;
    let is_verified = id.is_some_and(|id| snapshot.store.0.caches.verified.contains_key(&id));
    let check = if is_verified { Check::Cached } else { Check::All };
    let log = SkillLog::read(name.clone(), &snapshot.skill_log(name)?, registry, check)?;
    let log = log.extend(lines.as_bytes(), registry, Check::New)?;
    let mut releases = Vec::new();
    for line in log::lines(lines.as_bytes())? {
        if let SkillAction::Release(release) = Line::parse(line)?.entry.action {
            releases.push((name.clone(), release));
        }
    }
    Ok((releases, purged_by(lines, || Ok(log))?))
}

/// Takes from `purged` each tarball that a release still needs once `submission` lands, under whichever name.
fn spare_shared(
    snapshot: &Snapshot,
    registry: &RegistryLog,
    submission: &Submission,
    purged: &mut Vec<Digest>,
) -> Result<()> {
    let spellings: Vec<_> = purged.iter().map(Digest::hex).collect();
    let names = snapshot.names()?;
    snapshot.obtain_many_logs(&names)?;
    for name in names {
        let added = submission.skills.get(&name).map_or("", String::as_str);
        let text = [&snapshot.skill_log_uncached(&name)?, added.as_bytes()].concat();
        if spellings.iter().any(|hex| String::from_utf8_lossy(&text).contains(hex)) {
            let log = SkillLog::read(name, &text, registry, Check::All)?;
            for served in log.releases().iter().filter(|it| !it.yanked.as_ref().is_some_and(|yank| yank.purged)) {
                purged.retain(|digest| *digest != served.release.digest);
            }
        }
    }
    Ok(())
}

fn check_tarball(digest: &Digest, tarball: Option<&Tarball>, releases: &[(Name, Release)]) -> Result<Object> {
    let tarball = tarball.ok_or_else(|| error!(Invalid, "the submission lacks the tarball"))?;
    if Digest::of_reader(Content::open(tarball)?)?.0 != *digest {
        bail!(Untrusted, "the tarball does not have the digest that its entry says");
    }
    let contents = tarball::inspect(BufReader::new(Content::open(tarball)?))?;
    releases.iter().try_for_each(|(name, release)| contents.check_release(name, release))?;
    Object::tarball(tarball)
}

/// Every value, or every fault.
fn all<T>(outcomes: Vec<Result<T>>, things: &str) -> Result<Vec<T>> {
    let mut faults: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.as_ref().err().cloned()).collect();
    // A stranger's thousand skills fail for one reason.
    faults.dedup();
    Error::gather(faults, |number| format!("the registry refused {number} {things}"))?;
    outcomes.into_iter().collect()
}
