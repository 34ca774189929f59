//! A company's network: its own certificate authority, proxies and SSH, and hosts that go away and come back.
//!
//! Every part listens on loopback. Where a test needs a host that skillpkg does not know to be this machine, it names
//! [`ELSEWHERE`], which leads there all the same.

mod parts;

use self::parts::{Authority, Daemon, Sshd, TlsFront, tinyproxy};
use crate::support::weed::Weed;
use crate::support::{Server, Skill, World, free_port, read, write};

const ELSEWHERE: &str = "0.0.0.0";

fn private_server(world: &World, urls: &[&str]) -> Server {
    Server::spawn(Server::command(world, world.registry()).args(urls.iter().flat_map(|url| ["--url", url])))
}

#[test]
fn a_server_behind_tls_needs_its_authority_and_sets_a_secure_cookie() {
    let world = World::with_registry();
    let Some(authority) = Authority::new(&world) else { return };
    let Some(front) = TlsFront::new(&authority) else { return };
    let url = format!("{}/skills", front.url);
    let server = private_server(&world, &["http://localhost:7878", &url]);
    let _nginx = front.start("/skills/", &format!("{}/", server.url));
    let user = world.variable("SKILL_REPO_URL", &url);
    user.publish([Skill::new("base@1.0.0")]).failed().says("`SSL_CERT_FILE`");

    let user = authority.trusted_by(&user);
    user.install([Skill::new("base@1.0.0").file("large", "0123456789".repeat(300_000))]);
    user.run(["search", "base"]).ok().says("Does what base does");

    let token = user.run(["token"]).ok().stdout;
    let cookie = |origin: &str| {
        let request = ureq::post(&server.url).config().max_redirects(0).build().header("Origin", origin);
        request.send_form([("token", &token)]).unwrap().headers()["set-cookie"].to_str().unwrap().to_owned()
    };
    assert!(cookie(&front.url).ends_with("; Path=/skills; HttpOnly; SameSite=Strict; Secure"));
    assert!(cookie("http://localhost:7878").ends_with("; Path=/; HttpOnly; SameSite=Strict"));
}

#[test]
fn no_token_travels_in_the_clear_unless_the_user_allows_it() {
    let world = World::with_registry();
    world.publish([Skill::new("base@1.0.0")]).ok();
    let port = free_port();
    let url = format!("http://{ELSEWHERE}:{port}");
    let mut command = world.command(crate::support::program("skillpkg-server"));
    command.arg("--registry").arg(world.registry()).args(["--listen", &format!("127.0.0.1:{port}"), "--url", &url]);
    let server = Server::spawn(&mut command);
    let member = world.variable("SKILL_REPO_URL", &url);
    let minted = member.run(["token"]).ok().says("can read a token that is sent there");
    for safe in [server.url.clone(), url.replace("http:", "https:")] {
        assert!(!world.run(["token", "--registry", &safe]).ok().stderr.contains("warning"), "{safe}");
    }
    let holder = member.user("ci").variable("SKILLPKG_TOKEN", &minted.stdout);
    for user in [member, holder] {
        let elsewhere = user.variable("SKILLPKG_INSECURE_HOST", "other.test");
        user.run(["search", "base"]).failed().says("`SKILLPKG_INSECURE_HOST=0.0.0.0`");
        elsewhere.run(["info", "base"]).failed().says("anyone on the network");
        user.variable("SKILLPKG_INSECURE_HOST", ELSEWHERE).run(["info", "base"]).ok();
    }
    let page = ureq::get(&server.url).config().http_status_as_error(false).build().call().unwrap();
    assert!(page.into_body().read_to_string().unwrap().contains("This server has no TLS"));

    let public = Server::start(&world, &world.registry());
    let reader = world.variable("SKILL_REPO_URL", &public.url.replace("127.0.0.1", ELSEWHERE));
    assert!(!reader.run(["install", "base"]).ok().stderr.contains("token"));
}

#[test]
fn proxies_are_taken_by_scheme_with_their_passwords_and_never_gone_round() {
    let world = World::with_registry();
    let Some(authority) = Authority::new(&world) else { return };
    let (Some(front), Some(proxy)) = (TlsFront::new(&authority), tinyproxy(&world, "member", "se.same")) else {
        return;
    };
    let (server, tls_proxy) = (Server::start(&world, &world.registry()), authority.wrap(proxy.port));
    let _nginx = front.start("/", &server.url);
    world.publish([Skill::new("base@1.0.0")]).ok();

    let user = authority.trusted_by(&world);
    let requests = || read(&world.path("proxy.log")).matches("Request (file descriptor").count();
    let is_proxied = |user: &World| {
        let before = requests();
        user.run(["info", "base"]).ok();
        requests() > before
    };
    let (plain, secure) = (server.url.replace("127.0.0.1", ELSEWHERE), front.url.replace("127.0.0.1", ELSEWHERE));
    let proxy_url = format!("http://member:se%2Esame@127.0.0.1:{}", proxy.port);
    let tls_proxy_url = format!("https://member:se.same@{}", tls_proxy.address());
    for (url, own, other) in [(&plain, "http_proxy", "HTTPS_PROXY"), (&secure, "HTTPS_PROXY", "http_proxy")] {
        let user = user.variable("SKILL_REPO_URL", url);
        let proxied = user.variable(own, &proxy_url);
        assert!(is_proxied(&proxied) && is_proxied(&user.variable("ALL_PROXY", &proxy_url)));
        assert!(is_proxied(&user.variable(own, &tls_proxy_url)));
        assert!(!is_proxied(&user.variable(other, &proxy_url)));
        assert!(!is_proxied(&proxied.variable("NO_PROXY", "example.com, 0.0.0.0/8")));
        assert!(!is_proxied(&proxied.variable("SKILL_REPO_URL", &url.replace(ELSEWHERE, "127.0.0.1"))));
        proxied.publish([Skill::new(&format!("{}@1.0.0", own.to_lowercase()))]).ok();

        for (value, words) in [
            (format!("127.0.0.1:{}", proxy.port), "the proxy wants a password"),
            (proxy_url.replace("same", "mistyped"), "the proxy in"),
            (proxy_url.replace("http", "socks5"), "is not the `http://` or `https://` URL of a proxy"),
        ] {
            let said = user.variable(own, &value).run(["search", "base"]).failed().says(words).says(own).stderr;
            assert!(!said.contains("se%2E"), "{said}");
        }
    }
    drop(proxy);
    let stranded = user.variable("SKILL_REPO_URL", &secure).variable("HTTPS_PROXY", &proxy_url);
    stranded.run(["search", "base"]).failed().says("the proxy in `HTTPS_PROXY`");
}

/// `users` can neither publish nor install what they lack while `host` is away, and can as soon as it is back.
fn outlive(host: Daemon, restart: impl FnOnce() -> Daemon, users: &[World], cause: &str) {
    let skill = |index| [Skill::new(&format!("late{index}@1.0.0"))];
    drop(host);
    for (index, user) in users.iter().enumerate() {
        user.publish(skill(index)).failed().says(cause);
        user.run(["install"]).ok();
    }
    let _host = restart();
    for (index, user) in users.iter().enumerate() {
        user.install(skill(index));
    }
    users
        .iter()
        .for_each(|user| drop(user.run(["registry", "verify"]).ok().says(&format!("{} releases", users.len() + 1))));
}

#[test]
fn a_git_host_behind_tls_goes_away_and_comes_back() {
    let world = World::with_registry();
    let Some(authority) = Authority::new(&world) else { return };
    let Some(front) = TlsFront::new(&authority) else { return };
    let host = Server::git_host(&world);
    let nginx = front.start("/", &host.url);
    write(&world.home.join(".git-credentials"), front.url.replace("://", "://member:sesame@") + "\n");
    write(&world.home.join(".gitconfig"), "[credential]\nhelper = store\n");
    let url = format!("git+{}/registry.git", front.url);
    let client = world.variable("SKILL_REPO_URL", &url);
    client.refused(["install", "base"]).says("`SSL_CERT_FILE`");

    let client = authority.trusted_by(&client);
    client.install([Skill::new("base@1.0.0")]);
    let replica = Server::spawn(Server::command(&client, &url).arg("--data").arg(world.path("data")));
    let through_replica = world.variable("SKILL_REPO_URL", &replica.url);
    outlive(nginx, || front.start("/", &host.url), &[client, through_replica], "cannot reach");
}

#[test]
fn an_object_store_behind_tls_goes_away_and_comes_back() {
    let Some(weed) = Weed::start() else { return };
    let Some(authority) = Authority::new(&weed.world) else { return };
    let Some(front) = TlsFront::new(&authority) else { return };
    let nginx = front.start("/", &weed.endpoint);
    let client = weed.world.variable("AWS_ENDPOINT_URL", &front.url);
    client.publish([Skill::new("base@1.0.0")]).failed().says("`SSL_CERT_FILE`");

    let client = authority.trusted_by(&client);
    client.install([Skill::new("base@1.0.0")]);
    let replica = Server::spawn(&mut Server::command(&client, format!("git+file://{}", client.registry().display())));
    let through_replica = client.variable("SKILL_REPO_URL", &replica.url);
    outlive(nginx, || front.start("/", &weed.endpoint), &[client, through_replica], "cannot reach the object store");
}

#[test]
fn over_ssh_only_the_needed_blobs_are_fetched_and_nothing_prompts() {
    let world = World::with_registry();
    let Some(sshd) = Sshd::new(&world) else { return };
    let daemon = sshd.start();
    world.publish([Skill::new("base@1.0.0")]).ok();
    let url = format!("git+ssh://127.0.0.1:{}{}", daemon.port, world.registry().display());
    let user = sshd.client(&world.variable("SKILL_REPO_URL", &url));
    user.refused(["install", "base"]).says("Host key verification failed");

    sshd.make_known();
    user.run(["cache", "clean"]).ok();
    user.run(["install", "base"]).ok();
    let mirror = fs_err::read_dir(user.home.join("cache/registries")).unwrap().next().unwrap().unwrap().path();
    let objects = world.git(&mirror.join("objects.git"), ["rev-list", "--objects", "--missing=print", "main"]);
    // `.gitattributes`, which nothing reads.
    assert_eq!(objects.matches('?').count(), 1, "{objects}");

    let replica = Server::spawn(&mut Server::command(&user, &url));
    outlive(daemon, || sshd.start(), &[user, world.variable("SKILL_REPO_URL", &replica.url)], "cannot reach");
}
