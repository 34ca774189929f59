//! Version ranges: cargo's, except that a bare `2.1.0` means exactly that version.
//!
//! npm's `2.x`, `>=1 <3`, `^1 || ^2` and `latest` are read too. A pre-release matches only a range that names a
//! pre-release of the same three numbers.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use semver::{Comparator, Op, Version, VersionReq};

use crate::memo::Memo;
use crate::text::excerpt;
use crate::{Error, Name, Result, error, stored_as_string};

/// Each part is tried on each release, so a long range would slow everyone who resolves it.
const MAX_WORDS: usize = 128;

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

    /// The indices of the items that match, among `sorted`, which has its lowest version first.
    ///
    /// Those far outside the range are never looked at, so a pin costs a binary search.
    pub fn select<'a, T>(
        &self,
        sorted: &'a [T],
        version_of: impl Fn(&'a T) -> &'a Version,
    ) -> impl DoubleEndedIterator<Item = usize> {
        let (mut lowest, mut highest) = ([u64::MAX; 3], [0; 3]);
        for alternative in &*self.alternatives {
            let bounds = alternative.comparators.iter().map(bounds);
            lowest = lowest.min(bounds.clone().map(|(low, _)| low).max().unwrap_or([0; 3]));
            highest = highest.max(bounds.map(|(_, high)| high).min().unwrap_or([u64::MAX; 3]));
        }
        let numbers = |item| {
            let Version { major, minor, patch, .. } = *version_of(item);
            [major, minor, patch]
        };
        // Unlike `partition_point`, this lends each item for as long as the slice lives.
        let side = |is_before| if is_before { Ordering::Less } else { Ordering::Greater };
        let (Ok(start) | Err(start)) = sorted.binary_search_by(|item| side(numbers(item) < lowest));
        let (Ok(end) | Err(end)) = sorted.binary_search_by(|item| side(numbers(item) <= highest));
        (start..end).filter(move |&index| self.matches(version_of(&sorted[index])))
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }
}

/// Every version that `comparator` matches has its three numbers between these, ends included.
fn bounds(&Comparator { op, major, minor, patch, .. }: &Comparator) -> ([u64; 3], [u64; 3]) {
    let [low, high] = [0, u64::MAX].map(|open| [major, minor.unwrap_or(open), patch.unwrap_or(open)]);
    match op {
        Op::Exact | Op::Wildcard => (low, high),
        Op::Greater | Op::GreaterEq => (low, [u64::MAX; 3]),
        Op::Less | Op::LessEq => ([0; 3], high),
        Op::Caret if major > 0 => (low, [major, u64::MAX, u64::MAX]),
        Op::Caret | Op::Tilde => (low, [major, high[1], u64::MAX]),
        _ => ([0; 3], [u64::MAX; 3]),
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
        let refuse = |why: &dyn fmt::Display| {
            error!(Invalid, "`{}` is not a version range: {why}", excerpt(text))
                .hint("write a range such as `^2`, `~2.1`, `>=1 <3` or `2.1.0`")
        };
        if text.split(['|', ',', ' ', '\t']).filter(|word| !word.is_empty()).nth(MAX_WORDS).is_some() {
            return Err(refuse(&format_args!("it has more than {MAX_WORDS} parts")));
        }
        let alternatives: Result<_, _> = text.split("||").map(|part| in_cargo_syntax(part).parse()).collect();
        Ok(Self { text: text.into(), alternatives: alternatives.map_err(|fault: semver::Error| refuse(&fault))? })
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
    fn selecting_agrees_with_matching_each_version() {
        let numbers = (0..27).map(|it| format!("{}.{}.{}", it / 9, it / 3 % 3, it % 3));
        let texts: Vec<_> = numbers.flat_map(|it| [format!("{it}-rc.1"), it]).collect();
        let versions: Vec<Version> = texts.iter().map(|it| it.parse().unwrap()).collect();
        let partial = ["0", "1", "0.0", "0.1", "1.1", "1.x", "1.1.x"];
        for text in texts.iter().map(String::as_str).chain(partial) {
            for operator in ["", "=", "<", "<=", ">", ">=", "^", "~"] {
                for rest in ["", ", <2", ", >=0.1.1-rc.1", " || ^2.1", " || *"] {
                    let range: Range = format!("{operator}{text}{rest}").parse().unwrap();
                    let expected = (0..versions.len()).filter(|&index| range.matches(&versions[index]));
                    assert!(range.select(&versions, |it| it).eq(expected), "{range}");
                }
            }
        }
    }

    #[test]
    fn half_a_range_is_refused() {
        for range in ["^", ">=1 <", "1 - 2", "^1 ||", "two", "1.2.3.4", ",", &["1"; MAX_WORDS + 1].join("||")] {
            assert!(range.parse::<Range>().is_err(), "{range}");
        }
    }
}
