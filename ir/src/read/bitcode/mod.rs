//! The reader of bitcode from LLVM 14 to 22.
//!
//! Blocks state their length, so the top level is read by finding them all and taking them in the
//! order in which they depend on one another. That leaves an [`Index`] from which bodies are read
//! independently.

mod attributes;
mod body;
mod constants;
mod debug_info;
mod globals;
mod instructions;
mod layout;
mod metadata;
mod stream;
mod types;

use std::ops::RangeInclusive;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use self::attributes::AttributeList;
pub(super) use self::body::BodyDecoder;
use self::stream::{BlockInfo, BlockSpan, Item, Record, truncated, unsupported};
use super::error::{ReadError, ReadErrorKind, Result};
use super::{ReadOptions, construct};
use crate::{Constant, Context, GlobalId, MdKind, Name, SyncScope, Type, VerifyError};

const MAGIC: &[u8] = b"BC\xc0\xde";
/// Darwin puts a header with this magic number in front.
const WRAPPER_MAGIC: &[u8] = b"\xde\xc0\x17\x0b";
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
pub(super) struct Index<'a> {
    /// The major version of the LLVM that wrote it.
    version: u32,
    discard_names: bool,
    info: BlockInfo,
    types: Vec<Type>,
    attribute_lists: Vec<AttributeList>,
    /// Symbols, then constants.
    values: Vec<Constant>,
    metadata: Vec<metadata::Slot>,
    metadata_kinds: FxHashMap<u64, MdKind>,
    bundle_tags: Vec<Name>,
    sync_scopes: Vec<SyncScope>,
    bodies: SecondaryMap<GlobalId, BlockSpan<'a>>,
    /// The blocks whose address the top level takes.
    taken_blocks: FxHashMap<GlobalId, Vec<u64>>,
}

impl Index<'_> {
    pub fn body_size(&self, function: GlobalId) -> usize {
        self.bodies[function].bytes.len()
    }
}

/// The content of the module's block.
#[derive(Default)]
struct Parts<'a> {
    records: Vec<(u64, Vec<u64>)>,
    blocks: Vec<BlockSpan<'a>>,
    strings: &'a [u8],
}

impl<'a> Parts<'a> {
    fn blocks(&self, id: u64) -> impl Iterator<Item = BlockSpan<'a>> {
        self.blocks.iter().copied().filter(move |block| block.id == id)
    }
}

fn invalid(error: VerifyError) -> ReadError {
    ReadError::new(ReadErrorKind::Invalid, 0, error)
}

pub(super) fn read_top_level<'a>(
    input: &'a [u8],
    options: &ReadOptions,
) -> Result<(Context, Index<'a>)> {
    let mut index = Index {
        version: *VERSIONS.end(),
        discard_names: options.discard_names,
        ..Index::default()
    };
    let parts = index.find_parts(unwrap(input).ok_or_else(truncated)?)?;
    let mut cx = Context::default();
    globals::read_settings(&mut cx, &parts, options.layout.as_ref())?;
    parts.blocks(block::TYPES).try_for_each(|block| index.read_types(&cx, block))?;
    index.read_attributes(&cx, &parts)?;
    index.read_names(&cx, &parts)?;
    index.read_globals(&mut cx, &parts)?;
    parts
        .blocks(block::METADATA)
        .try_for_each(|block| index.read_module_metadata(&mut cx, block))?;
    construct::finish_top_level(&mut cx).map_err(invalid)?;
    Ok((cx, index))
}

/// What follows the magic number.
fn unwrap(input: &[u8]) -> Option<&[u8]> {
    if !input.starts_with(WRAPPER_MAGIC) {
        return input.strip_prefix(MAGIC);
    }
    let word = |at: usize| Some(u32::from_le_bytes(*input.get(at..)?.first_chunk()?) as usize);
    input.get(word(8)?..)?.get(..word(12)?)?.strip_prefix(MAGIC)
}

impl<'a> Index<'a> {
    fn find_parts(&mut self, bytes: &'a [u8]) -> Result<Parts<'a>> {
        let (mut module, mut strings) = (None, None);
        for found in BlockSpan::top_level(bytes) {
            let found = found?;
            match found.id {
                block::IDENTIFICATION => found
                    .for_each(&BlockInfo::default(), |code, operands| {
                        self.identify(code, operands.text())
                    })?,
                block::MODULE if module.replace(found).is_some() => {
                    return Err(unsupported("the bitcode holds several modules"));
                }
                block::STRINGS => found.for_each(&self.info, |_, operands| {
                    strings = Some(operands.blob);
                    Ok(())
                })?,
                _ => {}
            }
        }
        let (module, strings) = module.zip(strings).ok_or_else(truncated)?;
        let (none, mut record) = (BlockInfo::default(), Record::default());
        let (mut cursor, mut parts) = (module.enter(&none), Parts { strings, ..Parts::default() });
        loop {
            match cursor.next(&mut record)? {
                Item::Record(code) => parts.records.push((code, record.operands.clone())),
                Item::Block(found) if found.id == block::INFO => {
                    self.info = BlockInfo::read(found)?
                }
                Item::Block(found) => parts.blocks.push(found),
                Item::End => return Ok(parts),
            }
        }
    }

    fn identify(&mut self, code: u64, content: Vec<u8>) -> Result<()> {
        const PRODUCER: u64 = 1;
        const EPOCH: u64 = 2;
        let producer = String::from_utf8_lossy(&content);
        let major = producer
            .strip_prefix("LLVM")
            .and_then(|version| version.split('.').next()?.parse().ok());
        let (first, last) = (VERSIONS.start(), VERSIONS.end());
        match (code, major) {
            (PRODUCER, Some(major)) if VERSIONS.contains(&major) => self.version = major,
            (PRODUCER, Some(major)) => {
                let age = if major > *last { "new" } else { "old" };
                return Err(unsupported(format_args!(
                    "the bitcode is too {age}: LLVM {major} wrote it, and only {first} to {last} can be read"
                )));
            }
            (EPOCH, _) if content != [0] => {
                return Err(unsupported("the bitcode is too new: its format is of a later epoch"));
            }
            _ => {}
        }
        Ok(())
    }

    /// The kinds of attachments, tags of bundles and scopes of atomics.
    fn read_names(&mut self, cx: &Context, parts: &Parts<'_>) -> Result<()> {
        for found in parts.blocks.iter().filter(|b| {
            matches!(b.id, block::METADATA_KINDS | block::BUNDLE_TAGS | block::SYNC_SCOPES)
        }) {
            found.for_each(&self.info, |_, mut operands| {
                match found.id {
                    block::METADATA_KINDS => self
                        .metadata_kinds
                        .extend([(operands.next()?, cx.md_kind(&operands.text()))]),
                    block::BUNDLE_TAGS => self.bundle_tags.push(cx.name(operands.text())),
                    _ => self.sync_scopes.push(
                        cx.sync_scope(&operands.text())
                            .ok_or_else(|| unsupported("too many `syncscope`s"))?,
                    ),
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}
