//! Arguments that a schema allows and an author may not have thought of.

use serde_json::{Map, Value, json};
use skillpkg_format::Result;
use skillpkg_runtime::{Schema, referred};

const LONG: u64 = 1000;
const MOST_CHOICES: usize = 8;
const DEEPEST: usize = 6;

/// Labelled sets of arguments, each valid and each one step away from the `usual` ones.
pub fn arguments(parameters: &Value, usual: Option<&Map<String, Value>>) -> Result<Vec<(String, Value)>> {
    let schema = Schema::compile(parameters)?;
    let resolved = referred(parameters, parameters).unwrap_or(parameters);
    let usual =
        usual.cloned().or_else(|| plain(parameters, resolved, DEEPEST).as_object().cloned()).unwrap_or_default();
    let mut fewest = usual.clone();
    fewest.retain(|name, _| is_required(resolved, name));
    let mut cases = vec![("only the required arguments".to_owned(), Value::Object(fewest))];
    for (name, property) in resolved["properties"].as_object().into_iter().flatten() {
        for (what, value) in edges(parameters, referred(parameters, property).unwrap_or(property)) {
            let mut arguments = usual.clone();
            arguments.insert(name.clone(), value);
            let arguments = Value::Object(arguments);
            if cases.iter().all(|(_, earlier)| *earlier != arguments) {
                cases.push((format!("`{name}` {what}"), arguments));
            }
        }
    }
    cases.retain(|(_, arguments)| schema.check(arguments).is_ok());
    Ok(cases)
}

fn is_required(schema: &Value, name: &str) -> bool {
    schema["required"].as_array().is_some_and(|required| required.iter().any(|it| it == name))
}

fn types(schema: &Value) -> impl Iterator<Item = &str> {
    schema["type"].as_array().into_iter().flatten().chain([&schema["type"]]).filter_map(Value::as_str)
}

fn length(schema: &Value, keyword: &str, otherwise: u64) -> usize {
    schema[keyword].as_u64().unwrap_or(otherwise).min(LONG) as usize
}

fn edges(root: &Value, schema: &Value) -> Vec<(String, Value)> {
    let stated = |value: &Value| (format!("= {value}"), value.clone());
    if let Some(choices) = schema["enum"].as_array() {
        return choices.iter().take(MOST_CHOICES).map(stated).collect();
    }
    let of_type = |kind| match kind {
        "string" => vec![
            ("at its shortest".into(), "a".repeat(length(schema, "minLength", 0)).into()),
            ("at length".into(), "a".repeat(length(schema, "maxLength", LONG)).into()),
            ("in other scripts".into(), "合同 «é» \"👩‍🌾\"\n".into()),
        ],
        "integer" | "number" => {
            let bounds = ["minimum", "maximum"].into_iter().filter_map(|key| schema.get(key).cloned());
            bounds.chain([json!(0), json!(-1), json!(0.5)]).map(|value| stated(&value)).collect()
        }
        "boolean" => vec![stated(&true.into()), stated(&false.into())],
        "null" => vec![stated(&Value::Null)],
        _ => vec![("at its smallest".into(), smallest(root, schema, kind, DEEPEST))],
    };
    types(schema).flat_map(of_type).collect()
}

/// An unremarkable value, from the schema's own if it gives one.
fn plain(root: &Value, schema: &Value, depth: usize) -> Value {
    let target = referred(root, schema).unwrap_or(schema);
    let given = |schema: &Value| {
        [&schema["examples"][0], &schema["default"], &schema["const"], &schema["enum"][0]]
            .into_iter()
            .find(|it| !it.is_null())
            .cloned()
    };
    let kind = types(target).next().unwrap_or(if target.get("properties").is_some() { "object" } else { "string" });
    given(schema).or_else(|| given(target)).unwrap_or_else(|| smallest(root, target, kind, depth))
}

fn smallest(root: &Value, schema: &Value, kind: &str, depth: usize) -> Value {
    let Some(depth) = depth.checked_sub(1) else { return Value::Null };
    match kind {
        "object" => {
            let required =
                schema["properties"].as_object().into_iter().flatten().filter(|(name, _)| is_required(schema, name));
            required.map(|(name, property)| (name.clone(), plain(root, property, depth))).collect::<Map<_, _>>().into()
        }
        "array" => vec![plain(root, &schema["items"], depth); length(schema, "minItems", 0).min(MOST_CHOICES)].into(),
        "string" => "a".repeat(length(schema, "minLength", 1).max(1)).into(),
        "integer" | "number" => schema.get("minimum").or(schema.get("maximum")).cloned().unwrap_or(1.into()),
        "boolean" => false.into(),
        _ => Value::Null,
    }
}
