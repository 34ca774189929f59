//! Tarballs and logs that break the rules, signed by a member. The server must refuse them, and so must `install` once
//! they are pushed past it. Both programs run under a cap on memory and processor time.

mod logs;
mod tarballs;

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use skillpkg_format::log::{package_path, skill_log_path};
use skillpkg_format::{Digest, Name, SecretKey};
use skillpkg_registry::http::HttpRemote;
use skillpkg_registry::remote::{Remote, Submission, Tarball};

use crate::support::{Outcome, Server, World, files_in, program, write};

/// What a tarball's paths call the file that must never be written.
const ESCAPED: &str = "escaped";

/// A program with 60 seconds of processor time and, where the system enforces it, 512 MiB.
fn capped(world: &World, name: &str) -> Command {
    let mut command = world.command("sh");
    command.args(["-c", r#"ulimit -t 60; ulimit -d 524288 2>/dev/null; exec "$@""#, "sh"]).arg(program(name));
    command.env("RAYON_NUM_THREADS", "2").env("TOKIO_WORKER_THREADS", "2");
    command
}

fn run_capped(world: &World, args: &[&str]) -> Outcome {
    Outcome::new(capped(world, "skillpkg").args(args).output().unwrap(), &world.path(""))
}

/// One skill's log and tarball, and what the server and `install` must say of them.
struct Case {
    name: String,
    log: String,
    tarball: Vec<u8>,
    on_submit: &'static str,
    on_install: &'static str,
}

struct Scene {
    admin: World,
    key: SecretKey,
    id: Digest,
    server: Server,
}

impl Scene {
    fn of(admin: World) -> Self {
        let key = SecretKey::load(&admin.home.join("key")).unwrap().unwrap();
        let id = Digest::of(admin.git(&admin.registry(), ["show", "main:registry.log"]).lines().next().unwrap());
        let server = Self::serve(&admin);
        Self { admin, key, id, server }
    }

    fn serve(admin: &World) -> Server {
        let mut command = capped(admin, "skillpkg-server");
        Server::spawn(command.arg("--registry").arg(admin.registry()).args(["--listen", "127.0.0.1:0", "--public"]))
    }

    /// The entry that releases `tarball` as `name@1.0.0`, true to it as far as it can be read.
    fn entry(&self, name: &str, tarball: &[u8]) -> Value {
        let (digest, size) = (Digest::of(tarball), tarball.len() as u64);
        let release = match skillpkg_format::tarball::inspect(tarball) {
            Ok(contents) => {
                let packed = skillpkg_format::tarball::Packed { digest, size, contents };
                json!(packed.release(&name.parse().unwrap(), "1.0.0".parse().unwrap()))
            }
            Err(_) => json!({
                "version": "1.0.0", "kind": "instructions", "description": "", "digest": digest, "size": size,
                "files": digest,
            }),
        };
        json!({
            "format": 1, "registry": self.id, "skill": name, "time": "2027-01-01T00:00:00Z", "key": self.key.public(),
            "action": { "release": release },
        })
    }

    fn submit(&self, name: &str, log: &str, tarball: &[u8]) -> skillpkg_format::Result<()> {
        HttpRemote::new(self.server.url.parse().unwrap()).submit(&Submission {
            skills: [(name.parse().unwrap(), log.into())].into(),
            packages: [(Digest::of(tarball), Tarball::Memory(tarball.to_vec().into()))].into(),
            ..Submission::default()
        })
    }

    fn refuses(mut self, cases: &[Case]) {
        let admin = &self.admin;
        admin.git(&admin.path(""), ["clone", "registry.git", "clone"]);
        let clone = admin.path("clone");
        for Case { name, log, tarball, on_submit, .. } in cases {
            let refusal = self.submit(name, log, tarball).expect_err(name).to_string();
            assert!(refusal.contains(on_submit) && refusal.len() < 2000, "{name}: {refusal:.2000}");
            write(&clone.join(skill_log_path(&name.parse::<Name>().unwrap())), log);
            write(&clone.join(package_path(&Digest::of(tarball))), tarball);
        }
        assert_eq!(admin.git(&admin.registry(), ["rev-parse", "main"]), admin.git(&clone, ["rev-parse", "HEAD"]));
        assert!(self.server.process.try_wait().unwrap().is_none(), "the server has died");

        admin.git(&clone, ["add", "--all"]);
        admin.git(&clone, ["commit", "--message", "Pass by the checks"]);
        admin.git(&clone, ["push", "origin", "HEAD:main"]);
        self.server = Self::serve(admin);
        let served = admin.user("served").variable("SKILL_REPO_URL", &self.server.url);
        for user in [admin.user("direct"), served] {
            for case in cases {
                let outcome = run_capped(&user, &["install", &case.name]);
                assert!(outcome.stderr.len() < 2000, "{}: {:.2000}", case.name, outcome.stderr);
                outcome.failed().says(case.on_install);
                assert_eq!(files_in(&user.project), [].into(), "{}", case.name);
            }
        }
        assert!(!files_in(&admin.path("")).keys().any(|path| path.contains(ESCAPED)));
        run_capped(admin, &["registry", "verify"]).failed();
        assert!(self.server.process.try_wait().unwrap().is_none(), "the server has died");
    }
}

/// A line of a log, by the written rules of the format, whatever `entry` says.
fn signed(entry: &impl ToString, key: &SecretKey) -> String {
    let entry = entry.to_string();
    let signature = BASE64_STANDARD.encode(key.sign(format!("skillpkg-log-entry\0{entry}").as_bytes()).to_bytes());
    format!("{{\"entry\":{entry},\"sig\":\"{signature}\"}}\n")
}
