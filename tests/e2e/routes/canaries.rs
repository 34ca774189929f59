//! Routes to another version of the same skill.

use super::*;

#[test]
fn a_canary_runs_beside_its_skill_and_can_take_its_place() {
    let world = with_query();
    promote_all(&world);
    world.publish([taking("query@2.0.0", "order_id")]).ok();
    cutover(&world, "--to query@2.0.0 --percent 100");
    world.run(["promote", "staging"]).ok();
    for env in ["dev", "staging"] {
        assert_eq!(
            (world.listed(env), taker(&world, env)),
            (vec!["query@1.0.0".into(), "query@2.0.0".into()], "query@2.0.0".into())
        );
        assert!(world.project.join(format!(".skillpkg/{env}/query@2.0.0/skill.py")).exists());
        world.run(["install", "--locked", "--env", env]).ok();
        world.run(["verify", "--env", env]).ok();
    }
    assert_eq!(world.run(["tools"]).ok().json().as_array().unwrap().len(), 1);
    cutover(&world, "--abort --env staging");
    assert_eq!(world.listed("staging"), ["query@1.0.0"]);
    cutover(&world, "--finish");
    assert_eq!((world.listed("dev"), routes(&world, "dev")), (vec!["query@2.0.0".into()], json!([])));
    world.run(["install", "--locked"]).ok();
}

#[test]
fn a_canary_is_not_finished_over_the_callers_that_its_map_served() {
    let world = with_query();
    world.publish([taking("query@2.0.0", "id")]).ok();
    world.refused(["cutover", "query", "--to", "query@2.0.0", "--finish"]).says("does not fit the callers");
    cutover(&world, "--to query@2.0.0 --map order_id=id --percent 100");
    world.refused(["cutover", "query", "--finish"]).says("keeps no `--map`");
    assert_eq!(taker(&world, "dev"), "query@2.0.0");
    cutover(&world, "--finish --force");
    assert_eq!(world.listed("dev"), ["query@2.0.0"]);
}

#[test]
fn an_update_that_passes_a_canary_ends_it() {
    let world = with_query();
    world.publish([taking("query@1.1.0", "order_id")]).ok();
    world.publish([taking("query@1.2.0", "order_id")]).ok();
    cutover(&world, "--to query@1.1.0 --percent 100");
    world.run(["update"]).ok();
    assert_eq!(taker(&world, "dev"), "query@1.2.0");
    cutover(&world, "--to query@1.1.0 --percent 100");
    world.run(["update"]).ok();
    assert_eq!(taker(&world, "dev"), "query@1.1.0");
}

#[test]
fn a_canary_never_moves_the_version_that_it_is_compared_with() {
    let world = with_query();
    world.publish([Skill::new("retry@1.0.0"), taking("query@1.1.0", "order_id").needs("retry@^1")]).ok();
    world.run(["update"]).ok();
    world.publish([Skill::new("retry@2.0.0"), taking("query@1.2.0", "order_id").needs("retry@^2")]).ok();
    world.refused(["cutover", "query", "--to", "query@1.2.0", "--percent", "10"]).says("cannot run beside 1.1.0");
    cutover(&world, "--to query@1.2.0 --finish");
    assert_eq!(taker(&world, "dev"), "query@1.2.0");
}

#[test]
fn a_yanked_canary_names_its_way_out_and_stops_no_update() {
    let world = with_query();
    world.publish([taking("query@1.1.0", "order_id")]).ok();
    cutover(&world, "--to query@1.1.0 --percent 100");
    world.run(["yank", "query@1.1.0"]).ok();
    world.run(["update"]).ok().says("`query@1.1.0` is yanked").says("`skillpkg cutover query --abort`");
    world.publish([taking("query@1.2.0", "order_id")]).ok();
    world.run(["update"]).ok();
    assert_eq!(world.listed("dev"), ["query@1.2.0"]);
}

#[test]
fn a_call_names_a_yanked_canary_with_its_version_once() {
    let world = with_query();
    world.publish([taking("query@1.1.0-rc.1", "order_id")]).ok();
    cutover(&world, "--to query@1.1.0-rc.1 --percent 100");
    world.run(["yank", "query@1.1.0-rc.1"]).ok();
    world.run(["install"]).ok().says("`query@1.1.0-rc.1` is yanked");
    let envelope = world.call("query", json!({ "order_id": "7" }), &[]);
    assert_eq!(envelope["meta"]["warnings"], json!(["`query@1.1.0-rc.1` is yanked"]));
}
