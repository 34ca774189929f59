//! Flagging a skill: what is written, what is refused, and who may do it.

use serde_json::{Value, json};

use crate::support::{Outcome, Server, Skill, World};

/// Requires each of `parameters`, a string.
fn taking(id: &str, parameters: &[&str]) -> Skill {
    let properties: Value = parameters.iter().map(|&name| (name, json!({ "type": "string" }))).collect();
    let schema = json!({ "type": "object", "properties": properties, "required": parameters });
    Skill::function(id, crate::calls::ECHO).key("parameters", schema)
}

fn with(skills: impl IntoIterator<Item = Skill>) -> World {
    let world = World::with_registry();
    world.publish(skills).ok();
    world
}

fn with_query() -> World {
    with([taking("query@1.0.0", &["order_id", "shop"]), taking("lookup@1.0.0", &["id", "shop"])])
}

fn flag(world: &World, words: &str) -> Outcome {
    world.run(["deprecate", "--reason", "too slow"].into_iter().chain(words.split(' ')))
}

/// Runs `command`, which must leave the registry as it was.
#[track_caller]
fn unwritten(world: &World, command: impl FnOnce() -> Outcome) -> Outcome {
    let head = || world.git(&world.registry(), ["rev-parse", "HEAD"]);
    let (before, outcome) = (head(), command());
    assert_eq!(head(), before, "{outcome}");
    outcome
}

#[track_caller]
fn refused(world: &World, words: &str) -> Outcome {
    unwritten(world, || flag(world, words)).failed()
}

fn flagged(world: &World, name: &str) -> Vec<bool> {
    let info = world.run(["info", name, "--json"]).ok().json();
    info["versions"].as_array().unwrap().iter().map(|it| it["deprecated"].as_bool().unwrap()).collect()
}

#[test]
fn a_flag_is_written_once_shown_and_lifted() {
    let world = with_query();
    let words = "query --replacement lookup@^1 --map order_id=id --sunset 2099-06-01";
    unwritten(&world, || flag(&world, &format!("{words} --dry-run"))).ok().says("nothing was written");
    let done = flag(&world, &format!("{words} --json")).ok().json();
    assert_eq!(done["deprecation"]["route"], json!({ "ramp_seconds": 14 * 86_400, "map": { "order_id": "id" } }));
    unwritten(&world, || flag(&world, words)).ok().says("already has this flag").says("over 14d");
    world.run(["info", "query"]).ok().says("too slow; use `lookup@^1` instead; its sunset is 2099-06-01");
    assert_eq!(flagged(&world, "query"), [true]);

    unwritten(&world, || world.run(["deprecate", "query", "--undo", "--dry-run"])).ok().says("can be lifted");
    unwritten(&world, || world.run(["deprecate", "query@^1", "--undo"])).ok().says("no flag to lift").says("Kept");
    world.run(["deprecate", "query", "--undo"]).ok().says("Lifted");
    assert_eq!(flagged(&world, "query"), [false]);
    unwritten(&world, || world.run(["deprecate", "query", "--undo"])).ok().says("no flag to lift");
}

#[test]
fn a_missing_yanked_deprecated_or_circular_replacement_is_refused() {
    let world = with(["first", "second", "third", "pulled"].map(|name| Skill::new(&format!("{name}@1.0.0"))));
    world.run(["yank", "pulled@1.0.0"]).ok();
    refused(&world, "frist").says("did you mean `first`?");
    refused(&world, "first@^2").says("no version of `first` matches `^2`");
    refused(&world, "first --replacement secnod").says("did you mean `second`?");
    refused(&world, "first --replacement second@^2").says("no unyanked version that matches `^2`");
    refused(&world, "first --replacement pulled --no-route").says("no unyanked version");
    refused(&world, "first --replacement first").says("circular");
    flag(&world, "first --replacement second").ok();
    refused(&world, "third --replacement first").says("is deprecated: too slow").says("`--replacement second`");
    flag(&world, "second --replacement third").ok();
    refused(&world, "third --replacement first").says("circular: `third` → `first` → `second` → `third`");
}

#[test]
fn an_unfit_replacement_or_a_faulty_map_is_refused() {
    let world = with_query();
    world.publish([Skill::new("guide@1.0.0")]).ok();
    let unfit =
        refused(&world, "query --replacement lookup").says("`lookup@1.0.0` does not fit the callers of `query`");
    unfit.says("parameter `order_id` is removed").says("`id` is new and required").says("--map order_id=id");
    refused(&world, "query --replacement guide").says("the kind changes from `function` to `instructions`");
    for (map, why) in [
        ("order_di=id", "did you mean `order_id`?"),
        ("order_id=key", "the replacement has no parameter `key`"),
        ("order_id=shop", "`order_id` and `shop` would both be passed as `shop`"),
        ("order_id=id --map order_id=shop", "to both `id` and `shop`"),
    ] {
        refused(&world, &format!("query --replacement lookup --map {map}")).says(why);
    }
    let done = flag(&world, "query --replacement lookup --no-route --json").ok().json();
    assert_eq!(done["deprecation"], json!({ "reason": "too slow", "replacement": "lookup" }));
}

#[test]
fn wrong_usage_writes_nothing() {
    let world = with_query();
    for words in ["--ramp 2d", "--map a=b", "--undo", "--sunset soon", "--replacement lookup --ramp 14"] {
        assert_eq!(unwritten(&world, || flag(&world, &format!("query {words}"))).code, Some(2), "{words}");
    }
    assert_eq!(world.run(["deprecate", "query"]).code, Some(2));
    assert_eq!(world.run(["deprecate", "query", "--reason", " "]).code, Some(2));
}

#[test]
fn each_covered_line_must_fit_and_a_later_line_may_replace_it() {
    let world = with([taking("query@1.0.0", &["number"]), taking("lookup@1.0.0", &["id"])]);
    world.publish([taking("query@2.0.0", &["id"])]).ok();
    refused(&world, "query --replacement lookup").says("`query@1.0.0`: parameter `number` is removed");
    flag(&world, "query@^2 --replacement lookup --dry-run").ok();
    flag(&world, "query --replacement lookup --map number=id --dry-run").ok();
    refused(&world, "query --replacement query@^2").says("circular");
    flag(&world, "query@^1 --replacement query@^2 --map number=id").ok();
    assert_eq!(flagged(&world, "query"), [true, false]);
    world.run(["yank", "query@1.0.0"]).ok();
    flag(&world, "query --replacement lookup").ok();
}

#[test]
fn a_constraint_that_cannot_be_judged_is_a_warning_and_a_library_gets_no_route() {
    let matching =
        |id, pattern| taking(id, &[]).key("parameters", json!({ "properties": { "id": { "pattern": pattern } } }));
    let library = |id| Skill::function(id, "").key("kind", json!("library")).key("parameters", Value::Null);
    let world =
        with([matching("query@1.0.0", "a"), matching("lookup@1.0.0", "b"), library("old@1.0.0"), library("new@1.0.0")]);
    flag(&world, "query --replacement lookup").ok().says("parameter `id` changes its `pattern`");
    let done = flag(&world, "old --replacement new --json").ok().says("imports are not routed").json();
    assert_eq!(done["deprecation"], json!({ "reason": "too slow", "replacement": "new" }));
}

#[test]
fn the_skills_that_still_use_it_are_listed() {
    let world = with([Skill::new("text@1.0.0"), Skill::new("moved@1.0.0").needs("text@^1")]);
    world.publish([Skill::new("notes@1.0.0").needs("text@^1"), Skill::new("moved@2.0.0")]).ok();
    world.publish([Skill::new("text@2.0.0"), Skill::new("chart@1.0.0").needs("text@^2")]).ok();
    let server = Server::start(&world, &world.registry());
    let done = flag(&world, &format!("text@^1 --json --registry {}", server.url)).ok().json();
    assert_eq!(done["dependents"], json!([{ "name": "notes", "version": "1.0.0", "range": "^1" }]));
    world.run(["info", "text", "--dependents"]).ok().says("text is used by 2 skills").says("chart");
    flag(&world, "notes").ok().says("no skill in the registry uses notes");
}

#[test]
fn only_an_owner_or_an_admin_may_flag_or_lift() {
    let admin = with_query();
    let publisher = admin.member("publisher", "publisher");
    refused(&admin.user("stranger"), "query").says("not a member");
    refused(&publisher, "query").says("`query` is owned by `home`").says("ask an owner of `query`");
    refused(&publisher, "query --dry-run").says("`query` is owned by `home`");
    publisher.publish([Skill::new("notes@1.0.0")]).ok();
    flag(&publisher, "notes").ok();
    admin.run(["deprecate", "notes", "--undo"]).ok().says("Lifted");
    flag(&admin, "query").ok();
    unwritten(&admin, || publisher.run(["deprecate", "query", "--undo"])).failed().says("is owned by");
}

#[test]
fn a_route_is_not_finished_onto_a_skill_that_cannot_be_called() {
    let world = World::with_registry();
    let function = |id| Skill::function(id, "def run(): pass");
    world.install([function("query@1.0.0")]);
    world.publish([function("lookup@1.0.0").key("level", json!("medium"))]).ok();
    world.run(["promote", "staging"]).ok();
    world.run(["cutover", "query", "--env", "staging"]).failed().says("--percent 10 --env staging`");

    let finish = ["cutover", "query", "--to", "lookup", "--finish"];
    world.refused(finish).says("would lose the calls of `query`: `lookup` cannot be called");
    world.run(["cutover", "query", "--to", "lookup", "--percent", "100"]).ok();
    world.run(["cutover", "query", "--abort"]).ok();
    world.refused(["cutover", "query", "--finish"]).says("`lookup` cannot be called");

    world.write("skillpkg.toml", world.read("skillpkg.toml") + "[env.dev.grants.lookup]\nlevel = \"medium\"\n");
    world.run(finish).ok();
    world.run(["promote", "staging"]).ok().says("skillpkg grant lookup --env staging");
}
