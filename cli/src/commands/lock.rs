use serde_json::json;
use skillpkg_format::Result;
use skillpkg_format::text::count;

use super::changing::{EnvOption, SourceOptions, changes_json, changes_table};
use crate::context::Context;

/// Bring the lock in line with skillpkg.toml, and install nothing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg lock --locked")]
pub struct Args {
    #[command(flatten)]
    env: EnvOption,

    /// Only check that the lock is current
    #[arg(long, visible_alias = "frozen")]
    locked: bool,

    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    sources: SourceOptions,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let mut session = args.sources.open(args.env.env.as_ref(), context)?;
    let plan = session.plan_sync(args.locked)?;
    let (env, changes, skills) = (&session.env.name, plan.changes(), plan.lock.skills.len());
    if !args.dry_run {
        session.stage_lock(plan)?.commit(context.ui)?;
    }
    context.ui.result(&json!({ "env": env, "dry_run": args.dry_run, "changes": changes_json(&changes) }), || {
        if !changes.is_empty() {
            context.ui.out(changes_table(&changes));
        }
        context.ui.status(
            if args.dry_run { "Would lock" } else { "Locked" },
            format!("{} in `{env}`", count(skills, "skill")),
        );
    });
    Ok(())
}
