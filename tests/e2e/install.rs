//! Installing, locking, updating and removing.

use crate::support::{Server, Skill, World, files_in, write};

/// `report` needs `table`, which needs `text`.
pub fn publish_chain(world: &World) {
    let skills = [
        Skill::new("text@1.0.0"),
        Skill::new("text@1.1.0"),
        Skill::new("table@1.0.0").needs("text@^1"),
        Skill::new("report@2.0.0").needs("table@^1"),
        Skill::new("report@2.1.0").needs("table@^1").needs("text@^1.1").file("data/raw.bin", [0, 159, 13, 10]),
        Skill::new("report@3.0.0"),
    ];
    world.publish(skills).ok();
}

fn with_chain() -> World {
    let world = World::with_registry();
    publish_chain(&world);
    world
}

#[test]
fn a_range_installs_the_newest_match_with_its_dependencies() {
    let world = World::new();
    publish_chain(&world);
    world.run(["install", "report@^2"]).ok().says("only on this machine");
    assert_eq!(world.listed("dev"), ["report@2.1.0", "table@1.0.0", "text@1.1.0"]);
    assert_eq!(world.read("skillpkg.toml"), "[skills]\nreport = \"^2\"\n");
    assert_eq!(fs_err::read(world.project.join(".skillpkg/dev/report/data/raw.bin")).unwrap(), [0, 159, 13, 10]);
    insta::assert_snapshot!(world.run(["tree"]), @r"
    exit 0
    report 2.1.0
    ├── table 1.0.0
    │   └── text 1.1.0
    └── text 1.1.0
    ");
    world.run(["verify"]).ok();
}

#[test]
fn a_bare_name_takes_the_newest_and_a_bare_version_exactly_that() {
    let world = with_chain();
    world.run(["add", "Report", "text@1.0.0"]).ok();
    assert_eq!(world.read("skillpkg.toml"), "[skills]\nreport = \"^3.0.0\"\ntext = \"1.0.0\"\n");
    assert_eq!(world.listed("dev"), ["report@3.0.0", "text@1.0.0"]);
}

#[test]
fn edits_keep_comments_order_and_line_ends() {
    let world = with_chain();
    world.write("skillpkg.toml", "\u{feff}# Ours.\r\n[skills]\r\nTEXT = \"^1\" # why\r\n\r\n[env.qa]\r\n");
    world.run(["install", "text@^1.1", "table"]).ok();
    assert_eq!(
        world.read("skillpkg.toml"),
        "# Ours.\r\n[skills]\r\nTEXT = \"^1.1\" # why\r\ntable = \"^1.0.0\"\r\n\r\n[env.qa]\r\n"
    );
}

#[test]
fn a_conflict_reads_as_a_chain_of_requirements() {
    let world = with_chain();
    world.publish([Skill::new("text@2.0.0")]).ok();
    insta::assert_snapshot!(world.refused(["install", "report@2.0.0", "text@^2"]), @r"
    exit 1
    error: no set of versions meets every requirement
      the project requires `report@2.0.0`
        `report@2.0.0` requires `table@^1`
          `table@1.0.0` requires `text@^1`
      the project requires `text@^2`
    hint: change one of the project's ranges; `skillpkg info NAME` lists a skill's versions
    ");
    world.refused(["install", "report@^9"]).says("but the registry has only 2.0.0, 2.1.0, 3.0.0");
}

#[test]
fn slips_get_a_suggestion_and_change_nothing() {
    let world = with_chain();
    world.refused(["install", "reprot"]).says("did you mean `report`?");
    world.run(["install", "table"]).ok();
    world.refused(["remove", "tabel"]).says("did you mean `table`?");
    world.refused(["update", "tex"]).says("did you mean `text`?");
    world.refused(["list", "--env", "prdo"]).says("did you mean `prod`?");
    world.refused(["remove", "text"]).says("only as a dependency of `table`");
}

#[test]
fn a_lock_gives_a_second_user_the_same_bytes_and_works_offline() {
    let author = with_chain();
    let server = Server::start(&author, &author.registry());
    let first = author.variable("SKILL_REPO_URL", "");
    first.run(["install", "report@^2", "--registry", &server.url]).ok();
    author.publish([Skill::new("text@1.2.0")]).ok();

    let second = first.user("second").project("clone");
    for file in ["skillpkg.toml", "skillpkg.dev.lock"] {
        second.write(file, first.read(file));
    }
    second.refused(["install", "--locked", "--offline"]).says("not in the cache");
    second.run(["install", "--locked"]).ok();
    let installed = |world: &World| files_in(&world.project.join(".skillpkg/dev"));
    assert_eq!(installed(&second), installed(&first));

    let url = server.url.clone();
    drop(server);
    for flags in [&["install", "--offline", "--locked"][..], &["install"]] {
        fs_err::remove_dir_all(second.project.join(".skillpkg")).unwrap();
        second.run(flags).ok();
        assert_eq!(installed(&second), installed(&first));
    }
    assert_eq!(second.read("skillpkg.dev.lock"), first.read("skillpkg.dev.lock"));
    let uncached = second.project("uncached");
    uncached.write("skillpkg.toml", format!("[registries]\ndefault = \"{url}\"\n"));
    assert!(uncached.refused(["install", "text@1.0.0"]).stderr.contains("error: cannot reach the registry"));
    second.run(["cache", "clean"]).ok();
    second.run(["verify"]).ok();
}

#[test]
fn the_same_inputs_lock_to_the_same_bytes() {
    let world = with_chain();
    let other = world.user("other").project("elsewhere");
    world.run(["install", "text@^1", "report@^2"]).ok();
    other.write("skillpkg.toml", "[skills]\nreport = \"^2\"\ntext = \"^1\"\n");
    other.run(["lock"]).ok();
    assert_eq!(other.read("skillpkg.dev.lock"), world.read("skillpkg.dev.lock"));
    assert!(!other.project.join(".skillpkg/dev").exists());
}

#[test]
fn only_update_moves_a_locked_version() {
    let world = with_chain();
    world.run(["install", "table"]).ok();
    world.publish([Skill::new("text@1.2.0"), Skill::new("table@1.1.0").needs("text@^1")]).ok();
    world.run(["install", "report@^2"]).ok();
    assert_eq!(world.listed("dev"), ["report@2.1.0", "table@1.0.0", "text@1.1.0"]);
    let before = files_in(&world.project);
    world.run(["update", "--dry-run"]).ok().says("1.1.0 → 1.2.0");
    assert_eq!(files_in(&world.project), before);
    world.run(["update", "table"]).ok();
    assert_eq!(world.listed("dev"), ["report@2.1.0", "table@1.1.0", "text@1.1.0"]);
    world.run(["update"]).ok();
    assert!(world.read(".skillpkg/dev/text/SKILL.md").contains("1.2.0"));
}

#[test]
fn remove_changes_settings_lock_and_folders_together() {
    let world = with_chain();
    world.run(["install", "report@^2", "text"]).ok();
    world.run(["remove", "report"]).ok();
    assert_eq!(world.listed("dev"), ["text@1.1.0"]);
    assert!(!world.read("skillpkg.toml").contains("report") && !world.read("skillpkg.dev.lock").contains("table"));
    assert_eq!(fs_err::read_dir(world.project.join(".skillpkg/dev")).unwrap().count(), 1);
}

#[test]
fn locked_refuses_a_stale_or_absent_lock() {
    let world = with_chain();
    world.write("skillpkg.toml", "[skills]\nreport = \"^2\"\n");
    world.refused(["install", "--locked"]).says("has no lock");
    world.run(["install"]).ok();
    for stale in ["report = \"^3\"", "", "report = \"^2\"\ntext = \"^1\""] {
        world.write("skillpkg.toml", format!("[skills]\n{stale}\n"));
        world.refused(["install", "--frozen"]).says("does not match");
    }
}

#[test]
fn a_yanked_version_stays_in_its_lock_and_is_not_chosen_anew() {
    let world = with_chain();
    world.run(["install", "text"]).ok();
    world.run(["yank", "text@1.1.0"]).ok();
    world.run(["install"]).ok().says("`text@1.1.0` is yanked");
    let other = world.project("other");
    other.refused(["install", "text@1.1.0"]).says("yanked");
    other.run(["install", "text@^1"]).ok();
    assert_eq!(other.listed("dev"), ["text@1.0.0"]);
    world.run(["yank", "text@1.1.0", "--undo"]).ok();
    assert!(!world.run(["install"]).ok().stderr.contains("yanked"));
}

#[test]
fn a_lock_is_untrusted() {
    let world = with_chain();
    world.run(["install", "table"]).ok();
    let lock = world.read("skillpkg.dev.lock");
    let values = |key: &str| lock.lines().filter(|line| line.starts_with(key)).collect::<Vec<_>>();
    let clone = world.project("clone");
    clone.write("skillpkg.toml", world.read("skillpkg.toml"));
    for (forged, message) in [
        (lock.replacen(values("digest")[0], values("digest")[1], 1), "signed entry"),
        (lock.replacen(values("files")[0], values("files")[1], 1), "signed entry"),
        (lock.replace("version = \"1.1.0\"", "version = \"1.0.0\""), "signed entry"),
        (lock.replace("version = \"1.1.0\"", "version = \"1.7.0\""), "no such release"),
        (lock.replace("name = \"text\"", "name = \"../text\""), "is not a name"),
        (lock.replace("name = \"text\"", "name = \"other\""), "which is not locked"),
        (lock.replace("format = 1", "format = 2"), "upgrade skillpkg"),
        (format!("<<<<<<< ours\n{lock}=======\n>>>>>>> theirs\n"), "merge conflict"),
        (String::new(), "missing field `format`"),
    ] {
        clone.write("skillpkg.dev.lock", forged);
        clone.refused(["install"]).says(message);
    }
}

#[test]
fn nothing_is_written_through_a_link() {
    let world = with_chain();
    let outside = world.path("outside");
    write(&outside.join("file"), "[skills]\n");
    for (index, link) in
        [".skillpkg", ".skillpkg/dev", ".skillpkg/.state", ".skillpkg/.stage", "skillpkg.toml"].iter().enumerate()
    {
        let clone = world.project(&format!("clone{index}"));
        fs_err::create_dir_all(clone.project.join(link).parent().unwrap()).unwrap();
        let target = if link.ends_with("toml") { outside.join("file") } else { outside.clone() };
        fs_err::os::unix::fs::symlink(target, clone.project.join(link)).unwrap();
        clone.refused(["install", "text"]).says("this is a link");
        assert_eq!(files_in(&outside).into_iter().collect::<Vec<_>>(), [("file".into(), b"[skills]\n".into())]);
    }
}

#[test]
fn an_override_can_only_pick_a_mirror() {
    let world = with_chain();
    world.run(["install", "text"]).ok();
    world.git(&world.path(""), ["clone", "-q", "--bare", "registry.git", "mirror.git"]);
    world.user("reader").variable("SKILL_REPO_URL", "../mirror.git").run(["install", "table"]).ok();

    let elsewhere = world.variable("SKILL_REPO_URL", "../other.git");
    elsewhere.run(["registry", "init", "../other.git"]).ok();
    publish_chain(&elsewhere);
    for command in ["install", "update"] {
        elsewhere.refused([command]).says("registry");
    }
    let moved = world.variable("SKILL_REPO_URL", "");
    moved.write("skillpkg.toml", format!("[registries]\ndefault = \"../other.git\"\n{}", world.read("skillpkg.toml")));
    moved.refused(["install"]);
    moved.run(["update"]).ok();
}

#[test]
fn a_dependency_comes_from_its_dependents_registry_unless_the_project_names_another() {
    let world = with_chain();
    let partner = world.variable("SKILL_REPO_URL", "../partner.git");
    partner.run(["registry", "init", "../partner.git"]).ok();
    partner.publish([Skill::new("text@1.9.0"), Skill::new("chart@1.0.0").needs("text@^1")]).ok();
    world.write("skillpkg.toml", "[registries]\npartner = \"../partner.git\"\n");
    world.refused(["install", "chart"]).says("no skill is named `chart`");
    world.run(["install", "chart", "--registry", "partner"]).ok();
    assert_eq!(world.listed("dev"), ["chart@1.0.0", "text@1.9.0"]);
    world.refused(["install", "table"]).says("each need their own `text`");
    world.run(["install", "table", "text@^1"]).ok();
    assert_eq!(world.listed("dev"), ["chart@1.0.0", "table@1.0.0", "text@1.1.0"]);
}

#[test]
fn commands_in_one_project_take_turns() {
    let world = World::with_registry();
    let names: Vec<_> = (0..8).map(|index| format!("skill{index}")).collect();
    world.publish(names.iter().map(|name| Skill::new(&format!("{name}@1.0.0")))).ok();
    std::thread::scope(|scope| names.iter().for_each(|name| drop(scope.spawn(|| world.run(["install", name]).ok()))));
    assert_eq!(world.listed("dev").len(), names.len());
    world.run(["verify"]).ok();
}

#[test]
fn an_install_takes_one_round_trip_and_a_second_for_what_the_server_did_not_foresee() {
    let author = World::with_registry();
    let link = |index: usize| Skill::new(&format!("link{index}@1.0.0"));
    author.publish((0..40).map(|index| link(index).needs(&format!("link{}", index + 1))).chain([link(40)])).ok();
    let server = Server::start(&author, &author.registry());
    let proxy = crate::support::CountingProxy::start(&server.url);
    let requests_of = |user: &str, args: &[&str]| {
        author.user(user).variable("SKILL_REPO_URL", &proxy.url).run(args).ok();
        proxy.take_count()
    };
    assert_eq!(requests_of("cold", &["install", "link0"]), 1);
    assert_eq!(requests_of("cold", &["install"]), 1);
    fs_err::remove_dir_all(author.project.join(".skillpkg")).unwrap();
    assert_eq!(requests_of("locked", &["install", "--locked"]), 1);
    assert_eq!(author.listed("dev").len(), 41);

    let has = |id: &str| {
        let (name, version) = id.split_once('@').unwrap();
        assert!(author.read(&format!(".skillpkg/dev/{name}/SKILL.md")).contains(version), "{id}");
    };
    author.publish(["link40@1.1.0", "link40@1.2.0", "base@1.0.0", "base@1.1.0", "base@2.0.0"].map(Skill::new)).ok();
    author.run(["yank", "link40@1.2.0"]).ok();
    assert_eq!(requests_of("locked", &["update"]), 1);
    has("link40@1.1.0");

    // The server takes the newest in the first range that it meets, and `top` rules that one out.
    author.publish([Skill::new("top@1.0.0").needs("base@~1.0")]).ok();
    assert_eq!(requests_of("locked", &["install", "base@^1", "top"]), 2);
    has("base@1.0.0");
    author.run(["verify"]).ok();
}
