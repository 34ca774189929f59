//! Chains of calls: what has happened so far in each, and the rules that hold within one.

use std::sync::{Arc, Mutex};

use quick_cache::sync::Cache;
use skillpkg_format::call::code;
use skillpkg_format::text::count;
use skillpkg_format::{Name, key};

use crate::call_log::Earlier;
use crate::{Catalog, Failure, locked};

/// Past this many, the traces that were used least are forgotten.
const REMEMBERED: usize = 100_000;
pub const LONGEST_ID: usize = 256;

pub fn random_id() -> String {
    const_hex::encode(key::random_bytes::<8>())
}

pub struct History {
    calls: usize,
    succeeded: Vec<Name>,
}

/// The chain that a call is part of.
pub enum Trace {
    /// The caller named none.
    None,
    /// Its earlier calls were made by other programs, and there is no log to learn them from.
    Unknown,
    Known(Arc<Mutex<History>>),
}

impl Trace {
    /// Counts a call, and refuses it if that is more than `cap`.
    pub fn admit(&self, cap: Option<usize>, warnings: &mut Vec<String>) -> Result<(), Failure> {
        match self {
            Self::None => {}
            Self::Unknown => {
                warnings.extend(cap.map(|cap| unchecked(&format!("a trace may make {}", count(cap, "call")))))
            }
            Self::Known(history) => {
                let mut history = locked(history);
                history.calls += 1;
                if let Some(cap) = cap.filter(|&cap| history.calls > cap) {
                    let failure =
                        Failure::new(code::CALL_LIMIT, format!("this trace has used its {}", count(cap, "call")));
                    return Err(failure.hint("call no more skills: answer with what you have"));
                }
            }
        }
        Ok(())
    }

    /// Refuses a call of `name` that does not follow a successful one of `first`.
    pub fn require(
        &self,
        first: &Name,
        name: &Name,
        catalog: &Catalog,
        warnings: &mut Vec<String>,
    ) -> Result<(), Failure> {
        let rule = || format!("`{name}` should follow a call of `{first}`");
        let is_first = |ran: &Name| catalog.names_of(ran).any(|it| it == first);
        match self {
            Self::None => warnings.push(format!("{}; pass a trace id to have that checked", rule())),
            Self::Unknown => warnings.push(unchecked(&rule())),
            Self::Known(history) if locked(history).succeeded.iter().any(is_first) => {}
            Self::Known(_) => {
                let message = format!("`{name}` must follow a successful call of `{first}`");
                let hint = format!("call `{first}` first, with the same trace id");
                return Err(Failure::new(code::PREREQUISITE_MISSING, message).hint(hint));
            }
        }
        Ok(())
    }

    pub fn note_success(&self, name: &Name) {
        if let Self::Known(history) = self {
            let succeeded = &mut locked(history).succeeded;
            if !succeeded.contains(name) {
                succeeded.push(name.clone());
            }
        }
    }
}

fn unchecked(rule: &str) -> String {
    format!("{rule}, but that is not checked without a log file that can be written; name one with `--call-log`")
}

pub struct Traces(Cache<String, Arc<Mutex<History>>>);

impl Traces {
    pub fn new() -> Self {
        Self(Cache::new(REMEMBERED))
    }

    /// The trace `id`, which starts from `earlier` when it is first seen.
    pub fn get(&self, id: &str, earlier: &Earlier) -> Trace {
        let history = || {
            let succeeded = earlier.logged.iter().filter(|call| call.code.is_none()).map(|call| call.skill.clone());
            let history = History { calls: earlier.logged.len() + earlier.running, succeeded: succeeded.collect() };
            Ok::<_, std::convert::Infallible>(Arc::new(history.into()))
        };
        let Ok(history) = self.0.get_or_insert_with(id, history);
        Trace::Known(history)
    }
}
