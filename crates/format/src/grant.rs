//! What a project gives a skill. A manifest only asks.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::skill::Level;

/// `[grants.NAME]`, or `[env.E.grants.NAME]`, whose keys replace those of the first one by one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Grant {
    /// The highest level at which the skill may run; `safe` if absent.
    pub level: Option<Level>,
    /// Whether it may open network connections.
    pub network: Option<bool>,
    /// Folders that it may read, relative to the project.
    pub read: Option<Vec<PathBuf>>,
    /// Folders that it may read and write, relative to the project.
    pub write: Option<Vec<PathBuf>>,
    /// The skill's variables, each with the host's variable that fills it.
    pub secrets: Option<BTreeMap<String, String>>,
    /// `false` stops every call, and hides the skill from agents' tool lists.
    pub enabled: Option<bool>,
    /// `false` runs the skill with no confinement.
    pub sandbox: Option<bool>,
}

impl Grant {
    /// A grant that hides all that another gives.
    pub fn nothing() -> Self {
        Self {
            level: Some(Level::Safe),
            network: Some(false),
            read: Some(Vec::new()),
            write: Some(Vec::new()),
            secrets: Some(BTreeMap::new()),
            enabled: None,
            sandbox: Some(true),
        }
    }

    /// This grant, with `base` filling its gaps.
    #[must_use]
    pub fn over(self, base: Self) -> Self {
        Self {
            level: self.level.or(base.level),
            network: self.network.or(base.network),
            read: self.read.or(base.read),
            write: self.write.or(base.write),
            secrets: self.secrets.or(base.secrets),
            enabled: self.enabled.or(base.enabled),
            sandbox: self.sandbox.or(base.sandbox),
        }
    }
}
