//! Rules for `getelementptr`, which bring equal addresses into equal form.

use gepard_analysis::{Index, split_offset, visit_gep};
use gepard_ir::{BinOp, CastOp, Flags, GepStep, Op, Type, Value, wrap_offset};
use smallvec::SmallVec;

use super::{Rewriter, arithmetic};

/// `getelementptr flags element, base, index, ...`, for one pointer and not a vector of them.
#[derive(Clone, Copy)]
struct Gep {
    element: Type,
    flags: Flags,
    base: Value,
    /// The first index.
    index: Value,
    /// The type in which offsets from `base` are computed.
    index_type: Type,
}

pub(super) fn simplify(rw: &mut Rewriter<'_>, element: Type) -> Option<Value> {
    let inst = rw.current;
    let base = rw.func.operand(inst, 0);
    let index_count = rw.func.operand_count(inst) - 1;
    if index_count == 0 {
        return Some(base);
    }
    let ty = rw.ty();
    if !ty.is_pointer() {
        return None;
    }
    let index = rw.func.operand(inst, 1);
    let index_type = rw.cx.layout().index_type(ty);
    let gep = Gep { element, flags: rw.flags(), base, index, index_type };
    if index_count == 1 && !rw.func.is_constant(index) {
        try_rules!(rw, gep, [widen_index, undo_exact_division]);
    } else if index_count == 1 && element == Type::I8 && rw.func.ty(index) == index_type {
        try_rules!(rw, gep, [zero_offset, merge_offsets]);
    } else {
        try_rules!(rw, gep, [count_bytes, one_index_each]);
    }
    None
}

/// `p + 0` is `p`.
fn zero_offset(rw: &mut Rewriter<'_>, gep: Gep) -> Option<Value> {
    rw.is_zero(gep.index).then_some(gep.base)
}

/// `(p + a) + b` becomes `p + (a + b)` for constant byte offsets, with `inbounds` and `nuw` if both
/// had them.
fn merge_offsets(rw: &mut Rewriter<'_>, gep: Gep) -> Option<Value> {
    let (base, a) = split_offset(rw.func, gep.base);
    if base == gep.base {
        return None;
    }
    let b = rw.func.as_signed(gep.index)?;
    let shared = gep.flags & rw.func.flags(gep.base);
    // `inbounds` includes `nusw`, which does not survive on its own: `a + b` may overflow.
    let mut flags = shared & Flags::NUW;
    if shared.contains(Flags::INBOUNDS) {
        flags |= Flags::INBOUNDS;
    }
    Some(becomes_offset(rw, Gep { base, flags, ..gep }, a.wrapping_add(b)))
}

/// Makes the current instruction `gep.base + bytes`; the base itself if that adds nothing.
fn becomes_offset(rw: &mut Rewriter<'_>, gep: Gep, bytes: i64) -> Value {
    if bytes == 0 {
        return gep.base;
    }
    let bytes = rw.int(gep.index_type, bytes as u64);
    rw.becomes(Op::Gep(Type::I8), gep.flags, &[gep.base, bytes])
}

/// Constant indices become one number of bytes.
fn count_bytes(rw: &mut Rewriter<'_>, gep: Gep) -> Option<Value> {
    let mut has_variable_index = false;
    let bytes = visit_gep(rw.func, rw.cx, rw.current, |_| has_variable_index = true)?;
    if has_variable_index {
        return None;
    }
    Some(becomes_offset(rw, gep, bytes))
}

/// Several indices become a chain of `getelementptr`s, each with one index and the flags of the
/// whole.
fn one_index_each(rw: &mut Rewriter<'_>, gep: Gep) -> Option<Value> {
    let func = &*rw.func;
    let cx = rw.cx;
    if !cx.has_fixed_size(gep.element) {
        return None;
    }
    let indices = func.operands(rw.current).skip(1);
    let steps: SmallVec<[_; 4]> =
        cx.gep_steps(gep.element, indices, |field| func.as_int(field)).collect();
    // The element type and the index of each new instruction.
    let mut chain: SmallVec<[(Type, Value); 4]> = SmallVec::new();
    for step in steps {
        match step {
            GepStep::Field { offset } => chain.push((Type::I8, rw.int(gep.index_type, offset))),
            // The lanes of a vector may lie closer together than a step over their type would go.
            GepStep::Element { index, ty, stride } if stride == cx.size_of(ty) => {
                chain.push((ty, index));
            }
            _ => return None,
        }
    }
    let (last_element, last_index) = chain.pop()?;
    if chain.is_empty() {
        return None;
    }
    let mut base = gep.base;
    for (element, index) in chain {
        if !rw.is_zero(index) {
            base = rw.emit(Op::Gep(element), rw.ty(), gep.flags, &[base, index]);
        }
    }
    Some(rw.becomes(Op::Gep(last_element), gep.flags, &[base, last_index]))
}

/// A narrow index is extended explicitly, so that the extension can be shared or simplified.
fn widen_index(rw: &mut Rewriter<'_>, gep: Gep) -> Option<Value> {
    if rw.func.ty(gep.index).int_bits() >= gep.index_type.int_bits() {
        return None;
    }
    let wide = rw.cast(CastOp::SExt, gep.index, gep.index_type);
    Some(rw.becomes(Op::Gep(gep.element), gep.flags, &[gep.base, wide]))
}

/// `&p[bytes / size]` becomes `p + bytes` if the division is exact. `inbounds` and `nusw` survive
/// if the division is signed; `nuw` is dropped.
fn undo_exact_division(rw: &mut Rewriter<'_>, gep: Gep) -> Option<Value> {
    let Op::Binary(op) = rw.func.op(gep.index) else { return None };
    if rw.func.flags(gep.index) != Flags::EXACT || !rw.cx.has_fixed_size(gep.element) {
        return None;
    }
    let bytes = arithmetic::exact_dividend(rw, gep.index, rw.cx.size_of(gep.element))?;
    if rw.func.ty(bytes) != gep.index_type {
        return None;
    }
    let is_signed = matches!(op, BinOp::SDiv | BinOp::AShr);
    let flags = if is_signed { gep.flags & Flags::INBOUNDS } else { Flags::NONE };
    Some(rw.becomes(Op::Gep(Type::I8), flags, &[gep.base, bytes]))
}

/// `p - q` in bytes, as an integer of type `ty`: if both are constant offsets from one pointer, or
/// if one is the other with a variable index.
pub(super) fn emit_difference(
    rw: &mut Rewriter<'_>,
    p: Value,
    q: Value,
    ty: Type,
) -> Option<Value> {
    let pointer = rw.func.ty(p);
    let layout = rw.cx.layout();
    let bits = ty.int_bits()?;
    if bits > 64
        || !pointer.is_pointer()
        || bits != layout.index_bits(pointer)
        || bits != layout.pointer_bits(pointer)
    {
        return None;
    }
    let (p_base, p_offset) = split_offset(rw.func, p);
    let (q_base, q_offset) = split_offset(rw.func, q);
    if p_base == q_base {
        let bytes = wrap_offset(p_offset.wrapping_sub(q_offset), bits);
        return Some(rw.int(ty, bytes as u64));
    }
    // `&q[i] - q` is `i * size`, which wraps no more than the address does.
    if let Some(index) = variable_index(rw, p, q, ty) {
        let gep_flags = rw.func.flags(p);
        let mut flags = gep_flags & Flags::NUW;
        if gep_flags.contains(Flags::NUSW) {
            flags |= Flags::NSW;
        }
        let scale = rw.int(ty, index.scale as u64);
        return Some(rw.binary(BinOp::Mul, flags, index.value, scale));
    }
    // `p - &p[i]` is `i * -size`. Only an offset within an object can be negated without overflow.
    let index = variable_index(rw, q, p, ty)?;
    let flags = if rw.func.flags(q).contains(Flags::INBOUNDS) { Flags::NSW } else { Flags::NONE };
    let scale = rw.int(ty, index.scale.wrapping_neg() as u64);
    Some(rw.binary(BinOp::Mul, flags, index.value, scale))
}

/// The index and its scale, if `pointer` is `&base[i]` for a variable `i` of type `ty`.
fn variable_index(rw: &Rewriter<'_>, pointer: Value, base: Value, ty: Type) -> Option<Index> {
    let Op::Gep(_) = rw.func.op(pointer) else { return None };
    if rw.func.operand_count(pointer) != 2 || rw.func.operand(pointer, 0) != base {
        return None;
    }
    let mut found = None;
    visit_gep(rw.func, rw.cx, pointer, |index| found = Some(index))?;
    found.filter(|index| rw.func.ty(index.value) == ty)
}
