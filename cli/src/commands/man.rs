use std::path::PathBuf;

use serde_json::json;
use skillpkg_format::{Error, Result};

use crate::context::Context;

/// Write a manual page for each command
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg man ~/.local/share/man/man1")]
pub struct Args {
    /// The folder for the pages; it is made if it is missing
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn run(Args { folder }: Args, context: &Context) -> Result<()> {
    fs_err::create_dir_all(&folder)?;
    clap_mangen::generate_to(crate::parser(""), &folder).map_err(|fault| Error::from(fault).at(&folder))?;
    let (ui, path) = (context.ui, folder.to_string_lossy());
    ui.result(&json!({ "path": path }), || ui.status("Wrote", format!("the manual pages to `{path}`")));
    Ok(())
}
