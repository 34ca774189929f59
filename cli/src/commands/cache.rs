use indicatif::HumanBytes;
use serde_json::json;
use skillpkg_format::Result;
use skillpkg_ops::cache;

use crate::context::Context;

/// Show or empty the cache of logs and tarballs
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg cache size")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print the cache's folder
    #[command(after_help = "Example:\n  skillpkg cache dir")]
    Dir,
    /// Print how much the cache holds
    #[command(after_help = "Example:\n  skillpkg cache size")]
    Size,
    /// Empty the cache
    ///
    /// Your key, the embedded registry, pinned ids and remembered heads stay. A project that was installed with
    /// `--link-mode symlink` needs another `skillpkg install`.
    #[command(after_help = "Example:\n  skillpkg cache clean")]
    Clean,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let (home, ui) = (context.home()?, context.ui);
    let path = home.cache.to_string_lossy();
    match args.command {
        Command::Dir => ui.result(&json!({ "path": path }), || ui.out(&path)),
        Command::Size => {
            let bytes = cache::size(&home)?;
            ui.result(&json!({ "path": path, "bytes": bytes }), || ui.out(HumanBytes(bytes)));
        }
        Command::Clean => {
            let bytes = cache::clean(&home)?;
            ui.result(&json!({ "path": path, "removed_bytes": bytes }), || ui.status("Removed", HumanBytes(bytes)));
        }
    }
    Ok(())
}
