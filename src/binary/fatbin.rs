//! The headers of NVIDIA's fatbin container. They are never compressed, so walking them
//! gives every architecture without touching the code itself.

use std::io::{self, Read};

use super::elf::Span;
use super::source::Source;
use super::{damaged, number};
use crate::cuda::{Arch, Capability, Code, PtxVersion, Suffix};

pub const MAGIC: [u8; 4] = 0xBA55_ED50_u32.to_le_bytes();
const HEADER_SIZE: u64 = 16;
/// Up to the end of the flags. Real entry headers are 64 bytes or more.
const SHORTEST_ENTRY: u64 = 48;
/// Hundreds of times what the largest libraries hold.
const MOST_ENTRIES: u64 = 2_000_000;

const KIND_PTX: u64 = 1;
const KIND_CUBIN: u64 = 2;
const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
const FLAG_SPECIFIC: u64 = 0x10_0000;
const FLAG_FAMILY: u64 = 0x20_0000;

#[derive(Clone, Copy)]
pub struct Entry {
    /// `None` for what cannot load by itself, such as LTO-IR.
    pub code: Option<Code>,
    pub unpacked_size: u64,
    payload: Span,
    flags: u64,
}

impl Entry {
    /// The payload, decompressed. The caller bounds `unpacked_size`.
    pub fn unpack(&self, source: &dyn Source) -> Option<Vec<u8>> {
        if self.payload.size > self.unpacked_size.saturating_mul(2).saturating_add(64) {
            return None;
        }
        let packed = source.bytes(self.payload.offset, self.payload.size).ok()?;
        let mut unpacked = vec![0; usize::try_from(self.unpacked_size).ok()?];
        if self.flags & FLAG_LZ4 != 0 {
            lz4_flex::block::decompress_into(&packed, &mut unpacked).ok()?;
        } else if self.flags & FLAG_ZSTD != 0 {
            let decoder = ruzstd::decoding::StreamingDecoder::new_with_max_window_size(&packed[..], 8 << 20);
            decoder.ok()?.read_exact(&mut unpacked).ok()?;
        } else {
            return Some(packed);
        }
        Some(unpacked)
    }
}

/// Calls `visit` with the entries of each fatbin in `span`.
pub fn walk(source: &dyn Source, span: Span, mut visit: impl FnMut(&[Entry])) -> io::Result<()> {
    source.require(span.offset, span.size)?;
    let (mut position, end) = (span.offset, span.offset + span.size);
    let mut entries = Vec::new();
    let mut steps = 0..MOST_ENTRIES;
    let mut step = || steps.next().ok_or_else(|| damaged("it holds more than 2,000,000 fatbin entries"));
    while end - position >= HEADER_SIZE {
        step()?;
        let mut header = [0; HEADER_SIZE as usize];
        source.fill(position, &mut header)?;
        if header[..8] == [0; 8] {
            // Padding, where a linker aligned the next fatbin.
            position += 8;
            continue;
        }
        let header_size = number::<2>(&header, 6).unwrap_or(0);
        if !header.starts_with(&MAGIC) || header_size < HEADER_SIZE {
            return Err(damaged(format!("its GPU code is damaged: no fatbin header at byte {position}")));
        }
        let size = number::<8>(&header, 8).unwrap_or(0).saturating_add(header_size);
        source.require(position, size)?;
        if size > end - position {
            return Err(damaged(format!(
                "its GPU code is damaged: the fatbin at byte {position} overruns its section"
            )));
        }
        let (mut next, fatbin_end) = (position + header_size, position + size);
        entries.clear();
        while next < fatbin_end {
            step()?;
            let entry;
            (entry, next) = read_entry(source, next, fatbin_end)?;
            entries.push(entry);
        }
        visit(&entries);
        position = (span.offset + (fatbin_end - span.offset).next_multiple_of(8)).min(end);
    }
    Ok(())
}

/// The entry at `position`, and where the next one starts.
fn read_entry(source: &dyn Source, position: u64, end: u64) -> io::Result<(Entry, u64)> {
    let mut buffer = [0; 64];
    let header = &mut buffer[..(end - position).min(64) as usize];
    source.fill(position, header)?;
    let parse = || {
        let header_size = number::<4>(header, 4).filter(|&size| size >= SHORTEST_ENTRY)?;
        let padded_size = number::<8>(header, 8)?;
        let next = (position + header_size).checked_add(padded_size).filter(|&next| next <= end)?;
        let flags = number::<8>(header, 40)?;
        let suffix = if flags & FLAG_SPECIFIC != 0 {
            Suffix::Specific
        } else if flags & FLAG_FAMILY != 0 {
            Suffix::Family
        } else {
            Suffix::None
        };
        let arch = Arch { capability: Capability::from_sm(number::<4>(header, 28)? as u32), suffix };
        let version = PtxVersion::new(number::<2>(header, 26)? as u32, number::<2>(header, 24)? as u32);
        let code = match number::<2>(header, 0)? {
            KIND_PTX => Some(Code::Ptx(arch, Some(version))),
            KIND_CUBIN => Some(Code::Sass(arch)),
            _ => None,
        };
        let set = |size: Option<u64>| size.filter(|&size| size > 0 && header_size >= 64);
        let size = set(number::<4>(header, 16)).unwrap_or(padded_size).min(padded_size);
        let unpacked_size = set(number::<8>(header, 56)).unwrap_or(padded_size);
        Some((Entry { code, unpacked_size, payload: Span { offset: position + header_size, size }, flags }, next))
    };
    parse().ok_or_else(|| damaged(format!("its GPU code is damaged: bad fatbin entry at byte {position}")))
}
