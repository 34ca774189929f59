use serde_json::json;
use skillpkg_format::lock::{self, Lock};
use skillpkg_format::{Name, Result};
use skillpkg_project::Project;

use super::changing::changes_json;
use crate::context::Context;
use crate::table::{Cell, Table};
use crate::ui::DIM;

/// Show where two environments differ
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg diff prod staging")]
pub struct Args {
    /// The environment to compare from
    #[arg(value_name = "ENV")]
    from: Name,

    /// The environment to compare to
    #[arg(value_name = "ENV")]
    to: Name,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let (ui, session) = (context.ui, context.session(Some(&args.from), &Default::default(), true)?);
    session.project.require_existing()?;
    let [from, to] = [&args.from, &args.to].map(|env| lock_or_empty(&session.project, env, context));
    let (from, to) = (from?, to?);
    let (changes, routes) = (from.changes_to(&to), lock::route_changes(&from.routes, &to.routes));
    ui.result(
        &json!({ "from": args.from, "to": args.to, "changes": changes_json(&changes), "route_changes": routes }),
        || {
            if changes.is_empty() && routes.is_empty() {
                return ui.status("Same", format!("`{}` and `{}` run the same skills", args.from, args.to));
            }
            let mut table = Table::new(["", "Skill", args.from.as_str(), args.to.as_str()]);
            for change in &changes {
                table.row([
                    super::changing::mark(change),
                    change.name.clone().into(),
                    version(&change.from),
                    version(&change.to),
                ]);
            }
            for route in &routes {
                table.row([
                    Cell::styled(DIM, "route"),
                    route.name.clone().into(),
                    version(&route.from),
                    version(&route.to),
                ]);
            }
            ui.out(table);
        },
    );
    Ok(())
}

fn lock_or_empty(project: &Project, env: &Name, context: &Context) -> Result<Lock> {
    Ok(project.lock(&project.environment(Some(env))?.name)?.unwrap_or_else(|| {
        skillpkg_format::Observer::note(context.ui, &format!("`{env}` has no lock yet"));
        Lock::default()
    }))
}

fn version(side: &Option<impl std::fmt::Display>) -> Cell {
    side.as_ref().map_or(Cell::styled(DIM, "-"), Cell::from)
}
