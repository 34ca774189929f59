//! What must hold before a route loses its old side.

use skillpkg_format::lock::{self, Lock, Route, RouteState};
use skillpkg_format::{Result, error};
use skillpkg_project::{Session, Staged};
use skillpkg_runtime::routing::{Halt, HaltFile};
use skillpkg_runtime::{Deployment, Options, Runtime};

use crate::{ChangeOptions, deploy};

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
        let deploy = |name| Some(deploy::granted(project, env, installed.skill(name)?, staged.folder(name)));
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
