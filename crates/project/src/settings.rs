//! `skillpkg.toml`, as typed. An unknown key is an error, so a slip is never ignored.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::path::Path;

use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use skillpkg_format::grant::Grant;
use skillpkg_format::lock::{LockedSkill, Source};
use skillpkg_format::{Digest, Name, Range, Result, error, text};
use skillpkg_registry::git::{GitRef, GitUrl};

use crate::gate_settings::GateSettings;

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
        let settings: Self = text::from_toml(text, path)?;
        check_format(settings.format, path)?;
        Ok(settings)
    }
}

pub(crate) fn check_format(format: Option<u32>, path: &Path) -> Result<()> {
    match format {
        None | Some(FORMAT) => Ok(()),
        Some(other) => {
            Err(error!(Invalid, "this file has format {other}, not {FORMAT}").at(path).hint("upgrade skillpkg"))
        }
    }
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
            StringOr::String(url) => Self { url, id: None },
            StringOr::Table(RegistryTable { url, id }) => Self { url, id },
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
    type Error = skillpkg_format::Error;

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
        match (git, path) {
            (None, None) => Ok(Self::Registry { range: version.unwrap_or_else(Range::any), registry }),
            _ if version.is_some() || registry.is_some() => {
                Err(error!(Invalid, "a skill has one source: `version` and `registry`, or `git`, or `path`"))
            }
            (None, Some(path)) if Path::new(&path).is_absolute() => {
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
    let parts: Vec<_> = text.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    if parts.contains(&"..") {
        return Err(error!(Invalid, "the path `{text}` must stay inside its repository, so it cannot have `..`"));
    }
    Ok(parts.join("/"))
}

/// Unlike `#[serde(untagged)]`, this keeps the table's own error, such as an unknown key.
#[derive(JsonSchema)]
#[schemars(untagged, rename = "StringOr{T}")]
enum StringOr<T> {
    String(String),
    Table(T),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for StringOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Either<T> {
            type Value = StringOr<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string in quotes, or a table")
            }

            fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<Self::Value, E> {
                Ok(StringOr::String(text.into()))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
                T::deserialize(MapAccessDeserializer::new(map)).map(StringOr::Table)
            }
        }

        deserializer.deserialize_any(Either(PhantomData))
    }
}

/// A table keyed by names. TOML sees `a-b` and `a_b` as two keys; here the second would silently win.
fn by_name<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<BTreeMap<Name, T>, D::Error> {
    let mut table = BTreeMap::new();
    for (key, value) in BTreeMap::<String, T>::deserialize(deserializer)? {
        if table.insert(key.parse().map_err(D::Error::custom)?, value).is_some() {
            return Err(D::Error::custom(format!("`{key}` is listed twice: case is ignored, and `-` equals `_`")));
        }
    }
    Ok(table)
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
