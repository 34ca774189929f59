use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

/// A skill folder, stated in a line.
#[derive(Clone)]
pub struct Skill {
    manifest: Value,
    files: BTreeMap<String, Vec<u8>>,
}

impl Skill {
    /// A skill with a `SKILL.md` and a `skill.json`, from `name@version`.
    pub fn new(id: &str) -> Self {
        let (name, version) = id.split_once('@').unwrap();
        let manifest = json!({ "skill_id": name, "version": version, "dependencies": [] });
        let text = format!("---\nname: {name}\ndescription: Does what {name} does.\n---\n\nSteps of {version}.\n");
        Self { manifest, files: BTreeMap::new() }.file("SKILL.md", text)
    }

    /// A function skill that takes any arguments, whose `skill.py` is `python`.
    pub fn function(id: &str, python: &str) -> Self {
        let mut skill = Self::new(id).key("parameters", json!({ "type": "object" }));
        skill.files.clear();
        skill
            .key("description", json!(format!("Does what {} does.", id.split('@').next().unwrap())))
            .file("skill.py", python)
    }

    /// Sets a key of `skill.json`.
    pub fn key(mut self, key: &str, value: Value) -> Self {
        self.manifest[key] = value;
        self
    }

    /// Adds a dependency, as `name@range`.
    pub fn needs(mut self, requirement: &str) -> Self {
        self.manifest["dependencies"].as_array_mut().unwrap().push(requirement.into());
        self
    }

    pub fn file(mut self, path: &str, content: impl Into<Vec<u8>>) -> Self {
        self.files.insert(path.into(), content.into());
        self
    }

    pub fn write_to(&self, folder: &Path) {
        super::write(&folder.join("skill.json"), self.manifest.to_string());
        self.files.iter().for_each(|(path, content)| super::write(&folder.join(path), content));
    }
}
