//! Builds the instructions that do in registers what a store followed by a load of another type
//! or at another offset does in memory (LLVM's `VNCoercion`).
//!
//! ```text
//! extract(i64 %x, offset 4, float)    bitcast (trunc (lshr %x, 32) to i32) to float
//! ```

use gepard_edit::Rewriter;
use gepard_ir::{BinOp, CastOp, Constant, Context, Flags, Op, Type, Value};

/// The widest value that is taken apart or put together, in bytes. It bounds the width of the
/// integers that are made on the way.
pub const MAX_BYTES: u64 = 256;

/// Whether values of this type can be converted to and from an integer of their size in memory.
pub fn has_plain_bytes(cx: &Context, ty: Type) -> bool {
    let lane = ty.scalar();
    let is_number = lane.is_int()
        || lane.is_float()
        || (lane.is_pointer() && !cx.layout().is_non_integral(lane));
    is_number && !ty.is_scalable() && cx.store_size(ty) <= MAX_BYTES
}

/// The integer type that fills `bytes` bytes.
pub fn integer_of(bytes: u64) -> Type {
    Type::int(8 * bytes as u32)
}

/// `ty` with integers in place of pointers.
fn without_pointers(cx: &Context, ty: Type) -> Type {
    let lane = ty.scalar();
    if !lane.is_pointer() {
        return ty;
    }
    ty.with_scalar(Type::int(cx.layout().pointer_bits(lane))).unwrap_or(ty)
}

/// What a load of type `to` gives where `value`, of the same size in memory, was stored.
#[inline]
pub fn reinterpret(rw: &mut Rewriter<'_>, value: Value, to: Type) -> Value {
    if rw.func.ty(value) == to { value } else { convert(rw, value, to) }
}

fn convert(rw: &mut Rewriter<'_>, value: Value, to: Type) -> Value {
    if is_undef(rw, value) {
        return rw.func.constant(Constant::Undef(to));
    }
    let cx = rw.cx;
    let from = rw.func.ty(value);
    let from_bits = cx.layout().bits(from) as u32;
    let to_bits = cx.layout().bits(to) as u32;
    // A cast to the type that the value already has builds nothing.
    let mut value = rw.cast(CastOp::PtrToInt, value, without_pointers(cx, from));
    if from_bits != to_bits {
        value = rw.cast(CastOp::BitCast, value, Type::int(from_bits));
        let resize = if to_bits < from_bits { CastOp::Trunc } else { CastOp::ZExt };
        value = rw.cast(resize, value, Type::int(to_bits));
    }
    value = rw.cast(CastOp::BitCast, value, without_pointers(cx, to));
    rw.cast(CastOp::IntToPtr, value, to)
}

/// Whether `value` is the constant `undef`, which is what memory holds before it is written.
#[inline]
pub fn is_undef(rw: &Rewriter<'_>, value: Value) -> bool {
    matches!(rw.func.as_constant(value), Some(Constant::Undef(_)))
}

/// Where some bytes lie in a larger value.
struct Subrange {
    offset: u64,
    size: u64,
    whole_size: u64,
}

impl Subrange {
    fn new(cx: &Context, whole: Type, offset: u64, part: Type) -> Self {
        Self { offset, size: cx.store_size(part), whole_size: cx.store_size(whole) }
    }

    /// How many bits lie between the part and the least significant bit of the whole.
    fn shift(&self, cx: &Context) -> u64 {
        if cx.layout().is_big_endian() {
            8 * (self.whole_size - self.size - self.offset)
        } else {
            8 * self.offset
        }
    }

    /// A vector type for the whole in which the part is one lane, and the index of that lane.
    /// `None` unless the whole is a vector and the part consists of whole lanes of it.
    fn as_lane(&self, rw: &mut Rewriter<'_>, whole: Type) -> Option<(Type, Value)> {
        let lane_bits = rw.cx.layout().bits(whole.scalar());
        let tiles =
            self.offset.is_multiple_of(self.size) && self.whole_size.is_multiple_of(self.size);
        if !whole.is_vector()
            || !tiles
            || !lane_bits.is_multiple_of(8)
            || !(8 * self.size).is_multiple_of(lane_bits)
        {
            return None;
        }
        let lane = if lane_bits == 8 * self.size { whole.scalar() } else { integer_of(self.size) };
        let vector = Type::vector(lane, (self.whole_size / self.size) as u32)?;
        Some((vector, rw.int(Type::I64, self.offset / self.size)))
    }
}

/// What a load of type `ty` gives `offset` bytes after where `whole` was stored.
pub fn extract(rw: &mut Rewriter<'_>, whole: Value, offset: u64, ty: Type) -> Value {
    let whole_type = rw.func.ty(whole);
    let part = Subrange::new(rw.cx, whole_type, offset, ty);
    if part.size == part.whole_size || is_undef(rw, whole) {
        return reinterpret(rw, whole, ty);
    }
    if let Some((vector, lane)) = part.as_lane(rw, whole_type) {
        let lanes = reinterpret(rw, whole, vector);
        let element = rw.emit(Op::ExtractElement, vector.scalar(), Flags::NONE, &[lanes, lane]);
        return reinterpret(rw, element, ty);
    }
    // As one integer, a vector would be poison if any lane were.
    let whole = if whole_type.is_vector() { freeze(rw, whole) } else { whole };
    let bits = reinterpret(rw, whole, integer_of(part.whole_size));
    let low = shift(rw, BinOp::LShr, Flags::NONE, bits, part.shift(rw.cx));
    let narrow = rw.cast(CastOp::Trunc, low, integer_of(part.size));
    reinterpret(rw, narrow, ty)
}

/// What `whole` becomes when `value` is stored `offset` bytes into it. Poison in either does not
/// spread to the other.
pub fn insert(rw: &mut Rewriter<'_>, whole: Value, offset: u64, value: Value) -> Value {
    let ty = rw.func.ty(whole);
    let part = Subrange::new(rw.cx, ty, offset, rw.func.ty(value));
    if let Some((vector, lane)) = part.as_lane(rw, ty) {
        // With wider lanes, one poison lane would spread to its neighbours.
        let is_regrouped = vector != ty && !is_undef(rw, whole);
        let whole = if is_regrouped { freeze(rw, whole) } else { whole };
        let operands =
            [reinterpret(rw, whole, vector), reinterpret(rw, value, vector.scalar()), lane];
        let updated = rw.emit(Op::InsertElement, vector, Flags::NONE, &operands);
        return reinterpret(rw, updated, ty);
    }
    // Otherwise: `(whole & !mask) | (value << shift)`, on integers.
    let wide = integer_of(part.whole_size);
    let value = freeze(rw, value);
    let mut bits = place(rw, value, offset, wide);
    if !is_undef(rw, whole) {
        let ones = rw.int(integer_of(part.size), u64::MAX);
        let mask = place(rw, ones, offset, wide);
        let whole = freeze(rw, whole);
        let old = reinterpret(rw, whole, wide);
        let rest = rw.not(mask);
        let kept = rw.binary(BinOp::And, Flags::NONE, old, rest);
        bits = rw.binary(BinOp::Or, Flags::NONE, kept, bits);
    }
    reinterpret(rw, bits, ty)
}

/// An integer of type `wide` that holds `value` `offset` bytes from its start, and zeros elsewhere.
pub fn place(rw: &mut Rewriter<'_>, value: Value, offset: u64, wide: Type) -> Value {
    let part = Subrange::new(rw.cx, wide, offset, rw.func.ty(value));
    let narrow = reinterpret(rw, value, integer_of(part.size));
    let extended = rw.cast(CastOp::ZExt, narrow, wide);
    shift(rw, BinOp::Shl, Flags::NUW, extended, part.shift(rw.cx))
}

/// What a load of type `ty` gives where every byte is `byte`.
pub fn repeat(rw: &mut Rewriter<'_>, byte: Value, ty: Type) -> Value {
    if rw.func.as_int(byte) == Some(0) {
        return rw.func.constant(rw.cx.zero(ty));
    }
    let wide = integer_of(rw.cx.store_size(ty));
    let ones = rw.cx.number(wide, &[0x0101_0101_0101_0101; MAX_BYTES as usize / 8]);
    let extended = rw.cast(CastOp::ZExt, byte, wide);
    let ones = rw.func.constant(ones);
    let bits = rw.binary(BinOp::Mul, Flags::NONE, extended, ones);
    reinterpret(rw, bits, ty)
}

fn shift(rw: &mut Rewriter<'_>, op: BinOp, flags: Flags, value: Value, bits: u64) -> Value {
    if bits == 0 {
        return value;
    }
    let amount = rw.int(rw.func.ty(value), bits);
    rw.binary(op, flags, value, amount)
}

fn freeze(rw: &mut Rewriter<'_>, value: Value) -> Value {
    rw.emit(Op::Freeze, rw.func.ty(value), Flags::NONE, &[value])
}
