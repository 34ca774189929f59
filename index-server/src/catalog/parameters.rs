//! A JSON Schema as a list of its properties.

use maud::{Markup, html};
use serde_json::Value;

// References can repeat one long text many times, so the list is bounded. The whole schema follows it.
const MAX_PROPERTIES: usize = 200;
const MAX_NOTE_CHARS: usize = 2000;
const MAX_REFERENCES: usize = 8;

pub fn section(title: &str, schema: &Value) -> Markup {
    let keyword = |of, key| keyword(schema, of, key);
    let note = |of, key| keyword(of, key).map(|value| plain(value).chars().take(MAX_NOTE_CHARS).collect::<String>());
    let required = keyword(schema, "required").and_then(Value::as_array);
    let properties = keyword(schema, "properties").and_then(Value::as_object);
    html! {
        section.card {
            h2 { (title) }
            dl.properties {
                @for (name, property) in properties.into_iter().flatten().take(MAX_PROPERTIES) {
                    dt {
                        code { (name) }
                        @if let Some(kind) = note(property, "type") { span.quiet { (kind) } }
                        @if required.is_some_and(|names| names.iter().any(|it| it == name)) {
                            span.badge { "required" }
                        }
                    }
                    dd {
                        @if let Some(description) = note(property, "description") { p { (description) } }
                        @if let Some(choices) = note(property, "enum") { p.quiet { "One of: " (choices) } }
                        @if let Some(default) = note(property, "default") { p.quiet { "Default: " code { (default) } } }
                    }
                }
            }
            details {
                summary { "JSON Schema" }
                pre { (format!("{schema:#}")) }
            }
        }
    }
}

/// The value of `key` in `schema`, or in the part of `root` that it refers to.
fn keyword<'a>(root: &'a Value, schema: &'a Value, key: &str) -> Option<&'a Value> {
    let referred = |schema: &&Value| root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?);
    std::iter::successors(Some(schema), referred).take(MAX_REFERENCES).find_map(|schema| schema.get(key))
}

/// A value without the quotes and brackets of JSON.
pub fn plain(value: &Value) -> String {
    match value {
        Value::String(text) if !text.is_empty() => text.clone(),
        Value::Array(items) if !items.is_empty() => items.iter().map(plain).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}
