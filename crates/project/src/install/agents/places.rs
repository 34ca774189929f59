//! Where agents look for skills, and which of those folders a project may write.

use std::path::{Component, Path, PathBuf};

use skillpkg_format::installed::{Layout, UserFolders};
use skillpkg_format::{Result, error};

/// As many links as Linux follows in one path.
const MAX_LINKS: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place<'a> {
    /// `.agents/skills`, which most agents read.
    Shared,
    Claude,
    Goose,
    /// The same folder in a project and in the user's home.
    Folder(&'a str),
}

const AGENTS: [(&str, Place); 16] = [
    ("claude-code", Place::Claude),
    ("claude", Place::Claude),
    ("codex", Place::Shared),
    ("cursor", Place::Shared),
    ("github-copilot", Place::Shared),
    ("copilot", Place::Shared),
    ("gemini-cli", Place::Shared),
    ("gemini", Place::Shared),
    ("opencode", Place::Shared),
    ("windsurf", Place::Shared),
    ("universal", Place::Shared),
    ("qwen-code", Place::Folder(".qwen/skills")),
    ("qwen", Place::Folder(".qwen/skills")),
    ("kiro-cli", Place::Folder(".kiro/skills")),
    ("kiro", Place::Folder(".kiro/skills")),
    ("goose", Place::Goose),
];

/// The places that the `agents` key asks for, the shared one first.
pub fn listed(agents: Option<&[String]>) -> Result<Vec<Place<'_>>> {
    let Some(agents) = agents else { return Ok(vec![Place::Shared, Place::Claude]) };
    let mut places = agents.iter().map(|agent| Place::parse(agent)).collect::<Result<Vec<_>>>()?;
    places.sort();
    Ok(places)
}

impl<'a> Place<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let name = text.to_ascii_lowercase().replace([' ', '_'], "-");
        if let Some((_, place)) = AGENTS.iter().find(|(known, _)| *known == name) {
            return Ok(*place);
        }
        if !text.contains('/') && !text.starts_with('.') {
            return Err(error!(Invalid, "`agents` lists `{text}`, which is no agent that skillpkg knows")
                .hint(format!("for a folder of that name, write `./{text}`"))
                .suggest(&name, AGENTS.map(|(known, _)| known)));
        }
        let parts = || Path::new(text).components().filter(|part| *part != Component::CurDir);
        if text.starts_with('~') || parts().count() == 0 || !parts().all(|it| matches!(it, Component::Normal(_))) {
            return Err(error!(Invalid, "`agents` lists `{text}`, which is not a folder inside the project")
                .hint("write a relative folder, such as `.cursor/skills`; `--global` reaches your home folder"));
        }
        Ok(if parts().eq(Path::new(".agents/skills").components()) { Self::Shared } else { Self::Folder(text) })
    }

    /// Relative to the project, or absolute for a `user`.
    pub fn folder(self, user: Option<&UserFolders>) -> PathBuf {
        let base = user.map_or(Path::new(""), |user| &user.home);
        match (self, user) {
            (Self::Claude, Some(UserFolders { claude: Some(claude), .. })) => claude.join("skills"),
            (Self::Goose, Some(user)) => user.config.join("goose/skills"),
            (Self::Shared, _) => base.join(".agents/skills"),
            (Self::Claude, _) => base.join(".claude/skills"),
            (Self::Goose, None) => base.join(".goose/skills"),
            (Self::Folder(folder), _) => base.join(folder),
        }
    }
}

/// How far a project's deliveries may go. Every agents' folder passes through here, whoever names it.
#[derive(Clone)]
pub struct Reach {
    pub root: PathBuf,
    /// The global project is the user's own, so its links may lead anywhere.
    pub anywhere: bool,
}

impl Reach {
    /// The real folder behind `folder`, which need not exist yet.
    pub fn locate(&self, folder: &Path) -> Result<PathBuf> {
        let real = real_path(&self.root.join(folder))?;
        let is_reserved =
            |part: &std::ffi::OsStr| [".git", Layout::FOLDER].iter().any(|it| part.eq_ignore_ascii_case(it));
        let fault = match real.strip_prefix(real_path(&self.root)?) {
            _ if self.anywhere => return Ok(real),
            Ok(rest) if rest.as_os_str().is_empty() || rest.iter().any(is_reserved) => "is no place for skills",
            Ok(_) => return Ok(real),
            Err(_) => "is outside the project",
        };
        Err(error!(Invalid, "this leads to `{}`, which {fault}", real.display())
            .at(folder)
            .hint("make it a real folder, or set `agents = [...]` in `skillpkg.toml` without it"))
    }

    /// How records and messages name a real folder, so that they survive a move of the project.
    pub fn shorten(&self, real: &Path) -> Result<PathBuf> {
        Ok(real.strip_prefix(real_path(&self.root)?).unwrap_or(real).to_owned())
    }
}

/// `path` with every link followed, even one to a folder that does not exist yet.
pub fn real_path(path: &Path) -> Result<PathBuf> {
    fn follow(path: &Path, links: &mut usize) -> Option<PathBuf> {
        if let Ok(real) = fs_err::canonicalize(path) {
            return Some(real);
        }
        let parent = follow(path.parent()?, links)?;
        let Some(name) = path.file_name() else { return parent.parent().map(Path::to_owned) };
        let Ok(text) = fs_err::read_link(parent.join(name)) else { return Some(parent.join(name)) };
        *links = links.checked_sub(1)?;
        follow(&parent.join(text), links)
    }
    follow(path, &mut { MAX_LINKS }).ok_or_else(|| error!(Invalid, "the links in this path form a loop").at(path))
}

/// `path` with every link followed but its last part.
pub fn real_entry(path: &Path) -> Result<PathBuf> {
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => Ok(real_path(parent)?.join(name)),
        _ => real_path(path),
    }
}

/// The relative path from one real path to another; empty if they are the same.
pub fn way(from: &Path, to: &Path) -> PathBuf {
    let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
    from.iter().skip(shared).map(|_| "..".as_ref()).chain(to.iter().skip(shared)).collect()
}

/// The text of a link in `folder` to `target`; both are real.
pub fn link_text(folder: &Path, target: &Path) -> PathBuf {
    if folder == target { ".".into() } else { way(folder, target) }
}
