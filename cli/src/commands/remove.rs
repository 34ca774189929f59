use skillpkg_format::{Name, Result};

use super::changing::{ChangeOptions, EnvOption, SourceOptions};
use crate::context::Context;

/// Remove skills from skillpkg.toml, the lock and the environment's folder
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg remove pdf2text")]
pub struct Args {
    /// The skills to remove; what only they need goes too
    #[arg(value_name = "NAME", required = true)]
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
    let plan = session.plan_remove(&args.names, args.env.scope())?;
    args.change.apply(&mut session, plan, args.change.install_options(), context)
}
