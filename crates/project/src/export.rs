//! The files of locked skills, for reading, whether or not they are installed.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use skillpkg_format::lock::{Lock, LockedSkill, Source};
use skillpkg_format::{Name, Result, tarball};
use skillpkg_registry::client::Wanted;

use crate::Session;

impl Session<'_> {
    /// A folder for each of `skills`, which are in `lock`. Those that must be fetched go into the empty `scratch`.
    pub fn export(&mut self, lock: &Lock, skills: &[&LockedSkill], scratch: &Path) -> Result<BTreeMap<Name, PathBuf>> {
        let (record, observer) = (self.installed(), self.observer);
        let mut folders = BTreeMap::new();
        let mut wanted = BTreeMap::<&Name, Vec<Wanted>>::new();
        for &skill in skills {
            let installed = record.as_ref().and_then(|record| record.skill(&skill.name));
            let copy = self.project.layout.skill(&self.env.name, &skill.name);
            let mut folder = scratch.join(skill.name.as_str());
            match &skill.source {
                Source::Registry { id, digest, .. } => {
                    let registry = &lock.registry(*id).expect("a lock lists its registries").name;
                    wanted.entry(registry).or_default().push(Wanted { name: skill.name.clone(), digest: *digest });
                }
                Source::Path { path, files: None } => self.copy_live(&skill.name, path, &folder)?,
                // The source may have moved on, and then the installed copy is the only one.
                Source::Path { .. }
                    if installed.is_some_and(|it| it.locked.is_same_release(skill)) && !copy.is_symlink() =>
                {
                    folder = copy;
                }
                _ => drop(self.stage_source(skill, &folder)?),
            }
            folders.insert(skill.name.clone(), folder);
        }
        for (registry, wanted) in wanted {
            let unpack =
                |index: usize, bytes: &mut dyn Read| tarball::unpack(bytes, &folders[&wanted[index].name]).map(drop);
            self.client(registry)?.download(&[], &wanted, &unpack, observer)?;
        }
        Ok(folders)
    }
}
