//! Installs with a read-only project, home or cache, with mounts, with a damaged cache, and among many commands at once.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::process::Command;

use crate::support::{Outcome, Skill, World, files_in, is_thorough, program, skip};

/// `notes@1.0.0` is installed, and 1.1.0 is published.
fn with_notes() -> World {
    let world = World::with_registry();
    let notes = |id| Skill::new(id).file("lib/util.py", id);
    world.publish([notes("notes@1.0.0")]).ok();
    world.run(["install", "notes"]).ok();
    world.publish([notes("notes@1.1.0")]).ok();
    world
}

fn chmod(world: &World, options: &[&str], path: &Path) {
    assert!(world.command("chmod").args(options).arg(path).status().unwrap().success());
}

/// `program`, bound by the modes of files even where the tests run as root.
fn bound(world: &World, program: &Path) -> Command {
    if fs_err::metadata(world.path("")).unwrap().uid() != 0 {
        return world.command(program);
    }
    let mut command = world.command("setpriv");
    command.args(["--bounding-set=-all", "--inh-caps=-all"]).arg(program);
    command
}

fn run_bound(world: &World, args: &[&str]) -> Outcome {
    Outcome::new(bound(world, &program("skillpkg")).args(args).output().unwrap(), &world.path(""))
}

fn while_read_only(world: &World, folder: &Path, options: &[&str], test: impl FnOnce()) {
    chmod(world, &[options, &["a-w"]].concat(), folder);
    assert!(!bound(world, Path::new("touch")).arg(folder.join("probe")).output().unwrap().status.success());
    test();
    chmod(world, &["-R", "u+w"], &world.path(""));
}

#[test]
fn a_change_to_a_read_only_folder_is_refused_before_anything_moves() {
    let world = with_notes();
    let before = files_in(&world.project);
    for folder in [
        "",
        ".skillpkg",
        ".skillpkg/dev",
        ".skillpkg/dev/notes",
        ".skillpkg/.state",
        ".agents/skills",
        ".agents/skills/notes",
    ] {
        while_read_only(&world, &world.project.join(folder), &[], || {
            run_bound(&world, &["update"]).failed().says("is read-only");
            assert!(files_in(&world.project) == before, "`{folder}`");
            run_bound(&world, &["verify"]).ok();
        });
    }
}

#[test]
fn a_read_only_copy_of_a_project_can_be_checked() {
    let world = with_notes();
    assert!(world.command("cp").args(["-R", ".", "../image"]).status().unwrap().success());
    let image = world.project("image");
    while_read_only(&image, &image.project, &["-R"], || {
        for args in [&["install", "--locked"][..], &["install", "--offline"], &["verify"], &["list"], &["outdated"]] {
            run_bound(&image, args).ok();
        }
    });
}

#[test]
fn a_security_yank_is_named_in_a_read_only_project() {
    let world = with_notes();
    world.run(["yank", "notes@1.0.0", "--security"]).ok();
    while_read_only(&world, &world.project, &["-R"], || {
        run_bound(&world, &["install", "--locked"]).failed().says("`notes@1.0.0` is yanked for security");
    });
}

/// Runs `script`, in which `$0` is `skillpkg`, with a file system of its own at `folder`.
fn with_mount(world: &World, folder: &str, script: &str) -> Option<Outcome> {
    fs_err::create_dir_all(world.project.join(folder)).unwrap();
    let run = |script: &str| {
        let script = format!("mount -t tmpfs none {folder}; {script}");
        world.command("unshare").args(["-rm", "sh", "-ec", &script]).arg(program("skillpkg")).output()
    };
    if !run("true").is_ok_and(|output| output.status.success()) {
        skip("`unshare` cannot mount a file system here");
        return None;
    }
    Some(Outcome::new(run(script).unwrap(), &world.path("")))
}

#[test]
fn a_mounted_folder_leaves_no_change_unfinished() {
    let world = with_notes().project("whole");
    let script = r#""$0" install notes@1.0.0; "$0" install notes@1.1.0; "$0" verify"#;
    let Some(outcome) = with_mount(&world, ".skillpkg", script) else { return };
    outcome.ok();
    assert_eq!(world.listed("dev"), ["notes@1.1.0"]);

    for (index, folder) in [".skillpkg/dev", ".skillpkg/.state"].into_iter().enumerate() {
        let world = world.project(&format!("part{index}"));
        with_mount(&world, folder, r#""$0" install notes"#).unwrap().failed().says("mount `.skillpkg` as a whole");
        assert!(files_in(&world.project).is_empty());
    }
}

#[test]
fn old_files_that_cannot_be_deleted_stop_no_command() {
    let world = with_notes();
    for skill in [".skillpkg/dev/notes", ".agents/skills/notes"] {
        world.write(&format!("{skill}/__pycache__/util.pyc"), "x");
        chmod(&world, &["a-w"], &world.project.join(skill).join("__pycache__"));
    }
    run_bound(&world, &["update"]).ok().says("cannot be deleted");
    run_bound(&world, &["verify"]).ok();
    assert_eq!(world.listed("dev"), ["notes@1.1.0"]);
    chmod(&world, &["-R", "u+w"], &world.project);
}

#[test]
fn a_read_only_home_or_cache_does_not_stop_an_install() {
    let world = with_notes();
    let newcomer = world.user("newcomer");
    fs_err::create_dir(&newcomer.home).unwrap();
    let cases = [(&world, world.home.join("cache")), (&world, world.home.clone()), (&newcomer, newcomer.home.clone())];
    for (index, (user, folder)) in cases.into_iter().enumerate() {
        let project = user.project(&format!("project{index}"));
        while_read_only(user, &folder, &["-R"], || {
            run_bound(&project, &["install", "notes", "--link-mode", "symlink"])
                .failed()
                .says("leave out `--link-mode`");
            run_bound(&project, &["install", "notes"]).ok();
            run_bound(&project, &["verify"]).ok();
        });
    }
}

/// The files that agents see, through any link.
fn delivered(world: &World) -> BTreeMap<String, Vec<u8>> {
    assert_eq!(world.run(["verify"]).code, Some(0));
    files_in(&world.project.join(".agents/skills"))
}

/// A repository with the skill `name`, as a SPEC.
fn git_source(world: &World, name: &str) -> String {
    let folder = world.path(name);
    Skill::new(&format!("{name}@1.0.0")).write_to(&folder);
    for args in [&["init"][..], &["add", "."], &["commit", "-m", "First"]] {
        world.git(&folder, args);
    }
    format!("file://{}", folder.display())
}

#[test]
fn no_damage_to_the_cache_reaches_a_project() {
    let publisher = with_notes();
    let (world, source) = (publisher.user("user"), git_source(&publisher, "tools"));
    let install = ["install", "notes", &source, "--link-mode", "symlink"];
    let first = world.project("first");
    first.run(install).ok();
    let (whole, cache) = (delivered(&first), world.home.join("cache"));
    let copy =
        |from: &Path, to: &Path| assert!(world.command("cp").arg("-a").args([from, to]).status().unwrap().success());
    copy(&cache, &world.path("saved"));

    type Damage = fn(&[u8]) -> Option<Vec<u8>>;
    let damages: [(&str, Damage); 5] = [
        ("halved", |bytes| Some(bytes[..bytes.len() / 2].into())),
        ("emptied", |_| Some(Vec::new())),
        ("zeroed", |bytes| Some(vec![0; bytes.len()])),
        ("garbled", |bytes| Some(bytes.iter().enumerate().map(|(at, it)| it ^ u8::from(at % 23 == 22)).collect())),
        ("removed", |_| None),
    ];
    let files = files_in(&cache);
    let tops: BTreeSet<_> = files.keys().map(|path| path.split('/').next().unwrap()).collect();
    assert!(tops.len() >= 4, "expected an index, packs, a shelf and a git mirror in {tops:?}");
    let stride = if is_thorough() { 1 } else { 7 };
    let cases: Vec<_> = files.iter().flat_map(|file| damages.map(|damage| (file, damage))).step_by(stride).collect();
    for (index, ((path, bytes), (what, damage))) in cases.iter().enumerate() {
        eprintln!("{path} is {what}");
        fs_err::remove_dir_all(&cache).unwrap();
        copy(&world.path("saved"), &cache);
        let file = cache.join(path.trim_end_matches('*'));
        fs_err::remove_file(&file).unwrap();
        damage(bytes).iter().for_each(|bytes| fs_err::write(&file, bytes).unwrap());
        let project = world.project(&format!("project{index}"));
        project.run(install).ok();
        assert!(delivered(&project) == whole);
    }
    eprintln!("{} damages to {} files", cases.len(), files.len());
}

#[test]
fn a_shelved_file_that_a_power_cut_tore_is_not_linked_again() {
    let world = with_notes();
    let install = |name| {
        let project = world.project(name);
        project.run(["install", "notes", "--link-mode", "symlink"]).ok();
        delivered(&project)
    };
    let whole = install("first");
    let files = fs_err::canonicalize(world.path("first/.skillpkg/dev/notes")).unwrap();
    let torn = files.join("SKILL.md");
    fs_err::set_permissions(&torn, PermissionsExt::from_mode(0o644)).unwrap();
    fs_err::write(&torn, vec![0; whole["notes/SKILL.md"].len()]).unwrap();
    // All of it is older than this machine's start.
    let mut age = world.command("find");
    assert!(
        age.arg(files.parent().unwrap())
            .args(["-exec", "touch", "-t", "200001010000", "{}", "+"])
            .status()
            .unwrap()
            .success()
    );
    assert!(install("second") == whole);
}

fn at_once(commands: Vec<(World, Vec<String>)>) {
    std::thread::scope(|scope| {
        commands.iter().for_each(|(world, args)| drop(scope.spawn(move || world.run(args).ok())));
    });
}

fn words(line: &str) -> Vec<String> {
    line.split(' ').map(String::from).collect()
}

fn rounds() -> usize {
    if is_thorough() { 20 } else { 1 }
}

#[test]
fn unlike_commands_in_one_project_lose_none_of_each_others_changes() {
    let publisher = World::with_registry();
    publisher.publish((0..8).map(|index| Skill::new(&format!("skill{index}@1.0.0")))).ok();
    for round in 0..rounds() {
        let world = publisher.project(&format!("project{round}"));
        world.run(words("install skill0 skill1 skill2")).ok();
        let lines = "remove skill0,remove skill1,install skill3,install skill4,install skill5 --link-mode symlink,\
            install skill6 --env staging,update,promote staging,promote prod,lock,verify,list --all,outdated,audit";
        at_once(lines.split(',').map(|line| (world.clone(), words(line))).collect());
        assert_eq!(world.listed("dev"), [2, 3, 4, 5].map(|index| format!("skill{index}@1.0.0")));
        assert!(world.listed("staging").contains(&"skill6@1.0.0".into()));
        for env in ["dev", "staging", "prod"] {
            world.run(["verify", "--env", env]).ok();
        }
    }
}

#[test]
fn many_projects_fill_one_empty_home_at_once() {
    let publisher = with_notes();
    let source = git_source(&publisher, "tools");
    for round in 0..rounds() {
        let user = publisher.user(&format!("user{round}"));
        let projects: Vec<_> = (0..9).map(|index| user.project(&format!("project{round}-{index}"))).collect();
        let modes = ["copy", "hardlink", "symlink"].iter().cycle();
        let install = |mode| words(&format!("install notes {source} --link-mode {mode}"));
        at_once(projects.iter().cloned().zip(modes.map(install)).collect());
        assert!(projects.iter().all(|project| delivered(project) == delivered(&projects[0])));

        // Copies need no cache, so one that is cleaned under them costs them nothing.
        let later = (0..6).map(|index| (user.project(&format!("later{round}-{index}")), words("install notes")));
        at_once(later.flat_map(|install| [install, (user.clone(), words("cache clean"))]).collect());
    }
}
