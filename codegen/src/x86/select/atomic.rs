//! Atomic operations that x86-64 has an instruction for. Legalization makes loops or calls of the
//! others.

use gepard_ir::{Ordering, RmwOp, SyncScope, Type, Value};

use super::Selection;
use super::condition::Test;
use crate::mir::Operand;
use crate::x86::{Address, Cond, Inst, Op as X86, Reg, RegSet, Size};

impl Selection<'_> {
    pub(super) fn atomic_update(&mut self, inst: Value, op: RmwOp) {
        let [pointer, value] = self.func.unpack(inst);
        let (size, address) = (self.memory_size(self.func.ty(value)), self.address(pointer));
        let without_result = match op {
            _ if self.survey[inst].is_demanded() => None,
            RmwOp::Add => Some(X86::LockAdd),
            RmwOp::Sub => Some(X86::LockSub),
            RmwOp::And => Some(X86::LockAnd),
            RmwOp::Or => Some(X86::LockOr),
            RmwOp::Xor => Some(X86::LockXor),
            _ => None,
        };
        if let Some(op) = without_result {
            let update = match self.immediate(value) {
                Some(imm) => Inst::new(op, size).imm_to_mem(imm, address),
                None => Inst::new(op, size).a(self.reg(value)).to_mem(address),
            };
            return self.push(update);
        }
        let value = self.reg(value);
        let (op, value) = match op {
            RmwOp::Xchg => (X86::Xchg, value),
            RmwOp::Add => (X86::LockXadd, value),
            RmwOp::Sub => {
                (X86::LockXadd, self.op(Inst::new(X86::Neg, size.max(Size::S32)).a(value)))
            }
            _ => unreachable!("legalization makes a loop of any other update whose result is used"),
        };
        let old = self.op(Inst::new(op, size).a(value).to_mem(address));
        self.define(inst, old);
    }

    pub(super) fn compare_exchange(&mut self, inst: Value) {
        let [pointer, expected, replacement] = self.func.unpack(inst);
        let words = self.shapes.count(self.func.ty(expected)) as u32;
        if words == 1 {
            let (size, address) = (self.memory_size(self.func.ty(expected)), self.address(pointer));
            let exchange =
                Inst::new(X86::LockCmpxchg, size).a(self.reg(expected)).b(self.reg(replacement));
            let old = self.op(exchange.to_mem(address));
            self.define_part(inst, 0, old);
        } else {
            let (address, old) =
                (Address::new(self.reg(pointer), 0), [(); 2].map(|()| self.new_reg(Type::I64)));
            let operands = [
                Operand::fixed_use(self.part_reg(expected, 0), Reg::RAX),
                Operand::fixed_use(self.part_reg(expected, 1), Reg::RDX),
                Operand::fixed_use(self.part_reg(replacement, 0), Reg::RBX),
                Operand::fixed_use(self.part_reg(replacement, 1), Reg::RCX),
                Operand::fixed_def(old[0], Reg::RAX),
                Operand::fixed_def(old[1], Reg::RDX),
            ];
            let clobbers = RegSet::of(&[Reg::RAX, Reg::RDX]);
            self.push_with_operands(
                Inst::new(X86::LockCmpxchg16b, Size::S64).to_mem(address),
                &operands,
                clobbers,
            );
            old.into_iter().zip(0..).for_each(|(word, index)| self.define_part(inst, index, word));
        }
        if self.demanded_part(inst, words) != Reg::NONE {
            let succeeded = self.test_as_value(Test::Is(Cond::E));
            self.define_part(inst, words, succeeded);
        }
    }

    /// Only the aligned moves are promised to be atomic.
    pub(super) fn atomic_vector_load(&mut self, inst: Value) -> Reg {
        let address = self.address(self.func.operand(inst, 0));
        self.vector_op(Inst::new(X86::Movdqa, Size::S128).mem(address))
    }

    pub(super) fn atomic_vector_store(&mut self, inst: Value) {
        let [value, pointer] = self.func.unpack(inst);
        let (value, address) = (self.reg(value), self.address(pointer));
        self.push(Inst::new(X86::Movdqa, Size::S128).a(value).to_mem(address));
    }

    /// The processor keeps every order by itself, apart from that of a store before a load.
    pub(super) fn fence(&mut self, ordering: Ordering, scope: SyncScope) {
        if ordering == Ordering::SeqCst && scope != SyncScope::SINGLE_THREAD {
            self.push(Inst::new(X86::LockOr, Size::S32).imm_to_mem(0, Address::new(Reg::RSP, 0)));
        }
    }
}
