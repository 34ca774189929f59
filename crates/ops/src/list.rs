//! What an environment runs, as it stands on this machine.

use serde::Serialize;
use skillpkg_format::lock::RouteState;
use skillpkg_format::{Kind, Name, Result};
use skillpkg_project::{Environment, Listed, Project, Session, Status};
use skillpkg_runtime::routing::RouteStatus;
use skillpkg_runtime::{Host, Options, Runtime};

use crate::InstalledEnvironment;

#[derive(Serialize)]
pub struct Listing {
    pub env: Name,
    /// Sorted by name.
    pub skills: Vec<Listed>,
    /// Those that move calls, or may.
    pub routes: Vec<RouteStatus>,
}

/// The skills and routes of `env`, with what the installed code among them lacks.
pub fn list(session: &Session, env: &Name, host: &Host) -> Result<Listing> {
    let (project, mut skills) = (&session.project, session.list(env)?);
    let env = project.environment(Some(env))?;
    let is_code = |skill: &&mut Listed| skill.kind.is_some_and(|kind| kind != Kind::Instructions);
    let mut code = skills.iter_mut().filter(is_code).peekable();
    if code.peek().is_some() {
        let runtime = inspect(project, &env, host)?;
        let catalog = runtime.loaded();
        for listed in code {
            if let Some(Err(fault)) = catalog.skill(&listed.locked.name).map(|skill| runtime.check_needs(skill)) {
                let next = fault.hint.as_ref().map(|hint| format!("\n{hint}")).unwrap_or_default();
                (listed.status, listed.hint) = (Status::DependencyMissing, Some(format!("{fault}{next}")));
            }
        }
    }
    let mut routes = crate::routes(project, &env, &project.lock(&env.name)?.unwrap_or_default(), host)?;
    routes.retain(|route| route.state != RouteState::Aborted);
    Ok(Listing { env: env.name, skills, routes })
}

/// The installed skills of an environment, for looking at and not for calling.
pub fn inspect(project: &Project, env: &Environment, host: &Host) -> Result<Runtime> {
    Runtime::new(InstalledEnvironment::new(project, env, project.root().to_owned())?, Options::new(host.clone()))
}
