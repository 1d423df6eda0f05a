//! What the passes share: finding accesses, spelling out addresses, and clearing away the old ones.

use gepard_analysis::{Index, visit_gep};
use gepard_edit::{Changed, dead};
use gepard_ir::{
    AddressMode, BinOp, Builder, CastOp, Context, Flags, Function, Op, Target, Type, Value,
};

/// A load, store or atomic update.
#[derive(Clone, Copy)]
pub(crate) struct MemoryAccess {
    pub inst: Value,
    /// Which operand is the address.
    pub operand: usize,
    /// The type of what is loaded or stored.
    pub ty: Type,
}

impl MemoryAccess {
    #[inline]
    pub fn of(func: &Function, inst: Value) -> Option<Self> {
        let (_, operand) = func.op(inst).access()?;
        let moved =
            if let Op::Load(_) = func.op(inst) { inst } else { func.operand(inst, 1 - operand) };
        Some(Self { inst, operand, ty: func.ty(moved) })
    }

    #[inline]
    pub fn address(self, func: &Function) -> Value {
        func.operand(self.inst, self.operand)
    }

    /// Whether the access can compute an address of this shape itself.
    #[inline]
    pub fn folds(self, func: &Function, target: &dyn Target, mode: AddressMode) -> bool {
        target.is_legal_address(
            mode,
            self.ty,
            func.ty(self.address(func)).address_space().unwrap_or(0),
        )
    }
}

/// The bytes that a `getelementptr` adds, if all its indices are constants.
#[inline]
pub(crate) fn constant_step(func: &Function, cx: &Context, gep: Value) -> Option<i64> {
    let mut is_constant = true;
    visit_gep(func, cx, gep, |_| is_constant = false).filter(|_| is_constant)
}

/// An index at the width `ty`, not yet scaled.
fn extended(builder: &mut Builder<'_>, index: Index, ty: Type) -> Value {
    builder.resize(if index.unsigned { CastOp::ZExt } else { CastOp::SExt }, index.value, ty)
}

/// The bytes that an index stands for, as an integer of type `ty`.
pub(crate) fn index_bytes(builder: &mut Builder<'_>, index: Index, ty: Type) -> Value {
    let units = extended(builder, index, ty);
    let (op, operand) = match index.scale {
        1 => return units,
        scale if scale > 0 && scale.count_ones() == 1 => {
            (BinOp::Shl, scale.trailing_zeros().into())
        }
        scale => (BinOp::Mul, scale),
    };
    let operand = builder.int(ty, operand);
    builder.binary(op, Flags::NONE, units, operand)
}

/// `base` plus an index.
pub(crate) fn add_index(
    builder: &mut Builder<'_>,
    flags: Flags,
    base: Value,
    index: Index,
) -> Value {
    let (cx, ty) = (builder.cx, builder.cx.layout().index_type(builder.func.ty(base)));
    let (element, units) = match u64::try_from(index.scale) {
        Ok(1) => (Type::I8, extended(builder, index, ty)),
        Ok(bytes @ ..=0xffff_ffff) => {
            (cx.array_type(Type::I8, bytes), extended(builder, index, ty))
        }
        _ => (Type::I8, index_bytes(builder, index, ty)),
    };
    builder.gep(element, flags, base, &[units])
}

/// Ends a pass: if it has replaced any addresses, removes what only they needed.
pub(crate) fn tidy(func: &mut Function, cx: &Context, changed: Changed) -> Changed {
    if changed.any() {
        dead::remove_dead_code(func, cx, &mut dead::Scratch::default());
    }
    changed
}
