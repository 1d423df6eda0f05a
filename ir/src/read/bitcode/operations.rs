//! The numbers that stand for operations and their modifiers, in instructions and constant
//! expressions alike. A table is indexed by that number.

use super::error::no_such;
use super::record::{Operands, has_bit, to_index};
use crate::read::error::Result;
use crate::{Align, BinOp, CastOp, Flags, FloatPredicate, IntPredicate, Op, Ordering, RmwOp, Type};

/// An operation on floats shares its number with the signed one on integers.
pub(super) fn binary_op(code: u64, operand: Type) -> Result<Op> {
    use BinOp::*;
    const OPERATIONS: [BinOp; 13] =
        [Add, Sub, Mul, UDiv, SDiv, URem, SRem, Shl, LShr, AShr, And, Or, Xor];
    let op = match OPERATIONS.get(to_index(code)) {
        Some(&op) if !operand.scalar().is_float() => op,
        Some(Add) => FAdd,
        Some(Sub) => FSub,
        Some(Mul) => FMul,
        Some(SDiv) => FDiv,
        Some(SRem) => FRem,
        _ => return Err(no_such("operation")),
    };
    Ok(Op::Binary(op))
}

pub(super) fn cast_op(code: u64) -> Result<Op> {
    use CastOp::*;
    #[rustfmt::skip]
    const CASTS: [CastOp; 14] = [
        Trunc, ZExt, SExt, FpToUi, FpToSi, UiToFp, SiToFp, FpTrunc, FpExt, PtrToInt, IntToPtr,
        BitCast, AddrSpaceCast, PtrToAddr,
    ];
    Operands::new(&[code]).pick(&CASTS, "cast").map(Op::Cast)
}

pub(super) fn rmw_op(operands: &mut Operands<'_, '_>) -> Result<RmwOp> {
    use RmwOp::*;
    #[rustfmt::skip]
    const UPDATES: [RmwOp; 21] = [
        Xchg, Add, Sub, And, Nand, Or, Xor, Max, Min, UMax, UMin, FAdd, FSub, FMax, FMin,
        UIncWrap, UDecWrap, USubCond, USubSat, FMaximum, FMinimum,
    ];
    operands.pick(&UPDATES, "update")
}

/// Both kinds of predicate are declared in the order of their numbers.
pub(super) fn comparison(predicate: u64) -> Result<Op> {
    const FIRST_INT_PREDICATE: usize = 32;
    let predicate = to_index(predicate);
    let op = match predicate.checked_sub(FIRST_INT_PREDICATE) {
        Some(index) => IntPredicate::ALL.get(index).copied().map(Op::ICmp),
        None => FloatPredicate::ALL.get(predicate).copied().map(Op::FCmp),
    };
    op.ok_or_else(|| no_such("predicate"))
}

#[inline]
fn flags_from(flag_by_bit: &[Flags], bits: u64) -> Flags {
    let mut flags = Flags::NONE;
    for (bit, &flag) in flag_by_bit.iter().enumerate() {
        if has_bit(bits, bit as u32) {
            flags |= flag;
        }
    }
    flags
}

#[inline]
pub(super) fn gep_flags(bits: u64) -> Flags {
    flags_from(&[Flags::INBOUNDS, Flags::NUSW, Flags::NUW], bits)
}

#[inline]
pub(super) fn fast_math_flags(bits: u64) -> Flags {
    use Flags as F;
    flags_from(&[F::FAST, F::NNAN, F::NINF, F::NSZ, F::ARCP, F::CONTRACT, F::AFN, F::REASSOC], bits)
}

/// What the bits mean depends on the operation.
#[inline]
pub(super) fn flags(op: Op, bits: u64) -> Flags {
    match op.allowed_flags() {
        _ if bits == 0 => Flags::NONE,
        Flags::FAST => fast_math_flags(bits),
        allowed if allowed.contains(Flags::NSW) => flags_from(&[Flags::NUW, Flags::NSW], bits),
        // Any other operation has at most one flag.
        allowed => flags_from(&[allowed], bits),
    }
}

pub(super) fn ordering(operands: &mut Operands<'_, '_>) -> Result<Ordering> {
    operands.pick_optional(Ordering::ALL, "ordering")?.ok_or_else(|| no_such("ordering"))
}

/// An alignment is stored as one more than its logarithm, with 0 for none.
pub(super) fn alignment(encoded: u64) -> Result<Option<Align>> {
    match encoded.checked_sub(1) {
        None => Ok(None),
        Some(log2) if log2 > Align::MAX.log2().into() => Err(no_such("alignment")),
        Some(log2) => Ok(Some(Align::from_log2(log2 as u32))),
    }
}

#[inline(always)]
pub(super) fn required_alignment(encoded: u64) -> Result<Align> {
    alignment(encoded)?.ok_or_else(|| no_such("alignment"))
}
