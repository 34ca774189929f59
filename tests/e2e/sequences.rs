//! Seeded sequences of commands over dev, staging and prod, with what must hold after each of them.
//!
//! A few short ones are run. `SKILLPKG_TEST_THOROUGH=1` runs many longer ones.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::{Value, json};

use crate::calls::ECHO;
use crate::support::{Outcome, Skill, World, files_in, is_thorough};

const ENVS: [&str; 3] = ["dev", "staging", "prod"];
const NAMES: [&str; 3] = ["query", "lookup", "report"];
const VERSIONS: [&str; 4] = ["1.0.0", "1.1.0", "1.2.0", "2.0.0"];

/// Each capital is drawn anew: `A` and `B` are two skills, `V` is a version, `E` any environment and `P` one past dev.
/// A command is here as often as it is to be drawn.
const COMMANDS: [&str; 28] = [
    "publish ./../releases/A-1.2.0",
    "yank A@V",
    "yank A@V --security",
    "yank A@V --undo",
    "deprecate A --reason old --replacement B",
    "deprecate A --undo",
    "install A",
    "install A@^V",
    "install A@V --env E",
    "install ./mocks/A --env E",
    "install --env E",
    "update",
    "update A --env E",
    "remove A",
    "remove A --env E",
    "promote P",
    "promote P",
    "promote P --force",
    "promote P A",
    "promote P A",
    "rollback E",
    "cutover A --to B --percent 50 --env E",
    "cutover A --to B --ramp 9d --env E",
    "cutover A --to A@V --percent 50 --env E",
    "cutover A --to A@V --percent 50 --env E",
    "cutover A --to B --finish --env E",
    "cutover A --finish --env E",
    "cutover A --abort --env E",
];

/// The command of a step, and the environment that it acts on.
fn draw(seed: usize, step: usize) -> (String, &'static str) {
    let roll = |die: &str, sides: usize| {
        let mut hasher = DefaultHasher::new();
        (seed, step, die).hash(&mut hasher);
        hasher.finish() as usize % sides
    };
    let (command, a) = (COMMANDS[roll("command", COMMANDS.len())], roll("A", 3));
    let env = match command {
        _ if command.contains('E') => ENVS[roll("E", 4) % 3],
        _ if command.contains('P') => ENVS[1 + roll("P", 2)],
        _ => "dev",
    };
    let command = command.replace('A', NAMES[a]).replace('B', NAMES[(a + 1 + roll("B", 2)) % 3]);
    (command.replace('V', VERSIONS[roll("V", 4)]).replace(['E', 'P'], env), env)
}

/// `report` needs `query` at its own major version. All environments run both at 1.0.0, and only 1.2.0 is not out.
fn start() -> World {
    let world = World::with_registry();
    let skill = |name: &str, version: &str| match Skill::function(&format!("{name}@{version}"), ECHO) {
        skill if name == "report" => skill.needs(&format!("query@^{}", &version[..1])),
        skill => skill,
    };
    for name in NAMES {
        Skill::function(&format!("{name}@0.0.1"), ECHO).write_to(&world.project.join("mocks").join(name));
        skill(name, "1.2.0").write_to(&world.path(&format!("releases/{name}-1.2.0")));
    }
    world.publish(NAMES.map(|name| skill(name, "1.0.0"))).ok();
    for line in ["install query report", "promote staging", "promote prod"] {
        run(&world, line).ok();
    }
    for version in ["1.1.0", "2.0.0"] {
        world.publish(NAMES.map(|name| skill(name, version))).ok();
    }
    world
}

fn run(world: &World, line: &str) -> Outcome {
    world.run(line.split(' '))
}

/// The settings, locks, stand-ins and installed skills, without the records under `.skillpkg/.*`.
fn state(world: &World) -> BTreeMap<String, Vec<u8>> {
    files_in(&world.project).into_iter().filter(|(path, _)| !path.starts_with(".skillpkg/.")).collect()
}

fn changed_since(world: &World, before: &BTreeMap<String, Vec<u8>>) -> Vec<String> {
    let now = state(world);
    now.keys().chain(before.keys()).filter(|path| now.get(*path) != before.get(*path)).cloned().collect()
}

/// The names in `[skills]`, or in `[env.E.skills]`.
fn table(world: &World, env: Option<&str>) -> Vec<String> {
    let settings: Value = toml::from_str(&world.read("skillpkg.toml")).unwrap();
    let skills = &env.map_or(&settings, |env| &settings["env"][env])["skills"];
    skills.as_object().into_iter().flat_map(|it| it.keys().cloned()).collect()
}

/// Runs a command and checks what it left. Returns its outcome.
fn step(world: &World, line: &str, env: &str) -> Outcome {
    let (before, command) = (state(world), line.split(' ').next().unwrap());
    let outcome = run(world, line);
    let changed = changed_since(world, &before);
    assert!(matches!(outcome.code, Some(0..=2)) && !outcome.stderr.contains("panicked"), "{outcome}");
    if outcome.code != Some(0) || ["publish", "yank", "deprecate"].contains(&command) {
        assert!(changed.is_empty(), "it changed {changed:?}:\n{outcome}");
        return outcome;
    }
    let own = ["skillpkg.toml".into(), format!("skillpkg.{env}.lock"), format!(".skillpkg/{env}/")];
    assert!(changed.iter().all(|path| own.iter().any(|it| path.starts_with(it))), "it changed {changed:?}");
    run(world, &format!("verify --env {env}")).ok();
    // A rollback leaves the settings alone, and says so.
    if !(command == "rollback" && outcome.stderr.contains("`dev` follows `skillpkg.toml`")) {
        check_lock(world, env);
        if !changed.is_empty() {
            check_calls(world, line, env);
        }
    }
    if command == "promote" && !NAMES.iter().any(|name| line.ends_with(name)) {
        check_promotion(world, env);
    }
    outcome
}

/// The lock installs as it is, here and in a fresh clone.
fn check_lock(world: &World, env: &str) {
    let (before, clone) = (state(world), world.project("clone"));
    let committed = before.iter().filter(|(path, _)| !path.starts_with(".skillpkg/"));
    committed.for_each(|(path, content)| clone.write(path, content));
    for project in [world, &clone] {
        run(project, &format!("install --locked --env {env}")).ok();
        let mut changed = changed_since(project, &before);
        changed.retain(|path| !path.starts_with(".skillpkg/") || path.starts_with(&format!(".skillpkg/{env}/")));
        assert!(changed.is_empty(), "a locked install in {} differs in {changed:?}", project.project.display());
    }
    fs_err::remove_dir_all(&clone.project).unwrap();
}

/// Each name that is asked for answers. Past dev, the settings are heard only by some commands.
fn check_calls(world: &World, line: &str, env: &str) {
    let list = run(world, &format!("list --json --env {env}")).ok().json();
    let direct = list["skills"].as_array().unwrap().iter().filter(|it| it["direct"] == true).map(|it| &it["name"]);
    // Behind a stand-in, a route may lead from a dependency that only travels on.
    let has_onward = world.read(&format!("skillpkg.{env}.lock")).contains("[[onward]]");
    let routed = list["routes"].as_array().unwrap().iter().filter(|_| !has_onward).map(|it| &it["from"]);
    let mut names: Vec<_> = direct.chain(routed).map(|it| it.as_str().unwrap().to_owned()).collect();
    if env == "dev" {
        names.extend(table(world, None));
    }
    if env == "dev" || line == format!("promote {env}") {
        names.extend(table(world, Some(env)));
    }
    for name in NAMES.iter().filter(|name| names.iter().any(|it| it == *name)) {
        let envelope = world.call(name, json!({}), &["--env", env, "--trace", line.replace(' ', "-").as_str()]);
        assert_eq!(envelope["status"], "success", "{envelope}");
    }
}

/// A whole promotion leaves nothing to promote.
fn check_promotion(world: &World, env: &str) {
    let (before, from) = (state(world), if env == "prod" { "staging" } else { "dev" });
    let again = run(world, &format!("promote {env}")).ok();
    assert!(changed_since(world, &before).is_empty(), "a second promotion changed something:\n{again}");
    // The lock says what stays upstream, as a rollback may have parted it from the table.
    if table(world, Some(env)).is_empty() && !world.read(&format!("skillpkg.{from}.lock")).contains("local = true") {
        let diff = run(world, &format!("diff {from} {env} --json")).ok().json();
        // A ramp starts anew in each environment.
        let is_ramp = |it: &Value| it["from"]["ramp-seconds"].is_u64() && it["from"]["to"] == it["to"]["to"];
        assert!(
            diff["changes"] == json!([]) && diff["route_changes"].as_array().unwrap().iter().all(is_ramp),
            "{diff}"
        );
    }
}

#[test]
fn every_command_of_a_sequence_leaves_the_project_sound() {
    let (seeds, steps) = if is_thorough() { (0..100, 60) } else { (0..3, 30) };
    let mut failures = Vec::new();
    for seed in seeds {
        let (world, mut story) = (start(), format!("seed {seed}:"));
        for (line, env) in (0..steps).map(|step| draw(seed, step)) {
            story += &format!("\n  skillpkg {line}");
            match catch_unwind(AssertUnwindSafe(|| step(&world, &line, env))) {
                Ok(outcome) if outcome.code != Some(0) => story += "  # refused",
                Ok(_) => {}
                Err(fault) => {
                    failures.push(format!("{story}\n{}", fault.downcast_ref::<String>().map_or("", String::as_str)));
                    break;
                }
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

/// Each line must succeed, and leave the project sound.
fn play(lines: &[&str]) -> World {
    let world = start();
    for line in lines {
        step(&world, line, ENVS.into_iter().find(|env| line.contains(env)).unwrap_or("dev")).ok();
    }
    world
}

#[test]
fn a_route_may_lead_from_what_only_the_release_behind_a_stand_in_needs() {
    play(&["cutover query --to lookup --percent 50", "remove query", "install ./mocks/report --env dev"]);
}

#[test]
fn an_alias_that_its_target_needs_becomes_a_skill_that_stays() {
    for steering in ["--percent 50", "--to query@1.1.0 --percent 50", "--to query@1.1.0 --finish"] {
        let world = play(&[
            "cutover query --to report --finish",
            "remove report",
            "promote staging",
            "remove query",
            &format!("cutover query {steering} --env staging"),
            "install lookup --env staging",
        ]);
        assert_eq!(world.call("query", json!({}), &["--env", "staging"])["status"], "success", "{steering}");
    }
}

#[test]
fn an_environments_own_route_gives_way_once_its_skill_comes_by_promotion() {
    let world = play(&[
        "install lookup@1.0.0 --env staging",
        "cutover lookup --to query --finish --env staging",
        "install lookup@1.0.0",
        "promote staging",
    ]);
    assert!(!world.read("skillpkg.staging.lock").contains("[[route]]"));
}
