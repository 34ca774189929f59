//! What needs attention in an environment, from its registries, its routes and its call log.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use jiff::Timestamp;
use jiff::tz::Offset;
use serde::Serialize;
use serde_json::{Value, json};
use skillpkg_format::lock::{Lock, LockedSkill};
use skillpkg_format::log::{Deprecation, Yank};
use skillpkg_format::{Kind, Name, Recorder, Result, Version, period, text};
use skillpkg_project::{Environment, Session, warn_deprecated};
use skillpkg_quality::health::judge::{self, FEWEST_CALLS, Symptom};
use skillpkg_quality::health::{self, Filter, History, Periods};
use skillpkg_runtime::{Host, Runtime};

use crate::{call_logs, inspect};

/// The gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "&'static str")]
pub enum FindingKind {
    Security,
    Sunset,
    Yanked,
    Halted,
    Deprecated,
    Success,
    Latency,
    Rejections,
    Retries,
    Regression,
    Unused,
}

impl FindingKind {
    pub const NAMES: [&str; 11] = [
        "security",
        "sunset",
        "yanked",
        "halted",
        "deprecated",
        "success",
        "latency",
        "rejections",
        "retries",
        "regression",
        "unused",
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// The kind that this is a graver case of: denying that denies this too.
    pub fn milder(self) -> Option<Self> {
        match self {
            Self::Security => Some(Self::Yanked),
            Self::Sunset => Some(Self::Deprecated),
            _ => None,
        }
    }
}

impl From<FindingKind> for &'static str {
    fn from(kind: FindingKind) -> Self {
        kind.name()
    }
}

#[derive(Debug, Serialize)]
pub struct AuditFinding {
    pub kind: FindingKind,
    pub name: Name,
    pub version: Version,
    pub message: String,
    pub figures: Value,
    /// What to do next.
    pub hint: String,
    /// The command that retires the release, after two bad periods in a row.
    pub deprecate: Option<String>,
}

impl AuditFinding {
    fn new(kind: FindingKind, skill: &LockedSkill, problem: String, figures: Value, hint: String) -> Self {
        let (name, version) = (skill.name.base(), skill.version.clone());
        Self { kind, message: format!("`{name}@{version}` {problem}"), name, version, figures, hint, deprecate: None }
    }
}

pub struct AuditOptions {
    /// Logs to read in place of the environment's.
    pub calls: Vec<PathBuf>,
    pub filter: Filter,
    pub period_seconds: u64,
    pub host: Host,
}

pub struct AuditReport {
    pub skills: usize,
    pub calls: u64,
    pub findings: Vec<AuditFinding>,
}

pub fn audit(session: &mut Session, options: &AuditOptions) -> Result<AuditReport> {
    let (lock, now) = (session.existing_lock()?, Timestamp::now());
    let notices = session.notices(&lock)?;
    let (project, env, observer) = (&session.project, &session.env, session.observer);
    let unsafe_releases: Vec<_> =
        notices.iter().filter(|it| it.yanked.as_ref().is_some_and(|it| it.security)).collect();
    let security_yank =
        |locked: &LockedSkill| unsafe_releases.iter().find(|it| it.skill.source == locked.source)?.yanked.clone();
    session.record_yanks(security_yank);
    let mut findings = Vec::new();
    for notice in &notices {
        findings.extend(notice.yanked.as_ref().map(|yank| yanked(notice.skill, yank, env)));
        findings.extend(notice.deprecated.as_ref().map(|flag| deprecated(notice.skill, flag, &lock, env, now)));
    }

    let runtime = if project.layout.state(&env.name).exists() {
        Some(inspect(project, env, &options.host)?)
    } else {
        observer.note(&format!("`{}` is not installed here, so halts and SLAs are not checked", env.name));
        None
    };
    for route in runtime.iter().flat_map(Runtime::routes).filter(|route| route.halted) {
        let (Some(skill), Some(why)) = (lock.skill(&route.from), &route.held) else { continue };
        let hint =
            format!("once `{}` is fixed, run `skillpkg cutover {} --resume{}`", route.to, route.from, env.option());
        let problem = format!("keeps its calls, since {why}");
        findings.push(AuditFinding::new(FindingKind::Halted, skill, problem, json!({ "to": route.to }), hint));
    }

    let files = call_logs(project, env, &options.calls);
    let is_live = |name: &Name| lock.skill(name).is_some_and(|skill| skill.source.files().is_none());
    let log = health::read_periods(&files, &options.filter, now, options.period_seconds, is_live, observer)?;
    let calls = log.values().flat_map(BTreeMap::values).map(|periods| periods.total().calls).sum();
    let catalog = runtime.as_ref().map(Runtime::loaded);
    let ends = lock.routes.iter().filter_map(|route| Some([&route.from, route.target()?]));
    let routed: BTreeSet<_> = ends.flatten().collect();
    let undeprecated: BTreeSet<_> =
        notices.iter().filter(|it| it.deprecated.is_none()).map(|it| &it.skill.name).collect();
    for skill in lock.skills.iter().filter(|skill| skill.kind == Kind::Function) {
        let Some(history) = log.get(&skill.name.base()) else {
            // A dependency may be imported, and either end of a route may have had no share yet.
            let is_routed = routed.contains(&skill.name);
            findings.extend((skill.direct && !is_routed && calls >= FEWEST_CALLS).then(|| unused(skill, calls, env)));
            continue;
        };
        findings.extend(regressions(skill, history, env));
        let Some(periods) = history.get(&skill.version) else { continue };
        let installed = catalog.as_ref().and_then(|it| it.skill(&skill.name));
        let manifest = installed.filter(|it| it.locked().version == skill.version).and_then(|it| it.manifest());
        let can_deprecate = undeprecated.contains(&skill.name);
        let sla_ms = manifest.and_then(|it| it.latency_sla_ms);
        findings.extend(symptoms(skill, periods, sla_ms, can_deprecate, options.period_seconds, env));
    }
    findings.sort_by_key(|finding| finding.kind);
    Ok(AuditReport { skills: lock.skills.len(), calls, findings })
}

/// How to get `env` off a release.
fn leave(skill: &LockedSkill, env: &Environment) -> String {
    let name = skill.name.base();
    match &env.from {
        _ if skill.name.is_canary() => format!("run `skillpkg cutover {name} --abort{}`", env.option()),
        None => format!("run `skillpkg update {name}{}`", env.option()),
        Some(from) => format!("change it in `{from}`, and run `skillpkg promote {} {name}`", env.name),
    }
}

fn yanked(skill: &LockedSkill, yank: &Yank, env: &Environment) -> AuditFinding {
    let (kind, why) = if yank.security { (FindingKind::Security, " for security") } else { (FindingKind::Yanked, "") };
    let reason = yank.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    AuditFinding::new(kind, skill, format!("is yanked{why}{reason}"), json!(yank), leave(skill, env))
}

fn deprecated(skill: &LockedSkill, flag: &Deprecation, lock: &Lock, env: &Environment, now: Timestamp) -> AuditFinding {
    let recorder = Recorder::default();
    warn_deprecated(skill, flag, lock, env, &recorder);
    let warning = recorder.into_warnings().pop().expect("a flag raises a warning");
    let hint = warning.hint.clone().unwrap_or_else(|| match (&env.from, &flag.replacement) {
        (Some(_), _) => leave(skill, env),
        (None, Some(it)) => format!("`skillpkg info {}` describes its replacement", it.name),
        (None, None) => format!("`skillpkg info {}` shows whether another version will do", skill.name.base()),
    });
    let is_past = flag.sunset.is_some_and(|sunset| sunset < Offset::UTC.to_datetime(now).date());
    let (kind, passed) =
        if is_past { (FindingKind::Sunset, ", which has passed") } else { (FindingKind::Deprecated, "") };
    let message = format!("{}{passed}", warning.message);
    AuditFinding { message, ..AuditFinding::new(kind, skill, String::new(), json!(flag), hint) }
}

fn unused(skill: &LockedSkill, calls: u64, env: &Environment) -> AuditFinding {
    let problem = format!("took none of the {} in the log", text::count(calls as usize, "call"));
    let hint = format!("if nothing needs it, run `skillpkg remove {}{}`", skill.name, env.option());
    AuditFinding::new(FindingKind::Unused, skill, problem, json!({ "logged_calls": calls }), hint)
}

fn regressions(skill: &LockedSkill, history: &History, env: &Environment) -> Vec<AuditFinding> {
    let name = skill.name.base();
    let finding = |it: judge::Regression| {
        let hint = match skill.name.is_canary() {
            true => leave(skill, env),
            false => format!("to go back, run `skillpkg install {name}@{}{}`", it.last_good, env.option()),
        };
        AuditFinding::new(FindingKind::Regression, skill, it.to_string(), json!(it), hint)
    };
    judge::regressions(history, &skill.version).into_iter().map(finding).collect()
}

fn symptoms(
    skill: &LockedSkill,
    periods: &Periods,
    sla_ms: Option<u64>,
    can_deprecate: bool,
    seconds: u64,
    env: &Environment,
) -> Vec<AuditFinding> {
    let (name, length, earlier) =
        (skill.name.base(), period::describe(seconds), judge::symptoms(&periods.previous, sla_ms));
    let finding = |symptom: Symptom| {
        let stats = format!("`skillpkg stats {name}{}`", env.option());
        let (kind, hint) = match symptom {
            Symptom::LowSuccess { .. } => (FindingKind::Success, format!("{stats} shows its commonest failure")),
            Symptom::OverSla { .. } => (FindingKind::Latency, format!("{stats} compares its versions")),
            Symptom::Rejections { .. } => {
                (FindingKind::Rejections, format!("its description or schema may mislead: read `skillpkg info {name}`"))
            }
            Symptom::FutileRetries { .. } => {
                (FindingKind::Retries, format!("{stats} shows its commonest failure, which may not be `retryable`"))
            }
        };
        let is_lasting = earlier.iter().any(|it| it.is_like(&symptom));
        let again = if is_lasting { ", the second such period in a row" } else { "" };
        let problem = format!("{symptom} in the last {length}{again}");
        // Names and versions hold nothing that a shell reads, and a symptom holds no quotation mark.
        let deprecate = (is_lasting && can_deprecate && symptom.is_grave())
            .then(|| format!("skillpkg deprecate {name}@{} --reason 'it {symptom} in {length}'", skill.version));
        AuditFinding { deprecate, ..AuditFinding::new(kind, skill, problem, json!(symptom), hint) }
    };
    judge::symptoms(&periods.last, sla_ms).into_iter().map(finding).collect()
}
