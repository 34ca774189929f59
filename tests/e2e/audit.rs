//! `skillpkg audit`.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::support::{Outcome, Skill, World};

fn skill(id: &str) -> Skill {
    Skill::function(id, "def run():\n    return {}\n")
}

/// `times` lines of a log: calls of `id`, `days` ago, that succeeded in 10 ms but for `changes`.
fn logged(times: usize, id: &str, days: u64, changes: Value) -> String {
    let (skill, version) = id.split_once('@').unwrap();
    let time = (SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() - days * 86_400) * 1000;
    let mut record = json!({ "format": 1, "time": time, "env": "dev", "skill": skill, "version": version,
        "release": "abc", "args": "0", "latency_us": 10_000, "trace": "t" });
    record.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    format!("{record}\n").repeat(times)
}

fn audit(world: &World, options: &[&str]) -> Outcome {
    world.run([&["audit", "--json"], options].concat())
}

fn found(outcome: &Outcome) -> Vec<String> {
    let line = |it: &Value| format!("{} {}", it["kind"].as_str().unwrap(), it["name"].as_str().unwrap());
    outcome.json()["findings"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn a_release_and_a_live_folder_of_its_version_are_not_judged_by_each_others_calls() {
    let world = World::with_registry();
    world.install([skill("a@1.0.0")]);
    let failing = |release: Value| logged(40, "a@1.0.0", 0, json!({ "code": "INTERNAL", "release": release }));
    world.write("of-folder", failing(Value::Null));
    world.write("of-release", failing("abc".into()));
    let is_blamed = |log| found(&audit(&world, &["--calls", log])) == ["success a"];
    assert!(is_blamed("of-release") && !is_blamed("of-folder"));
    skill("a@1.0.0").write_to(&world.project.join("mock"));
    world.run(["install", "./mock", "--env", "dev"]).ok();
    assert!(is_blamed("of-folder") && !is_blamed("of-release"));
}

#[test]
fn yanks_are_news_from_the_registry_and_a_security_yank_stops_calls() {
    let world = World::with_registry();
    world.install([skill("a@1.0.0"), skill("b@1.0.0")]);
    assert!(found(&audit(&world, &["--deny", "all"]).ok()).is_empty());
    world.run(["yank", "a@1.0.0"]).ok();
    assert_eq!(found(&audit(&world, &[]).ok()), ["yanked a"]);
    audit(&world, &["--deny", "unused,yanked"]).failed();
    assert_eq!(audit(&world, &["--deny", "yankd"]).code, Some(2));

    world.project("elsewhere").run(["yank", "b@1.0.0", "--security"]).ok();
    assert_eq!(world.call("b", json!({}), &[])["status"], "success");
    assert_eq!(found(&audit(&world, &[]).failed()), ["security b", "yanked a"]);
    assert_eq!(world.call("b", json!({}), &[])["status"], "error");

    fs_err::rename(world.registry(), world.path("moved")).unwrap();
    assert!(audit(&world, &["--deny", "none"]).failed().json()["error"].is_object());
    audit(&world, &["--deny", "none", "--offline"]).ok().says("newer than the cache");
}

#[test]
fn a_flag_shows_its_chain_and_fails_once_its_sunset_has_passed() {
    let world = World::with_registry();
    world.publish([skill("inner@1.0.0")]).ok();
    world.install([skill("outer@1.0.0").needs("inner@^1")]);
    world.run(["deprecate", "inner", "--reason", "old", "--sunset", "2999-01-01"]).ok();
    assert_eq!(found(&audit(&world, &[]).ok().says("`outer` → `inner`")), ["deprecated inner"]);
    world.run(["deprecate", "inner", "--reason", "old", "--sunset", "2020-01-01"]).ok();
    assert_eq!(found(&audit(&world, &[]).failed()), ["sunset inner"]);
    audit(&world, &["--deny", "deprecated"]).failed();
}

#[test]
fn a_halted_canary_is_found() {
    let world = World::with_registry();
    world.install([skill("a@1.0.0")]);
    world.publish([Skill::function("a@1.0.1", "def run():\n    raise ValueError\n")]).ok();
    world.run(["cutover", "a", "--to", "a@1.0.1", "--percent", "100"]).ok();
    (0..20).for_each(|_| drop(world.call("a", json!({}), &[])));
    assert_eq!(found(&audit(&world, &[]).ok().says("skillpkg cutover a --resume")), ["halted a"]);
}

#[test]
fn figures_are_judged_and_two_bad_periods_give_a_command_that_works() {
    let world = World::with_registry();
    let slow = skill("slow@1.0.0").key("meta", json!({ "latency_sla_ms": 5 }));
    world.install(["flaky@1.1.0", "idle@1.0.0", "picky@1.0.0", "rare@1.0.0"].map(skill).into_iter().chain([slow]));
    let log = [
        logged(100, "flaky@1.0.0", 30, json!({})),
        logged(30, "flaky@1.1.0", 8, json!({ "code": "BUSY" })),
        logged(30, "flaky@1.1.0", 1, json!({ "code": "BUSY", "retried": true })),
        logged(30, "picky@1.0.0", 1, json!({ "code": "INVALID_PARAMS" })),
        logged(29, "rare@1.0.0", 1, json!({ "code": "BUSY" })),
        logged(30, "slow@1.0.0", 1, json!({})),
    ];
    world.write("calls.jsonl", log.concat());
    let outcome = audit(&world, &["--calls", "calls.jsonl"]).ok();
    let expected =
        ["success flaky", "latency slow", "rejections picky", "retries flaky", "regression flaky", "unused idle"];
    assert_eq!(found(&outcome), expected);
    assert_eq!(found(&audit(&world, &["--calls", "calls.jsonl", "--period", "1h"]).ok()), expected[4..]);
    audit(&world, &["--calls", "missing.jsonl"]).failed();

    let findings = &outcome.json()["findings"];
    assert_eq!((&findings[1]["deprecate"], &findings[4]["figures"]["worse_at"]), (&Value::Null, &json!("1.1.0")));
    let command = findings[0]["deprecate"].as_str().unwrap();
    world.run(["audit", "--calls", "calls.jsonl"]).ok().says(command);
    let mut shell = world.command("sh");
    shell.args(["-c", &command.replacen("skillpkg", "\"$0\"", 1)]).arg(crate::support::program("skillpkg"));
    Outcome::new(shell.output().unwrap(), &world.path("")).ok();
    audit(&world, &[]).ok().says("is deprecated: it succeeded in 0 of 30 calls (0%) in 7d");
}
