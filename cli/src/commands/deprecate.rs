use jiff::civil::Date;
use serde_json::json;
use skillpkg_format::log::{Deprecation, RouteAdvice};
use skillpkg_format::{Name, Observer, Requirement, Result, bail, error, period};
use skillpkg_ops::{Deprecated, Undeprecated};

use crate::context::Context;
use crate::shared::options::{MapOption, RegistryOption};
use crate::shared::users::{callers_json, show_callers, show_dependents};
use crate::ui::Ui;

/// Retire a skill: warn its users, and move their calls to a replacement
///
/// The skill still installs and runs. In each project, `skillpkg update` starts the move.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  \
    skillpkg deprecate order_query --reason 'too slow' --replacement order_lookup@^1 --map order_id=id")]
#[command(mut_arg("map", |map| map.requires("replacement")))]
pub struct Args {
    /// The skill; a range flags only those versions
    #[arg(value_name = "NAME[@RANGE]")]
    skill: Requirement,

    /// Say why, to everyone who uses it
    #[arg(long, value_name = "TEXT", required_unless_present = "undo", value_parser = reason)]
    reason: Option<String>,

    /// The skill to use instead
    #[arg(long, value_name = "NAME[@RANGE]")]
    replacement: Option<Requirement>,

    #[command(flatten)]
    map: MapOption,

    /// How long calls take to move to the replacement
    #[arg(long, value_name = "PERIOD", default_value = "14d", value_parser = period::parse, requires = "replacement")]
    ramp: u64,

    /// The day on which support ends, as YYYY-MM-DD; `audit` fails once it has passed
    #[arg(long, value_name = "DATE", value_parser = day)]
    sunset: Option<Date>,

    /// Name the replacement in warnings only: no call moves, so it need not fit
    #[arg(long, requires = "replacement", conflicts_with_all = ["map", "ramp"])]
    no_route: bool,

    /// Lift the flag on that range, or every flag of the skill
    #[arg(long, conflicts_with_all = ["reason", "replacement", "map", "ramp", "sunset", "no_route"])]
    undo: bool,

    /// Make every check, and write nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    registry: RegistryOption,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let (mut client, ui, dry_run) = (args.registry.client(context)?, context.ui, args.dry_run);
    let Some(reason) = args.reason else {
        let done = skillpkg_ops::undeprecate(&mut client, &args.skill, dry_run, ui)?;
        let mut result = json!(done);
        (result["changed"], result["dry_run"]) = (json!(!done.lifted.is_empty()), json!(dry_run));
        ui.result(&result, || show_lifted(&done, &args.skill, dry_run, ui));
        return Ok(());
    };
    let map = args.map.renamings()?;
    let route = (args.replacement.is_some() && !args.no_route).then_some(RouteAdvice { ramp_seconds: args.ramp, map });
    let flag =
        Deprecation { range: args.skill.range, reason, replacement: args.replacement, route, sunset: args.sunset };
    let done = skillpkg_ops::deprecate(&mut client, &args.skill.name, flag, dry_run, ui)?;
    let mut result = json!(done);
    result["dry_run"] = json!(dry_run);
    let skill = subject(&done.name, &done.deprecation);
    let callers = skillpkg_ops::callers(&mut client, &skill, ui);
    result["projects"] = callers_json(callers.as_deref());
    ui.result(&result, || {
        show_flagged(&done, dry_run, ui);
        show_callers(&skill, callers.as_deref(), ui);
    });
    Ok(())
}

fn subject(name: &Name, flag: &Deprecation) -> Requirement {
    Requirement { name: name.clone(), range: flag.range.clone() }
}

fn show_flagged(done: &Deprecated, dry_run: bool, ui: &Ui) {
    let (flag, skill) = (&done.deprecation, subject(&done.name, &done.deprecation));
    match (done.changed, dry_run) {
        (true, false) => ui.status("Deprecated", &skill),
        (true, true) => ui.status("Would deprecate", format!("{skill}; nothing was written")),
        (false, _) => ui.status("Unchanged", format!("{skill} already has this flag")),
    }
    if let Some((to, route)) = flag.replacement.as_ref().zip(flag.route.as_ref()) {
        let effect = match route.ramp_seconds {
            _ if !done.has_calls => format!("agents see {to} in its place"),
            0 => format!("calls move to {to} at once"),
            seconds => format!("calls move to {to} over {}", period::describe(seconds)),
        };
        ui.note(&format!("{effect}, from each project's next `update`"));
    }
    if let Some(dependents) = &done.dependents {
        show_dependents(&skill, dependents, ui);
    }
}

fn show_lifted(done: &Undeprecated, asked: &Requirement, dry_run: bool, ui: &Ui) {
    for skill in done.lifted.iter().map(|flag| subject(&done.name, flag)) {
        match dry_run {
            true => ui.status("Checked", format!("that the flag on {skill} can be lifted; nothing was written")),
            false => ui.status("Lifted", format!("the flag on {skill}")),
        }
    }
    if done.lifted.is_empty() {
        ui.status("Unchanged", format!("{asked} has no flag to lift"));
    }
    for flag in &done.remaining {
        ui.status("Kept", format!("the flag on {}", subject(&done.name, flag)));
    }
}

fn reason(text: &str) -> Result<String> {
    const MAX_CHARS: usize = 1000;
    match text.trim().chars().count() {
        0 => bail!(Invalid, "say why the skill is deprecated"),
        1..=MAX_CHARS => Ok(text.trim().to_owned()),
        length => bail!(Invalid, "the reason has {length} characters, and the limit is {MAX_CHARS}"),
    }
}

fn day(text: &str) -> Result<Date> {
    text.trim().parse().map_err(|_| error!(Invalid, "expected a date such as `2030-06-01`"))
}
