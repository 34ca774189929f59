//! The block of a folder's `.gitignore` that hides what skillpkg delivered there, and nothing else.

use std::collections::BTreeSet;
use std::path::Path;

pub const FILE: &str = ".gitignore";
const BEGIN: &str = "# begin skillpkg: installed skills";
const END: &str = "# end skillpkg";

/// The text for the `.gitignore` of `folder`, which now has `old`; empty for no file. `delivered` holds each name, and
/// whether its folder is about to be rewritten.
///
/// A committed skill is left out, or git would miss the files that an update adds. One that is listed already stays
/// until then, since the `.gitignore` may be committed too.
pub fn text(folder: &Path, old: &str, delivered: &[(&str, bool)]) -> String {
    let (mut own, mut listed, mut inside) = (String::new(), BTreeSet::new(), false);
    for line in old.split_inclusive('\n') {
        match line.trim() {
            BEGIN => inside = true,
            END => inside = false,
            entry if inside && entry.starts_with('/') => drop(listed.insert(&entry[1..])),
            _ => own.push_str(line),
        }
    }
    listed.remove(FILE);
    let is_settled = |&(name, rewritten): &(&str, bool)| listed.contains(name) && !rewritten;
    let committed = if delivered.iter().all(is_settled) { BTreeSet::new() } else { committed(folder) };
    let hidden: BTreeSet<_> =
        delivered.iter().filter(|it| is_settled(it) || !committed.contains(it.0)).map(|it| it.0).collect();
    if hidden == listed {
        return old.to_owned();
    }
    if hidden.is_empty() {
        return own;
    }
    let itself = own.is_empty().then_some(FILE);
    let lines: String = itself.into_iter().chain(hidden).map(|name| format!("/{name}\n")).collect();
    let gap = if own.is_empty() || own.ends_with('\n') { "" } else { "\n" };
    let block = format!("{gap}{BEGIN}\n{lines}{END}\n");
    own + &if old.contains("\r\n") { block.replace('\n', "\r\n") } else { block }
}

/// The entries of `folder` that git tracks: none without git, or outside a repository.
fn committed(folder: &Path) -> BTreeSet<String> {
    if !folder.is_dir() || !folder.ancestors().any(|it| it.join(".git").exists()) {
        return BTreeSet::new();
    }
    let paths = crate::git::ask(folder, &["ls-files", "-z"]).unwrap_or_default();
    String::from_utf8_lossy(&paths).split('\0').filter_map(|path| path.split('/').next()).map(str::to_owned).collect()
}
