//! What a log line can say.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;
use semver::Version;
use serde::{Deserialize, Serialize};

use crate::lock::PythonNeeds;
use crate::tarball::{MAX_DESCRIPTION_CHARS, MAX_PACKED_BYTES};
use crate::{Digest, Kind, Name, PublicKey, Range, Requirement, Result, bail};

/// A canary's folder is named after its version.
const MAX_VERSION_BYTES: usize = 128;

/// The signed part of a line.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry<A> {
    pub format: u32,
    /// Absent from the first line of `registry.log`, whose hash it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub registry: Option<Digest>,
    /// Absent in `registry.log`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skill: Option<Name>,
    /// The hash of the line before; absent from a first line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prev: Option<Digest>,
    /// For people only: no rule reads it.
    pub time: Timestamp,
    pub key: PublicKey,
    pub action: A,
}

/// A place in a log: the number of lines up to it, and the hash of the last of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Head {
    pub lines: usize,
    pub hash: Digest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Admin,
    Publisher,
    Reader,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum RegistryAction {
    /// The first line. Its signer is the first admin.
    Init {
        admin: Name,
        /// Keeps two registries apart that one key makes in one second.
        nonce: String,
        /// The object store that holds the tarballs, if git does not.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        packages: Option<String>,
    },
    AddMember {
        name: Name,
        key: PublicKey,
        role: Role,
    },
    Revoke(Revocation),
    /// An admin's stops any token with this id; another member's, only their own.
    RevokeToken {
        id: String,
    },
}

/// Ends a key's authority. What it signed past these heads, or in a log not named here, is void.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Revocation {
    pub key: PublicKey,
    pub registry: Head,
    pub skills: BTreeMap<Name, Head>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum SkillAction {
    Release(Release),
    Yank {
        version: Version,
        yank: Yank,
    },
    Unyank {
        version: Version,
    },
    Deprecate(Deprecation),
    /// Lifts the flag on `range`, or every flag if there is no range.
    Undeprecate {
        range: Option<Range>,
    },
    /// Replaces the list of owners.
    Owners {
        keys: Vec<PublicKey>,
    },
}

/// What resolving and listing need to know of one version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Release {
    pub version: Version,
    pub kind: Kind,
    pub description: String,
    /// Of the tarball.
    pub digest: Digest,
    pub size: u64,
    /// Of the files inside, so that it is the same however they were compressed.
    pub files: Digest,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub dependencies: BTreeMap<Name, Range>,
    /// So that a lock can pin packages without the tarball.
    #[serde(default, skip_serializing_if = "PythonNeeds::is_empty")]
    pub python: PythonNeeds,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keywords: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// The manifest's own name, when the skill was published under another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renamed_from: Option<Name>,
}

impl Release {
    /// Refuses a release that nobody could install, before anyone fetches its tarball.
    pub(super) fn check_limits(&self) -> Result<()> {
        if self.size > MAX_PACKED_BYTES {
            bail!(Invalid, "the tarball is larger than {} MiB", MAX_PACKED_BYTES >> 20);
        }
        if self.description.chars().count() > MAX_DESCRIPTION_CHARS {
            bail!(Invalid, "the description has more than {MAX_DESCRIPTION_CHARS} characters");
        }
        if self.version.pre.len() + self.version.build.len() > MAX_VERSION_BYTES {
            bail!(Invalid, "the version has more than {MAX_VERSION_BYTES} characters after its numbers");
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Yank {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Also stops locked installs and calls.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub security: bool,
    /// The tarball is no longer served. Only an admin may say so, and it cannot be undone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub purged: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Deprecation {
    /// Absent for the whole skill.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub range: Option<Range>,
    pub reason: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replacement: Option<Requirement>,
    /// How calls move to the replacement; absent if they do not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub route: Option<RouteAdvice>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sunset: Option<Date>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RouteAdvice {
    pub ramp_seconds: u64,
    /// Old argument names to new ones.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub map: BTreeMap<String, String>,
}

impl Deprecation {
    /// The rest of a sentence that starts with the skill: the reason, the replacement and the sunset.
    pub fn notice(&self) -> String {
        let replacement = self.replacement.as_ref().map(|it| format!("; use `{it}` instead")).unwrap_or_default();
        let sunset = self.sunset.map(|date| format!("; its sunset is {date}")).unwrap_or_default();
        format!("is deprecated: {}{replacement}{sunset}", self.reason.trim_end_matches('.'))
    }
}

impl std::fmt::Display for Role {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
