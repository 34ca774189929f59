//! Someone with an empty home who types the commands of one page, in order. Every command must succeed.
//!
//! Example hosts, folders and ports lead to stand-ins in the scratch folder, and a command that names any other fails
//! the test before it runs.

use std::collections::VecDeque;

use super::page::{Page, ShownCommand};
use crate::support::{Outcome, Server, World, files_in, program, repository, write};

/// The commands that hold one of these texts are not run here, for the reason beside it.
const NOT_RUN: [(&str, &str); 5] = [
    ("cargo ", "it would build or test the programs that are under test"),
    ("./quickstart.sh", "it builds, and downloads a Python package; `.ci/run` runs it"),
    ("npx skills ", "it downloads an installer; `.ci/browser` runs it against a server"),
    (" --semantic", "it needs a feature and downloads a model; semantic.rs runs it"),
    (" .ci/", "it is a part of the checks that run this test"),
];

/// Git finds these under `hosts/` in the scratch folder.
const GIT_HOSTS: [&str; 3] = ["https://github.com/", "ssh://git@example.com/", "ssh://git@git.example.com/"];

pub fn is_run(command: &ShownCommand) -> bool {
    let typed = command.line.split(" #").next().unwrap_or_default();
    NOT_RUN.iter().all(|(text, _reason)| !typed.contains(text))
}

/// One command, with any comment after it, and what it did.
pub struct Step {
    pub command: String,
    pub outcome: Outcome,
}

pub struct Reader {
    pub world: World,
    pub page: Page,
    pending: VecDeque<ShownCommand>,
    /// Texts of the page, each with what is typed in its place.
    stand_ins: Vec<(String, String)>,
    /// Each command has a shell of its own, which first repeats these.
    exports: String,
    servers: Vec<Server>,
}

impl Reader {
    pub fn of(path: &str) -> Self {
        let (world, page) = (World::new(), Page::read(path));
        let (hosts, config) = (world.path("hosts"), world.path("gitconfig"));
        let rules: String = GIT_HOSTS.iter().map(|host| format!("insteadOf = {host}\n")).collect();
        let user = "[user]\nname = reader\nemail = reader@example.invalid";
        write(&config, format!("{user}\n[url \"file://{}/\"]\n{rules}", hosts.display()));
        let programs =
            format!("{}:{}", program("skillpkg").parent().unwrap().display(), std::env::var("PATH").unwrap());
        let variables = [
            ("PATH", programs.as_str()),
            ("SKILLPKG_HOME", ""),
            ("GIT_CONFIG_GLOBAL", config.to_str().unwrap()),
            ("GIT_ALLOW_PROTOCOL", "file"),
            ("PIP_NO_INDEX", "1"),
            ("UV_OFFLINE", "1"),
            ("PYTHONUNBUFFERED", "1"),
        ];
        let world = variables.iter().fold(world, |world, (name, value)| world.variable(name, value));
        for block in &page.blocks {
            block.file.iter().for_each(|file| world.write(file, &block.text));
        }
        let folder = |top: &str| (format!(" /{top}/"), format!(" {}/", world.path(top).display()));
        let (stand_ins, pending) = (["srv", "var"].map(folder).into(), page.commands().into());
        Self { world, page, pending, stand_ins, exports: String::new(), servers: Vec::new() }
    }

    pub fn set(&mut self, variable: &str, value: &str) {
        self.world = self.world.variable(variable, value);
    }

    /// Copies a folder of this repository into the reader's.
    pub fn copy(&self, folder: &str) {
        for (path, content) in files_in(&repository().join(folder)) {
            self.world.write(&format!("{folder}/{}", path.trim_end_matches('*')), content);
        }
    }

    /// Makes an empty repository at `path` of the example git hosts.
    pub fn git_remote(&self, path: &str) {
        let remote = self.world.path("hosts").join(path);
        self.world.git(&self.world.project, ["init", "--bare", remote.to_str().unwrap()]);
    }

    /// Starts `https://skills.example.com`, a private server whose admin is the reader, as their default registry.
    pub fn team_server(&mut self) {
        let registry = self.world.registry();
        self.world.run(["registry", "init", registry.to_str().unwrap()]).ok();
        let server = Server::private(&self.world, &registry);
        self.set("SKILL_REPO_URL", &server.url);
        self.stand_ins.push(("https://skills.example.com".into(), server.url.clone()));
        self.servers.push(server);
    }

    /// Runs the commands before the first that holds `words`, so that the test can do what the text says next.
    pub fn run_until(&mut self, words: &str) -> Vec<Step> {
        let count = self.pending.iter().position(|command| command.line.contains(words));
        self.run_next(count.unwrap_or_else(|| panic!("{} has no further command with `{words}`", self.page.path)))
    }

    pub fn run_rest(&mut self) -> Vec<Step> {
        self.run_next(self.pending.len())
    }

    fn run_next(&mut self, count: usize) -> Vec<Step> {
        let commands: Vec<_> = self.pending.drain(..count).filter(is_run).collect();
        commands.into_iter().filter_map(|command| self.run(command)).collect()
    }

    fn run(&mut self, command: ShownCommand) -> Option<Step> {
        let mut line = self.stand_ins.iter().fold(command.line.clone(), |line, (shown, own)| line.replace(shown, own));
        self.assert_stays_inside(&line);
        if line.starts_with("export ") || line.starts_with("cd ") {
            self.exports += &format!("{line}\n");
        }
        let (before, last) = line.rsplit_once(" && ").unwrap_or(("true", &line));
        let server = on_a_free_port(last);
        if server.is_some() {
            line = before.to_owned();
        }
        let outcome = Outcome::new(self.shell(&line).output().unwrap(), &self.world.path(""));
        assert_eq!(outcome.code, Some(0), "{}: {}\n{outcome}", self.page.path, command.line);
        if let Some((line, address)) = server {
            let server = Server::spawn(&mut self.shell(&format!("exec env {line}")));
            let path = if line.contains("http.server") { "registry.log" } else { "healthz" };
            ureq::get(format!("{}/{path}", server.url)).call().unwrap();
            self.stand_ins.insert(0, (format!("http://{address}"), server.url.clone()));
            self.servers.push(server);
            return None;
        }
        // Figures differ from run to run, but the heading of a table does not.
        if let Some(shown) = command.output.first() {
            let printed = outcome.stdout.lines().chain(outcome.stderr.lines()).next().unwrap_or_default();
            assert!(shown.split_whitespace().eq(printed.split_whitespace()), "{}: {line}\n{outcome}", self.page.path);
        }
        Some(Step { command: command.line, outcome })
    }

    fn shell(&self, line: &str) -> std::process::Command {
        let mut shell = self.world.command("sh");
        shell.args(["-euc", &format!("{}{line}", self.exports)]);
        shell
    }

    fn assert_stays_inside(&self, line: &str) {
        let words = shlex::split(line).unwrap();
        for (before, word) in words.iter().zip(&words[1..]) {
            let value = word.split_once('=').map_or(word.as_str(), |(_, value)| value);
            // A server's `--url` is only what it calls itself.
            let is_remote = value.starts_with("http") && value.contains("://") && before != "--url";
            let is_own = value.starts_with(self.world.path("").to_str().unwrap())
                || value == "/dev/null"
                || self.servers.iter().any(|server| value.starts_with(&server.url));
            assert!(is_own || !(is_remote || value.starts_with('/')), "{}: `{value}` has no stand-in", self.page.path);
        }
    }
}

/// If `line` starts a server: the same on port 0, and the address that the page gave it.
fn on_a_free_port(line: &str) -> Option<(String, String)> {
    let mut words: Vec<_> = line.split(" #").next()?.split_whitespace().collect();
    if words.contains(&"skillpkg-server") && !words.contains(&"--listen") && words.contains(&"--registry") {
        words.extend(["--listen", "127.0.0.1:7878"]);
    }
    if words.contains(&"http.server") {
        let port = words.iter_mut().find(|word| word.parse::<u16>().is_ok()).expect("the page names a port");
        let address = format!("127.0.0.1:{}", std::mem::replace(port, "0"));
        return Some((words.join(" "), address));
    }
    let option = words.iter().position(|word| ["--listen", "--http"].contains(word))?;
    let address = std::mem::replace(&mut words[option + 1], "127.0.0.1:0");
    Some((words.join(" "), address.to_owned()))
}
