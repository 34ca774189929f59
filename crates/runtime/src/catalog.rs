//! The skills of one finished install. A call keeps the catalog that it started with.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use skillpkg_format::call::code;
use skillpkg_format::{Name, Result, lock, text};

use crate::skill::Dependency;
use crate::{Deployed, Failure, Skill, Source, Stamp, tools};

/// An install that seems to commit for longer was killed. Its folders are each whole, so they are used as they are.
pub(crate) const LONGEST_COMMIT: Duration = Duration::from_secs(2);
pub(crate) const COMMIT_POLL: Duration = Duration::from_millis(2);

pub struct Catalog {
    pub env: Name,
    pub(crate) stamp: Stamp,
    skills: BTreeMap<Name, Arc<Skill>>,
}

impl Catalog {
    /// Loads between two installs. Skills that are as in `previous` keep their warm workers.
    pub(crate) fn load(source: &dyn Source, previous: Option<&Catalog>) -> Result<Self> {
        let began = Instant::now();
        let (stamp, deployment) = loop {
            let (stamp, overdue) = (source.stamp(), began.elapsed() > LONGEST_COMMIT);
            if overdue || !source.is_changing() {
                let deployment = source.load();
                if overdue || (!source.is_changing() && source.stamp() == stamp) {
                    break (stamp, deployment?);
                }
            }
            std::thread::sleep(COMMIT_POLL);
        };
        let by_name: BTreeMap<_, _> = deployment.skills.iter().map(|it| (&it.installed.locked.name, it)).collect();
        let skill = |deployed: &Deployed| {
            let (name, dependencies) = (&deployed.installed.locked.name, dependencies_of(deployed, &by_name));
            let kept = previous
                .and_then(|it| it.skills.get(name))
                .filter(|it| it.deployed == *deployed && it.dependencies == dependencies);
            (name.clone(), kept.cloned().unwrap_or_else(|| Arc::new(Skill::new(deployed.clone(), dependencies))))
        };
        Ok(Self { skills: deployment.skills.iter().map(skill).collect(), env: deployment.env, stamp })
    }

    /// The same skills, no longer out of date at `stamp`.
    pub(crate) fn restamped(&self, stamp: Stamp) -> Self {
        Self { env: self.env.clone(), stamp, skills: self.skills.clone() }
    }

    /// Sorted by name.
    pub fn skills(&self) -> impl Iterator<Item = &Arc<Skill>> {
        self.skills.values()
    }

    pub fn skill(&self, name: &Name) -> Option<&Arc<Skill>> {
        self.skills.get(name)
    }

    /// The function skill that a caller means.
    pub(crate) fn function(&self, typed: &str) -> Result<&Arc<Skill>, Failure> {
        let missing = |message: String, hint: String| Err(Failure::new(code::SKILL_NOT_FOUND, message).hint(hint));
        match tools::skill_name(typed).parse().ok().and_then(|name| self.skills.get(&name)) {
            Some(skill) if skill.is_function() => Ok(skill),
            Some(skill) => missing(
                format!("`{typed}` is of the kind `{}`, so it cannot be called", skill.deployed.installed.kind),
                if skill.deployed.installed.has_skill_md {
                    "read its SKILL.md instead"
                } else {
                    "call a skill that uses it"
                }
                .into(),
            ),
            None => {
                let callable = self.skills().filter(|it| it.is_function() && it.is_offered()).map(|it| it.name());
                let hint = match text::closest(typed, callable) {
                    Some(close) => format!("did you mean `{close}`?"),
                    None => "use a name from the list of tools; `skillpkg install NAME` adds a skill".into(),
                };
                missing(format!("no skill named `{typed}` is installed in `{}`", self.env), hint)
            }
        }
    }
}

fn dependencies_of(skill: &Deployed, by_name: &BTreeMap<&Name, &Deployed>) -> Vec<Dependency> {
    let own = &skill.installed.locked.name;
    let needs = |name| by_name.get(name).into_iter().flat_map(|it| it.installed.locked.dependencies.keys());
    let others = lock::reach([own], needs).into_iter().filter(|name| *name != own).filter_map(|name| by_name.get(name));
    let dependency = |it: &&Deployed| Dependency {
        locked: it.installed.locked.clone(),
        folder: it.folder.clone(),
        is_unsafe: it.installed.is_unsafe(),
    };
    others.map(dependency).collect()
}
