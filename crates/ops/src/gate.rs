//! The gate: what must hold of each release that enters an environment with an upstream.
//!
//! A check is a function from the arrivals to findings. It runs after staging, so it can read and run their files.

use serde::Serialize;
use skillpkg_format::installed::InstalledSkill;
use skillpkg_format::lock::Source;
use skillpkg_format::{Name, Result, Version};
use skillpkg_project::{Session, Staged};

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub name: Name,
    pub version: Version,
    /// What is wrong, as the rest of a sentence that starts with the release.
    pub problem: String,
}

/// A staged change, and the releases that it brings in.
pub struct Case<'a, 's> {
    pub session: &'a Session<'s>,
    pub arrivals: Vec<&'a InstalledSkill>,
}

impl Case<'_, '_> {
    /// A finding for each arrival in which `judge` sees a problem.
    fn each(&self, judge: impl Fn(&InstalledSkill) -> Option<String>) -> Vec<Finding> {
        let finding = |skill: &InstalledSkill| {
            Some(Finding {
                name: skill.locked.name.clone(),
                version: skill.locked.version.clone(),
                problem: judge(skill)?,
            })
        };
        self.arrivals.iter().filter_map(|skill| finding(skill)).collect()
    }
}

type Check = fn(&Case) -> Result<Vec<Finding>>;

const CHECKS: [Check; 3] = [yanked, path_sources, prereleases];

/// Everything that the gate holds against a staged change.
pub fn judge(session: &Session, staged: &Staged, _: &crate::ChangeOptions) -> Result<Vec<Finding>> {
    let Some(installed) = staged.installed.as_ref().filter(|_| session.env.from.is_some()) else {
        return Ok(Vec::new());
    };
    let changes = staged.plan.changes();
    let case = Case { session, arrivals: changes.iter().filter_map(|change| installed.skill(&change.name)).collect() };
    let mut findings = Vec::new();
    for check in CHECKS.iter().filter(|_| !case.arrivals.is_empty()) {
        findings.extend(check(&case)?);
    }
    Ok(findings)
}

fn yanked(case: &Case) -> Result<Vec<Finding>> {
    Ok(case.each(|skill| skill.yanked.as_ref().map(|_| "is yanked".into())))
}

fn path_sources(case: &Case) -> Result<Vec<Finding>> {
    let env = &case.session.env;
    Ok(case.each(|skill| match &skill.locked.source {
        Source::Path { path, .. } if !env.allows_paths() => {
            Some(format!("comes from the path `{path}`, not from a registry or git"))
        }
        _ => None,
    }))
}

fn prereleases(case: &Case) -> Result<Vec<Finding>> {
    let allowed = case.session.env.allows_prereleases();
    Ok(case.each(|skill| (!allowed && !skill.locked.version.pre.is_empty()).then(|| "is a pre-release".into())))
}
