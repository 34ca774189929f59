//! Running a skill's examples, for `skillpkg test` and for the gate.

mod boundary;
mod requests;
mod tree;

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use skillpkg_format::call::{Envelope, code};
use skillpkg_format::grant::Grant;
use skillpkg_format::skill::{Entry, Example, Level, Manifest};
use skillpkg_format::{Name, Result};
use skillpkg_runtime::{Deployed, Deployment, Host, Options, Request, Runtime};
pub use tree::{TestOptions, Tested, test};

/// Longer values are cut in a report.
const LONGEST_SHOWN: usize = 120;

#[derive(Clone, Debug, Serialize)]
pub struct Trial {
    /// Such as `example 2`.
    pub label: String,
    pub args: Value,
    pub outcome: Verdict,
    /// Why it failed or was skipped.
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    Failed,
    Skipped,
}

impl Trial {
    fn judged(label: String, args: Value, fault: Option<String>) -> Self {
        Self { label, args, outcome: if fault.is_some() { Verdict::Failed } else { Verdict::Passed }, reason: fault }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Extent {
    /// Also the examples that need the network or secrets, which then get both.
    pub live: bool,
    /// Also arguments at the edges of the schema.
    pub boundaries: bool,
}

/// Tries `skill`, which may import `libraries`. It gets no grant but its level.
pub fn try_out(
    env: &Name,
    skill: &Deployed,
    libraries: &[Deployed],
    extent: Extent,
    host: &Host,
) -> Result<Vec<Trial>> {
    let (manifest, interface) = skill.description.clone()?;
    let runtime = |live: bool| {
        let secrets = manifest.env_keys.iter().map(|key| (key.clone(), key.clone()));
        let grant = Grant {
            level: Some(Level::High),
            network: Some(live),
            secrets: live.then(|| secrets.collect()),
            ..Grant::default()
        };
        let manifest =
            if live { manifest.clone() } else { Arc::new(Manifest { env_keys: Vec::new(), ..(*manifest).clone() }) };
        let skill = Deployed { grant, description: Ok((manifest, interface.clone())), ..skill.clone() };
        let skills = libraries.iter().cloned().chain([skill]).collect();
        Runtime::new(Deployment::of(env.clone(), skills), Options::new(host.clone()))
    };
    let (closed, open) = (runtime(false)?, runtime(true)?);
    let name = &skill.installed.locked.name;
    let call = async |runtime: &Runtime, arguments: &Value| {
        runtime.call(Request { skill: name.to_string(), arguments: arguments.clone(), ..Request::default() }).await
    };
    let is_remote = matches!(manifest.entry, Some(Entry::Url(_)));

    let trials = async {
        let mut trials = Vec::new();
        for (index, example) in manifest.examples.iter().enumerate() {
            let (label, args) = (format!("example {}", index + 1), Value::Object(example.args.clone()));
            let is_live = example.live || is_remote;
            trials.push(if is_live && !extent.live {
                Trial { label, args, outcome: Verdict::Skipped, reason: Some("it is live".into()) }
            } else {
                let fault = misses(example, &call(if is_live { &open } else { &closed }, &args).await);
                Trial::judged(label, args, fault)
            });
        }
        // Without its secrets or its URL, a skill would fail whatever the arguments.
        if let Some(parameters) =
            interface.parameters.as_ref().filter(|_| extent.boundaries && !is_remote && manifest.env_keys.is_empty())
        {
            let usual = manifest.examples.iter().find(|it| it.error.is_none()).map(|it| &it.args);
            for (label, args) in boundary::arguments(parameters, usual)? {
                let error = call(&closed, &args).await.error;
                let is_own_fault = |code: &str| {
                    matches!(code, code::INTERNAL | code::INVALID_RESULT | code::TIMEOUT | code::DEPENDENCY_MISSING)
                };
                let error = error.filter(|error| is_own_fault(&error.code));
                let would_repeat = error
                    .as_ref()
                    .is_some_and(|it| matches!(it.code.as_str(), code::TIMEOUT | code::DEPENDENCY_MISSING));
                trials.push(Trial::judged(label, args, error.map(|it| format!("{}: {}", it.code, it.message))));
                if would_repeat {
                    break;
                }
            }
        }
        closed.shutdown().await;
        open.shutdown().await;
        Ok(trials)
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(trials)
}

/// How `envelope` differs from what `example` promises.
fn misses(example: &Example, envelope: &Envelope) -> Option<String> {
    match (&example.error, &envelope.error) {
        (Some(expected), Some(error)) if *expected == error.code => None,
        (Some(expected), Some(error)) => Some(format!("expected {expected}, got {}: {}", error.code, error.message)),
        (Some(expected), None) => Some(format!("expected {expected}, but the call succeeded")),
        (None, Some(error)) => Some(format!("{}: {}", error.code, error.message)),
        (None, None) => {
            let mut data = envelope.data.clone();
            if let Some(fields) = data.as_object_mut() {
                fields.insert("result_summary".into(), envelope.result_summary.clone().into());
            }
            lacks(example.returns.as_ref()?, &data, "data")
        }
    }
}

/// The first place at which `actual` lacks what `expected` holds. An object may have more fields than expected.
fn lacks(expected: &Value, actual: &Value, place: &str) -> Option<String> {
    match (expected, actual) {
        (Value::Object(expected), Value::Object(actual)) => {
            expected.iter().find_map(|(key, expected)| match actual.get(key) {
                Some(actual) => lacks(expected, actual, &format!("{place}.{key}")),
                None => Some(format!("`{place}.{key}` is missing")),
            })
        }
        (Value::Array(expected), Value::Array(actual)) if expected.len() == actual.len() => expected
            .iter()
            .zip(actual)
            .enumerate()
            .find_map(|(index, (expected, actual))| lacks(expected, actual, &format!("{place}[{index}]"))),
        // 2.0 is 2, but two large integers must not be equal just because they round alike.
        (Value::Number(a), Value::Number(b)) if (a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64() => None,
        _ if expected == actual => None,
        _ => Some(format!("`{place}` is {}, not {}", brief(actual), brief(expected))),
    }
}

fn brief(value: &Value) -> String {
    let text = value.to_string();
    if text.len() > LONGEST_SHOWN { format!("{}…", &text[..text.floor_char_boundary(LONGEST_SHOWN)]) } else { text }
}
