//! Clears up after the rewrites of vector code.
//!
//! They leave instructions that nothing needs, and wrap each register in an `insertvalue` to give
//! it the type of the value that it replaces. Selection would emit neither, but it would count them
//! as uses, and then not fold the loads behind them.
//!
//! Cost: linear.

use gepard_ir::{EntityRef, Function, Op, Type, Value};

use crate::x86::legalize::legalizer::Legalizer;
use crate::x86::machine_op::{MachineOp, SourceSlots};
use crate::x86::{Op as X86, Size};

impl Legalizer<'_> {
    pub(in crate::x86::legalize) fn tidy_vector_code(&mut self) {
        for index in 0..self.func().value_bound() {
            let inst = Value::new(index);
            let count = match self.func().op(inst) {
                Op::Machine(_) | Op::MachineAccess(_) => self.func().operand_count(inst),
                Op::Store(_) => usize::from(self.stores_whole_register(inst)),
                _ => 0,
            };
            for position in 0..count {
                let register = self.unwrapped(self.func().operand(inst, position));
                self.b.func.set_operand(inst, position, register);
            }
        }
        remove_dead_code(self.b.func);
        self.drop_needless_clearing();
    }

    /// Whether a store would write the same bytes without the wrappers of its value.
    fn stores_whole_register(&self, store: Value) -> bool {
        let Op::Store(access) = self.func().op(store) else { return false };
        let value = self.func().operand(store, 0);
        let [ty, inner] = [value, self.unwrapped(value)].map(|it| self.ty(it));
        access.ordering.is_none()
            && self.packed_layout(inner).is_some()
            && self.cx().store_size(ty) == self.cx().store_size(inner)
    }

    /// Removes each `movq` whose zeros nothing reads. The headers for MMX put one before most
    /// operations.
    fn drop_needless_clearing(&mut self) {
        let func = self.func();
        let is_movq = |inst| MachineOp::of(func, inst).is_some_and(|it| it.op == X86::Movq);
        if !func.all_insts().any(is_movq) {
            return;
        }
        // Within a block, users come after their operands, except for phis.
        let mut has_upper_bytes_read = vec![false; func.value_bound()];
        let insts: Vec<Value> = func.all_insts().collect();
        for &inst in &insts {
            for operand in func.operands(inst) {
                if func.op(inst) == Op::Phi || func.block_of(operand) != func.block_of(inst) {
                    has_upper_bytes_read[operand.index()] |= self.reads_upper_bytes(inst, operand);
                }
            }
        }
        let mut needless = Vec::new();
        for &inst in insts.iter().rev() {
            if !has_upper_bytes_read[inst.index()] && keeps_quadwords_apart(func, inst) {
                if is_movq(inst) {
                    needless.push(inst);
                }
                continue;
            }
            for operand in func.operands(inst) {
                has_upper_bytes_read[operand.index()] |= self.reads_upper_bytes(inst, operand);
            }
        }
        let copy = MachineOp { op: X86::Copy, size: Size::S128, sources: SourceSlots::Rm, imm: 0 };
        for inst in needless {
            self.b.func.set_op(inst, copy.pack());
        }
    }

    /// Whether `inst` may depend on more than the low 8 bytes of the register `operand`.
    fn reads_upper_bytes(&self, inst: Value, operand: Value) -> bool {
        use X86::*;
        let is_long = |ty: Type| {
            ty.is_aggregate()
                || self.cx().store_size(ty) > 8
                || (ty.is_vector() && self.packed_layout(ty).is_none())
        };
        match (self.func().op(inst), MachineOp::of(self.func(), inst).map(|it| it.op)) {
            (_, Some(Movq | MovqFromVector | MovdFromVector | Punpcklqdq)) => false,
            (_, Some(Copy)) | (Op::InsertValue | Op::Select, _) => is_long(self.ty(inst)),
            (Op::Machine(_) | Op::MachineAccess(_), _) => true,
            _ => self.ty(operand).is_vector() && is_long(self.ty(operand)),
        }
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

/// Whether the low 8 bytes of the result of `inst` depend only on those of its operands, whatever
/// the others are.
#[rustfmt::skip]
fn keeps_quadwords_apart(func: &Function, inst: Value) -> bool {
    use X86::*;
    MachineOp::of(func, inst).is_some_and(|machine| matches!(
        machine.op,
        Movq | Pmaddwd | Pmaddubsw | Pmulhw | Pmulhuw | Pmulhrsw | Pmuludq | Pavgb | Pavgw | Psadbw
            | Psignb | Psignw | Psignd | Psllw | Pslld | Psllq | Psrlw | Psrld | Psrlq | Psraw | Psrad
    ))
}

/// Removes the computations that no other kind of instruction needs.
pub(in crate::x86::legalize) fn remove_dead_code(func: &mut Function) {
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
