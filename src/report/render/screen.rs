//! Laying text out on a terminal of 80 columns.

use anstyle::Style;
use comfy_table::{ContentArrangement, presets};

use super::table::Table;
use crate::text::terminal::printable;

pub const WIDTH: usize = 80;
pub const BOLD: Style = Style::new().bold();
pub const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// Each block's lines, with an empty line between blocks. A block with no lines is left out.
pub fn page(blocks: &[Vec<String>]) -> String {
    let blocks = blocks.iter().filter(|block| !block.is_empty());
    blocks.map(|block| block.join("\n") + "\n").collect::<Vec<_>>().join("\n")
}

pub fn heading(text: &str) -> Vec<String> {
    wrapped(text, WIDTH).iter().map(|line| format!("{BOLD}{line}{BOLD:#}")).collect()
}

/// Breaks only at spaces, so that paths and options stay whole.
pub fn wrapped(text: &str, width: usize) -> Vec<String> {
    let options = textwrap::Options::new(width.min(1 << 20))
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    // A command between backticks stays on one line. No printable text holds the NUL that stands for its spaces.
    let pieces: Vec<&str> = text.split('`').collect();
    let is_command = |nth: usize| nth % 2 == 1 && nth + 1 < pieces.len() && pieces[nth].len() <= width;
    let bound = pieces
        .iter()
        .enumerate()
        .map(|(nth, &piece)| if is_command(nth) { piece.replace(' ', "\0") } else { piece.to_owned() });
    textwrap::wrap(&bound.collect::<Vec<_>>().join("`"), options).iter().map(|line| line.replace('\0', " ")).collect()
}

/// A table that is too wide gets one space between its columns.
pub fn table(table: &Table, wrap: bool) -> Vec<String> {
    let lines = draw(table, wrap, 2);
    if lines.iter().all(|line| line.chars().count() <= WIDTH) { lines } else { draw(table, wrap, 1) }
}

pub fn draw(table: &Table, wrap: bool, gap: u16) -> Vec<String> {
    let mut drawn = comfy_table::Table::new();
    drawn.load_style(presets::NOTHING).set_header(&table.header);
    drawn.add_rows(table.rows.iter().map(|row| row.iter().map(|cell| printable(cell)).collect::<Vec<_>>()));
    for (index, column) in drawn.column_iter_mut().enumerate() {
        column.set_padding((0, gap));
        if index + 1 < table.header.len() {
            column.set_constraint(comfy_table::ColumnConstraint::ContentWidth);
        }
    }
    if wrap {
        drawn.set_content_arrangement(ContentArrangement::Dynamic).set_width(WIDTH as u16);
    }
    drawn.lines().map(|line| line.trim_end().to_owned()).collect()
}

/// A label that repeats is written once.
pub fn labelled(entries: &[(&str, String)], margin: &str, indent: usize) -> Vec<String> {
    let mut previous = "";
    let mut lines = Vec::new();
    for (label, value) in entries {
        // What follows a path stays on its line, however long the path is.
        let width = if value.starts_with('/') { usize::MAX } else { WIDTH - margin.len() - indent };
        for line in wrapped(&printable(value), width) {
            let mut shown = if previous == *label { "" } else { *label };
            previous = *label;
            // A label that fills its column stands on a line of its own.
            if shown.len() >= indent {
                lines.push(format!("{margin}{shown}"));
                shown = "";
            }
            lines.push(format!("{margin}{shown:indent$}{line}"));
        }
    }
    lines
}
