use jiff::Timestamp;
use serde_json::json;
use skillpkg_format::call::{CallRecord, code};
use skillpkg_format::text::count;
use skillpkg_format::{Name, Result, error};
use skillpkg_ops::{Reporting, VersionStats};
use skillpkg_quality::health::judge::LOWEST_SUCCESS;
use skillpkg_quality::health::{self, Filter};

use crate::context::Context;
use crate::shared::options::{EnvOption, LogOption, RegistryOption};
use crate::table::{Cell, Table};
use crate::ui::{DIM, GREEN, RED, YELLOW};

/// Show how skills have behaved, from the call log
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  skillpkg stats --env prod --since 7d\n  skillpkg stats --trace checkout-42")]
pub struct Args {
    /// Only this skill
    name: Option<Name>,

    #[command(flatten)]
    env: EnvOption,

    /// Only calls in this last stretch of time, such as `7d` or `2h`, or since a date in UTC or an RFC 3339 time
    #[arg(long, value_name = "WHEN", value_parser = skillpkg_format::period::parse_past)]
    since: Option<Timestamp>,

    #[command(flatten)]
    calls: LogOption,

    /// Add what other machines have reported to the registry's server; the default when nothing is logged here
    #[arg(long, conflicts_with_all = ["calls", "trace"])]
    reports: bool,

    /// Show the calls of one trace, in order
    #[arg(long, value_name = "ID")]
    trace: Option<String>,

    #[command(flatten)]
    registry: RegistryOption,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    // A log that the user names can be read anywhere, and may hold the calls of any environment.
    let (ui, environment, is_named) = (context.ui, args.env.read(context), !args.calls.named.is_empty());
    let (files, place) = if is_named {
        (health::named_files(&args.calls.named), "the given log".to_owned())
    } else {
        let (project, env) = environment.as_ref().map_err(Clone::clone)?;
        project.require_existing()?;
        (skillpkg_ops::call_logs(project, env, &[]), format!("`{}`", env.name))
    };
    let filter = Filter { env: args.env.name, since: args.since, skill: args.name };
    if let Some(id) = args.trace {
        let calls = health::trace(&files, &id, &filter, ui)?;
        if calls.is_empty() {
            return Err(error!(NotFound, "no call of the trace `{id}` is logged in {place}")
                .hint("a call's trace is `meta.trace_id` in its result; `--env` and `--calls` choose another log"));
        }
        show_trace(&id, &calls, context);
        return Ok(());
    }

    let (environment, mut health) = (environment.ok(), health::read(&files, &filter, ui)?);
    let is_unlogged = || files.iter().all(|file| fs_err::metadata(file).is_ok_and(|it| it.len() == 0));
    if let Some((project, env)) = &environment
        && (args.reports || (!is_named && is_unlogged()))
    {
        let reporting =
            Reporting { project, env, choice: &context.registry_choice(&args.registry, false)?, observer: ui };
        skillpkg_ops::add_reported(&mut health, &reporting, &files, &filter, args.reports)?;
    }
    let rows =
        skillpkg_ops::stats(&health, environment.as_ref().map(|(project, env)| (project, env, context.host(project))));
    ui.result(&json!({ "skills": rows }), || {
        if !rows.is_empty() {
            return ui.out(summary(&rows));
        }
        let of = filter.skill.map(|name| format!(" of `{name}`")).unwrap_or_default();
        let since = filter.since.map(|time| format!(" since {time:.0}")).unwrap_or_default();
        ui.err(format!("no calls{of} are logged in {place}{since}"));
    });
    Ok(())
}

fn summary(rows: &[VersionStats]) -> Table {
    let mut table = Table::new([
        "Skill",
        "Version",
        "Calls",
        "Success",
        "Rejected",
        "p50",
        "p95",
        "SLA",
        "Retries helped",
        "Top failure",
    ]);
    let or_dash = |cell: Option<Cell>| cell.unwrap_or_else(|| Cell::styled(DIM, "-"));
    for row in rows {
        let success = |rate| Cell::styled(if rate < LOWEST_SUCCESS { RED } else { GREEN }, percent(rate));
        let sla = |ms| match row.over_sla {
            Some(true) => Cell::styled(RED, format!("over {}", duration(ms as f64))),
            _ => duration(ms as f64).into(),
        };
        let own_failures = row.failures.iter().filter(|(code, _)| !code::is_callers_mistake(code));
        table.row([
            row.name.into(),
            format!("{}{}", row.version, if row.live { " (live)" } else { "" }).into(),
            row.calls.into(),
            or_dash(row.success_rate.map(success)),
            or_dash(row.rejection_rate.filter(|rate| *rate > 0.0).map(|rate| percent(rate).into())),
            or_dash(row.p50_ms.map(|ms| duration(ms).into())),
            or_dash(row.p95_ms.map(|ms| duration(ms).into())),
            or_dash(row.sla_ms.map(sla)),
            or_dash((row.retries > 0).then(|| format!("{} of {}", row.retries_that_helped, row.retries).into())),
            or_dash(own_failures.max_by_key(|(_, calls)| **calls).map(|(code, n)| format!("{code} ({n})").into())),
        ]);
    }
    table
}

fn show_trace(id: &str, calls: &[CallRecord], context: &Context) {
    let (start, steps) = (health::began_ms(&calls[0]), skillpkg_ops::trace_steps(calls));
    let began = Timestamp::from_millisecond(start).unwrap_or(Timestamp::MIN);
    context.ui.result(&json!({ "trace": id, "began": began, "calls": steps }), || {
        let mut table = Table::new(["#", "Start", "Skill", "Version", "Latency", "Outcome", "Arguments"]);
        for (step, number) in steps.iter().zip(1..) {
            let outcome = format!("{}{}", step.code.unwrap_or("ok"), if step.retried { " after a retry" } else { "" });
            table.row([
                Cell::styled(DIM, number),
                format!("+{}", duration(step.offset_ms as f64)).into(),
                step.skill.into(),
                step.version.into(),
                duration(step.latency_ms).into(),
                Cell::styled(if step.code.is_some() { RED } else { GREEN }, outcome),
                match step.repeats {
                    Some(first) => Cell::styled(YELLOW, format!("same as #{first}")),
                    None => Cell::styled(DIM, format!("{:.8}", step.args)),
                },
            ]);
        }
        context.ui.out(table);
        let took = calls.iter().map(|call| call.time - start).max().unwrap_or(0);
        context.ui.err(format!("{} in {}, from {began:.0}", count(steps.len(), "call"), duration(took as f64)));
    });
}

/// Never rounded to all or none.
fn percent(rate: f64) -> String {
    let shown = if rate > 0.0 && rate < 1.0 { rate.clamp(0.001, 0.999) } else { rate };
    format!("{}%", (shown * 1000.0).round() / 10.0)
}

/// To about three digits.
fn duration(ms: f64) -> String {
    let (amount, unit) = if ms < 1000.0 { (ms, "ms") } else { (ms / 1000.0, "s") };
    let scale = match amount {
        ..10.0 => 100.0,
        ..100.0 => 10.0,
        _ => 1.0,
    };
    format!("{} {unit}", (amount * scale).round() / scale)
}
