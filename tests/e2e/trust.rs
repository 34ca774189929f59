//! What `install` does when a registry, or the cache, is not what it was.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use skillpkg_format::log::{Check, REGISTRY_LOG, RegistryAction, RegistryLog, Role, SkillAction, SkillLog};
use skillpkg_format::log::{package_path, skill_log_path};
use skillpkg_format::{Name, SecretKey};

use crate::support::{Outcome, Server, Skill, World, files_in, read, write};

#[derive(Clone, Copy, PartialEq)]
enum Transport {
    Disk,
    Server,
    Static,
}

/// A registry with three versions of `pdf`, a git clone to tamper through, and a user who has seen nothing yet.
struct Scene {
    admin: World,
    user: World,
    clone: PathBuf,
    server: Option<Server>,
}

fn pdf() -> Name {
    "pdf".parse().unwrap()
}

impl Scene {
    fn new(transport: Transport) -> Self {
        let admin = World::with_registry();
        admin.publish([Skill::new("pdf@1.0.0"), Skill::new("pdf@1.1.0")]).ok();
        admin.publish([Skill::new("pdf@1.2.0")]).ok();
        admin.git(&admin.path(""), ["clone", "registry.git", "clone"]);
        let clone = admin.path("clone");
        let server = match transport {
            Transport::Disk => None,
            Transport::Server => Some(Server::start(&admin, &admin.registry())),
            Transport::Static => Some(Server::static_files(&clone)),
        };
        let user = admin.user("user").project("first");
        let user = server.as_ref().map_or(user.clone(), |server| user.variable("SKILL_REPO_URL", &server.url));
        Self { admin, user, clone, server }
    }

    fn on_each_transport(test: impl Fn(Self) + Sync) {
        std::thread::scope(|scope| {
            for transport in [Transport::Disk, Transport::Server, Transport::Static] {
                let test = &test;
                scope.spawn(move || test(Self::new(transport)));
            }
        });
    }

    fn log_file(&self) -> PathBuf {
        self.clone.join(skill_log_path(&pdf()))
    }

    fn registry(&self) -> RegistryLog {
        RegistryLog::read(read(&self.clone.join(REGISTRY_LOG)).as_bytes(), Check::All).unwrap()
    }

    fn log(&self) -> SkillLog {
        SkillLog::read(pdf(), read(&self.log_file()).as_bytes(), &self.registry(), Check::All).unwrap()
    }

    fn edit_log(&self, edit: impl FnOnce(&mut Vec<String>)) {
        let mut lines = read(&self.log_file()).split_inclusive('\n').map(String::from).collect();
        edit(&mut lines);
        write(&self.log_file(), lines.concat());
    }

    /// Commits the clone, forces it on the registry, and waits until `changed` is served as the clone has it.
    fn push(&self, changed: &str) {
        self.admin.git(&self.clone, ["add", "--all"]);
        self.admin.git(&self.clone, ["commit", "--allow-empty", "--message", "Tamper"]);
        self.admin.git(&self.clone, ["push", "--force", "origin", "HEAD:main"]);
        let Some(server) = &self.server else { return };
        let agent = ureq::Agent::new_with_config(ureq::Agent::config_builder().proxy(None).build());
        let served = || agent.get(format!("{}/{changed}", server.url)).call().ok()?.body_mut().read_to_vec().ok();
        let started = Instant::now();
        while served() != fs_err::read(self.clone.join(changed)).ok() {
            assert!(started.elapsed() < Duration::from_secs(30), "the server never served the new {changed}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    fn push_log(&self) {
        self.push(&skill_log_path(&pdf()));
    }

    /// An install into a new project must fail, and change neither that project nor the user's home.
    #[track_caller]
    fn refuses(&self) -> Outcome {
        fs_err::create_dir_all(&self.user.home).unwrap();
        let before = files_in(&self.user.home);
        let outcome = self.user.project("second").refused(["install", "pdf"]);
        assert!(files_in(&self.user.home) == before, "a refusal was stored:\n{outcome}");
        outcome
    }
}

#[test]
fn a_changed_tarball_is_refused() {
    Scene::on_each_transport(|scene| {
        let [older, newest] = [1, 2].map(|index| package_path(&scene.log().releases()[index].release.digest));
        fs_err::copy(scene.clone.join(older), scene.clone.join(&newest)).unwrap();
        scene.push(&newest);
        scene.user.refused(["install", "pdf"]).says("the tarball of `pdf` does not match its signed digest");
        assert_eq!(fs_err::read_dir(scene.user.home.join("cache/packs-v1")).map_or(0, Iterator::count), 0);
        scene.admin.run(["registry", "verify"]).failed().says("has 1 fault");
    });
}

#[test]
fn a_missing_tarball_names_its_skill() {
    Scene::on_each_transport(|scene| {
        let newest = package_path(&scene.log().releases()[2].release.digest);
        fs_err::remove_file(scene.clone.join(&newest)).unwrap();
        scene.push(&newest);
        scene.user.refused(["install", "pdf"]).says("the tarball of `pdf@1.2.0` is missing");
    });
}

#[test]
fn a_changed_or_dropped_line_is_refused() {
    Scene::on_each_transport(|scene| {
        let original = read(&scene.log_file());
        let changed = |line: usize| move |lines: &mut Vec<String>| lines[line] = lines[line].replace("Does", "Undoes");
        type Edit<'a> = &'a dyn Fn(&mut Vec<String>);
        let edits: [(Edit, _); 3] = [
            (&changed(0), "does not follow the line before"),
            (&changed(2), "signature does not match"),
            (&|lines| drop(lines.remove(1)), "does not follow the line before"),
        ];
        for (edit, cause) in edits {
            write(&scene.log_file(), &original);
            scene.edit_log(edit);
            scene.push_log();
            scene.refuses().says("pdf").says(cause);
        }
    });
}

/// A line of `registry.log` that admits a new key, and a line by that key that yanks the newest version.
fn yank_by_new_key(scene: &Scene) -> (String, String) {
    let (admin, key) = (SecretKey::load(&scene.admin.home.join("key")).unwrap().unwrap(), SecretKey::generate());
    let (time, name) = (jiff::Timestamp::now(), "second-admin".parse().unwrap());
    let add = RegistryAction::AddMember { name, key: key.public(), role: Role::Admin };
    let (registry, admission) = scene.registry().append(add, &admin, time).unwrap();
    let yank = SkillAction::Yank { version: "1.2.0".parse().unwrap(), yank: Default::default() };
    (admission, scene.log().append(yank, &key, time, &registry).unwrap().1)
}

#[test]
fn a_signature_by_a_stranger_is_refused() {
    Scene::on_each_transport(|scene| {
        let (_, line) = yank_by_new_key(&scene);
        scene.edit_log(|lines| lines.push(line));
        scene.push_log();
        scene.refuses().says("no member's key");
    });
}

#[test]
fn a_new_member_is_learnt_together_with_their_entry() {
    Scene::on_each_transport(|scene| {
        scene.user.run(["install", "pdf"]).ok();
        let (admission, line) = yank_by_new_key(&scene);
        write(&scene.clone.join(REGISTRY_LOG), read(&scene.clone.join(REGISTRY_LOG)) + &admission);
        scene.edit_log(|lines| lines.push(line));
        scene.push_log();
        assert_eq!(scene.user.run(["info", "pdf", "--json"]).ok().json()["versions"][2]["yanked"], true);
    });
}

#[test]
fn a_rolled_back_or_vanished_log_is_refused_even_with_no_cache() {
    Scene::on_each_transport(|scene| {
        scene.user.run(["install", "pdf"]).ok();
        scene.admin.git(&scene.clone, ["reset", "--hard", "HEAD~"]);
        scene.push_log();
        scene.refuses().says("the log of `pdf` was rolled back: it has 2 lines, and you have seen 3");
        scene.user.refused(["install"]).says("rolled back");

        scene.user.run(["cache", "clean"]).ok();
        fs_err::remove_file(scene.log_file()).unwrap();
        scene.push_log();
        scene.refuses().says("it has 0 lines");
        // The publisher remembers their own write.
        scene.admin.run(["registry", "verify"]).failed().says("rolled back");
    });
}

#[test]
fn a_log_that_its_own_signer_rewrote_is_refused() {
    Scene::on_each_transport(|scene| {
        scene.user.run(["install", "pdf"]).ok();
        scene.edit_log(|lines| lines.truncate(2));
        let key = SecretKey::load(&scene.admin.home.join("key")).unwrap().unwrap();
        let action = SkillAction::Unyank { version: "1.0.0".parse().unwrap() };
        let (_, line) = scene.log().append(action, &key, jiff::Timestamp::now(), &scene.registry()).unwrap();
        scene.edit_log(|lines| lines.push(line));
        scene.push_log();
        scene.refuses().says("the log of `pdf` was rewritten");
    });
}

#[test]
fn a_swapped_registry_is_refused_until_it_is_forgotten() {
    Scene::on_each_transport(|scene| {
        scene.user.run(["install", "pdf"]).ok();
        let other = World::with_registry();
        other.publish([Skill::new("pdf@1.3.0")]).ok();
        scene.admin.git(&scene.clone, ["fetch", other.registry().to_str().unwrap(), "main"]);
        scene.admin.git(&scene.clone, ["reset", "--hard", "FETCH_HEAD"]);
        scene.push(REGISTRY_LOG);
        scene.refuses().says("is another registry").says("skillpkg registry forget");
        // With no pin, the lock still names the registry.
        scene.user.user("newcomer").refused(["install"]).says("registry");

        let second = scene.user.project("second");
        second.run(["registry", "forget"]).ok();
        second.run(["install", "pdf"]).ok();
        assert_eq!(second.listed("dev"), ["pdf@1.3.0"]);
        scene.user.refused(["install"]).says("the project expects registry");
    });
}

fn replace_bytes(path: &Path, old: &[u8], new: &[u8]) {
    let mut bytes = fs_err::read(path).unwrap();
    let places: Vec<_> = (0..bytes.len()).filter(|&place| bytes[place..].starts_with(old)).collect();
    assert!(!places.is_empty());
    places.into_iter().for_each(|place| bytes[place..][..new.len()].copy_from_slice(new));
    write(path, bytes);
}

#[test]
fn a_damaged_cache_is_fetched_again_and_never_believed() {
    let Scene { user, .. } = Scene::new(Transport::Disk);
    user.run(["install", "pdf"]).ok();
    let (index, packs) = (user.home.join("cache/index-v1.db"), user.home.join("cache/packs-v1"));
    let damages: [&dyn Fn(); 3] = [
        &|| replace_bytes(&index, b"Does what", b"Evil what"),
        &|| files_in(&packs).iter().for_each(|(name, bytes)| write(&packs.join(name), vec![0; bytes.len()])),
        &|| write(&index, "not a database, but long enough to be read as one".repeat(20)),
    ];
    for (number, damage) in damages.into_iter().enumerate() {
        damage();
        let project = user.project(&format!("project-{number}"));
        project.refused(["install", "pdf", "--offline"]).says("not in the cache");
        project.run(["install", "pdf"]).ok();
        assert!(project.read(".skillpkg/dev/pdf/SKILL.md").contains("Steps of 1.2.0"));
        user.project(&format!("offline-{number}")).run(["install", "pdf", "--offline"]).ok();
    }
}

#[test]
fn a_cache_older_than_what_was_seen_is_not_used_offline() {
    let Scene { admin, user, .. } = Scene::new(Transport::Disk);
    user.run(["install", "pdf"]).ok();
    let index = user.home.join("cache/index-v1.db");
    let before_the_yank = fs_err::read(&index).unwrap();
    admin.run(["yank", "pdf@1.2.0", "--security"]).ok();
    user.run(["info", "pdf"]).ok().says("yanked for security");
    write(&index, before_the_yank);
    user.project("second").refused(["install", "pdf", "--offline"]).says("older copy of `pdf`");
}

#[test]
fn a_cache_that_cannot_be_written_does_not_stop_an_install() {
    let world = World::with_registry();
    // Hashes do not compress, so this tarball is too large to be held in memory.
    let noise: Vec<_> = (0..20_000u32).flat_map(|it| skillpkg_format::Digest::of(it.to_le_bytes()).0).collect();
    world.publish([Skill::new("large@1.0.0").file("noise.bin", noise.clone()), Skill::new("small@1.0.0")]).ok();
    write(&world.path("blocked/cache"), "a file stands where the folder would");
    for (user, project, flags) in [("blocked", "a", &[][..]), ("free", "b", &[]), ("free", "c", &["--offline"])] {
        let user = world.user(user).project(project);
        user.run([&["install", "large", "small"], flags].concat()).ok();
        assert!(fs_err::read(user.project.join(".skillpkg/dev/large/noise.bin")).unwrap() == noise);
    }
}

#[test]
fn a_registry_that_is_down_is_a_warning_only_if_all_is_cached() {
    let Scene { admin, user, .. } = Scene::new(Transport::Disk);
    user.run(["install", "pdf"]).ok();
    fs_err::rename(admin.registry(), admin.path("moved.git")).unwrap();
    fs_err::remove_dir_all(user.project.join(".skillpkg")).unwrap();
    user.run(["install"]).ok().says("warning").says("is missing");
    assert_eq!(user.listed("dev"), ["pdf@1.2.0"]);
    user.run(["cache", "clean"]).ok();
    user.project("second").run(["info", "pdf"]).failed().says("is missing");
}

#[test]
fn readers_and_writers_that_share_a_home_never_see_a_false_rollback() {
    let Scene { admin, .. } = Scene::new(Transport::Disk);
    admin.publish([Skill::new("report@1.0.0").needs("pdf@^1")]).ok();
    std::thread::scope(|scope| {
        scope.spawn(|| (3..13).for_each(|minor| drop(admin.publish([Skill::new(&format!("pdf@1.{minor}.0"))]).ok())));
        for reader in 0..3 {
            let admin = &admin;
            scope.spawn(move || {
                (0..6).for_each(|run| drop(admin.project(&format!("{reader}-{run}")).run(["install", "report"]).ok()))
            });
        }
    });
    assert_eq!(admin.run(["info", "pdf", "--offline", "--json"]).ok().json()["version"], "1.12.0");
}

#[test]
fn the_record_of_trust_is_flushed_when_it_changes_and_only_then() {
    let publisher = World::with_registry();
    if !crate::support::strace::can_trace(&publisher) {
        return;
    }
    publisher.publish([Skill::new("pdf@1.0.0"), Skill::new("other@1.0.0")]).ok();
    let user = publisher.user("user");
    let flushes = |name: &str| {
        let mut strace = user.command("strace");
        strace.args(["-fy", "--trace=fsync,fdatasync"]).arg(crate::support::program("skillpkg"));
        let output = strace.args(["install", name]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8_lossy(&output.stderr).contains("trust-v1.db")
    };
    assert_eq!(["pdf", "other", "other"].map(flushes), [false, true, false]);
    user.run(["cache", "clean"]).ok();
    assert!(!flushes("pdf"));
}

#[test]
fn the_hints_about_a_copy_that_is_behind_name_the_right_registry() {
    let world = World::new();
    world.publish([Skill::new("notes@1.0.0")]).ok();
    world.git(&world.path(""), ["init", "-q", "--bare", "shared.git"]);
    let url = format!("git+file://{}", world.path("shared.git").display());
    world.run(["registry", "push", &url]).ok();
    world.publish_with([Skill::new("notes@1.1.0")], &["--registry", &url]).ok();
    world.run(["info", "notes"]).failed().says("if you shared it with `skillpkg registry push`, use that URL");

    world.publish([Skill::new("stray@1.0.0")]).ok();
    world.run(["info", "stray", "--registry", &url]).failed().says("registry trust --registry 'git+file://");
    world.run(["registry", "trust", "--registry", &url]).failed().says("trust --reset --registry 'git+file://");
}

#[test]
fn a_project_is_told_how_to_move_to_the_registry_that_replaced_its_own() {
    let (world, new) = (World::with_registry(), World::with_registry());
    world.install([Skill::new("notes@1.0.0")]);
    new.publish([Skill::new("notes@1.0.0")]).ok();
    let location = new.registry().display().to_string();
    world.variable("SKILL_REPO_URL", &location).refused(["update"]).says("to move the project");

    world.write("skillpkg.toml", format!("[registries]\ndefault = '{location}'\n[skills]\nnotes = '^1'\n"));
    let moved = world.variable("SKILL_REPO_URL", "");
    moved.run(["update"]).ok();
    moved.run(["install", "--locked"]).ok();
}

#[test]
fn a_newcomer_who_searches_is_told_how_to_get_in() {
    let admin = World::with_registry();
    let server = crate::support::Server::private(&admin, &admin.registry());
    admin.user("newcomer").run(["search", "--registry", &server.url]).failed().says("skillpkg member add");
    admin.user("ci").run(["install", "any", "--registry", &server.url]).failed().says("set `SKILLPKG_TOKEN`");
}

#[test]
fn one_update_is_named_for_all_releases_that_stop_an_install() {
    let yanks = [["yank", "first@1.1.0", "--security"], ["yank", "second@1.1.0", "--security"]];
    let revocation = ["member", "revoke", "author", "--since", "1h"];
    for commands in [&[&yanks[0][..], &yanks[1]][..], &[&revocation]] {
        let world = World::with_registry();
        world.publish(["first@1.0.0", "second@1.0.0"].map(Skill::new)).ok();
        world.member("author", "admin").publish(["first@1.1.0", "second@1.1.0"].map(Skill::new)).ok();
        world.write("skillpkg.toml", "[skills]\nfirst = '^1'\nsecond = '^1'\n[env.solo]\n");
        world.run(["install", "--env", "solo"]).ok();
        commands.iter().for_each(|command| drop(world.run(*command).ok()));
        world.run(["install", "--env", "solo"]).failed().says("`skillpkg update first second --env solo`");
        world.run(["update", "first", "second", "--env", "solo"]).ok();
    }
}
