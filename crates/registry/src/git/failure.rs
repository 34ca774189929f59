//! What a failed `git` means. It has one exit code for everything, so its words, in the C locale, have to tell.

use skillpkg_format::{Error, error};

use super::GitUrl;

/// Whether trying again may help. A host that timed out has had its time.
pub(super) fn is_passing(said: &str) -> bool {
    let phrases = [
        "returned error: 429",
        "returned error: 5",
        "Connection reset",
        "Empty reply from server",
        "transfer closed",
        "early EOF",
    ];
    phrases.iter().any(|it| said.contains(it)) && !said.contains("too slow") && !said.contains("not responding")
}

pub(super) fn explain(said: &str, url: &GitUrl, is_push: bool) -> Error {
    let says = |phrases: &[&str]| phrases.iter().any(|it| said.contains(it));
    let lost =
        ["[rejected]", "cannot lock ref", "failed to update ref", "incorrect old value", "reference already exists"];
    let error = if says(&["couldn't find remote ref", "not our ref", "unadvertised object"]) {
        error!(NotFound, "`{url}` lacks what was asked for")
    } else if is_push && says(&lost) {
        error!(Raced, "another writer pushed to `{url}` first").hint("run the command again")
    } else if is_push && says(&["No space left", "quota exceeded", "unable to create temporary object directory"]) {
        error!(Io, "`{url}` could not store the push").hint("ask whoever runs the host to check its disk and limits")
    } else if is_push && says(&["[remote rejected]", "error: 403"]) {
        error!(Denied, "`{url}` declined the push").hint("ask for the right to push straight to its branch `main`")
    } else {
        let hint = if says(&["certificate verification failed", "SSL certificate problem"]) {
            skillpkg_http::AUTHORITY_HINT.to_owned()
        } else {
            format!("check the URL and your access with `git ls-remote {url}`")
        };
        error!(Unreachable, "git cannot reach `{url}`").hint(hint)
    };
    let lines = said.lines().map(str::trim).filter(|line| !line.is_empty()).take(4);
    error.with_details(lines.map(|line| error!(Unreachable, "{line}")))
}
