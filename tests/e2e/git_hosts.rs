//! Registries on git hosts, replicas over them, and repacking, all with the real `git`.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use skillpkg_format::Digest;

use crate::support::{Server, Skill, World, files_in, read, write};

/// An empty repository at [`World::registry`], and its URL.
fn empty_remote(world: &World) -> String {
    world.git(&world.path(""), ["init", "--bare", "registry.git"]);
    format!("git+file://{}", world.registry().display())
}

/// The admin of a new registry on a git host, and its URL.
fn admin_of_remote() -> (World, String) {
    let world = World::new();
    let url = empty_remote(&world);
    world.run(["registry", "init", &url]).ok();
    (world.variable("SKILL_REPO_URL", &url), url)
}

/// A user of the registry on `host`, whose git knows the password.
fn user_of(world: &World, host: &Server, name: &str) -> World {
    let user = world.user(name).variable("SKILL_REPO_URL", &format!("git+{}/registry.git", host.url));
    write(&user.home.join(".git-credentials"), host.url.replace("://", "://member:sesame@") + "\n");
    write(&user.home.join(".gitconfig"), "[credential]\nhelper = store\n");
    user
}

fn write_program(path: &Path, script: &str) {
    write(path, format!("#!/bin/sh\n{script}\n"));
    fs_err::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
}

fn write_old(path: &Path) {
    fs_err::File::create(path).unwrap().file().set_modified(std::time::UNIX_EPOCH).unwrap();
}

fn replica(world: &World, url: &str, name: &str) -> Server {
    Server::spawn(Server::command(world, url).args(["--public", "--data"]).arg(world.path(name)))
}

fn verified_releases(world: &World) -> u64 {
    world.run(["registry", "verify", "--json"]).ok().json()["releases"].as_u64().unwrap()
}

fn mirror_of(world: &World) -> PathBuf {
    let mut mirrors = fs_err::read_dir(world.home.join("cache/registries")).unwrap();
    mirrors.next().unwrap().unwrap().path().join("objects.git")
}

/// A skill whose tarball is large enough to be streamed.
fn large(id: &str) -> Skill {
    let noise: String = (0..50_000_u32).map(|it| Digest::of(it.to_le_bytes()).hex()).collect();
    Skill::new(id).file("noise.txt", noise)
}

#[test]
fn two_members_share_only_a_remote() {
    let (admin, url) = admin_of_remote();
    let publisher = admin.member("publisher", "publisher").project("other");
    admin.publish([Skill::new("base@1.0.0")]).ok();
    publisher.publish([Skill::new("top@1.0.0").needs("base@^1")]).ok();
    admin.run(["install", "top", "--registry", &url]).ok();
    assert_eq!(admin.listed("dev"), ["base@1.0.0", "top@1.0.0"]);
    assert!(admin.read("skillpkg.toml").contains(&url));
    publisher.run(["search", "base"]).ok().says("base");
    publisher.refused(["install", "basr"]).says("`base`");
    publisher.publish([Skill::new("base@1.0.1")]).failed();
    admin.user("stranger").publish([Skill::new("mine@1.0.0")]).failed().says("member add");
    assert_eq!(verified_releases(&publisher), 2);

    fs_err::rename(admin.registry(), admin.path("away")).unwrap();
    admin.run(["install"]).ok().says("cannot reach");
    admin.publish([Skill::new("late@1.0.0")]).failed().says("cannot reach");
}

#[test]
fn over_http_only_the_needed_blobs_are_fetched_with_the_users_credentials() {
    let world = World::new();
    empty_remote(&world);
    world.git(&world.registry(), ["config", "uploadpack.allowFilter", "true"]);
    let host = Server::git_host(&world);
    let url = format!("git+{}/registry.git", host.url);
    world.run(["registry", "init", &url]).failed().says("terminal prompts disabled");
    let refusal = world.refused(["install", "top", "--registry", &url.replace("://", "://member:sesame@")]);
    assert!(!refusal.says("credential helper").stderr.contains("sesame"));

    let [admin, reader] = ["admin", "reader"].map(|name| user_of(&world, &host, name));
    admin.run(["registry", "init", &url]).ok();
    let leaves: Vec<_> = (0..8).map(|it| format!("leaf{it}@1.0.0")).collect();
    let top = leaves.iter().fold(Skill::new("top@1.0.0"), |top, leaf| top.needs(leaf));
    admin.publish(leaves.iter().map(|it| Skill::new(it)).chain([top, large("unused@1.0.0")])).ok();

    write(&world.path("requests"), "");
    reader.run(["install", "top"]).ok();
    assert_eq!(reader.listed("dev").len(), 9);
    // The branch, two levels of logs and the tarballs, and the branch again if the command was slow.
    let fetches = read(&world.path("requests")).matches("info/refs").count();
    assert!((4..=5).contains(&fetches), "{fetches} fetches");
    let objects = world.git(&mirror_of(&reader), ["rev-list", "--objects", "--missing=print", "main"]);
    // The log and tarball of `unused`, and `.gitattributes`.
    assert_eq!(objects.matches('?').count(), 3, "{objects}");
    reader.run(["search", "unused"]).ok().says("Does what unused does");

    admin.run(["cache", "clean"]).ok();
    admin.publish([Skill::new("leaf0@1.0.1")]).ok();
    assert_eq!(verified_releases(&reader), 11);
    world.git(&world.registry(), ["fsck", "--strict"]);
}

#[test]
fn a_host_that_cannot_filter_sends_everything() {
    let (world, _) = admin_of_remote();
    let host = Server::git_host(&world);
    world.publish([Skill::new("base@1.0.0"), Skill::new("unused@1.0.0")]).ok();
    let key = world.home.join("key").display().to_string();
    let user = user_of(&world, &host, "laptop").variable("SKILLPKG_KEY", &key);
    user.run(["install", "base"]).ok();
    assert!(!world.git(&mirror_of(&user), ["rev-list", "--objects", "--missing=print", "main"]).contains('?'));
    user.publish([Skill::new("base@1.0.1")]).ok();
    assert_eq!(verified_releases(&world), 3);
}

#[test]
fn a_mirror_starts_at_the_last_commit_and_follows_a_host_that_steps_back() {
    let (admin, _) = admin_of_remote();
    for id in ["base@1.0.0", "unused@1.0.0", "lost@1.0.0"] {
        admin.publish([Skill::new(id)]).ok();
    }
    let reader = admin.user("reader");
    reader.run(["install", "base"]).ok();
    let objects = admin.git(&mirror_of(&reader), ["rev-list", "--objects", "--missing=print", "main"]);
    // Two logs, two tarballs and `.gitattributes`.
    assert_eq!(objects.matches('?').count(), 5, "{objects}");
    assert_eq!(admin.git(&mirror_of(&reader), ["rev-list", "--count", "main"]), "1");
    reader.run(["search", "lost"]).ok().says("Does what lost does");

    admin.git(&admin.registry(), ["update-ref", "refs/heads/main", "main~1"]);
    reader.run(["search", "lost"]).ok().says("no skill matches");
    reader.run(["install", "unused"]).ok();
}

#[test]
fn ssh_gives_up_on_a_silent_host_unless_the_user_has_a_command() {
    let world = World::new();
    for name in ["ssh", "own"] {
        let script = format!("case $* in *upload-pack*) echo \"ran {name} $*\" >&2; exit 255; esac");
        write_program(&world.path("bin").join(name), &script);
    }
    let path = format!("{}:{}", world.path("bin").display(), std::env::var("PATH").unwrap());
    let world = world.variable("PATH", &path);
    let search = |world: &World, url: &str| world.run(["search", "pdf", "--registry", url]).failed();
    let url = "git+ssh://git@example.invalid:2222/skills.git";
    search(&world, url).says("ran ssh -o ConnectTimeout=30 -o ServerAliveInterval=30").says("-p 2222");
    search(&world, "git@example.invalid:skills.git").says("ran ssh -o ConnectTimeout=30");

    let configured = world.user("configured");
    write(&configured.home.join(".gitconfig"), "[core]\nsshCommand = own\n");
    for user in [world.variable("GIT_SSH_COMMAND", "own"), world.variable("GIT_SSH", "own"), configured] {
        assert!(!search(&user, url).says("ran own").stderr.contains("ConnectTimeout"));
    }
}

#[test]
fn a_pushed_registry_keeps_its_id_and_is_never_forced() {
    let world = World::new();
    let url = empty_remote(&world);
    world.run(["registry", "push", &url]).failed().says("does not exist yet");
    world.refused(["install", "base", "--registry", &url]).says("registry init");
    world.install([Skill::new("base@1.0.0")]);
    let settings = world.run(["registry", "push", &url]).ok().stdout;
    world.write("skillpkg.toml", format!("{}\n{settings}", world.read("skillpkg.toml")));
    world.user("colleague").run(["install", "--locked"]).ok();

    world.publish([Skill::new("base@1.0.1")]).ok();
    let tip = world.git(&world.registry(), ["rev-parse", "main"]);
    let other = world.user("other").project("elsewhere");
    other.publish([Skill::new("other@1.0.0")]).ok();
    other.run(["registry", "push", &url]).failed().says("is not empty");
    other.run(["registry", "init", &url]).failed().says("is not empty");
    assert_eq!(world.git(&world.registry(), ["rev-parse", "main"]), tip);
}

#[test]
fn a_push_that_the_host_declines_is_not_a_release() {
    let (admin, _) = admin_of_remote();
    admin.git(&admin.registry(), ["config", "receive.hideRefs", "refs/heads/main"]);
    admin.publish([Skill::new("base@1.0.0")]).failed().says("declined the push");
    assert_eq!(verified_releases(&admin), 0);
}

#[test]
fn what_a_killed_git_or_a_power_cut_leaves_in_a_mirror_or_a_local_host_is_cleared() {
    let (admin, _) = admin_of_remote();
    let mirror = mirror_of(&admin);
    for file in ["refs/heads/main", "refs/heads/main.lock", "config.lock", "shallow.lock"] {
        write(&mirror.join(file), "");
    }
    admin.git(&admin.registry(), ["symbolic-ref", "HEAD", "refs/heads/main"]);
    ["refs/heads/main.lock", "HEAD.lock"].iter().for_each(|lock| write_old(&admin.registry().join(lock)));
    admin.publish([Skill::new("base@1.0.0")]).ok();
    assert_eq!(verified_releases(&admin), 1);
}

#[test]
fn a_damaged_mirror_is_fetched_anew_and_a_sound_one_outlasts_its_host() {
    let (admin, url) = admin_of_remote();
    admin.publish([Skill::new("base@1.0.0")]).ok();
    let (reader, halve) = (admin.user("reader"), |path: &Path| {
        let bytes = fs_err::read(path).unwrap();
        fs_err::remove_file(path).unwrap();
        write(path, &bytes[..bytes.len() / 2]);
    });
    let damage = |mirror: &Path, ending: &str| {
        files_in(mirror)
            .keys()
            .filter(|it| it.ends_with(ending))
            .map(|it| halve(&mirror.join(it.trim_end_matches('*'))))
            .count()
    };
    verified_releases(&reader);
    for ending in [".pack", ".idx"] {
        assert!(damage(&mirror_of(&reader), ending) > 0, "{ending}");
        assert_eq!(verified_releases(&reader), 1, "{ending}");
    }
    drop(replica(&admin, &url, "data"));
    assert!(damage(&admin.path("data"), "") > 0);
    assert_eq!(verified_releases(&admin.variable("SKILL_REPO_URL", &replica(&admin, &url, "data").url)), 1);

    let mirrors = || [&admin, &reader].map(|user| files_in(&mirror_of(user).join("objects")));
    let before = mirrors();
    fs_err::rename(admin.registry(), admin.path("away")).unwrap();
    for user in [&admin, &reader] {
        user.run(["search", "base"]).failed().says("cannot reach");
    }
    assert!(mirrors() == before);
}

#[test]
fn a_branch_that_stays_locked_on_another_host_is_not_taken_for_a_race() {
    let (admin, _) = admin_of_remote();
    let host = Server::git_host(&admin);
    write_old(&admin.registry().join("refs/heads/main.lock"));
    user_of(&admin, &host, "home").publish([Skill::new("base@1.0.0")]).failed().says("any old `main.lock`");
}

#[test]
fn replicas_with_no_data_folder_share_reports_and_keep_them_over_a_restart() {
    let (admin, url) = admin_of_remote();
    let start = || Server::spawn(&mut Server::command(&admin.user("service"), &url));
    let (first, second) = (start(), start());
    admin.install([Skill::function("orders@1.0.0", "def run():\n    return {}\n")]);
    admin.call("orders", serde_json::json!({}), &[]);
    admin.run(["report", "--registry", &first.url]).ok();
    drop(first);
    for server in [second, start()] {
        let token = admin.run(["token", "--registry", &server.url]).ok().stdout;
        let request = ureq::get(format!("{}/api/v1/usage/orders", server.url));
        let answer = request.header("authorization", format!("Bearer {}", token.trim())).call().unwrap();
        let usage: serde_json::Value = serde_json::from_reader(answer.into_body().into_reader()).unwrap();
        assert_eq!(usage[0]["version"], "1.0.0", "{usage}");
    }
}

#[test]
fn twenty_racing_publishes_all_land() {
    let (admin, _) = admin_of_remote();
    let key = admin.home.join("key").display().to_string();
    thread::scope(|scope| {
        for index in 0..20 {
            let machine = admin.user(&format!("machine{index}")).variable("SKILLPKG_KEY", &key);
            // Half of them extend the same log.
            let id = if index % 2 == 0 { format!("own{index}@1.0.0") } else { format!("shared@{index}.0.0") };
            scope.spawn(move || machine.publish([Skill::new(&id)]).ok());
        }
    });
    assert_eq!(verified_releases(&admin), 20);
}

#[test]
fn replicas_read_each_others_writes_and_outlive_their_upstream() {
    let (admin, url) = admin_of_remote();
    let servers = ["first", "second"].map(|name| replica(&admin, &url, name));
    let [first, second] = servers.each_ref().map(|server| admin.variable("SKILL_REPO_URL", &server.url));
    for version in ["base@1.0.0", "base@1.0.1", "base@1.0.2"] {
        first.publish([Skill::new(version)]).ok();
        second.run(["install", version]).ok();
    }
    fs_err::rename(admin.registry(), admin.path("away")).unwrap();
    let reader = second.user("reader").project("cold");
    reader.run(["install", "base@1.0.2"]).ok();
    reader.refused(["install", "unknown"]).says("no skill is named");
    first.publish([Skill::new("base@1.0.3")]).failed().says("upstream git remote");
    fs_err::rename(admin.path("away"), admin.registry()).unwrap();
    first.publish([Skill::new("base@1.0.3")]).ok();
}

#[test]
fn a_replica_keeps_the_words_of_its_upstream_to_itself() {
    let (admin, url) = admin_of_remote();
    let server = replica(&admin, &url, "first");
    write_program(&admin.registry().join("hooks/pre-receive"), "echo frozen by the host >&2; exit 1");
    let publish = |world: &World| world.publish([Skill::new("base@1.0.0")]).failed();
    publish(&admin).says("frozen by the host");
    let refusal = publish(&admin.variable("SKILL_REPO_URL", &server.url)).says("look at its log").to_string();
    assert!(!refusal.contains("frozen") && !refusal.contains("file://"), "{refusal}");
}

#[test]
fn two_hundred_publishes_survive_a_killed_replica() {
    let (admin, url) = admin_of_remote();
    let servers = ["first", "second"].map(|name| replica(&admin, &url, name));
    let users = servers.each_ref().map(|server| admin.variable("SKILL_REPO_URL", &server.url));
    let [doomed, _survivor] = servers;
    let (doomed, next) = (Mutex::new(Some(doomed)), AtomicUsize::new(0));
    let publish = |mut replica: usize| {
        while let index @ ..200 = next.fetch_add(1, Ordering::SeqCst) {
            if index == 100 {
                drop(doomed.lock().unwrap().take());
            }
            let skill = Skill::new(&format!("skill{index}@1.0.0"));
            let outcome = users[replica].publish([skill.clone()]);
            if outcome.code != Some(0) {
                assert!(replica == 0 && doomed.lock().unwrap().is_none(), "{outcome}");
                replica = 1;
                users[replica].publish([skill]).ok();
            }
        }
    };
    thread::scope(|scope| (0..4).for_each(|worker| drop(scope.spawn(move || publish(worker % 2)))));
    // Each was acknowledged once, and none was sent again after that.
    assert_eq!(verified_releases(&admin), 200);
    assert_eq!(verified_releases(&users[1]), 200);
    let restarted = replica(&admin, &url, "first");
    assert_eq!(verified_releases(&admin.variable("SKILL_REPO_URL", &restarted.url)), 200);
}

/// How many loose objects there are, and how many of them are large.
fn loose(repository: &Path) -> (usize, usize) {
    let mut files = files_in(&repository.join("objects"));
    files.retain(|path, _| path.len() == 41);
    (files.len(), files.values().filter(|bytes| bytes.len() > 1 << 20).count())
}

#[test]
fn repacking_keeps_everything_and_needs_no_git_to_write() {
    let world = World::with_registry();
    let without_git = world.variable("PATH", "");
    without_git.publish([large("large@1.0.0")]).ok();
    for batch in 0..24 {
        without_git.publish((0..12).map(|it| Skill::new(&format!("skill{batch}x{it}@1.0.0")))).ok();
    }
    assert!(loose(&world.registry()).0 > 1000);
    let [abandoned, in_use] = ["tmp_abandoned", "tmp_in_use"].map(|name| world.registry().join("objects").join(name));
    write_old(&abandoned);
    write(&in_use, "");
    thread::scope(|scope| {
        scope.spawn(|| verified_releases(&world.user("reader")));
        scope.spawn(|| world.publish([Skill::new("one@1.0.0")]).ok());
        world.publish([Skill::new("another@1.0.0")]).ok();
    });
    let (all, large) = loose(&world.registry());
    assert!(all < 20 && large == 1, "{all} loose objects, {large} of them large");
    assert!(!abandoned.exists() && in_use.exists());
    assert_eq!(verified_releases(&world), 291);
    world.git(&world.registry(), ["fsck", "--strict"]);
}
