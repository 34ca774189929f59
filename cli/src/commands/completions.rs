use clap_complete::Shell;
use serde_json::json;
use skillpkg_format::Result;

use crate::context::Context;

/// Print a script that completes skillpkg's commands in a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg completions bash > ~/.local/share/bash-completion/completions/skillpkg")]
pub struct Args {
    /// The shell to complete in
    shell: Shell,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::parser(""), "skillpkg", &mut script);
    let script = String::from_utf8_lossy(&script);
    context
        .ui
        .result(&json!({ "shell": args.shell.to_string(), "script": script }), || context.ui.out(script.trim_end()));
    Ok(())
}
