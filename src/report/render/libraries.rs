//! The libraries that would be loaded and those passed over, as text and Markdown both show them.

use super::table::{Table, or_dash};
use crate::collections::grouped;
use crate::facts::LibraryCopy;
use crate::report::Report;
use crate::report::libraries::LibraryEntry;
use crate::text::{file_name, folder};

/// The libraries of each folder, each folder in the order in which it is first used.
pub fn by_folder(report: &Report) -> Vec<(String, Table)> {
    let folders = grouped(report.libraries.iter().flatten(), |library| folder(library.path));
    let describe = |(folder, members): (&str, Vec<&LibraryEntry>)| {
        let row = |it: &&LibraryEntry| {
            let rule = it.module.map_or_else(|| it.found_by.clone(), |module| format!("module {module}"));
            let state = match it.mapped {
                _ if it.replaced => ", file since replaced",
                Some(false) => ", not loaded yet",
                _ if it.on_demand => ", on demand",
                _ => "",
            };
            let needed_by = format!("{}{state}", file_name(it.needed_by));
            vec![it.soname.to_owned(), or_dash(it.version), rule, needed_by]
        };
        (folder.to_owned(), Table { header: COLUMNS.to_vec(), rows: members.iter().map(row).collect() })
    };
    folders.into_iter().map(describe).collect()
}

pub const COLUMNS: [&str; 4] = ["Library", "Version", "Found by", "Needed by"];

pub fn passed_over(report: &Report) -> Vec<(&'static str, String)> {
    let copies = report.libraries.iter().flatten().flat_map(|library| library.other_copies);
    let describe = |copy: &LibraryCopy| {
        let remarks = [
            copy.version.as_deref(),
            copy.is_own.then_some("the program's own"),
            copy.equals_winner.then_some("identical"),
        ];
        let remarks = remarks.into_iter().flatten().collect::<Vec<_>>().join(", ");
        ("Passed over", if remarks.is_empty() { copy.path.to_string() } else { format!("{} ({remarks})", copy.path) })
    };
    copies.map(describe).collect()
}
