use serde_json::json;
use skillpkg_format::log::Yank;
use skillpkg_format::{Name, Result, Version};

use crate::context::Context;
use crate::shared::options::RegistryOption;

/// Keep a published version out of new locks
///
/// Without `--purge` nothing is deleted: a lock that holds the version still installs it, with a warning.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg yank pdf2text@1.2.0 --reason 'drops the last page'")]
pub struct Args {
    /// The skill and its exact version
    #[arg(value_name = "NAME@VERSION", value_parser = release)]
    release: (Name, Version),

    /// Say why, to everyone who installs it
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,

    /// Also stop installs from a lock
    #[arg(long)]
    security: bool,

    /// Also stop serving its tarball, for good (admins only)
    #[arg(long)]
    purge: bool,

    /// Lift the yank
    #[arg(long, conflicts_with_all = ["reason", "security", "purge"])]
    undo: bool,

    #[command(flatten)]
    registry: RegistryOption,
}

fn release(text: &str) -> Result<(Name, Version), String> {
    let expected = "expected a name and an exact version, as in `pdf2text@1.2.0`";
    let (name, version) = text.split_once('@').ok_or(expected)?;
    let name = name.trim().parse::<Name>().map_err(|_| expected)?;
    Ok((name, version.trim().trim_start_matches(['v', '=']).parse().map_err(|_| expected)?))
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let ((name, version), ui) = (args.release, context.ui);
    let reason = args.reason.filter(|reason| !reason.trim().is_empty());
    let yank = (!args.undo).then_some(Yank { reason, security: args.security, purged: args.purge });
    let done = skillpkg_ops::yank(&mut args.registry.client(context)?, &name, &version, yank.as_ref(), ui)?;
    let result = json!({
        "name": done.name,
        "version": done.version,
        "yanked": done.yank.is_some(),
        "yank": done.yank,
        "changed": done.changed,
    });
    let release = format!("{}@{}", done.name, done.version);
    ui.result(&result, || match (done.changed, args.undo) {
        (true, false) if args.purge => ui.status("Purged", release),
        (true, false) => ui.status("Yanked", release),
        (true, true) => ui.status("Restored", release),
        (false, false) => ui.status("Unchanged", format!("{release} is already yanked")),
        (false, true) => ui.status("Unchanged", format!("{release} is not yanked")),
    });
    Ok(())
}
