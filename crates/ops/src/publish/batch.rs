//! The skills of one publish, packed and in dependency order.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use skillpkg_format::skill::{Interface, Manifest, Skill, discover};
use skillpkg_format::tarball::{self, Packed};
use skillpkg_format::{Digest, Name, Observer, Range, Result, Silent, Version};
use skillpkg_registry::remote::Tarball;
use tempfile::TempPath;

use super::Failed;
use crate::pack::{located, stage};

/// How many bytes of skills are packed in memory. The rest wait in temporary files.
const MEMORY_BUDGET: u64 = 16 << 20;

pub(super) struct Candidate {
    pub name: Name,
    pub folder: PathBuf,
    pub packed: Packed,
    pub tarball: Tarball,
    /// The hash of its files.
    pub files: Digest,
    interface: Interface,
    _file: Option<TempPath>,
}

impl Candidate {
    fn pack(skill: &Skill, in_memory: bool, uncompressed: bool) -> Result<Self> {
        let size: u64 = skill.files.iter().map(|file| file.size).sum();
        let (packed, tarball, _file) = if uncompressed && size < tarball::MAX_PACKED_BYTES / 2 {
            let contents = skill.contents().map_err(|error| located(error, &skill.folder))?;
            (Packed { digest: contents.hash(), size, contents }, Tarball::Memory(Default::default()), None)
        } else if in_memory {
            let mut bytes = Vec::new();
            let packed = tarball::pack(skill, &mut bytes).map_err(|error| located(error, &skill.folder))?;
            (packed, Tarball::Memory(bytes.into()), None)
        } else {
            let (file, packed) = stage(skill, &tempfile::env::temp_dir())?;
            (packed, Tarball::File(file.to_path_buf()), Some(file))
        };
        let (files, interface) =
            (packed.contents.hash(), skill.interface().map_err(|error| located(error, &skill.folder))?);
        Ok(Self { name: skill.name.clone(), folder: skill.folder.clone(), packed, tarball, files, interface, _file })
    }

    pub fn described(&self) -> (&Manifest, &Interface) {
        (&self.packed.contents.manifest, &self.interface)
    }

    pub fn stated_version(&self) -> Option<&Version> {
        self.packed.contents.manifest.version.as_ref()
    }

    pub fn dependencies(&self) -> &BTreeMap<Name, Range> {
        &self.packed.contents.manifest.dependencies
    }
}

pub(super) struct Batch {
    /// Each after those that it depends on, except in a cycle.
    pub candidates: Vec<Candidate>,
    /// The places in `candidates` of each name, lowest version first.
    places: HashMap<Name, Vec<usize>>,
    /// As they were found.
    pub skills: Vec<Skill>,
    /// Folders that could not be read or packed.
    pub failed: Vec<Failed>,
    /// Their names, as far as they can be told.
    pub failed_names: BTreeSet<Name>,
}

impl Batch {
    pub fn pack(paths: &[PathBuf], rename: Option<&Name>, uncompressed: bool, observer: &dyn Observer) -> Self {
        let found = discover(paths, rename, observer);
        let mut failed: Vec<_> = found.failed.into_iter().map(|it| Failed { path: it.path, error: it.error }).collect();

        let mut budget = MEMORY_BUDGET;
        let mut fits = |skill: &Skill| {
            let left = budget.checked_sub(skill.files.iter().map(|file| file.size).sum());
            left.map(|left| budget = left).is_some()
        };
        let jobs: Vec<_> = dependency_order(&found.skills).into_iter().map(|skill| (skill, fits(skill))).collect();
        observer.begin("Packing", jobs.len());
        let packed = jobs.par_iter().map(|&(skill, fits)| (skill, Candidate::pack(skill, fits, uncompressed)));

        let mut candidates = Vec::new();
        for (skill, candidate) in packed.inspect(|_| observer.step()).collect::<Vec<_>>() {
            match candidate {
                Ok(candidate) => candidates.push(candidate),
                Err(error) => failed.push(Failed { path: skill.folder.clone(), error }),
            }
        }
        let mut places = places(candidates.iter().map(|candidate| &candidate.name));
        places.values_mut().for_each(|places| places.sort_by_key(|&place| candidates[place].stated_version()));
        let failed_names = failed.iter().filter_map(|failed| likely_name(&failed.path)).collect();
        Self { candidates, places, skills: found.skills, failed, failed_names }
    }

    /// Every name whose log the checks read.
    pub fn names(&self) -> Vec<Name> {
        let names = self.candidates.iter().flat_map(|it| it.dependencies().keys().chain([&it.name]));
        names.collect::<BTreeSet<_>>().into_iter().cloned().collect()
    }

    pub fn places(&self, name: &Name) -> &[usize] {
        self.places.get(name).map_or(&[], Vec::as_slice)
    }

    /// The places of those candidates named `name` that state a version in `range`.
    pub fn places_in(&self, name: &Name, range: &Range) -> impl Iterator<Item = usize> {
        let places = self.places(name);
        let stated = &places[places.partition_point(|&place| self.candidates[place].stated_version().is_none())..];
        let version = |&place: &usize| self.candidates[place].stated_version().expect("those without come first");
        range.select(stated, version).map(|index| stated[index])
    }
}

fn likely_name(folder: &Path) -> Option<Name> {
    let stated = Manifest::read(folder, &Silent).ok().flatten().and_then(|manifest| manifest.name);
    stated.or_else(|| folder.file_name()?.to_str()?.parse().ok())
}

fn places<'a>(names: impl Iterator<Item = &'a Name>) -> HashMap<Name, Vec<usize>> {
    let mut places = HashMap::<_, Vec<_>>::new();
    for (place, name) in names.enumerate() {
        places.entry(name.clone()).or_default().push(place);
    }
    places
}

/// Depth first, with a stack of its own, as a chain of dependencies can be long.
fn dependency_order(skills: &[Skill]) -> Vec<&Skill> {
    enum Step {
        Enter(usize),
        Leave(usize),
    }
    let mut places = places(skills.iter().map(|skill| &skill.name));
    let (mut order, mut entered) = (Vec::new(), vec![false; skills.len()]);
    let mut stack: Vec<_> = (0..skills.len()).rev().map(Step::Enter).collect();
    while let Some(step) = stack.pop() {
        match step {
            Step::Leave(place) => order.push(&skills[place]),
            Step::Enter(place) if !std::mem::replace(&mut entered[place], true) => {
                stack.push(Step::Leave(place));
                for name in skills[place].manifest.dependencies.keys().rev() {
                    let Some(places) = places.get_mut(name) else { continue };
                    places.retain(|&place| !entered[place]);
                    stack.extend(places.iter().rev().copied().map(Step::Enter));
                }
            }
            Step::Enter(_) => {}
        }
    }
    order
}
