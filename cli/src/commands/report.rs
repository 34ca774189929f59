use skillpkg_format::Result;

use crate::context::Context;

/// One line
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg report")]
pub struct Args {}

pub fn run(_: Args, _: &Context) -> Result<()> {
    todo!()
}
