//! Tables of `skillpkg.toml` that are valid and have no effect, as a slip in a name leaves them.

use std::cell::LazyCell;

use skillpkg_format::lock::Lock;
use skillpkg_format::{Name, error, text};

use crate::Session;
use crate::project::BUILT_IN;

fn mentions(lock: &Lock, name: &Name) -> bool {
    lock.skill(name).is_some()
        || lock.onward.iter().any(|skill| skill.name == *name)
        || lock.routes.iter().any(|route| route.from == *name || route.to == *name)
}

impl Session<'_> {
    /// `lock` is the one that this environment is about to have.
    pub fn warn_of_idle_settings(&self, lock: &Lock) {
        let (project, settings) = (&self.project, &self.project.settings);
        let others = LazyCell::new(|| {
            let names = project.environment_names().into_iter().filter(|env| *env != self.env.name);
            names.filter_map(|env| project.lock(&env).ok().flatten()).collect::<Vec<_>>()
        });
        let is_known = |name: &Name| {
            mentions(lock, name)
                || settings.skills.contains_key(name)
                || settings.env.values().any(|env| env.skills.contains_key(name))
                || others.iter().any(|lock| mentions(lock, name))
        };
        let own = settings.env.iter().map(|(name, env)| (vec!["env", name.as_str(), "grants"], &env.grants));
        for (table, grants) in [(vec!["grants"], &settings.grants)].into_iter().chain(own) {
            for name in grants.keys().filter(|name| !is_known(name)) {
                let warning = error!(NotFound, "this grant has no effect: the project has no skill named `{name}`")
                    .hint("delete it, or a skill that comes to have this name will get it")
                    .suggest(name.as_str(), lock.skills.iter().map(|skill| &skill.name));
                self.observer.warn(project.locate(warning, &[&table[..], &[name.as_str()]].concat()));
            }
        }
        for name in &project.environment_names()[BUILT_IN.len()..] {
            if let Some(meant) = text::closest(name.as_str(), BUILT_IN)
                && *name != self.env.name
                && !project.layout.lock(name).exists()
            {
                let warning = error!(Invalid, "`{name}` is an environment of its own, which has never been installed")
                    .hint(format!("did you mean `{meant}`?"));
                self.observer.warn(project.locate(warning, &["env", name.as_str()]));
            }
        }
    }
}
