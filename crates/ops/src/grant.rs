//! Giving an installed skill what it asks for, and taking it away.

use std::path::PathBuf;

use skillpkg_format::grant::Grant;
use skillpkg_format::skill::{Entry, Manifest, Permission};
use skillpkg_format::{Kind, Name, Result, Silent, error, lock};
use skillpkg_project::{Scope, Session};
use skillpkg_runtime::Host;

/// What to give. If it names nothing, the skill gets the network and secrets that it asks for.
#[derive(Default, PartialEq)]
pub struct GrantRequest {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub network: bool,
    /// Each is `NAME` or `NAME=HOST_NAME`.
    pub secrets: Vec<String>,
}

pub struct Granted {
    pub manifest: Manifest,
    pub asks_network: bool,
    pub grant: Grant,
}

/// Adds the skill's level, and what `request` names, to its grant.
pub fn grant(
    session: &Session,
    name: &Name,
    request: &GrantRequest,
    scope: Scope,
    host: &Host,
    dry_run: bool,
) -> Result<Granted> {
    let (lock, as_asked) = (session.existing_lock()?, *request == GrantRequest::default());
    let leads_to = |name: &&Name| lock::route_of(&lock.routes, name).filter(|_| lock.skill(name).is_none())?.target();
    let mut manifest = match std::iter::successors(Some(name), leads_to).skip(1).last() {
        None => installed_manifest(session, name)?,
        // An alias can only be switched on again, and asks for nothing.
        Some(target) if as_asked && session.grant_to_edit(name, scope).enabled == Some(false) => {
            let (level, permissions, env_keys, entry) = Default::default();
            Manifest { level, permissions, env_keys, entry, ..installed_manifest(session, target)? }
        }
        Some(target) => {
            return Err(error!(Invalid, "`{name}` is only an alias: its calls run under the grant of `{target}`")
                .hint(format!("run `skillpkg grant {target}{}`", session.env.option())));
        }
    };
    if manifest.kind != Kind::Function {
        return Err(error!(Invalid, "`{name}` is not a function skill, so a grant would have no effect")
            .hint("grants go to the skill that is called; they cover the libraries that it imports"));
    }
    let needs_network =
        |it: &Manifest| it.permissions.contains(&Permission::Network) || matches!(it.entry, Some(Entry::Url(_)));
    let mut asks_network = needs_network(&manifest);
    // A canary runs under its skill's grant.
    for canary in lock.skills.iter().filter(|it| it.name.is_canary() && it.name.base() == *name) {
        let mut canary = installed_manifest(session, &canary.name)?;
        asks_network |= needs_network(&canary);
        manifest.level = manifest.level.max(canary.level);
        manifest.permissions.extend(canary.permissions);
        canary.env_keys.retain(|key| !manifest.env_keys.contains(key));
        manifest.env_keys.extend(canary.env_keys);
    }

    let mut grant = session.grant_to_edit(name, scope);
    grant.level = Some(manifest.level.max(grant.level.unwrap_or_default()));
    grant.enabled = grant.enabled.map(|_| true);
    if request.network || (as_asked && asks_network) {
        grant.network = Some(true);
    }
    for (granted, named) in [(&mut grant.read, &request.read), (&mut grant.write, &request.write)] {
        for path in named {
            if !path.exists() {
                return Err(error!(NotFound, "there is no such file or folder").at(path).hint("make it first"));
            }
            let (path, granted) = (session.project.path_for_settings(path)?, granted.get_or_insert_default());
            granted.extend((!granted.contains(&path)).then_some(path));
        }
    }
    for key in manifest.env_keys.iter().filter(|_| as_asked) {
        grant.secrets.get_or_insert_default().entry(key.clone()).or_insert_with(|| key.clone());
    }
    for secret in &request.secrets {
        let (key, variable) = variables_of(secret, host)?;
        grant.secrets.get_or_insert_default().insert(key.into(), variable.into());
    }
    if !dry_run {
        session.write_grant(name, Some(&grant), scope)?;
    }
    Ok(Granted { manifest, asks_network, grant })
}

/// Leaves the skill no grant. A name that the project does not know is refused: the skill that was meant would keep its own.
pub fn revoke_grant(session: &Session, name: &Name, scope: Scope, dry_run: bool) -> Result<()> {
    let (settings, lock) = (&session.project.settings, session.lock()?.unwrap_or_default());
    session.project.require_existing()?;
    let granted = settings.grants.keys().chain(settings.env.values().flat_map(|env| env.grants.keys()));
    let known: Vec<_> = granted.chain(lock.skills.iter().map(|skill| &skill.name)).collect();
    if !known.contains(&name) {
        return Err(error!(NotFound, "`{name}` has no grant, and is not installed in `{}`", session.env.name)
            .hint(format!("`skillpkg list{}` shows what is installed", session.env.option()))
            .suggest(name.as_str(), known));
    }
    if dry_run { Ok(()) } else { session.write_grant(name, None, scope) }
}

fn installed_manifest(session: &Session, name: &Name) -> Result<Manifest> {
    let (lock, env) = (session.existing_lock()?, &session.env);
    let locked = lock.skill(name);
    let folder = locked.map(|skill| session.project.layout.skill(&env.name, &skill.name)).filter(|it| it.exists());
    folder.map(|folder| Manifest::read(&folder, &Silent)).transpose()?.flatten().ok_or_else(|| {
        let spec = if locked.is_some() { String::new() } else { format!(" {name}") };
        error!(NotFound, "`{name}` is not installed in `{}`", env.name)
            .hint(format!("run `skillpkg install{spec}{}` first, so that you see what it asks for", env.option()))
            .suggest(name.as_str(), lock.skills.iter().map(|skill| &skill.name).filter(|other| *other != name))
    })
}

/// The skill's variable and the host's. A value in place of a name would be written to a file that is committed.
fn variables_of<'a>(secret: &'a str, host: &Host) -> Result<(&'a str, &'a str)> {
    let (key, variable) = secret.split_once('=').unwrap_or((secret, secret));
    let is_name = !variable.is_empty() && variable.chars().all(|it| matches!(it, 'A'..='Z' | '0'..='9' | '_'));
    // A value can look like a name, and a shell puts it there for `KEY=$VARIABLE`.
    let is_value = secret.contains('=') && host.variables.values().any(|value| value == variable);
    if key.is_empty() || !((is_name && !is_value) || host.variables.contains_key(variable)) {
        return Err(error!(Invalid, "`--secret` takes the names of variables, never a value")
            .hint("write `--secret API_KEY=ACME_API_KEY`"));
    }
    Ok((key, variable))
}
