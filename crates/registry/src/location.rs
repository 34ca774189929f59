//! Where a registry is, as users write it.

use std::fmt;
use std::path::{Path, PathBuf};

use skillpkg_format::{Result, error};
use url::Url;

use crate::git::GitUrl;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    /// The user's own registry, made on first use.
    Embedded,
    /// A bare git repository, by its absolute path.
    Disk(PathBuf),
    /// `skillpkg-server`, or a static server over a checkout. The path ends in `/`.
    Http(Url),
    /// A repository on a git host. The URL holds no credentials.
    Git(GitUrl),
}

impl Location {
    /// Reads a URL, or a path that is relative to `base`.
    pub fn parse(text: &str, base: &Path) -> Result<Self> {
        let text = text.trim();
        let forms = "give a path, or a `file://`, `http://`, `https://`, `git+ssh://` or `git+https://` URL";
        if text.is_empty() {
            return Err(error!(Invalid, "the registry's location is empty").hint(forms));
        }
        if (text.starts_with("git+") || text.starts_with("git@")) && text.contains(':') {
            return Self::git_url(text).map(Self::Git);
        }
        if !text.contains("://") {
            return Ok(Self::Disk(std::path::absolute(base.join(text))?));
        }
        // No message repeats the text, which may hold a password.
        let mut url = Url::parse(text).map_err(|fault| error!(Invalid, "the registry's URL is malformed: {fault}"))?;
        match url.scheme() {
            "file" => url
                .to_file_path()
                .map(Self::Disk)
                .map_err(|()| error!(Invalid, "a `file://` URL needs an absolute path, as in `file:///srv/skills`")),
            "http" | "https" if !url.username().is_empty() || url.password().is_some() || url.query().is_some() => {
                Err(error!(Invalid, "a registry's URL cannot hold a user, password or query")
                    .hint("leave it out: the URL is written to `skillpkg.toml`, which others read"))
            }
            "http" | "https" => {
                url.set_fragment(None);
                url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
                Ok(Self::Http(url))
            }
            scheme => Err(error!(Invalid, "a registry cannot be reached by `{scheme}://`").hint(forms)),
        }
    }

    /// ` --registry 'LOCATION'`, to end a command in a hint; nothing for the embedded registry.
    pub fn option(&self) -> String {
        match self {
            Self::Embedded => String::new(),
            location => format!(" --registry '{}'", location.to_string().replace('\'', r"'\''")),
        }
    }

    /// Reads the URL of a registry on a git host, with or without `git+`.
    pub fn git_url(text: &str) -> Result<GitUrl> {
        let url: GitUrl = text.parse()?;
        let typed = Url::parse(text.trim().trim_start_matches("git+"));
        if url.has_credentials()
            || typed.is_ok_and(|it| it.password().is_some() || it.scheme() == "git" && !it.username().is_empty())
        {
            return Err(error!(Invalid, "a registry's URL cannot hold credentials").hint(
                "give them to git, through a credential helper or an SSH key: others read the URL in `skillpkg.toml`",
            ));
        }
        Ok(url)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Embedded => f.write_str("the embedded registry"),
            Self::Disk(path) => path.display().fmt(f),
            Self::Git(url) => write!(f, "git+{url}"),
            Self::Http(url) => f.write_str(url.as_str().trim_end_matches('/')),
        }
    }
}
