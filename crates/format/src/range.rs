//! Version ranges: cargo's, except that a bare `2.1.0` means exactly that version.
//!
//! npm's `2.x`, `>=1 <3`, `^1 || ^2` and `latest` are read too. A pre-release matches only a range that names a
//! pre-release of the same three numbers.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use semver::{Version, VersionReq};

use crate::memo::Memo;
use crate::{Error, Name, Result, error, stored_as_string};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Range {
    text: Arc<str>,
    alternatives: Arc<[VersionReq]>,
}

stored_as_string!(Range, "a version range, such as `^2`, `>=1 <3` or `2.1.0`");

impl Range {
    /// Every version that is not a pre-release.
    pub fn any() -> Self {
        Self { text: "*".into(), alternatives: [VersionReq::STAR].into() }
    }

    pub fn exactly(version: &Version) -> Self {
        version.to_string().parse().expect("a version is a range")
    }

    /// `version` and its compatible successors.
    pub fn caret(version: &Version) -> Self {
        format!("^{version}").parse().expect("a caret and a version are a range")
    }

    pub fn matches(&self, version: &Version) -> bool {
        self.alternatives.iter().any(|alternative| alternative.matches(version))
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }
}

/// Rewrites one alternative in cargo's syntax.
fn in_cargo_syntax(alternative: &str) -> String {
    let mut comparators = Vec::new();
    let mut operator = String::new();
    for word in alternative.split([' ', '\t', ',']).filter(|word| !word.is_empty()) {
        let version = word.trim_start_matches(['<', '>', '=', '^', '~']);
        operator.push_str(&word[..word.len() - version.len()]);
        if version.is_empty() {
            continue;
        }
        let version = version.strip_prefix(['v', 'V']).unwrap_or(version);
        if operator == "==" || (operator.is_empty() && Version::parse(version).is_ok()) {
            operator = "=".into();
        }
        comparators.push(std::mem::take(&mut operator) + version);
    }
    comparators.join(", ") + &operator
}

impl FromStr for Range {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        thread_local!(static KNOWN: Memo<Range> = Memo::default());
        KNOWN.with(|known| known.get_or_parse(text, Self::parse))
    }
}

impl Range {
    fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        if text.is_empty() || text.eq_ignore_ascii_case("latest") {
            return Ok(Self::any());
        }
        let alternatives: Result<_, _> = text.split("||").map(|part| in_cargo_syntax(part).parse()).collect();
        match alternatives {
            Ok(alternatives) => Ok(Self { text: text.into(), alternatives }),
            Err(fault) => Err(error!(Invalid, "`{text}` is not a version range: {fault}")
                .hint("write a range such as `^2`, `~2.1`, `>=1 <3` or `2.1.0`")),
        }
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

/// `NAME` or `NAME@RANGE`.
#[derive(Clone, PartialEq, Eq)]
pub struct Requirement {
    pub name: Name,
    pub range: Option<Range>,
}

stored_as_string!(Requirement, "a skill and an optional version range: `NAME` or `NAME@RANGE`");

impl Requirement {
    pub fn range_or_any(&self) -> Range {
        self.range.clone().unwrap_or_else(Range::any)
    }
}

impl FromStr for Requirement {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, range) = text.split_once('@').map_or((text, None), |(name, range)| (name, Some(range)));
        Ok(Self { name: name.trim().parse()?, range: range.map(str::parse).transpose()? })
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.range {
            Some(range) => write!(f, "{}@{range}", self.name),
            None => write!(f, "{}", self.name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSIONS: [&str; 7] = ["0.2.1", "0.3.0", "1.0.0", "2.1.0-rc.1", "2.1.0", "2.2.0", "3.0.0"];

    #[test]
    fn each_spelling_matches_what_its_users_expect() {
        for (range, expected) in [
            ("^2", "2.1.0 2.2.0"),
            ("2", "2.1.0 2.2.0"),
            ("2.1", "2.1.0 2.2.0"),
            ("2.1.0", "2.1.0"),
            ("v2.1.0", "2.1.0"),
            ("==2.1.0", "2.1.0"),
            ("2.x", "2.1.0 2.2.0"),
            ("2.1.x", "2.1.0"),
            ("~2.1", "2.1.0"),
            ("^0.2", "0.2.1"),
            (">=1 <3", "1.0.0 2.1.0 2.2.0"),
            (" >= 1, < 3 ", "1.0.0 2.1.0 2.2.0"),
            ("^1 || ^3", "1.0.0 3.0.0"),
            ("^2.1.0-rc.1", "2.1.0-rc.1 2.1.0 2.2.0"),
            ("latest", "0.2.1 0.3.0 1.0.0 2.1.0 2.2.0 3.0.0"),
        ] {
            let parsed: Range = range.parse().unwrap();
            let matched: Vec<_> = VERSIONS.into_iter().filter(|text| parsed.matches(&text.parse().unwrap())).collect();
            assert_eq!(matched.join(" "), expected, "{range}");
        }
    }

    #[test]
    fn half_a_range_is_refused() {
        for range in ["^", ">=1 <", "1 - 2", "^1 ||", "two", "1.2.3.4", ","] {
            assert!(range.parse::<Range>().is_err(), "{range}");
        }
    }
}
