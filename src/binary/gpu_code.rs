//! The GPU code in one file of any kind: executable, library, object, archive, fatbin, cubin or PTX.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use memchr::memmem;

use super::elf::{self, Dynamic, Elf, Span};
use super::fatbin::{self, Entry};
use super::source::{Slice, Source};
use super::{damaged, toolkit};
use crate::cuda::fit::{Fatbins, Role};
use crate::cuda::{Code, CudaVersion};

const ARCHIVE_MAGIC: &[u8] = b"!<arch>\n";
/// Cubins up to this size may be link stubs; a one-line kernel is about as large.
const LARGEST_STUB: u64 = 2048;
/// The largest cubin that is unpacked just to learn its toolkit.
const LARGEST_SAMPLE: u64 = 1 << 20;
const MOST_CODE_LISTS: usize = 4096;

#[derive(Debug, Default)]
pub struct GpuCode {
    pub fatbins: Vec<Fatbins>,
    /// From a sample of the cubins.
    pub toolkit: Option<CudaVersion>,
    pub dynamic: Dynamic,
    /// The processor that its host code is for, if not this one.
    pub foreign_machine: Option<String>,
    pub has_amd_code: bool,
}

/// `None` for a file of no kind that can hold GPU code.
pub fn read(source: &dyn Source) -> io::Result<Option<GpuCode>> {
    if source.size() == 0 {
        return Err(damaged("it is empty"));
    }
    let start = source.up_to(0, 64)?;
    let mut tally = Tally::default();
    if elf::has_magic(&start) {
        tally.add_elf(source)?;
    } else if start.starts_with(ARCHIVE_MAGIC) {
        tally.add_archive(source)?;
    } else if start.starts_with(&fatbin::MAGIC) {
        source.require(0, 16)?;
        tally.add_fatbins(source, Span { offset: 0, size: source.size() }, Role::Kernels)?;
    } else if may_begin_ptx(&start)
        && let Some(ptx) = ptx_target(&source.up_to(0, 64 << 10)?)
    {
        tally.count(Role::Kernels, BTreeSet::from([ptx]));
    } else {
        return Ok(None);
    }
    if tally.groups.len() >= MOST_CODE_LISTS {
        return Err(damaged("its fatbins hold more than 4,096 different lists of architectures"));
    }
    let fatbins = tally.groups.into_iter().map(|((role, code), count)| Fatbins { code, role, count });
    Ok(Some(GpuCode { fatbins: fatbins.collect(), ..tally.file }))
}

#[derive(Default)]
struct Tally {
    groups: BTreeMap<(Role, BTreeSet<Code>), u32>,
    file: GpuCode,
}

impl Tally {
    fn count(&mut self, role: Role, code: BTreeSet<Code>) {
        if self.groups.len() < MOST_CODE_LISTS {
            let count = self.groups.entry((role, code)).or_default();
            *count = count.saturating_add(1);
        }
    }

    fn add_elf(&mut self, source: &dyn Source) -> io::Result<()> {
        let elf = Elf::parse(source)?;
        if elf.is_cubin() {
            elf.sections()?;
            let cubin = toolkit::describe_cubin(source).ok_or_else(|| damaged("its cubin header is damaged"))?;
            self.count(Role::Kernels, BTreeSet::from([Code::Sass(cubin.arch)]));
            self.file.toolkit = self.file.toolkit.max(cubin.toolkit);
            return Ok(());
        }
        self.file.foreign_machine = elf::foreign_machine(&source.bytes(0, 64)?);
        self.file.dynamic = elf.dynamic()?;
        let sections = elf.sections()?;
        self.file.has_amd_code |= sections.named(".hip_fatbin").count() > 0;
        for (name, role) in [(".nv_fatbin", Role::Kernels), ("__nv_relfatbin", Role::Relocatable)] {
            for span in sections.named(name).take(64) {
                self.add_fatbins(source, span, role)?;
            }
        }
        Ok(())
    }

    fn add_archive(&mut self, source: &dyn Source) -> io::Result<()> {
        let mut position = ARCHIVE_MAGIC.len() as u64;
        while position < source.size() {
            let header = source.bytes(position, 60)?;
            let size = str::from_utf8(&header[48..58]).ok().and_then(|size| size.trim().parse::<u64>().ok());
            let size = size.ok_or_else(|| damaged(format!("its member at byte {position} has no size")))?;
            let member = Slice::new(source, position + 60, size)?;
            if elf::has_magic(&member.up_to(0, 4)?) {
                self.add_elf(&member)?;
            }
            position += 60 + size.next_multiple_of(2);
        }
        Ok(())
    }

    fn add_fatbins(&mut self, source: &dyn Source, span: Span, role: Role) -> io::Result<()> {
        let mut sample: Option<Entry> = None;
        fatbin::walk(source, span, |entries| {
            let code: BTreeSet<Code> = entries.iter().filter_map(|entry| entry.code).collect();
            if code.is_empty() {
                return;
            }
            // The first is the program's own: static libraries, perhaps from an older toolkit, are linked after it.
            let cubins = entries.iter().filter(|entry| matches!(entry.code, Some(Code::Sass(_))));
            let smallest = cubins.min_by_key(|entry| entry.unpacked_size);
            sample = sample.or(smallest.filter(|entry| entry.unpacked_size <= LARGEST_SAMPLE).copied());
            self.count(if is_link_stub(source, entries) { Role::LinkStub } else { role }, code);
        })?;
        if self.file.toolkit.is_none() {
            let cubin = sample.and_then(|entry| entry.unpack(source));
            self.file.toolkit = cubin.and_then(|cubin| toolkit::describe_cubin(&cubin)?.toolkit);
        }
        Ok(())
    }
}

fn is_link_stub(source: &dyn Source, entries: &[Entry]) -> bool {
    let is_tiny_cubin =
        |entry: &Entry| matches!(entry.code, Some(Code::Sass(_))) && entry.unpacked_size <= LARGEST_STUB;
    // Each kernel has a section called `.text.<name>`.
    let has_kernel =
        |entry: &Entry| entry.unpack(source).is_some_and(|cubin| memmem::find(&cubin, b".text.").is_some());
    entries.iter().all(is_tiny_cubin) && !entries.first().is_some_and(has_kernel)
}

/// With a comment or a directive. A clone may hold thousands of files of data that are marked as programs.
fn may_begin_ptx(start: &[u8]) -> bool {
    encoding_rs::UTF_8.decode(start).0.trim_start().chars().next().is_none_or(|first| "/.".contains(first))
}

/// From the `.version` and `.target` lines with which PTX must begin, after any comments.
fn ptx_target(start: &[u8]) -> Option<Code> {
    let (text, ..) = encoding_rs::UTF_8.decode(start);
    let mut rest = text.as_ref();
    let mut words = std::iter::from_fn(|| {
        loop {
            rest = rest.trim_start();
            rest = match (rest.strip_prefix("//"), rest.strip_prefix("/*")) {
                (Some(comment), _) => comment.split_once(['\n', '\r'])?.1,
                (_, Some(comment)) => comment.split_once("*/")?.1,
                _ => break,
            };
        }
        let word;
        (word, rest) = rest.split_at(rest.find([' ', '\t', '\r', '\n', ',', '/']).unwrap_or(rest.len()));
        Some(word)
    });
    let [Some(".version"), Some(version), Some(".target"), Some(target)] = std::array::from_fn(|_| words.next()) else {
        return None;
    };
    let arch = target.parse::<Code>().ok()?.arch();
    Some(Code::Ptx(arch, Some(version.parse().ok()?)))
}
