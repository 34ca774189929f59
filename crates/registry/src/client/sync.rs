//! Bringing logs up to date: ask, verify, then store.

use std::collections::{BTreeMap, HashSet};
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use skillpkg_format::log::{REGISTRY_LOG, RegistryLog};
use skillpkg_format::{Digest, Error, Name, Observer, Range, Result, bail, error};

use super::history::{Doubt, History, Verdict, judge_all};
use super::{Client, MOVE_HINT, Scope};
use crate::Location;
use crate::http::Foreseen;
use crate::remote::{LogQuery, LogTail, LogUpdate, Receiver};

/// A server may lag its repository by a second, so the last refetch waits that out.
const SERVER_LAG: Duration = Duration::from_millis(1100);
const REFETCHES: usize = 2;
/// How often `registry.log` may grow under one sync.
const RESTARTS: usize = 20;

/// The tarballs that a request still has to bring.
pub(super) trait Parcels {
    fn awaited(&self) -> Vec<Digest>;
    fn receive(&mut self, digest: Digest, size: u64, body: &mut dyn Read) -> Result<()>;
}

/// One request, as a [`Receiver`].
struct Exchange<'a, 'p> {
    client: &'a mut Client,
    query: &'a LogQuery,
    parcels: Option<&'a mut (dyn Parcels + 'p)>,
    answered: bool,
}

impl Receiver for Exchange<'_, '_> {
    fn logs(&mut self, update: LogUpdate) -> Result<()> {
        self.answered = true;
        self.client.accept(self.query, update)
    }

    fn package(&mut self, digest: Digest, size: u64, body: &mut dyn Read) -> Result<()> {
        match &mut self.parcels {
            Some(parcels) => parcels.receive(digest, size, body),
            None => bail!(Untrusted, "{} sent a tarball that was not asked for", self.client.location),
        }
    }

    fn foreseen(&mut self, foreseen: Foreseen) {
        self.client.foreseen = Some(foreseen);
    }
}

impl Client {
    /// Tells the registry, with the next sync, that a [download](Self::download) of `name` in `range` will follow.
    pub fn announce(&mut self, name: Name, range: Range) {
        self.to_install.insert(name, range);
    }

    /// Verifies the logs of `names` in one round trip, or in none if this client has them all.
    ///
    /// Offline, one of `names` that is not cached is an error; a dependency that is not cached is left unsynced.
    pub fn sync(&mut self, names: &[Name], scope: Scope, observer: &dyn Observer) -> Result<()> {
        if names.is_empty() { Ok(()) } else { self.sync_with_registry(names, scope, observer) }
    }

    /// As [`Self::sync`], but reads `registry.log` even when there are no names.
    pub fn sync_with_registry(&mut self, names: &[Name], scope: Scope, observer: &dyn Observer) -> Result<()> {
        self.exchange(names, scope, None, observer)?;
        self.save(observer)
    }

    /// Asks until every log in scope is verified. The first request also asks for `parcels`.
    pub(super) fn exchange(
        &mut self,
        names: &[Name],
        scope: Scope,
        mut parcels: Option<&mut dyn Parcels>,
        observer: &dyn Observer,
    ) -> Result<()> {
        self.identify()?;
        if let Some(parcels) = &mut parcels
            && let Some(foreseen) = self.foreseen.take()
        {
            let awaited = parcels.awaited().into_iter().collect();
            foreseen.deliver(awaited, |digest, size, body| parcels.receive(digest, size, body))?;
        }
        let mut names = names.to_vec();
        let mut restarts = 0;
        loop {
            let query = self.query(&names, scope)?;
            let digests = parcels.as_ref().map(|parcels| parcels.awaited()).unwrap_or_default();
            let is_synced = self.registry.is_some() && query.skills.keys().all(|name| self.synced.contains_key(name));
            if is_synced && digests.is_empty() {
                return Ok(());
            }
            if self.is_offline() {
                self.accept(&query, LogUpdate { registry: LogTail::Past(Bytes::new()), skills: Vec::new() })?;
            } else {
                let Some(remote) = self.connect(observer)? else { return Ok(()) };
                // This frees its connection, and a small server may take only one.
                self.foreseen = None;
                let mut exchange = Exchange { client: self, query: &query, parcels: parcels.take(), answered: false };
                let (fetched, answered) = (remote.fetch(&query, &digests, &mut exchange), exchange.answered);
                fetched.map_err(|error| self.explain_refusal(error))?;
                if !answered {
                    bail!(Untrusted, "{} answered with no logs", self.location);
                }
            }
            let mut unsettled = std::mem::take(&mut self.unsettled);
            unsettled.retain(|name| !self.synced.contains_key(name));
            restarts += usize::from(!unsettled.is_empty());
            if restarts > RESTARTS {
                return Err(error!(Raced, "the members of {} keep changing", self.location).hint("try again"));
            }
            names.extend(unsettled);
        }
    }

    /// The query for `names`, with the heads of all that is known of their scope.
    fn query(&mut self, names: &[Name], scope: Scope) -> Result<LogQuery> {
        let closure = scope == Scope::Closure;
        let mut skills = BTreeMap::new();
        let mut level: Vec<_> =
            names.iter().filter(|name| closure || !self.synced.contains_key(name)).cloned().collect();
        let mut met: HashSet<_> = level.iter().cloned().collect();
        let mut is_named = true;
        while !level.is_empty() {
            self.recall(&level)?;
            for name in std::mem::take(&mut level) {
                let history = self.histories.get(&name);
                let head = history.and_then(History::cached_head);
                if self.is_offline() && head.is_none() && !self.synced.contains_key(&name) {
                    if is_named {
                        return Err(self.unusable_offline(&format!("`{name}`"), history));
                    }
                    continue;
                }
                let cached = history.and_then(|history| history.cached.as_ref()).filter(|_| closure);
                let dependencies = cached.iter().flat_map(|cached| &cached.dependencies);
                level.extend(dependencies.filter(|&name| met.insert(name.clone())).cloned());
                skills.insert(name, head);
            }
            is_named = false;
        }
        let registry = self.registry_history.cached_head();
        if self.is_offline() && registry.is_none() {
            return Err(self.unusable_offline(&format!("`{REGISTRY_LOG}`"), Some(&self.registry_history)));
        }
        Ok(LogQuery { registry, skills, closure, to_install: std::mem::take(&mut self.to_install) })
    }

    fn unusable_offline(&self, log: &str, history: Option<&History>) -> Error {
        match history.and_then(|history| history.cached.as_ref()) {
            Some(_) => error!(Untrusted, "the cache holds an older copy of {log} than you have seen")
                .hint("run the command once without `--offline`"),
            None => self.not_cached(log),
        }
    }

    /// Settles which registry this is, and recalls its own log.
    pub(super) fn adopt(&mut self, id: Digest) -> Result<()> {
        self.registry_history = self.read_histories(id, &[REGISTRY_LOG])?.remove(0);
        self.id = Some(id);
        Ok(())
    }

    fn recall<'n>(&mut self, names: impl IntoIterator<Item = &'n Name>) -> Result<()> {
        let new: Vec<_> = names.into_iter().filter(|name| !self.histories.contains_key(name)).collect();
        if let Some(id) = self.id.filter(|_| !new.is_empty()) {
            let histories = self.read_histories(id, &new.iter().map(|name| name.key()).collect::<Vec<_>>())?;
            self.histories.extend(new.into_iter().cloned().zip(histories));
        }
        Ok(())
    }

    /// Heads are read first and written last, so a racing process never leaves the cache behind them.
    fn read_histories(&mut self, id: Digest, logs: &[&str]) -> Result<Vec<History>> {
        let found = self.trust.heads(id, logs)?.into_iter().zip(self.cache.logs(id, logs));
        Ok(found.map(|(remembered, cached)| History { remembered, cached, shortfalls: 0 }).collect())
    }

    /// Verifies an answer. A log that is worth asking for again stays unsynced.
    pub(super) fn accept(&mut self, query: &LogQuery, update: LogUpdate) -> Result<()> {
        let Some(registry) = self.accept_registry(query, update.registry)? else { return Ok(()) };
        let mut tails: BTreeMap<_, _> = query.skills.keys().map(|name| (name.clone(), None)).collect();
        for (name, tail) in update.skills {
            if query.closure || tails.contains_key(&name) {
                tails.insert(name, Some(tail));
            }
        }
        tails.retain(|name, _| !self.synced.contains_key(name));
        self.recall(tails.keys())?;

        let tails: Vec<_> = tails
            .into_iter()
            .map(|(name, tail)| match tail.unwrap_or(LogTail::Past(Bytes::new())) {
                LogTail::Past(text) if query.skills.get(&name).is_none_or(Option::is_none) => {
                    (name, LogTail::Whole(text))
                }
                tail => (name, tail),
            })
            .collect();
        let verdicts = judge_all(&tails, &self.histories, &registry, self.check);

        let mut sound = Vec::with_capacity(verdicts.len());
        let mut must_wait = false;
        for ((name, _), verdict) in tails.into_iter().zip(verdicts) {
            match verdict.map_err(|error| self.refusal(error.context(format_args!("the log of `{name}`"))))? {
                Verdict::Sound(log, unsaved) => sound.push((name, log, unsaved)),
                Verdict::Doubtful(doubt) => must_wait |= self.doubt(Some(&name), doubt)?,
            }
        }
        for (name, log, unsaved) in sound {
            if let Some(text) = unsaved {
                self.histories.entry(name.clone()).or_default().advance(text);
                self.unsaved.insert(name.clone());
            }
            self.synced.insert(name, Arc::new(log));
        }
        if must_wait {
            std::thread::sleep(SERVER_LAG);
        }
        Ok(())
    }

    fn accept_registry(&mut self, query: &LogQuery, tail: LogTail) -> Result<Option<Arc<RegistryLog>>> {
        let tail = match tail {
            LogTail::Past(text) if query.registry.is_none() => LogTail::Whole(text),
            tail => tail,
        };
        match &tail {
            LogTail::Past(new) if new.is_empty() && self.registry.is_some() => return Ok(self.registry.clone()),
            LogTail::Whole(text) if !text.is_empty() => {
                let found = Digest::of(text.split(|&byte| byte == b'\n').next().unwrap_or_default());
                match self.id {
                    Some(id) if id != found => return Err(self.swapped(id, found)),
                    Some(_) => {}
                    None => self.adopt(found)?,
                }
            }
            _ => {}
        }
        let verdict = self.registry_history.judge(&tail, self.check, RegistryLog::read, RegistryLog::extend);
        match verdict.map_err(|error| self.refusal(error))? {
            Verdict::Sound(log, _) if Some(log.id()) != self.id => {
                self.registry = None;
                self.doubt(None, Doubt::Damaged)?;
            }
            Verdict::Sound(log, unsaved) => {
                if self.registry.as_ref().is_none_or(|earlier| earlier.head() != log.head()) {
                    self.unsettled.extend(self.synced.drain().map(|(name, _)| name));
                }
                if let Some(text) = unsaved {
                    self.registry_history.advance(text);
                    self.registry_unsaved = true;
                }
                self.registry = Some(Arc::new(log));
            }
            Verdict::Doubtful(doubt) => {
                self.registry = None;
                if self.doubt(None, doubt)? {
                    std::thread::sleep(SERVER_LAG);
                }
            }
        }
        Ok(self.registry.clone())
    }

    /// Prepares to ask again for a skill's log or `registry.log`, or refuses it. Returns whether to wait first.
    fn doubt(&mut self, name: Option<&Name>, doubt: Doubt) -> Result<bool> {
        let history = match name {
            Some(name) => self.histories.entry(name.clone()).or_default(),
            None => &mut self.registry_history,
        };
        let seen = history.remembered.map_or(0, |head| head.lines);
        match doubt {
            Doubt::Damaged => {
                history.cached = None;
                Ok(false)
            }
            Doubt::Shorter(_) if history.shortfalls < REFETCHES => {
                history.shortfalls += 1;
                Ok(history.shortfalls == REFETCHES && matches!(self.location, Location::Http(_)))
            }
            Doubt::Shorter(lines) => Err(self.refusal(error!(
                Untrusted,
                "{} was rolled back: it has {}, and you have seen {seen}",
                describe(name),
                skillpkg_format::text::count(lines, "line"),
            ))),
            Doubt::Rewritten => Err(self.rewritten(name)),
        }
    }

    pub(super) fn rewritten(&self, name: Option<&Name>) -> Error {
        self.refusal(error!(Untrusted, "{} was rewritten: it lacks a line that you have seen", describe(name)))
    }

    pub(super) fn swapped(&self, wanted: Digest, found: Digest) -> Error {
        let hint = match self.expected_id {
            Some(_) if !self.pinned => MOVE_HINT.to_owned(),
            _ => self.forget_hint(),
        };
        error!(Untrusted, "{} is another registry than expected: its id is `{found}`, not `{wanted}`", self.location)
            .hint(hint)
    }

    pub(super) fn refusal(&self, error: Error) -> Error {
        if error.hint.is_some() {
            return error;
        }
        let advice = match &self.location {
            // It falls behind as soon as its shared copy grows.
            Location::Embedded => "if you shared it with `skillpkg registry push`, use that URL instead".to_owned(),
            location => format!("do not use {location} until its admin has found out why"),
        };
        let place = self.location.option();
        error.hint(format!("{advice}; after a restore from backup, run `skillpkg registry trust{place}`"))
    }
}

fn describe(name: Option<&Name>) -> String {
    name.map_or_else(|| format!("`{REGISTRY_LOG}`"), |name| format!("the log of `{name}`"))
}
