use serde_json::json;

use super::{Scratch, assert_says, md};
use crate::skill::{Entry, Level, Manifest, Permission, manifest_schema};
use crate::{Kind, Silent};

fn read(files: &[(&str, &str)]) -> Manifest {
    Scratch::of(files).skill().manifest
}

fn front(yaml: &str) -> Scratch {
    Scratch::of(&[("SKILL.md", &format!("---\n{yaml}\n---\nThe body.\n"))])
}

fn needs(manifest: &Manifest) -> String {
    manifest.dependencies.iter().map(|(name, range)| format!("{name}@{range}")).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_version_is_read_from_its_source_text() {
    let of = |manifest: Manifest| manifest.version.map(|version| version.to_string()).unwrap_or_default();
    for (yaml, expected) in [
        ("version: 3.20", "3.20.0"),
        ("version: 07", "7.0.0"),
        ("version: 'V4.2-rc.1'", "4.2.0-rc.1"),
        ("metadata: {version: 2031.02.09}", "2031.2.9"),
        ("metadata:\n  note: see: here\n  version: 3.20 # soon", "3.20.0"),
        ("description: a: b\nversion: 3.20", "3.20.0"),
        ("version:\nmetadata:\n  version: 5", "5.0.0"),
        ("version: 2031-02-09", ""),
        ("version: [1]", ""),
    ] {
        assert_eq!(of(front(yaml).skill().manifest), expected, "{yaml}");
    }
    assert_says(&front("name: a\nversion: soon").warnings(), "SKILL.md:3: `soon` is not a version");
    assert_eq!(of(read(&[("skill.json", r#"{"version": 3.20}"#)])), "3.20.0");
    let toml = read(&[("skill.toml", "version = 3.20\n[dependencies]\npython = 3.10\n")]);
    assert_eq!((toml.python.clone().unwrap(), of(toml)), (">=3.10".into(), "3.20.0".into()));
}

#[test]
fn a_description_survives_what_yaml_would_refuse() {
    for (yaml, expected) in [
        ("description: Use when: asked", "Use when: asked"),
        ("description: [beta] Maps rivers", "[beta] Maps rivers"),
        ("description: [unfinished]", "[unfinished]"),
        ("description: \"Says \"hi\" twice\"", "Says \"hi\" twice"),
        ("description: `grep` for maps\nand rivers\nname: a", "`grep` for maps and rivers"),
        ("description: >-\n  Two\n  lines\nother: a: b", "Two lines"),
        ("description: |\n  One\n  ---\n  Two", "One\n---\nTwo"),
        ("description:no space", "no space"),
        ("description: first\ndescription: second", "first"),
        ("description: 1.50", "1.50"),
        ("description: ''", "The body."),
        ("", "The body."),
    ] {
        assert_eq!(front(yaml).skill().manifest.description, expected, "{yaml}");
    }
    let body = "# Title\n\n[![ci](a.svg)](b)\n\n```\ncode\n```\n\n- item\n\nThe *first*\n`prose`.\n\nMore.\n";
    assert_eq!(read(&[("SKILL.md", body)]).description, "The first prose.");
}

#[test]
fn aliases_cannot_multiply_front_matter() {
    let rows = (1..30).map(|row| format!("k{row}: &k{row} [*k{0}, *k{0}, *k{0}]\n", row - 1));
    let manifest = front(&format!("k0: &k0 [x]\n{}name: safe", rows.collect::<String>())).skill().manifest;
    assert_eq!(manifest.name.unwrap().as_str(), "safe");
    assert!(json!(manifest.front_matter).to_string().len() < 10_000);

    // Each key is within the budget of a whole file.
    let rows = (0..500).map(|row| format!("k{row}: [&a [x, x, x, x], &b [*a, *a, *a, *a], &c [*b, *b, *b], *c, *c]\n"));
    let yaml: String = rows.collect();
    assert!(json!(front(&yaml).skill().manifest.front_matter).to_string().len() < 2 * yaml.len());
}

#[test]
fn every_spelling_reads_into_one_model() {
    let schema = json!({ "type": "object", "properties": { "city": { "type": "string" } } });
    let nested = json!({
        "skill_id": "Forecast", "name": "天气预报", "version": "2.1.0", "description": "",
        "intent": { "summary": "Tells the weather.", "keywords": ["天气", "rain"], "examples": ["Will it rain?"] },
        "inputSchema": schema, "return_schema": { "type": "object" }, "dependencies": ["geo@^1", "units"],
        "depends_on": ["geo", "login"], "failure_modes": [{ "error_code": "NO_CITY", "retryable": true }],
        "meta": { "tags": ["weather"], "latency_sla_ms": 900, "team": "maps" }, "colour": "blue",
        "entry": "./src/main.py:go", "level": "Medium", "permissions": ["network"], "timeout_ms": 50,
        "examples": [{ "args": { "city": "Oslo" }, "error": "NO_CITY", "live": true }, "Is it cold?"],
    });
    let manifest = read(&[("skill.json", &nested.to_string())]);
    assert_eq!((manifest.name.as_ref().unwrap().as_str(), manifest.title.as_deref()), ("forecast", Some("天气预报")));
    assert_eq!((manifest.kind, &*manifest.description), (Kind::Function, "Tells the weather."));
    assert_eq!(json!([manifest.keywords, manifest.tags]), json!([["天气", "rain"], ["weather"]]));
    assert_eq!(json!([manifest.parameters, manifest.returns]), json!([schema, { "type": "object" }]));
    assert_eq!((&*needs(&manifest), json!(manifest.depends_on)), ("geo@^1 login@* units@*", json!(["geo", "login"])));
    assert_eq!(json!(manifest.failure_modes), nested["failure_modes"]);
    assert_eq!(manifest.entry, Some(Entry::Code { file: "src/main.py".into(), function: Some("go".into()) }));
    assert_eq!((manifest.level, manifest.permissions), (Level::Medium, [Permission::Network].into()));
    assert_eq!((manifest.timeout_ms, manifest.latency_sla_ms), (Some(50), Some(900)));
    assert_eq!(manifest.intent_examples, ["Will it rain?", "Is it cold?"]);
    assert!(manifest.examples[0].live && manifest.examples[0].args["city"] == "Oslo");
    assert_eq!(json!(manifest.extra), json!({ "colour": "blue", "meta": { "team": "maps" } }));

    let table = json!({
        "name": "forecast", "input_schema": schema, "returns": null, "entry": { "command": ["node", "a.js"] },
        "dependencies": { "python": "3.9", "packages": ["httpx"], "env_keys": ["KEY"], "skills": { "geo": "~1.2" } },
    });
    let requirements =
        "# pinned\r\nhttpx\r\nrich>=13 # colour\r\n-i https://example.invalid\nsix==1 \\\n  --hash=sha256:0\n";
    let manifest = read(&[("manifest.json", &table.to_string()), ("requirements.txt", requirements)]);
    assert_eq!((&*needs(&manifest), manifest.python.as_deref()), ("geo@~1.2", Some(">=3.9")));
    assert_eq!(json!([manifest.packages, manifest.env_keys]), json!([["httpx", "rich>=13", "six==1"], ["KEY"]]));
    assert_eq!((manifest.title, manifest.parameters, manifest.returns), (None, Some(schema), None));

    assert_eq!(read(&[("skill.toml", "name = 'retry'\nkind = 'library'\n")]).kind, Kind::Library);
    let properties = manifest_schema().to_value()["properties"].take();
    assert!(nested.as_object().unwrap().keys().all(|key| key == "colour" || properties.get(key).is_some()));
    assert!(properties.as_object().unwrap().keys().all(|key| crate::skill::keys::KNOWN[0].1.contains(&key.as_str())));
}

#[test]
fn skill_md_wins_and_the_other_manifest_fills_its_gaps() {
    let other = r#"{"name": "loser", "description": "Loses.", "version": "2.0.0", "dependencies": ["geo@2"]}"#;
    for file in ["skill.json", "manifest.json"] {
        let manifest = read(&[("SKILL.md", &md("winner")), (file, other), ("requirements.txt", "rich")]);
        assert_eq!((&*needs(&manifest), manifest.kind, manifest.packages.len()), ("geo@2", Kind::Instructions, 0));
        let shown = json!([manifest.name, manifest.description, manifest.version]);
        assert_eq!(shown, json!(["winner", "Does a job.", "2.0.0"]));
    }
}

#[test]
fn another_tools_manifest_json_is_only_a_file() {
    let extension = r#"{"manifest_version": 3, "version": "9.0", "permissions": ["tabs"]}"#;
    for foreign in [
        extension,
        r#"{"kind": "Deployment"}"#,
        r#"{"parameters": {"size": 1}}"#,
        r#"[{"skill_id": "a"}]"#,
        "{{ template }}",
    ] {
        let scratch = Scratch::of(&[("manifest.json", foreign)]);
        assert_eq!(Manifest::read(&scratch.path(""), &Silent), Ok(None), "{foreign}");
    }
    for foreign in [extension, "[1]", r#"{"dependencies": 3}"#] {
        assert_eq!(read(&[("SKILL.md", &md("a")), ("manifest.json", foreign)]).data_file, None, "{foreign}");
    }
}

#[test]
fn a_fault_names_its_file_and_line() {
    let long = |length| format!("---\nname: a\ndescription: {}\n---\n", "x".repeat(length));
    for (file, text, expected) in [
        ("manifest.json", "{\n\"skill_id\": \"a\",\n}", "manifest.json:3: invalid JSON"),
        ("manifest.json", "{\"kind\": \"libary\"}", "manifest.json:1: `kind`: unknown variant `libary`"),
        (
            "skill.json",
            "{\n\"meta\": {\n\"latency_sla_ms\": \"x\"}}",
            "skill.json:3: `meta.latency_sla_ms`: invalid type",
        ),
        (
            "skill.json",
            "{\n\"dependencies\": [\"a@two\"]}",
            "skill.json:2: `dependencies`: `two` is not a version range",
        ),
        ("skill.json", r#"{"dependencies": ["a@1"], "depends_on": ["A@2"]}"#, "at both `1` and `2`"),
        ("skill.json", r#"{"name": "a", "dependencies": ["a"]}"#, "`a` depends on itself"),
        ("skill.json", r#"{"dependencies": {"packages": ["--index-url=x"]}}"#, "not a Python requirement"),
        ("skill.json", r#"{"entry": "../other/skill.py:run"}"#, "leads outside the skill"),
        ("skill.json", r#"{"parameters": {"type": "string"}}"#, "must be `object`"),
        ("skill.toml", "name = 'a'\nkind = 'instructions'", "skill.toml:2: an `instructions` skill needs"),
        ("manifest.json", &(r#"{"skill_id": "a"}"#.to_owned() + &" ".repeat(1 << 20)), "larger than 1 MiB"),
        ("skill.toml", "name = 'a'\nlevel =", "skill.toml:2: "),
        ("SKILL.md", "---\nname: a\n\nBody.", "SKILL.md:1: the front matter that opens here never closes"),
        ("SKILL.md", "---\n<<<<<<< a\nname: a\n=======\nname: b\n>>>>>>> b\n---\n", "SKILL.md:2: this file has an"),
        ("SKILL.md", &long(8193), "SKILL.md:3: the description has 8193 characters"),
        ("SKILL.md", &long(70_000), "larger than 64 KiB"),
        ("SKILL.md", &"x".repeat((1 << 20) + 1), "larger than 1 MiB"),
    ] {
        assert_says(&Scratch::of(&[(file, text)]).faults(), expected);
    }
    assert_says(&Scratch::of(&[("SKILL.md", &long(1025))]).warnings(), "past 1024");
    assert_says(&Scratch::of(&[("skill.json", r#"{"dependencies": {"geo": "1"}}"#)]).warnings(), "is not read");
}
