//! `check`, the overlap warning of `publish`, and the requests that `test` tries.

use serde_json::{Value, json};

use crate::support::{Outcome, Skill, World, repository};

const TABLES: &str = "Extracts tables from PDF invoices into CSV spreadsheets. Use when an invoice must be tabulated.";

fn skill_md(name: &str, description: &str, rest: &str) -> String {
    format!("---\nname: {name}\ndescription: {description}\n{rest}")
}

fn described(name: &str, description: &str) -> Skill {
    Skill::new(&format!("{name}@1.0.0")).file("SKILL.md", skill_md(name, description, "---\n"))
}

/// `rule:line` of each warning.
fn warnings(outcome: &Outcome) -> Vec<String> {
    let warning = |it: &Value| format!("{}:{}", it["rule"].as_str().unwrap(), it["line"]);
    outcome.json()["warnings"].as_array().unwrap().iter().map(warning).collect()
}

#[test]
fn a_warning_shows_its_line_and_fix_and_fails_only_a_strict_check() {
    let world = World::with_registry();
    world.write("tables/SKILL.md", skill_md("tables", "Extracts the tables.", "---\nRun \u{1b}[2J\u{202e}it.\n"));
    insta::assert_snapshot!(world.run(["check"]), @r"
    exit 0
    warning[when-to-use]: the description says neither when to use this skill nor when not to
     --> tables/SKILL.md:3:1
      |
    3 | description: Extracts the tables.
      | ^^^^^^^^^^^
      |
      = help: add `Use when …`, with the requests that it serves, and `Do not use for …`

    warning[hidden-characters]: the hidden character U+202E changes the order in which text is shown
     --> tables/SKILL.md:5:14
      |
    5 | Run \u001b[2J\u202eit.
      |              ^^^^^^
      |
      = help: delete it, so that a reviewer sees what a model reads

    Checked 1 skill: 2 warnings
    ");
    world.refused(["check", "--strict"]).says("`--strict` fails on 2 warnings");
}

#[test]
fn skill_md_is_held_to_the_specification_however_it_is_saved() {
    let world = World::with_registry();
    world.write("tables/guide/read me.md", "[home](../SKILL.md) [root](guide/) [lost](lost.md)");
    world.write("tables/.skillignore", "draft.md");
    world.write("tables/draft.md", "");
    let flag = "\u{1f3f4}\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}";
    for (rest, expected) in [
        (&*format!("---\n👩‍🌾 {flag} `[a](a.md)` [b](https://b.example/b.md) [c](#c) [d](URL) <e@e.example>"), &[][..]),
        ("---\nok\u{e0041}", &["hidden-characters:5"]),
        ("---\n[a](draft.md)\n\n[b](guide/read%20me.md#top)", &["broken-link:5", "broken-link:1"]),
        ("version: 1.0.0\n---\n", &["spec:4"]),
        ("license: a: b\n---\n", &["spec:4"]),
        ("allowed-tools: [Read]\n---\n", &["spec:4"]),
        ("allowed-tools:\n  - Read\n---\n", &["spec-types:4"]),
        ("metadata:\n  version: soon\n---\n", &["packaging:5"]),
        ("version: 1.0.0\nmetadata:\n  lint-allow: spec, overlab\n---\n", &["unknown-rule:6"]),
    ] {
        let text = skill_md("tables", TABLES, rest);
        for text in [format!("\u{feff}{}", text.replace('\n', "\r\n")), text] {
            world.write("tables/SKILL.md", &text);
            assert_eq!(warnings(&world.run(["check", "--json"]).ok()), expected, "{text}");
        }
    }
    for name in ["Tables", "ta--bles", "other"] {
        world.write("tables/SKILL.md", skill_md(name, TABLES, "---\n"));
        assert_eq!(warnings(&world.run(["check", "--json"]).ok()), ["spec:2"], "{name}");
    }
}

#[test]
fn a_function_must_run_and_explain_itself() {
    let world = World::with_registry();
    let fine = json!({ "description": "A page, such as 2" });
    let properties = json!({ "a": {}, "b": fine, "c": fine, "d": { "$ref": "#/properties/b" }, "e": fine });
    let mut manifest = json!({
        "skill_id": "tables",
        "description": TABLES,
        "parameters": { "type": "object", "properties": properties },
        "returns": { "type": "strin" },
    });
    let rules = |manifest: &Value| {
        world.write("tables/skill.json", manifest.to_string());
        warnings(&world.run(["check", "--json"]).ok()).join(" ").replace(":1", "")
    };
    assert_eq!(
        rules(&manifest),
        "entry schema failure-modes examples many-parameters parameter-description parameter-example"
    );
    manifest["lint"] = json!({ "allow": ["failure_modes", "examples", "many-parameters", "parameter-example"] });
    world.write("tables/skill.py", "");
    assert_eq!(rules(&manifest), "schema parameter-description");
}

#[test]
fn the_errors_are_those_of_publish() {
    let world = World::with_registry();
    world.publish([Skill::new("taken@1.0.0")]).ok();
    Skill::new("taken@1.0.0").file("more.txt", "").write_to(&world.project.join("taken"));
    Skill::new("needy@1.0.0").needs("absent@^1").write_to(&world.project.join("needy"));
    world.write("torn/skill.json", "{");
    let errors = world.refused(["check", "--json"]).json()["errors"].clone();
    assert_eq!(errors.as_array().unwrap().len(), 3);
    assert_eq!(errors, world.refused(["publish", "--json"]).json()["failed"]);

    fs_err::rename(world.registry(), world.path("moved")).unwrap();
    for arguments in [&["check", "--json"][..], &["check", "--json", "--offline"]] {
        let result = world.refused(arguments).says("not checked against the registry").json();
        assert_eq!((&result["errors"], &result["registry_checked"]), (&json!([errors[2]]), &json!(false)));
    }
}

#[test]
fn overlap_is_named_by_check_and_by_the_first_publish() {
    let world = World::with_registry();
    world.publish([described("pdf-tables", TABLES), described("weather", "Forecasts rain. Use when asked.")]).ok();
    described("invoice-tables", TABLES).write_to(&world.project.join("invoice-tables"));
    let told_apart = format!("{TABLES} For reports, see pdf-tables.");
    described("bill-tables", &told_apart).write_to(&world.path("bill-tables"));
    world.run(["check", "--strict", "../bill-tables"]).ok();
    world.run(["check"]).ok().says("could confuse this skill with `pdf-tables@1.0.0`\n");
    // Words count beside meaning, and so also where there is no model.
    let modelless = world.variable("SKILLPKG_MODEL", "absent");
    let outcome = modelless.run(["check", "--semantic"]).ok().says("overlap by meaning with the registry was not");
    outcome.says("could confuse this skill with `pdf-tables@1.0.0`\n");
    world.run(["publish"]).ok().says("could confuse `invoice-tables` with `pdf-tables@1.0.0`\n");
    world.write("invoice-tables/more.txt", "");
    assert!(!world.run(["publish", "--bump"]).ok().stderr.contains("confuse"));

    described("csv-tables", TABLES).write_to(&world.project.join("csv-tables"));
    world.run(["check", "--offline"]).ok().says("could confuse this skill with `invoice-tables`\n");
}

#[test]
fn a_request_must_find_its_skill_among_the_first_five() {
    let world = World::with_registry();
    let write = |request: &str| {
        let skill = described("tables", TABLES).key("intent", json!({ "examples": [request] }));
        skill.write_to(&world.project.join("tables"));
    };
    write("make me a spreadsheet of these receipts");
    world.run(["test"]).ok().says("1 passed");
    write("forecast tomorrow's rain");
    world.refused(["test"]).says("does not find this skill");

    write("make me a spreadsheet of these receipts");
    world.publish((0..5).map(|it| described(&format!("receipts{it}"), "Makes spreadsheets of receipts."))).ok();
    world.refused(["test"]).says("`receipts4`");
}

#[test]
fn the_example_skills_and_new_ones_pass_a_strict_check() {
    let world = World::with_registry();
    world.run(["check", "--strict", repository().join("skills").to_str().unwrap()]).ok();
    for kind in ["instructions", "python", "node", "library"] {
        world.run(["new", kind, "--kind", kind]).ok();
        world.run(["check", "--strict", kind]).ok();
        world.run(["test", kind]).ok();
    }
}
