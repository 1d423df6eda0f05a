//! Facts about IR operations that several rewrites need, some of them shared with selection.

use gepard_analysis::Sign;
use gepard_ir::{BinOp, CastOp, FloatPredicate, Intrinsic, Op};

/// How a cast reads the integer that it takes or gives.
pub(super) fn sign_of_cast(op: CastOp) -> Sign {
    match op {
        CastOp::SExt | CastOp::SiToFp | CastOp::FpToSi => Sign::Signed,
        _ => Sign::Unsigned,
    }
}

/// How a shift or a division reads its operands.
pub(super) fn sign_of_binary(op: BinOp) -> Sign {
    match op {
        BinOp::AShr | BinOp::SDiv | BinOp::SRem => Sign::Signed,
        _ => Sign::Unsigned,
    }
}

/// `ashr` or `lshr`.
pub(super) fn right_shift(sign: Sign) -> BinOp {
    match sign {
        Sign::Signed => BinOp::AShr,
        Sign::Unsigned => BinOp::LShr,
    }
}

/// An operation that changes only the sign bit of a float.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SignOp {
    Negate,
    Abs,
    CopySign,
}

impl SignOp {
    pub fn of(op: Op) -> Option<Self> {
        match op {
            Op::FNeg => Some(Self::Negate),
            Op::Intrinsic(Intrinsic::FAbs, ..) => Some(Self::Abs),
            Op::Intrinsic(Intrinsic::CopySign, ..) => Some(Self::CopySign),
            _ => None,
        }
    }

    /// The index of the operand that supplies the magnitude. An intrinsic's callee comes first.
    pub fn magnitude_operand(self) -> usize {
        if self == Self::Negate { 0 } else { 1 }
    }

    /// The index of the operand that supplies the sign.
    pub fn sign_operand(self) -> usize {
        if self == Self::CopySign { 2 } else { self.magnitude_operand() }
    }
}

/// Whether an intrinsic returns a result and a bit that tells whether it overflowed.
pub(crate) fn is_overflow(which: Intrinsic) -> bool {
    use Intrinsic::*;
    matches!(
        which,
        SAddOverflow | UAddOverflow | SSubOverflow | USubOverflow | SMulOverflow | UMulOverflow
    )
}

/// The immediate with which `roundsd` and its kin compute an intrinsic, if they can.
pub(crate) fn rounding_mode(which: Intrinsic) -> Option<i32> {
    const TO_NEAREST: i32 = 0;
    const DOWN: i32 = 1;
    const UP: i32 = 2;
    const TOWARD_ZERO: i32 = 3;
    const AS_MXCSR_SAYS: i32 = 4;
    /// Suppresses the "inexact" exception.
    const QUIET: i32 = 8;
    match which {
        Intrinsic::RoundEven => Some(QUIET | TO_NEAREST),
        Intrinsic::Floor => Some(QUIET | DOWN),
        Intrinsic::Ceil => Some(QUIET | UP),
        Intrinsic::Trunc => Some(QUIET | TOWARD_ZERO),
        Intrinsic::Rint => Some(AS_MXCSR_SAYS),
        Intrinsic::NearbyInt => Some(QUIET | AS_MXCSR_SAYS),
        _ => None,
    }
}

/// Whether a comparison tells less from greater. SSE's `cmpsd`, `minsd` and `maxsd`, and the
/// runtime library, raise the "invalid" exception when such a comparison meets a quiet NaN.
pub(crate) fn asks_for_order(predicate: FloatPredicate) -> bool {
    predicate != predicate.swapped()
}
