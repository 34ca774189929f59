//! The gate: what must hold of each release that enters an environment with an upstream.
//!
//! A check is a function from the arrivals to findings. It runs after staging, so it can read and run their files.

mod examples;
mod health;

use skillpkg_format::installed::{Installed, InstalledSkill};
use skillpkg_format::lock::{LockedSkill, Source};
use skillpkg_format::{Name, Result, Version};
use skillpkg_project::{Session, Staged};

use crate::ChangeOptions;

#[derive(Clone, Debug)]
pub struct Finding {
    pub name: Name,
    pub version: Version,
    /// What is wrong, as the rest of a sentence that starts with the release. The lock records it if it is forced.
    pub problem: String,
    /// More for the user, which may hold this machine's paths or a skill's data.
    pub detail: Option<String>,
}

impl Finding {
    fn new(skill: &LockedSkill, problem: String) -> Self {
        Self { name: skill.name.clone(), version: skill.version.clone(), problem, detail: None }
    }
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "`{}@{}` {}", self.name.base(), self.version, self.problem)?;
        self.detail.iter().try_for_each(|detail| write!(f, ": {detail}"))
    }
}

/// A staged change, and the releases that it brings in.
pub struct Case<'a, 's> {
    session: &'a Session<'s>,
    staged: &'a Staged,
    options: &'a ChangeOptions,
    /// All that the environment will hold.
    installed: &'a Installed,
    arrivals: Vec<&'a InstalledSkill>,
}

impl Case<'_, '_> {
    /// A finding for each arrival in which `judge` sees a problem.
    fn each(&self, judge: impl Fn(&InstalledSkill) -> Option<String>) -> Vec<Finding> {
        self.arrivals.iter().filter_map(|skill| Some(Finding::new(&skill.locked, judge(skill)?))).collect()
    }
}

type Check = fn(&Case) -> Result<Vec<Finding>>;

const CHECKS: &[Check] = &[yanked, deprecated, path_sources, prereleases, health::check, examples::check];

/// Everything that the gate holds against a staged change.
pub fn judge(session: &Session, staged: &Staged, options: &ChangeOptions) -> Result<Vec<Finding>> {
    let Some(installed) = staged.installed.as_ref().filter(|_| session.env.from.is_some()) else {
        return Ok(Vec::new());
    };
    let arrivals = staged.plan.changes().iter().filter_map(|change| installed.skill(&change.name)).collect();
    let case = Case { session, staged, options, installed, arrivals };
    let mut findings = Vec::new();
    for check in CHECKS.iter().filter(|_| !case.arrivals.is_empty()) {
        findings.extend(check(&case)?);
    }
    Ok(findings)
}

fn yanked(case: &Case) -> Result<Vec<Finding>> {
    Ok(case.each(|skill| skill.yanked.as_ref().map(|_| "is yanked".into())))
}

/// A deprecated skill may stay and be updated, but not come in. A step between two routes is already on its way out.
fn deprecated(case: &Case) -> Result<Vec<Finding>> {
    let (before, routes) = (&case.staged.plan.before, &case.staged.plan.lock.routes);
    Ok(case.each(|skill| {
        let name = &skill.locked.name;
        let is_new = before.as_ref().is_none_or(|before| before.skill(name).is_none());
        let is_step = routes.iter().any(|it| it.target() == Some(name))
            && routes.iter().any(|it| it.from == *name && it.target().is_some());
        skill.deprecated.as_ref().filter(|_| is_new && !is_step).map(|flag| flag.notice())
    }))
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
