//! How each route is doing.

use serde::Serialize;
use skillpkg_format::lock::{self, Lock, Route};
use skillpkg_format::{Name, Observer, Result, error};
use skillpkg_project::{Environment, Project};
use skillpkg_quality::health::{self, Counts, ReleaseHealth};
use skillpkg_runtime::routing::RouteStatus;
use skillpkg_runtime::{Host, Options, Runtime};

use crate::InstalledEnvironment;

/// The routes of `lock`, each as it stands on this machine if it is installed.
pub fn routes(project: &Project, env: &Environment, lock: &Lock, host: &Host) -> Result<Vec<RouteStatus>> {
    let is_installed = !lock.routes.is_empty() && project.layout.state(&env.name).exists();
    let load = || {
        let source = InstalledEnvironment::new(project, env, project.root().to_owned())?;
        Runtime::new(source.narrowed_to(lock.routes.iter().map(|it| it.from.clone())), Options::new(host.clone()))
    };
    let running = is_installed.then(load).transpose()?.map(|it| it.routes());
    let status = |route: &Route| {
        let installed =
            running.iter().flatten().find(|it| (&it.from, &it.to, it.state) == (&route.from, &route.to, route.state));
        installed.cloned().unwrap_or_else(|| RouteStatus::of(route, lock::now()))
    };
    Ok(lock.routes.iter().map(status).collect())
}

/// Warns of each route that moves no call although the lock says that it should.
pub fn warn_of_held(routes: &[RouteStatus], env: &Environment, observer: &dyn Observer) {
    for (status, why) in routes.iter().filter_map(|status| Some((status, status.held.as_ref()?))) {
        let warning = error!(Invalid, "{why}");
        let resume = format!("once that is fixed, run `skillpkg cutover {} --resume{}`", status.from, env.option());
        observer.warn(if status.halted { warning.hint(resume) } else { warning });
    }
}

#[derive(Serialize)]
pub struct SideHealth {
    pub calls: u64,
    pub success_rate: Option<f64>,
    pub p50_ms: Option<f64>,
    pub p95_ms: Option<f64>,
}

impl SideHealth {
    fn of<'a>(releases: impl Iterator<Item = &'a ReleaseHealth>) -> Self {
        let counts: Counts = releases.map(|it| &it.total).sum();
        Self {
            calls: counts.calls,
            success_rate: counts.success_rate(),
            p50_ms: counts.p50_ms(),
            p95_ms: counts.p95_ms(),
        }
    }
}

/// How the old and the new side of each route did with the calls that came by it.
pub fn sides(
    project: &Project,
    env: &Name,
    routes: &[RouteStatus],
    observer: &dyn Observer,
) -> Result<Vec<[SideHealth; 2]>> {
    if routes.is_empty() {
        return Ok(Vec::new());
    }
    let mut logged = health::read_sides(&health::files(&project.layout.call_log(env)), observer)?;
    let sides = |route: &RouteStatus| {
        let sides = logged.remove(&route.from).unwrap_or_default();
        // Earlier routes from the same name led elsewhere.
        let is_target = |it: &&ReleaseHealth| {
            it.name == route.to.base() && route.to.canary_version().is_none_or(|version| version == it.version)
        };
        [SideHealth::of(sides.old.releases()), SideHealth::of(sides.new.releases().filter(is_target))]
    };
    Ok(routes.iter().map(sides).collect())
}
