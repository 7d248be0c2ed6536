//! The one release of Python or torch that a README's sentences name.

use std::sync::LazyLock;

use regex::Regex;

use super::super::File;

const MOST_MENTIONS: usize = 100;
const FLOORS: [&str; 9] = ["+", "%2b", " +", " or", " and a", " and l", " and n", " to ", "-3"];

pub struct Mention<'a> {
    /// As in `3.10`.
    pub series: &'a str,
    pub offset: usize,
    /// What comes before it on its line, in lower case.
    before: String,
}

pub fn python(file: &File) -> Option<Mention<'_>> {
    static MENTION: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?-u)\b[Pp]ython[ =:*`(v]*(3\.[0-9]+)(?:\.[0-9x]+)?").ok());
    release(file, MENTION.as_ref()?)
}

pub fn torch(file: &File) -> Option<Mention<'_>> {
    static MENTION: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?-u)\b(?i:(?:py)?torch)[ =:*`(v]*([12]\.[0-9]{1,2})\b(?:\.[0-9x]+)?").ok());
    // "Now supports PyTorch 2.0" is news, and no requirement.
    release(file, MENTION.as_ref()?).filter(|it| !it.before.contains("support"))
}

/// As in `python3.10 -m venv` or "tested with Python 3.9", but not "Python 3.8+", which leaves the choice open.
fn release<'a>(file: &'a File, pattern: &Regex) -> Option<Mention<'a>> {
    let mut first = None;
    for found in pattern.captures_iter(&file.text).take(MOST_MENTIONS) {
        let (whole, series) = (found.get(0)?, found.get(1)?.as_str());
        let before = file.text[..whole.start()].rsplit('\n').next().unwrap_or_default().to_lowercase();
        let after = file.text[whole.end()..].lines().next().unwrap_or_default().to_lowercase();
        let after = after.trim_start_matches(['*', '`', ')']);
        let mention = Mention { series, offset: whole.start(), before };
        if after.starts_with(" -m venv") {
            return Some(mention);
        }
        let is_denied = [" is not", " does not", " isn't"].iter().any(|it| after.starts_with(it));
        // A path in a pasted error has one too.
        if is_denied || mention.before.ends_with('/') {
            continue;
        }
        let is_listed = after.starts_with([',', '/']) && after.contains(&series[..2]);
        // The label of a build, as in `2.1.0+cu121`, is no floor.
        let is_floor = (FLOORS.iter().any(|it| after.starts_with(it)) && !after.starts_with("+cu"))
            || ["least", "minimum"].iter().any(|it| mention.before.contains(it));
        first.get_or_insert(if is_listed || is_floor { None } else { Some(mention) });
    }
    first?
}
