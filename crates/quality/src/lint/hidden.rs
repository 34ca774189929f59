//! Characters that make a model read other text than a reviewer sees.

use super::{Finding, Rule, Sheet};

const MOST_PER_FILE: usize = 5;
/// The one emoji that tag characters belong to: they spell the region of a flag.
const FLAG: char = '\u{1f3f4}';
const LONGEST_REGION: usize = 7;

fn is_tag(character: char) -> bool {
    matches!(character, '\u{e0000}'..='\u{e007f}')
}

pub(super) fn check(sheet: &Sheet, found: &mut Vec<Finding>) {
    let (text, limit) = (&sheet.text, found.len() + MOST_PER_FILE);
    let mut next_line = 0;
    // The first bytes, in UTF-8, of the two ranges.
    for at in memchr::memchr2_iter(0xe2, 0xf3, text.as_bytes()) {
        let Some(character) = text[at..].chars().next().filter(|_| at >= next_line) else { continue };
        let is_of_flag = || text[..at].chars().rev().take(LONGEST_REGION).find(|&it| !is_tag(it)) == Some(FLAG);
        let effect = match character {
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => "changes the order in which text is shown",
            _ if is_tag(character) && !is_of_flag() => "is text that only a model can read",
            _ => continue,
        };
        let message = format!("the hidden character U+{:04X} {effect}", character as u32);
        let fix = "delete it, so that a reviewer sees what a model reads";
        found.push(sheet.finding(Rule::HiddenCharacters, at..at + character.len_utf8(), message, fix));
        if found.len() == limit {
            return;
        }
        next_line = text[at..].find('\n').map_or(text.len(), |length| at + length);
    }
}
