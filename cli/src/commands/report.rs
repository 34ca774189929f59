use serde_json::json;
use skillpkg_format::Result;
use skillpkg_format::text::count;
use skillpkg_ops::Reporting;
use skillpkg_quality::health::report::Report;

use crate::context::Context;
use crate::shared::options::EnvOption;
use crate::shared::options::LogOption;
use crate::shared::options::RegistryOption;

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
    project.require_existing()?;
    let files = skillpkg_ops::call_logs(&project, &env, &args.calls.named);
    let reports = skillpkg_ops::reports_of(&project, &files)?;
    let mut names = vec![env.name];
    // As in `stats`, every environment of a named log counts unless `--env` picks one.
    if args.env.name.is_none() && !args.calls.named.is_empty() {
        names = project.environment_names();
        names.retain(|name| reports.iter().flat_map(|it| &it.rows).any(|row| row.env == *name));
    }
    let (choice, mut deliveries) = (context.registry_choice(&args.registry, false)?, Vec::new());
    for name in &names {
        let env = project.environment(Some(name))?;
        let reporting = Reporting { project: &project, env: &env, choice: &choice, observer: ui };
        deliveries.extend(reporting.send(&reports, args.dry_run)?);
    }
    deliveries.retain(|it| !it.reports.is_empty());

    let (name, sent) = (project.name()?, deliveries.iter().map(|it| calls(&it.reports)).sum::<u64>());
    let left_out = calls(&reports).saturating_sub(sent);
    let result = json!({
        "project": name, "calls": sent, "left_out": left_out, "deliveries": deliveries, "dry_run": args.dry_run,
    });
    ui.result(&result, || {
        for delivery in &deliveries {
            let what =
                format!("{} of {name} to {}", count(calls(&delivery.reports) as usize, "call"), delivery.registry);
            if args.dry_run {
                delivery.reports.iter().for_each(|report| ui.json(&json!(report)));
                ui.status("Would report", format!("{what}; nothing was sent"));
            } else {
                ui.status("Reported", what);
            }
        }
        if left_out > 0 {
            let calls = count(left_out as usize, "call");
            ui.status("Skipped", format!("{calls}: of another source or environment, or too old"));
        } else if deliveries.is_empty() {
            ui.err("no calls are logged, so there is nothing to report");
        }
    });
    Ok(())
}

fn calls(reports: &[Report]) -> u64 {
    reports.iter().flat_map(|it| &it.rows).map(|row| row.counts.calls).sum()
}
