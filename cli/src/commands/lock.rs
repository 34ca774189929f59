use skillpkg_format::Result;
use skillpkg_format::text::count;
use skillpkg_project::InstallOptions;

use crate::context::Context;
use crate::shared::change::Report;
use crate::shared::options::SessionOptions;

/// Bring the lock in line with skillpkg.toml, and install nothing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg lock --locked")]
pub struct Args {
    #[command(flatten)]
    session: SessionOptions,

    /// Only check that the lock is current
    #[arg(long, visible_alias = "frozen")]
    locked: bool,

    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// Override the environment's gate
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let mut session = args.session.open(context)?;
    let plan = session.plan_sync(args.locked)?;
    let install = InstallOptions { force: args.force, ..InstallOptions::default() };
    let host = context.host(&session.project);
    let options =
        skillpkg_ops::ChangeOptions { install, dry_run: args.dry_run, lock_only: true, host, ..Default::default() };
    let outcome = skillpkg_ops::apply(&mut session, plan, options)?;
    let subject = format!("{} in `{}`", count(outcome.lock.skills.len(), "skill"), session.env.name);
    Report::new(&session, &outcome, args.dry_run).summary(["Locked", "Would lock"], subject).show(context);
    session.end_with_process();
    Ok(())
}
