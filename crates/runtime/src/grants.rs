//! From what a manifest asks and a project gives to what a worker may do.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;
use skillpkg_format::call::code;
use skillpkg_format::skill::{Entry, Manifest, Permission};
use skillpkg_format::{Name, Result, error};

use crate::worker::{Policy, Sandbox};
use crate::{Deployed, Failure, Host, Skill};

/// `skillpkg grant NAME`, for the environment `env`.
fn grant_command(name: &Name, env: &Name) -> String {
    let name = name.base();
    if env.as_str() == "dev" { format!("skillpkg grant {name}") } else { format!("skillpkg grant {name} --env {env}") }
}

pub fn refuse_unsafe(skill: &Skill, env: &Name) -> Result<(), Failure> {
    let Some(release) = skill.unsafe_release() else { return Ok(()) };
    let name = release.name.base();
    Err(Failure::new(code::PERMISSION_DENIED, format!("`{name}@{}` is yanked for security", release.version))
        .hint(format!("no grant allows it: the user must run `skillpkg update {name} --env {env}`")))
}

/// Refuses a skill that is switched off, or whose level is not granted.
pub fn admit(skill: &Deployed, manifest: &Manifest, env: &Name) -> Result<(), Failure> {
    let name = &skill.installed.locked.name;
    let denied = |why: String| {
        let hint = format!("only the user can allow it, by running `{}`", grant_command(name, env));
        Err(Failure::new(code::PERMISSION_DENIED, why).hint(hint))
    };
    if skill.grant.enabled == Some(false) {
        return denied(format!("`{name}` is switched off in this project"));
    }
    if manifest.level > skill.grant.level.unwrap_or_default() {
        return denied(format!("`{name}` has the level `{}`, which this project has not granted", manifest.level));
    }
    if matches!(manifest.entry, Some(Entry::Url(_))) && skill.grant.network != Some(true) {
        return denied(format!(
            "`{name}` sends its arguments to a URL, and this project has not granted it the network"
        ));
    }
    Ok(())
}

/// What the skill asks for and has not been given, with the command that gives it.
pub fn lacking(skill: &Deployed, manifest: &Manifest, env: &Name) -> Option<String> {
    let (grant, command) = (&skill.grant, grant_command(&skill.installed.locked.name, env));
    if let Err(refusal) = admit(skill, manifest, env) {
        return Some(format!("{}; run `{command}`", refusal.message));
    }
    let has = |paths: &Option<Vec<PathBuf>>| paths.as_ref().is_some_and(|paths| !paths.is_empty());
    let option = manifest.permissions.iter().find_map(|permission| match permission {
        _ if skill.sandbox == Sandbox::Off => None,
        Permission::Network => (grant.network != Some(true)).then_some("--network"),
        Permission::Read => (!has(&grant.read) && !has(&grant.write)).then_some("--read DIR"),
        Permission::Write => (!has(&grant.write)).then_some("--write DIR"),
    })?;
    Some(format!("it asks for a permission that it has not been given; run `{command} {option}`"))
}

/// Adds the command that would help to a failure that a missing grant may have caused.
pub fn explain(failure: Failure, skill: &Deployed, manifest: &Manifest, env: &Name) -> Failure {
    let command = grant_command(&skill.installed.locked.name, env);
    let lacks_network = manifest.permissions.contains(&Permission::Network) && skill.grant.network != Some(true);
    if failure.hint.is_some() && !failure.raised {
        // The runtime knows the cause, such as a failed import or a system that cannot confine.
        failure
    } else if failure.code == code::PERMISSION_DENIED {
        let own = failure.hint.as_ref().map(|hint| format!("{hint}; ")).unwrap_or_default();
        failure.hint(format!(
            "{own}only the user can allow it, by running `{command}` with `--read DIR`, `--write DIR` or `--network`"
        ))
    } else if lacks_network && !code::is_callers_mistake(&failure.code) {
        failure.hint(format!("the skill asks for the network and has not been given it: the user can run `{command}`"))
    } else {
        failure
    }
}

/// Fails if a secret that the manifest needs is not granted, or not set.
pub fn policy(skill: &Deployed, manifest: &Manifest, host: &Host, env: &Name) -> Result<Policy> {
    let (name, grant) = (&skill.installed.locked.name, skill.grant.clone());
    let granted = grant.secrets.unwrap_or_default();
    for key in &manifest.env_keys {
        let Some(variable) = granted.get(key) else {
            return Err(error!(NotFound, "`{name}` needs the secret `{key}`, which this project has not granted")
                .hint(format!("run `{}`, and set `{key}`", grant_command(name, env))));
        };
        // A CI system sets a secret that it lacks to the empty text.
        if host.variables.get(variable).is_none_or(String::is_empty) {
            return Err(error!(
                NotFound,
                "`{name}` needs the secret `{key}`, and the variable `{variable}` is not set, or empty"
            )
            .hint(format!("set `{variable}` where skillpkg runs")));
        }
    }
    Ok(Policy {
        sandbox: skill.sandbox,
        network: grant.network == Some(true),
        read: grant.read.unwrap_or_default(),
        write: grant.write.unwrap_or_default(),
        secrets: granted
            .into_iter()
            .filter_map(|(key, variable)| Some((key, host.variables.get(&variable)?.clone())))
            .collect(),
    })
}

/// The regular files that the strings in `arguments` name. Folders are left out: naming one opens too much.
pub fn files_named_in(arguments: &Value, working_folder: &Path) -> Vec<PathBuf> {
    let (mut files, mut pending) = (BTreeSet::new(), vec![arguments]);
    while let Some(value) = pending.pop() {
        match value {
            Value::String(text) => {
                let path = fs_err::canonicalize(working_folder.join(text)).ok();
                // What `/proc` holds, such as a process's variables, only looks like a file.
                files.extend(path.filter(|path| path.is_file() && !path.starts_with("/proc")));
            }
            Value::Array(items) => pending.extend(items),
            Value::Object(object) => pending.extend(object.values()),
            _ => {}
        }
    }
    files.into_iter().collect()
}
