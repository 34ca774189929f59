//! The server's command line. This target also makes cargo build `skillpkg-server` before the tests in `tests/e2e`.

use std::process::Command;

#[test]
fn wrong_usage_exits_2_and_names_the_option() {
    for (args, words) in [
        (&["--registry", "skills.git", "--url", "skills"][..], ["--url", "`https://` URL"]),
        (&["--public"], ["--registry", "Usage"]),
    ] {
        let output = Command::new(env!("CARGO_BIN_EXE_skillpkg-server")).args(args).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && words.iter().all(|word| said.contains(word)), "{args:?}: {said}");
    }
}
