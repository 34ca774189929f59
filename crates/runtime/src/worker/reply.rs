//! From what a skill gave back, by any kind of entry, to an outcome.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use skillpkg_format::Name;
use skillpkg_format::call::code;

use super::{SUMMARY, Success, numbers};
use crate::Failure;

pub(super) const LARGEST_RESULT: usize = 16 << 20;
/// Leaves room for the envelope and a protocol's wrapping within the 128 levels at which JSON readers often stop.
const DEEPEST_RESULT: usize = 100;
const LONGEST_CODE: usize = 64;

/// A failure as a skill states it.
#[derive(Deserialize)]
pub(super) struct Stated {
    code: String,
    #[serde(default)]
    message: String,
    hint: Option<String>,
    data: Option<Value>,
}

impl Stated {
    /// The `error` of a command's or a server's JSON, if it has one.
    pub fn within(bytes: &[u8]) -> Option<Self> {
        let mut body: Value = serde_json::from_slice(bytes).ok()?;
        let mut stated: Self = serde_json::from_value(body.get_mut("error")?.take()).ok()?;
        stated.data = stated.data.or_else(|| body.get_mut("data").map(Value::take).filter(|data| !data.is_null()));
        is_code(&stated.code).then_some(stated)
    }

    pub fn into_failure(self, raised: bool) -> Failure {
        let Self { code, message, hint, data } = self;
        if !is_code(&code) {
            return Failure::new(code::INTERNAL, format!("{message} (its code, `{code}`, is not like `NOT_FOUND`)"));
        }
        match data.as_ref().map(check_depth) {
            Some(Err(failure)) => failure,
            _ => Failure { hint, data, raised, ..Failure::new(&code, message) },
        }
    }
}

fn is_code(text: &str) -> bool {
    text.len() <= LONGEST_CODE
        && text.starts_with(|first: char| first.is_ascii_uppercase())
        && text.chars().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit() || it == '_')
}

/// Lifts `result_summary` out of `data`, which was read from `json`.
pub(super) fn success(mut data: Value, json: &[u8]) -> Result<Success, Failure> {
    check_depth(&data)?;
    numbers::check_result(&data, json)?;
    let summary = data.as_object_mut().and_then(|object| object.shift_remove(SUMMARY));
    let summary = summary.and_then(|summary| match summary {
        Value::Null => None,
        Value::String(text) => Some(text),
        other => Some(other.to_string()),
    });
    Ok(Success { data, summary })
}

/// The outcome of a command or a server that succeeded and wrote `bytes`.
pub(super) fn parse(bytes: &[u8]) -> Result<Success, Failure> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    if bytes.trim_ascii().is_empty() {
        return Err(Failure::new(code::INVALID_RESULT, "the result is empty, where JSON is needed, if only `null`"));
    }
    success(serde_json::from_slice(bytes).map_err(not_json)?, bytes)
}

fn check_depth(data: &Value) -> Result<(), Failure> {
    fn depth(value: &Value) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
            Value::Object(object) => 1 + object.values().map(depth).max().unwrap_or(0),
            _ => 0,
        }
    }
    if depth(data) > DEEPEST_RESULT {
        return Err(Failure::new(code::INVALID_RESULT, format!("the result is nested over {DEEPEST_RESULT} deep")));
    }
    Ok(())
}

pub(super) fn not_json(fault: serde_json::Error) -> Failure {
    Failure::new(code::INVALID_RESULT, format!("the result cannot be read as JSON: {fault}"))
}

pub(super) fn too_large() -> Failure {
    Failure::new(code::INVALID_RESULT, format!("the result is larger than {} MiB", LARGEST_RESULT >> 20))
        .hint("ask for less at a time")
}

pub(super) fn timed_out(name: &Name, timeout: Duration) -> Failure {
    Failure::new(code::TIMEOUT, format!("`{name}` did not finish in {} ms", timeout.as_millis()))
}

pub(super) fn crashed(name: &Name, status: Option<ExitStatus>) -> Failure {
    // The keeper reports a signal as a shell does.
    let signal = status
        .and_then(|it| it.signal().or(it.code().filter(|code| (129..=192).contains(code)).map(|code| code - 128)));
    let how = match (signal, status.and_then(|it| it.code())) {
        (Some(signal), _) => format!("was ended by signal {signal}"),
        (None, Some(code)) => format!("exited with status {code}"),
        (None, None) => "stopped answering".into(),
    };
    Failure::new(code::INTERNAL, format!("`{name}` {how}, and gave no result"))
}
