//! Skill names: 1 to 64 of `a-z`, `0-9`, `-` and `_`, starting with a letter or digit.
//!
//! Case is ignored and `-` equals `_`, so look-alikes are one name. A [`Name`] keeps its spelling for display.
//!
//! A canary is a second version of a skill in one environment. It goes by the name of its folder, `NAME@VERSION`, which
//! nothing can be published under.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;
use std::sync::Arc;

use crate::text::excerpt;
use crate::{Error, Result, Version, error, stored_as_string};

#[derive(Clone)]
pub struct Name {
    spelling: Arc<str>,
    key: Arc<str>,
}

stored_as_string!(Name, "a name: 1 to 64 letters, digits, `-` and `_`");

impl Name {
    pub const MAX_LEN: usize = 64;

    pub fn as_str(&self) -> &str {
        &self.spelling
    }

    /// The one spelling that all look-alikes share, with `_` for `-`.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The name of this skill's canary at `version`.
    #[must_use]
    pub fn canary(&self, version: &Version) -> Self {
        Self { spelling: format!("{self}@{version}").into(), key: format!("{}@{version}", self.key).into() }
    }

    pub fn is_canary(&self) -> bool {
        self.key.contains('@')
    }

    pub fn canary_version(&self) -> Option<Version> {
        self.spelling.split_once('@')?.1.parse().ok()
    }

    /// The name that the skill is published under.
    #[must_use]
    pub fn base(&self) -> Self {
        match (self.spelling.split_once('@'), self.key.split_once('@')) {
            (Some((spelling, _)), Some((key, _))) => Self { spelling: spelling.into(), key: key.into() },
            _ => self.clone(),
        }
    }

    /// For the stored fields that may also name a canary.
    pub fn deserialize_with_canary<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        use serde::de::Error;
        let text: String = serde::Deserialize::deserialize(deserializer)?;
        let (name, version) = text.split_once('@').map_or((&*text, None), |(name, version)| (name, Some(version)));
        let name: Self = name.parse().map_err(Error::custom)?;
        version.map_or(Ok(name.clone()), |version| Ok(name.canary(&version.parse().map_err(Error::custom)?)))
    }

    /// Whether a name may hold `character`, in either case.
    pub fn allows(character: char) -> bool {
        character.is_ascii_alphanumeric() || matches!(character, '-' | '_')
    }
}

impl FromStr for Name {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let starts_well = text.starts_with(|first: char| first.is_ascii_alphanumeric());
        if !starts_well || text.len() > Self::MAX_LEN || !text.chars().all(Self::allows) {
            return Err(error!(
                Invalid,
                "`{}` is not a name: use 1 to 64 letters, digits, `-` and `_`, starting with a letter or digit",
                excerpt(text)
            ));
        }
        let spelling: Arc<str> = text.to_ascii_lowercase().into();
        let key = if spelling.contains('-') { spelling.replace('-', "_").into() } else { spelling.clone() };
        Ok(Self { spelling, key })
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.spelling)
    }
}

impl AsRef<str> for Name {
    fn as_ref(&self) -> &str {
        &self.spelling
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for Name {}

impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key.hash(state);
    }
}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key.cmp(&other.key)
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn look_alikes_are_one_name_and_keep_their_spelling() {
        let (dashed, underscored): (Name, Name) = ("PDF-Text".parse().unwrap(), "pdf_text".parse().unwrap());
        assert_eq!(dashed, underscored);
        assert_eq!((dashed.as_str(), dashed.key()), ("pdf-text", "pdf_text"));
    }

    #[test]
    fn nothing_that_could_be_a_path_or_a_flag_is_a_name() {
        for text in ["", "..", "a/b", "-a", "_a", "a b", "a.b", "é", &"a".repeat(65)] {
            assert!(text.parse::<Name>().is_err(), "{text}");
        }
    }
}
