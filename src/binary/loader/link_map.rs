//! The libraries of one imagined process, loaded in the order and by the rules of `ld.so`.

use std::collections::HashSet;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::{Candidate, Rule, System};
use crate::binary::elf::{self, Dynamic, Elf};
use crate::binary::source::{DiskFile, FileId, Source};
use crate::text::os;

/// The largest real programs load a few hundred.
const MOST_OBJECTS: usize = 4096;
const PROGRAM: usize = 0;

#[derive(Clone, Debug)]
pub struct Object {
    pub found: Candidate,
    pub id: FileId,
    pub dynamic: Rc<Dynamic>,
    /// The names that it has been asked for by.
    names: Vec<String>,
    origin: PathBuf,
    /// The object whose RPATH it inherits.
    parent: Option<usize>,
    /// The object whose search found it.
    pub requester: usize,
}

impl Object {
    /// The name that it was asked for by, else its soname, else its file's.
    pub fn name(&self) -> &str {
        let asked_for = self.names.first().filter(|name| !name.contains('/'));
        let own = asked_for.or(self.dynamic.soname.as_ref()).map(String::as_str);
        own.or_else(|| self.found.path.file_name()?.to_str()).unwrap_or_default()
    }

    /// Whether `path` leads to its file.
    pub fn is_at(&self, path: &Path) -> bool {
        path == self.found.path || path.metadata().is_ok_and(|file| (file.dev(), file.ino()) == self.id)
    }

    /// False for the stand-in of a program that cannot be read.
    pub fn is_file(&self) -> bool {
        self.id != (0, 0)
    }
}

/// A library that cannot be loaded.
#[derive(Clone, Debug)]
pub struct Unresolved {
    pub name: String,
    pub requester: usize,
    /// The file at which the loader gives up, and why. `None` if it finds no file.
    pub obstacle: Option<(Candidate, String)>,
}

#[derive(Clone)]
pub struct LinkMap<'a> {
    system: &'a System<'a>,
    /// In load order, the program first.
    pub objects: Vec<Object>,
    pub unresolved: Vec<Unresolved>,
}

impl<'a> LinkMap<'a> {
    /// The state in which `program` reaches `main`.
    pub fn start(system: &'a System<'a>, program: &Path) -> io::Result<Self> {
        (system.announce)(program);
        // A program's `$ORIGIN` is where the file really is, whatever link led to it.
        let path = program.canonicalize()?;
        let file = DiskFile::open(&path)?;
        let mut process = Self { system, objects: Vec::new(), unresolved: Vec::new() };
        process.add(Candidate { path, rule: Rule::Path, entry: None }, header_of(&file)?, None)?;
        Ok(process.with_preloads())
    }

    /// A program that needs nothing and has no search path of its own.
    pub fn bare(system: &'a System<'a>) -> Self {
        let found = Candidate { path: "python".into(), rule: Rule::Path, entry: None };
        let program = Object {
            found,
            id: (0, 0),
            dynamic: Rc::default(),
            names: Vec::new(),
            origin: "/".into(),
            parent: None,
            requester: PROGRAM,
        };
        Self { system, objects: vec![program], unresolved: Vec::new() }.with_preloads()
    }

    fn with_preloads(mut self) -> Self {
        for (name, rule) in &self.system.preload {
            // The loader only warns about a preload that fails.
            let next = self.objects.len();
            if self.load(name, PROGRAM).is_ok_and(|index| index == next) {
                self.objects[next].found.rule = *rule;
            }
        }
        self.load_dependencies(PROGRAM);
        self
    }

    /// `dlopen` of a file, as an interpreter does it. `None` if there is no such file.
    pub fn open_path(&mut self, path: &Path) -> Option<usize> {
        self.open(&os::to_text(path), PROGRAM).ok()
    }

    /// `dlopen` of a name by the object `opener`, which copes if it is not found.
    pub fn open_name(&mut self, name: &str, opener: usize) {
        let _ = self.open(name, opener);
    }

    /// The same, where the opener cannot go on without it.
    pub fn require(&mut self, name: &str, opener: usize) {
        let failure = self.open(name, opener).err();
        self.unresolved.extend(failure);
    }

    fn open(&mut self, name: &str, opener: usize) -> Result<usize, Unresolved> {
        let next = self.objects.len();
        let index = self.load(name, opener)?;
        if index == next {
            // The opener's RPATH serves to find it, but is not passed on to it.
            self.objects[index].parent = None;
            self.load_dependencies(index);
        }
        Ok(index)
    }

    /// Whether the dependencies of some objects were not followed.
    pub fn is_beyond_limit(&self) -> bool {
        self.objects.len() > MOST_OBJECTS
    }

    /// The loaded object that a request for `name` would be given.
    pub fn answering(&self, name: &str) -> Option<usize> {
        self.objects
            .iter()
            .position(|it| it.dynamic.soname.as_deref() == Some(name) || it.names.iter().any(|known| known == name))
    }

    /// Every other file of this object's name that its own search, or that of any object that needs it, comes to.
    pub fn rivals(&self, index: usize) -> Vec<PathBuf> {
        let name = self.objects[index].name();
        let needing =
            (0..self.objects.len()).filter(|&it| self.objects[it].dynamic.needed.iter().any(|needed| needed == name));
        let requesters = Vec::from_iter([self.objects[index].requester].into_iter().chain(needing));
        // The cache and the default folders are the same for all that may use them.
        let no_default_folders = requesters.iter().all(|&it| self.objects[it].dynamic.no_default_folders);
        let searches = (self.search_paths(name, requesters[0]))
            .chain(self.system.installed(name, no_default_folders))
            .chain(requesters[1..].iter().flat_map(|&requester| self.search_paths(name, requester)));
        let mut seen = HashSet::new();
        let distinct =
            searches.map(|candidate| candidate.path).filter(|path| seen.insert(path.clone().into_os_string()));
        distinct.filter(|path| !self.objects[index].is_at(path) && matches!(open(path), Some(Ok(_)))).collect()
    }

    /// Breadth first, from `first` through everything loaded after it.
    fn load_dependencies(&mut self, first: usize) {
        let mut requester = first;
        while requester < self.objects.len().min(MOST_OBJECTS) {
            for name in self.objects[requester].dynamic.needed.clone() {
                if let Err(unresolved) = self.load(&name, requester) {
                    self.unresolved.push(unresolved);
                }
            }
            requester += 1;
        }
    }

    fn load(&mut self, name: &str, requester: usize) -> Result<usize, Unresolved> {
        if let Some(index) = self.answering(name) {
            return Ok(index);
        }
        let unresolved = |obstacle| Unresolved { name: name.to_owned(), requester, obstacle };
        let opened =
            self.search(name, requester).find_map(|candidate| Some((self.header(&candidate.path)?, candidate)));
        let (file, candidate) = opened.ok_or_else(|| unresolved(None))?;
        let index = file.and_then(|file| match self.objects.iter().position(|object| object.id == file.0) {
            Some(same_file) => Ok(same_file),
            None => self.add(candidate.clone(), file, Some(requester)),
        });
        let index = index.map_err(|error| unresolved(Some((candidate, error.to_string()))))?;
        self.objects[index].names.push(name.to_owned());
        Ok(index)
    }

    /// `None` where the loader passes over the file.
    fn header(&self, path: &Path) -> Option<io::Result<Header>> {
        let mut known = self.system.headers.borrow_mut();
        if let Some(header) = known.get(path.as_os_str()) {
            return Some(Ok(header.clone()));
        }
        let header = open(path)?.and_then(|file| header_of(&file));
        Some(header.inspect(|header| drop(known.insert(path.into(), header.clone()))))
    }

    fn add(&mut self, found: Candidate, (id, dynamic): Header, parent: Option<usize>) -> io::Result<usize> {
        let origin = std::path::absolute(&found.path)?.parent().map(Path::to_owned).unwrap_or_default();
        self.objects.push(Object {
            found,
            id,
            dynamic,
            names: Vec::new(),
            origin,
            parent,
            requester: parent.unwrap_or(PROGRAM),
        });
        Ok(self.objects.len() - 1)
    }

    /// The files that `requester`'s search for `name` comes to, in order.
    fn search<'s>(&'s self, name: &'s str, requester: usize) -> Box<dyn Iterator<Item = Candidate> + 's> {
        let (system, object) = (self.system, &self.objects[requester]);
        if name.contains('/') {
            let named = Candidate { path: system.expand(name, &object.origin), rule: Rule::Path, entry: None };
            let found = if system.exists(&named.path) { Some(named) } else { None };
            return Box::new(found.into_iter());
        }
        Box::new(self.search_paths(name, requester).chain(system.installed(name, object.dynamic.no_default_folders)))
    }

    /// The part of a search that comes before the cache.
    fn search_paths<'s>(&'s self, name: &'s str, requester: usize) -> impl Iterator<Item = Candidate> + 's {
        let (system, object) = (self.system, &self.objects[requester]);
        let mut ancestors = Vec::new();
        if object.dynamic.runpath.is_none() {
            ancestors.extend(std::iter::successors(Some(requester), |&index| self.objects[index].parent));
            if !ancestors.contains(&PROGRAM) {
                ancestors.push(PROGRAM);
            }
        }
        let rpaths = ancestors.into_iter().map(|index| &self.objects[index]).flat_map(move |ancestor| {
            // A RUNPATH cancels its own file's RPATH.
            let rpath = if ancestor.dynamic.runpath.is_some() { None } else { ancestor.dynamic.rpath.as_deref() };
            system.along(rpath.unwrap_or_default(), Rule::Rpath, &ancestor.origin, name)
        });
        let runpath = object.dynamic.runpath.as_deref().unwrap_or_default();
        rpaths
            .chain(system.along(&system.library_path, Rule::LibraryPath, &self.objects[PROGRAM].origin, name))
            .chain(system.along(runpath, Rule::Runpath, &object.origin, name))
    }
}

pub(super) type Header = (FileId, Rc<Dynamic>);

fn header_of(file: &DiskFile) -> io::Result<Header> {
    Ok((file.id, Rc::new(Elf::parse(file)?.dynamic()?)))
}

/// `None` where the loader passes over the file and goes on: it is unreadable, or for another processor.
fn open(path: &Path) -> Option<io::Result<DiskFile>> {
    match DiskFile::open(path) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => None,
        Ok(file) if file.bytes(0, 64).is_ok_and(|it| elf::has_magic(&it) && elf::foreign_machine(&it).is_some()) => {
            None
        }
        opened => Some(opened),
    }
}
