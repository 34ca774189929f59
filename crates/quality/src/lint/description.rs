//! The description is all that a model reads before it picks a skill.

use skillpkg_format::Kind;
use skillpkg_format::skill::Manifest;

use super::{Finding, Rule, Sheet};

const NAMED_RIVALS: usize = 3;

/// Phrases that start a condition, for or against using a skill.
const ENGLISH_CUES: &str = "when,whenever,if,unless,trigger,triggers,triggered,invoke,invoked,activate,activates,\
    activated,use for,use to,use it,use this,use before,use after,use during,use on,use in,use at,use with,use as,\
    use only,use proactively,use case,use cases,used for,used to,used before,used after,be used,must use,useful for,\
    ideal for,perfect for,best for,suited for,suitable for,not for,only for,do not,don t,never,instead,rather than,\
    for requests,for tasks,for questions,user asks,user wants,user needs,user says,asked to,call this,call it";
const CHINESE_CUES: &str = "当,當,时使用,時使用,时调用,時調用,时用,时，,時，,时。,時。,适用,適用,适合,適合,用于,用於,\
    场景,場景,触发,觸發,如果,不要,请勿,請勿,不用,需要";

/// Words that tell English from the other languages of its script.
const ENGLISH_WORDS: &str = "the and for with from of to that this your into by using it or what create generate \
    extract read write convert build analyze analyse search find manage send check return review file tool skill";
const OTHER_WORDS: &str = "de la el los las para con del una que y le les des du et pour une avec und der das mit für \
    von ein eine aus um uma em il di che per het een voor van dan yang untuk dengan och att ve bir için và của";

pub(super) fn check(manifest: &Manifest, sheet: &Sheet, rivals: &[String], found: &mut Vec<Finding>) {
    // No model picks a library.
    if manifest.kind == Kind::Library {
        return;
    }
    let keys = [sheet.key(&["description"]), sheet.key(&["intent", "summary"])];
    let key = keys.into_iter().flatten().min_by_key(|key| key.start);
    let is_stated = manifest.data_file.is_some() || manifest.front_matter.contains_key("description");
    let span = key.unwrap_or_else(|| sheet.line(1));
    if is_stated && says_when(&manifest.description) == Some(false) {
        let message = "the description says neither when to use this skill nor when not to";
        let fix = "add `Use when …`, with the requests that it serves, and `Do not use for …`";
        found.push(sheet.finding(Rule::WhenToUse, span.clone(), message, fix));
    }
    if !rivals.is_empty() {
        let fix = "say in the description what sets this skill apart, or improve the other one instead";
        let message = format!("a model could confuse this skill with {}", some_of(rivals));
        found.push(sheet.finding(Rule::Overlap, span, message, fix));
    }
}

/// The first few of `rivals`, and how many more there are.
pub fn some_of(rivals: &[String]) -> String {
    let (named, others) = rivals.split_at(rivals.len().min(NAMED_RIVALS));
    let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
    named.join(", ") + &more
}

/// `None` for a language that these rules cannot judge.
fn says_when(description: &str) -> Option<bool> {
    let text = description.to_lowercase();
    let is_han = |it: char| matches!(it, '\u{3400}'..='\u{9fff}');
    let words: Vec<_> = text.split(|it: char| !it.is_alphabetic() || is_han(it)).filter(|it| !it.is_empty()).collect();
    let spaced = format!(" {} ", words.join(" "));
    let has_phrase = |cue: &str| {
        spaced
            .match_indices(cue)
            .any(|(at, _)| spaced[..at].ends_with(' ') && spaced[at + cue.len()..].starts_with(' '))
    };
    if ENGLISH_CUES.split(',').any(has_phrase) {
        return Some(true);
    }
    if text.contains(is_han) {
        let is_japanese_or_korean = text.contains(|it| matches!(it, '\u{3040}'..='\u{30ff}' | '\u{ac00}'..='\u{d7af}'));
        return (!is_japanese_or_korean).then(|| CHINESE_CUES.split(',').any(|cue| text.contains(cue)));
    }
    let number = |list: &str| {
        let is_listed =
            |word: &str| list.split(' ').any(|it| it == word || (it.len() > 3 && word.strip_suffix('s') == Some(it)));
        words.iter().filter(|word| is_listed(word)).count()
    };
    let foreign = number(OTHER_WORDS) + words.iter().filter(|word| !word.is_ascii()).count();
    (number(ENGLISH_WORDS) > foreign).then_some(false)
}

#[cfg(test)]
mod tests {
    use super::says_when;

    #[test]
    fn only_english_and_chinese_are_judged() {
        for (description, verdict) in [
            ("Extracts PDF tables.", Some(false)),
            ("Creates a gif of the screen", Some(false)),
            ("Extracts tables. USE WHEN given a PDF.", Some(true)),
            ("Extracts tables. Don’t use it on scans.", Some(true)),
            ("提取PDF中的表格", Some(false)),
            ("提取表格。当用户上传PDF时使用", Some(true)),
            ("PDFから表を抽出します", None),
            ("Extrae las tablas de un PDF", None),
            ("Liest Tabellen aus der Datei", None),
            ("Извлекает таблицы из PDF file", None),
            ("", None),
        ] {
            assert_eq!(says_when(description), verdict, "{description}");
        }
    }
}
