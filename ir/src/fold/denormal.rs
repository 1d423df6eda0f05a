//! Folding in a function whose `"denormal-fp-math"` lets the processor read a denormal operand as
//! zero.

use crate::{Attribute, Attributes, Compound, Constant, Context, Flags, Function, Op, Type};

/// [`fold_wrapping`](super::fold_wrapping) for an instruction of `func`. It leaves to the processor
/// what that may compute differently.
#[inline]
pub fn fold_in(
    func: &Function,
    cx: &Context,
    op: Op,
    ty: Type,
    flags: Flags,
    operands: &[Constant],
) -> Option<Constant> {
    let has_denormal = operands
        .iter()
        .any(|&operand| operand.ty().scalar().is_float() && may_be_denormal(cx, operand));
    if has_denormal && may_flush_denormals(cx, cx.function_attrs(func.symbol())) {
        return None;
    }
    super::fold_wrapping(cx, op, ty, flags, operands)
}

/// Whether a function with these attributes may run in a mode that flushes denormals to zero.
pub fn may_flush_denormals(cx: &Context, attrs: &Attributes) -> bool {
    attrs.list().iter().any(|attribute| {
        let Attribute::String(key, mode) = *attribute else { return false };
        // The key may end in `-f32`.
        cx.bytes(key).starts_with(b"denormal-fp-math")
            && !matches!(cx.bytes(mode), b"ieee" | b"ieee,ieee")
    })
}

/// Whether a float, or a lane of a vector of floats, may be denormal.
pub fn may_be_denormal(cx: &Context, constant: Constant) -> bool {
    match (cx.as_splat(constant), cx.as_compound(constant)) {
        (Some(Constant::Float(Type::F32, bits)), _) => f32::from_bits(bits as u32).is_subnormal(),
        (Some(Constant::Float(Type::F64, bits)), _) => f64::from_bits(bits).is_subnormal(),
        (_, Some(Compound::Aggregate(lanes))) => {
            lanes.iter().any(|&lane| may_be_denormal(cx, lane))
        }
        _ => constant.ty().scalar().is_float() && !constant.is_undefined(),
    }
}
