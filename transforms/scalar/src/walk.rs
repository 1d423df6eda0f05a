//! Iterators over the neighbours of an instruction in its block.

use std::iter::successors;

use gepard_ir::{Function, Value};

/// The instructions before `inst`, nearest first.
#[inline]
pub fn insts_before(func: &Function, inst: Value) -> impl Iterator<Item = Value> {
    successors(func.prev_inst(inst), |&inst| func.prev_inst(inst))
}

/// The instructions after `inst`, nearest first.
#[inline]
pub fn insts_after(func: &Function, inst: Value) -> impl Iterator<Item = Value> {
    successors(func.next_inst(inst), |&inst| func.next_inst(inst))
}
