//! Clears up after the rewrites of vector code.
//!
//! They leave instructions that nothing needs, and wrap each register in an `insertvalue` to give
//! it the type of the value that it replaces. Selection would emit neither, but it would count them
//! as uses, and then not fold the loads behind them.
//!
//! Cost: linear.

use gepard_ir::{EntityRef, Function, Op, Value};

use crate::x86::legalize::legalizer::Legalizer;

impl Legalizer<'_> {
    pub(in crate::x86::legalize) fn tidy_vector_code(&mut self) {
        for index in 0..self.func().value_bound() {
            let inst = Value::new(index);
            if matches!(self.func().op(inst), Op::Machine(_)) {
                for position in 0..self.func().operand_count(inst) {
                    let register = self.unwrapped(self.func().operand(inst, position));
                    self.b.func.set_operand(inst, position, register);
                }
            }
        }
        remove_dead_code(self.b.func);
    }

    /// The register behind the wrappers of a vector that has just one.
    pub(super) fn unwrapped(&self, mut register: Value) -> Value {
        let func = self.func();
        while func.op(register) == Op::InsertValue && func.ty(register).is_vector() {
            register = func.operand(register, 1);
        }
        register
    }
}

/// Removes the computations that no other kind of instruction needs.
pub(super) fn remove_dead_code(func: &mut Function) {
    let mut is_live = vec![false; func.value_bound()];
    let mut worklist = Vec::new();
    let mut computations = Vec::new();
    for inst in func.all_insts() {
        if func.op(inst).is_computation() {
            computations.push(inst);
        } else {
            is_live[inst.index()] = true;
            worklist.push(inst);
        }
    }
    while let Some(inst) = worklist.pop() {
        for operand in func.operands(inst) {
            if !is_live[operand.index()] && func.block_of(operand).is_some() {
                is_live[operand.index()] = true;
                worklist.push(operand);
            }
        }
    }
    for inst in computations {
        if !is_live[inst.index()] {
            func.remove(inst);
        }
    }
}
