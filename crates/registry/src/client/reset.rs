//! Accepting a registry that was restored from a backup.

use skillpkg_format::log::{Check, Head, REGISTRY_LOG, SkillLog};
use skillpkg_format::{Digest, Name, Observer, Result, Version};

use super::history::Log;
use super::trust::Trust;
use super::{Access, Client, Scope};
use crate::Home;

/// A log that no longer holds all that this user has seen of it.
#[derive(Debug, serde::Serialize)]
pub struct Loss {
    /// Absent for `registry.log`.
    pub skill: Option<Name>,
    pub lines_seen: usize,
    pub lines_now: usize,
    /// The releases that are gone or changed, as far as the cache remembers them.
    pub releases: Vec<Version>,
}

/// The key under which a lost head of `registry.log` is remembered, for the locks that still name it.
fn lost_key(hash: Digest) -> String {
    format!("lost {hash}")
}

impl Client {
    /// What the registry lacks of all that this user has seen. With `accept`, its heads then replace those seen.
    pub fn losses(&mut self, accept: bool, observer: &dyn Observer) -> Result<Vec<Loss>> {
        self.identify()?;
        let Some(id) = self.id else {
            return self.sync_with_registry(&[], Scope::Named, observer).map(|()| Vec::new());
        };
        // A user who has seen nothing reads the registry as it is, still checking every signature and its id.
        let (scratch, names) = (tempfile::tempdir()?, self.trust.skills(id)?);
        let home = Home { data: scratch.path().into(), cache: scratch.path().into(), ..self.access.home.clone() };
        let mut fresh = Self::new(self.location.clone(), &Access { home, ..self.access.clone() }, Some(id)).auditor();
        fresh.remote = self.connect(observer)?;
        fresh.sync_with_registry(&names, Scope::Named, observer)?;
        let Some(registry) = fresh.registry.clone() else { return Ok(Vec::new()) };

        let keys: Vec<_> = names.iter().map(Name::key).chain([REGISTRY_LOG]).collect();
        let (seen, cached) = (self.trust.heads(id, &keys)?, self.cache.logs(id, &keys));
        let (mut losses, mut heads) = (Vec::new(), Vec::<(String, Option<Head>)>::new());
        for (index, seen) in seen.into_iter().enumerate().filter_map(|(index, seen)| Some((index, seen?))) {
            let (name, text) = (names.get(index), cached[index].as_ref().map_or(&[][..], |cached| &cached.text));
            let skill = name.and_then(|name| fresh.log(name));
            let log: &dyn Log = skill.map_or(&*registry, |skill| &**skill as &dyn Log);
            if log.passes_through(seen) {
                continue;
            }
            let before = name.and_then(|name| SkillLog::read(name.clone(), text, &registry, Check::Cached).ok());
            let is_kept = |it: &&skillpkg_format::log::Published| {
                skill.and_then(|now| now.release(&it.release.version)).is_some_and(|now| now.entry == it.entry)
            };
            let releases = before
                .iter()
                .flat_map(|log| log.releases())
                .filter(|it| !is_kept(it))
                .map(|it| it.release.version.clone());
            losses.push(Loss {
                skill: name.cloned(),
                lines_seen: seen.lines,
                lines_now: log.last().map_or(0, |it| it.lines),
                releases: releases.collect(),
            });
            heads.push((keys[index].to_owned(), log.last()));
            if name.is_none() {
                let lines = skillpkg_format::log::lines(text).into_iter().flatten().map(Digest::of).chain([seen.hash]);
                heads.extend(lines.map(|hash| (lost_key(hash), Some(Head { hash, ..seen }))));
            }
        }
        if accept && !heads.is_empty() {
            self.cache.drop_logs(id, &heads.iter().map(|(key, _)| key.as_str()).collect::<Vec<_>>());
            self.trust.replace_heads(id, &heads)?;
        }
        Ok(losses)
    }

    /// Whether `registry.log` passes through `head`, or this user has accepted its loss.
    pub fn honours(&self, head: Head) -> bool {
        self.registry().is_some_and(|registry| {
            let is_forgiven = || Trust::new(&self.access.home).heads(registry.id(), &[&lost_key(head.hash)]);
            registry.contains(head) || is_forgiven().is_ok_and(|heads| heads[0].is_some())
        })
    }
}
