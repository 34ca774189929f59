use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tar::{EntryType, Header};

use super::{Case, ESCAPED, Scene, run_capped, signed};
use crate::support::{World, is_thorough};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// A tar entry, with whatever `tamper` does to its header.
fn entry(path: &[u8], body: &[u8], tamper: impl FnOnce(&mut Header)) -> Vec<u8> {
    let mut header = Header::new_ustar();
    header.as_old_mut().name[..path.len()].copy_from_slice(path);
    header.set_size(body.len() as u64);
    header.set_mode(0o644);
    tamper(&mut header);
    header.set_cksum();
    let mut bytes = [header.as_bytes(), body].concat();
    bytes.resize(bytes.len().next_multiple_of(512), 0);
    bytes
}

fn typed(kind: EntryType, body: &str) -> Vec<u8> {
    entry(b"odd", body.as_bytes(), |header| header.set_entry_type(kind))
}

fn file(path: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let name = if path.len() > 100 { typed(EntryType::GNULongName, &format!("{path}\0")) } else { Vec::new() };
    [name, entry(&path.as_bytes()[..path.len().min(100)], body.as_ref(), |_| {})].concat()
}

fn empty(paths: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<u8> {
    paths.into_iter().map(|path| file(path.as_ref(), "")).collect::<Vec<_>>().concat()
}

fn archive(entries: &[u8]) -> Vec<u8> {
    gzip(&[entries, &[0; 1024]].concat())
}

fn front_matter(yaml: &str) -> Vec<u8> {
    file("SKILL.md", format!("---\n{yaml}\n---\nSteps.\n"))
}

/// A sound skill, with `entries` added.
pub(super) fn skill_with(entries: &[u8]) -> Vec<u8> {
    archive(&[&front_matter("description: Does a job."), entries].concat())
}

fn nested(open: &str, close: &str, depth: usize) -> String {
    open.repeat(depth) + &close.repeat(depth)
}

#[test]
fn a_tarball_that_breaks_a_rule_is_refused_by_the_server_and_by_install() {
    let scene = Scene::of(World::with_registry());
    let outside = scene.admin.path("");
    let link = |kind| {
        let link = entry(b"link", b"", |header| {
            header.set_entry_type(kind);
            header.set_link_name("../../..").unwrap();
        });
        [link, empty([format!("link/{ESCAPED}")])].concat()
    };
    let manifest = |value: Value| file("skill.json", value.to_string());
    let mut added = vec![
        (empty([format!("../{ESCAPED}")]), "outside the skill"),
        (empty([format!("a/../../../../{ESCAPED}")]), "outside the skill"),
        (empty([outside.join(ESCAPED).to_str().unwrap()]), "outside the skill"),
        (empty([format!("..\\{ESCAPED}")]), "backslash"),
        (empty([format!(".GIT/hooks/{ESCAPED}")]), "read as `.git`"),
        (empty(["__pycache__/skill.cpython-311.pyc"]), "in place of the skill's source"),
        (empty(["a\x1b[2J"]), "control character"),
        (entry(b"\xff", b"", |_| {}), "not UTF-8"),
        (link(EntryType::Symlink), "is a link"),
        (link(EntryType::Link), "is a link"),
        (typed(EntryType::Char, ""), "special entry"),
        (typed(EntryType::GNUSparse, ""), "special entry"),
        (typed(EntryType::XHeader, "19 path=../escaped\n"), "pax header"),
        (entry(b"a", b"", |header| header.set_mode(0o4755)), "special mode"),
        (empty(["SKILL.md"]), "twice"),
        (empty(["a", "a/b"]), "both a file and a folder"),
        (empty(["Docs/a", "docs/b"]), "collide"),
        (empty(["caf\u{e9}", "cafe\u{301}"]), "collide"),
        (empty(["a/".repeat(32) + "a"]), "more than 32 deep"),
        (empty([format!("{}/", "a".repeat(204)).repeat(5)]), "longer than 1024"),
        (entry(b"a", b"", |header| header.set_size(1 << 32)), "past 256 MiB"),
        ([vec![0; 1024], empty([ESCAPED])].concat(), "after its end"),
        (file("skill.json", " ".repeat((1 << 20) + 1)), "larger than 1 MiB"),
        (file("skill.json", format!(r#"{{"a":{}}}"#, nested("[", "]", 100_000))), "recursion limit"),
        (file("skill.toml", format!("a = {}", nested("[", "]", 100_000))), "recurs"),
        (file("skill.toml", format!("{}a = 1", "a.".repeat(100_000))), "recurs"),
        (manifest(json!({ "entry": "../other/skill.py:run" })), "outside the skill"),
        (manifest(json!({ "dependencies": ["../a"] })), "is not a name"),
        (manifest(json!({ "dependencies": [format!("a@{}1", "1||".repeat(300_000))] })), "more than 128 parts"),
        (manifest(json!({ "dependencies": { "packages": ["--index-url=a"] } })), "not a Python requirement"),
    ];
    if is_thorough() {
        added.extend([
            (empty((0..10_000).map(|number| number.to_string())), "more than 10000 files"),
            (empty((0..9_999).map(|number| format!("{number}{}", "/a".repeat(31)))), "more than 20000 folders"),
            (["a", "b"].map(|path| file(path, vec![0; 128 << 20])).concat(), "past 256 MiB"),
        ]);
    }
    let sound = skill_with(&[]);
    let whole = [
        (archive(&front_matter(&format!("a: {}", "a".repeat(64 << 10)))), "larger than 64 KiB"),
        (archive(&front_matter(&format!("description: {}", "a".repeat(8193)))), "the limit is 8192"),
        (archive(&empty(["inner/SKILL.md"])), "no manifest"),
        (sound.repeat(2), "after its end"),
        (sound[..sound.len() - 4].to_vec(), "cut short"),
        (empty(["SKILL.md"]), "damaged"),
    ];
    let tarballs = added.into_iter().map(|(entries, words)| (skill_with(&entries), words)).chain(whole);
    let case = |(number, (tarball, words)): (usize, (Vec<u8>, _))| {
        let name = format!("case{number}");
        let log = signed(&scene.entry(&name, &tarball), &scene.key);
        Case { name, log, tarball, on_submit: words, on_install: words }
    };
    let cases: Vec<_> = tarballs.enumerate().map(case).collect();
    scene.refuses(&cases);
}

/// These break no rule of a tarball, so they install. Reading them must still take little, and end in an answer.
#[test]
fn a_manifest_that_multiplies_itself_stays_within_the_caps() {
    let scene = Scene::of(World::with_registry());
    let rows = (1..30).map(|row| format!("k{row}: &k{row} [*k{0}, *k{0}, *k{0}]\n", row - 1));
    let tens = |name: &str| format!("[{}]", [name; 9].join(","));
    let bomb = format!("[&a {}, &b {}, &c {}, {}]", tens("x"), tens("*a"), tens("*b"), tens("*c"));
    let function = |parameters: Value| file("skill.json", json!({ "parameters": parameters }).to_string());
    let large = (0..100)
        .map(|number| file(&format!("{number}.json"), format!(r#"{{"a":{{}},"b":[{}0]}}"#, "0,".repeat(500_000))));
    let references = (0..100).map(|number| json!({ "$ref": format!("{number}.json#/a") }));
    let skills = [
        front_matter(&format!("k0: &k0 [x]\n{}", rows.collect::<String>())),
        front_matter(&(0..500).map(|number| format!("k{number}: {bomb}\n")).collect::<String>()),
        front_matter(&format!("a: {}", nested("[", "]", 30_000))),
        front_matter(&format!("a:\n{}a", "- ".repeat(30_000))),
        file("SKILL.md", "> ".repeat(100_000) + "Steps."),
        function(json!({ "$ref": "#" })),
        [
            function(json!({ "$ref": "a.json" })),
            file("a.json", r#"{"$ref": "b.json"}"#),
            file("b.json", r#"{"$ref": "a.json"}"#),
        ]
        .concat(),
        function(json!({ "$ref": format!("../../../../{ESCAPED}.json") })),
        [function(json!({ "allOf": references.collect::<Vec<_>>() })), large.collect::<Vec<_>>().concat()].concat(),
    ];
    let user = scene.admin.user("user").variable("SKILL_REPO_URL", &scene.server.url);
    let agent = ureq::Agent::new_with_config(ureq::Agent::config_builder().proxy(None).build());
    for (number, entries) in skills.iter().enumerate() {
        let (name, tarball) = (format!("case{number}"), archive(entries));
        scene.submit(&name, &signed(&scene.entry(&name, &tarball), &scene.key), &tarball).unwrap();
        agent.get(format!("{}/skills/{name}", scene.server.url)).call().expect(&name);
        let user = user.project(&name);
        run_capped(&user, &["install", &name]).ok();
        assert_eq!(run_capped(&user, &["call", &name, "--args", "{}"]).failed().json()["status"], "error");
    }
}
