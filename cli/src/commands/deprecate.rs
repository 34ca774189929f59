use skillpkg_format::Result;

use crate::context::Context;

/// One line
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg deprecate")]
pub struct Args {}

pub fn run(_: Args, _: &Context) -> Result<()> {
    todo!()
}

/// One `OLD=NEW` of `--map`.
pub fn renaming(text: &str) -> Result<(String, String)> {
    let pair = text.split_once('=').map(|(old, new)| (old.trim().to_owned(), new.trim().to_owned()));
    pair.filter(|(old, new)| !old.is_empty() && !new.is_empty())
        .ok_or_else(|| skillpkg_format::error!(Invalid, "expected two argument names, as in `order_id=id`"))
}
