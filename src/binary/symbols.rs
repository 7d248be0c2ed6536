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
/// Names that are nearer than this are fetched with one read, which stays within one `STRETCH` of the table.
const LARGEST_GAP: u64 = 4096;
const STRETCH: u64 = 64 << 10;
/// A longer name at the end of a read takes a read of its own.
const USUAL_NAME: u64 = 512;
const MOST_VERSIONS: usize = 4096;

type NameFilter = fn(&[u8]) -> bool;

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

    /// The string at each offset, if it passes the filter beside that. The offsets are in order.
    fn strings(&self, offsets: &[(u64, NameFilter)]) -> Vec<Option<String>> {
        let mut strings = Vec::with_capacity(offsets.len());
        let are_near =
            |&(one, _): &(u64, _), &(next, _): &(u64, _)| next - one <= LARGEST_GAP && one / STRETCH == next / STRETCH;
        for near in offsets.chunk_by(are_near) {
            let (first, last) = (near[0].0, near[near.len() - 1].0);
            let start = self.strings.and_then(|table| table.offset.checked_add(first));
            let bytes = start.and_then(|start| self.elf.source.up_to(start, last - first + USUAL_NAME).ok());
            strings.extend(near.iter().map(|&(offset, is_wanted)| match c_string(bytes.as_ref()?, offset - first) {
                Some(name) if !is_wanted(name) => None,
                Some(name) => str::from_utf8(name).ok().map(str::to_owned),
                None => self.string(Some(offset)).filter(|name| is_wanted(name.as_bytes())),
            }));
        }
        strings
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

    /// Those with a version that is wanted, and those with none whose name is. Most of the cost is in the names, which are
    /// scattered over megabytes.
    pub fn imports(
        &self,
        is_wanted: fn(&NeededVersion) -> bool,
        is_wanted_name: NameFilter,
    ) -> io::Result<Vec<Import>> {
        let count = self.undefined_count()?;
        let symbols = self.start_of(".dynsym", count * size_of::<Sym64<Le>>() as u64)?;
        let version_indices = self.start_of(".gnu.version", count * 2)?;
        let versions: Vec<_> =
            self.needed_versions()?.into_iter().map(|version| (is_wanted(&version), Arc::new(version))).collect();
        let mut wanted = Vec::new();
        for (nth, symbol) in entries(&symbols)?.iter().enumerate().skip(1) {
            let index = version_index(&version_indices, nth);
            let version = versions.iter().find(|(_, version)| version.index == index);
            let is_needed = is_undefined(symbol) && symbol.st_bind() != elf::STB_WEAK;
            if is_needed && version.is_none_or(|&(is_wanted, _)| is_wanted) {
                wanted.push((u64::from(symbol.st_name.get(Le)), nth as u64, version.map(|(_, version)| version)));
            }
        }
        wanted.sort_unstable_by_key(|&(name, index, _)| (name, index));
        let any: NameFilter = |_| true;
        let offsets =
            wanted.iter().map(|&(name, _, version)| (name, if version.is_some() { any } else { is_wanted_name }));
        let names = self.strings(&Vec::from_iter(offsets));
        let import = |((_, index, version), name): ((_, _, Option<&Arc<_>>), Option<String>)| {
            Some(Import { name: name?, version: version.cloned(), index })
        };
        Ok(wanted.into_iter().zip(names).filter_map(import).collect())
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
