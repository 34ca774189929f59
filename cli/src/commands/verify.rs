use serde_json::json;
use skillpkg_format::text::count;
use skillpkg_format::{Result, error};

use crate::context::Context;
use crate::shared::options::EnvOption;

/// Hash every installed file, and compare it with the lock
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg verify --env prod")]
pub struct Args {
    #[command(flatten)]
    env: EnvOption,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let session = args.env.open(context)?;
    let (env, report) = (&session.env.name, session.verify(&session.existing_lock()?)?);
    let differing = report.values().filter(|differences| !differences.is_empty()).count();
    let skills: Vec<_> =
        report.iter().map(|(name, differences)| json!({ "name": name, "differences": differences })).collect();
    context.ui.result(&json!({ "env": env, "ok": differing == 0, "skills": skills }), || {
        if differing == 0 {
            context.ui.status("Verified", format!("{} in `{env}`", count(report.len(), "skill")));
        }
    });
    if differing == 0 {
        return Ok(());
    }
    let faults = report.iter().flat_map(|(name, differences)| differences.iter().map(|it| it.report(env, name)));
    Err(error!(Untrusted, "`{env}` differs from its lock in {}", count(differing, "skill"))
        .with_details(faults)
        .hint(format!("`skillpkg install --force{}` restores it, and backs up any edits", session.env.option())))
}
