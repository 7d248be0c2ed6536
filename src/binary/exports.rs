//! Looking a name up among those that an ELF file defines, through its hash table as the loader does.

use std::collections::HashMap;
use std::io;

use object::LittleEndian as Le;
use object::elf::gnu_hash;

use super::symbols::{FIRST_VERSION, Import, Symbols, entries, is_undefined, version_index};
use super::{c_string, number};

/// Which symbols have a name with a given hash. It is a few percent of the size of `Exports`.
pub enum Definitions {
    Gnu(Vec<u8>),
    /// For a file with only the old kind of hash table.
    Computed(HashMap<u32, Vec<usize>>),
}

impl Definitions {
    pub fn read(file: &Symbols) -> io::Result<Self> {
        let table = file.section(".gnu.hash")?;
        if !table.is_empty() {
            return Ok(Self::Gnu(table));
        }
        let (symbols, strings) = (file.section(".dynsym")?, file.section(".dynstr")?);
        let mut places: HashMap<u32, Vec<usize>> = HashMap::new();
        for (nth, symbol) in entries(&symbols)?.iter().enumerate().filter(|(_, symbol)| !is_undefined(symbol)) {
            if let Some(name) = c_string(&strings, symbol.st_name.get(Le).into()) {
                places.entry(gnu_hash(name)).or_default().push(nth);
            }
        }
        Ok(Self::Computed(places))
    }

    /// A name is taken to be there if its 32-bit hash is, which errs only towards silence.
    pub fn contains(&self, name: &str) -> bool {
        self.any_place(gnu_hash(name.as_bytes()), |_| true)
    }

    fn any_place(&self, hash: u32, is_it: impl Fn(usize) -> bool) -> bool {
        match self {
            Self::Gnu(table) => search(table, hash.into(), is_it).unwrap_or(false),
            Self::Computed(places) => places.get(&hash).is_some_and(|places| places.iter().any(|&nth| is_it(nth))),
        }
    }
}

/// The layout is in glibc's elf/dl-setup_hash.c: a header, a Bloom filter, buckets, then chains of hashes.
fn search(table: &[u8], hash: u64, is_it: impl Fn(usize) -> bool) -> Option<bool> {
    let word = |index: u64| number::<4>(table, usize::try_from(index * 4).ok()?);
    let (bucket_count, first_symbol, buckets) = (word(0)?, word(1)?, 4 + word(2)? * 2);
    let mut symbol = word(buckets + hash.checked_rem(bucket_count)?)?;
    loop {
        // The lowest bit marks the end of a chain.
        match word(buckets + bucket_count + symbol.checked_sub(first_symbol)?)? {
            stored if stored | 1 == hash | 1 && is_it(usize::try_from(symbol).ok()?) => return Some(true),
            stored if stored & 1 == 1 => return Some(false),
            _ => symbol += 1,
        }
    }
}

/// The names that a file defines, with their versions.
pub struct Exports {
    definitions: Definitions,
    symbols: Vec<u8>,
    strings: Vec<u8>,
    version_indices: Vec<u8>,
    versions: HashMap<u64, String>,
}

impl Exports {
    pub fn read(file: &Symbols) -> io::Result<Self> {
        Ok(Self {
            definitions: Definitions::read(file)?,
            symbols: file.section(".dynsym")?,
            strings: file.section(".dynstr")?,
            version_indices: file.section(".gnu.version")?,
            versions: file.defined_versions()?,
        })
    }

    /// A symbol with no version satisfies any.
    pub fn has(&self, import: &Import) -> bool {
        let symbols = entries(&self.symbols).unwrap_or_default();
        self.definitions.any_place(gnu_hash(import.name.as_bytes()), |nth| {
            let symbol = symbols.get(nth).filter(|symbol| !is_undefined(symbol));
            let name = symbol.and_then(|symbol| c_string(&self.strings, symbol.st_name.get(Le).into()));
            let index = version_index(&self.version_indices, nth);
            let defined = if index >= FIRST_VERSION { self.versions.get(&index) } else { None };
            name == Some(import.name.as_bytes())
                && import.version.as_ref().zip(defined).is_none_or(|(wanted, defined)| wanted.name == *defined)
        })
    }
}
