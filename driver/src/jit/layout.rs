//! Places an object's sections in one mapping, and gives each page the least access that it needs.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::*;
use object::read::elf::SectionHeader;

use super::error::Error;

const PAGE: usize = 4096;
/// An unwinder reads `.eh_frame` up to an entry of length zero.
const TERMINATOR: usize = 4;

/// The parts of the mapping, in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ImageSegment {
    Code,
    Constants,
    /// What each thread's variables start as.
    ThreadTemplate,
    Data,
    /// Last, so that a huge array does not push other variables out of the code's reach.
    Zeros,
}

/// Something that needs room: a section, a common symbol, or the stubs.
pub(super) struct Chunk<'a> {
    pub segment: ImageSegment,
    /// Chunks of one name lie together.
    pub name: &'a [u8],
    pub size: usize,
    pub align: usize,
}

impl<'a> Chunk<'a> {
    /// `None` for a section that is not loaded.
    pub fn of_section(header: &SectionHeader64<LE>, name: &'a [u8]) -> Result<Option<Self>, Error> {
        let has = |flag: u32| header.sh_flags(LE) & u64::from(flag) != 0;
        let segment = match header.sh_type(LE) {
            _ if !has(SHF_ALLOC) => return Ok(None),
            _ if has(SHF_EXECINSTR) && has(SHF_WRITE) => {
                return Err(Error::Unsupported(format!(
                    "the writable code in `{}`",
                    name.escape_ascii()
                )));
            }
            _ if has(SHF_EXECINSTR) => ImageSegment::Code,
            _ if has(SHF_TLS) => ImageSegment::ThreadTemplate,
            SHT_NOBITS => ImageSegment::Zeros,
            SHT_PROGBITS if has(SHF_WRITE) && !name.starts_with(b".data.rel.ro") => {
                ImageSegment::Data
            }
            _ => ImageSegment::Constants,
        };
        let size = header.sh_size(LE) as usize + if name == b".eh_frame" { TERMINATOR } else { 0 };
        Ok(Some(Self { segment, name, size, align: header.sh_addralign(LE) as usize }))
    }
}

pub(super) struct ImageLayout {
    /// Where each chunk starts.
    pub offsets: Vec<usize>,
    pub size: usize,
    /// What the start of the mapping must be a multiple of.
    pub align: usize,
    pub thread_template: Range<usize>,
    pub thread_align: usize,
    /// The end of the pages that are executable.
    pub code_end: usize,
    /// The end of the pages that are not writable.
    pub constants_end: usize,
}

impl ImageLayout {
    /// Constants get pages of their own, unless they fit into one with the code. That halves the
    /// cost of a small module.
    pub fn new(chunks: &[Option<Chunk<'_>>]) -> Self {
        let mut order = Vec::new();
        for (index, chunk) in chunks.iter().enumerate() {
            if let Some(chunk) = chunk {
                order.push((index, chunk));
            }
        }
        order.sort_by_key(|(_, chunk)| (chunk.segment, chunk.name));

        let mut align = PAGE;
        let mut thread_align = 1;
        // An upper bound: a chunk may be padded to its own alignment, and then to its segment's.
        let mut read_only_size = 0;
        for (_, chunk) in &order {
            align = align.max(chunk.align);
            if chunk.segment == ImageSegment::ThreadTemplate {
                thread_align = thread_align.max(chunk.align);
            }
            if chunk.segment < ImageSegment::Data {
                read_only_size += chunk.size + 2 * chunk.align;
            }
        }

        let mut offsets = vec![0; chunks.len()];
        let mut end = 0usize;
        let mut place = |segment, boundary: usize| {
            end = end.next_multiple_of(boundary);
            let start = end;
            for &(index, chunk) in order.iter().filter(|(_, chunk)| chunk.segment == segment) {
                offsets[index] = end.next_multiple_of(chunk.align.max(1));
                end = offsets[index] + chunk.size;
            }
            start..end
        };

        let code = place(ImageSegment::Code, 1);
        place(ImageSegment::Constants, if read_only_size <= PAGE { 1 } else { PAGE });
        let thread_template = place(ImageSegment::ThreadTemplate, thread_align);
        let constants_end = place(ImageSegment::Data, PAGE).start;
        let size = place(ImageSegment::Zeros, 1).end.max(PAGE);

        let code_end = code.end.next_multiple_of(PAGE);
        Self { offsets, size, align, thread_template, thread_align, code_end, constants_end }
    }

    /// The bytes to map, so that an aligned start can be found among them.
    pub fn padded_size(&self) -> usize {
        self.size + self.align - PAGE
    }
}
