//! Writing another version into a skill's manifests, and changing no other byte.

use std::path::PathBuf;

use serde_json::{Map, Value};

use super::root::{RootFile, RootFiles};
use super::{Manifest, Skill, spelling};
use crate::{Name, Result, Silent, Version, error};

impl Skill {
    /// The path and new bytes of each manifest that states a version.
    pub fn with_version(&self, version: &Version) -> Result<Vec<(PathBuf, Vec<u8>)>> {
        let names = [&self.manifest.skill_md, &self.manifest.data_file];
        let mut rewritten = Vec::new();
        for file in self.files.iter().filter(|file| names.iter().any(|name| name.as_ref() == Some(&file.path))) {
            let bytes = fs_err::read(&file.source)?;
            let Some(before) = read_alone(&file.path, &bytes).filter(|it| it.version.is_some()) else { continue };
            let is_right = |bytes: &Vec<u8>| {
                read_alone(&file.path, bytes)
                    .is_some_and(|after| after.version.as_ref() == Some(version) && rest(after) == rest(before.clone()))
            };
            let new =
                attempts(str::from_utf8(&bytes).unwrap_or_default(), version).find(is_right).ok_or_else(|| {
                    error!(Invalid, "the version cannot be rewritten here")
                        .at(&file.source)
                        .hint(format!("set it to `{version}` yourself"))
                })?;
            rewritten.push((file.source.clone(), new));
        }
        Ok(rewritten)
    }
}

/// What one manifest says by itself. A data manifest is read beside a blank `SKILL.md`, which lets it be partial.
fn read_alone(name: &str, bytes: &[u8]) -> Option<Manifest> {
    let mut root = RootFiles::default();
    root.slot(name).map(|file: &mut RootFile| file.bytes = bytes.into())?;
    if !name.eq_ignore_ascii_case(super::root::SKILL_MD) {
        root.slot(super::root::SKILL_MD);
    }
    Manifest::parse(&root, &Silent).ok().flatten()
}

/// All but the version.
fn rest(mut manifest: Manifest) -> Manifest {
    let drop_version = |table: &mut Map<String, Value>| table.retain(|key, _| !spelling::is_key(key, "version"));
    drop_version(&mut manifest.front_matter);
    let keys = manifest.front_matter.iter_mut().chain(&mut manifest.extra);
    let metadata = keys.filter(|(key, _)| spelling::is_key(key, "metadata"));
    metadata.filter_map(|(_, value)| value.as_object_mut()).for_each(drop_version);
    Manifest { version: None, ..manifest }
}

/// `text` with the value after each word `version` in turn replaced. A bare number may need quotes to become a version.
fn attempts(text: &str, version: &Version) -> impl Iterator<Item = Vec<u8>> {
    const MAX_PLACES: usize = 100;
    let lower = text.to_ascii_lowercase();
    let value_after = |(at, word): (usize, &str)| {
        let value = text[at + word.len()..].trim_start_matches(|it: char| it.is_whitespace() || "\"':=".contains(it));
        let length = value.find(|it: char| !Name::allows(it) && !".+".contains(it)).unwrap_or(value.len());
        spelling::version(&value[..length]).map(|_| (&text[..text.len() - value.len()], &value[length..]))
    };
    let places: Vec<_> = lower.match_indices("version").filter_map(value_after).take(MAX_PLACES).collect();
    places.into_iter().flat_map(move |(before, after)| {
        ["", "\""].map(|quote| format!("{before}{quote}{version}{quote}{after}").into_bytes())
    })
}
