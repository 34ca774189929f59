//! What each agents' folder should hold.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use skillpkg_format::installed::{Delivered, Delivery, InstalledSkill};
use skillpkg_format::lock::{self, LockedSkill, Route, Source};
use skillpkg_format::{Name, Result};

use super::copies;
use super::places::{self, Place};
use crate::Session;

/// Which installed skill agents see under each folder name.
///
/// Instructions have no calls to split, so their route swaps the folder: a canary takes its place, and a replacement
/// is seen under its own name instead.
pub(super) fn shown<'a>(skills: &'a [InstalledSkill], routes: &[Route]) -> Vec<(Name, &'a InstalledSkill)> {
    let find = |name: &Name| skills.iter().find(|skill| skill.locked.name == *name);
    let stand_in = |skill: &'a InstalledSkill| {
        let moves = |route: &&Route| route.swaps_folder(skill.kind);
        match lock::route_of(routes, &skill.locked.name).filter(|route| route.applies_to(&skill.locked)).filter(moves) {
            None => Some(skill),
            Some(route) => find(&route.to).filter(|_| route.to.is_canary()),
        }
    };
    let own = skills.iter().filter(|skill| !skill.locked.name.is_canary());
    own.filter_map(stand_in).filter(|skill| skill.has_skill_md).map(|skill| (skill.locked.name.base(), skill)).collect()
}

/// One agents' folder, with its entries by their exact spelling.
pub struct Folder<'a> {
    pub real: PathBuf,
    /// False for a folder that was dropped from the list, or has no skill to show.
    pub is_listed: bool,
    pub entries: BTreeMap<String, Entry<'a>>,
}

pub struct Entry<'a> {
    pub name: Name,
    pub wanted: Option<(&'a InstalledSkill, Delivery)>,
    pub recorded: Option<&'a Delivery>,
}

impl<'a> Folder<'a> {
    pub fn entry(&mut self, name: &Name) -> &mut Entry<'a> {
        let vacant = || Entry { name: name.clone(), wanted: None, recorded: None };
        self.entries.entry(name.to_string()).or_insert_with(vacant)
    }
}

/// Whether the link at `path` leads straight to `target`.
pub fn points_at(path: &Path, target: &Path) -> bool {
    let leads_to = |text| places::real_entry(&path.with_file_name(text));
    fs_err::read_link(path).is_ok_and(|text| leads_to(text).is_ok_and(|it| it == target))
}

impl Session<'_> {
    /// The real folder of a path source.
    pub(super) fn source_folder(&self, skill: &LockedSkill) -> Result<Option<PathBuf>> {
        let Source::Path { path, .. } = &skill.source else { return Ok(None) };
        places::real_path(&self.project.root().join(path)).map(Some)
    }

    /// The listed folders, the shared one first, then those that only `record` knows. `files_of` gives the folder that
    /// holds a skill's files now.
    pub(super) fn agents_folders<'a>(
        &self,
        listed: &[Place],
        shown: &[(Name, &'a InstalledSkill)],
        record: Option<&'a Delivered>,
        files_of: &dyn Fn(&Name) -> PathBuf,
    ) -> Result<Vec<Folder<'a>>> {
        let (reach, mut folders) = (self.reach(), Vec::<Folder>::new());
        for &place in listed {
            let real = match reach.locate(&place.folder(self.user.as_ref())) {
                Ok(real) if folders.iter().all(|other| other.real != real) => real,
                Err(error) if !shown.is_empty() => return Err(error),
                _ => continue,
            };
            let shared = folders.first().filter(|_| listed[0] == Place::Shared).map(|it| it.real.as_path());
            let mut folder = Folder { real, is_listed: true, entries: BTreeMap::new() };
            for &(ref name, skill) in shown {
                let shared = shared.map(|shared| shared.join(name.as_str()));
                let path = folder.real.join(name.as_str());
                if let Some(delivery) = self.delivery(skill, &path, shared, place == Place::Claude, files_of)? {
                    folder.entry(name).wanted = Some((skill, delivery));
                }
            }
            folders.push(folder);
        }
        for (path, skills) in record.iter().flat_map(|record| &record.folders) {
            // A folder that has since become a link out of the project is no longer skillpkg's to tidy.
            let Ok(real) = reach.locate(path) else { continue };
            let index = folders.iter().position(|folder| folder.real == real).unwrap_or_else(|| {
                folders.push(Folder { real, is_listed: false, entries: BTreeMap::new() });
                folders.len() - 1
            });
            for (name, delivery) in skills {
                folders[index].entry(name).recorded.get_or_insert(delivery);
            }
        }
        Ok(folders)
    }

    /// How `skill` appears at `path`; not at all if that is its own source. A link or a copy that is there keeps its
    /// form, so a committed folder shows no needless change.
    fn delivery(
        &self,
        skill: &InstalledSkill,
        path: &Path,
        shared: Option<PathBuf>,
        prefers_link: bool,
        files_of: &dyn Fn(&Name) -> PathBuf,
    ) -> Result<Option<Delivery>> {
        let (source, is_live) = (self.source_folder(&skill.locked)?, skill.locked.source.files().is_none());
        if let (Some(source), Source::Path { path: written, .. }) = (&source, &skill.locked.source)
            && (source.starts_with(path) || places::real_entry(&self.project.root().join(written))? == path)
        {
            return Ok(None);
        }
        let shared = shared.filter(|shared| source.as_ref().is_none_or(|source| !source.starts_with(shared)));
        let live = source.filter(|_| is_live);
        let link_to = |target: &Path| places::link_text(path.parent().unwrap_or(path), target);
        if let Ok(text) = fs_err::read_link(path)
            && live.iter().chain(&shared).any(|target| text == link_to(target) || points_at(path, target))
        {
            return Ok(Some(Delivery::Link(text)));
        }
        let is_copy = || !path.is_symlink() && path.is_dir();
        Ok(Some(match live.or(shared.filter(|_| prefers_link && !is_copy())) {
            Some(target) => Delivery::Link(link_to(&target)),
            None => Delivery::Copy(copies::files_for_agents(&skill.files, &files_of(&skill.locked.name))),
        }))
    }
}
