//! `pack`, `publish`, `yank`, `info`, and the commands for registries, keys and the cache.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use skillpkg_format::log::{Check, REGISTRY_LOG, RegistryAction, RegistryLog, skill_log_path};
use skillpkg_format::{Digest, SecretKey};

use crate::support::{Server, Skill, World, files_in, read, write};

/// `name@version` of each entry of a list in `publish --json`.
fn releases(list: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    list.as_array().unwrap().iter().map(|it| text(&it["name"]) + "@" + &text(&it["version"])).collect()
}

fn lay_out(world: &World, skills: impl IntoIterator<Item = (&'static str, Skill)>) {
    skills.into_iter().for_each(|(folder, skill)| skill.write_to(&world.project.join(folder)));
}

fn commits(world: &World) -> usize {
    world.git(&world.registry(), ["rev-list", "--count", "main"]).parse().unwrap()
}

/// Commits what `edit` does to a clone of the registry.
fn push(world: &World, edit: impl FnOnce(&std::path::Path)) {
    let clone = tempfile::tempdir_in(world.path("")).unwrap();
    world.git(clone.path(), ["clone", world.registry().to_str().unwrap(), "."]);
    edit(clone.path());
    world.git(clone.path(), ["commit", "--all", "--message", "Edit"]);
    world.git(clone.path(), ["push"]);
}

fn key_of(world: &World) -> SecretKey {
    SecretKey::load_or_create(&world.home.join("key")).unwrap()
}

/// Appends to `registry.log`, signed by `admin`.
fn govern(admin: &World, action: impl FnOnce(&RegistryLog) -> RegistryAction) {
    push(admin, |clone| {
        let text = read(&clone.join(REGISTRY_LOG));
        let log = RegistryLog::read(text.as_bytes(), Check::All).unwrap();
        let (_, line) = log.clone().append(action(&log), &key_of(admin), jiff::Timestamp::now()).unwrap();
        write(&clone.join(REGISTRY_LOG), text + &line);
    });
}

#[test]
fn a_tree_is_one_commit_in_dependency_order_and_again_is_none() {
    let world = World::with_registry();
    let (app, middle) = (Skill::new("app@1.0.0").needs("middle@^2"), Skill::new("middle@2.1.0").needs("zlib@1"));
    lay_out(&world, [("a", app), ("deep/m", middle), ("z", Skill::new("zlib@1.0.0"))]);
    let first = world.run(["publish", "--json"]).ok().json();
    assert_eq!(releases(&first["published"]), ["zlib@1.0.0", "middle@2.1.0", "app@1.0.0"]);

    let again = world.run(["publish", "--json"]).ok().json();
    assert_eq!(
        (releases(&again["unchanged"]).len(), &again["published"], &again["failed"]),
        (3, &json!([]), &json!([]))
    );
    assert_eq!(commits(&world), 2);
    world.run(["registry", "verify"]).ok().says("Verified 3 releases of 3 skills");
}

#[test]
fn skills_that_need_each_other_are_published_together() {
    World::new().publish([Skill::new("a@1.0.0").needs("b@^1"), Skill::new("b@1.0.0").needs("a@^1")]).ok();
}

#[test]
fn other_files_under_a_taken_version_are_refused() {
    let world = World::with_registry();
    world.publish([Skill::new("pdf@1.0.0"), Skill::new("pdf@1.0.1")]).ok();
    lay_out(&world, [("pdf", Skill::new("pdf@1.0.0").file("more.md", "More."))]);
    insta::assert_snapshot!(world.run(["publish", "pdf"]), @"
    exit 1
    error: pdf: `pdf@1.0.0` is already published with other files
    hint: a published version never changes: set the version of `pdf` to `1.0.2`, or publish with `--bump`
    ");
}

#[test]
fn a_skill_with_no_version_counts_its_changes() {
    let world = World::new();
    let publish = |body: &str| {
        world.write("notes/SKILL.md", format!("---\nname: notes\ndescription: Takes notes.\n---\n{body}\n"));
        let result = world.run(["publish", "--json"]).ok().json();
        format!("+{} ={}", releases(&result["published"]).concat(), releases(&result["unchanged"]).concat())
    };
    assert_eq!(publish("One."), "+notes@1.0.0 =");
    assert_eq!(publish("One."), "+ =notes@1.0.0");
    assert_eq!(publish("Two."), "+notes@1.0.1 =");
    world.run(["yank", "notes@1.0.1"]).ok();
    assert_eq!(publish("Two."), "+ =notes@1.0.1");
    assert_eq!(publish("Three."), "+notes@1.0.2 =");
}

#[test]
fn a_dependency_needs_an_unyanked_version_in_range() {
    let world = World::with_registry();
    world.publish([Skill::new("pdf@1.0.0"), Skill::new("pdf@2.0.0")]).ok();
    world.run(["yank", "pdf@2.0.0"]).ok();
    for (need, cause) in [("docx@^1", "no skill has that name"), ("pdf@^2", "is yanked"), ("pdf@^3", "there is 1.0.0")]
    {
        world.publish([Skill::new("app@1.0.0").needs(need)]).failed().says(need).says(cause);
    }
    world.publish([Skill::new("app@1.0.0").needs("pdf@^1")]).ok();
}

#[test]
fn one_fault_publishes_nothing_and_keep_going_holds_back_only_dependents() {
    let world = World::with_registry();
    world.publish([Skill::new("base@1.0.0"), Skill::new("broken@1.0.0")]).ok();
    lay_out(
        &world,
        [
            ("base", Skill::new("base@1.0.0").file("more.md", "More.")),
            ("broken", Skill::new("broken@1.1.0").file("SKILL.md", b"\xff\x00")),
            ("child", Skill::new("child@1.0.0").needs("base@^1")),
            ("cousin", Skill::new("cousin@1.0.0").needs("broken@^1")),
            ("free", Skill::new("free@1.0.0")),
            ("grandchild", Skill::new("grandchild@1.0.0").needs("child@^1")),
        ],
    );
    let failed = |result: &Value| {
        let paths =
            result["failed"].as_array().unwrap().iter().map(|it| it["path"].as_str().unwrap().replace("./", ""));
        paths.collect::<Vec<_>>().join(" ")
    };
    let strict = world.run(["publish", "--json"]).failed().says("nothing was published").json();
    assert_eq!((failed(&strict), &strict["published"], commits(&world)), ("base broken".into(), &json!([]), 2));

    let rest = world.run(["publish", "--keep-going", "--json"]).failed().says("held back").json();
    assert_eq!(failed(&rest), "base broken child cousin grandchild");
    assert_eq!((releases(&rest["published"]), commits(&world)), (vec!["free@1.0.0".to_owned()], 3));
}

#[test]
fn a_dry_run_makes_no_key_and_no_registry_and_needs_only_read_access() {
    let world = World::new();
    lay_out(&world, [("pdf", Skill::new("pdf@1.0.0").file("guide.md", "A guide."))]);
    world.run(["publish", "--dry-run"]).ok().says("guide.md").says("Would publish 1 skill");
    assert!(!world.home.exists());

    let world = World::with_registry();
    world.publish([Skill::new("pdf@1.0.0")]).ok();
    let visitor = world.user("visitor");
    lay_out(&visitor, [("new", Skill::new("pdf@1.1.0")), ("taken", Skill::new("pdf@1.0.0").file("more.md", "More."))]);
    visitor.run(["publish", "new", "--dry-run"]).ok().says("was not checked");
    visitor.run(["publish", "taken", "--dry-run"]).failed().says("already published");
    assert_eq!((visitor.home.join("key").exists(), commits(&world)), (false, 2));
}

#[test]
fn only_members_publish_and_only_to_their_own_names() {
    let admin = World::with_registry();
    admin.publish([Skill::new("pdf@1.0.0")]).ok();
    lay_out(&admin, [("pdf", Skill::new("pdf@2.0.0"))]);
    let stranger = admin.user("stranger");
    let key = stranger.run(["key", "show"]).ok().stdout;
    stranger.run(["publish"]).failed().says("not a member").says(key.trim());

    let publisher = admin.member("publisher", "publisher");
    publisher.run(["publish", "--dry-run"]).failed().says("`pdf` is owned by `home`");
    publisher.run(["publish"]).failed().says("`pdf` is owned by `home`");
    publisher.run(["yank", "pdf@1.0.0"]).failed().says("`pdf` is owned by `home`");
    publisher.run(["publish", "--name", "my-pdf"]).ok().says("my-pdf@2.0.0");
    assert_eq!(admin.run(["info", "MY_PDF", "--json"]).ok().json()["owners"], json!(["publisher"]));
    admin.run(["registry", "verify"]).ok();
}

#[test]
fn a_revocation_voids_cached_entries_and_verify_lists_them() {
    let admin = World::with_registry();
    let publisher = admin.member("publisher", "publisher");
    publisher.publish([Skill::new("pdf@1.0.0")]).ok();
    admin.run(["info", "pdf"]).ok();
    let key = key_of(&publisher).public();
    govern(&admin, |log| {
        RegistryAction::Revoke(skillpkg_format::log::Revocation { key, registry: log.head(), skills: [].into() })
    });
    admin.run(["info", "pdf"]).failed().says("no skill is named `pdf`");
    let void = json!([{ "log": skill_log_path(&"pdf".parse().unwrap()), "line": 1, "reason": "the key of `publisher` is revoked" }]);
    assert_eq!(admin.run(["registry", "verify", "--json"]).ok().json()["void"], void);
    admin.publish([Skill::new("pdf@1.0.0")]).failed().says("taken by a void entry");
}

#[test]
fn verify_finds_every_fault_without_the_cache() {
    let world = World::with_registry();
    world.publish(["a", "b", "c", "d"].map(|name| Skill::new(&format!("{name}@1.0.0")))).ok();
    let digest =
        world.run(["info", "d", "--json"]).ok().json()["versions"][0]["digest"].as_str().unwrap().parse().unwrap();
    push(&world, |clone| {
        write(&clone.join(skillpkg_format::log::package_path(&digest)), "other bytes");
        for log in ["a", "c"].map(|name| clone.join(skill_log_path(&name.parse().unwrap()))) {
            write(&log, read(&log).replace("Does", "Undoes"));
        }
    });
    world
        .run(["registry", "verify"])
        .failed()
        .says("3 faults")
        .says("log of `a`")
        .says("log of `c`")
        .says("tarball of `d`");
}

/// Twenty publishes at once by one user: ten skills, and ten versions of one more.
fn race(world: &World) {
    let ids = (0..10).flat_map(|number| [format!("skill{number}@1.0.0"), format!("shared@1.{number}.0")]);
    std::thread::scope(|scope| {
        for id in ids {
            scope.spawn(move || {
                let outcome = world.publish([Skill::new(&id)]).ok();
                assert!(!outcome.stderr.contains("warning"), "{outcome}");
            });
        }
    });
    world.run(["registry", "verify"]).ok().says("Verified 20 releases of 11 skills");
}

#[test]
fn twenty_publishes_at_once_all_land_though_they_race_to_make_the_key_and_registry() {
    race(&World::new());
}

#[test]
fn twenty_publishes_at_once_all_land_over_http() {
    let world = World::with_registry();
    let server = Server::start(&world, &world.registry());
    race(&world.variable("SKILL_REPO_URL", &server.url));
}

#[test]
fn a_checkout_behind_a_static_server_installs_and_takes_no_writes() {
    let world = World::with_registry();
    world.publish([Skill::new("app@1.0.0").needs("pdf@^1"), Skill::new("pdf@1.0.0")]).ok();
    world.git(&world.path(""), ["clone", "registry.git", "checkout"]);
    let server = Server::static_files(&world.path("checkout"));
    let world = world.variable("SKILL_REPO_URL", &server.url);
    let user = world.user("user");
    user.run(["install", "app"]).ok();
    assert_eq!(user.listed("dev"), ["app@1.0.0", "pdf@1.0.0"]);
    world.publish([Skill::new("pdf@1.1.0")]).failed();
    Skill::new("pdf@1.0.0").file("more", "x").write_to(&world.project.join("pdf"));
    world.refused(["publish", "./pdf", "--bump"]).says("is read-only");
    let writable = Server::start(&world, &world.registry());
    world.run(["publish", "./pdf", "--bump", "--registry", &writable.url]).ok().says("pdf@1.0.1");
    world.run(["registry", "verify"]).failed().says("cannot list");
}

#[test]
fn yank_is_idempotent_keeps_a_security_flag_and_can_be_undone() {
    let world = World::with_registry();
    world.publish([Skill::new("pdf@1.0.0"), Skill::new("pdf@1.1.0")]).ok();
    world.run(["yank", "pdf@1.1.0", "--security"]).ok().says("Yanked pdf@1.1.0");
    world.run(["yank", "pdf@1.1.0"]).ok().says("already yanked");
    world.run(["yank", "pdf@1.1.0", "--reason", "leaks \u{1b}[31mpages"]).ok();
    world.run(["info", "pdf"]).ok().says("pdf 1.0.0").says("yanked for security: leaks \\u001b[31mpages");
    world.run(["yank", "pdf@1.1.0", "--undo"]).ok().says("Restored");
    assert_eq!(world.run(["info", "pdf", "--json"]).ok().json()["versions"][1]["yanked"], false);
    assert_eq!(commits(&world), 5);

    world.run(["yank", "pdf@9.0.0"]).failed().says("has no version 9.0.0");
    world.run(["yank", "pdg@1.0.0"]).failed().says("did you mean `pdf`?");
    assert_eq!(world.run(["yank", "pdf@^1"]).says("exact version").code, Some(2));
}

#[test]
fn info_narrows_to_a_range_and_reading_creates_no_registry() {
    let world = World::new();
    world.run(["info", "pdf"]).failed().says("no skill is named `pdf`").says("exists only on this machine");
    assert!(!world.home.exists());
    world.publish([Skill::new("pdf@1.0.0"), Skill::new("pdf@2.0.0")]).ok();
    let info = world.run(["info", "pdf@^1", "--json"]).ok().json();
    assert_eq!((&info["description"], &info["owners"]), (&json!("Does what pdf does."), &json!(["home"])));
    let [only] = &info["versions"].as_array().unwrap()[..] else { panic!("{info}") };
    assert_eq!(json!([only["version"], only["yanked"], only["deprecated"]]), json!(["1.0.0", false, false]));
    world.run(["info", "pdf@^3"]).failed().says("no version of `pdf` matches `^3`");
}

#[test]
fn pack_writes_the_tarball_that_is_published_and_never_packs_its_own_output() {
    let world = World::new();
    lay_out(&world, [(".", Skill::new("pdf@1.0.0"))]);
    world.run(["pack"]).ok().says("SKILL.md").says(".skillpkg/packed/pdf-1.0.0.tar.gz");
    let packed = Digest::of(fs_err::read(world.project.join(".skillpkg/packed/pdf-1.0.0.tar.gz")).unwrap());
    assert_eq!(world.run(["publish", "--json"]).ok().json()["published"][0]["digest"], json!(packed));
    assert_eq!(world.run(["pack", "--out", "../out", "--json"]).ok().json()["packed"][0]["digest"], json!(packed));
    assert_eq!(files_in(&world.path("out")).into_keys().collect::<BTreeSet<_>>(), ["pdf-1.0.0.tar.gz".into()].into());
    for out in [".", "dist", "dist/deep"] {
        world.refused(["pack", "--out", out]).says("would become a file of `pdf`");
    }
    for (ignored, out) in [("dist/", "dist/deep"), ("dist/\n*.tar.gz", ".")] {
        world.write(".skillignore", ignored);
        let digest = || world.run(["pack", "--out", out, "--json"]).ok().json()["packed"][0]["digest"].take();
        assert_eq!(digest(), digest());
    }
}

#[test]
fn a_key_comes_from_the_home_a_file_or_a_variable() {
    let world = World::new();
    let line = world.run(["key", "show"]).ok().stdout;
    assert_eq!(line, format!("{}\n", key_of(&world).public()));
    let (file, other) = (world.home.join("key"), world.user("other"));
    for value in [file.display().to_string(), read(&file), read(&file).replace('\n', "\r\n")] {
        assert_eq!(other.variable("SKILLPKG_KEY", &value).run(["key", "show"]).ok().stdout, line);
    }
    other.variable("SKILLPKG_KEY", "missing").run(["key", "show"]).failed().says("names no file");
    assert!(!other.home.exists() && !other.project.join("missing").exists());
}

#[test]
fn init_never_replaces_a_registry_and_cleaning_the_cache_keeps_one() {
    let world = World::new();
    world.run(["registry", "init", "team.git"]).ok().says("second admin");
    world.run(["registry", "init", "team.git"]).failed().says("already a registry");

    world.publish([Skill::new("pdf@1.0.0")]).ok();
    assert_eq!(world.run(["cache", "dir"]).ok().stdout.trim(), world.home.join("cache").to_str().unwrap());
    let size = || world.run(["cache", "size", "--json"]).ok().json()["bytes"].as_u64().unwrap();
    assert!(size() > 0);
    world.run(["cache", "clean"]).ok();
    assert_eq!(size(), 0);
    world.run(["info", "pdf", "--offline"]).failed().says("not in the cache");
    world.run(["info", "pdf"]).ok();
}
