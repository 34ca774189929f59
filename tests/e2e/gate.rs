//! The gate's checks that need the runtime: examples, and calls upstream.

use serde_json::json;

use crate::support::{Skill, World};

const PICKY: &str = "def run(fail=False):\n    assert not fail\n    return 1\n";

#[test]
fn examples_must_pass_also_when_only_a_library_moves() {
    let world = World::with_registry();
    let library =
        |id, value: u8| Skill::new(id).key("kind", json!("library")).file("__init__.py", format!("RATE = {value}\n"));
    let examples = json!([{ "args": {}, "returns": 20 }, { "args": {}, "returns": 0, "live": true }]);
    let tax =
        Skill::function("tax@1.0.0", "import rates\ndef run():\n    return rates.RATE\n").key("level", json!("high"));
    world.publish([library("rates@1.0.0", 20), tax.needs("rates@^1").key("examples", examples)]).ok();
    world.run(["install", "tax"]).ok();
    world
        .run(["promote", "staging"])
        .ok()
        .says("skipped what is live in `tax`: example 2")
        .says("`dev` has no calls of `tax`");

    world.publish([library("rates@1.1.0", 25)]).ok();
    world.run(["update"]).ok();
    world.refused(["promote", "staging"]).says("`tax@1.0.0` fails its example 1: `data` is 25, not 20");
    world.run(["promote", "staging", "--force"]).ok();
    assert!(world.read("skillpkg.staging.lock").contains("despite = \"fails its example 1\""));
}

#[test]
fn installing_runs_examples_confined_whatever_the_project_says() {
    let world = World::with_registry();
    let target = world.path("written");
    let python = format!("def run():\n    open({:?}, 'w').close()\n", target.display().to_string());
    world.publish([Skill::function("writer@1.0.0", &python).key("examples", json!([{ "args": {} }]))]).ok();
    world.write("skillpkg.toml", "sandbox = false\n[skills]\nwriter = \"^1\"\n[grants.writer]\nwrite = [\"..\"]\n");
    world.run(["install", "--env", "prod"]).failed().says("PERMISSION_DENIED");
    assert!(!target.exists());
}

#[test]
fn a_release_must_have_done_well_upstream() {
    let world = World::with_registry();
    let parameters = json!({ "type": "object", "properties": { "fail": { "type": "boolean" } } });
    world.install([Skill::function("picky@1.0.0", PICKY).key("parameters", parameters).key("level", json!("medium"))]);
    world.write(
        "skillpkg.toml",
        world.read("skillpkg.toml") + "[env.staging]\ngate = { min-success = 0.6, min-calls = 2 }\n",
    );
    // Neither a call that the project refuses nor a caller's mistake counts.
    world.call("picky", json!({}), &[]);
    world.run(["grant", "picky"]).ok();
    world.call("picky", json!({ "fail": "yes" }), &[]);
    world.call("picky", json!({}), &[]);
    world.refused(["promote", "staging"]).says("had 1 call in `dev`, and `min-calls` is 2");
    world.call("picky", json!({ "fail": true }), &[]);
    world.refused(["promote", "staging"]).says("succeeded in 1 of 2 calls in `dev`");

    for _ in 0..2 {
        world.call("picky", json!({}), &["--call-log", "../elsewhere.jsonl"]);
    }
    world.refused(["promote", "staging", "--calls", "absent.jsonl"]).says("absent.jsonl");
    world.run(["promote", "staging", "--calls", "../elsewhere.jsonl"]).ok();
}

#[test]
fn calls_of_a_live_folder_count_for_that_folder_and_not_for_the_release_that_it_stands_in_for() {
    let world = World::with_registry();
    world.install([Skill::function("picky@1.0.0", PICKY)]);
    Skill::function("picky@1.0.0", PICKY).write_to(&world.project.join("mock"));
    world.run(["install", "./mock", "--env", "dev"]).ok();
    world.call("picky", json!({ "fail": true }), &[]);
    world.run(["promote", "staging"]).ok().says("has no calls of `picky`");

    Skill::function("own@1.0.0", PICKY).write_to(&world.project.join("own"));
    world.run(["install", "./own"]).ok();
    world.call("own", json!({ "fail": true }), &[]);
    world.refused(["promote", "staging"]).says("`own@1.0.0` succeeded in 0 of 1 calls");
}
