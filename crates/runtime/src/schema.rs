//! A compiled JSON Schema, which checks values and fills their defaults.

use std::collections::{HashMap, HashSet};

use jsonschema::{PatternOptions, Validator};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use skillpkg_format::{Result, error};

const MOST_FAULTS: usize = 5;
/// A longer value is not repeated in a message.
const LONGEST_SHOWN: usize = 80;
/// Limits on the subschemas that apply to one and the same value. Values are checked outside any worker, where no
/// timeout helps, and forty references that each name the next one twice would take hours.
const MOST_APPLIED: usize = 100_000;
const LONGEST_CHAIN: usize = 100;

/// The part of `root` that `schema` refers to.
pub fn referred<'a>(root: &'a Value, schema: &Value) -> Option<&'a Value> {
    root.pointer(&percent_decode_str(schema.get("$ref")?.as_str()?.strip_prefix('#')?).decode_utf8().ok()?)
}

/// How many subschemas `schema` applies to the value that it checks, if that is within the limits.
fn applied(root: &Value, schema: &Value, chain: usize, known: &mut HashMap<*const Value, usize>) -> Option<usize> {
    if let Some(count) = known.get(&std::ptr::from_ref(schema)) {
        return Some(*count);
    }
    let lists = ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|key| schema.get(key)?.as_array()).flatten();
    let singles = ["not", "if", "then", "else"].into_iter().filter_map(|key| schema.get(key));
    let dependent = schema.get("dependentSchemas").and_then(Value::as_object).into_iter().flat_map(|it| it.values());
    let mut count = 1;
    for part in lists.chain(singles).chain(dependent).chain(referred(root, schema)) {
        count += applied(root, part, chain.checked_sub(1)?, known)?;
    }
    known.insert(schema, count);
    (count <= MOST_APPLIED).then_some(count)
}

fn is_bounded(root: &Value) -> bool {
    let (mut pending, mut known) = (vec![root], HashMap::new());
    while let Some(value) = pending.pop() {
        match value {
            Value::Object(_) if applied(root, value, LONGEST_CHAIN, &mut known).is_none() => return false,
            Value::Object(fields) => pending.extend(fields.values()),
            Value::Array(items) => pending.extend(items),
            _ => {}
        }
    }
    true
}

/// Past 53 bits a float may have been rounded already.
fn whole_float(value: &Value) -> Option<i64> {
    value.as_f64().filter(|it| value.is_f64() && it.fract() == 0.0 && it.abs() < 2_f64.powi(53)).map(|it| it as i64)
}

fn listed<'a>(schema: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    schema[key].as_array().into_iter().flatten()
}

fn names_type(schema: &Value, kind: &str) -> bool {
    listed(schema, "type").chain([&schema["type"]]).any(|it| it == kind)
}

/// A schema, and whether it is sure to apply to a value: one of several alternatives may not.
type Applied<'a> = (&'a Value, bool);

pub struct Schema {
    source: Value,
    validator: Validator,
}

impl Schema {
    /// Never fetches a `$ref`, and matches patterns in linear time.
    pub fn compile(source: &Value) -> Result<Self> {
        if !is_bounded(source) {
            return Err(error!(
                Invalid,
                "the schema's references go in a circle, or multiply past {MOST_APPLIED} checks of a value"
            ));
        }
        let validator = jsonschema::options().offline().with_pattern_options(PatternOptions::regex()).build(source);
        let validator = validator
            .map_err(|fault| error!(Invalid, "the schema is not valid at `{}`: {fault}", fault.instance_path()))?;
        Ok(Self { source: source.clone(), validator })
    }

    /// What is wrong with `value`, each fault with its place.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        if self.validator.is_valid(value) {
            return Ok(());
        }
        let faults = self.validator.iter_errors(value).take(MOST_FAULTS).map(|fault| {
            let is_long = fault.instance().to_string().len() > LONGEST_SHOWN;
            let text = if is_long { fault.masked_with("the value").to_string() } else { fault.to_string() };
            match fault.instance_path().as_str().strip_prefix('/') {
                Some(place) => format!("`{place}`: {text}"),
                None => text,
            }
        });
        Err(faults.collect::<Vec<_>>().join("; "))
    }

    /// Gives each absent property its default, at any depth that `value` reaches. An integer that is written `3.0`
    /// passes the check, and becomes `3`: to Python it would be a float.
    pub fn fill_defaults(&self, value: &mut Value) {
        self.fill(vec![(&self.source, true)], value);
    }

    fn referred(&self, schema: &Value) -> Option<&Value> {
        referred(&self.source, schema)
    }

    /// Whether the `type` of `schema` allows `value`, which is an object, a list or a whole number.
    fn may_take(&self, schema: &Value, value: &Value) -> bool {
        let kinds: &[&str] = match value {
            Value::Object(_) => &["object"],
            Value::Array(_) => &["array"],
            _ => &["integer", "number"],
        };
        (schema.get("type").is_none() || kinds.iter().any(|kind| names_type(schema, kind)))
            && self.referred(schema).is_none_or(|it| self.may_take(it, value))
    }

    /// Applies each schema once, however many references lead to it.
    fn fill<'a>(&'a self, mut schemas: Vec<Applied<'a>>, value: &mut Value) {
        let may_change = |value: &Value| value.is_object() || value.is_array() || whole_float(value).is_some();
        if schemas.is_empty() || !may_change(value) {
            return;
        }
        let (mut seen, mut next) = (HashSet::new(), 0);
        let mut is_new = |&(schema, is_sure): &Applied| seen.insert((std::ptr::from_ref(schema), is_sure));
        schemas.retain(&mut is_new);
        while let Some(&(schema, is_sure)) = schemas.get(next) {
            let parts = self.referred(schema).into_iter().chain(listed(schema, "allOf"));
            schemas.extend(parts.map(|it| (it, is_sure)).filter(&mut is_new));
            for key in ["anyOf", "oneOf"] {
                let fitting = Vec::from_iter(listed(schema, key).filter(|it| self.may_take(it, value)));
                schemas.extend(fitting.iter().map(|it| (*it, is_sure && fitting.len() == 1)).filter(&mut is_new));
            }
            next += 1;
        }
        let within = |part: &dyn Fn(&'a Value) -> Option<&'a Value>| {
            schemas.iter().filter_map(|&(schema, is_sure)| Some((part(schema)?, is_sure))).collect()
        };
        match value {
            Value::Object(object) => {
                for (name, given) in object.iter_mut().filter(|(_, it)| may_change(it)) {
                    let other =
                        |it: &'a Value| it.get("additionalProperties").filter(|_| it["patternProperties"].is_null());
                    self.fill(within(&|it| it["properties"].get(name).or_else(|| other(it))), given);
                }
                let sure = schemas.iter().filter(|(_, is_sure)| *is_sure);
                for (name, property) in sure.filter_map(|(schema, _)| schema["properties"].as_object()).flatten() {
                    if !object.contains_key(name)
                        && let Some(default) =
                            property.get("default").or_else(|| self.referred(property)?.get("default"))
                    {
                        object.insert(name.clone(), default.clone());
                    }
                }
            }
            Value::Array(items) => {
                for (at, item) in items.iter_mut().enumerate().filter(|(_, it)| may_change(it)) {
                    // Before draft 2020-12, a tuple is a list under `items`.
                    self.fill(
                        within(&|it| it["prefixItems"].get(at).or(it["items"].get(at)).or(it.get("items"))),
                        item,
                    );
                }
            }
            _ if let Some(integer) = whole_float(value)
                && schemas.iter().any(|(schema, _)| names_type(schema, "integer")) =>
            {
                *value = integer.into()
            }
            _ => {}
        }
    }

    /// The parameters' names in a sentence, for a hint.
    pub(crate) fn describe_parameters(&self) -> Option<String> {
        let schema = self.referred(&self.source).unwrap_or(&self.source);
        let required = schema.get("required").and_then(Value::as_array);
        let describe = |name: &String| match required.is_some_and(|required| required.iter().any(|it| it == name)) {
            true => format!("`{name}` (required)"),
            false => format!("`{name}`"),
        };
        let names: Vec<_> = schema.get("properties")?.as_object()?.keys().map(describe).collect();
        (!names.is_empty()).then(|| format!("correct the arguments and call again; it takes {}", names.join(", ")))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn defaults_fill_gaps_through_references_and_lists_and_replace_nothing() {
        let schema = json!({
            "$defs": { "unit": { "default": "kg" }, "item": { "properties": { "unit": { "$ref": "#/$defs/unit" } } } },
            "properties": { "limit": { "default": 5 }, "flag": { "default": true }, "items": { "items": { "$ref": "#/$defs/item" } } },
        });
        let mut value = json!({ "flag": false, "items": [{}, { "unit": "g" }] });
        Schema::compile(&schema).unwrap().fill_defaults(&mut value);
        assert_eq!(value, json!({ "flag": false, "items": [{ "unit": "kg" }, { "unit": "g" }], "limit": 5 }));
    }

    #[test]
    fn a_whole_float_becomes_an_integer_only_where_one_is_asked_for() {
        let schema = json!({ "properties": {
            "a": { "type": "integer" },
            "b": { "items": { "anyOf": [{ "type": ["integer", "null"] }, { "type": "number" }] } },
            "c": { "type": "number" },
        } });
        let mut value = json!({ "a": 3.0, "b": [-2.0, 2.5, 1e30], "c": 3.0, "d": 3.0 });
        Schema::compile(&schema).unwrap().fill_defaults(&mut value);
        assert_eq!(value, json!({ "a": 3, "b": [-2, 2.5, 1e30], "c": 3.0, "d": 3.0 }));
    }

    #[test]
    fn alternatives_maps_and_tuples_are_entered_and_only_a_sure_alternative_gives_defaults() {
        let (page, integer) = (json!({ "$ref": "#/$defs/Page" }), json!({ "type": "integer" }));
        let schema = json!({
            "$defs": { "Page": { "type": "object", "properties": { "n": integer, "size": { "default": 10 } } } },
            "properties": {
                "optional": { "anyOf": [page, { "type": "null" }] },
                "list": { "anyOf": [{ "type": "array", "items": page }, { "type": "null" }] },
                "either": { "oneOf": [page, { "type": "object", "required": ["id"] }] },
                "map": { "properties": { "own": { "type": "number" } }, "additionalProperties": integer },
                "tuple": { "prefixItems": [{ "type": "number" }, integer] },
            },
        });
        let mut value = json!({
            "optional": { "n": 3.0 }, "list": [{ "n": 3.0 }], "either": { "n": 3.0 },
            "map": { "own": 3.0, "other": 3.0 }, "tuple": [3.0, 3.0],
        });
        Schema::compile(&schema).unwrap().fill_defaults(&mut value);
        let filled = json!({
            "optional": { "n": 3, "size": 10 }, "list": [{ "n": 3, "size": 10 }], "either": { "n": 3 },
            "map": { "own": 3.0, "other": 3 }, "tuple": [3.0, 3],
        });
        assert_eq!(value, filled);
    }

    #[test]
    fn a_fault_names_its_place_and_leaves_out_a_long_value() {
        let schema = Schema::compile(&json!({ "properties": { "id": { "type": "integer" } } })).unwrap();
        assert_eq!(schema.check(&json!({ "id": "x" })).unwrap_err(), r#"`id`: "x" is not of type "integer""#);
        assert_eq!(
            schema.check(&json!({ "id": "x".repeat(500) })).unwrap_err(),
            r#"`id`: the value is not of type "integer""#
        );
    }

    #[test]
    fn references_that_circle_or_multiply_are_refused_and_a_tree_is_not() {
        let twice = |to: String| json!({ "allOf": [{ "$ref": to }, { "$ref": to }] });
        let links = (0..40).map(|n| (format!("d{n}"), twice(format!("#/$defs/d{}", n + 1))));
        let chain: Value = links.chain([("d40".into(), json!({}))]).collect();
        for schema in [twice("#".into()), json!({ "$defs": chain, "items": { "$ref": "#/$defs/d0" } })] {
            assert!(Schema::compile(&schema).err().unwrap().message.contains("go in a circle, or multiply"));
        }
        let tree = Schema::compile(&json!({ "properties": { "child": twice("#".into()), "n": { "default": 1 } } }));
        let mut value = (0..60).fold(json!({}), |child, _| json!({ "child": child }));
        tree.unwrap().fill_defaults(&mut value);
        assert_eq!(value.to_string().matches(r#""n":1"#).count(), 61);
    }

    #[test]
    fn a_reference_is_never_fetched() {
        assert!(Schema::compile(&json!({ "$ref": "file:///absent/schema.json" })).is_err());
    }
}
