use skillpkg_format::{Name, Result};

use crate::context::Context;
use crate::shared::change::{ChangeOptions, Report};
use crate::shared::options::SourceOptions;

/// Move the exact versions that an environment's upstream tried into it
///
/// Versions and removals are copied from the upstream's lock, and must pass the environment's gate. If they do not,
/// nothing changes.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  skillpkg promote staging\n  skillpkg promote prod pdf2text --dry-run")]
pub struct Args {
    /// The environment to promote to
    #[arg(value_name = "ENV")]
    env: Name,

    /// Take only these skills, with what they need [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<Name>,

    #[command(flatten)]
    sources: SourceOptions,

    #[command(flatten)]
    change: ChangeOptions,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let mut session = args.sources.open(Some(&args.env), context)?;
    let (from, plan) = session.plan_promote(&args.names)?;
    let options = skillpkg_ops::ChangeOptions { is_promotion: true, ..args.change.options(&session, context) };
    let outcome = skillpkg_ops::apply(&mut session, plan, options)?;
    let report = Report::new(&session, &outcome, args.change.dry_run).field("from", from.as_str().into());
    report.summary(["Promoted", "Would promote"], format!("`{from}` to `{}`", args.env)).show(context);
    Ok(())
}
