//! Searching the constant text in an ELF file.

use memchr::memmem;

use super::elf::Elf;
use super::source::Source;

const PIECE: u64 = 64 << 10;
/// Pieces overlap by this much, so it is the longest text that is always found whole.
const OVERLAP: u64 = 128;
/// Beyond this, `.rodata` is data tables.
const MOST_SEARCHED: u64 = 32 << 20;

/// Calls `read` with each string from `start` on, and returns its first answer.
pub fn find<T>(source: &dyn Source, start: &str, mut read: impl FnMut(&str) -> Option<T>) -> Option<T> {
    let span = Elf::parse(source).ok()?.sections().ok()?.named(".rodata").next()?;
    let finder = memmem::Finder::new(start);
    (0..span.size.min(MOST_SEARCHED)).step_by(PIECE as usize).find_map(|within| {
        let piece = source.up_to(span.offset.checked_add(within)?, (PIECE + OVERLAP).min(span.size - within)).ok()?;
        finder.find_iter(&piece).take_while(|&at| (at as u64) < PIECE).find_map(|at| {
            let text = piece[at..piece.len().min(at + OVERLAP as usize)].split(|&byte| byte == 0).next()?;
            read(&String::from_utf8_lossy(text))
        })
    })
}

pub fn contains(source: &dyn Source, text: &str) -> bool {
    find(source, text, |_| Some(())).is_some()
}

/// The `12.9.86` that follows `lead`.
pub fn version_after(source: &dyn Source, lead: &str) -> Option<String> {
    find(source, lead, |text| {
        let version = text.strip_prefix(lead)?.split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
        (version.matches('.').count() == 2).then(|| version.to_owned())
    })
}
