//! Making a registry.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use git2::{ObjectType, Repository, RepositoryInitOptions};
use skillpkg_format::disk::{flush_folder, if_found};
use skillpkg_format::log::{Check, REGISTRY_LOG, RegistryLog};
use skillpkg_format::{Error, Result, error};

use super::{BRANCH, Store, branch, commit, git_error, objects};

/// Keeps git from changing line ends, so that a checkout can be served as it is.
const ATTRIBUTES: &str = "* -text\n";

impl Store {
    /// Makes a registry at `path`, which must be new or an empty folder. It appears whole or not at all.
    ///
    /// Fails with `ErrorKind::Raced` if a registry is there already, or gets there first.
    pub fn init(path: &Path, first_line: &str) -> Result<Self> {
        RegistryLog::read(first_line.as_bytes(), Check::New)?;
        let path = match if_found(fs_err::canonicalize(path))? {
            Some(real) if !real.is_dir() || fs_err::read_dir(&real)?.next().is_some() => return Err(taken(&real)),
            Some(real) => real,
            None => std::path::absolute(path)?,
        };
        let parent = path.parent().ok_or_else(|| taken(&path))?;
        fs_err::create_dir_all(parent)?;
        let shared = PermissionsExt::from_mode(0o777);
        let mut staging = tempfile::Builder::new().prefix(".skillpkg-").permissions(shared).tempdir_in(parent)?;
        fill(staging.path(), first_line)?;
        match fs_err::rename(staging.path(), &path) {
            Ok(()) => staging.disable_cleanup(true),
            Err(fault) if matches!(fault.kind(), io::ErrorKind::DirectoryNotEmpty | io::ErrorKind::AlreadyExists) => {
                return Err(taken(&path));
            }
            Err(fault) => return Err(Error::from(fault).hint("if this is a mount point, name a new folder inside it")),
        }
        flush_folder(parent)?;
        Self::open(&path)
    }
}

fn taken(path: &Path) -> Error {
    match Store::open(path) {
        Ok(_) => error!(Raced, "there is already a registry at `{}`", path.display())
            .hint("use it with `--registry`, or name another folder"),
        Err(_) => error!(Invalid, "`{}` exists and is not an empty folder", path.display())
            .hint("name a new or empty folder for the registry"),
    }
}

fn fill(path: &Path, first_line: &str) -> Result<()> {
    let mut options = RepositoryInitOptions::new();
    let options = options.bare(true).external_template(false).initial_head(BRANCH);
    let repository = options.and_then(|options| Repository::init_opts(path, options));
    // So that a client who reaches this folder through git fetches only the files that it needs.
    // The second setting is for an SSH server that keeps git to its old protocol.
    let filtering = repository.and_then(|it| it.config()).and_then(|mut config| {
        ["uploadpack.allowFilter", "uploadpack.allowAnySHA1InWant"].iter().try_for_each(|it| config.set_bool(it, true))
    });
    filtering.map_err(|fault| git_error(&fault, path))?;

    let (mut files, mut objects) = (BTreeMap::new(), Vec::new());
    for (name, text) in [(".gitattributes", ATTRIBUTES), (REGISTRY_LOG, first_line)] {
        files.insert(name.to_owned(), commit::add(ObjectType::Blob, text.into(), &mut objects)?);
    }
    let commit = commit::build(None, &files, "Start the registry", &mut objects)?;
    objects::store(path, &objects)?;
    branch::write_ref(fs_err::File::create(path.join(BRANCH))?, commit)?;
    for part in ["HEAD", "config", "refs/heads", "refs", "."] {
        fs_err::File::open(path.join(part))?.sync_all()?;
    }
    Ok(())
}
