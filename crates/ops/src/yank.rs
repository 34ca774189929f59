//! Yanking a version, and undoing that.

use serde::Serialize;
use skillpkg_format::log::{SkillAction, Yank};
use skillpkg_format::{Name, Observer, Result, Version, error};
use skillpkg_registry::client::Client;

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
            client.finish_purges(name, observer)?;
        }
        observer.warn(
            error!(Invalid, "git history, backups and caches keep their copies of `{name}@{version}`")
                .hint("if it held a secret, replace that secret"),
        );
    }
    Ok(done)
}
