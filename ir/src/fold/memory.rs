//! Loads from constant initializers.

use smallvec::{SmallVec, smallvec};

use super::{address, symbol_offset, vector};
use crate::{ApInt, CastOp, Compound, Constant, Context, GlobalKind, Type};

/// The most bytes that are put together into one scalar or vector: well above the widest
/// register, yet a bound on the time of one fold.
const MAX_BYTES: u64 = 256;

/// The value of type `ty` that a load from `address` always gives.
pub fn load(cx: &Context, address: Constant, ty: Type) -> Option<Constant> {
    let (symbol, offset) = symbol_offset(cx, address)?;
    let (symbol, start) = match cx.global(symbol).kind {
        GlobalKind::Alias(target) if !cx.is_interposable(symbol) => symbol_offset(cx, target)?,
        _ => (symbol, 0),
    };
    extract(cx, cx.constant_value(symbol)?, start.checked_add(offset)?.try_into().ok()?, ty)
}

/// What a load of type `ty` gives `offset` bytes into memory that holds `stored`; `None` beyond its
/// end.
pub fn extract(cx: &Context, mut stored: Constant, mut offset: u64, ty: Type) -> Option<Constant> {
    let size = cx.store_size(ty);
    let covers = |stored: Type, offset: u64| {
        offset.checked_add(size).is_some_and(|end| end <= cx.store_size(stored))
    };
    if !cx.has_fixed_size(ty) || !cx.has_fixed_size(stored.ty()) || !covers(stored.ty(), offset) {
        return None;
    }
    // Descend to the smallest member that holds all of the load.
    while stored.ty() != ty
        && let Some(index) = member_at(cx, stored.ty(), offset)
        && let Some((member, start)) = cx.member(stored.ty(), index)
        && covers(member, offset - start)
    {
        stored = cx.member_of(stored, index)?;
        offset -= start;
    }
    match stored {
        _ if stored.ty() == ty => Some(stored),
        Constant::Zero(_) => Some(cx.zero(ty)),
        Constant::Undef(_) => Some(Constant::Undef(ty)),
        Constant::Poison(_) => Some(Constant::Poison(ty)),
        _ if ty.is_aggregate() || ty.is_vector() && ty.scalar().is_pointer() => {
            vector::build(cx, ty, &|index| {
                let (member, start) = cx.member(ty, index)?;
                extract(cx, stored, offset + start, member)
            })
        }
        _ if stored.ty().is_pointer() && ty.is_int() && size == cx.store_size(stored.ty()) => {
            address::cast(cx, CastOp::PtrToInt, ty, stored)
        }
        _ => reinterpret(cx, stored, offset, ty),
    }
}

/// The last member of a struct, array or vector that starts at or before `offset`.
fn member_at(cx: &Context, ty: Type, offset: u64) -> Option<u64> {
    if ty.is_struct() {
        return (cx.field_offsets(ty).partition_point(|&start| start <= offset) as u64)
            .checked_sub(1);
    }
    let (element, _) = cx.as_sequence(ty)?;
    offset.checked_div(if ty.is_vector() { cx.store_size(element) } else { cx.size_of(element) })
}

/// Builds a scalar or vector of type `ty` from the bytes of `stored`.
fn reinterpret(cx: &Context, stored: Constant, offset: u64, ty: Type) -> Option<Constant> {
    let size = cx.store_size(ty);
    if size > MAX_BYTES {
        return None;
    }
    let mut bytes: SmallVec<[u8; 32]> = smallvec![0; size as usize];
    copy_bytes(cx, stored, offset, &mut bytes).ok()?;
    if cx.layout().is_big_endian() {
        bytes.reverse();
    }
    let bits = ApInt::from_le_bytes(cx.layout().bits(ty) as u32, &bytes);
    if ty.is_pointer() {
        return address::cast(cx, CastOp::IntToPtr, ty, cx.apint(Type::int(bits.bits()), &bits));
    }
    vector::unpack(cx, ty, &bits)
}

/// Some bytes are not known before linking, such as those of an address.
struct UnknownBytes;

/// Copies the bytes of `stored` from `offset` on into `out`, which holds zeros. Padding and
/// undefined bytes stay zero.
fn copy_bytes(
    cx: &Context,
    stored: Constant,
    offset: u64,
    out: &mut [u8],
) -> Result<(), UnknownBytes> {
    let ty = stored.ty();
    if stored.is_undefined() || cx.is_zero(stored) {
        return Ok(());
    }
    // A string or table is already laid out as in little-endian memory, unless it has padding.
    if let Some(Compound::Data(bytes)) = cx.as_compound(stored)
        && !cx.layout().is_big_endian()
        && bytes.len() as u64 == cx.size_of(ty)
    {
        copy_from_offset(bytes, offset, out);
        return Ok(());
    }
    if !ty.is_aggregate() {
        let mut bytes = vector::pack(cx, stored).ok_or(UnknownBytes)?.to_le_bytes();
        if cx.layout().is_big_endian() {
            bytes.reverse();
        }
        copy_from_offset(&bytes, offset, out);
        return Ok(());
    }
    let Some(mut index) = member_at(cx, ty, offset) else { return Ok(()) };
    let end = offset + out.len() as u64;
    while let Some((_, start)) = cx.member(ty, index)
        && start < end
    {
        let member = cx.member_of(stored, index).ok_or(UnknownBytes)?;
        let rest = &mut out[start.saturating_sub(offset) as usize..];
        copy_bytes(cx, member, offset.saturating_sub(start), rest)?;
        index += 1;
    }
    Ok(())
}

/// Copies as many of `bytes` from `offset` on as there are and as fit.
fn copy_from_offset(bytes: &[u8], offset: u64, out: &mut [u8]) {
    let rest = bytes.get(offset as usize..).unwrap_or_default();
    let count = rest.len().min(out.len());
    out[..count].copy_from_slice(&rest[..count]);
}
