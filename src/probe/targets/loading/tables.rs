//! The symbol tables of the files that a process loads, each read once.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::rc::Rc;
use std::sync::{Mutex, PoisonError};

use crate::binary::elf::Elf;
use crate::binary::exports::{Definitions, Exports};
use crate::binary::loader::Object;
use crate::binary::source::DiskFile;
use crate::binary::symbols::{Import, NeededVersion, Symbols, Unversioned};
use crate::cuda::libraries;
use crate::probe::targets::Reader;
use crate::threads::in_parallel;

/// The threads that read ahead.
const READERS: usize = 3;

/// `None` for a file whose tables cannot be read, of which nothing is then claimed.
type Cache<T> = RefCell<HashMap<OsString, Option<Rc<T>>>>;

pub struct Versions {
    pub needed: Vec<NeededVersion>,
    pub defined: HashMap<u64, String>,
}

pub struct Tables<'a> {
    reader: &'a Reader<'a>,
    versions: Cache<Versions>,
    likely_imports: Cache<Vec<Import>>,
    unversioned_imports: Cache<Vec<Import>>,
    exports: Cache<Exports>,
    definitions: Cache<Definitions>,
    binding_orders: Cache<Vec<u64>>,
}

fn read_table<T>(path: &Path, table: impl Fn(&Symbols) -> io::Result<T>) -> Option<T> {
    let file = DiskFile::open(path).ok()?;
    let elf = Elf::parse(&file).ok()?;
    table(&Symbols::of(&elf).ok().filter(Symbols::are_readable)?).ok()
}

fn versions_in(file: &Symbols) -> io::Result<Versions> {
    Ok(Versions { needed: file.needed_versions()?, defined: file.defined_versions()? })
}

/// Nearly all of a framework's imports are C++, and none of those is named for one of NVIDIA's libraries.
fn likely_imports_in(file: &Symbols) -> io::Result<Vec<Import>> {
    file.imports(|version| libraries::is_nvidias(&version.library), Unversioned::OnlyC)
}

fn keep<T>(cache: &Cache<T>, path: &Path, table: Option<T>) {
    cache.borrow_mut().extend(table.map(|table| (path.into(), Some(Rc::new(table)))));
}

impl<'a> Tables<'a> {
    pub fn new(reader: &'a Reader) -> Self {
        Self {
            reader,
            versions: Cache::default(),
            likely_imports: Cache::default(),
            unversioned_imports: Cache::default(),
            exports: Cache::default(),
            definitions: Cache::default(),
            binding_orders: Cache::default(),
        }
    }

    fn read<T>(&self, cache: &Cache<T>, path: &Path, table: fn(&Symbols) -> io::Result<T>) -> Option<Rc<T>> {
        if let Some(known) = cache.borrow().get(path.as_os_str()) {
            return known.clone();
        }
        self.reader.touching(path);
        let table = read_table(path, table).map(Rc::new);
        cache.borrow_mut().insert(path.into(), table.clone());
        table
    }

    pub fn versions(&self, path: &Path) -> Option<Rc<Versions>> {
        self.read(&self.versions, path, versions_in)
    }

    /// Those that may be NVIDIA's, by their version or name.
    pub fn likely_imports(&self, path: &Path) -> Option<Rc<Vec<Import>>> {
        self.read(&self.likely_imports, path, likely_imports_in)
    }

    pub fn unversioned_imports(&self, path: &Path) -> Option<Rc<Vec<Import>>> {
        self.read(&self.unversioned_imports, path, |file| file.imports(|_| false, Unversioned::All))
    }

    pub fn exports(&self, path: &Path) -> Option<Rc<Exports>> {
        self.read(&self.exports, path, Exports::read)
    }

    pub fn definitions(&self, path: &Path) -> Option<Rc<Definitions>> {
        self.read(&self.definitions, path, Definitions::read)
    }

    pub fn binding_order(&self, path: &Path) -> Option<Rc<Vec<u64>>> {
        self.read(&self.binding_orders, path, |file| file.binding_order())
    }

    /// Reads what linking will ask of NVIDIA's libraries and of their users, several files at once and each with one
    /// opening. On a network file system every read waits for a round trip.
    pub fn read_ahead(&self, objects: &[Object]) {
        let mut pending = Vec::new();
        for object in objects.iter().filter(|it| !self.versions.borrow().contains_key(it.found.path.as_os_str())) {
            let is_nvidias = |name: &str| libraries::is_nvidias(name) && !libraries::is_driver(name);
            let is_user = object.dynamic.needed.iter().any(|name| is_nvidias(name));
            let is_needed = objects.iter().flat_map(|it| &it.dynamic.needed).any(|name| name == object.name());
            let is_provider = is_needed && is_nvidias(object.name());
            if is_user || is_provider {
                pending.push((object.found.path.as_path(), is_user, is_provider));
            }
        }
        if pending.len() < READERS {
            return;
        }
        let (channel, queue) = (self.reader.files.channel, Mutex::new((pending.into_iter(), Vec::new())));
        // The file that has been open longest is the one announced, so that if one hangs, it is named in the end.
        let next = |finished: Option<&Path>| {
            let (pending, open) = &mut *queue.lock().unwrap_or_else(PoisonError::into_inner);
            let (longest, next) = (open.first().copied(), pending.next());
            open.retain(|path| Some(*path) != finished);
            open.extend(next.map(|(path, ..)| path));
            if let Some(path) = open.first().filter(|path| Some(**path) != longest) {
                channel.reading(path);
            }
            next
        };
        let work = |_| {
            let (mut read, mut finished) = (Vec::new(), None);
            while let Some((path, is_user, is_provider)) = next(finished) {
                read.extend(read_table(path, |file| {
                    let imports = if is_user { likely_imports_in(file).ok() } else { None };
                    let exports = if is_provider { Exports::read(file).ok() } else { None };
                    Ok((path, versions_in(file).ok(), imports, exports))
                }));
                finished = Some(path);
            }
            read
        };
        for (path, versions, imports, exports) in in_parallel(0..READERS, work).into_iter().flatten() {
            keep(&self.versions, path, versions);
            keep(&self.likely_imports, path, imports);
            keep(&self.exports, path, exports);
        }
    }
}
