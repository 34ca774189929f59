//! Showing what `check`, `pack` and `publish` make of skills.

use indicatif::HumanBytes;
use serde_json::{Value, json};
use skillpkg_format::tarball::FileRecord;
use skillpkg_format::text::count;
use skillpkg_ops::Failed;

use crate::table::{Cell, Table};
use crate::ui::{BOLD, DIM, Text};

pub fn failures_json(failures: &[Failed]) -> Value {
    let entry = |Failed { path, error }: &Failed| json!({ "path": path.to_string_lossy(), "error": error.to_string(), "hint": error.hint });
    failures.iter().map(entry).collect()
}

/// A tarball's title and size, then its files.
pub fn listing(title: impl std::fmt::Display, size: u64, files: &[FileRecord]) -> Text {
    let mut table = Table::new::<&str>([]);
    for file in files {
        let mode = if file.executable { "executable" } else { "" };
        table.row([
            format!("  {}", file.path).into(),
            Cell::styled(DIM, HumanBytes(file.size)),
            Cell::styled(DIM, mode),
        ]);
    }
    let summary = format!(" ({}, {} packed)", count(files.len(), "file"), HumanBytes(size));
    Text::new().styled(BOLD, title).styled(DIM, summary).plain("\n").then(table.into())
}
