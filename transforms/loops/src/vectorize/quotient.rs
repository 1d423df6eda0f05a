//! Division by a constant, for which vector units have no instruction.

use gepard_edit::expand::Expander;
use gepard_ir::{BinOp, Builder, Flags, Op, Value};

/// How a division is done with multiplication and shifts in lanes of its own width.
#[derive(Clone, Copy)]
pub enum Quotient {
    /// `x * factor >> shift`, for an `x` so small that this is exact and does not overflow.
    Scaled { factor: u64, shift: u32 },
    /// A signed division by `1 << shift`, which rounds negative numbers up.
    Halved { shift: u32 },
}

impl Quotient {
    pub fn of(editor: &mut Expander<'_>, inst: Value) -> Option<Self> {
        let func = &*editor.func;
        let Op::Binary(op @ (BinOp::SDiv | BinOp::UDiv)) = func.op(inst) else { return None };
        let ([dividend, divisor], bits) = (func.unpack(inst), func.ty(inst).int_bits()?);
        let divisor = func.as_signed(divisor).filter(|&divisor| divisor > 1)? as u128;
        if op == BinOp::SDiv && divisor.is_power_of_two() {
            return Some(Self::Halved { shift: divisor.ilog2() });
        }
        let range =
            editor.scev().range_of_value(dividend).filter(|range| range.is_non_negative())?;
        let most = u128::from(range.unsigned().1);
        (0..bits).find_map(|shift| {
            let factor = (1u128 << shift).div_ceil(divisor);
            let is_exact = (factor * divisor - (1 << shift)) * most < 1 << shift;
            (is_exact && (factor * most) >> bits == 0)
                .then_some(Self::Scaled { factor: factor as u64, shift })
        })
    }

    /// The operations that it takes.
    pub fn steps(self) -> &'static [BinOp] {
        match self {
            Self::Scaled { .. } => &[BinOp::Mul, BinOp::LShr],
            Self::Halved { .. } => &[BinOp::AShr, BinOp::LShr, BinOp::Add, BinOp::AShr],
        }
    }

    pub fn emit(self, builder: &mut Builder<'_>, dividend: Value) -> Value {
        let ty = builder.func.ty(dividend);
        let apply = |builder: &mut Builder<'_>, op, value, number: u64| {
            let number = builder.int(ty, number as i64);
            builder.binary(op, Flags::NONE, value, number)
        };
        match self {
            Self::Scaled { factor, shift } => {
                let product = apply(builder, BinOp::Mul, dividend, factor);
                apply(builder, BinOp::LShr, product, shift.into())
            }
            Self::Halved { shift } => {
                // The dividend is read twice, and an `undef` in it must not be negative only once.
                let (dividend, bits) =
                    (builder.freeze(dividend), ty.scalar().int_bits().expect("it is an integer"));
                let sign = apply(builder, BinOp::AShr, dividend, (bits - 1).into());
                let bias = apply(builder, BinOp::LShr, sign, (bits - shift).into());
                let biased = builder.binary(BinOp::Add, Flags::NONE, dividend, bias);
                apply(builder, BinOp::AShr, biased, shift.into())
            }
        }
    }
}
