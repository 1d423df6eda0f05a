//! Blocks of metadata. Strings and values come first in each, so only nodes are mentioned early.

use rustc_hash::FxHashMap;

use super::Index;
use super::debug_info::Vocabulary;
use super::stream::{Bits, BlockSpan, Operands, corrupt, no_such};
use crate::read::error::Result;
use crate::{Constant, Context, Location, Md, MdKind, Metadata, Name, Type};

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

/// What a metadata number stands for.
#[derive(Clone, Copy)]
pub(super) enum Slot {
    Node(Md),
    String(Name),
    /// A value of the module or of the function, by its number.
    Value(Type, u64),
    /// The start and end of its numbers in [`Nodes::arguments`].
    Arguments(u32, u32),
}

/// The metadata of the module, and after it that of a block being read.
pub(super) struct Nodes<'r> {
    pub cx: &'r Context,
    index: &'r Index<'r>,
    pub vocabulary: Vocabulary,
    pub own: Vec<Slot>,
    pub arguments: Vec<u64>,
    /// The function's constants, and the number of the first.
    pub constants: (usize, Vec<Constant>),
    early: FxHashMap<usize, Md>,
    name: Name,
    named: Vec<(Name, Vec<Md>)>,
    attachments: Vec<(Constant, Vec<(MdKind, Md)>)>,
}

impl Index<'_> {
    pub(super) fn read_module_metadata(
        &mut self,
        cx: &mut Context,
        block: BlockSpan<'_>,
    ) -> Result<()> {
        let mut nodes = Nodes::new(cx, self);
        nodes.read(block)?;
        let Nodes { own, named, attachments, .. } = nodes;
        self.metadata.extend(own);
        cx.named_metadata.extend(named);
        for (symbol, list) in attachments {
            let Constant::Global(_, id) = symbol else { return Err(no_such("symbol")) };
            cx.global_mut(id).attachments = cx.intern_attachments(&list);
        }
        Ok(())
    }
}

impl<'r> Nodes<'r> {
    pub fn new(cx: &'r Context, index: &'r Index<'r>) -> Self {
        let (vocabulary, own, arguments, constants, early, named, attachments) = Default::default();
        Self {
            cx,
            index,
            vocabulary,
            own,
            arguments,
            constants,
            early,
            name: Name::EMPTY,
            named,
            attachments,
        }
    }

    pub fn clear(&mut self) {
        self.own.clear();
        self.arguments.clear();
        self.early.clear();
    }

    pub fn read(&mut self, block: BlockSpan<'_>) -> Result<()> {
        block.for_each(&self.index.info, |code, operands| self.record(code, operands))?;
        // Nothing may be left that panics when it is read.
        let missing = self
            .early
            .drain()
            .filter(|&(_, md)| self.cx.define_metadata(md, Metadata::Tuple([].into())))
            .count();
        if missing == 0 { Ok(()) } else { Err(no_such("metadata node")) }
    }

    fn record(&mut self, code: u64, mut operands: Operands<'_, '_>) -> Result<()> {
        match code {
            STRINGS => {
                self.strings(operands).ok_or_else(|| corrupt("metadata strings are malformed"))?
            }
            VALUE => self
                .own
                .push(Slot::Value(operands.pick(&self.index.types, "type")?, operands.next()?)),
            ARGUMENT_LIST => {
                let start = self.arguments.len() as u32;
                self.arguments.extend_from_slice(operands.rest);
                self.own.push(Slot::Arguments(start, self.arguments.len() as u32));
            }
            NAME => self.name = self.cx.name(operands.text()),
            NAMED_LIST => {
                let nodes =
                    operands.rest.iter().map(|&number| self.node(number)).collect::<Result<_>>()?;
                self.named.push((self.name, nodes));
            }
            SYMBOL_ATTACHMENTS => {
                let attachments =
                    (operands.pick(&self.index.values, "symbol")?, self.attachment_list(operands)?);
                self.attachments.push(attachments);
            }
            INDEX_OFFSET | INDEX => {}
            TUPLE | DISTINCT_TUPLE => self
                .list(operands.rest)
                .map(|list| self.define(Metadata::Tuple(list), code == DISTINCT_TUPLE))?,
            LOCATION => {
                let distinct = operands.next()? & 1 == 1;
                self.location(operands, 0)
                    .map(|location| self.define(Metadata::Location(location), distinct))?;
            }
            _ => {
                let distinct = operands.rest.first().is_some_and(|bits| bits & 1 == 1);
                self.special_node(code, operands)
                    .map(|node| self.define(Metadata::Special(node), distinct))?;
            }
        }
        Ok(())
    }

    fn strings(&mut self, operands: Operands<'_, '_>) -> Option<()> {
        let &[count, offset] = operands.rest else { return None };
        let (lengths, mut characters) = operands.blob.split_at_checked(offset.try_into().ok()?)?;
        let mut lengths =
            Some(Bits::new(lengths)).filter(|lengths| count <= lengths.remaining() as u64)?;
        for _ in 0..count {
            let string = characters.split_off(..lengths.vbr(6).try_into().ok()?)?;
            self.own.push(Slot::String(self.cx.name(string)));
        }
        Some(())
    }

    fn define(&mut self, content: Metadata, distinct: bool) {
        let number = self.index.metadata.len() + self.own.len();
        let md = match (self.early.remove(&number), content) {
            // An instruction spells out its location, which a debug record may name too.
            (None, location @ Metadata::Location(_)) if !distinct => {
                self.cx.intern_metadata(location)
            }
            (early, content) => {
                let md = early.unwrap_or_else(|| self.cx.reserve_metadata(false));
                self.cx.fill_metadata(md, content, distinct);
                md
            }
        };
        self.own.push(Slot::Node(md));
    }

    /// What is defined with this number so far.
    #[inline]
    pub fn slot(&self, number: u64) -> Option<Slot> {
        let (number, shared) = (usize::try_from(number).ok()?, &self.index.metadata);
        shared.get(number).or_else(|| self.own.get(number - shared.len())).copied()
    }

    /// A node that is defined already.
    #[inline]
    pub fn defined_node(&self, number: u64) -> Result<Md> {
        if let Some(Slot::Node(md)) = self.slot(number) {
            Ok(md)
        } else {
            Err(no_such("metadata node"))
        }
    }

    pub fn constant(&self, number: u64) -> Option<Constant> {
        let (number, (first, own)) = (usize::try_from(number).ok()?, &self.constants);
        self.index.values.get(number).or_else(|| own.get(number.checked_sub(*first)?)).copied()
    }

    /// A node, which may be defined later in the block.
    fn node(&mut self, number: u64) -> Result<Md> {
        if self.slot(number).is_some() {
            return self.defined_node(number);
        }
        Ok(*self.early.entry(number as usize).or_insert_with(|| self.cx.reserve_metadata(false)))
    }

    /// A node, string or constant.
    pub fn metadata(&mut self, number: u64) -> Result<Md> {
        let content = match self.slot(number) {
            Some(Slot::String(text)) => Metadata::String(text),
            Some(Slot::Value(_, value)) => {
                Metadata::Constant(self.constant(value).ok_or_else(|| no_such("constant"))?)
            }
            _ => return self.node(number),
        };
        Ok(self.cx.intern_metadata(content))
    }

    /// Numbers counted from 1, with 0 for `null`.
    pub fn list(&mut self, numbers: &[u64]) -> Result<Box<[Option<Md>]>> {
        numbers
            .iter()
            .map(|number| number.checked_sub(1).map(|number| self.metadata(number)).transpose())
            .collect()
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
            inlined_at: operands
                .next()?
                .checked_sub(1)
                .map(|number| self.node(number))
                .transpose()?,
            implicit_code: operands.optional() != 0,
            atom_group: operands.optional(),
            atom_rank: operands.optional() as u8,
        })
    }

    /// Whether a node has been mentioned that no block has defined.
    #[inline]
    pub fn is_waiting(&self) -> bool {
        !self.early.is_empty()
    }

    /// Pairs of a kind and a node.
    pub fn attachment_list(&self, operands: Operands<'_, '_>) -> Result<Vec<(MdKind, Md)>> {
        let kind = |number: u64| {
            self.index
                .metadata_kinds
                .get(&number)
                .copied()
                .ok_or_else(|| no_such("kind of attachment"))
        };
        operands
            .rest
            .chunks_exact(2)
            .map(|pair| Ok((kind(pair[0])?, self.defined_node(pair[1])?)))
            .collect()
    }
}
