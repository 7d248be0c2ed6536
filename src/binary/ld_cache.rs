//! `/etc/ld.so.cache`, the list that the loader consults in place of `ld.so.conf`.

use super::{c_string, number};

const NEW_MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
/// Before glibc 2.32, a table in this older format comes first.
const OLD_MAGIC: &[u8] = b"ld.so-1.7.0";
const EXTENSION_MAGIC: u64 = 0xEAA4_2174;
const HWCAPS_TAG: u64 = 1;
const HWCAPS_BIT: u64 = 1 << 62;

/// An entry's flags for this processor's 64-bit libraries.
const HOST_FLAGS: u64 = if cfg!(target_arch = "aarch64") {
    0x0a03
} else if cfg!(target_arch = "powerpc64") {
    0x0503
} else {
    0x0303
};

#[derive(Default)]
pub struct LdCache {
    bytes: Vec<u8>,
}

impl LdCache {
    /// A damaged cache holds nothing, which is how the loader treats it too.
    pub fn new(mut bytes: Vec<u8>) -> Self {
        if bytes.starts_with(OLD_MAGIC) {
            let old_table = number::<4>(&bytes, 12).unwrap_or(0) * 12 + 16;
            bytes.drain(..(old_table.next_multiple_of(8) as usize).min(bytes.len()));
        }
        let fits = number::<4>(&bytes, 20).is_some_and(|count| 48 + count * 24 <= bytes.len() as u64);
        if bytes.starts_with(NEW_MAGIC) && fits { Self { bytes } } else { Self::default() }
    }

    /// Every path listed for `soname`, best first. `hwcaps` names the `glibc-hwcaps`
    /// folders that this processor can use, best first.
    pub fn lookup(&self, soname: &str, hwcaps: &[&str]) -> Vec<String> {
        let entry = |index: u64| {
            let start = 48 + index as usize * 24;
            let name = self.bytes.get(number::<4>(&self.bytes, start + 4)? as usize..)?;
            if !name.strip_prefix(soname.as_bytes())?.starts_with(&[0])
                || number::<4>(&self.bytes, start)? != HOST_FLAGS
            {
                return None;
            }
            let needs = number::<8>(&self.bytes, start + 16)?;
            let rank = if needs & HWCAPS_BIT == 0 {
                hwcaps.len()
            } else {
                let folder = self.hwcaps_folder(needs & 0xffff_ffff)?;
                hwcaps.iter().position(|usable| usable.as_bytes() == folder)?
            };
            let path = c_string(&self.bytes, number::<4>(&self.bytes, start + 8)?)?;
            Some((rank, String::from_utf8_lossy(path).into_owned()))
        };
        let mut found: Vec<_> = (0..number::<4>(&self.bytes, 20).unwrap_or(0)).filter_map(entry).collect();
        found.sort_by_key(|(rank, _)| *rank);
        found.into_iter().map(|(_, path)| path).collect()
    }

    fn hwcaps_folder(&self, index: u64) -> Option<&[u8]> {
        let word = |offset: u64| number::<4>(&self.bytes, usize::try_from(offset).ok()?);
        let directory = word(32).filter(|&start| word(start) == Some(EXTENSION_MAGIC))?;
        let mut sections = (0..word(directory + 4)?.min(16)).map(|nth| directory + 8 + nth * 16);
        let section = sections.find(|&section| word(section) == Some(HWCAPS_TAG))?;
        c_string(&self.bytes, word(word(section + 8)? + index * 4)?)
    }
}
