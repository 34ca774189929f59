//! Carrying out a plan: stage it, put it to the gate, commit it.

use std::path::PathBuf;

use skillpkg_format::lock::Forced;
use skillpkg_format::{Kind, Result, error};
use skillpkg_project::{InstallOptions, Outcome, Plan, Session, Staged};
use skillpkg_runtime::Host;

use crate::cutover::check_finished;
use crate::gate;
use crate::python::{self, NewVenvs, Packages};

#[derive(Clone, Default)]
pub struct ChangeOptions {
    /// Its `force` also overrides the gate.
    pub install: InstallOptions,
    pub dry_run: bool,
    /// Write the lock and the settings, and install nothing.
    pub lock_only: bool,
    /// The change goes back to what ran before, which the gate must not delay.
    pub is_retreat: bool,
    /// The change is a promotion, so the user expects examples to run even where they cannot be confined.
    pub is_promotion: bool,
    /// A call log for the gate to judge by, in place of the upstream's own.
    pub calls: Option<PathBuf>,
    pub host: Host,
}

pub fn apply(session: &mut Session, mut plan: Plan, options: ChangeOptions) -> Result<Outcome> {
    session.warn_of_idle_settings(&plan.lock);
    let mut packages = Packages::new(session, &options.host);
    packages.pin(&mut plan, session.observer);
    let is_gated = session.env.from.is_some() && !options.is_retreat && plan.changes_lock();
    if is_gated {
        let mut staged = session.stage(plan, options.install)?;
        let venvs = packages.install(&mut staged, session)?;
        let findings = gate::judge(session, &staged, &options)?;
        if findings.is_empty() && !options.lock_only {
            return finish(staged, venvs, session, &options);
        }
        let reports = findings.iter().map(|it| error!(Denied, "{it}"));
        let env = &session.env.name;
        if !findings.is_empty() && !options.install.force {
            return Err(error!(Denied, "the gate of `{env}` refuses this change")
                .with_details(reports)
                .hint("fix that upstream, or override the gate with `--force`, which the lock records"));
        } else if !findings.is_empty() {
            session.observer.warn(
                error!(Denied, "`--force` overrides the gate of `{env}`, and the lock records it")
                    .with_details(reports),
            );
        }
        plan = staged.plan;
        let overridden =
            findings.into_iter().map(|it| Forced { name: it.name, version: it.version, despite: it.problem });
        plan.lock.forced.extend(overridden);
        plan.lock.forced.sort();
        plan.lock.forced.dedup();
    }
    let mut staged =
        if options.lock_only { session.stage_lock(plan)? } else { session.stage(plan, options.install)? };
    let venvs = if options.lock_only || options.dry_run {
        packages.warn_of_unpinned(&staged.plan, session);
        NewVenvs::default()
    } else {
        packages.install(&mut staged, session)?
    };
    finish(staged, venvs, session, &options)
}

fn finish(staged: Staged, venvs: NewVenvs, session: &Session, options: &ChangeOptions) -> Result<Outcome> {
    check_finished(&staged, session, options)?;
    if options.dry_run {
        return Ok(staged.preview());
    }
    warn_of_missing_needs(&staged, session, &options.host);
    // Kept first, since the next command finishes a commit that fails halfway.
    let may_free_venvs = venvs.keep() || (staged.plan.before.is_some() && staged.plan.changes_lock());
    let outcome = staged.commit(session.observer)?;
    if may_free_venvs && let Err(fault) = python::remove_unused(&session.project) {
        session.observer.warn(fault.context("unused Python packages stay"));
    }
    Ok(outcome)
}

/// Warns of missing packages, and of the secrets of new skills, from the record alone.
fn warn_of_missing_needs(staged: &Staged, session: &Session, host: &Host) {
    for skill in staged.installed.iter().flat_map(|installed| &installed.skills) {
        if let Some(Err(fault)) = &skill.venv {
            session.observer.warn(fault.clone());
        }
        let name = &skill.locked.name;
        if skill.kind != Kind::Function || skill.env_keys.is_empty() || !staged.writes(name) {
            continue;
        }
        let granted = session.project.grant(&session.env, name).secrets.unwrap_or_default();
        for key in &skill.env_keys {
            let hint = match granted.get(key) {
                Some(variable) if host.variables.contains_key(variable) => continue,
                Some(variable) => format!("set `{variable}` where skillpkg runs"),
                None => format!("run `skillpkg grant {name}{}`, and set `{key}`", session.env.option()),
            };
            session.observer.warn(error!(NotFound, "`{name}` cannot be called without the secret `{key}`").hint(hint));
        }
    }
}
