//! Checked semver, automatic versions, `--bump`, the difference of two releases, and `new`.

use serde_json::{Value, json};

use crate::calls::ECHO;
use crate::support::{Skill, World, files_in};

fn taking(id: &str, properties: Value) -> Skill {
    Skill::function(id, ECHO).key("parameters", json!({ "type": "object", "properties": properties }))
}

fn published(world: &World, arguments: &[&str]) -> Value {
    world.run(["publish", "--json"].iter().chain(arguments)).ok().json()["published"][0]["version"].clone()
}

#[test]
fn a_breaking_change_needs_a_major_version() {
    let world = World::with_registry();
    let (wide, narrow) = (json!({ "id": { "type": ["string", "integer"] } }), json!({ "id": { "type": "string" } }));
    for (old, refused, allowed) in [("1.2.0", "1.3.0", "2.0.0"), ("0.2.0", "0.2.1", "0.3.0")] {
        world.publish([taking(&format!("find@{old}"), wide.clone())]).ok();
        let outcome = world.publish([taking(&format!("find@{refused}"), narrow.clone())]).failed();
        outcome.says(&format!("would break callers of {old}, so it must be {allowed}")).says("id");
        world.publish([taking(&format!("find@{allowed}"), narrow.clone())]).ok();
    }
    world.publish([taking("find@1.3.0-rc.1", narrow.clone())]).ok();
    world.publish([taking("find@1.2.1", wide.clone()).key("level", json!("high"))]).failed().says("level");
    world.publish([taking("find@1.2.1", wide.clone())]).ok();
    world
        .publish([taking("pair@1.0.0", wide.clone()), taking("pair@1.1.0", narrow.clone())])
        .failed()
        .says("callers of 1.0.0");

    world.publish([taking("slip@1.0.0", narrow.clone()), taking("slip@1.1.0", wide)]).ok();
    world.run(["yank", "slip@1.1.0"]).ok();
    world.publish([taking("slip@1.1.1", narrow)]).ok();
}

#[test]
fn a_change_in_a_shared_schema_counts_and_one_that_cannot_be_judged_warns() {
    let world = World::with_registry();
    let release = |version: &str, schema: Value| {
        world.write("shared/id.json", schema.to_string());
        taking(&format!("find@{version}"), json!({ "id": { "$ref": "../shared/id.json" } }))
            .write_to(&world.project.join("find"));
        world.run(["publish"])
    };
    release("1.0.0", json!({ "type": "string" })).ok();
    release("1.0.1", json!({ "type": "string", "maxLength": 8 })).failed().says("maxLength");
    release("1.0.1", json!({ "type": "string", "pattern": "^S" })).ok().says("warning").says("pattern");
}

#[test]
fn a_skill_with_no_version_gets_the_smallest_bump_that_its_change_allows() {
    let world = World::with_registry();
    for (properties, note, version) in [
        (json!({ "a": {} }), "", "1.0.0"),
        (json!({ "a": {} }), "fixed", "1.0.1"),
        (json!({ "a": {}, "b": {} }), "", "1.1.0"),
        (json!({ "b": {} }), "", "2.0.0"),
    ] {
        taking("auto@0", properties).key("version", Value::Null).file("note", note).write_to(&world.project);
        assert_eq!(published(&world, &[]), version);
    }
    assert_eq!(published(&world, &[]), Value::Null);
}

#[test]
fn bump_rewrites_the_version_and_no_other_byte() {
    let data = r#""description": "Is version: 1.0.", "parameters": {"properties": {"version": {"default": "1.0"}}}"#;
    for (file, text) in [
        ("SKILL.md", "\u{feff}---\r\nname: a\r\ndescription: Is version 1.0 fine\r\nmetadata:\r\n  version: 1.0 # keep\r\n---\r\nversion: 1.0\r\n".into()),
        ("skill.json", format!("{{\"name\": \"b\", {data},\n\t\"version\" : \"1.0\"}}")),
        ("skill.toml", "name = 'c' # version = 1.0\nkind = 'library'\ndescription = 'Helps.'\nversion = '1.0'\n".into()),
    ] {
        let (world, text): (_, String) = (World::with_registry(), text);
        world.write(file, &text);
        world.run(["publish"]).ok();
        world.write("more.txt", "more");
        world.refused(["publish"]).says("`1.0.1`").says("--bump");
        let before = files_in(&world.project);
        assert_eq!(published(&world, &["--bump", "--dry-run"]), "1.0.1");
        assert_eq!(files_in(&world.project), before);
        assert_eq!(published(&world, &["--bump"]), "1.0.1");
        assert_eq!(world.read(file).replacen("1.0.1", "1.0", 1), text);
        assert_eq!(published(&world, &["--bump"]), Value::Null);
    }
}

#[test]
fn bump_never_turns_a_pre_release_into_a_stable_one() {
    let world = World::with_registry();
    world.publish(["guide@1.0.0", "guide@2.0.0-rc.9", "guide@2.0.0-rc.10", "guide@2.0.0-beta"].map(Skill::new)).ok();
    for (taken, next) in [("2.0.0-rc.9", "2.0.0-rc.11"), ("2.0.0-beta", "2.0.0-beta.1")] {
        Skill::new(&format!("guide@{taken}")).file("note", "fixed").write_to(&world.project.join("guide"));
        world.refused(["publish"]).says(&format!("to `{next}`"));
        assert_eq!(published(&world, &["--bump"]), next);
    }
}

#[test]
fn bump_keeps_equal_copies_of_a_skill_equal() {
    let world = World::with_registry();
    for (note, version) in [("", "1.0.0"), ("fixed", "1.0.1")] {
        for folder in ["a", "b", "c"] {
            Skill::new("guide@1.0.0").file("note", note).write_to(&world.project.join(folder));
        }
        assert_eq!(published(&world, &["--bump"]), version);
    }
    assert_eq!(published(&world, &[]), Value::Null);
}

#[test]
fn bump_writes_nothing_when_another_skill_fails() {
    let world = World::with_registry();
    taking("find@1.0.0", json!({ "id": {} })).write_to(&world.project.join("find"));
    world.run(["publish"]).ok();
    taking("find@1.0.0", json!({})).write_to(&world.project.join("find"));
    Skill::new("other@1.0.0").needs("absent").write_to(&world.project.join("other"));
    world.refused(["publish", "--bump"]).says("absent");
    assert_eq!(published(&world, &["--bump", "find"]), "2.0.0");
}

#[test]
fn bump_writes_nothing_for_one_who_may_not_publish() {
    let admin = World::with_registry();
    admin.publish([Skill::new("guide@1.0.0")]).ok();
    Skill::new("guide@1.0.0").file("note", "fixed").write_to(&admin.project.join("guide"));
    admin.member("reader", "reader").refused(["publish", "--bump"]).says("is a reader");
    admin.user("stranger").refused(["publish", "--bump"]).says("member add");
}

#[test]
fn the_files_of_a_purged_release_are_not_offered_an_undo() {
    let world = World::with_registry();
    world.publish([Skill::new("guide@1.0.0")]).ok();
    world.run(["yank", "guide@1.0.0"]).ok();
    world.publish([Skill::new("guide@1.0.0")]).ok().says("yank --undo guide@1.0.0");
    world.run(["yank", "guide@1.0.0", "--purge"]).ok();
    world.publish([Skill::new("guide@1.0.0")]).ok().says("publish that as a new version");
}

#[test]
fn diff_shows_each_change_with_its_verdict_and_the_files() {
    let world = World::with_registry();
    world
        .publish([
            taking("find@1.0.0", json!({ "id": {} })),
            taking("find@2.0.0", json!({ "key": {} })).file("notes.md", "New.\n"),
        ])
        .ok();
    world
        .run(["diff", "find@1.0.0", "find@^2"])
        .ok()
        .says("breaking")
        .says("addition")
        .says("notes.md (added)")
        .says("+New.");
    let diff = world.run(["diff", "find@1.0.0", "find@2.0.0", "--json"]).ok().json();
    assert_eq!((diff["interface"].as_array().unwrap().len(), diff["files"].as_array().unwrap().len()), (2, 2));
    world.run(["diff", "find@1.0.0", "find@3.0.0"]).failed().says("no version matches `find@3.0.0`");
    world.run(["diff", "find@1.0.0", "prod"]).failed().says("two environments, or two releases");
}

#[test]
fn each_new_skill_passes_check_and_test_as_created() {
    let world = World::with_registry();
    let has_node = world.command("node").arg("--version").output().is_ok();
    for kind in ["instructions", "python", "node", "library"].into_iter().filter(|kind| has_node || *kind != "node") {
        let folder = format!("{kind}/my-skill");
        world.run(["new", &folder, "--kind", kind]).ok();
        world.run(["check", "--strict", &folder]).ok();
        world.run(["test", &folder]).ok();
        world.refused(["new", &folder]).says("exists already");
    }
    world.refused(["new", "my skill"]).says("is not a name");
}
