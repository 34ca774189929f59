//! Noticing an edit in a live folder, whose old code a warm worker would go on running, and whose old description
//! clients would go on being shown.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use skillpkg_format::skill::is_manifest_name;
use skillpkg_format::tarball::is_litter;

use crate::Deployed;

const CODE: [&str; 4] = ["py", "js", "mjs", "cjs"];
/// Of settings and templates, which code tends to read as it is imported. Other files are read when they are needed.
const LOADED_ONCE: [&str; 10] = ["json", "toml", "yaml", "yml", "md", "txt", "html", "sql", "j2", "jinja"];

/// Some files, as they were at one time.
#[derive(Clone, Default)]
pub(crate) struct Watch {
    places: Vec<Place>,
    seen: u64,
}

#[derive(Clone)]
enum Place {
    File(PathBuf),
    /// Those at the top of this folder.
    Manifests(PathBuf),
    /// What a worker loads from `folder`. Where the skill may write, only code counts: the rest is its output.
    Tree {
        folder: PathBuf,
        writable: Vec<PathBuf>,
    },
}

impl Watch {
    /// All that a call of `skill` runs from the `live` folders. The `call_log` may lie in one, and is no part of that.
    pub fn of_calls<'a>(skill: &Deployed, live: impl Iterator<Item = &'a PathBuf>, call_log: Option<&Path>) -> Self {
        Self::of(live.map(|folder| Place::tree(folder, skill, call_log)).chain(Place::describing(skill)).collect())
    }

    /// What describes the live ones of `skills`. It counts from `before`, a watch that was renewed before they were read,
    /// so that a file that was read half written is read again.
    pub fn of_descriptions<'a>(skills: impl Iterator<Item = &'a Deployed>, before: Option<Self>) -> Self {
        let places = skills.flat_map(Place::describing).collect();
        match before {
            Some(before) => Self { places, ..before },
            None => Self::of(places),
        }
    }

    fn of(places: Vec<Place>) -> Self {
        Self { seen: fingerprint(&places), places }
    }

    pub fn renewed(&self) -> Self {
        Self::of(self.places.clone())
    }

    pub fn sees_an_edit(&self) -> bool {
        fingerprint(&self.places) != self.seen
    }
}

impl Place {
    fn tree(folder: &Path, skill: &Deployed, call_log: Option<&Path>) -> Self {
        let granted = skill.grant.write.iter().flatten().map(Path::new);
        let writable = granted.chain(call_log).flat_map(fs_err::canonicalize).collect();
        Self::Tree { folder: folder.into(), writable }
    }

    fn describing(skill: &Deployed) -> Vec<Self> {
        if skill.installed.locked.source.files().is_some() {
            return Vec::new();
        }
        let mut places = vec![Self::Manifests(skill.folder.clone())];
        places.extend(skill.schema_files.iter().cloned().map(Self::File));
        // What mends it may be a file that is not there yet.
        places.extend(skill.description.is_err().then(|| Self::tree(&skill.folder, skill, None)));
        places
    }

    fn files(&self) -> Vec<PathBuf> {
        match self {
            Self::File(path) => vec![path.clone()],
            Self::Manifests(folder) => {
                entries(folder).filter(|(name, _)| is_manifest_name(name)).map(|(_, entry)| entry.path()).collect()
            }
            Self::Tree { folder, writable } => {
                let (mut files, mut pending) = (Vec::new(), vec![folder.clone()]);
                while let Some(folder) = pending.pop() {
                    for (_, entry) in entries(&folder) {
                        let path = entry.path();
                        let is_of = |kinds: &[&str]| {
                            path.extension().is_some_and(|own| kinds.iter().any(|it| own.eq_ignore_ascii_case(it)))
                        };
                        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                            // A virtual environment has thousands of files, and no worker uses it.
                            pending.extend((!path.join("pyvenv.cfg").exists()).then_some(path));
                        } else if is_of(&CODE)
                            || (is_of(&LOADED_ONCE) && !writable.iter().any(|it| path.starts_with(it)))
                        {
                            files.push(path);
                        }
                    }
                }
                files
            }
        }
    }
}

/// Hidden entries, such as a project's own `.skillpkg`, are passed over.
fn entries(folder: &Path) -> impl Iterator<Item = (String, fs_err::DirEntry)> {
    let all = fs_err::read_dir(folder).into_iter().flatten().flatten();
    let named = all.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry)));
    named.filter(|(name, _)| !name.starts_with('.') && !is_litter(name))
}

/// Of names, sizes and times, in any order.
fn fingerprint(places: &[Place]) -> u64 {
    places.iter().flat_map(Place::files).fold(0, |sum, path| {
        let mut hasher = DefaultHasher::new();
        (&path, fs_err::metadata(&path).ok().map(|it| (it.len(), it.modified().ok()))).hash(&mut hasher);
        hasher.finish().wrapping_add(sum)
    })
}
