use std::collections::BTreeSet;

use serde_json::json;
use skillpkg_format::lock::RouteState;
use skillpkg_format::{Kind, Name, Observer, Result};
use skillpkg_project::{Listed, Session, Status};
use skillpkg_runtime::routing::RouteStatus;

use super::changing::EnvOption;
use super::running;
use crate::context::Context;
use crate::table::{Cell, Table};
use crate::ui::{DIM, GREEN, Text, YELLOW};

/// Show what an environment runs
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg list --env prod")]
pub struct Args {
    #[command(flatten)]
    env: EnvOption,

    /// Show all environments side by side
    #[arg(long, conflicts_with = "env")]
    all: bool,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let session = args.env.open(context)?;
    if args.all {
        return side_by_side(&session, context);
    }
    let skills = list(&session, &session.env.name, context)?;
    let (lock, env) = (session.lock()?.unwrap_or_default(), &session.env);
    let routes = routes(&session, &env.name, context)?;
    for (skill, flag) in skills.iter().filter_map(|skill| Some((&skill.locked, skill.deprecated.as_ref()?))) {
        skillpkg_project::warn_deprecated(skill, flag, &lock, env, context.ui);
    }
    skillpkg_ops::warn_of_held(&routes, env, context.ui);
    context.ui.result(&json!({ "env": session.env.name, "skills": skills, "routes": routes }), || {
        if skills.is_empty() {
            return context.ui.err(format!("`{}` has no skills", session.env.name));
        }
        let mut table = Table::new(["Skill", "Version", "Kind", "Status"]);
        for Listed { name, locked, kind, status, yanked, direct, canary, deprecated, .. } in &skills {
            let marks = [(*canary, "canary"), (*yanked, "yanked"), (deprecated.is_some(), "deprecated")];
            let marks: Vec<_> = marks.into_iter().filter_map(|(holds, mark)| holds.then_some(mark)).collect();
            table.row([
                if *direct { name.into() } else { Cell::styled(DIM, name) },
                locked.into(),
                kind.map_or("".into(), Cell::from),
                Cell::styled(if *status == Status::Ready { GREEN } else { YELLOW }, status),
                Cell::styled(YELLOW, marks.join(", ")),
            ]);
        }
        context.ui.out(table);
        routes.iter().for_each(|route| context.ui.out(super::cutover::headline(route)));
        skills.iter().filter_map(|skill| skill.hint.as_ref()).for_each(|hint| context.ui.note(hint));
    });
    Ok(())
}

/// The skills of `env`, with what the installed code among them lacks.
fn list(session: &Session, env: &Name, context: &Context) -> Result<Vec<Listed>> {
    let mut skills = session.list(env)?;
    let is_code = |skill: &&mut Listed| skill.kind.is_some_and(|kind| kind != Kind::Instructions);
    let mut code = skills.iter_mut().filter(is_code).peekable();
    if code.peek().is_some() {
        let runtime = running::inspect(&session.project, &session.project.environment(Some(env))?, context)?;
        let catalog = runtime.loaded();
        for listed in code {
            if let Some(Err(fault)) = catalog.skill(&listed.locked.name).map(|skill| runtime.check_needs(skill)) {
                let next = fault.hint.as_ref().map(|hint| format!("\n{hint}")).unwrap_or_default();
                (listed.status, listed.hint) = (Status::DependencyMissing, Some(format!("{fault}{next}")));
            }
        }
    }
    Ok(skills)
}

/// The routes of `env` that move calls, or may.
fn routes(session: &Session, env: &Name, context: &Context) -> Result<Vec<RouteStatus>> {
    let project = &session.project;
    let (lock, env) = (project.lock(env)?.unwrap_or_default(), project.environment(Some(env))?);
    let mut routes = skillpkg_ops::routes(project, &env, &lock, &context.host(project))?;
    routes.retain(|route| route.state != RouteState::Aborted);
    Ok(routes)
}

fn side_by_side(session: &Session, context: &Context) -> Result<()> {
    let envs = session.project.environment_names();
    let columns = envs.iter().map(|env| list(session, env, context)).collect::<Result<Vec<_>>>()?;
    let routes = envs.iter().map(|env| routes(session, env, context)).collect::<Result<Vec<_>>>()?;
    let each: Vec<_> =
        (0..envs.len()).map(|at| json!({ "env": envs[at], "skills": columns[at], "routes": routes[at] })).collect();
    context.ui.result(&json!({ "environments": each }), || {
        let mut table = Table::new(["Skill"].into_iter().chain(envs.iter().map(AsRef::as_ref)));
        for name in columns.iter().flatten().map(|skill| &skill.locked.name).collect::<BTreeSet<_>>() {
            let found = columns
                .iter()
                .map(|skills| skills.binary_search_by(|it| it.locked.name.cmp(name)).ok().map(|at| &skills[at].locked));
            let found: Vec<_> = found.collect();
            let first = found.iter().flatten().next();
            let cells = found.iter().map(|locked| match locked {
                None => Cell::styled(DIM, "-"),
                Some(locked) if first.is_some_and(|first| first.version == locked.version) => locked.into(),
                Some(locked) => Cell::styled(YELLOW, locked),
            });
            table.row([Cell::from(name)].into_iter().chain(cells));
        }
        context.ui.out(table);
        for (env, route) in
            envs.iter().zip(&routes).flat_map(|(env, routes)| routes.iter().map(move |route| (env, route)))
        {
            context.ui.out(Text::from(format!("{env}: ")).then(super::cutover::headline(route)));
        }
    });
    Ok(())
}
