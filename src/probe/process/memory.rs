//! What a process has mapped, and what can be read from its memory.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::Process;
use crate::binary::function;
use crate::cuda::libraries;
use crate::facts::{CrashSite, MappedLibrary};
use crate::text::file_name;

const MOST_VARIABLES: u64 = 20_000;
const STACK_WORDS: u64 = 2048;

struct Mapping {
    addresses: Range<u64>,
    is_code: bool,
    offset: u64,
    path: String,
    is_deleted: bool,
}

impl Mapping {
    fn name(&self) -> &str {
        file_name(&self.path)
    }

    /// Where a crash only surfaces: `memcpy`, `free`, `abort` or a thrown exception.
    fn is_runtime(&self) -> bool {
        ["libc.so", "libc-2", "libpthread", "libstdc++", "libgcc_s", "ld-"].iter().any(|it| self.name().starts_with(it))
    }
}

pub struct Maps {
    process: Process,
    files: Vec<Mapping>,
}

/// Where each file keeps `environ`, since looking costs more than most programs' whole lives.
pub type EnvironOffsets = HashMap<String, Option<u64>>;

impl Maps {
    pub(in crate::probe) fn of(process: Process) -> Self {
        // 7f00-7f10 r-xp 00001000 08:01 42    /usr/lib/libcuda.so.550.67 (deleted)
        let mapping = |line: &str| {
            let path = &line[line.find('/')?..];
            let mut fields = line.split(' ');
            let ((start, end), access) = (fields.next()?.split_once('-')?, fields.next()?);
            let hex = |text| u64::from_str_radix(text, 16).ok();
            Some(Mapping {
                addresses: hex(start)?..hex(end)?,
                is_code: access.contains('x'),
                offset: hex(fields.next()?)?,
                path: path.trim_end_matches(" (deleted)").to_owned(),
                is_deleted: path.ends_with(" (deleted)"),
            })
        };
        Self { process, files: process.text("maps").unwrap_or_default().lines().filter_map(mapping).collect() }
    }

    /// Adds those of NVIDIA's libraries that `known` lacks, and tells whether it has any.
    pub fn add_libraries(&self, known: &mut Vec<MappedLibrary>) -> bool {
        let libraries =
            self.files.iter().filter(|it| it.is_code && it.name().contains(".so") && libraries::is_nvidias(it.name()));
        for mapping in libraries.clone() {
            if known.iter().all(|library| library.path != *mapping.path) {
                known.push(MappedLibrary {
                    path: mapping.path.clone().into(),
                    is_deleted: mapping.is_deleted,
                    program: self.process.program().into(),
                });
            }
        }
        libraries.count() > 0
    }

    /// The virtual environment that a mapped extension module lies in.
    pub fn virtual_environment(&self) -> Option<&Path> {
        let prefixes =
            self.files.iter().filter_map(|it| Path::new(it.path.split_once("/site-packages/")?.0).ancestors().nth(2));
        prefixes.into_iter().find(|prefix| prefix.join("pyvenv.cfg").exists())
    }

    fn code_at(&self, address: u64) -> Option<&Mapping> {
        self.files.iter().find(|mapping| mapping.is_code && mapping.addresses.contains(&address))
    }

    /// Without its function, which is looked up only if the process dies.
    pub fn site(&self, address: u64) -> Option<CrashSite> {
        let mapping = self.code_at(address)?;
        Some(CrashSite {
            path: mapping.path.clone().into(),
            offset: address - mapping.addresses.start + mapping.offset,
            symbol: None,
        })
    }

    /// For a fault in the C library or in no code at all: the first address on the stack that
    /// follows a call elsewhere. That is a guess, since stale addresses lie there too.
    pub fn caller(&self, instruction: u64, stack: u64, link_register: Option<u64>) -> Option<CrashSite> {
        if self.code_at(instruction).is_some_and(|mapping| !mapping.is_runtime()) {
            return None;
        }
        let memory = File::open(self.process.path("mem")).ok()?;
        let follows_call = |address: u64| {
            let before = word(&memory, address.wrapping_sub(8)).unwrap_or(0).to_le_bytes();
            let is_indirect = |at: usize| before[at] == 0xff && before[at + 1] & 0x38 == 0x10;
            cfg!(not(target_arch = "x86_64")) || before[3] == 0xe8 || [2, 5, 6].into_iter().any(is_indirect)
        };
        let words = link_register
            .into_iter()
            .chain((0..STACK_WORDS).map_while(|index| word(&memory, stack.checked_add(index * 8)?)));
        let mut returns =
            words.filter(|&it| self.code_at(it).is_some_and(|mapping| !mapping.is_runtime()) && follows_call(it));
        self.site(returns.next()? - 1)
    }

    /// A variable as the process has it now, after any `setenv`. `None` if that cannot be read.
    pub fn live_variable(&self, name: &str, offsets: &mut EnvironOffsets) -> Option<Option<String>> {
        let memory = File::open(self.process.path("mem")).ok()?;
        let program = self.process.path("exe").read_link().ok()?;
        // A program that mentions `environ` holds the one true copy of it.
        let starts = || self.files.iter().filter(|it| it.offset == 0 && !it.is_deleted);
        let is_libc = |it: &&Mapping| it.name().starts_with("libc.so") || it.name().starts_with("libc-2");
        let holders = starts().find(|it| Path::new(&it.path) == program).into_iter().chain(starts().find(is_libc));
        let address = holders.into_iter().find_map(|mapping| {
            let look_up = || function::variable_offset(Path::new(&mapping.path), &["environ", "__environ"]);
            mapping.addresses.start.checked_add((*offsets.entry(mapping.path.clone()).or_insert_with(look_up))?)
        })?;
        let table = word(&memory, address).filter(|&table| table != 0)?;
        let (prefix, mut entry) = (format!("{name}="), [0; 4096]);
        for index in 0..MOST_VARIABLES {
            let pointer = word(&memory, table.checked_add(index * 8)?)?;
            if pointer == 0 {
                return Some(None);
            }
            let length = memory.read_at(&mut entry[..prefix.len()], pointer).ok()?;
            if entry[..length] == *prefix.as_bytes() {
                let length = memory.read_at(&mut entry, pointer + prefix.len() as u64).ok()?;
                return Some(Some(
                    String::from_utf8_lossy(entry[..length].split(|&byte| byte == 0).next()?).into_owned(),
                ));
            }
        }
        None
    }
}

fn word(memory: &File, address: u64) -> Option<u64> {
    let mut bytes = [0; 8];
    memory.read_exact_at(&mut bytes, address).ok().map(|()| u64::from_ne_bytes(bytes))
}
