use jiff::Timestamp;
use serde_json::json;
use skillpkg_format::{Error, Name, Requirement, Result, error, period};
use skillpkg_ops::SideHealth;
use skillpkg_project::{Cutover, Session, Steering};
use skillpkg_runtime::routing::RouteStatus;

use crate::context::Context;
use crate::shared::change::{ChangeOptions, Report};
use crate::shared::options::{MapOption, SessionOptions};
use crate::shared::route::headline;
use crate::table::{Cell, Table};
use crate::ui::DIM;

/// Move a skill's calls to another skill or version, or show how the routes are doing
///
/// Callers keep the old name and arguments. A route is part of the lock, so it is reviewed, promoted and rolled back
/// like a version.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  skillpkg cutover\n  skillpkg cutover order_query --to order_lookup --map order_id=id --ramp 2d\n  \
    skillpkg cutover pdf2text --to pdf2text@1.1.0 --percent 10 --env prod"
)]
#[command(group = clap::ArgGroup::new("share").multiple(true).requires("old"))]
#[command(group = clap::ArgGroup::new("step").requires("old").conflicts_with("share"))]
#[command(group = clap::ArgGroup::new("move").multiple(true).args(["percent", "ramp", "finish"]))]
#[command(mut_arg("map", |map| map.requires("move")))]
pub struct Args {
    /// The skill that callers name
    old: Option<Name>,

    /// Another skill, or another version of the same one [default: as its route or its deprecation says]
    #[arg(long, value_name = "NEW[@VERSION]", requires = "move")]
    to: Option<Requirement>,

    #[command(flatten)]
    map: MapOption,

    /// Hold this share of calls; with --ramp, start from it
    #[arg(long, group = "share", value_parser = percent)]
    percent: Option<f64>,

    /// Raise the share evenly to 100% over this time, such as `2d`
    #[arg(long, group = "share", value_name = "PERIOD", value_parser = period::parse)]
    ramp: Option<u64>,

    /// When the ramp starts, such as `2027-03-01T09:00Z`; a date alone means midnight UTC [default: now]
    #[arg(long, value_name = "TIME", requires = "ramp", value_parser = period::parse_time)]
    start: Option<Timestamp>,

    /// Lift a halt, or start a paused or aborted route again
    #[arg(long, group = "step")]
    resume: bool,

    /// Move every call, drop the old skill and keep its name as an alias
    #[arg(long, group = "step")]
    finish: bool,

    /// Move every call back; `update` leaves it so
    #[arg(long, group = "step")]
    abort: bool,

    #[command(flatten)]
    session: SessionOptions,

    #[command(flatten)]
    change: ChangeOptions,
}

fn percent(text: &str) -> Result<f64, Error> {
    let number = text.trim().trim_end_matches('%').parse().ok();
    number
        .filter(|number| (0.0..=100.0).contains(number))
        .ok_or_else(|| error!(Invalid, "expected a number from 0 to 100"))
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let mut session = args.session.open(context)?;
    let steering = match (args.resume, args.finish, args.abort) {
        (true, ..) => Steering::Resume { is_halted: false },
        (_, true, _) => Steering::Finish,
        (.., true) => Steering::Abort,
        _ if args.percent.is_none() && args.ramp.is_none() => return show(&session, args.old.as_ref(), context),
        _ => Steering::Set { percent: args.percent, ramp_seconds: args.ramp, start: args.start },
    };
    let from = args.old.expect("every steering option requires a skill");
    let subject = format!("`{from}` in `{}`", session.env.name);
    let (cutover, options) =
        (Cutover { from, to: args.to, map: args.map.renamings()?, steering }, args.change.options(&session, context));
    let outcome = skillpkg_ops::cutover(&mut session, cutover, options)?;
    Report::new(&session, &outcome, args.change.dry_run).summary(["Routed", "Would route"], subject).show(context);
    Ok(())
}

fn show(session: &Session, only: Option<&Name>, context: &Context) -> Result<()> {
    let (ui, project, env) = (context.ui, &session.project, &session.env);
    let mut routes = skillpkg_ops::routes(project, env, &session.existing_lock()?, &context.host(project))?;
    if let Some(name) = only.filter(|name| routes.iter().all(|route| route.from != **name)) {
        return Err(error!(NotFound, "`{name}` has no route in `{}`", env.name)
            .hint(format!("start one: `skillpkg cutover {name} --to NEW --percent 10{}`", env.option()))
            .suggest(name.as_str(), routes.iter().map(|route| &route.from)));
    }
    routes.retain(|route| only.is_none_or(|name| route.from == *name));
    let sides = skillpkg_ops::sides(project, &env.name, &routes, ui)?;
    let with_sides = |(route, [old, new]): (&RouteStatus, &[SideHealth; 2])| {
        let mut route = json!(route);
        (route["old"], route["new"]) = (json!(old), json!(new));
        route
    };
    ui.result(
        &json!({ "env": env.name, "routes": routes.iter().zip(&sides).map(with_sides).collect::<Vec<_>>() }),
        || {
            if routes.is_empty() {
                ui.err(format!("`{}` has no routes", env.name));
            }
            for (route, sides) in routes.iter().zip(&sides) {
                let mut table = Table::new(["", "Side", "Calls", "Success", "p50", "p95"]);
                for (name, side) in [&route.from, &route.to].into_iter().zip(sides) {
                    let figure = |value: Option<f64>, unit: &str| {
                        value.map_or(Cell::styled(DIM, "-"), |it| format!("{it:.1}{unit}").into())
                    };
                    let success = figure(side.success_rate.map(|rate| rate * 100.0), "%");
                    table.row([
                        " ".into(),
                        name.into(),
                        side.calls.into(),
                        success,
                        figure(side.p50_ms, " ms"),
                        figure(side.p95_ms, " ms"),
                    ]);
                }
                ui.out(headline(route).plain("\n").then(table.into()));
            }
        },
    );
    skillpkg_ops::warn_of_held(&routes, env, ui);
    Ok(())
}
