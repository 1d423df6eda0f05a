//! The order of blocks, of the instructions in each, and the edges between blocks.

use std::iter::successors;

use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::PackedOption;

use super::{Block, BlockData, Function, InstHead, Link, Value, ValueRecord};
use crate::{Attachments, Flags, Op, Type};

/// A cursor over the instructions of one block that borrows the function only for each step.
///
/// Between steps, any instruction may be removed, and the one just returned may be moved. The walk
/// does not see what is inserted directly after that one.
#[derive(Clone, Copy)]
pub struct Walk(Option<Value>);

impl Walk {
    /// The next instruction.
    #[inline]
    pub fn next(&mut self, func: &Function) -> Option<Value> {
        loop {
            // A removed instruction keeps its link to the one that followed it.
            let inst = self.0?;
            let link = func.links[inst.index()];
            self.0 = link.next.expand();
            if link.block.is_some() {
                return Some(inst);
            }
        }
    }
}

impl Function {
    #[inline]
    fn block(&self, block: Block) -> &BlockData {
        &self.blocks[block.index()]
    }

    /// A block, for an edit of the control-flow graph.
    #[inline]
    fn block_mut(&mut self, block: Block) -> &mut BlockData {
        self.cfg_edits += 1;
        &mut self.blocks[block.index()]
    }

    /// The link that leads forwards from `prev`, or else from the start of the list of blocks.
    #[inline]
    fn block_after_mut(&mut self, prev: Option<Block>) -> &mut PackedOption<Block> {
        match prev {
            Some(prev) => &mut self.blocks[prev.index()].next,
            None => &mut self.first_block,
        }
    }

    /// The link that leads backwards from `next`, or else from the end of the list of blocks.
    #[inline]
    fn block_before_mut(&mut self, next: Option<Block>) -> &mut PackedOption<Block> {
        match next {
            Some(next) => &mut self.blocks[next.index()].prev,
            None => &mut self.last_block,
        }
    }

    /// The link that leads forwards from `prev`, or else from the start of `block`.
    #[inline(always)]
    fn inst_after_mut(&mut self, block: Block, prev: Option<Value>) -> &mut PackedOption<Value> {
        match prev {
            Some(prev) => &mut self.links[prev.index()].next,
            None => &mut self.blocks[block.index()].first,
        }
    }

    /// The link that leads backwards from `next`, or else from the end of `block`.
    #[inline(always)]
    fn inst_before_mut(&mut self, block: Block, next: Option<Value>) -> &mut PackedOption<Value> {
        match next {
            Some(next) => &mut self.links[next.index()].prev,
            None => &mut self.blocks[block.index()].last,
        }
    }

    /// A number above the index of every block, to size side tables.
    #[inline]
    pub fn block_bound(&self) -> usize {
        self.blocks.len()
    }

    /// The first block.
    #[inline]
    pub fn entry(&self) -> Block {
        self.first_block.expect("a body has a block")
    }

    /// The blocks in their written order.
    #[inline]
    pub fn blocks(&self) -> impl Iterator<Item = Block> + Clone + '_ {
        successors(self.first_block.expand(), |&block| self.next_block(block))
    }

    /// The block written after `block`, or that was when `block` was removed.
    #[inline]
    pub fn next_block(&self, block: Block) -> Option<Block> {
        self.block(block).next.expand()
    }

    /// The block written before `block`.
    #[inline]
    pub fn prev_block(&self, block: Block) -> Option<Block> {
        self.block(block).prev.expand()
    }

    /// Whether a block is part of the function.
    #[inline]
    pub fn has_block(&self, block: Block) -> bool {
        self.block(block).placed
    }

    /// A new block that is not part of the function until it is placed.
    #[inline]
    pub fn create_block(&mut self) -> Block {
        self.cfg_edits += 1;
        self.blocks.push(BlockData::default());
        Block::new(self.blocks.len() - 1)
    }

    /// A new block after all others.
    #[inline]
    pub fn add_block(&mut self) -> Block {
        let block = self.create_block();
        self.place_block_last(block);
        block
    }

    /// A new block directly after `prev`.
    pub fn add_block_after(&mut self, prev: Block) -> Block {
        let block = self.create_block();
        self.place_block_after(block, Some(prev));
        block
    }

    /// Places a block, or moves it, after all others.
    #[inline]
    pub fn place_block_last(&mut self, block: Block) {
        self.unlink_block(block);
        self.place_block_after(block, self.last_block.expand());
    }

    /// Places a block, or moves it, directly after another one; `None` makes it the entry.
    pub fn place_block_after(&mut self, block: Block, prev: Option<Block>) {
        self.unlink_block(block);
        let next = std::mem::replace(self.block_after_mut(prev), block.into());
        *self.block_before_mut(next.expand()) = block.into();
        let data = self.block_mut(block);
        data.prev = prev.into();
        data.next = next;
        data.placed = true;
    }

    /// Takes a block out of the list, if it is in it. It keeps its own links.
    #[inline]
    fn unlink_block(&mut self, block: Block) {
        let BlockData { prev, next, placed, .. } = *self.block(block);
        if placed {
            self.block_mut(block).placed = false;
            *self.block_after_mut(prev.expand()) = next;
            *self.block_before_mut(next.expand()) = prev;
        }
    }

    /// Removes a block with its instructions, edges and label. Phis that name it are the caller's
    /// to update. The variables that it assigns end at its successors, which control is taken to
    /// reach in some other way.
    pub fn remove_block(&mut self, block: Block) {
        let mut successors = std::mem::take(&mut self.block_mut(block).successors);
        while let Some(inst) = self.first_inst(block) {
            self.remove(inst);
        }
        if self.has_debug_records() {
            successors.sort_unstable();
            successors.dedup();
            self.skip_trailing_records(block, &successors);
        }
        self.annotations.forget_block(block);
        self.unlink_block(block);
    }

    /// [`Self::remove_block`] for a block that never runs, and so assigns no variable.
    pub fn remove_dead_block(&mut self, block: Block) {
        self.block_mut(block).successors.clear();
        self.remove_block(block);
    }

    /// The targets of a block's terminator, one per edge.
    #[inline]
    pub fn successors(&self, block: Block) -> &[Block] {
        &self.block(block).successors
    }

    /// The targets of a block's terminator, for editing. Phis are the caller's to update.
    #[inline]
    pub fn successors_mut(&mut self, block: Block) -> &mut [Block] {
        &mut self.block_mut(block).successors
    }

    /// Changes the targets of a block's terminator. Phis are the caller's to update.
    #[inline]
    pub fn set_successors(&mut self, block: Block, targets: &[Block]) {
        let list = &mut self.block_mut(block).successors;
        list.clear();
        list.extend_from_slice(targets);
    }

    /// Ends a block with a terminator that has no result, rewriting the present one if there is
    /// one.
    pub fn set_terminator(
        &mut self,
        block: Block,
        op: Op,
        operands: &[Value],
        targets: &[Block],
    ) -> Value {
        self.set_successors(block, targets);
        if let Some(old) = self.last_inst(block).filter(|&last| self.op(last).is_terminator()) {
            self.set_type(old, Type::VOID);
            self.rewrite(old, op, Flags::NONE, operands);
            return old;
        }
        let new = self.create(op, Type::VOID, Flags::NONE, operands);
        self.append(block, new);
        new
    }

    /// The last instruction of a finished block.
    #[inline]
    pub fn terminator(&self, block: Block) -> Value {
        self.block(block).last.expect("a finished block has a terminator")
    }

    /// The block that holds an instruction; `None` for parameters, constants and removed
    /// instructions.
    #[inline]
    pub fn block_of(&self, value: Value) -> Option<Block> {
        self.links[value.index()].block.expand()
    }

    /// Whether a value is an instruction that is in no block.
    #[inline]
    pub fn is_removed(&self, value: Value) -> bool {
        self.block_of(value).is_none() && self.op(value).is_instruction()
    }

    /// The first instruction of a block.
    #[inline]
    pub fn first_inst(&self, block: Block) -> Option<Value> {
        self.block(block).first.expand()
    }

    /// The last instruction of a block.
    #[inline]
    pub fn last_inst(&self, block: Block) -> Option<Value> {
        self.block(block).last.expand()
    }

    /// The instruction after `inst` in its block.
    #[inline]
    pub fn next_inst(&self, inst: Value) -> Option<Value> {
        self.links[inst.index()].next.expand()
    }

    /// The instruction before `inst` in its block.
    #[inline]
    pub fn prev_inst(&self, inst: Value) -> Option<Value> {
        self.links[inst.index()].prev.expand()
    }

    /// The instructions of a block, phis and terminator included.
    #[inline]
    pub fn insts(&self, block: Block) -> impl Iterator<Item = Value> + Clone + '_ {
        successors(self.first_inst(block), |&inst| self.next_inst(inst))
    }

    /// The instructions of a block from last to first.
    #[inline]
    pub fn insts_reversed(&self, block: Block) -> impl Iterator<Item = Value> + Clone + '_ {
        successors(self.last_inst(block), |&inst| self.prev_inst(inst))
    }

    /// The instructions of all blocks, in written order.
    #[inline]
    pub fn all_insts(&self) -> impl Iterator<Item = Value> + '_ {
        self.blocks().flat_map(|block| self.insts(block))
    }

    /// The phis of a block.
    #[inline]
    pub fn phis(&self, block: Block) -> impl Iterator<Item = Value> + Clone + '_ {
        self.insts(block).take_while(|&inst| matches!(self.op(inst), Op::Phi))
    }

    /// The first instruction of a finished block that is no phi.
    #[inline]
    pub fn first_non_phi(&self, block: Block) -> Value {
        self.insts(block)
            .find(|&inst| !matches!(self.op(inst), Op::Phi))
            .expect("a finished block has a terminator")
    }

    /// The first instruction of a block before which code may go; `None` in the block of a
    /// `catchswitch`.
    #[inline]
    pub fn insertion_point(&self, block: Block) -> Option<Value> {
        let first = self.first_non_phi(block);
        if self.op(first).is_pad() { self.next_inst(first) } else { Some(first) }
    }

    /// A walk over a block during which the function may be edited.
    #[inline]
    pub fn walk(&self, block: Block) -> Walk {
        Walk(self.first_inst(block))
    }

    /// Calls `edit` on each phi of a block.
    #[inline]
    pub fn edit_phis(&mut self, block: Block, mut edit: impl FnMut(&mut Self, Value)) {
        let mut walk = self.walk(block);
        while let Some(inst) = walk.next(self) {
            if !matches!(self.op(inst), Op::Phi) {
                break;
            }
            edit(self, inst);
        }
    }

    /// Puts an instruction that is in no block between two neighbours.
    #[inline]
    fn link(&mut self, inst: Value, block: Block, prev: Option<Value>, next: Option<Value>) {
        self.inst_edits += 1;
        debug_assert!(self.op(inst).is_instruction() && self.block_of(inst).is_none());
        self.links[inst.index()] =
            Link { block: block.into(), prev: prev.into(), next: next.into() };
        *self.inst_after_mut(block, prev) = inst.into();
        *self.inst_before_mut(block, next) = inst.into();
    }

    /// Puts an instruction that is in no block at the end of one.
    #[inline]
    pub fn append(&mut self, block: Block, inst: Value) {
        self.link(inst, block, self.last_inst(block), None);
        if self.has_debug_records() {
            self.take_over_trailing_records(inst, block);
        }
    }

    /// Creates an instruction at the end of a block. This is for the readers: no cache can know the
    /// function yet, so it does not count as an edit.
    #[inline]
    pub(crate) fn append_new(
        &mut self,
        block: Block,
        InstHead { op, ty, flags }: InstHead,
        operands: &[Value],
        attachments: Attachments,
    ) -> Value {
        let mut record = ValueRecord { attachments, ..ValueRecord::new(op, ty, flags) };
        record.store_operands(&mut self.pool, operands);
        self.append_record(block, record)
    }

    /// Like [`Self::append_new`], with the first `count` of `slots` as the operands. It saves the
    /// branch on their number.
    #[inline(always)]
    pub(crate) fn append_inline(
        &mut self,
        block: Block,
        InstHead { op, ty, flags }: InstHead,
        slots: [Value; 3],
        count: u8,
        attachments: Attachments,
    ) -> Value {
        self.append_record(
            block,
            ValueRecord { op, ty, flags, inline_count: count, slots, attachments },
        )
    }

    #[inline(always)]
    fn append_record(&mut self, block: Block, record: ValueRecord) -> Value {
        let inst = Value(self.records.len() as u32);
        let prev = std::mem::replace(&mut self.blocks[block.index()].last, inst.into());
        *self.inst_after_mut(block, prev.expand()) = inst.into();
        self.records.push(record);
        self.links.push(Link { block: block.into(), prev, next: None.into() });
        inst
    }

    /// Puts an instruction that is in no block at the start of one.
    #[inline]
    pub fn prepend(&mut self, block: Block, inst: Value) {
        self.link(inst, block, None, self.first_inst(block));
    }

    /// Puts an instruction that is in no block directly before `next`, and after its debug records.
    #[inline]
    pub fn insert_before(&mut self, next: Value, inst: Value) {
        let block = self.block_of(next).expect("the neighbour is in a block");
        self.link(inst, block, self.prev_inst(next), Some(next));
        if self.has_debug_records() {
            self.take_over_debug_records(inst, next);
        }
    }

    /// Puts an instruction that is in no block directly after `prev`.
    #[inline]
    pub fn insert_after(&mut self, prev: Value, inst: Value) {
        let block = self.block_of(prev).expect("the neighbour is in a block");
        self.link(inst, block, Some(prev), self.next_inst(prev));
    }

    /// Moves an instruction to directly before `next`. In another block it loses its location,
    /// since a debugger that stopped there would be on a line that the source is not at. A call
    /// keeps it, for backtraces.
    #[inline]
    pub fn move_before(&mut self, next: Value, inst: Value) {
        let is_call = matches!(self.op(inst), Op::Call(..));
        if self.location(inst).is_some() && self.block_of(inst) != self.block_of(next) && !is_call {
            self.set_location(inst, None);
        }
        self.remove(inst);
        self.insert_before(next, inst);
    }

    /// Takes an instruction out of its block, if it is in one. It stays readable and may be
    /// inserted again.
    #[inline]
    pub fn remove(&mut self, inst: Value) {
        let Link { block, prev, next } = self.links[inst.index()];
        let Some(block) = block.expand() else { return };
        self.inst_edits += 1;
        self.links[inst.index()].block = None.into();
        *self.inst_after_mut(block, prev.expand()) = next;
        *self.inst_before_mut(block, next.expand()) = prev;
        if self.has_debug_records() {
            self.leave_debug_records(inst, block, next.expand());
        }
    }

    /// Moves `first`, all that follows it in its block, and that block's edges to the end of `to`.
    ///
    /// The phis of the successors still name the old block.
    pub fn move_tail(&mut self, first: Value, to: Block) {
        let from = self.block_of(first).expect("the instruction is in a block");
        let mut moved = Some(first);
        while let Some(inst) = moved {
            self.links[inst.index()].block = to.into();
            moved = self.next_inst(inst);
        }
        let last_kept = self.prev_inst(first);
        let last_moved = self.last_inst(from);
        let old_end = self.last_inst(to);

        // Cut the tail off `from`.
        *self.inst_after_mut(from, last_kept) = None.into();
        self.block_mut(from).last = last_kept.into();
        let edges = std::mem::take(&mut self.block_mut(from).successors);

        // Splice it onto `to`.
        self.links[first.index()].prev = old_end.into();
        *self.inst_after_mut(to, old_end) = first.into();
        self.block_mut(to).last = last_moved.into();
        self.block_mut(to).successors = edges;
        if self.has_debug_records() {
            self.take_over_trailing_records(first, to);
        }
    }
}
