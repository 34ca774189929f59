//! Keeps a skill's secrets out of what it prints and raises, which ends up in logs and in a model's context.
//!
//! It guards against accidents, such as a URL with a key in an exception. A skill can always encode a secret.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use skillpkg_format::call::code;

use super::Launch;
use crate::Failure;

const MASK: &str = "***";
/// Masking a shorter value, such as `1` or `true`, would garble the text and protect nothing.
const SHORTEST: usize = 6;
const ESCAPED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// Python's `quote` leaves slashes as they are, and JavaScript's `encodeURIComponent` five other signs.
const ENCODINGS: [&AsciiSet; 3] = [
    ESCAPED_IN_URLS,
    &ESCAPED_IN_URLS.remove(b'/'),
    &ESCAPED_IN_URLS.remove(b'!').remove(b'*').remove(b'\'').remove(b'(').remove(b')'),
];

/// The texts to hide, longest first.
#[derive(Clone)]
pub(super) struct Masks(Vec<String>);

impl Masks {
    pub fn of(launch: &Launch) -> Self {
        let proxies = launch.host.proxies().filter(|_| launch.policy.network);
        let passwords = proxies.filter_map(|proxy| Some(proxy.rsplit_once('@')?.0.rsplit_once(':')?.1));
        Self::new(launch.policy.secrets.iter().map(|(_, value)| value.as_str()).chain(passwords))
    }

    /// Each line of each secret: as it is, as in a quoted string, and as in a URL.
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Self {
        let lines = secrets.into_iter().flat_map(str::lines).map(str::trim).filter(|line| line.len() >= SHORTEST);
        let spellings = |line: &str| {
            let quoted = line.replace('\\', r"\\").replace('"', r#"\""#);
            let in_urls = ENCODINGS.map(|escaped| utf8_percent_encode(line, escaped).to_string());
            let in_form = in_urls[0].replace("%20", "+");
            [line.to_owned(), quoted, in_form].into_iter().chain(in_urls)
        };
        let mut texts: Vec<_> = lines.flat_map(spellings).collect();
        texts.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
        texts.dedup();
        Self(texts)
    }

    pub fn apply(&self, text: String) -> String {
        self.0.iter().fold(text, |text, secret| text.replace(secret, MASK))
    }

    /// Takes all of `text`, masked, but an ending that more text could make a secret.
    pub fn take_settled(&self, text: &mut String) -> String {
        let mut settled = self.apply(std::mem::take(text));
        let nearest = settled.len().saturating_sub(self.0.first().map_or(0, String::len));
        let begins_secret = |rest: &str| self.0.iter().any(|secret| secret.starts_with(rest));
        if let Some(at) = (nearest..settled.len()).find(|&at| settled.get(at..).is_some_and(begins_secret)) {
            *text = settled.split_off(at);
        }
        settled
    }

    pub fn apply_to(&self, failure: Failure) -> Failure {
        let Failure { code, message, hint, .. } = failure;
        // The code goes into the call log, and into reports.
        let code = if self.0.iter().any(|secret| code.contains(secret)) { code::INTERNAL.into() } else { code };
        Failure { code, message: self.apply(message), hint: hint.map(|hint| self.apply(hint)), ..failure }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_in_each_usual_url_encoding() {
        // By `quote` with and without `safe=""`, `urlencode` and `encodeURIComponent`.
        let text = "a%2Fb%2Bc%20d%21 a/b%2Bc%20d%21 a%2Fb%2Bc+d%21 a%2Fb%2Bc%20d!";
        assert_eq!(Masks::new(["a/b+c d!"]).apply(text.into()), "*** *** *** ***");
    }

    #[test]
    fn a_secret_is_hidden_however_the_text_is_split() {
        let masks = Masks::new(["abc密abc", "k/e\"y+1\r\nsecond line\n", "true"]);
        let text = r#"true abc密abcabc密abc ?k%2Fe%22y%2B1 "k/e\"y+1\r\nsecond line" abc密"#;
        for split in (0..text.len()).filter(|&at| text.is_char_boundary(at)) {
            let mut pending = text[..split].to_owned();
            let first = masks.take_settled(&mut pending);
            pending += &text[split..];
            let second = masks.take_settled(&mut pending);
            assert_eq!((first + &second, &*pending), (r#"true ****** ?*** "***\r\n***" "#.to_owned(), "abc密"));
        }
    }
}
