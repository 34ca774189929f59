//! A tool's `outputSchema`: the envelope, whose `data` on success has the outline of the skill's `returns`.
//!
//! Clients refuse a result that fails this schema, and their validators differ on formats, patterns and drafts. So the
//! outline keeps only keywords that mean the same everywhere, and accepts all that `returns` accepts.

use serde_json::{Value, json};

use crate::schema::referred;
use crate::worker::SUMMARY;

/// References are written out, which a recursive one would do without end.
const DEEPEST: usize = 12;
const MOST_NODES: usize = 500;

pub fn envelope_schema(returns: Option<&Value>) -> Value {
    let properties = json!({
        "status": { "enum": ["success", "error"] },
        "data": { "description": "The skill's result" },
        "error": { "type": ["object", "null"], "required": ["code", "message", "hint", "retryable"] },
        "result_summary": { "type": "string" },
        "meta": { "type": "object" },
    });
    let required = json!(["status", "data", "error", "result_summary", "meta"]);
    let mut schema = vec![("type", json!("object")), ("properties", properties), ("required", required)];
    if let Some(returns) = returns {
        let data = outline(returns, returns, DEEPEST, &mut { MOST_NODES });
        schema.push(("if", json!({ "properties": { "status": { "const": "success" } } })));
        schema.push(("then", json!({ "properties": { "data": data } })));
    }
    schema.into_iter().collect()
}

fn outline(root: &Value, schema: &Value, depth: usize, budget: &mut usize) -> Value {
    let (Some(depth), Some(left)) = (depth.checked_sub(1), budget.checked_sub(1)) else { return json!({}) };
    *budget = left;
    let mut inner = |part: &Value| outline(root, part, depth, budget);
    if schema.get("$ref").is_some() {
        return referred(root, schema).map_or_else(|| json!({}), inner);
    }
    let keywords = schema.as_object().into_iter().flatten().filter_map(|(key, value)| {
        Some(match (key.as_str(), value) {
            ("type" | "description" | "enum", _) => (key.as_str(), value.clone()),
            ("required", Value::Array(names)) => {
                ("required", names.iter().filter(|it| *it != SUMMARY).cloned().collect())
            }
            ("properties", Value::Object(parts)) => {
                ("properties", parts.iter().map(|(name, part)| (name, inner(part))).collect())
            }
            ("items", Value::Object(_)) if schema.get("prefixItems").is_none() => ("items", inner(value)),
            ("anyOf" | "oneOf", Value::Array(parts)) => ("anyOf", parts.iter().map(&mut inner).collect()),
            ("allOf", Value::Array(parts)) => ("allOf", parts.iter().map(&mut inner).collect()),
            _ => return None,
        })
    });
    keywords.collect()
}
