//! What every command promises a script or a stranger: streams, exit codes, JSON, and an answer to the usual slips.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::Value;

use crate::support::{Outcome, Server, Skill, World, program};

/// Each command in an order that works, with the fields that scripts may rely on. A `0` is a list's first item.
const TOUR: &[(&str, &str)] = &[
    ("init", "path"),
    ("new echo --kind python", "name"),
    ("check", "errors warnings"),
    ("test", "passed"),
    ("pack", "packed/0/digest"),
    ("publish", "published/0/name published/0/version unchanged failed"),
    ("search echo", "results/0/name results/0/version results/0/description"),
    ("info echo", "name description owners versions/0/version versions/0/yanked versions/0/deprecated"),
    ("install echo old", "changes"),
    ("lock", "skills"),
    ("update", "changes"),
    ("tree", "skills"),
    ("outdated", "skills"),
    ("verify", "ok"),
    ("grant echo", "granted"),
    ("tools", "0/name"),
    ("serve --print-config", "mcpServers"),
    (
        "call old",
        "status data error result_summary meta/skill meta/version meta/latency_ms meta/trace_id meta/warnings",
    ),
    ("stats", "skills/0/name skills/0/version skills/0/calls skills/0/success_rate skills/0/rejection_rate"),
    ("stats old", "skills/0/retry_success_rate skills/0/p50_ms skills/0/p95_ms"),
    ("report", "calls"),
    ("audit", "findings"),
    ("promote staging", "changes"),
    ("remove echo", "removed"),
    ("diff dev staging", "changes"),
    ("rollback dev", "changes"),
    ("deprecate old --reason slow --replacement new", "changed"),
    ("cutover old --percent 10", "route_changes"),
    ("list", "env skills/0/name skills/0/version skills/0/path skills/0/status skills/0/deprecated"),
    ("list --env dev", "routes/0/from routes/0/to routes/0/percent routes/0/halted"),
    ("yank echo@0.1.0", "yanked"),
    ("key show", "key"),
    ("member add ci --key KEY", "role"),
    ("member list", "members"),
    ("owner add echo ci", "owners"),
    ("owner list echo", "owners"),
    ("owner remove echo ci", "owners"),
    ("member revoke ci", "kept"),
    ("token mint", "token"),
    ("token revoke 0123456789abcdef01234567", "revoked"),
    ("registry verify", "faults"),
    ("registry trust", "lost"),
    ("registry forget", "forgotten"),
    ("registry init ../second.git", "id"),
    ("registry push REMOTE --registry ../second.git", "id"),
    ("cache dir", "path"),
    ("cache size", "bytes"),
    ("cache clean", "removed_bytes"),
    ("completions bash", "script"),
    ("man ../man", "path"),
];

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

fn shell(world: &World, script: &str) -> Outcome {
    let mut shell = world.command("sh");
    Outcome::new(shell.args(["-c", script]).arg(program("skillpkg")).output().unwrap(), &world.path(""))
}

#[test]
fn every_command_prints_one_json_document_and_refuses_an_unknown_option() {
    let world = World::with_registry();
    let server = Server::private(&world, &world.registry());
    let world = world.variable("SKILL_REPO_URL", &server.url);
    world.publish(["old@1.0.0", "new@1.0.0"].map(|id| Skill::function(id, "def run(): return {}"))).ok();
    world.git(&world.path(""), ["init", "--bare", "remote.git"]);
    let values = BTreeMap::from([
        ("KEY", world.user("ci").run(["key", "show"]).ok().stdout),
        ("REMOTE", format!("git+file://{}", world.path("remote.git").display())),
    ]);
    for (line, fields) in TOUR {
        let args = words(line).into_iter().map(|word| values.get(word).map_or(word, String::as_str));
        let result = world.run(args.chain(["--json"])).ok().json();
        for field in words(fields) {
            assert!(result.pointer(&format!("/{field}")).is_some(), "`{line}` has no `{field}`: {result}");
        }
    }
    for (command, _) in world.helps() {
        assert!(TOUR.iter().any(|(line, _)| line.starts_with(&command.join(" "))), "{command:?} is not in the tour");
        let outcome = world.run(command.iter().map(String::as_str).chain(["--no-such-option"]));
        assert!(outcome.code == Some(2) && outcome.stdout.is_empty(), "{command:?}: {outcome}");
    }
}

#[test]
fn serve_prints_its_url_as_one_line_of_json() {
    let world = World::new();
    world.install([Skill::new("notes@1.0.0")]);
    let mut server = world.skillpkg(["serve", "--http", "0", "--json"]).stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(server.stdout.take().unwrap()).lines().next();
    let server = Server { url: String::new(), process: server };
    let result: Value = serde_json::from_str(&line.unwrap().unwrap()).unwrap();
    ureq::get(format!("{}/healthz", result["url"].as_str().unwrap())).call().unwrap();
    drop(server);
}

#[test]
fn in_an_empty_folder_a_command_says_what_to_do_and_leaves_nothing() {
    let world = World::new();
    let lines = "install,install x,lock,update,remove x,list,tree,outdated,verify,diff dev prod,promote prod,rollback prod,\
        cutover,stats,audit,report,call x,serve,tools,grant x,grant x --revoke,search --installed,info x,test,pack,\
        yank x@1.0.0,deprecate x --reason old,owner list x,member revoke x,token,registry verify,search --project typo";
    for line in lines.split(',') {
        let outcome = world.run(words(line).into_iter().chain(["--json"])).failed();
        let error = &outcome.json()["error"];
        assert!(error["kind"].is_string() && error["hint"].is_string(), "{line}: {outcome}");
        assert!(
            outcome.stderr.contains(&format!("error: {}\nhint: ", error["message"].as_str().unwrap())),
            "{outcome}"
        );
    }
    assert_eq!(fs_err::read_dir(&world.project).unwrap().count(), 0);
    assert_eq!(world.run(["list"]).failed().stdout, "");

    world.write("skillpkg.toml", "[skills]\nnotes = \n");
    let error = &world.run(["list", "--json"]).failed().json()["error"];
    assert_eq!((&error["path"], &error["line"]), (&world.project.join("skillpkg.toml").to_str().into(), &2.into()));
}

#[test]
fn a_slip_changes_nothing_and_is_answered() {
    let world = World::new();
    world.install([Skill::new("notes@1.0.0"), Skill::function("echo@1.0.0", "def run(): return {}")]);
    world.write("ci.pub", world.run(["key", "show"]).ok().stdout);
    for (line, answer) in [
        ("grant ecko --revoke", "did you mean `echo`?"),
        ("grant notes", "not a function skill"),
        ("grant echo --read absent", "absent: there is no such file or folder"),
        ("grant other", "run `skillpkg install other`"),
        ("diff notes echo", "as in `notes@1.0.0 notes@2.0.0`"),
        ("cutover echo --to notes --percent 5 --map a=b --map a=c", "to both `b` and `c`"),
        ("tools --only notes", "shows each skill's kind"),
        ("new .", "exists already"),
        ("member add ci --key ci.pub", "not its file"),
        ("token revoke abc", "the id of 24 digits"),
        ("uninstall note", "did you mean `notes`?"),
    ] {
        world.refused(words(line)).says(answer);
    }
    for line in ["list", "search"] {
        world.variable("SKILLPKG_ENV", "live").refused([line]).says("`SKILLPKG_ENV`: no environment is named `live`");
    }
    world.run(["grant", "echo", "--dry-run"]).ok().says("for every environment");
    world.run(words("deprecate notes --reason old --sunset 2001-01-01 --dry-run")).ok().says("has passed");
    world.run(["new", "release_notes"]).ok().says("its folder `release-notes`");
    world.run(["publish", "release_notes"]).ok();
    world.project("empty").run(["new", "."]).ok().says("Created `empty`");
    shell(&world.project("gone"), r#"rmdir "$PWD" && "$0" list"#).failed().says("the working folder cannot be found");
}

#[test]
fn a_hint_acts_on_the_project_that_was_named() {
    let world = World::new();
    world.publish([Skill::new("notes@1.0.0")]).ok();
    world.run(["list", "-g"]).failed().says("`skillpkg --global install NAME`");
    world.run(["new", "-g", "draft"]).ok();
    assert!(world.project.join("draft/SKILL.md").is_file());

    let other = world.project("other project");
    other.run(["install", "notes"]).ok();
    other.write(".skillpkg/dev/notes/SKILL.md", "edited");
    let refusal = world.run(["verify", "--project", "../other project"]).failed();
    let advised = refusal.stderr.rsplit("`skillpkg ").next().unwrap().split('`').next().unwrap();
    shell(&world, &format!(r#""$0" {advised}"#)).ok();
    other.run(["verify"]).ok();
}

#[test]
fn a_reader_that_leaves_is_no_failure_and_a_full_disk_is() {
    let world = World::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = world.skillpkg(["completions", "bash"]).stdout(writer).output().unwrap();
    assert_eq!(Outcome::new(output, &world.path("")).ok().stderr, "");
    if cfg!(target_os = "linux") {
        shell(&world, r#""$0" cache dir >/dev/full"#).failed().says("error: cannot write to standard output");
    }
}

#[test]
fn ctrl_c_ends_a_call_and_says_that_it_may_have_had_an_effect() {
    let world = World::new();
    let python = "import time\ndef run():\n    print('begun', flush=True)\n    time.sleep(60)\n";
    world.install([Skill::function("slow@1.0.0", python)]);
    let mut call = world.skillpkg(["call", "slow"]).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(call.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(said.any(|line| line.contains("begun")));
    shell(&world, &format!("kill -INT {}", call.id())).ok();
    assert!(said.any(|line| line.contains("may have taken effect")));
    assert_eq!(call.wait().unwrap().code(), Some(1));
}

#[test]
fn only_a_terminal_gets_colour_and_no_color_turns_it_off() {
    let world = World::new().variable("TERM", "xterm");
    world.install([Skill::new("notes@1.0.0")]);
    let on_a_terminal = |world: &World, line: &str| {
        let mut python = world.command("python3");
        python.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])"]).arg(program("skillpkg")).args(words(line));
        String::from_utf8(python.output().unwrap().stdout).unwrap()
    };
    for line in ["list", "info absent", "instal"] {
        assert!(on_a_terminal(&world, line).contains('\u{1b}'), "{line}");
        assert!(!on_a_terminal(&world.variable("NO_COLOR", "1"), line).contains('\u{1b}'), "{line}");
        assert!(!world.run(words(line)).to_string().contains('\u{1b}'), "{line}");
    }
    serde_json::from_str::<Value>(&on_a_terminal(&world, "list --json")).unwrap();
}

#[test]
#[cfg(target_os = "linux")]
fn a_folder_whose_name_is_not_utf8_works() {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    let mut world = World::new();
    (world.project, world.home) =
        [&b"caf\xe9"[..], b"\xe9l\xe8ve"].map(|it| world.path("").join(OsStr::from_bytes(it))).into();
    Skill::function("echo@1.0.0", "def run(): return {}").write_to(&world.project.join("echo"));
    for line in ["init", "new notes", "check", "pack", "publish", "install notes", "list", "list --all", "verify"] {
        world
            .run(words(line).into_iter().map(OsStr::new).chain(["--project".as_ref(), world.project.as_os_str()]))
            .ok();
    }
    assert!(world.home.join("key").is_file());
}
