//! Text in and out: decoding, English, shell quoting and terminal safety. Nothing here knows of GPUs.

pub mod english;
pub mod input;
pub mod os;
pub mod privacy;
pub mod shell;

pub mod terminal;
pub mod typography;

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// From `folder` on, or else only its name.
pub fn within<'a>(folder: &str, path: &'a str) -> &'a str {
    path.strip_prefix(folder).and_then(|rest| rest.strip_prefix('/')).unwrap_or(file_name(path))
}

/// `.` for a path that is only a name.
pub fn folder(path: &str) -> &str {
    path.rsplit_once('/').map_or(".", |(folder, _)| folder)
}

/// For a pattern that is written in the source, and so cannot be wrong at run time.
pub fn pattern(source: &str) -> regex::Regex {
    regex::Regex::new(source).unwrap_or_else(|error| unreachable!("a fixed pattern is wrong: {error}"))
}
