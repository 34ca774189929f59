//! Getting tarballs, from the cache and the registry at once, to worker threads.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, OnceLock};

use skillpkg_format::tarball::MAX_PACKED_BYTES;
use skillpkg_format::{Digest, Error, ErrorKind, Name, Observer, Result, error};

use super::packs::{Body, Packs, Place};
use super::sync::Parcels;
use super::{Client, Scope};

/// How many tarballs may wait for a worker before the download pauses.
const BACKLOG: usize = 64;

#[derive(Clone, Debug)]
pub struct Wanted {
    pub name: Name,
    pub digest: Digest,
}

/// Takes an index into the wanted list, and that tarball's verified bytes.
pub type Each<'a> = dyn Fn(usize, &mut dyn Read) -> Result<()> + Sync + 'a;

/// What the workers share.
struct Work<'a> {
    wanted: &'a [Wanted],
    /// The indexes in `wanted` of each digest.
    indexes: BTreeMap<Digest, Vec<usize>>,
    each: &'a Each<'a>,
    observer: &'a dyn Observer,
    failure: OnceLock<Error>,
}

impl Work<'_> {
    fn name(&self, digest: Digest) -> &Name {
        &self.wanted[self.indexes[&digest][0]].name
    }

    fn deliver(&self, digest: Digest, body: &Body) {
        for &index in self.indexes[&digest].iter().take_while(|_| self.failure.get().is_none()) {
            match body.read(|reader| (self.each)(index, reader)) {
                Ok(()) => self.observer.step(),
                Err(error) => drop(self.failure.set(error)),
            }
        }
    }

    /// One worker: takes cached tarballs until none is left, then arriving ones. Returns those found damaged.
    fn run(&self, cached: &Cached, arrivals: &Mutex<Receiver<(Digest, Body)>>) -> Vec<Digest> {
        let mut damaged = Vec::new();
        while let Some((digest, place)) = cached.next().filter(|_| self.failure.get().is_none()) {
            match cached.folder.and_then(|folder| Body::load(folder, place, *digest)) {
                Some(body) => self.deliver(*digest, &body),
                None => damaged.push(*digest),
            }
        }
        let next = || arrivals.lock().ok()?.recv().ok();
        while let Some((digest, body)) = next() {
            self.deliver(digest, &body);
        }
        damaged
    }
}

struct Cached<'a> {
    folder: Option<&'a Path>,
    places: Vec<(Digest, Place)>,
    taken: AtomicUsize,
}

impl Cached<'_> {
    fn next(&self) -> Option<&(Digest, Place)> {
        self.places.get(self.taken.fetch_add(1, Ordering::Relaxed))
    }
}

/// Takes tarballs off the wire.
struct Intake<'a> {
    work: &'a Work<'a>,
    awaited: &'a [Digest],
    arrived: Vec<bool>,
    packs: &'a mut Packs,
    workers: SyncSender<(Digest, Body)>,
}

impl Parcels for Intake<'_> {
    fn awaited(&self) -> Vec<Digest> {
        self.awaited.iter().zip(&self.arrived).filter(|(_, arrived)| !**arrived).map(|(&digest, _)| digest).collect()
    }

    fn receive(&mut self, digest: Digest, size: u64, body: &mut dyn Read) -> Result<()> {
        if let Some(failure) = self.work.failure.get() {
            return Err(failure.clone());
        }
        let position = self.awaited.binary_search(&digest).ok().filter(|&position| !self.arrived[position]);
        let position =
            position.ok_or_else(|| error!(Untrusted, "the registry sent a tarball that was not asked for"))?;
        let verified = if size <= MAX_PACKED_BYTES { self.packs.receive(digest, size, body)? } else { None };
        let body = verified.ok_or_else(|| {
            error!(
                Untrusted,
                "the tarball of `{}` does not match its signed digest, `{digest}`",
                self.work.name(digest)
            )
            .hint("ask the registry's admin to run `skillpkg registry verify`")
        })?;
        self.arrived[position] = true;
        self.workers.send((digest, body)).map_err(|_| error!(Io, "a worker thread stopped"))
    }
}

impl Client {
    /// Syncs `check` and fetches the uncached tarballs in one round trip, or in none if there is nothing to ask.
    ///
    /// `each` runs on worker threads, perhaps before the logs are verified: what it makes counts only if this succeeds.
    /// A registry that does not answer is a warning when the cache has everything; the client is then offline.
    pub fn download(
        &mut self,
        check: &[Name],
        wanted: &[Wanted],
        each: &Each<'_>,
        observer: &dyn Observer,
    ) -> Result<()> {
        let mut indexes = BTreeMap::<_, Vec<_>>::new();
        for (index, tarball) in wanted.iter().enumerate() {
            indexes.entry(tarball.digest).or_default().push(index);
        }
        let digests: Vec<_> = indexes.keys().copied().collect();
        let work = Work { wanted, indexes, each, observer, failure: OnceLock::new() };
        let (mut cached, mut missing) = (Vec::new(), Vec::new());
        if !digests.is_empty() {
            for (digest, place) in digests.iter().zip(self.cache.tarballs(&digests)) {
                match place {
                    Some(place) => cached.push((*digest, place)),
                    None => missing.push(*digest),
                }
            }
        }

        let mut packs = Packs::new(&self.cache);
        let damaged = self.pass(&work, check, cached, missing, &mut packs)?;
        self.cache.drop_tarballs(&damaged);
        self.pass(&work, &[], Vec::new(), damaged, &mut packs).map(drop)
    }

    /// Delivers `cached` while it fetches `missing`, which is sorted. Returns the cached digests that were damaged.
    fn pass(
        &mut self,
        work: &Work,
        check: &[Name],
        cached: Vec<(Digest, Place)>,
        missing: Vec<Digest>,
        packs: &mut Packs,
    ) -> Result<Vec<Digest>> {
        if let Some(&digest) = missing.first().filter(|_| self.is_offline()) {
            return Err(self.not_cached(format_args!("the tarball of `{}`", work.name(digest))));
        }
        let threads = match cached.len() + missing.len() {
            tarballs @ (0 | 1) => tarballs,
            tarballs => tarballs.min(rayon::current_num_threads()),
        };
        let folder = self.cache.packs.clone();
        let cached = Cached { folder: folder.as_deref(), places: cached, taken: AtomicUsize::new(0) };
        let (sender, arrivals) = sync_channel(BACKLOG);
        let (arrived, mut damaged) = std::thread::scope(|scope| {
            // Only workers hold the receiving end, so that the download cannot wait on dead ones.
            let workers: Vec<_> = std::iter::repeat_n(Arc::new(Mutex::new(arrivals)), threads)
                .map(|arrivals| {
                    let cached = &cached;
                    scope.spawn(move || work.run(cached, &arrivals))
                })
                .collect();
            let arrived = vec![false; missing.len()];
            let mut intake = Intake { work, awaited: &missing, arrived, packs, workers: sender };
            let mut outcome = self.ask(check, &mut intake);
            drop(intake.workers);
            // After any other failure what was verified is kept: a yank, once seen, must stay seen.
            if !outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::Untrusted) {
                outcome = self.save(work.observer).map(|()| intake.packs.commit(&mut self.cache)).and(outcome);
            }
            if let Err(error) = outcome {
                work.failure.set(error).ok();
            }
            let join = |worker: std::thread::ScopedJoinHandle<'_, Vec<Digest>>| {
                worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            };
            (intake.arrived, workers.into_iter().flat_map(join).collect::<Vec<_>>())
        });
        if let Some(failure) = work.failure.get() {
            return Err(failure.clone());
        }
        let absent = missing.iter().zip(arrived).filter(|(_, arrived)| !arrived);
        let absent = absent.map(|(&digest, _)| self.absent(work.name(digest), digest)).collect();
        Error::gather(absent, |count| format!("{} lacks {count} tarballs", self.location))?;
        damaged.sort_unstable();
        Ok(damaged)
    }

    fn ask(&mut self, check: &[Name], intake: &mut Intake) -> Result<()> {
        let (observer, all_cached) = (intake.work.observer, intake.awaited.is_empty());
        if all_cached && check.is_empty() {
            return Ok(());
        }
        match self.exchange(check, Scope::Named, Some(intake), observer) {
            Err(down) if down.kind == ErrorKind::Unreachable && all_cached => {
                self.go_offline();
                match self.exchange(check, Scope::Named, None, observer) {
                    Err(error) if error.kind == ErrorKind::NotFound => return Err(down),
                    outcome => outcome?,
                }
                observer.warn(cache_stands_in(down));
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn absent(&self, name: &Name, digest: Digest) -> Error {
        let log = self.skill(name);
        let published = log.as_ref().and_then(|log| log.releases().iter().find(|it| it.release.digest == digest));
        let release = published.map_or_else(|| name.to_string(), |it| format!("{name}@{}", it.release.version));
        if published.and_then(|it| it.yanked.as_ref()).is_some_and(|yank| yank.purged) {
            return error!(NotFound, "`{release}` was purged from {}", self.location)
                .hint(format!("run `skillpkg update {name}` to move to another version"));
        }
        error!(NotFound, "the tarball of `{release}` is missing from {}", self.location)
            .hint("ask the registry's admin to run `skillpkg registry verify`")
    }
}

pub(super) fn cache_stands_in(down: Error) -> Error {
    down.hint("the cache is used instead, so a new yank or deprecation is not seen")
}
