//! A server that dies, or finds its disk full: what it acknowledged is there, the rest is whole or absent, git and
//! `registry verify` find no fault, and it takes writes again.
#![expect(clippy::print_stderr, reason = "the counts show with `--nocapture`")]

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process_group};
use skillpkg_format::token::Token;
use skillpkg_format::{Digest, ErrorKind, Name, Result, Version};
use skillpkg_quality::health::Counts;
use skillpkg_quality::health::report::{REPORT_FORMAT, Report, Row, day_of};
use skillpkg_registry::http::HttpRemote;
use skillpkg_registry::remote::{Remote, Submission};

use super::registry::{Registry, name, noise};
use crate::support::strace::{FULL_DISK, KILL, Point, WRITES, at_points, can_trace};
use crate::support::{Server, is_thorough, skip};

enum Write {
    Publish(Submission),
    /// Adds a call of this patch version to one reporter's rows, so it replaces a file.
    Report(u64),
}

impl Write {
    fn publish(registry: &Registry, prefix: &str, skills: usize, size: usize) -> Self {
        let specs: Vec<_> = (0..skills).map(|index| format!("{prefix}x{index}@1.0.0")).collect();
        Self::Publish(registry.sign(&registry.admin, &Vec::from_iter(specs.iter().map(String::as_str)), &noise(size)))
    }

    fn send(&self, server: &HttpRemote) -> Result<()> {
        let patch = match self {
            Self::Publish(submission) => return server.submit(submission),
            Self::Report(patch) => *patch,
        };
        let (now, mut counts) = (Timestamp::now(), Counts::default());
        counts.record(now, 1000, None, false);
        let version = Version::new(1, 0, patch);
        let rows =
            vec![Row { env: name("dev"), skill: name("tool"), version, release: None, day: day_of(now), counts }];
        let reporter = Digest::of("reporter");
        server.send_report(&Report { format: REPORT_FORMAT, project: "shop".into(), reporter, member: None, rows })
    }
}

/// What a server has.
struct Kept {
    skills: BTreeSet<Name>,
    patches: BTreeSet<u64>,
}

impl Kept {
    fn read(registry: &Registry, server: &HttpRemote) -> Self {
        let rows = server.reports("shop", &name("dev")).unwrap().into_iter().flat_map(|report| report.rows);
        let skills = registry.store.snapshot().unwrap().names().unwrap().into_iter().collect();
        Self { skills, patches: rows.map(|row| row.version.patch).collect() }
    }

    /// Fails if it has only a part of `write`.
    fn has(&self, write: &Write) -> bool {
        match write {
            Write::Report(patch) => self.patches.contains(patch),
            Write::Publish(submission) => {
                let landed = submission.skills.keys().filter(|name| self.skills.contains(name)).count();
                assert!(landed == 0 || landed == submission.skills.len(), "{landed} skills of one publish landed");
                landed > 0
            }
        }
    }
}

fn member_of(registry: &Registry, server: &Server) -> HttpRemote {
    server.remote().with_token(Some(Token::mint(&registry.admin, &server.url, Timestamp::MAX)))
}

fn verify(registry: &Registry) {
    registry.git(&["fsck", "--strict", "--full", "--no-progress", "--no-dangling"]);
    registry.world.run(["registry", "verify", "--registry", registry.store.path().to_str().unwrap()]).ok();
}

/// After a fault in `write`: a server that still lives is used on, and a dead one is started again.
fn check_recovery(registry: &Registry, mut server: Server, write: &Write, outcome: &Result<()>) {
    verify(registry);
    if server.remote().names().is_err() {
        assert!(server.process.wait().unwrap().code().is_none(), "the server gave up");
        server = registry.serve();
    }
    let member = member_of(registry, &server);
    let kept = Kept::read(registry, &member);
    assert!(kept.has(write) || outcome.is_err(), "an acknowledged write is lost");
    assert!(matches!(write, Write::Publish(_)) || kept.has(&Write::Report(0)), "an earlier report is lost");
    write.send(&member).unwrap();
    assert!(Kept::read(registry, &member).has(write));
    verify(registry);
}

fn attach(strace: &mut Command, server: &Server) -> Option<Child> {
    let mut strace = strace.args(["-p", &server.process.id().to_string()]).stderr(Stdio::piped()).spawn().unwrap();
    if BufReader::new(strace.stderr.as_mut().unwrap()).lines().any(|line| line.unwrap().contains("attached")) {
        return Some(strace);
    }
    strace.wait().unwrap();
    None
}

/// Some systems let a process trace only its own children.
fn can_attach() -> bool {
    let registry = Registry::new();
    if !can_trace(&registry.world) {
        return false;
    }
    let server = registry.serve();
    let strace = attach(registry.world.command("strace").arg("--trace=none"), &server);
    drop(server);
    let has_attached = strace.is_some_and(|mut strace| strace.wait().is_ok());
    if !has_attached {
        skip("`strace` may not attach to a process: set `kernel.yama.ptrace_scope` to 0");
    }
    has_attached
}

/// Makes a write while `strace`, confined to `paths` of the registry if there are any, is attached to the server.
fn attempt(point: &Point, paths: &[&str], write: impl Fn(&Registry) -> Write) -> bool {
    let registry = Registry::new();
    let (server, write) = (registry.serve(), write(&registry));
    let member = member_of(&registry, &server);
    if let Write::Report(_) = write {
        Write::Report(0).send(&member).unwrap();
    }
    let mut strace = point.strace(&registry.world);
    strace.args(paths.iter().map(|path| format!("--trace-path={}", registry.store.path().join(path).display())));
    let mut strace = attach(&mut strace, &server).unwrap();
    let outcome = write.send(&member);
    // Asked politely, it can hang while it lets go of a process that is dying.
    strace.kill().unwrap();
    strace.wait().unwrap();
    if outcome.is_ok() && !point.was_reached(&registry.world) {
        return false;
    }
    eprintln!("{point:?}: acknowledged: {}", outcome.is_ok());
    check_recovery(&registry, server, &write, &outcome);
    true
}

fn at_each_point(what: &str, write: impl Fn(&Registry) -> Write) {
    if !can_attach() {
        return;
    }
    // Threads also wake each other by `write`, which no full disk stops. A limit on file sizes covers that call.
    let (kills, full): (&[_], Vec<_>) = match is_thorough() {
        true => (&[&WRITES[..], &["writev"]].concat(), WRITES.into_iter().filter(|&call| call != "write").collect()),
        false => (&["fdatasync"], vec!["fsync"]),
    };
    let points = at_points(&[KILL], kills, 3, |point| attempt(point, &[], &write))
        + at_points(&[FULL_DISK], &full, 3, |point| attempt(point, &[], &write));
    assert!(points >= 2, "only {points} faults were injected");
    eprintln!("{what}: {points} points");
}

#[test]
fn at_each_step_of_a_small_publish() {
    at_each_point("loose objects", |registry| Write::publish(registry, "tool", 2, 10));
}

#[test]
fn at_each_step_of_a_publish_that_makes_a_pack() {
    at_each_point("a pack", |registry| Write::publish(registry, "tool", 20, 10));
}

#[test]
fn at_each_step_of_a_report() {
    at_each_point("a report", |_| Write::Report(1));
}

/// `strace` counts each thread's calls apart, so the threads that write objects would hide these steps.
#[test]
fn at_each_step_of_moving_the_branch() {
    if !can_attach() {
        return;
    }
    let calls = if is_thorough() { &[&WRITES[..], &["openat"]].concat() } else { &vec!["write"] };
    let points = at_points(&[KILL, FULL_DISK], calls, 1, |point| {
        attempt(point, &["refs/heads/main.lock", "refs/heads"], |registry| Write::publish(registry, "tool", 1, 10))
    });
    assert!(points >= 2, "only {points} faults were injected");
    eprintln!("the branch: {points} points");
}

#[cfg(target_os = "linux")]
#[test]
fn a_write_that_runs_out_of_room_fails_and_succeeds_when_there_is_room() {
    use rustix::process::{Resource, Rlimit, prlimit};
    let publishes = [(0, 1, 10), (200, 1, 10), (2000, 20, 10), (1 << 20, 1, 2 << 20), (1 << 20, 1, 5 << 20)];
    let publishes = publishes.map(|(room, skills, size)| (room, Some((skills, size))));
    for (room, publish) in [(100, None)].into_iter().chain(publishes).step_by(if is_thorough() { 1 } else { 3 }) {
        let registry = Registry::new();
        let plain = Server::command(&registry.world, registry.store.path());
        let mut shell = registry.world.command("sh");
        shell.args(["-c", r#"trap '' XFSZ; exec "$0" "$@" --public"#]).arg(plain.get_program()).args(plain.get_args());
        let server = Server::spawn(&mut shell);
        let member = member_of(&registry, &server);
        Write::Report(0).send(&member).unwrap();
        let write = publish.map_or(Write::Report(1), |(skills, size)| Write::publish(&registry, "tool", skills, size));
        let limit = |current| {
            prlimit(Some(Pid::from_child(&server.process)), Resource::Fsize, Rlimit { current, maximum: None }).unwrap()
        };
        limit(Some(room));
        let outcome = write.send(&member);
        assert_eq!(outcome.as_ref().unwrap_err().kind, ErrorKind::Io, "{outcome:?}");
        limit(None);
        check_recovery(&registry, server, &write, &outcome);
    }
}

/// Kills a server and its gits `kills` times, while three writers are at work, at moments that `seed` picks.
fn kill_at_random(seed: usize, kills: usize, is_replica: bool) {
    let registry = Registry::new();
    let location = format!("{}{}", if is_replica { "git+file://" } else { "" }, registry.store.path().display());
    let mut sent = Vec::<(Write, bool)>::new();
    let mut quickest = Duration::MAX;
    for round in 0..=kills {
        let mut command = Server::command(&registry.world, &location);
        let server = Server::spawn(command.arg("--data").arg(registry.world.path("data")).process_group(0));
        let member = member_of(&registry, &server);
        let kept = Kept::read(&registry, &member);
        for (write, is_acknowledged) in &sent {
            assert!(kept.has(write) || !is_acknowledged, "seed {seed}, round {round}: an acknowledged write is lost");
        }
        let first = Write::publish(&registry, &format!("r{round}"), 1, 10);
        let began = Instant::now();
        first.send(&member).unwrap_or_else(|fault| panic!("seed {seed}, round {round}: {fault:?}"));
        // Long enough for a few writes on any machine. The quickest counts, as a write may wait out a stale lock.
        quickest = began.elapsed().min(quickest);
        sent.push((first, true));
        if round == kills {
            break;
        }

        let dice = Digest::of(format!("{seed} {round}")).0;
        let publishes = |writer: usize| {
            let skills = |index: usize| if dice[1 + writer * 8 + index] < 16 { 20 } else { 1 };
            Vec::from_iter(
                (0..8).map(|it| Write::publish(&registry, &format!("r{round}w{writer}n{it}"), skills(it), 10)),
            )
        };
        let reports = (0..100).map(|index| Write::Report((round * 100 + index) as u64)).collect();
        let write_until_refused = |writes: Vec<Write>| {
            let mut sent = Vec::new();
            for write in writes {
                let outcome = write.send(&member);
                assert!(outcome.as_ref().err().is_none_or(|it| it.kind == ErrorKind::Unreachable), "{outcome:?}");
                sent.push((write, outcome.is_ok()));
                if outcome.is_err() {
                    break;
                }
            }
            sent
        };
        thread::scope(|scope| {
            let writers =
                [publishes(0), publishes(1), reports].map(|writes| scope.spawn(|| write_until_refused(writes)));
            thread::sleep((quickest * 8).mul_f64(f64::from(dice[0]) / 255.0));
            kill_process_group(Pid::from_child(&server.process), Signal::KILL).unwrap();
            sent.extend(writers.into_iter().flat_map(|writer| writer.join().unwrap()));
        });
    }
    verify(&registry);
    let acknowledged = sent.iter().filter(|(_, is_acknowledged)| *is_acknowledged).count();
    eprintln!("seed {seed}: {kills} kills, {acknowledged} writes acknowledged");
}

#[test]
fn a_server_killed_at_random_loses_nothing() {
    let (seeds, kills) = if is_thorough() { (10, 30) } else { (1, 3) };
    (0..seeds).for_each(|seed| kill_at_random(seed, kills, false));
}

#[test]
fn a_replica_killed_at_random_loses_nothing() {
    let (seeds, kills) = if is_thorough() { (4, 25) } else { (1, 2) };
    (0..seeds).for_each(|seed| kill_at_random(100 + seed, kills, true));
}
