//! Yanking a version, and undoing that.

use serde::Serialize;
use skillpkg_format::log::{SkillAction, Yank};
use skillpkg_format::{Name, Observer, Result, Version, error};
use skillpkg_registry::Location;
use skillpkg_registry::client::Client;
use skillpkg_registry::remote::{Remote, Submission};
use skillpkg_registry::store::Store;

#[derive(Debug, Serialize)]
pub struct Yanked {
    pub name: Name,
    pub version: Version,
    /// The version's state afterwards.
    pub yank: Option<Yank>,
    /// False if it was in that state already, so that nothing was written.
    pub changed: bool,
}

/// Yanks a version, or with `None` restores it. A second yank adds to the first: only undoing lifts a security flag.
pub fn yank(
    client: &mut Client,
    name: &Name,
    version: &Version,
    yank: Option<&Yank>,
    observer: &dyn Observer,
) -> Result<Yanked> {
    let is_purge = yank.is_some_and(|yank| yank.purged);
    let done = client.write(std::slice::from_ref(name), observer, |draft, client| {
        let log = client.skill(name).ok_or_else(|| client.unknown_skill(name))?;
        let published = log.release(version).ok_or_else(|| {
            error!(NotFound, "`{name}` has no version {version}").hint(format!("`skillpkg info {name}` lists them"))
        })?;
        let earlier = published.yanked.clone().unwrap_or_default();
        let yank = yank.map(|yank| Yank {
            reason: yank.reason.clone().or(earlier.reason),
            security: yank.security || earlier.security,
            purged: yank.purged || earlier.purged,
        });
        let (version, changed) = (published.release.version.clone(), yank != published.yanked);
        if changed {
            let action = match yank.clone() {
                Some(yank) => SkillAction::Yank { version: version.clone(), yank },
                None => SkillAction::Unyank { version: version.clone() },
            };
            draft.append(name, action)?;
        }
        Ok(Yanked { name: log.name().clone(), version, yank, changed })
    })?;
    if is_purge {
        if !done.changed {
            finish_purges(client, name, observer)?;
        }
        observer.warn(
            error!(Invalid, "git history, backups and caches keep their copies of `{name}@{version}`")
                .hint("if it held a secret, replace that secret"),
        );
    }
    Ok(done)
}

/// Has the registry delete whatever earlier purges of `name` failed to. A submission with no lines asks for that.
fn finish_purges(client: &mut Client, name: &Name, observer: &dyn Observer) -> Result<()> {
    if client.registry().is_none_or(|registry| registry.packages().is_none()) {
        return Ok(());
    }
    let submission = Submission { skills: [(name.clone(), String::new())].into(), ..Submission::default() };
    let store = match client.location() {
        Location::Http(_) => return client.ask_server(observer, |server| server.submit(&submission)),
        Location::Disk(path) => Store::open(path),
        Location::Git(url) => Store::open_git(url, &client.access().home.cache),
        Location::Embedded => Store::open(&client.access().home.embedded_registry()),
    };
    store?.with_credentials(client.access().object_store.clone()).submit(&submission)
}
