//! Python requirements, from a manifest or from `requirements.txt`, whose options are not followed.

use super::root::RootFile;
use super::{MAX_FAULTS, spelling};
use crate::lock::PythonNeeds;
use crate::{Observer, Result, Warning, error};

/// Whether an installer would take `text` for one package, rather than an option or a path.
pub(super) fn names_package(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric()) && !text.contains(char::is_control)
}

/// Tells the author what each install would say of `requirement`.
pub(super) fn uninstallable(requirement: &str) -> Option<Warning> {
    Some(PythonNeeds::check_package(requirement).err()?.context("installing will fail"))
}

pub(super) fn read(file: &RootFile, observer: &dyn Observer) -> Result<Vec<String>> {
    let (mut packages, mut pending, mut warnings) = (Vec::new(), String::new(), 0);
    // The empty line ends a last requirement that has a stray backslash.
    for (index, line) in file.text()?.lines().chain([""]).enumerate() {
        let line = format!(" {}", line.replace(char::is_whitespace, " "));
        let line = line.split(" #").next().unwrap_or_default().trim_end();
        pending.push_str(line.trim_end_matches('\\'));
        if line.ends_with('\\') {
            continue;
        }
        let whole = std::mem::take(&mut pending);
        let requirement = whole.split(" --hash").next().unwrap_or_default().trim();
        let warning = if names_package(requirement) {
            packages.push(requirement.to_owned());
            uninstallable(requirement)
        } else {
            (!requirement.is_empty())
                .then(|| error!(Invalid, "this line names no package, and options and paths are not followed"))
        };
        if let Some(warning) = warning.filter(|_| warnings < MAX_FAULTS) {
            warnings += 1;
            observer.warn(warning.at(&file.path).on_line(index + 1));
        }
    }
    Ok(spelling::tidy(packages))
}
