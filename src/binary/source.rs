//! Bounded random access to bytes, wherever they are kept.

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use super::{damaged, opened};

/// No table that we read whole comes near this.
const LARGEST_READ: u64 = 64 << 20;
const PAGE: u64 = 4096;

pub trait Source {
    fn size(&self) -> u64;

    /// Fills `buffer`, which the caller has checked lies within `size`.
    fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;

    fn bytes(&self, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        self.require(offset, length)?;
        if length > LARGEST_READ {
            return Err(damaged(format!("it declares a table of {length} bytes, above the limit of 64 MiB")));
        }
        let mut buffer = vec![0; length as usize];
        self.fill(offset, &mut buffer)?;
        Ok(buffer)
    }

    /// As `bytes`, but shorter where the file ends first.
    fn up_to(&self, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        self.bytes(offset, length.min(self.size().saturating_sub(offset)))
    }

    fn require(&self, offset: u64, length: u64) -> io::Result<()> {
        let end = offset.saturating_add(length);
        if end <= self.size() {
            return Ok(());
        }
        let message = format!("it is truncated: {} bytes long, but its contents reach byte {end}", self.size());
        Err(io::Error::new(io::ErrorKind::UnexpectedEof, message))
    }
}

impl Source for Vec<u8> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        buffer.copy_from_slice(&self[offset as usize..][..buffer.len()]);
        Ok(())
    }
}

/// Opens a regular file. A FIFO would block, and merely opening a device can wake it.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let metadata = path.metadata()?;
    let kind = metadata.file_type();
    if !kind.is_file() {
        let what = match () {
            () if kind.is_dir() => "a folder",
            () if kind.is_fifo() => "a pipe",
            () if kind.is_socket() => "a socket",
            () => "a device",
        };
        return Err(io::Error::new(io::ErrorKind::InvalidInput, format!("it is {what}, not a regular file")));
    }
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    opened::note((metadata.dev(), metadata.ino()));
    Ok(file)
}

/// Device and inode, which tell when two paths are one file.
pub type FileId = (u64, u64);

/// A file read with `pread` through a one-page buffer. Headers are small and far apart,
/// so mapping the file or reading ahead would fetch many times more from a network mount.
pub struct DiskFile {
    file: File,
    size: u64,
    pub id: FileId,
    page: RefCell<(u64, Vec<u8>)>,
}

impl DiskFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = open_regular(path)?;
        let metadata = file.metadata()?;
        // Only a hint, so a file system that refuses it is no worse off.
        let _ = rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::Random);
        Ok(Self { file, size: metadata.len(), id: (metadata.dev(), metadata.ino()), page: RefCell::default() })
    }
}

impl Source for DiskFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let end = offset + buffer.len() as u64;
        if buffer.len() as u64 >= PAGE {
            return self.file.read_exact_at(buffer, offset);
        }
        let (start, page) = &mut *self.page.borrow_mut();
        if offset < *start || end > *start + page.len() as u64 {
            *start = offset - offset % PAGE;
            page.resize((end.next_multiple_of(PAGE).min(self.size) - *start) as usize, 0);
            self.file.read_exact_at(page, *start).inspect_err(|_| *start = u64::MAX / 2)?;
        }
        buffer.copy_from_slice(&page[(offset - *start) as usize..][..buffer.len()]);
        Ok(())
    }
}

/// A stretch of another source: an archive's member.
pub struct Slice<'a> {
    whole: &'a dyn Source,
    start: u64,
    size: u64,
}

impl<'a> Slice<'a> {
    pub fn new(whole: &'a dyn Source, start: u64, size: u64) -> io::Result<Self> {
        whole.require(start, size).map(|()| Self { whole, start, size })
    }
}

impl Source for Slice<'_> {
    fn size(&self) -> u64 {
        self.size
    }

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.whole.fill(self.start + offset, buffer)
    }
}
