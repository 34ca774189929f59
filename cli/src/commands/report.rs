use serde_json::json;
use skillpkg_format::Result;
use skillpkg_format::text::count;
use skillpkg_ops::{ReportOptions, Reported};

use crate::context::Context;
use crate::shared::options::{EnvOption, LogOption, RegistryOption};

/// Send counts of calls to the server that the skills came from
///
/// Counts go by project, environment, skill version and day. No argument, result, trace id or path is sent, and
/// reporting a log again never counts a call twice.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg report --env prod --dry-run")]
pub struct Args {
    #[command(flatten)]
    env: EnvOption,

    #[command(flatten)]
    calls: LogOption,

    /// Print exactly what would be sent, and send nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    registry: RegistryOption,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let ((project, env), ui) = (args.env.read(context)?, context.ui);
    // As in `stats`, every environment of a named log counts unless `--env` picks one.
    let every_env = args.env.name.is_none() && !args.calls.named.is_empty();
    let options = ReportOptions { calls: args.calls.named, every_env, dry_run: args.dry_run };
    let choice = context.registry_choice(&args.registry, false)?;
    let Reported { deliveries, sent, left_out } = skillpkg_ops::report(&project, &env, &choice, &options, ui)?;
    let name = project.name()?;
    let result = json!({
        "project": name, "calls": sent, "left_out": left_out, "deliveries": deliveries, "dry_run": args.dry_run,
    });
    ui.result(&result, || {
        for delivery in &deliveries {
            let what = format!("{} of {name} to {}", count(delivery.calls() as usize, "call"), delivery.registry);
            if args.dry_run {
                delivery.reports.iter().for_each(|report| ui.json(&json!(report)));
                ui.status("Would report", format!("{what}; nothing was sent"));
            } else {
                ui.status("Reported", what);
            }
        }
        if left_out > 0 {
            let calls = count(left_out as usize, "call");
            ui.status(
                "Skipped",
                format!("{calls}: of another source or environment, of a skill that has left the lock, or too old"),
            );
        } else if deliveries.is_empty() {
            ui.err("no calls are logged, so there is nothing to report");
        }
    });
    Ok(())
}
