//! Renumbering: drops what edits left behind and puts the rest back in written order.
//!
//! The function is copied into a new one, which has its parameters first, then its instructions,
//! then the constants that are still in use. Cost: linear.

use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::{PackedOption, ReservedValue};
use smallvec::SmallVec;

use super::annotations::Annotations;
use super::operands::{POOLED, Span};
use super::{Block, BlockData, Function, Link, Value, ValueRecord};
use crate::{Constant, DebugRecord, Op};

impl Function {
    /// Renumbers blocks and instructions densely in written order, and frees the rest. Every id
    /// changes.
    ///
    /// A use of a removed instruction, which only unreachable code and debug records may have,
    /// becomes poison.
    pub fn compact(&mut self) {
        self.retain_params(|_| true);
    }

    /// Does what [`Self::compact`] does, and drops the parameters whose index `keep` rejects. Their
    /// uses become poison.
    ///
    /// The signature of the symbol is the caller's to change.
    pub fn retain_params(&mut self, keep: impl Fn(usize) -> bool) {
        let kept: SmallVec<[Value; 8]> =
            self.params().filter(|param| keep(param.index())).collect();
        self.renumber(&kept);
    }

    fn renumber(&mut self, kept_params: &[Value]) {
        self.compress_aliases();
        let params: SmallVec<[_; 8]> = kept_params.iter().map(|&param| self.ty(param)).collect();
        let mut map = Renumbering {
            new: Function::with_params(self.symbol, &params),
            values: vec![Value::reserved_value(); self.value_bound()],
            blocks: vec![Block::reserved_value(); self.block_bound()],
            insts: Vec::with_capacity(self.value_bound()),
            constants: Vec::with_capacity(self.constants.len()),
            old: self,
        };
        for (old, new) in kept_params.iter().zip(map.new.params()) {
            map.values[old.index()] = new;
        }
        map.number_blocks_and_instructions();
        map.copy_order();
        map.copy_instructions();
        map.move_annotations(kept_params);
        map.move_debug_records();
        map.move_constants();
        *self = map.new;
    }
}

/// A copy in progress.
struct Renumbering<'a> {
    old: &'a mut Function,
    new: Function,
    /// The new id of each old one; the reserved id if it has none yet.
    values: Vec<Value>,
    blocks: Vec<Block>,
    /// The old ids, in their new order.
    insts: Vec<Value>,
    constants: Vec<Value>,
}

impl Renumbering<'_> {
    fn number_blocks_and_instructions(&mut self) {
        let mut block_count = 0;
        for block in self.old.blocks() {
            self.blocks[block.index()] = Block::new(block_count);
            self.insts.extend(self.old.insts(block));
            block_count += 1;
        }
        for (number, inst) in (self.new.value_bound()..).zip(&self.insts) {
            self.values[inst.index()] = Value::new(number);
        }
        let most_values = self.insts.len() + self.old.constants.len();
        self.new.records.reserve_exact(most_values);
        self.new.links.reserve_exact(most_values);
        self.new.blocks.reserve_exact(block_count);
    }

    /// Copies the lists of instructions and of blocks, and the edges.
    fn copy_order(&mut self) {
        let value = |old: PackedOption<Value>| old.map(|old| self.values[old.index()]).into();
        let block = |old: PackedOption<Block>| old.map(|old| self.blocks[old.index()]).into();
        self.new.links.extend(self.insts.iter().map(|inst| {
            let link = self.old.links[inst.index()];
            Link { block: block(link.block), prev: value(link.prev), next: value(link.next) }
        }));
        for id in self.old.blocks() {
            let data = &self.old.blocks[id.index()];
            let mut successors = SmallVec::<[Block; 4]>::from_slice(&data.successors);
            for successor in &mut successors {
                *successor = self.blocks[successor.index()];
            }
            self.new.blocks.push(BlockData {
                first: value(data.first),
                last: value(data.last),
                prev: block(data.prev),
                next: block(data.next),
                placed: true,
                successors,
            });
        }
        self.new.first_block = block(self.old.first_block);
        self.new.last_block = block(self.old.last_block);
    }

    fn copy_instructions(&mut self) {
        for index in 0..self.insts.len() {
            let mut record: ValueRecord = *self.old.record(self.insts[index]);
            if record.inline_count == POOLED {
                self.copy_pooled_operands(&mut record);
            } else {
                for operand in &mut record.slots[..record.inline_count as usize] {
                    *operand = self.value(*operand);
                }
            }
            self.new.records.push(record);
        }
    }

    fn copy_pooled_operands(&mut self, record: &mut ValueRecord) {
        let old = record.span();
        record.set_span(Span { start: self.new.pool.len(), count: old.count, capacity: old.count });
        for position in old.values() {
            let operand = self.value(self.old.pool[position]);
            self.new.pool.push(operand);
        }
        if matches!(record.op, Op::Phi) {
            let sources = &self.old.pool[old.blocks()];
            self.new.pool.extend(sources.iter().map(|source| Value(self.blocks[source.index()].0)));
        }
    }

    /// The new id of an operand.
    #[inline]
    fn value(&mut self, old: Value) -> Value {
        let old = self.old.resolve(old);
        let new = self.values[old.index()];
        if new.is_reserved_value() { self.number_constant(old) } else { new }
    }

    /// Numbers a constant at its first use. Any other value without a new id was removed, and
    /// becomes poison.
    fn number_constant(&mut self, mut old: Value) -> Value {
        if !self.old.is_constant(old) {
            old = self.old.constant(Constant::Poison(self.old.ty(old)));
            self.values.resize(self.old.value_bound(), Value::reserved_value());
        }
        if self.values[old.index()].is_reserved_value() {
            self.values[old.index()] = Value::new(self.new.links.len() + self.constants.len());
            self.constants.push(old);
        }
        self.values[old.index()]
    }

    fn move_constants(&mut self) {
        for &constant in &self.constants {
            self.new.push_record(*self.old.record(constant));
        }
        // The table is hashed by content, so its entries stay in place and only their ids change.
        self.new.constants = std::mem::take(&mut self.old.constants);
        self.new.constants.retain(|value| {
            *value = self.values[value.index()];
            !value.is_reserved_value()
        });
    }

    fn move_annotations(&mut self, kept_params: &[Value]) {
        let Annotations { name_bytes, value_names, block_names, locations, labels } =
            std::mem::take(&mut self.old.annotations);
        let new = &mut self.new.annotations;
        new.name_bytes = name_bytes;
        let kept = kept_params.iter().chain(&self.insts);
        if !value_names.is_empty() {
            for &old in kept.clone() {
                new.value_names[self.values[old.index()]] = value_names[old];
            }
        }
        if !locations.is_empty() {
            new.locations.resize(self.new.records.len());
            for &old in kept {
                new.locations[self.values[old.index()]] = locations[old];
            }
        }
        for (block, &name) in block_names.iter().filter(|(block, _)| self.old.has_block(*block)) {
            new.block_names[self.blocks[block.index()]] = name;
        }
        new.labels =
            labels.into_iter().map(|(block, label)| (self.blocks[block.index()], label)).collect();
    }

    /// This comes after all other uses, so that constants which only debuggers see leave the
    /// numbers of the other values alone.
    fn move_debug_records(&mut self) {
        if !self.old.has_debug_records() {
            return;
        }
        let mut table = self.old.debug_records.with_same_capacity();
        for &inst in &self.insts {
            self.old.debug_records.transfer(inst, &mut table, self.values[inst.index()]);
        }
        for value in table.iter_mut().flat_map(DebugRecord::values_mut) {
            *value = self.value(*value);
        }
        self.new.debug_records = table;
    }
}
