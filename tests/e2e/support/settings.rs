//! How much a run of the tests does.

use std::path::PathBuf;

/// Whether seeded tests take their long setting.
pub fn is_thorough() -> bool {
    std::env::var_os("SKILLPKG_TEST_THOROUGH").is_some()
}

/// Says why a test does nothing, or fails it where every tool should be installed.
#[expect(clippy::print_stderr, reason = "a test has no other way to say that it is skipped")]
pub fn skip(reason: &str) {
    assert!(std::env::var_os("SKILLPKG_TEST_NO_SKIPS").is_none(), "{reason}");
    eprintln!("skipped: {reason}");
}

/// The path of a program on the `PATH`, or where servers are installed. Without it the test is skipped.
pub fn installed(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap();
    let mut folders = std::env::split_paths(&path).chain(["/usr/sbin".into()]);
    let found = folders.find_map(|folder| Some(folder.join(name)).filter(|file| file.is_file()));
    if found.is_none() {
        skip(&format!("`{name}` is not installed"));
    }
    found
}
