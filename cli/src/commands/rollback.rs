use skillpkg_format::{Name, Result};

use crate::context::Context;
use crate::shared::change::{ChangeOptions, Report};
use crate::shared::options::SourceOptions;

/// Put an environment back as it was before its last change
///
/// The earlier lock comes from .skillpkg/, or else from git. No gate applies; only a security yank stops a rollback.
/// A second rollback undoes the first.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  skillpkg rollback prod\n  skillpkg rollback prod --to v1.4.0")]
pub struct Args {
    /// The environment to roll back
    #[arg(value_name = "ENV")]
    env: Name,

    /// Restore the lock of this git revision
    #[arg(long, value_name = "GIT_REV")]
    to: Option<String>,

    #[command(flatten)]
    sources: SourceOptions,

    #[command(flatten)]
    change: ChangeOptions,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let mut session = args.sources.open(Some(&args.env), context)?;
    let (origin, plan) = session.plan_rollback(args.to.as_deref())?;
    let options = skillpkg_ops::ChangeOptions { is_retreat: true, ..args.change.options(&session, context) };
    let outcome = skillpkg_ops::apply(&mut session, plan, options)?;
    let report = Report::new(&session, &outcome, args.change.dry_run);
    report.summary(["Rolled back", "Would roll back"], format!("`{}` to {origin}", args.env)).show(context);
    Ok(())
}
