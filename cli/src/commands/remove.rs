use skillpkg_format::{Name, Result};

use crate::context::Context;
use crate::shared::change::{ChangeOptions, Report};
use crate::shared::options::SessionOptions;

/// Remove skills from skillpkg.toml, the lock and the environment's folder
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg remove pdf2text")]
#[command(aliases = ["uninstall", "rm"])]
pub struct Args {
    /// The skills to remove; what only they need goes too
    #[arg(value_name = "NAME", required = true)]
    names: Vec<Name>,

    #[command(flatten)]
    session: SessionOptions,

    #[command(flatten)]
    change: ChangeOptions,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let mut session = args.session.open(context)?;
    let plan = session.plan_remove(&args.names, args.session.env.scope())?;
    let options = args.change.options(&session, context);
    let outcome = skillpkg_ops::apply(&mut session, plan, options)?;
    Report::new(&session, &outcome, args.change.dry_run).show(context);
    Ok(())
}
