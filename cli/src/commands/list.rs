use std::collections::{BTreeMap, BTreeSet};

use skillpkg_format::{Observer, Result};
use skillpkg_project::{Listed, Session, Status};

use crate::context::Context;
use crate::shared::options::EnvOption;
use crate::shared::route::headline;
use crate::table::{Cell, Table};
use crate::ui::{DIM, GREEN, Text, YELLOW};

/// Show what an environment runs
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg list --env prod")]
#[command(alias = "ls")]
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
    let listing = skillpkg_ops::list(&session, &session.env.name, &context.host(&session.project))?;
    let (skills, routes) = (&listing.skills, &listing.routes);
    let (lock, env) = (session.lock()?.unwrap_or_default(), &session.env);
    for (skill, flag) in skills.iter().filter_map(|skill| Some((&skill.locked, skill.deprecated.as_ref()?))) {
        skillpkg_project::warn_deprecated(skill, flag, &lock, env, context.ui);
    }
    skillpkg_ops::warn_of_held(routes, env, context.ui);
    context.ui.result(&listing, || {
        if skills.is_empty() {
            return context.ui.err(format!("`{}` has no skills", session.env.name));
        }
        let mut table = Table::new(["Skill", "Version", "Kind", "Status"]);
        for Listed { name, locked, kind, status, yanked, direct, canary, deprecated, .. } in skills {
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
        routes.iter().for_each(|route| context.ui.out(headline(route)));
        skills.iter().filter_map(|skill| skill.hint.as_ref()).for_each(|hint| context.ui.note(hint));
    });
    Ok(())
}

fn side_by_side(session: &Session, context: &Context) -> Result<()> {
    let envs = session.project.environment_names();
    let host = context.host(&session.project);
    let listings = envs.iter().map(|env| skillpkg_ops::list(session, env, &host)).collect::<Result<Vec<_>>>()?;
    let columns: Vec<_> = listings.iter().map(|it| &it.skills).collect();
    context.ui.result(&BTreeMap::from([("environments", &listings)]), || {
        let mut table = Table::new(["Skill"].into_iter().chain(envs.iter().map(AsRef::as_ref)));
        for name in columns.iter().copied().flatten().map(|skill| &skill.locked.name).collect::<BTreeSet<_>>() {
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
        for (env, route) in listings.iter().flat_map(|it| it.routes.iter().map(|route| (&it.env, route))) {
            context.ui.out(Text::from(format!("{env}: ")).then(headline(route)));
        }
    });
    Ok(())
}
