use std::process::Command;

use base64::prelude::*;

use super::{Scratch, assert_says, md, paths};

#[test]
fn ignore_files_leave_out_what_git_would() {
    let names = "a.log keep.log x.tmp {x,y}.bak x.bak top out/a out/keep deep/top deep/b.log deep/c.txt logs/d #e";
    let scratch = Scratch::of(&[
        (".gitignore", "\u{feff}*.log\r\n{x,y}.bak\r\n/s/x.tmp\r\n[\r\n"),
        ("s/.gitignore", "!keep.log\n/top\nout/\n!out/keep\n\\#e\n"),
        ("s/deep/.gitignore", "!b.log\n*.txt  \n"),
        ("s/SKILL.md", &md("s")),
    ]);
    names.split(' ').for_each(|name| scratch.write(&format!("s/{name}"), ""));
    let without_repository = paths(&scratch.discover("s").0.skills[0]);

    let git = |args: &[&str]| {
        let mut command = Command::new("git");
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("GIT_CONFIG_NOSYSTEM", "1");
        String::from_utf8(command.current_dir(scratch.path("")).args(args).output().unwrap().stdout).unwrap()
    };
    git(&["init", "-q"]);
    scratch.write("../.gitignore", "*\n");
    let by_git = git(&["-C", "s", "ls-files", "--others", "--exclude-standard"]).trim().replace('\n', " ");
    assert_eq!(by_git, ".gitignore SKILL.md deep/.gitignore deep/b.log deep/top keep.log logs/d x.bak");
    assert_eq!(without_repository, by_git);
    assert_eq!(paths(&scratch.discover("s").0.skills[0]), by_git);
    assert_eq!(paths(&scratch.skill()), by_git);
}

#[test]
fn skillignore_has_the_last_word_and_litter_is_never_packed() {
    let scratch =
        Scratch::of(&[("SKILL.md", &md("s")), (".gitignore", "dist/\n"), (".skillignore", "!dist/\n.*ignore\n")]);
    for path in ["dist/a", "_b", ".c", "d.pyc", "e/.DS_Store", "e/.git", ".venv/f", ".skillpkg/dev/g/SKILL.md"] {
        scratch.write(path, "");
    }
    assert_eq!(paths(&scratch.skill()), ".c SKILL.md _b dist/a");
}

#[test]
fn links_inside_the_tree_are_packed_as_their_content() {
    let scratch = Scratch::of(&[
        (".gitignore", "/common/private\n/s/docs/draft\n"),
        ("common/guide", "text"),
        ("common/private", ""),
        ("common/draft", ""),
        ("common/back", "-> ../s"),
        ("s/SKILL.md", &md("s")),
        ("s/docs", "-> ../common"),
        ("s/one", "-> docs/guide"),
        ("s/gone", "-> nowhere"),
        ("s/loop", "-> loop"),
        ("s/up", "-> .."),
    ]);
    assert_eq!(paths(&scratch.skill()), "SKILL.md docs/guide one");
    for link in ["s/docs/back: ", "s/gone: ", "s/loop: ", "s/up: "] {
        assert_says(&scratch.warnings(), link);
    }
}

#[test]
fn all_faults_of_a_skill_come_together() {
    let scratch = Scratch::of(&[
        ("../private", ""),
        (".git/config", ""),
        (".env", ""),
        ("s/skill.json", "{"),
        ("s/away", "-> ../../private"),
        ("s/config", "-> ../.git/config"),
        ("s/settings", "-> ../.env"),
        ("s/.env.production", ""),
        ("s/.env.example", ""),
        ("s/back\\slash", ""),
    ]);
    let faults = scratch.faults();
    for words in
        ["has 6 faults", "skill.json:1", "outside", "into `.git`", "s/settings", ".env.production", "backslash"]
    {
        assert_says(&faults, words);
    }
}

#[test]
fn a_whole_private_key_is_refused_and_an_example_is_not() {
    let wrap = |label: &str, body: &str| format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n");
    let body = BASE64_STANDARD.encode((0..48).map(|byte| byte * 5).collect::<Vec<u8>>());
    let key = wrap("PRIVATE KEY", &body);
    let faults = |text: &str| Scratch::of(&[("SKILL.md", &md("s")), ("file", text)]).faults();
    assert_says(&faults(&format!("{{\n\"key\": {key:?}}}")), "file:2: this file holds a private key");
    assert_says(&faults(&("\n".repeat((1 << 20) - 40) + &key)), "file:1048537: ");
    for harmless in [
        wrap("PUBLIC KEY", &body),
        wrap("PRIVATE KEY", &format!("{body}\n...")),
        wrap("PRIVATE KEY", &"X".repeat(64)),
        wrap("PRIVATE KEY", &"paste your own key here ".repeat(5)),
    ] {
        assert_eq!(faults(&harmless), "");
    }
}

#[test]
fn a_skill_past_a_limit_is_refused_before_it_is_read() {
    let large = Scratch::of(&[("SKILL.md", &md("s"))]);
    fs_err::File::create(large.path("model")).unwrap().set_len(1 << 40).unwrap();
    assert_says(&large.faults(), "`model` takes the skill past 256 MiB");

    let multiplied = Scratch::of(&[("s/SKILL.md", &md("s")), ("s/all", "-> ../0")]);
    for level in 0..20 {
        multiplied.write(&format!("{level}/file"), "");
        ["a", "b"].iter().for_each(|link| multiplied.write(&format!("{level}/{link}"), format!("-> ../{}", level + 1)));
    }
    assert_says(&multiplied.faults(), "more than 10000 files");
}
