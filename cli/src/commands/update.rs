use skillpkg_format::{Name, Result};

use super::changing::{ChangeOptions, EnvOption, SourceOptions};
use crate::context::Context;

/// Move skills to the newest versions that their ranges allow
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  skillpkg update --dry-run\n  skillpkg update pdf2text")]
pub struct Args {
    /// The skills to move [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<Name>,

    #[command(flatten)]
    env: EnvOption,

    #[command(flatten)]
    sources: SourceOptions,

    #[command(flatten)]
    change: ChangeOptions,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let mut session = args.sources.open(args.env.env.as_ref(), context)?;
    let plan = session.plan_update(&args.names)?;
    args.change.apply(&mut session, plan, args.change.install_options(), context)
}
