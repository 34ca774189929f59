//! Takes over the `skills-lock.json` of the `skills` npm package.
//!
//! It is `{"version": 1, "skills": {NAME: entry}}`. It records no commit, so each skill starts from its ref's newest.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use skillpkg_format::{Name, Observer, Result, bail, error};

use super::pick::name_of;
use super::reader::{Memo, Reader};
use super::spec::GitSpec;
use crate::links;
use crate::settings::{Want, inner_path, with_slashes};

const FILE: &str = "skills-lock.json";

#[derive(Deserialize)]
struct SkillsLock {
    version: u32,
    skills: BTreeMap<String, serde_json::Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    source: String,
    source_type: String,
    source_url: Option<String>,
    #[serde(rename = "ref")]
    reference: Option<String>,
    /// The path of its `SKILL.md`.
    skill_path: Option<String>,
}

impl Entry {
    fn want(self, name: &Name, reader: &Reader) -> Result<Want> {
        let source = self.source_url.unwrap_or_else(|| self.source.clone());
        let spec = match self.source_type.as_str() {
            "gitlab" if !source.contains(':') => GitSpec::parse(&format!("gitlab:{source}"))?,
            "github" | "gitlab" | "git" => GitSpec::parse(&source)?,
            "local" => {
                let Some(spot) = reader.folder(Path::new(&with_slashes(&self.source)))? else {
                    bail!(NotFound, "its folder `{}` does not exist", self.source);
                };
                return reader.want_of(&reader.search(&spot, name)?);
            }
            "node_modules" => {
                return Err(error!(Invalid, "it comes from the npm package `{}`", self.source)
                    .hint(format!("run `skillpkg install ./node_modules/{} --skill {name}`", self.source)));
            }
            other => {
                return Err(error!(Invalid, "skillpkg cannot fetch from a `{other}` source").hint(format!(
                    "move `.agents/skills/{name}` to a folder of your own, and run `skillpkg install ./FOLDER`"
                )));
            }
        };
        let folder = self.skill_path.map(|file| {
            let file = with_slashes(&file);
            inner_path(file.rsplit_once('/').map_or("", |(folder, _)| folder))
        });
        let reference = self.reference.filter(|it| !it.is_empty()).map(|it| it.parse()).transpose()?;
        Ok(Want::Git { url: spec.url, reference: reference.or(spec.reference), path: folder.transpose()? })
    }
}

fn read(root: &Path) -> Result<Option<SkillsLock>> {
    let path = root.join(FILE);
    let Some(text) = links::read_text(&path)? else { return Ok(None) };
    let hint = "repair it, or move it away to start without its skills";
    let lock: SkillsLock = serde_json::from_str(&text).map_err(|fault| {
        let error = match text.lines().any(|line| line.starts_with("<<<<<<<")) {
            true => error!(Invalid, "this file has an unresolved merge conflict"),
            false => error!(Invalid, "{fault}"),
        };
        error.at(&path).on_line(fault.line()).hint(hint)
    })?;
    if lock.version != 1 {
        return Err(error!(Invalid, "this file has version {}, not 1", lock.version).at(path).hint(hint));
    }
    Ok(Some(lock))
}

/// The skills of the `skills-lock.json` in `root`, if there is one. Warns of each that cannot be taken.
pub fn import(root: &Path, observer: &dyn Observer) -> Result<BTreeMap<Name, Want>> {
    let (mut wants, memo) = (BTreeMap::new(), Memo::default());
    let Some(lock) = read(root)? else { return Ok(wants) };
    let reader = Reader { project: fs_err::canonicalize(root)?, memo: &memo, observer };
    for (title, entry) in lock.skills {
        let taken = name_of(&title).and_then(|name| {
            if wants.contains_key(&name) {
                bail!(Invalid, "another skill there has the name `{name}`");
            }
            let entry = Entry::deserialize(entry).map_err(|fault| error!(Invalid, "{fault}"))?;
            Ok((entry.want(&name, &reader)?, name))
        });
        match taken {
            Ok((want, name)) => drop(wants.insert(name, want)),
            Err(fault) => observer.warn(fault.context(format!("`{title}` of `{FILE}` is not imported"))),
        }
    }
    Ok(wants)
}
