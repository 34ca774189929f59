//! Members, owners, tokens, private servers, and trusting a restored registry.

use serde_json::json;
use skillpkg_format::log::{Check, RegistryLog, SkillAction, SkillLog, skill_log_path};
use skillpkg_format::{Name, SecretKey};

use crate::support::{Server, Skill, World, files_in, read, write};

/// A private server over a registry with `secret-skill`, and its admin.
fn private() -> (World, Server) {
    let admin = World::with_registry();
    admin.publish([Skill::new("secret-skill@1.0.0")]).ok();
    let server = Server::private(&admin, &admin.registry());
    (admin.variable("SKILL_REPO_URL", &server.url), server)
}

fn get(url: &str, token: &str) -> (u16, String) {
    let agent: ureq::Agent = ureq::Agent::config_builder().http_status_as_error(false).build().into();
    let response = agent.get(url).header("Authorization", format!("Bearer {token}")).call().unwrap();
    (response.status().as_u16(), String::from_utf8_lossy(&response.into_body().read_to_vec().unwrap()).into_owned())
}

fn token(world: &World, options: &[&str]) -> String {
    world.run(["token"].iter().chain(options)).ok().stdout.trim().to_owned()
}

#[test]
fn a_stranger_is_told_the_line_that_lets_them_in() {
    let (admin, _server) = private();
    let stranger = admin.user("stranger").project("theirs");
    let refusal = stranger.refused(["install", "secret-skill"]).stderr;
    let line = refusal.split('`').find(|part| part.starts_with("skillpkg member add")).unwrap();
    let program = crate::support::program("skillpkg");
    assert!(
        admin
            .command("sh")
            .args(["-c", &line.replacen("skillpkg", program.to_str().unwrap(), 1)])
            .output()
            .unwrap()
            .status
            .success()
    );
    stranger.run(["install", "secret-skill"]).ok();
    stranger.publish([Skill::new("theirs@1.0.0")]).ok();
    assert_eq!(admin.run(["member", "list", "--json"]).ok().json()["members"].as_array().unwrap().len(), 2);
}

#[test]
fn without_a_valid_token_no_route_shows_a_name() {
    let (admin, server) = private();
    let revoked = token(&admin, &[]);
    admin.run(["token", "revoke", &revoked]).ok();
    let leaver = admin.member("leaver", "reader");
    let of_leaver = token(&leaver, &[]);
    admin.run(["member", "revoke", "leaver"]).ok();
    let bad = [
        String::new(),
        revoked,
        of_leaver,
        token(&admin, &["--expires", "0"]),
        token(&admin, &["--registry", "http://127.0.0.1:1"]),
        token(&admin.user("stranger"), &[]),
    ];

    let log = skill_log_path(&"secret-skill".parse().unwrap());
    let good = token(&admin, &[]);
    for path in [
        "",
        "?q=secret",
        "skills/secret-skill",
        &log,
        "api/v1/names",
        "api/v1/search?q=secret",
        ".well-known/agent-skills/index.json",
        "metrics",
        "healthz",
    ] {
        let url = format!("{}/{path}", server.url);
        for token in &bad {
            let (status, body) = get(&url, token);
            assert!(!body.contains("secret-skill") && !body.contains("secret_skill"), "{path}: {body}");
            assert!(status == 401 || matches!(path, "healthz" | "metrics"), "{path}: {status}");
        }
        assert_eq!(get(&url, &good).0, 200, "{path}");
    }
}

#[test]
fn a_token_reads_at_its_own_url_never_writes_and_is_never_shown() {
    let (admin, server) = private();
    let minted = token(&admin, &[]);
    let ci = admin.user("ci").project("ci-project").variable("SKILLPKG_TOKEN", &minted);
    let outcomes =
        [ci.run(["install", "secret-skill"]).ok(), ci.publish([Skill::new("other@1.0.0")]).failed().says("member add")];
    let signature = minted.rsplit('.').next().unwrap();
    assert!(outcomes.iter().all(|outcome| !outcome.to_string().contains(signature)));
    assert!(files_in(&ci.project).values().all(|bytes| !String::from_utf8_lossy(bytes).contains(signature)));
    assert!(
        !ci.variable("SKILLPKG_TOKEN", &minted[1..])
            .refused(["install"])
            .says("`SKILLPKG_TOKEN`")
            .stderr
            .contains(signature)
    );

    // Another server, which redirects to the right one, must not see the token, nor pass it on.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, target) = (format!("http://{}", listener.local_addr().unwrap()), server.url.clone());
    let (sender, requests) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut request = vec![0; 1 << 16];
            let size = std::io::Read::read(&mut stream, &mut request).unwrap_or(0);
            let _ = sender.send(String::from_utf8_lossy(&request[..size]).into_owned());
            let reply = format!(
                "HTTP/1.1 307 Moved\r\nLocation: {target}/registry.log\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"
            );
            let _ = std::io::Write::write_all(&mut stream, reply.as_bytes());
        }
    });
    ci.run(["info", "secret-skill", "--registry", &url]).failed();
    let seen: Vec<_> = requests.try_iter().collect();
    assert!(!seen.is_empty() && seen.iter().all(|request| !request.contains(signature)));
}

#[test]
fn only_its_member_or_an_admin_can_revoke_a_token() {
    let (admin, server) = private();
    let (first, second) = (admin.member("first", "reader"), admin.member("second", "reader"));
    let (minted, url) = (token(&first, &[]), format!("{}/registry.log", server.url));
    second.run(["token", "revoke", &minted]).failed().says("only its own member or an admin");
    assert_eq!(get(&url, &minted).0, 200);
    first.run(["token", "revoke", &minted]).ok();
    assert_eq!(get(&url, &minted).0, 401);
}

#[test]
fn owners_decide_who_publishes() {
    let admin = World::with_registry();
    let (author, other) = (admin.member("author", "publisher"), admin.member("other", "publisher"));
    author.publish([Skill::new("notes@1.0.0")]).ok();
    other.publish([Skill::new("notes@1.1.0")]).failed().says("is owned by `author`");
    other.run(["owner", "add", "notes", "other"]).failed();
    other.run(["member", "revoke", "author"]).failed().says("not an admin");
    author.run(["owner", "add", "notes", "other"]).ok();
    other.publish([Skill::new("notes@1.1.0")]).ok();
    assert_eq!(other.run(["owner", "remove", "notes", "author"]).ok().stdout, "other\n");
    other.run(["owner", "remove", "notes", "other"]).failed().says("at least one owner");
    admin.run(["member", "revoke", "home"]).failed().says("the last admin");
}

/// Signs a copy of the last release of `notes` as `version` with the key of `user`, as if `registry_log` were the
/// whole of `registry.log`, and pushes it straight to the repository.
fn push_release(user: &World, registry_log: &str, version: &str) {
    let (clone, name) = (user.path(&format!("clone-{version}")), "notes".parse::<Name>().unwrap());
    user.git(&user.path(""), ["clone", "-q", "registry.git", clone.to_str().unwrap()]);
    let (path, key) = (clone.join(skill_log_path(&name)), SecretKey::load(&user.home.join("key")).unwrap().unwrap());
    let registry = RegistryLog::read(registry_log.as_bytes(), Check::All).unwrap();
    let log = SkillLog::read(name, read(&path).as_bytes(), &registry, Check::All).unwrap();
    let release =
        skillpkg_format::log::Release { version: version.parse().unwrap(), ..log.latest().unwrap().release.clone() };
    write(&path, read(&path) + &log.sign(SkillAction::Release(release), &key, jiff::Timestamp::now()));
    user.git(&clone, ["commit", "-qam", "Release"]);
    user.git(&clone, ["push", "-q"]);
}

#[test]
fn what_a_non_owner_or_a_revoked_member_pushes_has_no_effect() {
    let admin = World::with_registry();
    let (author, other) = (admin.member("author", "publisher"), admin.member("other", "publisher"));
    author.publish([Skill::new("notes@1.0.0")]).ok();
    let registry_log = admin.git(&admin.registry(), ["show", "main:registry.log"]) + "\n";
    push_release(&other, &registry_log, "1.1.0");
    admin.run(["member", "revoke", "author"]).ok().says("1 release standing, 0 void");
    author.publish([Skill::new("notes@1.3.0")]).failed().says("revoked");
    push_release(&author, &registry_log, "1.2.0");
    for user in [admin.clone(), admin.user("fresh").project("fresh-project")] {
        user.run(["install", "notes"]).ok();
        assert_eq!(user.listed("dev"), ["notes@1.0.0"]);
    }
    assert_eq!(admin.run(["registry", "verify", "--json"]).ok().json()["void"].as_array().unwrap().len(), 2);
}

#[test]
fn revoking_a_leaked_key_voids_what_it_signed_since() {
    let admin = World::with_registry();
    let author = admin.member("author", "publisher");
    author.publish([Skill::new("notes@1.0.0")]).ok();
    std::thread::sleep(std::time::Duration::from_millis(1100));
    let leak = jiff::Timestamp::now().to_string();
    author.publish([Skill::new("notes@1.1.0")]).ok();
    admin.run(["install", "notes@^1"]).ok();
    admin
        .run(["member", "revoke", "author", "--since", &leak, "--dry-run"])
        .ok()
        .says("stands  notes@1.0.0\nvoid    notes@1.1.0");
    admin.run(["install"]).ok();
    admin.run(["member", "revoke", "author", "--since", &leak]).ok();
    admin.run(["install"]).failed().says("no such release in effect");
    admin.run(["update", "notes"]).ok();
    assert_eq!(admin.listed("dev"), ["notes@1.0.0"]);
}

#[test]
fn revoking_a_leaked_admin_key_lists_all_that_loses_its_effect() {
    let admin = World::with_registry();
    admin.publish([Skill::new("notes@1.0.0")]).ok();
    let (leaked, _) = (admin.member("leaked", "admin"), admin.member("leaver", "reader"));
    let newcomer = leaked.member("newcomer", "publisher");
    newcomer.publish([Skill::new("theirs@1.0.0")]).ok();
    leaked.run(["yank", "notes@1.0.0", "--security"]).ok();
    leaked.run(["member", "revoke", "leaver"]).ok();
    let undone = ["the membership of newcomer", "the revocation of leaver", "the yank of notes@1.0.0"];
    for options in [&["--dry-run"][..], &[]] {
        let report = admin.run(["member", "revoke", "leaked", "--since", "1h", "--json"].iter().chain(options));
        let report = report.ok().json();
        assert_eq!((&report["voided"], &report["undone"]), (&json!(["theirs@1.0.0"]), &json!(undone)));
    }
    admin.run(["registry", "verify"]).ok().says("the entry that added it is void");
    admin.run(["member", "revoke", "leaked"]).failed().says("is revoked, which is final");

    let found = || admin.run(["search", "--owner", "newcomer", "--json"]).ok().json()["total"].clone();
    assert_eq!(found(), 0);
    admin.member("newcomer", "publisher");
    admin.run(["info", "theirs"]).ok();
    assert_eq!(found(), 1);
}

#[test]
fn a_new_key_takes_the_place_of_a_revoked_one_among_the_owners() {
    let admin = World::with_registry();
    admin.member("ci", "publisher").publish([Skill::new("notes@1.0.0")]).ok();
    admin.run(["member", "revoke", "ci"]).ok();
    let renewed = admin.user("renewed");
    admin.run(["member", "add", "ci", "--key", renewed.run(["key", "show"]).ok().stdout.trim()]).ok();
    renewed.publish([Skill::new("notes@1.1.0")]).failed().says("owned by a revoked key of `ci`, not by `ci`");
    assert_eq!(admin.run(["owner", "add", "notes", "ci"]).ok().stdout, "ci\n");
    renewed.publish([Skill::new("notes@1.1.0")]).ok();
}

#[test]
fn a_restored_registry_is_accepted_on_request_but_never_another_digest() {
    let world = World::with_registry();
    world.publish([Skill::new("notes@1.0.0")]).ok();
    let backup = world.git(&world.registry(), ["rev-parse", "main"]);
    world.member("late", "reader");
    let steady = world.project("steady");
    steady.run(["install", "notes"]).ok();
    world.publish([Skill::new("notes@1.1.0")]).ok();
    world.run(["install", "notes"]).ok();

    world.git(&world.registry(), ["update-ref", "refs/heads/main", &backup]);
    steady.refused(["install"]).says("rolled back").says("registry trust");
    world.run(["registry", "trust"]).failed().says("1.1.0").says("--reset");
    world.run(["registry", "trust", "--reset"]).ok().says("1.1.0");
    steady.run(["install", "--locked"]).ok();
    world.publish([Skill::new("notes@1.1.0").file("other", "files")]).ok();
    world.refused(["install"]).says("the lock and the signed entry of `notes@1.1.0` differ");
    steady.run(["update"]).ok();
    steady.user("fresh").run(["install", "--locked"]).ok();
}

#[test]
fn a_warm_server_sees_at_once_what_another_process_writes() {
    let (admin, server) = private();
    let reader = token(&admin.member("reader", "reader"), &[]);
    let log = || get(&format!("{}/{}", server.url, skill_log_path(&"secret-skill".parse().unwrap())), &reader);
    let first = log();
    assert_eq!((first.0, log()), (200, first));

    let on_disk = admin.variable("SKILL_REPO_URL", &admin.registry().display().to_string());
    on_disk.publish([Skill::new("secret-skill@1.1.0")]).ok();
    assert!(log().1.contains("1.1.0"));
    on_disk.run(["member", "revoke", "reader"]).ok();
    let (status, body) = log();
    assert!(matches!(status, 401 | 403) && !body.contains("1.1.0"), "{status}: {body}");
}
