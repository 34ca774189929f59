//! The outcome of a call, and the line that the call log keeps of it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Name, Version};

/// The error codes that skillpkg knows. A skill may raise others.
pub mod code {
    pub const INVALID_PARAMS: &str = "INVALID_PARAMS";
    pub const INVALID_RESULT: &str = "INVALID_RESULT";
    pub const SKILL_NOT_FOUND: &str = "SKILL_NOT_FOUND";
    pub const DEPENDENCY_MISSING: &str = "DEPENDENCY_MISSING";
    pub const PERMISSION_DENIED: &str = "PERMISSION_DENIED";
    pub const PREREQUISITE_MISSING: &str = "PREREQUISITE_MISSING";
    pub const CALL_LIMIT: &str = "CALL_LIMIT";
    pub const TIMEOUT: &str = "TIMEOUT";
    pub const INTERNAL: &str = "INTERNAL";
    pub const FILE_NOT_FOUND: &str = "FILE_NOT_FOUND";
    pub const OCR_UNAVAILABLE: &str = "OCR_UNAVAILABLE";
    pub const RATE_LIMITED: &str = "RATE_LIMITED";
    pub const PARTIAL_FAILURE: &str = "PARTIAL_FAILURE";

    /// Whether the caller is at fault, so that the call says nothing of the skill's health.
    pub fn is_callers_mistake(code: &str) -> bool {
        matches!(code, INVALID_PARAMS | SKILL_NOT_FOUND | PREREQUISITE_MISSING | CALL_LIMIT | FILE_NOT_FOUND)
    }
}

/// What every call returns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Envelope {
    pub status: Status,
    /// The skill's result; null after any error but `PARTIAL_FAILURE`.
    pub data: Value,
    pub error: Option<CallError>,
    /// One sentence that a model can read in place of `data`.
    pub result_summary: String,
    pub meta: Meta,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Success,
    Error,
}

/// Written for a model: what was wrong, and what to do next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CallError {
    pub code: String,
    pub message: String,
    pub hint: String,
    /// Whether the same call may succeed later.
    pub retryable: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Meta {
    /// The skill that took the call.
    pub skill: String,
    /// Null if there is no such skill.
    pub version: Option<Version>,
    pub latency_ms: u64,
    pub trace_id: String,
    pub warnings: Vec<String>,
}

pub const RECORD_FORMAT: u32 = 1;

/// One line of the call log, which is JSON Lines. It never holds arguments or results.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallRecord {
    pub format: u32,
    /// When the call ended, in milliseconds since 1970.
    pub time: i64,
    pub env: Name,
    pub skill: Name,
    pub version: Version,
    /// The first digits of the files' hash; absent for a live folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    /// A keyed hash, which tells equal arguments from others and no more.
    pub args: String,
    pub latency_us: u64,
    /// Absent on success.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    /// The first try failed, and this is the outcome of the second.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retried: bool,
    /// The outcome says nothing of the skill: it was cancelled, or lacked a grant, secret, package or interpreter.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refused: bool,
    pub trace: String,
    /// The name whose route the call met last, and the side of it that took the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub route: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub side: Option<Side>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Old,
    New,
}
