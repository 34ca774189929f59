//! What must happen to one entry of an agents' folder, and whether it is skillpkg's to touch.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use skillpkg_format::installed::{Delivery, InstalledSkill};
use skillpkg_format::lock::{Lock, LockedSkill, Source};
use skillpkg_format::skill::Skill;
use skillpkg_format::{Name, Result, Silent, disk};

use super::wishes::{Entry, points_at};
use super::{copies, places};
use crate::install::inspect::{self, Difference};
use crate::install::survey::Verdict;
use crate::settings::Want;
use crate::{Plan, Session};

pub struct Judge<'a> {
    session: &'a Session<'a>,
    force: bool,
    /// When the record last matched, and whether sizes and times are enough to go by.
    checked: Option<Timestamp>,
    believed: bool,
    /// Every folder that holds a path source, which is the user's whatever a record says.
    sources: BTreeSet<PathBuf>,
    /// The skills of all locks. They tell skillpkg's folders in a fresh clone, which has no record.
    locked: OnceCell<Vec<LockedSkill>>,
    /// The entries that are about to be removed.
    pub leaving: Vec<PathBuf>,
}

impl<'a> Judge<'a> {
    pub fn new(
        session: &'a Session<'a>,
        plan: &Plan,
        force: bool,
        checked: Option<Timestamp>,
        believed: bool,
    ) -> Result<Self> {
        let (settings, changes) = (&session.project.settings, plan.changes());
        let wants = settings.env.values().flat_map(|env| env.skills.values()).chain(settings.skills.values());
        let wanted = wants.filter_map(|want| if let Want::Path { path, .. } = want { Some(path) } else { None });
        let locked = plan.lock.skills.iter().chain(changes.iter().filter_map(|change| change.from.as_ref()));
        let locked = locked.filter_map(|it| if let Source::Path { path, .. } = &it.source { Some(path) } else { None });
        let mut sources = BTreeSet::new();
        for path in wanted.chain(locked).collect::<BTreeSet<_>>() {
            let path = session.project.root().join(path);
            sources.extend(places::real_path(&path)?.ancestors().map(Path::to_owned));
            sources.insert(places::real_entry(&path)?);
        }
        Ok(Self { session, force, checked, believed, sources, locked: OnceCell::new(), leaving: Vec::new() })
    }

    /// `None` for an entry that is not skillpkg's.
    pub fn verdict(&self, path: &Path, entry: &Entry) -> Result<Option<Verdict>> {
        let wanted = entry.wanted.as_ref().map(|(_, delivery)| delivery);
        let Some(metadata) = disk::if_found(fs_err::symlink_metadata(path))? else {
            return Ok(wanted.map(|_| Verdict::Clear { back_up: false }));
        };
        let stays = wanted == entry.recorded;
        if let Some(wanted) = wanted {
            let checked = self.checked.filter(|_| stays && self.believed && !self.force && metadata.is_dir());
            let looks_intact = matches!((wanted, checked), (Delivery::Copy(files), Some(since)) if inspect::is_untouched(path, files, since));
            if looks_intact || copies::compare(path, wanted, None)?.is_empty() {
                return Ok(Some(Verdict::Keep));
            }
        }
        if self.sources.contains(path) {
            return Ok(None);
        }
        let differences = entry.recorded.map(|it| copies::compare(path, it, self.checked)).transpose()?;
        let has_edits = differences.as_ref().is_none_or(|it| it.iter().any(Difference::is_edit));
        if has_edits && self.is_known(path, entry)? {
            return Ok(Some(Verdict::Clear { back_up: false }));
        }
        Ok(differences.map(|differences| Verdict::on(differences, stays, self.force)))
    }

    /// Whether `path` holds nothing but the wanted skill, or a release that one of the locks names.
    fn is_known(&self, path: &Path, entry: &Entry) -> Result<bool> {
        if self.leaving.iter().any(|leaving| leaving.ends_with(entry.name.as_str()) && points_at(path, leaving)) {
            return Ok(true);
        }
        for locked in self.locked_as(&entry.name) {
            if self.session.source_folder(locked)?.is_some_and(|source| points_at(path, &source)) {
                return Ok(true);
            }
        }
        // A link out of the project may lead to the whole disk.
        if !path.is_dir() || self.session.reach().locate(path).is_err() {
            return Ok(false);
        }
        if let Some((skill, _)) = &entry.wanted
            && self.holds_only(path, skill)?
        {
            return Ok(true);
        }
        let hash = copies::locked_hash(path)?;
        Ok(hash.is_some() && self.locked_as(&entry.name).any(|locked| locked.source.files() == hash))
    }

    fn holds_only(&self, path: &Path, skill: &InstalledSkill) -> Result<bool> {
        let files = match self.session.source_folder(&skill.locked)?.filter(|_| skill.files.is_empty()) {
            Some(live) => {
                let contents =
                    Skill::read(&live, &live, Some(&skill.locked.name), &Silent).and_then(|it| it.contents());
                let Ok(contents) = contents else { return Ok(false) };
                contents.files
            }
            None => skill.files.clone(),
        };
        Ok(!inspect::compare_files(path, &files, None)?.iter().any(Difference::holds_data))
    }

    fn locked_as(&self, name: &Name) -> impl Iterator<Item = &LockedSkill> {
        let project = &self.session.project;
        // An unreadable lock vouches for nothing, and is its own environment's to report.
        let skills_in = |lock: Result<Option<Lock>>| lock.ok().flatten().map(|lock| lock.skills).unwrap_or_default();
        let locks_of = |env: &Name| [project.lock(env), Lock::read(&project.layout.previous_lock(env))];
        let all = self
            .locked
            .get_or_init(|| project.environment_names().iter().flat_map(locks_of).flat_map(skills_in).collect());
        all.iter().filter(move |locked| locked.name == *name)
    }
}
