//! `ptest`: the ways to ask whether a whole vector is zero.
//!
//! ```text
//! icmp eq (reduce.or %v), 0
//! icmp eq (bitcast %v to i128), 0
//! icmp eq (bitcast (icmp ne %v, 0) to i16), 0
//! ```

use gepard_ir::{BinOp, CastOp, Flags, IntPredicate, Intrinsic, Op, Type, Value};

use crate::x86::legalize::legalizer::Legalizer;
use crate::x86::machine_op::{MachineOp, SourceSlots};
use crate::x86::vector_layout::is_mask;
use crate::x86::{Cond, Op as X86, Size};

impl Legalizer<'_> {
    /// A test of two scalars for equality.
    pub(super) fn test_for_zero(
        &mut self,
        predicate: IntPredicate,
        a: Value,
        b: Value,
    ) -> Option<Value> {
        let mut vector = self.zero_if_equal(a, b)?;
        let layout = self.packed_layout(self.ty(vector))?;
        if !layout.fills_registers() || !self.may_use(X86::Ptest, layout.size) {
            return None;
        }
        while let Some(source) = self.as_cast(vector, CastOp::BitCast)
            && self.packed_layout(self.ty(source)).is_some()
        {
            vector = source;
        }
        // The zero flag tells whether `a & b` is zero, and the carry flag whether `!a & b` is.
        let [a, b] = self.as_binary(vector, BinOp::And).unwrap_or([vector, vector]);
        let (cond, operands) = match [a, b].map(|it| self.with_splat(it, BinOp::Xor, -1)) {
            _ if a == b => (Cond::E, [a, b]),
            [Some(inverted), _] => (Cond::B, [inverted, b]),
            [_, Some(inverted)] => (Cond::B, [inverted, a]),
            _ => (Cond::E, [a, b]),
        };
        let test = MachineOp {
            op: X86::Ptest,
            size: Size::S128,
            sources: SourceSlots::Test,
            imm: cond as u8,
        };
        let is_zero = self.b.inst(test.pack(), Type::I32, Flags::NONE, &operands);
        Some(self.icmp_imm(predicate.inverse(), is_zero, 0))
    }

    /// The vector that is zero exactly if `a` equals `b`.
    fn zero_if_equal(&self, a: Value, b: Value) -> Option<Value> {
        let is_zero =
            |value| self.func().as_constant(value).is_some_and(|it| self.cx().is_zero(it));
        if let Some(args) = self.as_intrinsic(a, Intrinsic::ReduceOr) {
            return is_zero(b).then_some(args[0]);
        }
        let vector = self.as_cast(a, CastOp::BitCast)?;
        if !is_mask(self.ty(vector)) {
            return is_zero(b).then_some(vector);
        }
        // No lane differs from zero, or all equal it.
        let predicate = match self.func().as_signed(b)? {
            0 => IntPredicate::Ne,
            -1 => IntPredicate::Eq,
            _ => return None,
        };
        let [lanes, zero] = self.operands_of(vector, Op::ICmp(predicate))?;
        is_zero(zero).then_some(lanes)
    }

    /// Does a test of whole vectors on their registers.
    pub(super) fn split_test(&mut self, test: MachineOp, [a, b]: [Value; 2]) -> Value {
        let cond = Cond::ALL[usize::from(test.imm)];
        let [of_a, of_b] = [a, b].map(|vector| self.registers(vector));
        if let ([a], [b]) = (&of_a[..], &of_b[..]) {
            return self.emit_test(test.op, cond, *a, *b);
        }
        let and = if cond == Cond::E { X86::Andps } else { X86::Andnps };
        let mut union = None;
        for (a, b) in of_a.into_iter().zip(of_b) {
            let bits = if a == b && cond == Cond::E { a } else { self.emit_binary(and, a, b) };
            union = Some(union.map_or(bits, |so_far| self.emit_binary(X86::Orps, so_far, bits)));
        }
        let union = union.expect("a vector has a register");
        self.emit_test(test.op, Cond::E, union, union)
    }
}
