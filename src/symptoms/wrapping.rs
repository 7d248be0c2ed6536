//! Undoing the line breaks that a mail program or a terminal put into a post.

use std::ops::RangeInclusive;

use super::nouns;
use crate::facts::Log;

const WIDTHS: RangeInclusive<usize> = 60..=132;

/// The text with each line that was cut joined to the next by `joint`, or `None` if none was.
/// The breaks that are taken out follow the joined line, so later lines keep their numbers.
pub fn unwrapped(text: &str, joint: &str) -> Option<String> {
    let is_table = |line: &str| line.starts_with(['|', '+']);
    let length = |line: &str| line.chars().count();
    // A word that is longer than the width is left whole, on a line of its own.
    let prose = text.lines().filter(|line| line.trim().contains(' ') && !is_table(line));
    let width = prose.map(length).max().filter(|width| WIDTHS.contains(width))?;
    // The longest line of any text has that width, so by itself it is cut only if the next one begins in mid-word.
    let is_usual_width = text.lines().filter(|line| length(line) == width).count() > 1;
    let (mut joined, mut owed, mut has_joined) = (String::new(), 0, false);
    let mut lines = text.lines().peekable();
    while let Some(line) = lines.next() {
        let next_word = lines.peek().filter(|next| !is_table(next)).and_then(|next| next.split_whitespace().next());
        let is_cut = !is_table(line)
            && next_word.is_some_and(|word| match joint {
                "" => length(line) == width && (is_usual_width || !could_begin_line(word)),
                _ => length(line) + 1 + length(word) > width,
            });
        let line = if owed > 0 && !joint.is_empty() { line.trim_start() } else { line };
        owed += 1;
        if is_cut {
            joined.extend([if joint.is_empty() { line } else { line.trim_end() }, joint]);
            has_joined = true;
        } else {
            joined.extend([line, &"\n".repeat(std::mem::take(&mut owed))]);
        }
    }
    has_joined.then_some(joined)
}

fn could_begin_line(word: &str) -> bool {
    let mut letters = word.chars();
    match letters.next() {
        Some(first) if first.is_uppercase() => letters.take(3).filter(|letter| letter.is_lowercase()).count() == 3,
        first => first.is_some_and(|first| "[($>#".contains(first)),
    }
}

/// A joined line may hold a phrase or a noun that was cut in two.
pub fn add_unwrapped(log: &mut Log, unwrapped: Log) {
    for sighting in unwrapped.sightings {
        let of_kind =
            log.sightings.iter_mut().filter(|known| (&known.kind, known.xid) == (&sighting.kind, sighting.xid));
        match of_kind.min_by_key(|known| known.is_warning != sighting.is_warning) {
            Some(known) => known.nouns = nouns::fuller(std::mem::take(&mut known.nouns), sighting.nouns),
            None => log.sightings.insert(log.sightings.partition_point(|known| known.line < sighting.line), sighting),
        }
    }
    if unwrapped.pasted.torch_targets.len() > log.pasted.torch_targets.len() || log.pasted.gpu_names.is_empty() {
        (log.pasted.torch_targets, log.pasted.gpu_names) = (unwrapped.pasted.torch_targets, unwrapped.pasted.gpu_names);
    }
}
