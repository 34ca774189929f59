//! What `install` takes, and where each spelling points.

use std::path::{Path, PathBuf};

use skillpkg_format::{Range, Requirement, Result, bail, error};
use skillpkg_registry::git::{GitRef, GitUrl};

use crate::settings::{inner_path, with_slashes};

pub enum Spec {
    Registry(Requirement),
    /// As typed, with `~` filled in.
    Path(PathBuf),
    Git(GitSpec),
}

pub struct GitSpec {
    pub url: GitUrl,
    pub reference: Option<GitRef>,
    pub path: String,
    /// From `@skill`.
    pub skill: Option<String>,
    /// In a web page's URL, a branch with `/` in its name runs on into the path.
    pub ref_may_run_on: bool,
}

impl Spec {
    pub fn parse(text: &str, home: Option<&Path>) -> Result<Self> {
        let text = &*with_slashes(text);
        let first = text.split('/').next().unwrap_or_default();
        match first {
            "" | "." | ".." if !text.is_empty() => Ok(Self::Path(text.into())),
            "~" => {
                let home = home.ok_or_else(|| error!(NotFound, "`~` stands for `HOME`, which is not set"))?;
                Ok(Self::Path(home.join(text[1..].trim_start_matches('/'))))
            }
            _ if !text.contains(['/', ':']) => text.parse().map(Self::Registry).map_err(|fault| {
                let has_version = text.contains(['=', '<', '>', '^', '~']) || text.parse::<Range>().is_ok();
                if has_version && !text.contains('@') {
                    fault.hint("write `NAME@RANGE`, as in `pdf@^1.2`")
                } else {
                    fault
                }
            }),
            _ => GitSpec::parse(text).map(Self::Git),
        }
    }
}

/// `skills/pdf` names a stranger's repository, which is not what someone with a folder `skills` means.
pub fn refuse_ambiguous(text: &str, working_folder: &Path) -> Result<()> {
    let text = with_slashes(text);
    let first = text.split_once('/').map(|(first, _)| first).filter(|it| !matches!(*it, "" | "." | ".." | "~"));
    if first.is_some_and(|first| working_folder.join(first).is_dir()) {
        return Err(error!(Invalid, "`{text}` could be a folder here or a repository on GitHub")
            .hint(format!("write `./{text}` for the folder, or `github:{text}` for the repository")));
    }
    Ok(())
}

fn split_off(text: &str, mark: char) -> (&str, Option<&str>) {
    text.split_once(mark).map_or((text, None), |(before, after)| (before, Some(after).filter(|it| !it.is_empty())))
}

impl GitSpec {
    pub fn parse(text: &str) -> Result<Self> {
        let (place, fragment) = split_off(text, '#');
        let mut spec = if let Some(short) = place.strip_prefix("github:") {
            Self::short("github.com", short)
        } else if let Some(short) = place.strip_prefix("gitlab:") {
            Self::short("gitlab.com", short)
        } else if place.contains(':') {
            Self::page(place)
        } else if let Some((host @ ("github.com" | "gitlab.com"), short)) = place.split_once('/') {
            Self::short(host, short)
        } else {
            Self::short("github.com", place)
        }?;
        let (reference, skill) = split_off(fragment.unwrap_or_default(), '@');
        if !reference.is_empty() {
            (spec.reference, spec.ref_may_run_on) = (Some(reference.parse()?), false);
        }
        spec.skill = skill.map(String::from).or(spec.skill);
        Ok(spec)
    }

    /// `owner/repo[/path][@skill]`.
    fn short(host: &str, text: &str) -> Result<Self> {
        let (place, skill) = split_off(text, '@');
        let is_word = |word: &&str| {
            !word.is_empty()
                && !word.starts_with("..")
                && word.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it))
        };
        if place.split('/').take(2).filter(is_word).count() < 2 || place.starts_with('.') {
            return Err(error!(Invalid, "a SPEC with `/` in it is a path, a git URL or `owner/repo`")
                .hint("start a folder's path with `./`"));
        }
        Ok(Self { skill: skill.map(String::from), ..Self::page(&format!("https://{host}/{place}"))? })
    }

    /// A git URL, or the URL of a folder or file on GitHub or GitLab.
    fn page(text: &str) -> Result<Self> {
        let text = text.strip_prefix("git+").unwrap_or(text);
        let web = text.split_once("://").filter(|(scheme, _)| matches!(*scheme, "http" | "https"));
        let Some((scheme, rest)) = web else { return Self::at(text, &[], false) };
        let parts: Vec<_> = split_off(rest, '?').0.split('/').filter(|part| !part.is_empty()).collect();
        let is_github = parts.first().is_some_and(|it| it.rsplit('@').next() == Some("github.com"));
        let (repository, inside) = match parts.iter().position(|part| *part == "-") {
            _ if is_github && parts.len() >= 3 => parts.split_at(3),
            // GitLab nests groups to any depth, so `/-/` ends the repository's name.
            Some(dash) => (&parts[..dash], &parts[dash + 1..]),
            None => return Self::at(text, &[], false),
        };
        let url = format!("{scheme}://{}", repository.join("/"));
        match inside {
            ["tree" | "blob", rest @ ..] if !rest.is_empty() => Self::at(&url, rest, true),
            _ => Self::at(&url, inside, false),
        }
    }

    fn at(url: &str, inside: &[&str], starts_with_ref: bool) -> Result<Self> {
        let url = url.parse()?;
        let inside = inside.join("/");
        let Ok(inside) = percent_encoding::percent_decode_str(&inside).decode_utf8() else {
            bail!(Invalid, "the path in `{url}` is not UTF-8");
        };
        let (reference, path) = match split_off(&inside, '/') {
            (reference, path) if starts_with_ref => (Some(reference.parse()?), path.unwrap_or_default()),
            _ => (None, &*inside),
        };
        Ok(Self { url, reference, path: inner_path(path)?, skill: None, ref_may_run_on: starts_with_ref })
    }

    /// Takes the path's first folder for more of the ref, if it can be.
    pub fn lengthen_ref(&mut self) -> bool {
        let (more, rest) = split_off(&self.path, '/');
        let longer = self.reference.as_ref().and_then(|it| format!("{}/{more}", it.as_str()).parse().ok());
        let can = self.ref_may_run_on && longer.is_some();
        if can {
            (self.reference, self.path) = (longer, rest.unwrap_or_default().into());
        }
        can
    }
}
