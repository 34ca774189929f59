//! Names, versions and lists as authors write them.

use crate::{Name, Version};

/// The name that a manifest states, if it is one.
pub(super) fn name(text: &str) -> Option<Name> {
    text.trim().trim_matches(['-', '_']).parse().ok()
}

/// Whether `typed` is `key` but for letter case and the spaces round it.
pub(super) fn is_key(typed: &str, key: &str) -> bool {
    typed.trim().eq_ignore_ascii_case(key)
}

/// The value of `key`, preferring its own spelling.
pub(super) fn value_of<K: AsRef<str>, V>(table: impl IntoIterator<Item = (K, V)>, key: &str) -> Option<V> {
    let spellings = table.into_iter().filter(|(typed, _)| is_key(typed.as_ref(), key));
    spellings.min_by_key(|(typed, _)| (typed.as_ref() != key, typed.as_ref().to_owned())).map(|(_, value)| value)
}

/// Whether `typed` is so like `key` that it can hardly be another word.
pub(super) fn is_slip(typed: &str, key: &str) -> bool {
    let [typed, key] = [typed, key].map(|word| word.replace(['_', '-', ' '], "").to_lowercase());
    let allowed = key.len() / 6;
    typed.len().abs_diff(key.len()) <= allowed && strsim::osa_distance(&typed, &key) <= allowed
}

/// A folder's name, with a `-` for each run of characters that a name cannot hold.
pub fn name_from_folder(folder: &str) -> Option<Name> {
    let words: Vec<_> = folder.split(|character| !Name::allows(character)).filter(|word| !word.is_empty()).collect();
    name(&words.join("-"))
}

/// Reads `v2.1` as 2.1.0 and `2025.01.05` as 2025.1.5.
pub(super) fn version(text: &str) -> Option<Version> {
    let text = text.trim();
    let text = text.strip_prefix(['v', 'V']).unwrap_or(text);
    let (numbers, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let numbers: Vec<u64> = numbers.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
    let (major, minor, patch) = match numbers[..] {
        // `2025-01-05` is a date, not a pre-release of version 2025.
        [major] if suffix.is_empty() => (major, 0, 0),
        [major, minor] => (major, minor, 0),
        [major, minor, patch] => (major, minor, patch),
        _ => return None,
    };
    format!("{major}.{minor}.{patch}{suffix}").parse().ok()
}

/// A Python version specifier: a bare `3.9` is at least 3.9.
pub(super) fn python(text: &str) -> Option<String> {
    let text: String = text.split_whitespace().collect();
    let is_version = |text: &str| {
        text.starts_with(|first: char| first.is_ascii_digit())
            && text.strip_suffix(".*").unwrap_or(text).split('.').all(|part| part.parse::<u32>().is_ok())
    };
    let bare = text.trim_end_matches('+').trim_end_matches(".*").trim_end_matches(".x");
    if is_version(bare) {
        return Some(format!(">={bare}"));
    }
    let is_clause = |clause: &str| {
        [">=", "<=", "==", "!=", "~=", ">", "<"]
            .iter()
            .find_map(|sign| clause.strip_prefix(sign))
            .is_some_and(is_version)
    };
    text.split(',').all(is_clause).then_some(text)
}

/// Trims each item, and drops empty and repeated ones.
pub(super) fn tidy<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    let items = items.into_iter().map(|item| item.as_ref().trim().to_owned());
    items.filter(|item| !item.is_empty() && seen.insert(item.clone())).collect()
}
