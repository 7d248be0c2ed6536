//! The parts of a 64-bit little-endian ELF file that we need, each read on demand.

use std::io;

use object::LittleEndian as Le;
use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64, SectionHeader64};
use object::pod::{self, Pod};

use super::source::Source;
use super::{c_string, damaged, number};

pub const HOST_MACHINE: elf::Machine = if cfg!(target_arch = "aarch64") {
    elf::EM_AARCH64
} else if cfg!(target_arch = "powerpc64") {
    elf::EM_PPC64
} else {
    elf::EM_X86_64
};

/// Longer than any name or search path that a linker writes.
const LONGEST_STRING: u64 = 1 << 20;

pub struct Elf<'a> {
    pub source: &'a dyn Source,
    pub header: FileHeader64<Le>,
}

#[derive(Clone, Copy)]
pub struct Span {
    pub offset: u64,
    pub size: u64,
}

pub struct Sections {
    headers: Vec<SectionHeader64<Le>>,
    names: Vec<u8>,
}

/// What a file tells the dynamic loader.
#[derive(Clone, Debug, Default)]
pub struct Dynamic {
    pub soname: Option<String>,
    pub needed: Vec<String>,
    pub rpath: Option<String>,
    pub runpath: Option<String>,
    pub no_default_folders: bool,
    /// Whether it names a program interpreter, as executables do.
    pub is_program: bool,
}

pub fn has_magic(start: &[u8]) -> bool {
    start.starts_with(&elf::ELFMAG)
}

/// The processor that an ELF file is for, if it is not this one or a GPU.
pub fn foreign_machine(start: &[u8]) -> Option<String> {
    let (class, order, machine) = (*start.get(4)?, *start.get(5)?, number::<2>(start, 18)? as u16);
    let machine = elf::Machine(if order == 2 { machine.swap_bytes() } else { machine });
    let name = match machine {
        HOST_MACHINE | elf::EM_CUDA if (class, order) == (2, 1) => return None,
        _ if class == 1 => "a 32-bit processor".to_owned(),
        elf::EM_X86_64 => "x86_64".to_owned(),
        elf::EM_AARCH64 => "aarch64".to_owned(),
        elf::EM_PPC64 => "ppc64".to_owned(),
        elf::Machine(other) => format!("processor type {other}"),
    };
    Some(name)
}

impl<'a> Elf<'a> {
    pub fn parse(source: &'a dyn Source) -> io::Result<Self> {
        let start = source.up_to(0, 64)?;
        if !has_magic(&start) {
            return Err(damaged("it is not an ELF file"));
        }
        if start.get(4..6).is_some_and(|kind| kind != [2, 1]) {
            let machine = foreign_machine(&start).unwrap_or_else(|| "another processor".to_owned());
            return Err(damaged(format!("it is built for {machine}, and only 64-bit little-endian files are read")));
        }
        let header = table(source, 0, 1)?[0];
        Ok(Self { source, header })
    }

    pub fn is_cubin(&self) -> bool {
        self.header.e_machine.get(Le) == elf::EM_CUDA
    }

    pub fn sections(&self) -> io::Result<Sections> {
        let offset = self.header.e_shoff.get(Le);
        if offset == 0 {
            return Ok(Sections { headers: Vec::new(), names: Vec::new() });
        }
        // Counts too large for the file header are kept in the first section header.
        let first: SectionHeader64<Le> = table(self.source, offset, 1)?[0];
        let count = match self.header.e_shnum.get(Le) {
            0 => first.sh_size.get(Le),
            count => count.into(),
        };
        let names_index = match self.header.e_shstrndx.get(Le) {
            elf::SHN_XINDEX => first.sh_link.get(Le) as usize,
            index => index.0.into(),
        };
        let headers: Vec<SectionHeader64<Le>> = table(self.source, offset, count)?;
        let names = headers.get(names_index).ok_or_else(|| damaged("its section names are missing"))?;
        let names = self.source.bytes(names.sh_offset.get(Le), names.sh_size.get(Le))?;
        Ok(Sections { headers, names })
    }

    /// Fails for a file that ends within a segment, which the loader would die on with SIGBUS.
    fn segments(&self) -> io::Result<Vec<ProgramHeader64<Le>>> {
        let segments: Vec<ProgramHeader64<Le>> =
            table(self.source, self.header.e_phoff.get(Le), self.header.e_phnum.get(Le).into())?;
        for segment in segments.iter().filter(|segment| segment.p_type.get(Le) == elf::PT_LOAD) {
            self.source.require(segment.p_offset.get(Le), segment.p_filesz.get(Le))?;
        }
        Ok(segments)
    }

    pub fn dynamic(&self) -> io::Result<Dynamic> {
        let segments = self.segments()?;
        let of_type = |kind| segments.iter().filter(move |segment| segment.p_type.get(Le) == kind);
        let mut dynamic = Dynamic { is_program: of_type(elf::PT_INTERP).count() > 0, ..Dynamic::default() };
        let Some(segment) = of_type(elf::PT_DYNAMIC).next() else { return Ok(dynamic) };
        let entries: Vec<Dyn64<Le>> = table(self.source, segment.p_offset.get(Le), segment.p_filesz.get(Le) / 16)?;
        let entries = entries.iter().map(|entry| (entry.d_tag.get(Le), entry.d_val.get(Le)));
        let entries = entries.take_while(|(tag, _)| *tag != elf::DT_NULL);
        let strings = entries.clone().find(|(tag, _)| *tag == elf::DT_STRTAB).and_then(|(_, address)| {
            of_type(elf::PT_LOAD).find_map(|load| {
                let within = address.checked_sub(load.p_vaddr.get(Le))?;
                if within < load.p_filesz.get(Le) { Some(load.p_offset.get(Le) + within) } else { None }
            })
        });
        let string = |offset: u64| match strings {
            Some(start) => self.string_at(start.saturating_add(offset)),
            None => Err(damaged("its dynamic string table is missing")),
        };
        for (tag, value) in entries {
            match tag {
                elf::DT_NEEDED => dynamic.needed.push(string(value)?),
                elf::DT_SONAME => dynamic.soname = Some(string(value)?),
                elf::DT_RPATH => dynamic.rpath = Some(string(value)?),
                elf::DT_RUNPATH => dynamic.runpath = Some(string(value)?),
                elf::DT_FLAGS_1 => dynamic.no_default_folders = value & elf::DF_1_NODEFLIB.0 != 0,
                _ => {}
            }
        }
        Ok(dynamic)
    }

    /// String tables run to megabytes, so one string is fetched at a time.
    pub(super) fn string_at(&self, offset: u64) -> io::Result<String> {
        for length in [128, 4096, LONGEST_STRING] {
            if let Some(text) = c_string(&self.source.up_to(offset, length)?, 0) {
                return Ok(String::from_utf8_lossy(text).into_owned());
            }
        }
        Err(damaged("a name in its dynamic section has no end"))
    }
}

impl Sections {
    pub fn named(&self, name: &str) -> impl Iterator<Item = Span> {
        let is_it = move |header: &&SectionHeader64<Le>| {
            header.sh_type.get(Le) != elf::SHT_NOBITS
                && c_string(&self.names, header.sh_name.get(Le).into()) == Some(name.as_bytes())
        };
        self.headers.iter().filter(is_it).map(span_of)
    }
}

fn span_of(header: &SectionHeader64<Le>) -> Span {
    Span { offset: header.sh_offset.get(Le), size: header.sh_size.get(Le) }
}

pub(super) fn table<T: Pod>(source: &dyn Source, offset: u64, count: u64) -> io::Result<Vec<T>> {
    let bytes = source.bytes(offset, count.saturating_mul(size_of::<T>() as u64))?;
    pod::slice_from_all_bytes(&bytes).map(<[T]>::to_vec).map_err(|()| damaged("a table in it is malformed"))
}
