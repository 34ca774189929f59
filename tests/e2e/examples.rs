//! `skillpkg test`.

use serde_json::json;

use crate::support::{Skill, World};

const HALVE: &str = "def run(number=2):\n    return {'half': number / 2, 'inverse': 1 / number}\n";

fn halve(schema: serde_json::Value, examples: serde_json::Value) -> Skill {
    let parameters = json!({ "type": "object", "properties": { "number": schema } });
    Skill::function("halve@1.0.0", HALVE).key("parameters", parameters).key("examples", examples)
}

#[test]
fn examples_and_the_edges_of_the_schema_are_tried() {
    let world = World::new();
    let examples = json!([
        { "args": { "number": 4 }, "returns": { "half": 2 } },
        { "args": { "number": "4" }, "error": "INVALID_PARAMS" },
        { "args": { "number": 8 }, "live": true },
    ]);
    halve(json!({ "type": "integer", "minimum": 1 }), examples).write_to(&world.project);
    insta::assert_snapshot!(world.run(["test"]), @r"
    exit 0
    ok   halve (4 of 5 passed)
         example 3 skipped: it is live
    Tested 1 skill: 4 passed, 0 failed, 1 skipped
    ");
    assert_eq!(world.run(["test", "--live", "--json"]).ok().json()["passed"], 5);

    let examples = json!([{ "args": { "number": 4 }, "returns": { "half": 3 } }, { "args": {}, "error": "BUSY" }]);
    halve(json!({ "type": "integer" }), examples).write_to(&world.project);
    let outcome = world.run(["test"]).failed().says("example 1 failed: `data.half` is 2.0, not 3");
    outcome.says("example 2 failed: expected BUSY, but the call succeeded").says("`number` = 0 failed: INTERNAL");
}

#[test]
fn a_skill_gets_only_its_packed_files_and_declared_dependencies() {
    let world = World::with_registry();
    let library = |id| Skill::new(id).key("kind", json!("library")).file("__init__.py", "VALUE = 1\n");
    world.publish([library("remote@1.0.0")]).ok();
    library("near@1.0.0").write_to(&world.project.join("near"));
    let python =
        "import near, remote\ndef run():\n    return int(open('data.txt').read()) + near.VALUE + remote.VALUE\n";
    let sum = Skill::function("sum@1.0.0", python)
        .file("data.txt", "1")
        .key("examples", json!([{ "args": {}, "returns": 3 }]));

    sum.clone().needs("remote@^1").write_to(&world.project.join("sum"));
    world.run(["test"]).failed().says("DEPENDENCY_MISSING");
    sum.needs("remote@^1").needs("near@^1").write_to(&world.project.join("sum"));
    world.run(["test", "--skill", "sum"]).ok();
    world.write("sum/.skillignore", "data.txt\n");
    world.run(["test"]).failed().says("FILE_NOT_FOUND");
}

#[test]
fn dependencies_are_tried_in_versions_that_fit_every_range() {
    let world = World::with_registry();
    let library = |id: &str| Skill::new(id).key("kind", json!("library")).file("__init__.py", format!("ID = '{id}'"));
    world.publish([library("base@1.0.0"), library("base@1.1.0"), library("far@1.0.0").needs("base@~1.0")]).ok();
    let write_app = |other: &str, expected: &str| {
        let app = Skill::function("app@1.0.0", "import base\ndef run():\n    return base.ID\n");
        let app = app.needs("base@^1").needs(other).key("examples", json!([{ "args": {}, "returns": expected }]));
        app.write_to(&world.project.join("app"));
    };
    world.project("other").run(["install", "far"]).ok();
    library("near@1.0.0").needs("base@~1.0").write_to(&world.project.join("near"));
    write_app("near", "base@1.0.0");
    world.run(["test", "--offline"]).ok();

    // A folder yields to the registry if a range rules it out, whether that is of a folder or of a release.
    for (folder, expected) in [("base@1.2.0", "base@1.0.0"), ("base@1.0.5", "base@1.0.5")] {
        library(folder).write_to(&world.project.join("base"));
        for other in ["near", "far"] {
            write_app(other, expected);
            world.run(["test"]).ok();
        }
    }
    library("near@1.0.0").needs("base@^2").write_to(&world.project.join("near"));
    write_app("near", "base@1.0.5");
    world.run(["test"]).failed().says("setting up failed").says("near");
}
