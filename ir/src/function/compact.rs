//! Renumbering: drops what edits left behind and puts the rest back in written order.

use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::ReservedValue;
use smallvec::SmallVec;

use super::annotations::Annotations;
use super::operands::{POOLED, Span};
use super::{Block, Function, Record, Value};
use crate::{Constant, Op};

impl Function {
    /// Renumbers blocks and instructions densely in written order, and frees the rest. Every id changes.
    ///
    /// A use of a removed instruction, which only unreachable code and debug records may have, becomes poison.
    pub fn compact(&mut self) {
        self.retain_params(|_| true);
    }

    /// Does what [`Self::compact`] does, and drops the parameters whose index `keep` rejects. Their uses become poison.
    ///
    /// The signature of the symbol is the caller's to change.
    pub fn retain_params(&mut self, keep: impl Fn(usize) -> bool) {
        let kept: SmallVec<[Value; 8]> = self.params().filter(|param| keep(param.index())).collect();
        self.renumber(&kept);
    }

    fn renumber(&mut self, kept_params: &[Value]) {
        self.shorten_forwards();
        let params: SmallVec<[_; 8]> = kept_params.iter().map(|&param| self.ty(param)).collect();
        let mut map = Renumbering {
            new: Function::with_params(self.symbol, &params),
            values: vec![Value::reserved_value(); self.value_bound()],
            blocks: vec![Block::reserved_value(); self.block_bound()],
        };
        kept_params.iter().zip(map.new.params()).for_each(|(old, new)| map.values[old.index()] = new);

        let (mut value_count, mut block_count) = (params.len(), 0);
        for block in self.blocks() {
            map.blocks[block.index()] = Block::new(block_count);
            block_count += 1;
            for inst in self.insts(block) {
                map.values[inst.index()] = Value::new(value_count);
                value_count += 1;
            }
        }
        map.new.reserve(value_count + self.constants.len(), self.constants.len(), block_count);
        for block in self.blocks() {
            map.copy_block(self, block);
        }
        for inst in params.len()..value_count {
            map.renumber_operands(self, Value::new(inst));
        }
        map.move_annotations(self, kept_params);
        *self = map.new;
    }
}

struct Renumbering {
    new: Function,
    values: Vec<Value>,
    blocks: Vec<Block>,
}

impl Renumbering {
    /// Copies a block; operands keep their old numbers.
    fn copy_block(&mut self, old: &Function, block: Block) {
        let copy = self.new.add_block();
        self.new.blocks[copy.index()].successors =
            old.successors(block).iter().map(|b| self.blocks[b.index()]).collect();
        for inst in old.insts(block) {
            let mut record: Record = *old.record(inst);
            if record.inline_count == POOLED {
                let operands = record.operands(&old.pool);
                let span = Span { start: self.new.pool.len(), count: operands.len(), capacity: operands.len() };
                self.new.pool.extend_from_slice(operands);
                if matches!(record.op, Op::Phi) {
                    self.new.pool.extend(old.incoming(inst).map(|(_, from)| Value(self.blocks[from.index()].0)));
                }
                record.set_span(span);
            }
            let inst = self.new.push_record(record);
            self.new.append(copy, inst);
        }
    }

    fn renumber_operands(&mut self, old: &Function, inst: Value) {
        for index in 0..self.new.operand_count(inst) {
            let operand = self.value(old, self.new.operand(inst, index));
            self.new.set_operand(inst, index, operand);
        }
    }

    #[inline]
    fn value(&mut self, old: &Function, value: Value) -> Value {
        let value = old.resolve(value);
        let slot = &mut self.values[value.index()];
        if slot.is_reserved_value() {
            *slot = self.new.constant(old.as_constant(value).unwrap_or(Constant::Poison(old.ty(value))));
        }
        *slot
    }

    fn move_annotations(&mut self, old: &mut Function, kept_params: &[Value]) {
        let Annotations { name_bytes, value_names, block_names, locations, debug_records, labels } =
            std::mem::take(&mut old.annotations);
        let kept = |value: Value| old.block_of(value).is_some() || kept_params.binary_search(&value).is_ok();
        let new = &mut self.new.annotations;
        new.name_bytes = name_bytes;
        for (value, &name) in value_names.iter().filter(|(value, _)| kept(*value)) {
            new.value_names[self.values[value.index()]] = name;
        }
        for (block, &name) in block_names.iter().filter(|(block, _)| old.has_block(*block)) {
            new.block_names[self.blocks[block.index()]] = name;
        }
        for (inst, &location) in locations.iter().filter(|(inst, _)| kept(*inst)) {
            new.locations[self.values[inst.index()]] = location;
        }
        new.labels = labels.into_iter().map(|(block, label)| (self.blocks[block.index()], label)).collect();
        // Last, so that constants which only debuggers see leave the numbers of all other values alone.
        for (inst, mut records) in debug_records.into_iter().filter(|(inst, _)| kept(*inst)) {
            records
                .iter_mut()
                .flat_map(|record| record.values_mut())
                .for_each(|value| *value = self.value(old, *value));
            self.new.annotations.debug_records.insert(self.values[inst.index()], records);
        }
    }
}
