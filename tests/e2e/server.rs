//! The command line against `skillpkg-server` and a static server. The protocol is tested in `remotes`.

use std::thread;

use crate::support::{Server, Skill, World, files_in};

/// A user whose registry is reached only through a server.
fn served() -> (World, Server) {
    let world = World::with_registry();
    let server = Server::start(&world, &world.registry());
    (world.variable("SKILL_REPO_URL", &server.url), server)
}

fn chain() -> [Skill; 3] {
    [Skill::new("top@1.0.0").needs("middle@^1"), Skill::new("middle@1.0.0").needs("base@^1"), Skill::new("base@1.0.0")]
}

#[test]
fn a_server_and_a_static_checkout_install_the_same_files_and_lock() {
    let (author, _server) = served();
    author.publish(chain()).ok();
    let first = author.user("reader").project("through-server");
    first.run(["install", "top"]).ok();
    assert_eq!(first.listed("dev"), ["base@1.0.0", "middle@1.0.0", "top@1.0.0"]);

    author.git(&author.path(""), ["clone", "registry.git", "checkout"]);
    let files = Server::static_files(&author.path("checkout"));
    let second = author.user("other-reader").project("through-files").variable("SKILL_REPO_URL", &files.url);
    second.run(["install", "top"]).ok();
    assert_eq!(second.read("skillpkg.dev.lock"), first.read("skillpkg.dev.lock"));
    let installed = |world: &World| files_in(&world.project.join(".skillpkg/dev/base"));
    assert_eq!(installed(&second), installed(&first));

    author.variable("SKILL_REPO_URL", &files.url).publish([Skill::new("extra@1.0.0")]).failed().says("read-only");
}

#[test]
fn twenty_publishes_at_once_through_the_server_and_beside_it_all_land() {
    let (through, _server) = served();
    let beside = through.variable("SKILL_REPO_URL", &through.registry().display().to_string());
    thread::scope(|scope| {
        for (index, world) in [&through, &beside].into_iter().cycle().take(20).enumerate() {
            scope.spawn(move || world.publish([Skill::new(&format!("skill{index}@1.0.0"))]).ok());
        }
    });
    through.run(["install".to_owned()].into_iter().chain((0..20).map(|index| format!("skill{index}")))).ok();
    assert_eq!(through.listed("dev").len(), 20);
    through.run(["registry", "verify"]).ok();
    through.git(&through.registry(), ["fsck", "--strict"]);
}

#[test]
fn a_stranger_cannot_publish_and_is_told_whom_to_ask() {
    let (admin, _server) = served();
    admin.user("stranger").publish([Skill::new("base@1.0.0")]).failed().says("member add");
    assert_eq!(admin.git(&admin.registry(), ["rev-list", "--count", "main"]), "1");
}

#[test]
fn a_url_that_is_no_registry_is_named_as_such() {
    let world = World::new();
    let site = Server::static_files(&world.project("site").project);
    world.variable("SKILL_REPO_URL", &site.url).refused(["install", "top"]).says("there is no registry at");
    world
        .refused(["install", "top", "--registry", "skills.example.com/team"])
        .says("`https://skills.example.com/team`");
}
