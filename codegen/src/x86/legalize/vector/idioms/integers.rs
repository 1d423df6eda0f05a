//! Integer instructions that compute in wider lanes than they store.

use gepard_analysis::Sign::{self, Signed, Unsigned};
use gepard_ir::fold::fold;
use gepard_ir::{BinOp, CastOp, Flags, Intrinsic, Op, Type, Value};

use crate::x86::Op as X86;
use crate::x86::legalize::legalizer::Legalizer;
use crate::x86::vector_layout::{CHUNK_BYTES, element_bits, integers_like, lane_count, vector_of};

fn extension(sign: Sign) -> CastOp {
    if sign == Signed { CastOp::SExt } else { CastOp::ZExt }
}

impl Legalizer<'_> {
    /// The vector with lanes of `bits` whose extension is `wide`.
    fn before_extension(&mut self, wide: Value, bits: u32, sign: Sign) -> Option<Value> {
        let (cx, ty) = (self.cx(), self.ty(wide));
        let narrow_type = integers_like(ty, bits);
        if let Some(constant) = self.func().as_constant(wide) {
            let narrow = fold(cx, Op::Cast(CastOp::Trunc), narrow_type, Flags::NONE, &[constant])?;
            let extended = fold(cx, Op::Cast(extension(sign)), ty, Flags::NONE, &[narrow])?;
            return (extended == constant).then(|| self.b.constant(narrow));
        }
        let Op::Cast(op @ (CastOp::ZExt | CastOp::SExt)) = self.func().op(wide) else {
            return None;
        };
        let source = self.func().operand(wide, 0);
        let fits = match self.bits(source) {
            own if own == bits => op == extension(sign),
            own => own < bits && (op == CastOp::ZExt || sign == Signed),
        };
        fits.then(|| self.b.resize(op, source, narrow_type))
    }

    /// The factors of `product`, before both were extended from lanes of `bits`.
    fn narrow_factors(&mut self, product: Value, bits: u32, sign: Sign) -> Option<[Value; 2]> {
        let [a, b] = self.as_binary(product, BinOp::Mul)?;
        Some([self.before_extension(a, bits, sign)?, self.before_extension(b, bits, sign)?])
    }

    /// The operand of a right shift by `count`, of either kind.
    fn shifted_right(&self, value: Value, count: i64) -> Option<Value> {
        self.with_splat(value, BinOp::LShr, count).or(self.with_splat(value, BinOp::AShr, count))
    }

    pub(super) fn truncation_idiom(&mut self, inst: Value) -> Option<Value> {
        let (ty, wide) = (self.ty(inst), self.func().operand(inst, 0));
        if !matches!(ty.scalar(), Type::I8 | Type::I16) || self.bits(wide) < 2 * self.bits(inst) {
            return None;
        }
        self.high_product(ty, wide)
            .or_else(|| self.average(ty, wide))
            .or_else(|| self.saturating_truncation(ty, wide))
    }

    /// `pmulhw` and `pmulhuw`.
    fn high_product(&mut self, ty: Type, wide: Value) -> Option<Value> {
        let product = self.shifted_right(wide, 16).filter(|_| ty.scalar() == Type::I16)?;
        for (op, sign) in [(X86::Pmulhw, Signed), (X86::Pmulhuw, Unsigned)] {
            if let Some(factors) = self.narrow_factors(product, 16, sign) {
                return self.on_vectors(op, ty, &factors);
            }
        }
        None
    }

    /// `pavg`: `(a + b + 1) >> 1`, with the terms in any order.
    fn average(&mut self, ty: Type, wide: Value) -> Option<Value> {
        let [left, right] = self.as_binary(self.shifted_right(wide, 1)?, BinOp::Add)?;
        let mut terms = match self.as_binary(left, BinOp::Add) {
            Some([a, b]) => [a, b, right],
            None => {
                let [a, b] = self.as_binary(right, BinOp::Add)?;
                [left, a, b]
            }
        };
        let one = terms.iter().position(|&term| self.splat_number(term) == Some(1))?;
        terms.swap(one, 2);
        let bits = element_bits(ty);
        let a = self.before_extension(terms[0], bits, Unsigned)?;
        let b = self.before_extension(terms[1], bits, Unsigned)?;
        self.on_vectors(if bits == 8 { X86::Pavgb } else { X86::Pavgw }, ty, &[a, b])
    }

    /// If `value` is another clamped to the range of lanes half as wide: that one, and the packing
    /// instruction that clamps so.
    fn as_clamped(&self, value: Value) -> Option<(Value, X86)> {
        let bound = |value, which| {
            let args = self.as_intrinsic(value, which)?;
            let number = |index: usize| Some((args[1 - index], self.splat_number(args[index])?));
            number(1).or(number(0))
        };
        let (source, low, high) = if let Some((inner, high)) = bound(value, Intrinsic::SMin) {
            let (source, low) = bound(inner, Intrinsic::SMax)?;
            (source, low, high)
        } else {
            let (inner, low) = bound(value, Intrinsic::SMax)?;
            let (source, high) = bound(inner, Intrinsic::SMin)?;
            (source, low, high)
        };
        let op = match (self.bits(value), low, high) {
            (16, -0x80, 0x7f) => X86::Packsswb,
            (16, 0, 0xff) => X86::Packuswb,
            (32, -0x8000, 0x7fff) => X86::Packssdw,
            (32, 0, 0xffff) => X86::Packusdw,
            _ => return None,
        };
        Some((source, op))
    }

    /// A truncation of clamped lanes packs the two halves of the vector.
    fn saturating_truncation(&mut self, ty: Type, wide: Value) -> Option<Value> {
        let (source, op) = self.as_clamped(wide)?;
        let lanes = lane_count(ty);
        if self.bits(wide) != 2 * element_bits(ty) || !lanes.is_power_of_two() {
            return None;
        }
        let per_chunk = 8 * CHUNK_BYTES / self.bits(wide);
        let per_half = (lanes / 2).max(per_chunk);
        let halves = [0, per_half].map(|first| {
            let lane = |lane| (lane < lanes).then_some(lane);
            let mask: Vec<_> = (first..first + per_half).map(lane).collect();
            self.b.shuffle(source, source, &mask)
        });
        let packed = self.on_vectors(op, vector_of(ty.scalar(), 2 * per_half), &halves)?;
        // Each chunk has the lanes of one chunk of the first half, and then of the second.
        let place = |lane: u32| {
            let (half, chunk) = (lane / per_half, lane % per_half / per_chunk);
            Some((2 * chunk + half) * per_chunk + lane % per_chunk)
        };
        Some(self.b.shuffle(packed, packed, &(0..lanes).map(place).collect::<Vec<_>>()))
    }

    /// A shuffle that takes the low halves of the clamped lanes of two vectors, as a pack does.
    pub(super) fn pack_of_clamped(&mut self, inst: Value) -> Option<Value> {
        let ty = self.ty(inst);
        let [a, b, _] = self.func().unpack(inst);
        let (first, op) = self.as_clamped(self.as_cast(a, CastOp::BitCast)?)?;
        let (second, second_op) = self.as_clamped(self.as_cast(b, CastOp::BitCast)?)?;
        let fits = op == second_op
            && self.ty(a) == ty
            && self.bits(first) == 2 * element_bits(ty)
            && self.layout(ty).bytes().is_multiple_of(CHUNK_BYTES)
            && self.as_shuffle(inst)?.follows(|lane| super::first_of_pair(ty, lane));
        if fits { self.on_vectors(op, ty, &[first, second]) } else { None }
    }

    /// `pmuldq` and `pmuludq`, which read the low halves of lanes of 64 bits.
    pub(super) fn widening_product(&mut self, inst: Value) -> Option<Value> {
        let ty = self.ty(inst);
        let [a, b] = self.as_binary(inst, BinOp::Mul).filter(|_| ty.scalar() == Type::I64)?;
        for (op, sign) in [(X86::Pmuludq, Unsigned), (X86::Pmuldq, Signed)] {
            if let Some(a) = self.with_low_halves_of(a, sign)
                && let Some(b) = self.with_low_halves_of(b, sign)
            {
                return self.on_vectors(op, ty, &[a, b]);
            }
        }
        None
    }

    /// If the lanes of `value` are extended from 32 bits, the simplest vector with the same low
    /// halves.
    fn with_low_halves_of(&mut self, value: Value, sign: Sign) -> Option<Value> {
        let unextended = match sign {
            Unsigned => self.with_splat(value, BinOp::And, u32::MAX.into()),
            Signed => self
                .with_splat(value, BinOp::AShr, 32)
                .map(|raised| self.with_splat(raised, BinOp::Shl, 32).unwrap_or(value)),
        };
        if unextended.is_some() {
            return unextended;
        }
        if sign == Unsigned && self.with_splat(value, BinOp::LShr, 32).is_some() {
            return Some(value);
        }
        let narrow = self.before_extension(value, 32, sign)?;
        let whole = self.as_cast(narrow, CastOp::Trunc);
        Some(whole.filter(|&whole| self.ty(whole) == self.ty(value)).unwrap_or(value))
    }

    /// `pmaddwd`: the even lanes of a product of words, plus the odd ones.
    pub(super) fn multiply_add(&mut self, inst: Value) -> Option<Value> {
        let ty = self.ty(inst);
        let [a, b] = self.as_binary(inst, BinOp::Add).filter(|_| ty.scalar() == Type::I32)?;
        let [a, b] = [self.as_shuffle(a)?, self.as_shuffle(b)?];
        let product = a.sources[0];
        let adds_neighbours = |first: u32| {
            a.follows(|lane| 2 * lane + first) && b.follows(|lane| 2 * lane + 1 - first)
        };
        if b.sources[0] != product
            || lane_count(self.ty(product)) != 2 * lane_count(ty)
            || !(adds_neighbours(0) || adds_neighbours(1))
        {
            return None;
        }
        let factors = self.narrow_factors(product, 16, Signed)?;
        self.on_vectors(X86::Pmaddwd, ty, &factors)
    }
}
