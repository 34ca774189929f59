//! Seeded schemas and mutations of them, with a real validator as the oracle.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::{Value, json};

use super::{Aspect, Renaming, Verdict, schemas};

const NAMES: [&str; 3] = ["a", "b", "c"];
const TYPES: [&str; 7] = ["string", "integer", "number", "boolean", "null", "array", "object"];

struct Dice(TestRng);

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        self.0.next_u32() as usize % limit
    }

    fn pick<T: Clone>(&mut self, from: &[T]) -> T {
        from[self.below(from.len())].clone()
    }

    fn scalar(&mut self) -> Value {
        match self.below(5) {
            0 => json!("é".repeat(self.below(4))),
            1 | 2 => json!(self.below(5) as i64 - 1),
            3 => json!(self.below(8) as f64 / 2.0 - 1.0),
            _ => self.pick(&[json!(true), json!(false), Value::Null]),
        }
    }

    fn schema(&mut self, depth: usize) -> Value {
        match self.below(12) {
            0 => return json!(self.below(3) > 0),
            1 if depth > 0 => return json!({ "$ref": "#/$defs/shared" }),
            _ => {}
        }
        let mut schema = json!({});
        (0..self.below(4)).for_each(|_| self.constrain(&mut schema, depth));
        schema
    }

    /// Sets one keyword. A reference is only ever made below a property or an item, so each cycle consumes input.
    fn constrain(&mut self, schema: &mut Value, depth: usize) {
        let (keyword, value) = match self.below(if depth == 0 { 8 } else { 15 }) {
            0 => ("type", json!(self.pick(&TYPES))),
            1 => ("type", json!([self.pick(&TYPES[..3]), self.pick(&TYPES[3..])])),
            2 => ("enum", (0..=self.below(4)).map(|_| self.scalar()).collect()),
            3 if self.below(2) == 0 => ("const", self.scalar()),
            3 | 4 => {
                let keyword = self.pick(&["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]);
                (keyword, json!(self.below(7) as f64 / 2.0 - 1.0))
            }
            5 => {
                let keywords = ["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"];
                (self.pick(&keywords), json!(self.below(3)))
            }
            6 => ("required", json!([self.pick(&NAMES)])),
            7 => ("additionalProperties", json!(self.below(2) == 0)),
            8..=10 => return schema["properties"][self.pick(&NAMES)] = self.schema(depth - 1),
            11 => ("items", self.schema(depth - 1)),
            12 => ("additionalProperties", self.schema(depth - 1)),
            _ => {
                let mut branches = [json!({}), json!({})];
                (0..3).for_each(|index| self.constrain(&mut branches[index % 2], depth - 1));
                (self.pick(&["allOf", "allOf", "anyOf", "oneOf"]), json!(branches))
            }
        };
        schema[keyword] = value;
    }

    fn document(&mut self) -> Value {
        let mut shared = json!({ "properties": { "c": { "$ref": "#/$defs/shared" } } });
        self.constrain(&mut shared, 2);
        json!({ "properties": { "a": self.schema(2), "b": self.schema(3) }, "$defs": { "shared": shared } })
    }

    fn mutate(&mut self, document: &mut Value) {
        let mut places = Vec::new();
        subschemas(document, String::new(), &mut places);
        let schema = document.pointer_mut(&self.pick(&places)).unwrap();
        let keywords: Vec<_> = schema.as_object().unwrap().keys().filter(|it| *it != "$defs").cloned().collect();
        if keywords.is_empty() || self.below(3) > 0 {
            self.constrain(schema, 2);
        } else {
            schema.as_object_mut().unwrap().shift_remove(&self.pick(&keywords));
        }
    }

    /// A value, often a valid one, whose objects hold only names that `schemas` declare in that place.
    fn instance(&mut self, schemas: Vec<&Value>, root: &Value, kind: usize, depth: usize) -> Value {
        let (mut waiting, mut parts) = (schemas, Vec::new());
        while let Some(schema) = waiting.pop() {
            waiting.extend(schema.get("$ref").map(|_| &root["$defs"]["shared"]));
            waiting.extend(schema["allOf"].as_array().into_iter().flatten());
            parts.push(schema);
        }
        let inner = |dice: &mut Self, schemas| {
            let kind = dice.below(if depth < 3 { 5 } else { 3 });
            dice.instance(schemas, root, kind, depth + 1)
        };
        match kind {
            4 => {
                let mut object = json!({});
                for name in NAMES {
                    let declared: Vec<_> = parts.iter().filter_map(|part| part["properties"].get(name)).collect();
                    if !declared.is_empty() && self.below(3) > 0 {
                        object[name] = inner(self, declared);
                    }
                }
                object
            }
            3 => (0..self.below(4)).map(|_| inner(self, parts.iter().map(|it| &it["items"]).collect())).collect(),
            _ => match parts.iter().find_map(|part| part["enum"].as_array()) {
                Some(values) => self.pick(values),
                None => self.scalar(),
            },
        }
    }
}

/// The pointers to `schema` and to each schema in it that is an object.
fn subschemas(schema: &Value, place: String, places: &mut Vec<String>) {
    let Some(keywords) = schema.as_object() else { return };
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties" | "$defs", Value::Object(inner)) => {
                inner.iter().for_each(|(name, it)| subschemas(it, format!("{place}/{keyword}/{name}"), places));
            }
            ("allOf" | "anyOf" | "oneOf", Value::Array(inner)) => {
                inner.iter().enumerate().for_each(|(at, it)| subschemas(it, format!("{place}/{keyword}/{at}"), places));
            }
            ("items" | "additionalProperties", _) => subschemas(value, format!("{place}/{keyword}"), places),
            _ => {}
        }
    }
    places.push(place);
}

#[test]
fn no_change_judged_compatible_refuses_arguments_that_were_valid() {
    const CASES: usize = 3000;
    let mut dice = Dice(TestRng::from_seed(RngAlgorithm::ChaCha, &[5; 32]));
    let (mut compatible, mut additions, mut breaking, mut witnessed, mut checked) = (0, 0, 0, 0, 0);
    for _ in 0..CASES {
        let old = dice.document();
        let mut new = old.clone();
        (0..=dice.below(2)).for_each(|_| dice.mutate(&mut new));
        let changes = schemas::compare(Aspect::Parameters, &old, &new, &Renaming::new());
        let [before, after] = [&old, &new].map(|schema| jsonschema::draft202012::new(schema).unwrap());
        let instances = (0..60).map(|_| dice.instance(vec![&old], &old, 4, 0));
        let valid: Vec<_> = instances.filter(|it| before.is_valid(it) && *it != json!({})).collect();
        let refused = valid.iter().find(|arguments| !after.is_valid(arguments));
        match changes.iter().map(|change| change.verdict).max() {
            None | Some(Verdict::Addition) => {
                assert_eq!(refused, None, "\nold: {old}\nnew: {new}\n{changes:?}");
                compatible += 1;
                additions += usize::from(!changes.is_empty());
                checked += valid.len();
            }
            Some(Verdict::Breaking) => {
                breaking += 1;
                witnessed += usize::from(refused.is_some());
            }
            Some(Verdict::Warning) => {}
        }
    }
    let counts = format!("{compatible} compatible, {additions} additions, {breaking} breaking, {witnessed} witnessed");
    assert!(compatible > CASES / 4 && additions > CASES / 10 && breaking > CASES / 4, "{counts}");
    assert!(witnessed > breaking / 3 && checked > 20 * compatible, "{counts}, {checked} valid instances");
}
