//! Atomic operations that x86-64 has an instruction for. Legalization makes loops or calls of the
//! others.

use gepard_ir::{Ordering, RmwOp, SyncScope, Type, Value};

use super::Selection;
use crate::mir::{Operand, Reg, RegSet};
use crate::x86::{Address, Cond, Inst, Op as X86, Size};

impl Selection<'_> {
    /// `atomicrmw`
    pub(super) fn atomic_update(&mut self, inst: Value, op: RmwOp) {
        let [pointer, value] = self.func.unpack(inst);
        let size = self.memory_size(self.func.ty(value));
        let address = self.address(pointer);
        if !self.info[inst].is_used()
            && let Some(locked) = update_without_result(op)
        {
            let update = self.update_memory(locked, size, address, value);
            return self.emit(update);
        }
        let mut value = self.reg(value);
        if op == RmwOp::Sub {
            value = self.emit_unary(X86::Neg, size.max(Size::S32), value);
        }
        let op = match op {
            RmwOp::Xchg => X86::Xchg,
            RmwOp::Add | RmwOp::Sub => X86::LockXadd,
            _ => unreachable!("legalization makes a loop of any other update whose result is used"),
        };
        let old = self.emit_gpr(Inst::new(op, size).a(value).to_mem(address));
        self.define(inst, old);
    }

    /// `cmpxchg`, whose result is the words of the old value and then whether it was replaced.
    pub(super) fn compare_exchange(&mut self, inst: Value) {
        let [pointer, expected, replacement] = self.func.unpack(inst);
        let ty = self.func.ty(expected);
        let words = self.value_regs.count(ty) as u32;
        if words == 1 {
            let address = self.address(pointer);
            let exchange = Inst::new(X86::LockCmpxchg, self.memory_size(ty))
                .a(self.reg(expected))
                .b(self.reg(replacement));
            let old = self.emit_gpr(exchange.to_mem(address));
            self.define_part(inst, 0, old);
        } else {
            self.compare_exchange_two_words(inst);
        }
        if self.used_part(inst, words) != Reg::NONE {
            let succeeded = self.emit_setcc(Cond::E);
            self.define_part(inst, words, succeeded);
        }
    }

    fn compare_exchange_two_words(&mut self, inst: Value) {
        let [pointer, expected, replacement] = self.func.unpack(inst);
        let address = Address::new(self.reg(pointer), 0);
        let old = [self.new_reg(Type::I64), self.new_reg(Type::I64)];
        let operands = [
            Operand::fixed_use(self.part_reg(expected, 0), Reg::RAX),
            Operand::fixed_use(self.part_reg(expected, 1), Reg::RDX),
            Operand::fixed_use(self.part_reg(replacement, 0), Reg::RBX),
            Operand::fixed_use(self.part_reg(replacement, 1), Reg::RCX),
            Operand::fixed_def(old[0], Reg::RAX),
            Operand::fixed_def(old[1], Reg::RDX),
        ];
        let exchange = Inst::new(X86::LockCmpxchg16b, Size::S64).to_mem(address);
        self.emit_with_operands(exchange, &operands, RegSet::of(&[Reg::RAX, Reg::RDX]));
        self.define_parts(inst, &old);
    }

    /// Only the aligned moves are promised to be atomic.
    pub(super) fn atomic_vector_load(&mut self, inst: Value) -> Reg {
        let address = self.address(self.func.operand(inst, 0));
        self.emit_vector(Inst::new(X86::Movdqa, Size::S128).mem(address))
    }

    pub(super) fn atomic_vector_store(&mut self, inst: Value) {
        let [value, pointer] = self.func.unpack(inst);
        let value = self.reg(value);
        let address = self.address(pointer);
        self.emit(Inst::new(X86::Movdqa, Size::S128).a(value).to_mem(address));
    }

    /// The processor keeps every order by itself, apart from that of a store before a load. A
    /// locked instruction that changes nothing orders those too, and is faster than `mfence`.
    pub(super) fn fence(&mut self, ordering: Ordering, scope: SyncScope) {
        if ordering == Ordering::SeqCst && scope != SyncScope::SINGLE_THREAD {
            self.emit(Inst::new(X86::LockOr, Size::S32).imm_to_mem(0, Address::new(Reg::RSP, 0)));
        }
    }
}

/// The locked instruction for an update whose old value is not needed.
fn update_without_result(op: RmwOp) -> Option<X86> {
    match op {
        RmwOp::Add => Some(X86::LockAdd),
        RmwOp::Sub => Some(X86::LockSub),
        RmwOp::And => Some(X86::LockAnd),
        RmwOp::Or => Some(X86::LockOr),
        RmwOp::Xor => Some(X86::LockXor),
        _ => None,
    }
}
