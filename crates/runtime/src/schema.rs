//! A compiled JSON Schema, which checks values and fills their defaults.

use jsonschema::{PatternOptions, Validator};
use serde_json::Value;
use skillpkg_format::{Result, error};

const MOST_FAULTS: usize = 5;
/// A longer value is not repeated in a message.
const LONGEST_SHOWN: usize = 80;
/// Stops a schema that refers to itself.
const DEEPEST: usize = 32;

/// The part of `root` that `schema` refers to.
pub fn referred<'a>(root: &'a Value, schema: &Value) -> Option<&'a Value> {
    root.pointer(schema.get("$ref")?.as_str()?.strip_prefix('#')?)
}

pub struct Schema {
    source: Value,
    validator: Validator,
}

impl Schema {
    /// Never fetches a `$ref`, and matches patterns in linear time.
    pub fn compile(source: &Value) -> Result<Self> {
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

    /// Gives each absent property its default, at any depth that `value` reaches.
    pub fn fill_defaults(&self, value: &mut Value) {
        self.fill(&self.source, value, 0);
    }

    fn referred(&self, schema: &Value) -> Option<&Value> {
        referred(&self.source, schema)
    }

    fn fill(&self, schema: &Value, value: &mut Value, depth: usize) {
        if depth > DEEPEST {
            return;
        }
        let parts = schema.get("allOf").and_then(Value::as_array).into_iter().flatten();
        for part in self.referred(schema).into_iter().chain(parts) {
            self.fill(part, value, depth + 1);
        }
        match (value, schema.get("properties"), schema.get("items")) {
            (Value::Object(object), Some(Value::Object(properties)), _) => {
                for (name, property) in properties {
                    if let Some(given) = object.get_mut(name) {
                        self.fill(property, given, depth + 1);
                    } else if let Some(default) =
                        property.get("default").or_else(|| self.referred(property)?.get("default"))
                    {
                        object.insert(name.clone(), default.clone());
                    }
                }
            }
            (Value::Array(items), _, Some(item)) => items.iter_mut().for_each(|it| self.fill(item, it, depth + 1)),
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
    fn a_fault_names_its_place_and_leaves_out_a_long_value() {
        let schema = Schema::compile(&json!({ "properties": { "id": { "type": "integer" } } })).unwrap();
        assert_eq!(schema.check(&json!({ "id": "x" })).unwrap_err(), r#"`id`: "x" is not of type "integer""#);
        assert_eq!(
            schema.check(&json!({ "id": "x".repeat(500) })).unwrap_err(),
            r#"`id`: the value is not of type "integer""#
        );
    }

    #[test]
    fn a_reference_is_never_fetched() {
        assert!(Schema::compile(&json!({ "$ref": "file:///absent/schema.json" })).is_err());
    }
}
