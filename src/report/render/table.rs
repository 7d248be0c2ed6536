//! A table as rows of plain strings, for text and Markdown to draw.

pub struct Table {
    pub header: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// Leaves out the columns in which no row has anything. `None` if there is no row.
    pub fn new(header: &[&'static str], rows: Vec<Vec<String>>) -> Option<Self> {
        (!rows.is_empty()).then(|| Self::without_blank_columns(header, &rows, &[""]))
    }

    /// Leaves out the columns in which every cell is one of `blanks`.
    pub fn without_blank_columns(header: &[&'static str], rows: &[Vec<String>], blanks: &[&str]) -> Self {
        let is_used = |column: &usize| rows.iter().any(|row| !blanks.contains(&row[*column].as_str()));
        let used: Vec<usize> = (0..header.len()).filter(is_used).collect();
        Self {
            header: used.iter().map(|&column| header[column]).collect(),
            rows: rows.iter().map(|row| used.iter().map(|&column| row[column].clone()).collect()).collect(),
        }
    }
}

/// Unknown is never shown as zero.
pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}
