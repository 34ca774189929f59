//! A scratch world with users, projects and registries, and ways to run the programs in it.

mod files;
mod help;
mod outcome;
mod proxy;
mod server;
mod settings;
mod skill;
pub mod strace;
pub mod weed;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

pub use files::{files_in, read, write};
pub use outcome::Outcome;
pub use proxy::CountingProxy;
pub use server::{Server, free_port};
pub use settings::{installed, is_thorough, skip};
pub use skill::Skill;
use tempfile::TempDir;

/// The root of this repository.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A program that cargo built beside this test.
pub fn program(name: &str) -> PathBuf {
    let path = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join(name);
    assert!(path.exists(), "{name} is not built: run `cargo test --workspace`");
    path
}

/// One user in one project. Clones share the scratch folder, which goes with the last of them.
#[derive(Clone)]
pub struct World {
    scratch: Arc<TempDir>,
    /// `SKILLPKG_HOME`.
    pub home: PathBuf,
    /// Where commands run.
    pub project: PathBuf,
    variables: Vec<(String, String)>,
}

impl World {
    /// A user with nothing set, so the embedded registry is used.
    pub fn new() -> Self {
        let scratch = Arc::new(tempfile::Builder::new().prefix("skillpkg-test").tempdir().unwrap());
        Self { scratch, home: PathBuf::new(), project: PathBuf::new(), variables: Vec::new() }
            .user("home")
            .project("project")
    }

    /// A user whose `SKILL_REPO_URL` is a new registry on disk, at [`Self::registry`].
    pub fn with_registry() -> Self {
        let world = Self::new();
        let registry = world.registry().display().to_string();
        world.run(["registry", "init", &registry]).ok();
        world.variable("SKILL_REPO_URL", &registry)
    }

    pub fn registry(&self) -> PathBuf {
        self.path("registry.git")
    }

    /// A path in the scratch folder.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.scratch.path().canonicalize().unwrap().join(relative)
    }

    /// Another user, with their own key and cache, in the same project.
    pub fn user(&self, name: &str) -> Self {
        Self { home: self.path(name), ..self.clone() }
    }

    /// Another user, whom this one, an admin, adds to the registry.
    pub fn member(&self, name: &str, role: &str) -> Self {
        let member = self.user(name);
        self.run(["member", "add", name, "--role", role, "--key", &member.run(["key", "show"]).ok().stdout]).ok();
        member
    }

    /// The same user in another project.
    pub fn project(&self, name: &str) -> Self {
        fs_err::create_dir_all(self.path(name)).unwrap();
        Self { project: self.path(name), ..self.clone() }
    }

    /// The same user with a variable set.
    pub fn variable(&self, name: &str, value: &str) -> Self {
        let mut world = self.clone();
        world.variables.push((name.into(), value.into()));
        world
    }

    /// Any program, in the project, with only this user's variables.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.project).stdin(Stdio::null()).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", &self.home).env("SKILLPKG_HOME", &self.home);
        command.env("USER", self.home.file_name().unwrap()).env("GIT_CONFIG_NOSYSTEM", "1");
        command.envs(self.variables.iter().map(|(name, value)| (name, value)));
        command
    }

    pub fn skillpkg<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Command {
        let mut command = self.command(program("skillpkg"));
        command.args(args);
        command
    }

    /// Runs `skillpkg`.
    pub fn run<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Outcome {
        Outcome::new(self.skillpkg(args).output().unwrap(), &self.path(""))
    }

    /// Runs `git` in `folder`, which must succeed, and returns what it printed.
    pub fn git<S: AsRef<OsStr>>(&self, folder: &Path, args: impl IntoIterator<Item = S>) -> String {
        let settings =
            ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "init.defaultBranch=main"];
        let output = self.command("git").current_dir(folder).args(settings).args(args).output().unwrap();
        Outcome::new(output, &self.path("")).ok().stdout.trim_end().to_owned()
    }

    /// Writes each skill to a new folder, and publishes them together.
    pub fn publish(&self, skills: impl IntoIterator<Item = Skill>) -> Outcome {
        self.publish_with(skills, &[])
    }

    pub fn publish_with(&self, skills: impl IntoIterator<Item = Skill>, options: &[&str]) -> Outcome {
        let tree = tempfile::Builder::new().prefix("sources").tempdir_in(self.path("")).unwrap();
        for (index, skill) in skills.into_iter().enumerate() {
            skill.write_to(&tree.path().join(index.to_string()));
        }
        self.run([OsStr::new("publish"), tree.path().as_os_str()].into_iter().chain(options.iter().map(OsStr::new)))
    }

    /// Publishes the skills, and installs each by its exact version.
    pub fn install(&self, skills: impl IntoIterator<Item = Skill>) {
        let published = self.publish_with(skills, &["--json"]).ok().json();
        let spec =
            |it: &serde_json::Value| format!("{}@{}", it["name"].as_str().unwrap(), it["version"].as_str().unwrap());
        self.run(["install".to_owned()].into_iter().chain(published["published"].as_array().unwrap().iter().map(spec)))
            .ok();
    }

    /// The envelope of a call, whose status must agree with the exit code.
    pub fn call(&self, name: &str, arguments: serde_json::Value, options: &[&str]) -> serde_json::Value {
        let outcome = self.run(["call", name, "--args", &arguments.to_string()].iter().chain(options));
        let envelope = outcome.json();
        assert_eq!(outcome.code, Some(i32::from(envelope["status"] != "success")), "{outcome}");
        envelope
    }

    /// `name@version` of each skill that `list` shows in `env`.
    pub fn listed(&self, env: &str) -> Vec<String> {
        let list = self.run(["list", "--env", env, "--json"]).ok().json();
        let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
        list["skills"].as_array().unwrap().iter().map(|it| text(&it["name"]) + "@" + &text(&it["version"])).collect()
    }

    pub fn read(&self, relative: &str) -> String {
        read(&self.project.join(relative))
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        write(&self.project.join(relative), content);
    }

    /// Runs a command that must fail and leave the project as it was.
    #[track_caller]
    pub fn refused<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Outcome {
        let before = files_in(&self.project);
        let outcome = self.run(args).failed();
        assert!(files_in(&self.project) == before, "a refused command changed the project:\n{outcome}");
        outcome
    }
}
