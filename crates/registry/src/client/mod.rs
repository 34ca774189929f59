//! The client of one registry. It believes nothing that it has not verified.
//!
//! - A location is pinned to the id that it first showed. Another id is refused.
//! - The head of every verified log is remembered by registry id, so mirrors share it. A log must pass through it.
//! - A cached log needs no signature check if its chain ends at the remembered head. Tarballs are hashed on every use.
//! - What is refused is not stored.

mod access;
mod cache;
mod database;
mod download;
mod glance;
mod history;
mod packs;
mod reports;
mod reset;
mod save;
mod sync;
mod trust;
mod write;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

pub use access::{Access, Identity, KeySource};
pub use download::{Each, Wanted};
pub use reset::Loss;
use skillpkg_format::log::{Check, RegistryLog, SkillLog};
use skillpkg_format::{Digest, Error, ErrorKind, Name, Observer, Range, Result, error};
pub use write::Draft;

use self::cache::Cache;
use self::history::History;
use self::trust::Trust;
use crate::Location;
use crate::directory::{Directory, Finder};
use crate::http::Foreseen;
use crate::remote::Remote;
use crate::store::Store;

/// For a project whose lock or settings name another registry than the one at hand.
const MOVE_HINT: &str = "name the project's registry, or a mirror of it, with `--registry`; to move the project, put \
                         the new one in `[registries]`, and run `skillpkg update` with no `--registry` or `SKILL_REPO_URL`";

/// Which logs a sync covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Named,
    /// Also every skill that any release of the named ones depends on, directly or not.
    Closure,
}

pub struct Client {
    location: Location,
    access: Access,
    expected_id: Option<Digest>,
    check: Check,
    remote: Option<Arc<dyn Remote>>,
    trust: Trust,
    cache: Cache,
    /// The id that the registry must have, once known.
    id: Option<Digest>,
    pinned: bool,
    noted_embedded: bool,

    registry_history: History,
    histories: HashMap<Name, History>,
    registry: Option<Arc<RegistryLog>>,
    /// The logs that this client has verified, empty ones included.
    synced: HashMap<Name, Arc<SkillLog>>,
    /// Logs that were verified under a shorter `registry.log`, and must be read again.
    unsettled: Vec<Name>,
    /// Verified logs that the trust store or the cache lacks.
    unsaved: HashSet<Name>,
    registry_unsaved: bool,
    /// What the next query announces.
    to_install: BTreeMap<Name, Range>,
    foreseen: Option<Foreseen>,
}

impl Client {
    /// Does no I/O. `expected_id` is what a project says the id is; it never overrides the user's pin.
    pub fn new(location: Location, access: &Access, expected_id: Option<Digest>) -> Self {
        Self {
            location,
            access: access.clone(),
            expected_id,
            check: Check::Runs,
            remote: None,
            trust: Trust::new(&access.home),
            cache: Cache::new(&access.home),
            id: None,
            pinned: false,
            noted_embedded: false,
            registry_history: History::default(),
            histories: HashMap::new(),
            registry: None,
            synced: HashMap::new(),
            unsettled: Vec::new(),
            unsaved: HashSet::new(),
            registry_unsaved: false,
            to_install: BTreeMap::new(),
            foreseen: None,
        }
    }

    /// A new client of the same registry that checks every signature and uses no cache.
    pub fn auditor(&self) -> Self {
        let fresh = Self::new(self.location.clone(), &self.access, self.expected_id);
        Self { check: Check::All, cache: Cache::disabled(), ..fresh }
    }

    pub fn access(&self) -> &Access {
        &self.access
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    /// From now on, reads the cache alone.
    pub fn go_offline(&mut self) {
        self.access.offline = true;
    }

    pub fn is_offline(&self) -> bool {
        self.access.offline
    }

    /// `None` before the first sync, and for an embedded registry that does not exist yet.
    pub fn registry(&self) -> Option<&RegistryLog> {
        self.registry.as_deref()
    }

    /// A synced skill that has a release.
    pub fn skill(&self, name: &Name) -> Option<Arc<SkillLog>> {
        self.log(name).filter(|log| !log.releases().is_empty()).cloned()
    }

    /// A synced log, even if it is empty or all void.
    pub fn log(&self, name: &Name) -> Option<&Arc<SkillLog>> {
        self.synced.get(name)
    }

    /// Every skill's name, unverified, or `None` if the registry cannot list them.
    pub fn names(&mut self, observer: &dyn Observer) -> Result<Option<Vec<Name>>> {
        self.identify()?;
        self.connect(observer)?.map_or(Ok(Some(Vec::new())), |remote| remote.names())
    }

    /// What answers questions about all skills at once, unverified.
    pub fn finder(&mut self, observer: &dyn Observer) -> Result<Box<dyn Finder>> {
        self.identify()?;
        Ok(match self.connect(observer)? {
            Some(remote) => remote.finder(&self.access.home.cache),
            None => Box::new(Directory::default()),
        })
    }

    /// Every skill of this registry that the user has ever seen.
    pub fn remembered_names(&mut self) -> Result<Vec<Name>> {
        self.identify()?;
        self.id.map_or(Ok(Vec::new()), |id| self.trust.skills(id))
    }

    /// The error for a name that [`Self::skill`] does not find.
    pub fn unknown_skill(&self, name: &Name) -> Error {
        if self.is_offline() && !self.synced.contains_key(name) {
            return self.not_cached(format_args!("`{name}`"));
        }
        let hint = match self.location {
            Location::Embedded => "publish it with `skillpkg publish`, or name a shared registry with `--registry`",
            _ => "check the name, or name another registry with `--registry`",
        };
        let remote = self.remote.as_ref().filter(|_| !self.is_offline());
        let names = remote.and_then(|remote| remote.names().ok().flatten()).unwrap_or_default();
        error!(NotFound, "no skill is named `{name}` in {}", self.location)
            .hint(hint)
            .suggest(name.as_str(), names.iter().filter(|other| *other != name))
    }

    /// The id that this location is pinned to.
    pub fn pin(&mut self) -> Result<Option<Digest>> {
        self.trust.pin(&self.pin_key())
    }

    /// Drops the pin, so that the next use of this location is a first use. Remembered heads stay.
    pub fn forget(mut self) -> Result<Option<Digest>> {
        let pin = self.pin()?;
        if pin.is_some() {
            self.trust.unpin(&self.pin_key())?;
        }
        Ok(pin)
    }

    fn pin_key(&self) -> String {
        match &self.location {
            Location::Embedded => "embedded".to_owned(),
            // Links stay unresolved: turning one towards another registry must not look like a first use.
            Location::Disk(path) => without_dots(path).display().to_string(),
            Location::Http(url) => url.to_string(),
            Location::Git(url) => format!("git+{}", url.key()),
        }
    }

    /// Learns from the pin or the project which id to demand.
    fn identify(&mut self) -> Result<()> {
        if self.id.is_some() {
            return Ok(());
        }
        let pin = self.pin()?;
        if let (Some(pin), Some(expected)) = (pin, self.expected_id)
            && pin != expected
        {
            let location = &self.location;
            return Err(error!(Untrusted, "the project expects registry `{expected}`, but {location} is `{pin}`")
                .hint(format!("{MOVE_HINT}; {}", self.forget_hint())));
        }
        self.pinned = pin.is_some();
        pin.or(self.expected_id).map_or(Ok(()), |id| self.adopt(id))
    }

    /// The registry, or `None` for an embedded one that nobody has written to.
    fn connect(&mut self, observer: &dyn Observer) -> Result<Option<Arc<dyn Remote>>> {
        if self.is_offline() {
            return Err(error!(Unreachable, "this needs {}", self.location).hint("run it without `--offline`"));
        }
        if self.remote.is_some() {
            return Ok(self.remote.clone());
        }
        let opened = match &self.location {
            Location::Http(url) => {
                self.remote = Some(Arc::new(self.access.server(url, observer)?));
                return Ok(self.remote.clone());
            }
            Location::Disk(path) => Store::open(path),
            Location::Git(url) => Store::open_git(url, &self.access.home.cache),
            Location::Embedded => {
                if !std::mem::replace(&mut self.noted_embedded, true) {
                    observer.note("using the embedded registry, which exists only on this machine");
                }
                Store::open(&self.access.home.embedded_registry())
            }
        };
        match opened {
            Ok(store) => self.remote = Some(Arc::new(store.with_credentials(self.access.object_store.clone()))),
            Err(error) if error.kind != ErrorKind::NotFound => return Err(error),
            Err(_) if self.pinned => {
                return Err(error!(Unreachable, "{} is missing", self.location)
                    .hint(format!("put it back; {}", self.forget_hint())));
            }
            Err(error) if self.location != Location::Embedded => {
                return Err(if self.id.is_some() { error.with_kind(ErrorKind::Unreachable) } else { error });
            }
            Err(_) if self.id.is_some() => {
                return Err(error!(Unreachable, "the project uses the embedded registry of another user or machine")
                    .hint("name a copy of that registry with `--registry`"));
            }
            Err(_) => {}
        }
        Ok(self.remote.clone())
    }

    /// Adds to a stranger's refusal the exact line that an admin runs to let them in.
    pub fn explain_refusal(&self, error: Error) -> Error {
        let is_stranger = ["not a member", "the token of a member"].iter().any(|words| error.message.contains(words));
        match (is_stranger && error.kind == ErrorKind::Denied && error.hint.is_none()).then(|| self.access.key()) {
            Some(Ok(key)) => {
                // Many users share a login name, such as `root`.
                let (key, user) = (key.public(), self.access.identity.name.as_str());
                let name = format!("{}-{}", &user[..user.len().min(32)], &Digest::of(key.0).hex()[..4]);
                let place = self.location.option();
                let other_way = match error.message.contains("token") {
                    true => "; or, to read in CI, set `SKILLPKG_TOKEN` to what a member's `skillpkg token` prints",
                    false => "",
                };
                error.hint(format!("ask an admin to run `skillpkg member add {name} --key '{key}'{place}`{other_way}"))
            }
            _ => error,
        }
    }

    fn forget_hint(&self) -> String {
        format!("if you know that it was replaced on purpose, run `skillpkg registry forget{}`", self.location.option())
    }

    fn not_cached(&self, what: impl std::fmt::Display) -> Error {
        error!(NotFound, "{what} is not in the cache, and skillpkg is offline")
            .hint(format!("run the command again without `--offline`, when {} can be reached", self.location))
    }
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(plain.pop()),
            other => plain.push(other),
        }
    }
    plain
}
