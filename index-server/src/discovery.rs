//! `/.well-known/agent-skills/index.json`, in the Agent Skills discovery format 0.2.0, for other installers.
//!
//! They drop in silence what is past their limits. So names and descriptions are fitted to those limits here, and a
//! tarball that is past them is left out, with the reason in the server's log.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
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
use skillpkg_registry::store::Snapshot;
use tokio::sync::Mutex;

use crate::read::Answer;
use crate::response::blocking;
use crate::routes::Server;

const SCHEMA: &str = "https://schemas.agentskills.io/discovery/0.2.0/schema.json";
const MAX_DESCRIPTION_UNITS: usize = 1024;
const MAX_FILES: usize = 1000;
const MAX_UNPACKED_BYTES: u64 = 50 << 20;

#[derive(Default)]
struct Index {
    /// The commit that `json` describes.
    commit: String,
    json: Bytes,
    /// Whether each release is listed, by the digest of its log entry, so that a tarball is opened once.
    verdicts: HashMap<Digest, bool>,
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
        if self.commit == snapshot.commit() {
            return Ok(());
        }
        let registry = snapshot.registry()?;
        let mut names = snapshot.names()?;
        // Of two skills that come to one name, the one that needed no change keeps it.
        names.sort_by_cached_key(|name| fitted_name(name) != name.key().replace('_', "-"));
        let mut entries = BTreeMap::new();
        for name in names {
            let left_out = |reason: &str| tracing::warn!(skill = %name, ?reason, "left out of the discovery index");
            let log = SkillLog::read(name.clone(), &snapshot.skill_log_uncached(&name)?, &registry, Check::Runs);
            let Ok(log) = log.inspect_err(|error| left_out(&error.to_string())) else { continue };
            let Some(latest) = log.latest().filter(|latest| latest.yanked.is_none()) else { continue };
            let release = &latest.release;
            if let Entry::Vacant(unknown) = self.verdicts.entry(latest.entry) {
                let Some(content) = snapshot.open_package(&release.digest, false)? else {
                    left_out("its tarball is missing");
                    continue;
                };
                let verdict = is_installable(log.name(), release, &content.into_bytes()?);
                unknown.insert(verdict.inspect_err(|it| left_out(&it.to_string())).unwrap_or(false));
            }
            if !self.verdicts[&latest.entry] {
                continue;
            }
            let fitted = fitted_name(&name);
            if entries.contains_key(&fitted) {
                left_out(&format!("another skill is listed as `{fitted}`"));
                continue;
            }
            let entry = json!({
                "name": fitted,
                "type": "archive",
                "description": fitted_description(&release.description),
                "url": format!("../../{}", package_path(&release.digest)),
                "digest": release.digest,
            });
            entries.insert(fitted, entry.to_string());
        }
        // Entries are held as text, which for a large registry is a fraction of the memory.
        let skills = entries.into_values().collect::<Vec<_>>().join(",");
        self.json = format!(r#"{{"$schema":"{SCHEMA}","skills":[{skills}]}}"#).into();
        self.commit = snapshot.commit();
        Ok(())
    }
}

/// False for a skill with no `SKILL.md`, and an error for one that other installers would drop or damage.
fn is_installable(name: &Name, release: &Release, bytes: &[u8]) -> Result<bool> {
    if Digest::of(bytes) != release.digest {
        bail!(Untrusted, "its tarball does not match its digest");
    }
    let (contents, text) = tarball::instructions(bytes)?;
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
    } else if tarball::has_long_names(bytes)? {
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
