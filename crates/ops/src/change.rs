//! Carrying out a plan: stage it, put it to the gate, commit it.

use std::path::PathBuf;

use skillpkg_format::lock::Forced;
use skillpkg_format::{Result, error};
use skillpkg_project::{InstallOptions, Outcome, Plan, Session};
use skillpkg_runtime::Host;

use crate::gate;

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
    let is_gated = session.env.from.is_some() && !options.is_retreat && plan.changes_lock();
    let finish = |staged: skillpkg_project::Staged, session: &Session| {
        if options.dry_run { Ok(staged.preview()) } else { staged.commit(session.observer) }
    };
    if is_gated {
        let lock = &plan.lock;
        let still_runs = |forced: &&Forced| lock.skill(&forced.name).is_some_and(|it| it.version == forced.version);
        plan.lock.forced = plan.before.iter().flat_map(|before| &before.forced).filter(still_runs).cloned().collect();

        let staged = session.stage(plan, options.install)?;
        let findings = gate::judge(session, &staged, &options)?;
        if findings.is_empty() && !options.lock_only {
            return finish(staged, session);
        }
        let reports = findings.iter().map(|it| error!(Denied, "`{}@{}` {}", it.name, it.version, it.problem));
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
    let staged = if options.lock_only { session.stage_lock(plan)? } else { session.stage(plan, options.install)? };
    finish(staged, session)
}
