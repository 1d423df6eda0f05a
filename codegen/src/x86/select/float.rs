//! `float` and `double` in SSE registers. The other formats only pass through them.

use gepard_ir::{Attr, BinOp, CastOp, Flags, FloatPredicate, Intrinsic, Op, Type, Value};

use super::Selection;
use super::condition::Test;
use super::values::Source;
use crate::x86::features::Features;
use crate::x86::legalize::asks_for_order;
use crate::x86::value_registers::{FP80, is_sse_float, width, working_size};
use crate::x86::{Cond, Inst, Op as X86, Reg, RegClass, Size};

/// The instruction for `ty`, out of one for `float` and one for `double`.
fn for_type(ty: Type, [single, double]: [X86; 2]) -> Inst {
    if ty == Type::F32 { Inst::new(single, Size::S32) } else { Inst::new(double, Size::S64) }
}

impl Selection<'_> {
    /// A float as the last operand. Constants stay registers when optimizing, since the allocator
    /// hoists or folds them.
    fn float_source(&mut self, value: Value) -> Source {
        let constant = self.func.as_constant(value).filter(|_| !self.optimize);
        constant
            .and_then(|constant| self.pool_address(constant))
            .map_or_else(|| self.reg_or_memory(value), Source::Mem)
    }

    fn float_op(&mut self, ops: [X86; 2], a: Value, b: Value) -> Reg {
        let inst = for_type(self.func.ty(a), ops).a(self.reg(a)).source(self.float_source(b));
        self.vector_op(inst)
    }

    pub(super) fn float_binary(&mut self, inst: Value, op: BinOp) -> Reg {
        let [a, b] = self.func.unpack(inst);
        if let Some(fused) = self.contract(inst, op) {
            return fused;
        }
        let [a, b] = if op.is_commutative() { self.ordered(a, b) } else { [a, b] };
        let ops = match op {
            BinOp::FAdd => [X86::Addss, X86::Addsd],
            BinOp::FSub => [X86::Subss, X86::Subsd],
            BinOp::FMul => [X86::Mulss, X86::Mulsd],
            _ => [X86::Divss, X86::Divsd],
        };
        self.float_op(ops, a, b)
    }

    /// A sum or difference with a product, where both allow one rounding in place of two.
    fn contract(&mut self, inst: Value, op: BinOp) -> Option<Reg> {
        let contracts = |value| self.func.flags(value).contains(Flags::CONTRACT);
        let product = |value| self.private_binary(value, BinOp::FMul).filter(|_| contracts(value));
        let [a, b] =
            Some(self.func.unpack(inst)).filter(|_| self.has(Features::FMA) && contracts(inst))?;
        let (ops, factors, term) = match (op, product(a), product(b)) {
            (BinOp::FAdd, Some(factors), _) => ([X86::Vfmadd231ss, X86::Vfmadd231sd], factors, b),
            (BinOp::FAdd, _, Some(factors)) => ([X86::Vfmadd231ss, X86::Vfmadd231sd], factors, a),
            (BinOp::FSub, Some(factors), _) => ([X86::Vfmsub231ss, X86::Vfmsub231sd], factors, b),
            (BinOp::FSub, _, Some(factors)) => ([X86::Vfnmadd231ss, X86::Vfnmadd231sd], factors, a),
            _ => return None,
        };
        Some(self.fused(ops, factors, term))
    }

    fn fused(&mut self, ops: [X86; 2], [a, b]: [Value; 2], term: Value) -> Reg {
        let [a, b] = self.ordered(a, b);
        let inst = for_type(self.func.ty(a), ops)
            .a(self.reg(term))
            .b(self.reg(a))
            .source(self.float_source(b));
        self.vector_op(inst)
    }

    /// Combines a float with its format's sign bit, or with all the other bits.
    fn mask_sign(&mut self, op: X86, value: Value, others: bool) -> Reg {
        let ty = self.func.ty(value);
        let sign = 1u128 << (self.cx.layout().bits(ty) - 1);
        let mask = Inst::load(
            Size::S128,
            Reg::XMM0,
            self.pooled(&if others { sign - 1 } else { sign }.to_le_bytes()),
        );
        let mask = self.machine.remat(RegClass::Vector, Size::S128, mask.dst(Reg::NONE));
        let value = self.reg(value);
        self.bitwise(op, ty, value, mask)
    }

    /// An operation on whole registers, of whose result only a `ty` matters.
    fn bitwise(&mut self, op: X86, ty: Type, a: Reg, b: Reg) -> Reg {
        let size = self.shapes.register(ty).1;
        self.op_into(RegClass::Vector, size, Inst::new(op, size.max(Size::S128)).a(a).rm(b))
    }

    pub(super) fn negate_float(&mut self, inst: Value) -> Reg {
        self.mask_sign(X86::Xorps, self.func.operand(inst, 0), false)
    }

    pub(super) fn float_intrinsic(&mut self, inst: Value, which: Intrinsic) -> Reg {
        let (ty, first) = (self.func.ty(inst), self.func.operand(inst, 1));
        // An instruction that merges into its destination waits for it, so it gets one that it
        // needs anyway.
        let mut in_place = |ops| {
            let source = self.reg(first);
            for_type(ty, ops).a(source).rm(source)
        };
        let inst = match which {
            Intrinsic::Sqrt => in_place([X86::Sqrtss, X86::Sqrtsd]),
            _ if let Some(mode) = crate::x86::legalize::rounding_mode(which) => {
                in_place([X86::Roundss, X86::Roundsd]).with_imm(mode)
            }
            Intrinsic::FAbs => return self.mask_sign(X86::Andps, first, true),
            Intrinsic::CopySign => {
                let magnitude = self.mask_sign(X86::Andps, first, true);
                let sign = self.mask_sign(X86::Andps, self.func.operand(inst, 2), false);
                return self.bitwise(X86::Orps, ty, magnitude, sign);
            }
            _ => {
                let [_, a, b, term] = self.func.unpack(inst);
                if self.has(Features::FMA) {
                    return self.fused([X86::Vfmadd231ss, X86::Vfmadd231sd], [a, b], term);
                }
                let [a, b] = self.ordered(a, b);
                let product = self.float_op([X86::Mulss, X86::Mulsd], a, b);
                for_type(ty, [X86::Addss, X86::Addsd]).a(product).source(self.float_source(term))
            }
        };
        self.vector_op(inst)
    }

    pub(super) fn float_conversion(&mut self, op: CastOp, source: Value, to: Type) -> Reg {
        let from = self.func.ty(source);
        let inst = match op {
            CastOp::FpExt | CastOp::FpTrunc => {
                let source = self.reg(source);
                for_type(to, [X86::Cvtsd2ss, X86::Cvtss2sd]).a(source).rm(source)
            }
            CastOp::FpToSi | CastOp::FpToUi => {
                let size = if op == CastOp::FpToUi && width(to) == 32 {
                    Size::S64
                } else {
                    working_size(to)
                };
                let inst = Inst::new(for_type(from, [X86::Cvttss2si, X86::Cvttsd2si]).op, size);
                let source = self.reg_or_memory(source);
                return self.op(inst.source(source));
            }
            _ => {
                let (size, integer) = match (op, width(from)) {
                    (CastOp::SiToFp, 32 | 64) => (working_size(from), self.reg_or_memory(source)),
                    (CastOp::SiToFp, _) => {
                        (working_size(from), Source::Reg(self.extended(source, true)))
                    }
                    _ => (Size::S64, Source::Reg(self.zero_extended(source))),
                };
                let inst = for_type(to, [X86::Cvtsi2ss, X86::Cvtsi2sd]);
                let zero = self.vector_zero(inst.size);
                let converts = Inst::new(inst.op, size).a(zero).source(integer);
                return self.op_into(RegClass::Vector, inst.size, converts);
            }
        };
        self.vector_op(inst)
    }

    pub(super) fn compare_floats(&mut self, inst: Value, predicate: FloatPredicate) -> Test {
        let ([a, b], (test, swaps)) = (self.func.unpack(inst), Test::of_floats(predicate));
        let (a, b) = if swaps { (b, a) } else { (a, b) };
        if self.func.ty(a) == FP80 {
            self.x87_compare(a, b);
        } else {
            let inst = for_type(self.func.ty(a), [X86::Ucomiss, X86::Ucomisd])
                .a(self.reg(a))
                .source(self.float_source(b));
            self.push(inst);
        }
        match test {
            Test::OrderedEqual if self.func.flags(inst).contains(Flags::NNAN) => Test::Is(Cond::E),
            Test::UnorderedOrUnequal if self.func.flags(inst).contains(Flags::NNAN) => {
                Test::Is(Cond::Ne)
            }
            _ => test,
        }
    }

    /// `select` of anything in one vector register, by an `i1`.
    pub(super) fn choose_float(
        &mut self,
        ty: Type,
        condition: Value,
        if_true: Value,
        if_false: Value,
    ) -> Reg {
        if let Some(result) = self.choose_by_comparison(ty, condition, if_true, if_false) {
            return result;
        }
        let size = self.shapes.register(ty).1;
        let (if_true, if_false) = (self.reg(if_true), self.reg(if_false));
        if size <= Size::S64 {
            let (if_true, if_false) =
                (self.change_file(if_true, size), self.change_file(if_false, size));
            let test = self.test(condition);
            let chosen = self.move_if(test, size, if_true, if_false);
            return self.change_file(chosen, size);
        }
        let ones = self.sign_extended(condition, Size::S32);
        let lane = self.change_file(ones, Size::S32);
        let mut mask = self.vector_op(Inst::new(X86::Pshufd, Size::S128).rm(lane));
        if size == Size::S256 {
            mask = self.vector_op(Inst::new(X86::Vinsertf128, size).a(mask).rm(mask).with_imm(1));
        }
        self.blend_bits(ty, mask, if_true, if_false)
    }

    /// A choice of floats by a comparison of the same format, without leaving the vector registers.
    fn choose_by_comparison(
        &mut self,
        ty: Type,
        condition: Value,
        if_true: Value,
        if_false: Value,
    ) -> Option<Reg> {
        use FloatPredicate::*;
        let Op::FCmp(predicate) = self.func.op(condition) else { return None };
        if asks_for_order(predicate)
            && self.cx.function_attrs(self.func.symbol()).has(Attr::StrictFp)
        {
            return None;
        }
        let [a, b] = Some(self.func.unpack(condition))
            .filter(|&[a, _]| is_sse_float(ty) && self.func.ty(a) == ty)?;
        let (predicate, if_true, if_false) = match predicate {
            Uno | Ugt | Uge | Ult | Ule | Une => (predicate.inverse(), if_false, if_true),
            _ => (predicate, if_true, if_false),
        };
        let (predicate, a, b) = if matches!(predicate, Ogt | Oge) {
            (predicate.swapped(), b, a)
        } else {
            (predicate, a, b)
        };
        let code = match predicate {
            Olt if (if_true, if_false) == (a, b) => {
                return Some(self.float_op([X86::Minss, X86::Minsd], a, b));
            }
            Olt if (if_true, if_false) == (b, a) => {
                return Some(self.float_op([X86::Maxss, X86::Maxsd], b, a));
            }
            Oeq => 0,
            Olt => 1,
            Ole => 2,
            Ord => 7,
            _ => return None,
        };
        let compare =
            for_type(ty, [X86::Cmpss, X86::Cmpsd]).a(self.reg(a)).source(self.float_source(b));
        let mask = self.vector_op(compare.with_imm(code));
        let is_zero =
            |value| self.func.as_constant(value).is_some_and(|constant| self.cx.is_zero(constant));
        let (op, kept) = match (is_zero(if_true), is_zero(if_false)) {
            (_, true) => (X86::Andps, if_true),
            (true, _) => (X86::Andnps, if_false),
            _ => {
                let (if_true, if_false) = (self.reg(if_true), self.reg(if_false));
                return Some(self.blend_bits(ty, mask, if_true, if_false));
            }
        };
        let kept = self.reg(kept);
        Some(self.bitwise(op, ty, mask, kept))
    }

    /// Takes each bit from `if_true` where `mask` has a one, and from `if_false` elsewhere.
    pub(super) fn blend_bits(&mut self, ty: Type, mask: Reg, if_true: Reg, if_false: Reg) -> Reg {
        let (kept, others) = (
            self.bitwise(X86::Andps, ty, if_true, mask),
            self.bitwise(X86::Andnps, ty, mask, if_false),
        );
        self.bitwise(X86::Orps, ty, kept, others)
    }
}
