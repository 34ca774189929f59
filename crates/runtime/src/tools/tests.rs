use skillpkg_format::Recorder;

use super::*;

fn tool(name: &str, parameters: Value) -> Tool {
    let skill: Name = name.parse().unwrap();
    let input_schema = loosen::object_root(Some(&parameters)).unwrap();
    Tool {
        name: tool_name(&skill),
        skill,
        title: None,
        description: "Does it.".into(),
        input_schema,
        output_schema: None,
    }
}

#[test]
fn a_root_of_references_and_alternatives_becomes_one_object_that_accepts_the_same_calls() {
    let parameters = json!({
        "$defs": { "base": { "properties": { "id": { "type": "string" }, "any": true }, "required": ["id"] } },
        "allOf": [{ "$ref": "#/$defs/base" }],
        "oneOf": [
            { "properties": { "by": { "const": "day" }, "day": { "type": "integer" } }, "required": ["day"] },
            { "properties": { "by": { "const": "all" } }, "required": ["by"] },
        ],
    });
    let schema = tool("report", parameters.clone()).input_schema;
    assert_eq!(schema.as_object().unwrap().keys().collect::<Vec<_>>(), ["$defs", "type", "properties", "required"]);
    assert_eq!((&schema["required"], &schema["properties"]["any"]), (&json!(["id"]), &json!({})));
    for call in [json!({ "id": "a", "by": "day", "day": 3 }), json!({ "id": "a", "by": "all" })] {
        assert!(jsonschema::is_valid(&parameters, &call) && jsonschema::is_valid(&schema, &call));
    }
}

#[test]
fn gemini_gets_no_reference_and_one_type_for_each_value() {
    let parameters = json!({
        "$defs": { "id": { "type": "string", "format": "uuid" } },
        "properties": {
            "id": { "$ref": "#/$defs/id", "description": "Which." },
            "note": { "type": ["string", "null"], "examples": ["x"] },
            "size": { "enum": [1, 2] },
            "unit": { "enum": ["", "kg"] },
            "when": { "type": ["string", "integer"], "description": "When." },
            "tags": { "type": "array" },
            "type": { "anyOf": [{ "const": "a" }, { "type": "null" }] },
        },
        "required": ["id"],
        "additionalProperties": false,
    });
    let rendered = render(&[tool("find", parameters), tool("now", json!({}))], Format::Gemini, &Recorder::default());
    let expected = json!({
        "type": "object",
        "required": ["id"],
        "properties": {
            "id": { "type": "string", "description": "Which." },
            "note": { "type": "string", "nullable": true },
            "size": { "type": "number", "description": "One of [1,2]." },
            "unit": { "type": "string", "description": "One of [\"\",\"kg\"]." },
            "when": { "anyOf": [{ "type": "string", "description": "When." }, { "type": "integer", "description": "When." }] },
            "tags": { "type": "array", "items": { "type": "string" } },
            "type": { "type": "string", "enum": ["a"], "nullable": true },
        },
    });
    assert_eq!(rendered[0]["functionDeclarations"][0]["parameters"], expected);
    assert_eq!(rendered[0]["functionDeclarations"][1], json!({ "name": "now", "description": "Does it." }));
}

#[test]
fn a_tool_that_a_vendor_would_refuse_is_left_out_of_that_list_alone() {
    let tools = [
        tool("3d", json!({})),
        tool(&"9".repeat(64), json!({})),
        tool("tree", json!({ "properties": { "child": { "$ref": "#" } } })),
        tool("chinese", json!({ "properties": { "金额": {} } })),
        tool("dashed", json!({ "properties": { "dry-run": {} } })),
    ];
    for (format, kept) in
        [(Format::Mcp, 5), (Format::Openai, 4), (Format::Qwen, 4), (Format::Anthropic, 3), (Format::Gemini, 1)]
    {
        let recorder = Recorder::default();
        let rendered = render(&tools, format, &recorder);
        let list = rendered[0].get("functionDeclarations").unwrap_or(&rendered).as_array().unwrap();
        assert_eq!((list.len(), recorder.into_warnings().len()), (kept, tools.len() - kept), "{format:?}");
        assert_eq!(list[0].get("function").unwrap_or(&list[0])["name"], "_3d");
    }
    assert_eq!(skill_name("_3d"), "3d");
}

#[test]
fn gemini_gets_a_free_form_object_as_json_schema() {
    let parameters =
        json!({ "type": "object", "properties": { "rows": { "type": "array", "items": { "type": "object" } } } });
    let rendered = render(&[tool("load", parameters.clone())], Format::Gemini, &Recorder::default());
    let expected = json!({ "name": "load", "description": "Does it.", "parametersJsonSchema": parameters });
    assert_eq!(rendered[0]["functionDeclarations"][0], expected);
}

#[test]
fn no_header_annotation_or_dangling_reference_reaches_a_client() {
    let parameters = json!({ "$defs": { "a b": {} }, "oneOf": [
        { "properties": { "region": { "type": "string", "x-mcp-header": "Region" }, "x-mcp-header": { "$ref": "#/$defs/a%20b" } } },
        { "properties": { "other": { "$ref": "#/oneOf/0/properties/region" } } },
    ] });
    let expected = json!({ "region": { "type": "string" }, "x-mcp-header": { "$ref": "#/$defs/a%20b" }, "other": {} });
    assert_eq!(tool("find", parameters).input_schema["properties"], expected);
}

#[test]
fn a_long_description_is_cut_for_openai_alone_and_an_empty_list_is_warned_of() {
    let long = [Tool { description: "é".repeat(1025), ..tool("find", json!({})) }];
    for (format, length, warnings) in [(Format::Openai, 1024, 2), (Format::Qwen, 1025, 1)] {
        let recorder = Recorder::default();
        assert_eq!(render(&long, format, &recorder)[0]["function"]["description"], "é".repeat(length));
        assert_eq!(render(&[], format, &recorder), json!([]));
        assert_eq!(recorder.into_warnings().len(), warnings);
    }
}
