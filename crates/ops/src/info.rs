//! What a registry knows of one skill.

use skillpkg_format::log::{Deprecation, Published, Release};
use skillpkg_format::{Digest, Name, Observer, Requirement, Result, error};
use skillpkg_quality::health::report::Usage;
use skillpkg_registry::client::Client;

use crate::{Dependent, callers, dependents};

pub struct Info {
    pub name: Name,
    pub registry: Digest,
    pub owners: Vec<String>,
    /// The newest release in the range: one that is not yanked if possible, and then a stable one.
    pub release: Release,
    /// The flag on that release.
    pub deprecation: Option<Deprecation>,
    /// Those in the range, lowest first.
    pub versions: Vec<VersionInfo>,
    /// The skills that accept one of these versions; absent where they were not looked for.
    pub dependents: Option<Vec<Dependent>>,
    /// Absent where the registry cannot tell.
    pub callers: Option<Vec<Usage>>,
}

pub struct VersionInfo {
    pub published: Published,
    pub signer: String,
    pub deprecation: Option<Deprecation>,
}

/// Dependents are included where a server has them at hand, and at any cost if the user `asked_for_dependents`.
pub fn info(
    client: &mut Client,
    skill: &Requirement,
    asked_for_dependents: bool,
    observer: &dyn Observer,
) -> Result<Info> {
    let name = &skill.name;
    // With no tarballs this is a sync that falls back on the cache.
    client.download(std::slice::from_ref(name), &[], &|_, _| Ok(()), observer)?;
    let is_cheap = client.is_server() && !client.is_offline();
    let mut dependents = match client.skill(name) {
        Some(_) if asked_for_dependents => Some(dependents(client, name, observer)?),
        // Nobody asked, so neither a wait nor a failure is worth it.
        Some(_) if is_cheap => client.finder(observer).and_then(|it| it.dependents_at_hand(name)).unwrap_or_default(),
        _ => None,
    };
    let callers = dependents.as_ref().and_then(|_| callers(client, skill, observer));
    let (log, registry) = client.skill(name).zip(client.registry()).ok_or_else(|| client.unknown_skill(name))?;

    let in_range = |it: &&Published| skill.range.as_ref().is_none_or(|range| range.matches(&it.release.version));
    let versions: Vec<_> = log.releases().iter().filter(in_range).collect();
    let newest = versions.iter().max_by_key(|it| (it.yanked.is_none(), it.release.version.pre.is_empty()));
    let newest = newest.ok_or_else(|| {
        error!(NotFound, "no version of `{name}` matches `{}`", skill.range_or_any())
            .hint(format!("`skillpkg info {name}` lists them"))
    })?;
    if let Some(dependents) = &mut dependents {
        dependents.retain(|user| versions.iter().any(|it| user.range.matches(&it.release.version)));
    }
    let describe = |&published: &&Published| VersionInfo {
        published: published.clone(),
        signer: registry.name_of(&published.signer),
        deprecation: log.deprecation(&published.release.version).cloned(),
    };
    Ok(Info {
        name: log.name().clone(),
        registry: registry.id(),
        owners: log.owners().iter().map(|key| registry.name_of(key)).collect(),
        release: newest.release.clone(),
        deprecation: log.deprecation(&newest.release.version).cloned(),
        versions: versions.iter().map(describe).collect(),
        dependents,
        callers,
    })
}
