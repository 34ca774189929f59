//! The installed folders: the user's edits, damage and link modes.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use crate::support::{Skill, World, files_in};

const TEXT: &str = ".skillpkg/dev/notes/SKILL.md";

/// `notes@1.0.0` is installed, and 1.1.0 is published.
fn with_notes(link_mode: &str) -> World {
    let world = World::with_registry();
    world.publish([Skill::new("notes@1.0.0").file("lib/util.py", "pass\n")]).ok();
    world.run(["install", "notes", "--link-mode", link_mode]).ok();
    world.publish([Skill::new("notes@1.1.0")]).ok();
    world
}

fn backed_up(world: &World, content: &str) -> bool {
    files_in(&world.project.join(".skillpkg/.backup")).values().any(|bytes| bytes == content.as_bytes())
}

#[test]
fn an_edit_stops_what_would_lose_it_and_force_backs_it_up() {
    let agents_copies = [".agents/skills/notes/SKILL.md", ".agents/skills/notes/lib/mine.txt"];
    for file in [TEXT, ".skillpkg/dev/notes/lib/mine.txt"].into_iter().chain(agents_copies) {
        let world = with_notes("copy");
        let same_size = world.read(TEXT).replace("Steps", "Spots");
        world.write(file, &same_size);
        world.run(["install"]).ok();
        world.refused(["verify"]).says(file);
        world.refused(["update"]).says(file).says("--force");
        world.refused(["remove", "notes"]).says(file);
        world.run(["update", "--force"]).ok().says(".skillpkg/.backup/");
        assert!(backed_up(&world, &same_size));
        world.run(["verify"]).ok();
    }
}

#[test]
fn a_locked_install_notices_an_edit_that_keeps_the_size() {
    for file in [TEXT, ".agents/skills/notes/SKILL.md"] {
        let world = with_notes("copy");
        world.run(["install", "--locked"]).ok();
        world.write(file, world.read(file).replace("Steps", "Spots"));
        world.refused(["install", "--locked"]).says(file).says("not what the lock says");
        world.run(["install"]).ok().says("has edits");
    }
}

#[test]
fn litter_is_no_edit() {
    let world = with_notes("copy");
    world.write(".skillpkg/dev/notes/lib/__pycache__/util.pyc", "x");
    world.write(".skillpkg/dev/notes/.DS_Store", "x");
    world.run(["verify"]).ok();
    world.run(["update"]).ok();
}

#[test]
fn missing_and_emptied_files_are_repaired() {
    let world = with_notes("copy");
    let whole = files_in(&world.project.join(".skillpkg/dev"));
    let damages: [&dyn Fn(); 4] = [
        &|| world.write(TEXT, ""),
        &|| fs_err::remove_file(world.project.join(TEXT)).unwrap(),
        &|| fs_err::remove_dir_all(world.project.join(".skillpkg/dev/notes")).unwrap(),
        &|| world.write(".skillpkg/.state/dev.json", "{\"form"),
    ];
    for damage in damages {
        damage();
        world.refused(["verify"]);
        world.run(["install", "--locked"]).ok();
        assert_eq!(files_in(&world.project.join(".skillpkg/dev")), whole);
    }
}

#[test]
fn a_file_torn_by_a_power_cut_is_repaired_after_the_restart() {
    let world = with_notes("copy");
    let whole = world.read(TEXT);
    world.write(TEXT, vec![0; whole.len()]);
    // An install that is older than this machine's start.
    let file = fs_err::File::open(world.project.join(TEXT)).unwrap();
    file.file().set_modified(std::time::UNIX_EPOCH + Duration::from_secs(900_000_000)).unwrap();
    let mut record: serde_json::Value = serde_json::from_str(&world.read(".skillpkg/.state/dev.json")).unwrap();
    record["checked"] = "2000-01-01T00:00:00Z".into();
    world.write(".skillpkg/.state/dev.json", record.to_string());
    world.run(["install"]).ok();
    assert_eq!(world.read(TEXT), whole);
}

#[test]
fn the_record_of_a_copied_project_is_not_believed() {
    let world = with_notes("copy");
    world.write(TEXT, world.read(TEXT).replace("Steps", "Spots"));
    assert!(world.command("cp").args(["-R", ".", "../copy"]).status().unwrap().success());
    for _ in 0..2 {
        world.project("copy").refused(["install", "--locked"]).says("has edits");
        world.project("copy").run(["install"]).ok().says("has edits");
    }
}

#[test]
fn a_folder_that_skillpkg_did_not_install_is_adopted_or_left_alone() {
    let world = World::with_registry();
    world.publish([Skill::new("notes@1.0.0")]).ok();
    world.write(".skillpkg/dev/mine/file", "mine");
    world.write(TEXT, "mine");
    world.refused(["install", "notes", "--force"]).says("did not install this folder");
    Skill::new("notes@1.0.0").write_to(&world.project.join(".skillpkg/dev/notes"));
    world.run(["install", "notes"]).ok();
    world.run(["remove", "notes"]).ok();
    assert_eq!(files_in(&world.project.join(".skillpkg/dev")).into_keys().collect::<Vec<_>>(), ["mine/file"]);
}

#[test]
fn link_modes_share_files_and_an_edit_reaches_no_later_install() {
    for mode in ["hardlink", "symlink"] {
        let world = with_notes(mode);
        let inode = |world: &World| fs_err::metadata(world.project.join(TEXT)).unwrap().ino();
        let install = |name| {
            let other = world.project(name);
            other.run(["install", "notes@1.0.0", "--link-mode", mode]).ok();
            other.run(["verify"]).ok();
            other
        };
        assert_eq!(inode(&install("second")), inode(&world));

        let edit = world.read(TEXT).replace("Steps", "Spots");
        assert!(world.command("chmod").args(["u+w", TEXT]).status().unwrap().success());
        world.write(TEXT, &edit);
        world.refused(["update"]).says("modified");
        world.run(["update", "--force"]).ok();
        assert!(backed_up(&world, &edit));
        assert_ne!(install("third").read(TEXT), edit);

        world.run(["cache", "clean"]).ok();
        world.project("third").run(["install"]).ok();
        world.project("third").run(["verify"]).ok();
    }
}

#[test]
fn a_locked_install_notices_an_added_file() {
    let added =
        ["json.py", "json.pyc", "lib/more.py", "lib/deep/er/more.py"].map(|it| format!(".skillpkg/dev/notes/{it}"));
    for mode in ["copy", "symlink"] {
        let world = with_notes(mode);
        world.write(".skillpkg/dev/notes/lib/__pycache__/util.pyc", "x");
        for file in added.iter().map(String::as_str).chain([".agents/skills/notes/lib/more.py"]) {
            world.run(["install", "--locked"]).ok();
            world.write(file, "pass\n");
            world.refused(["install", "--locked"]).says(&format!("{file}: added"));
            world.run(["install", "--locked", "--force"]).ok().says("backed up");
            assert!(!world.project.join(file).exists());
        }
    }
}

#[test]
fn an_edit_made_while_a_command_runs_is_backed_up() {
    let world = World::with_registry();
    // The gate runs this after the folders were surveyed, and it ends once the test has made its edit.
    let go = world.path("go");
    let waits =
        format!("import os, time\ndef run():\n    while not os.path.exists({go:?}):\n        time.sleep(0.01)\n");
    world.install([Skill::function("slow@1.0.0", "def run(): pass\n")]);
    world.run(["promote", "staging"]).ok();
    let examples = serde_json::json!([{ "args": {} }]);
    world.install([Skill::function("slow@1.0.1", &waits).key("examples", examples)]);
    std::thread::scope(|scope| {
        let promotion = scope.spawn(|| world.run(["promote", "staging"]));
        while !world.project.join(".skillpkg/.stage/record").exists() && !promotion.is_finished() {
            std::thread::sleep(Duration::from_millis(10));
        }
        std::thread::sleep(Duration::from_millis(20));
        world.write(".skillpkg/staging/slow/skill.py", "mine");
        world.write("../go", "");
        promotion.join().unwrap().ok().says("backed up");
    });
    assert!(backed_up(&world, "mine"));
}
