//! Environments, promotion, the gate and rollback.

use crate::support::{Server, Skill, World, files_in};

/// `notes@1.0.0`, which needs `text@^1`, runs in dev, staging and prod.
pub fn rolled_out() -> World {
    let world = World::with_registry();
    world.publish([Skill::new("text@1.0.0"), Skill::new("notes@1.0.0").needs("text@^1")]).ok();
    world.run(["install", "notes@^1"]).ok();
    promote_all(&world);
    world
}

pub fn promote_all(world: &World) {
    world.run(["promote", "staging"]).ok();
    world.run(["promote", "prod"]).ok();
}

fn release(world: &World, version: &str) {
    world.publish([Skill::new(&format!("notes@{version}")).needs("text@^1")]).ok();
    world.run(["update"]).ok();
}

fn commit(world: &World) {
    world.git(&world.project, ["init", "-q"]);
    world.git(&world.project, ["add", "-A"]);
    world.git(&world.project, ["commit", "-qm", "Change the locks"]);
}

#[test]
fn three_environments_hold_three_versions_and_promotion_takes_the_tried_one() {
    let world = rolled_out();
    release(&world, "1.1.0");
    world.run(["promote", "staging"]).ok();
    release(&world, "1.2.0");
    for (env, version) in [("dev", "1.2.0"), ("staging", "1.1.0"), ("prod", "1.0.0")] {
        assert!(world.read(&format!(".skillpkg/{env}/notes/SKILL.md")).contains(version));
    }
    insta::assert_snapshot!(world.run(["list", "--all"]), @r"
    exit 0
    Skill  dev    staging  prod
    notes  1.2.0  1.1.0    1.0.0
    text   1.0.0  1.0.0    1.0.0
    ");
    insta::assert_snapshot!(world.run(["diff", "prod", "staging"]), @r"
    exit 0
       Skill  prod   staging
    ~  notes  1.0.0  1.1.0
    ");
    let before = files_in(&world.project);
    world.run(["promote", "prod", "--dry-run"]).ok().says("1.0.0 → 1.1.0");
    assert_eq!(files_in(&world.project), before);
    world.run(["promote", "prod"]).ok();
    assert_eq!(world.listed("prod"), ["notes@1.1.0", "text@1.0.0"]);
    assert_eq!(world.read("skillpkg.prod.lock"), world.read("skillpkg.staging.lock"));
}

#[test]
fn an_environment_with_an_upstream_follows_its_lock() {
    let world = rolled_out();
    world.publish([Skill::new("notes@2.0.0")]).ok();
    world.run(["install", "notes@^2"]).ok();
    let lock = world.read("skillpkg.prod.lock");
    world.run(["install", "--env", "prod"]).ok().says("has moved ahead for `notes`");
    world.variable("SKILLPKG_ENV", "prod").run(["install", "--locked"]).ok();
    world.refused(["update", "--env", "prod"]).says("skillpkg promote prod");
    assert_eq!(world.read("skillpkg.prod.lock"), lock);
    promote_all(&world);
    assert_eq!(world.listed("prod"), ["notes@2.0.0"]);
}

#[test]
fn a_first_lock_prefers_the_versions_upstream_and_an_empty_upstream_is_passed_over() {
    let world = World::with_registry();
    world.publish([Skill::new("notes@1.0.0")]).ok();
    world.write("skillpkg.toml", "[env.eu]\nfrom = \"prod\"\n");
    world.refused(["promote", "prod"]).says("nothing upstream of `prod` has a lock");
    world.run(["install", "notes"]).ok();
    world.refused(["promote", "dev"]).says("no environment to be promoted from");
    world.publish([Skill::new("notes@1.1.0")]).ok();
    world.run(["promote", "eu"]).ok().says("`staging` has no lock");
    world.run(["install", "--env", "prod"]).ok();
    assert_eq!([world.listed("eu"), world.listed("prod")], [["notes@1.0.0"], ["notes@1.0.0"]]);
}

#[test]
fn a_dev_stand_in_never_travels() {
    let world = rolled_out();
    world.publish([Skill::new("debug@1.0.0"), Skill::new("notes@1.1.0").needs("text@^1")]).ok();
    Skill::new("notes@0.0.1").write_to(&world.project.join("mocks/notes"));
    world.run(["install", "./mocks/notes", "debug", "--env", "dev"]).ok();
    world.run(["update"]).ok();
    assert_eq!(world.listed("dev"), ["debug@1.0.0", "notes@0.0.1"]);
    world.run(["install", "--locked"]).ok();
    world.refused(["promote", "staging", "debug"]).says("never travels");
    promote_all(&world);
    assert_eq!(world.listed("prod"), ["notes@1.1.0", "text@1.0.0"]);
}

#[test]
fn a_fix_tried_in_staging_travels_and_prod_can_hold_a_skill_back() {
    let world = rolled_out();
    world.publish(["1.0.1", "1.0.2"].map(|version| Skill::new(&format!("notes@{version}")).needs("text@^1"))).ok();
    world.run(["install", "notes@1.0.1", "--env", "staging"]).ok();
    world.run(["promote", "prod"]).ok();
    assert_eq!([&world.listed("dev")[0], &world.listed("prod")[0]], ["notes@1.0.0", "notes@1.0.1"]);

    world.run(["install", "notes@1.0.1", "--env", "prod"]).ok();
    world.run(["install", "notes@1.0.2", "--env", "staging"]).ok();
    world.run(["promote", "prod"]).ok().says("holds `notes` back from 1.0.2");
    world.refused(["promote", "prod", "notes"]).says("holds `notes` back");
    assert_eq!(world.listed("prod")[0], "notes@1.0.1");
}

#[test]
fn a_skill_whose_own_line_is_removed_goes_back_to_what_upstream_tried() {
    let world = rolled_out();
    let needing = |version: &str, text: &str| Skill::new(&format!("notes@{version}")).needs(text);
    world.publish([Skill::new("text@1.1.0"), needing("1.1.0", "text@^1")]).ok();
    world.publish([Skill::new("text@2.0.0"), needing("2.0.0", "text@^2")]).ok();
    world.run(["install", "notes@2", "--env", "prod"]).ok();
    world.run(["remove", "notes", "--env", "prod"]).ok();
    assert_eq!(world.listed("prod"), ["notes@1.0.0", "text@1.0.0"]);

    world.run(["install", "notes@1.0.0", "--env", "prod"]).ok();
    world.run(["install", "notes@2"]).ok();
    world.run(["remove", "notes", "--env", "prod"]).ok();
    assert_eq!(world.listed("prod"), ["notes@1.0.0", "text@1.0.0"]);
}

#[test]
fn an_alias_outlasts_the_removal_of_an_environments_own_line() {
    let world = World::with_registry();
    world.publish(["old@1.0.0", "new@1.0.0"].map(|id| Skill::function(id, "def run(): return {}"))).ok();
    world.run(["install", "old"]).ok();
    world.run(["cutover", "old", "--to", "new", "--percent", "10"]).ok();
    world.run(["cutover", "old", "--finish"]).ok();
    world.run(["promote", "prod"]).ok();
    let lock = world.read("skillpkg.prod.lock");
    world.run(["install", "old", "--env", "prod"]).ok();
    world.run(["remove", "old", "--env", "prod"]).ok();
    assert_eq!(world.read("skillpkg.prod.lock"), lock);
}

#[test]
fn promoting_another_skill_does_not_undo_a_rollback() {
    let world = rolled_out();
    world.install([Skill::new("clock@1.0.0")]);
    world
        .publish([Skill::new("notes@1.0.1").needs("text@^1"), Skill::new("debug@1.0.0"), Skill::new("pager@1.0.0")])
        .ok();
    world.run(["install", "pager", "--env", "staging"]).ok();
    world.run(["install", "notes@1.0.1", "debug", "--env", "staging"]).ok();
    world.run(["rollback", "staging"]).ok().says("asks for something else than this lock for `debug`, `notes`");
    world.run(["promote", "staging", "clock"]).ok();
    assert_eq!(world.listed("staging"), ["clock@1.0.0", "notes@1.0.0", "pager@1.0.0", "text@1.0.0"]);
}

#[test]
fn named_skills_bring_their_dependencies_and_move_nothing_else() {
    let world = rolled_out();
    world.publish([Skill::new("chart@1.0.0").needs("text@^1"), Skill::new("clock@1.0.0")]).ok();
    world.run(["install", "chart@*", "clock@*", "notes@*"]).ok();
    world.run(["promote", "staging", "chart"]).ok();
    assert_eq!(world.listed("staging"), ["chart@1.0.0", "notes@1.0.0", "text@1.0.0"]);

    world
        .publish([
            Skill::new("text@2.0.0"),
            Skill::new("chart@2.0.0").needs("text@^2"),
            Skill::new("notes@2.0.0").needs("text@^2"),
        ])
        .ok();
    world.run(["update"]).ok();
    world.refused(["promote", "staging", "chart"]).says("would break `notes`").says("promote staging chart notes");
    world.refused(["promote", "staging", "chrat"]).says("did you mean `chart`?");
    world.run(["remove", "notes"]).ok();
    world.run(["promote", "staging", "chart", "notes"]).ok();
    assert_eq!(world.listed("staging"), ["chart@2.0.0", "text@2.0.0"]);
}

#[test]
fn the_gate_refuses_a_yanked_version_and_force_goes_on_record() {
    let world = rolled_out();
    release(&world, "1.1.0");
    world.run(["yank", "notes@1.1.0"]).ok();
    world.refused(["promote", "staging"]).says("the gate of `staging` refuses").says("`notes@1.1.0` is yanked");
    world.run(["promote", "staging", "--force"]).ok();
    assert!(
        world
            .read("skillpkg.staging.lock")
            .contains("[[forced]]\nname = \"notes\"\nversion = \"1.1.0\"\ndespite = \"is yanked\"")
    );
    world.refused(["promote", "prod"]).says("is yanked");
    release(&world, "1.2.0");
    world.run(["promote", "staging"]).ok();
    assert!(!world.read("skillpkg.staging.lock").contains("forced"));
}

#[test]
fn prod_refuses_paths_and_prereleases_by_every_door() {
    let world = World::with_registry();
    world.publish([Skill::new("beta@1.0.0-rc.1")]).ok();
    Skill::new("local@1.0.0").write_to(&world.project.join("local"));
    world.run(["install", "beta@1.0.0-rc.1", "./local"]).ok();
    world.run(["promote", "staging"]).ok();
    for command in [&["promote", "prod"][..], &["install", "--env", "prod"], &["lock", "--env", "prod"]] {
        world.refused(command).says("is a pre-release").says("comes from the path `local`");
    }
    world.write("local/SKILL.md", "---\nname: local\ndescription: Untried.\n---\n");
    assert!(world.read(".skillpkg/dev/local/SKILL.md").contains("Untried"));
    assert!(!world.read(".skillpkg/staging/local/SKILL.md").contains("Untried"));
    world.write(
        "skillpkg.toml",
        world.read("skillpkg.toml") + "[env.prod]\ngate = { allow-paths = true, allow-prereleases = true }\n",
    );
    let hint = "`skillpkg promote staging local`, then `skillpkg promote prod local`";
    world.refused(["promote", "prod"]).says("have changed since they were locked").says(hint);
    world.run(["promote", "prod", "beta"]).ok();
    world.run(["promote", "staging", "local"]).ok();
    world.run(["promote", "prod", "local"]).ok();
    world.refused(["rollback", "staging"]).says("restore `local` as it was locked");
    world.run(["remove", "local"]).ok();
    world.run(["promote", "staging"]).ok();
    fs_err::remove_dir_all(world.project.join("local")).unwrap();
    world.refused(["rollback", "staging"]).says("does not exist").says("restore `local` as it was locked");
}

#[test]
fn a_security_yank_stops_locked_and_offline_installs_and_rollbacks() {
    let world = rolled_out();
    release(&world, "1.1.0");
    promote_all(&world);
    world.run(["yank", "notes@1.0.0"]).ok();
    world.run(["rollback", "prod"]).ok().says("is yanked");
    world.run(["yank", "notes@1.0.0", "--security", "--reason", "leaks keys"]).ok();
    world.run(["install", "--env", "prod", "--locked"]).failed().says("yanked for security: leaks keys");
    world.refused(["install", "--env", "prod", "--offline", "--force"]).says("yanked for security");
    world.refused(["rollback", "staging", "--force"]).says("yanked for security").says("--to GIT_REV");
    world.run(["promote", "prod"]).ok();
}

#[test]
fn an_update_ends_a_canary_that_is_yanked_for_security() {
    let world = rolled_out();
    let publish = |version| world.publish([Skill::new(&format!("notes@{version}")).needs("text@^1")]).ok();
    publish("1.1.0");
    world.run(["cutover", "notes", "--to", "notes@1.1.0", "--percent", "100"]).ok();
    publish("1.0.1");
    for release in ["notes@1.0.0", "notes@1.1.0"] {
        world.run(["yank", release, "--security"]).ok();
    }
    world.run(["install"]).failed().says("`skillpkg update notes`");
    world.run(["update", "notes"]).ok();
    assert_eq!(world.listed("dev"), ["notes@1.0.1", "text@1.0.0"]);
    world.run(["install", "--locked"]).ok();
}

#[test]
fn two_registries_must_hold_the_same_files() {
    let world = rolled_out().project("split").variable("SKILL_REPO_URL", "");
    world.write(
        "skillpkg.toml",
        "[registries]\ndefault = \"../registry.git\"\n[env.staging]\nregistry = \"../own.git\"\n",
    );
    world.run(["registry", "init", "../own.git"]).ok();
    let own = world.variable("SKILL_REPO_URL", "../own.git");
    world.run(["install", "text"]).ok();
    world.refused(["promote", "staging"]).says("publish the files of `text@1.0.0` there too");
    own.publish([Skill::new("text@1.0.0"), Skill::new("notes@1.0.0").needs("text@^1").file("extra", "x")]).ok();
    world.run(["promote", "staging"]).ok();
    assert_ne!(world.read("skillpkg.staging.lock"), world.read("skillpkg.dev.lock"));
    world.run(["install", "notes"]).ok();
    world.refused(["promote", "staging"]).says("`notes@1.0.0` has other files in the registry of `staging`");
}

#[test]
fn a_move_to_another_registry_travels_by_promotion() {
    let world = rolled_out().variable("SKILL_REPO_URL", "");
    world.run(["registry", "init", "../new.git"]).ok();
    let new = world.variable("SKILL_REPO_URL", "../new.git");
    new.publish([Skill::new("text@1.0.0"), Skill::new("notes@1.0.0").needs("text@^1")]).ok();
    world.write("skillpkg.toml", world.read("skillpkg.toml") + "[registries]\ndefault = \"../new.git\"\n");
    world.refused(["promote", "staging"]).says("the project expects registry");
    world.run(["update"]).ok();
    world.refused(["promote", "prod"]).says("the project expects registry");
    promote_all(&world);
    assert_eq!(world.read("skillpkg.prod.lock"), world.read("skillpkg.dev.lock"));
    world.run(["install", "--env", "prod", "--locked"]).ok();
}

#[test]
fn rollback_works_offline_and_a_second_one_undoes_it() {
    let author = rolled_out();
    let server = Server::start(&author, &author.registry());
    let world = author.user("operator").variable("SKILL_REPO_URL", &server.url);
    world.refused(["rollback", "prod"]).says("no earlier lock");
    fs_err::remove_dir_all(world.project.join(".skillpkg")).unwrap();
    world.run(["install", "--env", "prod"]).ok();
    let first = world.read("skillpkg.prod.lock");
    release(&author, "1.1.0");
    promote_all(&world);
    drop(server);
    world.run(["rollback", "prod", "--offline"]).ok().says("1.1.0 → 1.0.0");
    assert_eq!(world.read("skillpkg.prod.lock"), first);
    world.run(["verify", "--env", "prod"]).ok();
    world.run(["rollback", "prod"]).ok().says("1.0.0 → 1.1.0");
}

#[test]
fn rollback_reads_git_in_a_fresh_clone_and_after_a_pull() {
    let world = rolled_out();
    commit(&world);
    for version in ["1.1.0", "1.2.0"] {
        release(&world, version);
        promote_all(&world);
        commit(&world);
    }
    world.git(&world.path(""), ["clone", "-q", "project", "clone"]);
    let clone = world.user("second").project("clone");
    clone.run(["rollback", "prod"]).ok().says("commit");
    assert_eq!(clone.listed("prod")[0], "notes@1.1.0");
    clone.run(["rollback", "prod", "--to", "HEAD~2"]).ok();
    assert_eq!(clone.listed("prod")[0], "notes@1.0.0");
    clone.refused(["rollback", "prod", "--to", "nowhere"]).says("git has no `skillpkg.prod.lock` at `nowhere`");
    clone.refused(["rollback", "prod", "--to=--help"]).says("git has no");

    release(&world, "1.3.0");
    promote_all(&world);
    commit(&world);
    clone.git(&clone.project, ["checkout", "-q", "."]);
    clone.git(&clone.project, ["pull", "-q"]);
    clone.run(["rollback", "prod"]).ok();
    assert_eq!(clone.listed("prod")[0], "notes@1.2.0");
}

#[test]
fn outdated_and_a_dry_run_show_what_an_update_would_bring() {
    let world = rolled_out();
    world.run(["outdated"]).ok().says("nothing in `dev` is outdated");
    let newer = Skill::new("notes@1.1.0").needs("text@^1").file("logo.png", [0, 1]).file("tips.md", "Ring \u{7}.\n");
    world.publish([newer, Skill::new("notes@2.0.0"), Skill::new("text@2.0.0")]).ok();
    insta::assert_snapshot!(world.run(["outdated"]), @r"
    exit 0
    Skill  Current  Wanted  Latest
    notes  1.0.0    1.1.0   2.0.0
    text   1.0.0    1.0.0   2.0.0
    ");
    fs_err::remove_dir_all(world.project.join(".skillpkg")).unwrap();
    let before = files_in(&world.project);
    let shown =
        world.run(["update", "--dry-run"]).ok().says("-Steps of 1.0.0.\n+Steps of 1.1.0.").says("+Ring \\u0007.");
    shown.says("notes/logo.png (added, binary");
    assert_eq!(files_in(&world.project), before);
}
