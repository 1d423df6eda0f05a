//! Floating-point instructions that do several operations, or treat lanes differently.

use gepard_ir::{BinOp, CastOp, EntityRef, Flags, Intrinsic, Op, Type, Value};

use crate::x86::Op as X86;
use crate::x86::legalize::legalizer::Legalizer;
use crate::x86::legalize::vector::emit::{for_floats, scalar_arithmetic};
use crate::x86::legalize::vector::fma::{FusedSigns, ScalarOrPacked};
use crate::x86::machine_op::{MachineOp, SourceSlots};
use crate::x86::value_registers::working_size;
use crate::x86::vector_layout::{CHUNK_BYTES, lane_count, vector_of};

impl Legalizer<'_> {
    /// The operand of `value` if it is an `fneg`.
    fn as_negation(&self, value: Value) -> Option<Value> {
        (self.func().op(value) == Op::FNeg).then(|| self.func().operand(value, 0))
    }

    /// A sum or difference with a product, where both allow one rounding in place of two.
    pub(super) fn contraction(&mut self, inst: Value, op: BinOp, uses: &[u32]) -> Option<Value> {
        let ty = self.ty(inst);
        let may_contract = |value| self.func().flags(value).contains(Flags::CONTRACT);
        if !self.supports(for_floats(ty, X86::Vfmadd231ps, X86::Vfmadd231pd)?)
            || !may_contract(inst)
        {
            return None;
        }
        let terms: [Value; 2] = self.func().unpack(inst);
        let is_product = |&term: &Value| {
            self.as_binary(term, BinOp::FMul).is_some()
                && may_contract(term)
                && uses.get(term.index()) == Some(&1)
                && self.func().block_of(term) == self.func().block_of(inst)
        };
        let position = terms.iter().position(is_product)?;
        let [a, b] = self.func().unpack(terms[position]);
        let mut args = [a, b, terms[1 - position]];
        if op == BinOp::FSub {
            let subtracted = if position == 0 { &mut args[2] } else { &mut args[0] };
            *subtracted = self.b.inst(Op::FNeg, ty, Flags::NONE, &[*subtracted]);
        }
        Some(self.intrinsic(Intrinsic::Fma, ty, &args))
    }

    /// An `fmuladd` with a negated argument, which is how clang spells a difference with a product, on
    /// a processor that does not fuse them.
    pub(super) fn unfused_difference(&mut self, inst: Value) -> Option<Value> {
        if self.supports(X86::Vfmadd231ps) {
            return None;
        }
        let [_callee, a, b, term] = self.func().unpack(inst);
        if let Some(a) = self.as_negation(a) {
            let product = self.binary(BinOp::FMul, a, b);
            return Some(self.binary(BinOp::FSub, term, product));
        }
        let term = self.as_negation(term)?;
        let product = self.binary(BinOp::FMul, a, b);
        Some(self.binary(BinOp::FSub, product, term))
    }

    /// `addsubps`, `vfmaddsub` and `vfmsubadd`: a blend of a sum and a difference of the same terms.
    pub(super) fn alternating_sum(&mut self, inst: Value) -> Option<Value> {
        use X86::*;
        let ty = self.ty(inst);
        let [a, b, _] = self.func().unpack(inst);
        let is_arithmetic =
            |value| matches!(self.func().op(value), Op::Binary(_) | Op::Intrinsic(..));
        if self.ty(a) != ty || !is_arithmetic(a) || !is_arithmetic(b) {
            return None;
        }
        let (shuffle, lanes) = (self.as_shuffle(inst)?, lane_count(ty));
        let [even, odd] = if shuffle.follows(|lane| lane + lane % 2 * lanes) {
            [a, b]
        } else if shuffle.follows(|lane| lane + (1 - lane % 2) * lanes) {
            [b, a]
        } else {
            return None;
        };
        if let Some([x, y]) = self.as_binary(even, BinOp::FSub) {
            let terms = self.as_binary(odd, BinOp::FAdd)?;
            let op = for_floats(ty, Addsubps, Addsubpd)?;
            let fits = terms == [x, y] || terms == [y, x];
            return if fits { self.on_vectors(op, ty, &[x, y]) } else { None };
        }
        let even = self.as_intrinsic(even, Intrinsic::Fma)?;
        let odd = self.as_intrinsic(odd, Intrinsic::Fma).filter(|odd| odd[..2] == even[..2])?;
        let (op, addend) = if self.as_negation(even[2]) == Some(odd[2]) {
            (self.for_any_floats(ty, [Vfmaddsub213ph, Vfmaddsub213ps, Vfmaddsub213pd])?, odd[2])
        } else if self.as_negation(odd[2]) == Some(even[2]) {
            (self.for_any_floats(ty, [Vfmsubadd213ph, Vfmsubadd213ps, Vfmsubadd213pd])?, even[2])
        } else {
            return None;
        };
        self.on_vectors(op, ty, &[even[0], addend, even[1]])
    }

    /// `addss` and its kin, which replace the lowest lane of a register and keep the others.
    pub(in crate::x86::legalize) fn lowest_lane_operation(&mut self, inst: Value) -> Option<Value> {
        use X86::*;
        let ty = self.ty(inst);
        let [vector, scalar, index] = self.func().unpack(inst);
        if self.func().as_int(index) != Some(0)
            || self.layout(ty).bytes() != CHUNK_BYTES
            || self.func().is_constant(vector)
            || self.func().block_of(scalar) != self.func().block_of(inst)
        {
            return None;
        }
        let is_lowest_lane = |value| {
            self.operands_of(value, Op::ExtractElement)
                .is_some_and(|[from, index]| from == vector && self.func().as_int(index) == Some(0))
        };
        let (op, source) = match self.func().op(scalar) {
            Op::Binary(op) => {
                let instruction = self.for_any_floats(ty, scalar_arithmetic(op)?)?;
                match self.func().unpack(scalar) {
                    [a, b] if is_lowest_lane(a) => (instruction, b),
                    [a, b] if is_lowest_lane(b) && op.is_commutative() => (instruction, a),
                    _ => return None,
                }
            }
            Op::Intrinsic(Intrinsic::Sqrt, ..) => {
                (self.for_any_floats(ty, [Vsqrtsh, Sqrtss, Sqrtsd])?, self.args(scalar)[0])
            }
            Op::Cast(CastOp::FpExt | CastOp::FpTrunc) => {
                let source = self.func().operand(scalar, 0);
                match (self.ty(source), ty.scalar()) {
                    (Type::F32, Type::F64) => (Cvtss2sd, source),
                    (Type::F64, Type::F32) => (Cvtsd2ss, source),
                    _ => return None,
                }
            }
            Op::Cast(op @ (CastOp::SiToFp | CastOp::UiToFp)) => {
                let integer = self.func().operand(scalar, 0);
                let op = match op {
                    CastOp::SiToFp => for_floats(ty, Cvtsi2ss, Cvtsi2sd)?,
                    _ => for_floats(ty, Vcvtusi2ss, Vcvtusi2sd)?,
                };
                let size = working_size(self.ty(integer));
                let machine = MachineOp { op, size, sources: SourceSlots::ARm, imm: 0 };
                let fits =
                    matches!(self.ty(integer), Type::I32 | Type::I64) && self.supports_at(op, size);
                return fits
                    .then(|| self.b.inst(machine.pack(), ty, Flags::NONE, &[vector, integer]));
            }
            Op::Intrinsic(Intrinsic::Fma, ..) => {
                let args = self.args(scalar);
                let [a, b, addend] =
                    [0, 1, 2].map(|at| self.as_negation(args[at]).unwrap_or(args[at]));
                if !is_lowest_lane(a) {
                    return None;
                }
                let signs = FusedSigns {
                    negates_product: (a != args[0]) != (b != args[1]),
                    negates_addend: addend != args[2],
                };
                let op = self.for_any_floats(ty, signs.instructions(ScalarOrPacked::Scalar))?;
                let [b, addend] = [b, addend].map(|scalar| self.in_lowest_lane(scalar));
                return self.on_vectors(op, ty, &[vector, addend, b]);
            }
            _ => return None,
        };
        let source = self.in_lowest_lane(source);
        self.on_vectors(op, ty, &[vector, source])
    }

    /// The bits of a float that is extracted from a vector, which `pextrd` and `pextrq` take directly.
    pub(super) fn bits_of_lane(&mut self, inst: Value) -> Option<Value> {
        let lane = self.func().operand(inst, 0);
        let [vector, index] = self.operands_of(lane, Op::ExtractElement)?;
        if !self.ty(inst).is_int() || self.packed_layout(self.ty(vector)).is_none() {
            return None;
        }
        let integers = self.b.cast(
            CastOp::BitCast,
            vector,
            vector_of(self.ty(inst), lane_count(self.ty(vector))),
        );
        Some(self.b.inst(Op::ExtractElement, self.ty(inst), Flags::NONE, &[integers, index]))
    }

    /// A vector of one chunk that begins with a float.
    pub(in crate::x86::legalize) fn in_lowest_lane(&mut self, scalar: Value) -> Value {
        let lanes = 8 * CHUNK_BYTES / self.bits(scalar);
        let poison = self.b.func.poison(Type::vector(self.ty(scalar), lanes).expect("it is small"));
        self.b.insert_lane(poison, scalar, 0)
    }
}
