//! Starting and stopping the server, and its plain routes.

use rustix::process::{Pid, Signal, kill_process};
use skillpkg_format::log::{package_path, skill_log_path};
use skillpkg_format::{Digest, Error, ErrorKind};
use skillpkg_registry::remote::Remote;

use super::registry::{Registry, name, remote};
use crate::support::{Outcome, Server, program};

fn get(url: &str) -> (u16, Vec<u8>) {
    let response = ureq::get(url).config().http_status_as_error(false).proxy(None).build().call().unwrap();
    (response.status().as_u16(), response.into_body().read_to_vec().unwrap())
}

#[test]
fn it_refuses_to_start_with_the_cause_and_the_next_step() {
    let registry = Registry::new();
    let server = registry.serve();
    let (path, taken) = (registry.store.path().to_str().unwrap(), server.address());
    let inside = format!("{path}/objects");
    for (args, [cause, step]) in [
        (&["--registry", &inside][..], ["there is no registry at", "skillpkg registry init"]),
        (&["--registry", &server.url], ["its own disk", "skillpkg registry init"]),
        (&["--registry", path, "--listen", taken], ["cannot listen on", "a free address"]),
    ] {
        let output = registry.world.command(program("skillpkg-server")).args(args).output().unwrap();
        assert_eq!(Outcome::new(output, &registry.world.path("")).failed().says(cause).says(step).stdout, "");
    }
}

#[test]
fn it_is_healthy_until_sigterm_and_then_exits_cleanly() {
    let registry = Registry::new();
    let mut server = registry.serve();
    assert_eq!(get(&format!("{}/healthz", server.url)), (200, br#"{"status":"ok"}"#.to_vec()));
    // An idle connection must not hold it up.
    let idle = server.remote();
    idle.names().unwrap();
    kill_process(Pid::from_child(&server.process), Signal::TERM).unwrap();
    assert_eq!(server.process.wait().unwrap().code(), Some(0));
    assert_eq!(idle.names().unwrap_err().kind, ErrorKind::Unreachable);
}

#[test]
fn a_lost_registry_is_unhealthy_and_its_path_stays_private() {
    let registry = Registry::new();
    let server = registry.serve();
    fs_err::remove_dir_all(registry.store.path()).unwrap();
    let (status, body) = get(&format!("{}/healthz", server.url));
    assert_eq!(status, 500);
    assert!(!String::from_utf8(body).unwrap().contains("registry.git"));
}

#[test]
fn static_paths_hold_what_a_checkout_holds_and_nothing_else() {
    let registry = Registry::new();
    let server = registry.serve();
    let submission = registry.publish(&["pdf-text@1.0.0"]);
    let digest = submission.packages.keys().next().unwrap();
    let checkout = registry.checkout();
    for path in ["registry.log".to_owned(), skill_log_path(&name("pdf-text")), package_path(digest)] {
        assert_eq!(get(&format!("{}/{path}", server.url)), (200, fs_err::read(checkout.join(path)).unwrap()));
    }
    let (no_log, no_tarball) = (skill_log_path(&name("other")), package_path(&Digest::of("other")));
    for path in [&no_log, &no_tarball, "index/zz/pdf_text.log", "index/..%2f/config", "config", ".gitattributes"] {
        let (status, body) = get(&format!("{}/{path}", server.url));
        assert_eq!(
            (status, serde_json::from_slice::<Error>(&body).unwrap().kind),
            (404, ErrorKind::NotFound),
            "{path}"
        );
    }
}

#[test]
fn a_wrong_path_is_answered_with_the_public_url() {
    let registry = Registry::new();
    let server = Server::spawn(Server::command(&registry.world, registry.store.path()).args([
        "--public",
        "--url",
        "https://skills.example.com/",
    ]));
    let error = remote(&format!("{}/skills", server.url)).names().unwrap_err();
    assert_eq!(error.hint.as_deref(), Some("the registry's URL is `https://skills.example.com`"));
}
