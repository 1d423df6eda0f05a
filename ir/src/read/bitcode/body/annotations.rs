//! What a body says about its instructions: locations, debug records, attachments and names.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{BodyDecoder, code};
use crate::read::bitcode::error::{corrupt, no_such};
use crate::read::bitcode::metadata::MetadataEntry;
use crate::read::bitcode::record::{Operands, Record};
use crate::read::bitcode::stream::BlockSpan;
use crate::read::error::Result;
use crate::{Attachments, DebugArg, DebugKind, DebugRecord, Md, Metadata, Value};

/// What a call of `llvm.dbg.*` says. With its location it becomes a debug record.
pub(super) struct DebugCall {
    pub kind: DebugKind,
    pub args: Vec<DebugArg>,
}

/// The sets of attachments met so far. Only those made of the module's nodes are kept, since the
/// numbers of other nodes mean something else in the next body.
pub(super) struct AttachmentCache {
    /// By their pairs of a kind and a node.
    by_operands: FxHashMap<Box<[u64]>, Attachments>,
    /// For each node, the last set that held nothing else. Most sets are found here, unhashed.
    by_sole_node: Vec<Option<SoleAttachment>>,
}

#[derive(Clone, Copy)]
struct SoleAttachment {
    kind: u32,
    set: Attachments,
}

impl AttachmentCache {
    pub fn new(module_metadata_count: usize) -> Self {
        Self { by_operands: FxHashMap::default(), by_sole_node: vec![None; module_metadata_count] }
    }
}

impl BodyDecoder<'_> {
    #[inline]
    pub(super) fn read_location(&mut self, record: Operands<'_, '_>) -> Result<()> {
        /// Unlike the record of a node, this one counts scopes from 1.
        const FIRST_SCOPE: u64 = 1;
        let location = self.metadata.location(record, FIRST_SCOPE)?;
        self.last_location = Some(self.cx.intern_metadata(Metadata::Location(location)));
        self.apply_last_location()
    }

    /// A location belongs to the instruction before it.
    #[inline]
    pub(super) fn apply_last_location(&mut self) -> Result<()> {
        let debug_call = self.debug_call.take();
        if let Some(&Some(inst)) = self.insts.last() {
            self.func.set_location(inst, self.last_location);
        } else if let (Some(DebugCall { kind, args }), Some(location)) =
            (debug_call, self.last_location)
        {
            self.debug_records.push(self.record_of(kind, &args, location)?);
        } else {
            return Err(corrupt("a location follows no instruction"));
        }
        Ok(())
    }

    /// `[location, variable, expression, value]`, to which an assignment adds
    /// `[id, expression, address]`. A label is `[location, label]`.
    ///
    /// The record comes after the instruction that it stands before.
    pub(super) fn debug_record(&mut self, code: u64, mut record: Operands<'_, '_>) -> Result<()> {
        // Positions among the arguments.
        const VALUE: usize = 2;
        const ADDRESS: usize = 5;
        let kind = match code {
            code::DEBUG_VALUE | code::SIMPLE_DEBUG_VALUE => DebugKind::Value,
            code::DEBUG_DECLARE => DebugKind::Declare,
            code::DEBUG_DECLARE_VALUE => DebugKind::DeclareValue,
            code::DEBUG_ASSIGN => DebugKind::Assign,
            code::DEBUG_LABEL => DebugKind::Label,
            _ => return Err(no_such("kind of instruction")),
        };
        let location = self.metadata.defined_node(record.next()?)?;
        let mut args = SmallVec::<[DebugArg; 4]>::new();
        while !record.is_empty() {
            if code == code::SIMPLE_DEBUG_VALUE && args.len() == VALUE {
                args.push(DebugArg::Value(self.take_value(&mut record)?));
            } else {
                args.push(self.debug_arg(record.next()?)?);
            }
        }
        // Text has the value first, and an address before its expression.
        if args.len() > VALUE {
            args[..=VALUE].rotate_right(1);
        }
        if args.len() > ADDRESS {
            args.swap(ADDRESS - 1, ADDRESS);
        }
        let Some(&Some(inst)) = self.insts.last() else {
            return Err(corrupt("a debug record follows no instruction"));
        };
        self.func.add_debug_record(inst, self.record_of(kind, &args, location)?);
        Ok(())
    }

    fn record_of(&self, kind: DebugKind, args: &[DebugArg], location: Md) -> Result<DebugRecord> {
        DebugRecord::from_args(self.cx, kind, args, location)
            .ok_or_else(|| corrupt("a debug record has wrong arguments"))
    }

    /// The argument with this metadata number.
    pub(super) fn debug_arg(&mut self, number: u64) -> Result<DebugArg> {
        match self.metadata.entry(number) {
            Some(MetadataEntry::Value(..)) => self.debug_value(number).map(DebugArg::Value),
            Some(MetadataEntry::Arguments { start, end }) => {
                let numbers = self.metadata.arguments.get(start as usize..end as usize);
                let numbers = numbers.ok_or_else(|| no_such("list"))?.to_vec();
                let mut values = Vec::with_capacity(numbers.len());
                for number in numbers {
                    values.push(self.debug_value(number)?);
                }
                Ok(DebugArg::List(values.into()))
            }
            _ => self.metadata.defined_node(number).map(DebugArg::Node),
        }
    }

    fn debug_value(&mut self, number: u64) -> Result<Value> {
        let Some(MetadataEntry::Value(ty, value)) = self.metadata.entry(number) else {
            return Err(no_such("value"));
        };
        self.value(value as u32, || Ok(ty))
    }

    /// Each record is `[instruction, (kind, node)...]`. That of the function itself has only pairs.
    pub(super) fn read_attachments(&mut self, block: BlockSpan<'_>) -> Result<()> {
        let mut records = block.records(&self.index.info);
        while let Some(Record { operands, .. }) = records.next()? {
            if let &[inst, kind, node] = operands.rest
                && let Some(&Some(known)) = self.attachments.by_sole_node.get(node as usize)
                && u64::from(known.kind) == kind
                && let Some(&Some(inst)) = self.insts.get(inst as usize)
            {
                self.func.set_attachments(inst, known.set);
            } else {
                self.attach(operands)?;
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn attach(&mut self, mut record: Operands<'_, '_>) -> Result<()> {
        if record.rest.len().is_multiple_of(2) {
            let reserved = self.cx.global(self.func.symbol()).attachments;
            self.cx.fill_attachments(reserved, &self.metadata.attachment_list(record)?);
        } else if let Some(inst) = record.pick(&self.insts, "instruction")? {
            let set = self.attachment_set(record)?;
            self.func.set_attachments(inst, set);
        }
        Ok(())
    }

    fn attachment_set(&mut self, pairs: Operands<'_, '_>) -> Result<Attachments> {
        let cache = &mut self.attachments;
        let set = match cache.by_operands.get(pairs.rest) {
            Some(&set) => set,
            None => {
                let set = self.cx.intern_attachments(&self.metadata.attachment_list(pairs)?);
                let mut nodes = pairs.rest.iter().skip(1).step_by(2);
                if nodes.all(|&node| node < self.index.metadata.len() as u64) {
                    cache.by_operands.insert(pairs.rest.into(), set);
                }
                set
            }
        };
        if let &[kind, node] = pairs.rest
            && let Some(entry) = cache.by_sole_node.get_mut(node as usize)
        {
            *entry = u32::try_from(kind).ok().map(|kind| SoleAttachment { kind, set });
        }
        Ok(set)
    }

    /// Each record is `[number of a value or block, name...]`.
    pub(super) fn read_names(&mut self, block: BlockSpan<'_>) -> Result<()> {
        const BLOCK_NAME: u64 = 2;
        let mut records = block.records(&self.index.info);
        while let Some(Record { code, mut operands }) = records.next()? {
            let number = operands.next()?;
            if code == BLOCK_NAME {
                let block = self.block_numbered(number)?;
                self.func.set_block_name(block, &operands.text());
            } else {
                let value = self.value(number as u32, || Err(no_such("value")))?;
                self.func.set_value_name(value, &operands.text());
            }
        }
        Ok(())
    }
}
