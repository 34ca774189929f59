//! Which routes have halted on this machine.
//!
//! `<env>.halts.json` lists them, and running servers watch it. One-shot calls also keep their last outcomes, in
//! `<env>.halts.outcomes`, which is locked while either file changes.

use std::collections::BTreeMap;
use std::io::{Read, Seek, Write};
use std::path::PathBuf;
use std::sync::Mutex;

use fs_err::os::unix::fs::OpenOptionsExt;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use skillpkg_format::call::Side;
use skillpkg_format::disk::{self, Durability};
use skillpkg_format::lock::Route;
use skillpkg_format::{Error, Name, Observer, Result, error};

use super::window::Windows;
use crate::{Catalog, locked};

const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Halt {
    pub from: Name,
    #[serde(deserialize_with = "Name::deserialize_with_canary")]
    pub to: Name,
    pub time: Timestamp,
    pub reason: String,
}

impl Halt {
    pub fn stops(&self, route: &Route) -> bool {
        self.from == route.from && self.to == route.to
    }
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    routes: T,
}

fn to_json<T: Serialize>(routes: T) -> Vec<u8> {
    serde_json::to_vec(&Stored { format: FORMAT, routes }).expect("this is plain data")
}

fn from_json<T: serde::de::DeserializeOwned>(json: &[u8]) -> Option<T> {
    serde_json::from_slice::<Stored<T>>(json).ok().filter(|stored| stored.format == FORMAT).map(|stored| stored.routes)
}

/// By the name that a route leads from: the release that it leads to, and how the calls went.
type Outcomes = BTreeMap<Name, (String, Windows)>;

#[derive(Clone, Debug)]
pub struct HaltFile(pub PathBuf);

impl HaltFile {
    /// A file that cannot be read is an error: taking it for empty would lift every halt.
    pub fn read(&self) -> Result<Vec<Halt>> {
        let Some(json) = disk::if_found(fs_err::read(&self.0))? else { return Ok(Vec::new()) };
        from_json(&json).ok_or_else(|| {
            error!(Invalid, "the record of halted routes cannot be read")
                .at(&self.0)
                .hint("delete it, which resumes them")
        })
    }

    /// Lifts the halt of the route from `from`, and forgets its calls.
    pub fn clear(&self, from: &Name) -> Result<()> {
        if self.0.with_extension("outcomes").exists() || self.0.exists() {
            self.set(from, None)?;
        }
        Ok(())
    }

    /// The route's calls are forgotten only once that has worked, so a halt that could not be written is tried again.
    fn set(&self, from: &Name, halt: Option<Halt>) -> Result<()> {
        self.with_outcomes(|outcomes| {
            let mut halts = self.read()?;
            halts.retain(|halt| halt.from != *from);
            halts.extend(halt);
            disk::replace(&self.0, &to_json(halts), Durability::Flushed)?;
            outcomes.remove(from);
            Ok(())
        })
    }

    fn with_outcomes<T>(&self, change: impl FnOnce(&mut Outcomes) -> Result<T>) -> Result<T> {
        let mut options = fs_err::OpenOptions::new();
        options.read(true).write(true).create(true).custom_flags(libc::O_NOFOLLOW);
        let (mut file, mut json) = (options.open(self.0.with_extension("outcomes"))?, Vec::new());
        file.file().lock()?;
        file.read_to_end(&mut json)?;
        let mut outcomes = from_json(&json).unwrap_or_default();
        let result = change(&mut outcomes)?;
        let json = to_json(outcomes);
        file.rewind()?;
        file.write_all(&json)?;
        file.set_len(json.len() as u64)?;
        Ok(result)
    }
}

/// Watches how both sides of each route do.
pub(crate) struct Monitor {
    /// Outcomes are kept in memory, not shared with the next process.
    long_running: bool,
    outcomes: Mutex<Outcomes>,
    /// The halts that could not be written, which last as long as this process.
    unwritten: Mutex<Vec<Halt>>,
}

impl Monitor {
    pub fn new(long_running: bool) -> Self {
        Self { long_running, outcomes: Mutex::default(), unwritten: Mutex::default() }
    }

    pub fn halt_of(&self, route: &Route, catalog: &Catalog) -> Option<Halt> {
        catalog.halts.iter().chain(locked(&self.unwritten).iter()).find(|halt| halt.stops(route)).cloned()
    }

    /// Counts a call that says something of the side that took it.
    pub fn record(&self, route: &Route, side: Side, failed: bool, catalog: &Catalog, observer: &dyn Observer) {
        let release = catalog.skill(&route.to).map(|it| format!("{} {}", it.name(), it.locked())).unwrap_or_default();
        let count = |outcomes: &mut Outcomes| {
            let (known, windows) = outcomes.entry(route.from.clone()).or_default();
            if *known != release {
                (*known, *windows) = (release.clone(), Windows::default());
            }
            let reason = windows.record(side, failed)?;
            Some(Halt { from: route.from.clone(), to: route.to.clone(), time: Timestamp::now(), reason })
        };
        let Route { from, to, .. } = route;
        let unwritable = |fault: Error, consequence: String| {
            observer.warn(fault.context(consequence).hint("make `.skillpkg` writable, with room on its disk"));
        };
        let halt = match catalog.halt_file.as_ref().filter(|_| !self.long_running) {
            Some(file) => file.with_outcomes(|outcomes| Ok(count(outcomes))).unwrap_or_else(|fault| {
                unwritable(fault, format!("this call is not counted, so the route from `{from}` cannot halt"));
                None
            }),
            None => count(&mut locked(&self.outcomes)),
        };
        let Some(halt) = halt else { return };

        observer.warn(
            error!(Invalid, "the route from `{from}` to `{to}` has halted: {}", halt.reason)
                .hint(format!("once `{to}` is fixed, run `skillpkg cutover {from} --resume --env {}`", catalog.env)),
        );
        locked(&self.outcomes).remove(from);
        match catalog.halt_file.as_ref().map(|file| file.set(from, Some(halt.clone()))) {
            Some(Ok(())) => return,
            Some(Err(fault)) => unwritable(fault, "the halt lasts only until this program ends".into()),
            None => {}
        }
        locked(&self.unwritten).push(halt);
    }
}
