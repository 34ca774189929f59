//! A skill is a folder with a manifest: `SKILL.md`, a data manifest, or both.
//!
//! - A data manifest is `skill.json`, `skill.toml` or `manifest.json`. File names are matched in any case.
//! - With both, `SKILL.md` wins and the other fills its gaps. An empty value counts as absent.
//! - A skill's files are all that its folder holds, less litter and what ignore files exclude, plus the schema files
//!   that its `$ref`s reach outside the folder. Links are followed inside the published tree only.
//!
//! `docs/manifest.md` has every key and rule.

mod collection;
mod data;
mod discover;
mod front_matter;
mod ignores;
mod interface;
mod keys;
mod manifest;
mod requirements;
mod restate;
mod root;
mod secrets;
mod select;
mod spelling;
mod syntax;
#[cfg(test)]
pub(crate) mod tests;
mod tree;

use std::path::{Path, PathBuf};

pub use self::collection::Collection;
pub use self::discover::{Discovered, Failure, discover};
pub(crate) use self::interface::is_schema_file;
pub use self::interface::{Interface, SHARED_SCHEMAS};
pub use self::keys::{Example, FailureMode, Level, Permission, manifest_schema};
pub use self::manifest::{Entry, Manifest, find_key};
pub(crate) use self::root::RootFiles;
pub use self::root::is_manifest_name;
pub use self::spelling::name_from_folder;
use self::tree::{Place, Tree};
use crate::{Error, Name, Observer, Result, error};

/// Finding a fault's line reads the whole text, so a flood of faults in one file is cut short.
const MAX_FAULTS: usize = 20;

/// A skill's folder, checked and ready to pack.
#[derive(Clone, Debug)]
pub struct Skill {
    pub name: Name,
    pub folder: PathBuf,
    pub manifest: Manifest,
    /// Sorted by path.
    pub files: Vec<SourceFile>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFile {
    /// Inside the skill, with `/` between its parts.
    pub path: String,
    /// Where its bytes are.
    pub source: PathBuf,
    pub size: u64,
    pub executable: bool,
}

impl Skill {
    /// Reads the skill in `folder`, whose links and `$ref`s may reach anything under `tree_root`.
    pub fn read(folder: &Path, tree_root: &Path, rename: Option<&Name>, observer: &dyn Observer) -> Result<Self> {
        let tree = Tree::new([fs_err::canonicalize(tree_root)?]);
        let skill = Self::read_at(&Place::open(folder)?, &tree, rename, observer)?;
        let mut skill = skill.ok_or_else(|| discover::no_skill(folder))?;
        skill.name = rename.cloned().unwrap_or(skill.name);
        Ok(skill)
    }

    /// The self-contained schemas that this skill will have once it is packed.
    pub fn interface(&self) -> Result<Interface> {
        self.manifest.interface_from(|schema| {
            let file = select::find(&self.files, &schema.packed_path());
            file.map(|file| root::read_capped(&file.source)).transpose()
        })
    }

    /// Whether a file written at the real path `file` would become one of this skill's.
    pub fn would_hold(&self, file: &Path) -> Result<bool> {
        let mut place = Place::open(&self.folder)?;
        let Ok(inside) = file.strip_prefix(&place.real) else { return Ok(false) };
        for name in inside {
            place = place.child(name, &place.list()?);
            if tree::is_never_packed(name) || place.ignores.excluding(&place.real, place.real != file).is_some() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// `None` if the folder's manifests turn out to belong to something else.
    fn read_at(place: &Place, tree: &Tree, spare: Option<&Name>, observer: &dyn Observer) -> Result<Option<Self>> {
        let folder = &place.shown;
        let mut selection = select::Selection::of(place, tree, observer)?;
        let root = RootFiles::read(folder, selection.files.iter().map(|file| (&file.path, &file.source)))?;
        let manifest = match Manifest::parse(&root, observer) {
            Ok(None) if selection.files.iter().any(|file| is_manifest_name(&file.path)) => return Ok(None),
            Ok(manifest) => manifest,
            Err(fault) => {
                selection.faults.push(fault);
                None
            }
        };
        let name = manifest.as_ref().and_then(|manifest| {
            selection.add_schemas(manifest, place);
            let name = own_name(manifest, place).or_else(|fault| spare.cloned().ok_or(fault));
            name.map_err(|fault| selection.faults.push(fault)).ok()
        });
        let (files, faults) = selection.check(place);
        Error::gather(faults, |count| format!("the skill in `{}` has {count} faults", folder.display()))?;
        Ok(manifest.zip(name).map(|(manifest, name)| Self { name, folder: folder.clone(), manifest, files }))
    }
}

fn own_name(manifest: &Manifest, place: &Place) -> Result<Name> {
    let path = place.shown.join(manifest.file_name());
    let from_folder = || spelling::name_from_folder(&place.real.file_name()?.to_string_lossy());
    let name = manifest.name.clone().or_else(from_folder).ok_or_else(|| {
        error!(Invalid, "neither this manifest nor its folder has a name of 1 to 64 ASCII letters, digits, `-` and `_`")
            .at(&path)
            .hint("set `name` in the manifest, or pass `--name NAME`")
    })?;
    if manifest.dependencies.contains_key(&name) {
        let path = place.shown.join(manifest.data_file.as_deref().unwrap_or_default());
        return Err(error!(Invalid, "`{name}` depends on itself").at(path).hint("remove it from its own dependencies"));
    }
    Ok(name)
}
