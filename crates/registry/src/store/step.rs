//! The way from one commit to another, for whoever keeps something about every skill.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use skillpkg_format::log::{Check, RegistryAction, RegistryLog, SkillLog};
use skillpkg_format::{Digest, Name, Result};

use super::Snapshot;

/// So many skills are read in parallel, and wait in memory to be taken.
const READ_TOGETHER: usize = 256;

#[derive(Clone, Serialize, Deserialize)]
pub struct Position {
    commit: String,
    /// Of the registry's id, its revoked keys and those whose adding is void: what can change the meaning of a log
    /// that has not changed.
    authority: Digest,
}

impl Position {
    pub fn is_at(&self, snapshot: &Snapshot) -> bool {
        self.commit == snapshot.commit()
    }
}

/// The way from an earlier position to a snapshot.
pub struct Step<'a> {
    pub to: Position,
    /// Whether nothing that was known before holds.
    pub starts_anew: bool,
    /// The skills to forget and read again, in order.
    pub names: Vec<Name>,
    snapshot: &'a Snapshot,
    pub(crate) registry: RegistryLog,
}

impl<'a> Step<'a> {
    pub fn new(from: Option<&Position>, snapshot: &'a Snapshot) -> Result<Self> {
        let registry = RegistryLog::read(&snapshot.registry_log()?, Check::Cached)?;
        let revoked = registry.members().filter_map(|it| Some(it.revoked.as_ref()?.key.to_string()));
        let shut_out = registry.void_actions().filter_map(|(_, action)| match action {
            RegistryAction::AddMember { key, .. } if registry.member(key).is_none() => Some(format!("void {key}")),
            _ => None,
        });
        let mut keys: Vec<_> = revoked.chain(shut_out).collect();
        keys.sort();
        let authority = Digest::of(format!("{} {}", registry.id(), keys.join(" ")));

        let from = from.filter(|position| position.authority == authority);
        let changed = from.map(|it| snapshot.changed_since(&it.commit)).transpose()?.flatten();
        let starts_anew = changed.is_none();
        let names = changed.map_or_else(|| snapshot.names(), Ok)?;
        snapshot.obtain_many_logs(&names)?;
        Ok(Self { to: Position { commit: snapshot.commit(), authority }, starts_anew, names, snapshot, registry })
    }

    /// Also reads these again.
    pub fn retry(&mut self, names: impl IntoIterator<Item = Name>) {
        self.names.extend(names);
        self.names.sort();
        self.names.dedup();
    }

    /// What `finish` makes of each skill, given its log or why that is refused.
    pub fn read<T: Send>(
        &self,
        check: Check,
        finish: impl Fn(&Name, Result<SkillLog>) -> Result<T> + Sync,
    ) -> impl Iterator<Item = Result<T>> {
        self.names.chunks(READ_TOGETHER).flat_map(move |names| {
            let read = |name: &Name| {
                let text = self.snapshot.skill_log_uncached(name)?;
                finish(name, SkillLog::read(name.clone(), &text, &self.registry, check))
            };
            names.par_iter().map(read).collect::<Vec<_>>()
        })
    }
}
