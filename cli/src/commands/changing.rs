//! What the commands that work in an environment share: their options, and how a change is made and shown.

use std::time::Instant;

use serde_json::{Value, json};
use skillpkg_format::installed::LinkMode;
use skillpkg_format::lock::{Change, LockedSkill};
use skillpkg_format::text::count;
use skillpkg_format::{Name, Result};
use skillpkg_project::{InstallOptions, Outcome, Plan, Scope, Session};

use crate::context::{Context, RegistryOption};
use crate::table::{Cell, Table};
use crate::ui::{CYAN, DIM, GREEN, RED, Ui};

#[derive(clap::Args)]
pub struct EnvOption {
    /// The environment [default: SKILLPKG_ENV, else dev]
    #[arg(long, short, value_name = "NAME")]
    pub env: Option<Name>,
}

impl EnvOption {
    pub fn scope(&self) -> Scope {
        if self.env.is_some() { Scope::Environment } else { Scope::Project }
    }

    /// A session that uses no registry.
    pub fn open<'a>(&self, context: &Context<'a>) -> Result<Session<'a>> {
        context.session(self.env.as_ref(), &RegistryOption::default(), true)
    }
}

/// Where skills come from.
#[derive(clap::Args)]
pub struct SourceOptions {
    #[command(flatten)]
    pub registry: RegistryOption,

    /// Use the cache alone
    #[arg(long)]
    pub offline: bool,
}

impl SourceOptions {
    pub fn open<'a>(&self, env: Option<&Name>, context: &Context<'a>) -> Result<Session<'a>> {
        context.session(env, &self.registry, self.offline)
    }
}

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

    /// Move edited skills to a backup instead of stopping
    #[arg(long)]
    pub force: bool,

    /// Show what would change, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

impl ChangeOptions {
    pub fn install_options(&self) -> InstallOptions {
        let link_mode = self.link_mode.map(|mode| match mode {
            LinkModeOption::Copy => LinkMode::Copy,
            LinkModeOption::Hardlink => LinkMode::Hardlink,
            LinkModeOption::Symlink => LinkMode::Symlink,
        });
        InstallOptions { link_mode, force: self.force, exact: false }
    }

    /// Installs `plan`, and shows what changed.
    pub fn apply(&self, session: &mut Session, plan: Plan, options: InstallOptions, context: &Context) -> Result<()> {
        let staged = session.stage(plan, options)?;
        let outcome = if self.dry_run { staged.preview() } else { staged.commit(context.ui)? };
        show(context.ui, &session.env.name, &outcome, self.dry_run, context.began);
        Ok(())
    }
}

fn show(ui: &Ui, env: &Name, outcome: &Outcome, dry_run: bool, began: Instant) {
    let skills: Vec<_> =
        outcome.lock.skills.iter().map(|it| json!({ "name": it.name, "version": it.version })).collect();
    let result = json!({
        "env": env,
        "dry_run": dry_run,
        "changes": changes_json(&outcome.changes),
        "installed": outcome.written,
        "removed": outcome.removed,
        "skills": skills,
    });
    ui.result(&result, || {
        if !outcome.changes.is_empty() {
            ui.out(changes_table(&outcome.changes));
        }
        let (verb, number) = match (outcome.written.len(), outcome.removed.len(), dry_run) {
            (0, 0, _) => ("Checked", outcome.lock.skills.len()),
            (0, removed, false) => ("Removed", removed),
            (0, removed, true) => ("Would remove", removed),
            (written, _, false) => ("Installed", written),
            (written, _, true) => ("Would install", written),
        };
        ui.status(verb, format!("{} in `{env}` ({} ms)", count(number, "skill"), began.elapsed().as_millis()));
    });
}

pub fn changes_json(changes: &[Change]) -> Value {
    let version = |skill: &Option<LockedSkill>| skill.as_ref().map(|skill| skill.version.clone());
    changes.iter().map(|it| json!({ "name": it.name, "from": version(&it.from), "to": version(&it.to) })).collect()
}

pub fn changes_table(changes: &[Change]) -> Table {
    let mut table = Table::new::<&str>([]);
    for Change { name, from, to } in changes {
        table.row(match (from, to) {
            (Some(from), Some(to)) => [Cell::styled(CYAN, "~"), name.into(), format!("{from} → {to}").into()],
            (Some(from), None) => [Cell::styled(RED, "-"), name.into(), Cell::styled(DIM, from)],
            (None, to) => [Cell::styled(GREEN, "+"), name.into(), to.as_ref().map_or("".into(), Cell::from)],
        });
    }
    table
}
