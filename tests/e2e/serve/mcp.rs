use serde_json::{Value, json};
use skillpkg_format::Digest;

use super::clients::{Mcp, NEW, OLD};
use super::{echo, world_with};
use crate::support::{Skill, World, write};

#[test]
fn both_revisions_list_and_call() {
    let world = world_with([echo("echo@1.0.0"), echo("3d@1.0.0"), Skill::new("guide@1.0.0")]);
    assert_eq!(world.run(["tools", "--only", "_3d"]).ok().json(), world.run(["tools", "--only", "3d"]).ok().json());
    for revision in [OLD, NEW] {
        let mut client = Mcp::start(&world, revision, &[]);
        assert_eq!(client.names("tools"), ["_3d", "echo"]);
        assert_eq!(client.call("_3d", json!({ "text": "合同" }))["data"], json!({ "text": "合同" }));
        assert_eq!(client.call("echo", json!({ "text": 1 }))["error"]["code"], "INVALID_PARAMS");
        let unknown = client.ask("tools/call", json!({ "name": "ecko" }));
        assert_eq!(unknown["error"]["code"], -32602);
        assert!(unknown["error"]["message"].as_str().unwrap().contains("did you mean `echo`?"));
    }
}

#[test]
fn the_list_of_tools_is_what_the_tools_command_prints_and_every_list_has_cache_hints() {
    let world = world_with([echo("echo@1.0.0").key("name", json!("The echo")), Skill::new("guide@1.0.0")]);
    let mut client = Mcp::start(&world, NEW, &[]);
    let tools = client.ask("tools/list", json!({}))["result"]["tools"].take();
    assert_eq!(tools, world.run(["tools", "--format", "mcp"]).ok().json());
    assert_eq!((&tools[0]["title"], &tools[0]["outputSchema"]["type"]), (&json!("The echo"), &json!("object")));
    for method in [
        "server/discover",
        "tools/list",
        "prompts/list",
        "resources/list",
        "resources/templates/list",
        "resources/read",
        "skills/list",
    ] {
        let params = if method.ends_with("read") { json!({ "uri": "skill://guide/SKILL.md" }) } else { json!({}) };
        let result = client.ask(method, params)["result"].take();
        let hints = [&result["resultType"], &result["ttlMs"], &result["cacheScope"]];
        assert_eq!(hints, [&json!("complete"), &json!(0), &json!("private")], "{method}");
    }
}

#[test]
fn returns_may_require_the_summary_that_is_lifted_out() {
    let returns = json!({ "type": "object", "required": ["total", "result_summary"] });
    let world = world_with([Skill::function("sum@1.0.0", crate::calls::ECHO).key("returns", returns)]);
    let mut client = Mcp::start(&world, NEW, &[]);
    assert_eq!(client.call("sum", json!({ "total": 1, "result_summary": "One." }))["data"], json!({ "total": 1 }));
    assert_eq!(client.call("sum", json!({ "result_summary": "None." }))["error"]["code"], "INVALID_RESULT");
    let promised = client.ask("tools/list", json!({}))["result"]["tools"][0]["outputSchema"].take();
    assert_eq!(promised["then"]["properties"]["data"]["required"], json!(["total"]));
}

#[test]
fn a_request_opens_no_file_that_it_names() {
    let world = world_with([Skill::function("cat@1.0.0", "def run(path):\n    return open(path).read()\n")]);
    world.write("private.txt", "private");
    let arguments = json!({ "path": world.project.join("private.txt") });
    assert_eq!(world.call("cat", arguments.clone(), &[])["data"], "private");
    assert_eq!(Mcp::start(&world, NEW, &[]).call("cat", arguments)["error"]["code"], "PERMISSION_DENIED");
}

#[test]
fn the_trace_id_comes_from_meta() {
    let world = world_with([echo("echo@1.0.0")]);
    let mut client = Mcp::start(&world, NEW, &[]);
    let id = "0123456789abcdef0123456789abcdef";
    let parent = format!("00-{id}-0123456789abcdef-01");
    for meta in
        [json!({ "skillpkg/trace": id, "trace_id": "x" }), json!({ "trace_id": id }), json!({ "traceparent": parent })]
    {
        let answer = client.ask("tools/call", json!({ "name": "echo", "arguments": { "text": "" }, "_meta": meta }));
        assert_eq!(answer["result"]["structuredContent"]["meta"]["trace_id"], id, "{answer}");
    }
}

#[test]
fn a_bad_or_endless_line_does_not_end_the_session() {
    let world = world_with([echo("echo@1.0.0")]);
    let mut client = Mcp::start(&world, OLD, &[]);
    client.write("not json");
    let huge = client.ask("tools/call", json!({ "name": "echo", "arguments": { "text": "x".repeat(16 << 20) } }));
    assert!(huge["error"]["code"].is_i64());
    assert_eq!(client.call("echo", json!({ "text": "" }))["status"], "success");
}

#[test]
fn clients_are_told_of_an_install() {
    let world = world_with([echo("echo@1.0.0")]);
    let mut clients = [OLD, NEW].map(|revision| Mcp::start(&world, revision, &[]));
    clients[1].send("subscriptions/listen", json!({ "notifications": { "toolsListChanged": true } }));
    clients[1].wait_for("method", "notifications/subscriptions/acknowledged");
    world.install([echo("later@1.0.0")]);
    for mut client in clients {
        client.wait_for("method", "notifications/tools/list_changed");
        assert_eq!(client.names("tools"), ["echo", "later"]);
    }
}

fn guide() -> Skill {
    Skill::new("guide@1.0.0").file("notes/a b#.md", "\u{feff}Notes\r\n").file("logo.bin", [0xff, 0])
}

fn read(client: &mut Mcp, uri: &str) -> Value {
    client.ask("resources/read", json!({ "uri": uri }))
}

#[test]
fn the_skills_extension_lists_every_file_with_its_digest() {
    let world = world_with([guide(), Skill::new("odd_name@1.0.0")]);
    let mut client = Mcp::start(&world, NEW, &[]);
    let capabilities = &client.ask("server/discover", json!({}))["result"]["capabilities"];
    assert!(capabilities["extensions"]["io.modelcontextprotocol/skills"].is_object());

    let entry = client.ask("skills/get", json!({ "uri": "skill://guide/SKILL.md" }))["result"]["skill"].take();
    assert_eq!(client.ask("skills/list", json!({}))["result"]["skills"], json!([entry]));
    assert_eq!(entry["frontmatter"], json!({ "name": "guide", "description": "Does what guide does." }));
    assert_eq!(entry["resources"].as_array().unwrap().len(), 4);
    for file in entry["resources"].as_array().unwrap() {
        let contents = &read(&mut client, file["uri"].as_str().unwrap())["result"]["contents"][0];
        let bytes: &[u8] =
            if contents["blob"] == "/wA=" { &[0xff, 0] } else { contents["text"].as_str().unwrap().as_bytes() };
        assert_eq!((&file["digest"], &file["size"]), (&json!(Digest::of(bytes).to_string()), &json!(bytes.len())));
    }
    assert_eq!(client.ask("skills/get", json!({ "uri": "skill://guide/notes/SKILL.md" }))["error"]["code"], -32602);

    let mut older = Mcp::start(&world, OLD, &[]);
    assert_eq!(older.names("resources"), ["guide", "odd_name"]);
    assert_eq!(older.names("prompts"), ["guide", "odd_name"]);
    assert!(older.ask("prompts/get", json!({ "name": "odd_name" })).to_string().contains("Steps of 1.0.0"));
}

#[test]
fn only_recorded_files_are_read() {
    let world = world_with([guide(), echo("echo@1.0.0")]);
    world.write("private.txt", "private");
    world.write(".skillpkg/dev/guide/added.txt", "private");
    let swapped = world.project.join(".skillpkg/dev/guide/logo.bin");
    fs_err::remove_file(&swapped).unwrap();
    std::os::unix::fs::symlink(world.project.join("private.txt"), swapped).unwrap();

    let mut client = Mcp::start(&world, NEW, &[]);
    let absolute = format!("guide/{}/private.txt", world.project.display());
    for path in
        ["guide/added.txt", "guide/../../../private.txt", "guide/%2e%2e/echo/skill.py", "echo/skill.py", &absolute]
    {
        assert_eq!(read(&mut client, &format!("skill://{path}"))["error"]["code"], -32602, "{path}");
    }
    let refusal = read(&mut client, "skill://guide/logo.bin");
    assert!(refusal["error"]["message"].as_str().unwrap().contains("not as it was installed"), "{refusal}");
}

#[test]
fn a_live_folder_serves_what_would_be_packed() {
    let world = World::new();
    let folder = world.project.join("guide");
    guide().file(".gitignore", "local.txt\n").file("local.txt", "private").write_to(&folder);
    world.run(["install", "./guide"]).ok();
    let mut client = Mcp::start(&world, NEW, &[]);
    write(&folder.join("new.md"), "New");
    assert_eq!(read(&mut client, "skill://guide/new.md")["result"]["contents"][0]["text"], "New");
    assert_eq!(read(&mut client, "skill://guide/local.txt")["error"]["code"], -32602);
}

#[test]
fn discover_finds_five_definitions_and_uses_both_kinds() {
    let many = (0..7).map(|n| echo(&format!("echo{n}@1.0.0")).key("description", json!("Repeats a text.")));
    let world = world_with(many.chain([guide()]));
    let mut client = Mcp::start(&world, NEW, &["--discover"]);
    assert_eq!(client.names("tools"), ["find_skills", "call_skill"]);

    let found = client.call("find_skills", json!({ "query": "repeat" }))["data"]["skills"].take();
    assert_eq!(found.as_array().unwrap().len(), 5);
    assert_eq!(found[0]["input_schema"]["required"], json!(["text"]));
    let call = json!({ "name": found[0]["name"], "arguments": { "text": "hi" } });
    assert_eq!(client.call("call_skill", call)["data"]["text"], "hi");
    let flattened = json!({ "name": "echo0", "text": "hi" });
    assert_eq!(client.call("call_skill", flattened)["error"]["code"], "INVALID_PARAMS");

    // The word is only in the body.
    let found = client.call("find_skills", json!({ "query": "steps" }))["data"]["skills"][0].take();
    assert_eq!((&found["name"], &found["kind"]), (&json!("guide"), &json!("instructions")));
    assert!(client.call("call_skill", json!({ "name": "guide" }))["data"]["text"].to_string().contains("Steps of"));
    let notes = client.call("call_skill", json!({ "name": "guide", "arguments": { "path": "notes/a b#.md" } }));
    assert!(notes["data"]["text"].as_str().unwrap().starts_with("Notes"));
}
