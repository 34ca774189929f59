//! The record of an environment and a quick look at its folders, taken on a thread while the command plans and asks.

use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use jiff::Timestamp;
use rayon::prelude::*;
use skillpkg_format::Name;
use skillpkg_format::installed::{Installed, InstalledSkill, Layout};

use super::inspect;

/// Below this many skills, starting threads costs more than it saves.
pub const WORTH_THREADS: usize = 64;

#[derive(Default)]
pub struct Inventory {
    /// An unreadable record counts as none: installing adopts the folders that match. So does one whose folder is gone.
    pub record: Option<Installed>,
    /// Whether the record was made here, since the machine last started.
    pub is_believed: bool,
    /// For each skill of a believed record in turn, whether its sizes, modes and times show no change.
    pub untouched: Vec<bool>,
}

/// The fields of an [`Inventory`], while its record is still shared.
type Findings = (Option<Arc<Installed>>, bool, Vec<bool>);

/// An [`Inventory`] that is being taken.
pub struct Taking {
    pub began: Timestamp,
    believed: mpsc::Receiver<Arc<Installed>>,
    /// Absent if the environment has no folder.
    rest: Option<JoinHandle<Findings>>,
}

impl Taking {
    pub fn start(layout: &Layout, env: &Name) -> Self {
        let (layout, env, (early, believed)) = (layout.clone(), env.clone(), mpsc::channel());
        let began = Timestamp::now();
        if !layout.env(&env).exists() {
            return Self { began, believed, rest: None };
        }
        let rest = std::thread::spawn(move || {
            let record = Installed::read(&layout.state(&env)).ok().flatten().map(Arc::new);
            let is_believed = |it: &&Arc<Installed>| inspect::is_believed(it.checked, &it.place, &layout);
            let Some(believed) = record.as_ref().filter(is_believed) else { return (record, false, Vec::new()) };
            _ = early.send(believed.clone());
            // A live folder has no files to go by.
            let is_untouched = |skill: &InstalledSkill| {
                let folder = layout.skill(&env, &skill.locked.name);
                !skill.files.is_empty() && inspect::is_untouched(&folder, &skill.files, believed.checked)
            };
            let untouched = match believed.skills.len() {
                ..WORTH_THREADS => believed.skills.iter().map(is_untouched).collect(),
                _ => believed.skills.par_iter().map(is_untouched).collect(),
            };
            (record, true, untouched)
        });
        Self { began, believed, rest: Some(rest) }
    }

    /// Ends it. If the record is believed, `meanwhile` sees it while the folders are still being looked at.
    pub fn finish<T>(self, meanwhile: impl FnOnce(&Installed) -> T) -> (Inventory, Option<T>) {
        let Some(rest) = self.rest else { return Default::default() };
        let seen = self.believed.recv().ok().map(|record| meanwhile(&record));
        let (record, is_believed, untouched) = rest.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        (Inventory { record: record.map(Arc::unwrap_or_clone), is_believed, untouched }, seen)
    }
}
