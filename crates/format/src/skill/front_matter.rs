//! `SKILL.md`: YAML front matter between two `---` lines, then Markdown.
//!
//! Agents accept front matter that YAML does not, so when the whole fails each key is read alone, and a value that
//! still fails is taken as the text that it is.

use std::fmt;
use std::path::Path;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use serde::Deserialize;
use serde::de::{DeserializeOwned, Deserializer, MapAccess, Visitor};
use serde_json::{Map, Value};

use super::spelling::is_key;
use crate::tarball::MAX_FRONT_MATTER_BYTES;
use crate::{Observer, Result, error, text};

const METADATA: &str = "metadata";
const MAX_ALIASES: usize = 100;

/// Whether a key's scalar keeps its source text, so that `1.10` is not the number 1.1.
fn is_text(typed: &str) -> bool {
    ["name", "description", "version"].into_iter().any(|key| is_key(typed, key))
}

/// The keys of the front matter, the body after it, and the line at which it stops being YAML.
type Parsed<'a> = (Map<String, Value>, &'a str, Option<usize>);

pub(super) fn parse<'a>(text: &'a str, path: &Path, observer: &dyn Observer) -> Result<Parsed<'a>> {
    let mut lines = text.trim_start().split_inclusive('\n');
    let Some(opening) = lines.next().filter(|line| line.trim_end() == "---") else {
        return Ok((Map::new(), text, None));
    };
    let start = text.len() - text.trim_start().len() + opening.len();
    let first_line = text::line_of(text, start);
    let length: usize = lines.take_while(|line| !matches!(line.trim_end(), "---" | "...")).map(str::len).sum();
    let (yaml, rest) = text[start..].split_at(length);
    if rest.is_empty() {
        if yaml.trim_start().lines().next().and_then(key_of).is_none() {
            return Ok((Map::new(), text, None));
        }
        let error = error!(Invalid, "the front matter that opens here never closes").at(path).on_line(first_line - 1);
        return Err(error.hint("add a line `---` after its last key"));
    }
    if yaml.len() > MAX_FRONT_MATTER_BYTES {
        let error = error!(Invalid, "the front matter is larger than {} KiB", MAX_FRONT_MATTER_BYTES >> 10);
        return Err(error.at(path).on_line(first_line).hint("move most of it into the body"));
    }
    let body = rest.split_once('\n').map_or("", |(_, body)| body);
    let fault = match from_yaml::<Option<Keys>>(yaml, MAX_ALIASES) {
        Ok(keys) => return Ok((keys.unwrap_or_default().0, body, None)),
        Err(line) => first_line + line.saturating_sub(1),
    };
    if let Some(conflict) = text::merge_conflict(&text[..start + length], path) {
        return Err(conflict);
    }
    let warn = |line, message: String| observer.warn(error!(Invalid, "{message}").at(path).on_line(line));
    Ok((key_by_key(&yaml.lines().collect::<Vec<_>>(), first_line, true, &warn), body, Some(fault)))
}

/// Fails with the line of the fault.
fn from_yaml<T: DeserializeOwned>(yaml: &str, max_aliases: usize) -> Result<T, usize> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        strict_booleans: true,
        budget: serde_saphyr::budget! {
            max_aliases: max_aliases,
            max_nodes: MAX_FRONT_MATTER_BYTES,
            max_total_scalar_bytes: 4 * MAX_FRONT_MATTER_BYTES,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 10_000 },
    };
    serde_saphyr::from_str_with_options(yaml, options)
        .map_err(|fault| fault.location().map_or(1, |at| at.line() as usize))
}

/// The key that `line` starts with, and the rest of the line.
fn key_of(line: &str) -> Option<(&str, &str)> {
    let (key, rest) = line.split_once([':', '：'])?;
    let key = key.trim_end().trim_matches(['"', '\'']);
    let is_word = key.chars().all(|character| character.is_alphanumeric() || "-_.".contains(character));
    (is_word && key.starts_with(char::is_alphanumeric) && !rest.starts_with("//")).then_some((key, rest))
}

fn key_by_key(lines: &[&str], first_line: usize, top: bool, warn: &dyn Fn(usize, String)) -> Map<String, Value> {
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let margin = lines.iter().find(|line| key_of(line.trim_start()).is_some()).map_or(0, |line| indent(line));
    let lines: Vec<_> = lines.iter().map(|line| &line[indent(line).min(margin)..]).collect();
    let mut keys = Map::new();
    let mut next_line = first_line;
    for entry in lines.chunk_by(|_, line| key_of(line).is_none()) {
        let line = next_line;
        next_line += entry.len();
        let Some((key, rest)) = key_of(entry[0]) else {
            if let Some(at) = entry.iter().position(|line| !line.trim().is_empty() && !line.trim().starts_with('#')) {
                warn(line + at, "this line of the front matter has no key, so it is passed over".into());
            }
            continue;
        };
        if keys.contains_key(key) {
            warn(line, format!("`{key}` appears twice, and the first counts"));
            continue;
        }
        let yaml = entry.join("\n");
        // No aliases, or each key would have a budget of its own to multiply.
        let strict = from_yaml::<Keys>(&yaml, 0).ok().map(|keys| keys.0);
        let loose = || from_yaml::<Map<_, _>>(&yaml, 0).ok().filter(|_| !is_text(key));
        let is_table = top && is_key(key, METADATA) && rest.trim().is_empty();
        let value = match strict.or_else(|| (!is_table).then(loose)?).and_then(|mut keys| keys.remove(key)) {
            Some(value) => value,
            None if is_table => key_by_key(&entry[1..], line + 1, false, warn).into(),
            None => {
                warn(line, format!("`{key}` needs quotes to be YAML text, so it is read as it stands"));
                as_text(rest, &entry[1..]).into()
            }
        };
        keys.insert(key.into(), value);
    }
    keys
}

fn as_text(first: &str, more: &[&str]) -> String {
    let first = Some(first.trim()).filter(|first| !matches!(*first, ">" | ">-" | ">+" | "|" | "|-" | "|+"));
    let more = more.iter().filter(|line| !line.starts_with('#')).map(|line| line.trim());
    let text = first.into_iter().chain(more).filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ");
    let unquoted = ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote));
    unquoted.unwrap_or(&text).to_owned()
}

#[derive(Default)]
struct Keys(Map<String, Value>);

impl<'de> Deserialize<'de> for Keys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Keys {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("keys and values")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            let value = match key.as_str() {
                key if is_text(key) => map.next_value::<Option<String>>()?.into(),
                key if is_key(key, METADATA) => map.next_value::<Option<Self>>()?.map(|keys| keys.0).into(),
                _ => map.next_value()?,
            };
            self.0.insert(key, value);
        }
        Ok(self)
    }
}

/// The first paragraph that has words of its own, outside lists; failing that, the first heading.
pub(super) fn first_prose(body: &str) -> Option<String> {
    let (mut words, mut heading) = (String::new(), None);
    let (mut hidden, mut links, mut is_prose) = (0, 0, false);
    for event in Parser::new_ext(body, Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::List(_) | Tag::Image { .. }) => hidden += 1,
            Event::End(TagEnd::List(_) | TagEnd::Image) => hidden -= 1,
            _ if hidden > 0 => {}
            Event::Start(Tag::Link { .. }) => links += 1,
            Event::End(TagEnd::Link) => links -= 1,
            Event::Start(Tag::Paragraph | Tag::Heading { .. }) => (words, is_prose) = (String::new(), false),
            Event::Text(text) | Event::Code(text) => {
                is_prose |= links == 0 && text.contains(char::is_alphabetic);
                words.push_str(&text);
            }
            Event::SoftBreak | Event::HardBreak => words.push(' '),
            Event::End(TagEnd::Paragraph) if is_prose => return Some(words.trim().into()),
            Event::End(TagEnd::Heading(_)) if is_prose && heading.is_none() => heading = Some(words.trim().into()),
            _ => {}
        }
    }
    heading
}
