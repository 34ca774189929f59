//! Making a registry, sharing it, and checking all of one.

use std::collections::BTreeSet;
use std::io::Read;

use jiff::Timestamp;
use serde::Serialize;
use skillpkg_format::log::{REGISTRY_LOG, RegistryLog, Release, Void, skill_log_path};
use skillpkg_format::{Digest, Error, ErrorKind, Name, Observer, Result, bail, error, tarball};
use skillpkg_registry::Location;
use skillpkg_registry::client::{Access, Client, Scope, Wanted};
use skillpkg_registry::git::GitUrl;
use skillpkg_registry::store::{Store, outside};

/// How many logs or tarballs one request asks for.
const BATCH: usize = 1000;
/// How many logs `verify` holds in memory.
const SKILLS_AT_ONCE: usize = 10 * BATCH;

/// Makes a registry in a folder or an empty git remote, with the user as its admin, and pins it.
///
/// `packages` is the URL of an object store for its tarballs.
pub fn init_registry(
    location: &Location,
    packages: Option<&str>,
    access: &Access,
    observer: &dyn Observer,
) -> Result<RegistryLog> {
    let first_line = || -> Result<String> {
        let packages = packages.map(|url| outside::check(url, &access.object_store)).transpose()?;
        Ok(RegistryLog::first_line(access.identity.name.clone(), packages, &access.key()?, Timestamp::now()))
    };
    let registry = match location {
        Location::Disk(path) => Store::init(path, &first_line()?)?.snapshot()?.registry()?,
        Location::Git(url) => {
            let staging = tempfile::tempdir()?;
            let store = Store::init(&staging.path().join("registry.git"), &first_line()?)?;
            store.push_to(url)?;
            store.snapshot()?.registry()?
        }
        Location::Embedded | Location::Http(_) => {
            return Err(error!(Invalid, "a registry is made in a folder or on a git host, not at a server's URL")
                .hint("name a folder, or an empty repository as `git+https://…` or `git+ssh://…`"));
        }
    };
    pin(location.clone(), access, observer);
    Ok(RegistryLog::clone(&registry))
}

/// Copies the registry of `client`, which is on this disk, to a git host, and returns its id.
pub fn push_registry(client: &mut Client, url: &GitUrl, observer: &dyn Observer) -> Result<Digest> {
    let path = match client.location() {
        Location::Embedded => client.access().home.embedded_registry(),
        Location::Disk(path) => path.clone(),
        location @ (Location::Git(_) | Location::Http(_)) => {
            return Err(error!(Invalid, "only a registry on this disk can be pushed, and {location} is not")
                .hint("name its folder with `--registry`"));
        }
    };
    let id = existing_id(client, observer)?;
    Store::open(&path)?.push_to(url)?;
    pin(Location::Git(url.clone()), client.access(), observer);
    Ok(id)
}

fn pin(location: Location, access: &Access, observer: &dyn Observer) {
    let mut client = Client::new(location, access, None);
    client.sync_with_registry(&[], Scope::Named, observer).unwrap_or_else(|error| observer.warn(error));
}

fn existing_id(client: &mut Client, observer: &dyn Observer) -> Result<Digest> {
    client.sync_with_registry(&[], Scope::Named, observer)?;
    client.registry().map(RegistryLog::id).ok_or_else(|| {
        error!(NotFound, "the embedded registry does not exist yet")
            .hint("`skillpkg publish` creates it; name another registry with `--registry`")
    })
}

#[derive(Debug)]
pub struct Audit {
    pub id: Digest,
    /// The skills whose logs hold.
    pub skills: usize,
    /// Their releases, purged ones aside.
    pub releases: usize,
    pub void: Vec<VoidEntry>,
    pub faults: Vec<Error>,
}

#[derive(Debug, Serialize)]
pub struct VoidEntry {
    pub log: String,
    pub line: usize,
    pub reason: String,
}

/// Checks every signature, and every tarball against its entry, with no help from the cache. Finds all faults.
pub fn verify_registry(client: &Client, observer: &dyn Observer) -> Result<Audit> {
    let mut client = client.auditor();
    let id = existing_id(&mut client, observer)?;
    let listed = client.names(observer)?.ok_or_else(|| {
        error!(Invalid, "{} is a static server, which cannot list its skills", client.location())
            .hint("verify the git repository that it was checked out from")
    })?;
    // A log that has vanished is not listed.
    let names = Vec::from_iter(listed.into_iter().chain(client.remembered_names()?).collect::<BTreeSet<_>>());

    let void = void_entries(REGISTRY_LOG, client.registry().map_or(&[], RegistryLog::void));
    let mut audit = Audit { id, skills: 0, releases: 0, void, faults: Vec::new() };
    for (index, names) in names.chunks(SKILLS_AT_ONCE).enumerate() {
        // A client keeps every log that it has read.
        if index > 0 {
            client = client.auditor();
            if existing_id(&mut client, observer)? != id {
                bail!(Untrusted, "{} became another registry while it was verified", client.location());
            }
        }
        verify_skills(&mut client, names, &mut audit, observer)?;
    }
    Ok(audit)
}

fn verify_skills(client: &mut Client, names: &[Name], audit: &mut Audit, observer: &dyn Observer) -> Result<()> {
    for batch in names.chunks(BATCH) {
        find_faults(batch, &mut audit.faults, &mut |names| client.sync(names, Scope::Named, observer))?;
    }
    let logs: Vec<_> = names.iter().filter_map(|name| client.log(name).cloned()).collect();
    let mut releases = Vec::new();
    for log in &logs {
        audit.void.extend(void_entries(&skill_log_path(log.name()), log.void()));
        let served = log.releases().iter().filter(|it| !it.yanked.as_ref().is_some_and(|yank| yank.purged));
        releases.extend(served.map(|published| (log.name(), &published.release)));
    }
    audit.skills += logs.len();
    audit.releases += releases.len();
    observer.begin("Verifying", releases.len());
    releases.chunks(BATCH).try_for_each(|batch| {
        find_faults(batch, &mut audit.faults, &mut |releases| check_tarballs(client, releases, observer))
    })
}

fn check_tarballs(client: &mut Client, releases: &[(&Name, &Release)], observer: &dyn Observer) -> Result<()> {
    let wanted = releases.iter().map(|(name, release)| Wanted { name: (*name).clone(), digest: release.digest });
    let check = |index: usize, bytes: &mut dyn Read| {
        let (name, release) = releases[index];
        let mut bytes = bytes.take(u64::MAX);
        let outcome = tarball::inspect(&mut bytes).and_then(|contents| contents.check_release(name, release));
        let outcome = outcome.and_then(|()| match u64::MAX - bytes.limit() {
            size if size == release.size => Ok(()),
            size => bail!(Untrusted, "the tarball has {size} bytes, and its entry says {}", release.size),
        });
        outcome.map_err(|error| error.context(format_args!("`{name}@{}`", release.version)))
    };
    client.download(&[], &wanted.collect::<Vec<_>>(), &check, observer)
}

/// A check stops at its first fault, so a batch that fails is halved until each fault stands alone.
fn find_faults<T>(items: &[T], faults: &mut Vec<Error>, check: &mut impl FnMut(&[T]) -> Result<()>) -> Result<()> {
    match check(items) {
        Ok(()) => {}
        Err(error) if matches!(error.kind, ErrorKind::Unreachable | ErrorKind::Denied) => return Err(error),
        Err(fault) if items.len() == 1 => faults.push(fault),
        Err(_) => {
            let (first, second) = items.split_at(items.len() / 2);
            find_faults(first, faults, check)?;
            find_faults(second, faults, check)?;
        }
    }
    Ok(())
}

fn void_entries(log: &str, void: &[Void]) -> Vec<VoidEntry> {
    void.iter()
        .map(|void| VoidEntry { log: log.into(), line: void.line, reason: void.reason.message.clone() })
        .collect()
}
