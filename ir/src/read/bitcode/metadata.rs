//! Blocks of metadata.
//!
//! Strings, values and nodes share one series of numbers, which a function's block continues from
//! the module's. Strings and values come first in each block, so only nodes can be mentioned before
//! their record.

use rustc_hash::FxHashMap;

use super::ModuleIndex;
use super::bits::{BitReader, LENGTH_VBR};
use super::debug_info::Vocabulary;
use super::error::{corrupt, no_such};
use super::record::{Operands, Record, has_bit, to_index};
use super::stream::BlockSpan;
use crate::read::error::Result;
use crate::{Constant, Context, Location, Md, MdKind, Metadata, Name, Type};

// Record codes. Those of debug information are in `debug_layouts`.
const VALUE: u64 = 2;
const TUPLE: u64 = 3;
/// Names the next list.
const NAME: u64 = 4;
const DISTINCT_TUPLE: u64 = 5;
const LOCATION: u64 = 7;
const NAMED_LIST: u64 = 10;
const STRINGS: u64 = 35;
const SYMBOL_ATTACHMENTS: u64 = 36;
const INDEX_OFFSET: u64 = 38;
const INDEX: u64 = 39;
const ARGUMENT_LIST: u64 = 46;

/// In the first operand of a location or of a node of debug information.
const DISTINCT_BIT: u32 = 0;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Uniquing {
    Uniqued,
    Distinct,
}

impl Uniquing {
    fn from_flags(flags: u64) -> Self {
        if has_bit(flags, DISTINCT_BIT) { Self::Distinct } else { Self::Uniqued }
    }
}

struct SymbolAttachments {
    symbol: Constant,
    list: Vec<(MdKind, Md)>,
}

/// What a metadata number stands for.
#[derive(Clone, Copy)]
pub(super) enum MetadataEntry {
    Node(Md),
    String(Name),
    /// A value of the module or of the function, by its number.
    Value(Type, u64),
    /// A `!DIArgList`, whose numbers are this part of [`MetadataTable::arguments`].
    Arguments {
        start: u32,
        end: u32,
    },
}

/// The metadata of the module, and after it that of a block being read.
pub(super) struct MetadataTable<'r> {
    pub cx: &'r Context,
    index: &'r ModuleIndex<'r>,
    pub vocabulary: Vocabulary,
    /// What follows the entries of the index.
    own: Vec<MetadataEntry>,
    pub arguments: Vec<u64>,
    /// The constants of the function, which metadata may mention too.
    pub local_constants: Vec<Constant>,
    /// The value number of the first of those.
    pub first_local_constant: usize,
    /// The nodes that are mentioned but not yet defined, by number.
    forward_refs: FxHashMap<usize, Md>,
    next_list_name: Name,
    named_lists: Vec<(Name, Vec<Md>)>,
    symbol_attachments: Vec<SymbolAttachments>,
}

impl ModuleIndex<'_> {
    pub(super) fn read_module_metadata(
        &mut self,
        cx: &mut Context,
        block: BlockSpan<'_>,
    ) -> Result<()> {
        let mut table = MetadataTable::new(cx, self);
        table.read(block)?;
        let MetadataTable { own, named_lists, symbol_attachments, .. } = table;
        self.metadata.extend(own);
        cx.named_metadata.extend(named_lists);
        for SymbolAttachments { symbol, list } in symbol_attachments {
            let Constant::Global(_, id) = symbol else { return Err(no_such("symbol")) };
            cx.global_mut(id).attachments = cx.intern_attachments(&list);
        }
        Ok(())
    }
}

impl<'r> MetadataTable<'r> {
    pub fn new(cx: &'r Context, index: &'r ModuleIndex<'r>) -> Self {
        Self {
            cx,
            index,
            vocabulary: Vocabulary::default(),
            own: Vec::new(),
            arguments: Vec::new(),
            local_constants: Vec::new(),
            first_local_constant: 0,
            forward_refs: FxHashMap::default(),
            next_list_name: Name::EMPTY,
            named_lists: Vec::new(),
            symbol_attachments: Vec::new(),
        }
    }

    /// Forgets what belongs to the last function.
    pub fn clear(&mut self) {
        self.own.clear();
        self.arguments.clear();
        self.local_constants.clear();
        self.forward_refs.clear();
    }

    pub fn read(&mut self, block: BlockSpan<'_>) -> Result<()> {
        let mut records = block.records(&self.index.info);
        while let Some(Record { code, operands }) = records.next()? {
            self.record(code, operands)?;
        }
        // A node that stays undefined would panic when it is read, so it becomes an empty tuple.
        let mut is_any_missing = false;
        for (_, md) in self.forward_refs.drain() {
            is_any_missing |= self.cx.define_metadata(md, Metadata::Tuple([].into()));
        }
        if is_any_missing { Err(no_such("metadata node")) } else { Ok(()) }
    }

    fn record(&mut self, code: u64, mut operands: Operands<'_, '_>) -> Result<()> {
        match code {
            STRINGS => self.strings(operands)?,
            VALUE => {
                let ty = operands.pick(&self.index.types, "type")?;
                self.own.push(MetadataEntry::Value(ty, operands.next()?));
            }
            ARGUMENT_LIST => {
                let start = self.arguments.len() as u32;
                self.arguments.extend_from_slice(operands.rest);
                self.own.push(MetadataEntry::Arguments { start, end: self.arguments.len() as u32 });
            }
            NAME => self.next_list_name = self.cx.name(operands.text()),
            NAMED_LIST => {
                let mut nodes = Vec::with_capacity(operands.rest.len());
                for &number in operands.rest {
                    nodes.push(self.node(number)?);
                }
                self.named_lists.push((self.next_list_name, nodes));
            }
            SYMBOL_ATTACHMENTS => {
                let symbol = operands.pick(&self.index.values, "symbol")?;
                let list = self.attachment_list(operands)?;
                self.symbol_attachments.push(SymbolAttachments { symbol, list });
            }
            // These serve only a reader that skips nodes.
            INDEX_OFFSET | INDEX => {}
            TUPLE | DISTINCT_TUPLE => {
                let uniquing = if code == TUPLE { Uniquing::Uniqued } else { Uniquing::Distinct };
                let list = self.list(operands.rest)?;
                self.define(Metadata::Tuple(list), uniquing);
            }
            LOCATION => {
                let uniquing = Uniquing::from_flags(operands.next()?);
                let location = self.location(operands, 0)?;
                self.define(Metadata::Location(location), uniquing);
            }
            _ => {
                let node = self.special_node(code, operands)?;
                self.define(Metadata::Special(node), Uniquing::from_flags(operands.next()?));
            }
        }
        Ok(())
    }

    /// `[count, offset]`, and a blob with the lengths of all strings and, from that offset on,
    /// their characters.
    fn strings(&mut self, operands: Operands<'_, '_>) -> Result<()> {
        let malformed = || corrupt("metadata strings are malformed");
        let &[count, offset] = operands.rest else { return Err(malformed()) };
        let (lengths, mut characters) =
            operands.blob.split_at_checked(to_index(offset)).ok_or_else(malformed)?;
        let mut lengths = BitReader::new(lengths);
        if count > lengths.remaining() as u64 {
            return Err(malformed());
        }
        for _ in 0..count {
            let length = to_index(lengths.vbr(LENGTH_VBR));
            let string = characters.split_off(..length).ok_or_else(malformed)?;
            self.own.push(MetadataEntry::String(self.cx.name(string)));
        }
        Ok(())
    }

    /// Gives the next number to a node.
    fn define(&mut self, content: Metadata, uniquing: Uniquing) {
        let number = self.index.metadata.len() + self.own.len();
        let forward_ref = self.forward_refs.remove(&number);
        let distinct = uniquing == Uniquing::Distinct;
        let md = if forward_ref.is_none() && !distinct && matches!(content, Metadata::Location(_)) {
            // An instruction spells out its location, which a debug record may name too.
            self.cx.intern_metadata(content)
        } else {
            let md = forward_ref.unwrap_or_else(|| self.cx.reserve_metadata(false));
            self.cx.fill_metadata(md, content, distinct);
            md
        };
        self.own.push(MetadataEntry::Node(md));
    }

    /// The nodes that the function has defined.
    pub fn own_nodes(&self) -> impl Iterator<Item = Md> {
        self.own.iter().filter_map(|entry| match *entry {
            MetadataEntry::Node(md) => Some(md),
            _ => None,
        })
    }

    /// What is defined with this number so far.
    #[inline]
    pub fn entry(&self, number: u64) -> Option<MetadataEntry> {
        let number = to_index(number);
        let shared = &self.index.metadata;
        shared.get(number).or_else(|| self.own.get(number - shared.len())).copied()
    }

    /// A node that is defined already.
    #[inline]
    pub fn defined_node(&self, number: u64) -> Result<Md> {
        if let Some(MetadataEntry::Node(md)) = self.entry(number) {
            Ok(md)
        } else {
            Err(no_such("metadata node"))
        }
    }

    /// The constant with this value number.
    pub fn constant(&self, number: u64) -> Option<Constant> {
        let number = to_index(number);
        if let Some(&constant) = self.index.values.get(number) {
            return Some(constant);
        }
        self.local_constants.get(number.checked_sub(self.first_local_constant)?).copied()
    }

    /// A node, which may be defined later in the block.
    fn node(&mut self, number: u64) -> Result<Md> {
        if self.entry(number).is_some() {
            return self.defined_node(number);
        }
        Ok(*self
            .forward_refs
            .entry(number as usize)
            .or_insert_with(|| self.cx.reserve_metadata(false)))
    }

    /// A node, string or constant.
    pub fn metadata(&mut self, number: u64) -> Result<Md> {
        let content = match self.entry(number) {
            Some(MetadataEntry::String(text)) => Metadata::String(text),
            Some(MetadataEntry::Value(_, value)) => {
                Metadata::Constant(self.constant(value).ok_or_else(|| no_such("constant"))?)
            }
            _ => return self.node(number),
        };
        Ok(self.cx.intern_metadata(content))
    }

    /// Numbers counted from 1, with 0 for `null`.
    pub fn list(&mut self, numbers: &[u64]) -> Result<Box<[Option<Md>]>> {
        let mut list = Vec::with_capacity(numbers.len());
        for &number in numbers {
            list.push(match number {
                0 => None,
                _ => Some(self.metadata(number - 1)?),
            });
        }
        Ok(list.into())
    }

    /// A location whose scope is counted from `first_scope`.
    #[inline]
    pub fn location(
        &mut self,
        mut operands: Operands<'_, '_>,
        first_scope: u64,
    ) -> Result<Location> {
        Ok(Location {
            line: operands.next()? as u32,
            column: operands.next()? as u32,
            scope: self.node(operands.next()?.wrapping_sub(first_scope))?,
            inlined_at: match operands.next()? {
                0 => None,
                number => Some(self.node(number - 1)?),
            },
            implicit_code: operands.optional() != 0,
            atom_group: operands.optional(),
            atom_rank: operands.optional() as u8,
        })
    }

    /// Whether a node has been mentioned that no block has defined.
    #[inline]
    pub fn has_forward_refs(&self) -> bool {
        !self.forward_refs.is_empty()
    }

    /// Pairs of a kind and a node.
    pub fn attachment_list(&self, operands: Operands<'_, '_>) -> Result<Vec<(MdKind, Md)>> {
        let (pairs, _) = operands.rest.as_chunks();
        let mut list = Vec::with_capacity(pairs.len());
        for [kind, node] in pairs {
            let kind =
                self.index.metadata_kinds.get(kind).ok_or_else(|| no_such("kind of attachment"))?;
            list.push((*kind, self.defined_node(*node)?));
        }
        Ok(list)
    }
}
