//! What has happened so far in each chain of calls.

use std::sync::{Arc, Mutex, MutexGuard};

use quick_cache::sync::Cache;
use skillpkg_format::Name;

/// Past this many, the traces that were used least are forgotten.
const REMEMBERED: usize = 100_000;

#[derive(Default)]
pub struct History {
    pub calls: usize,
    pub succeeded: Vec<Name>,
}

#[derive(Clone, Default)]
pub struct Trace(Arc<Mutex<History>>);

impl Trace {
    pub fn history(&self) -> MutexGuard<'_, History> {
        self.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }
}

pub struct Traces(Cache<String, Trace>);

impl Traces {
    pub fn new() -> Self {
        Self(Cache::new(REMEMBERED))
    }

    /// The trace `id`, which `earlier` fills in when it is first seen.
    pub fn get(&self, id: &str, earlier: impl FnOnce() -> History) -> Trace {
        let Ok(trace) =
            self.0.get_or_insert_with(id, || Ok::<_, std::convert::Infallible>(Trace(Arc::new(earlier().into()))));
        trace
    }
}
