//! One operation on the bits of scalar numbers: the arithmetic that folding and the interpreter
//! share.

use super::{float, integer};
use crate::{ApInt, CastOp, Flags, Op, Type};

/// Why an operation on numbers gives no number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NoValue {
    /// The result is poison.
    Poison,
    /// Behaviour is undefined.
    Undefined,
    /// There is a result, but not one that can be computed here.
    Unknown,
}

/// Returns poison from the function if a poison-generating flag is violated.
macro_rules! poison_if {
    ($violated:expr) => {
        if $violated {
            return Err(NoValue::Poison);
        }
    };
}
pub(super) use poison_if;

/// The bits of a result of the scalar type `ty`. `source` is the type of the first argument.
pub(crate) fn compute(
    op: Op,
    ty: Type,
    source: Type,
    flags: Flags,
    args: &[ApInt],
) -> Result<ApInt, NoValue> {
    match (op, args) {
        (Op::Cast(CastOp::BitCast), [value]) => Ok(value.clone()),
        _ if ty.is_float() || source.is_float() => float::compute(op, ty, source, flags, args),
        (Op::Binary(op), [a, b]) => integer::binary(op, flags, a, b),
        (Op::ICmp(predicate), [a, b]) => {
            poison_if!(flags.contains(Flags::SAMESIGN) && a.is_negative() != b.is_negative());
            Ok(ApInt::from_bool(a.compare(predicate, b)))
        }
        (Op::Cast(op), [value]) => {
            integer::resize(op, flags, value, ty.int_bits().ok_or(NoValue::Unknown)?)
        }
        (Op::Intrinsic(intrinsic, ..), _) => {
            integer::intrinsic(intrinsic, ty.int_bits().ok_or(NoValue::Unknown)?, args)
        }
        _ => Err(NoValue::Unknown),
    }
}
