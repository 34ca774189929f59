//! Folders as authors keep them, from `publish` to the installed files.

use std::os::unix::fs::PermissionsExt;

use fs_err::os::unix::fs::symlink;
use serde_json::json;
use skillpkg_format::Silent;
use skillpkg_format::skill::Manifest;

use crate::support::{World, files_in};

fn md(name: &str) -> String {
    format!("---\nname: {name}\ndescription: Does a job.\n---\nSteps.\n")
}

#[test]
fn an_awkward_folder_installs_byte_for_byte() {
    let author = World::new();
    author.write(
        "Tide Tables/skill.md",
        "\u{feff}---\r\nname: 潮汐\r\nversion: 1.10\r\ndescription: Use when: sailing\r\n---\r\n",
    );
    for path in ["__init__.py", ".env.example", "run.sh", "图表/港.md", &("level/".repeat(20) + "a"), &"n".repeat(200)]
    {
        author.write(&format!("Tide Tables/{path}"), [0, 0xff, b'\r', b'\n']);
    }
    let source = author.project.join("Tide Tables");
    fs_err::set_permissions(source.join("run.sh"), PermissionsExt::from_mode(0o755)).unwrap();
    author.run(["publish", "."]).ok().says("skill.md:4");

    let user = author.project("user");
    user.run(["install", "tide_tables"]).ok();
    assert_eq!(user.listed("dev"), ["tide-tables@1.10.0"]);
    assert_eq!(files_in(&user.project.join(".skillpkg/dev/tide-tables")), files_in(&source));
}

#[test]
fn three_kinds_install_together_with_their_shared_schemas() {
    let author = World::new();
    author.write("guide/SKILL.md", md("guide"));
    author.write("guide/skill.json", r#"{"dependencies": ["lookup@^2"]}"#);
    let parameters = json!({ "$ref": "../schemas/order.json" });
    let lookup =
        json!({ "skill_id": "lookup", "version": "2.0.0", "parameters": parameters, "dependencies": ["retry"] });
    author.write("lookup/manifest.json", lookup.to_string());
    author.write("retry/skill.toml", "name = 'retry'\nkind = 'library'\n");
    author.write("schemas/order.json", r#"{"type": "object", "required": ["id"]}"#);
    author.run(["publish", "lookup", "retry"]).failed().says("outside the published tree");
    author.run(["publish", "."]).ok();

    let user = author.project("user");
    user.run(["install", "guide"]).ok();
    assert_eq!(user.listed("dev"), ["guide@1.0.0", "lookup@2.0.0", "retry@1.0.0"]);
    let folder = user.project.join(".skillpkg/dev/lookup");
    let interface = Manifest::read(&folder, &Silent).unwrap().unwrap().interface(&folder, &folder).unwrap();
    assert_eq!(interface.parameters.unwrap()["required"], json!(["id"]));
}

#[test]
fn installed_skills_are_not_published_again() {
    let world = World::new();
    let author = world.project("author");
    author.write("SKILL.md", md("theirs"));
    author.run(["publish", "."]).ok();
    world.run(["install", "theirs"]).ok();
    world.write("mine/SKILL.md", md("mine"));
    let report = world.run(["publish", ".", "--json"]).ok().json();
    assert_eq!((report["published"].as_array().unwrap().len(), &report["unchanged"]), (1, &json!([])));
}

#[test]
fn every_fault_of_a_tree_is_named_in_one_run() {
    let world = World::new();
    for name in ["secret", "leaky", "sound"] {
        world.write(&format!("{name}/SKILL.md"), md(name));
    }
    world.write("secret/.env", "TOKEN=1\n");
    world.write("broken/skill.json", "{\n\"level\": \"extreme\"\n}");
    fs_err::write(world.path("private"), "").unwrap();
    symlink(world.path("private"), world.project.join("leaky/notes")).unwrap();
    world.refused(["publish", "."]).says("secret/.env").says("leaky/notes").says("broken/skill.json:2");
    world.run(["info", "sound"]).failed();
}

#[test]
fn a_users_global_git_ignore_changes_nothing() {
    let world = World::new();
    crate::support::write(&world.home.join(".config/git/ignore"), "*.txt\n");
    world.git(&world.project, ["init"]);
    world.write("SKILL.md", md("notes"));
    world.write("notes.txt", "kept");
    world.run(["publish", "."]).ok();
    let user = world.project("user");
    user.run(["install", "notes"]).ok();
    assert_eq!(user.read(".skillpkg/dev/notes/notes.txt"), "kept");
}
