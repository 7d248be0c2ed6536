//! The output formats. Everything that came from outside passes through `printable`.

mod condition;
pub mod diff;
mod events;
pub mod fleet;
mod line;
pub mod manual;
mod markdown;
mod prometheus;
mod sections;
mod text;

pub use line::line;
pub use markdown::markdown;
pub use prometheus::prometheus;
pub use text::{Layout, text};

pub fn json(report: &impl serde::Serialize) -> serde_json::Result<String> {
    serde_json::to_string_pretty(report).map(|text| text + "\n")
}

/// Spells out anything that could move a terminal's cursor or reorder its text.
pub fn printable(text: &str) -> String {
    let is_hidden = |c: char| {
        c.is_control()
            || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
    };
    text.chars().map(|c| if is_hidden(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}
