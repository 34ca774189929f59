//! Columns of text, aligned by the width that they take on a terminal.

use std::fmt::Display;

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use crate::ui::{DIM, Text, inert};

pub struct Cell {
    text: String,
    style: Style,
}

impl Cell {
    pub fn styled(style: Style, text: impl Display) -> Self {
        Self { text: inert(&text.to_string()).replace(['\n', '\t'], " "), style }
    }
}

impl<T: Display> From<T> for Cell {
    fn from(text: T) -> Self {
        Self::styled(Style::new(), text)
    }
}

pub struct Table {
    rows: Vec<Vec<Cell>>,
}

impl Table {
    /// A table with these headings, or with none.
    pub fn new<T: Display>(headings: impl IntoIterator<Item = T>) -> Self {
        let headings: Vec<_> = headings.into_iter().map(|heading| Cell::styled(DIM, heading)).collect();
        Self { rows: if headings.is_empty() { Vec::new() } else { vec![headings] } }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) {
        self.rows.push(cells.into_iter().collect());
    }
}

impl From<Table> for Text {
    fn from(table: Table) -> Self {
        let columns = table.rows.iter().map(Vec::len).max().unwrap_or(0);
        let widest =
            |column| table.rows.iter().filter_map(|row| row.get(column)).map(|it: &Cell| it.text.width()).max();
        let widths: Vec<_> = (0..columns).map(|column| widest(column).unwrap_or(0)).collect();
        let mut text = Text::new();
        for (index, row) in table.rows.iter().enumerate() {
            text = text.plain(if index == 0 { "" } else { "\n" });
            let mut gap = 0;
            for (cell, &width) in row.iter().zip(&widths).filter(|(_, width)| **width > 0) {
                if !cell.text.is_empty() {
                    text = text.plain(" ".repeat(std::mem::take(&mut gap))).styled(cell.style, &cell.text);
                }
                gap += width - cell.text.width() + 2;
            }
        }
        text
    }
}
