use serde_json::json;
use skillpkg_format::Result;
use skillpkg_project::{Listed, Status};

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
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let session = args.env.open(context)?;
    let skills = session.list()?;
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
