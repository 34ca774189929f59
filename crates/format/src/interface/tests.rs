use serde_json::{Value, json};

use super::*;
use crate::Silent;

fn skill(mut keys: Value) -> (Manifest, Interface) {
    (keys["skill_id"], keys["description"]) = (json!("skill"), json!("Does it."));
    let folder = tempfile::tempdir().unwrap();
    fs_err::write(folder.path().join("skill.json"), keys.to_string()).unwrap();
    let manifest = Manifest::read(folder.path(), &Silent).unwrap().unwrap();
    let interface = manifest.interface(folder.path(), folder.path()).unwrap();
    (manifest, interface)
}

fn told(aspect: Aspect, old: &Value, new: &Value) -> Vec<String> {
    let changes = schemas::compare(aspect, old, new, &Renaming::new());
    changes.iter().map(|it| format!("{:?}: {}", it.verdict, it.what)).collect()
}

#[test]
fn parameters_may_widen_and_results_may_narrow() {
    // Old, new, and the worst verdict as a parameter and as a result field.
    let cases = r#"
        {"type":"integer"} | {"type":"number"} | Addition Breaking
        {"type":["string","null"]} | {"type":"string"} | Breaking Addition
        {"type":"string"} | {"type":"array"} | Breaking Breaking
        {"type":"string"} | {"anyOf":[{"type":"string"},{"type":"null"}]} | Addition Breaking
        {"type":"string","title":"a"} | {"type":["string"],"description":"b","examples":["c"],"minLength":0} | - -
        {"enum":["a","b"]} | {"const":"a"} | Breaking Addition
        {"enum":["a","b"]} | {"oneOf":[{"const":"b"},{"const":"a"}]} | - -
        {"enum":[1,2]} | {"type":"integer","minimum":1,"maximum":2} | - -
        {"enum":[1.0]} | {"const":1} | - -
        {"enum":["ab"]} | {"type":"string","maxLength":2} | Addition Breaking
        {"type":"integer","exclusiveMinimum":0} | {"type":"integer","minimum":1} | - -
        {"minimum":0} | {"exclusiveMinimum":0} | Breaking Addition
        {"maximum":1,"exclusiveMaximum":true} | {"exclusiveMaximum":1} | - -
        {"maxItems":2} | {"maxItems":3} | Addition Breaking
        {"items":{"maxLength":3}} | {"items":{"allOf":[{"maxLength":3},{"maxLength":2}]}} | Breaking Addition
        {"properties":{"a":{}}} | {} | Breaking Breaking
        {} | {"properties":{"a":{"type":"string"}}} | Addition Addition
        {"properties":{"a":{}}} | {"properties":{"a":{}},"required":["a"]} | Breaking Addition
        {"properties":{"a":{}},"required":["a"]} | {"properties":{"a":{}}} | Addition Breaking
        {} | {"additionalProperties":false} | Breaking Addition
        {"additionalProperties":false} | {} | Addition Addition
        {"additionalProperties":{"type":"string"}} | {"additionalProperties":{"type":"null"}} | Breaking Breaking
        {"default":1} | {"default":2} | Warning Warning
        {"pattern":"a"} | {"pattern":"b"} | Warning Warning
        {"format":"date"} | {} | Addition Warning
        {"anyOf":[{"minLength":2},{"maxLength":0}]} | {"anyOf":[{"minLength":3},{"maxLength":0}]} | Warning Warning
        {"not":{"type":"null","title":"a"}} | {"not":{"type":"null"}} | - -"#;
    for case in cases.trim().lines() {
        let parts: Vec<_> = case.split(" | ").collect();
        let [old, new] = [0, 1].map(|it| json!({ "properties": { "p": parts[it].parse::<Value>().unwrap() } }));
        let worst = [Aspect::Parameters, Aspect::Returns].map(|aspect| {
            let worst = schemas::compare(aspect, &old, &new, &Renaming::new()).iter().map(|it| it.verdict).max();
            worst.map_or("-".into(), |verdict| format!("{verdict:?}"))
        });
        assert_eq!(worst.join(" "), parts[2], "{case}");
    }
}

#[test]
fn a_change_behind_a_recursive_reference_is_told_once() {
    let tree = |longest: u32| {
        let children = json!({ "items": { "$ref": "#/$defs/node" } });
        let node = json!({ "properties": { "label": { "maxLength": longest }, "children": children } });
        json!({ "properties": { "root": { "$ref": "#/$defs/node" } }, "$defs": { "node": node } })
    };
    let expected = "Breaking: parameter `root.label` changes its `maxLength` from 9 to 5";
    assert_eq!(told(Aspect::Parameters, &tree(9), &tree(5)), [expected]);
    let hidden = |name| json!({ "not": { "$ref": "#/$defs/it" }, "$defs": { "it": { "required": [name] } } });
    assert_eq!(told(Aspect::Returns, &hidden("a"), &hidden("b")), ["Warning: the result changes its `not`"]);
}

#[test]
fn a_schema_that_explodes_ends_in_a_warning() {
    let bomb = |title| json!({ "title": title, "anyOf": vec![json!({ "$ref": "#" }); 8] });
    assert_eq!(told(Aspect::Returns, &bomb("a"), &bomb("b")), ["Warning: the result is too large to compare in full"]);
}

#[test]
fn new_needs_break_a_release_but_grants_are_no_misfit() {
    let parameters = json!({ "type": "object" });
    let old = skill(json!({ "parameters": parameters, "returns": { "type": "string" } }));
    let new = skill(json!({
        "parameters": parameters, "level": "high", "permissions": ["network"], "depends_on": ["login"],
        "dependencies": { "env_keys": ["KEY"] },
    }));
    let library = skill(json!({ "kind": "library" }));
    let ([old, new, library], map) = ([&old, &new, &library].map(|it| (&it.0, &it.1)), Renaming::new());
    let changes = compare(old, new, &map);
    assert!(changes.iter().all(|it| it.verdict == Verdict::Breaking));
    let places: Vec<_> = changes.iter().map(|it| &it.place).collect();
    assert_eq!(places, ["", "level", "permissions", "env_keys", "depends_on"]);
    let faults: Vec<_> = misfits(old, new, &map).unwrap().iter().map(|it| it.message.clone()).collect();
    assert_eq!(faults, ["the result is no longer declared", "`login` must now be called first"]);
    assert!(compare(new, old, &map).iter().all(|it| it.verdict == Verdict::Addition));
    let what = "the kind changes from `function` to `library`";
    let expected = json!([{ "aspect": "kind", "place": "kind", "what": what, "verdict": "breaking" }]);
    assert_eq!(json!(compare(old, library, &map)), expected);
}

#[test]
fn a_map_may_swap_names_and_renames_only_the_top_level() {
    let taking = |a, b| {
        let properties = json!({ "a": { "type": a }, "b": { "type": b }, "inner": { "$ref": "#" } });
        json!({ "properties": properties })
    };
    let map = Renaming::from([("a".into(), "b".into()), ("b".into(), "a".into())]);
    let changes = schemas::compare(Aspect::Parameters, &taking("string", "null"), &taking("null", "string"), &map);
    assert_eq!(changes.iter().map(|it| &it.place).collect::<Vec<_>>(), ["inner.a", "inner.b"]);
}
