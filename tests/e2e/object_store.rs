//! Registries whose tarballs are in SeaweedFS, and purging with and without it.

use skillpkg_format::log::{Check, Release, SkillAction, SkillLog, package_path};
use skillpkg_format::{Digest, Name, SecretKey};
use skillpkg_registry::remote::{Submission, Tarball};
use skillpkg_registry::store::Store;
use skillpkg_registry::store::outside;

use crate::support::weed::{SECRET, Weed};
use crate::support::{Outcome, Server, Skill, World};

/// Someone with an empty cache and project, and no credentials, who reads through `server`.
fn reader(server: &Server) -> World {
    World::new().variable("SKILL_REPO_URL", &server.url)
}

fn tarball_path(world: &World, name: &str) -> String {
    let log = Store::open(&world.registry()).unwrap().snapshot().unwrap().skill_log(&name.parse().unwrap()).unwrap();
    let (_, rest) = str::from_utf8(&log).unwrap().split_once(r#""digest":"sha256:"#).unwrap();
    package_path(&Digest::from_hex(&rest[..64]).unwrap())
}

fn is_served(server: &Server, path: &str) -> bool {
    match ureq::get(format!("{}/{path}", server.url)).call() {
        Err(ureq::Error::StatusCode(404)) => false,
        outcome => outcome.unwrap().status() == 200,
    }
}

fn files_in_git(world: &World) -> String {
    world.git(&world.registry(), ["ls-tree", "-r", "--name-only", "main"])
}

#[test]
fn tarballs_go_to_the_bucket_and_install_from_disk_and_through_a_server() {
    let Some(weed) = Weed::start() else { return };
    let world = &weed.world;
    let noise: Vec<u8> = (0..100_000u32).flat_map(|index| Digest::of(index.to_le_bytes()).0).collect();
    let parts = (0..30).map(|index| format!("part-{index}"));
    let all =
        parts.clone().fold(Skill::new("all@1.0.0").file("noise.bin", noise), |all, it| all.needs(&format!("{it}@1")));
    world.publish(parts.map(|name| Skill::new(&format!("{name}@1.0.0"))).chain([all])).ok();
    let server = Server::start(world, &world.registry());
    let through_server = world.variable("SKILL_REPO_URL", &server.url).variable("AWS_ACCESS_KEY_ID", "");
    through_server.publish([Skill::new("late@1.0.0")]).ok();

    let bucket = weed.bucket();
    assert_eq!(bucket.list("").unwrap().len(), 32);
    assert!(!files_in_git(world).contains("packages/"));
    for user in [world.user("on-disk"), reader(&server)] {
        user.run(["install", "all", "late"]).ok();
        assert_eq!(user.listed("dev").len(), 32);
        user.run(["registry", "verify"]).ok();
    }

    // One more than a page of a listing holds.
    let keys: Vec<_> = (0..1001).map(|index| format!("many/{index:04} +é")).collect();
    keys.iter().for_each(|key| bucket.put(key, b"").unwrap());
    assert_eq!(bucket.list("many/").unwrap(), keys);
    assert_eq!(bucket.get("absent").unwrap(), None);
}

#[test]
fn bad_credentials_a_changed_object_and_a_lost_store_are_refused() {
    let Some(weed) = Weed::start() else { return };
    let (world, bucket) = (weed.world.clone(), weed.bucket());
    world.publish([Skill::new("first@1.0.0"), Skill::new("second@1.0.0")]).ok();
    let tip = || world.git(&world.registry(), ["rev-parse", "main"]);
    let (before, next) = (tip(), || [Skill::new("next@1.0.0")]);

    world.variable("AWS_ACCESS_KEY_ID", "").publish(next()).failed().says("set `AWS_ACCESS_KEY_ID`");
    let mut keyless = Server::command(&world.variable("AWS_ACCESS_KEY_ID", ""), world.registry());
    Outcome::new(keyless.output().unwrap(), &world.path("")).failed().says("set `AWS_ACCESS_KEY_ID`");
    let wrong = world.variable("AWS_SECRET_ACCESS_KEY", "mistyped-secret");
    for outcome in [wrong.publish(next()), wrong.user("other").refused(["install", "first"])] {
        let shown = outcome.failed().says("SignatureDoesNotMatch").to_string();
        assert!(!shown.contains("mistyped-secret") && !shown.contains("X-Amz"), "{shown}");
    }
    let misled = Server::start(&wrong, &world.registry());
    reader(&misled).refused(["install", "first"]).says("SignatureDoesNotMatch").says("tell whoever runs the server");
    let misspelt = outside::check("s3://skils", &weed.credentials).unwrap_err();
    assert!(misspelt.message.contains("NoSuchBucket"), "{misspelt}");

    let server = Server::start(&world, &world.registry());
    let path = tarball_path(&world, "first");
    let original = bucket.get(&path).unwrap().unwrap();
    bucket.put(&path, &bucket.get(&tarball_path(&world, "second")).unwrap().unwrap()).unwrap();
    reader(&server).refused(["install", "first"]).says("first");
    world.run(["registry", "verify"]).failed().says("first");
    bucket.delete(&path).unwrap();
    reader(&server).refused(["install", "first"]).says("is missing");
    bucket.put(&path, &original).unwrap();
    reader(&server).run(["install", "first"]).ok();

    drop(weed);
    for publisher in [&world, &world.variable("SKILL_REPO_URL", &server.url)] {
        let shown = publisher.publish(next()).failed().says("cannot reach the object store").to_string();
        assert!(!shown.contains(SECRET) && !shown.contains("X-Amz"), "{shown}");
    }
    world.user("other").refused(["install", "second"]).says("cannot reach the object store");
    assert_eq!(tip(), before);
}

/// Purges `leak`, which a running server has in memory. Returns its tarball's path.
fn purge(world: &World) -> String {
    let publisher = world.member("publisher", "publisher");
    publisher.publish([Skill::new("leak@1.0.0"), Skill::new("kept@1.0.0")]).ok();
    world.run(["install", "leak"]).ok();
    let (server, path) = (Server::start(world, &world.registry()), tarball_path(world, "leak"));
    publisher.refused(["yank", "leak@1.0.0", "--purge"]).says("only an admin");
    assert!(is_served(&server, &path));

    world.run(["yank", "leak@1.0.0", "--purge"]).ok().says("Purged").says("git history");
    assert!(!is_served(&server, &path) && is_served(&server, &tarball_path(world, "kept")));
    let clone = world.user("newcomer").project("clone");
    ["skillpkg.toml", "skillpkg.dev.lock"].iter().for_each(|file| clone.write(file, world.read(file)));
    clone.run(["install"]).failed().says("purged");
    world.refused(["yank", "leak@1.0.0", "--undo"]).says("final");
    world.run(["registry", "verify"]).ok();
    world.git(&world.registry(), ["fsck", "--strict"]);
    path
}

#[test]
fn a_purge_takes_the_tarball_out_of_the_tree() {
    let world = World::with_registry();
    let path = purge(&world);
    assert!(!files_in_git(&world).contains(&path));
}

#[test]
fn a_purge_deletes_the_object() {
    let Some(weed) = Weed::start() else { return };
    purge(&weed.world);
    assert_eq!(weed.bucket().list("").unwrap(), [tarball_path(&weed.world, "kept")]);
}

/// Publishes a skill whose tarball is the same under any name.
fn publish_shared(world: &World) {
    world.write("shared/SKILL.md", "---\nname: shared\ndescription: States no version.\n---\n\nSteps.\n");
    world.run(["publish", "shared"]).ok();
}

#[test]
fn a_failed_deletion_is_finished_by_purging_again_and_no_release_can_come_to_need_the_object() {
    let Some(weed) = Weed::start() else { return };
    let (world, bucket) = (&weed.world, weed.bucket());
    publish_shared(world);
    world.publish([Skill::new("kept@1.0.0")]).ok();
    let (path, purge) = (tarball_path(world, "shared"), ["yank", "shared@1.0.0", "--purge"]);
    world.variable("AWS_SECRET_ACCESS_KEY", "mistyped").run(purge).failed().says("run the same purge again");
    let bytes = bucket.get(&path).unwrap().unwrap();

    let server = Server::start(world, &world.registry());
    for location in [
        world.registry().display().to_string(),
        format!("git+file://{}", world.registry().display()),
        server.url.clone(),
    ] {
        let admin = world.variable("SKILL_REPO_URL", &location);
        bucket.put(&path, &bytes).unwrap();
        admin.run(["publish", "shared", "--name", "alias"]).failed().says("a release that was purged");
        admin.run(purge).ok();
        assert_eq!(bucket.list("").unwrap(), [tarball_path(world, "kept")]);
    }
    world.run(["registry", "verify"]).ok();
}

#[test]
fn a_publish_that_a_purge_overtakes_is_refused_and_leaves_no_object() {
    let Some(weed) = Weed::start() else { return };
    let (world, store) = (&weed.world, weed.store());
    publish_shared(world);
    let (snapshot, [shared, alias]) =
        (store.snapshot().unwrap(), ["shared", "alias"].map(|it| it.parse::<Name>().unwrap()));
    let registry = snapshot.registry().unwrap();
    let log = SkillLog::read(shared.clone(), &snapshot.skill_log(&shared).unwrap(), &registry, Check::All).unwrap();
    let published = log.latest().unwrap();
    let (digest, release) =
        (published.release.digest, Release { renamed_from: Some(shared), ..published.release.clone() });
    let key = SecretKey::load(&world.home.join("key")).unwrap().unwrap();
    let line = SkillLog::empty(alias.clone(), &registry).sign(SkillAction::Release(release), &key, published.time);
    let tarball = Tarball::Memory(snapshot.package(&digest).unwrap().unwrap().into_bytes().unwrap());
    let submission =
        Submission { skills: [(alias, line)].into(), packages: [(digest, tarball)].into(), ..Submission::default() };

    let review = store.review(&submission).unwrap();
    world.run(["yank", "shared@1.0.0", "--purge"]).ok();
    let refusal = store.accept(review, &submission).unwrap_err();
    assert!(refusal.message.contains("a release that was purged"), "{refusal}");
    assert!(weed.bucket().list("").unwrap().is_empty());
}

#[test]
fn a_tarball_stays_until_its_last_release_is_purged() {
    let world = World::with_registry();
    publish_shared(&world);
    world.run(["publish", "shared", "--name", "alias"]).ok();
    let path = tarball_path(&world, "shared");
    assert_eq!(files_in_git(&world).matches("packages/").count(), 1);
    world.run(["yank", "shared@1.0.0", "--purge"]).ok();
    assert!(files_in_git(&world).contains(&path));
    world.run(["yank", "alias@1.0.0", "--purge"]).ok();
    world.run(["publish", "shared", "--name", "third"]).failed().says("a release that was purged");
    assert!(!files_in_git(&world).contains(&path));
}

#[test]
fn two_replicas_share_tarballs_and_reports_through_one_bucket() {
    let Some(weed) = Weed::start() else { return };
    let world = &weed.world;
    let url = format!("git+file://{}", world.registry().display());
    let replica = || Server::spawn(Server::command(world, &url).arg("--public"));
    let through = |server: &Server| world.variable("SKILL_REPO_URL", &server.url);
    let (first, second) = (replica(), replica());
    through(&first).install([Skill::function("shared@1.0.0", "def run():\n    return {}\n")]);
    reader(&second).run(["install", "shared"]).ok();
    assert_eq!(weed.bucket().list("").unwrap(), [tarball_path(world, "shared")]);

    for server in [&first, &second] {
        world.call("shared", serde_json::json!({}), &[]);
        through(server).run(["report"]).ok();
    }
    assert_eq!(weed.bucket().list("reports/").unwrap().len(), 1);
    for server in [&first, &replica()] {
        assert_eq!(through(server).run(["info", "shared", "--json"]).ok().json()["projects"][0]["calls"], 2);
    }

    through(&second).run(["yank", "shared@1.0.0", "--purge"]).ok();
    assert!(weed.bucket().list("packages/").unwrap().is_empty());
}
