use serde_json::json;
use skillpkg_format::Result;

use crate::context::Context;

/// Show the key that signs what you publish
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg key show")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print your public key line, first making a key if you have none
    ///
    /// SKILLPKG_KEY names another OpenSSH Ed25519 key file, or holds the key itself.
    #[command(after_help = "Example:\n  skillpkg key show")]
    Show,
}

pub fn run(Args { command: Command::Show }: Args, context: &Context) -> Result<()> {
    let key = context.access(false)?.key()?.public();
    context.ui.result(&json!({ "key": key }), || context.ui.out(key));
    Ok(())
}
