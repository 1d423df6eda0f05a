//! What vector operations cost on x86-64.
//!
//! A cost is a rough count of instructions. It is an estimate for the vectorizer to compare with
//! the scalar loop, not a measurement.

use super::{Features, Processor};
use crate::{BinOp, CastOp, Intrinsic, Op, Type};

/// An operation on vectors whose cost is asked for.
#[derive(Clone, Copy, Debug)]
pub struct VectorOp {
    /// The operation. A `shufflevector` reverses the lanes.
    pub op: Op,
    /// The type that it works on: what is compared, converted, selected or stored.
    pub operand: Type,
    /// The type of the result; for a store, that of the operand.
    pub result: Type,
    /// Whether the last operand has the same value in every lane.
    pub is_uniform: bool,
}

/// A way to load or store a vector, other than all at once.
#[derive(Clone, Copy, Debug)]
pub enum VectorAccess {
    /// `llvm.masked.load`.
    MaskedLoad,
    /// `llvm.masked.store`.
    MaskedStore,
    /// A scalar access for each lane.
    LaneByLane,
    /// The shuffles between the vector and memory in which it alternates with others. The accesses
    /// themselves do not count.
    Interleaved {
        /// How many vectors alternate.
        factor: u32,
    },
}

/// The vector instructions that a function may use.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum VectorLevel {
    None,
    Sse2,
    /// SSE4.2, and so SSSE3 and SSE4.1 too.
    Sse4,
    Avx2,
}

impl VectorLevel {
    pub fn of(processor: &Processor) -> Self {
        if !processor.allows_implicit_vectors() {
            Self::None
        } else if processor.has(Features::AVX2) {
            Self::Avx2
        } else if processor.has(Features::SSE42) {
            Self::Sse4
        } else {
            Self::Sse2
        }
    }

    /// The width of a register.
    pub fn bits(self) -> u32 {
        match self {
            Self::None => 0,
            Self::Sse2 | Self::Sse4 => 128,
            Self::Avx2 => 256,
        }
    }

    /// The cost for all the registers that the wider of operand and result takes.
    pub fn cost(self, operation: VectorOp) -> Option<u32> {
        if self == Self::None {
            return None;
        }
        let widest = lane_bits(operation.operand)?.max(lane_bits(operation.result)?);
        let registers = (widest * operation.operand.lanes()?).div_ceil(self.bits());
        Some(registers * self.cost_per_register(operation)?)
    }

    pub fn access_cost(self, access: VectorAccess, vector: Type) -> Option<u32> {
        if self == Self::None {
            return None;
        }
        let bits = lane_bits(vector)?;
        let lanes = vector.lanes()?;
        let registers = (bits * lanes).div_ceil(self.bits());
        let has_masked_moves = self == Self::Avx2 && bits >= 32 && bits * lanes >= 128;
        // Shuffles of 256 bits stay within their halves, which then have to be exchanged.
        let crossing = u32::from(bits * lanes > 128);
        Some(match access {
            VectorAccess::MaskedLoad if has_masked_moves => registers * 2,
            // Some processors run it as microcode.
            VectorAccess::MaskedStore if has_masked_moves => registers * 6,
            // Each lane takes its bit from the mask, chooses an address, and moves.
            VectorAccess::MaskedLoad | VectorAccess::MaskedStore => lanes * 5,
            // `movsd` and `movhpd` move a lane straight to or from memory.
            VectorAccess::LaneByLane if bits == 64 => lanes + crossing,
            VectorAccess::LaneByLane if bits == 8 && self < Self::Sse4 => lanes * 4,
            VectorAccess::LaneByLane => lanes * 2,
            VectorAccess::Interleaved { factor } => {
                let shuffles = match (bits, factor) {
                    (32.., _) => factor - 1,
                    // Masks and packs, or unpacks.
                    (_, 2) => 3,
                    // A `pshufb` for each source, and `por`.
                    _ if self >= Self::Sse4 => 2 * factor - 1,
                    (_, 4 | 8) => 3 * factor,
                    _ => return None,
                };
                registers * (shuffles + crossing * factor.div_ceil(2))
            }
        })
    }

    fn cost_per_register(
        self,
        VectorOp { op, operand, result, is_uniform }: VectorOp,
    ) -> Option<u32> {
        use {BinOp::*, CastOp::*, Intrinsic::*};
        let bits = lane_bits(operand)?;
        let to_bits = lane_bits(result)?;
        let with_sse4 = |fast, slow| if self >= Self::Sse4 { fast } else { slow };
        Some(match (op, bits) {
            // Lanes of one bit are masks, which allow only logic, choice and extension.
            (Op::Binary(And | Or | Xor), _) | (Op::Cast(ZExt | SExt), 1) => 1,
            (Op::Freeze, 1) => 0,
            (Op::Select | Op::ICmp(_), 1) => 2,
            (_, 1) => return None,
            (
                Op::Load(_)
                | Op::Store(_)
                | Op::Freeze
                | Op::FNeg
                | Op::FCmp(_)
                | Op::Cast(BitCast),
                _,
            ) => 1,
            (Op::Binary(Add | Sub | FAdd | FSub | FMul | FDiv), _) | (Op::Binary(Mul), 16) => 1,
            // `pmulld`, which is two micro-operations; or two `pmuludq` and four shuffles.
            (Op::Binary(Mul), 32) => with_sse4(2, 6),
            // Bytes are widened, multiplied and packed; 64-bit lanes take three `pmuludq`.
            (Op::Binary(Mul), _) => 8,
            // These shifts have no instruction, and those by lane came only with AVX2.
            (Op::Binary(Shl | LShr | AShr), 8) | (Op::Binary(AShr), 64) if is_uniform => 4,
            (Op::Binary(Shl | LShr | AShr), _) if is_uniform => 1,
            (Op::Binary(Shl | LShr | AShr), 32) | (Op::Binary(Shl | LShr), 64)
                if self == Self::Avx2 =>
            {
                1
            }
            // `pcmpgtq`, which is slow; or a comparison put together from 32-bit halves.
            (Op::ICmp(_), 64) => with_sse4(2, 9),
            (Op::ICmp(predicate), _) if predicate.is_signed() || predicate.is_equality() => 1,
            // An unsigned comparison first flips the sign bits of both operands.
            (Op::ICmp(_), _) => 3,
            // `pblendvb`; or `pand`, `pandn` and `por`.
            (Op::Select, _) => with_sse4(2, 3),
            // `pshufb` and its constant; or shuffles of words and doublewords, and shifts.
            (Op::ShuffleVector, 8 | 16) => with_sse4(2, 6),
            (Op::ShuffleVector, _) => 1,
            // `pmovzx` or `pmovsx`; or an unpack for each doubling, and a shift for the sign.
            (Op::Cast(ZExt), _) => with_sse4(1, (to_bits / bits).ilog2()),
            (Op::Cast(SExt), _) => with_sse4(1, (to_bits / bits).ilog2() + 1),
            // Two masks and a pack.
            (Op::Cast(CastOp::Trunc), _) if to_bits > 1 => 3,
            (Op::Cast(FpExt | FpTrunc), _) | (Op::Cast(SiToFp), 32) => 2,
            // Narrower integers go through 32 bits, and unsigned ones of that width in two halves.
            (Op::Cast(SiToFp | UiToFp), 8 | 16) => with_sse4(3, 4),
            (Op::Cast(UiToFp), 32) => 6,
            (Op::Cast(FpToSi), _) if to_bits == 32 => 2,
            (Op::Cast(FpToSi | FpToUi), _) if matches!(to_bits, 8 | 16) => 4,
            (Op::Intrinsic(intrinsic, ..), _) => match (intrinsic, bits) {
                (FAbs | Sqrt, _) | (UMin | UMax, 8) | (SMin | SMax, 16) => 1,
                (UAddSat | USubSat | SAddSat | SSubSat, 8 | 16) => 1,
                // A comparison and a select, at the costs above.
                (UMin | UMax | SMin | SMax | Abs, 64) => with_sse4(4, 12),
                // `pminsd` and its like; or a comparison and a select.
                (UMin | UMax | SMin | SMax | Abs, _) => with_sse4(1, 4),
                (FMulAdd, _) => 2,
                (CopySign, _) => 3,
                // `minps`, and a blend for NaN.
                (MinNum | MaxNum, _) => with_sse4(4, 5),
                (Floor | Ceil | Intrinsic::Trunc | Rint | NearbyInt | RoundEven, _)
                    if self >= Self::Sse4 =>
                {
                    1
                }
                (BSwap, _) => with_sse4(1, 6),
                // A look-up for each half of a byte, and sums.
                (CtPop, _) if self >= Self::Sse4 => 8,
                // Two shifts and an `or`.
                (FShl | FShr, 16..) if is_uniform => 3,
                _ => return None,
            },
            _ => return None,
        })
    }
}

/// The width of a lane, if vector registers hold such lanes or masks of them.
fn lane_bits(vector: Type) -> Option<u32> {
    match vector.scalar() {
        Type::F32 => Some(32),
        Type::F64 => Some(64),
        lane => lane.int_bits().filter(|bits| matches!(bits, 1 | 8 | 16 | 32 | 64)),
    }
}
