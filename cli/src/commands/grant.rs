use std::path::PathBuf;

use serde_json::json;
use skillpkg_format::skill::{Entry, Manifest, Permission};
use skillpkg_format::{Name, Observer, Result, Silent, error};

use super::changing::EnvOption;
use crate::context::Context;
use crate::table::Table;

/// Show what a skill asks for, and allow it
///
/// With no option, the skill gets the level, network and secrets that its manifest asks for. With options, it gets its
/// level and just what they name. Folders are never given unless you name them.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  skillpkg grant web_extract\n  skillpkg grant pdf2text --read contracts --env prod"
)]
pub struct Args {
    /// An installed skill
    name: Name,

    /// Let it read this folder or file
    #[arg(long, value_name = "DIR")]
    read: Vec<PathBuf>,

    /// Let it read and write this folder
    #[arg(long, value_name = "DIR")]
    write: Vec<PathBuf>,

    /// Let it open network connections
    #[arg(long)]
    network: bool,

    /// Give it a variable, filled from the host's variable of the same name or from HOST_NAME
    #[arg(long, value_name = "NAME[=HOST_NAME]")]
    secret: Vec<String>,

    /// Take all its grants away
    #[arg(long, conflicts_with_all = ["read", "write", "network", "secret"])]
    revoke: bool,

    /// Show what would be granted, and change nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    env: EnvOption,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let (ui, name, session) = (context.ui, &args.name, args.env.open(context)?);
    if args.revoke {
        if !args.dry_run {
            session.write_grant(name, None, args.env.scope())?;
        }
        let verb = if args.dry_run { "Would revoke" } else { "Revoked" };
        ui.result(&json!({ "name": name, "granted": null }), || ui.status(verb, format!("the grants of `{name}`")));
        return Ok(());
    }
    let lock = session.existing_lock()?;
    let folder = lock.skill(name).map(|skill| session.project.layout.skill(&session.env.name, &skill.name));
    let manifest = folder.map(|folder| Manifest::read(&folder, &Silent)).transpose()?.flatten().ok_or_else(|| {
        error!(NotFound, "`{name}` is not installed in `{}`", session.env.name)
            .hint("install it first, so that you see what it asks for")
            .suggest(name.as_str(), lock.skills.iter().map(|skill| &skill.name).filter(|other| *other != name))
    })?;
    let asks_network =
        manifest.permissions.contains(&Permission::Network) || matches!(manifest.entry, Some(Entry::Url(_)));
    let as_asked = args.read.is_empty() && args.write.is_empty() && args.secret.is_empty() && !args.network;

    let mut grant = session.grant_to_edit(name, args.env.scope());
    grant.level = Some(manifest.level.max(grant.level.unwrap_or_default()));
    grant.enabled = grant.enabled.map(|_| true);
    if args.network || (as_asked && asks_network) {
        grant.network = Some(true);
    }
    for (granted, named) in [(&mut grant.read, &args.read), (&mut grant.write, &args.write)] {
        for path in named {
            let (path, granted) = (session.project.path_for_settings(path)?, granted.get_or_insert_default());
            granted.extend((!granted.contains(&path)).then_some(path));
        }
    }
    for key in manifest.env_keys.iter().filter(|_| as_asked) {
        grant.secrets.get_or_insert_default().entry(key.clone()).or_insert_with(|| key.clone());
    }
    for secret in &args.secret {
        let (key, variable) = secret.split_once('=').unwrap_or((secret, secret));
        // A value in place of a name would be written to a file that is committed.
        let is_name = |text: &str| {
            !text.is_empty() && text.chars().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit() || it == '_')
        };
        if key.is_empty() || !(is_name(variable) || std::env::var_os(variable).is_some()) {
            return Err(error!(Invalid, "`--secret` takes the names of variables, never a value")
                .hint("write `--secret API_KEY=ACME_API_KEY`"));
        }
        grant.secrets.get_or_insert_default().insert(key.into(), variable.into());
    }
    if !args.dry_run {
        session.write_grant(name, Some(&grant), args.env.scope())?;
    }

    let asked = json!({ "level": manifest.level, "permissions": manifest.permissions, "env_keys": manifest.env_keys });
    ui.result(&json!({ "name": name, "asked": asked, "granted": grant }), || {
        let yes = |it: bool| if it { "yes" } else { "no" }.to_owned();
        let list = |items: Vec<String>| if items.is_empty() { "no".into() } else { items.join(", ") };
        let paths =
            |paths: &Option<Vec<PathBuf>>| list(paths.iter().flatten().map(|it| it.display().to_string()).collect());
        let secrets = grant.secrets.iter().flatten().map(|(key, variable)| format!("{key} from ${variable}"));
        let mut table = Table::new(["", "Asked", "Granted"]);
        for (what, asked, granted) in [
            ("level", manifest.level.to_string(), grant.level.unwrap_or_default().to_string()),
            ("network", yes(asks_network), yes(grant.network == Some(true))),
            ("read", yes(manifest.permissions.contains(&Permission::Read)), paths(&grant.read)),
            ("write", yes(manifest.permissions.contains(&Permission::Write)), paths(&grant.write)),
            ("secrets", list(manifest.env_keys.clone()), list(secrets.collect())),
        ] {
            table.row([what.into(), asked.into(), granted.into()]);
        }
        ui.out(table);
        ui.status(
            if args.dry_run { "Would grant" } else { "Granted" },
            format!("in `{}`", session.project.settings_path().display()),
        );
    });
    for (permission, granted, option) in
        [(Permission::Read, &grant.read, "read"), (Permission::Write, &grant.write, "write")]
    {
        if manifest.permissions.contains(&permission) && granted.is_none() {
            ui.note(&format!("`{name}` asks to {option} files: name a folder with `--{option} DIR`"));
        }
    }
    Ok(())
}
