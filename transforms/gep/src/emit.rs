//! Emits new address arithmetic, and removes the old.

use gepard_analysis::Index;
use gepard_edit::{Changed, dead};
use gepard_ir::{BinOp, Builder, CastOp, Context, Flags, Function, Op, Type, Value};

/// The largest scale, in bytes, that is written as the element size of a `getelementptr`. It keeps
/// the array type's size far from overflow; larger scales are multiplied.
const MAX_ELEMENT_SIZE: u64 = u32::MAX as u64;

/// Emits `base` plus each of `indices`, with one `getelementptr` for each.
pub fn add_indices(
    builder: &mut Builder<'_>,
    flags: Flags,
    base: Value,
    indices: &[Index],
) -> Value {
    let cx = builder.cx;
    let ty = cx.layout().index_type(builder.func.ty(base));
    let mut address = base;
    for &index in indices {
        let (element, count) = match u64::try_from(index.scale) {
            Ok(1) => (Type::I8, extend_index(builder, index, ty)),
            Ok(size @ ..=MAX_ELEMENT_SIZE) => {
                (cx.array_type(Type::I8, size), extend_index(builder, index, ty))
            }
            _ => (Type::I8, scale_index(builder, index, ty)),
        };
        address = builder.gep(element, flags, address, &[count]);
    }
    address
}

/// Emits the number of bytes that an index stands for, as an integer of type `ty`.
pub fn scale_index(builder: &mut Builder<'_>, index: Index, ty: Type) -> Value {
    let count = extend_index(builder, index, ty);
    let (op, constant) = match index.scale {
        1 => return count,
        scale @ 2.. if scale.count_ones() == 1 => (BinOp::Shl, scale.ilog2().into()),
        scale => (BinOp::Mul, scale),
    };
    let constant = builder.int(ty, constant);
    builder.binary(op, Flags::NONE, count, constant)
}

/// Brings an index to the width of `ty`, without scaling it.
fn extend_index(builder: &mut Builder<'_>, index: Index, ty: Type) -> Value {
    let extension = if index.unsigned { CastOp::ZExt } else { CastOp::SExt };
    builder.resize(extension, index.value, ty)
}

/// Turns the instruction `gep` into `getelementptr i8, ptr base, offset`, without flags.
pub fn rewrite_as_offset(func: &mut Function, cx: &Context, gep: Value, base: Value, offset: i64) {
    let index_type = cx.layout().index_type(func.ty(base));
    let offset = func.constant(cx.int(index_type, offset));
    func.rewrite(gep, Op::Gep(Type::I8), Flags::NONE, &[base, offset]);
}

/// Ends a pass: if it has replaced anything, removes the code that is now dead. Returns `changed`.
pub fn clean_up_if_changed(func: &mut Function, cx: &Context, changed: Changed) -> Changed {
    if changed.any() {
        dead::remove_dead_code(func, cx, &mut dead::Scratch::default());
    }
    changed
}
