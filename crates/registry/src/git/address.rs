//! Git URLs and refs that are safe to hand to `git`, to store and to show.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::path::PathBuf;
use std::str::FromStr;

use skillpkg_format::{Error, Result, error};
use url::Url;

/// An `https`, `http`, `ssh`, `git` or `file` URL, or `[user@]host:path`. It displays without its credentials.
#[derive(Clone)]
pub struct GitUrl {
    public: String,
    /// The URL as typed, if that held credentials.
    private: Option<Box<Url>>,
}

/// No message repeats the text, which may hold a password.
fn malformed(why: impl fmt::Display) -> Error {
    error!(Invalid, "this is not a git URL: {why}")
        .hint("give an `https://`, `ssh://` or `file://` URL, or `git@HOST:PATH`")
}

fn is_plain_word(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
        && word.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it))
}

impl FromStr for GitUrl {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let text = text.strip_prefix("git+").unwrap_or(text).trim_end_matches('/');
        if text.contains(char::is_control) {
            return Err(malformed("it has a control character"));
        }
        if !text.contains("://") {
            let (login, path) = text.split_once(':').ok_or_else(|| malformed("it has no scheme or host"))?;
            let is_plain = login.splitn(2, '@').all(is_plain_word)
                && !path.is_empty()
                && !path.starts_with(['-', ':'])
                && !path.contains(['@', ' ']);
            return match is_plain {
                true => Ok(Self { public: text.into(), private: None }),
                false => Err(malformed("its host or path is malformed")),
            };
        }
        let typed = Url::parse(text).map_err(malformed)?;
        if typed.query().is_some() || typed.fragment().is_some() {
            return Err(malformed("it has a `?` or `#` part"));
        }
        let mut public = typed.clone();
        // These fail only for a URL that cannot have a user.
        let _ = public.set_password(None);
        match typed.scheme() {
            "file" if typed.path().trim_matches('/').is_empty() => return Err(malformed("it has no path")),
            "file" => {}
            "http" | "https" | "git" => drop(public.set_username("")),
            "ssh" if typed.username().is_empty() || is_plain_word(typed.username()) => {}
            "ssh" => return Err(malformed("its user is malformed")),
            _ => return Err(malformed("its scheme is unknown")),
        }
        let is_host = |host: &str| is_plain_word(host) || host.starts_with('[');
        if typed.scheme() != "file" && !typed.host_str().is_some_and(is_host) {
            return Err(malformed("its host is malformed"));
        }
        let private = (public != typed && typed.scheme().starts_with("http")).then(|| Box::new(typed));
        Ok(Self { public: public.into(), private })
    }
}

impl GitUrl {
    pub fn as_str(&self) -> &str {
        &self.public
    }

    /// What all spellings of this URL share: hosts serve a repository with and without `.git`.
    pub fn key(&self) -> &str {
        self.public.strip_suffix(".git").filter(|_| !self.is_file()).unwrap_or(&self.public)
    }

    pub(super) fn is_ssh(&self) -> bool {
        self.public.starts_with("ssh://") || !self.public.contains("://")
    }

    pub(super) fn is_file(&self) -> bool {
        self.public.starts_with("file://")
    }

    /// The folder that a `file://` URL names.
    pub(crate) fn folder(&self) -> Option<PathBuf> {
        Url::parse(&self.public).ok().filter(|_| self.is_file())?.to_file_path().ok()
    }

    pub fn has_credentials(&self) -> bool {
        self.private.is_some()
    }

    pub(super) fn with_credentials(&self) -> &str {
        self.private.as_deref().map_or(&self.public, Url::as_str)
    }

    /// `text` without this URL's credentials. A token may stand in the place of the user.
    pub(super) fn redact(&self, text: &str) -> String {
        let secrets = self.private.iter().flat_map(|url| [url.password().unwrap_or_default(), url.username()]);
        secrets.filter(|secret| !secret.is_empty()).fold(text.into(), |text, secret| text.replace(secret, "***"))
    }
}

impl PartialEq for GitUrl {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for GitUrl {}

impl Hash for GitUrl {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl fmt::Display for GitUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.public)
    }
}

impl fmt::Debug for GitUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A branch, a tag, a full ref or a commit.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GitRef(String);

impl FromStr for GitRef {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let is_valid = !text.starts_with(['-', '+'])
            && !text.contains(char::is_control)
            && git2::Reference::is_valid_name(&format!("refs/heads/{text}"));
        if !is_valid {
            return Err(error!(Invalid, "`{text}` is not the name of a branch, tag or commit"));
        }
        Ok(Self(text.into()))
    }
}

impl GitRef {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether this could be a commit's id, or the start of one.
    pub(super) fn is_hex(&self) -> bool {
        (4..=40).contains(&self.0.len()) && self.0.bytes().all(|it| it.is_ascii_hexdigit())
    }

    pub(super) fn is_commit(&self) -> bool {
        self.is_hex() && self.0.len() == 40
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_url_that_comes_to_the_root_is_refused() {
        for text in ["file:///", r"file://\/", "file:///.", "file:///a/.."] {
            assert!(text.parse::<GitUrl>().is_err(), "{text}");
        }
    }
}
