//! Python packages, from wheels that the tests make and serve on loopback.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::company::{Company, INSIDE};
use crate::support::{Server, Skill, World, files_in, installed, is_thorough, write};

/// Arguments: the index folder, a name, a version, and more lines of metadata. Each wheel has a `.pth` file, which
/// Python runs at start-up and which leaves the file `ran` in the index folder if `RECORD_START` is set.
const MAKE_WHEEL: &str = r#"
import pathlib, sys, zipfile
index, name, version, *more = sys.argv[1:]
info = f"{name}-{version}.dist-info"
files = {
    f"{name}.py": f"VERSION = {version!r}",
    f"{name}.pth": f"import os; 'RECORD_START' in os.environ and open({index!r} + '/ran', 'w')",
    f"{info}/METADATA": "\n".join(["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *more, ""]),
    f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
}
files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
folder = pathlib.Path(index, name)
folder.mkdir(exist_ok=True)
with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
    for path, text in files.items():
        wheel.writestr(zipfile.ZipInfo(path), text)
"#;

const REPORT_VERSION: &str = "import dial\ndef run(): return {'version': dial.VERSION}";

struct Index {
    folder: PathBuf,
    server: Server,
}

impl Index {
    fn add(&self, name: &str, version: &str, metadata: &[&str]) {
        let mut python = std::process::Command::new("python3");
        python.args(["-c", MAKE_WHEEL]).arg(&self.folder).args([name, version]).args(metadata);
        assert!(python.status().unwrap().success());
    }
}

/// A user whose uv knows one index, which has `dial` 1.0. `None` where there is no uv.
fn with_index() -> Option<(World, Index)> {
    installed("uv")?;
    let world = World::with_registry();
    let folder = world.path("index");
    fs_err::create_dir(&folder).unwrap();
    let index = Index { server: Server::static_files(&folder), folder };
    index.add("dial", "1.0", &[]);
    Some((world.variable("UV_DEFAULT_INDEX", &index.server.url), index))
}

fn needing(id: &str, packages: &[&str]) -> Skill {
    Skill::function(id, REPORT_VERSION).key("dependencies", json!({ "packages": packages }))
}

fn dial_of(world: &World, skill: &str, env: &str) -> Value {
    let envelope = world.call(skill, json!({}), &["--env", env, "--call-log", "off"]);
    assert_eq!(envelope["status"], "success", "{envelope}");
    envelope["data"]["version"].clone()
}

fn listed(world: &World, name: &str) -> Value {
    let list = world.run(["list", "--json"]).ok().json();
    list["skills"].as_array().unwrap().iter().find(|skill| skill["name"] == name).unwrap().clone()
}

fn venvs(world: &World) -> Vec<PathBuf> {
    let entries = fs_err::read_dir(world.project.join(".skillpkg/.toolchains")).into_iter().flatten().flatten();
    entries.filter(|it| it.file_name().to_string_lossy().starts_with("venv-")).map(|it| it.path()).collect()
}

/// The same user with nothing on the PATH but `python`.
fn with_only(world: &World, python: Option<&Path>) -> World {
    let folder = world.path("bin");
    fs_err::create_dir(&folder).unwrap();
    if let Some(python) = python {
        fs_err::os::unix::fs::symlink(python, folder.join("python3")).unwrap();
    }
    world.variable("PATH", folder.to_str().unwrap())
}

#[test]
fn a_skill_gets_its_librarys_packages_pinned_for_all_platforms_and_shared() {
    let Some((world, index)) = with_index() else { return };
    index.add("gear", "2.0", &["Requires-Dist: dial", "Requires-Dist: winder; sys_platform == 'win32'"]);
    index.add("winder", "3.0", &[]);
    let library = json!({ "name": "parts", "version": "1.0.0", "kind": "library", "description": "Holds parts." });
    let library = Skill::function("parts@1.0.0", "").file("skill.json", library.to_string());
    world.install([
        library.file("requirements.txt", "gear>=2\n"),
        Skill::function("clock@1.0.0", REPORT_VERSION).needs("parts@^1"),
        Skill::new("notes@1.0.0").needs("parts@^1").file("requirements.txt", "absent\n"),
    ]);
    assert_eq!(dial_of(&world, "clock", "dev"), "1.0");
    assert_eq!(listed(&world, "clock")["status"], "ready");
    assert_eq!(venvs(&world).len(), 1);

    let lock = world.read("skillpkg.dev.lock");
    for part in ["skills = [\"clock\", \"parts\"]", "\"gear==2.0\"", "winder==3.0 ; sys_platform == 'win32'"] {
        assert!(lock.contains(part), "{part} is not in:\n{lock}");
    }
    assert!(!["absent", "127.0.0.1", world.path("").to_str().unwrap()].iter().any(|it| lock.contains(it)), "{lock}");

    let other = world.user("colleague").project("other");
    other.write("skillpkg.toml", world.read("skillpkg.toml"));
    other.run(["lock"]).ok();
    assert_eq!(other.read("skillpkg.dev.lock"), lock);
    assert!(venvs(&other).is_empty());
}

#[test]
fn pins_stay_until_updated_travel_by_promotion_and_come_back_by_rollback() {
    let Some((world, index)) = with_index() else { return };
    world.install([needing("clock@1.0.0", &["dial"]), needing("watch@1.0.0", &["dial"])]);
    index.add("dial", "2.0", &[]);
    world.install([Skill::new("notes@1.0.0")]);
    world.run(["promote", "staging"]).ok();
    assert_eq!([dial_of(&world, "clock", "dev"), dial_of(&world, "clock", "staging")], ["1.0", "1.0"]);

    world.run(["update", "clock"]).ok().says("1.0.0 (Python packages)");
    world.run(["diff", "staging", "dev"]).ok().says("1.0.0 (other Python packages)");
    assert_eq!([dial_of(&world, "clock", "dev"), dial_of(&world, "watch", "dev")], ["2.0", "1.0"]);
    index.add("dial", "3.0", &[]);
    world.run(["promote", "staging", "watch"]).ok();
    assert_eq!(dial_of(&world, "clock", "staging"), "1.0");
    world.run(["promote", "staging"]).ok();
    assert_eq!(world.read("skillpkg.staging.lock"), world.read("skillpkg.dev.lock"));
    assert_eq!(dial_of(&world, "clock", "staging"), "2.0");

    drop(index);
    world.run(["rollback", "staging"]).ok();
    assert_eq!(dial_of(&world, "clock", "staging"), "1.0");
}

#[test]
fn a_canary_has_its_own_pins_and_keeps_them_when_it_finishes() {
    let Some((world, index)) = with_index() else { return };
    world.install([needing("clock@1.0.0", &["dial"])]);
    index.add("dial", "2.0", &[]);
    world.publish([needing("clock@1.1.0", &["dial>=2"])]).ok();
    world.run(["cutover", "clock", "--to", "clock@1.1.0", "--percent", "100"]).ok();
    index.add("dial", "3.0", &[]);
    world.run(["promote", "staging"]).ok();
    assert_eq!(dial_of(&world, "clock", "staging"), "2.0");
    world.run(["cutover", "clock", "--finish", "--env", "staging"]).ok();
    assert_eq!(dial_of(&world, "clock", "staging"), "2.0");
}

#[test]
fn the_gate_runs_examples_with_the_new_packages_and_a_refusal_leaves_nothing() {
    let Some((world, index)) = with_index() else { return };
    let examples = json!([{ "args": {}, "returns": { "version": "1.0" } }]);
    world.install([needing("clock@1.0.0", &["dial"]).key("examples", examples)]);
    world.run(["promote", "staging"]).ok();
    index.add("dial", "2.0", &[]);
    world.run(["update"]).ok();
    world.refused(["promote", "staging"]).says("the gate of `staging` refuses");
}

#[test]
fn packages_go_once_no_lock_or_previous_lock_needs_them() {
    let Some((world, index)) = with_index() else { return };
    world.install([needing("clock@1.0.0", &["dial"])]);
    let first = venvs(&world).remove(0);
    for (version, is_kept) in [("2.0", true), ("3.0", false)] {
        index.add("dial", version, &[]);
        world.run(["update"]).ok();
        assert_eq!((first.exists(), venvs(&world).len()), (is_kept, 2));
    }
    world.run(["remove", "clock"]).ok();
    world.install([Skill::new("notes@1.0.0")]);
    assert!(venvs(&world).is_empty());
}

#[test]
fn missing_packages_are_a_warning_and_the_next_install_tries_again() {
    let Some((world, index)) = with_index() else { return };
    world.publish([needing("clock@1.0.0", &["dial>=2"])]).ok();
    world.run(["install", "clock"]).ok().says("`clock` lacks its Python packages");
    let skill = listed(&world, "clock");
    assert_eq!(skill["status"], "dependency_missing");
    assert!(skill["hint"].as_str().unwrap().contains("run `skillpkg install`"), "{skill}");
    assert_eq!(world.call("clock", json!({}), &[])["error"]["code"], "DEPENDENCY_MISSING");

    index.add("dial", "2.0", &[]);
    let lock = world.read("skillpkg.dev.lock");
    world.run(["install", "--locked"]).ok().says("pins no Python packages");
    assert_eq!(world.read("skillpkg.dev.lock"), lock);
    world.run(["install"]).ok();
    assert_eq!(dial_of(&world, "clock", "dev"), "2.0");

    fs_err::remove_dir_all(&venvs(&world)[0]).unwrap();
    assert_eq!(listed(&world, "clock")["status"], "dependency_missing");
    drop(index);
    world.run(["install", "--offline"]).ok();
    assert_eq!(dial_of(&world, "clock", "dev"), "2.0");
}

#[test]
fn installing_runs_no_code_of_a_package_and_reads_no_settings_of_the_project() {
    let Some((world, index)) = with_index() else { return };
    world.write("uv.toml", "no-index = true\n");
    world.write("pyproject.toml", "[tool.uv]\nno-index = true\n");
    world.write("tmp/.keep", "");
    world.write("excluded.txt", "dial\n");
    let world = world.variable("UV_EXCLUDE", world.project.join("excluded.txt").to_str().unwrap());
    let world = world.variable("RECORD_START", "1").variable("UV_COMPILE_BYTECODE", "1");
    let world = world.variable("TMPDIR", world.project.join("tmp").to_str().unwrap());
    world.install([needing("clock@1.0.0", &["dial"])]);
    let venv = venvs(&world).remove(0);
    assert!(files_in(&venv).keys().any(|path| path.contains("__pycache__/dial.")));
    assert!(!index.folder.join("ran").exists());
    assert!(world.command(venv.join("bin/python")).args(["-c", ""]).status().unwrap().success());
    assert!(index.folder.join("ran").exists(), "the wheel would not have told");

    write(&index.folder.join("source/source-1.0.tar.gz"), "never opened");
    world.publish([needing("builder@1.0.0", &["source"]), needing("linked@1.0.0", &["dial @ ./dial"])]).ok();
    world.run(["install", "builder", "linked"]).ok().says("no usable wheels").says("does not name a package");
}

#[test]
fn a_lock_is_held_to_its_hashes_and_cannot_smuggle_options() {
    let Some((world, index)) = with_index() else { return };
    world.install([needing("clock@1.0.0", &["dial"])]);
    let (lock, clone) = (world.read("skillpkg.dev.lock"), world.user("colleague").project("clone"));
    clone.write("skillpkg.toml", world.read("skillpkg.toml"));
    for pin in ["dial==1.0 --no-binary dial", "-e ./dial==1.0", "dial>=1"] {
        clone.write("skillpkg.dev.lock", lock.replace("dial==1.0", pin));
        clone.refused(["install", "--locked"]).says("is not one version of a Python package");
    }
    clone.write("skillpkg.dev.lock", lock.replace("[\"dial\"]", "[\"other\"]"));
    clone.refused(["install", "--locked"]).says("the lock and the signed entry");

    clone.write("skillpkg.dev.lock", &lock);
    index.add("dial", "1.0", &["Summary: Another file under the same version"]);
    clone.run(["install", "--locked"]).ok().says("Hash mismatch");
    assert_eq!(listed(&clone, "clock")["status"], "dependency_missing");
    assert!(venvs(&clone).is_empty());
}

#[test]
fn packages_work_in_a_copy_of_the_project_with_no_cache() {
    let Some((world, _index)) = with_index() else { return };
    world.install([needing("clock@1.0.0", &["dial"])]);
    let copy = world.user("nobody").project("copy");
    assert!(world.command("cp").arg("-R").arg(".").arg(&copy.project).status().unwrap().success());
    fs_err::remove_dir_all(&world.project).unwrap();
    fs_err::remove_dir_all(&world.home).unwrap();
    assert_eq!(dial_of(&copy, "clock", "dev"), "1.0");
}

#[test]
fn pins_start_at_a_newer_python_when_the_packages_have_dropped_the_older() {
    let Some((world, index)) = with_index() else { return };
    index.add("dial", "2.0", &["Requires-Python: >=3.10"]);
    world.install([needing("clock@1.0.0", &["dial>=2"])]);
    assert!(world.read("skillpkg.dev.lock").contains("lowest = \"3.10\""));
}

#[test]
fn a_live_skill_is_pinned_again_when_its_requirements_change() {
    let Some((world, index)) = with_index() else { return };
    index.add("dial", "2.0", &[]);
    Skill::function("clock@1.0.0", REPORT_VERSION).write_to(&world.project.join("clock"));
    for version in ["1.0", "2.0"] {
        world.write("clock/requirements.txt", format!("dial=={version}\n"));
        world.run(["install", "./clock"]).ok();
        assert_eq!(dial_of(&world, "clock", "dev"), version);
    }
    world.write("clock/requirements.txt", "dial\n");
    world.refused(["install", "--locked"]).says("the lock does not match");
}

#[test]
fn uv_goes_through_the_proxy_and_trusts_the_companys_authority() {
    let Some((world, _index)) = with_index() else { return };
    let company = Company::start(&world);
    let world = world.variable("UV_DEFAULT_INDEX", INSIDE).variable("UV_HTTP_RETRIES", "0");
    world.publish([needing("clock@1.0.0", &["dial"])]).ok();
    company.proxied(&world).run(["install", "clock"]).ok().says("name its PEM file in `SSL_CERT_FILE`");
    company.trusted(&world).run(["install"]).ok();
    assert_eq!(dial_of(&world, "clock", "dev"), "1.0");
}

/// The same user with Python and its pip, and no uv.
fn without_uv(world: &World) -> World {
    let python = world.command("python3").args(["-c", "import sys; print(sys.executable, end='')"]).output().unwrap();
    // pip refuses this beside the folder that skillpkg names.
    with_only(world, Some(Path::new(str::from_utf8(&python.stdout).unwrap()))).variable("PIP_USER", "1")
}

#[test]
fn pip_goes_through_the_proxy_too_and_refuses_a_uv_that_is_not_the_pinned_one() {
    let Some((world, index)) = with_index() else { return };
    index.add("uv", "0.14.0", &[]);
    let company = Company::start(&world);
    let world = without_uv(&world).variable("PIP_INDEX_URL", INSIDE).variable("PIP_CONFIG_FILE", "/dev/null");
    world.publish([needing("clock@1.0.0", &["dial"])]).ok();
    company.trusted(&world).run(["install", "clock"]).ok().says("DO NOT MATCH THE HASHES").says("put uv on the PATH");
    assert!(!world.home.join("cache/tools/uv-0.14.0").exists());
}

/// It downloads the real uv with this machine's pip, so it runs only in CI and in the thorough setting.
#[test]
fn without_uv_pip_fetches_one_into_the_cache() {
    if !is_thorough() && std::env::var_os("SKILLPKG_TEST_NO_SKIPS").is_none() {
        return;
    }
    let Some((world, _index)) = with_index() else { return };
    let mut download = std::process::Command::new("python3");
    download.args(["-m", "pip", "download", "--quiet", "--only-binary=:all:", "uv==0.14.0", "--dest"]);
    assert!(download.arg(world.path("wheels")).status().unwrap().success());
    let world = without_uv(&world).variable("PIP_NO_INDEX", "1");
    let world = world.variable("PIP_FIND_LINKS", world.path("wheels").to_str().unwrap());
    world.publish([needing("clock@1.0.0", &["dial"])]).ok();
    world.run(["install", "clock"]).ok().says("pip fetches uv");
    assert!(world.home.join("cache/tools/uv-0.14.0/bin/uv").is_file());
    assert_eq!(dial_of(&world, "clock", "dev"), "1.0");
}

#[test]
fn with_no_python_skills_are_installed_and_list_says_what_they_lack() {
    let world = with_only(&World::with_registry(), None).variable("PIP_NO_INDEX", "1");
    let future = json!({ "python": "3.99" });
    let secret = json!({ "env_keys": ["SEARCH_KEY"] });
    let plain = |id, needs| Skill::function(id, "def run(): pass").key("dependencies", needs);
    world
        .publish([plain("later@1.0.0", future), plain("search@1.0.0", secret), needing("clock@1.0.0", &["dial"])])
        .ok();
    world.run(["install", "later", "search"]).ok().says("without the secret `SEARCH_KEY`");
    assert!(!world.project.join(".skillpkg/.toolchains").exists() && !world.home.join("cache/tools").exists());
    world.run(["install", "clock"]).ok().says("`clock` lacks its Python packages");
    for (name, lack) in [("later", "3.99"), ("search", "skillpkg grant search"), ("clock", "Python")] {
        let skill = listed(&world, name);
        assert_eq!(skill["status"], "dependency_missing");
        assert!(skill["hint"].as_str().unwrap().contains(lack), "{skill}");
    }
}
