//! Integer division by a constant, for which vector units have no instruction.
//!
//! The usual multiplication by a reciprocal needs the high half of the product, which they mostly
//! lack too. So only the cases that fit in a lane of the original width are handled.

use gepard_edit::expand::Expander;
use gepard_ir::{BinOp, Builder, Flags, Op, Value};

/// What replaces `x / divisor`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ConstantDivision {
    /// `(x * factor) >> shift`, where the range of `x` is so small that this is exact and does not
    /// overflow. For `x <= 255` in 16 bits, `x / 3` is `(x * 171) >> 9`.
    Reciprocal { factor: u64, shift: u32 },
    /// A signed division by `1 << shift`. A negative `x` first gets `divisor - 1` added, so that
    /// the shift rounds towards zero.
    SignedPowerOfTwo { shift: u32 },
}

impl ConstantDivision {
    /// The replacement for `inst`, if it is a division that has one.
    pub fn of(expander: &mut Expander<'_>, inst: Value) -> Option<Self> {
        let func = &*expander.func;
        let Op::Binary(op @ (BinOp::SDiv | BinOp::UDiv)) = func.op(inst) else { return None };
        let [dividend, divisor] = func.unpack(inst);
        let bits = func.ty(inst).int_bits()?;
        let divisor = func.as_signed(divisor).filter(|&divisor| divisor > 1)? as u128;
        if op == BinOp::SDiv && divisor.is_power_of_two() {
            return Some(Self::SignedPowerOfTwo { shift: divisor.ilog2() });
        }
        let range = expander.scev().range_of_value(dividend)?;
        if !range.is_non_negative() {
            return None;
        }
        let (_, max_dividend) = range.unsigned();
        let max_dividend = u128::from(max_dividend);
        for shift in 0..bits {
            // `factor / scale` is `1 / divisor`, rounded up. The quotient is exact as long as the
            // rounding error, times the dividend, stays below `1 / divisor`.
            let scale = 1u128 << shift;
            let factor = scale.div_ceil(divisor);
            let error = factor * divisor - scale;
            let is_exact = error * max_dividend < scale;
            let product_fits = (factor * max_dividend) >> bits == 0;
            if is_exact && product_fits {
                return Some(Self::Reciprocal { factor: factor as u64, shift });
            }
        }
        None
    }

    /// The operations that [`Self::emit`] produces, for the cost model.
    pub fn operations(self) -> &'static [BinOp] {
        match self {
            Self::Reciprocal { .. } => &[BinOp::Mul, BinOp::LShr],
            Self::SignedPowerOfTwo { .. } => &[BinOp::AShr, BinOp::LShr, BinOp::Add, BinOp::AShr],
        }
    }

    /// Emits the quotient of a vector.
    pub fn emit(self, builder: &mut Builder<'_>, dividend: Value) -> Value {
        match self {
            Self::Reciprocal { factor, shift } => {
                let product = with_constant(builder, BinOp::Mul, dividend, factor);
                with_constant(builder, BinOp::LShr, product, shift.into())
            }
            Self::SignedPowerOfTwo { shift } => {
                let lane_type = builder.func.ty(dividend).scalar();
                let bits = lane_type.int_bits().expect("it is an integer");
                // The dividend is read twice, and an `undef` must have the same sign both times.
                let dividend = builder.freeze(dividend);
                let sign_mask = with_constant(builder, BinOp::AShr, dividend, (bits - 1).into());
                let bias = with_constant(builder, BinOp::LShr, sign_mask, (bits - shift).into());
                let biased = builder.binary(BinOp::Add, Flags::NONE, dividend, bias);
                with_constant(builder, BinOp::AShr, biased, shift.into())
            }
        }
    }
}

/// Emits `op` on a vector and the splat of `number`.
fn with_constant(builder: &mut Builder<'_>, op: BinOp, vector: Value, number: u64) -> Value {
    let number = builder.int(builder.func.ty(vector), number as i64);
    builder.binary(op, Flags::NONE, vector, number)
}
