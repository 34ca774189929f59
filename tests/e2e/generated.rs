//! Files that are generated from the code. `UPDATE_GENERATED=1 cargo test --workspace` rewrites them.

use std::fmt::Write;

use skillpkg_format::lock::Lock;
use skillpkg_project::settings::Settings;

use crate::support::{World, read, repository, write};

fn assert_current(path: &str, content: &str) {
    let path = repository().join(path);
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        write(&path, content);
    }
    assert!(read(&path) == content, "{} is stale: run `UPDATE_GENERATED=1 cargo test --workspace`", path.display());
}

#[test]
fn the_schemas_follow_the_types() {
    for (name, schema) in [
        ("skill", skillpkg_format::skill::manifest_schema()),
        ("skillpkg", schemars::schema_for!(Settings)),
        ("envelope", schemars::schema_for!(skillpkg_format::call::Envelope)),
        ("lock", schemars::schema_for!(Lock)),
    ] {
        assert_current(
            &format!("schemas/{name}.schema.json"),
            &(serde_json::to_string_pretty(&schema).unwrap() + "\n"),
        );
    }
}

fn describe(words: &[String], help: &str, reference: &mut String) {
    // The global options are shown once, with the top command.
    let own = match help.split_once("Global options:") {
        Some((before, after)) if !words.is_empty() => {
            format!("{before}{}", after.find("Example").map_or("", |at| &after[at..]))
        }
        _ => help.to_owned(),
    };
    let own: Vec<_> = own.trim_end().lines().map(str::trim_end).collect();
    write!(
        reference,
        "\n## {}\n\n```text\n{}\n```\n",
        [&["skillpkg".to_owned()], words].concat().join(" "),
        own.join("\n")
    )
    .unwrap();
}

#[test]
fn the_cli_reference_follows_the_parser() {
    let mut reference = "# Command reference\n\nGenerated from the parser. Results go to standard output; progress, \
        warnings and errors to standard error.\nExit 0 is success, 1 failure and 2 wrong usage.\n"
        .to_owned();
    World::new().helps().iter().for_each(|(words, help)| describe(words, help, &mut reference));
    assert_current("docs/cli.md", &reference);
}
