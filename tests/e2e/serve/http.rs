use serde_json::json;

use super::clients::{Http, NEW, eventually};
use super::{Waiting, echo, world_with};
use crate::support::{Skill, World, is_thorough};

const TARGETS: [&str; 3] = ["POST /call/echo", "GET /tools", "POST /mcp"];

#[test]
fn a_call_gets_its_envelope_and_a_fitting_status() {
    let own = "import skillpkg\ndef run():\n    raise skillpkg.SkillError('NO_STOCK', 'none left')\n";
    let world = world_with([
        echo("echo@1.0.0"),
        echo("second@1.0.0").key("depends_on", json!(["echo"])),
        echo("risky@1.0.0").key("level", json!("high")),
        Skill::function("crash@1.0.0", "def run():\n    1 / 0\n"),
        Skill::function("own@1.0.0", own),
    ]);
    let server = Http::start(&world, &[]);
    let text = r#"{"text": "hi"}"#;
    for (name, body, status, code) in [
        ("second", text, 409, Some("PREREQUISITE_MISSING")),
        ("echo", "\u{feff}{\"text\": \"hi\"}\r\n", 200, None),
        ("second", text, 200, None),
        ("echo", "{", 400, Some("INVALID_PARAMS")),
        ("echo", "[]", 400, Some("INVALID_PARAMS")),
        ("absent", text, 404, Some("SKILL_NOT_FOUND")),
        ("risky", text, 403, Some("PERMISSION_DENIED")),
        ("crash", "", 500, Some("INTERNAL")),
        ("own", "", 422, Some("NO_STOCK")),
    ] {
        let reply = server.send(&format!("POST /call/{name}"), &["Skillpkg-Trace: order-7"], body);
        assert_eq!((reply.status, reply.body["error"]["code"].as_str()), (status, code), "{}", reply.body);
        assert!(reply.head.contains("skillpkg-trace: order-7"));
    }
}

#[test]
fn tools_health_and_mcp_share_one_address() {
    let world = world_with([echo("echo@1.0.0")]);
    let server = Http::start(&world, &[]);
    assert_eq!(server.send("GET /tools?format=anthropic", &[], "").body[0]["name"], "echo");
    assert_eq!(server.send("GET /tools", &[], "").body[0]["function"]["name"], "echo");
    assert_eq!(server.send("GET /tools?format=x", &[], "").status, 400);
    assert_eq!(server.send("GET /healthz", &[], "").body["skills"], 1);

    let meta =
        json!({ "io.modelcontextprotocol/protocolVersion": NEW, "io.modelcontextprotocol/clientCapabilities": {} });
    let params = json!({ "name": "echo", "arguments": { "text": "hi" }, "_meta": meta });
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let headers = [
        "Content-Type: application/json",
        "Accept: application/json, text/event-stream",
        "MCP-Protocol-Version: 2026-07-28",
        "Mcp-Method: tools/call",
        "Mcp-Name: echo",
        "Skillpkg-Trace: order-7",
    ];
    let reply = server.send("POST /mcp", &headers, &request.to_string());
    assert_eq!(reply.body["result"]["structuredContent"]["meta"]["trace_id"], "order-7", "{}", reply.body);
}

#[test]
fn foreign_hosts_and_origins_and_huge_bodies_are_refused() {
    let world = world_with([echo("echo@1.0.0")]);
    let server = Http::start(&world, &["--allow-host", "skills.test"]);
    for target in TARGETS {
        for headers in [
            &["Host: other.test", "Origin: http://other.test"][..],
            &["Host: localhost.other.test"],
            &["Origin: http://other.test"],
            &["Origin: http://127.0.0.1:1"],
            &["Origin: null"],
        ] {
            assert_eq!(server.send(target, headers, "").status, 403, "{target} {headers:?}");
        }
        assert_eq!(server.send(target, &["Content-Length: 16777217"], "").status, 413);
    }
    for header in
        ["Host: localhost:80", "Host: [::1]", "Host: Skills.test", &format!("Origin: http://{}", server.address())]
    {
        assert_eq!(server.send("GET /tools", &[header], "").status, 200, "{header}");
    }
}

#[test]
fn a_token_is_required_off_loopback_and_honoured_on_it() {
    let world = world_with([echo("echo@1.0.0")]);
    world.run(["serve", "--http", "0.0.0.0:0"]).failed().says("SKILLPKG_SERVE_TOKEN");

    let server = Http::start(&world.variable("SKILLPKG_SERVE_TOKEN", "sesame\n"), &[]);
    for target in TARGETS {
        for header in
            ["Accept: */*", "Authorization: Bearer sesam", "Authorization: Bearer", "Authorization: Basic sesame"]
        {
            assert_eq!(server.send(target, &[header], "").status, 401, "{target} {header}");
        }
    }
    assert_eq!(server.send("POST /call/echo", &["Authorization: bearer sesame"], r#"{"text": ""}"#).status, 200);
    assert_eq!(server.send("GET /healthz", &[], "").body, json!({ "status": "ok" }));
}

/// It takes as long as the server's patience, so it runs only in the thorough setting.
#[test]
fn a_request_whose_head_never_ends_is_dropped() {
    use std::io::{Read, Write};
    if is_thorough() {
        let server = Http::start(&world_with([echo("echo@1.0.0")]), &[]);
        let mut stream = std::net::TcpStream::connect(server.address()).unwrap();
        stream.set_read_timeout(Some(std::time::Duration::from_secs(200))).unwrap();
        stream.write_all(b"GET /tools HTTP/1.1\r\n").unwrap();
        assert_eq!(stream.read(&mut [0]).unwrap(), 0);
    }
}

#[test]
fn a_signal_lets_calls_finish() {
    let waiting = Waiting::new();
    let server = Http::start(&waiting.world, &[]);
    std::thread::scope(|scope| {
        let call = scope.spawn(|| server.call("wait", json!({ "n": 7 })));
        eventually(|| waiting.started() == 1);
        server.terminate();
        eventually(|| std::net::TcpStream::connect(server.address()).is_err());
        waiting.release();
        assert_eq!(call.join().unwrap().body["data"], 7);
    });
}

#[test]
fn a_call_log_in_a_live_folder_is_no_edit() {
    let world = World::new();
    let code = "calls = []\ndef run(**_):\n    calls.append(1)\n    return len(calls)\n";
    Skill::function("counter@1.0.0", code).write_to(&world.project.join("counter"));
    world.run(["install", "./counter"]).ok();
    let server = Http::start(&world, &["--call-log", "counter/calls.json"]);
    for calls in 1..=3 {
        assert_eq!(server.send("POST /call/counter", &[], "{}").body["data"], calls);
        eventually(|| world.read("counter/calls.json").lines().count() == calls);
    }
}
