use serde_json::json;
use skillpkg_format::interface::Verdict;
use skillpkg_format::lock::{self, Lock};
use skillpkg_format::{Name, Requirement, Result, error};
use skillpkg_project::Project;

use super::changing::{SourceOptions, changes_json};
use crate::context::Context;
use crate::table::{Cell, Table};
use crate::ui::{BOLD, DIM, GREEN, RED, Text, YELLOW};

/// Show where two environments differ, or two releases
///
/// For releases it shows each change of the interface with its verdict, and the changed files.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  skillpkg diff prod staging\n  skillpkg diff pdf2text@1.0.0 pdf2text@2.0.0")]
pub struct Args {
    /// What to compare from
    #[arg(value_name = "ENV|NAME@VERSION")]
    from: Requirement,

    /// What to compare to
    #[arg(value_name = "ENV|NAME@VERSION")]
    to: Requirement,

    #[command(flatten)]
    sources: SourceOptions,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    match (&args.from.range, &args.to.range) {
        (None, None) => environments(Pair { from: args.from.name, to: args.to.name }, context),
        (Some(_), Some(_)) => releases(&args, context),
        _ => Err(error!(Invalid, "`diff` compares two environments, or two releases")
            .hint("give both a version, as in `pdf2text@1.0.0`")),
    }
}

fn releases(args: &Args, context: &Context) -> Result<()> {
    let (ui, mut client) = (context.ui, context.client(&args.sources.registry, args.sources.offline)?);
    let diff = skillpkg_ops::diff_releases(&mut client, [&args.from, &args.to], ui)?;
    ui.result(&diff, || {
        ui.out(Text::new().styled(BOLD, format!("{} → {}", diff.from, diff.to)));
        let mut table = Table::new::<&str>([]);
        for change in &diff.interface {
            let verdict = match change.verdict {
                Verdict::Breaking => Cell::styled(RED, "breaking"),
                Verdict::Warning => Cell::styled(YELLOW, "warning"),
                Verdict::Addition => Cell::styled(GREEN, "addition"),
            };
            table.row([verdict, change.what.as_str().into()]);
        }
        ui.out(if diff.interface.is_empty() { Text::from("the interface is the same") } else { table.into() });
        super::review::show(ui, &args.to.name, &diff.files);
    });
    Ok(())
}

struct Pair {
    from: Name,
    to: Name,
}

fn environments(args: Pair, context: &Context) -> Result<()> {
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
