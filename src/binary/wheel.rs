//! Random access to the members of a wheel, without unpacking it anywhere.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, BufReader};
use std::os::unix::fs::FileExt;
use std::path::Path;

use miniz_oxide::inflate::stream::{InflateState, inflate};
use miniz_oxide::{DataFormat, MZFlush};
use zip::{CompressionMethod, ZipArchive};

use super::damaged;
use super::source::{Source, open_regular};

const LARGEST_MEMBER: u64 = 8 << 30;
/// Libraries shrink about fivefold. Deflate's limit, which bombs reach, is about 1,000.
const HIGHEST_RATIO: u64 = 100;
const ALWAYS_SAFE_SIZE: u64 = 16 << 20;
const BLOCK: usize = 64 << 10;
const MOST_CHECKPOINTS: u64 = 64;

pub struct Wheel {
    file: File,
    archive: RefCell<ZipArchive<BufReader<File>>>,
}

impl Wheel {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = open_regular(path)?;
        let archive = ZipArchive::new(BufReader::new(file.try_clone()?))
            .map_err(|error| damaged(format!("it is truncated or not a wheel ({error})")))?;
        Ok(Self { file, archive: RefCell::new(archive) })
    }

    pub fn names(&self) -> Vec<String> {
        self.archive.borrow().file_names().flatten().map(String::from).collect()
    }

    pub fn member(&self, name: &str) -> io::Result<Member> {
        let mut archive = self.archive.borrow_mut();
        let index = archive.index_for_name(name).ok_or(io::ErrorKind::NotFound)?;
        let entry = archive.by_index_raw(index)?;
        let (size, packed_size) = (entry.size(), entry.compressed_size());
        let start = entry.data_start().ok_or_else(|| damaged("its data cannot be located"))?;
        if size > LARGEST_MEMBER || (size > ALWAYS_SAFE_SIZE && size / HIGHEST_RATIO > packed_size) {
            return Err(damaged(format!(
                "it would inflate from {packed_size} to {size} bytes, beyond the limit of 100 times or 8 GiB"
            )));
        }
        let inflater = match entry.compression() {
            CompressionMethod::STORE => None,
            CompressionMethod::DEFLATE => Some(RefCell::new(Inflater::new())),
            _ => return Err(damaged("it is compressed with another method than deflate")),
        };
        Ok(Member { file: self.file.try_clone()?, start, packed_size, size, inflater })
    }
}

pub struct Member {
    file: File,
    start: u64,
    packed_size: u64,
    size: u64,
    inflater: Option<RefCell<Inflater>>,
}

/// A place in the stream from which inflating can go on.
#[derive(Clone)]
struct Cursor {
    state: Box<InflateState>,
    consumed: u64,
    produced: u64,
}

/// ELF keeps its tables at the end of the file and their subjects before them. Checkpoints
/// make each step back cost a fraction of the stream instead of a new pass over it.
struct Inflater {
    cursor: Cursor,
    /// The bytes just before `cursor.produced`.
    block: Vec<u8>,
    checkpoints: Vec<Cursor>,
}

impl Inflater {
    fn new() -> Self {
        let cursor = Cursor { state: InflateState::new_boxed(DataFormat::Raw), consumed: 0, produced: 0 };
        Self { checkpoints: vec![cursor.clone()], cursor, block: Vec::new() }
    }

    fn block_start(&self) -> u64 {
        self.cursor.produced - self.block.len() as u64
    }

    fn seek(&mut self, member: &Member, offset: u64) -> io::Result<()> {
        let nearest = self.checkpoints.iter().rfind(|checkpoint| checkpoint.produced <= offset);
        if let Some(nearest) = nearest.filter(|it| offset < self.block_start() || it.produced > self.cursor.produced) {
            self.cursor = nearest.clone();
            self.block.clear();
        }
        let spacing = (member.size / MOST_CHECKPOINTS).max(1 << 20);
        while self.cursor.produced <= offset {
            self.advance(member)?;
            if self.checkpoints.last().is_some_and(|last| self.cursor.produced >= last.produced + spacing) {
                self.checkpoints.push(self.cursor.clone());
            }
        }
        Ok(())
    }

    fn advance(&mut self, member: &Member) -> io::Result<()> {
        let cursor = &mut self.cursor;
        let mut input = [0; BLOCK / 2];
        let wanted = (member.packed_size - cursor.consumed).min(input.len() as u64) as usize;
        let length = member.file.read_at(&mut input[..wanted], member.start + cursor.consumed)?;
        self.block.resize(BLOCK, 0);
        let step = inflate(&mut cursor.state, &input[..length], &mut self.block, MZFlush::None);
        self.block.truncate(step.bytes_written);
        cursor.consumed += step.bytes_consumed as u64;
        cursor.produced += step.bytes_written as u64;
        if step.bytes_written == 0 && (step.bytes_consumed == 0 || step.status.is_err()) {
            return Err(damaged("its compressed data is damaged"));
        }
        Ok(())
    }
}

impl Source for Member {
    fn size(&self) -> u64 {
        self.size
    }

    fn fill(&self, mut offset: u64, mut buffer: &mut [u8]) -> io::Result<()> {
        let Some(inflater) = &self.inflater else {
            return self.file.read_exact_at(buffer, self.start.saturating_add(offset));
        };
        let mut inflater = inflater.borrow_mut();
        while !buffer.is_empty() {
            inflater.seek(self, offset)?;
            let ready = &inflater.block[(offset - inflater.block_start()) as usize..];
            let length = ready.len().min(buffer.len());
            buffer[..length].copy_from_slice(&ready[..length]);
            buffer = &mut buffer[length..];
            offset += length as u64;
        }
        Ok(())
    }
}
