use std::path::{Path, PathBuf};

use clap_mangen::Man;
use serde_json::json;
use skillpkg_format::Result;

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
    let mut parser = crate::parser("").disable_help_subcommand(true);
    parser.build();
    write_pages(&parser, &folder)?;
    let (ui, path) = (context.ui, folder.to_string_lossy());
    ui.result(&json!({ "path": path }), || ui.status("Wrote", format!("the manual pages to `{path}`")));
    Ok(())
}

fn write_pages(command: &clap::Command, folder: &Path) -> Result<()> {
    let page = Man::new(command.clone()).source(concat!("skillpkg ", env!("CARGO_PKG_VERSION")));
    let mut roff = Vec::new();
    page.render(&mut roff)?;
    let roff = String::from_utf8_lossy(&roff).replace(".SH EXTRA\nExamples:", ".SH EXAMPLES");
    let roff = roff.replace(".SH EXTRA\nExample:", ".SH EXAMPLE");
    // groff reads Latin-1 unless it is told otherwise.
    let escaped = |it: char| if it.is_ascii() { it.to_string() } else { format!("\\[u{:04X}]", u32::from(it)) };
    fs_err::write(folder.join(page.get_filename()), roff.chars().map(escaped).collect::<String>())?;
    command.get_subcommands().try_for_each(|command| write_pages(command, folder))
}
