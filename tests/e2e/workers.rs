//! Each kind of entry, and skills that behave badly.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Skill, World, files_in, installed, read, write};

/// A Python skill that runs the statements in `code`, and returns what they leave in `result`.
pub fn python_probe() -> Skill {
    let source = "import os, sys, time\nfrom skillpkg import SkillError\n\
        def run(code, **names):\n    names.update(globals())\n    exec(code, names)\n    return names.get('result')\n";
    Skill::function("probe@1.0.0", source)
}

/// A JavaScript skill whose body is `code`, or `None` where there is no Node.
pub fn node_probe() -> Option<Skill> {
    installed("node")?;
    let source = "import * as fs from 'node:fs';\nimport { SkillError as Imported } from 'skillpkg';\n\
        export async function run({ code }) { return eval(`(async () => { ${code} })()`); }\n";
    Some(Skill::function("probe@1.0.0", "").key("entry", json!("skill.mjs:run")).file("skill.mjs", source))
}

/// The data of a success, or the code of a failure.
pub fn gist(envelope: &Value) -> Value {
    if envelope["error"].is_null() { envelope["data"].clone() } else { envelope["error"]["code"].clone() }
}

#[track_caller]
pub fn expect(world: &World, code: &str, expected: impl Into<Value>) {
    let envelope = world.call("probe", json!({ "code": code }), &[]);
    assert_eq!(gist(&envelope), expected.into(), "{code}\n{envelope}");
}

fn world_with(skills: impl IntoIterator<Item = Skill>) -> World {
    let world = World::new();
    world.install(skills);
    world
}

fn library(id: &str) -> Skill {
    Skill::new(id).key("kind", json!("library"))
}

#[test]
fn the_default_entry_is_run_or_main_or_the_only_public_function() {
    let world = world_with([
        Skill::function(
            "waits@1.0.0",
            "import asyncio\nasync def main(a, b=2):\n  await asyncio.sleep(0)\n  return {'sum': a + b, 'result_summary': 'Added.'}",
        ),
        Skill::function("only@1.0.0", "from os.path import join\nclass A: pass\ndef _b(): pass\ndef c(): return 3"),
        Skill::function("two@1.0.0", "def a(): pass\ndef b(): pass"),
        Skill::function("named@1.0.0", "")
            .key("entry", json!("src/x.py:go"))
            .file("src/y.py", "Y = 4")
            .file("src/x.py", "import y\nfrom .y import Y\ndef go(): return y.Y + Y"),
    ]);
    let added = world.call("waits", json!({ "a": 1 }), &[]);
    assert_eq!((&added["data"], &added["result_summary"]), (&json!({ "sum": 3 }), &json!("Added.")));
    for arguments in [json!({}), json!({ "a": 1, "c": 1 })] {
        assert_eq!(gist(&world.call("waits", arguments, &[])), "INVALID_PARAMS");
    }
    assert_eq!(gist(&world.call("waits", json!({ "a": "text" }), &[])), "INTERNAL");
    for (name, expected) in [("only", json!(3)), ("two", json!("INTERNAL")), ("named", json!(8))] {
        assert_eq!(gist(&world.call(name, json!({}), &[])), expected);
    }
    assert!(!world.project.join(".skillpkg/dev/named/src/__pycache__").exists());
}

#[test]
fn python_failures_and_bad_results_get_their_codes() {
    let world = world_with([python_probe()]);
    for (code, expected) in [
        ("raise SkillError('NO_ORDER', 'none')", "NO_ORDER"),
        ("raise SkillError('no code', 'none')", "INTERNAL"),
        ("raise ValueError('x') from PermissionError(13, 'denied')", "PERMISSION_DENIED"),
        ("open(os.environ['HOME'] + '/missing')", "FILE_NOT_FOUND"),
        ("import absent_module", "DEPENDENCY_MISSING"),
        ("sys.exit(0)", "INTERNAL"),
        ("os.abort()", "INTERNAL"),
        ("result = float('nan')", "INVALID_RESULT"),
        ("result = ['\\\\', 2 ** 70]", "INVALID_RESULT"),
        ("result = {1, 2}", "INVALID_RESULT"),
        ("result = []; result.append(result)", "INVALID_RESULT"),
        ("result = 'x' * (17 << 20)", "INVALID_RESULT"),
        ("result = 0\nfor _ in range(101): result = [result]", "INVALID_RESULT"),
        ("result = 0\nfor _ in range(500): result = [result]", "INVALID_RESULT"),
        ("result = sys.stdin.read() + '合同'", "合同"),
    ] {
        expect(&world, code, expected);
    }
    let large = json!([1e30, 1e20, u64::MAX, "\",1180591620717411303424,"]);
    expect(&world, r#"result = [1e30, 10 ** 20, 2 ** 64 - 1, f'",{2 ** 70},']"#, large);
    let partly =
        world.call("probe", json!({ "code": "raise SkillError('PARTIAL_FAILURE', 'half', 'go on', [1])" }), &[]);
    assert_eq!((&partly["data"], &partly["error"]["hint"]), (&json!([1]), &json!("go on")));
    let crash = world.run(["call", "probe", "--args", r#"{"code": "raise ValueError('one\\ntwo')"}"#]);
    assert_eq!(crash.json()["error"]["message"], "ValueError: one");
    assert!(crash.stderr.contains("Traceback") && !crash.stdout.contains("Traceback"), "{crash}");
}

#[test]
fn a_missing_grant_is_not_blamed_for_a_failure_whose_cause_is_known() {
    let world = world_with([python_probe().key("permissions", json!(["network"]))]);
    for (code, advice) in [("import absent_module", "under `dependencies`"), ("1 / 0", "`skillpkg grant probe`")] {
        let hint = world.call("probe", json!({ "code": code }), &[])["error"]["hint"].to_string();
        assert!(hint.contains(advice), "{hint}");
    }
}

#[test]
fn noise_on_any_descriptor_reaches_standard_error_harmlessly() {
    let world = world_with([python_probe()]);
    let code = "for n in (1, 2, 3): os.write(n, b'\\x1b[2Jnoise %d' % n)\nprint('y' * 3000000)\nresult = 7";
    let outcome = world.run(["call", "probe", "--args", &json!({ "code": code }).to_string()]);
    assert_eq!(outcome.json()["data"], 7);
    assert!((1..=3).all(|n| outcome.stderr.contains(&format!("\\u001b[2Jnoise {n}"))));
    assert!(!outcome.stderr.contains('\x1b') && outcome.stderr.contains(&"y".repeat(3_000_000)));

    // Nobody reads standard error here.
    let (_unread, stderr) = std::io::pipe().unwrap();
    let mut call = world.skillpkg(["call", "probe", "--args", &json!({ "code": code }).to_string()]);
    assert!(call.stderr(stderr).output().unwrap().status.success());
}

#[cfg(target_os = "linux")]
#[test]
fn no_process_outlives_a_call_a_timeout_or_a_killed_skillpkg() {
    let world = world_with([python_probe().key("timeout_ms", json!(3000))]);
    let detach = "r, w = os.pipe()\nif not os.fork():\n os.setsid()\n if os.fork(): os._exit(0)\n os.write(w, b'%d' % os.getpid())\n time.sleep(60)\n\
        print(os.getpid(), os.read(r, 9).decode())\n";
    for (rest, kills) in [("", false), ("os._exit(1)", false), ("time.sleep(60)", false), ("time.sleep(60)", true)] {
        let arguments = json!({ "code": format!("{detach}{rest}") }).to_string();
        let mut call = world
            .variable("TMPDIR", world.path("").to_str().unwrap())
            .skillpkg(["call", "probe", "--args", &arguments]);
        let mut call = call.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut stderr, mut ids) = (BufReader::new(call.stderr.take().unwrap()), String::new());
        stderr.read_line(&mut ids).unwrap();
        let ids: Vec<u32> = ids.split_whitespace().map(|id| id.parse().unwrap()).collect();
        let running = || ids.iter().filter(|id| PathBuf::from(format!("/proc/{id}")).exists()).count();
        if kills {
            assert_eq!(running(), 2);
            call.kill().unwrap();
            (0..1000)
                .take_while(|_| running() > 0)
                .for_each(|_| std::thread::sleep(std::time::Duration::from_millis(10)));
        }
        call.wait().unwrap();
        assert_eq!((ids.len(), running()), (2, 0), "{rest}");
    }
}

#[test]
fn temporary_folders_go_with_the_call_and_those_of_a_killed_one_with_the_next() {
    let world = world_with([python_probe()]);
    let temporary = world.project("tmp").project;
    let world = world.variable("TMPDIR", temporary.to_str().unwrap());
    let start = || {
        let mut call =
            world.skillpkg(["call", "probe", "--args", r#"{"code": "print(os.environ['HOME']); time.sleep(20)"}"#]);
        let (mut call, mut home) = (call.stderr(Stdio::piped()).spawn().unwrap(), String::new());
        BufReader::new(call.stderr.as_mut().unwrap()).read_line(&mut home).unwrap();
        (call, PathBuf::from(home.trim_end()))
    };
    let mut calls = [start(), start()];
    let closed = "os.chdir(os.environ['HOME']); os.makedirs('a/b', 0)";
    for killed in 0..2 {
        calls[killed].0.kill().unwrap();
        calls[killed].0.wait().unwrap();
        assert!(calls[killed].1.exists());
        expect(&world, closed, json!(null));
        assert_eq!([calls[0].1.exists(), calls[1].1.exists()], [false, killed == 0]);
    }
    assert_eq!(fs_err::read_dir(&temporary).unwrap().count(), 0);

    fs_err::remove_dir(&temporary).unwrap();
    world.run(["call", "probe"]).failed().says("cannot make a temporary folder in").says("TMPDIR");
}

#[test]
fn a_secret_is_masked_in_what_a_skill_prints_and_raises() {
    let world = world_with([python_probe()]).variable("KEY", "SESAME_1234").variable("PEM", "first line\nsecond/line");
    world.run(["grant", "probe", "--secret", "KEY", "--secret", "PEM"]).ok();
    for code in [
        "print(key, pem, repr(pem))",
        "for letter in key: print(letter, end=''); time.sleep(0.002)",
        "os.write(3, key.encode())",
        "import subprocess; subprocess.run(['env'])",
        "import urllib.parse; raise ValueError('?key=' + urllib.parse.quote(pem.split()[-1], safe=''))",
        "raise SkillError('REFUSED', key, hint=pem)",
        "raise SkillError(key, key)",
        "open(key)",
    ] {
        let arguments = json!({ "code": format!("key, pem = os.environ['KEY'], os.environ['PEM']\n{code}") });
        let outcome = world.run(["call", "probe", "--args", &arguments.to_string()]).says("***");
        let all = format!("{outcome}{}", world.read(".skillpkg/.calls/dev.jsonl"));
        assert!(!["SESAME", "first line", "second/", "second%"].iter().any(|it| all.contains(it)), "{all}");
    }
}

#[test]
fn python_libraries_are_imported_by_name_and_from_their_source() {
    let world = world_with([
        library("with-init@1.0.0").file("__init__.py", "from bare.part import A\nB = A + 1").needs("bare@^1"),
        library("bare@1.0.0").file("part.py", "A = 1"),
        python_probe().needs("with-init@^1"),
    ]);
    expect(&world, "import with_init; result = with_init.B", 2);

    plant_bytecode(&world, ".skillpkg/dev/bare");
    expect(&world, "import with_init; result = with_init.B", 2);
}

/// Leaves bytecode that Python would take for `part.py` in `folder`.
fn plant_bytecode(world: &World, folder: &str) {
    world.write("other.py", "A = 7");
    let plant = "from py_compile import *; import sys\n\
        compile('other.py', f'{sys.argv[1]}/__pycache__/part.{sys.implementation.cache_tag}.pyc', \
        invalidation_mode=PycInvalidationMode.UNCHECKED_HASH)";
    assert!(world.command("python3").args(["-c", plant, folder]).status().unwrap().success());
}

#[test]
fn a_command_imports_python_from_its_source_too() {
    let script = Skill::function("script@1.0.0", "from inner import part\nprint(part.A)");
    let entry = json!({ "command": ["python3", "skill.py"] });
    let world = world_with([script.key("entry", entry).file("inner/part.py", "A = 1")]);
    plant_bytecode(&world, ".skillpkg/dev/script/inner");
    assert_eq!(gist(&world.call("script", json!({}), &[])), json!(1));
}

#[test]
fn javascript_skills_run_and_fail_like_python_ones() {
    let world = World::new();
    let Some(probe) = node_probe() else { return };
    world.install([library("a-lib@1.0.0").file("index.mjs", "export const A = 1;"), probe.needs("a-lib@^1")]);
    for (code, expected) in [
        ("console.log('noise'); return { a: '合同', result_summary: 'x' }", json!({ "a": "合同" })),
        ("return (await import('a-lib')).A + (await import('a_lib/index.mjs')).A", json!(2)),
        ("throw new Imported('NO_ORDER', 'none')", json!("NO_ORDER")),
        ("throw new SkillError('NO_ORDER', 'none')", json!("NO_ORDER")),
        ("throw Object.assign(new Error('x'), { code: 'OWN' })", json!("OWN")),
        ("fs.readFileSync(process.env.HOME + '/missing')", json!("FILE_NOT_FOUND")),
        ("await import('absent')", json!("DEPENDENCY_MISSING")),
        ("new URL('')", json!("INTERNAL")),
        ("await new Promise(() => setTimeout(() => null.x))", json!("INTERNAL")),
        ("process.exit(0)", json!("INTERNAL")),
        ("return [NaN]", json!("INVALID_RESULT")),
        ("return 1n", json!("INVALID_RESULT")),
    ] {
        expect(&world, code, expected);
    }
    assert_eq!(gist(&world.call("probe", json!({ "code": "", "id": [(1_u64 << 53) + 1] }), &[])), "INVALID_PARAMS");
}

#[test]
fn a_command_reads_and_writes_json() {
    let command = |name: &str, words: Value| {
        Skill::function(&format!("{name}@1.0.0"), "print(5)").key("entry", json!({ "command": words }))
    };
    let world = world_with([
        command("echo", json!(["cat"])),
        command("script", json!(["python3", "skill.py"])),
        command("states", json!(["sh", "-c", r#"echo '{"error": {"code": "OWN", "message": "no"}}'; exit 1"#])),
        command("fails", json!(["false"])),
        command("chats", json!(["echo", "hello"])),
        command("silent", json!(["true"])),
        command("floods", json!(["cat", "/dev/zero"])),
        command("lingers", json!(["sh", "-c", "sleep 600 & echo 1"])),
        command("absent", json!(["no-such-program"])),
    ]);
    assert_eq!(gist(&world.call("echo", json!({ "a": 1 }), &[])), json!({ "a": 1 }));
    for (name, expected) in [
        ("script", json!(5)),
        ("states", json!("OWN")),
        ("fails", json!("INTERNAL")),
        ("chats", json!("INVALID_RESULT")),
        ("silent", json!("INVALID_RESULT")),
        ("floods", json!("INVALID_RESULT")),
        ("lingers", json!(1)),
        ("absent", json!("DEPENDENCY_MISSING")),
    ] {
        assert_eq!(gist(&world.call(name, json!({}), &[])), expected, "{name}");
    }
}

#[test]
fn a_url_is_posted_to_and_never_redirected() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    // Answers with the status, header and text that the arguments name, and otherwise echoes them.
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let mut stream = BufReader::new(stream.unwrap());
            stream.by_ref().lines().take_while(|line| !line.as_ref().unwrap().is_empty()).for_each(drop);
            let body: Value = serde_json::Deserializer::from_reader(&mut stream).into_iter().next().unwrap().unwrap();
            let (head, text) = (body["head"].as_str().unwrap_or("location: /"), body.to_string());
            let (status, text) = (&body["status"], body["text"].as_str().unwrap_or(&text));
            write!(stream.get_mut(), "HTTP/1.1 {status} X\r\n{head}\r\nconnection: close\r\n\r\n{text}").unwrap();
        }
    });
    let world = world_with([Skill::function("remote@1.0.0", "").key("entry", json!({ "url": url }))]);
    let call = |arguments| world.call("remote", arguments, &[]);
    assert_eq!(gist(&call(json!({ "status": 200 }))), "PERMISSION_DENIED");
    world.run(["grant", "remote"]).ok();
    assert_eq!(gist(&call(json!({ "status": 200 }))), json!({ "status": 200 }));
    assert_eq!(gist(&call(json!({ "status": 429 }))), "RATE_LIMITED");
    for (after, hint, is_retried) in
        [("1", "wait 1 s,", true), ("120", "wait 120 s,", false), ("Fri, 01 Jan 2100 00:00:00 GMT", " s,", false)]
    {
        let limited = call(json!({ "status": 429, "head": format!("retry-after: {after}") }));
        assert!(limited["error"]["hint"].as_str().unwrap().contains(hint), "{limited}");
        assert_eq!(world.read(".skillpkg/.calls/dev.jsonl").lines().last().unwrap().contains("retried"), is_retried);
    }
    assert_eq!(gist(&call(json!({ "status": 202, "text": "" }))), json!(null));
    assert_eq!(gist(&call(json!({ "status": 200, "text": "{", "head": "content-length: 9" }))), "INTERNAL");
    assert_eq!(gist(&call(json!({ "status": 500 }))), "INTERNAL");
    assert_eq!(gist(&call(json!({ "status": 404, "error": { "code": "OWN" } }))), "OWN");
    assert!(
        call(json!({ "status": 307 }))["error"]["message"].as_str().unwrap().contains("redirects are not followed")
    );
}

#[test]
fn the_interpreter_is_asked_once_and_a_copied_memo_is_not_believed() {
    let world = World::new();
    let real = world.command("python3").args(["-c", "import sys; print(sys.executable, end='')"]).output().unwrap();
    let (shim, asked) = (world.path("bin/python3"), world.path("asked"));
    let script =
        format!("#!/bin/sh\npwd >> {}\nexec {} \"$@\"\n", asked.display(), String::from_utf8_lossy(&real.stdout));
    write(&shim, &script);
    fs_err::set_permissions(&shim, PermissionsExt::from_mode(0o755)).unwrap();
    let world = world.variable("PATH", world.path("bin").to_str().unwrap());
    world.install([python_probe()]);
    let asks_so_far = |times: usize| {
        expect(&world, "result = 1", 1);
        assert_eq!(read(&asked), "/\n".repeat(times));
    };
    asks_so_far(1);
    asks_so_far(1);

    let (memo, original) = (world.project.join(".skillpkg/.toolchains"), world.path("original"));
    fs_err::rename(&memo, &original).unwrap();
    assert!(!files_in(&original).is_empty());
    skillpkg_format::disk::copy_folder(&original, &memo).unwrap();
    asks_so_far(2);
    write(&shim, script + "\n");
    asks_so_far(3);
}
