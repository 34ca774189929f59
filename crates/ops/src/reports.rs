//! Sending counts of calls to the registries that the skills came from, and reading what others sent.

use std::collections::BTreeSet;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::Serialize;
use skillpkg_format::lock::Lock;
use skillpkg_format::{Digest, Error, ErrorKind, Observer, Requirement, Result, error};
use skillpkg_project::{Environment, Project, RegistryChoice};
use skillpkg_quality::health::report::{KEPT_DAYS, MOST_ROWS, Meter, Report, Row, Usage};
use skillpkg_quality::health::{Filter, Health};
use skillpkg_registry::client::{Client, Scope};

use crate::call_logs;

/// One environment of a project, and the way to its registries.
pub struct Reporting<'a> {
    pub project: &'a Project,
    pub env: &'a Environment,
    pub choice: &'a RegistryChoice,
    pub observer: &'a dyn Observer,
}

/// What one registry is sent.
#[derive(Debug, Serialize)]
pub struct Delivery {
    pub registry: String,
    /// Each is the body of one request.
    pub reports: Vec<Report>,
}

impl Delivery {
    pub fn calls(&self) -> u64 {
        calls_in(&self.reports)
    }
}

fn calls_in(reports: &[Report]) -> u64 {
    reports.iter().flat_map(|it| &it.rows).map(|row| row.counts.calls).sum()
}

pub struct ReportOptions {
    /// The logs to read; none means the environment's own.
    pub calls: Vec<PathBuf>,
    /// Takes the calls of each of the project's environments that the logs hold.
    pub every_env: bool,
    pub dry_run: bool,
}

pub struct Reported {
    pub deliveries: Vec<Delivery>,
    pub sent: u64,
    /// Calls of another source or environment, or too old.
    pub left_out: u64,
}

/// Sends the counts of logged calls to the servers that their skills came from.
pub fn report(
    project: &Project,
    env: &Environment,
    choice: &RegistryChoice,
    options: &ReportOptions,
    observer: &dyn Observer,
) -> Result<Reported> {
    project.require_existing()?;
    let reports = reports_of(project, &call_logs(project, env, &options.calls))?;
    let mut names = vec![env.name.clone()];
    if options.every_env {
        names = project.environment_names();
        names.retain(|name| reports.iter().flat_map(|it| &it.rows).any(|row| row.env == *name));
    }
    let mut deliveries = Vec::new();
    for name in &names {
        let env = &project.environment(Some(name))?;
        deliveries.extend(Reporting { project, env, choice, observer }.send(&reports, options.dry_run)?);
    }
    deliveries.retain(|it| !it.reports.is_empty());
    let sent = deliveries.iter().map(Delivery::calls).sum();
    Ok(Reported { deliveries, sent, left_out: calls_in(&reports).saturating_sub(sent) })
}

impl Reporting<'_> {
    /// Sends each server its share of `reports`. One that fails does not keep the others from theirs.
    pub fn send(&self, reports: &[Report], dry_run: bool) -> Result<Vec<Delivery>> {
        let (env, observer) = (self.env, self.observer);
        let lock = self.project.lock(&env.name)?.ok_or_else(|| {
            error!(NotFound, "`{}` has no lock", env.name).hint(format!("run `skillpkg install{}`", env.option()))
        })?;
        let outcomes = self.choice.each_server(self.project, env, &lock, |id, client| {
            let reports = self.share_of(id, client, &lock, reports)?;
            reports.iter().try_for_each(Report::check)?;
            if !dry_run {
                let sent = reports.iter().map(|it| client.ask_server(observer, |server| server.send_report(it)));
                first_fault(sent)?;
            }
            Ok(Delivery { registry: client.location().to_string(), reports })
        });
        if outcomes.is_empty() {
            return Err(self.lacks_a_server());
        }
        outcomes.into_iter().collect()
    }

    pub(crate) fn lacks_a_server(&self) -> Error {
        error!(Invalid, "no skill of `{}` comes from a registry that keeps reports", self.env.name)
            .hint("only a `skillpkg-server` does: name one over the same registry with `--registry`")
    }

    /// The rows of releases that the registry `id` published, in requests.
    fn share_of(&self, id: Digest, client: &mut Client, lock: &Lock, reports: &[Report]) -> Result<Vec<Report>> {
        let locked = lock.skills.iter().filter(|skill| skill.source.registry() == Some(id));
        let names = BTreeSet::from_iter(locked.map(|skill| skill.name.base()));
        // The lock also names the registry of a release that a stand-in replaces.
        if names.is_empty() {
            return Ok(Vec::new());
        }
        // This also shows that the server is the registry of the lock, before it is told anything.
        client.sync(&Vec::from_iter(names.iter().cloned()), Scope::Named, self.observer)?;
        if client.registry().is_none_or(|registry| registry.id() != id) {
            return Err(error!(Untrusted, "{} is not the registry that the lock names", client.location()));
        }
        let now = Timestamp::now();
        let is_its_own = |row: &&Row| {
            let log = client.skill(&row.skill).filter(|_| names.contains(&row.skill));
            let files = log.and_then(|log| Some(log.release(&row.version)?.release.files.short()));
            row.env == self.env.name && row.is_within(KEPT_DAYS, now) && files.is_some() && files == row.release
        };
        let mut requests = Vec::new();
        for report in reports {
            let rows = Vec::from_iter(report.rows.iter().filter(is_its_own).cloned());
            requests.extend(rows.chunks(MOST_ROWS).map(|rows| report.with_rows(rows.to_vec())));
        }
        Ok(requests)
    }

    /// The calls that were reported from other logs than `local`, or `None` if no registry is a server.
    ///
    /// Reports go by the day, so `filter.since` takes in the whole of its day.
    pub fn read(&self, local: &[PathBuf], filter: &Filter) -> Result<Option<Health>> {
        let Some(lock) = self.project.lock(&self.env.name)? else { return Ok(None) };
        let answers = self.choice.each_server(self.project, self.env, &lock, |_, client| {
            client.ask_server(self.observer, |server| server.reports(&self.project.name()?, &self.env.name))
        });
        if answers.is_empty() {
            return Ok(None);
        }
        let own = local.iter().map(|file| Meter::reporter_of(file)).collect::<Result<Vec<_>>>()?;
        let reports = answers.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten();
        let is_wanted =
            |row: &Row| filter.skill.as_ref().is_none_or(|it| *it == row.skill) && row.counts.last >= filter.since;
        let (mut rows, mut senders) = (Vec::new(), BTreeSet::new());
        for mut report in reports.filter(|report| !own.contains(&Some(report.reporter))) {
            report.rows.retain(is_wanted);
            senders.extend(report.member.filter(|_| !report.rows.is_empty()).map(|member| format!("`{member}`")));
            rows.extend(report.rows);
        }
        // Any member can report under a project's name, so whoever acts on the figures is told whose they are.
        if !senders.is_empty() {
            self.observer.note(&format!("counting the calls reported by {}", Vec::from_iter(senders).join(", ")));
        }
        Ok(Some(rows.into_iter().collect()))
    }
}

/// Goes on after a refusal, which concerns one log, and stops when the server is down.
fn first_fault(outcomes: impl Iterator<Item = Result<()>>) -> Result<()> {
    let mut first = Ok(());
    for fault in outcomes.filter_map(Result::err) {
        if fault.kind == ErrorKind::Unreachable {
            return Err(fault);
        }
        first = first.and(Err(fault));
    }
    first
}

/// One report for each of `files` that has a record.
pub fn reports_of(project: &Project, files: &[PathBuf]) -> Result<Vec<Report>> {
    let name = project.name()?;
    files.iter().filter_map(|file| Meter::of_file(file).map(|meter| meter.report(&name)).transpose()).collect()
}

/// The projects that reported calls of `skill` lately; `None`, perhaps with a note, if the registry cannot tell.
pub fn callers(client: &mut Client, skill: &Requirement, observer: &dyn Observer) -> Option<Vec<Usage>> {
    if !client.is_server() || client.is_offline() {
        return None;
    }
    let name = &skill.name;
    let usage = client.ask_server(observer, |server| server.usage(name));
    let mut usage =
        usage.map_err(|it| observer.note(&format!("which projects call `{name}` is not known: {it}"))).ok()?;
    usage.retain(|it| skill.range.as_ref().is_none_or(|range| range.matches(&it.version)));
    Some(usage)
}
