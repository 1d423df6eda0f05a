//! The reader of bitcode from LLVM 14 to 22.
//!
//! Bitcode is a [`stream`] of nested blocks, which hold [`record`]s:
//!
//! ```text
//! identification        the version of LLVM
//! module                records of settings and symbols
//!   types, attributes, constants, metadata, tables of names
//!   function            one for each body, with a record for each instruction
//!     constants, metadata, names of values, attachments
//! strings               the names of the symbols
//! ```
//!
//! Blocks state their length, so the top level is read by finding them all and taking them in the
//! order in which they depend on one another. That leaves a [`ModuleIndex`] from which bodies are
//! read independently.

mod abbreviation;
mod attributes;
mod bits;
mod body;
mod constants;
mod debug_info;
mod debug_layouts;
mod error;
mod globals;
mod layout;
mod metadata;
mod operations;
mod record;
mod stream;
mod types;

use std::ops::RangeInclusive;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use self::attributes::AttributeList;
use self::bits::BitReader;
pub(super) use self::body::BodyDecoder;
use self::error::{invalid, truncated, unsupported};
use self::record::{Record, RecordBuffer};
use self::stream::{BlockInfo, BlockSpan, Item};
use super::error::Result;
use super::{ReadOptions, construct};
use crate::{Constant, Context, GlobalId, MdKind, Name, SyncScope, Type};

const MAGIC: &[u8] = b"BC\xc0\xde";
/// Darwin puts a header with this magic number in front.
const WRAPPER_MAGIC: &[u8] = b"\xde\xc0\x17\x0b";
// Where that header has the offset and the size of the bitcode, in bytes from its start.
const WRAPPER_OFFSET_FIELD: usize = 8;
const WRAPPER_SIZE_FIELD: usize = 12;
/// The major versions of LLVM whose bitcode can be read.
const VERSIONS: RangeInclusive<u32> = 14..=22;

/// The ids of blocks.
mod block {
    pub const INFO: u64 = 0;
    pub const MODULE: u64 = 8;
    pub const ATTRIBUTE_LISTS: u64 = 9;
    pub const ATTRIBUTE_GROUPS: u64 = 10;
    pub const CONSTANTS: u64 = 11;
    pub const FUNCTION: u64 = 12;
    pub const IDENTIFICATION: u64 = 13;
    pub const VALUE_NAMES: u64 = 14;
    pub const METADATA: u64 = 15;
    pub const ATTACHMENTS: u64 = 16;
    pub const TYPES: u64 = 17;
    pub const BUNDLE_TAGS: u64 = 21;
    pub const METADATA_KINDS: u64 = 22;
    pub const STRINGS: u64 = 23;
    pub const SYNC_SCOPES: u64 = 26;
}

/// Whether `input` begins with one of the magic numbers of bitcode.
pub fn is_bitcode(input: &[u8]) -> bool {
    input.starts_with(MAGIC) || input.starts_with(WRAPPER_MAGIC)
}

/// The module's tables, by the numbers that records use.
#[derive(Default)]
pub(super) struct ModuleIndex<'a> {
    /// The major version of the LLVM that wrote it.
    version: u32,
    discard_names: bool,
    info: BlockInfo,
    types: Vec<Type>,
    attribute_lists: Vec<AttributeList>,
    /// Symbols, then constants.
    values: Vec<Constant>,
    metadata: Vec<metadata::MetadataEntry>,
    metadata_kinds: FxHashMap<u64, MdKind>,
    bundle_tags: Vec<Name>,
    sync_scopes: Vec<SyncScope>,
    bodies: SecondaryMap<GlobalId, BlockSpan<'a>>,
    /// The blocks whose address the top level takes.
    taken_blocks: FxHashMap<GlobalId, Vec<u64>>,
}

impl ModuleIndex<'_> {
    /// In bytes; 0 for a symbol without a body.
    pub fn body_size(&self, function: GlobalId) -> usize {
        self.bodies[function].bytes.len()
    }
}

/// A record of the module's own block, kept until the tables that it refers to are read.
struct ModuleRecord {
    code: u64,
    operands: Vec<u64>,
}

/// The content of the module's block, and the table of strings that goes with it.
#[derive(Default)]
struct ModuleBlock<'a> {
    records: Vec<ModuleRecord>,
    blocks: Vec<BlockSpan<'a>>,
    strings: &'a [u8],
}

impl<'a> ModuleBlock<'a> {
    fn blocks(&self, id: u64) -> impl Iterator<Item = BlockSpan<'a>> {
        self.blocks.iter().copied().filter(move |block| block.id == id)
    }
}

pub(super) fn read_top_level<'a>(
    input: &'a [u8],
    options: &ReadOptions,
) -> Result<(Context, ModuleIndex<'a>)> {
    let mut index = ModuleIndex {
        version: *VERSIONS.end(),
        discard_names: options.discard_names,
        ..ModuleIndex::default()
    };
    let module = index.find_module(strip_header(input).ok_or_else(truncated)?)?;
    let mut cx = Context::default();
    globals::read_settings(&mut cx, &module, options.layout.as_ref())?;
    for block in module.blocks(block::TYPES) {
        index.read_types(&cx, block)?;
    }
    index.read_attributes(&cx, &module)?;
    index.read_name_tables(&cx, &module)?;
    index.read_globals(&mut cx, &module)?;
    for block in module.blocks(block::METADATA) {
        index.read_module_metadata(&mut cx, block)?;
    }
    construct::finish_top_level(&mut cx).map_err(invalid)?;
    Ok((cx, index))
}

/// What follows the magic number.
fn strip_header(input: &[u8]) -> Option<&[u8]> {
    if !input.starts_with(WRAPPER_MAGIC) {
        return input.strip_prefix(MAGIC);
    }
    let field = |at: usize| Some(u32::from_le_bytes(*input.get(at..)?.first_chunk()?) as usize);
    let offset = field(WRAPPER_OFFSET_FIELD)?;
    let size = field(WRAPPER_SIZE_FIELD)?;
    input.get(offset..)?.get(..size)?.strip_prefix(MAGIC)
}

impl<'a> ModuleIndex<'a> {
    /// Goes through the outermost blocks.
    fn find_module(&mut self, bytes: &'a [u8]) -> Result<ModuleBlock<'a>> {
        let mut bits = BitReader::new(bytes);
        let mut module = None;
        let mut strings = None;
        while let Some(found) = BlockSpan::read_outermost(&mut bits)? {
            match found.id {
                block::IDENTIFICATION => self.read_identification(found)?,
                block::MODULE if module.is_some() => {
                    return Err(unsupported("the bitcode holds several modules"));
                }
                block::MODULE => module = Some(found),
                block::STRINGS => {
                    let mut records = found.records(&self.info);
                    while let Some(record) = records.next()? {
                        strings = Some(record.operands.blob);
                    }
                }
                _ => {}
            }
        }
        let (module, strings) = module.zip(strings).ok_or_else(truncated)?;
        self.scan_module(module, strings)
    }

    /// Collects the records and inner blocks of the module.
    fn scan_module(&mut self, span: BlockSpan<'a>, strings: &'a [u8]) -> Result<ModuleBlock<'a>> {
        let no_info = BlockInfo::default();
        let mut cursor = span.enter(&no_info);
        let mut buffer = RecordBuffer::new();
        let mut module = ModuleBlock { strings, ..ModuleBlock::default() };
        loop {
            match cursor.next(&mut buffer)? {
                Item::Record(code) => {
                    module.records.push(ModuleRecord { code, operands: buffer.numbers.clone() });
                }
                Item::Block(found) if found.id == block::INFO => {
                    self.info = BlockInfo::read(found)?;
                }
                Item::Block(found) => module.blocks.push(found),
                Item::End => return Ok(module),
            }
        }
    }

    fn read_identification(&mut self, block: BlockSpan<'_>) -> Result<()> {
        const PRODUCER: u64 = 1;
        const EPOCH: u64 = 2;
        let no_info = BlockInfo::default();
        let mut records = block.records(&no_info);
        while let Some(Record { code, operands }) = records.next()? {
            match code {
                PRODUCER => self.set_version(&String::from_utf8_lossy(&operands.text()))?,
                EPOCH if operands.text() != [0] => {
                    return Err(unsupported(
                        "the bitcode is too new: its format is of a later epoch",
                    ));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Takes the version from a name such as `LLVM22.1.0`. Any other name leaves it as it is.
    fn set_version(&mut self, producer: &str) -> Result<()> {
        let major = producer
            .strip_prefix("LLVM")
            .and_then(|version| version.split('.').next()?.parse().ok());
        let Some(major) = major else { return Ok(()) };
        if !VERSIONS.contains(&major) {
            let (first, last) = VERSIONS.into_inner();
            let age = if major > last { "new" } else { "old" };
            return Err(unsupported(format_args!(
                "the bitcode is too {age}: LLVM {major} wrote it, \
                 and only {first} to {last} can be read"
            )));
        }
        self.version = major;
        Ok(())
    }

    /// The kinds of attachments, tags of bundles and scopes of atomics.
    fn read_name_tables(&mut self, cx: &Context, module: &ModuleBlock<'_>) -> Result<()> {
        for table in &module.blocks {
            if !matches!(table.id, block::METADATA_KINDS | block::BUNDLE_TAGS | block::SYNC_SCOPES)
            {
                continue;
            }
            let mut records = table.records(&self.info);
            while let Some(Record { mut operands, .. }) = records.next()? {
                match table.id {
                    block::METADATA_KINDS => {
                        let number = operands.next()?;
                        self.metadata_kinds.insert(number, cx.md_kind(&operands.text()));
                    }
                    block::BUNDLE_TAGS => self.bundle_tags.push(cx.name(operands.text())),
                    _ => {
                        let scope = cx.sync_scope(&operands.text());
                        self.sync_scopes
                            .push(scope.ok_or_else(|| unsupported("too many `syncscope`s"))?);
                    }
                }
            }
        }
        Ok(())
    }
}
