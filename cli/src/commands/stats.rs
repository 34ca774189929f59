use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use skillpkg_format::call::{CallRecord, code};
use skillpkg_format::text::count;
use skillpkg_format::{Name, Observer, Result, Version, error};
use skillpkg_ops::Reporting;
use skillpkg_quality::health::judge::LOWEST_SUCCESS;
use skillpkg_quality::health::{self, Counts, Filter};
use skillpkg_runtime::Catalog;

use super::changing::EnvOption;
use super::running;
use crate::context::{Context, RegistryOption};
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

    /// Read this log, and the files rotated from it, in place of the environment's; may be repeated
    #[arg(long, value_name = "FILE")]
    calls: Vec<PathBuf>,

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
    let environment = context.environment(args.env.env.as_ref());
    let (files, place) = if args.calls.is_empty() {
        let (project, env) = environment.as_ref().map_err(Clone::clone)?;
        project.require_existing()?;
        (health::files(&project.layout.call_log(&env.name)), format!("`{}`", env.name))
    } else {
        (health::named_files(&args.calls), "the given log".to_owned())
    };
    let filter = Filter { env: args.env.env, since: args.since, skill: args.name };
    if let Some(id) = args.trace {
        let calls = health::trace(&files, &id, &filter, context.ui)?;
        if calls.is_empty() {
            return Err(error!(NotFound, "no call of the trace `{id}` is logged in {place}")
                .hint("a call's trace is `meta.trace_id` in its result; `--env` and `--calls` choose another log"));
        }
        show_trace(&id, &calls, context);
        return Ok(());
    }

    let mut health = health::read(&files, &filter, context.ui)?;
    let is_unlogged = || files.iter().all(|file| fs_err::metadata(file).is_ok_and(|it| it.len() == 0));
    if args.reports || (args.calls.is_empty() && is_unlogged()) {
        let (project, env) = environment.as_ref().map_err(Clone::clone)?;
        let choice = &context.registry_choice(&args.registry, false)?;
        match (Reporting { project, env, choice, observer: context.ui }).read(&files, &filter) {
            Ok(Some(reported)) => {
                if !args.reports && reported.releases().len() > 0 {
                    context.ui.note("no calls are logged here, so these are the ones reported to the registry");
                }
                health.merge(reported);
            }
            Ok(None) if args.reports => {
                return Err(error!(Invalid, "no skill of {place} comes from a registry that keeps reports")
                    .hint("only a `skillpkg-server` does: name one over the same registry with `--registry`"));
            }
            Ok(None) => {}
            Err(fault) if args.reports => return Err(fault),
            Err(fault) => context.ui.note(&format!("the registry's reports were not read: {fault}")),
        }
    }
    let called = health.releases().map(|it| it.name.clone());
    let installed = environment.and_then(|(project, env)| running::inspect_some(&project, &env, called, context));
    let installed = installed.ok().map(|runtime| runtime.loaded());
    let rows = health.versions().map(|(name, version, counts)| Row::new(name, version, counts, installed.as_deref()));
    let rows: Vec<_> = rows.collect();
    context.ui.result(&json!({ "skills": rows }), || {
        if !rows.is_empty() {
            return context.ui.out(summary(&rows));
        }
        let of = filter.skill.map(|name| format!(" of `{name}`")).unwrap_or_default();
        let since = filter.since.map(|time| format!(" since {time:.0}")).unwrap_or_default();
        context.ui.err(format!("no calls{of} are logged in {place}{since}"));
    });
    Ok(())
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a Name,
    version: &'a Version,
    calls: u64,
    judged_calls: u64,
    success_rate: Option<f64>,
    rejection_rate: Option<f64>,
    retries: u64,
    retries_that_helped: u64,
    retry_success_rate: Option<f64>,
    p50_ms: Option<f64>,
    p95_ms: Option<f64>,
    /// Known only for the version that is installed.
    sla_ms: Option<u64>,
    over_sla: Option<bool>,
    failures: BTreeMap<String, u64>,
    first: Option<Timestamp>,
    last: Option<Timestamp>,
}

impl<'a> Row<'a> {
    fn new(name: &'a Name, version: &'a Version, counts: Counts, installed: Option<&Catalog>) -> Self {
        let skill = installed.and_then(|it| it.skill(name)).filter(|skill| skill.locked().version == *version);
        let sla_ms = skill.and_then(|skill| skill.manifest()?.latency_sla_ms);
        Self {
            name,
            version,
            calls: counts.calls,
            judged_calls: counts.judged_calls(),
            success_rate: counts.success_rate(),
            rejection_rate: counts.rejection_rate(),
            retries: counts.retries,
            retries_that_helped: counts.retries_that_helped,
            retry_success_rate: counts.retry_success_rate(),
            p50_ms: counts.p50_ms(),
            p95_ms: counts.p95_ms(),
            sla_ms,
            over_sla: counts.p95_ms().zip(sla_ms).map(|(p95, sla)| p95 > sla as f64),
            first: counts.first,
            last: counts.last,
            failures: counts.failures,
        }
    }
}

fn summary(rows: &[Row]) -> Table {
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
            row.version.into(),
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

#[derive(Serialize)]
struct Step<'a> {
    skill: &'a Name,
    version: &'a Version,
    /// From the start of the trace's first call to the start of this one.
    offset_ms: i64,
    latency_ms: f64,
    code: Option<&'a str>,
    retried: bool,
    args: &'a str,
    /// The number, from 1, of the first call of this skill with the same arguments.
    repeats: Option<usize>,
}

fn show_trace(id: &str, calls: &[CallRecord], context: &Context) {
    let (start, mut first_with) = (health::began_ms(&calls[0]), HashMap::new());
    let steps = calls.iter().zip(1..).map(|(call, number)| Step {
        skill: &call.skill,
        version: &call.version,
        offset_ms: health::began_ms(call) - start,
        latency_ms: call.latency_us as f64 / 1000.0,
        code: call.code.as_deref(),
        retried: call.retried,
        args: &call.args,
        repeats: Some(*first_with.entry((&call.skill, &call.args)).or_insert(number)).filter(|it| *it != number),
    });
    let steps: Vec<_> = steps.collect();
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
