//! Comparing two interfaces, for a new release of a skill and for a replacement alike.
//!
//! - Parameters may only widen, and results only narrow. A new optional parameter or result field is compatible, even
//!   where the old schema let any name through; one that is no longer declared is removed, even where the new one does.
//! - `type`, `required`, `properties`, `additionalProperties`, `items`, `enum`, `const` and bounds are judged, through
//!   local `$ref`s and `allOf`. So is an `anyOf` or `oneOf` whose branches differ in type or list plain values.
//! - Any other changed constraint, and a changed `default`, is a warning. Annotations and unknown keywords are ignored.
//! - A definition that several places share is reported once, at the shallowest.
//! - The work is bounded: schemas past the limit get a warning.

mod bounds;
mod fit;
#[cfg(test)]
mod generated;
mod opaque;
mod schemas;
mod shape;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

pub use self::fit::{misfits, parameter_names};
use crate::skill::{Interface, Manifest};

/// Old argument names to new ones.
pub type Renaming = BTreeMap<String, String>;

const DEPENDS_ON: &str = "depends_on";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Change {
    pub aspect: Aspect,
    /// In a schema, a path such as `filter.tags[]`, where `*` is any undeclared name and the whole is empty.
    /// Otherwise the manifest's key.
    pub place: String,
    /// A sentence that names the place.
    pub what: String,
    pub verdict: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Aspect {
    Kind,
    Parameters,
    Returns,
    Needs,
}

/// Mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// A change that no caller is hurt by.
    Addition,
    /// A changed constraint that cannot be judged.
    Warning,
    Breaking,
}

/// What changes for the callers of `old` when `new` takes their calls, with arguments renamed by `map`.
pub fn compare(old: (&Manifest, &Interface), new: (&Manifest, &Interface), map: &Renaming) -> Vec<Change> {
    let mut changes = Vec::new();
    if old.0.kind == new.0.kind {
        let [before, after] = [old, new].map(|it| it.1.parameters.as_ref().unwrap_or(&Value::Bool(true)));
        changes.extend(schemas::compare(Aspect::Parameters, before, after, map));
        changes.extend(returns(old.1.returns.as_ref(), new.1.returns.as_ref()));
    } else {
        let what = format!("the kind changes from `{}` to `{}`", old.0.kind, new.0.kind);
        changes.push(Change { aspect: Aspect::Kind, place: "kind".into(), what, verdict: Verdict::Breaking });
    }
    changes.extend(needs(old.0, new.0));
    changes
}

fn returns(old: Option<&Value>, new: Option<&Value>) -> Vec<Change> {
    let (what, verdict) = match (old, new) {
        (Some(old), Some(new)) => return schemas::compare(Aspect::Returns, old, new, &Renaming::new()),
        (None, None) => return Vec::new(),
        (Some(_), None) => ("the result is no longer declared", Verdict::Breaking),
        (None, Some(_)) => ("the result is now declared", Verdict::Addition),
    };
    vec![Change { aspect: Aspect::Returns, place: String::new(), what: what.into(), verdict }]
}

fn needs(old: &Manifest, new: &Manifest) -> Vec<Change> {
    let need = |place: &str, what, verdict| Change { aspect: Aspect::Needs, place: place.into(), what, verdict };
    let mut changes = Vec::new();
    if new.level > old.level {
        changes.push(need(
            "level",
            format!("the level rises from `{}` to `{}`", old.level, new.level),
            Verdict::Breaking,
        ));
    }
    for permission in new.permissions.difference(&old.permissions) {
        changes.push(need("permissions", format!("the permission `{permission}` is now needed"), Verdict::Breaking));
    }
    for secret in new.env_keys.iter().filter(|it| !old.env_keys.contains(it)) {
        changes.push(need("env_keys", format!("the secret `{secret}` is now needed"), Verdict::Breaking));
    }
    for skill in new.depends_on.iter().filter(|it| !old.depends_on.contains(it)) {
        changes.push(need(DEPENDS_ON, format!("`{skill}` must now be called first"), Verdict::Breaking));
    }
    changes
}
