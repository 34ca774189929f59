//! Every command line that help, hints and pages name is one that the parser takes.

use std::collections::BTreeMap;

use super::page::{Page, manual, pages_in};
use crate::support::{World, files_in, program, repository};

/// What the parser says of a command that is named, and not written out in full.
const UNFINISHED: [&str; 4] = ["were not provided", "requires a subcommand", "value is required", "\nCommands:"];

/// Why the parser refuses `words`, if it does. Nothing runs: the clash of these two options is found after parsing.
fn refusal(world: &World, words: &[String]) -> Option<String> {
    let outcome = world.run(["--global", "--project", "."].into_iter().chain(words.iter().map(String::as_str)));
    let is_help =
        outcome.code == Some(0) && words.iter().any(|word| ["--help", "help", "--version"].contains(&&**word));
    assert!(is_help || outcome.code == Some(2), "{words:?} ran:\n{outcome}");
    (!is_help && !outcome.stderr.contains("`--global` cannot be used with `--project`")).then_some(outcome.stderr)
}

/// The arguments of each `skillpkg` in a line of shell.
fn calls_in(line: &str) -> Vec<Vec<String>> {
    let words = shlex::split(line).unwrap_or_else(|| panic!("a shell cannot read `{line}`"));
    let commands = words.split(|word| ["&&", "|", ">", ">>", "<"].contains(&word.as_str()));
    commands.filter_map(|words| Some(words[words.iter().position(|word| word == "skillpkg")? + 1..].to_vec())).collect()
}

/// A template as it might be typed. `{…}` at the end of a word is an option that may be absent.
fn filled(template: &str) -> String {
    let mut line = template.replace(['[', ']', '…'], "").replace("{release}", "NAME@VERSION");
    while let Some((before, after)) = line.split_once('{').filter(|(_, after)| !after.starts_with('"')) {
        let value = if before.ends_with('@') {
            "VERSION"
        } else if before.ends_with([' ', '/', '\'', '=']) {
            "NAME"
        } else {
            ""
        };
        line = format!("{before}{value}{}", after.split_once('}').map_or("", |(_, rest)| rest));
    }
    line.replace("@VERSION", "@1.0.0").replace("@RANGE", "@1")
}

fn mention_refusal(world: &World, words: &[String]) -> Option<String> {
    let is_about_a_placeholder = |fault: &str| {
        let value = fault.strip_prefix("error: invalid value '").and_then(|rest| rest.split('\'').next());
        value.is_some_and(|value| value.chars().all(|it| it.is_ascii_uppercase() || it == '_'))
    };
    refusal(world, words)
        .filter(|fault| !UNFINISHED.iter().any(|it| fault.contains(it)) && !is_about_a_placeholder(fault))
}

/// `lines` maps each line to where it stands.
#[track_caller]
fn assert_none_refused(lines: BTreeMap<String, String>, fewest: usize, judge: impl Fn(&str) -> Option<String>) {
    assert!(lines.len() >= fewest, "only {} lines were found", lines.len());
    let faults = lines.iter().filter_map(|(line, place)| Some(format!("{place}: `{line}`\n{}", judge(line)?)));
    let faults: Vec<_> = faults.collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_wrong_line_is_refused_and_a_right_one_is_not_run() {
    let world = World::new();
    let judge = |line| mention_refusal(&world, &calls_in(&filled(line))[0]);
    for line in ["skillpkg instal", "skillpkg install {name} --lock{}", "skillpkg cutover OLD --percent half"] {
        assert!(judge(line).is_some(), "{line}");
    }
    assert_eq!(judge("skillpkg key show"), None);
    assert!(!world.home.exists());
}

#[test]
fn the_examples_of_every_help_and_the_commands_of_every_page_parse() {
    let (world, mut lines) = (World::new(), BTreeMap::new());
    for (words, help) in world.helps() {
        let examples = help.lines().skip_while(|line| !line.starts_with("Example")).skip(1);
        lines.extend(examples.map(|line| (line.trim().to_owned(), format!("the help of {words:?}"))));
        assert!(help.contains("Example"), "the help of {words:?} has no example");
    }
    for page in manual() {
        lines.extend(
            page.commands().into_iter().filter(|it| !super::reader::is_run(it)).map(|it| (it.line, page.path.clone())),
        );
    }
    assert_none_refused(lines, 50, |line| calls_in(line).iter().find_map(|words| refusal(&world, words)));

    let server = || world.command(program("skillpkg-server"));
    let help = String::from_utf8(server().arg("--help").output().unwrap().stdout).unwrap();
    for example in help.split_once("Example").unwrap().1.lines().skip(1) {
        // With `--help` last, the rest is read and no port is opened.
        let output = server().args(example.split_whitespace().skip(1)).arg("--help").output().unwrap();
        assert!(output.status.success(), "{example}");
    }
}

#[test]
fn the_commands_in_the_text_of_pages_parse() {
    let (world, mut lines) = (World::new(), BTreeMap::new());
    let commands: Vec<_> = world.helps().into_iter().map(|(words, _)| words).collect();
    // A page about `registry init` may call it `init`.
    let starts = |word: &str| Vec::from_iter(commands.iter().filter(|it| it.last().is_some_and(|last| last == word)));
    let others = [Page::read("skills/tooling/using-skillpkg/SKILL.md")];
    for page in pages_in("").into_iter().chain(pages_in("docs/")).chain(others) {
        let is_command = |code: &&String| {
            code.split_once(' ').is_some_and(|(first, rest)| {
                first == "skillpkg"
                    || rest.contains("skillpkg ")
                    || (!starts(first).is_empty() && !rest.starts_with(['=', '(']))
            })
        };
        lines.extend(page.inline_code.iter().filter(is_command).map(|code| (filled(code), page.path.clone())));
    }
    assert_none_refused(lines, 50, |line| {
        let mut named = calls_in(line).into_iter().peekable();
        if named.peek().is_some() {
            return named.find_map(|words| mention_refusal(&world, &words));
        }
        let words = shlex::split(line)?;
        let readings = starts(&words[0]).into_iter().map(|start| [start, &words[1..]].concat()).chain([words.clone()]);
        readings.map(|words| mention_refusal(&world, &words)).collect::<Option<Vec<_>>>()?.into_iter().next()
    });
}

#[test]
fn the_commands_that_hints_name_parse() {
    let (world, mut lines) = (World::new(), BTreeMap::new());
    let crates = fs_err::read_dir(repository().join("crates")).unwrap().map(|entry| entry.unwrap().path());
    for folder in crates.chain(["cli", "index-server"].map(|name| repository().join(name))) {
        for (path, source) in files_in(&folder.join("src")).into_iter().filter(|(path, _)| path.ends_with(".rs")) {
            let source = String::from_utf8(source).unwrap();
            for line in source.lines().filter(|line| !line.trim_start().starts_with("//")) {
                for (opening, closing) in [("`skillpkg ", '`'), ("format!(\"skillpkg ", '"')] {
                    let named = line.split(opening).skip(1).filter_map(|rest| rest.split_once(closing));
                    let named =
                        named.filter(|(rest, _)| rest.starts_with(|it: char| it.is_ascii_lowercase() || it == '-'));
                    lines.extend(named.map(|(rest, _)| (filled(&format!("skillpkg {rest}")), path.clone())));
                }
            }
        }
    }
    assert_none_refused(lines, 30, |line| mention_refusal(&world, &calls_in(line)[0]));
}
