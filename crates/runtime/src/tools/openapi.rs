//! JSON Schema cut down to the part of OpenAPI 3.0 that Gemini's `parameters` takes: no references, one type each.

use serde_json::{Map, Value, json};
use skillpkg_format::{Result, bail};

use crate::schema::referred;

/// References are written out, which a recursive or much-shared one would do without end.
const MOST_NODES: usize = 2000;
const DEEPEST: usize = 24;
const KEPT: [&str; 8] =
    ["description", "minimum", "maximum", "minItems", "maxItems", "minLength", "maxLength", "pattern"];

/// `None` for a function with no parameters: an object with no properties is refused.
pub fn parameters(root: &Value) -> Result<Option<Value>> {
    let converted = convert(root, root, DEEPEST, &mut { MOST_NODES })?;
    Ok(converted.contains_key("properties").then(|| converted.into()))
}

fn convert(root: &Value, schema: &Value, depth: usize, budget: &mut usize) -> Result<Map<String, Value>> {
    let (Some(depth), Some(left)) = (depth.checked_sub(1), budget.checked_sub(1)) else {
        bail!(Invalid, "its parameters refer to themselves or are too large, and this format has no references");
    };
    *budget = left;
    let list = |key: &str| schema.get(key).and_then(Value::as_array).into_iter().flatten();
    let mut out = Map::new();
    for part in referred(root, schema).into_iter().chain(list("allOf")) {
        for (key, value) in convert(root, part, depth, budget)? {
            match (out.get_mut(&key), value) {
                (Some(Value::Object(known)), Value::Object(more)) if key == "properties" => known.extend(more),
                (_, value) => drop(out.insert(key, value)),
            }
        }
    }
    out.extend(KEPT.iter().filter_map(|&key| Some((key.to_owned(), schema.get(key)?.clone()))));

    let values: Vec<_> = list("enum").chain(schema.get("const")).filter(|value| !value.is_null()).collect();
    let mut kinds: Vec<_> = list("type").chain(schema.get("type")).filter_map(Value::as_str).collect();
    let mut alternatives: Vec<_> = list("anyOf").chain(list("oneOf")).cloned().collect();
    if kinds.contains(&"null") || alternatives.iter().any(|it| it["type"] == "null") {
        out.insert("nullable".into(), true.into());
    }
    kinds.retain(|kind| *kind != "null");
    alternatives.retain(|it| it["type"] != "null");
    if let Some(properties) = schema.get("properties").and_then(Value::as_object).filter(|it| !it.is_empty()) {
        let mut converted = out.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
        for (name, property) in properties {
            converted.insert(name.clone(), typed(convert(root, property, depth, budget)?));
        }
        let required: Vec<_> =
            list("required").filter(|name| name.as_str().is_some_and(|it| converted.contains_key(it))).collect();
        out.extend((!required.is_empty()).then(|| ("required".into(), json!(required))));
        out.insert("properties".into(), converted.into());
        kinds = vec!["object"];
    }
    match (&kinds[..], &values[..]) {
        (_, [_, ..]) if values.iter().all(|value| value.is_string()) => {
            out.extend([("type".into(), "string".into()), ("enum".into(), json!(values))])
        }
        ([], [first, ..]) => {
            drop(out.insert("type".into(), if first.is_boolean() { "boolean" } else { "number" }.into()))
        }
        ([kind], _) => drop(out.insert("type".into(), (*kind).into())),
        ([_, _, ..], _) => {
            alternatives = kinds.iter().map(|kind| json!({ "type": kind, "items": schema.get("items") })).collect()
        }
        ([], []) => {}
    }
    if out.get("type").is_some_and(|kind| kind == "array") && !out.contains_key("items") {
        out.insert("items".into(), typed(convert(root, &schema["items"], depth, budget)?));
    }
    match &alternatives[..] {
        _ if out.contains_key("type") => {}
        [] => {}
        [only] => out = convert(root, only, depth, budget)?.into_iter().chain(out).collect(),
        several => {
            let several =
                several.iter().map(|it| convert(root, it, depth, budget).map(typed)).collect::<Result<Vec<_>>>()?;
            out = Map::from_iter(
                [("anyOf".to_owned(), several.into())].into_iter().chain(out.remove_entry("description")),
            );
        }
    }
    Ok(out)
}

/// Every value needs a type here; where any would do, a string does.
fn typed(mut schema: Map<String, Value>) -> Value {
    if !schema.contains_key("anyOf") {
        schema.entry("type").or_insert("string".into());
    }
    schema.into()
}
