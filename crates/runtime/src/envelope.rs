//! From an outcome to the envelope that a caller gets.

use serde_json::Value;
use skillpkg_format::call::{Envelope, Meta, Status, code};
use skillpkg_format::skill::Manifest;
use skillpkg_format::text::count;

use crate::Failure;
use crate::failure::shortened;
use crate::worker::Success;

/// A summary names up to this many fields, and repeats a text up to this length.
const MOST_NAMED: usize = 8;
const LONGEST_REPEATED: usize = 80;

pub fn envelope(outcome: Result<Success, Failure>, manifest: Option<&Manifest>, meta: Meta) -> Envelope {
    match outcome {
        Ok(Success { data, summary }) => {
            let result_summary = shortened(summary.unwrap_or_else(|| summarise(&meta.skill, &data)));
            Envelope { status: Status::Success, data, error: None, result_summary, meta }
        }
        Err(mut failure) => {
            let data = failure.data.take().filter(|_| failure.code == code::PARTIAL_FAILURE).unwrap_or_default();
            let error = failure.into_error(manifest);
            let result_summary = format!("{} failed: {}", meta.skill, error.message);
            Envelope { status: Status::Error, data, error: Some(error), result_summary, meta }
        }
    }
}

/// For a skill that gives no summary of its own.
fn summarise(skill: &str, data: &Value) -> String {
    let what = match data {
        Value::Null => "nothing".into(),
        Value::Object(fields) if (1..=MOST_NAMED).contains(&fields.len()) => {
            fields.keys().cloned().collect::<Vec<_>>().join(", ")
        }
        Value::Object(fields) => count(fields.len(), "field"),
        Value::Array(items) => count(items.len(), "item"),
        Value::String(text) if text.len() > LONGEST_REPEATED => count(text.chars().count(), "character"),
        scalar => scalar.to_string(),
    };
    format!("{skill} returned {what}")
}
