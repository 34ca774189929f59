//! `skillpkg test`: the skills under some paths, each tried as its users would get it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;
use skillpkg_format::installed::{InstalledSkill, LinkMode};
use skillpkg_format::lock::{LockedSkill, Source};
use skillpkg_format::skill::{self, Skill};
use skillpkg_format::{Error, Kind, Name, Observer, Range, Result, Version, error};
use skillpkg_project::settings::Want;
use skillpkg_project::{Addition, RegistryChoice, Scope, Session};
use skillpkg_registry::client::Client;
use skillpkg_runtime::worker::Sandbox;
use skillpkg_runtime::{Deployed, Host, TempFolder};

use super::requests::Shelf;
use super::{Extent, Trial, try_out};
use crate::{deploy, python};

pub struct TestOptions {
    /// Test only these; the others under the paths still serve as dependencies.
    pub only: Vec<Name>,
    pub live: bool,
    /// Where the dependencies come from that are not under the paths.
    pub registry: RegistryChoice,
    pub host: Host,
}

#[derive(Serialize)]
pub struct Tested {
    pub name: Name,
    pub version: Option<Version>,
    pub path: PathBuf,
    pub trials: Vec<Trial>,
}

/// `client` is of the registry among whose skills the requests of `intent.examples` must find theirs.
pub fn test(
    client: &mut Client,
    paths: &[PathBuf],
    options: &TestOptions,
    observer: &dyn Observer,
) -> Result<Vec<Tested>> {
    let found = skill::discover(paths, None, observer);
    Error::gather(found.failed.into_iter().map(|it| it.error).collect(), |count| {
        format!("{count} skills cannot be read")
    })?;
    let names = found.skills.iter().map(|skill| &skill.name);
    if let Some(unknown) = options.only.iter().find(|name| !names.clone().any(|it| it == *name)) {
        return Err(error!(NotFound, "no skill here is named `{unknown}`")
            .hint("leave out `--skill` to test all of them")
            .suggest(unknown.as_str(), names));
    }
    let chosen: Vec<_> =
        found.skills.iter().filter(|it| options.only.is_empty() || options.only.contains(&it.name)).collect();
    let has_requests = chosen.iter().any(|skill| !skill.manifest.intent_examples.is_empty());
    let shelf = has_requests.then(|| Shelf::new(&found.skills, client, observer)).transpose()?;
    let mut tested = Vec::new();
    for skill in chosen {
        let trials = if skill.manifest.kind == Kind::Function {
            try_packed(skill, &found.skills, options, observer)
        } else {
            Ok(Vec::new())
        };
        let mut trials = trials.unwrap_or_else(|fault| {
            let hint = fault.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
            vec![Trial::judged("setting up".into(), serde_json::Value::Null, Some(format!("{fault}{hint}")))]
        });
        trials.extend(shelf.iter().flat_map(|shelf| shelf.try_requests(skill)));
        tested.push(Tested {
            name: skill.name.clone(),
            version: skill.manifest.version.clone(),
            path: skill.folder.clone(),
            trials,
        });
    }
    Ok(tested)
}

fn try_packed(skill: &Skill, tree: &[Skill], options: &TestOptions, observer: &dyn Observer) -> Result<Vec<Trial>> {
    let scratch = TempFolder::new("test")?;
    let (local, published) = dependencies(skill, tree, scratch.path(), options, observer)?;
    let mut skills = Vec::new();
    for skill in local {
        let folder = scratch.path().join(skill.name.as_str());
        skill.copy_to(&folder)?;
        let locked = LockedSkill {
            name: skill.name.clone(),
            version: skill.manifest.version.clone().unwrap_or(Version::new(1, 0, 0)),
            source: Source::Path { path: String::new(), files: None },
            dependencies: skill.manifest.dependencies.clone(),
            kind: skill.manifest.kind,
            python: Default::default(),
            direct: true,
            local: false,
        };
        skills.push(deployed(locked, folder)?);
    }
    for (locked, folder) in published {
        skills.push(deployed(locked, folder)?);
    }
    let manifests: Vec<_> = skills.iter().flat_map(|it| &it.description).map(|(manifest, _)| &**manifest).collect();
    let (access, python_scratch) = (&options.registry.access, scratch.path().join(".python"));
    fs_err::create_dir(&python_scratch)?;
    let venv = python::temporary_environment(
        &manifests,
        &python_scratch,
        &access.home,
        &options.host,
        access.offline,
        observer,
    )?;
    let skill = Deployed { venv: Ok(venv), ..skills.remove(0) };
    try_out(&"dev".parse()?, &skill, &skills, Extent { live: options.live, boundaries: true }, &options.host)
}

/// Published skills, each with the folder that it is unpacked in.
type Fetched = Vec<(LockedSkill, PathBuf)>;

/// `skill` and what it needs from `tree`, then what those need from the registry, in versions that fit every range.
fn dependencies<'a>(
    skill: &'a Skill,
    tree: &'a [Skill],
    scratch: &Path,
    options: &TestOptions,
    observer: &dyn Observer,
) -> Result<(Vec<&'a Skill>, Fetched)> {
    let mut tree = Vec::from_iter(tree);
    loop {
        let local = reach(skill, &tree);
        let mut unfit = misfit(&local, local.iter().flat_map(|it| &it.manifest.dependencies));
        if unfit.is_none() {
            let published = fetch(&local, &scratch.join(format!(".published-{}", tree.len())), options, observer)?;
            unfit = misfit(&local, published.iter().flat_map(|(locked, _)| &locked.dependencies));
            if unfit.is_none() {
                return Ok((local, published));
            }
        }
        tree.retain(|it| Some(&it.folder) != unfit.map(|unfit| &unfit.folder));
    }
}

fn fits(skill: &Skill, range: &Range) -> bool {
    skill.manifest.version.as_ref().is_none_or(|version| range.matches(version))
}

/// `skill`, then the newest in `tree` of each name that it leads to, as far as the first range to ask allows.
fn reach<'a>(skill: &'a Skill, tree: &[&'a Skill]) -> Vec<&'a Skill> {
    let (mut local, mut seen, mut next) = (vec![skill], BTreeSet::from([&skill.name]), 0);
    while let Some(&skill) = local.get(next) {
        next += 1;
        for (name, range) in skill.manifest.dependencies.iter().filter(|(name, _)| seen.insert(*name)) {
            local.extend(tree.iter().rfind(|it| it.name == *name && fits(it, range)));
        }
    }
    local
}

/// One of `local` that some of `needs` rule out. The first is the skill under test, which has no alternative.
fn misfit<'a, 'n>(local: &[&'a Skill], mut needs: impl Iterator<Item = (&'n Name, &'n Range)>) -> Option<&'a Skill> {
    needs.find_map(|(name, range)| local[1..].iter().copied().find(|it| it.name == *name && !fits(it, range)))
}

/// Resolves what `local` needs from the registry as a new project would, and unpacks it into `scratch`.
fn fetch(local: &[&Skill], scratch: &Path, options: &TestOptions, observer: &dyn Observer) -> Result<Fetched> {
    let is_published = |name: &Name| local.iter().all(|it| it.name != *name);
    if !local.iter().flat_map(|it| it.manifest.dependencies.keys()).any(is_published) {
        return Ok(Vec::new());
    }
    // Each stand-in asks only for what is published, so that the cache need not know the other names.
    let stand_in = |skill: &&Skill| {
        let Skill { name, manifest, .. } = skill;
        let mut needs = manifest.dependencies.clone();
        needs.retain(|name, _| is_published(name));
        let stated = json!({
            "skill_id": name, "version": manifest.version, "kind": "library", "description": name,
            "dependencies": { "skills": needs },
        });
        fs_err::create_dir_all(scratch.join(name.as_str()))?;
        fs_err::write(scratch.join(name.as_str()).join("skill.json"), stated.to_string())?;
        Ok(Addition { name: name.clone(), want: Some(Want::Path { path: name.to_string() }) })
    };
    let additions = local.iter().map(stand_in).collect::<Result<_>>()?;
    let mut session = Session::open(None, scratch, None, options.registry.clone(), observer)?;
    let lock = session.plan_add(additions, Scope::Project)?.lock;
    let published: Vec<_> = lock.skills.iter().filter(|it| is_published(&it.name)).collect();
    let folders = session.export(&lock, &published, scratch)?;
    Ok(published.into_iter().map(|it| (it.clone(), folders[&it.name].clone())).collect())
}

fn deployed(locked: LockedSkill, folder: PathBuf) -> Result<Deployed> {
    let (manifest, interface) = deploy::describe(&folder, &folder)?;
    let (kind, has_skill_md) = (manifest.kind, manifest.skill_md.is_some());
    Ok(Deployed {
        schema_files: Vec::new(),
        installed: InstalledSkill {
            locked,
            kind,
            has_skill_md,
            link_mode: LinkMode::Copy,
            yanked: None,
            deprecated: None,
            env_keys: Vec::new(),
            venv: None,
            files: Vec::new(),
        },
        description: Ok((manifest, interface)),
        grant: Default::default(),
        sandbox: Sandbox::WherePossible,
        venv: Ok(None),
        working_folder: folder.clone(),
        folder,
    })
}
