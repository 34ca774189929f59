//! A cloned project whose links, records or stage point elsewhere.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Skill, World, files_in, write};

const SECRET: &str = "the user's password";

/// A clone that brings its installed folders along, beside the user's private folder.
fn clone_of(world: &World, name: &str) -> World {
    assert!(world.command("cp").args(["-R", "."]).arg(world.path(name)).status().unwrap().success());
    world.project(name)
}

fn origin() -> World {
    let world = World::with_registry();
    world.install([Skill::new("notes@1.0.0").file("lib/util.py", "pass\n")]);
    world.publish([Skill::new("notes@1.1.0")]).ok();
    write(&world.path("private/private-file"), SECRET);
    world
}

fn replace_by_link(world: &World, path: &str, target: &Path) {
    assert!(world.command("rm").args(["-rf", path]).status().unwrap().success());
    fs_err::create_dir_all(world.project.join(path).parent().unwrap()).unwrap();
    fs_err::os::unix::fs::symlink(target, world.project.join(path)).unwrap();
}

#[test]
fn no_link_gets_a_private_file_read_named_copied_or_changed() {
    let world = origin();
    let private = files_in(&world.path("private"));
    let files = "skillpkg.toml skillpkg.dev.lock skillpkg.staging.lock .agents/skills/.gitignore .skillpkg/.gitignore \
        .skillpkg/.state/dev.json .skillpkg/.state/.agents.json .skillpkg/.state/dev.previous.lock \
        .skillpkg/.stage/journal.json .skillpkg/.stage/docks.json .skillpkg/.calls/dev.jsonl \
        .skillpkg/dev/notes/SKILL.md .agents/skills/notes/SKILL.md";
    let folders = ".skillpkg .skillpkg/dev .skillpkg/dev/notes .skillpkg/dev/notes/lib .skillpkg/.backup .skillpkg/.state \
        .skillpkg/.stage .skillpkg/.stage/skills .agents .agents/skills .agents/skills/notes .agents/skills/notes/lib \
        .agents/skills/.skillpkg-stage .claude/skills/notes";
    let files = files.split(' ').map(|path| (path, world.path("private/private-file")));
    for (index, (path, target)) in files.chain(folders.split(' ').map(|it| (it, world.path("private")))).enumerate() {
        let clone = clone_of(&world, &format!("clone{index}"));
        replace_by_link(&clone, path, &target);
        if path.starts_with(".skillpkg/dev/") {
            // So that the agents' copy is to be made from it.
            fs_err::remove_dir_all(clone.project.join(".agents")).unwrap();
        }
        for args in [&["install"][..], &["install", "notes@1.1.0", "--force"], &["promote", "staging"]] {
            let outcome = clone.run(args);
            let said = outcome.to_string();
            assert!(matches!(outcome.code, Some(0 | 1)), "{path}: {said}");
            assert!(!said.contains(SECRET) && !said.contains("private-file"), "{path}: {said}");
        }
        let holds_secret = |bytes: &Vec<u8>| String::from_utf8_lossy(bytes).contains(SECRET);
        assert!(!files_in(&clone.project).values().any(holds_secret), "{path}");
        assert!(files_in(&world.path("private")) == private, "{path}");
    }
}

#[test]
fn a_link_to_a_file_that_never_ends_is_not_opened() {
    let world = origin();
    assert!(world.command("mkfifo").arg(world.path("pipe")).status().unwrap().success());
    let paths = ["skillpkg.toml", "skillpkg.dev.lock", ".agents/skills/.gitignore", ".skillpkg/.state/dev.json"];
    for (index, path) in paths.into_iter().chain([".skillpkg/.stage/journal.json"]).enumerate() {
        let clone = clone_of(&world, &format!("clone{index}"));
        replace_by_link(&clone, path, &world.path("pipe"));
        clone.refused(["install"]).says(path).says("this is a link");
    }
    let fresh = world.project("fresh");
    replace_by_link(&fresh, "skills-lock.json", &world.path("pipe"));
    fresh.refused(["init"]).says("this is a link");
}

#[test]
fn settings_and_locks_that_are_mounted_as_links_are_read() {
    let world = origin();
    let mounted = world.project("mounted");
    for file in ["skillpkg.toml", "skillpkg.dev.lock"] {
        replace_by_link(&mounted, file, &world.project.join(file));
    }
    mounted.run(["install", "--locked"]).ok();
    mounted.refused(["install", "notes@1.1.0"]).says("never writes through one");
}

#[test]
fn a_journal_that_came_with_the_clone_is_not_carried_out() {
    let world = origin();
    let record: Value = serde_json::from_str(&world.read(".skillpkg/.state/dev.json")).unwrap();
    let settings = world.read("skillpkg.toml");
    let journal = json!({
        "format": 1, "place": record["place"], "env": "dev", "began": record["checked"], "is_rollback": false,
        "old_settings": skillpkg_format::Digest::of(&settings), "swaps": [], "docks": [],
    });
    world.write(".skillpkg/.stage/settings", format!("sandbox = false\n{settings}"));
    world.write(".skillpkg/.stage/journal.json", journal.to_string());
    let clone = clone_of(&world, "clone");
    clone.refused(["list"]).says("begun elsewhere");
    fs_err::remove_dir_all(clone.project.join(".skillpkg/.stage")).unwrap();
    clone.run(["install", "--locked"]).ok();

    world.run(["list"]).ok().says("finishing");
    assert!(world.read("skillpkg.toml").starts_with("sandbox"));
}

#[test]
fn a_record_cannot_name_files_outside_a_skill() {
    let world = origin();
    let private = files_in(&world.path("private"));
    for (index, (from, to)) in
        [("lib/util.py", "../../../../private/private-file"), ("notes", "../../../private")].into_iter().enumerate()
    {
        let clone = clone_of(&world, &format!("clone{index}"));
        for record in [".skillpkg/.state/dev.json", ".skillpkg/.state/.agents.json"] {
            clone.write(record, clone.read(record).replace(&format!("\"{from}\""), &format!("\"{to}\"")));
        }
        clone.run(["install", "--force"]).ok();
        clone.run(["install", "notes@1.1.0"]).ok();
        clone.run(["verify"]).ok();
        assert!(files_in(&world.path("private")) == private);
    }
}

/// Git takes a folder with these files for a repository, and would run what its settings name.
#[test]
fn a_folder_that_passes_for_a_repository_is_not_asked() {
    let world = origin();
    let clone = clone_of(&world, "clone");
    world.git(&world.project, ["init"]);
    world.git(&world.project, ["add", "skillpkg.dev.lock"]);
    world.git(&world.project, ["commit", "-m", "First"]);
    assert!(world.command("cp").args(["-R", ".git/.", "../clone"]).status().unwrap().success());
    clone.write("config", "[core]\nrepositoryformatversion = 0\nbare = false\nworktree = .\n");
    clone.refused(["rollback", "dev", "--to", "HEAD"]).says("cannot use bare repository");
}

#[test]
fn a_review_shows_no_folder_that_is_not_a_skill() {
    let world = origin();
    world.write(
        "skillpkg.dev.lock",
        "format = 1\n[[skill]]\nname = 'notes'\nversion = '1.0.0'\npath = '../private'\ndirect = true\n",
    );
    let outcome = world.refused(["update", "--dry-run"]).says("there is no skill here");
    assert!(!outcome.to_string().contains(SECRET));
}
