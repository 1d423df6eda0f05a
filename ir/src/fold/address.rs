//! Folding of addresses. The canonical form is `getelementptr (i8, ptr BASE, OFFSET)`, never
//! nested.

use std::cmp::Ordering;

use super::as_expr;
use crate::{
    ApInt, BinOp, CastOp, Compound, Constant, ConstantExpr, Context, Flags, GepStep, GlobalId,
    GlobalKind, IntPredicate, Linkage, Op, Type, UnnamedAddr, wrap_offset,
};

/// The symbol that a constant address is derived from, and its distance from it in bytes.
#[inline]
pub fn symbol_offset(cx: &Context, address: Constant) -> Option<(GlobalId, i64)> {
    if let (Constant::Global(_, symbol), offset) = split_offset(cx, address) {
        Some((symbol, offset))
    } else {
        None
    }
}

/// What remains of a constant address without its constant `getelementptr`s, and the bytes that
/// they add.
#[inline]
pub fn split_offset(cx: &Context, address: Constant) -> (Constant, i64) {
    let (base, offset, _) = split(cx, address, Flags::NONE);
    (base, offset)
}

/// As [`split_offset`], with those of `flags` that still hold when the steps are merged with one
/// more.
fn split(cx: &Context, mut address: Constant, mut flags: Flags) -> (Constant, i64, Flags) {
    let mut offset = 0i64;
    while let Some(Compound::Expr(ConstantExpr {
        op: Op::Gep(element), flags: own, operands, ..
    })) = cx.as_compound(address)
        && address.ty().is_pointer()
        && let Some(step) = index_offset(cx, address.ty(), *element, &operands[1..])
    {
        flags &= *own;
        // Without `inbounds`, the sum of two offsets may overflow.
        if !flags.contains(Flags::INBOUNDS) {
            flags &= Flags::NUW;
        }
        offset = wrap_offset(offset.wrapping_add(step), cx.layout().index_bits(address.ty()));
        address = operands[0];
    }
    (address, offset, flags)
}

/// The bytes that constant `indices` over `element` add to a pointer of type `pointer`.
fn index_offset(cx: &Context, pointer: Type, element: Type, indices: &[Constant]) -> Option<i64> {
    let index_bits = cx.layout().index_bits(pointer);
    if index_bits > 64 || !cx.has_fixed_size(element) {
        return None;
    }
    let number = |&index: &Constant| Some(cx.as_apint(index)?.sext_or_trunc(64).low_u64());
    let mut total = 0u64;
    for step in cx.gep_steps(element, indices.iter(), number) {
        total = total.wrapping_add(match step {
            GepStep::Field { offset } => offset,
            GepStep::Element { index, stride, .. } => number(index)?.wrapping_mul(stride),
            GepStep::Unknown => return None,
        });
    }
    Some(wrap_offset(total as i64, index_bits))
}

/// `address` plus `offset` bytes, in canonical form. `flags` are those of this step.
pub fn offset_address(cx: &Context, address: Constant, offset: i64, flags: Flags) -> Constant {
    if offset == 0 {
        return address;
    }
    let (base, inner, flags) = split(cx, address, flags);
    match wrap_offset(inner.wrapping_add(offset), cx.layout().index_bits(address.ty())) {
        0 => base,
        total => {
            let index = cx.int(cx.layout().index_type(address.ty()), total);
            expr(cx, Op::Gep(Type::I8), address.ty(), flags, &[base, index])
        }
    }
}

/// Interns a constant expression as it is.
fn expr(cx: &Context, op: Op, ty: Type, flags: Flags, operands: &[Constant]) -> Constant {
    cx.compound_constant(
        ty,
        Compound::Expr(ConstantExpr { op, flags, operands: operands.into(), in_range: None }),
    )
}

/// A `getelementptr` on a scalar pointer, in canonical form.
pub(super) fn gep(
    cx: &Context,
    element: Type,
    flags: Flags,
    base: Constant,
    indices: &[Constant],
) -> Option<Constant> {
    Some(offset_address(cx, base, index_offset(cx, base.ty(), element, indices)?, flags))
}

/// A scalar operation that involves an address.
pub(super) fn symbolic(cx: &Context, op: Op, ty: Type, args: &[Constant]) -> Option<Constant> {
    match (op, args) {
        (Op::Cast(op), &[value]) => cast(cx, op, ty, value),
        (Op::ICmp(predicate), &[a, b]) => {
            compare(cx, predicate, as_pointer(cx, a)?, as_pointer(cx, b)?).map(Constant::bool)
        }
        (Op::Binary(BinOp::Sub), &[a, b]) => {
            // The distance between two addresses in one object.
            let (base_a, offset_a) = split_offset(cx, as_pointer(cx, a)?);
            let (base_b, offset_b) = split_offset(cx, as_pointer(cx, b)?);
            let is_known = base_a == base_b && ty == cx.layout().index_type(base_a.ty());
            is_known.then(|| cx.int(ty, offset_a.wrapping_sub(offset_b)))
        }
        (Op::Binary(BinOp::And), &[a, Constant::Int(_, mask)]) => {
            // The bits of an address that lie below the alignment of its variable.
            let (symbol, offset) = symbol_offset(cx, as_pointer(cx, a)?)?;
            let align = cx.global(symbol).as_variable().and(cx.global(symbol).align)?;
            (mask < align.bytes()).then(|| Constant::int(ty, offset as u64 & mask))
        }
        _ => None,
    }
}

/// A pointer itself, or the one that an integer of the same width was made from; `null` for zero.
fn as_pointer(cx: &Context, value: Constant) -> Option<Constant> {
    match as_expr(cx, value) {
        _ if value.ty().is_pointer() => Some(value),
        Some((Op::Cast(CastOp::PtrToInt), &[pointer])) => {
            (cx.layout().bits(pointer.ty()) == cx.layout().bits(value.ty())).then_some(pointer)
        }
        _ => cx.is_zero(value).then_some(Constant::Zero(Type::PTR)),
    }
}

/// The value of an address that involves no symbol.
fn numeric_address(cx: &Context, address: Constant) -> Option<ApInt> {
    let (base, offset) = split_offset(cx, address);
    let bits = cx.layout().pointer_bits(address.ty());
    let start = match as_expr(cx, base) {
        Some((Op::Cast(CastOp::IntToPtr), &[number])) => cx.as_apint(number)?.zext_or_trunc(bits),
        _ => cx.is_zero(base).then(|| ApInt::zero(bits))?,
    };
    (offset == 0 || bits == cx.layout().index_bits(address.ty()))
        .then(|| start.add(&ApInt::from_signed(bits, offset.into())))
}

/// `ptrtoint` or `inttoptr`.
pub(super) fn cast(cx: &Context, op: CastOp, ty: Type, value: Constant) -> Option<Constant> {
    let unfolded = || expr(cx, Op::Cast(op), ty, Flags::NONE, &[value]);
    match op {
        _ if cx.layout().is_non_integral(ty) || cx.layout().is_non_integral(value.ty()) => None,
        CastOp::PtrToInt => Some(match numeric_address(cx, value) {
            Some(number) => cx.apint(ty, &number.zext_or_trunc(ty.int_bits()?)),
            None => unfolded(),
        }),
        CastOp::IntToPtr if cx.is_zero(value) => Some(Constant::Zero(ty)),
        CastOp::IntToPtr if cx.as_apint(value).is_some() => Some(unfolded()),
        // An address outside its own object may be that of another, and then has the other's
        // provenance.
        CastOp::IntToPtr => as_pointer(cx, value).filter(|&pointer| {
            pointer.ty() == ty
                && symbol_offset(cx, pointer)
                    .is_some_and(|(symbol, offset)| is_inside(cx, symbol, offset))
        }),
        _ => None,
    }
}

/// The bytes that certainly belong to a symbol.
fn known_size(cx: &Context, symbol: GlobalId) -> u64 {
    let global = cx.global(symbol);
    match global.kind {
        GlobalKind::Variable(_) if cx.has_fixed_size(global.value_type) => {
            cx.size_of(global.value_type)
        }
        GlobalKind::Function(_) => 1,
        _ => 0,
    }
}

/// Whether the byte at `offset` is one of the symbol's own.
fn is_inside(cx: &Context, symbol: GlobalId, offset: i64) -> bool {
    (offset as u64) < known_size(cx, symbol)
}

/// Whether `offset` is inside the symbol or just past its end.
fn is_in_bounds(cx: &Context, symbol: GlobalId, offset: i64) -> bool {
    offset as u64 <= known_size(cx, symbol)
}

/// `icmp` on two addresses, if the result is the same wherever the linker puts the symbols.
fn compare(cx: &Context, predicate: IntPredicate, a: Constant, b: Constant) -> Option<bool> {
    if a.ty() != b.ty() {
        return None;
    }
    if let (Some(a), Some(b)) = (numeric_address(cx, a), numeric_address(cx, b)) {
        return Some(a.compare(predicate, &b));
    }
    let (base_a, offset_a) = split_offset(cx, a);
    let (base_b, offset_b) = split_offset(cx, b);
    let by_offsets = predicate.holds(offset_a.cmp(&offset_b));
    if base_a == base_b && (predicate.is_equality() || offset_a == offset_b) {
        return Some(by_offsets);
    }
    // An object may straddle the address at which the sign changes.
    if predicate.is_signed() {
        return None;
    }
    if let (Constant::Global(_, x), Constant::Global(_, y)) = (base_a, base_b) {
        if x == y {
            // Within its object, an address cannot wrap.
            let in_bounds = is_in_bounds(cx, x, offset_a) && is_in_bounds(cx, x, offset_b);
            return in_bounds.then_some(by_offsets);
        }
        let differ = is_unique(cx, x, offset_a) && is_unique(cx, y, offset_b);
        return (differ && predicate.is_equality()).then_some(predicate == IntPredicate::Ne);
    }
    if cx.is_zero(b) && is_non_null_constant(cx, a) {
        return Some(predicate.holds(Ordering::Greater));
    }
    if cx.is_zero(a) && is_non_null_constant(cx, b) {
        return Some(predicate.holds(Ordering::Less));
    }
    None
}

/// Whether no other symbol's bytes can lie at this offset from a symbol.
fn is_unique(cx: &Context, symbol: GlobalId, offset: i64) -> bool {
    let global = cx.global(symbol);
    is_inside(cx, symbol, offset)
        && !global.linkage.is_interposable()
        && global.unnamed_addr != Some(UnnamedAddr::Global)
}

/// Whether a constant is the address of a block, or points into or just past a variable or function
/// that is sure to exist.
pub fn is_non_null_constant(cx: &Context, address: Constant) -> bool {
    // In other address spaces, an object may lie at zero.
    if address.ty() != Type::PTR {
        return false;
    }
    let Some((symbol, offset)) = symbol_offset(cx, address) else {
        return matches!(cx.as_compound(address), Some(Compound::BlockAddress(..)));
    };
    let global = cx.global(symbol);
    let is_object = matches!(global.kind, GlobalKind::Variable(_) | GlobalKind::Function(_));
    is_object && global.linkage != Linkage::ExternWeak && is_in_bounds(cx, symbol, offset)
}
