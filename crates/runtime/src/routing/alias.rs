//! What is left of a skill whose route has finished: its name, and its replacement's interface under the old names.

use serde_json::Value;
use skillpkg_format::Requirement;
use skillpkg_format::lock::Route;
use skillpkg_format::log::Deprecation;

use crate::Deployed;

/// `target`, as the callers of `route.from` know it. It is listed and checks arguments, and never runs.
pub fn alias_of(route: &Route, target: &Deployed) -> Deployed {
    let mut alias = target.clone();
    alias.installed.locked.name = route.from.clone();
    alias.installed.has_skill_md = false;
    alias.installed.deprecated = Some(Deprecation {
        range: None,
        reason: "only its name is left, as an alias".into(),
        replacement: Some(Requirement { name: route.to.clone(), range: None }),
        route: None,
        sunset: None,
    });
    let old_name = |new: &str| route.map.iter().find(|(_, it)| *it == new).map_or(new, |(old, _)| old).to_owned();
    let Some(schema) = alias.description.as_mut().ok().and_then(|(_, interface)| interface.parameters.as_mut()) else {
        return alias;
    };
    if !route.map.is_empty() {
        *schema = crate::tools::object_root(Some(schema)).unwrap_or_else(|_| schema.clone());
    }
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        *properties =
            std::mem::take(properties).into_iter().map(|(name, property)| (old_name(&name), property)).collect();
    }
    for name in schema.get_mut("required").and_then(Value::as_array_mut).into_iter().flatten() {
        *name = old_name(name.as_str().unwrap_or_default()).into();
    }
    alias
}
