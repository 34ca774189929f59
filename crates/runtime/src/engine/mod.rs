//! A running environment: its skills as of the last finished install, and what their calls share.

mod call;

use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use call::Request;
use skillpkg_format::{Name, Observer, Result};
use tokio::sync::Semaphore;

use crate::call_log::CallLog;
use crate::routing::{Monitor, RouteStatus, Router};
use crate::traces::Traces;
use crate::{Catalog, Host, Skill, Source, locked};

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

pub struct Runtime {
    source: Arc<dyn Source>,
    catalog: Mutex<Arc<Catalog>>,
    reloading: tokio::sync::Mutex<()>,
    options: Options,
    slots: Semaphore,
    traces: Traces,
    router: Router,
}

impl Runtime {
    /// Loads the skills, and starts no worker. Needs no async runtime until the first call.
    pub fn new(source: impl Source + 'static, mut options: Options) -> Result<Self> {
        options.call_log.report_to(options.observer.clone());
        Ok(Self {
            catalog: Mutex::new(Arc::new(Catalog::load(&source, None, options.long_running, options.call_log.path())?)),
            source: Arc::new(source),
            reloading: Default::default(),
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
        locked(&self.catalog).clone()
    }

    /// The skills of the last finished install: the same `Arc` until something changes. If they can no longer be
    /// loaded, it warns once and keeps the ones that it has.
    pub async fn catalog(&self) -> Arc<Catalog> {
        let loaded = self.loaded();
        if self.source.stamp() == loaded.stamp { loaded } else { self.reload(&loaded).await }
    }

    /// As [`Self::catalog`], also with any edit to what describes a live folder.
    pub(crate) async fn catalog_to_list(&self) -> Arc<Catalog> {
        let catalog = self.catalog().await;
        if catalog.descriptions.sees_an_edit() { self.reload(&catalog).await } else { catalog }
    }

    /// As [`Self::catalog`], also with any edit to the live folders that a call of `skill` would run.
    async fn catalog_for(&self, skill: &str) -> Arc<Catalog> {
        let catalog = self.catalog().await;
        if catalog.is_edited_for(skill) { self.reload(&catalog).await } else { catalog }
    }

    async fn reload(&self, outdated: &Arc<Catalog>) -> Arc<Catalog> {
        let _one_at_a_time = self.reloading.lock().await;
        let (old, stamp, source) = (self.loaded(), self.source.stamp(), self.source.clone());
        if !Arc::ptr_eq(&old, outdated) && stamp == old.stamp {
            return old;
        }
        let (previous, is_long_running) = (old.clone(), self.options.long_running);
        let call_log = self.options.call_log.path().map(ToOwned::to_owned);
        let load = move || Catalog::load(&*source, Some(&previous), is_long_running, call_log.as_deref());
        let new = tokio::task::spawn_blocking(load).await;
        let new = Arc::new(match new.unwrap_or_else(|fault| Err(std::io::Error::from(fault).into())) {
            Ok(new) => new,
            Err(fault) => {
                self.options.observer.warn(fault.context("still serving the skills as they were"));
                old.restamped(stamp)
            }
        });
        self.announce(&new);
        *locked(&self.catalog) = new.clone();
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

    /// Why the target of the route from `name` cannot be called, if it cannot.
    pub fn obstacle_on_route(&self, name: &Name) -> Option<String> {
        let catalog = self.loaded();
        catalog.lane(name)?.blocked(&catalog, &self.router.host).map(Into::into)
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
}
