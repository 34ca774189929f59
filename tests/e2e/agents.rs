//! Delivery to the folders where agents look.

use std::path::Path;

use serde_json::json;

use crate::support::{Skill, World, files_in, read, write};

const SHARED: &str = ".agents/skills/notes/SKILL.md";
const CLAUDE: &str = ".claude/skills/notes/SKILL.md";

fn first() -> Skill {
    Skill::new("notes@1.0.0").file("lib/util.py", "pass\n")
}

fn published() -> World {
    let world = World::with_registry();
    world.publish([first()]).ok();
    world
}

fn publish_next(world: &World) {
    world.publish([Skill::new("notes@1.1.0").file("new.md", "new")]).ok();
}

fn link(text: impl AsRef<Path>, at: &Path) {
    fs_err::create_dir_all(at.parent().unwrap()).unwrap();
    fs_err::os::unix::fs::symlink(text, at).unwrap();
}

fn has(world: &World, path: &str) -> bool {
    fs_err::symlink_metadata(world.project.join(path)).is_ok()
}

fn set_agents(world: &World, list: &str) {
    world.write("skillpkg.toml", format!("agents = {list}\n[skills]\nnotes = \"^1\"\n"));
}

#[track_caller]
fn shows(world: &World, version: &str) {
    for file in [SHARED, CLAUDE] {
        assert!(world.read(file).contains(&format!("Steps of {version}")), "{file}");
    }
}

#[test]
fn manifest_lock_and_agents_folders_change_together() {
    let world = published();
    world.run(["install", "notes", "--dry-run"]).ok();
    assert_eq!(fs_err::read_dir(&world.project).unwrap().count(), 0);
    world.run(["install", "notes"]).ok();
    shows(&world, "1.0.0");
    assert!(!world.project.join(".agents/skills/notes").is_symlink());
    publish_next(&world);
    world.run(["update"]).ok();
    shows(&world, "1.1.0");
    fs_err::remove_dir_all(world.project.join(".agents")).unwrap();
    world.refused(["verify"]).says(".agents/skills/notes");
    world.run(["install", "--offline"]).ok();
    world.run(["verify"]).ok();
    world.run(["remove", "notes"]).ok();
    assert!(files_in(&world.project).keys().all(|path| !path.starts_with(".agents") && !path.starts_with(".claude")));
    assert!(!world.read("skillpkg.toml").contains("notes") && !world.read("skillpkg.dev.lock").contains("notes"));
}

#[test]
fn the_list_takes_names_and_folders_and_refuses_the_rest() {
    let world = published();
    set_agents(&world, "[]");
    world.run(["install"]).ok();
    assert!(!has(&world, ".agents") && !has(&world, ".claude") && !has(&world, ".skillpkg/.state/.agents.json"));
    set_agents(&world, r#"["Qwen Code", "kiro", "goose", "tools/skills"]"#);
    world.run(["install"]).ok();
    for folder in [".qwen", ".kiro", ".goose", "tools"] {
        assert_eq!(world.read(&format!("{folder}/skills/notes/lib/util.py")), "pass\n");
    }
    for (entry, words) in [
        ("cursr", "`cursor`"),
        ("../up", "inside the project"),
        ("/up", "inside the project"),
        (".git/hooks", "no place"),
    ] {
        set_agents(&world, &format!("[{entry:?}]"));
        world.refused(["install"]).says(words);
    }
}

#[test]
fn dropping_one_agent_leaves_the_others_working() {
    for (list, kept, gone) in
        [("claude-code", CLAUDE, ".agents/skills/notes"), ("codex", SHARED, ".claude/skills/notes")]
    {
        let world = published();
        world.run(["install", "notes"]).ok();
        set_agents(&world, &format!("[{list:?}]"));
        world.run(["install"]).ok();
        assert!(world.read(kept).contains("1.0.0") && !has(&world, gone));
        world.run(["verify"]).ok();
    }
}

#[test]
fn agents_see_the_ambient_environment_else_dev_else_the_one_installed() {
    let world = published();
    set_agents(&world, r#"["codex", "claude"]"#);
    world.run(["install", "--env", "prod"]).ok();
    shows(&world, "1.0.0");
    publish_next(&world);
    world.run(["install", "notes@^1.1"]).ok();
    world.run(["install", "--env", "prod"]).ok();
    shows(&world, "1.1.0");
    let prod = world.variable("SKILLPKG_ENV", "prod");
    prod.run(["install"]).ok();
    prod.run(["install", "--env", "dev"]).ok();
    shows(&world, "1.0.0");
    world.run(["install"]).ok();
    shows(&world, "1.1.0");
}

#[test]
fn agents_follow_the_environment_that_they_see_through_a_promotion_and_a_rollback() {
    let world = published();
    world.run(["install", "notes"]).ok();
    world.run(["promote", "staging"]).ok();
    publish_next(&world);
    world.run(["update"]).ok();
    world.variable("SKILLPKG_ENV", "staging").run(["install"]).ok();
    for (command, version) in [("promote", "1.1.0"), ("rollback", "1.0.0")] {
        world.run([command, "staging"]).ok();
        shows(&world, version);
        world.run(["verify", "--env", "staging"]).ok();
    }
}

#[test]
fn an_edit_stays_in_the_copy_where_it_was_made() {
    for mode in ["copy", "hardlink", "symlink"] {
        let world = published();
        world.run(["install", "notes", "--link-mode", mode]).ok();
        world.write(CLAUDE, "mine");
        assert!(world.read(".skillpkg/dev/notes/SKILL.md").contains("Steps"));
        world.run(["install"]).ok().says("has edits").says(SHARED);
        world.refused(["install", "--locked"]).says(SHARED);
    }
    let world = published();
    world.run(["install", "notes"]).ok();
    world.write(".skillpkg/dev/notes/lib/util.py", "mine\n");
    set_agents(&world, r#"["kiro"]"#);
    world.refused(["install"]).says("--force");
    assert!(!has(&world, ".kiro"));
}

#[test]
fn what_another_installer_left_is_adopted_if_identical_and_else_untouched() {
    for as_link in [true, false] {
        let world = published();
        first().write_to(&world.project.join(".agents/skills/notes"));
        match as_link {
            true => link("../../.agents/skills/notes", &world.project.join(".claude/skills/notes")),
            false => first().write_to(&world.project.join(".claude/skills/notes")),
        }
        let whole = world.read(CLAUDE);
        world.write(CLAUDE, "mine");
        world.refused(["install", "notes", "--force"]).says("did not install this folder").says("SKILL.md: modified");
        world.write(CLAUDE, whole);
        world.run(["install", "notes"]).ok();
        publish_next(&world);
        world.run(["update"]).ok();
        shows(&world, "1.1.0");
        assert_eq!(world.project.join(".claude/skills/notes").is_symlink(), as_link);
    }
}

#[test]
fn delivered_copies_stay_out_of_git_and_publishing_and_own_skills_do_not() {
    let world = published();
    world.git(&world.project, ["init"]);
    Skill::new("mine@1.0.0").write_to(&world.project.join(".agents/skills/mine"));
    world.write(".agents/skills/.gitignore", "*.tmp\r\n*.bak");
    world.run(["install", "notes"]).ok();
    let status = world.git(&world.project, ["status", "--porcelain", "-uall"]);
    assert!(status.contains("mine/SKILL.md") && !status.contains("notes") && !status.contains(".claude"), "{status}");
    let report = world.run(["publish", ".", "--json"]).ok();
    assert!(report.stdout.contains("mine") && !report.stdout.contains("notes"), "{report}");
    world.run(["remove", "notes"]).ok();
    assert_eq!(world.read(".agents/skills/.gitignore"), "*.tmp\r\n*.bak\r\n");
}

#[test]
fn committed_agents_folders_work_and_update_in_a_fresh_clone() {
    let world = published();
    world.run(["install", "notes"]).ok();
    for args in ["init", "add .", "add -f .agents .claude", "commit -m skills"] {
        world.git(&world.project, args.split(' '));
    }
    publish_next(&world);
    let clone = |name| {
        world.git(&world.project, ["clone", ".", &format!("../{name}")]);
        shows(&world.project(name), "1.0.0");
        world.project(name)
    };
    let installed = clone("installed");
    installed.run(["install", "--locked"]).ok();
    assert_eq!(world.git(&installed.project, ["status", "--porcelain"]), "");

    let updated = clone("updated");
    updated.run(["update"]).ok();
    shows(&updated, "1.1.0");
    assert!(world.git(&updated.project, ["status", "--porcelain"]).contains("?? .agents/skills/notes/new.md"));
    world.git(&updated.project, ["add", "."]);
    world.git(&updated.project, ["commit", "-m", "update"]);
    world.git(&installed.project, ["pull", "../updated"]);
    installed.run(["install", "--locked"]).ok();
    installed.run(["verify"]).ok();
    assert_eq!(world.git(&installed.project, ["status", "--porcelain"]), "");

    let relocked = clone("relocked");
    relocked.write("skillpkg.toml", "[skills]\nnotes = \"^1.1\"\n");
    relocked.run(["lock"]).ok();
    relocked.run(["install"]).ok();
    shows(&relocked, "1.1.0");

    let emptied = clone("emptied");
    emptied.run(["remove", "notes"]).ok();
    assert!(!has(&emptied, ".agents/skills/notes") && !has(&emptied, ".claude/skills/notes"));
}

#[test]
fn a_linked_agents_folder_is_kept_and_never_followed_out_of_the_project() {
    let inside = [
        (".claude/skills", "../.agents/skills"),
        (".agents/skills", "../.claude/skills"),
        (".claude/skills", "../a/deeper/folder"),
        (".agents", "a/deeper"),
    ];
    for (at, text) in inside {
        let world = published();
        link(text, &world.project.join(at));
        world.run(["install", "notes"]).ok();
        shows(&world, "1.0.0");
        world.run(["verify"]).ok();
        world.run(["remove", "notes"]).ok();
        assert_eq!(fs_err::read_link(world.project.join(at)).unwrap(), Path::new(text));
    }
    for (at, text) in [(".claude", "../outside"), (".agents/skills", "../../outside/new"), (".claude", ".claude")] {
        let world = published();
        let outside = world.project("outside").project;
        link(text, &world.project.join(at));
        world.refused(["install", "notes"]).says(at);
        assert_eq!(fs_err::read_dir(outside).unwrap().count(), 0);
    }
}

#[test]
fn a_cloned_journal_or_record_reaches_nothing_outside_the_project() {
    for folder in ["../outside", "door"] {
        let world = published();
        world.run(["install", "notes"]).ok();
        write(&world.path("outside/.skillpkg-stage/file"), "mine");
        write(&world.path("outside/notes/file"), "");
        let before = files_in(&world.path("outside"));
        link("../outside", &world.project.join("door"));

        let mut record: serde_json::Value = serde_json::from_str(&world.read(".skillpkg/.state/.agents.json")).unwrap();
        record["folders"][folder] = record["folders"][".agents/skills"].clone();
        world.write(".skillpkg/.state/.agents.json", record.to_string());
        world.write(".skillpkg/.stage/docks.json", json!([folder]).to_string());
        world.run(["install", "--force"]).ok();

        let docks = json!([{ "folder": folder, "swaps": [{ "name": "notes", "back_up": false }] }]);
        let mut journal = json!({ "format": 1, "env": "dev", "is_rollback": false, "swaps": [], "docks": docks });
        (journal["place"], journal["began"]) = (record["place"].clone(), record["checked"].clone());
        world.write(".skillpkg/.stage/journal.json", journal.to_string());
        world.refused(["install"]).says("outside the project");
        assert_eq!(files_in(&world.path("outside")), before);
    }
}

#[test]
fn a_path_source_is_live_and_one_in_an_agents_folder_is_left_as_it_is() {
    for path in ["skills/notes", ".agents/skills/notes", ".claude/skills/notes"] {
        let (world, settings) = (World::new(), format!("[skills]\nnotes = {{ path = {path:?} }}\n"));
        let source = world.project.join(path);
        first().write_to(&source);
        world.write("skillpkg.toml", settings);
        world.run(["install"]).ok();
        Skill::new("notes@1.0.1").write_to(&source);
        shows(&world, "1.0.1");
        let before = files_in(&source);
        world.variable("SKILLPKG_ENV", "staging").run(["install"]).ok();
        world.run(["install", "--force"]).ok();
        world.run(["verify"]).ok();
        assert!(!source.with_file_name(".gitignore").exists());
        world.run(["remove", "notes", "--force"]).ok();
        assert!(!source.is_symlink() && files_in(&source) == before);
    }
}

#[test]
fn a_lower_case_skill_md_is_found_or_warned_of() {
    let world = World::with_registry();
    world.write("notes/skill.md", "---\nname: notes\ndescription: Takes notes.\n---\n");
    world.run(["publish", "notes"]).ok();
    let user = world.project("user");
    user.run(["install", "notes"]).ok();
    assert_eq!(user.read(CLAUDE), user.read(".agents/skills/notes/skill.md"));
    user.run(["verify"]).ok();
    if !has(&world, "notes/SKILL.md") {
        world.write("skillpkg.toml", "[skills]\nnotes = { path = \"notes\" }\n");
        world.run(["install"]).ok().says("will not find this skill");
    }
}

#[test]
fn an_unreadable_lock_or_a_failed_part_changes_no_folder_and_fails() {
    let world = published();
    world.publish([Skill::new("other@1.0.0")]).ok();
    world.run(["install", "notes", "other"]).ok();
    world.publish([Skill::new("notes@1.1.0"), Skill::new("other@1.1.0")]).ok();
    let lock = world.read("skillpkg.dev.lock");
    for broken in [format!("<<<<<<< ours\n{lock}=======\n{lock}>>>>>>> theirs\n"), "[[skill".into()] {
        world.write("skillpkg.dev.lock", broken);
        for args in ["install", "update", "remove notes", "verify"] {
            world.refused(args.split(' ')).says("skillpkg.dev.lock");
        }
    }
    world.write("skillpkg.dev.lock", lock);
    world.write(".agents/skills/other/mine", "mine");
    world.refused(["update"]).says("other/mine");
    set_agents(&world, r#"["codex", "kiro"]"#);
    world.write(".kiro", "a file");
    world.refused(["update", "--force"]).says(".kiro");
}

#[test]
fn the_global_project_delivers_to_the_users_folders_wherever_they_lead() {
    // On Linux this is another file system than the scratch folder's.
    let dotfiles = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    for linked in [".claude/skills", ".agents"] {
        let world = published();
        link(dotfiles.path(), &world.home.join(linked));
        world.run(["install", "-g", "notes"]).ok();
        assert!(read(&world.home.join(CLAUDE)).contains("1.0.0") && files_in(&world.project).is_empty());
        write(&world.home.join(CLAUDE), "mine");
        world.run(["--global", "verify"]).failed().says("notes/SKILL.md");
        world.run(["remove", "-g", "notes", "--force"]).ok().says("backed up");
        assert!(files_in(&world.home).values().any(|bytes| bytes == b"mine"));
        assert!(world.home.join(linked).is_symlink() && files_in(dotfiles.path()).is_empty());
    }
    let world = published();
    let world = world.variable("CLAUDE_CONFIG_DIR", world.path("claude").to_str().unwrap());
    world.run(["install", "-g", "notes"]).ok();
    assert!(world.path("claude/skills/notes/SKILL.md").exists() && !world.home.join(".claude").exists());
    assert_eq!(world.run(["-g", "list", "--project", "."]).code, Some(2));
}

#[test]
fn removing_the_last_skill_says_so_when_its_folder_is_gone_already() {
    let world = World::with_registry();
    world.install([Skill::new("notes@1.0.0")]);
    fs_err::remove_dir_all(world.project.join(".skillpkg/dev")).unwrap();
    world.run(["remove", "notes"]).ok().says("Removed 1 skill in `dev`");
}
