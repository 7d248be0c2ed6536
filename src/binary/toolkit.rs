//! What a cubin says about itself: its target, and the toolkit that built it.

use memchr::memmem;

use super::elf::Elf;
use super::number;
use super::source::Source;
use crate::cuda::{Arch, Capability, CudaVersion, Suffix};

/// Cubins up to CUDA 12.9, below sm_100, use ELF ABI version 7; the others use 8.
const OLD_ABI: u8 = 7;

pub struct Cubin {
    pub arch: Arch,
    pub toolkit: Option<CudaVersion>,
}

pub fn describe_cubin(source: &dyn Source) -> Option<Cubin> {
    let elf = Elf::parse(source).ok().filter(Elf::is_cubin)?;
    let header = source.bytes(0, 64).ok()?;
    let flags = number::<4>(&header, 48)? as u32;
    let arch = |sm, suffix| Arch { capability: Capability::from_sm(sm), suffix };
    if header[8] <= OLD_ABI {
        let suffix = if flags & 0x800 != 0 { Suffix::Specific } else { Suffix::None };
        let release = number::<4>(&header, 20)? as u32;
        let toolkit = (50..130).contains(&release).then_some(CudaVersion::new(release / 10, release % 10));
        return Some(Cubin { arch: arch(flags & 0xff, suffix), toolkit });
    }
    let sections = elf.sections().ok()?;
    let section = |name| {
        let span = sections.named(name).next();
        span.and_then(|span| source.up_to(span.offset, span.size.min(4096)).ok()).unwrap_or_default()
    };
    // Holds "Cuda compilation tools, release 13.2, V13.2.51" and ptxas's arguments.
    let note = section(".note.nv.tkinfo");
    let toolkit = word_after(&note, b"release ").and_then(|release| release.parse().ok());
    let sm = flags >> 8 & 0xff;
    let named = word_after(&note, b"-arch sm_").and_then(|target| target.parse::<Arch>().ok());
    let is_specific = memmem::find(&section(".nv.compat"), &[2, 9, 1, 0]).is_some()
        || (toolkit.is_some_and(|it: CudaVersion| it.major == 12) && flags & 8 != 0);
    let suffix = match named {
        Some(named) => named.suffix,
        None if is_specific => Suffix::Specific,
        None => Suffix::None,
    };
    Some(Cubin { arch: arch(sm, suffix), toolkit })
}

fn word_after<'a>(text: &'a [u8], lead: &[u8]) -> Option<&'a str> {
    let rest = &text[memmem::find(text, lead)? + lead.len()..];
    let length = rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'.').count();
    str::from_utf8(&rest[..length]).ok()
}
