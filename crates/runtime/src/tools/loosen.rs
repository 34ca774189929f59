//! Rewrites of a parameter schema that accept all that it accepts, in the shapes that clients and vendors demand.

use serde_json::{Map, Value, json};
use skillpkg_format::{Result, bail};

use crate::schema::referred;

const DEEPEST: usize = 16;
const REFUSED_AT_ROOT: [&str; 10] = ["$ref", "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "enum", "const"];

/// An object schema with `properties`, in which the root's references and alternatives are merged.
pub fn object_root(parameters: Option<&Value>) -> Result<Value> {
    let mut root = parameters.and_then(Value::as_object).cloned().unwrap_or_default();
    if let Some(kind) = root.get("type").filter(|kind| !allows(kind, "object")) {
        bail!(Invalid, "`parameters` has the type {kind}, but arguments are always an object");
    }
    let (mut properties, mut required) = (Map::new(), Vec::new());
    if let Some(parameters) = parameters {
        merge(parameters, parameters, true, DEEPEST, &mut properties, &mut required);
    }
    root.retain(|key, _| !REFUSED_AT_ROOT.contains(&key.as_str()) && key != "required");
    root.insert("type".into(), "object".into());
    root.insert("properties".into(), properties.into());
    if !required.is_empty() {
        root.insert("required".into(), required.into());
    }
    let merged = Value::from(root);
    let mut root = merged.clone();
    visit(&mut root, &mut |schema| {
        // It would oblige the server to compare headers with arguments, and clients drop a tool that misuses it.
        schema.shift_remove("x-mcp-header");
        // What it pointed to may have gone with the root's alternatives.
        let pointer = schema.get("$ref").filter(|it| it.as_str().is_some_and(|it| it.starts_with("#/")));
        if pointer.is_some_and(|it| referred(&merged, &json!({ "$ref": it })).is_none()) {
            schema.shift_remove("$ref");
        }
    });
    Ok(root)
}

/// Gathers the properties of `part`, which holds for every call if it is `certain`.
fn merge(
    root: &Value,
    part: &Value,
    certain: bool,
    depth: usize,
    properties: &mut Map<String, Value>,
    required: &mut Vec<Value>,
) {
    let list = |key: &str| part.get(key).and_then(Value::as_array).into_iter().flatten();
    for (name, schema) in part.get("properties").and_then(Value::as_object).into_iter().flatten() {
        // Some MCP clients refuse `true` and `false` here.
        let schema = if schema.is_object() { schema.clone() } else { json!({}) };
        match properties.get_mut(name) {
            None => drop(properties.insert(name.clone(), schema)),
            Some(known) if !certain && *known != schema => *known = json!({ "anyOf": [known.take(), schema] }),
            Some(_) => {}
        }
    }
    for name in list("required").filter(|name| certain && name.is_string()) {
        required.extend((!required.contains(name)).then(|| name.clone()));
    }
    let Some(depth) = depth.checked_sub(1) else { return };
    // A part that is met twice adds nothing, and a cycle of them must not multiply.
    let depth = if part.get("$ref").is_some() { depth / 2 } else { depth };
    for part in referred(root, part).into_iter().chain(list("allOf")) {
        merge(root, part, certain, depth, properties, required);
    }
    for part in list("anyOf").chain(list("oneOf")).chain(["then", "else"].iter().filter_map(|key| part.get(key))) {
        merge(root, part, false, depth, properties, required);
    }
}

/// Draft 2020-12, in which every array has `items`.
pub fn for_vendors(schema: &Value) -> Result<Value> {
    let mut schema = schema.clone();
    if let Some(root) = schema.as_object_mut() {
        root.retain(|key, _| key != "$schema");
    }
    visit(&mut schema, &mut |schema| {
        if schema.get("type").is_some_and(|kinds| allows(kinds, "array"))
            && !schema.get("items").is_some_and(Value::is_object)
        {
            schema.insert("items".into(), json!({}));
        }
    });
    if let Err(fault) = jsonschema::draft202012::meta::validate(&schema) {
        bail!(Invalid, "its parameters are not draft 2020-12 at `{}`", fault.instance_path());
    }
    Ok(schema)
}

/// Whether the value of a `type` keyword allows `kind`.
fn allows(kinds: &Value, kind: &str) -> bool {
    kinds == kind || kinds.as_array().is_some_and(|kinds| kinds.iter().any(|it| it == kind))
}

/// Applies `change` to `schema` and each schema in it.
pub fn visit(schema: &mut Value, change: &mut impl FnMut(&mut Map<String, Value>)) {
    let Some(schema) = schema.as_object_mut() else { return };
    change(schema);
    for (key, value) in schema {
        match (key.as_str(), value) {
            ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(schemas)) => {
                schemas.values_mut().for_each(|it| visit(it, change))
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(schemas)) => {
                schemas.iter_mut().for_each(|it| visit(it, change))
            }
            ("items" | "additionalProperties", schema) => visit(schema, change),
            _ => {}
        }
    }
}
