//! Finishing a route, and the alias that is left.

use super::*;

#[test]
fn finishing_leaves_an_alias_until_it_is_removed() {
    let world = with_query();
    promote_all(&world);
    flag(&world, "14d");
    world.run(["update"]).ok();
    cutover(&world, "--finish");
    for command in [
        &["install", "--locked"][..],
        &["update"],
        &["promote", "staging"],
        &["install", "--env", "staging"],
        &["verify"],
    ] {
        assert!(!world.run(command).ok().stderr.contains("moved ahead"));
    }
    for env in ["dev", "staging"] {
        assert_eq!((world.listed(env), taker(&world, env)), (vec!["lookup@1.0.0".into()], "lookup@1.0.0".into()));
    }
    let tools = world.run(["tools"]).ok().json();
    assert_eq!((&tools[1]["name"], &tools[1]["inputSchema"]["required"]), (&json!("query"), &json!(["order_id"])));

    let settings = world.read("skillpkg.toml");
    world.write("skillpkg.toml", format!("{settings}[grants.query]\nenabled = false\n"));
    assert_eq!(world.call("query", json!({ "order_id": "7" }), &[])["error"]["code"], "PERMISSION_DENIED");
    assert_eq!(world.run(["tools"]).ok().json().as_array().unwrap().len(), 1);
    world.write("skillpkg.toml", settings);

    world.run(["remove", "query"]).ok();
    assert_eq!(world.read("skillpkg.toml"), "[skills]\nlookup = \"^1\"\n");
    world.run(["promote", "staging"]).ok();
    for env in ["dev", "staging"] {
        assert_eq!(world.listed(env), ["lookup@1.0.0"]);
        assert_eq!(world.call("query", json!({}), &["--env", env])["error"]["code"], "SKILL_NOT_FOUND");
    }
}

#[test]
fn a_prerequisite_is_met_by_its_replacement_and_finishing_keeps_what_is_needed() {
    let world = with_query();
    world.install([Skill::function("track@1.0.0", crate::calls::ECHO).key("depends_on", json!(["query"]))]);
    cutover(&world, "--to lookup --map order_id=id --finish");
    assert_eq!(world.listed("dev"), ["lookup@1.0.0", "query@1.0.0", "track@1.0.0"]);
    assert_eq!(world.call("query", json!({ "order_id": "7" }), &["--trace", "t"])["meta"]["skill"], "lookup");
    assert_eq!(world.call("track", json!({}), &["--trace", "t"])["status"], "success");
}

#[test]
fn promotion_does_not_finish_a_route_that_has_halted_there() {
    for (to, parameter, map) in [("lookup@1.1.0", "id", " --map order_id=id"), ("query@1.1.0", "order_id", "")] {
        let world = with_query();
        let failing = format!("def run({parameter}):\n    raise ValueError\n");
        world.publish([taking(to, parameter).file("skill.py", failing)]).ok();
        cutover(&world, &format!("--to {to} --percent 100{map}"));
        world.run(["promote", "staging"]).ok();
        (0..20).for_each(|_| drop(world.call("query", json!({ "order_id": "7" }), &["--env", "staging"])));
        cutover(&world, "--finish");
        world.refused(["promote", "staging"]).says("has halted in `staging`");
        assert_eq!(taker(&world, "staging"), "query@1.0.0");
        cutover(&world, "--resume --env staging");
        world.run(["promote", "staging"]).ok();
    }
}

#[test]
fn aborting_a_finished_route_brings_back_the_version_that_ran() {
    let world = with_query();
    promote_all(&world);
    cutover(&world, "--to lookup --map order_id=id --finish");
    promote_all(&world);
    world.publish([taking("query@1.1.0", "order_id")]).ok();
    cutover(&world, "--abort --env staging");
    world.run(["remove", "query"]).ok();
    cutover(&world, "--abort --env prod");
    assert_eq!([taker(&world, "staging"), taker(&world, "prod")], ["query@1.0.0"; 2]);
}

#[test]
fn an_alias_holds_in_a_first_lock_and_its_removal_keeps_its_target() {
    let world = with_query();
    cutover(&world, "--to lookup --map order_id=id --finish");
    world.run(["install", "--env", "staging"]).ok();
    assert_eq!(taker(&world, "staging"), "lookup@1.0.0");
    world.run(["remove", "query"]).ok();
    world.run(["promote", "staging", "query"]).ok();
    assert_eq!((world.listed("staging"), routes(&world, "staging")), (vec!["lookup@1.0.0".into()], json!([])));
}

#[test]
fn removing_an_alias_in_a_chain_moves_no_call_back() {
    let world = with_query();
    world.publish([taking("orders@1.0.0", "key")]).ok();
    cutover(&world, "--to lookup --map order_id=id --finish");
    world.run(["cutover", "lookup", "--to", "orders", "--map", "id=key", "--finish"]).ok();
    world.run(["remove", "lookup"]).ok();
    assert_eq!((world.listed("dev"), taker(&world, "dev")), (vec!["orders@1.0.0".into()], "orders@1.0.0".into()));
}

#[test]
fn tree_shows_an_alias_of_an_alias() {
    let world = with_query();
    world.publish([taking("find@1.0.0", "id")]).ok();
    cutover(&world, "--to lookup --map order_id=id --finish");
    world.run(["cutover", "lookup", "--to", "find", "--finish"]).ok();
    world.run(["tree"]).ok().says("query → lookup → find 1.0.0");
}
