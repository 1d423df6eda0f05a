//! Rules for `getelementptr`, which bring equal addresses into equal form.

use gepard_analysis::{Index, split_offset, visit_gep, wrap_offset};
use gepard_ir::{BinOp, CastOp, Flags, GepStep, Op, Type, Value};
use smallvec::SmallVec;

use super::{Rewriter, arithmetic, flag_if};

/// A scalar `getelementptr` taken apart.
#[derive(Clone, Copy)]
struct Gep {
    element: Type,
    flags: Flags,
    base: Value,
    /// The first index.
    index: Value,
    index_type: Type,
}

pub(super) fn simplify(rw: &mut Rewriter<'_>, element: Type) -> Option<Value> {
    let (inst, ty) = (rw.current, rw.ty());
    let (count, base) = (rw.func.operand_count(inst), rw.func.operand(inst, 0));
    if count == 1 || !ty.is_pointer() {
        return (count == 1).then_some(base);
    }
    let (index, index_type) = (rw.func.operand(inst, 1), rw.cx.layout().index_type(ty));
    let gep = Gep { element, flags: rw.func.flags(inst), base, index, index_type };
    match (count, rw.func.is_constant(index)) {
        (2, true) if element == Type::I8 && rw.func.ty(index) == index_type => {
            first_of!(rw, gep; zero_offset, merge_offsets)
        }
        (2, false) => first_of!(rw, gep; widen_index, undo_exact_division),
        _ => first_of!(rw, gep; count_bytes, one_index_each),
    }
}

/// `p + 0` is `p`.
fn zero_offset(rw: &mut Rewriter<'_>, gep: Gep) -> Option<Value> {
    rw.is_zero(gep.index).then_some(gep.base)
}

/// `(p + a) + b` becomes `p + (a + b)` for constant byte offsets, with `inbounds` and `nuw` if both
/// had them.
fn merge_offsets(rw: &mut Rewriter<'_>, gep: Gep) -> Option<Value> {
    let (base, inner) =
        Some(split_offset(rw.func, gep.base)).filter(|split| split.0 != gep.base)?;
    let shared = gep.flags & rw.func.flags(gep.base);
    let flags = shared & Flags::NUW | flag_if(shared.contains(Flags::INBOUNDS), Flags::INBOUNDS);
    becomes_offset(
        rw,
        Gep { base, flags, ..gep },
        inner.wrapping_add(rw.func.as_signed(gep.index)?),
    )
}

fn becomes_offset(rw: &mut Rewriter<'_>, gep: Gep, bytes: i64) -> Option<Value> {
    if bytes == 0 {
        return Some(gep.base);
    }
    let bytes = rw.int(gep.index_type, bytes as u64);
    rw.becomes(Op::Gep(Type::I8), gep.flags, &[gep.base, bytes])
}

/// Constant indices become one number of bytes.
fn count_bytes(rw: &mut Rewriter<'_>, gep: Gep) -> Option<Value> {
    let mut is_constant = true;
    let bytes =
        visit_gep(rw.func, rw.cx, rw.current, |_| is_constant = false).filter(|_| is_constant)?;
    becomes_offset(rw, gep, bytes)
}

/// Several indices become a chain of steps, each with the flags of the whole.
fn one_index_each(rw: &mut Rewriter<'_>, gep: Gep) -> Option<Value> {
    let (func, cx) = (&*rw.func, rw.cx);
    if !cx.has_fixed_size(gep.element) {
        return None;
    }
    let indices = func.operands(rw.current).skip(1);
    let original: SmallVec<[_; 4]> =
        cx.gep_steps(gep.element, indices, |field| func.as_int(field)).collect();
    let mut steps: SmallVec<[(Type, Value); 4]> = SmallVec::new();
    for step in original {
        steps.push(match step {
            GepStep::Field { offset } => (Type::I8, rw.int(gep.index_type, offset)),
            // The lanes of a vector may lie closer together than a step over their type would go.
            GepStep::Element { index, ty, stride } if stride == cx.size_of(ty) => (ty, index),
            _ => return None,
        });
    }
    let (element, last) = steps.pop().filter(|_| !steps.is_empty())?;
    let mut base = gep.base;
    for (element, index) in steps {
        if !rw.is_zero(index) {
            base = rw.emit(Op::Gep(element), rw.ty(), gep.flags, &[base, index]);
        }
    }
    rw.becomes(Op::Gep(element), gep.flags, &[base, last])
}

/// A narrow index is extended explicitly, so that the extension can be shared or simplified.
fn widen_index(rw: &mut Rewriter<'_>, gep: Gep) -> Option<Value> {
    let is_narrow = rw.func.ty(gep.index).int_bits() < gep.index_type.int_bits();
    let wide = is_narrow.then(|| rw.cast(CastOp::SExt, gep.index, gep.index_type))?;
    rw.becomes(Op::Gep(gep.element), gep.flags, &[gep.base, wide])
}

/// `&p[bytes / size]` becomes `p + bytes` if the division is exact. Flags go unless it is signed.
fn undo_exact_division(rw: &mut Rewriter<'_>, gep: Gep) -> Option<Value> {
    let Op::Binary(op) = rw.func.op(gep.index) else { return None };
    let is_plain = rw.func.flags(gep.index) == Flags::EXACT && rw.cx.has_fixed_size(gep.element);
    let bytes = is_plain
        .then(|| arithmetic::exact_dividend(rw, gep.index, rw.cx.size_of(gep.element)))??;
    let flags = gep.flags & flag_if(matches!(op, BinOp::SDiv | BinOp::AShr), Flags::INBOUNDS);
    (rw.func.ty(bytes) == gep.index_type)
        .then(|| rw.becomes(Op::Gep(Type::I8), flags, &[gep.base, bytes]))?
}

/// `p - q` in bytes, if one is a step from the other or both are constant steps from one pointer.
pub(super) fn distance(rw: &mut Rewriter<'_>, p: Value, q: Value, ty: Type) -> Option<Value> {
    let (pointer, layout) = (rw.func.ty(p), rw.cx.layout());
    let bits = ty.int_bits().filter(|&bits| bits <= 64 && pointer.is_pointer())?;
    if bits != layout.index_bits(pointer) || bits != layout.pointer_bits(pointer) {
        return None;
    }
    let ((p_base, p_offset), (q_base, q_offset)) =
        (split_offset(rw.func, p), split_offset(rw.func, q));
    if p_base == q_base {
        return Some(rw.int(ty, wrap_offset(p_offset.wrapping_sub(q_offset), bits) as u64));
    }
    let (step, sign) = [(p, q, 1), (q, p, -1)].into_iter().find_map(|(step, base, sign)| {
        let is_step = matches!(rw.func.op(step), Op::Gep(_)) && rw.func.operand_count(step) == 2;
        (is_step && rw.func.operand(step, 0) == base).then_some((step, sign))
    })?;
    let mut found: Option<Index> = None;
    visit_gep(rw.func, rw.cx, step, |index| found = Some(index))?;
    let index = found.filter(|index| rw.func.ty(index.value) == ty)?;
    let promised = rw.func.flags(step);
    let flags = promised & Flags::NUW | flag_if(promised.contains(Flags::NUSW), Flags::NSW);
    let scale = rw.int(ty, index.scale.wrapping_mul(sign) as u64);
    let flags =
        if sign == 1 { flags } else { flag_if(promised.contains(Flags::INBOUNDS), Flags::NSW) };
    Some(rw.binary(BinOp::Mul, flags, index.value, scale))
}
