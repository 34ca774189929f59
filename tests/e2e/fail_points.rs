//! Commands that die, or find the disk full: at one write after another, and at random moments.
//!
//! A share of the points is tried, and a few kills. `SKILLPKG_TEST_THOROUGH=1` tries all points, and over 1,000 kills.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Stdio;
use std::time::Instant;

use crate::support::strace::{FULL_DISK, KILL, WRITES, at_points, can_trace};
use crate::support::{Outcome, Skill, World, files_in, is_thorough, program, read};

/// What a command may change.
const STATE: [&str; 3] = ["project", "home", "registry.git"];

#[expect(clippy::print_stderr, reason = "counts show with `--nocapture`, and a failure shows its fault")]
fn say(text: impl AsRef<str>) {
    eprintln!("{}", text.as_ref());
}

/// Runs `args` many times from the saved state, each time with a fault, and then the check with the round's number.
type Faults = fn(&World, &[&str], &dyn Fn(usize, &Outcome));

fn at_each_point(world: &World, args: &[&str], check: &dyn Fn(usize, &Outcome)) {
    if !can_trace(world) {
        return;
    }
    restore(world);
    let mut census = world.command("strace");
    census.arg("-fo").arg(world.path("trace")).arg(format!("--trace=?{}", WRITES.join(",?")));
    assert!(census.arg(program("skillpkg")).args(args).output().unwrap().status.success());
    let trace = read(&world.path("trace"));
    let used: Vec<_> = WRITES.into_iter().filter(|call| trace.contains(&format!(" {call}("))).collect();

    let mut round = 0;
    let tried = at_points(&[KILL, FULL_DISK], &used, 11, |point| {
        restore(world);
        let output = point.strace(world).arg(program("skillpkg")).args(args).output().unwrap();
        let outcome = Outcome::new(output, &world.path(""));
        if !point.was_reached(world) {
            outcome.ok();
            return false;
        }
        say(format!("{point:?}"));
        assert!(matches!(outcome.code, None | Some(0 | 1)), "{outcome}");
        round += 1;
        check(round, &outcome);
        true
    });
    assert!(tried >= 4, "only {tried} faults were injected");
    say(format!("{args:?}: {tried} points"));
}

/// Only a kill that ends the process counts. The moments are seeded shares of the time that a whole run takes.
fn at_random_moments(world: &World, args: &[&str], check: &dyn Fn(usize, &Outcome)) {
    let wanted = if is_thorough() { 150 } else { 3 };
    let (mut landed, mut while_staged, mut round) = (0, 0, 0);
    restore(world);
    let began = Instant::now();
    world.run(args).ok();
    let mut whole_run = began.elapsed();
    while landed < wanted {
        restore(world);
        let mut seeded = DefaultHasher::new();
        (args, round).hash(&mut seeded);
        let moment = whole_run.mul_f64(0.1 + 0.9 * (seeded.finish() as f64 / u64::MAX as f64));
        let mut child = world.skillpkg(args).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        std::thread::sleep(moment);
        child.kill().unwrap();
        let outcome = Outcome::new(child.wait_with_output().unwrap(), &world.path(""));
        assert!(matches!(outcome.code, None | Some(0)), "{outcome}");
        // The load changes, so the estimate follows the share of kills that land.
        whole_run = whole_run.mul_f64(if outcome.code.is_none() { 1.02 } else { 0.9 });
        landed += usize::from(outcome.code.is_none());
        while_staged += usize::from(world.project.join(".skillpkg/.stage").exists());
        check(round, &outcome);
        round += 1;
    }
    say(format!("{args:?}: {landed} kills in {round} rounds, {while_staged} with a stage"));
}

fn copy_state(world: &World, from: &str, to: &str) {
    fs_err::create_dir_all(world.path(to)).unwrap();
    let mut copy = world.command("cp");
    assert!(copy.current_dir(world.path(from)).arg("-a").args(STATE).arg(world.path(to)).status().unwrap().success());
}

fn restore(world: &World) {
    STATE.iter().for_each(|folder| fs_err::remove_dir_all(world.path(folder)).unwrap());
    copy_state(world, "saved", "");
}

/// What users and agents see: the settings, each lock, and each skill's folder as one unit.
fn visible(world: &World) -> BTreeMap<String, BTreeMap<String, Vec<u8>>> {
    let mut units = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (path, bytes) in files_in(&world.project) {
        let parts: Vec<_> = path.split('/').collect();
        if parts.iter().skip(1).all(|part| !part.starts_with('.')) {
            units.entry(parts[..parts.len().min(3)].join("/")).or_default().insert(path, bytes);
        }
    }
    units
}

/// The hidden files too, so that no litter passes. Records hold times, so only their names count.
fn everything(world: &World) -> BTreeMap<String, String> {
    let is_record = |path: &str| path.starts_with(".skillpkg/.state/") && path.ends_with(".json");
    let text =
        |path: &str, bytes: &[u8]| if is_record(path) { String::new() } else { String::from_utf8_lossy(bytes).into() };
    files_in(&world.project).into_iter().map(|(path, bytes)| (path.clone(), text(&path, &bytes))).collect()
}

fn changes_whole_units_and_converges(world: &World, args: &[&str], env: &str, faults: Faults) {
    copy_state(world, "", "saved");
    let before = visible(world);
    world.run(args).ok();
    let (after, in_the_end) = (visible(world), everything(world));
    assert!(before != after, "{args:?} changes nothing");
    faults(world, args, &|round, outcome| {
        let now = visible(world);
        assert!(outcome.code != Some(0) || now == after, "it succeeded without doing all of its work:\n{outcome}");
        for unit in before.keys().chain(after.keys()).chain(now.keys()) {
            assert!([before.get(unit), after.get(unit)].contains(&now.get(unit)), "`{unit}` is torn:\n{outcome}");
        }
        // The next command is another one, or the same again.
        if round % 2 == 0 {
            let verified = world.run(["verify", "--env", env]);
            let now = visible(world);
            assert!(now == before || now == after, "half of the change stays:\n{outcome}");
            assert!(verified.code == Some(0) || now.is_empty(), "{verified}\nafter:\n{outcome}");
        }
        // A second rollback undoes one that has ended.
        let is_journal = |name| world.project.join(".skillpkg/.stage").join(name).exists();
        let has_ended = visible(world) == after && !is_journal("journal.json") && !is_journal("finished.json");
        world.run(if args[0] == "rollback" && has_ended { vec!["verify", "--env", env] } else { args.to_vec() }).ok();
        assert_eq!(everything(world), in_the_end, "running it again gives another result:\n{outcome}");
    });
}

/// A project at `top@1.0.0`. Moving to 1.1.0 replaces `top` and the `parts` that it keeps, adds a skill and removes one.
fn with_an_update_waiting(parts: usize) -> World {
    let world = World::with_registry();
    let skill = |id: &str| Skill::new(id).file("references/id.md", id);
    let release = |version: &str, own: &str| {
        let names: Vec<_> = (0..parts).map(|index| format!("kept{index}")).chain([own.into()]).collect();
        let top = names.iter().fold(skill(&format!("top@{version}")), |top, it| top.needs(&format!("{it}@^{version}")));
        world.publish(names.iter().map(|name| skill(&format!("{name}@{version}"))).chain([top])).ok();
    };
    release("1.0.0", "gone");
    world.run(["install", "top@^1"]).ok();
    world.run(["promote", "staging"]).ok();
    release("1.1.0", "new");
    world
}

fn first_install(parts: usize, faults: Faults) {
    let world = with_an_update_waiting(parts);
    [&world.project, &world.home.join("cache")].iter().for_each(|it| fs_err::remove_dir_all(it).unwrap());
    changes_whole_units_and_converges(&world.project("project"), &["install", "top"], "dev", faults);
}

fn install(parts: usize, faults: Faults) {
    changes_whole_units_and_converges(&with_an_update_waiting(parts), &["install", "top@^1.1"], "dev", faults);
}

fn update(parts: usize, faults: Faults) {
    changes_whole_units_and_converges(&with_an_update_waiting(parts), &["update"], "dev", faults);
}

fn promote(parts: usize, faults: Faults) {
    let world = with_an_update_waiting(parts);
    world.run(["update"]).ok();
    changes_whole_units_and_converges(&world, &["promote", "staging"], "staging", faults);
}

fn rollback(parts: usize, faults: Faults) {
    let world = with_an_update_waiting(parts);
    world.run(["update"]).ok();
    world.run(["promote", "staging"]).ok();
    changes_whole_units_and_converges(&world, &["rollback", "staging"], "staging", faults);
}

fn cutover(parts: usize, faults: Faults) {
    let world = with_an_update_waiting(parts);
    changes_whole_units_and_converges(&world, &["cutover", "top", "--to", "new", "--finish"], "dev", faults);
}

fn publish(parts: usize, faults: Faults) {
    let (world, count) = (with_an_update_waiting(1), parts as u64 + 1);
    for id in (0..parts).map(|index| format!("other{index}@1.0.0")).chain(["top@1.2.0".into()]) {
        Skill::new(&id).write_to(&world.project.join("work").join(id.split('@').next().unwrap()));
    }
    let releases = || world.run(["registry", "verify", "--json"]).ok().json()["releases"].as_u64().unwrap();
    let before = releases();
    copy_state(&world, "", "saved");
    faults(&world, &["publish", "work"], &|_, outcome| {
        let landed = releases() - before;
        assert!(landed == count || (landed == 0 && outcome.code != Some(0)), "{landed} releases landed:\n{outcome}");
        world.run(["publish", "work"]).ok();
        assert_eq!(releases(), before + count);
    });
}

macro_rules! under_faults {
    ($($command:ident),*) => {$(
        mod $command {
            #[test]
            fn at_each_point() {
                super::$command(1, super::at_each_point);
            }

            #[test]
            fn at_random_moments() {
                super::$command(12, super::at_random_moments);
            }
        }
    )*};
}

under_faults!(first_install, install, update, promote, rollback, cutover, publish);

/// As in a container, whose overlay can neither exchange nor move a folder of a lower layer.
#[test]
fn folders_that_cannot_be_moved_are_replaced_all_the_same() {
    let world = with_an_update_waiting(1);
    if !can_trace(&world) {
        return;
    }
    copy_state(&world, "", "saved");
    world.run(["update"]).ok();
    let in_the_end = everything(&world);
    restore(&world);
    let mut strace = world.command("strace");
    strace.arg("-fo").arg(world.path("trace")).arg("-P").arg(world.project.join(".skillpkg/dev/top"));
    strace.args(["--inject=renameat2:error=EXDEV", "--inject=?rename,?renameat:error=EXDEV:when=1"]);
    Outcome::new(strace.arg(program("skillpkg")).arg("update").output().unwrap(), &world.path("")).ok();
    assert_eq!(read(&world.path("trace")).matches("(INJECTED)").count(), 2);
    assert_eq!(everything(&world), in_the_end);
}
