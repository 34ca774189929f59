//! Reads a data manifest, in JSON or TOML.

use std::collections::BTreeMap;

use serde_json::{Map, Value};
use serde_path_to_error::Segment;

use super::keys::{Dependencies, EntryKey, ExampleKey, FailureKey, Keys, Lint, Needs, Permissions, Skills, Words};
use super::manifest::Source;
use super::root::{MANIFEST_JSON, RootFile};
use super::syntax::{self, source_text, table_of};
use super::{Entry, FailureMode, MAX_FAULTS, Manifest, requirements, spelling};
use crate::{Error, Kind, Observer, Range, Requirement, Result, bail, error, tarball, text};

const KINDS: [&str; 3] = ["instructions", "function", "library"];
const PARAMETER_KEYS: [&str; 3] = ["parameters", "input_schema", "inputSchema"];
/// Keys that give away the manifest of a web app or a browser extension.
const FOREIGN_KEYS: [&str; 5] = ["manifest_version", "start_url", "short_name", "display", "icons"];

/// The manifest in `file`, or `None` if it is a `manifest.json` that belongs to something else.
pub(super) fn parse(file: &RootFile, has_skill_md: bool, observer: &dyn Observer) -> Result<Option<Manifest>> {
    let read = |text: &str, table| read(file, &Source { text, path: &file.path, observer }, table, has_skill_md);
    if !file.name.eq_ignore_ascii_case(MANIFEST_JSON) {
        let text = file.text()?;
        return read(&text, table_of(&text, &file.path)?).map(Some);
    }
    let text = match file.text() {
        Ok(text) => text,
        Err(fault) => return if seems_marked(&String::from_utf8_lossy(&file.bytes)) { Err(fault) } else { Ok(None) },
    };
    let attempt = match table_of(&text, &file.path) {
        Ok(table) if is_marked(&table) => return read(&text, table).map(Some),
        Err(fault) if seems_marked(&text) => return Err(fault),
        _ if !has_skill_md => return Ok(None),
        Ok(table) if FOREIGN_KEYS.iter().any(|key| table.contains_key(*key)) => return Ok(None),
        table => table.and_then(|table| read(&text, table)),
    };
    Ok(attempt.map_err(|fault| observer.warn(fault.context("packed as a plain file, not read as a manifest"))).ok())
}

/// Whether a `manifest.json` says that it is a skill's.
fn is_marked(table: &Map<String, Value>) -> bool {
    let is_kind = |kind: &str| text::closest(&kind.to_lowercase(), KINDS).is_some();
    let is_schema = |schema: &Value| {
        ["type", "properties", "$ref", "allOf", "anyOf", "oneOf"].iter().any(|key| schema.get(key).is_some())
    };
    table.get("skill_id").is_some_and(|id| !is_empty(id))
        || table.get("kind").and_then(Value::as_str).is_some_and(is_kind)
        || PARAMETER_KEYS.iter().filter_map(|key| table.get(*key)).any(is_schema)
}

/// The same, as far as can be told of one that does not parse.
fn seems_marked(text: &str) -> bool {
    let has = |word: &str| text.contains(&format!("\"{word}\""));
    text.trim_start_matches('\u{feff}').trim_start().starts_with('{')
        && (has("skill_id")
            || (has("kind") && KINDS.into_iter().any(has))
            || (PARAMETER_KEYS.into_iter().any(has) && (has("properties") || has("object") || has("$ref"))))
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(table) => table.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

/// Drops empty values and evens out what people type, then gives each key its type.
fn typed(source: &Source, mut table: Map<String, Value>) -> Result<Keys> {
    for key in ["intent", "meta", "dependencies"] {
        if let Some(Value::Object(inner)) = table.get_mut(key) {
            inner.retain(|_, value| !is_empty(value));
        }
    }
    table.retain(|_, value| !is_empty(value));
    for key in ["kind", "level", "permissions"] {
        let words = match table.get_mut(key) {
            Some(Value::Array(words)) => words.iter_mut().collect(),
            word => Vec::from_iter(word),
        };
        for word in words {
            if let Value::String(word) = word {
                *word = word.trim().to_lowercase();
            }
        }
    }
    let mut value = Value::Object(table);
    for keys in [&["version"][..], &["metadata", "version"], &["dependencies", "python"]] {
        let found = keys.iter().try_fold(&mut value, |value, key| value.get_mut(key));
        if let Some(number) = found.filter(|value| value.is_number()) {
            *number = source_text(source, keys).into();
        }
    }
    serde_path_to_error::deserialize(value).map_err(|fault| {
        let keys = fault.path().iter().filter_map(|part| match part {
            Segment::Map { key } => Some(key.as_str()),
            _ => None,
        });
        source.locate(error!(Invalid, "`{}`: {}", fault.path(), fault.inner()), &keys.collect::<Vec<_>>())
    })
}

fn read(file: &RootFile, source: &Source, table: Map<String, Value>, has_skill_md: bool) -> Result<Manifest> {
    syntax::warn_of_lost_keys(source, &table);
    let keys = typed(source, table)?;
    let (intent, meta) = (keys.intent.unwrap_or_default(), keys.meta.unwrap_or_default());
    let parameters = keys.parameters.or(keys.input_schema).or(keys.input_schema_camel);
    let runs = parameters.is_some() || keys.entry.is_some() || !has_skill_md;
    let mut manifest = Manifest::new(keys.kind.unwrap_or(if runs { Kind::Function } else { Kind::Instructions }));
    let mut faults = Vec::new();
    let mut refuse = |key: &str, fault: Error| {
        if faults.len() < MAX_FAULTS {
            faults.push(source.locate(fault, &[key]));
        }
    };

    if manifest.kind == Kind::Instructions && !has_skill_md {
        refuse("kind", error!(Invalid, "an `instructions` skill needs a `SKILL.md` beside this file"));
    }
    if parameters.as_ref().and_then(|schema| schema.get("type")).is_some_and(|kind| kind != "object") {
        let key = PARAMETER_KEYS.into_iter().find(|key| source.text.contains(key)).unwrap_or_default();
        refuse(key, error!(Invalid, "arguments have names, so the `type` of `{key}` must be `object`"));
    }
    manifest.name = keys.skill_id.as_ref().or(keys.name.as_ref()).and_then(|id| spelling::name(id));
    manifest.title = keys.name.filter(|_| keys.skill_id.is_some() || manifest.name.is_none());
    let nested_version = keys.extra.get("metadata").and_then(|metadata| metadata.get("version")?.as_str());
    manifest.version = keys.version.as_deref().or(nested_version).and_then(|text| source.version(text));
    manifest.description = keys.description.or(intent.summary).unwrap_or_default().trim().into();
    manifest.keywords = Words::list(intent.keywords);
    manifest.tags = Words::list(meta.tags);
    if let Some(Lint::Rules { allow }) = keys.lint {
        manifest.lint_allow = Words::list(Some(allow));
    }
    manifest.parameters = parameters.map(Value::Object);
    manifest.returns = keys.returns.or(keys.return_schema).map(Value::Object);
    manifest.level = keys.level.unwrap_or_default();
    manifest.timeout_ms = keys.timeout_ms.map(u64::from);
    manifest.latency_sla_ms = meta.latency_sla_ms;
    manifest.entry = keys.entry.and_then(|key| entry(key).map_err(|fault| refuse("entry", fault)).ok());
    manifest.permissions = match keys.permissions {
        Some(Permissions::List(list)) => list.into_iter().collect(),
        Some(Permissions::Table(table)) => {
            table.into_iter().filter_map(|(what, asked)| asked.then_some(what)).collect()
        }
        None => Default::default(),
    };
    manifest.failure_modes.extend(keys.failure_modes.into_iter().flatten().map(|key| match key {
        FailureKey::Code(error_code) => FailureMode { error_code, ..Default::default() },
        FailureKey::Mode(mode) => mode,
    }));
    manifest.intent_examples = intent.examples.unwrap_or_default();
    for example in keys.examples.into_iter().flatten() {
        match example {
            ExampleKey::Request(request) => manifest.intent_examples.push(request),
            ExampleKey::Call(call) => manifest.examples.push(*call),
        }
    }

    let mut needs = match keys.dependencies {
        Some(Dependencies::List(skills)) => Needs { skills: Some(Skills::List(skills)), ..Needs::default() },
        Some(Dependencies::Table(needs)) => needs,
        None => Needs::default(),
    };
    if let Some(key) = needs.extra.keys().next() {
        let warning = error!(Invalid, "`dependencies.{key}` is not read")
            .hint("the keys of `dependencies` are `skills`, `python`, `packages` and `env_keys`");
        source.observer.warn(source.locate(warning, &["dependencies", key]));
    }
    let extras = [("intent", intent.extra), ("meta", meta.extra), ("dependencies", std::mem::take(&mut needs.extra))];
    manifest.extra = keys.extra;
    manifest
        .extra
        .extend(extras.into_iter().filter(|(_, rest)| !rest.is_empty()).map(|(key, rest)| (key.into(), rest.into())));
    add_needs(&mut manifest, needs, Words::list(keys.depends_on), &mut refuse);
    if let Some(warning) = manifest.packages.iter().find_map(|package| requirements::uninstallable(package))
        && manifest.kind != Kind::Instructions
        && faults.is_empty()
    {
        source.observer.warn(source.locate(warning, &["packages"]));
    }
    manifest.data_file = Some(file.name.clone());
    Error::gather(faults, |count| format!("`{}` has {count} faults", file.path.display()))?;
    Ok(manifest)
}

fn add_needs(manifest: &mut Manifest, needs: Needs, depends_on: Vec<String>, refuse: &mut impl FnMut(&str, Error)) {
    let skills = match needs.skills {
        Some(Skills::List(list)) => spelling::tidy(list),
        Some(Skills::Ranges(table)) => table.iter().map(|(name, range)| format!("{name}@{range}")).collect(),
        None => Vec::new(),
    };
    let mut ranges = BTreeMap::<_, Option<Range>>::new();
    for (key, list) in [("dependencies", skills), ("depends_on", depends_on)] {
        for text in list {
            let Requirement { name, range } = match text.parse() {
                Ok(requirement) => requirement,
                Err(fault) => {
                    let hint = "name a skill as `NAME@RANGE`; Python packages go in `dependencies.packages`";
                    refuse(key, Error::context(fault, format_args!("`{key}`")).hint(hint));
                    continue;
                }
            };
            if key == "depends_on" {
                manifest.depends_on.push(name.clone());
            }
            match (ranges.entry(name.clone()).or_default(), range) {
                (Some(first), Some(second)) if *first != second => {
                    refuse(
                        key,
                        error!(Invalid, "`{name}` is needed at both `{first}` and `{second}`").hint("keep one"),
                    );
                }
                (slot, range) => *slot = range.or(slot.take()),
            }
        }
    }
    manifest.dependencies = ranges.into_iter().map(|(name, range)| (name, range.unwrap_or_else(Range::any))).collect();
    if let Some(text) = needs.python {
        manifest.python = spelling::python(&text);
        if manifest.python.is_none() {
            refuse("python", error!(Invalid, "`{text}` is not a Python version").hint("write `3.9` or `>=3.9,<4`"));
        }
    }
    manifest.packages = spelling::tidy(needs.packages.unwrap_or_default());
    if let Some(package) = manifest.packages.iter().find(|package| !requirements::names_package(package)) {
        refuse("packages", error!(Invalid, "`{}` is not a Python requirement", package.escape_debug()));
    }
    manifest.env_keys = Words::list(needs.env_keys);
    let is_variable = |key: &str| key.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
    if let Some(key) = manifest.env_keys.iter().find(|key| !is_variable(key)) {
        // What follows an `=` may be the secret itself.
        let name = key.split('=').next().unwrap_or_default();
        refuse("env_keys", error!(Invalid, "`env_keys` holds only names of variables, and `{name}…` is not one"));
    }
}

fn entry(key: EntryKey) -> Result<Entry> {
    match key {
        EntryKey::Code(text) => {
            let (file, function) = text.rsplit_once(':').unwrap_or((&text, ""));
            let file = file.trim().trim_start_matches("./");
            tarball::check_path(file).map_err(|fault| fault.context("`entry`"))?;
            let function = Some(function.trim()).filter(|name| !name.is_empty());
            if function.is_some_and(|name| name.contains(['/', ' '])) {
                bail!(Invalid, "`entry` must be `FILE:FUNCTION`, or a table with a `command` or a `url`");
            }
            Ok(Entry::Code { file: file.into(), function: function.map(Into::into) })
        }
        EntryKey::Command { command } if command.is_empty() => bail!(Invalid, "`entry.command` names no program"),
        EntryKey::Command { command } => Ok(Entry::Command(command)),
        EntryKey::Url { url } if url.starts_with("http://") || url.starts_with("https://") => Ok(Entry::Url(url)),
        EntryKey::Url { .. } => bail!(Invalid, "`entry.url` must start with `https://` or `http://`"),
    }
}
