//! What an environment's gate asks, as `[env.E] gate = { … }` says.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::Environment;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct GateSettings {
    /// Whether skills may come from a path; true except in prod.
    pub allow_paths: Option<bool>,
    /// Whether pre-releases may enter; true except in prod.
    pub allow_prereleases: Option<bool>,
    /// The lowest share of a release's calls upstream that must have succeeded; 0.95 if absent.
    pub min_success: Option<f64>,
    /// The fewest calls that a release must have had upstream; 0 if absent.
    pub min_calls: Option<u64>,
}

impl Environment {
    fn is_prod(&self) -> bool {
        self.name.as_str() == "prod"
    }

    pub fn allows_paths(&self) -> bool {
        self.settings.gate.allow_paths.unwrap_or(!self.is_prod())
    }

    pub fn allows_prereleases(&self) -> bool {
        self.settings.gate.allow_prereleases.unwrap_or(!self.is_prod())
    }
}
