//! What a schema allows of one class of JSON value, with `$ref`s, `allOf` and decidable unions folded in.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

use super::bounds::Bounds;

/// How much of one schema a comparison may read, counting each visit.
const MAX_WORK: usize = 500_000;
const MAX_NESTED_UNIONS: usize = 16;

pub(super) type Keywords = Map<String, Value>;
/// By their canonical text.
pub(super) type Values<'a> = BTreeMap<String, &'a Value>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Class {
    String,
    Number,
    Boolean,
    Array,
    Object,
    Null,
}

impl Class {
    pub const ALL: [Self; 6] = [Self::String, Self::Number, Self::Boolean, Self::Array, Self::Object, Self::Null];

    fn of(value: &Value) -> Self {
        match value {
            Value::String(_) => Self::String,
            Value::Number(_) => Self::Number,
            Value::Bool(_) => Self::Boolean,
            Value::Array(_) => Self::Array,
            Value::Object(_) => Self::Object,
            Value::Null => Self::Null,
        }
    }

    fn name(self) -> &'static str {
        ["string", "number", "boolean", "array", "object", "null"][self as usize]
    }
}

/// A self-contained schema, and the work that may still be spent on it.
pub(super) struct Document<'a> {
    root: &'a Value,
    /// Up to draft 7, keywords beside a `$ref` do not count.
    ref_stands_alone: bool,
    work_left: Cell<usize>,
}

pub(super) struct Shape<'a> {
    pub class: Class,
    /// Schemas that all apply.
    pub parts: Vec<&'a Keywords>,
    /// Unions and references that could not be folded in.
    pub undecided: Vec<(&'static str, &'a Value)>,
    /// Whether a number must be whole.
    pub whole: bool,
    /// The only values allowed, if they are listed.
    pub values: Option<Values<'a>>,
    pub bounds: Bounds,
}

impl<'a> Document<'a> {
    pub fn new(root: &'a Value) -> Self {
        let ref_stands_alone = root["$schema"].as_str().is_some_and(|dialect| dialect.contains("/draft-0"));
        Self { root, ref_stands_alone, work_left: MAX_WORK.into() }
    }

    /// False once the work has run out; nothing found since then counts.
    pub fn spend(&self, work: usize) -> bool {
        self.work_left.set(self.work_left.get().saturating_sub(work));
        self.work_left.get() > 0
    }

    pub fn resolve(&self, reference: &Value) -> Option<&'a Value> {
        let fragment = percent_decode_str(reference.as_str()?.strip_prefix('#')?).decode_utf8_lossy();
        self.root.pointer(&fragment).or_else(|| self.anchored(self.root, &fragment))
    }

    fn anchored(&self, schema: &'a Value, anchor: &str) -> Option<&'a Value> {
        match schema {
            _ if !self.spend(1) => None,
            Value::Object(_) if schema["$anchor"] == anchor => Some(schema),
            Value::Object(keywords) => keywords.values().find_map(|inner| self.anchored(inner, anchor)),
            Value::Array(schemas) => schemas.iter().find_map(|inner| self.anchored(inner, anchor)),
            _ => None,
        }
    }

    /// What all of `schemas` allow of `class`, or `None` if that is nothing.
    pub fn shape(&self, schemas: &[&'a Value], class: Class) -> Option<Shape<'a>> {
        self.fold(schemas, class, 0)
    }

    fn fold(&self, schemas: &[&'a Value], class: Class, depth: usize) -> Option<Shape<'a>> {
        let (mut waiting, mut seen) = (schemas.to_vec(), HashSet::new());
        let (mut parts, mut undecided, mut lists, mut whole) = (Vec::new(), Vec::new(), Vec::new(), false);
        while let Some(schema) = waiting.pop() {
            if *schema == false || !self.spend(1) {
                return None;
            }
            let Some(keywords) = schema.as_object().filter(|_| seen.insert(std::ptr::from_ref(schema))) else {
                continue;
            };
            if let Some(reference) = keywords.get("$ref") {
                match self.resolve(reference) {
                    Some(target) => waiting.push(target),
                    None => undecided.push(("$ref", reference)),
                }
                if self.ref_stands_alone {
                    continue;
                }
            }
            if let Some(stated) = keywords.get("type") {
                let names = |name: &str| stated == name || list(stated).iter().any(|it| it == name);
                match names(class.name()) {
                    true => {}
                    false if class == Class::Number && names("integer") => whole = true,
                    false => return None,
                }
            }
            parts.push(keywords);
            waiting.extend(list(&schema["allOf"]));
            lists.extend(schema["enum"].as_array().map(|values| self.values(values, class)));
            lists.extend(keywords.get("const").map(|value| self.values(std::slice::from_ref(value), class)));
            for (keyword, union) in ["anyOf", "oneOf"].into_iter().filter_map(|it| Some((it, keywords.get(it)?))) {
                if depth == MAX_NESTED_UNIONS {
                    self.spend(MAX_WORK);
                    return None;
                }
                let open = |branch| Some((branch, self.fold(&[branch], class, depth + 1)?));
                let branches: Vec<_> = list(union).iter().filter_map(open).collect();
                match (&branches[..], listed_by(&branches, keyword)) {
                    ([], _) => return None,
                    ([(only, _)], _) => waiting.push(only),
                    (_, Some(values)) => lists.push(values),
                    (_, None) => undecided.push((keyword, union)),
                }
            }
        }
        static FEW: [Value; 3] = [Value::Null, Value::Bool(false), Value::Bool(true)];
        lists.extend(matches!(class, Class::Null | Class::Boolean).then(|| self.values(&FEW, class)));
        let bounds = Bounds::of(&parts, class, whole);
        let mut shape = Shape { class, parts, undecided, whole, values: None, bounds };
        for mut values in lists {
            values.retain(|text, value| shape.admits(text, value));
            shape.values = Some(values);
        }
        if let Some(values) = &shape.values {
            shape.whole = class == Class::Number && values.values().all(|value| is_whole(value));
        }
        shape.values.as_ref().is_none_or(|values| !values.is_empty()).then_some(shape)
    }

    fn values(&self, values: &'a [Value], class: Class) -> Values<'a> {
        self.spend(values.len());
        values.iter().filter(|value| Class::of(value) == class).map(|value| (canonical(value), value)).collect()
    }
}

/// The values of a union whose branches do nothing but list some.
fn listed_by<'a>(branches: &[(&Value, Shape<'a>)], keyword: &str) -> Option<Values<'a>> {
    let mut all = Values::new();
    for (_, shape) in branches {
        let is_plain = !matches!(shape.class, Class::Array | Class::Object) && super::opaque::of(shape).is_empty();
        for (text, value) in shape.values.as_ref().filter(|_| is_plain)? {
            if all.insert(text.clone(), value).is_some() && keyword == "oneOf" {
                return None;
            }
        }
    }
    Some(all)
}

impl<'a> Shape<'a> {
    pub fn type_name(&self) -> &'static str {
        if self.whole { "integer" } else { self.class.name() }
    }

    /// Whether `value`, of this class and with the canonical `text`, is allowed. What it holds is not looked at.
    pub fn admits(&self, text: &str, value: &Value) -> bool {
        (!self.whole || is_whole(value))
            && self.bounds.admit(value)
            && self.values.as_ref().is_none_or(|values| values.contains_key(text))
    }

    pub fn stated(&self, keyword: &str) -> impl Iterator<Item = &'a Value> {
        self.parts.iter().filter_map(move |&part| part.get(keyword))
    }

    pub fn declared(&self) -> BTreeSet<&'a str> {
        self.stated("properties").filter_map(Value::as_object).flat_map(Map::keys).map(String::as_str).collect()
    }

    pub fn required(&self) -> BTreeSet<&'a str> {
        self.stated("required").flat_map(list).filter_map(Value::as_str).collect()
    }

    /// The schemas that apply to the property `name`.
    pub fn property(&self, name: &str) -> Vec<&'a Value> {
        let schema = |&part: &&'a Keywords| {
            part.get("properties").and_then(|declared| declared.get(name)).or(part.get("additionalProperties"))
        };
        self.parts.iter().filter_map(schema).collect()
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn is_whole(value: &Value) -> bool {
    value.as_f64().is_some_and(|number| number.fract() == 0.0)
}

/// JSON in which equal values read the same: `1.0` is `1`, and keys are sorted.
pub(super) fn canonical(value: &Value) -> String {
    match value {
        Value::Number(number) if number.is_f64() => (number.as_f64().unwrap_or_default() + 0.0).to_string(),
        Value::Array(items) => format!("[{}]", items.iter().map(canonical).collect::<Vec<_>>().join(",")),
        Value::Object(fields) => {
            let fields: BTreeSet<_> = fields.iter().map(|(key, it)| format!("{key:?}:{}", canonical(it))).collect();
            format!("{{{}}}", Vec::from_iter(fields).join(","))
        }
        other => other.to_string(),
    }
}
