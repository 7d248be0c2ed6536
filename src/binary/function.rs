//! Which function of an ELF file an address lies in, and where a variable of it lies.

use std::path::Path;

use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSegment, ObjectSymbol, ReadCache};

use super::source::open_regular;

const LONGEST_NAME: usize = 200;

type File<'a> = ElfFile64<'a, Endianness, &'a ReadCache<std::fs::File>>;

fn with_file<T>(path: &Path, work: impl FnOnce(&File) -> Option<T>) -> Option<T> {
    let cache = ReadCache::new(open_regular(path).ok()?);
    work(&File::parse(&cache).ok()?)
}

/// The function that holds this offset in the file. A stripped file names only those that it exports.
pub fn at_offset(path: &Path, offset: u64) -> Option<String> {
    with_file(path, |file| {
        let address = file.segments().find_map(|segment| {
            let (start, size) = segment.file_range();
            segment.address().checked_add(offset.checked_sub(start).filter(|&distance| distance < size)?)
        })?;
        let mut symbols = file.symbols().chain(file.dynamic_symbols());
        let symbol = symbols.find(|it| {
            it.is_definition() && address.checked_sub(it.address()).is_some_and(|distance| distance < it.size())
        })?;
        let name = symbol.name().ok()?;
        Some(demangled(name).as_deref().unwrap_or(name).chars().take(LONGEST_NAME).collect())
    })
}

/// A C++ function's name, without its signature.
fn demangled(name: &str) -> Option<String> {
    if !name.starts_with("_Z") {
        return None;
    }
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    cpp_demangle::Symbol::new(name).ok()?.demangle_with_options(&options).ok()
}

/// How far from the start of the file's first mapping an exported variable lies.
pub fn variable_offset(path: &Path, names: &[&str]) -> Option<u64> {
    with_file(path, |file| {
        let first = file.segments().next()?;
        let symbol = file
            .dynamic_symbols()
            .find(|it| it.is_definition() && it.size() == 8 && it.name().is_ok_and(|name| names.contains(&name)))?;
        symbol.address().checked_sub(first.address().checked_sub(first.file_range().0)?)
    })
}
