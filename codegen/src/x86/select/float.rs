//! `float` and `double` in SSE registers. The other formats only pass through them.

use gepard_ir::{BinOp, CastOp, Flags, FloatPredicate, Intrinsic, Op, Type, Value};

use super::Selection;
use super::condition::FlagTest;
use super::extend::{Extension, fills_register};
use super::values::Source;
use crate::mir::{Reg, RegClass};
use crate::x86::legalize::{asks_for_order, rounding_mode};
use crate::x86::value_registers::{FP80, is_sse_float, width, working_size};
use crate::x86::{Cond, Inst, Masking, Op as X86, Size};

/// The `float` and the `double` form of an instruction.
type FloatOps = [X86; 2];

const ADD: FloatOps = [X86::Addss, X86::Addsd];
const SUBTRACT: FloatOps = [X86::Subss, X86::Subsd];
const MULTIPLY: FloatOps = [X86::Mulss, X86::Mulsd];
/// `a * b + term`
const MULTIPLY_ADD: FloatOps = [X86::Vfmadd231ss, X86::Vfmadd231sd];
/// `a * b - term`
const MULTIPLY_SUBTRACT: FloatOps = [X86::Vfmsub231ss, X86::Vfmsub231sd];
/// `term - a * b`
const NEGATED_MULTIPLY_ADD: FloatOps = [X86::Vfnmadd231ss, X86::Vfnmadd231sd];
/// Raises "invalid" only for a signalling NaN.
const COMPARE_QUIET: FloatOps = [X86::Ucomiss, X86::Ucomisd];
/// Raises "invalid" for any NaN.
const COMPARE_SIGNALING: FloatOps = [X86::Comiss, X86::Comisd];

// The immediates of `cmpss` and `cmpsd`.
const COMPARE_EQUAL: i32 = 0;
const COMPARE_LESS: i32 = 1;
const COMPARE_LESS_OR_EQUAL: i32 = 2;
const COMPARE_ORDERED: i32 = 7;

/// Some of the bits of a float.
#[derive(Clone, Copy)]
enum FloatBits {
    Sign,
    Magnitude,
}

fn for_type(ty: Type, [single, double]: FloatOps) -> Inst {
    if ty == Type::F32 { Inst::new(single, Size::S32) } else { Inst::new(double, Size::S64) }
}

/// Arithmetic.
impl Selection<'_> {
    /// A float as the last operand. Constants stay registers when optimizing, since the allocator
    /// hoists or folds them.
    fn float_source(&mut self, value: Value) -> Source {
        if !self.optimize
            && let Some(constant) = self.func.as_constant(value)
            && let Some(address) = self.pool_address(constant)
        {
            return Source::Mem(address);
        }
        self.reg_or_memory(value)
    }

    /// `a op b`, without its result.
    fn float_inst(&mut self, ops: FloatOps, a: Value, b: Value) -> Inst {
        for_type(self.func.ty(a), ops).a(self.reg(a)).source(self.float_source(b))
    }

    fn emit_float(&mut self, ops: FloatOps, a: Value, b: Value) -> Reg {
        let inst = self.float_inst(ops, a, b);
        self.emit_vector(inst)
    }

    /// An instruction that merges its result, of type `ty`, into the destination has to wait for
    /// that. So it gets its source as the destination, which it waits for anyway.
    fn unary_in_place(&mut self, ops: FloatOps, ty: Type, source: Value) -> Inst {
        let source = self.reg(source);
        for_type(ty, ops).a(source).rm(source)
    }

    pub(super) fn float_binary(&mut self, inst: Value, op: BinOp) -> Reg {
        if let Some(fused) = self.try_contract(inst, op) {
            return fused;
        }
        let [a, b] = self.func.unpack(inst);
        let [a, b] = if op.is_commutative() { self.commuted_for_folding(a, b) } else { [a, b] };
        let ops = match op {
            BinOp::FAdd => ADD,
            BinOp::FSub => SUBTRACT,
            BinOp::FMul => MULTIPLY,
            _ => [X86::Divss, X86::Divsd],
        };
        self.emit_float(ops, a, b)
    }

    /// A sum or difference with a product, where both allow one rounding in place of two.
    fn try_contract(&mut self, inst: Value, op: BinOp) -> Option<Reg> {
        let may_contract = |value| self.func.flags(value).contains(Flags::CONTRACT);
        if !self.supports(X86::Vfmadd231sd) || !may_contract(inst) {
            return None;
        }
        let factors_of =
            |value| self.single_use_binary(value, BinOp::FMul).filter(|_| may_contract(value));
        let [a, b] = self.func.unpack(inst);
        Some(match (op, factors_of(a), factors_of(b)) {
            (BinOp::FAdd, Some(factors), _) => self.emit_fused(MULTIPLY_ADD, factors, b),
            (BinOp::FAdd, _, Some(factors)) => self.emit_fused(MULTIPLY_ADD, factors, a),
            (BinOp::FSub, Some(factors), _) => self.emit_fused(MULTIPLY_SUBTRACT, factors, b),
            (BinOp::FSub, _, Some(factors)) => self.emit_fused(NEGATED_MULTIPLY_ADD, factors, a),
            _ => return None,
        })
    }

    fn emit_fused(&mut self, ops: FloatOps, [a, b]: [Value; 2], term: Value) -> Reg {
        let [a, b] = self.commuted_for_folding(a, b);
        let inst = for_type(self.func.ty(a), ops)
            .a(self.reg(term))
            .b(self.reg(a))
            .source(self.float_source(b));
        self.emit_vector(inst)
    }

    /// Combines a float with a mask of some of its bits.
    fn apply_mask(&mut self, op: X86, value: Value, bits: FloatBits) -> Reg {
        let ty = self.func.ty(value);
        let sign_bit = 1u128 << (self.cx.layout().bits(ty) - 1);
        let mask = match bits {
            FloatBits::Sign => sign_bit,
            FloatBits::Magnitude => sign_bit - 1,
        };
        let address = self.pool_bytes(&mask.to_le_bytes());
        let mask = self.pooled_vector(Size::S128, address);
        let value = self.reg(value);
        self.vector_bitwise(op, ty, value, mask)
    }

    /// An operation on whole registers, of whose result only a `ty` matters.
    fn vector_bitwise(&mut self, op: X86, ty: Type, a: Reg, b: Reg) -> Reg {
        let size = self.reg_size(ty);
        self.emit_def(RegClass::Vector, size, Inst::new(op, size.max(Size::S128)).a(a).rm(b))
    }

    pub(super) fn negate_float(&mut self, inst: Value) -> Reg {
        self.apply_mask(X86::Xorps, self.func.operand(inst, 0), FloatBits::Sign)
    }

    pub(super) fn float_intrinsic(&mut self, inst: Value, which: Intrinsic) -> Reg {
        let ty = self.func.ty(inst);
        let first = self.func.operand(inst, 1);
        match which {
            Intrinsic::Sqrt => {
                let root = self.unary_in_place([X86::Sqrtss, X86::Sqrtsd], ty, first);
                self.emit_vector(root)
            }
            Intrinsic::FAbs => self.apply_mask(X86::Andps, first, FloatBits::Magnitude),
            Intrinsic::CopySign => {
                let magnitude = self.apply_mask(X86::Andps, first, FloatBits::Magnitude);
                let sign = self.apply_mask(X86::Andps, self.func.operand(inst, 2), FloatBits::Sign);
                self.vector_bitwise(X86::Orps, ty, magnitude, sign)
            }
            Intrinsic::Fma | Intrinsic::FMulAdd => self.multiply_add(inst),
            _ => {
                let mode = rounding_mode(which).expect("the other intrinsics round");
                let round = self.unary_in_place([X86::Roundss, X86::Roundsd], ty, first);
                self.emit_vector(round.with_imm(mode))
            }
        }
    }

    /// `fmuladd`, or `fma` on a processor that has it.
    fn multiply_add(&mut self, inst: Value) -> Reg {
        let [_, a, b, term] = self.func.unpack(inst);
        // Clang spells a difference with a product as a sum with an `fneg`.
        let negated = |value| {
            (self.func.op(value) == Op::FNeg && self.optimize && !self.info.is_strict)
                .then(|| self.func.operand(value, 0))
        };
        let (fused, [a, b], term) = match (negated(a), negated(b), negated(term)) {
            (Some(a), ..) => (NEGATED_MULTIPLY_ADD, [a, b], term),
            (_, Some(b), _) => (NEGATED_MULTIPLY_ADD, [a, b], term),
            (.., Some(term)) => (MULTIPLY_SUBTRACT, [a, b], term),
            _ => (MULTIPLY_ADD, [a, b], term),
        };
        if self.supports(X86::Vfmadd231sd) {
            return self.emit_fused(fused, [a, b], term);
        }
        let ty = self.func.ty(inst);
        let [a, b] = self.commuted_for_folding(a, b);
        let product = self.emit_float(MULTIPLY, a, b);
        let sum = match fused {
            NEGATED_MULTIPLY_ADD => for_type(ty, SUBTRACT).a(self.reg(term)).rm(product),
            MULTIPLY_SUBTRACT => for_type(ty, SUBTRACT).a(product).source(self.float_source(term)),
            _ => for_type(ty, ADD).a(product).source(self.float_source(term)),
        };
        self.emit_vector(sum)
    }
}

/// Conversions. The instructions know only signed integers, so an unsigned one is converted at a
/// larger size. Legalization has expanded those of 64 bits.
impl Selection<'_> {
    pub(super) fn float_to_float(&mut self, source: Value, to: Type) -> Reg {
        let inst = self.unary_in_place([X86::Cvtsd2ss, X86::Cvtss2sd], to, source);
        self.emit_vector(inst)
    }

    pub(super) fn float_to_int(&mut self, cast: CastOp, source: Value, to: Type) -> Reg {
        let size =
            if cast == CastOp::FpToUi && width(to) == 32 { Size::S64 } else { working_size(to) };
        let op = for_type(self.func.ty(source), [X86::Cvttss2si, X86::Cvttsd2si]).op;
        let source = self.reg_or_memory(source);
        self.emit_gpr(Inst::new(op, size).source(source))
    }

    pub(super) fn int_to_float(&mut self, cast: CastOp, source: Value, to: Type) -> Reg {
        let from = self.func.ty(source);
        let (size, integer) = if cast == CastOp::UiToFp {
            (Size::S64, Source::Reg(self.zero_extended(source)))
        } else if fills_register(from) {
            (working_size(from), self.reg_or_memory(source))
        } else {
            (working_size(from), Source::Reg(self.extended(source, Extension::Sign)))
        };
        let Inst { op, size: result_size, .. } = for_type(to, [X86::Cvtsi2ss, X86::Cvtsi2sd]);
        // Merging into a zero breaks the dependence on whatever the destination held.
        let zero = self.vector_zero(result_size);
        self.emit_def(RegClass::Vector, result_size, Inst::new(op, size).a(zero).source(integer))
    }
}

/// Comparisons and `select`.
impl Selection<'_> {
    /// Whether the instruction being selected may make the comparison `inst`. One that can raise an
    /// exception must not pass anything that reads or changes the environment.
    pub(super) fn can_compare_floats_here(&self, inst: Value) -> bool {
        !self.info.is_strict || self.info[inst].color == self.color
    }

    fn is_signaling(&self, comparison: Value) -> bool {
        self.func.flags(comparison).contains(Flags::SIGNALING)
    }

    pub(super) fn compare_floats(&mut self, inst: Value, predicate: FloatPredicate) -> FlagTest {
        self.info[inst].has_effect = false;
        let [mut a, mut b] = self.func.unpack(inst);
        let test = match FlagTest::of_floats(predicate) {
            Some(test) => test,
            None => {
                std::mem::swap(&mut a, &mut b);
                FlagTest::of_floats(predicate.swapped()).expect("one order has a test")
            }
        };
        if self.func.ty(a) == FP80 {
            let op = if self.is_signaling(inst) { X86::Fcomip } else { X86::Fucomip };
            self.x87_compare(op, a, b);
        } else {
            let ops = if self.is_signaling(inst) { COMPARE_SIGNALING } else { COMPARE_QUIET };
            let compare = self.float_inst(ops, a, b);
            self.emit(compare);
        }
        let has_no_nans = self.func.flags(inst).contains(Flags::NNAN);
        match test {
            FlagTest::OrderedEqual if has_no_nans => FlagTest::Is(Cond::E),
            FlagTest::UnorderedOrUnequal if has_no_nans => FlagTest::Is(Cond::Ne),
            _ => test,
        }
    }

    /// `select` of anything in one vector register, by an `i1`.
    pub(super) fn select_in_vector_register(
        &mut self,
        ty: Type,
        condition: Value,
        if_true: Value,
        if_false: Value,
    ) -> Reg {
        if let Some(result) = self.try_select_by_float_comparison(ty, condition, if_true, if_false)
        {
            self.info[condition].has_effect = false;
            return result;
        }
        let size = self.reg_size(ty);
        let if_true = self.reg(if_true);
        let if_false = self.reg(if_false);
        if size <= Size::S64 {
            // Only the general registers have `cmov`.
            let class = if_true.class();
            let if_true = self.move_to_class(if_true, RegClass::General, size);
            let if_false = self.move_to_class(if_false, RegClass::General, size);
            let test = self.set_flags(condition);
            let chosen = self.emit_cmov(test, size, if_true, if_false);
            return self.move_to_class(chosen, class, size);
        }
        // Broadcast the condition to every bit.
        let ones = self.sign_extended(condition, Size::S32);
        if size == Size::S512 {
            let mask = self.move_to_class(ones, RegClass::Mask, Size::S32);
            let blend = Inst::new(X86::Vpblendmd, size).a(if_false).rm(if_true);
            return self.emit_vector(blend.with_write_mask(Masking::Merge, mask, Reg::NONE));
        }
        let lane = self.move_to_other_class(ones, Size::S32);
        let mut mask = self.emit_vector(Inst::new(X86::Pshufd, Size::S128).rm(lane));
        if size == Size::S256 {
            mask = self.emit_vector(Inst::new(X86::Vinsertf128, size).a(mask).rm(mask).with_imm(1));
        }
        self.blend_bits(ty, mask, if_true, if_false)
    }

    /// A choice of floats by a comparison of the same format, without leaving the vector registers:
    /// `min`, `max`, or a mask from `cmpss`.
    fn try_select_by_float_comparison(
        &mut self,
        ty: Type,
        condition: Value,
        mut if_true: Value,
        mut if_false: Value,
    ) -> Option<Reg> {
        use FloatPredicate::*;
        let Op::FCmp(mut predicate) = self.func.op(condition) else { return None };
        let [mut a, mut b] = self.func.unpack(condition);
        if !is_sse_float(ty) || self.func.ty(a) != ty {
            return None;
        }
        // These instructions raise an exception for a quiet NaN exactly if they ask for an order.
        let signals_alike = asks_for_order(predicate) == self.is_signaling(condition);
        if self.info.is_strict && !(signals_alike && self.can_compare_floats_here(condition)) {
            return None;
        }
        if matches!(predicate, Uno | Ugt | Uge | Ult | Ule | Une) {
            predicate = predicate.inverse();
            std::mem::swap(&mut if_true, &mut if_false);
        }
        if matches!(predicate, Ogt | Oge) {
            predicate = predicate.swapped();
            std::mem::swap(&mut a, &mut b);
        }
        let imm = match predicate {
            Olt if [if_true, if_false] == [a, b] => {
                return Some(self.emit_float([X86::Minss, X86::Minsd], a, b));
            }
            Olt if [if_true, if_false] == [b, a] => {
                return Some(self.emit_float([X86::Maxss, X86::Maxsd], b, a));
            }
            Oeq => COMPARE_EQUAL,
            Olt => COMPARE_LESS,
            Ole => COMPARE_LESS_OR_EQUAL,
            Ord => COMPARE_ORDERED,
            _ => return None,
        };
        let compare = self.float_inst([X86::Cmpss, X86::Cmpsd], a, b);
        let mask = self.emit_vector(compare.with_imm(imm));
        Some(self.select_by_mask(ty, mask, if_true, if_false))
    }

    fn select_by_mask(&mut self, ty: Type, mask: Reg, if_true: Value, if_false: Value) -> Reg {
        let is_zero = |value| self.func.as_constant(value).is_some_and(|it| self.cx.is_zero(it));
        if is_zero(if_false) {
            let if_true = self.reg(if_true);
            self.vector_bitwise(X86::Andps, ty, mask, if_true)
        } else if is_zero(if_true) {
            let if_false = self.reg(if_false);
            self.vector_bitwise(X86::Andnps, ty, mask, if_false)
        } else {
            let if_true = self.reg(if_true);
            let if_false = self.reg(if_false);
            self.blend_bits(ty, mask, if_true, if_false)
        }
    }

    /// Takes each bit from `if_true` where `mask` has a one, and from `if_false` elsewhere.
    fn blend_bits(&mut self, ty: Type, mask: Reg, if_true: Reg, if_false: Reg) -> Reg {
        let true_bits = self.vector_bitwise(X86::Andps, ty, if_true, mask);
        let false_bits = self.vector_bitwise(X86::Andnps, ty, mask, if_false);
        self.vector_bitwise(X86::Orps, ty, true_bits, false_bits)
    }
}
