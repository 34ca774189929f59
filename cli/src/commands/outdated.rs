use serde_json::json;
use skillpkg_format::Result;
use skillpkg_project::Outdated;

use crate::context::Context;
use crate::shared::options::SessionOptions;
use crate::table::{Cell, Table};
use crate::ui::{CYAN, DIM, GREEN, YELLOW};

/// Show the skills that have a newer version, or are yanked or deprecated
///
/// "Wanted" is the newest version that the ranges allow, and "Latest" the newest of all. A skill from git is outdated
/// only when its own folder has changed.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg outdated --env prod")]
pub struct Args {
    #[command(flatten)]
    session: SessionOptions,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let mut session = args.session.open(context)?;
    let (skills, env) = (session.outdated()?, &session.env.name);
    context.ui.result(&json!({ "env": env, "skills": skills }), || {
        if skills.is_empty() {
            return context.ui.err(format!("nothing in `{env}` is outdated"));
        }
        let mut table = Table::new(["Skill", "Current", "Wanted", "Latest"]);
        for Outdated { name, current, wanted, latest, yanked, deprecated } in &skills {
            table.row([
                name.into(),
                current.into(),
                Cell::styled(if wanted == current { DIM } else { GREEN }, wanted),
                Cell::styled(if latest == wanted { DIM } else { CYAN }, latest),
                Cell::styled(YELLOW, if *yanked { "yanked" } else { "" }),
                Cell::styled(YELLOW, if deprecated.is_some() { "deprecated" } else { "" }),
            ]);
        }
        context.ui.out(table);
    });
    Ok(())
}
