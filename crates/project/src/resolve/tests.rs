use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::*;

const VERSIONS: [&str; 6] = ["0.1.0", "1.0.0", "1.1.0", "2.0.0-rc.1", "2.0.0", "3.0.0"];
const RANGES: [&str; 9] = ["*", "*", "^1", "^2", ">=1 <3", "1.0.0", ">=1.1", "^2.0.0-rc.1", "^0.1 || ^3"];

/// A release: its version and its needs as indices, and whether it is yanked and deprecated.
type Shape = (usize, Vec<(PackageId, usize)>, bool, bool);

fn package(name: &str, candidates: Vec<Candidate>) -> Package {
    Package { name: name.parse().unwrap(), candidates, preferred: None, updating: false, fits_any_range: false }
}

fn candidate(version: &str, dependencies: &[(PackageId, &str)]) -> Candidate {
    let dependencies = dependencies.iter().map(|(id, range)| (*id, range.parse().unwrap())).collect();
    Candidate { version: version.parse().unwrap(), dependencies, yanked: false, deprecated: false }
}

fn chosen(universe: &Universe) -> Vec<String> {
    let mut solution = resolve(universe).unwrap();
    solution.sort_unstable();
    let packages = &universe.packages;
    solution
        .iter()
        .map(|&(id, index)| format!("{}@{}", packages[id].name, packages[id].candidates[index].version))
        .collect()
}

/// Five packages that may depend on each other in any direction, themselves included.
fn universes() -> impl Strategy<Value = Vec<Vec<Shape>>> {
    let needs = |count| prop::collection::btree_map(1..6_usize, 0..RANGES.len(), count).prop_map(Vec::from_iter);
    let release = (needs(0..3), prop::bool::weighted(0.1), prop::bool::weighted(0.1));
    let releases = prop::collection::btree_map(0..VERSIONS.len(), release, 2..6)
        .prop_map(|map| map.into_iter().map(|(version, (needs, yanked, old))| (version, needs, yanked, old)).collect());
    (needs(1..4), prop::collection::vec(releases, 5))
        .prop_map(|(roots, packages)| [vec![vec![(1, roots, false, false)]], packages].concat())
}

/// Whether `choice` meets every requirement of the packages that it chooses.
fn holds(universe: &Universe, choice: &[Option<usize>]) -> bool {
    let chosen = |id: PackageId| choice[id].map(|index| &universe.packages[id].candidates[index]);
    (0..choice.len()).filter_map(chosen).all(|candidate| {
        !candidate.yanked
            && candidate.dependencies.iter().all(|(id, range)| chosen(*id).is_some_and(|it| range.matches(&it.version)))
    })
}

fn brute_force(universe: &Universe, choice: &mut Vec<Option<usize>>) -> bool {
    let Some(package) = universe.packages.get(choice.len()) else { return holds(universe, choice) };
    (0..package.candidates.len()).map(Some).chain([None]).any(|option| {
        choice.push(option);
        let solved = brute_force(universe, choice);
        choice.pop();
        solved
    })
}

#[test]
fn agrees_with_brute_force_and_keeps_its_own_solution() {
    let config = Config { cases: 1500, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() };
    let (solvable, unsolvable) = (std::cell::Cell::new(0), std::cell::Cell::new(0));
    let test = |shape: Vec<Vec<Shape>>| {
        let release = |(version, needs, yanked, deprecated): &Shape| {
            let needs: Vec<_> = needs.iter().map(|&(id, range)| (id, RANGES[range])).collect();
            Candidate { yanked: *yanked, deprecated: *deprecated, ..candidate(VERSIONS[*version], &needs) }
        };
        let packages =
            shape.iter().enumerate().map(|(id, it)| package(&format!("p{id}"), it.iter().map(release).collect()));
        let mut universe = Universe { packages: packages.collect() };
        let outcome = resolve(&universe);
        prop_assert_eq!(outcome.is_ok(), brute_force(&universe, &mut vec![Some(0)]));
        let Ok(solution) = outcome else {
            unsolvable.set(unsolvable.get() + 1);
            prop_assert!(outcome.unwrap_err().details[0].message.starts_with("the project requires"));
            return Ok(());
        };
        solvable.set(solvable.get() + 1);
        let mut choice = vec![None; universe.packages.len()];
        choice[PROJECT] = Some(0);
        solution.iter().for_each(|&(id, index)| choice[id] = Some(index));
        prop_assert!(holds(&universe, &choice));
        let first = chosen(&universe);
        prop_assert_eq!(&first, &chosen(&universe));
        solution.iter().for_each(|&(id, index)| universe.packages[id].preferred = Some(index));
        prop_assert_eq!(&first, &chosen(&universe));
        Ok(())
    };
    TestRunner::new(config).run(&universes(), test).unwrap();
    assert!(solvable.get() > 300 && unsolvable.get() > 300, "{solvable:?} solvable, {unsolvable:?} not");
}

#[test]
fn takes_the_newest_stable_version_and_a_deprecated_one_last() {
    let versions = ["1.0.0", "1.1.0", "1.2.0", "1.3.0", "1.4.0-rc.1"].map(|version| candidate(version, &[]));
    let mut universe = Universe {
        packages: vec![package("project", vec![candidate("0.0.0", &[(1, "^1")])]), package("a", versions.into())],
    };
    assert_eq!(chosen(&universe), ["a@1.3.0"]);
    universe.packages[1].candidates[3].yanked = true;
    universe.packages[1].candidates[2].deprecated = true;
    assert_eq!(chosen(&universe), ["a@1.1.0"]);
    universe.packages[1].candidates.iter_mut().for_each(|candidate| candidate.deprecated = true);
    assert_eq!(chosen(&universe), ["a@1.2.0"]);
    universe.packages[1].preferred = Some(3);
    assert_eq!(chosen(&universe), ["a@1.3.0"]);
}

#[test]
fn a_locked_version_yields_only_to_an_update() {
    let mut universe = Universe {
        packages: vec![
            package("project", vec![candidate("0.0.0", &[(1, "*"), (2, "*")])]),
            package("new", vec![candidate("1.0.0", &[(2, "^1")]), candidate("1.1.0", &[(2, "^1.1")])]),
            Package { preferred: Some(0), ..package("locked", vec![candidate("1.0.0", &[]), candidate("1.1.0", &[])]) },
        ],
    };
    assert_eq!(chosen(&universe), ["new@1.0.0", "locked@1.0.0"]);
    universe.packages[1].updating = true;
    assert_eq!(chosen(&universe), ["new@1.1.0", "locked@1.1.0"]);
}
