//! Figures from call logs, by release or along one trace.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use jiff::Timestamp;
use serde::Serialize;
use skillpkg_format::call::CallRecord;
use skillpkg_format::{Name, Result, Version};
use skillpkg_project::{Environment, Project};
use skillpkg_quality::health::{self, Counts, Filter, Health, ReleaseHealth};
use skillpkg_runtime::{Host, Options, Runtime};

use crate::{InstalledEnvironment, Reporting};

/// The files of the logs in `named`, or with none those of the environment's own log.
pub fn call_logs(project: &Project, env: &Environment, named: &[PathBuf]) -> Vec<PathBuf> {
    if named.is_empty() { health::files(&project.layout.call_log(&env.name)) } else { health::named_files(named) }
}

/// Adds the calls that other machines reported to those read from `files`. Unless the user `asked`, a failure is a note.
pub fn add_reported(
    health: &mut Health,
    reporting: &Reporting,
    files: &[PathBuf],
    filter: &Filter,
    asked: bool,
) -> Result<()> {
    match reporting.read(files, filter) {
        Ok(Some(reported)) => {
            if !asked && reported.releases().len() > 0 {
                reporting.observer.note("no calls are logged here, so these are the ones reported to the registry");
            }
            health.merge(reported);
        }
        Ok(None) if asked => return Err(reporting.lacks_a_server()),
        Ok(None) => {}
        Err(fault) if asked => return Err(fault),
        Err(fault) => reporting.observer.note(&format!("the registry's reports were not read: {fault}")),
    }
    Ok(())
}

#[derive(Serialize)]
pub struct VersionStats<'a> {
    pub name: &'a Name,
    pub version: &'a Version,
    /// These calls went to a live folder, not to a release.
    pub live: bool,
    pub calls: u64,
    pub judged_calls: u64,
    pub success_rate: Option<f64>,
    pub rejection_rate: Option<f64>,
    pub retries: u64,
    pub retries_that_helped: u64,
    pub retry_success_rate: Option<f64>,
    pub p50_ms: Option<f64>,
    pub p95_ms: Option<f64>,
    /// Known only for the version that is installed.
    pub sla_ms: Option<u64>,
    pub over_sla: Option<bool>,
    pub failures: BTreeMap<String, u64>,
    pub first: Option<Timestamp>,
    pub last: Option<Timestamp>,
}

/// One row for each version in `health`. An environment that is installed gives their SLAs.
pub fn stats<'a>(health: &'a Health, installed: Option<(&Project, &Environment, Host)>) -> Vec<VersionStats<'a>> {
    let catalog = installed.and_then(|(project, env, host)| {
        let source = InstalledEnvironment::new(project, env, project.root().to_owned()).ok()?;
        let called = health.releases().map(|it| it.name.clone());
        Some(Runtime::new(source.narrowed_to(called), Options::new(host)).ok()?.loaded())
    });
    let row = |(ReleaseHealth { name, version, release, .. }, counts): (&'a ReleaseHealth, Counts)| {
        let (live, skill) = (release.is_none(), catalog.as_ref().and_then(|it| it.skill(name)));
        let skill = skill.filter(|it| it.locked().version == *version && it.locked().source.files().is_none() == live);
        let sla_ms = skill.and_then(|skill| skill.manifest()?.latency_sla_ms);
        VersionStats {
            name,
            version,
            live,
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
    };
    health.versions().map(row).collect()
}

#[derive(Serialize)]
pub struct TraceStep<'a> {
    pub skill: &'a Name,
    pub version: &'a Version,
    /// From the start of the trace's first call to the start of this one.
    pub offset_ms: i64,
    pub latency_ms: f64,
    pub code: Option<&'a str>,
    pub retried: bool,
    pub args: &'a str,
    /// The number, from 1, of the first call of this skill with the same arguments.
    pub repeats: Option<usize>,
}

/// `calls` are those of one trace, in the order in which they began.
pub fn trace_steps(calls: &[CallRecord]) -> Vec<TraceStep<'_>> {
    let mut first_with = HashMap::new();
    let steps = calls.iter().zip(1..).map(|(call, number)| TraceStep {
        skill: &call.skill,
        version: &call.version,
        offset_ms: health::began_ms(call) - health::began_ms(&calls[0]),
        latency_ms: call.latency_us as f64 / 1000.0,
        code: call.code.as_deref(),
        retried: call.retried,
        args: &call.args,
        repeats: Some(*first_with.entry((&call.skill, &call.args)).or_insert(number)).filter(|it| *it != number),
    });
    steps.collect()
}
