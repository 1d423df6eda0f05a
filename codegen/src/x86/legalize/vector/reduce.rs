//! `llvm.vector.reduce.*`.
//!
//! The two halves of the vector are combined until two lanes, or an odd number, are left. Those are
//! then combined as scalars. A sum or product of floats without `reassoc` must keep its order, so
//! it is done as scalars from the start.

use gepard_ir::{BinOp, Flags, IntPredicate, Intrinsic, Value};

use crate::x86::legalize::legalizer::Legalizer;
use crate::x86::vector_layout::{is_mask, lane_count};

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
            ReductionOp::Binary(BinOp::And) if is_mask(self.ty(vector)) => {
                let bits = self.mask_to_integer(vector);
                return self.icmp_imm(IntPredicate::Eq, bits, -1);
            }
            ReductionOp::Binary(BinOp::Or) if is_mask(self.ty(vector)) => {
                let bits = self.mask_to_integer(vector);
                return self.icmp_imm(IntPredicate::Ne, bits, 0);
            }
            _ => {}
        }

        let may_reorder = start.is_none() || flags.contains(Flags::REASSOC);
        let mut lanes = lane_count(self.ty(vector));
        while may_reorder && lanes > 2 && lanes.is_multiple_of(2) {
            lanes /= 2;
            let low = self.subvector(vector, 0, lanes);
            let high = self.subvector(vector, lanes, lanes);
            vector = self.reduction_step(op, flags, low, high);
        }

        let mut result = start;
        for index in 0..lanes {
            let lane = self.b.extract_lane(vector, index);
            result = match result {
                Some(so_far) => Some(self.reduction_step(op, flags, so_far, lane)),
                None => Some(lane),
            };
        }
        result.expect("a vector has at least one lane")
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
