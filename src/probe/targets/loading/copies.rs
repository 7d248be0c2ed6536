//! The copies of a library: which are the program's own, and what version each is.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::Loadable;
use crate::binary::constants;
use crate::binary::loader::Object;
use crate::binary::source::{DiskFile, Source};
use crate::cuda::libraries;
use crate::facts::LibraryCopy;
use crate::packaging::sonames;
use crate::probe::host::driver_files;
use crate::probe::targets::site::Site;
use crate::probe::targets::{Reader, text_of};

const MOST_LISTED: usize = 16;

pub struct Copies<'a> {
    reader: Reader<'a>,
    /// Where the program or its environment keeps libraries, best first.
    own_folders: Vec<PathBuf>,
    torch_cuda_major: Option<u32>,
    listings: RefCell<HashMap<OsString, Rc<BTreeSet<String>>>>,
}

impl<'a> Copies<'a> {
    pub fn new(reader: &'a Reader, subject: &Loadable) -> Self {
        let mut copies = Self {
            reader: reader.quiet(),
            own_folders: Vec::new(),
            torch_cuda_major: subject.torch_cuda_major(),
            listings: RefCell::default(),
        };
        copies.own_folders = match subject {
            Loadable::File { path, .. } => {
                let real = path.canonicalize().unwrap_or_else(|_| path.to_path_buf());
                let beside = real.parent().unwrap_or(Path::new("/"));
                // In /usr, what lies around a program is everybody's.
                let prefix = beside
                    .parent()
                    .filter(|it| beside.ends_with("bin") && !["/", "/usr", "/usr/local"].map(Path::new).contains(it));
                let below =
                    [beside].into_iter().chain(prefix).flat_map(|folder| ["lib", "lib64"].map(|lib| folder.join(lib)));
                [beside.to_owned()].into_iter().chain(below).collect()
            }
            Loadable::Folder { .. } => Vec::new(),
            Loadable::Python { sites, prefix, .. } => {
                let wheels = sites.iter().filter(|site| site.names.contains("nvidia")).flat_map(|site| {
                    let nvidia = site.path.join("nvidia");
                    copies.list(&nvidia).iter().map(|component| nvidia.join(component).join("lib")).collect::<Vec<_>>()
                });
                let torch =
                    sites.iter().find(|site| site.names.contains("torch")).map(|site| site.path.join("torch/lib"));
                let conda = prefix.filter(|prefix| prefix.join("conda-meta").exists()).map(|prefix| prefix.join("lib"));
                torch.into_iter().chain(wheels).chain(conda).collect()
            }
        };
        copies
    }

    fn list(&self, folder: &Path) -> Rc<BTreeSet<String>> {
        let read =
            || Rc::new(Site::folder(&self.reader, folder.to_owned(), None).map(|site| site.names).unwrap_or_default());
        Rc::clone(self.listings.borrow_mut().entry(folder.into()).or_insert_with(read))
    }

    /// The files of this name that a build for `cuda_major` may call its own. A driver is never among them.
    pub fn own(&self, name: &str, cuda_major: Option<u32>) -> Vec<PathBuf> {
        // Some sonames, such as cuSPARSE's and cuDNN's, stay the same from one CUDA release to the next.
        let suits = |folder: &&PathBuf| {
            let majors = self.cuda_majors_of(folder, name);
            majors.is_empty() || cuda_major.is_none_or(|wanted| majors.contains(&wanted))
        };
        let folders =
            self.own_folders.iter().filter(|folder| !libraries::is_driver(name) && self.list(folder).contains(name));
        folders.filter(suits).map(|folder| folder.join(name)).collect()
    }

    /// The CUDA releases of the wheels that may have put `name` in `folder`. Empty if that cannot be told.
    fn cuda_majors_of(&self, folder: &Path, name: &str) -> Vec<u32> {
        if folder.ends_with("torch/lib") {
            return if libraries::is_nvidias(name) { Vec::from_iter(self.torch_cuda_major) } else { Vec::new() };
        }
        let site = folder.ancestors().nth(2).filter(|it| it.ends_with("nvidia")).and_then(Path::parent);
        let Some((site, wheel)) = site.zip(sonames::wheel_name(name)) else { return Vec::new() };
        let start = format!("nvidia_{wheel}_cu");
        let in_record = |record: &String| record.strip_prefix(&start)?.split('-').next()?.parse().ok();
        major_in_name(folder)
            .map_or_else(|| self.list(site).iter().filter_map(in_record).collect(), |major| vec![major])
    }

    /// The libraries with this stem in NVIDIA's wheels, less those in the shared folder of another CUDA.
    pub fn in_wheels(&self, stem: &str, cuda_major: Option<u32>) -> Vec<PathBuf> {
        let is_for_other_cuda =
            |folder: &Path| major_in_name(folder).zip(cuda_major).is_some_and(|(its, wanted)| its != wanted);
        let wheels = self
            .own_folders
            .iter()
            .filter(|it| it.ancestors().nth(2).is_some_and(|it| it.ends_with("nvidia")) && !is_for_other_cuda(it));
        let start = format!("lib{stem}.so.");
        wheels
            .filter_map(|folder| Some(folder.join(self.list(folder).iter().find(|name| name.starts_with(&start))?)))
            .collect()
    }

    /// The winner, and each of `others` that is another file.
    pub fn describe(
        &self,
        winner: &Object,
        others: impl Iterator<Item = PathBuf>,
        cuda_major: Option<u32>,
    ) -> (LibraryCopy, Vec<LibraryCopy>) {
        let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        let own: Vec<_> = self.own(winner.name(), cuda_major).iter().filter_map(|path| identity(path)).collect();
        let mut seen = vec![winner.id];
        let describe = |path: &Path, id, is_winner: bool| {
            let is_stub = libraries::is_driver(winner.name()) && driver_files::describe(path).stub;
            let behind_link = if path.is_symlink() { path.canonicalize().ok() } else { None };
            let real = behind_link.unwrap_or_else(|| self.reader.in_real_folder(path));
            LibraryCopy {
                path: self.reader.tidied(path),
                real_folder_path: text_of(real.parent().unwrap_or(&real)),
                version: self.version(&real, winner.name(), is_winner && !own.contains(&id)).map(Into::into),
                is_own: own.contains(&id),
                is_stub,
                equals_winner: is_winner || have_same_contents(path, &winner.found.path).unwrap_or(false),
                would_do: false,
            }
        };
        let distinct = others.filter_map(|path| {
            let id = identity(&path).filter(|id| !seen.contains(id))?;
            seen.push(id);
            // However many others there are, the program's own are never left out.
            if seen.len() > MOST_LISTED && !own.contains(&id) {
                return None;
            }
            Some(describe(&path, id, false))
        });
        (describe(&winner.found.path, winner.id, true), distinct.collect())
    }

    /// From the file's name, else its wheel's record, else, if `may_scan`, its text.
    fn version(&self, real: &Path, soname: &str, may_scan: bool) -> Option<String> {
        let name = real.file_name()?.to_str()?;
        if name != soname
            && let Some((_, numbers)) = name.split_once(".so.")
        {
            return Some(numbers.to_owned());
        }
        match self.version_in_record(real, soname) {
            None if may_scan => version_in_text(real, soname),
            version => version,
        }
    }

    /// `None` unless exactly one of NVIDIA's wheels can have put the file there.
    fn version_in_record(&self, real: &Path, soname: &str) -> Option<String> {
        let nvidia = real.ancestors().nth(3).filter(|folder| folder.ends_with("nvidia"))?;
        let package = format!("nvidia_{}", sonames::wheel_name(soname)?);
        let records = self.list(nvidia.parent()?);
        // From CUDA 13 on, the wheels that share one folder have no suffix.
        let component = real.ancestors().nth(2)?.file_name()?.to_str()?;
        let is_shared_folder = component.strip_prefix("cu").is_some_and(|it| it.parse::<u32>().is_ok());
        let mut candidates = records
            .iter()
            .filter_map(|record| record.strip_prefix(&package)?.strip_suffix(".dist-info")?.split_once('-'))
            .filter(|(variant, _)| if is_shared_folder { variant.is_empty() } else { variant.starts_with("_cu") });
        match (candidates.next(), candidates.next()) {
            (Some((_, version)), None) => Some(version.to_owned()),
            _ => None,
        }
    }
}

/// 13 for `nvidia/cu13/lib`.
pub(super) fn major_in_name(folder: &Path) -> Option<u32> {
    folder.parent()?.file_name()?.to_str()?.strip_prefix("cu")?.parse().ok()
}

fn version_in_text(path: &Path, soname: &str) -> Option<String> {
    let lead = match libraries::stem(soname)? {
        "nccl" => "NCCL version ",
        "nvJitLink" | "nvrtc" => ", V",
        _ => return None,
    };
    constants::version_after(&DiskFile::open(path).ok()?, lead)
}

/// Libraries run to hundreds of megabytes, so large ones are compared at 64 places. The
/// first holds the build id and the last the section table.
fn have_same_contents(one: &Path, other: &Path) -> Option<bool> {
    const PIECE: u64 = 64 << 10;
    let (one, other) = (DiskFile::open(one).ok()?, DiskFile::open(other).ok()?);
    let starts =
        (0..one.size()).step_by((one.size() / 64).max(PIECE) as usize).chain([one.size().saturating_sub(PIECE)]);
    Some(
        one.size() == other.size()
            && starts.into_iter().all(|start| one.up_to(start, PIECE).ok() == other.up_to(start, PIECE).ok()),
    )
}
