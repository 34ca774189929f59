//! Whether a function skill can run, and a model can tell how to call it.

use serde_json::Value;
use skillpkg_format::Result;
use skillpkg_format::skill::{Entry, Interface, Skill};

use super::{Finding, Rule, Sheet};

const MOST_PARAMETERS: usize = 4;
/// Stops a schema that refers to itself.
const DEEPEST: usize = 8;

pub(super) fn check(
    skill: &Skill,
    interface: &Interface,
    sheet: &Sheet,
    compile: &dyn Fn(&Value) -> Result<()>,
    found: &mut Vec<Finding>,
) {
    let manifest = &skill.manifest;
    let spelling = |keys: &[&'static str]| keys.iter().copied().find(|key| sheet.key(&[key]).is_some());
    let parameters = spelling(&["parameters", "input_schema", "inputSchema"]).unwrap_or("parameters");
    let returns = spelling(&["return_schema"]).unwrap_or("returns");
    let mut warn = |rule, keys: &[&str], message: String, fix: &str| {
        let outer = || sheet.key(keys.get(..1)?).or_else(|| sheet.key(&["skill_id"])).or_else(|| sheet.key(&["name"]));
        found.push(sheet.finding(rule, sheet.key(keys).or_else(outer).unwrap_or_else(|| sheet.line(1)), message, fix));
    };

    let is_packed = |path: &str| skill.files.iter().any(|file| file.path == path);
    let missing = match &manifest.entry {
        Some(Entry::Code { file, .. }) => Some(file.as_str()).filter(|file| !is_packed(file)),
        None => Some(Entry::DEFAULT_FILES[0]).filter(|_| !Entry::DEFAULT_FILES.into_iter().any(is_packed)),
        Some(Entry::Command(words)) => words
            .iter()
            .map(|word| word.trim_start_matches("./"))
            .find(|word| !word.starts_with('/') && !is_packed(word) && skill.folder.join(word).is_file()),
        Some(Entry::Url(_)) => None,
    };
    if let Some(file) = missing {
        let fix = match skill.folder.join(file).is_file() {
            true => "take it out of `.gitignore` or `.skillignore`",
            false => "add that file, or name another in `entry`",
        };
        warn(Rule::Entry, &["entry"], format!("`{file}` is not packed, so every call will fail"), fix);
    }
    for (key, schema) in [(parameters, &interface.parameters), (returns, &interface.returns)] {
        if let Some(Err(fault)) = schema.as_ref().map(compile) {
            warn(Rule::Schema, &[key], format!("`{key}`: {}", fault.message), "correct it, or every call will fail");
        }
    }
    if manifest.failure_modes.is_empty() {
        let fix = "list its error codes in `failure_modes`, each with whether it is `retryable`";
        warn(Rule::FailureModes, &["failure_modes"], "the skill does not say how it can fail".into(), fix);
    }
    if manifest.examples.is_empty() {
        let fix = "add `examples`, each with `args` and `returns` or `error`; `skillpkg test` and the gate run them";
        warn(Rule::Examples, &["skill_id"], "the skill has no example of a call".into(), fix);
    }

    let Some(root) = &interface.parameters else { return };
    let Some(properties) = layers(root, root).find_map(|it| it.get("properties")?.as_object()) else { return };
    if properties.len() > MOST_PARAMETERS {
        let message = format!("{} parameters are more than a model fills in reliably", properties.len());
        let fix = format!("keep to {MOST_PARAMETERS}: fix the rare ones in the code, or split the skill");
        warn(Rule::ManyParameters, &[parameters], message, &fix);
    }
    for (name, schema) in properties {
        let keys = [parameters, "properties", name];
        let mut descriptions = layers(root, schema).filter_map(|it| it.get("description")?.as_str()).peekable();
        if descriptions.peek().is_none_or(|text| text.trim().is_empty()) {
            let fix = "add a `description` that gives its meaning and format";
            warn(Rule::ParameterDescription, &keys, format!("the parameter `{name}` has no description"), fix);
        }
        let is_shown = layers(root, schema).any(shows_value) || descriptions.any(mentions_example);
        if !is_shown {
            let fix = "add `examples` to its schema: a model sees those, and not the skill's example calls";
            warn(Rule::ParameterExample, &keys, format!("the parameter `{name}` has no example"), fix);
        }
    }
}

/// `schema`, then each that its `$ref` or its `items` lead to.
fn layers<'a>(root: &'a Value, schema: &'a Value) -> impl Iterator<Item = &'a Value> {
    let next = |schema: &&'a Value| match schema.get("$ref") {
        Some(reference) => root.pointer(reference.as_str()?.strip_prefix('#')?),
        None => schema.get("items"),
    };
    std::iter::successors(Some(schema), next).take(DEEPEST)
}

fn shows_value(schema: &Value) -> bool {
    let is_given =
        |key: &str| schema.get(key).is_some_and(|it| !it.is_null() && it.as_array().is_none_or(|it| !it.is_empty()));
    schema["type"] == "boolean" || ["examples", "example", "default", "enum", "const"].into_iter().any(is_given)
}

fn mentions_example(description: &str) -> bool {
    let text = description.to_lowercase();
    ["e.g.", "example", "such as", "例如", "示例", "比如", "如：", "如:", "，如", "（如"]
        .iter()
        .any(|cue| text.contains(cue))
}
