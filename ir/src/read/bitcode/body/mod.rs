//! A function's block.
//!
//! The block states how many basic blocks there are, and then lists the instructions of one after
//! another: each terminator leads on to the next. An instruction's operands and successors gather
//! in buffers of the decoder, from which [`BodyDecoder::append`] takes them.

mod annotations;
mod calls;
mod code;
mod fast_path;
mod instructions;
mod values;

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use self::annotations::{AttachmentCache, DebugCall};
use self::calls::{PendingBundles, SignatureKey};
use super::constants::{BlockAddressTarget, ConstantsReader, label};
use super::error::{corrupt, invalid, no_such, unsupported};
use super::metadata::MetadataTable;
use super::record::{Operands, RecordBuffer};
use super::stream::{BlockSpan, Item};
use super::{ModuleIndex, block};
use crate::function::InstHead;
use crate::read::construct::finish_body;
use crate::read::error::Result;
use crate::{
    Attachments, Block, Context, DebugRecord, Function, GlobalId, Md, Op, Sig, Type, Value,
    Verifier,
};

// Estimates by which a function's tables are sized at the start, so that few have to grow.
/// How many bits of a body make one value.
const BITS_PER_VALUE: usize = 40;
/// Values beyond that estimate, for the smallest bodies.
const SPARE_VALUES: usize = 4;
/// How many bits of a body make one constant.
const BITS_PER_CONSTANT: usize = 320;

/// Reads one body after another.
pub(in crate::read) struct BodyDecoder<'a> {
    cx: &'a Context,
    index: &'a ModuleIndex<'a>,
    verifier: Verifier<'a>,
    constants: ConstantsReader,
    metadata: MetadataTable<'a>,
    signatures: FxHashMap<SignatureKey, Sig>,
    attachments: AttachmentCache,

    func: Function,
    /// The module's symbols and constants, by number. A constant gets its value when the body first
    /// uses it.
    module_values: Vec<Option<Value>>,
    /// The numbers of those that have a value in this body.
    module_values_in_use: Vec<u32>,
    /// The function's parameters, constants and results, whose numbers follow those of the module.
    local_values: Vec<Option<Value>>,
    /// The values that are used before their definition, by number.
    forward_refs: FxHashMap<u32, Value>,
    /// In order; `None` for a call that became a debug record.
    insts: Vec<Option<Value>>,
    /// The number of the block that gets the next instruction.
    current_block: usize,
    last_location: Option<Md>,

    /// The operands of the instruction being read.
    operands: Vec<Value>,
    /// Its successors, or the incoming blocks of a phi.
    targets: Vec<Block>,
    bundles: PendingBundles,
    /// The last instruction, if it called `llvm.dbg.*` and its location has not come yet.
    debug_call: Option<DebugCall>,
    /// The debug records that wait for the next instruction.
    debug_records: Vec<DebugRecord>,
}

impl<'a> BodyDecoder<'a> {
    pub fn new(cx: &'a Context, index: &'a ModuleIndex<'a>) -> Self {
        Self {
            cx,
            index,
            verifier: Verifier::new(cx),
            constants: ConstantsReader::default(),
            metadata: MetadataTable::new(cx, index),
            signatures: FxHashMap::default(),
            attachments: AttachmentCache::new(index.metadata.len()),
            func: Function::placeholder(),
            module_values: vec![None; index.values.len()],
            module_values_in_use: Vec::new(),
            local_values: Vec::new(),
            forward_refs: FxHashMap::default(),
            insts: Vec::new(),
            current_block: 0,
            last_location: None,
            operands: Vec::new(),
            targets: Vec::new(),
            bundles: PendingBundles::default(),
            debug_call: None,
            debug_records: Vec::new(),
        }
    }

    pub fn read(&mut self, function: GlobalId) -> Result<Function> {
        self.reset(function);
        if let Err(error) = self.body(self.index.bodies[function]) {
            return Err(error.within(&self.cx.display_name(function)));
        }
        self.verifier.metadata_of(function, self.metadata.own_nodes()).map_err(invalid)?;
        finish_body(&mut self.func, self.cx, &mut self.verifier).map_err(invalid)?;
        Ok(std::mem::replace(&mut self.func, Function::placeholder()))
    }

    fn reset(&mut self, function: GlobalId) {
        self.func = Function::new(self.cx, function);
        self.local_values.clear();
        self.local_values.extend(self.func.params().map(Some));
        for number in self.module_values_in_use.drain(..) {
            self.module_values[number as usize] = None;
        }
        self.metadata.clear();
        self.constants.taken_blocks.clear();
        self.forward_refs.clear();
        self.insts.clear();
        self.debug_records.clear();
        self.bundles.clear();
        self.current_block = 0;
        self.last_location = None;
        self.debug_call = None;
    }

    fn body(&mut self, span: BlockSpan<'a>) -> Result<()> {
        let mut cursor = span.enter(&self.index.info);
        let mut buffer = RecordBuffer::new();
        loop {
            match cursor.next(&mut buffer)? {
                Item::Record(code::BLOCK_COUNT) => {
                    self.add_blocks(buffer.operands().index()?, cursor.remaining_bits())?;
                }
                // No instruction has a code as high as `ADDRESS_USERS`.
                Item::Record(
                    code @ (code::SAME_LOCATION
                    | code::LOCATION
                    | code::BUNDLE
                    | code::ADDRESS_USERS..),
                ) => {
                    self.other_record(code, buffer.operands())?;
                }
                Item::Record(code) => {
                    let is_read = self.try_fast_path(code, &buffer.numbers);
                    if !is_read {
                        self.general_instruction(code, buffer.operands())?;
                    }
                }
                Item::Block(inner) => self.inner_block(inner)?,
                Item::End => break,
            }
        }
        let has_all_blocks =
            self.current_block > 0 && self.current_block == self.func.block_bound();
        if !self.forward_refs.is_empty() || self.metadata.has_forward_refs() || !has_all_blocks {
            return Err(corrupt("a value, node or block is never defined"));
        }
        self.label_taken_blocks()
    }

    fn add_blocks(&mut self, count: usize, body_bits: usize) -> Result<()> {
        if count > body_bits || self.func.block_bound() > 0 {
            return Err(corrupt("the number of blocks is wrong"));
        }
        let values = body_bits / BITS_PER_VALUE + SPARE_VALUES;
        self.func.reserve(values, body_bits / BITS_PER_CONSTANT, count);
        for _ in 0..count {
            self.func.add_block();
        }
        Ok(())
    }

    #[inline(always)]
    fn block_numbered(&self, number: u64) -> Result<Block> {
        if number >= self.func.block_bound() as u64 {
            return Err(no_such("block"));
        }
        Ok(Block::new(number as usize))
    }

    fn inner_block(&mut self, inner: BlockSpan<'_>) -> Result<()> {
        match inner.id {
            block::CONSTANTS if self.metadata.local_constants.is_empty() => {
                self.read_constants(inner)
            }
            block::METADATA => self.metadata.read(inner),
            block::ATTACHMENTS => self.read_attachments(inner),
            block::VALUE_NAMES if !self.index.discard_names => self.read_names(inner),
            _ => Ok(()),
        }
    }

    /// A record that is no instruction.
    #[inline(never)]
    fn other_record(&mut self, code: u64, operands: Operands<'_, '_>) -> Result<()> {
        match code {
            code::LOCATION => self.read_location(operands),
            code::SAME_LOCATION => self.apply_last_location(),
            code::BUNDLE => self.bundle(operands),
            code::ADDRESS_USERS => {
                // Which blocks they take is told only in their own bodies, so it may be any but the
                // entry.
                let function = self.func.symbol();
                for block in 1..self.func.block_bound() as u64 {
                    self.constants.taken_blocks.push(BlockAddressTarget { function, block });
                }
                Ok(())
            }
            _ => self.debug_record(code, operands),
        }
    }

    #[inline(always)]
    fn general_instruction(&mut self, code: u64, operands: Operands<'_, '_>) -> Result<()> {
        self.operands.clear();
        self.targets.clear();
        self.debug_call = None;
        match self.instruction(code, operands)? {
            Some(head) => self.append(head)?,
            None => self.insts.push(None),
        }
        Ok(())
    }

    /// Adds an instruction to the current block, with the operands and targets of the buffers.
    #[inline]
    fn append(&mut self, head: InstHead) -> Result<()> {
        let block = self.block_numbered(self.current_block as u64)?;
        let has_result = head.ty != Type::VOID;
        let mut forward_ref = None;
        if has_result && !self.forward_refs.is_empty() {
            forward_ref = self.forward_refs.remove(&self.next_number());
        }
        let inst = if forward_ref.is_none() && !matches!(head.op, Op::Phi) {
            self.func.append_new(block, head, &self.operands, Attachments::NONE)
        } else if forward_ref.is_none_or(|value| self.func.ty(value) == head.ty) {
            let inst = self.func.define(forward_ref, head, &self.operands, &self.targets);
            self.func.append(block, inst);
            inst
        } else {
            return Err(corrupt("a value is used with the wrong type"));
        };
        if has_result {
            self.local_values.push(Some(inst));
        }
        self.insts.push(Some(inst));
        if !self.debug_records.is_empty() {
            for record in self.debug_records.drain(..) {
                self.func.add_debug_record(inst, record);
            }
        }
        if head.op.is_terminator() {
            self.func.set_successors(block, &self.targets);
            self.current_block += 1;
        }
        Ok(())
    }

    /// Gives a label to each block that a `blockaddress` may name.
    fn label_taken_blocks(&mut self) -> Result<()> {
        let function = self.func.symbol();
        let taken = &self.constants.taken_blocks;
        // It has no `ADDRESS_USERS`, so the other body would not know.
        if self.index.version == 14 && taken.iter().any(|taken| taken.function != function) {
            return Err(unsupported(
                "in bitcode of LLVM 14, a body cannot take the address of another's block",
            ));
        }
        let in_body = taken.iter().filter(|taken| taken.function == function);
        let at_top_level = self.index.taken_blocks.get(&function).into_iter().flatten();
        for &number in in_body.map(|taken| &taken.block).chain(at_top_level) {
            self.func.set_label(self.block_numbered(number)?, label(self.cx, number));
        }
        Ok(())
    }
}
