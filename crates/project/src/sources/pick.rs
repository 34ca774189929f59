//! From SPECs to the skills that they stand for.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;
use skillpkg_format::skill::{is_manifest_name, name_from_folder};
use skillpkg_format::{Error, ErrorKind, Name, Requirement, Result, Silent, error};

use super::reader::{Read, Reader, Spot};
use super::spec::{self, GitSpec, Spec};
use crate::plan::listing;
use crate::settings::Want;
use crate::{Addition, Session};

pub struct Picked {
    pub additions: Vec<Addition>,
    /// Why other skills there cannot be read.
    pub faults: Vec<Error>,
}

/// The skills at and below one folder.
#[derive(Default)]
struct Offer {
    /// Those of one name, likeliest original first.
    skills: BTreeMap<Name, Vec<(Spot, Arc<Read>)>>,
    /// With the name of each one's folder, which is all that is known of it.
    faults: Vec<(Option<Name>, Error)>,
}

/// The name that a title or a folder's name stands for.
pub(super) fn name_of(text: &str) -> Result<Name> {
    text.trim().parse().or_else(|fault| name_from_folder(text).ok_or(fault))
}

fn folder_name(spot: &Spot) -> Option<Name> {
    name_from_folder(&spot.folder.file_name()?.to_string_lossy())
}

impl Reader<'_> {
    fn offer(&self, mut spots: Vec<Spot>, spare: Option<&Name>) -> Offer {
        spots.sort_by_cached_key(|spot| {
            let hidden = spot.folder.iter().filter(|part| part.as_encoded_bytes().starts_with(b"."));
            (hidden.count(), spot.folder.iter().count(), spot.folder.clone())
        });
        let reads: Vec<_> = spots.par_iter().map(|spot| self.read(spot, spare)).collect();
        let mut offer = Offer::default();
        for (spot, read) in spots.into_iter().zip(reads) {
            match read {
                Ok(Some(read)) => offer.skills.entry(self.own_name(&spot, &read)).or_default().push((spot, read)),
                Ok(None) => {}
                Err(fault) => offer.faults.push((folder_name(&spot), fault)),
            }
        }
        offer
    }

    /// A nameless skill at the top of a commit is named after its repository.
    fn own_name(&self, spot: &Spot, read: &Read) -> Name {
        let is_top = || read.skill.manifest.name.is_none() && self.path_of(spot).is_ok_and(|path| path.is_empty());
        let repository =
            spot.commit.as_ref().filter(|_| is_top()).and_then(|it| it.url.key().rsplit(['/', ':']).next());
        repository
            .and_then(|it| name_from_folder(it.trim_end_matches(".git")))
            .unwrap_or_else(|| read.skill.name.clone())
    }

    /// The folder that `name` means, unless several have that name and different files.
    fn only_one(&self, start: &Spot, name: &Name, copies: &[(Spot, Arc<Read>)]) -> Result<Spot> {
        let (first, read) = &copies[0];
        if copies.len() == 1 || first.folder == start.folder {
            return Ok(first.clone());
        }
        let (files, mut different) = (read.skill.contents()?.hash(), vec![first]);
        for (spot, read) in &copies[1..] {
            different.extend((read.skill.contents()?.hash() != files).then_some(spot));
        }
        let [_, second, ..] = different[..] else { return Ok(first.clone()) };
        let paths: Result<Vec<_>> = different.iter().map(|spot| Ok(format!("`{}`", self.path_of(spot)?))).collect();
        let path = self.path_of(second)?;
        let pick = match &second.commit {
            Some(commit) => {
                let reference = commit.reference.as_ref().map(|it| format!("#{}", it.as_str())).unwrap_or_default();
                format!("{}{reference} --path {path}", commit.url)
            }
            None => second.folder.display().to_string(),
        };
        Err(error!(Invalid, "different skills are named `{name}`: {}", paths?.join(" and "))
            .hint(format!("pick one by its path, as in `skillpkg install {pick}`; `--as NAME` gives it another name")))
    }

    /// The skill that has the name `name`, else the one whose folder has.
    fn named(&self, start: &Spot, offer: &Offer, name: &Name) -> Result<(Name, Spot)> {
        if let Some((name, copies)) = offer.skills.get_key_value(name) {
            return Ok((name.clone(), self.only_one(start, name, copies)?));
        }
        if let Some((_, fault)) = offer.faults.iter().find(|(folder, _)| folder.as_ref() == Some(name)) {
            return Err(fault.clone());
        }
        let in_folder = offer.skills.values().flatten().filter(|(spot, _)| folder_name(spot).as_ref() == Some(name));
        let copies: Vec<_> = in_folder.cloned().collect();
        if let Some((_, read)) = copies.first() {
            return Ok((read.skill.name.clone(), self.only_one(start, name, &copies)?));
        }
        let fault = error!(NotFound, "no skill here is named `{name}`").at(&start.folder);
        let fault = match offer.skills.len() {
            0 => fault,
            _ => fault.hint(format!("it has {}", listing(offer.skills.keys()))),
        };
        Err(start.relabel(&fault.suggest(name.as_str(), offer.skills.keys())))
    }

    /// Where the skill `name` is, at or below `start`.
    pub(super) fn search(&self, start: &Spot, name: &Name) -> Result<Spot> {
        let offer = self.offer(self.find(start, &Silent)?, None);
        match self.named(start, &offer, name) {
            Err(fault) if fault.kind == ErrorKind::NotFound && self.read(start, Some(name))?.is_some() => {
                Ok(start.clone())
            }
            found => found.map(|(_, spot)| spot),
        }
    }

    fn pick(&self, start: &Spot, names: &BTreeSet<Name>, rename: Option<&Name>, picked: &mut Picked) -> Result<()> {
        let is_manifest =
            start.folder.is_file() && start.folder.file_name().and_then(|it| it.to_str()).is_some_and(is_manifest_name);
        let start = &start.beside(start.folder.ancestors().nth(is_manifest.into()).unwrap_or(&start.folder).into());
        let nothing = || {
            let fault = error!(NotFound, "there is no skill here").at(&start.folder);
            start.relabel(&fault.hint("a skill is a folder with a `SKILL.md`, a `skill.json` or a `skill.toml`"))
        };
        if !start.folder.is_dir() {
            return Err(nothing());
        }
        let is_alone = is_manifest || (rename.is_some() && names.is_empty() && self.read(start, rename)?.is_some());
        let offer = match is_alone {
            true => self.offer(vec![start.clone()], rename),
            false => self.offer(self.find(start, if names.is_empty() { self.observer } else { &Silent })?, None),
        };
        let mut chosen = names.iter().map(|name| self.named(start, &offer, name)).collect::<Result<Vec<_>>>()?;
        if names.is_empty() {
            let each =
                offer.skills.par_iter().map(|(name, copies)| Ok((name.clone(), self.only_one(start, name, copies)?)));
            let mut clashes = Vec::new();
            for outcome in each.collect::<Vec<Result<_>>>() {
                match outcome {
                    Ok(skill) => chosen.push(skill),
                    Err(clash) => clashes.push(clash),
                }
            }
            let mut faults: Vec<_> = offer.faults.into_iter().map(|(_, fault)| fault).collect();
            if chosen.is_empty() {
                faults.append(&mut clashes);
                return Error::gather(faults, |count| format!("{count} skills cannot be installed"))
                    .and(Err(nothing()));
            }
            clashes.into_iter().for_each(|clash| self.observer.warn(clash.context("left out")));
            picked.faults.append(&mut faults);
        }
        for (name, spot) in chosen {
            picked.additions.push(Addition { name, want: Some(self.want_of(&spot)?) });
        }
        Ok(())
    }
}

impl Session<'_> {
    /// The skills that `specs` stand for. Of a folder or repository these are all at or below `inside`, or else those
    /// in `skills`. `home` is what `~` means.
    pub fn pick(
        &self,
        specs: &[String],
        inside: Option<&str>,
        skills: &[String],
        rename: Option<&Name>,
        home: Option<&Path>,
    ) -> Result<Picked> {
        let reader = self.reader()?;
        let mut picked = Picked { additions: Vec::new(), faults: Vec::new() };
        for text in specs {
            spec::refuse_ambiguous(text, &self.registries.choice.working_folder)?;
            let mut names: Vec<_> = skills.iter().filter(|name| !name.trim().is_empty()).cloned().collect();
            let start = match Spec::parse(text, home)? {
                Spec::Registry(Requirement { name, .. })
                    if !skills.is_empty() || rename.is_some() || inside.is_some() =>
                {
                    return Err(error!(Invalid, "`--skill`, `--path` and `--as` are for folders and git repositories")
                        .hint(format!("`{name}` is a name in a registry; for the folder, write `./{name}`")));
                }
                Spec::Registry(Requirement { name, range }) => {
                    let want = range.map(|range| Want::Registry { range, registry: None });
                    picked.additions.push(Addition { name, want });
                    continue;
                }
                Spec::Path(mut path) => {
                    path.extend(inside);
                    let spot = reader.folder(&self.registries.choice.working_folder.join(&path))?;
                    spot.ok_or_else(|| error!(NotFound, "there is no such folder").at(path))?
                }
                Spec::Git(mut spec) => {
                    names.extend(spec.skill.take());
                    self.open_spec(&reader, spec, inside)?
                }
            };
            let takes_all = names.iter().any(|name| name == "*");
            let names = names.iter().filter(|_| !takes_all).map(|name| name_of(name)).collect::<Result<_>>()?;
            reader.pick(&start, &names, rename, &mut picked)?;
        }
        match (rename, &mut picked.additions[..]) {
            (Some(name), [only]) => only.name = name.clone(),
            (Some(_), all) => {
                return Err(error!(
                    Invalid,
                    "`--as` names one skill, but this is {}",
                    listing(all.iter().map(|it| &it.name))
                )
                .hint("pick one with `--skill NAME`"));
            }
            (None, _) => {}
        }
        Ok(picked)
    }

    fn open_spec(&self, reader: &Reader, mut spec: GitSpec, inside: Option<&str>) -> Result<Spot> {
        let access = &self.registries.choice.access;
        if spec.url.has_credentials() {
            self.observer
                .note("the URL's credentials are used now and not recorded: give git a credential helper for later");
        }
        let mut commit = reader.resolve(access, &spec.url, spec.reference.as_ref());
        while commit.as_ref().is_err_and(|fault| fault.kind == ErrorKind::NotFound) && spec.lengthen_ref() {
            commit = reader.resolve(access, &spec.url, spec.reference.as_ref()).or(commit);
        }
        let path = crate::settings::inner_path(&format!("./{}/{}", spec.path, inside.unwrap_or_default()))?;
        reader.commit(access, &spec.url, spec.reference.as_ref(), &commit?, &path)
    }
}
