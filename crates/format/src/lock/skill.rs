//! One locked skill, and the `[[skill]]` table that stores it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use super::PythonNeeds;
use crate::{Digest, Error, Kind, Name, Range, Requirement, Result, bail};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "SkillTable", into = "SkillTable")]
pub struct LockedSkill {
    pub name: Name,
    pub version: Version,
    pub kind: Kind,
    pub source: Source,
    pub dependencies: BTreeMap<Name, Range>,
    /// What it asks for itself, without its libraries.
    pub python: PythonNeeds,
    /// The project asks for it by name.
    pub direct: bool,
    /// It stays in this environment.
    pub local: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Registry {
        id: Digest,
        entry: Digest,
        digest: Digest,
        files: Digest,
    },
    /// `path` is the skill's folder in the repository; empty for its root.
    Git {
        url: String,
        reference: Option<String>,
        commit: String,
        path: String,
        files: Digest,
    },
    /// `path` is relative to the project. With no hash the folder is live: used where it is.
    Path {
        path: String,
        files: Option<Digest>,
    },
}

impl Source {
    /// The hash of the files, unless they are live.
    pub fn files(&self) -> Option<Digest> {
        match self {
            Self::Registry { files, .. } | Self::Git { files, .. } => Some(*files),
            Self::Path { files, .. } => *files,
        }
    }

    pub fn registry(&self) -> Option<Digest> {
        match self {
            Self::Registry { id, .. } => Some(*id),
            _ => None,
        }
    }
}

impl LockedSkill {
    /// A path or git source stands in for any version.
    pub fn fits(&self, range: &Range) -> bool {
        self.source.registry().is_none() || range.matches(&self.version)
    }

    /// Whether both are the same version with the same files, from wherever.
    pub fn is_same_release(&self, other: &Self) -> bool {
        let files = self.source.files();
        self.version == other.version
            && files == other.source.files()
            && (files.is_some() || self.source == other.source)
    }
}

/// The version, and for a skill that is not from a registry, what else tells it apart.
impl fmt::Display for LockedSkill {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.source {
            Source::Registry { .. } => write!(f, "{}", self.version),
            Source::Git { commit, .. } => write!(f, "{} (git {})", self.version, &commit[..7]),
            Source::Path { path, files: None } => write!(f, "{} (path {path})", self.version),
            Source::Path { path, files: Some(files) } => write!(f, "{} (path {path}, {})", self.version, files.short()),
        }
    }
}

/// One locked skill, from a registry, a git repository or a path.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SkillTable {
    name: Name,
    version: Version,
    /// Absent for `instructions`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    kind: Option<Kind>,
    /// The registry's id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    registry: Option<Digest>,
    /// The hash of the signed release entry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    entry: Option<Digest>,
    /// The hash of the tarball.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    digest: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    git: Option<String>,
    #[serde(default, rename = "ref", skip_serializing_if = "Option::is_none")]
    reference: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    commit: Option<String>,
    /// The folder, in the git repository or relative to the project.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    path: Option<String>,
    /// The hash of the files' paths, executable bits and contents.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    files: Option<Digest>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    dependencies: Vec<Requirement>,
    /// The project asks for it by name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    direct: bool,
    /// It stays in this environment.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    local: bool,
    /// A second version of the skill, which a route tries beside the first.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    canary: bool,
    /// What it asks for itself, without its libraries.
    #[serde(default, skip_serializing_if = "PythonNeeds::is_empty")]
    python: PythonNeeds,
}

impl TryFrom<SkillTable> for LockedSkill {
    type Error = Error;

    fn try_from(table: SkillTable) -> Result<Self> {
        let SkillTable { name, version, registry, entry, digest, git, reference, commit, path, files, .. } = table;
        if path.as_ref().is_some_and(|path| Path::new(path).is_absolute()) {
            bail!(Invalid, "the `path` of `{name}` is absolute");
        }
        let is_commit = |text: &str| matches!(text.len(), 40 | 64) && text.bytes().all(|it| it.is_ascii_hexdigit());
        let source = match (registry, entry, digest, git, commit, path, files) {
            (Some(id), Some(entry), Some(digest), None, None, None, Some(files)) => {
                Source::Registry { id, entry, digest, files }
            }
            (None, None, None, Some(url), Some(commit), path, Some(files)) if is_commit(&commit) => {
                Source::Git { url, reference, commit, path: path.unwrap_or_default(), files }
            }
            (None, None, None, None, None, Some(path), files) => Source::Path { path, files },
            _ => bail!(Invalid, "`{name}` needs one whole source: a registry release, a git commit or a path"),
        };
        let dependencies = table.dependencies.iter().map(|it| (it.name.clone(), it.range_or_any())).collect();
        let name = if table.canary { name.canary(&version) } else { name };
        let (kind, python) = (table.kind.unwrap_or(Kind::Instructions), table.python);
        Ok(Self { name, version, kind, source, python, dependencies, direct: table.direct, local: table.local })
    }
}

impl From<LockedSkill> for SkillTable {
    fn from(skill: LockedSkill) -> Self {
        let dependencies = skill.dependencies.into_iter().map(|(name, range)| Requirement { name, range: Some(range) });
        let table = Self {
            name: skill.name.base(),
            canary: skill.name.is_canary(),
            version: skill.version,
            kind: Some(skill.kind).filter(|kind| *kind != Kind::Instructions),
            python: skill.python,
            registry: skill.source.registry(),
            entry: None,
            digest: None,
            git: None,
            reference: None,
            commit: None,
            path: None,
            files: skill.source.files(),
            dependencies: dependencies.collect(),
            direct: skill.direct,
            local: skill.local,
        };
        match skill.source {
            Source::Registry { entry, digest, .. } => Self { entry: Some(entry), digest: Some(digest), ..table },
            Source::Git { url, reference, commit, path, .. } => {
                let path = Some(path).filter(|path| !path.is_empty());
                Self { git: Some(url), reference, commit: Some(commit), path, ..table }
            }
            Source::Path { path, .. } => Self { path: Some(path), ..table },
        }
    }
}
