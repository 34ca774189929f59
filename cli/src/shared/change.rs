//! How a change to an environment is made and shown.

use std::path::PathBuf;

use serde_json::{Value, json};
use skillpkg_format::Result;
use skillpkg_format::installed::LinkMode;
use skillpkg_format::lock::{Change, LockedSkill, RouteChange};
use skillpkg_format::text::count;
use skillpkg_project::{InstallOptions, Outcome, Session};

use crate::context::Context;
use crate::table::{Cell, Table};
use crate::ui::{CYAN, GREEN, RED, Text};

#[derive(Clone, Copy, clap::ValueEnum)]
enum LinkModeOption {
    /// Real copies, which outlive the cache
    Copy,
    /// Read-only hard links into the cache
    Hardlink,
    /// One link into the cache for each skill
    Symlink,
}

/// How a change is installed.
#[derive(clap::Args)]
pub struct ChangeOptions {
    /// How new folders are filled [default: copy]
    #[arg(long, value_name = "MODE")]
    link_mode: Option<LinkModeOption>,

    /// Move edited skills to a backup instead of stopping, and override the environment's gate
    #[arg(long)]
    force: bool,

    /// Show what would change, and change nothing
    #[arg(long)]
    pub dry_run: bool,

    /// A call log by which the gate judges, in place of the upstream environment's
    #[arg(long, value_name = "FILE")]
    calls: Option<PathBuf>,
}

impl ChangeOptions {
    pub fn options(&self, session: &Session, context: &Context) -> skillpkg_ops::ChangeOptions {
        let link_mode = self.link_mode.map(|mode| match mode {
            LinkModeOption::Copy => LinkMode::Copy,
            LinkModeOption::Hardlink => LinkMode::Hardlink,
            LinkModeOption::Symlink => LinkMode::Symlink,
        });
        skillpkg_ops::ChangeOptions {
            install: InstallOptions { link_mode, force: self.force, ..InstallOptions::default() },
            dry_run: self.dry_run,
            calls: self.calls.clone(),
            host: context.host(&session.project),
            ..Default::default()
        }
    }
}

/// A change as it is shown.
pub struct Report<'a> {
    outcome: &'a Outcome,
    dry_run: bool,
    /// What was done, and what a dry run would do.
    verbs: [&'static str; 2],
    subject: String,
    fields: Vec<(&'static str, Value)>,
    session: &'a Session<'a>,
}

impl<'a> Report<'a> {
    pub fn new(session: &'a Session, outcome: &'a Outcome, dry_run: bool) -> Self {
        let env = &session.env.name;
        let (verbs, number) = match (outcome.written.len(), outcome.removed.len()) {
            // The folders may be gone already.
            (0, 0) if outcome.lock.skills.is_empty() && !outcome.changes.is_empty() => {
                (["Removed", "Would remove"], outcome.changes.len())
            }
            (0, 0) if !outcome.delivered.is_empty() && !outcome.lock.skills.is_empty() => {
                (["Delivered", "Would deliver"], outcome.lock.skills.len())
            }
            (0, 0) => (["Checked"; 2], outcome.lock.skills.len()),
            (0, removed) => (["Removed", "Would remove"], removed),
            (written, _) => (["Installed", "Would install"], written),
        };
        let subject = format!("{} in `{env}`", count(number, "skill"));
        Self { outcome, dry_run, verbs, subject, fields: Vec::new(), session }
    }

    fn json(&self) -> Value {
        let outcome = self.outcome;
        let skills: Vec<_> =
            outcome.lock.skills.iter().map(|it| json!({ "name": it.name, "version": it.version })).collect();
        let mut json = json!({
            "env": self.session.env.name,
            "dry_run": self.dry_run,
            "changes": changes_json(&outcome.changes),
            "route_changes": outcome.route_changes,
            "installed": outcome.written,
            "removed": outcome.removed,
            "skills": skills,
        });
        self.fields.iter().for_each(|(key, value)| json[key] = value.clone());
        json
    }

    /// Another last line than the count of skills.
    pub fn summary(self, verbs: [&'static str; 2], subject: String) -> Self {
        Self { verbs, subject, ..self }
    }

    /// Another field in the JSON.
    pub fn field(mut self, key: &'static str, value: Value) -> Self {
        self.fields.push((key, value));
        self
    }

    pub fn show(self, context: &Context) {
        self.show_with(context, || {});
    }

    /// `details` prints between the table of changes and the last line.
    pub fn show_with(self, context: &Context, details: impl FnOnce()) {
        let ui = context.ui;
        let Session { project, env, .. } = self.session;
        // The change is made, so a failure to look at its routes is left to the commands that use them.
        if !self.dry_run
            && !self.outcome.lock.routes.is_empty()
            && let Ok(routes) = skillpkg_ops::routes(project, env, &self.outcome.lock, &context.host(project))
        {
            skillpkg_ops::warn_of_held(&routes, env, ui);
        }
        ui.result(&self, || {
            if !self.outcome.changes.is_empty() {
                ui.out(changes_table(&self.outcome.changes));
            }
            self.outcome.route_changes.iter().for_each(|change| ui.out(route_line(change)));
            details();
            let elapsed = context.began.elapsed().as_millis();
            ui.status(self.verbs[usize::from(self.dry_run)], format!("{} ({elapsed} ms)", self.subject));
        });
    }
}

impl serde::Serialize for Report<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json().serialize(serializer)
    }
}

pub fn changes_json(changes: &[Change]) -> Value {
    let version = |skill: &Option<LockedSkill>| skill.as_ref().map(|skill| skill.version.clone());
    changes.iter().map(|it| json!({ "name": it.name, "from": version(&it.from), "to": version(&it.to) })).collect()
}

pub fn mark(change: &Change) -> Cell {
    match (&change.from, &change.to) {
        (Some(_), Some(_)) => Cell::styled(CYAN, "~"),
        (Some(_), None) => Cell::styled(RED, "-"),
        (None, _) => Cell::styled(GREEN, "+"),
    }
}

fn changes_table(changes: &[Change]) -> Table {
    let mut table = Table::new::<&str>([]);
    for change in changes {
        let versions: Vec<_> = change.from.iter().chain(&change.to).map(LockedSkill::to_string).collect();
        let what =
            if change.keeps_release() { format!("{} (Python packages)", versions[0]) } else { versions.join(" → ") };
        table.row([mark(change), change.name.base().into(), what.into()]);
    }
    table
}

fn route_line(change: &RouteChange) -> Text {
    let (style, mark, route) = match (&change.from, &change.to) {
        (Some(_), Some(route)) => (CYAN, "~", route),
        (None, Some(route)) => (GREEN, "+", route),
        (route, None) => (RED, "-", route.as_ref().expect("a change has a side")),
    };
    Text::new().styled(style, mark).plain(format!("  route {} {route}", change.name))
}
