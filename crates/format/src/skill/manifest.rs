//! The one model that every kind and spelling of manifest is read into.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::keys::Words;
use super::root::{DATA_MANIFESTS, REQUIREMENTS, RootFile, RootFiles, SKILL_MD};
use super::{Example, FailureMode, Level, Permission, data, front_matter, requirements, spelling};
use crate::tarball::MAX_DESCRIPTION_CHARS;
use crate::{Error, Kind, Name, Observer, Range, Result, Version, disk, error, text};

/// The most that the Agent Skills specification allows.
const ADVISED_DESCRIPTION_CHARS: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    /// `None` when the manifest has no usable one.
    pub name: Option<Name>,
    pub title: Option<String>,
    pub version: Option<Version>,
    pub kind: Kind,
    pub description: String,
    pub keywords: Vec<String>,
    pub tags: Vec<String>,
    /// Those of `depends_on` included.
    pub dependencies: BTreeMap<Name, Range>,
    /// The skills that must be called first.
    pub depends_on: Vec<Name>,
    /// The name of `SKILL.md`, as it is spelt.
    pub skill_md: Option<String>,
    /// The name of the data manifest, as it is spelt.
    pub data_file: Option<String>,
    /// As written; [`Manifest::interface`] resolves references to files.
    pub parameters: Option<Value>,
    pub returns: Option<Value>,
    pub failure_modes: Vec<FailureMode>,
    /// A version specifier, such as `>=3.9`.
    pub python: Option<String>,
    /// Those of `requirements.txt` included, unless the kind is `instructions`.
    pub packages: Vec<String>,
    pub env_keys: Vec<String>,
    pub entry: Option<Entry>,
    pub level: Level,
    pub permissions: BTreeSet<Permission>,
    pub timeout_ms: Option<u64>,
    pub latency_sla_ms: Option<u64>,
    pub examples: Vec<Example>,
    pub intent_examples: Vec<String>,
    /// Every key of the front matter.
    pub front_matter: Map<String, Value>,
    /// The line at which the front matter stops being YAML, if it had to be read key by key.
    pub yaml_fault: Option<usize>,
    /// The lint rules that `lint.allow` and `metadata.lint-allow` silence.
    pub lint_allow: Vec<String>,
    /// The keys of the data manifest that mean nothing here.
    pub extra: Map<String, Value>,
}

/// How to run a function skill.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    /// `file` is a path inside the skill.
    Code {
        file: String,
        function: Option<String>,
    },
    Command(Vec<String>),
    Url(String),
}

impl Entry {
    /// Tried in order when the manifest states no entry.
    pub const DEFAULT_FILES: [&str; 3] = ["skill.py", "current/skill.py", "skill.mjs"];
}

/// A manifest's text, to point into.
pub(super) struct Source<'a> {
    pub text: &'a str,
    pub path: &'a Path,
    pub observer: &'a dyn Observer,
}

/// Where in a manifest's text the last of `keys` starts, each of which is inside the one before.
pub fn find_key(text: &str, keys: &[&str]) -> Option<usize> {
    let in_lower_case = || keys.iter().map(|key| key.to_ascii_lowercase());
    find_spelling(text, keys).or_else(|| find_spelling(&text.to_ascii_lowercase(), in_lower_case()))
}

fn find_spelling(text: &str, keys: impl IntoIterator<Item = impl AsRef<str>>) -> Option<usize> {
    keys.into_iter().try_fold(0, |from, key| {
        // An empty key is found everywhere.
        let key = Some(key.as_ref()).filter(|key| !key.is_empty())?;
        let is_key = |&at: &usize| {
            let after = text[at + key.len()..].trim_start_matches(['"', '\'', ' ', '\t']);
            after.starts_with([':', '=', ']', '.']) && !text[..at].ends_with(Name::allows)
        };
        text[from..].match_indices(key).map(|(at, _)| from + at).find(is_key)
    })
}

impl Source<'_> {
    /// Puts `error` on the line of the last of `keys`, each of which is inside the one before.
    pub fn locate(&self, error: Error, keys: &[&str]) -> Error {
        match find_key(self.text, keys) {
            Some(offset) => error.at(self.path).on_line(text::line_of(self.text, offset)),
            None => error.at(self.path),
        }
    }

    pub fn version(&self, text: &str) -> Option<Version> {
        spelling::version(text).or_else(|| {
            let warning = error!(Invalid, "`{text}` is not a version, so the skill counts as having none");
            self.observer.warn(self.locate(warning.hint("write a version such as `1.2.0`"), &["version"]));
            None
        })
    }
}

impl Manifest {
    /// The manifest of the skill in `folder`, or `None` if there is none.
    pub fn read(folder: &Path, observer: &dyn Observer) -> Result<Option<Self>> {
        let mut files = Vec::new();
        for entry in disk::if_found(fs_err::read_dir(folder))?.into_iter().flatten() {
            let entry = entry?;
            let name = entry.file_name().into_string().ok().filter(|name| RootFiles::wants(name));
            files.extend(name.map(|name| (name, entry.path())).filter(|(_, path)| path.is_file()));
        }
        Self::parse(&RootFiles::read(folder, files.iter().map(|(name, path)| (name, path)))?, observer)
    }

    /// The name of the file that has the last word.
    pub fn file_name(&self) -> &str {
        self.skill_md.as_deref().or(self.data_file.as_deref()).unwrap_or(SKILL_MD)
    }

    pub(super) fn new(kind: Kind) -> Self {
        Self {
            name: None,
            title: None,
            version: None,
            kind,
            description: String::new(),
            keywords: Vec::new(),
            tags: Vec::new(),
            dependencies: BTreeMap::new(),
            depends_on: Vec::new(),
            skill_md: None,
            data_file: None,
            parameters: None,
            returns: None,
            failure_modes: Vec::new(),
            python: None,
            packages: Vec::new(),
            env_keys: Vec::new(),
            entry: None,
            level: Level::Safe,
            permissions: BTreeSet::new(),
            timeout_ms: None,
            latency_sla_ms: None,
            examples: Vec::new(),
            intent_examples: Vec::new(),
            front_matter: Map::new(),
            yaml_fault: None,
            lint_allow: Vec::new(),
            extra: Map::new(),
        }
    }

    pub(crate) fn parse(root: &RootFiles, observer: &dyn Observer) -> Result<Option<Self>> {
        let skill_md = root.get(SKILL_MD);
        let mut data: Option<(Self, &RootFile)> = None;
        for file in DATA_MANIFESTS.iter().filter_map(|name| root.get(name)) {
            match &data {
                None => data = data::parse(file, skill_md.is_some(), observer)?.map(|manifest| (manifest, file)),
                Some((_, first)) => {
                    observer.warn(
                        error!(Invalid, "this file is not read: `{}` is the manifest", first.name).at(&file.path),
                    );
                }
            }
        }
        let Some(main) = skill_md.or(data.as_ref().map(|(_, file)| *file)) else { return Ok(None) };
        let mut manifest = data.map_or_else(|| Self::new(Kind::Instructions), |(manifest, _)| manifest);
        let source = Source { text: &main.text()?, path: &main.path, observer };
        if skill_md.is_some() {
            manifest.skill_md = Some(main.name.clone());
            manifest.overlay(&source)?;
        }
        manifest.check_description(&source)?;
        if let Some(file) = root.get(REQUIREMENTS).filter(|_| manifest.kind != Kind::Instructions) {
            manifest.packages = spelling::tidy(manifest.packages.iter().chain(&requirements::read(file, observer)?));
        }
        Ok(Some(manifest))
    }

    /// Lays `SKILL.md` over what the data manifest says.
    fn overlay(&mut self, source: &Source) -> Result<()> {
        let (keys, body, yaml_fault) = front_matter::parse(source.text, source.path, source.observer)?;
        let get = |key: &str| spelling::value_of(&keys, key);
        let nested = |key: &str| spelling::value_of(get("metadata")?.as_object()?, key);
        let text = |value: Option<&Value>| Some(value?.as_str()?.trim().to_owned()).filter(|text| !text.is_empty());
        if let Some(stated) = text(get("name")) {
            match spelling::name(&stated) {
                Some(name) => self.name = Some(name),
                None => self.title = Some(stated),
            }
        }
        let stated = text(get("version")).or_else(|| text(nested("version")));
        if let Some(version) = stated.and_then(|text| source.version(&text)) {
            if let Some((other, file)) =
                self.version.as_ref().filter(|other| **other != version).zip(self.data_file.as_ref())
            {
                let warning = error!(Invalid, "version `{version}` here wins over `{other}` in `{file}`");
                source.observer.warn(source.locate(warning, &["version"]));
            }
            self.version = Some(version);
        }
        for (key, list) in [("keywords", &mut self.keywords), ("tags", &mut self.tags)] {
            let words = Words::list(get(key).or_else(|| nested(key)).and_then(|value| Words::deserialize(value).ok()));
            if !words.is_empty() {
                *list = words;
            }
        }
        if let Some(description) = text(get("description")) {
            self.description = description;
        } else if let Some(prose) = self.description.is_empty().then(|| front_matter::first_prose(body)).flatten() {
            self.description = prose.chars().take(ADVISED_DESCRIPTION_CHARS).collect();
            let warning = error!(Invalid, "there is no `description`, so the start of the body stands in for it");
            source.observer.warn(warning.at(source.path).hint("add `description` to the front matter"));
        }
        let allowed = Words::list(nested("lint-allow").and_then(|value| Words::deserialize(value).ok()));
        self.lint_allow.extend(allowed.iter().flat_map(|rules| rules.split_whitespace()).map(String::from));
        (self.front_matter, self.yaml_fault) = (keys, yaml_fault);
        Ok(())
    }

    fn check_description(&self, source: &Source) -> Result<()> {
        let length = self.description.chars().count();
        let too_long = |verdict: String| {
            let error = error!(Invalid, "the description has {length} characters, and {verdict}");
            source.locate(error.hint("shorten it"), &["description"])
        };
        if length > MAX_DESCRIPTION_CHARS {
            return Err(too_long(format!("the limit is {MAX_DESCRIPTION_CHARS}")));
        } else if length > ADVISED_DESCRIPTION_CHARS {
            source.observer.warn(too_long(format!("some agents drop a skill past {ADVISED_DESCRIPTION_CHARS}")));
        } else if length == 0 {
            let warning = error!(Invalid, "there is no `description`").at(source.path);
            source.observer.warn(warning.hint("say what the skill does and when to use it"));
        }
        Ok(())
    }
}
