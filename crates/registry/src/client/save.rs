//! Recording verified logs, in step with other processes of the same user.

use skillpkg_format::log::REGISTRY_LOG;
use skillpkg_format::{Digest, Name, Observer, Result};

use super::Client;
use super::cache::{Cache, CachedLog};
use super::history::Log;
use super::trust::Trust;

struct Unsaved<'a> {
    /// `None` for `registry.log`.
    name: Option<&'a Name>,
    log: &'a dyn Log,
    text: &'a CachedLog,
}

impl Unsaved<'_> {
    fn key(&self) -> &str {
        self.name.map_or(REGISTRY_LOG, Name::key)
    }
}

/// What another process recorded while this one was asking, and that cannot also be true.
enum Conflict {
    Pin(Digest),
    Fork(Option<Name>),
}

impl Client {
    /// Pins the location, moves heads forward and fills the cache. Writes nothing if nothing is new.
    pub(super) fn save(&mut self, observer: &dyn Observer) -> Result<()> {
        let Some(registry) = self.registry.clone() else { return Ok(()) };
        let id = registry.id();
        // Offline the location has shown nothing, so a project's word must not become its pin.
        let pin = (!self.pinned && !self.is_offline()).then(|| self.pin_key());
        let names = std::mem::take(&mut self.unsaved);
        let skills = names.iter().filter_map(|name| {
            let text = self.histories.get(name)?.cached.as_ref()?;
            Some(Unsaved { name: Some(name), log: &**self.synced.get(name)?, text })
        });
        let own = self.registry_history.cached.as_ref().filter(|_| self.registry_unsaved);
        let mut logs: Vec<_> = skills.chain(own.map(|text| Unsaved { name: None, log: &*registry, text })).collect();
        if logs.is_empty() && pin.is_none() {
            return Ok(());
        }
        logs.sort_unstable_by(|a, b| a.key().cmp(b.key()));
        match record(&mut self.trust, &mut self.cache, id, pin.as_deref(), &logs) {
            Ok(None) => {}
            Ok(Some(Conflict::Pin(other))) => return Err(self.swapped(other, id)),
            Ok(Some(Conflict::Fork(name))) => return Err(self.rewritten(name.as_ref())),
            Err(fault) => observer.warn(self.trust.unwritable(&fault)),
        }
        self.pinned |= pin.is_some();
        self.registry_unsaved = false;
        Ok(())
    }
}

fn record(
    trust: &mut Trust,
    cache: &mut Cache,
    id: Digest,
    pin: Option<&str>,
    logs: &[Unsaved],
) -> rusqlite::Result<Option<Conflict>> {
    let change = trust.begin()?;
    if let Some(other) = pin.map(|location| change.pin(location, id)).transpose()?.filter(|&pinned| pinned != id) {
        return Ok(Some(Conflict::Pin(other)));
    }
    let mut current = Vec::with_capacity(logs.len());
    for (unsaved, seen) in logs.iter().zip(change.heads(id, logs.iter().map(Unsaved::key))?) {
        match seen {
            Some(seen) if seen.lines > unsaved.text.head.lines => continue,
            Some(seen) if !unsaved.log.passes_through(seen) => return Ok(Some(Conflict::Fork(unsaved.name.cloned()))),
            Some(seen) if seen == unsaved.text.head => {}
            _ => change.remember(id, unsaved.key(), unsaved.text.head)?,
        }
        current.push((unsaved.key(), unsaved.text));
    }
    cache.store_logs(id, &current);
    change.commit().map(|()| None)
}
