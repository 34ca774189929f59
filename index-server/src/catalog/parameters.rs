//! A JSON Schema as a list of its properties.

use maud::{Markup, html};
use serde_json::Value;

pub fn section(title: &str, schema: &Value) -> Markup {
    let is_required = |name: &str| schema["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name));
    html! {
        section.card {
            h2 { (title) }
            dl.properties {
                @for (name, property) in schema["properties"].as_object().into_iter().flatten() {
                    dt {
                        code { (name) }
                        @if let Some(kind) = property.get("type") { span.quiet { (plain(kind)) } }
                        @if is_required(name) { span.badge.kind { "required" } }
                    }
                    dd {
                        @if let Some(description) = property["description"].as_str() { p { (description) } }
                        @if let Some(choices) = property.get("enum") { p.quiet { "One of: " (plain(choices)) } }
                        @if let Some(default) = property.get("default") { p.quiet { "Default: " code { (default) } } }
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

/// A value without the quotes and brackets of JSON.
pub fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}
