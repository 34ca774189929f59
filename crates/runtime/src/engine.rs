//! The one path of a call: validate, check grants and prerequisites, run, check the result, log.

use std::path::PathBuf;
use std::sync::{Arc, RwLock};
use std::time::{Duration, Instant};

use serde_json::Value;
use skillpkg_format::call::{CallRecord, Envelope, Meta, RECORD_FORMAT, Side, Status, code};
use skillpkg_format::skill::Manifest;
use skillpkg_format::{Name, Observer, Result, key};
use tokio::sync::{Mutex, Semaphore};

use crate::call_log::CallLog;
use crate::catalog::{COMMIT_POLL, LONGEST_COMMIT};
use crate::failure::shortened;
use crate::routing::{Lane, Monitor, RouteStatus, Router};
use crate::skill::Workers;
use crate::traces::{History, Trace, Traces};
use crate::worker::Success;
use crate::{Catalog, Failure, Host, Skill, Source, grants};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_TRACE_ID: usize = 256;

pub struct Options {
    pub host: Host,
    pub call_log: CallLog,
    /// It serves many calls while installs go on: workers run from private copies, and traces are kept in memory.
    /// Otherwise a trace's earlier calls are read from the call log.
    pub long_running: bool,
    pub max_parallel: usize,
    pub max_calls_per_trace: Option<usize>,
    /// Replaces each manifest's `timeout_ms`.
    pub timeout: Option<Duration>,
    pub observer: Arc<dyn Observer + Send>,
}

impl Options {
    pub const MAX_PARALLEL: usize = 5;

    /// For a few calls that are not logged.
    pub fn new(host: Host) -> Self {
        Self {
            host,
            call_log: CallLog::none(),
            long_running: false,
            max_parallel: Self::MAX_PARALLEL,
            max_calls_per_trace: None,
            timeout: None,
            observer: Arc::new(skillpkg_format::Silent),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub skill: String,
    pub arguments: Value,
    pub trace: Option<String>,
    /// Files that this call alone may read, because the user named them. Never from a request to a server.
    pub readable: Vec<PathBuf>,
}

pub struct Runtime {
    source: Arc<dyn Source>,
    catalog: RwLock<Arc<Catalog>>,
    reloading: Mutex<()>,
    options: Options,
    slots: Semaphore,
    traces: Traces,
    router: Router,
}

/// What a call gathers on its way.
#[derive(Default)]
struct Progress {
    skill: Option<Arc<Skill>>,
    warnings: Vec<String>,
    /// The active routes that it met, and which side of each it took.
    sides: Vec<(Arc<Lane>, Side)>,
    retried: bool,
    /// The call was handed to a worker.
    ran: bool,
    /// Time spent waiting for a free slot, which says nothing of the skill.
    queued: Duration,
}

enum Stop {
    Failed(Failure),
    /// An install moved the folders before they were copied, so the call starts again.
    Overtaken,
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl Runtime {
    /// Loads the skills, and starts no worker. Needs no async runtime until the first call.
    pub fn new(source: impl Source + 'static, mut options: Options) -> Result<Self> {
        options.call_log.report_to(options.observer.clone());
        Ok(Self {
            catalog: RwLock::new(Arc::new(Catalog::load(&source, None)?)),
            source: Arc::new(source),
            reloading: Mutex::new(()),
            router: Router {
                host: Arc::new(std::mem::take(&mut options.host)),
                monitor: Monitor::new(options.long_running),
            },
            slots: Semaphore::new(options.max_parallel.clamp(1, Semaphore::MAX_PERMITS)),
            traces: Traces::new(),
            options,
        })
    }

    /// The skills as they were last loaded.
    pub fn loaded(&self) -> Arc<Catalog> {
        self.catalog.read().unwrap_or_else(|poisoned| poisoned.into_inner()).clone()
    }

    /// The skills of the last finished install: the same `Arc` until something changes. If they can no longer be
    /// loaded, it warns once and keeps the ones that it has.
    pub async fn catalog(&self) -> Arc<Catalog> {
        let loaded = self.loaded();
        if self.source.stamp() == loaded.stamp {
            return loaded;
        }
        let _one_at_a_time = self.reloading.lock().await;
        let (old, stamp, source) = (self.loaded(), self.source.stamp(), self.source.clone());
        if stamp == old.stamp {
            return old;
        }
        let previous = old.clone();
        let new = tokio::task::spawn_blocking(move || Catalog::load(&*source, Some(&previous))).await;
        let new = Arc::new(match new.unwrap_or_else(|fault| Err(std::io::Error::from(fault).into())) {
            Ok(new) => new,
            Err(fault) => {
                self.options.observer.warn(fault.context("still serving the skills as they were"));
                old.restamped(stamp)
            }
        });
        self.announce(&new);
        *self.catalog.write().unwrap_or_else(|poisoned| poisoned.into_inner()) = new.clone();
        new
    }

    /// Warns of the deprecated skills in `catalog`, and of its routes that are held back.
    pub fn announce(&self, catalog: &Catalog) {
        let held = catalog.lanes().iter().filter_map(|lane| self.router.status(lane, catalog).held);
        for warning in catalog.skills().filter_map(|skill| skill.deprecation_notice()).chain(held) {
            self.options.observer.warn(skillpkg_format::error!(Invalid, "{warning}"));
        }
    }

    /// Fails if the skill's secrets, packages or interpreter are missing.
    pub fn check_needs(&self, skill: &Skill) -> Result<()> {
        match skill.is_function() {
            true => skill.launch(&self.router.host, &self.loaded().env).map(drop),
            false => skill.deployed.venv.clone().map(drop),
        }
    }

    pub async fn call(&self, request: Request) -> Envelope {
        let began = Instant::now();
        let args = self.options.call_log.hash_arguments(&request.arguments);
        let given = request.trace.as_deref().filter(|id| !id.is_empty());
        let usable = given.filter(|id| id.len() <= LONGEST_TRACE_ID);
        let trace_id = usable.map_or_else(|| const_hex::encode(key::random_bytes::<8>()), str::to_owned);
        let trace = usable.and_then(|id| self.trace(id));

        let mut progress;
        let (catalog, outcome) = loop {
            let catalog = self.catalog().await;
            progress = Progress::default();
            let outcome = match given == usable {
                true => self.attempt(&catalog, &request, &trace_id, trace.as_ref(), began, &mut progress).await,
                false => {
                    Err(Failure::new(code::INVALID_PARAMS, format!("a trace id has at most {LONGEST_TRACE_ID} bytes"))
                        .into())
                }
            };
            match outcome {
                Ok(success) => break (catalog, Ok(success)),
                Err(Stop::Failed(failure)) => break (catalog, Err(failure)),
                Err(Stop::Overtaken) => {
                    trace.iter().for_each(|trace| trace.history().calls -= 1);
                    tokio::time::sleep(COMMIT_POLL).await;
                }
            }
        };

        let Progress { skill, warnings, sides, retried, ran, queued } = progress;
        let (locked, latency) = (skill.as_ref().map(|skill| skill.locked()), began.elapsed());
        let is_set_up =
            |failure: &Failure| matches!(failure.code.as_str(), code::PERMISSION_DENIED | code::DEPENDENCY_MISSING);
        let refused = !ran && outcome.as_ref().is_err_and(is_set_up);
        if ran && !outcome.as_ref().is_err_and(|failure| code::is_callers_mistake(&failure.code)) {
            for (lane, side) in &sides {
                self.router.monitor.record(&lane.route, *side, outcome.is_err(), &catalog, &*self.options.observer);
            }
        }
        if let Some(locked) = locked {
            self.options.call_log.record(CallRecord {
                format: RECORD_FORMAT,
                time: jiff::Timestamp::now().as_millisecond(),
                env: catalog.env.clone(),
                skill: locked.name.base(),
                version: locked.version.clone(),
                release: locked.source.files().map(|files| files.short()),
                args,
                latency_us: latency.saturating_sub(queued).as_micros() as u64,
                code: outcome.as_ref().err().map(|failure| failure.code.clone()),
                retried,
                refused,
                trace: trace_id.clone(),
                route: sides.last().map(|(lane, _)| lane.route.from.clone()),
                side: sides.last().map(|(_, side)| *side),
            });
        }
        let meta = Meta {
            skill: locked.map_or_else(|| shortened(request.skill), |locked| locked.name.base().to_string()),
            version: locked.map(|locked| locked.version.clone()),
            latency_ms: latency.as_millis() as u64,
            trace_id,
            warnings,
        };
        envelope(outcome, skill.as_ref().and_then(|skill| skill.manifest()), meta)
    }

    /// The routes that are not aborted, as of the last load.
    pub fn routes(&self) -> Vec<RouteStatus> {
        let catalog = self.loaded();
        catalog.lanes().iter().map(|lane| self.router.status(lane, &catalog)).collect()
    }

    /// Ends every worker, and writes out the call log.
    pub async fn shutdown(&self) {
        for workers in self.loaded().skills().filter_map(|skill| skill.workers.get()) {
            workers.pool.close().await;
        }
        self.options.call_log.flush();
    }

    /// `None` if the trace's earlier calls cannot be known: then it is as if there were no trace.
    fn trace(&self, id: &str) -> Option<Trace> {
        let earlier = if self.options.long_running { Vec::new() } else { self.options.call_log.calls_in_trace(id)? };
        Some(self.traces.get(id, || History {
            calls: earlier.len(),
            succeeded: earlier.into_iter().filter(|call| call.code.is_none()).map(|call| call.skill).collect(),
        }))
    }

    async fn attempt(
        &self,
        catalog: &Catalog,
        request: &Request,
        trace_id: &str,
        trace: Option<&Trace>,
        began: Instant,
        progress: &mut Progress,
    ) -> Result<Success, Stop> {
        let calls_so_far = trace.map_or(0, |trace| {
            let mut history = trace.history();
            history.calls += 1;
            history.calls
        });
        let skill = progress.skill.insert(catalog.function(&request.skill)?.clone()).clone();
        if let Some(cap) = self.options.max_calls_per_trace.filter(|&cap| calls_so_far > cap) {
            let failure = Failure::new(code::CALL_LIMIT, format!("this trace has used its {cap} calls"));
            return Err(failure.hint("call no more skills: answer with what you have").into());
        }
        let arguments =
            if request.arguments.is_null() { Value::Object(Default::default()) } else { request.arguments.clone() };
        skill.check(&arguments)?;
        progress.warnings.extend(skill.deprecation_notice());
        let (skill, mut arguments) =
            match catalog.lane(skill.name()).filter(|_| skill.deployed.grant.enabled != Some(false)) {
                None => (skill, arguments),
                Some(_) => {
                    let routed = self.router.route(catalog, &skill, arguments, trace_id, &mut progress.warnings);
                    (progress.skill, progress.sides) = (Some(routed.skill.clone()), routed.sides);
                    routed.skill.check(&routed.arguments)?;
                    (routed.skill, routed.arguments)
                }
            };
        skill.fill_defaults(&mut arguments);
        let (manifest, _) =
            skill.deployed.description.as_ref().map_err(|it| Failure::from_error(code::INTERNAL, it))?;
        refuse_unsafe(&skill, &catalog.env)?;
        grants::admit(&skill.deployed, manifest, &catalog.env)?;
        check_prerequisites(manifest, skill.name(), catalog, trace, &mut progress.warnings)?;
        if skill.deployed.installed.yanked.is_some() {
            progress.warnings.push(format!("`{}@{}` is yanked", skill.name(), skill.locked().version));
        }

        let one_off;
        let workers = if request.readable.is_empty() {
            skill.workers.get_or_try_init(|| self.start(catalog, &skill, Vec::new(), began)).await?
        } else {
            one_off = self.start(catalog, &skill, request.readable.clone(), began).await?;
            &one_off
        };
        progress.warnings.extend(workers.pool.warning());
        let waiting = Instant::now();
        let _slot = self.slots.acquire().await;
        (progress.queued, progress.ran) = (waiting.elapsed(), true);

        let timeout =
            self.options.timeout.or(manifest.timeout_ms.map(Duration::from_millis)).unwrap_or(DEFAULT_TIMEOUT);
        let mut outcome = workers.pool.run(&arguments, timeout).await;
        if outcome.as_ref().is_err_and(|failure| failure.is_retryable(Some(manifest))) {
            progress.retried = true;
            tokio::time::sleep(RETRY_PAUSE).await;
            outcome = workers.pool.run(&arguments, timeout).await;
        }
        if !request.readable.is_empty() {
            workers.pool.close().await;
        }
        let success = outcome.map_err(|failure| grants::explain(failure, &skill.deployed, manifest, &catalog.env))?;
        skill.check_result(&success.data)?;
        if let Some(mut history) = trace.map(Trace::history).filter(|history| !history.succeeded.contains(skill.name()))
        {
            history.succeeded.push(skill.name().clone());
        }
        Ok(success)
    }

    async fn start(
        &self,
        catalog: &Catalog,
        skill: &Arc<Skill>,
        readable: Vec<PathBuf>,
        began: Instant,
    ) -> Result<Workers, Stop> {
        let (skill, host, env, private) =
            (skill.clone(), self.router.host.clone(), catalog.env.clone(), self.options.long_running);
        let prepare = move || {
            let mut launch =
                skill.launch(&host, &env).map_err(|it| Failure::from_error(code::DEPENDENCY_MISSING, &it))?;
            launch.policy.read.extend(readable);
            skill.workers(launch, private).map_err(|it| Failure::from_error(code::INTERNAL, &it))
        };
        let workers = tokio::task::spawn_blocking(prepare).await;
        let overtaken = self.source.is_changing() || self.source.stamp() != catalog.stamp;
        if overtaken && began.elapsed() < LONGEST_COMMIT {
            return Err(Stop::Overtaken);
        }
        Ok(workers.map_err(|fault| Failure::new(code::INTERNAL, fault.to_string()))??)
    }
}

fn refuse_unsafe(skill: &Skill, env: &Name) -> Result<(), Failure> {
    let Some(release) = skill.unsafe_release() else { return Ok(()) };
    Err(Failure::new(code::PERMISSION_DENIED, format!("`{}@{}` is yanked for security", release.name, release.version))
        .hint(format!("no grant allows it: the user must run `skillpkg update {} --env {env}`", release.name)))
}

fn check_prerequisites(
    manifest: &Manifest,
    name: &Name,
    catalog: &Catalog,
    trace: Option<&Trace>,
    warnings: &mut Vec<String>,
) -> Result<(), Failure> {
    for first in &manifest.depends_on {
        match trace {
            None => warnings
                .push(format!("`{name}` should follow a call of `{first}`; pass a trace id to have that checked")),
            Some(trace) if trace.history().succeeded.iter().any(|ran| catalog.names_of(ran).any(|it| it == first)) => {}
            Some(_) => {
                return Err(Failure::new(
                    code::PREREQUISITE_MISSING,
                    format!("`{name}` must follow a successful call of `{first}`"),
                )
                .hint(format!("call `{first}` first, with the same trace id")));
            }
        }
    }
    Ok(())
}

pub(crate) fn envelope(outcome: Result<Success, Failure>, manifest: Option<&Manifest>, meta: Meta) -> Envelope {
    match outcome {
        Ok(Success { data, summary }) => {
            let result_summary = shortened(summary.unwrap_or_else(|| summarise(&meta.skill, &data)));
            Envelope { status: Status::Success, data, error: None, result_summary, meta }
        }
        Err(mut failure) => {
            let data = failure.data.take().filter(|_| failure.code == code::PARTIAL_FAILURE).unwrap_or_default();
            let error = failure.into_error(manifest);
            let result_summary = format!("{} failed: {}", meta.skill, error.message);
            Envelope { status: Status::Error, data, error: Some(error), result_summary, meta }
        }
    }
}

/// For a skill that gives no summary of its own.
fn summarise(skill: &str, data: &Value) -> String {
    const MOST_NAMED: usize = 8;
    let count = skillpkg_format::text::count;
    let what = match data {
        Value::Null => "nothing".into(),
        Value::Object(fields) if (1..=MOST_NAMED).contains(&fields.len()) => {
            fields.keys().cloned().collect::<Vec<_>>().join(", ")
        }
        Value::Object(fields) => count(fields.len(), "field"),
        Value::Array(items) => count(items.len(), "item"),
        Value::String(text) if text.len() > 80 => count(text.chars().count(), "character"),
        scalar => scalar.to_string(),
    };
    format!("{skill} returned {what}")
}
