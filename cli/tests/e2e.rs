//! The command line itself. This target also makes cargo build `skillpkg` before the tests in `tests/e2e`.

use std::process::{Command, Output};

fn run(args: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_skillpkg")).args(args).output().unwrap()
}

#[test]
fn wrong_usage_exits_2_with_a_suggestion() {
    let output = run(&["instal"]);
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("'install'"));
}

#[test]
fn completions_cover_commands_and_their_options() {
    for shell in ["bash", "zsh", "fish"] {
        let script = String::from_utf8(run(&["completions", shell]).stdout).unwrap();
        assert!(script.contains("publish") && script.contains("link-mode"), "{shell}");
    }
}

#[test]
fn control_codes_never_reach_the_terminal() {
    let output = run(&["list", "--json", "--project", "/absent/\u{1b}[2J\u{9b}\u{202e}"]);
    assert_eq!(output.status.code(), Some(1));
    for stream in [output.stdout, output.stderr] {
        assert!(String::from_utf8(stream).unwrap().contains(r"/absent/\u001b[2J\u009b\u202e"));
    }
}
