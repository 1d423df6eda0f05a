//! Operand lists. Up to three operands lie in the instruction's record, and more in the function's
//! pool.
//!
//! The operands of a phi are always in the pool, followed by their blocks:
//!
//! ```text
//! start                   start + capacity
//! | v0 v1 v2 (spare)      | b0 b1 b2 (spare)
//! ```

use std::ops::Range;

use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::ReservedValue;

use super::{Block, Function, Value, ValueRecord};
use crate::{DebugRecord, Op};

/// The `inline_count` of a record whose operands are in the pool.
pub(super) const POOLED: u8 = u8::MAX;

/// The room for edges that a phi gets when its first is added: that of a simple join.
const MIN_PHI_CAPACITY: usize = 2;

/// A list's place in the pool.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub start: usize,
    pub count: usize,
    pub capacity: usize,
}

impl Span {
    /// Where the operands are.
    #[inline]
    pub fn values(self) -> Range<usize> {
        self.start..self.start + self.count
    }

    /// Where the incoming blocks of a phi are.
    #[inline]
    pub fn blocks(self) -> Range<usize> {
        let start = self.start + self.capacity;
        start..start + self.count
    }
}

impl ValueRecord {
    #[inline]
    pub(super) fn span(&self) -> Span {
        debug_assert!(self.inline_count == POOLED);
        let [start, count, capacity] = self.slots.map(Value::index);
        Span { start, count, capacity }
    }

    #[inline]
    pub(super) fn set_span(&mut self, span: Span) {
        self.inline_count = POOLED;
        self.slots = [span.start, span.count, span.capacity].map(Value::new);
    }

    #[inline]
    pub(super) fn store_operands(&mut self, pool: &mut Vec<Value>, operands: &[Value]) {
        debug_assert!(self.op != Op::Phi || operands.is_empty());
        self.inline_count = operands.len() as u8;
        match *operands {
            [] if !matches!(self.op, Op::Phi) => {}
            [a] => self.slots[0] = a,
            [a, b] => self.slots = [a, b, b],
            [a, b, c] => self.slots = [a, b, c],
            _ => {
                self.set_span(Span {
                    start: pool.len(),
                    count: operands.len(),
                    capacity: operands.len(),
                });
                pool.extend_from_slice(operands);
            }
        }
    }

    #[inline]
    pub(super) fn operands<'a>(&'a self, pool: &'a [Value]) -> &'a [Value] {
        // `POOLED` is out of bounds, so one comparison serves as both tests.
        match self.slots.get(..self.inline_count as usize) {
            Some(inline) => inline,
            None => &pool[self.span().values()],
        }
    }

    #[inline]
    pub(super) fn operands_mut<'a>(&'a mut self, pool: &'a mut [Value]) -> &'a mut [Value] {
        match self.inline_count {
            POOLED => &mut pool[self.span().values()],
            count => &mut self.slots[..count as usize],
        }
    }
}

impl Function {
    /// The operands as they are stored, without following aliases.
    #[inline]
    pub(crate) fn unresolved(&self, inst: Value) -> &[Value] {
        self.record(inst).operands(&self.pool)
    }

    /// Whether any replacement waits for [`Self::resolve_aliases`].
    #[inline]
    pub(crate) fn has_aliases(&self) -> bool {
        !self.aliases.is_empty()
    }

    /// The operands of an instruction; none for a parameter or constant.
    #[inline]
    pub fn operands(
        &self,
        inst: Value,
    ) -> impl ExactSizeIterator<Item = Value> + DoubleEndedIterator + Clone + '_ {
        self.unresolved(inst).iter().map(|&operand| self.resolve(operand))
    }

    /// How many operands an instruction has.
    #[inline]
    pub fn operand_count(&self, inst: Value) -> usize {
        let record = self.record(inst);
        if record.inline_count == POOLED {
            record.span().count
        } else {
            record.inline_count as usize
        }
    }

    /// One operand.
    #[inline]
    pub fn operand(&self, inst: Value, index: usize) -> Value {
        self.resolve(self.unresolved(inst)[index])
    }

    /// The first `N` operands: `let [value, address] = func.unpack(store)`.
    #[inline]
    pub fn unpack<const N: usize>(&self, inst: Value) -> [Value; N] {
        let operands = &self.unresolved(inst)[..N];
        std::array::from_fn(|index| self.resolve(operands[index]))
    }

    /// Changes one operand.
    #[inline]
    pub fn set_operand(&mut self, inst: Value, index: usize, operand: Value) {
        self.inst_edits += 1;
        self.records[inst.index()].operands_mut(&mut self.pool)[index] = operand;
    }

    /// Changes the whole operand list of an instruction that is no phi.
    #[inline]
    pub fn set_operands(&mut self, inst: Value, operands: &[Value]) {
        self.inst_edits += 1;
        self.records[inst.index()].store_operands(&mut self.pool, operands);
    }

    /// Replaces each operand by what `map` makes of it.
    #[inline]
    pub fn map_operands(&mut self, inst: Value, mut map: impl FnMut(Value) -> Value) {
        for index in 0..self.operand_count(inst) {
            let operand = map(self.operand(inst, index));
            self.set_operand(inst, index, operand);
        }
    }

    /// The value that a phi takes on each incoming edge, and the block that the edge leaves.
    #[inline]
    pub fn incoming(
        &self,
        phi: Value,
    ) -> impl ExactSizeIterator<Item = (Value, Block)> + Clone + '_ {
        let span = self.record(phi).span();
        let blocks = self.pool[span.blocks()].iter().map(|slot| Block(slot.0));
        self.operands(phi).zip(blocks)
    }

    /// The block that a phi's operand comes from.
    #[inline]
    pub fn incoming_block(&self, phi: Value, index: usize) -> Block {
        let span = self.record(phi).span();
        Block(self.pool[span.blocks().start + index].0)
    }

    /// The value that a phi takes when entered from `block`, by linear search.
    #[inline]
    pub fn incoming_from(&self, phi: Value, block: Block) -> Option<Value> {
        let index = (0..self.operand_count(phi)).find(|&i| self.incoming_block(phi, i) == block)?;
        Some(self.operand(phi, index))
    }

    /// Changes the block that a phi's operand comes from.
    #[inline]
    pub fn set_incoming_block(&mut self, phi: Value, index: usize, block: Block) {
        self.inst_edits += 1;
        let span = self.record(phi).span();
        self.pool[span.blocks().start + index] = Value(block.0);
    }

    /// Makes room in a phi for `capacity` edges in all.
    pub fn reserve_incoming(&mut self, phi: Value, capacity: usize) {
        let old = self.record(phi).span();
        if capacity > old.capacity {
            let start = self.pool.len();
            self.pool.resize(start + 2 * capacity, Value::reserved_value());
            self.pool.copy_within(old.values(), start);
            self.pool.copy_within(old.blocks(), start + capacity);
            self.record_mut(phi).set_span(Span { start, capacity, ..old });
        }
    }

    /// Adds an edge to a phi.
    #[inline]
    pub fn add_incoming(&mut self, phi: Value, value: Value, block: Block) {
        let Span { count, capacity, .. } = self.record(phi).span();
        if count == capacity {
            self.reserve_incoming(phi, (2 * capacity).max(MIN_PHI_CAPACITY));
        }
        let span = self.record(phi).span();
        self.pool[span.values().end] = value;
        self.pool[span.blocks().end] = Value(block.0);
        self.record_mut(phi).set_span(Span { count: count + 1, ..span });
    }

    /// Keeps, in order, the edges of a phi that `keep` accepts.
    pub fn retain_incoming(&mut self, phi: Value, mut keep: impl FnMut(Value, Block) -> bool) {
        let span = self.record(phi).span();
        let mut count = 0;
        for index in 0..span.count {
            let value = self.operand(phi, index);
            let block = self.incoming_block(phi, index);
            if keep(value, block) {
                self.pool[span.start + count] = value;
                self.set_incoming_block(phi, count, block);
                count += 1;
            }
        }
        self.record_mut(phi).set_span(Span { count, ..span });
    }

    /// Writes every replacement into the operands that it affects, after which replaced values may
    /// be used again.
    pub fn resolve_aliases(&mut self) {
        if self.aliases.is_empty() {
            return;
        }
        self.compress_aliases();
        let aliases = std::mem::take(&mut self.aliases);
        let resolved = |value: Value| match aliases.get(value.index()) {
            Some(&new) if !new.is_reserved_value() => new,
            _ => value,
        };
        for record in &mut self.records {
            for operand in record.operands_mut(&mut self.pool) {
                *operand = resolved(*operand);
            }
        }
        for value in self.debug_records.iter_mut().flat_map(DebugRecord::values_mut) {
            *value = resolved(*value);
        }
    }

    /// Points every alias straight at the end of its chain: path compression, in linear time.
    pub(super) fn compress_aliases(&mut self) {
        for index in 0..self.aliases.len() {
            let mut value = Value::new(index);
            let end = self.resolve(value);
            while value != end {
                let next = self.aliases[value.index()];
                self.aliases[value.index()] = end;
                value = next;
            }
        }
    }
}
