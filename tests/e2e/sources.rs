//! Skills from git repositories and folders.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fs_err::os::unix::fs::symlink;
use serde_json::json;

use crate::support::{Skill, World, files_in, write};

fn skill(folder: &Path, name: &str, body: &str) {
    write(&folder.join("SKILL.md"), format!("---\nname: {name}\ndescription: Does {name}.\n---\n{body}\n"));
}

/// A repository with `skills/<name>` for each name, which the hosts' URLs of `acme/<repository>` lead to.
struct Host {
    world: World,
    folder: PathBuf,
    url: String,
}

impl Host {
    fn new(world: &World, repository: &str, names: &[&str]) -> Self {
        let folder = world.path(&format!("host/acme/{repository}"));
        fs_err::create_dir_all(&folder).unwrap();
        world.git(&folder, ["init"]);
        names.iter().for_each(|name| skill(&folder.join("skills").join(name), name, repository));
        let host = Self { world: world.clone(), url: format!("file://{}", folder.display()), folder };
        host.commit();
        host
    }

    fn commit(&self) -> String {
        self.world.git(&self.folder, ["add", "--all", "--force"]);
        self.world.git(&self.folder, ["commit", "--allow-empty", "-m", "change"]);
        self.world.git(&self.folder, ["rev-parse", "HEAD"])
    }
}

/// A user whose git can use only local repositories, and finds the hosts there.
fn world() -> World {
    let world = World::new();
    let hosts = [
        "https://github.com/",
        "https://gitlab.com/",
        "git@github.com:",
        "ssh://git@github.com/",
        "https://ci:s3cret@github.com/",
    ];
    let rules: String = hosts.iter().map(|host| format!("insteadOf = {host}\n")).collect();
    let config = world.path("gitconfig");
    write(&config, format!("[url \"file://{}/\"]\n{rules}", world.path("host").display()));
    world.variable("GIT_CONFIG_GLOBAL", config.to_str().unwrap()).variable("GIT_ALLOW_PROTOCOL", "file")
}

fn names(world: &World) -> Vec<String> {
    world.listed("dev").iter().map(|id| id.split('@').next().unwrap().to_owned()).collect()
}

fn clone_of(world: &World, name: &str) -> World {
    let clone = world.project(name);
    ["skillpkg.toml", "skillpkg.dev.lock"].iter().for_each(|file| clone.write(file, world.read(file)));
    clone
}

#[test]
fn every_spelling_of_a_source_finds_its_skills() {
    let world = world();
    let host = Host::new(&world, "tools", &["pdf", "docx"]);
    let first = host.commit();
    world.git(&host.folder, ["tag", "-a", "v1", "-m", "v1"]);
    world.git(&host.folder, ["branch", "release/one"]);
    skill(&host.folder.join("skills/new"), "new", "");
    host.commit();
    let (all, old, pdf) = (&["docx", "new", "pdf"][..], &["docx", "pdf"][..], &["pdf"][..]);
    let cases = [
        ("acme/tools", all),
        ("github:acme/tools#v1", old),
        ("gitlab:acme/tools/-/skills/pdf", pdf),
        ("acme/tools@pdf", pdf),
        ("acme/tools#v1@pdf", pdf),
        (&format!("acme/tools#{first}"), old),
        (&format!("acme/tools#{}", &first[..8]), old),
        ("https://github.com/acme/tools/tree/release/one/skills", old),
        ("https://github.com/acme/tools/blob/main/skills/pdf/SKILL.md?plain=1", pdf),
        ("https://gitlab.com/acme/tools/-/tree/v1/skills/pdf/", pdf),
        ("git@github.com:acme/tools", all),
        ("git+ssh://git@github.com/acme/tools#v1", old),
        (&format!("git+{}", host.url), all),
        ("../host/acme/tools/skills/pdf", pdf),
        ("~/../host/acme/tools", all),
        (host.folder.to_str().unwrap(), all),
    ];
    for (index, (spec, expected)) in cases.into_iter().enumerate() {
        let project = world.user(&format!("user{index}")).project(&format!("project{index}"));
        fs_err::create_dir_all(&project.home).unwrap();
        project.run(["install", spec]).ok();
        assert_eq!(names(&project), expected, "{spec}");
        assert!(!project.read("skillpkg.toml").contains("path = \"/"), "{spec}");
    }
    world.refused(["install", "acme/tools#v9"]).says("no branch, tag or commit `v9`");
    world.refused(["install", "acme/tools", "--skill", "docs"]).says("did you mean `docx`?");
    world.run(["install", "acme/tools#v1", "--skill", "pdf,docx", "--skill", "pdf"]).ok();
    let line = r#"pdf = { git = "https://github.com/acme/tools", path = "skills/pdf", ref = "v1" }"#;
    assert!(world.read("skillpkg.toml").contains(line));
}

#[test]
fn files_arrive_as_committed_whatever_git_is_set_to() {
    let world = world();
    let host = Host::new(&world, "tools", &["pdf"]);
    let source = host.folder.join("skills/pdf");
    for file in ["__init__.py", ".env.example", "_private/.hidden", "run.sh", "notes.txt"] {
        write(&source.join(file), "one\n$Id$\n");
    }
    write(&source.join("font.bin"), (0..=255).collect::<Vec<u8>>());
    fs_err::set_permissions(source.join("run.sh"), PermissionsExt::from_mode(0o755)).unwrap();
    write(&host.folder.join(".gitignore"), ".env*\n");
    write(&host.folder.join(".gitattributes"), "*.txt eol=crlf ident\n*.py export-ignore\n*.sh filter=shout\n");
    host.commit();
    world.run(["install", &host.url]).ok();
    assert_eq!(files_in(&world.project.join(".skillpkg/dev/pdf")), files_in(&source));

    let other = world.user("other").project("second");
    let config = other.home.join("config");
    write(
        &config,
        "[core]\nautocrlf = true\nsymlinks = false\nfileMode = false\n[filter \"shout\"]\nsmudge = tr a-z A-Z\n",
    );
    [".gitignore", ".skillignore"].iter().for_each(|file| write(&other.home.join(file), "*.txt\n"));
    other.variable("GIT_CONFIG_GLOBAL", config.to_str().unwrap()).run(["install", &host.url]).ok();
    assert_eq!(other.read("skillpkg.dev.lock"), world.read("skillpkg.dev.lock"));
}

#[test]
fn a_lock_installs_its_commit_in_a_fresh_clone_and_offline() {
    let world = world();
    let host = Host::new(&world, "tools", &["pdf"]);
    world.run(["install", "acme/tools"]).ok();
    skill(&host.folder.join("skills/pdf"), "pdf", "newer");
    host.commit();
    let clone = clone_of(&world, "clone").user("colleague");
    clone.run(["install", "--offline"]).failed().says("not in the cache");
    clone.run(["install", "--locked"]).ok();
    assert_eq!(clone.read(".skillpkg/dev/pdf/SKILL.md"), world.read(".skillpkg/dev/pdf/SKILL.md"));

    let without_git = world.variable("PATH", "");
    without_git.run(["install"]).ok();
    clone_of(&without_git, "cached").run(["install", "--locked"]).ok();
    without_git.project("new").run(["install", "acme/tools", "--offline"]).ok();
    without_git.refused(["update"]).says("cannot run `git`");
}

#[test]
fn update_fetches_once_and_moves_only_skills_whose_files_changed() {
    let world = world();
    let host = Host::new(&world, "tools", &["pdf", "docx"]);
    let first = host.commit();
    world.run(["install", "acme/tools"]).ok();
    skill(&host.folder.join("skills/pdf"), "pdf", "newer");
    let second = host.commit();
    let trace = world.path("trace");
    world.variable("GIT_TRACE", trace.to_str().unwrap()).run(["update"]).ok();
    assert_eq!(crate::support::read(&trace).matches("built-in: git fetch").count(), 1);
    let lock = world.read("skillpkg.dev.lock");
    assert!(lock.find(&first).unwrap() < lock.find(&second).unwrap(), "{lock}");
    assert!(world.read(".skillpkg/dev/pdf/SKILL.md").contains("newer"));
    host.commit();
    world.run(["update"]).ok();
    assert_eq!(world.read("skillpkg.dev.lock"), lock);
}

#[test]
fn a_name_from_another_source_never_replaces_the_first() {
    let world = world();
    Host::new(&world, "one", &["pdf"]);
    Host::new(&world, "two", &["pdf", "text"]);
    world.publish([Skill::new("pdf@1.0.0"), Skill::new("text@1.0.0"), Skill::new("top@1.0.0").needs("text@^1")]).ok();
    world.refused(["install", "acme/one", "acme/two"]).says("acme/one").says("acme/two");
    world.run(["install", "acme/one", "top"]).ok();
    world.refused(["install", "acme/two@pdf"]).says("acme/one").says("acme/two");
    world.refused(["install", "../host/acme/two/skills/pdf"]).says("acme/one").says("the folder");
    world.refused(["install", "pdf@^1"]).says("acme/one").says("the registry");
    world.refused(["install", "acme/two@text"]).says("the registry").says("acme/two");
    world.refused(["install", "acme/two", "--as", "pdf2"]).says("names one skill");
    world.run(["install", "acme/one#main"]).ok();
    world.run(["install", "acme/two@pdf", "--as", "pdf2"]).ok();
    world.run(["install", "acme/two@pdf", "--env", "dev"]).ok();
    assert_eq!(names(&world), ["pdf", "pdf2", "text", "top"]);
    assert!(world.read(".skillpkg/dev/pdf/SKILL.md").contains("two"));
}

#[test]
fn a_clash_inside_a_collection_blocks_only_that_name() {
    let world = world();
    let host = Host::new(&world, "tools", &["pdf", "docx"]);
    skill(&host.folder.join("old/pdf"), "pdf", "other");
    skill(&host.folder.join(".copies/docx"), "docx", "tools");
    host.commit();
    world.refused(["install", "acme/tools@pdf"]).says("`old/pdf` and `skills/pdf`").says("--path skills/pdf");
    world.run(["install", "acme/tools@docx"]).ok();
    world.run(["install", "acme/tools"]).ok().says("left out: different skills are named `pdf`");
    world.run(["install", &host.url, "--path", "skills/pdf"]).ok();
    world.run(["install", "acme/tools/old/pdf", "--as", "old-pdf"]).ok();
    assert_eq!(names(&world), ["docx", "old-pdf", "pdf"]);
}

#[test]
fn loose_front_matter_is_read_and_what_still_fails_is_named() {
    let world = world();
    let host = Host::new(&world, "tools", &[]);
    write(&host.folder.join("a/SKILL.md"), "---\nname: a\ndescription: Use when: asked\n---\n");
    write(&host.folder.join("b/SKILL.md"), "---\nname: b\ndescription: [beta] Does b\n---\n");
    write(&host.folder.join("c/SKILL.md"), b"---\nname: c\ndescription: \xff\n---\n");
    host.commit();
    world.refused(["install", "acme/tools"]).says("https://github.com/acme/tools/c/SKILL.md:3");
    world.run(["install", "acme/tools@a"]).ok();
    world.run(["install", "acme/tools", "--keep-going"]).failed().says("c/SKILL.md:3");
    assert_eq!(names(&world), ["a", "b"]);
}

#[test]
fn links_are_followed_inside_the_repository_and_never_out_of_it() {
    let world = world();
    let host = Host::new(&world, "tools", &["inside", "file", "folder"]);
    write(&host.folder.join("shared/terms.md"), "terms");
    skill(&world.path("private"), "private", "");
    symlink("../../shared", host.folder.join("skills/inside/shared")).unwrap();
    symlink(world.path("private/SKILL.md"), host.folder.join("skills/file/leak")).unwrap();
    symlink(world.path("private"), host.folder.join("skills/folder/leak")).unwrap();
    host.commit();
    for source in ["acme/tools", "../host/acme/tools"] {
        for name in ["file", "folder"] {
            world.refused(["install", source, "--skill", name]).says(&format!("skills/{name}/leak")).says("outside");
        }
    }
    world.refused(["install", "acme/tools/skills/folder/leak"]).says("has no folder");
    world.run(["install", "acme/tools@inside"]).ok();
    assert_eq!(world.read(".skillpkg/dev/inside/shared/terms.md"), "terms");
}

#[test]
fn credentials_are_used_and_never_recorded_or_shown() {
    let world = world();
    Host::new(&world, "tools", &["pdf"]);
    let outcomes = [
        world.run(["install", "https://ci:s3cret@github.com/acme/tools"]).ok(),
        world.refused(["install", "https://ci:s3cret@github.com/acme/absent"]),
        world.refused(["install", "https://ci:s3cret@github.com:port/acme/tools"]),
        world.refused(["install", "ci:s3cret@github.com:acme/tools"]),
    ];
    assert!(outcomes.iter().all(|outcome| !outcome.to_string().contains("s3cret")));
    let mut files = files_in(&world.project).into_values().chain(files_in(&world.home).into_values());
    assert!(files.all(|bytes| !String::from_utf8_lossy(&bytes).contains("s3cret")));
}

#[test]
fn a_cloned_project_cannot_pass_git_options_or_lie_about_files() {
    let world = world();
    let host = Host::new(&world, "tools", &["pdf"]);
    let url = &host.url;
    for (table, words) in [
        ("git = '--upload-pack=false'".into(), "not a git URL"),
        ("git = 'ext::false'".into(), "not a git URL"),
        ("git = 'ssh://-oOption/x'".into(), "not a git URL"),
        (format!("git = '{url}', ref = '--upload-pack=false'"), "not the name of a branch"),
        (format!("git = '{url}', ref = 'main:refs/heads/x'"), "not the name of a branch"),
        (format!("git = '{url}', path = '../..'"), "must stay inside"),
        (format!("git = '{url}', tag = 'a', branch = 'b'"), "at most one"),
    ] {
        world.write("skillpkg.toml", format!("[skills]\npdf = {{ {table} }}\n"));
        world.refused(["install"]).says("skillpkg.toml:2").says(words);
    }
    world.write("skillpkg.toml", format!("[skills]\npdf = {{ git = '{url}', branch = 'main' }}\n"));
    world.run(["install"]).ok();
    let (lock, clone) = (world.read("skillpkg.dev.lock"), clone_of(&world, "clone"));
    clone.write("skillpkg.staging.lock", lock.replace(url, "ext::false"));
    clone.refused(["install", "--env", "staging"]).says("not a git URL");
    let hash = &lock.split("sha256:").nth(1).unwrap()[..64];
    clone.write("skillpkg.dev.lock", lock.replace(hash, &"0".repeat(64)));
    clone.refused(["install"]).says("is not that of the files in its commit");
}

#[test]
fn a_source_that_overlaps_its_destination_is_safe() {
    let world = world();
    Host::new(&world, "tools", &["pdf"]);
    skill(&world.project, "own", "");
    world.run(["install", ".", "acme/tools"]).ok();
    world.refused(["install", "./.skillpkg/dev/pdf", "--as", "copy"]).says("inside `.skillpkg`");
    world.run(["install", "--env", "staging"]).ok();
    assert_eq!(files_in(&world.project.join(".skillpkg/staging/own")).into_keys().collect::<Vec<_>>(), ["SKILL.md"]);
    world.run(["install", "."]).ok();

    let kept = world.project("kept");
    skill(&kept.project.join(".agents/skills/mine"), "mine", "precious");
    kept.run(["install", "./.agents/skills/mine"]).ok();
    kept.run(["remove", "mine"]).ok();
    assert!(kept.read(".agents/skills/mine/SKILL.md").contains("precious"));
}

#[test]
fn installing_follows_a_live_folder_that_becomes_another_kind_of_skill() {
    let world = world();
    let (folder, seen_by_agents) = (world.project.join("own"), world.project.join(".agents/skills/own"));
    skill(&folder, "own", "");
    world.run(["install", "./own"]).ok();

    Skill::function("own@1.0.0", crate::calls::ECHO).write_to(&folder);
    world.run(["install"]).ok();
    assert_eq!(world.call("own", json!({}), &[])["status"], "success");

    fs_err::remove_file(folder.join("SKILL.md")).unwrap();
    world.run(["install"]).ok();
    assert!(!seen_by_agents.is_symlink());

    skill(&folder, "own", "");
    world.run(["install", "--locked"]).ok();
    assert!(seen_by_agents.join("SKILL.md").exists());
    world.run(["install"]).ok().says("Checked");
}

#[test]
fn publishing_a_project_sets_its_installed_copies_aside() {
    let world = world();
    Host::new(&world, "tools", &["pdf"]);
    skill(&world.project.join("own"), "own", "");
    world.run(["install", "acme/tools", "./own"]).ok();
    assert!(world.project.join(".agents/skills/pdf/SKILL.md").exists());
    assert_eq!(world.run(["publish", ".", "--json"]).ok().json()["published"].as_array().unwrap().len(), 1);
}

#[test]
fn init_takes_over_a_skills_lock() {
    let world = world();
    let host = Host::new(&world, "tools", &["a", "b", "c"]);
    skill(&world.project.join("mine/d"), "d", "");
    world.write("skills-lock.json", "<<<<<<< ours\n");
    world.refused(["init"]).says("merge conflict");
    let skills = json!({
        "a": { "source": "acme/tools", "sourceType": "github", "skillPath": "skills/a/SKILL.md", "ref": "main" },
        "b": { "source": "acme/tools", "sourceType": "gitlab" },
        "c": { "source": "acme/tools", "sourceUrl": host.url, "sourceType": "git" },
        "d": { "source": "./mine", "sourceType": "local" },
        "e": { "source": "skills.example.com", "sourceType": "well-known" },
        "f": { "source": "some-package", "sourceType": "node_modules" },
    });
    world.write("skills-lock.json", json!({ "version": 1, "skills": skills }).to_string());
    skill(&world.project.join(".agents/skills/a"), "a", "tools");
    world
        .run(["init"])
        .ok()
        .says("4 skills")
        .says("`e` of `skills-lock.json` is not imported")
        .says("./node_modules/some-package");
    world.run(["install"]).ok();
    world.run(["install", "--locked"]).ok();
    assert_eq!(names(&world), ["a", "b", "c", "d"]);
}

#[test]
fn a_spec_that_could_be_a_folder_is_not_taken_for_a_strangers_repository() {
    let world = world();
    Host::new(&world, "tools", &["pdf"]);
    skill(&world.project.join("acme/tools"), "mine", "mine");
    for spec in ["acme/tools", "acme/tolls", "acme/"] {
        world.refused(["install", spec]).says(&format!("write `./{spec}` for the folder"));
    }
    world.run(["install", "github:acme/tools"]).ok().says("pdf");
    for spec in ["pdf==1.0", "pdf>=1", "1.0.0"] {
        world.refused(["install", spec]).says("write `NAME@RANGE`");
    }
}
