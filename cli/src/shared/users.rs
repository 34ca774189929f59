//! Showing who uses a skill: the skills that depend on it, and the projects that call it.

use serde_json::{Value, json};
use skillpkg_format::{Requirement, text};
use skillpkg_ops::Dependent;
use skillpkg_quality::health::report::{RECENT_DAYS, Usage, day_of};

use crate::table::Table;
use crate::ui::{Text, Ui};

pub fn show_dependents(skill: &Requirement, dependents: &[Dependent], ui: &Ui) {
    if dependents.is_empty() {
        return ui.out(Text::new().plain(format_args!("no skill in the registry uses {skill}")));
    }
    let mut table = Table::new(["skill", "version", "needs"]);
    for Dependent { name, version, range } in dependents {
        table.row([name.into(), version.into(), format!("{}@{range}", skill.name).into()]);
    }
    let title = format!("{skill} is used by {}:\n", text::count(dependents.len(), "skill"));
    ui.out(Text::new().plain(title).then(table.into()));
}

/// `null` where the registry cannot tell.
pub fn callers_json(callers: Option<&[Usage]>) -> Value {
    let entry = |Usage { project, env, version, counts }: &Usage| {
        let last_day = counts.last.map(day_of);
        json!({ "project": project, "env": env, "version": version, "calls": counts.calls, "last_day": last_day })
    };
    callers.map_or(Value::Null, |callers| callers.iter().map(entry).collect())
}

pub fn show_callers(skill: &Requirement, callers: Option<&[Usage]>, ui: &Ui) {
    let Some(callers) = callers else { return };
    if callers.is_empty() {
        let line = format!("no project reported a call of {skill} in the last {RECENT_DAYS} days");
        return ui.out(Text::new().plain(line));
    }
    let mut table = Table::new(["project", "environment", "version", "calls", "last day"]);
    for Usage { project, env, version, counts } in callers {
        let day = counts.last.map(|time| day_of(time).to_string()).unwrap_or_default();
        table.row([project.into(), env.into(), version.into(), counts.calls.into(), day.into()]);
    }
    ui.out(Text::new().plain(format!("\n{skill} was called in the last {RECENT_DAYS} days by:\n")).then(table.into()));
}
