//! Places an object's sections in one mapping, and gives each page the least access that it needs.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::*;
use object::read::elf::SectionHeader;

use super::Error;

const PAGE: usize = 4096;
/// An unwinder reads `.eh_frame` up to an entry of length zero.
const TERMINATOR: usize = 4;

/// The parts of the mapping, in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Segment {
    Code,
    Constants,
    /// What each thread's variables start as.
    ThreadTemplate,
    Data,
    /// Last, so that a huge array does not push other variables out of the code's reach.
    Zeros,
}

/// Something that needs room.
pub(super) struct Item<'a> {
    pub segment: Segment,
    /// Items of one name lie together.
    pub name: &'a [u8],
    pub size: usize,
    pub align: usize,
}

impl<'a> Item<'a> {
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
            _ if has(SHF_EXECINSTR) => Segment::Code,
            _ if has(SHF_TLS) => Segment::ThreadTemplate,
            SHT_NOBITS => Segment::Zeros,
            SHT_PROGBITS if has(SHF_WRITE) && !name.starts_with(b".data.rel.ro") => Segment::Data,
            _ => Segment::Constants,
        };
        let size = header.sh_size(LE) as usize + if name == b".eh_frame" { TERMINATOR } else { 0 };
        Ok(Some(Self { segment, name, size, align: header.sh_addralign(LE) as usize }))
    }
}

pub(super) struct Layout {
    /// Where each item starts.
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

impl Layout {
    /// Constants get pages of their own, unless they fit into one with the code. That halves the
    /// cost of a small module.
    pub fn new(items: &[Option<Item<'_>>]) -> Self {
        let mut order: Vec<_> =
            items.iter().enumerate().filter_map(|(at, item)| Some((at, item.as_ref()?))).collect();
        order.sort_by_key(|(_, item)| (item.segment, item.name));
        let within = |segment| order.iter().filter(move |(_, item)| item.segment == segment);
        let align_of = |segment| within(segment).fold(1, |most, (_, item)| most.max(item.align));
        let fixed = order.iter().filter(|(_, item)| item.segment < Segment::Data);
        let is_small = fixed.map(|(_, item)| item.size + 2 * item.align).sum::<usize>() <= PAGE;

        let (mut offsets, mut end) = (vec![0; items.len()], 0usize);
        let mut place = |segment, boundary: usize| {
            end = end.next_multiple_of(boundary);
            let start = end;
            for &(index, item) in within(segment) {
                offsets[index] = end.next_multiple_of(item.align.max(1));
                end = offsets[index] + item.size;
            }
            start..end
        };
        let thread_align = align_of(Segment::ThreadTemplate);
        let code = place(Segment::Code, 1);
        place(Segment::Constants, if is_small { 1 } else { PAGE });
        let thread_template = place(Segment::ThreadTemplate, thread_align);
        let constants_end = place(Segment::Data, PAGE).start;
        let size = place(Segment::Zeros, 1).end.max(PAGE);
        let align = order.iter().fold(PAGE, |most, (_, item)| most.max(item.align));
        let code_end = code.end.next_multiple_of(PAGE);
        Self { offsets, size, align, thread_template, thread_align, code_end, constants_end }
    }

    /// The bytes to map, so that an aligned start can be found among them.
    pub fn padded_size(&self) -> usize {
        self.size + self.align - PAGE
    }
}
