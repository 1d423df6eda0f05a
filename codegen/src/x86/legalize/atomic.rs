//! Atomic operations that x86-64 has no single instruction for (LLVM's AtomicExpand).
//!
//! An `atomicrmw` becomes a loop around `cmpxchg`. An access of 128 bits becomes an aligned vector
//! move or `cmpxchg16b` if the processor allows; any other of over 64 bits calls `libatomic`.

use gepard_ir::{
    Access, Align, BinOp, CastOp, Features, Flags, IntPredicate, Intrinsic, Op, Ordering, RmwOp,
    SyncScope, Type, Value,
};

use super::legalizer::Outcome::{Kept, Replaced};
use super::legalizer::{Legalizer, Outcome};
use crate::x86::Op as X86;
use crate::x86::value_registers::{is_wide, is_word};
use crate::x86::vector_layout::vector_of;

/// `__ATOMIC_SEQ_CST`. It is the strongest ordering, so `libatomic` is always asked for it.
const SEQ_CST: i64 = 5;

/// The results of a `cmpxchg`.
struct Exchanged {
    old: Value,
    succeeded: Value,
}

/// The access of an update that stands in for a load or store, which may have been `unordered`.
fn as_update(access: Access) -> Access {
    match access.ordering {
        Some(Ordering::Unordered) => Access { ordering: Some(Ordering::Monotonic), ..access },
        _ => access,
    }
}

impl Legalizer<'_> {
    /// Whether `cmpxchg16b` can do this access.
    fn can_use_cmpxchg16b(&self, ty: Type, access: Access) -> bool {
        ty == Type::I128 && access.align.bytes() >= 16 && self.supports(X86::LockCmpxchg16b)
    }

    /// Whether a vector move can do this atomic access of 16 bytes. Intel and AMD promise that an
    /// aligned one is atomic on every processor with AVX. Unlike `cmpxchg16b`, it can load from
    /// read-only memory.
    pub(super) fn can_use_atomic_move(&self, ty: Type, access: Access) -> bool {
        access.ordering.is_some()
            && self.can_use_cmpxchg16b(self.integer_like(ty), access)
            && self.has(Features::AVX)
            && self.regs.processor.allows_implicit_vectors()
    }

    /// An atomic load of an integer of over 64 bits.
    pub(super) fn wide_atomic_load(&mut self, ty: Type, pointer: Value, access: Access) -> Value {
        if self.can_use_atomic_move(ty, access) {
            // On x86, stores bear the cost of sequential consistency.
            let access = Access { ordering: Some(Ordering::Acquire), ..access };
            let vector = self.load_at(vector_of(Type::I64, 2), pointer, 0, access);
            return self.b.cast(CastOp::BitCast, vector, ty);
        }
        if self.can_use_cmpxchg16b(ty, access) {
            // Exchanging zero for zero changes nothing, whatever the memory holds.
            let zero = self.int(ty, 0);
            return self.exchange(pointer, zero, zero, as_update(access)).old;
        }
        let size = self.int(Type::I64, self.cx().store_size(ty) as i64);
        let ordering = self.int(Type::I32, SEQ_CST);
        let result = self.stack_temporary(ty);
        self.libcall("__atomic_load", Type::VOID, &[size, pointer, result, ordering]);
        self.b.load(ty, result, Align::ONE)
    }

    /// An atomic store of an integer of over 64 bits.
    pub(super) fn wide_atomic_store(&mut self, value: Value, pointer: Value, access: Access) {
        let ty = self.ty(value);
        if !self.can_use_atomic_move(ty, access) {
            let op = Op::AtomicRmw(RmwOp::Xchg, as_update(access));
            self.b.inst(op, ty, Flags::NONE, &[pointer, value]);
            return;
        }
        let vector = self.b.cast(CastOp::BitCast, value, vector_of(Type::I64, 2));
        self.store_at(vector, pointer, 0, Access { ordering: Some(Ordering::Release), ..access });
        if access.ordering == Some(Ordering::SeqCst) {
            let fence = Op::Fence(Ordering::SeqCst, SyncScope::SYSTEM);
            self.b.inst(fence, Type::VOID, Flags::NONE, &[]);
        }
    }

    pub(super) fn compare_exchange(&mut self, inst: Value, access: Access) -> Outcome {
        let [pointer, expected, replacement] = self.func().unpack(inst);
        let ty = self.ty(expected);
        if !is_wide(ty) || self.can_use_cmpxchg16b(ty, access) {
            return Kept;
        }
        // The library takes both values in memory, and leaves the old one in place of the first.
        let expected_slot = self.stack_temporary(ty);
        self.b.store(expected, expected_slot, Align::ONE);
        let replacement_slot = self.stack_temporary(ty);
        self.b.store(replacement, replacement_slot, Align::ONE);
        let size = self.int(Type::I64, self.cx().store_size(ty) as i64);
        let ordering = self.int(Type::I32, SEQ_CST);
        let args = [size, pointer, expected_slot, replacement_slot, ordering, ordering];
        let succeeded = self.libcall("__atomic_compare_exchange", Type::I1, &args);
        let old = self.b.load(ty, expected_slot, Align::ONE);
        Replaced(self.join(self.ty(inst), &[old, succeeded]))
    }

    pub(super) fn atomic_rmw(&mut self, inst: Value, op: RmwOp, access: Access) -> Outcome {
        let ty = self.ty(inst);
        if is_word(ty) || ty.is_pointer() {
            match op {
                RmwOp::Xchg | RmwOp::Add | RmwOp::Sub => return Kept,
                // `lock and` and its kin do not return the old value.
                RmwOp::And | RmwOp::Or | RmwOp::Xor if self.users(inst).is_empty() => return Kept,
                _ => {}
            }
        }

        // The first guess need not be atomic: a torn value only costs one more iteration.
        let [pointer, operand] = self.func().unpack(inst);
        let plain = Access { ordering: None, volatile: true, ..access };
        let guess = self.load_at(self.integer_like(ty), pointer, 0, plain);

        let retry = self.open_loop(inst);
        let expected = self.loop_variable(retry, guess);
        let old = self.bitcast_from_integer(expected, ty);
        let new = self.updated_value(op, old, operand);
        let new = self.bitcast_to_integer(new);
        let exchanged = self.exchange(pointer, expected, new, access);
        self.set_next(retry, expected, exchanged.old);
        self.close_loop(retry, exchanged.succeeded);
        Replaced(old)
    }

    /// Adds a `cmpxchg`.
    fn exchange(
        &mut self,
        pointer: Value,
        expected: Value,
        replacement: Value,
        access: Access,
    ) -> Exchanged {
        let ty = self.cx().struct_type(&[self.ty(expected), Type::I1]);
        let op = Op::CmpXchg { access, failure: Ordering::Monotonic, weak: false };
        let pair = self.b.inst(op, ty, Flags::NONE, &[pointer, expected, replacement]);
        Exchanged { old: self.member(pair, 0), succeeded: self.member(pair, 1) }
    }

    /// What `atomicrmw` leaves in memory that held `old`.
    fn updated_value(&mut self, op: RmwOp, old: Value, operand: Value) -> Value {
        let ty = self.ty(old);
        let both = [old, operand];
        match op {
            RmwOp::Xchg => operand,
            RmwOp::Add => self.binary(BinOp::Add, old, operand),
            RmwOp::Sub => self.binary(BinOp::Sub, old, operand),
            RmwOp::And => self.binary(BinOp::And, old, operand),
            RmwOp::Or => self.binary(BinOp::Or, old, operand),
            RmwOp::Xor => self.binary(BinOp::Xor, old, operand),
            RmwOp::FAdd => self.binary(BinOp::FAdd, old, operand),
            RmwOp::FSub => self.binary(BinOp::FSub, old, operand),
            RmwOp::Max => self.intrinsic(Intrinsic::SMax, ty, &both),
            RmwOp::Min => self.intrinsic(Intrinsic::SMin, ty, &both),
            RmwOp::UMax => self.intrinsic(Intrinsic::UMax, ty, &both),
            RmwOp::UMin => self.intrinsic(Intrinsic::UMin, ty, &both),
            RmwOp::FMax => self.intrinsic(Intrinsic::MaxNum, ty, &both),
            RmwOp::FMin => self.intrinsic(Intrinsic::MinNum, ty, &both),
            RmwOp::FMaximum => self.intrinsic(Intrinsic::Maximum, ty, &both),
            RmwOp::FMinimum => self.intrinsic(Intrinsic::Minimum, ty, &both),
            RmwOp::USubSat => self.intrinsic(Intrinsic::USubSat, ty, &both),
            RmwOp::Nand => {
                let conjunction = self.binary(BinOp::And, old, operand);
                self.binary_imm(BinOp::Xor, conjunction, -1)
            }
            RmwOp::UIncWrap => {
                let wraps = self.b.icmp(IntPredicate::Uge, old, operand);
                let zero = self.int(ty, 0);
                let next = self.binary_imm(BinOp::Add, old, 1);
                self.b.select(wraps, zero, next)
            }
            RmwOp::UDecWrap => {
                // Zero wraps to the largest number, so the minimum gives `operand` for it too.
                let previous = self.binary_imm(BinOp::Add, old, -1);
                self.intrinsic(Intrinsic::UMin, ty, &[previous, operand])
            }
            RmwOp::USubCond => {
                let fits = self.b.icmp(IntPredicate::Uge, old, operand);
                let difference = self.binary(BinOp::Sub, old, operand);
                self.b.select(fits, difference, old)
            }
        }
    }
}
