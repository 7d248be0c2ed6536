//! What the search depends on besides the program: the environment, the cache and how the loader was built.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::link_map::Header;
use super::{Candidate, Rule};
use crate::binary::ld_cache::LdCache;
use crate::cuda::Release;
use crate::text::os;

#[derive(Clone)]
pub struct System<'a> {
    pub library_path: String,
    pub preload: Vec<(String, Rule)>,
    cache: Rc<LdCache>,
    /// Its best entry for each name that has been asked for.
    in_cache: Rc<RefCell<HashMap<String, Option<String>>>>,
    default_folders: Vec<String>,
    /// What `$LIB` stands for.
    lib: String,
    platform: &'static str,
    hwcaps: Vec<&'static str>,
    /// The folders that are tried inside each searched folder, best first.
    subfolders: Vec<String>,
    /// Each search path is taken apart once.
    lists: Rc<RefCell<HashMap<ListKey, Rc<[Entry]>>>>,
    /// What is tried for each searched folder: it and the subfolders that exist.
    existing: Rc<RefCell<HashMap<OsString, Rc<[Folder]>>>>,
    /// Most libraries need the same few others, and on a network mount each look-up is a round trip.
    looked_up: Rc<RefCell<HashMap<OsString, bool>>>,
    /// Each module of a package is tried in a process of its own, which would read the same libraries again.
    pub(super) headers: Rc<RefCell<HashMap<OsString, Header>>>,
    /// Told of each path before it is touched, so that a dead mount can be named.
    pub announce: &'a dyn Fn(&Path),
}

/// A search path's text, its rule, and what `$ORIGIN` stands for in it.
type ListKey = (String, Rule, OsString);

/// One entry of a search path. Its folders are not touched until a search comes to it.
struct Entry {
    text: String,
    folders: OnceCell<Rc<[Folder]>>,
}

struct Folder {
    path: PathBuf,
    /// `None` if it is closed to listing, in which case it may still be searched.
    names: OnceCell<Option<HashSet<OsString>>>,
}

impl Folder {
    fn may_hold(&self, name: &str) -> bool {
        let list = || Some(self.path.read_dir().ok()?.flatten().map(|entry| entry.file_name()).collect());
        self.names.get_or_init(list).as_ref().is_none_or(|names| names.contains(OsStr::new(name)))
    }
}

/// The files and variables that steer the loader.
pub struct Inputs<'a> {
    pub library_path: &'a str,
    pub preload: &'a str,
    pub preload_file: &'a str,
    pub cache: Vec<u8>,
    pub glibc: Option<Release>,
}

impl<'a> System<'a> {
    pub fn new(inputs: Inputs, announce: &'a dyn Fn(&Path)) -> Self {
        let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
        let libs = if Path::new("/usr").join(&multiarch).is_dir() {
            vec![multiarch, "lib".to_owned()]
        } else if Path::new("/usr/lib64").symlink_metadata().is_ok_and(|folder| folder.is_dir()) {
            vec!["lib64".to_owned()]
        } else {
            vec!["lib".to_owned()]
        };
        let glibc = inputs.glibc.unwrap_or(Release(2, 40, 0));
        let processor = Processor::detect(glibc);
        let hwcaps = if glibc >= Release(2, 33, 0) { processor.levels } else { Vec::new() };
        let mut subfolders: Vec<String> = hwcaps.iter().map(|level| format!("glibc-hwcaps/{level}")).collect();
        if glibc < Release(2, 37, 0) {
            subfolders.extend(combinations(&[&["tls", processor.platform], &processor.legacy[..]].concat()));
        }
        let listed = inputs.preload_file.lines().flat_map(|line| line.split('#').next());
        let preload =
            names_in(inputs.preload, Rule::Preload).chain(listed.flat_map(|line| names_in(line, Rule::PreloadFile)));
        Self {
            library_path: inputs.library_path.to_owned(),
            preload: preload.collect(),
            cache: Rc::new(LdCache::new(inputs.cache)),
            in_cache: Rc::default(),
            default_folders: libs.iter().flat_map(|lib| [format!("/{lib}"), format!("/usr/{lib}")]).collect(),
            lib: libs[0].clone(),
            platform: processor.platform,
            hwcaps,
            subfolders,
            existing: Rc::default(),
            looked_up: Rc::default(),
            lists: Rc::default(),
            headers: Rc::default(),
            announce,
        }
    }

    /// The same system, with other values of `LD_LIBRARY_PATH` and `LD_PRELOAD`.
    pub fn with(&self, library_path: &str, preload: &str) -> Self {
        let from_file = self.preload.iter().filter(|(_, rule)| *rule == Rule::PreloadFile).cloned();
        Self {
            library_path: library_path.to_owned(),
            preload: names_in(preload, Rule::Preload).chain(from_file).collect(),
            ..self.clone()
        }
    }

    /// Replaces `$ORIGIN`, `$LIB` and `$PLATFORM`.
    pub fn expand(&self, text: &str, origin: &Path) -> PathBuf {
        let origin = os::to_text(origin);
        let mut pieces = text.split('$');
        let mut expanded = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let tokens = [("ORIGIN", origin.as_str()), ("LIB", &self.lib), ("PLATFORM", self.platform)];
            let replaced = tokens.into_iter().find_map(|(token, value)| {
                let ends_word = |rest: &&str| !rest.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
                let braced = || piece.strip_prefix('{')?.strip_prefix(token)?.strip_prefix('}');
                Some((value, piece.strip_prefix(token).filter(ends_word).or_else(braced)?))
            });
            let (value, rest) = replaced.unwrap_or(("$", piece));
            expanded.extend([value, rest]);
        }
        os::from_text(&expanded).into()
    }

    /// The copies of `name` along a colon-separated list, found as they are asked for.
    pub fn along<'s>(
        &'s self,
        list: &'s str,
        rule: Rule,
        origin: &'s Path,
        name: &'s str,
    ) -> impl Iterator<Item = Candidate> + 's {
        // A wheel's own search path has some twenty small folders, so one listing of each is cheaper than look-ups.
        let is_listed = matches!(rule, Rule::Rpath | Rule::Runpath);
        let entries = self.entries(list, rule, origin);
        (0..entries.len()).flat_map(move |nth| {
            let Entry { text, folders } = &entries[nth];
            // An empty entry is the working directory.
            let expanded = || self.expand(if text.is_empty() { "." } else { text }, origin);
            let folders = folders.get_or_init(|| self.tried_in(expanded()));
            let likely = folders.iter().filter(|folder| !is_listed || folder.may_hold(name));
            let copies = likely.map(|folder| folder.path.join(name)).filter(|path| self.exists(path));
            Vec::from_iter(copies.map(|path| Candidate { path, rule, entry: Some(text.clone()) }))
        })
    }

    fn entries(&self, list: &str, rule: Rule, origin: &Path) -> Rc<[Entry]> {
        if list.is_empty() {
            return Rc::default();
        }
        let is_separator = |c| c == ':' || (c == ';' && rule == Rule::LibraryPath);
        let entry = |text: &str| Entry { text: text.to_owned(), folders: OnceCell::new() };
        let mut lists = self.lists.borrow_mut();
        let known = lists.entry((list.to_owned(), rule, origin.into()));
        Rc::clone(known.or_insert_with(|| list.split(is_separator).map(entry).collect()))
    }

    /// The copies of `name` in the cache and the default folders.
    pub fn installed<'s>(&'s self, name: &'s str, no_default_folders: bool) -> impl Iterator<Item = Candidate> + 's {
        let is_default = |path: &String| self.default_folders.iter().any(|folder| Path::new(path).starts_with(folder));
        let cached = std::iter::once_with(|| self.best_in_cache(name))
            .flatten()
            .filter(move |path| !(no_default_folders && is_default(path)))
            .map(|path| Candidate { path: path.into(), rule: Rule::Cache, entry: None })
            .filter(|candidate| self.exists(&candidate.path));
        let folders = if no_default_folders { &[] } else { self.default_folders.as_slice() };
        cached
            .chain(folders.iter().flat_map(move |folder| self.along(folder, Rule::DefaultFolder, Path::new("/"), name)))
    }

    /// The loader tries no other entry.
    fn best_in_cache(&self, name: &str) -> Option<String> {
        let look_up = || self.cache.lookup(name, &self.hwcaps).into_iter().next();
        self.in_cache.borrow_mut().entry(name.to_owned()).or_insert_with(look_up).clone()
    }

    /// Every copy of `name` that a program with no search path of its own could be given,
    /// the winner first.
    pub fn all_copies(&self, name: &str) -> Vec<Candidate> {
        let outranked = self.cache.lookup(name, &self.hwcaps).into_iter().skip(1);
        let outranked = outranked.map(|path| Candidate { path: path.into(), rule: Rule::Cache, entry: None });
        let on_path = self.along(&self.library_path, Rule::LibraryPath, Path::new("/"), name);
        on_path.chain(self.installed(name, false)).chain(outranked.filter(|it| self.exists(&it.path))).collect()
    }

    fn tried_in(&self, folder: PathBuf) -> Rc<[Folder]> {
        Rc::clone(self.existing.borrow_mut().entry(folder.into()).or_insert_with_key(|folder| {
            let folder = Path::new(folder);
            (self.announce)(folder);
            let Ok(true) = folder.metadata().map(|metadata| metadata.is_dir()) else { return Rc::default() };
            let mut tops: HashMap<&str, bool> = HashMap::new();
            let inner = self.subfolders.iter().filter(|subfolder| {
                let top = subfolder.split('/').next().unwrap_or_default();
                *tops.entry(top).or_insert_with(|| folder.join(top).is_dir())
            });
            let paths = inner.map(|subfolder| folder.join(subfolder)).chain([folder.to_owned()]);
            paths.map(|path| Folder { path, names: OnceCell::new() }).collect()
        }))
    }

    pub fn exists(&self, path: &Path) -> bool {
        *self.looked_up.borrow_mut().entry(path.into()).or_insert_with(|| {
            (self.announce)(path);
            path.exists()
        })
    }
}

fn names_in(list: &str, rule: Rule) -> impl Iterator<Item = (String, Rule)> {
    list.split([' ', '\t', ':']).filter(|name| !name.is_empty()).map(move |name| (name.to_owned(), rule))
}

/// Every non-empty ordered selection of `parts`, as glibc before 2.37 tries them.
fn combinations(parts: &[&str]) -> Vec<String> {
    let selection = |bits: usize| {
        let chosen = parts.iter().enumerate().filter(|(nth, _)| bits >> (parts.len() - 1 - nth) & 1 == 1);
        chosen.map(|(_, part)| *part).collect::<Vec<_>>().join("/")
    };
    (1..1 << parts.len()).rev().map(selection).collect()
}

struct Processor {
    /// `glibc-hwcaps` folders, best first.
    levels: Vec<&'static str>,
    platform: &'static str,
    legacy: Vec<&'static str>,
}

impl Processor {
    #[cfg(target_arch = "x86_64")]
    fn detect(glibc: Release) -> Self {
        macro_rules! has {
            ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
        }
        let v2 = has!("cmpxchg16b" "popcnt" "sse3" "ssse3" "sse4.1" "sse4.2");
        let v3 = v2 && has!("avx" "avx2" "bmi1" "bmi2" "f16c" "fma" "lzcnt" "movbe");
        let v4 = v3 && has!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl");
        let levels = [(v4, "x86-64-v4"), (v3, "x86-64-v3"), (v2, "x86-64-v2")];
        // glibc has had names for processors since 2.26, and gives them only to Intel's.
        let has_names = glibc >= Release(2, 26, 0);
        let is_intel = has_names && std::arch::x86_64::__cpuid(0).ebx == u32::from_le_bytes(*b"Genu");
        let usable = |names: &[(bool, &'static str)]| names.iter().filter(|it| it.0).map(|it| it.1).collect();
        Self {
            levels: usable(&levels),
            platform: if is_intel && v3 { "haswell" } else { "x86_64" },
            legacy: usable(&[(is_intel && v4, "avx512_1"), (has_names, "x86_64")]),
        }
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn detect(_glibc: Release) -> Self {
        Self { levels: Vec::new(), platform: std::env::consts::ARCH, legacy: Vec::new() }
    }
}
