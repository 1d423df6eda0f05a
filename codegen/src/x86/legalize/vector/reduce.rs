//! `llvm.vector.reduce.*`.
//!
//! The two halves of the vector are combined until an odd number of lanes is left. Those are
//! then combined as scalars. A sum or product of floats without `reassoc` must keep its order, so
//! it is done as scalars from the start.

use gepard_ir::{BinOp, CastOp, Constant, Flags, IntPredicate, Intrinsic, Type, Value};

use crate::x86::Op as X86;
use crate::x86::legalize::legalizer::Legalizer;
use crate::x86::vector_layout::{CHUNK_BYTES, is_mask, lane_count, vector_of};

/// How a reduction combines two values.
#[derive(Clone, Copy)]
pub(super) enum ReductionOp {
    Binary(BinOp),
    Intrinsic(Intrinsic),
}

impl ReductionOp {
    /// `None` if `which` is not a reduction.
    pub fn of(which: Intrinsic) -> Option<Self> {
        use Intrinsic::*;
        Some(match which {
            ReduceAdd => Self::Binary(BinOp::Add),
            ReduceMul => Self::Binary(BinOp::Mul),
            ReduceAnd => Self::Binary(BinOp::And),
            ReduceOr => Self::Binary(BinOp::Or),
            ReduceXor => Self::Binary(BinOp::Xor),
            ReduceFAdd => Self::Binary(BinOp::FAdd),
            ReduceFMul => Self::Binary(BinOp::FMul),
            ReduceSMax => Self::Intrinsic(SMax),
            ReduceSMin => Self::Intrinsic(SMin),
            ReduceUMax => Self::Intrinsic(UMax),
            ReduceUMin => Self::Intrinsic(UMin),
            ReduceFMax => Self::Intrinsic(MaxNum),
            ReduceFMin => Self::Intrinsic(MinNum),
            ReduceFMaximum => Self::Intrinsic(Maximum),
            ReduceFMinimum => Self::Intrinsic(Minimum),
            _ => return None,
        })
    }
}

impl Legalizer<'_> {
    pub(super) fn reduce(&mut self, inst: Value, op: ReductionOp) -> Value {
        let flags = self.func().flags(inst);
        // Only the sums and products of floats have a start value.
        let (start, mut vector) = match self.args(inst)[..] {
            [start, vector] => (Some(start), vector),
            ref args => (None, args[0]),
        };
        match op {
            ReductionOp::Binary(op @ BinOp::And) if is_mask(self.ty(vector)) => {
                let mask = self.mask_in_one_register(op, vector);
                let bits = self.mask_to_integer(mask);
                return self.icmp_imm(IntPredicate::Eq, bits, -1);
            }
            ReductionOp::Binary(op @ BinOp::Or) if is_mask(self.ty(vector)) => {
                let mask = self.mask_in_one_register(op, vector);
                let bits = self.mask_to_integer(mask);
                return self.icmp_imm(IntPredicate::Ne, bits, 0);
            }
            ReductionOp::Binary(BinOp::Mul)
                if self.bits(vector) == 8 && lane_count(self.ty(vector)).is_multiple_of(2) =>
            {
                // Only words can be multiplied, and the low byte of a product needs only low bytes.
                let pairs = vector_of(Type::I16, lane_count(self.ty(vector)) / 2);
                let even = self.b.cast(CastOp::BitCast, vector, pairs);
                let odd = self.binary_imm(BinOp::LShr, even, 8);
                let products = self.binary(BinOp::Mul, even, odd);
                let product = self.intrinsic(Intrinsic::ReduceMul, Type::I16, &[products]);
                return self.zext_or_trunc(product, Type::I8);
            }
            _ => {}
        }

        let may_reorder = start.is_none() || flags.contains(Flags::REASSOC);
        let mut lanes = lane_count(self.ty(vector));
        // Two floats are better combined as scalars, which need no harmless neighbours.
        let fewest = if self.ty(vector).scalar().is_float() { 2 } else { 1 };
        while may_reorder && lanes > fewest && lanes.is_multiple_of(2) {
            if let Some(result) = self.reduce_by_instruction(op, vector) {
                return result;
            }
            lanes /= 2;
            let low = self.subvector(vector, 0, lanes);
            let high = self.subvector(vector, lanes, lanes);
            vector = self.reduction_step(op, flags, low, high);
        }

        let mut result = start.filter(|&start| !self.is_neutral(op, start));
        for index in 0..lanes {
            let lane = self.b.extract_lane(vector, index);
            result = match result {
                Some(so_far) => Some(self.reduction_step(op, flags, so_far, lane)),
                None => Some(lane),
            };
        }
        result.expect("a vector has at least one lane")
    }

    /// Combines the halves of a mask for as long as it takes several vector registers.
    fn mask_in_one_register(&mut self, op: BinOp, mask: Value) -> Value {
        if self.has_avx512() || !lane_count(self.ty(mask)).is_power_of_two() {
            return mask;
        }
        let mut wide = self.wide_mask(mask);
        if self.member_count(self.ty(wide)) == 1 {
            return mask;
        }
        while self.member_count(self.ty(wide)) > 1 {
            let lanes = lane_count(self.ty(wide)) / 2;
            let low = self.subvector(wide, 0, lanes);
            let high = self.subvector(wide, lanes, lanes);
            wide = self.binary(op, low, high);
        }
        self.narrow_mask(wide)
    }

    /// Whether the start value of a sum or product of floats changes nothing.
    fn is_neutral(&self, op: ReductionOp, start: Value) -> bool {
        let neutral = if matches!(op, ReductionOp::Binary(BinOp::FAdd)) { -0.0f32 } else { 1.0 };
        match self.func().as_constant(start) {
            Some(Constant::Float(Type::F32, bits)) => bits == neutral.to_bits().into(),
            Some(Constant::Float(Type::F64, bits)) => bits == f64::from(neutral).to_bits(),
            _ => false,
        }
    }

    /// `psadbw` adds eight bytes, and `phminposuw` finds the least of eight words.
    fn reduce_by_instruction(&mut self, op: ReductionOp, vector: Value) -> Option<Value> {
        use X86::*;
        let layout = self.packed_layout(self.ty(vector))?;
        let element = self.ty(vector).scalar();
        let bits = layout.lane_bits;
        if let (ReductionOp::Binary(BinOp::Add), 8, 8) = (op, bits, layout.lanes) {
            let register = self.register(vector, 0);
            let sums = self.emit_with_splat(Psadbw, register, 8, 0);
            let sums = self.join(self.ty(vector), &[sums]);
            return Some(self.b.extract_lane(sums, 0));
        }
        if bits > 16 || layout.bytes() != CHUNK_BYTES || !self.supports(Phminposuw) {
            return None;
        }
        // Flipping these bits makes the wanted lane the least unsigned one.
        let flipped = match op {
            ReductionOp::Intrinsic(Intrinsic::UMin) => 0,
            ReductionOp::Intrinsic(Intrinsic::UMax) => -1,
            ReductionOp::Intrinsic(Intrinsic::SMin) => -1 << (bits - 1),
            ReductionOp::Intrinsic(Intrinsic::SMax) => (1 << (bits - 1)) - 1,
            _ => return None,
        };
        let mut register = self.register(vector, 0);
        if flipped != 0 {
            register = self.emit_with_splat(Pxor, register, bits, flipped as u64);
        }
        if element == Type::I8 {
            let odd_bytes = self.emit_shift(Psrlw, register, 8);
            register = self.emit_binary(Pminub, register, odd_bytes);
        }
        let least = self.emit_unary(Phminposuw, register);
        let least = self.join(self.ty(vector), &[least]);
        let least = self.b.extract_lane(least, 0);
        Some(self.binary_imm(BinOp::Xor, least, flipped))
    }

    fn subvector(&mut self, vector: Value, first: u32, count: u32) -> Value {
        let lanes: Vec<_> = (first..first + count).map(Some).collect();
        self.b.shuffle(vector, vector, &lanes)
    }

    fn reduction_step(&mut self, op: ReductionOp, flags: Flags, a: Value, b: Value) -> Value {
        let result = match op {
            ReductionOp::Binary(op) => self.b.binary(op, Flags::NONE, a, b),
            ReductionOp::Intrinsic(which) => self.intrinsic(which, self.ty(a), &[a, b]),
        };
        self.b.func.set_flags(result, flags);
        result
    }
}
