//! The shelf: unpacked skills in the cache, which the link modes point at.
//!
//! `unpacked/v1/<entry hash>/files/` holds a skill, read-only, and `record.json` beside it lists the files. The record is
//! written last, so a file that is newer was changed through a link; such an entry is set aside and unpacked again.
//! Nothing here is flushed, so after a restart each entry is hashed once.

use std::collections::BTreeSet;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use skillpkg_format::installed::LinkMode;
use skillpkg_format::lock::LockedSkill;
use skillpkg_format::{Error, Result, error, key, tarball};
use skillpkg_registry::Home;
use tempfile::TempDir;

use super::inspect;
use super::unpack::Unpacked;

const ROOT: &str = "unpacked/v1";
const FILES: &str = "files";
const RECORD: &str = "record.json";

pub struct Shelf {
    root: PathBuf,
    /// Sizes and times are not to be believed.
    always_hashes: bool,
    drafts: OnceLock<std::io::Result<TempDir>>,
}

/// Whether `link` leads to a skill on a shelf.
pub fn holds(link: &Path) -> bool {
    let is_shelved =
        |real: &Path| real.ends_with(FILES) && real.ancestors().nth(2).is_some_and(|it| it.ends_with(ROOT));
    fs_err::canonicalize(link).is_ok_and(|real| is_shelved(&real))
}

fn unwritable(fault: &std::io::Error) -> Error {
    error!(Io, "cannot write to the cache, which `--link-mode` links to: {fault}")
        .hint("make it writable, or leave out `--link-mode`")
}

impl Shelf {
    pub fn open(home: &Home, always_hashes: bool) -> Result<Self> {
        let root = home.cache.join(ROOT);
        fs_err::create_dir_all(&root).map_err(|fault| unwritable(&fault))?;
        Ok(Self { root, always_hashes, drafts: OnceLock::new() })
    }

    /// Keyed by the signed entry, so that what is here has been checked against that very entry.
    fn entry(&self, skill: &LockedSkill) -> PathBuf {
        match skill.source {
            skillpkg_format::lock::Source::Registry { entry, .. } => self.root.join(entry.hex()),
            _ => unreachable!("only releases are shelved"),
        }
    }

    /// The skill's files, if they are here and untouched.
    pub fn find(&self, skill: &LockedSkill) -> Option<Unpacked> {
        let entry = self.entry(skill);
        let mut record = fs_err::File::open(entry.join(RECORD)).ok()?;
        let (written, mut json) = (record.metadata().ok()?.modified().ok()?.try_into().ok()?, Vec::new());
        record.read_to_end(&mut json).ok()?;
        let unpacked: Unpacked = serde_json::from_slice(&json).ok()?;
        let intact = Some(tarball::files_hash(&unpacked.files)) == skill.source.files()
            && inspect::is_untouched(&entry.join(FILES), &unpacked.files, written);
        if intact && (self.always_hashes || inspect::machine_restarted_since(written)) {
            inspect::compare_files(&entry.join(FILES), &unpacked.files, None).ok().filter(Vec::is_empty)?;
            let _ = record.file().set_modified(SystemTime::now());
        }
        intact.then_some(unpacked)
    }

    /// Where to unpack a skill that [`Self::keep`] will take.
    pub fn draft(&self, skill: &LockedSkill) -> Result<PathBuf> {
        let drafts = self.drafts.get_or_init(|| tempfile::tempdir_in(&self.root));
        let drafts = drafts.as_ref().map_err(unwritable)?;
        let draft = drafts.path().join(skill.name.as_str());
        fs_err::create_dir_all(&draft)?;
        Ok(draft.join(FILES))
    }

    pub fn keep(&self, skill: &LockedSkill, unpacked: &Unpacked) -> Result<()> {
        let (files, entry) = (self.draft(skill)?, self.entry(skill));
        for file in &unpacked.files {
            let mode = if file.executable { 0o555 } else { 0o444 };
            fs_err::set_permissions(files.join(&file.path), PermissionsExt::from_mode(mode))?;
        }
        let draft = files.parent().expect("the files are in a draft");
        fs_err::write(draft.join(RECORD), serde_json::to_vec(unpacked).expect("the record is plain data"))?;
        if entry.exists() && self.find(skill).is_none() {
            // It may hold someone's edit, so it stays until `cache clean`.
            let _ = fs_err::rename(
                &entry,
                entry.with_extension(format!("changed-{}", u64::from_le_bytes(key::random_bytes()))),
            );
        }
        match fs_err::rename(draft, &entry) {
            Err(fault) if self.find(skill).is_none() => Err(fault.into()),
            _ => Ok(()),
        }
    }

    pub fn link(&self, skill: &LockedSkill, unpacked: &Unpacked, mode: LinkMode, target: &Path) -> Result<()> {
        let source = self.entry(skill).join(FILES);
        if mode == LinkMode::Symlink {
            return Ok(fs_err::os::unix::fs::symlink(source, target)?);
        }
        let folders: BTreeSet<_> =
            unpacked.files.iter().flat_map(|file| Path::new(&file.path).ancestors().skip(1)).collect();
        folders.into_iter().try_for_each(|folder| fs_err::create_dir(target.join(folder)))?;
        unpacked.files.iter().try_for_each(|file| {
            fs_err::hard_link(source.join(&file.path), target.join(&file.path)).map_err(|fault| match fault.kind() {
                ErrorKind::CrossesDevices => error!(Io, "the cache and the project are on different file systems")
                    .hint("leave out `--link-mode hardlink`, or move `SKILLPKG_HOME` to the project's file system"),
                _ => fault.into(),
            })
        })
    }
}
