//! What makes a skill hard for a model to pick or use, though it can be published. `docs/authoring.md` has the rules.

mod description;
mod function;
mod hidden;
mod links;
mod sheet;
mod spec;

use std::ops::Range;
use std::path::PathBuf;

use serde::Serialize;
use skillpkg_format::skill::{Interface, Manifest, Skill};
use skillpkg_format::{Kind, Result, Warning, text};

pub use self::description::some_of;
use self::sheet::Sheet;
pub use self::spec::spec_name;

macro_rules! rules {
    ($($rule:ident = $name:literal,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
        pub enum Rule {
            $(#[serde(rename = $name)] $rule,)+
        }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$rule),+];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$rule => $name,)+
                }
            }
        }
    };
}

rules! {
    WhenToUse = "when-to-use",
    Overlap = "overlap",
    ParameterDescription = "parameter-description",
    ParameterExample = "parameter-example",
    ManyParameters = "many-parameters",
    FailureModes = "failure-modes",
    Examples = "examples",
    Entry = "entry",
    Schema = "schema",
    BrokenLink = "broken-link",
    HiddenCharacters = "hidden-characters",
    Spec = "spec",
    SpecTypes = "spec-types",
    Packaging = "packaging",
    UnknownRule = "unknown-rule",
}

impl Rule {
    pub fn is_silenced_by(self, manifest: &Manifest) -> bool {
        manifest.lint_allow.iter().any(|name| self.is_named(name))
    }

    /// Whether `name`, as a manifest spells it, is this rule's.
    fn is_named(self, name: &str) -> bool {
        name.replace('_', "-").eq_ignore_ascii_case(self.name())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub rule: Rule,
    pub message: String,
    pub path: PathBuf,
    /// Counted from 1.
    pub line: Option<usize>,
    /// The text of that line.
    pub source: Option<String>,
    /// The bytes of `source` that are meant.
    #[serde(skip)]
    pub span: Range<usize>,
    pub fix: Option<String>,
}

impl Finding {
    /// What reading, packing or publishing warned of.
    pub fn of_packaging(warning: &Warning) -> Self {
        let (path, fix) = (warning.path.clone().unwrap_or_default(), warning.hint.clone());
        let sheet = warning.line.and_then(|_| Sheet::read(path.clone(), &path));
        let (rule, message) = (Rule::Packaging, warning.message.clone());
        match sheet.zip(warning.line) {
            Some((sheet, line)) => Self { fix, ..sheet.finding(rule, sheet.line(line), message, "") },
            None => Self { rule, message, path, line: warning.line, source: None, span: 0..0, fix },
        }
    }
}

/// What the rules cannot tell from one skill's folder.
pub struct Surroundings<'a> {
    /// The skills that a model could confuse with this one, each as it is to be named.
    pub rivals: &'a [String],
    /// What reading and packing this skill warned of.
    pub warnings: &'a [Warning],
    /// Compiles a schema as a call would.
    pub compile: &'a dyn Fn(&serde_json::Value) -> Result<()>,
}

/// Every finding that the skill's manifests do not silence, by file and line.
pub fn lint(skill: &Skill, surroundings: &Surroundings) -> Vec<Finding> {
    let manifest = &skill.manifest;
    let sheets: Vec<_> = [&manifest.skill_md, &manifest.data_file]
        .into_iter()
        .map(|name| Sheet::of(skill, skill.files.iter().find(|file| Some(&file.path) == name.as_ref())?))
        .collect();
    let (skill_md, data) = (sheets[0].as_ref(), sheets[1].as_ref());
    let mut found = Vec::new();

    if let Some(sheet) = skill_md.filter(|_| manifest.front_matter.contains_key("description")).or(data).or(skill_md) {
        description::check(manifest, sheet, surroundings.rivals, &mut found);
    }
    if let Some(sheet) = skill_md {
        spec::check(skill, sheet, &mut found);
        links::check(skill, sheet, &mut found);
    }
    if let Some(sheet) = data.filter(|_| manifest.kind == Kind::Function) {
        // Schemas that cannot be gathered stop a publish, and are reported as errors.
        let interface = skill.interface().unwrap_or_else(|_| Interface::default());
        function::check(skill, &interface, sheet, surroundings.compile, &mut found);
    }
    for file in &skill.files {
        match sheets.iter().flatten().find(|sheet| sheet.path == skill.folder.join(&file.path)) {
            Some(sheet) => hidden::check(sheet, &mut found),
            None => Sheet::of(skill, file).iter().for_each(|sheet| hidden::check(sheet, &mut found)),
        }
    }
    for warning in surroundings.warnings {
        // The specification's rule has said it already.
        let is_said = |it: &Finding| {
            it.rule == Rule::Spec && Some(&it.path) == warning.path.as_ref() && it.line == warning.line.or(Some(1))
        };
        if !found.iter().any(is_said) {
            found.push(Finding::of_packaging(warning));
        }
    }
    for name in manifest.lint_allow.iter().filter(|name| !Rule::ALL.iter().any(|rule| rule.is_named(name))) {
        let key = |sheet: &Sheet| sheet.key(&["lint-allow"]).or_else(|| sheet.key(&["lint", "allow"]));
        let place = |sheet| Some((sheet, Sheet::word_after(sheet, key(sheet)?.end, name)?));
        let anywhere = || Some((sheets.iter().flatten().next()?, 0..0));
        let names = Rule::ALL.iter().map(|rule| rule.name());
        let fix = match text::closest(name, names.clone()) {
            Some(rule) => format!("did you mean `{rule}`?"),
            None => format!("the rules are {}", names.collect::<Vec<_>>().join(", ")),
        };
        if let Some((sheet, span)) = sheets.iter().flatten().find_map(place).or_else(anywhere) {
            found.push(sheet.finding(Rule::UnknownRule, span, format!("no rule is named `{name}`"), fix));
        }
    }
    found.retain(|finding| !finding.rule.is_silenced_by(manifest));
    found.sort_by(|a, b| (&a.path, a.line).cmp(&(&b.path, b.line)));
    found
}
