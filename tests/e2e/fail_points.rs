//! Commands that die, or find the disk full, at one write after another. `strace` injects the faults into the real
//! program, so the product needs no fail points of its own.
//!
//! Every fifth point is tried. `SKILLPKG_TEST_THOROUGH=1` tries them all.

use std::collections::BTreeMap;

use crate::support::{Outcome, Skill, World, files_in, program, read};

/// The system calls that change a disk. Not every processor has all of them.
const WRITES: [&str; 15] = [
    "mkdir",
    "mkdirat",
    "write",
    "pwrite64",
    "rename",
    "renameat",
    "renameat2",
    "link",
    "linkat",
    "symlink",
    "unlink",
    "unlinkat",
    "rmdir",
    "fsync",
    "fdatasync",
];
const FAULTS: [&str; 2] = ["signal=KILL", "error=ENOSPC"];
/// What a command may change.
const STATE: [&str; 3] = ["project", "home", "registry.git"];

/// Runs `args` with each fault at each point, always from the state that `world` has now, and then `check`.
#[expect(clippy::print_stderr, reason = "the count shows with `--nocapture`")]
fn at_each_point(world: &World, args: &[&str], check: impl Fn(&Outcome)) {
    let stride = if std::env::var_os("SKILLPKG_TEST_THOROUGH").is_some() { 1 } else { 5 };
    let mut tried = 0;
    for fault in FAULTS {
        for call in WRITES {
            for nth in (1 + tried % stride..).step_by(stride) {
                restore(world);
                let mut strace = world.command("strace");
                strace.arg("-fo").arg(world.path("trace"));
                strace.args([format!("--trace=?{call}"), format!("--inject=?{call}:{fault}:when={nth}")]);
                let outcome =
                    Outcome::new(strace.arg(program("skillpkg")).args(args).output().unwrap(), &world.path(""));
                let trace = read(&world.path("trace"));
                if !trace.contains("(INJECTED)") && !trace.contains("killed by SIGKILL") {
                    outcome.ok();
                    break;
                }
                eprintln!("{fault} at {call} number {nth}");
                assert!(matches!(outcome.code, None | Some(0 | 1)), "{outcome}");
                check(&outcome);
                tried += 1;
            }
        }
    }
    assert!(tried >= 4, "only {tried} faults were injected");
    eprintln!("{args:?}: {tried} points");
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

fn changes_whole_units_and_converges(world: &World, args: &[&str]) {
    copy_state(world, "", "saved");
    let before = visible(world);
    world.run(args).ok();
    let after = visible(world);
    assert!(before != after, "{args:?} changes nothing");
    at_each_point(world, args, |outcome| {
        let now = visible(world);
        assert!(outcome.code != Some(0) || now == after, "it succeeded without doing all of its work:\n{outcome}");
        for unit in before.keys().chain(after.keys()).chain(now.keys()) {
            assert!([before.get(unit), after.get(unit)].contains(&now.get(unit)), "`{unit}` is torn:\n{outcome}");
        }
        world.run(args).ok();
        assert!(visible(world) == after, "running it again gives another result:\n{outcome}");
    });
}

/// A project at `top@1.0.0`. Moving to 1.1.0 replaces two skills, adds one and removes one.
#[expect(clippy::print_stderr, reason = "a test has no other way to say that it is skipped")]
fn with_an_update_waiting() -> Option<World> {
    let world = World::with_registry();
    if !world.command("strace").arg("true").output().is_ok_and(|it| it.status.success()) {
        eprintln!("skipped: `strace` is missing, or this system lets no process trace another");
        return None;
    }
    let skill = |id: &str| Skill::new(id).file("references/id.md", id);
    world
        .publish([skill("top@1.0.0").needs("kept@^1").needs("gone@^1"), skill("kept@1.0.0"), skill("gone@1.0.0")])
        .ok();
    world.run(["install", "top@^1"]).ok();
    world.run(["promote", "staging"]).ok();
    world
        .publish([skill("top@1.1.0").needs("kept@^1.1").needs("new@^1"), skill("kept@1.1.0"), skill("new@1.0.0")])
        .ok();
    Some(world)
}

#[test]
fn install() {
    let Some(world) = with_an_update_waiting() else { return };
    changes_whole_units_and_converges(&world, &["install", "top@^1.1"]);
}

#[test]
fn update() {
    let Some(world) = with_an_update_waiting() else { return };
    changes_whole_units_and_converges(&world, &["update"]);
}

#[test]
fn promote() {
    let Some(world) = with_an_update_waiting() else { return };
    world.run(["update"]).ok();
    changes_whole_units_and_converges(&world, &["promote", "staging"]);
}

#[test]
fn publish() {
    let Some(world) = with_an_update_waiting() else { return };
    Skill::new("top@1.2.0").write_to(&world.project.join("work/top"));
    Skill::new("other@1.0.0").write_to(&world.project.join("work/other"));
    let releases = || world.run(["registry", "verify", "--json"]).ok().json()["releases"].as_u64().unwrap();
    let before = releases();
    copy_state(&world, "", "saved");
    at_each_point(&world, &["publish", "work"], |outcome| {
        let landed = releases() - before;
        assert!(landed == 2 || (landed == 0 && outcome.code != Some(0)), "{landed} releases landed:\n{outcome}");
        world.run(["publish", "work"]).ok();
        assert_eq!(releases(), before + 2);
    });
}
