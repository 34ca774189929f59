use std::collections::BTreeSet;

use serde_json::json;
use skillpkg_format::Result;
use skillpkg_project::{Listed, Session, Status};

use super::changing::EnvOption;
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
    let skills = session.list(&session.env.name)?;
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
    });
    Ok(())
}

fn side_by_side(session: &Session, context: &Context) -> Result<()> {
    let envs = session.project.environment_names();
    let columns = envs.iter().map(|env| session.list(env)).collect::<Result<Vec<_>>>()?;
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
