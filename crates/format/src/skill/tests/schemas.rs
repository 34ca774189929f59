use serde_json::{Value, json};

use super::{Scratch, assert_says, paths};
use crate::skill::Manifest;
use crate::{Silent, tarball};

fn with_parameters(parameters: Value) -> Scratch {
    let node = json!({ "$id": "x", "$defs": {
        "node": { "properties": { "next": { "$ref": "#/$defs/node" }, "id": { "$ref": "more/the%20id.json#key" } } },
        "unused": { "$ref": "missing.json" },
    }});
    Scratch::of(&[
        ("group/s/skill.json", &json!({ "parameters": parameters }).to_string()),
        (
            "group/s/in.json",
            r#"{"type": "object", "properties": {"default": {"$ref": "../../lib/a.json#/$defs/node"}}}"#,
        ),
        ("lib/a.json", &node.to_string()),
        ("lib/more/the id.json", r#"{"$defs": {"k": {"$anchor": "key", "type": "string"}}}"#),
        ("lib/other.json", "{"),
        ("../private.json", "{}"),
    ])
}

#[test]
fn references_resolve_alike_in_a_tree_a_tarball_and_an_installed_folder() {
    let scratch = with_parameters(json!({ "$ref": "in.json" }));
    let skill = scratch.skill();
    assert_eq!(paths(&skill), ".shared-schemas/2/lib/a.json .shared-schemas/2/lib/more/the id.json in.json skill.json");
    let interface = skill.interface().unwrap();
    let schema = interface.parameters.as_ref().unwrap();
    assert_eq!(
        (&schema["type"], &schema["properties"]),
        (&json!("object"), &json!({ "default": { "$ref": "#/$defs/node" } }))
    );
    let node = json!({ "properties": { "next": { "$ref": "#/$defs/node" }, "id": { "$ref": "#/$defs/key" } } });
    assert_eq!((&schema["$defs"]["node"], &schema["$defs"]["key"]), (&node, &json!({ "type": "string" })));
    assert_eq!(skill.manifest.interface(&skill.folder, &scratch.path("")).unwrap(), interface);

    let (mut bytes, installed) = (Vec::new(), scratch.path("../installed"));
    let packed = tarball::pack(&skill, &mut bytes).unwrap();
    assert_eq!(tarball::describe(&bytes[..]).unwrap().1, interface);
    tarball::unpack(&bytes[..], &installed).unwrap();
    let manifest = Manifest::read(&installed, &Silent).unwrap().unwrap();
    assert_eq!(manifest.interface(&installed, &installed).unwrap(), interface);
    assert_eq!(scratch.discover("../installed").0.skills[0].contents().unwrap().hash(), packed.contents.hash());
    assert_says(&skill.manifest.interface(&skill.folder, &skill.folder).unwrap_err().message, "outside");
}

#[test]
fn what_names_no_file_stays_as_written() {
    let parameters = json!({
        "properties": { "a": { "$ref": "#/$defs/a" }, "b": { "$ref": "urn:x:b", "default": { "$ref": "data.json" } } },
        "$defs": { "a": true },
    });
    assert_eq!(with_parameters(parameters.clone()).skill().interface().unwrap().parameters, Some(parameters));
}

#[test]
fn a_reference_that_leads_nowhere_or_too_far_is_refused() {
    for (reference, expected) in [
        ("gone.json", "group/s/skill.json: `$ref` `gone.json`: `gone.json` is missing"),
        ("in.json#/nothing", "has no `#/nothing`"),
        ("../../lib/other.json", "../../lib/other.json:1: invalid JSON"),
        ("../../../private.json", "outside the published tree"),
        ("/lib/a.json", "relative path"),
        ("../../.env", "must end in `.json`"),
    ] {
        assert_says(&with_parameters(json!({ "$ref": reference })).faults(), expected);
    }
}
