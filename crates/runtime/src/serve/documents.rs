//! The files of a skill that has a `SKILL.md`, as clients address and read them.
//!
//! - A file is `skill://NAME/PATH`, percent-encoded. MCP wants the front matter's name just before the path, so a skill
//!   that is installed under another name is at `skill://INSTALLED/NAME/PATH`.
//! - A path from a client is only ever compared with the skill's list of files, never joined to a folder.
//! - That list is the install's record, and bytes that no longer match it are refused. For a live folder it is what
//!   `skillpkg pack` would take.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use skillpkg_format::skill::{self, Manifest};
use skillpkg_format::{Digest, ErrorKind, Result, Silent, bail, error, text};

use super::offer::Offer;
use super::{LARGEST_MESSAGE, Server};
use crate::Skill;

pub const SKILL_MD: &str = "SKILL.md";
const SCHEME: &str = "skill://";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');
/// An install swaps folders just before it replaces its record, so a mismatch may be gone in a moment.
const REREADS: usize = 10;
const REREAD_PAUSE: Duration = Duration::from_millis(25);

pub struct Documents(Arc<Skill>);

pub struct File {
    /// Inside the skill. `SKILL.md` is spelt so, however it is on disk.
    pub path: String,
    pub size: u64,
    source: PathBuf,
    /// `None` in a live folder.
    recorded: Option<Digest>,
}

impl Documents {
    pub fn of(skill: &Arc<Skill>) -> Option<Self> {
        skill.manifest()?.skill_md.is_some().then(|| Self(skill.clone()))
    }

    pub fn name(&self) -> &str {
        self.0.name().as_str()
    }

    pub fn manifest(&self) -> &Manifest {
        self.0.manifest().expect("`of` saw the manifest")
    }

    pub fn uri(&self, path: &str) -> String {
        let is_plain = |name: &&str| name.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        let stated = self.manifest().front_matter.get("name").and_then(|it| it.as_str());
        let stated = stated.filter(|it| !it.is_empty() && *it != self.name()).filter(is_plain);
        let stated = stated.map(|name| format!("{name}/")).unwrap_or_default();
        format!("{SCHEME}{}/{stated}{}", self.name(), utf8_percent_encode(path, ESCAPED))
    }

    pub fn files(&self) -> Result<Vec<File>> {
        self.files_where(|_| true)
    }

    fn files_where(&self, wants_path: impl Fn(&str) -> bool) -> Result<Vec<File>> {
        let deployed = &self.0.deployed;
        let spelt = self.manifest().skill_md.as_deref();
        let file = |path: &str, size, source: &dyn Fn() -> PathBuf, recorded| {
            let path = if Some(path) == spelt { SKILL_MD } else { path };
            wants_path(path).then(|| File { path: path.into(), size, source: source(), recorded })
        };
        if self.0.locked().source.files().is_some() {
            let recorded = deployed.installed.files.iter();
            return Ok(recorded
                .filter_map(|it| file(&it.path, it.size, &|| deployed.folder.join(&it.path), Some(it.digest)))
                .collect());
        }
        let project = fs_err::canonicalize(&deployed.working_folder)?;
        let tree = if deployed.folder.starts_with(&project) { &project } else { &deployed.folder };
        let live = skill::Skill::read(&deployed.folder, tree, Some(self.0.name()), &Silent)?;
        Ok(live.files.iter().filter_map(|it| file(&it.path, it.size, &|| it.source.clone(), None)).collect())
    }

    pub fn read(&self, path: &str) -> Result<Vec<u8>> {
        let Some(file) = self.files_where(|it| it == path)?.pop() else {
            let error = error!(NotFound, "`{}` has no file `{path}`", self.name());
            return Err(error.suggest(path, self.files()?.iter().map(|it| &it.path)));
        };
        file.read().map_err(|it| it.context(format!("`{path}` of `{}`", self.name())))
    }

    pub fn instructions(&self) -> Result<String> {
        Ok(text::decode(&self.read(SKILL_MD)?, Path::new(SKILL_MD))?.into_owned())
    }
}

impl File {
    pub fn digest(&self) -> Result<Digest> {
        self.recorded.map_or_else(|| Ok(Digest::of_reader(fs_err::File::open(&self.source)?)?.0), Ok)
    }

    fn read(&self) -> Result<Vec<u8>> {
        if self.size > LARGEST_MESSAGE as u64 {
            bail!(Invalid, "it is larger than {} MiB, which is too much for one message", LARGEST_MESSAGE >> 20);
        }
        let mut bytes = Vec::new();
        let read = fs_err::File::open(&self.source).and_then(|it| it.take(self.size + 1).read_to_end(&mut bytes));
        if self.recorded.is_some_and(|digest| digest != Digest::of(&bytes)) {
            return Err(error!(Untrusted, "it is not as it was installed").hint("run `skillpkg verify`"));
        }
        read?;
        Ok(bytes)
    }
}

impl Offer {
    pub fn documents_of(&self, name: &str) -> Result<Documents> {
        self.skill(name).and_then(Documents::of).ok_or_else(|| {
            let names = self.documents().map(|it| it.name().to_owned());
            error!(NotFound, "no skill named `{name}` with a {SKILL_MD} is served here").suggest(name, names)
        })
    }

    /// The skill that `uri` is in, and the path that it names there.
    pub fn locate(&self, uri: &str) -> Result<(Documents, String)> {
        let unknown = || error!(NotFound, "nothing is served at `{uri}`");
        let (name, _) = uri.strip_prefix(SCHEME).and_then(|it| it.split_once('/')).ok_or_else(unknown)?;
        let documents = self.documents_of(name)?;
        let path = uri.strip_prefix(&documents.uri("")).and_then(|it| percent_decode_str(it).decode_utf8().ok());
        let path = path.ok_or_else(unknown)?.into_owned();
        Ok((documents, path))
    }
}

impl Server {
    /// Does `work` off the thread that serves calls, and again if an install seems to have overtaken it.
    pub(super) async fn reading<T: Send + 'static>(
        &self,
        work: impl Fn(&Offer) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let (work, mut rereads) = (Arc::new(work), 0);
        loop {
            let (work, offer) = (work.clone(), self.offer().await);
            match tokio::task::spawn_blocking(move || work(&offer)).await.map_err(std::io::Error::from)? {
                Err(fault) if fault.kind == ErrorKind::Untrusted && rereads < REREADS => rereads += 1,
                outcome => return outcome,
            }
            tokio::time::sleep(REREAD_PAUSE).await;
        }
    }
}
