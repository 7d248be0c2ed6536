//! An ELF file's dynamic symbols and their versions.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use object::elf::{self, Sym64};
use object::{LittleEndian as Le, pod};

use super::elf::{Elf, Sections, Span};
use super::{c_string, damaged, number};

/// The bits of a symbol's version entry that name the version. The last one hides it.
const VERSION_INDEX: u64 = 0x7fff;
/// Indices 0 and 1 mean that a symbol has no version.
pub(super) const FIRST_VERSION: u64 = 2;
/// Names that are nearer than this are fetched with one read, which stays within one `STRETCH` of the table.
const LARGEST_GAP: u64 = 4096;
const STRETCH: u64 = 64 << 10;
/// A longer name at the end of a read takes a read of its own.
const USUAL_NAME: u64 = 512;
const MOST_VERSIONS: usize = 4096;

/// Which of the imports that have no version are wanted.
#[derive(Clone, Copy, PartialEq)]
pub enum Unversioned {
    All,
    /// Not those with a mangled name of C++.
    OnlyC,
}

/// A symbol version that a file asks of one library.
#[derive(Clone, Debug)]
pub struct NeededVersion {
    pub library: String,
    pub name: String,
    pub is_weak: bool,
    index: u64,
}

/// A symbol that a file cannot do without.
#[derive(Clone, Debug)]
pub struct Import {
    pub name: String,
    pub version: Option<Arc<NeededVersion>>,
    /// Its place in the symbol table.
    pub index: u64,
}

pub struct Symbols<'a> {
    elf: &'a Elf<'a>,
    sections: Sections,
    strings: Option<Span>,
}

impl<'a> Symbols<'a> {
    pub fn of(elf: &'a Elf) -> io::Result<Self> {
        let sections = elf.sections()?;
        let strings = sections.named(".dynstr").next();
        Ok(Self { elf, sections, strings })
    }

    /// A file with no section headers cannot be told from one with no symbols.
    pub fn are_readable(&self) -> bool {
        self.strings.is_some()
    }

    pub(super) fn section(&self, name: &str) -> io::Result<Vec<u8>> {
        self.start_of(name, u64::MAX)
    }

    fn string(&self, offset: Option<u64>) -> Option<String> {
        self.elf.string_at(self.strings?.offset.checked_add(offset?)?).ok()
    }

    /// Gives `take` each item with the bytes from its string on. The items are in the order of their offsets.
    fn with_strings<T>(&self, items: &[(u64, T)], mut take: impl FnMut(&(u64, T), &[u8])) {
        let are_near =
            |(one, _): &(u64, T), (next, _): &(u64, T)| next - one <= LARGEST_GAP && one / STRETCH == next / STRETCH;
        for near in items.chunk_by(are_near) {
            let (first, last) = (near[0].0, near[near.len() - 1].0);
            let start = self.strings.and_then(|table| table.offset.checked_add(first));
            let bytes = start.and_then(|start| self.elf.source.up_to(start, last - first + USUAL_NAME).ok());
            for item in near {
                if let Some(rest) = bytes.as_ref().and_then(|bytes| bytes.get((item.0 - first) as usize..)) {
                    take(item, rest);
                }
            }
        }
    }

    pub fn needed_versions(&self) -> io::Result<Vec<NeededVersion>> {
        let bytes = self.section(".gnu.version_r")?;
        let versions_of = |library: usize| {
            let first = library + number::<4>(&bytes, library + 8).unwrap_or(0) as usize;
            let (bytes, file) = (&bytes, self.string(number::<4>(&bytes, library + 4)));
            chain(bytes, first, 12).filter_map(move |entry| {
                Some(NeededVersion {
                    library: file.clone()?,
                    name: self.string(number::<4>(bytes, entry + 8))?,
                    is_weak: number::<2>(bytes, entry + 4)? & u64::from(elf::VER_FLG_WEAK.0) != 0,
                    index: number::<2>(bytes, entry + 6)? & VERSION_INDEX,
                })
            })
        };
        Ok(chain(&bytes, 0, 12).flat_map(versions_of).take(MOST_VERSIONS).collect())
    }

    pub fn defined_versions(&self) -> io::Result<HashMap<u64, String>> {
        let bytes = self.section(".gnu.version_d")?;
        let version = |entry: usize| {
            let name = number::<4>(&bytes, entry + number::<4>(&bytes, entry + 12)? as usize);
            Some((number::<2>(&bytes, entry + 4)?, self.string(name)?))
        };
        Ok(chain(&bytes, 0, 16).filter_map(version).collect())
    }

    /// The start of a section, which is empty if there is no such section.
    fn start_of(&self, name: &str, length: u64) -> io::Result<Vec<u8>> {
        let read = |span: Span| self.elf.source.bytes(span.offset, span.size.min(length));
        self.sections.named(name).next().map_or(Ok(Vec::new()), read)
    }

    /// How far into the symbol table its undefined symbols reach. In a library they come before those in the GNU hash
    /// table, which are often twenty times as many. GNU ld writes 1 for an empty table, and a program's has some of them.
    fn undefined_count(&self) -> io::Result<u64> {
        let first_hashed = number::<4>(&self.start_of(".gnu.hash", 8)?, 4);
        let is_program = self.sections.named(".interp").next().is_some();
        Ok(first_hashed.filter(|&first| first > 1 && !is_program).unwrap_or(u32::MAX.into()))
    }

    /// Those with a version that is wanted, and some or all of those with none. Most of the cost is in the names, which are
    /// scattered over megabytes.
    pub fn imports(&self, is_wanted: fn(&NeededVersion) -> bool, unversioned: Unversioned) -> io::Result<Vec<Import>> {
        let count = self.undefined_count()?;
        let symbols = self.start_of(".dynsym", count * size_of::<Sym64<Le>>() as u64)?;
        let version_indices = self.start_of(".gnu.version", count * 2)?;
        let (kept, others): (Vec<_>, Vec<_>) = self.needed_versions()?.into_iter().partition(is_wanted);
        let kept = Vec::from_iter(kept.into_iter().map(Arc::new));
        let mut wanted = Vec::new();
        for (nth, symbol) in entries(&symbols)?.iter().enumerate().skip(1) {
            let index = version_index(&version_indices, nth);
            let is_needed = is_undefined(symbol) && symbol.st_bind() != elf::STB_WEAK;
            if is_needed && (index < FIRST_VERSION || others.iter().all(|version| version.index != index)) {
                wanted.push((u64::from(symbol.st_name.get(Le)), nth as u64));
            }
        }
        wanted.sort_unstable();
        let mut imports = Vec::new();
        self.with_strings(&wanted, |&(offset, index), rest| {
            let version = kept.iter().find(|it| it.index == version_index(&version_indices, index as usize));
            if version.is_none() && unversioned == Unversioned::OnlyC && rest.starts_with(b"_Z") {
                return;
            }
            let name = match c_string(rest, 0) {
                Some(name) => str::from_utf8(name).ok().map(str::to_owned),
                None => self.string(Some(offset)),
            };
            imports.extend(name.map(|name| Import { name, version: version.cloned(), index }));
        });
        Ok(imports)
    }

    /// The indices of the symbols that relocations refer to, in the order in which the loader binds them.
    pub fn binding_order(&self) -> io::Result<Vec<u64>> {
        let relocations = [self.section(".rela.dyn")?, self.section(".rela.plt")?].concat();
        Ok(relocations.chunks_exact(24).filter_map(|entry| number::<4>(entry, 12)).filter(|&index| index > 0).collect())
    }
}

pub(super) fn entries(table: &[u8]) -> io::Result<&[Sym64<Le>]> {
    let entries = pod::slice_from_bytes(table, table.len() / size_of::<Sym64<Le>>());
    entries.map(|(entries, _)| entries).map_err(|()| damaged("its symbol table is malformed"))
}

/// Of the `nth` symbol, from the section `.gnu.version`.
pub(super) fn version_index(table: &[u8], nth: usize) -> u64 {
    number::<2>(table, nth * 2).unwrap_or(0) & VERSION_INDEX
}

pub(super) fn is_undefined(symbol: &Sym64<Le>) -> bool {
    symbol.st_shndx.get(Le) == elf::SHN_UNDEF
}

/// The offsets of a list of records, each of which gives the distance to the next at `link`.
fn chain(bytes: &[u8], first: usize, link: usize) -> impl Iterator<Item = usize> {
    let next = move |&entry: &usize| Some(entry + number::<4>(bytes, entry + link).filter(|&step| step > 0)? as usize);
    std::iter::successors(Some(first), next).take_while(|&entry| entry < bytes.len()).take(MOST_VERSIONS)
}
