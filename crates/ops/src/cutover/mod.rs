//! Steering a route by hand.

mod finish;
mod fit;
mod status;

use skillpkg_format::{Result, error};
use skillpkg_project::{Cutover, Outcome, Session, Steering};
use skillpkg_runtime::routing::HaltFile;

pub(crate) use self::finish::check_finished;
use self::fit::{Handover, check_fit};
pub use self::status::{SideHealth, routes, sides, warn_of_held};
use crate::{ChangeOptions, apply};

pub fn cutover(session: &mut Session, mut cutover: Cutover, mut options: ChangeOptions) -> Result<Outcome> {
    let (from, lock) = (cutover.from.clone(), session.existing_lock()?);
    let halts = HaltFile(session.project.layout.halts(&session.env.name));
    let status = routes(&session.project, &session.env, &lock, &options.host)?.into_iter().find(|it| it.from == from);
    let held = status.as_ref().and_then(|status| Some((status.held.clone()?, status.halted)));
    match (&mut cutover.steering, held) {
        (Steering::Resume { is_halted }, Some((_, halted))) => *is_halted = halted,
        (Steering::Finish, Some((why, _))) if !options.install.force => {
            return Err(error!(Denied, "finishing would lose calls: {why}")
                .hint("fix that first, or finish anyway with `--force`"));
        }
        _ => {}
    }
    let plan = session.plan_cutover(&cutover)?;
    if let Some(handover) = Handover::of(&cutover, &lock, &plan.lock) {
        check_fit(session, &from, &handover, &lock, &plan, options.install.force)?;
    }

    let (lifts_halt, dry_run) = (!matches!(cutover.steering, Steering::Set { .. }), options.dry_run);
    options.is_retreat = matches!(cutover.steering, Steering::Abort);
    let outcome = apply(session, plan, options)?;
    if lifts_halt && !dry_run {
        halts.clear(&from)?;
    }
    Ok(outcome)
}
