//! JSON and TOML as people type them, before any key has a meaning.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::Path;

use serde::de::{DeserializeOwned, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::keys::KNOWN;
use super::manifest::Source;
use super::spelling::{self, is_key};
use crate::{Result, error, text};

fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

pub(super) fn from_json<T: DeserializeOwned>(text: &str, path: &Path) -> Result<T> {
    serde_json::from_str(text).map_err(|fault| {
        let message = fault.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        let error =
            error!(Invalid, "invalid JSON at column {}: {cause}", fault.column()).at(path).on_line(fault.line());
        let line = text.lines().nth(fault.line().saturating_sub(1)).unwrap_or_default();
        let hint = match line[line.floor_char_boundary(fault.column().saturating_sub(1))..].chars().next() {
            _ if cause == "trailing comma" => "delete the comma after the last item",
            _ if cause == "invalid escape" => "write `/` in a path, and `\\\\` for any other backslash",
            Some('/' | '#') => "delete the comment, as JSON has none",
            Some('\'' | '‘' | '’' | '“' | '”') => "use straight double quotes",
            Some(other) if !other.is_ascii() => "outside quotes, use only ASCII punctuation and spaces",
            _ => return text::merge_conflict(text, path).unwrap_or(error),
        };
        error.hint(hint)
    })
}

/// The keys of a data manifest. Known ones get their own spelling, whatever their case and the spaces round them.
pub(super) fn table_of(text: &str, path: &Path) -> Result<Map<String, Value>> {
    let mut table = if is_toml(path) { text::from_toml(text, path) } else { from_json(text, path) }?;
    for (parent, known) in KNOWN {
        let respell = |table: &mut Map<String, Value>| {
            for &key in known.iter().filter(|key| !table.contains_key(**key)).collect::<Vec<_>>() {
                let typed = table.keys().find(|typed| is_key(typed, key)).cloned();
                let value = typed.and_then(|typed| table.shift_remove(&typed));
                table.extend(value.map(|value| (key.into(), value)));
            }
        };
        match parent.map(|parent| Map::get_mut(&mut table, parent)) {
            None => respell(&mut table),
            Some(Some(Value::Object(inner))) => respell(inner),
            Some(Some(Value::Array(items))) => items.iter_mut().filter_map(Value::as_object_mut).for_each(respell),
            Some(_) => {}
        }
    }
    Ok(table)
}

/// Warns of keys that are surely meant to be read, and are not.
pub(super) fn warn_of_lost_keys(source: &Source, table: &Map<String, Value>) {
    let (_, known) = KNOWN[0];
    let unknown = table.keys().filter(|typed| !known.contains(&typed.as_str()));
    let slips = unknown.filter_map(|typed| Some((typed, known.iter().find(|key| spelling::is_slip(typed, key))?)));
    for (typed, key) in slips.take(known.len()) {
        let warning = error!(Invalid, "`{typed}` is not read").hint(format!("did you mean `{key}`?"));
        source.observer.warn(source.locate(warning, &[typed]));
    }
    if !is_toml(source.path)
        && let Ok(Some(key)) = serde_json::Deserializer::from_str(source.text).deserialize_map(RepeatedKey)
    {
        let warning = error!(Invalid, "`{}` appears twice, and the last counts", text::excerpt(&key));
        source.observer.warn(source.locate(warning.hint("keep one"), &[&key]));
    }
}

struct RepeatedKey;

impl<'de> Visitor<'de> for RepeatedKey {
    type Value = Option<String>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("keys and values")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut seen, mut repeated) = (HashSet::new(), None);
        while let Some((key, IgnoredAny)) = map.next_entry::<String, _>()? {
            repeated = repeated.or(seen.replace(key));
        }
        Ok(repeated)
    }
}

/// The value at `keys` as it is written, so that `1.10` is not 1.1.
pub(super) fn source_text<'a>(source: &Source<'a>, keys: &[&str]) -> Option<&'a str> {
    if is_toml(source.path) {
        let root = toml::de::DeTable::parse(source.text).ok()?;
        let (mut table, mut span) = (Some(root.get_ref()), 0..0);
        for key in keys {
            let value = spelling::value_of(table?.iter().map(|(typed, value)| (typed.get_ref(), value)), key)?;
            (table, span) = (value.get_ref().as_table(), value.span());
        }
        return source.text.get(span);
    }
    keys.iter().try_fold(source.text, |text, key| {
        Some(spelling::value_of(serde_json::from_str::<HashMap<String, &RawValue>>(text).ok()?, key)?.get())
    })
}
