//! `skillpkg.toml`, as typed. An unknown key is an error, so a slip is never ignored.

mod shapes;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use skillpkg_format::grant::Grant;
use skillpkg_format::lock::{LockedSkill, Source};
use skillpkg_format::{Digest, Error, Name, Range, Result, bail, error, text};
use skillpkg_registry::Location;
use skillpkg_registry::git::{GitRef, GitUrl};

use self::shapes::{StringOr, by_name};
use crate::edit;
use crate::gate_settings::GateSettings;
use crate::install::places::Place;
use crate::registries::default_name;

pub const FILE: &str = "skillpkg.toml";
const FORMAT: u32 = 1;

/// A project's `skillpkg.toml`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The version of this file's format; 1 if absent.
    pub format: Option<u32>,
    /// What reports call this project; the name of its folder if absent.
    pub name: Option<String>,
    /// The agents whose folders show the skills that have a SKILL.md.
    pub agents: Option<Vec<String>>,
    /// Registries by name. Skills come from `default` unless they name another.
    #[serde(deserialize_with = "by_name")]
    pub registries: BTreeMap<Name, RegistrySetting>,
    /// The skills of every environment.
    #[serde(deserialize_with = "by_name")]
    pub skills: BTreeMap<Name, Want>,
    /// Environments by name. `dev`, `staging` and `prod` exist without being declared.
    #[serde(deserialize_with = "by_name")]
    pub env: BTreeMap<Name, EnvSettings>,
    /// What each skill is allowed beyond its own files.
    #[serde(deserialize_with = "by_name")]
    pub grants: BTreeMap<Name, Grant>,
    /// `false` runs skills with no confinement.
    pub sandbox: Option<bool>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct EnvSettings {
    /// The environment that this one is promoted from.
    pub from: Option<Name>,
    /// This environment's default registry: a name from `[registries]`, a path or a URL.
    pub registry: Option<RegistrySetting>,
    /// Skills of this environment alone, and stand-ins for those in `[skills]`.
    #[serde(deserialize_with = "by_name")]
    pub skills: BTreeMap<Name, Want>,
    /// What must hold of each release that enters this environment.
    pub gate: GateSettings,
    /// What each skill is allowed beyond its own files.
    #[serde(deserialize_with = "by_name")]
    pub grants: BTreeMap<Name, Grant>,
    /// `false` runs skills with no confinement.
    pub sandbox: Option<bool>,
}

/// The user's `config.toml`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UserSettings {
    pub format: Option<u32>,
    #[serde(deserialize_with = "by_name")]
    pub registries: BTreeMap<Name, RegistrySetting>,
}

impl Settings {
    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let mut settings: Self = from_toml(text, path)?;
        check_shared_keys(settings.format, &settings.registries, text, path)?;
        for agent in settings.agents.iter_mut().flatten() {
            let place = |fault| locate(fault, text, path, &["agents"]);
            *agent = typed_path(agent).map_err(place)?;
            Place::parse(agent).map_err(place)?;
        }
        Ok(settings)
    }
}

impl UserSettings {
    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let settings: Self = from_toml(text, path)?;
        check_shared_keys(settings.format, &settings.registries, text, path)?;
        Ok(settings)
    }
}

/// Text that was pasted from a page has characters that look like the right ones.
fn from_toml<T: DeserializeOwned>(text: &str, path: &Path) -> Result<T> {
    text::from_toml(text, path).map_err(|fault| match fault.line.and_then(|line| text.lines().nth(line - 1)) {
        Some(line) if line.contains(['\u{a0}', '\u{3000}', '“', '”', '‘', '’']) => {
            fault.hint("this line has a curly quote or an unusual space: type a plain one in its place")
        }
        _ => fault,
    })
}

fn check_shared_keys(
    format: Option<u32>,
    registries: &BTreeMap<Name, RegistrySetting>,
    text: &str,
    path: &Path,
) -> Result<()> {
    if let Some(other) = format.filter(|&format| format != FORMAT) {
        let fault = error!(Invalid, "this file has format {other}, not {FORMAT}").hint("upgrade skillpkg");
        return Err(locate(fault, text, path, &["format"]));
    }
    for (name, setting) in registries {
        let place = |fault| locate(fault, text, path, &["registries", name.as_str()]);
        Location::parse(&setting.url, path).map_err(place)?;
        // With this slip, skills would come from another registry than the one that was meant. `default-eu` is no slip.
        let is_one_word = name.as_str().bytes().all(|byte| byte.is_ascii_alphabetic());
        if is_one_word
            && !registries.contains_key(&default_name())
            && text::closest(name.as_str(), ["default"]).is_some()
        {
            let fault = error!(Invalid, "there is a registry named `{name}`, and none named `default`");
            return Err(place(fault.hint("write `default`, or give it a name that is less alike")));
        }
    }
    Ok(())
}

/// `fault`, at the line of `text` that has the value at `keys`.
pub(crate) fn locate(fault: Error, text: &str, path: &Path, keys: &[&str]) -> Error {
    edit::span_of(text, keys).into_iter().fold(fault.at(path), |it, span| it.on_line(text::line_of(text, span.start)))
}

/// A path as people type it, on Windows too.
pub(crate) fn with_slashes(text: &str) -> String {
    text.trim().replace('\\', "/")
}

fn typed_path(text: &str) -> Result<String> {
    if text.contains(char::is_control) {
        bail!(Invalid, "this path has a control character: in double quotes `\\` starts an escape, so write `/`");
    }
    Ok(with_slashes(text))
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(from = "StringOr<RegistryTable>")]
pub struct RegistrySetting {
    pub url: String,
    pub id: Option<Digest>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RegistryTable {
    /// A path or a URL.
    url: String,
    /// The id that the registry must have.
    id: Option<Digest>,
}

impl From<StringOr<RegistryTable>> for RegistrySetting {
    fn from(value: StringOr<RegistryTable>) -> Self {
        match value {
            StringOr::String(url) => Self { url: with_slashes(&url), id: None },
            StringOr::Table(RegistryTable { url, id }) => Self { url: with_slashes(&url), id },
        }
    }
}

/// Where the project wants a skill from.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "StringOr<WantTable>")]
pub enum Want {
    Registry {
        range: Range,
        registry: Option<Name>,
    },
    Path {
        path: String,
    },
    // With no `path`, the skill is looked for by its name.
    Git {
        #[schemars(with = "String")]
        url: GitUrl,
        #[schemars(with = "Option<String>")]
        reference: Option<GitRef>,
        path: Option<String>,
    },
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WantTable {
    version: Option<Range>,
    /// A name from `[registries]`.
    registry: Option<Name>,
    /// A folder: inside the `git` repository, else relative to the project.
    path: Option<String>,
    /// The URL of a git repository.
    git: Option<String>,
    /// A branch, tag or commit of the `git` repository; its default branch if absent.
    #[serde(rename = "ref")]
    reference: Option<String>,
    /// The same as `ref`.
    rev: Option<String>,
    /// The same as `ref`.
    branch: Option<String>,
    /// The same as `ref`.
    tag: Option<String>,
}

impl TryFrom<StringOr<WantTable>> for Want {
    type Error = Error;

    fn try_from(value: StringOr<WantTable>) -> Result<Self> {
        let WantTable { version, registry, path, git, reference, rev, branch, tag } = match value {
            StringOr::String(range) => return Ok(Self::Registry { range: range.parse()?, registry: None }),
            StringOr::Table(table) => table,
        };
        let references: Vec<_> = [reference, rev, branch, tag].into_iter().flatten().collect();
        if references.len() > git.iter().len() {
            return Err(error!(
                Invalid,
                "a skill has at most one of `ref`, `rev`, `branch` and `tag`, and only with `git`"
            ));
        }
        match (git, path.as_deref().map(typed_path).transpose()?) {
            (None, None) => Ok(Self::Registry { range: version.unwrap_or_else(Range::any), registry }),
            _ if version.is_some() || registry.is_some() => {
                Err(error!(Invalid, "a skill has one source: `version` and `registry`, or `git`, or `path`"))
            }
            (None, Some(path)) if path.starts_with('/') || path.starts_with("~/") || path.get(1..3) == Some(":/") => {
                Err(error!(Invalid, "a `path` is relative to the project, so that the lock works on any machine"))
            }
            (None, Some(path)) => Ok(Self::Path { path }),
            (Some(url), path) => Ok(Self::Git {
                url: url.parse()?,
                reference: references.first().map(|it| it.parse()).transpose()?,
                path: path.as_deref().map(inner_path).transpose()?,
            }),
        }
    }
}

/// The one spelling of a folder inside a repository; empty for its root.
pub(crate) fn inner_path(text: &str) -> Result<String> {
    let parts: Vec<_> = text.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect();
    if parts.contains(&"..") {
        return Err(error!(Invalid, "the path `{text}` must stay inside its repository, so it cannot have `..`"));
    }
    Ok(parts.join("/"))
}

impl Want {
    /// Whether `skill` is from this source, and in this range.
    pub(crate) fn describes(&self, skill: &LockedSkill) -> bool {
        match (self, &skill.source) {
            (Self::Registry { range, .. }, Source::Registry { .. }) => range.matches(&skill.version),
            (Self::Path { path }, Source::Path { path: locked, .. }) => path == locked,
            (Self::Git { url, reference, path }, Source::Git { url: from, reference: at, path: folder, .. }) => {
                from.parse().is_ok_and(|from| *url == from)
                    && reference.as_ref().map(GitRef::as_str) == at.as_deref()
                    && path.as_ref().is_none_or(|path| path == folder)
            }
            _ => false,
        }
    }

    /// Whether both are the same skill, at whatever version or ref.
    pub(crate) fn has_source_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Registry { .. }, Self::Registry { .. }) => true,
            (Self::Path { path }, Self::Path { path: other }) => {
                Path::new(".").join(path) == Path::new(".").join(other)
            }
            (Self::Git { url, path, .. }, Self::Git { url: other, path: folder, .. }) => {
                url == other && path.as_ref().zip(folder.as_ref()).is_none_or(|(path, folder)| path == folder)
            }
            _ => false,
        }
    }
}

/// The source, for messages.
impl fmt::Display for Want {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Registry { registry: None, .. } => f.write_str("the registry"),
            Self::Registry { registry: Some(name), .. } => write!(f, "the registry `{name}`"),
            Self::Path { path } => write!(f, "the folder `{path}`"),
            Self::Git { url, path: Some(path), .. } if !path.is_empty() => write!(f, "`{path}` in `{url}`"),
            Self::Git { url, .. } => write!(f, "`{url}`"),
        }
    }
}
