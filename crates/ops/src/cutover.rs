//! Steering a route by hand, and how each route is doing.

use std::collections::BTreeMap;

use serde::Serialize;
use skillpkg_format::interface::{self, Verdict};
use skillpkg_format::lock::{self, Lock, LockedSkill, Route, RouteState};
use skillpkg_format::{Name, Observer, Result, error};
use skillpkg_project::{Cutover, Environment, Outcome, Plan, Project, Session, Staged, Steering};
use skillpkg_quality::health::{self, Counts, ReleaseHealth};
use skillpkg_runtime::routing::{Halt, HaltFile, RouteStatus};
use skillpkg_runtime::worker::Sandbox;
use skillpkg_runtime::{Deployed, Deployment, Host, Options, Runtime};

use crate::{ChangeOptions, InstalledEnvironment, apply, deploy};

pub fn cutover(session: &mut Session, mut cutover: Cutover, mut options: ChangeOptions) -> Result<Outcome> {
    let (from, lock) = (cutover.from.clone(), session.existing_lock()?);
    let halts = HaltFile(session.project.layout.halts(&session.env.name));
    let status = routes(&session.project, &session.env, &lock, &options.host)?.into_iter().find(|it| it.from == from);
    let held = status.as_ref().and_then(|status| Some((status.held.clone()?, status.halted)));
    match (&mut cutover.steering, held) {
        (Steering::Resume { is_halted }, Some((_, halted))) => *is_halted = halted,
        (Steering::Finish, Some((why, _))) if !options.install.force => {
            return Err(error!(Denied, "finishing would lose calls: {why}")
                .hint("fix that first, or finish anyway with `--force`"));
        }
        _ => {}
    }
    let plan = session.plan_cutover(&cutover)?;
    if let Some(handover) = Handover::of(&cutover, &lock, &plan.lock) {
        check_fit(session, &from, &handover, &lock, &plan, options.install.force)?;
    }

    let (lifts_halt, dry_run) = (!matches!(cutover.steering, Steering::Set { .. }), options.dry_run);
    options.is_retreat = matches!(cutover.steering, Steering::Abort);
    let outcome = apply(session, plan, options)?;
    if lifts_halt && !dry_run {
        halts.clear(&from)?;
    }
    Ok(outcome)
}

/// A finished route has no old side to hold its calls, so its target must be callable, also if it was never tried here.
pub(crate) fn check_finished(staged: &Staged, session: &Session, options: &ChangeOptions) -> Result<()> {
    let (project, env) = (&session.project, &session.env);
    let Some((installed, before)) = staged.installed.as_ref().zip(staged.plan.before.as_ref()) else { return Ok(()) };
    if options.is_promotion && !options.install.force {
        refuse_to_finish_halted(before, &staged.plan.lock, session)?;
    }
    let is_finished = |route: &Route| route.state == RouteState::Finished;
    let had_old_side =
        |from| before.skill(from).is_some() && !lock::route_of(&before.routes, from).is_some_and(is_finished);
    for route in installed.routes.iter().filter(|it| !options.is_retreat && is_finished(it) && had_old_side(&it.from)) {
        let deploy = |name| {
            let skill = deploy::ungranted(project, env, installed.skill(name)?, staged.folder(name));
            let grant = project.grant(env, name);
            let sandbox = if grant.sandbox == Some(false) { Sandbox::Off } else { skill.sandbox };
            Some(Deployed { grant, sandbox, ..skill })
        };
        let skills = deploy::reach_of(installed, &route.to).into_iter().filter_map(deploy).collect();
        let trial = Deployment { routes: vec![route.clone()], ..Deployment::of(env.name.clone(), skills) };
        let runtime = Runtime::new(trial, Options::new(options.host.clone()))?;
        let Some(why) = runtime.obstacle_on_route(&route.from) else { continue };
        let fault = error!(Denied, "finishing would lose the calls of `{}`: {why}", route.from);
        // The machine that promotes often lacks the secrets of the one that serves.
        if !options.install.force && !options.is_promotion {
            return Err(
                fault.hint("start the route with `--percent 100` and fix that, or finish anyway with `--force`")
            );
        }
        session.observer.warn(fault);
    }
    Ok(())
}

/// That upstream has finished a route does not lift its halt here.
fn refuse_to_finish_halted(old: &Lock, new: &Lock, session: &Session) -> Result<()> {
    let finishes = |route: &&Route| match lock::route_of(&new.routes, &route.from) {
        Some(next) => next.state == RouteState::Finished && next.to == route.to,
        None => new.skill(&route.from).is_some_and(|it| route.to.canary_version().as_ref() == Some(&it.version)),
    };
    for route in old.routes.iter().filter(|route| route.state == RouteState::Active).filter(finishes) {
        let (Route { from, to, .. }, env) = (route, &session.env);
        let halts = HaltFile(session.project.layout.halts(&env.name)).read()?;
        if let Some(Halt { reason, .. }) = halts.iter().find(|halt| halt.stops(route)) {
            let (name, option) = (&env.name, env.option());
            return Err(error!(
                Denied,
                "this finishes the route from `{from}` to `{to}`, which has halted in `{name}`: {reason}"
            )
            .hint(format!(
                "once that is fixed, run `skillpkg cutover {from} --resume{option}`; or finish anyway with `--force`"
            )));
        }
    }
    Ok(())
}

/// Calls that were written for one skill, and that a cutover hands to another for the first time.
struct Handover<'a> {
    from: &'a LockedSkill,
    to: &'a LockedSkill,
    map: BTreeMap<String, String>,
}

impl<'a> Handover<'a> {
    fn of(cutover: &Cutover, old: &'a Lock, new: &'a Lock) -> Option<Self> {
        let name = &cutover.from;
        let Some(route) = lock::route_of(&new.routes, name) else {
            // A finished canary leaves no route, and so no map.
            let (from, to) = (old.skill(name)?, new.skill(name)?);
            return (from.version != to.version).then(|| Self { from, to, map: BTreeMap::new() });
        };
        let (to, former) = (new.skill(route.target()?)?, lock::route_of(&old.routes, name));
        let is_same_target = |it: &Route| it.range == route.range || old.skill(&it.to) == Some(to);
        if former.is_some_and(|it| (&it.to, &it.map) == (&route.to, &route.map) && is_same_target(it)) {
            return None;
        }
        if let Some(from) = old.skill(name) {
            return Some(Self { from, to, map: route.map.clone() });
        }
        // An alias has the interface of its former target, under the former map.
        let former = former?;
        let map = route.map.iter().map(|(old, new)| (former.map.get(old).unwrap_or(old).clone(), new.clone()));
        Some(Self { from: old.skill(&former.to)?, to, map: map.filter(|(old, new)| old != new).collect() })
    }
}

/// The callers of `name` keep their arguments, so the skill that gets their calls must take them.
fn check_fit(
    session: &mut Session,
    name: &Name,
    handover: &Handover,
    old: &Lock,
    plan: &Plan,
    force: bool,
) -> Result<()> {
    let Handover { from, to, map } = handover;
    let mut describe = |lock: &Lock, skill| {
        let scratch = tempfile::tempdir()?;
        let folders = session.export(lock, &[skill], scratch.path())?;
        deploy::describe_locked(&session.project, skill, folders[&skill.name].clone())
    };
    let (before, after) = (describe(old, from)?, describe(&plan.lock, to)?);
    let (before, after) = ((&*before.0, &before.1), (&*after.0, &after.1));
    let faults = interface::misfits(before, after, map)?;
    let state = lock::route_of(&plan.lock.routes, name).map(|route| route.state);
    let target = format!("{}@{}", to.name.base(), to.version);
    let doubts = interface::compare(before, after, map).into_iter().filter(|it| it.verdict == Verdict::Warning);
    let doubts: Vec<_> = doubts.map(|it| error!(Invalid, "{}", it.what)).collect();
    if !doubts.is_empty() {
        let warning = error!(Invalid, "`{target}` may not fit every caller of `{name}`");
        session.observer.warn(warning.with_details(doubts).hint("check that no caller relies on what has changed"));
    }
    if faults.is_empty() {
        return Ok(());
    }
    // With no route there is no `--map` to suggest.
    let faults = faults.into_iter().map(|it| if state.is_none() { error!(Invalid, "{}", it.message) } else { it });
    let report = error!(Invalid, "`{target}` does not fit the callers of `{name}`").with_details(faults);
    if from.kind != to.kind {
        return Err(report.hint(format!("choose a skill of the same kind as `{name}`")));
    }
    if force {
        session.observer.warn(report);
        return Ok(());
    }
    Err(report.hint(match state {
        None => "a finished canary keeps no `--map`: finish with `--force`, and change the callers at the same time",
        Some(RouteState::Finished) => {
            "rename arguments with `--map OLD=NEW`; with `--force`, a call that it refuses fails"
        }
        Some(_) => {
            "rename arguments with `--map OLD=NEW`; with `--force`, a call that it would refuse stays on the old side"
        }
    }))
}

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
