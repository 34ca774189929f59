//! `/.well-known/agent-skills/index.json`, in the Agent Skills discovery format 0.2.0, for other installers.
//!
//! They drop in silence what is past their limits. So names and descriptions are fitted to those limits here, and a
//! tarball that is past them is left out, with the reason in the server's log. The format has no field for a
//! deprecation, so its notice opens the description.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek};
use std::sync::Arc;

use axum::extract::State;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Extension, Router};
use bytes::Bytes;
use serde_json::json;
use skillpkg_format::log::{Check, Release, SkillLog, package_path};
use skillpkg_format::{Digest, ErrorKind, Name, Result, bail, tarball};
use skillpkg_registry::directory::QUICKLY_BUILT;
use skillpkg_registry::store::{Position, Snapshot, Step};
use tokio::sync::Mutex;

use crate::read::Answer;
use crate::response::{blocking, giving_way};
use crate::routes::Server;

const SCHEMA: &str = "https://schemas.agentskills.io/discovery/0.2.0/schema.json";
const MAX_DESCRIPTION_UNITS: usize = 1024;
const MAX_FILES: usize = 1000;
const MAX_UNPACKED_BYTES: u64 = 50 << 20;
/// More of a tarball than this waits in a temporary file while it is checked.
const MEMORY_BYTES: usize = 1 << 20;

#[derive(Default)]
struct Index {
    /// What `json` describes.
    position: Option<Position>,
    json: Bytes,
    skills: BTreeMap<Name, Latest>,
}

/// What is known of a skill's latest release.
#[derive(Default)]
struct Latest {
    /// The digest of its log entry, so that its tarball is opened once. `None` while that is missing or the log is refused.
    judged: Option<Digest>,
    /// As text, which for a large registry is a fraction of the memory. `None` if it is left out.
    listing: Option<Box<str>>,
}

pub fn routes() -> Router<Server> {
    let index = Extension(Arc::<Mutex<Index>>::default());
    Router::new().route("/.well-known/agent-skills/index.json", get(answer)).layer(index)
}

async fn answer(State(server): State<Server>, Extension(index): Extension<Arc<Mutex<Index>>>) -> Answer {
    let mut index = index.lock_owned().await;
    let json = blocking(move || {
        let followed = server.store.snapshot().and_then(|snapshot| index.follow(&snapshot));
        followed.map(|()| index.json.clone()).map_err(|error| error.with_kind(ErrorKind::Io))
    });
    Ok(([(CONTENT_TYPE, "application/json"), (CACHE_CONTROL, "no-cache")], json.await?).into_response())
}

impl Index {
    fn follow(&mut self, snapshot: &Snapshot) -> Result<()> {
        if self.position.as_ref().is_some_and(|position| position.is_at(snapshot)) {
            return Ok(());
        }
        // Other installers check no signature, so here those of `registry.log` and of each log are.
        snapshot.registry()?;
        let mut step = Step::new(self.position.as_ref(), snapshot)?;
        let is_doubtful = |latest: &Latest| latest.judged.is_none() || step.starts_anew;
        let doubtful = self.skills.iter().filter(|(_, latest)| is_doubtful(latest));
        step.retry(doubtful.map(|(name, _)| name.clone()).collect::<Vec<_>>());
        let read = |name: &Name, log| Ok((name.clone(), latest_in(snapshot, name, log, self.skills.get(name))?));
        let read_all = || step.read(Check::Runs, read).collect::<Result<Vec<_>>>();
        // Nothing changes until all are read, so after a failure the position still holds.
        for (name, latest) in if step.names.len() > QUICKLY_BUILT { giving_way(read_all) } else { read_all() }? {
            match latest {
                Some(latest) => self.skills.insert(name, latest),
                None => self.skills.remove(&name),
            };
        }
        (self.json, self.position) = (self.to_json(), Some(step.to));
        Ok(())
    }

    fn to_json(&self) -> Bytes {
        let listed = self.skills.iter().filter_map(|(name, latest)| Some((name, latest.listing.as_deref()?)));
        let mut listed: Vec<_> = listed.map(|(name, listing)| (fitted_name(name), name, listing)).collect();
        // Of two skills that come to one name, the one that needed no change keeps it.
        let is_changed = |fitted: &str, name: &Name| *fitted != name.key().replace('_', "-");
        listed.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| is_changed(&a.0, a.1).cmp(&is_changed(&b.0, b.1))));
        let mut json = format!(r#"{{"$schema":"{SCHEMA}","skills":["#);
        for (place, rivals) in listed.chunk_by(|a, b| a.0 == b.0).enumerate() {
            json.extend([if place > 0 { "," } else { "" }, rivals[0].2]);
            for (fitted, name, _) in &rivals[1..] {
                left_out(name, format!("another skill is listed as `{fitted}`"));
            }
        }
        (json + "]}").into()
    }
}

fn left_out(name: &Name, reason: impl ToString) {
    tracing::warn!(skill = %name, reason = ?reason.to_string(), "left out of the discovery index");
}

/// `None` if no release of the skill can be installed.
fn latest_in(
    snapshot: &Snapshot,
    name: &Name,
    log: Result<SkillLog>,
    earlier: Option<&Latest>,
) -> Result<Option<Latest>> {
    let Ok(log) = log.inspect_err(|error| left_out(name, error)) else { return Ok(Some(Latest::default())) };
    let Some(latest) = log.latest().filter(|latest| latest.yanked.is_none()) else { return Ok(None) };
    let release = &latest.release;
    let is_listed = if let Some(earlier) = earlier.filter(|earlier| earlier.judged == Some(latest.entry)) {
        earlier.listing.is_some()
    } else if let Some(mut content) = snapshot.open_package(&release.digest, false)? {
        let mut file = tempfile::spooled_tempfile(MEMORY_BYTES);
        io::copy(&mut content, &mut file)?;
        is_installable(log.name(), release, file).inspect_err(|error| left_out(name, error)).unwrap_or(false)
    } else {
        left_out(name, "its tarball is missing");
        return Ok(Some(Latest::default()));
    };
    let listing = || {
        let notice = log.deprecation(&release.version).map(|flag| format!("This skill {}. ", flag.notice()));
        let listing = json!({
            "name": fitted_name(name),
            "type": "archive",
            "description": fitted_description(&(notice.unwrap_or_default() + &release.description)),
            "url": format!("../../{}", package_path(&release.digest)),
            "digest": release.digest,
        });
        listing.to_string().into()
    };
    Ok(Some(Latest { judged: Some(latest.entry), listing: is_listed.then(listing) }))
}

/// False for a skill with no `SKILL.md`, and an error for one that other installers would drop or damage.
fn is_installable(name: &Name, release: &Release, mut file: impl Read + Seek) -> Result<bool> {
    file.rewind()?;
    if Digest::of_reader(&mut file)?.0 != release.digest {
        bail!(Untrusted, "its tarball does not match its digest");
    }
    file.rewind()?;
    let (contents, text) = tarball::instructions(&mut file)?;
    file.rewind()?;
    contents.check_release(name, release)?;
    let (manifest, files) = (&contents.manifest, &contents.files);
    let Some(spelling) = &manifest.skill_md else { return Ok(false) };
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
    let opens_with_yaml = (text.starts_with(b"---\n") || text.starts_with(b"---\r\n")) && manifest.yaml_fault.is_none();
    let has = |key: &str| manifest.front_matter.get(key).is_some_and(|value| value.is_string());
    if spelling != "SKILL.md" {
        bail!(Invalid, "`SKILL.md` is spelt `{spelling}`");
    } else if !opens_with_yaml || !has("name") || !has("description") || release.description.is_empty() {
        bail!(Invalid, "`SKILL.md` does not open with valid YAML that has a `name` and a `description`");
    } else if files.len() > MAX_FILES {
        bail!(Invalid, "it has more than {MAX_FILES} files");
    } else if files.iter().map(|file| file.size).sum::<u64>() > MAX_UNPACKED_BYTES {
        bail!(Invalid, "it unpacks to more than {} MiB", MAX_UNPACKED_BYTES >> 20);
    } else if tarball::has_long_names(file)? {
        bail!(Invalid, "it has a path too long for a ustar header");
    }
    Ok(true)
}

/// Lower-case words, with one hyphen between them.
fn fitted_name(name: &Name) -> String {
    let words = name.as_str().split(|it: char| !it.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_ascii_lowercase()
}

fn fitted_description(text: &str) -> String {
    if text.encode_utf16().count() <= MAX_DESCRIPTION_UNITS {
        return text.into();
    }
    let mut units = 0;
    let has_room = |character: &char| {
        units += character.len_utf16();
        units < MAX_DESCRIPTION_UNITS
    };
    text.chars().take_while(has_room).chain(['…']).collect()
}
