//! The Agent Skills specification, which agents that are stricter than skillpkg hold a `SKILL.md` to.
//!
//! `spec` is what its reference validator refuses. `spec-types` is what only its text rules out.

use std::ops::Range;

use serde_json::Value;
use skillpkg_format::skill::Skill;
use unicode_normalization::UnicodeNormalization;

use super::{Finding, Rule, Sheet};

const KEYS: [&str; 6] = ["name", "description", "license", "compatibility", "metadata", "allowed-tools"];
const LONGEST: [(&str, usize); 3] = [("name", 64), ("description", 1024), ("compatibility", 500)];

pub(super) fn check(skill: &Skill, sheet: &Sheet, found: &mut Vec<Finding>) {
    let keys = &skill.manifest.front_matter;
    let mut warn = |rule, span, message: String, fix: &str| found.push(sheet.finding(rule, span, message, fix));
    let at = |key: &str| top_key(sheet, key).or_else(|| sheet.key(&[key])).unwrap_or_else(|| sheet.line(1));

    if skill.manifest.skill_md.as_deref().is_some_and(|name| name != "SKILL.md") {
        let rule = if skill.manifest.file_name() == "skill.md" { Rule::SpecTypes } else { Rule::Spec };
        warn(rule, sheet.line(1), "agents look for this file as `SKILL.md`".into(), "rename it");
    }
    if !sheet.text.starts_with("---") {
        let fix = "start it with `---`, then `name: …` and `description: …`, then `---`";
        warn(Rule::Spec, sheet.line(1), "the file does not start with front matter".into(), fix);
        if keys.is_empty() {
            return;
        }
    }
    if let Some(line) = skill.manifest.yaml_fault {
        let fix = "give each key once, and quote a value that holds `: ` or starts with punctuation";
        warn(Rule::Spec, sheet.line(line), "the front matter is not valid YAML".into(), fix);
    }
    let text = |key: &str| keys.get(key).and_then(Value::as_str).filter(|text| !text.trim().is_empty());
    for key in ["name", "description"].into_iter().filter(|key| text(key).is_none()) {
        warn(Rule::Spec, sheet.line(1), format!("the front matter has no `{key}`"), &format!("add `{key}: …`"));
    }
    for (key, most) in LONGEST {
        if let Some(length) = text(key).map(|text| text.chars().count()).filter(|&length| length > most) {
            warn(
                Rule::Spec,
                at(key),
                format!("`{key}` has {length} characters, and the limit is {most}"),
                "shorten it",
            );
        }
    }
    if let Some((message, fix)) = text("name").and_then(|name| name_fault(name.trim(), skill)) {
        warn(Rule::Spec, at("name"), message, &fix);
    }
    let unknown: Vec<_> = keys.keys().filter(|key| !KEYS.contains(&key.as_str())).collect();
    if let Some(first) = unknown.first() {
        let list = unknown.iter().map(|key| format!("`{key}`")).collect::<Vec<_>>().join(", ");
        let fix = "put what is your own under `metadata`, as strings; skillpkg reads `version` and `tags` there too";
        warn(Rule::Spec, at(first), format!("the Agent Skills specification has no key {list}"), fix);
    }

    // The validator's YAML has no `[…]` or `{…}`.
    let rule_for = |span: &Range<usize>| match sheet.text[span.end..].trim_start_matches(['"', '\'', ':']).trim_start()
    {
        value if value.starts_with(['[', '{']) => Rule::Spec,
        _ => Rule::SpecTypes,
    };
    let is_nested = |value: &Value| value.is_array() || value.is_object();
    for key in ["license", "compatibility", "allowed-tools"] {
        if keys.get(key).is_some_and(is_nested) {
            let rule = if key == "compatibility" { Rule::Spec } else { rule_for(&at(key)) };
            warn(
                rule,
                at(key),
                format!("`{key}` must be one string"),
                "write it on one line, with spaces between items",
            );
        }
    }
    if keys.contains_key("compatibility")
        && keys["compatibility"].as_str().map_or(keys["compatibility"].is_null(), str::is_empty)
    {
        warn(Rule::SpecTypes, at("compatibility"), "`compatibility` is empty".into(), "remove it");
    }
    let Some(metadata) = keys.get("metadata").and_then(Value::as_object) else { return };
    let start = at("metadata");
    if rule_for(&start) == Rule::Spec {
        let message = "the specification's validator refuses `{…}` in front matter".into();
        return warn(Rule::Spec, start, message, "write each key on a line of its own");
    }
    for (key, _) in metadata.iter().filter(|(_, value)| is_nested(value)) {
        let span = sheet.key(&["metadata", key]).unwrap_or(start.clone());
        let is_flow = sheet.text[span.end..].lines().skip(1).take_while(|line| line.starts_with("   ")).any(has_flow);
        let rule = if is_flow { Rule::Spec } else { rule_for(&span) };
        warn(rule, span, format!("`metadata.{key}` must be a string"), "write it as one, with commas between items");
    }
}

fn has_flow(line: &str) -> bool {
    line.split_once(": ").is_some_and(|(_, value)| value.trim_start().starts_with(['[', '{']))
}

fn top_key(sheet: &Sheet, key: &str) -> Option<Range<usize>> {
    let start = sheet.text.find(&format!("\n{key}:"))? + 1;
    Some(start..start + key.len())
}

/// `name` as the specification wants it: lower-case letters and digits, with single hyphens between.
pub fn spec_name(name: &str) -> String {
    let name = name.to_lowercase();
    name.split(|it: char| !it.is_alphanumeric()).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-")
}

fn name_fault(name: &str, skill: &Skill) -> Option<(String, String)> {
    let name: String = name.nfkc().collect();
    let folder = match skill.folder.file_name() {
        Some(folder) => folder.to_owned(),
        None => fs_err::canonicalize(&skill.folder).ok()?.file_name()?.to_owned(),
    };
    let folder: String = folder.to_string_lossy().nfkc().collect();
    if spec_name(&name) != name {
        let message = format!("the name `{name}` is not lower-case letters and digits with single hyphens between");
        Some((message, format!("name the skill and its folder `{}`", spec_name(skill.name.as_str()))))
    } else if name != folder {
        Some((
            format!("the name `{name}` is not that of its folder, `{folder}`"),
            format!("rename the folder to `{name}`"),
        ))
    } else {
        None
    }
}
