//! JSON Schema cut down to the part of OpenAPI 3.0 that Gemini's `parameters` takes: no references, one type each.

use serde_json::{Map, Value, json};
use skillpkg_format::{Result, bail};

use super::loosen::visit;
use crate::schema::referred;

/// References are written out, which a recursive or much-shared one would do without end.
const MOST_NODES: usize = 2000;
const DEEPEST: usize = 24;
const KEPT: [&str; 8] =
    ["description", "minimum", "maximum", "minItems", "maxItems", "minLength", "maxLength", "pattern"];

/// The field of a declaration that can take `root`, and its value. `parameters` refuses an object with no properties:
/// so a function with no parameters has neither field, and one with a free-form object has the one for JSON Schema.
pub fn parameters(root: &Value) -> Result<Option<(&'static str, Value)>> {
    let mut converted = Value::from(convert(root, root, DEEPEST, &mut { MOST_NODES })?);
    if converted.get("properties").is_none() {
        return Ok(None);
    }
    let mut is_free_form = false;
    visit(&mut converted, &mut |schema| {
        is_free_form |= schema.get("type").is_some_and(|kind| kind == "object") && !schema.contains_key("properties");
    });
    Ok(Some(if is_free_form { ("parametersJsonSchema", root.clone()) } else { ("parameters", converted) }))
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
        (_, [_, ..]) if values.iter().all(|value| value.as_str().is_some_and(|text| !text.is_empty())) => {
            out.extend([("type".into(), "string".into()), ("enum".into(), json!(values))])
        }
        ([], [first, ..]) => {
            let kind = match first {
                Value::Bool(_) => "boolean",
                Value::Number(_) => "number",
                _ => "string",
            };
            out.insert("type".into(), kind.into());
        }
        ([kind], _) => drop(out.insert("type".into(), (*kind).into())),
        ([_, _, ..], _) => {
            alternatives = kinds.iter().map(|kind| json!({ "type": kind, "items": schema.get("items") })).collect()
        }
        ([], []) => {}
    }
    // `enum` takes only texts, and no empty one, so the model is told of other choices in words.
    if !values.is_empty() && !out.contains_key("enum") {
        let described = out.get("description").and_then(Value::as_str).unwrap_or_default();
        out.insert("description".into(), format!("{described} One of {}.", json!(values)).trim_start().into());
    }
    if out.get("type").is_some_and(|kind| kind == "array") && !out.contains_key("items") {
        out.insert("items".into(), typed(convert(root, &schema["items"], depth, budget)?));
    }
    match &alternatives[..] {
        _ if out.contains_key("type") => {}
        [] => {}
        [only] => out = convert(root, only, depth, budget)?.into_iter().chain(out).collect(),
        several => {
            let several = several.iter().map(|it| convert(root, it, depth, budget).map(typed));
            out.insert("anyOf".into(), several.collect::<Result<Vec<_>>>()?.into());
        }
    }
    Ok(out)
}

/// Every value needs a type here; where any would do, a string does. Nothing may stand beside `anyOf`.
fn typed(mut schema: Map<String, Value>) -> Value {
    let Some(Value::Array(mut alternatives)) = schema.remove("anyOf") else {
        schema.entry("type").or_insert("string".into());
        return schema.into();
    };
    if let Some(description) = schema.get("description") {
        for alternative in alternatives.iter_mut().filter_map(Value::as_object_mut).filter(|it| it.contains_key("type"))
        {
            alternative.entry("description").or_insert_with(|| description.clone());
        }
    }
    json!({ "anyOf": alternatives })
}
