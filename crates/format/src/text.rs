//! Text as people save and type it.

use std::borrow::Cow;
use std::path::Path;

use serde::de::DeserializeOwned;

use crate::{Error, Result, error};

/// Decodes UTF-8, or what a byte order mark announces, and drops the mark.
pub fn decode<'a>(bytes: &'a [u8], path: &Path) -> Result<Cow<'a, str>> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        let line = line_of(&text, text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0));
        return Err(error!(Invalid, "this is not UTF-8 text").at(path).on_line(line).hint("save the file as UTF-8"));
    }
    Ok(text)
}

/// The line, counted from 1, that holds the byte at `offset`.
pub fn line_of(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

/// Parses TOML, naming the file and line of a fault.
pub fn from_toml<T: DeserializeOwned>(text: &str, path: &Path) -> Result<T> {
    toml::from_str(text).map_err(|fault| {
        if let Some(conflict) = merge_conflict(text, path) {
            return conflict;
        }
        let error = error!(Invalid, "{}", fault.message().trim_end()).at(path);
        match fault.span() {
            Some(span) => error.on_line(line_of(text, span.start)),
            None => error,
        }
    })
}

/// The likely reason why `text` does not parse, if it has git's conflict markers.
pub(crate) fn merge_conflict(text: &str, path: &Path) -> Option<Error> {
    let marker = text.lines().position(|line| line.starts_with("<<<<<<<"))?;
    let error = error!(Invalid, "this file has an unresolved merge conflict").at(path).on_line(marker + 1);
    Some(error.hint("keep one side of each conflict and delete the markers"))
}

/// As much of `text` as a message should quote: a long one loses its middle.
pub fn excerpt(text: &str) -> Cow<'_, str> {
    const EACH_END: usize = 200;
    if text.len() <= 2 * EACH_END {
        return text.into();
    }
    let (start, end) = (text.floor_char_boundary(EACH_END), text.ceil_char_boundary(text.len() - EACH_END));
    format!("{}…{}", &text[..start], &text[end..]).into()
}

/// The candidate that `typed` is most likely a slip for.
pub fn closest<T: AsRef<str>>(typed: &str, candidates: impl IntoIterator<Item = T>) -> Option<T> {
    let allowed = (typed.len() / 3).max(1);
    candidates
        .into_iter()
        .filter(|candidate| candidate.as_ref().len().abs_diff(typed.len()) <= allowed)
        .map(|candidate| (strsim::osa_distance(typed, candidate.as_ref()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by(|a, b| (a.0, a.1.as_ref()).cmp(&(b.0, b.1.as_ref())))
        .map(|(_, candidate)| candidate)
}

impl Error {
    /// Replaces the hint by "did you mean" when a candidate is close to what was typed.
    #[must_use]
    pub fn suggest<T: AsRef<str>>(self, typed: &str, candidates: impl IntoIterator<Item = T>) -> Self {
        match closest(typed, candidates) {
            Some(candidate) => self.hint(format!("did you mean `{}`?", candidate.as_ref())),
            None => self,
        }
    }
}

fn acts_on_terminal(character: char) -> bool {
    let turns_direction = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    turns_direction || (character.is_control() && !matches!(character, '\n' | '\t'))
}

/// `text` with control codes spelt out as JSON spells them.
pub fn inert(text: &str) -> Cow<'_, str> {
    if !text.contains(acts_on_terminal) {
        return text.into();
    }
    let spell = |it| if acts_on_terminal(it) { format!("\\u{:04x}", it as u32) } else { it.to_string() };
    text.chars().map(spell).collect::<String>().into()
}

/// `1 skill`, `2 skills`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Stores a type as the string that its `Display` writes and its `FromStr` reads.
#[macro_export]
macro_rules! stored_as_string {
    ($type:ty, $description:literal) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
                struct Visitor;

                impl serde::de::Visitor<'_> for Visitor {
                    type Value = $type;

                    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                        f.write_str($description)
                    }

                    fn visit_str<E: serde::de::Error>(self, text: &str) -> std::result::Result<$type, E> {
                        text.parse().map_err(E::custom)
                    }
                }

                deserializer.deserialize_str(Visitor)
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": "string", "description": $description })
            }
        }

        impl std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }
    };
}
