//! The types that the back end refuses.

use gepard_ir::{Context, FloatKind, Type, TypeKind};

use crate::Cause;
use crate::x86::value_registers::{MAX_PARTS, MemoryField, ValueRegisters, is_sse_float, is_word};

/// An aggregate of more bytes than this is refused without counting its parts, which takes time in
/// proportion to its size. It allows each part 64 bytes, padding included.
const MAX_AGGREGATE_BYTES: u64 = 64 * MAX_PARTS;

/// Refuses a type whose values cannot be held in registers.
pub(super) fn check_type(regs: ValueRegisters<'_>, ty: Type) -> Result<(), Cause> {
    if is_word(ty) || is_sse_float(ty) || ty == Type::VOID {
        return Ok(());
    }
    let cx = regs.cx;
    if ty.is_scalable() || (ty.is_aggregate() && !cx.has_fixed_size(ty)) {
        return Err(unsupported_type(cx, ty));
    }
    if (ty.is_aggregate() && cx.size_of(ty) > MAX_AGGREGATE_BYTES) || regs.count(ty) > MAX_PARTS {
        return Err(Cause::unsupported(format!(
            "a value of type `{}`, which needs over {MAX_PARTS} registers,",
            cx.show(ty)
        )));
    }
    for MemoryField { ty: leaf, .. } in regs.leaves(ty) {
        if !is_supported_scalar(cx, leaf.scalar()) {
            return Err(unsupported_type(cx, leaf));
        }
    }
    Ok(())
}

/// Refuses a type in memory whose size is not known at compile time.
pub(super) fn check_fixed_size(cx: &Context, ty: Type) -> Result<(), Cause> {
    if cx.has_fixed_size(ty) { Ok(()) } else { Err(unsupported_type(cx, ty)) }
}

fn is_supported_scalar(cx: &Context, ty: Type) -> bool {
    match ty.kind() {
        TypeKind::Float(FloatKind::PpcFp128) | TypeKind::X86Amx | TypeKind::Target => false,
        TypeKind::Pointer(_) => {
            cx.layout().pointer_bits(ty) == 64 && cx.layout().index_bits(ty) == 64
        }
        _ => true,
    }
}

fn unsupported_type(cx: &Context, ty: Type) -> Cause {
    Cause::unsupported(format!("the type `{}`", cx.show(ty)))
}
