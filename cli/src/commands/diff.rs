use serde_json::json;
use skillpkg_format::interface::Verdict;
use skillpkg_format::lock::{self, Lock, Route, RouteState};
use skillpkg_format::{Name, Observer, Requirement, Result, error};
use skillpkg_project::Project;

use crate::context::Context;
use crate::shared::change::{changes_json, mark};
use crate::shared::options::SourceOptions;
use crate::shared::review;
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
        (None, None) => environments([&args.from.name, &args.to.name], context),
        (Some(_), Some(_)) => releases(&args, context),
        _ => Err(error!(Invalid, "`diff` compares two environments, or two releases")
            .hint("give both a version, as in `pdf2text@1.0.0`")),
    }
}

fn releases(args: &Args, context: &Context) -> Result<()> {
    let (ui, mut client) = (context.ui, args.sources.client(context)?);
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
        review::show(ui, &args.to.name, &diff.files);
    });
    Ok(())
}

fn environments(names @ [old, new]: [&Name; 2], context: &Context) -> Result<()> {
    let (ui, session) = (context.ui, context.session(None, &Default::default(), true)?);
    session.project.require_existing()?;
    let [from, to] = names.map(|env| lock_or_empty(&session.project, env, context));
    let (from, to) = (from?, to?);
    let (changes, mut routes) = (from.changes_to(&to), lock::route_changes(&from.routes, &to.routes));
    // Each environment runs a ramp from its own first share, which promotion leaves alone.
    let ramp = |side: &Option<Route>| {
        let running = side.clone().filter(|it| it.state == RouteState::Active && it.start.is_some())?;
        Some((running.to, running.ramp_seconds?, running.map))
    };
    routes.retain(|it| ramp(&it.from).is_none() || ramp(&it.from) != ramp(&it.to));
    ui.result(&json!({ "from": old, "to": new, "changes": changes_json(&changes), "route_changes": routes }), || {
        if changes.is_empty() && routes.is_empty() {
            return ui.err(format!("`{old}` and `{new}` run the same skills"));
        }
        let mut table = Table::new(["", "Skill", old.as_str(), new.as_str()]);
        for change in &changes {
            let why = if change.keeps_release() { " (other Python packages)" } else { "" };
            let to = change.to.as_ref().map(|skill| format!("{skill}{why}"));
            table.row([mark(change), change.name.clone().into(), version(&change.from), version(&to)]);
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
    });
    Ok(())
}

fn lock_or_empty(project: &Project, env: &Name, context: &Context) -> Result<Lock> {
    let known = project.environment(Some(env)).map_err(|fault| {
        let hint = format!("name two environments, or two releases of a skill, as in `{env}@1.0.0 {env}@2.0.0`");
        fault.hint(hint).suggest(env.as_str(), project.environment_names())
    })?;
    Ok(project.lock(&known.name)?.unwrap_or_else(|| {
        context.ui.note(&format!("`{env}` has no lock yet"));
        Lock::default()
    }))
}

fn version(side: &Option<impl std::fmt::Display>) -> Cell {
    side.as_ref().map_or(Cell::styled(DIM, "-"), Cell::from)
}
