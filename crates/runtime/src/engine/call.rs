//! The one path of a call: validate, route, check grants and prerequisites, run, check the result, log.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use skillpkg_format::call::{CallRecord, Envelope, Meta, RECORD_FORMAT, Side, code};
use skillpkg_format::skill::Manifest;

use super::Runtime;
use crate::call_log::Earlier;
use crate::catalog::{COMMIT_POLL, LONGEST_COMMIT};
use crate::envelope::envelope;
use crate::failure::shortened;
use crate::routing::Lane;
use crate::skill::Workers;
use crate::traces::{self, Trace};
use crate::worker::{Pool, Success};
use crate::{Catalog, Failure, Skill, grants};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_millis(50);
/// When a server asks for a longer pause, the caller decides whether to wait.
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(2);
/// Only the log has this code, since nobody waits for an envelope.
const CANCELLED: &str = "CALL_CANCELLED";

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub skill: String,
    pub arguments: Value,
    pub trace: Option<String>,
    /// Files that this call alone may read, because the user named them. Never from a request to a server.
    pub readable: Vec<PathBuf>,
}

/// What holds for every attempt at a call.
struct Call {
    request: Request,
    began: Instant,
    trace_id: String,
    trace: Trace,
    /// Why it is refused whatever the skill, if it is.
    refusal: Option<Failure>,
    /// Those that are not about a skill.
    warnings: Vec<String>,
}

/// What an attempt gathers on its way.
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

/// A call on its way into the log. It is entered when this is dropped, so also if its caller gives up on it.
struct Entry<'a> {
    runtime: &'a Runtime,
    call: &'a Call,
    earlier: Earlier,
    catalog: Arc<Catalog>,
    progress: Progress,
    ending: Ending,
}

enum Ending {
    Cancelled,
    Finished { code: Option<String> },
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        self.runtime.record(&self.catalog, self.call, &self.progress, &self.ending);
        self.runtime.options.call_log.leave_trace(std::mem::take(&mut self.earlier));
    }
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
    pub async fn call(&self, request: Request) -> Envelope {
        let (call, earlier) = self.begin(request);
        let (catalog, progress) = (self.loaded(), Progress::default());
        let mut entry = Entry { runtime: self, call: &call, earlier, catalog, progress, ending: Ending::Cancelled };
        let outcome = loop {
            (entry.catalog, entry.progress) = (self.catalog_for(&call.request.skill).await, Progress::default());
            match self.attempt(&entry.catalog, &call, &mut entry.progress).await {
                Ok(success) => break Ok(success),
                Err(Stop::Failed(failure)) => break Err(failure),
                Err(Stop::Overtaken) => tokio::time::sleep(COMMIT_POLL).await,
            }
        };
        entry.ending = Ending::Finished { code: outcome.as_ref().err().map(|failure| failure.code.clone()) };
        let (latency, skill) = (call.began.elapsed(), entry.progress.skill.clone());
        let of_skill = std::mem::take(&mut entry.progress.warnings);
        drop(entry);

        let Call { request, trace_id, mut warnings, .. } = call;
        warnings.extend(of_skill);
        let meta = Meta {
            skill: skill.as_ref().map_or_else(|| shortened(request.skill), |skill| skill.name().base().to_string()),
            version: skill.as_ref().map(|skill| skill.locked().version.clone()),
            latency_ms: latency.as_millis() as u64,
            trace_id,
            warnings,
        };
        let mut envelope = envelope(outcome, skill.as_ref().and_then(|skill| skill.manifest()), meta);
        // A client may start `serve` far from its project, and the envelope is all that its user sees.
        for text in envelope.error.iter_mut().map(|error| &mut error.hint).chain(&mut envelope.meta.warnings) {
            *text = self.options.observer.aimed(text);
        }
        envelope
    }

    /// Gives the call its place in its trace.
    fn begin(&self, mut request: Request) -> (Call, Earlier) {
        let (began, cap, mut warnings) = (Instant::now(), self.options.max_calls_per_trace, Vec::new());
        let given = request.trace.take().filter(|id| !id.is_empty());
        let too_long = given.as_ref().filter(|id| id.len() > traces::LONGEST_ID).map(|_| {
            Failure::new(code::INVALID_PARAMS, format!("a trace id has at most {} bytes", traces::LONGEST_ID))
        });
        let id = given.filter(|_| too_long.is_none());
        let earlier = match id.as_ref().filter(|_| !self.options.long_running) {
            Some(id) => self.options.call_log.join_trace(id, cap.is_some()),
            None => Some(Earlier::default()),
        };
        let trace = match (&id, &earlier) {
            (None, _) => Trace::None,
            (_, None) => Trace::Unknown,
            (Some(id), Some(earlier)) => self.traces.get(id, earlier),
        };
        let refusal = too_long.or(trace.admit(cap, &mut warnings).err());
        let call = Call { request, began, trace_id: id.unwrap_or_else(traces::random_id), trace, refusal, warnings };
        (call, earlier.unwrap_or_default())
    }

    async fn attempt(&self, catalog: &Catalog, call: &Call, progress: &mut Progress) -> Result<Success, Stop> {
        let Call { request, trace, .. } = call;
        let skill = progress.skill.insert(catalog.function(&request.skill)?.clone()).clone();
        call.refusal.clone().map_or(Ok(()), Err)?;
        let arguments =
            if request.arguments.is_null() { Value::Object(Default::default()) } else { request.arguments.clone() };
        skill.check(&arguments)?;
        progress.warnings.extend(skill.deprecation_notice());
        let (skill, mut arguments) =
            match catalog.lane(skill.name()).filter(|_| skill.deployed.grant.enabled != Some(false)) {
                None => (skill, arguments),
                Some(_) => {
                    let routed = self.router.route(catalog, &skill, arguments, &call.trace_id, &mut progress.warnings);
                    (progress.skill, progress.sides) = (Some(routed.skill.clone()), routed.sides);
                    routed.skill.check(&routed.arguments)?;
                    (routed.skill, routed.arguments)
                }
            };
        skill.fill_defaults(&mut arguments);
        let (manifest, _) =
            skill.deployed.description.as_ref().map_err(|it| Failure::from_error(code::INTERNAL, it))?;
        grants::refuse_unsafe(&skill, &catalog.env)?;
        grants::admit(&skill.deployed, manifest, &catalog.env)?;
        for first in &manifest.depends_on {
            trace.require(first, skill.name(), catalog, &mut progress.warnings)?;
        }
        if skill.deployed.installed.yanked.is_some() {
            progress.warnings.push(format!("`{}@{}` is yanked", skill.name().base(), skill.locked().version));
        }

        let outcome = if request.readable.is_empty() {
            let workers = skill.workers.get_or_try_init(|| self.start(catalog, &skill, call)).await?;
            self.run(&workers.pool, manifest, &arguments, progress).await
        } else {
            // These workers can read the call's files, so they take no other call.
            let workers = self.start(catalog, &skill, call).await?;
            self.run(&workers.pool, manifest, &arguments, progress).await
        };
        let success = outcome.map_err(|failure| grants::explain(failure, &skill.deployed, manifest, &catalog.env))?;
        skill.check_result(&success)?;
        trace.note_success(skill.name());
        Ok(success)
    }

    async fn start(&self, catalog: &Catalog, skill: &Arc<Skill>, call: &Call) -> Result<Workers, Stop> {
        let (skill, host, env) = (skill.clone(), self.router.host.clone(), catalog.env.clone());
        let (readable, private) = (call.request.readable.clone(), self.options.long_running);
        let prepare = move || {
            let mut launch =
                skill.launch(&host, &env).map_err(|it| Failure::from_error(code::DEPENDENCY_MISSING, &it))?;
            launch.policy.read.extend(readable);
            skill.workers(launch, private).map_err(|fault| Failure::cannot_start(skill.name(), fault))
        };
        let workers = tokio::task::spawn_blocking(prepare).await;
        let overtaken = self.source.is_changing() || self.source.stamp() != catalog.stamp;
        if overtaken && call.began.elapsed() < LONGEST_COMMIT {
            return Err(Stop::Overtaken);
        }
        Ok(workers.map_err(|fault| Failure::new(code::INTERNAL, fault.to_string()))??)
    }

    /// Waits for a slot and runs the call; a second time after a failure that may pass.
    async fn run(
        &self,
        pool: &Pool,
        manifest: &Manifest,
        arguments: &Value,
        progress: &mut Progress,
    ) -> Result<Success, Failure> {
        progress.warnings.extend(pool.warning());
        let waiting = Instant::now();
        let _slot = self.slots.acquire().await;
        (progress.queued, progress.ran) = (waiting.elapsed(), true);

        let timeout =
            self.options.timeout.or(manifest.timeout_ms.map(Duration::from_millis)).unwrap_or(DEFAULT_TIMEOUT);
        let outcome = pool.run(arguments, timeout).await;
        let retryable = outcome.as_ref().err().filter(|failure| failure.is_retryable(Some(manifest)));
        match retryable.map(|failure| failure.retry_after.max(RETRY_PAUSE)) {
            Some(pause) if pause <= LONGEST_RETRY_PAUSE => {
                progress.retried = true;
                tokio::time::sleep(pause).await;
                pool.run(arguments, timeout).await
            }
            _ => outcome,
        }
    }

    /// Tells the routes' monitor and the call log how the call went.
    fn record(&self, catalog: &Catalog, call: &Call, progress: &Progress, ending: &Ending) {
        let Progress { skill: Some(skill), sides, ran, .. } = progress else { return };
        let (code, is_cancelled) = match ending {
            Ending::Cancelled => (Some(CANCELLED), true),
            Ending::Finished { code } => (code.as_deref(), false),
        };
        let is_kept_from_running = !ran && matches!(code, Some(code::PERMISSION_DENIED | code::DEPENDENCY_MISSING));
        if *ran && !is_cancelled && !code.is_some_and(code::is_callers_mistake) {
            for (lane, side) in sides {
                self.router.monitor.record(&lane.route, *side, code.is_some(), catalog, &*self.options.observer);
            }
        }
        let (log, locked) = (&self.options.call_log, skill.locked());
        log.record(CallRecord {
            format: RECORD_FORMAT,
            time: jiff::Timestamp::now().as_millisecond(),
            env: catalog.env.clone(),
            skill: locked.name.base(),
            version: locked.version.clone(),
            release: locked.source.files().map(|files| files.short()),
            args: log.hash_arguments(&call.request.arguments),
            latency_us: call.began.elapsed().saturating_sub(progress.queued).as_micros() as u64,
            code: code.map(Into::into),
            retried: progress.retried,
            refused: is_cancelled || is_kept_from_running,
            trace: call.trace_id.clone(),
            route: sides.last().map(|(lane, _)| lane.route.from.clone()),
            side: sides.last().map(|(_, side)| *side),
        });
    }
}
