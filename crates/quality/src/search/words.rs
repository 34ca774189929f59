//! Text as search terms. Documents and queries go through the same rules:
//!
//! - Case, width, ligatures and accents are ignored.
//! - A word is a run of letters and digits. One with changes of case or digits inside also gives its parts, so
//!   `GitHub` is found by `github` and by `hub`, and `pdf2text` by `pdf`.
//! - English stop words are dropped, and other words are cut to their Snowball stem.
//! - A script that has no spaces gives each character, and each pair of neighbours.

use std::sync::LazyLock;

use foldhash::HashSet;
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// Anything longer, in bytes, is encoded data.
const LONGEST_WORD: usize = 64;

static STOP_WORDS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("stop_words.txt").split_whitespace().collect());

/// The terms of `text`, in order and with repeats.
pub fn tokenize(text: &str) -> Vec<String> {
    let mut terms = Vec::new();
    runs(text).for_each(|run| terms_of_run(run, &mut |term| terms.push(term.to_owned())));
    terms
}

/// The terms of a query, each once.
pub fn query_terms(query: &str) -> Vec<String> {
    let mut terms = tokenize(query);
    terms.sort_unstable();
    terms.dedup();
    terms
}

/// The pieces between ASCII spaces and punctuation. They are cheap to find, and no term spans two.
pub(super) fn runs(text: &str) -> impl Iterator<Item = &str> {
    let inside = |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii();
    let mut rest = text;
    std::iter::from_fn(move || {
        let from_start = &rest[rest.as_bytes().iter().position(inside)?..];
        let length = from_start.as_bytes().iter().position(|byte| !inside(byte)).unwrap_or(from_start.len());
        let run;
        (run, rest) = from_start.split_at(length);
        Some(run)
    })
}

pub(super) fn terms_of_run(run: &str, emit: &mut impl FnMut(&str)) {
    if run.is_ascii() {
        return terms_of_word(run, emit);
    }
    let text = normalised(run);
    for mut rest in text.split(|it: char| !it.is_alphanumeric() && !is_combining_mark(it)) {
        while let Some(unspaced) = rest.chars().next().map(is_unspaced) {
            let piece;
            (piece, rest) = rest.split_at(rest.find(|it| is_unspaced(it) != unspaced).unwrap_or(rest.len()));
            if unspaced { characters_and_pairs(piece, emit) } else { terms_of_word(piece, emit) }
        }
    }
}

/// The one spelling of all the ways to type a name.
pub fn name_key(name: &str) -> Box<str> {
    runs(&normalised(name).to_lowercase()).collect::<Vec<_>>().join("_").into()
}

fn normalised(text: &str) -> String {
    let is_ornament = |it: &char| matches!(it, '\u{300}'..='\u{36f}' | '\u{ad}' | '\u{fe00}'..='\u{fe0f}');
    text.nfkd().filter(|it| !is_ornament(it)).nfc().collect()
}

fn is_unspaced(character: char) -> bool {
    matches!(character,
        '\u{e00}'..='\u{eff}' // Thai, Lao
        | '\u{1000}'..='\u{109f}' // Myanmar
        | '\u{1780}'..='\u{17ff}' // Khmer
        | '\u{3005}'..='\u{3007}' | '\u{3040}'..='\u{30ff}' // kana
        | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}' // Han
        | '\u{ac00}'..='\u{d7af}' // Hangul, whose particles join the word before
    )
}

fn characters_and_pairs(text: &str, emit: &mut impl FnMut(&str)) {
    let mut previous = None;
    for (start, character) in text.char_indices() {
        let end = start + character.len_utf8();
        if let Some(previous) = previous.replace(start) {
            emit(&text[previous..end]);
        }
        emit(&text[start..end]);
    }
}

fn terms_of_word(word: &str, emit: &mut impl FnMut(&str)) {
    if word.len() > LONGEST_WORD {
        return;
    }
    stem(word, emit);
    let mut start = 0;
    let neighbours = word.chars().zip(word.char_indices().skip(1));
    let cuts = neighbours.filter(|&(before, (at, _))| starts_part(before, &word[at..])).map(|(_, (at, _))| at);
    for end in cuts.chain([word.len()]) {
        let part = &word[std::mem::replace(&mut start, end)..end];
        if (2..word.len()).contains(&part.len()) {
            stem(part, emit);
        }
    }
}

fn starts_part(before: char, rest: &str) -> bool {
    let mut rest = rest.chars();
    let Some(first) = rest.next() else { return false };
    // `URLTool` has two parts, and `URLs` has one.
    let ends_acronym = || rest.take(2).filter(|it| it.is_lowercase()).count() == 2;
    before.is_numeric() != first.is_numeric() || (first.is_uppercase() && (before.is_lowercase() || ends_acronym()))
}

fn stem(word: &str, emit: &mut impl FnMut(&str)) {
    let word = word.to_lowercase();
    if !STOP_WORDS.contains(word.as_str()) {
        emit(&Stemmer::create(Algorithm::English).stem(&word));
    }
}
