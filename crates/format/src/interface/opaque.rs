//! Constraints that are not judged: all that is known of them is whether they changed.

use std::collections::{BTreeMap, HashSet};
use std::ptr;

use serde_json::Value;

use super::shape::{Class, Document, Keywords, Shape, canonical};

const ANNOTATIONS: &str =
    "title description examples example deprecated readOnly writeOnly $comment $schema $id $anchor $defs definitions";

fn keywords(class: Class) -> impl Iterator<Item = &'static str> {
    let own = match class {
        Class::String => "pattern format",
        Class::Number => "multipleOf format",
        Class::Array => "uniqueItems contains minContains maxContains prefixItems additionalItems unevaluatedItems",
        Class::Object => {
            "patternProperties propertyNames dependentRequired dependentSchemas dependencies unevaluatedProperties"
        }
        Class::Boolean | Class::Null => "",
    };
    own.split_whitespace().chain(["default", "not", "if", "then", "else", "$dynamicRef", "$recursiveRef"])
}

/// Whether a schema without `keyword` allows all that it allowed with it.
pub(super) fn only_restricts(keyword: &str) -> bool {
    matches!(
        keyword,
        "pattern" | "format" | "multipleOf" | "uniqueItems" | "propertyNames" | "dependentRequired" | "not"
    )
}

/// The unjudged constraints of `shape`, by keyword.
pub(super) fn of<'a>(shape: &Shape<'a>) -> BTreeMap<&'static str, Vec<&'a Value>> {
    let stated = keywords(shape.class).flat_map(|keyword| shape.stated(keyword).map(move |value| (keyword, value)));
    let tuples =
        shape.stated("items").filter(|it| it.is_array() && shape.class == Class::Array).map(|it| ("items", it));
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for (keyword, value) in stated.chain(tuples).chain(shape.undecided.iter().copied()) {
        if keyword != "uniqueItems" || *value != false {
            found.entry(keyword).or_default().push(value);
        }
    }
    found
}

/// Whether `keyword` says the same in both documents, annotations aside and references followed.
pub(super) fn same<'a>(documents: &[Document<'a>; 2], keyword: &'a str, old: &'a Value, new: &'a Value) -> bool {
    let constraints = |keywords: &'a Keywords| {
        let counts = |key: &str| !key.starts_with("x-") && !ANNOTATIONS.split(' ').any(|it| it == key);
        keywords.iter().map(|(key, value)| (key.as_str(), value)).filter(|it| counts(it.0)).collect::<BTreeMap<_, _>>()
    };
    let (mut waiting, mut seen) = (vec![(keyword, old, new)], HashSet::new());
    while let Some((keyword, old, new)) = waiting.pop().filter(|_| documents[0].spend(1)) {
        if !seen.insert((ptr::from_ref(old), ptr::from_ref(new))) {
            continue;
        }
        let targets = || documents[0].resolve(old).zip(documents[1].resolve(new));
        match (keyword, old, new) {
            ("$ref", ..) if targets().is_some() => waiting.extend(targets().map(|(old, new)| ("", old, new))),
            ("const" | "default" | "enum", ..) if canonical(old) != canonical(new) => return false,
            (
                "properties" | "patternProperties" | "dependentSchemas" | "dependentRequired" | "dependencies",
                Value::Object(old),
                Value::Object(new),
            ) => {
                if old.len() != new.len() || old.keys().any(|name| !new.contains_key(name)) {
                    return false;
                }
                waiting.extend(old.iter().map(|(name, schema)| ("", schema, &new[name])));
            }
            ("const" | "default" | "enum", ..) => {}
            (_, Value::Object(old), Value::Object(new)) => {
                let (old, new) = (constraints(old), constraints(new));
                if !old.keys().eq(new.keys()) {
                    return false;
                }
                waiting.extend(old.into_iter().map(|(keyword, value)| (keyword, value, new[keyword])));
            }
            (_, Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
                waiting.extend(old.iter().zip(new).map(|(old, new)| ("", old, new)));
            }
            _ if canonical(old) != canonical(new) => return false,
            _ => {}
        }
    }
    true
}
