use std::collections::BTreeSet;

use serde_json::json;
use skillpkg_format::{Kind, Name, Observer, Result};
use skillpkg_project::{Listed, Session, Status};

use super::changing::EnvOption;
use super::running;
use crate::context::Context;
use crate::table::{Cell, Table};
use crate::ui::{DIM, GREEN, YELLOW};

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
    context.ui.result(&json!({ "env": session.env.name, "skills": skills, "routes": [] }), || {
        if skills.is_empty() {
            return context.ui.err(format!("`{}` has no skills", session.env.name));
        }
        let mut table = Table::new(["Skill", "Version", "Kind", "Status"]);
        for Listed { name, locked, kind, status, yanked, direct, .. } in &skills {
            table.row([
                if *direct { name.into() } else { Cell::styled(DIM, name) },
                locked.into(),
                kind.map_or("".into(), Cell::from),
                Cell::styled(if *status == Status::Ready { GREEN } else { YELLOW }, status),
                Cell::styled(YELLOW, if *yanked { "yanked" } else { "" }),
            ]);
        }
        context.ui.out(table);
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
            if let Some(Err(fault)) = catalog.skill(&listed.name).map(|skill| runtime.check_needs(skill)) {
                let next = fault.hint.as_ref().map(|hint| format!("\n{hint}")).unwrap_or_default();
                (listed.status, listed.hint) = (Status::DependencyMissing, Some(format!("{fault}{next}")));
            }
        }
    }
    Ok(skills)
}

fn side_by_side(session: &Session, context: &Context) -> Result<()> {
    let envs = session.project.environment_names();
    let columns = envs.iter().map(|env| list(session, env, context)).collect::<Result<Vec<_>>>()?;
    let each: Vec<_> =
        envs.iter().zip(&columns).map(|(env, skills)| json!({ "env": env, "skills": skills, "routes": [] })).collect();
    context.ui.result(&json!({ "environments": each }), || {
        let mut table = Table::new(["Skill"].into_iter().chain(envs.iter().map(AsRef::as_ref)));
        for name in columns.iter().flatten().map(|skill| &skill.name).collect::<BTreeSet<_>>() {
            let found = columns
                .iter()
                .map(|skills| skills.binary_search_by(|it| it.name.cmp(name)).ok().map(|at| &skills[at].locked));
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
    });
    Ok(())
}
