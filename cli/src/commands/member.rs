use std::path::Path;

use jiff::Timestamp;
use serde_json::json;
use skillpkg_format::log::{Member, Role};
use skillpkg_format::text::count;
use skillpkg_format::{Error, Name, Observer, PublicKey, Result, period};

use crate::context::Context;
use crate::shared::options::RegistryOption;
use crate::table::{Cell, Table};
use crate::ui::{DIM, RED};

/// Add, list and revoke the members of a registry
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg member add ci --key 'ssh-ed25519 AAAA…' --role reader")]
pub struct Args {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    registry: RegistryOption,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Let a key in; only an admin may
    #[command(after_help = "Example:\n  skillpkg member add ci --key 'ssh-ed25519 AAAA…' --role reader")]
    Add {
        /// What the member is called
        name: Name,

        /// The line that `skillpkg key show` prints for them
        // Parsed later: clap would repeat a private key that was pasted by mistake.
        #[arg(long, value_name = "PUBLIC_KEY", allow_hyphen_values = true)]
        key: String,

        /// What they may do; it never changes
        #[arg(long, default_value = "publisher")]
        role: RoleOption,
    },
    /// Show every member
    #[command(after_help = "Example:\n  skillpkg member list")]
    List,
    /// End a key's authority, and that of its tokens; what it has signed so far stands
    #[command(after_help = "Example:\n  skillpkg member revoke ci --since 2027-03-01 --dry-run")]
    Revoke {
        /// The member
        name: Name,

        /// For a leaked key: also void what it signed from this date or time on, or in this last period, such as `2d`
        #[arg(long, value_name = "TIME", value_parser = period::parse_past)]
        since: Option<Timestamp>,

        /// Show which releases would stand, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum RoleOption {
    /// Manages members, and may write to every skill
    Admin,
    /// Publishes new names, and those that they own
    Publisher,
    /// Reads and reports
    Reader,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let (ui, mut client) = (context.ui, args.registry.client(context)?);
    match args.command {
        Command::Add { name, key, role } => {
            let key: PublicKey = key.parse().map_err(|fault: Error| match Path::new(&key).is_file() {
                true => fault.hint(r#"give the line and not its file, as in `--key "$(cat key.pub)"`"#),
                false => fault,
            })?;
            let role = match role {
                RoleOption::Admin => Role::Admin,
                RoleOption::Publisher => Role::Publisher,
                RoleOption::Reader => Role::Reader,
            };
            let changed = skillpkg_ops::add_member(&mut client, &name, key, role, ui)?;
            ui.result(&json!({ "name": name, "key": key, "role": role, "changed": changed }), || {
                ui.status(if changed { "Added" } else { "Unchanged" }, format!("`{name}`, with the role `{role}`"));
            });
        }
        Command::List => {
            let members = skillpkg_ops::members(&mut client, ui)?;
            let describe = |it: &Member| json!({ "name": it.name, "key": it.key, "role": it.role, "added": it.added, "revoked": it.revoked.is_some() });
            ui.result(&json!({ "members": members.iter().map(describe).collect::<Vec<_>>() }), || {
                if members.is_empty() {
                    return ui.err(format!("{} has no members yet", client.location()));
                }
                let mut table = Table::new(["Member", "Role", "Added", "Key"]);
                for Member { name, role, added, key, revoked } in &members {
                    let role = if revoked.is_some() { Cell::styled(RED, "revoked") } else { role.into() };
                    table.row([name.into(), role, added.strftime("%F").into(), Cell::styled(DIM, key)]);
                }
                ui.out(table);
            });
        }
        Command::Revoke { name, since, dry_run } => {
            let revoked = skillpkg_ops::revoke_member(&mut client, &name, since, dry_run, ui)?;
            ui.result(
                &json!({ "name": name, "dry_run": dry_run, "kept": revoked.kept, "voided": revoked.voided, "undone": revoked.undone }),
                || {
                    if since.is_some() {
                        revoked.kept.iter().for_each(|release| ui.out(format!("stands  {release}")));
                        revoked.voided.iter().chain(&revoked.undone).for_each(|it| ui.out(format!("void    {it}")));
                        ui.note(
                            "whoever holds a key chooses the times that it signs, so check the releases that stand",
                        );
                    }
                    let tally = format!(
                        "`{name}`: {} standing, {} void",
                        count(revoked.kept.len(), "release"),
                        revoked.voided.len()
                    );
                    ui.status(if dry_run { "Would revoke" } else { "Revoked" }, tally);
                },
            );
        }
    }
    Ok(())
}
