//! Counts of calls on their way to a server, and those who read them.

use std::io::Read;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Server, Skill, World, files_in};

const ORDERS: &str = "def run(fail=False, **rest):\n    assert not fail\n    return rest\n";

/// An admin whose project, `shop`, has `orders` from a public server.
fn served() -> (World, Server) {
    let world = World::with_registry();
    let server = Server::start(&world, &world.registry());
    let world = world.variable("SKILL_REPO_URL", &server.url).project("shop");
    world.install([Skill::function("orders@1.0.0", ORDERS)]);
    (world, server)
}

/// The same project in a folder of another name.
fn second_machine(world: &World) -> World {
    let other = world.project("elsewhere");
    other.write("skillpkg.toml", format!("name = \"shop\"\n{}", world.read("skillpkg.toml")));
    other.run(["install"]).ok();
    other
}

fn call(world: &World, times: usize) {
    for _ in 0..times {
        world.call("orders", json!({ "card": "secret-argument" }), &["--trace", "secret-trace"]);
    }
}

/// `project env version calls` of each caller of `orders`.
fn callers(world: &World) -> Vec<String> {
    let info = world.run(["info", "orders", "--json"]).ok().json();
    let line = |it: &Value| format!("{} {} {} {}", it["project"], it["env"], it["version"], it["calls"]);
    info["projects"].as_array().unwrap().iter().map(|it| line(it).replace('"', "")).collect()
}

fn post(url: &str, token: &str, body: &Value) -> u16 {
    let request = ureq::post(url).config().http_status_as_error(false).build();
    request.header("Authorization", format!("Bearer {token}")).send(body.to_string()).unwrap().status().as_u16()
}

#[test]
fn a_call_counts_once_through_repeats_and_rotation_and_machines_add_up() {
    let (world, server) = served();
    call(&world, 2);
    assert!(callers(&world).is_empty());
    world.run(["report"]).ok().says("2 calls of shop");
    world.run(["report"]).ok();
    assert_eq!(callers(&world), ["shop dev 1.0.0 2"]);

    call(&world, 1);
    let log = world.project.join(".skillpkg/.calls/dev.jsonl");
    fs_err::rename(&log, log.with_added_extension("1")).unwrap();
    call(&world, 1);
    world.run(["report"]).ok();
    fs_err::remove_file(log.with_added_extension("1")).unwrap();
    world.run(["report"]).ok();
    assert_eq!(callers(&world), ["shop dev 1.0.0 4"]);

    let other = second_machine(&world);
    call(&other, 1);
    other.run(["report"]).ok();
    drop(server);
    let server = Server::start(&world, &world.registry());
    let world = world.variable("SKILL_REPO_URL", &server.url);
    assert_eq!(callers(&world), ["shop dev 1.0.0 5"]);
    world.publish([Skill::new("checkout@1.0.0").needs("orders@^1")]).ok();
    world.run(["info", "orders"]).ok().says("checkout").says("shop");
    world.run(["deprecate", "orders", "--reason", "slow"]).ok().says("checkout").says("shop");
}

#[test]
fn only_counts_of_that_registrys_skills_are_sent() {
    let (world, _server) = served();
    Skill::function("secret_tool@1.0.0", ORDERS).write_to(&world.project.join("tool"));
    world.run(["install", "./tool"]).ok();
    world.call("secret_tool", json!({}), &[]);
    call(&world, 1);
    let shown = world.run(["report", "--dry-run"]).ok().says("Skipped");
    assert_eq!(shown.json()["rows"][0]["skill"], "orders");
    assert!(!shown.stdout.contains("secret") && !shown.stdout.contains('/'), "{shown}");
    assert!(callers(&world).is_empty());

    world.run(["report"]).ok();
    let stored = files_in(&world.registry()).into_iter().filter(|(path, _)| path.contains("reports/"));
    let stored = stored.map(|(_, bytes)| serde_json::from_slice::<Value>(&bytes).unwrap()["report"].clone());
    assert_eq!(Vec::from_iter(stored), [shown.json()]);
    world.run(["report", "--registry", world.registry().to_str().unwrap()]).failed().says("keeps reports");
}

#[test]
fn a_registry_whose_only_skill_has_a_stand_in_is_sent_nothing() {
    let (world, _server) = served();
    Skill::function("orders@1.0.0", ORDERS).write_to(&world.project.join("mock"));
    world.run(["install", "./mock", "--env", "dev"]).ok();
    call(&world, 1);
    world.run(["report"]).ok().says("Skipped 1 call");
}

#[test]
fn reports_are_for_members_and_each_keeps_their_own() {
    let (world, server) = served();
    call(&world, 1);
    world.user("stranger").run(["report"]).failed().says("member add");
    world.run(["report"]).ok();
    assert_eq!(world.user("stranger").run(["info", "orders", "--json"]).ok().json()["projects"], Value::Null);
    call(&world, 1);
    world.member("reader", "reader").run(["report"]).failed().says("is reported by the member");

    let (url, token) = (format!("{}/api/v1/reports", server.url), world.run(["token"]).ok().stdout);
    let report = world.run(["report", "--dry-run"]).ok().json();
    for (place, value) in [
        ("/format", json!(2)),
        ("/project", json!("\u{1b}[2J")),
        ("/rows/0/counts/calls", json!(u64::MAX)),
        ("/rows/0/counts/successes", json!(3)),
        ("/rows", json!(vec![&report["rows"][0]; 201])),
    ] {
        let mut bad = report.clone();
        *bad.pointer_mut(place).unwrap() = value;
        assert_eq!(post(&url, token.trim(), &bad), 400, "{place}");
    }
    assert_eq!(callers(&world), ["shop dev 1.0.0 1"]);
    assert_eq!(post(&url, token.trim(), &report), 200);
    assert_eq!(callers(&world), ["shop dev 1.0.0 2"]);
}

#[test]
fn the_gate_names_whose_reports_it_counts_and_drops_those_of_a_revoked_key() {
    let (world, server) = served();
    let other = second_machine(&world);
    other.call("orders", json!({ "fail": true }), &[]);
    let mut report = other.run(["report", "--dry-run"]).ok().json();
    report["member"] = json!("home");
    let token = world.member("reader", "reader").run(["token"]).ok().stdout;
    assert_eq!(post(&format!("{}/api/v1/reports", server.url), token.trim(), &report), 200);
    call(&world, 2);
    world.run(["report"]).ok();
    world.run(["promote", "staging"]).failed().says("2 of 3 calls").says("calls reported by `reader`");

    world.run(["member", "revoke", "reader"]).ok();
    assert_eq!(callers(&world), ["shop dev 1.0.0 2"]);
    world.run(["promote", "staging", "--dry-run"]).ok();
    other.run(["report"]).ok();
    assert_eq!(callers(&world), ["shop dev 1.0.0 3"]);
}

#[test]
fn the_gate_and_stats_add_reports_to_the_local_log() {
    let (world, server) = served();
    let other = second_machine(&world);
    let calls = |options: &[&str]| {
        world.run(["stats", "--json"].iter().chain(options)).ok().json()["skills"][0]["calls"].clone()
    };
    world.run(["promote", "staging", "--dry-run"]).ok().says("`dev` of the project `shop`").says("set `name`");
    other.call("orders", json!({ "fail": true }), &[]);
    other.run(["report"]).ok();
    assert_eq!(calls(&[]), 1);
    call(&world, 2);
    world.run(["report"]).ok();
    assert_eq!([calls(&[]), calls(&["--reports"])], [2, 3]);

    world.run(["promote", "staging"]).failed().says("succeeded in 2 of 3 calls");
    world.run(["promote", "staging", "--dry-run", "--calls", ".skillpkg/.calls/dev.jsonl"]).ok();
    drop(server);
    world.run(["promote", "staging", "--offline"]).ok().says("not by reports");
}

/// Serves one call, and returns what the server wrote to standard error.
fn serve_a_call(world: &World, options: &[&str], before_stopping: impl FnOnce()) -> String {
    let mut command = world.skillpkg(["serve", "--http", "0"].iter().chain(options));
    let mut process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    std::io::BufRead::read_line(&mut std::io::BufReader::new(process.stdout.as_mut().unwrap()), &mut line).unwrap();
    let mut server = Server { url: line.trim().trim_start_matches("listening on ").to_owned(), process };
    ureq::post(format!("{}/call/orders", server.url)).content_type("application/json").send("{}").unwrap();
    before_stopping();
    assert!(world.command("sh").args(["-c", &format!("kill {}", server.process.id())]).status().unwrap().success());
    let mut said = String::new();
    server.process.stderr.take().unwrap().read_to_string(&mut said).unwrap();
    assert!(server.process.wait().unwrap().success(), "{said}");
    said
}

#[test]
fn serve_reports_only_when_asked_and_survives_a_server_that_is_down() {
    let (world, server) = served();
    serve_a_call(&world, &["--call-log", "-"], || ());
    assert!(callers(&world).is_empty());
    let captured = serve_a_call(&world, &["--report", "--call-log", "-"], || ());
    assert_eq!(callers(&world), ["shop dev 1.0.0 1"]);
    world.write("captured.log", captured);
    world.run(["report", "--calls", "captured.log"]).ok().says("1 call of shop");
    assert_eq!(callers(&world), ["shop dev 1.0.0 1"]);

    serve_a_call(&world, &["--report", "--report-every", "1s"], || {
        let has_arrived = |_| {
            std::thread::sleep(std::time::Duration::from_millis(200));
            callers(&world) == ["shop dev 1.0.0 2"]
        };
        assert!((0..150).any(has_arrived));
    });
    drop(server);
    assert!(serve_a_call(&world, &["--report"], || ()).contains("calls were not reported"));
}
