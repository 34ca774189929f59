//! A conflict, told as the chain of requirements that leads from the project to it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use pubgrub::{DerivationTree, External};
use skillpkg_format::{Error, Range, error};

use super::{PROJECT, Package, PackageId, Universe, Versions};

type Proof = DerivationTree<PackageId, Versions, String>;

/// Which candidates of a package take part in the conflict by requiring which other package.
type Edges = BTreeMap<PackageId, BTreeMap<PackageId, BTreeSet<usize>>>;

const MOST_LINES: usize = 40;

pub fn conflict(universe: &Universe, proof: &Proof) -> Error {
    let edges = edges(universe, proof);
    let mut lines = Vec::new();
    tell(universe, &edges, PROJECT, 0, &mut BTreeSet::new(), &mut lines);
    let untold = lines.len().saturating_sub(MOST_LINES);
    lines.truncate(MOST_LINES);
    lines.extend((untold > 0).then(|| format!("and {untold} more")));
    error!(Invalid, "no set of versions meets every requirement")
        .with_details(lines.into_iter().map(|line| error!(Invalid, "{line}")))
        .hint("change one of the project's ranges; `skillpkg info NAME` lists a skill's versions")
}

fn edges(universe: &Universe, proof: &Proof) -> Edges {
    let mut edges = Edges::new();
    let (mut pending, mut visited) = (vec![proof], HashSet::new());
    while let Some(step) = pending.pop() {
        let (from, versions, to) = match step {
            DerivationTree::Derived(derived) => {
                if derived.shared_id.is_none_or(|id| visited.insert(id)) {
                    pending.extend([&*derived.cause1, &*derived.cause2]);
                }
                continue;
            }
            DerivationTree::External(External::FromDependencyOf(from, versions, to, _)) => (*from, versions, *to),
            DerivationTree::External(External::Custom(package, versions, _)) => (*package, versions, *package),
            DerivationTree::External(_) => continue,
        };
        edges.entry(from).or_default().entry(to).or_default().extend(universe.packages[from].indices(versions));
    }
    edges
}

fn tell(
    universe: &Universe,
    edges: &Edges,
    id: PackageId,
    depth: usize,
    told: &mut BTreeSet<PackageId>,
    lines: &mut Vec<String>,
) {
    if !told.insert(id) {
        return;
    }
    let package = &universe.packages[id];
    for (&needed_id, indices) in edges.get(&id).into_iter().flatten() {
        let needed = &universe.packages[needed_id];
        let range_of = |index: usize| package.candidates[index].dependencies.iter().find(|(to, _)| *to == needed_id);
        let ranges: Vec<(usize, &Range)> =
            indices.iter().filter_map(|&index| Some((index, &range_of(index)?.1))).collect();
        for run in ranges.chunk_by(|a, b| a.0 + 1 == b.0 && a.1 == b.1) {
            let version = |(index, _): (usize, &Range)| &package.candidates[index].version;
            let (name, first, last, range) = (&package.name, version(run[0]), version(run[run.len() - 1]), run[0].1);
            let subject = match run.len() {
                _ if id == PROJECT => "the project requires".to_owned(),
                1 => format!("`{name}@{first}` requires"),
                _ => format!("`{name}` {first} to {last} require"),
            };
            let dead_end =
                if needed.matching(range).is_empty() { why_none_match(needed, range) } else { String::new() };
            lines.push(format!("{}{subject} `{}@{range}`{dead_end}", "  ".repeat(depth), needed.name));
        }
        tell(universe, edges, needed_id, depth + 1, told, lines);
    }
}

fn why_none_match(package: &Package, range: &Range) -> String {
    const MOST_SHOWN: usize = 5;
    if package.candidates.is_empty() {
        return ", but the registry has no such skill".into();
    }
    if package.candidates.iter().any(|candidate| range.matches(&candidate.version)) {
        return ", but every version that matches is yanked".into();
    }
    let available: Vec<_> =
        package.candidates.iter().filter(|it| !it.yanked).map(|it| it.version.to_string()).collect();
    match available.len() {
        0 => ", but no version matches".into(),
        1..=MOST_SHOWN => format!(", but the registry has only {}", available.join(", ")),
        count => format!(", but no version matches; the newest are {}", available[count - MOST_SHOWN..].join(", ")),
    }
}
