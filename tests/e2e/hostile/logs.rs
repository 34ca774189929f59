use serde_json::{Value, json};
use skillpkg_format::{Digest, SecretKey};

use super::tarballs::skill_with;
use super::{Case, Scene, signed};
use crate::support::{World, is_thorough};

/// What `install` says when a skill's only release is void.
const VOID: &str = "no skill is named";

#[test]
fn a_log_that_breaks_a_rule_is_refused_by_the_server_and_by_install() {
    let admin = World::with_registry();
    let reader = SecretKey::load(&admin.member("reader", "reader").home.join("key")).unwrap().unwrap();
    let (scene, tarball) = (Scene::of(admin), skill_with(&[]));
    let mut cases = Vec::new();
    let mut add = |log: &dyn Fn(Value) -> String, on_submit, on_install| {
        let name = format!("case{}", cases.len());
        let log = log(scene.entry(&name, &tarball));
        cases.push(Case { name, log, tarball: tarball.clone(), on_submit, on_install });
    };

    let (other, both) = (json!(Digest::of("other")), |words| (words, words));
    let release = "/action/release";
    for (table, key, value, (on_submit, on_install)) in [
        ("", "format", json!(2), both("format that this skillpkg does not know")),
        ("", "registry", other.clone(), both("another registry")),
        ("", "skill", json!("other"), both("another log")),
        ("", "prev", other.clone(), ("another writer", "does not follow")),
        ("", "unknown", json!(1), both("unknown field")),
        (release, "dependencies", json!({ "../a": "1" }), both("is not a name")),
        (release, "dependencies", json!({ "a": "1||".repeat(300_000) + "1" }), both("is not a version range")),
        (release, "description", json!("a".repeat(8193)), ("more than 8192 characters", VOID)),
        (release, "version", json!(format!("1.0.0+{}", "a".repeat(129))), ("more than 128 characters", VOID)),
        (release, "size", json!((100 << 20) + 1), ("larger than 100 MiB", VOID)),
        (release, "digest", other.clone(), ("no line of the submission", "is missing")),
        (release, "files", other.clone(), both("other files")),
        (release, "kind", json!("library"), both("the kind `instructions`")),
        (release, "description", json!("Looks harmless."), both("another description")),
        (release, "keywords", json!(["popular"]), both("other keywords")),
        (release, "renamed_from", json!("other"), both("no name")),
    ] {
        let edit = |mut entry: Value| {
            entry.pointer_mut(table).unwrap()[key] = value.clone();
            signed(&entry, &scene.key)
        };
        add(&edit, on_submit, on_install);
    }

    let line = |entry: &dyn ToString| signed(&entry.to_string(), &scene.key);
    let by = |key: &SecretKey, mut entry: Value| {
        entry["key"] = json!(key.public());
        signed(&entry, key)
    };
    add(&|entry| by(&reader, entry), "is a reader", VOID);
    add(&|entry| by(&SecretKey::from_seed([7; 32]), entry), "not a member", "no member's key");
    if is_thorough() {
        // The client does not send this one. Read from a disk it fails at its line, and through a server at its size.
        add(&|_| " ".repeat(64 << 20) + "\n", "a server takes 64 MiB", " MiB");
    }
    let mut add = |log: &dyn Fn(Value) -> String, words| add(log, words, words);
    add(&|entry| signed(&entry, &reader), "signature does not match");
    add(&|entry| line(&entry).trim_end().into(), "middle of a line");
    add(&|entry| line(&entry).replace('\n', "\r\n"), "not a signed entry");
    add(&|entry| line(&entry).repeat(2), "does not follow");
    add(&|entry| line(&entry.to_string().replacen('{', r#"{"skill":"other","#, 1)), "duplicate field");
    add(&|_| line(&format!(r#"{{"format":1,"action":{}}}"#, "[".repeat(100_000))), "cannot be read");
    add(&|_| line(&" ".repeat(16 << 20)), "longer than 16 MiB");

    // Only a writer minds a wrong size: `install` goes by the digest.
    let mut entry = scene.entry("small", &tarball);
    entry["action"]["release"]["size"] = json!(1);
    assert!(scene.submit("small", &line(&entry), &tarball).unwrap_err().message.contains("its entry says 1"));
    scene.refuses(&cases);
}
