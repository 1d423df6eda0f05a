//! Input and output files. An output file appears whole or not at all.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Deref;
use std::os::fd::{FromRawFd, RawFd};
use std::path::Path;

use gepard::codegen::SparseBytes;
use memmap2::{Mmap, MmapOptions};

use super::temporary;
use crate::failure::Failure;

/// How many links Linux follows for one path.
const MAX_LINKS: usize = 40;

pub fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

/// Whatever its case.
pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

/// The bytes of an input.
pub enum Contents {
    Mapped(Mmap),
    /// From a pipe or device.
    Streamed(Vec<u8>),
}

impl Deref for Contents {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(bytes) => bytes,
            Self::Streamed(bytes) => bytes,
        }
    }
}

pub fn read(path: &Path) -> Result<Contents, Failure> {
    let contents = if is_standard_stream(path) {
        stream(io::stdin())
    } else {
        map(path, MmapOptions::new().populate())
    };
    contents.map_err(|error| Failure::unreadable(path, error))
}

/// Unlike [`read`], it loads only the pages that are looked at.
pub fn map_lazily(path: &Path) -> io::Result<Contents> {
    map(path, &MmapOptions::new())
}

fn stream(mut source: impl Read) -> io::Result<Contents> {
    let mut bytes = Vec::new();
    source.read_to_end(&mut bytes)?;
    Ok(Contents::Streamed(bytes))
}

#[allow(unsafe_code)]
fn map(path: &Path, options: &MmapOptions) -> io::Result<Contents> {
    let file = File::open(path)?;
    if !file.metadata()?.is_file() {
        return stream(file);
    }
    // SAFETY: the mapping is only read, and an output replaces a file without changing it. Like
    // every compiler that maps its input, we rely on no other process changing the file meanwhile.
    unsafe { options.map(&file) }.map(Contents::Mapped)
}

/// Replaces the file or link at `path` by what `fill` writes, or leaves it as it was. A descriptor,
/// device or pipe is written to instead.
pub fn write(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Failure> {
    write_to_stream_or_file(path, fill).map_err(|error| Failure::unwritable(path, error))
}

fn write_to_stream_or_file(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    if is_standard_stream(path) {
        fill(&mut io::stdout().lock())?;
        return io::stdout().flush();
    }
    match open_stream(path)? {
        Some(mut stream) => fill(&mut stream),
        None => replace(path, fill),
    }
}

/// Opens an output that cannot be replaced, because renaming over it would destroy it or lose what
/// else goes there.
fn open_stream(path: &Path) -> io::Result<Option<File>> {
    if path.symlink_metadata().map_or(true, |metadata| metadata.is_file()) {
        return Ok(None);
    }
    let descriptor = Descriptor::behind(path);
    if let Some(Descriptor::Own(number)) = descriptor {
        return duplicate(number).map(Some);
    }
    if descriptor.is_none() && path.metadata().map_or(true, |target| target.is_file()) {
        return Ok(None);
    }
    File::options().write(true).append(descriptor.is_some()).open(path).map(Some)
}

/// An entry of `/proc/PID/fd`, where `/dev/stdout` and `/dev/fd/N` lead.
enum Descriptor {
    Own(RawFd),
    OfAnotherProcess,
}

impl Descriptor {
    /// The one that `path` is, or that a chain of links leads through.
    fn behind(path: &Path) -> Option<Self> {
        let mut path = std::path::absolute(path).ok()?;
        for _ in 0..MAX_LINKS {
            let folder = path.parent()?.canonicalize().ok()?;
            if folder.starts_with("/proc") && folder.ends_with("fd") {
                let number = path.file_name()?.to_str()?.parse().ok()?;
                let is_own = folder.starts_with(Path::new("/proc/self").canonicalize().ok()?);
                return Some(if is_own { Self::Own(number) } else { Self::OfAnotherProcess });
            }
            path = folder.join(path.read_link().ok()?);
        }
        None
    }
}

/// Unlike a file that is opened anew, a duplicate shares its position with whoever else writes to
/// the descriptor.
#[allow(unsafe_code)]
fn duplicate(descriptor: RawFd) -> io::Result<File> {
    // SAFETY: the call fails unless the descriptor is open, and otherwise returns a new one that
    // nothing else owns.
    unsafe {
        match libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 0) {
            -1 => Err(io::Error::last_os_error()),
            copy => Ok(File::from_raw_fd(copy)),
        }
    }
}

fn replace(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut draft = temporary::draft_in(path.parent().unwrap_or(path))?;
    let mut sparse = SparseFile { file: draft.as_file_mut(), hole: 0 };
    fill(&mut sparse)?;
    sparse.flush()?;
    draft.persist(path)?;
    Ok(())
}

/// A new file in which long runs of zeros take no room on the disk.
struct SparseFile<'a> {
    file: &'a mut File,
    /// How many zeros are still to be written.
    hole: i64,
}

impl Write for SparseFile<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.len() >= SparseBytes::HOLE && is_all_zeros(bytes) {
            self.hole += bytes.len() as i64;
            return Ok(bytes.len());
        }
        self.flush()?;
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.hole > 0 {
            let end = self.file.seek(SeekFrom::Current(self.hole))?;
            self.hole = 0;
            self.file.set_len(end)?;
        }
        Ok(())
    }
}

/// Compares the bytes with themselves shifted by one, which is a single fast `memcmp`.
fn is_all_zeros(bytes: &[u8]) -> bool {
    bytes[0] == 0 && bytes[1..] == bytes[..bytes.len() - 1]
}
