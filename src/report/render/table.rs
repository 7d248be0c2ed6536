//! A table as rows of plain strings, for text and Markdown to draw.

pub struct Table {
    pub header: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// Leaves out the columns in which no row has anything.
    pub fn new(header: &[&'static str], rows: Vec<Vec<String>>) -> Option<Self> {
        let used: Vec<usize> =
            (0..header.len()).filter(|&column| rows.iter().any(|row| !row[column].is_empty())).collect();
        let rows: Vec<Vec<String>> =
            rows.iter().map(|row| used.iter().map(|&column| row[column].clone()).collect()).collect();
        (!rows.is_empty()).then(|| Self { header: used.iter().map(|&column| header[column]).collect(), rows })
    }
}

/// Unknown is never shown as zero.
pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}
