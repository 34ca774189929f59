//! Whether one skill can take the calls of another.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::shape::{Class, Document};
use super::{Aspect, Change, DEPENDS_ON, Renaming, Verdict, compare};
use crate::skill::{Interface, Manifest};
use crate::{Error, Result, error};

/// Each way in which `new`, with arguments renamed by `map`, would break the callers of `old`. A faulty map is an error.
///
/// A level, permission or secret is no misfit: grants never follow a route, so each project gives them anew.
pub fn misfits(old: (&Manifest, &Interface), new: (&Manifest, &Interface), map: &Renaming) -> Result<Vec<Error>> {
    let (before, after) = (parameter_names(old.1), parameter_names(new.1));
    check_map(&before, &after, map)?;
    let likely = likely_map(&before, &after, map);
    let breaks =
        |it: &Change| it.verdict == Verdict::Breaking && (it.aspect != Aspect::Needs || it.place == DEPENDS_ON);
    let misfit = |change: Change| {
        let fault = error!(Invalid, "{}", change.what);
        match likely.get(change.place.as_str()).filter(|_| change.aspect == Aspect::Parameters) {
            Some(to) => fault.hint(format!("if it is now `{to}`, add `--map {}={to}`", change.place)),
            None => fault,
        }
    };
    Ok(compare(old, new, map).into_iter().filter(breaks).map(misfit).collect())
}

/// The names that the parameter schema declares or requires.
pub fn parameter_names(interface: &Interface) -> BTreeSet<&str> {
    let root = interface.parameters.as_ref().unwrap_or(&Value::Bool(true));
    let shape = Document::new(root).shape(&[root], Class::Object);
    shape.map(|shape| &shape.declared() | &shape.required()).unwrap_or_default()
}

fn check_map(before: &BTreeSet<&str>, after: &BTreeSet<&str>, map: &Renaming) -> Result<()> {
    let mut faults = Vec::new();
    for (old, new) in map {
        for (name, names, skill) in [(old, before, "the old skill"), (new, after, "the replacement")] {
            if !names.contains(name.as_str()) {
                let listed: Vec<_> = names.iter().map(|name| format!("`{name}`")).collect();
                let listed = if listed.is_empty() { "none".into() } else { listed.join(", ") };
                let fault = error!(Invalid, "`--map {old}={new}`: {skill} has no parameter `{name}`");
                faults.push(fault.hint(format!("it declares {listed}")).suggest(name, names));
            }
        }
    }
    let mut sources = BTreeMap::new();
    for &name in before {
        let target = renamed(map, name);
        if let Some(other) = sources.insert(target, name) {
            faults
                .push(error!(Invalid, "with this `--map`, `{other}` and `{name}` would both be passed as `{target}`"));
        }
    }
    Error::gather(faults, |count| format!("`--map` has {count} faults"))
}

pub(super) fn renamed<'a>(map: &'a Renaming, name: &'a str) -> &'a str {
    map.get(name).map_or(name, String::as_str)
}

/// Pairs the parameters that go with those that come: by likeness of name, or because only one of each is left.
fn likely_map<'a>(before: &BTreeSet<&'a str>, after: &BTreeSet<&'a str>, map: &Renaming) -> BTreeMap<&'a str, &'a str> {
    const MAX_CANDIDATES: usize = 100;
    let passed: BTreeSet<_> = before.iter().map(|name| renamed(map, name)).collect();
    let mut gone: Vec<_> = before.iter().copied().filter(|it| !after.contains(renamed(map, it))).collect();
    let mut come: Vec<_> = after.iter().copied().filter(|it| !passed.contains(it)).take(MAX_CANDIDATES).collect();
    let likeness = |old: &str, new: &str| {
        let [old, new] = [old, new].map(|name| name.chars().take(64).collect::<String>().to_lowercase());
        strsim::sorensen_dice(&old, &new) + if old.contains(&new) || new.contains(&old) { 0.5 } else { 0.0 }
    };
    let pairs = gone.iter().take(MAX_CANDIDATES).flat_map(|&old| come.iter().map(move |&new| (old, new)));
    let mut pairs: Vec<_> = pairs.map(|(old, new)| (likeness(old, new), old, new)).filter(|it| it.0 >= 0.5).collect();
    pairs.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut likely = BTreeMap::new();
    for (_, old, new) in pairs {
        if gone.contains(&old) && come.contains(&new) {
            gone.retain(|it| *it != old);
            come.retain(|it| *it != new);
            likely.insert(old, new);
        }
    }
    if let ([old], [new]) = (&gone[..], &come[..]) {
        likely.insert(old, new);
    }
    likely
}
