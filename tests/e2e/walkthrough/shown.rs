//! The files that pages show are accepted, and their links lead somewhere.

use std::path::Path;

use serde_json::Value;
use skillpkg_format::call::{CallRecord, Envelope};
use skillpkg_project::Project;

use super::page::{Page, manual, pages_in};
use crate::support::{Skill, World, repository};

/// `check` finds nothing wrong with the form of a skill that has this file.
fn assert_skill_accepted(page: &Page, file: &str, text: &str) {
    let world = World::new();
    Skill::new("shown@1.0.0").file(file, text).write_to(&world.project.join("shown"));
    world.write(&format!("shown/{file}"), text);
    let outcome = world.run(["check", "--offline", "--json"]);
    let is_about_form = |it: &Value| ["unknown-rule", "schema", "spec-types"].contains(&it["rule"].as_str().unwrap());
    let is_sound = outcome.code == Some(0) && !outcome.json()["warnings"].as_array().unwrap().iter().any(is_about_form);
    assert!(is_sound, "{}:\n{text}\n{outcome}", page.path);
}

fn assert_json_accepted(page: &Page, text: &str) {
    let value: Value = serde_json::from_str(text).unwrap_or_else(|fault| panic!("{}: {fault}\n{text}", page.path));
    // Reading drops unknown keys, so writing it back shows them.
    let again = if value.get("status").is_some() {
        serde_json::from_str::<Envelope>(text).and_then(serde_json::to_value)
    } else if value.get("latency_us").is_some() {
        serde_json::from_str::<CallRecord>(text).and_then(serde_json::to_value)
    } else if value.get("mcpServers").is_some() {
        return assert_eq!(page.path, "docs/serving.md", "only that page's walk compares it with `--print-config`");
    } else {
        let schema = skillpkg_format::skill::manifest_schema().to_value();
        for key in value.as_object().unwrap().keys() {
            assert!(schema["properties"].get(key).is_some(), "{}: a manifest has no key `{key}`", page.path);
        }
        return assert_skill_accepted(page, "skill.json", text);
    };
    assert_eq!(again.unwrap(), value, "{}", page.path);
}

#[test]
fn the_files_that_pages_show_are_accepted() {
    let (world, mut count) = (World::new(), 0);
    for page in manual() {
        for block in &page.blocks {
            let text = &block.text;
            match (block.language.as_str(), block.file.as_deref()) {
                ("toml", Some(file)) if file.ends_with("skill.toml") => {
                    assert_skill_accepted(&page, "skill.toml", text)
                }
                ("toml", _) => {
                    world.write("skillpkg.toml", text.replace("sha256:…", &format!("sha256:{:064}", 0)));
                    Project::read(&world.project).unwrap_or_else(|fault| panic!("{}: {fault}\n{text}", page.path));
                }
                ("json", _) => assert_json_accepted(&page, text),
                ("markdown", _) => assert_skill_accepted(&page, "SKILL.md", text),
                ("yaml", _) => {
                    let whole = format!("---\nname: shown\ndescription: Is shown.\n{text}---\n");
                    assert_skill_accepted(&page, "SKILL.md", &whole);
                }
                _ => continue,
            }
            count += 1;
        }
    }
    assert!(count >= 10, "only {count} files were found");
}

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    let kept = heading.chars().filter(|it| it.is_alphanumeric() || matches!(it, ' ' | '-' | '_'));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

#[test]
fn links_lead_to_files_and_headings() {
    let mut broken = Vec::new();
    for page in ["", "docs/", "tests/bench/"].into_iter().flat_map(pages_in) {
        for link in page.links.iter().filter(|link| !link.contains(':')) {
            let (file, fragment) = link.split_once('#').map_or((link.as_str(), None), |(file, it)| (file, Some(it)));
            let target =
                if file.is_empty() { page.path.clone().into() } else { Path::new(&page.path).with_file_name(file) };
            let has_heading =
                |fragment| Page::read(target.to_str().unwrap()).headings.iter().any(|it| anchor(it) == fragment);
            if !(repository().join(&target).exists() && fragment.is_none_or(has_heading)) {
                broken.push(format!("{}: {link}", page.path));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn the_readme_links_to_every_page() {
    let links = Page::read("README.md").links;
    for page in pages_in("docs/") {
        assert!(links.contains(&page.path), "README.md does not link to {}", page.path);
    }
}
