//! The grammar of `CUDA_VISIBLE_DEVICES`.
//!
//! The driver decides what a mask selects. This model only explains the outcome:
//! which entry is at fault, and what its author probably meant.

use std::ops::Range;

use super::Uuid;

pub const VARIABLE: &str = "CUDA_VISIBLE_DEVICES";
pub const ORDER_VARIABLE: &str = "CUDA_DEVICE_ORDER";
pub const PCI_ORDER: &str = "PCI_BUS_ID";

pub fn is_valid_order(order: &str) -> bool {
    matches!(order, PCI_ORDER | "FASTEST_FIRST")
}

/// A GPU or MIG instance that a mask could name.
#[derive(Clone, Debug, Default)]
pub struct Candidate {
    /// Its position in CUDA's order with no mask, if it has one.
    pub index: Option<u32>,
    /// `GPU-<uuid>` or `MIG-<uuid>`.
    pub name: Option<String>,
    /// For a MIG instance, the older way to name it: `MIG-GPU-<uuid>/<gi>/<ci>`.
    pub instance_of: Option<(Uuid, u32, u32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Problem {
    /// The list ends at this entry, and so for the following five.
    Negative,
    OutOfRange,
    NotAnId,
    UnknownUuid,
    AmbiguousUuid,
    MixedKinds,
    /// CUDA rejects the whole list.
    Repeated,
    /// Only the entry's leading number counts, and the list goes on.
    TrailingText,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flaw {
    pub problem: Problem,
    /// The entry's bytes within the mask.
    pub span: Range<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// Positions in the candidate list, in the order `cuda:0`, `cuda:1` and so on.
    pub selected: Vec<usize>,
    pub flaws: Vec<Flaw>,
}

/// Whether the mask is one of the accepted ways to ask for no GPU.
pub fn asks_for_none(mask: &str) -> bool {
    matches!(mask.split(',').next().map(str::trim), Some("-1" | "NoDevFiles")) || mask.trim().is_empty()
}

fn is_uuid_entry(entry: &str) -> bool {
    entry.starts_with("GPU-") || entry.starts_with("MIG-")
}

/// An entry's number as C's `strtol` reads it, and the text left after it.
fn leading_number(entry: &str) -> Option<(i64, &str)> {
    let entry = entry.trim_start();
    let unsigned = entry.strip_prefix(['+', '-']).unwrap_or(entry);
    let rest = unsigned.trim_start_matches(|c: char| c.is_ascii_digit());
    let digits = unsigned.strip_suffix(rest).filter(|digits| !digits.is_empty())?;
    let magnitude = digits.parse().unwrap_or(i64::MAX);
    Some((if entry.starts_with('-') { -magnitude } else { magnitude }, rest))
}

/// The numbers of a numeric mask, up to the first entry that ends the list.
pub fn indices(mask: &str) -> Vec<u32> {
    mask.split(',').map_while(|entry| u32::try_from(leading_number(entry)?.0).ok()).collect()
}

fn by_index(index: i64, candidates: &[Candidate]) -> Result<usize, Problem> {
    let found = candidates.iter().position(|c| c.index.map(i64::from) == Some(index));
    found.ok_or(if index < 0 { Problem::Negative } else { Problem::OutOfRange })
}

fn by_uuid(entry: &str, candidates: &[Candidate]) -> Result<usize, Problem> {
    let instance = entry.strip_prefix("MIG-GPU-").and_then(|path| {
        let [parent, gi, ci] = *path.split('/').collect::<Vec<_>>() else { return None };
        Some((parent, gi.parse::<u32>().ok()?, ci.parse::<u32>().ok()?))
    });
    let starts_with =
        |whole: &str, prefix: &str| whole.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
    let is_named = |candidate: &Candidate| match (instance, candidate.instance_of) {
        (Some((prefix, gi, ci)), Some((parent, its_gi, its_ci))) => {
            (gi, ci) == (its_gi, its_ci) && starts_with(&parent.to_string(), prefix)
        }
        _ => candidate.name.as_ref().is_some_and(|name| starts_with(name, entry)),
    };
    let mut matches = candidates.iter().enumerate().filter(|(_, candidate)| is_named(candidate));
    match (matches.next(), matches.next()) {
        (Some((position, _)), None) => Ok(position),
        (Some(_), Some(_)) => Err(Problem::AmbiguousUuid),
        (None, _) => Err(Problem::UnknownUuid),
    }
}

pub fn read(mask: &str, candidates: &[Candidate]) -> Reading {
    let mut reading = Reading::default();
    let of_uuids = is_uuid_entry(mask);
    let mut start = 0;
    for entry in mask.split(',') {
        let span = start..start + entry.len();
        start = span.end + 1;
        let is_last = span.end == mask.len();
        let number = leading_number(entry);
        let named = match number {
            // A final comma or -1 loses nothing.
            _ if is_last && matches!(entry.trim(), "" | "-1") => break,
            Some(_) if of_uuids => Err(Problem::MixedKinds),
            Some((index, _)) => by_index(index, candidates),
            None if !is_uuid_entry(entry) => Err(Problem::NotAnId),
            None if of_uuids => by_uuid(entry, candidates),
            None => Err(Problem::MixedKinds),
        };
        match named {
            Err(problem) => {
                reading.flaws.push(Flaw { problem, span });
                break;
            }
            Ok(position) if reading.selected.contains(&position) => {
                return Reading { selected: vec![], flaws: vec![Flaw { problem: Problem::Repeated, span }] };
            }
            Ok(position) => reading.selected.push(position),
        }
        if number.is_some_and(|(_, rest)| !rest.trim().is_empty()) {
            reading.flaws.push(Flaw { problem: Problem::TrailingText, span });
        }
    }
    reading
}

/// What a flawed mask was probably meant to be. `None` means no mask at all: it tried
/// to name every GPU, or names none that can be recognised.
pub fn repair(mask: &str, candidates: &[Candidate]) -> Option<String> {
    let count = candidates.iter().filter(|candidate| candidate.index.is_some()).count();
    let is_separator = |c: char| !c.is_ascii_alphanumeric() && !matches!(c, '-' | '/');
    let mut numbers: Vec<i64> = Vec::new();
    let mut meant: Vec<Result<usize, Problem>> = Vec::new();
    for word in mask.split(is_separator).filter(|word| !word.is_empty()) {
        if is_uuid_entry(word) {
            meant.push(by_uuid(word, candidates));
        } else if word.parse::<Uuid>().is_ok() {
            meant.push(by_uuid(&format!("GPU-{word}"), candidates));
        } else if let Some((first, rest)) = leading_number(word).filter(|(first, _)| *first >= 0) {
            let last = rest.strip_prefix('-').and_then(|end| end.parse().ok()).unwrap_or(first);
            for index in (first..=last.max(first)).take(count + 1) {
                numbers.push(index);
                meant.push(by_index(index, candidates));
            }
        }
    }
    numbers.sort_unstable();
    numbers.dedup();
    if numbers.len() >= count && count > 0 {
        return None;
    }
    // A lone number one past the end was counted from 1.
    if let [only] = numbers[..]
        && usize::try_from(only) == Ok(count)
    {
        meant.push(by_index(only - 1, candidates));
    }
    let mut chosen: Vec<&Candidate> = Vec::new();
    for candidate in meant.into_iter().flatten().map(|position| &candidates[position]) {
        if !chosen.iter().any(|earlier| std::ptr::eq(*earlier, candidate)) {
            chosen.push(candidate);
        }
    }
    let by_number: Option<Vec<String>> = chosen.iter().map(|c| Some(c.index?.to_string())).collect();
    let by_name: Option<Vec<String>> = chosen.iter().map(|c| c.name.clone()).collect();
    let entries = if numbers.is_empty() { by_name.or(by_number) } else { by_number.or(by_name) };
    entries.filter(|entries| !entries.is_empty()).map(|entries| entries.join(","))
}

#[cfg(test)]
mod tests;
