//! The gate's check that examples pass, confined and with no grants.

use std::collections::BTreeSet;

use rayon::prelude::*;
use skillpkg_format::installed::InstalledSkill;
use skillpkg_format::{Kind, Name, Result, error};
use skillpkg_runtime::Deployed;
use skillpkg_runtime::worker::{self, Sandbox};

use super::{Case, Finding};
use crate::deploy;
use crate::examples::{Extent, Verdict, try_out};

/// Tries the arriving function skills, and those that import an arrival.
pub fn check(case: &Case) -> Result<Vec<Finding>> {
    let (project, env, observer) = (&case.session.project, &case.session.env, case.session.observer);
    let arriving: BTreeSet<_> = case.arrivals.iter().map(|skill| &skill.locked.name).collect();
    let deploy =
        |skill: &InstalledSkill| deploy::ungranted(project, env, skill, case.staged.folder(&skill.locked.name));
    let has_examples =
        |skill: &Deployed| skill.description.as_ref().map_or(true, |(manifest, _)| !manifest.examples.is_empty());
    let mut trials = Vec::new();
    for skill in case.installed.skills.iter().filter(|skill| skill.kind == Kind::Function) {
        let mut reach = deploy::reach_of(case.installed, &skill.locked.name);
        if let Some(deployed) = (!reach.is_disjoint(&arriving)).then(|| deploy(skill)).filter(has_examples) {
            reach.remove(&skill.locked.name);
            trials.push((
                deployed,
                reach.into_iter().filter_map(|name| case.installed.skill(name)).map(deploy).collect::<Vec<_>>(),
            ));
        }
    }
    if trials.is_empty() {
        return Ok(Vec::new());
    }

    // Only `promote` trusts the project enough to run code unconfined.
    let cannot_confine = worker::can_confine().err();
    match (&cannot_confine, case.options.is_promotion) {
        (Some(why), false) => {
            observer.warn(
                error!(Denied, "the gate ran no examples: {why}").hint("`skillpkg promote` runs them unconfined"),
            );
            return Ok(Vec::new());
        }
        (Some(why), true) => observer.warn(error!(Denied, "the gate runs examples unconfined: {why}")),
        (None, _) => {}
    }
    let is_exempt = |name: &Name| !project.wants_sandbox(env) || project.grant(env, name).sandbox == Some(false);
    observer.begin("Running examples", trials.len());
    let (host, is_promotion) = (&case.options.host, case.options.is_promotion);
    let run = |(mut skill, libraries): (Deployed, Vec<Deployed>)| {
        let locked = skill.installed.locked.clone();
        let unconfined = is_promotion && (cannot_confine.is_some() || is_exempt(&locked.name));
        skill.sandbox = if unconfined { Sandbox::Off } else { Sandbox::Required };
        let trials = try_out(&env.name, &skill, &libraries, Extent::default(), host);
        observer.step();
        (locked, trials)
    };
    let mut findings = Vec::new();
    for (locked, trials) in trials.into_par_iter().map(run).collect::<Vec<_>>() {
        let trials = trials?;
        let skipped: Vec<_> =
            trials.iter().filter(|it| it.outcome == Verdict::Skipped).map(|it| it.label.as_str()).collect();
        if !skipped.is_empty() {
            observer.note(&format!("the gate skipped what is live in `{}`: {}", locked.name, skipped.join(", ")));
        }
        for trial in trials.iter().filter(|trial| trial.outcome == Verdict::Failed) {
            findings.push(Finding {
                detail: trial.reason.clone(),
                ..Finding::new(&locked, format!("fails its {}", trial.label))
            });
        }
    }
    Ok(findings)
}
