//! The keys of a data manifest, in every spelling. The comments here are the text of the JSON Schema.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Kind;

/// The JSON Schema of `skill.json`, `skill.toml` and `manifest.json`.
pub fn manifest_schema() -> schemars::Schema {
    schemars::schema_for!(Keys)
}

/// The keys that are read, at the top and then under each key that holds tables.
#[rustfmt::skip]
pub(super) const KNOWN: [(Option<&str>, &[&str]); 7] = [
    (None, &[
        "skill_id", "name", "version", "kind", "description", "intent", "meta", "parameters", "input_schema",
        "inputSchema", "returns", "return_schema", "failure_modes", "dependencies", "depends_on", "entry", "level",
        "permissions", "timeout_ms", "examples", "lint", "metadata",
    ]),
    (Some("intent"), &["summary", "keywords", "examples"]),
    (Some("meta"), &["tags", "latency_sla_ms"]),
    (Some("metadata"), &["version"]),
    (Some("dependencies"), &["skills", "python", "packages", "env_keys"]),
    (Some("failure_modes"), &["error_code", "retryable"]),
    (Some("examples"), &["args", "returns", "error", "live"]),
];

type Table = Map<String, Value>;

/// A skill's `skill.json`, `skill.toml` or `manifest.json`. Unknown keys are kept.
#[derive(Deserialize, JsonSchema)]
#[schemars(title = "Skill manifest")]
pub(super) struct Keys {
    /// The skill's name: 1 to 64 ASCII letters, digits, `-` and `_`.
    pub skill_id: Option<String>,
    /// The skill's name, or its title when there is a `skill_id`.
    pub name: Option<String>,
    /// A semantic version, padded to three parts if it has fewer.
    pub version: Option<String>,
    pub kind: Option<Kind>,
    /// What the skill does and when to use it.
    pub description: Option<String>,
    pub intent: Option<Intent>,
    pub meta: Option<Meta>,
    /// The JSON Schema of the arguments, which are an object.
    pub parameters: Option<Table>,
    /// Another spelling of `parameters`.
    pub input_schema: Option<Table>,
    /// Another spelling of `parameters`.
    #[serde(rename = "inputSchema")]
    pub input_schema_camel: Option<Table>,
    /// The JSON Schema of the result.
    pub returns: Option<Table>,
    /// Another spelling of `returns`.
    pub return_schema: Option<Table>,
    /// The skill's own error codes.
    pub failure_modes: Option<Vec<FailureKey>>,
    pub dependencies: Option<Dependencies>,
    /// Skills that must be called first, as `NAME` or `NAME@RANGE`. They are dependencies too.
    pub depends_on: Option<Words>,
    pub entry: Option<EntryKey>,
    pub level: Option<Level>,
    /// What the skill asks a project to grant.
    pub permissions: Option<Permissions>,
    /// How long a call may run.
    pub timeout_ms: Option<std::num::NonZeroU64>,
    /// Calls that test the skill.
    pub examples: Option<Vec<ExampleKey>>,
    pub lint: Option<Lint>,
    #[serde(flatten)]
    pub extra: Table,
}

#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct Intent {
    /// Another spelling of `description`.
    pub summary: Option<String>,
    /// Words that a search should find the skill by.
    pub keywords: Option<Words>,
    /// Requests that should find the skill.
    pub examples: Option<Vec<String>>,
    #[serde(flatten)]
    pub extra: Table,
}

#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct Meta {
    pub tags: Option<Words>,
    /// How long a call should take at most.
    pub latency_sla_ms: Option<u64>,
    #[serde(flatten)]
    pub extra: Table,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum Lint {
    Rules {
        /// The rules of `skillpkg check` to silence for this skill.
        allow: Words,
    },
    /// Another tool's setting.
    Other(#[schemars(with = "Value")] serde::de::IgnoredAny),
}

/// A list, or one text with commas between its items.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a list of strings")]
pub(super) enum Words {
    List(Vec<String>),
    Text(String),
}

impl Words {
    pub fn list(words: Option<Self>) -> Vec<String> {
        match words {
            Some(Self::List(items)) => super::spelling::tidy(items),
            Some(Self::Text(text)) => super::spelling::tidy(text.split(',')),
            None => Vec::new(),
        }
    }
}

/// Other skills, as `NAME` or `NAME@RANGE`; or a table of all that the skill needs.
#[derive(Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected a list such as `[\"pdf2text@^1\"]`, or a table of `skills` (such a list, or names with \
                 ranges in quotes), `python` (a string), `packages` and `env_keys` (lists of strings)"
)]
pub(super) enum Dependencies {
    List(Vec<String>),
    Table(Needs),
}

#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct Needs {
    pub skills: Option<Skills>,
    /// The Python versions that will do: `3.9` is at least 3.9.
    pub python: Option<String>,
    /// Python requirements, to which those of `requirements.txt` are added.
    pub packages: Option<Vec<String>>,
    /// The environment variables that hold the skill's secrets.
    pub env_keys: Option<Words>,
    #[serde(flatten)]
    pub extra: Table,
}

/// A list of `NAME` or `NAME@RANGE`, or a table from name to range.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum Skills {
    List(Vec<String>),
    Ranges(BTreeMap<String, String>),
}

/// How to run the skill.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected `FILE:FUNCTION`, a table with a `command` list, or a table with a `url`")]
pub(super) enum EntryKey {
    /// `FILE` or `FILE:FUNCTION`.
    Code(String),
    /// A program that reads JSON and writes JSON.
    Command { command: Vec<String> },
    /// An HTTP endpoint.
    Url { url: String },
}

/// How much harm a call could do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    #[default]
    Safe,
    Medium,
    High,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Permission {
    Network,
    Read,
    Write,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a list of `network`, `read` and `write`")]
pub(super) enum Permissions {
    List(Vec<Permission>),
    Table(BTreeMap<Permission, bool>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected an error code, or a table of `error_code` and `retryable`")]
pub(super) enum FailureKey {
    Code(String),
    Mode(FailureMode),
}

/// One way in which a call can fail.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FailureMode {
    #[serde(alias = "code")]
    pub error_code: String,
    /// Whether the same call may succeed later.
    #[serde(default)]
    pub retryable: bool,
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a table of `args` (a table), `returns` or `error` (a code), and `live`")]
pub(super) enum ExampleKey {
    /// A request in words, as in `intent.examples`.
    Request(String),
    Call(Box<Example>),
}

/// A call and its outcome.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Example {
    #[serde(default)]
    pub args: Map<String, Value>,
    /// The result that the call must give.
    pub returns: Option<Value>,
    /// The error code that the call must give.
    pub error: Option<String>,
    /// Whether the call needs the network or a secret.
    #[serde(default)]
    pub live: bool,
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

impl std::fmt::Display for Level {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl std::fmt::Display for Permission {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
