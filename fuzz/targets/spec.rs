//! Version ranges, and the specs that `install` takes. They are only parsed: nothing is fetched.

#![no_main]

use std::path::Path;

use semver::{Version, VersionReq};
use skillpkg_format::{Range, Requirement};
use skillpkg_project::{GitSpec, Spec};
use skillpkg_registry::git::GitUrl;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(range) = text.parse() {
        check_range(text, &range);
    }
    if let Ok(version) = text.parse::<Version>() {
        assert!(Range::exactly(&version).matches(&version) && Range::caret(&version).matches(&version));
    }
    match Spec::parse(text, Some(Path::new("/home"))) {
        Ok(Spec::Registry(requirement)) => {
            assert_eq!(requirement.to_string().parse::<Requirement>().unwrap(), requirement);
            assert!(!requirement.name.as_str().contains(['/', '.', '@']));
        }
        Ok(Spec::Path(path)) => assert!(path.is_absolute() || path.starts_with(".") || path.starts_with("..")),
        Ok(Spec::Git(mut spec)) => {
            check_git(&spec);
            while spec.lengthen_ref() {
                check_git(&spec);
            }
        }
        Err(_) => {}
    }
});

fn check_range(text: &str, range: &Range) {
    assert_eq!(range.to_string().parse::<Range>().unwrap(), *range);
    let words = || text.split(|it| " \t,|<>=^~v".contains(it));
    let grid = (0..27).map(|it| Version::new(it / 9, it / 3 % 3, it % 3));
    let mut versions: Vec<_> = grid.chain(words().filter_map(|word| word.parse().ok())).collect();
    versions.sort();
    let matching = (0..versions.len()).filter(|&index| range.matches(&versions[index]));
    assert!(range.select(&versions, |it| it).eq(matching), "selecting disagrees with matching");

    // A bare version is the one spelling that means something else to cargo.
    let has_bare_version = text.split(',').any(|part| part.trim().parse::<Version>().is_ok());
    if let Some(cargo) = text.parse::<VersionReq>().ok().filter(|_| !has_bare_version) {
        assert!(versions.iter().all(|it| cargo.matches(it) == range.matches(it)), "cargo reads it otherwise");
    }
}

fn check_git(spec: &GitSpec) {
    let stored = spec.url.to_string();
    let again: GitUrl = stored.parse().expect("a stored URL can be read");
    assert!(!again.has_credentials(), "`{stored}` shows credentials");
    for word in [stored.as_str()].into_iter().chain(spec.reference.as_ref().map(|it| it.as_str())) {
        assert!(!word.starts_with('-') && !word.contains(char::is_control), "git could misread `{word}`");
    }
    assert!(spec.path.is_empty() || spec.path.split('/').all(|part| !matches!(part, "" | "." | "..")));
}
