//! Lists, counts and amounts as a sentence has them.

use std::fmt::Display;

/// `0-3,5`, keeping the order given.
pub fn ranges(numbers: impl IntoIterator<Item = u32>) -> String {
    let mut runs: Vec<(u32, u32)> = Vec::new();
    for number in numbers {
        match runs.last_mut() {
            Some((_, last)) if last.checked_add(1) == Some(number) => *last = number,
            _ => runs.push((number, number)),
        }
    }
    let run = |&(first, last): &(u32, u32)| if first == last { first.to_string() } else { format!("{first}-{last}") };
    runs.iter().map(run).collect::<Vec<_>>().join(",")
}

/// `a`, `a and b`, `a, b and c`.
pub fn list(items: impl IntoIterator<Item: Display>) -> String {
    let mut items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    match items.pop() {
        Some(last) if !items.is_empty() => format!("{} and {last}", items.join(", ")),
        only => only.unwrap_or_default(),
    }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `3 more`, to end a list of `total` things that stops after `shown`.
pub fn more(total: usize, shown: usize) -> Option<String> {
    (total > shown).then(|| format!("{} more", total - shown))
}

/// Those of `parts` that are there, with commas between. `None` if that leaves no text.
pub fn with_commas(parts: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    let text = parts.into_iter().flatten().collect::<Vec<_>>().join(", ");
    (!text.is_empty()).then_some(text)
}

/// The form that goes with one thing, or with several.
pub fn agree<T>(things: &[T], one: &'static str, several: &'static str) -> &'static str {
    if things.len() == 1 { one } else { several }
}

pub fn gibibytes(bytes: u64) -> String {
    let amount = bytes as f64 / f64::from(1 << 30);
    let text = if amount < 9.95 { format!("{amount:.1}") } else { format!("{amount:.0}") };
    text.trim_end_matches(".0").to_owned()
}

pub fn size(bytes: u64) -> String {
    if bytes < 1 << 30 { format!("{} MiB", bytes >> 20) } else { format!("{} GiB", gibibytes(bytes)) }
}

/// The same, but in KiB under 1 MiB, where `size` would say 0.
pub fn fine_size(bytes: u64) -> String {
    if bytes < 1 << 20 { format!("{} KiB", bytes >> 10) } else { size(bytes) }
}

pub fn signal(number: i32) -> String {
    signal_hook::low_level::signal_name(number).map_or_else(|| format!("signal {number}"), str::to_owned)
}

pub fn duration(seconds: u64) -> String {
    let (unit, length) = [("year", 365 * 86_400), ("day", 86_400), ("hour", 3600), ("minute", 60)]
        .into_iter()
        .find(|(_, length)| seconds >= 2 * length)
        .unwrap_or(("second", 1));
    count(usize::try_from(seconds / length).unwrap_or(usize::MAX), unit)
}

/// A sentence, to follow other words. A name such as `CUDA` or `Secure Boot` keeps its capital.
pub fn as_clause(sentence: &str) -> String {
    let sentence = sentence.trim_end_matches('.');
    match sentence.split_once(' ') {
        Some((first, rest)) if is_common_opener(first) => format!("{} {rest}", first.to_lowercase()),
        _ => sentence.to_owned(),
    }
}

/// A clause, to begin a sentence. A name such as `torch` or `nvidia-smi` stays as it is.
pub fn capitalised(clause: &str) -> String {
    match clause.split_once(' ') {
        Some((first, rest)) if is_common_opener(first) => {
            format!("{}{} {rest}", first[..1].to_uppercase(), &first[1..])
        }
        _ => clause.to_owned(),
    }
}

fn is_common_opener(word: &str) -> bool {
    const OPENERS: &[&str] = &[
        "a",
        "after",
        "all",
        "an",
        "another",
        "either",
        "less",
        "native",
        "shared",
        "copies",
        "direct",
        "driver",
        "heat",
        "host",
        "it",
        "logging",
        "no",
        "none",
        "nothing",
        "one",
        "only",
        "other",
        "parts",
        "programs",
        "some",
        "the",
        "there",
        "this",
        "time",
        "two",
        "with",
        "neither",
        "containers",
        "rootless",
        "rank",
    ];
    OPENERS.iter().any(|opener| opener.eq_ignore_ascii_case(word))
}

/// `2 × A100, 1 × T4`, or `None` for no name.
pub fn tally(names: impl IntoIterator<Item = String>) -> Option<String> {
    let mut counts = std::collections::BTreeMap::<String, usize>::new();
    names.into_iter().for_each(|name| *counts.entry(name).or_default() += 1);
    let parts: Vec<String> = counts.iter().map(|(name, count)| format!("{count} × {name}")).collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}
