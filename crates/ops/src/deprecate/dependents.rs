//! Who in a registry uses a skill.

use serde::Serialize;
use skillpkg_format::{Name, Observer, Range, Result, Version, error};
use skillpkg_registry::client::{Client, Scope};

/// How many logs one request asks for.
const BATCH: usize = 1000;

#[derive(Debug, Serialize)]
pub struct Dependent {
    pub name: Name,
    /// Its latest release.
    pub version: Version,
    /// The versions of the skill that it takes.
    pub range: Range,
}

/// The skills whose latest release depends on `name` and is not yanked, by name.
///
/// This reads every log of the registry, though no tarball, and only the new lines of logs that are cached.
pub fn dependents(client: &mut Client, name: &Name, observer: &dyn Observer) -> Result<Vec<Dependent>> {
    let mut names = client.names(observer)?.ok_or_else(|| {
        error!(Invalid, "{} is a static server, which cannot list its skills", client.location())
            .hint("name the git repository that it was checked out from with `--registry`")
    })?;
    names.sort();
    names.chunks(BATCH).try_for_each(|batch| client.sync(batch, Scope::Named, observer))?;
    let dependent = |other: &Name| {
        let log = client.skill(other)?;
        let release = &log.latest().filter(|latest| latest.yanked.is_none())?.release;
        let range = release.dependencies.get(name)?.clone();
        Some(Dependent { name: log.name().clone(), version: release.version.clone(), range })
    };
    Ok(names.iter().filter_map(dependent).collect())
}
