//! Judging what a registry says of one log against what this user has seen of it.

use std::collections::HashMap;

use bytes::Bytes;
use rayon::prelude::*;
use skillpkg_format::log::{Check, Head, RegistryLog, Signatures, SkillLog};
use skillpkg_format::{Name, Result};

use super::cache::CachedLog;
use crate::remote::LogTail;

/// Fewer logs are not worth a thread, and more gain nothing from sharing one batch of signatures.
const LOGS_IN_A_BATCH: (usize, usize) = (8, 256);

/// What the two kinds of log share.
pub(super) trait Log {
    fn last(&self) -> Option<Head>;
    fn passes_through(&self, head: Head) -> bool;
    fn dependencies(&self) -> Vec<Name>;
}

impl Log for RegistryLog {
    fn last(&self) -> Option<Head> {
        Some(self.head())
    }

    fn passes_through(&self, head: Head) -> bool {
        self.contains(head)
    }

    fn dependencies(&self) -> Vec<Name> {
        Vec::new()
    }
}

impl Log for SkillLog {
    fn last(&self) -> Option<Head> {
        self.head()
    }

    fn passes_through(&self, head: Head) -> bool {
        self.contains(head)
    }

    fn dependencies(&self) -> Vec<Name> {
        self.dependency_names().into_iter().cloned().collect()
    }
}

/// What was known of a log before the registry was asked.
#[derive(Default)]
pub(super) struct History {
    /// Read once. A later read could show what a racing process fetched after us, which would look like a rollback.
    pub remembered: Option<Head>,
    pub cached: Option<CachedLog>,
    /// How many answers have fallen short of `remembered`.
    pub shortfalls: usize,
}

pub(super) enum Verdict<L> {
    /// The log, and its text if the trust store or the cache lacks it.
    Sound(L, Option<CachedLog>),
    Doubtful(Doubt),
}

#[derive(Clone, Copy)]
pub(super) enum Doubt {
    /// The cached text does not replay.
    Damaged,
    /// The log ends before the remembered head, after this many lines.
    Shorter(usize),
    /// The log has another line in the place of the remembered head.
    Rewritten,
}

impl History {
    /// The head to ask from: that of the cached text, unless more has been seen since.
    pub fn cached_head(&self) -> Option<Head> {
        let head = self.cached.as_ref()?.head;
        self.remembered.is_none_or(|seen| head == seen || head.lines > seen.lines).then_some(head)
    }

    pub fn judge<L: Log>(
        &self,
        tail: &LogTail,
        check: Check,
        start: impl Fn(&[u8], Check) -> Result<L>,
        extend: impl Fn(L, &[u8], Check) -> Result<L>,
    ) -> Result<Verdict<L>> {
        let cached = self.cached.as_ref().filter(|_| self.cached_head().is_some());
        let (base, new) = match (tail, cached) {
            (LogTail::Past(new), Some(cached)) => (Some(cached), new.clone()),
            (LogTail::Whole(text), Some(cached)) if text.starts_with(&cached.text) => {
                (Some(cached), text.slice(cached.text.len()..))
            }
            (LogTail::Past(text) | LogTail::Whole(text), _) => (None, text.clone()),
        };
        let is_remembered = base.is_some_and(|cached| Some(cached.head) == self.remembered);
        let log = match base {
            None => start(&new, check)?,
            Some(cached) => {
                // The remembered head is a hash of every byte before it, and those were verified.
                let replay = if is_remembered && check == Check::Runs { Check::Cached } else { check };
                match start(&cached.text, replay) {
                    Ok(log) if log.last() == Some(cached.head) => extend(log, &new, check)?,
                    _ => return Ok(Verdict::Doubtful(Doubt::Damaged)),
                }
            }
        };
        if let Some(seen) = self.remembered.filter(|&seen| !log.passes_through(seen)) {
            let lines = log.last().map_or(0, |head| head.lines);
            return Ok(Verdict::Doubtful(if lines < seen.lines { Doubt::Shorter(lines) } else { Doubt::Rewritten }));
        }
        let unsaved = log.last().filter(|_| !(is_remembered && new.is_empty())).map(|head| CachedLog {
            head,
            dependencies: log.dependencies(),
            text: base.map_or_else(|| new.clone(), |cached| Bytes::from([&cached.text[..], &new[..]].concat())),
        });
        Ok(Verdict::Sound(log, unsaved))
    }

    pub fn advance(&mut self, to: CachedLog) {
        *self = Self { remembered: Some(to.head), cached: Some(to), shortfalls: 0 };
    }
}

/// The verdict on each of `tails`, which must all have a history.
pub(super) fn judge_all(
    tails: &[(Name, LogTail)],
    histories: &HashMap<Name, History>,
    registry: &RegistryLog,
    check: Check,
) -> Vec<Result<Verdict<SkillLog>>> {
    let judge = |(name, tail): &(Name, LogTail), signatures: &Signatures| {
        let extend = |log: SkillLog, text: &[u8], check| match check {
            Check::Runs => log.extend_with(text, registry, check, signatures),
            _ => log.extend(text, registry, check),
        };
        let start = |text: &[u8], check| extend(SkillLog::empty(name.clone(), registry), text, check);
        let verdict = histories[name].judge(tail, check, start, extend)?;
        if let Verdict::Sound(log, _) = &verdict {
            log.check_revocation_heads(registry)?;
        }
        Ok(verdict)
    };
    let judge_batch = |batch: &[_]| -> Vec<_> {
        Signatures::in_one_batch(|signatures| batch.iter().map(|tail| judge(tail, signatures)).collect())
    };
    let (fewest, most) = LOGS_IN_A_BATCH;
    if tails.len() <= fewest {
        return judge_batch(tails);
    }
    let share = tails.len().div_ceil(rayon::current_num_threads()).clamp(fewest, most);
    tails.par_chunks(share).flat_map_iter(judge_batch).collect()
}
