use std::path::PathBuf;

use serde_json::json;
use skillpkg_format::skill::Permission;
use skillpkg_format::{Name, Observer, Result};
use skillpkg_ops::{GrantRequest, Granted};

use crate::context::Context;
use crate::shared::options::EnvOption;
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
    let (ui, name, scope, session) = (context.ui, &args.name, args.env.scope(), args.env.open(context)?);
    let path = session.project.settings_path();
    if args.revoke {
        skillpkg_ops::revoke_grant(&session, name, scope, args.dry_run)?;
        let verb = if args.dry_run { "Would revoke" } else { "Revoked" };
        ui.result(&json!({ "name": name, "granted": null }), || ui.status(verb, format!("the grants of `{name}`")));
        return Ok(());
    }
    let request = GrantRequest { read: args.read, write: args.write, network: args.network, secrets: args.secret };
    let granted = skillpkg_ops::grant(&session, name, &request, scope, &context.host(&session.project), args.dry_run)?;
    let Granted { manifest, grant, .. } = &granted;

    let asked = json!({ "level": manifest.level, "permissions": manifest.permissions, "env_keys": manifest.env_keys });
    ui.result(&json!({ "name": name, "asked": asked, "granted": grant }), || {
        ui.out(comparison(&granted));
        let reach = match args.env.name.is_some() || session.env.settings.grants.contains_key(name) {
            true => format!("`{}`", session.env.name),
            false => {
                let others = session.project.settings.env.iter().filter(|(_, env)| env.grants.contains_key(name));
                match Vec::from_iter(others.map(|(env, _)| format!("`{env}`"))).join(", ") {
                    others if others.is_empty() => "every environment".to_owned(),
                    others => format!("every environment, except where its grant in {others} says otherwise"),
                }
            }
        };
        ui.status(
            if args.dry_run { "Would grant" } else { "Granted" },
            format!("for {reach}, in `{}`", path.display()),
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

fn comparison(Granted { manifest, asks_network, grant }: &Granted) -> Table {
    let yes = |it: bool| if it { "yes" } else { "no" }.to_owned();
    let list = |items: Vec<String>| if items.is_empty() { "no".into() } else { items.join(", ") };
    let paths =
        |paths: &Option<Vec<PathBuf>>| list(paths.iter().flatten().map(|it| it.display().to_string()).collect());
    let secrets = grant.secrets.iter().flatten().map(|(key, variable)| format!("{key} from ${variable}"));
    let mut table = Table::new(["", "Asked", "Granted"]);
    for (what, asked, granted) in [
        ("level", manifest.level.to_string(), grant.level.unwrap_or_default().to_string()),
        ("network", yes(*asks_network), yes(grant.network == Some(true))),
        ("read", yes(manifest.permissions.contains(&Permission::Read)), paths(&grant.read)),
        ("write", yes(manifest.permissions.contains(&Permission::Write)), paths(&grant.write)),
        ("secrets", list(manifest.env_keys.clone()), list(secrets.collect())),
    ] {
        table.row([what.into(), asked.into(), granted.into()]);
    }
    table
}
