//! Showing the changed text of skills.

use skillpkg_format::Name;
use skillpkg_ops::{FileChange, FileChangeKind};

use crate::ui::{BOLD, CYAN, DIM, GREEN, RED, Text, Ui};

pub fn show(ui: &Ui, skill: &Name, files: &[FileChange]) {
    for file in files {
        let what = match file.change {
            FileChangeKind::Added => "added",
            FileChangeKind::Removed => "removed",
            FileChangeKind::Modified => "modified",
            FileChangeKind::ModeChanged => "executable bit changed",
        };
        let hidden = if file.diff.is_none() { ", binary or too large to show" } else { "" };
        let mut text =
            Text::from("\n").styled(BOLD, format!("{skill}/{}", file.path)).styled(DIM, format!(" ({what}{hidden})"));
        for line in file.diff.iter().flat_map(|diff| diff.lines()) {
            let style = match line.as_bytes().first() {
                Some(b'+') => GREEN,
                Some(b'-') => RED,
                Some(b'@') => CYAN,
                _ => anstyle::Style::new(),
            };
            text = text.plain("\n").styled(style, line);
        }
        ui.out(text);
    }
}
