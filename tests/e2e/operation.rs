//! Running a server: logs, metrics and slow clients.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use crate::support::{Server, Skill, World, program, read};

fn serve(world: &World, options: &str) -> Server {
    let script = format!(r#"exec "$0" --registry "$1" --listen 127.0.0.1:0 {options} 2>server.log"#);
    Server::spawn(world.command("sh").args(["-c", &script]).arg(program("skillpkg-server")).arg(world.registry()))
}

#[test]
fn logs_are_json_and_neither_they_nor_the_metrics_hold_a_token_or_a_name() {
    let admin = World::with_registry();
    let server = serve(&admin, "--log-level debug");
    let world = admin.variable("SKILL_REPO_URL", &server.url);
    let token = world.run(["token"]).ok().stdout.trim().to_owned();
    world.publish([Skill::new("secret@1.0.0")]).ok();
    world.user("ci").variable("SKILLPKG_TOKEN", &token).run(["install", "secret"]).ok();
    assert!(ureq::get(format!("{}/skills/secret?token={token}", server.url)).call().is_err());

    let response =
        ureq::get(format!("{}/metrics", server.url)).header("Authorization", format!("Bearer {token}")).call();
    let metrics = response.unwrap().into_body().read_to_string().unwrap();
    assert!(metrics.contains(r#"skillpkg_request_seconds_count{route="/api/v1/submit",status="204"} 1"#), "{metrics}");
    let log = read(&world.project.join("server.log"));
    let lines: Vec<serde_json::Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["route"] == "/api/v1/fetch" && line["status"] == 200));
    assert!(!log.contains(token.rsplit('.').next().unwrap()) && !metrics.contains("secret"));
}

#[test]
fn a_client_that_never_finishes_its_request_is_dropped() {
    let world = World::with_registry();
    let server = serve(&world, "--public --client-timeout 1s");
    let mut slow = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    slow.write_all(b"GET /healthz HTTP/1.1\r\nHost: x\r\n").unwrap();
    assert_eq!(ureq::get(format!("{}/healthz", server.url)).call().unwrap().status(), 200);
    slow.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    slow.read_to_end(&mut Vec::new()).expect("the server keeps the connection open");
}
