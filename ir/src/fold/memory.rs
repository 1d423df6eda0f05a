//! Loads from constant initializers.

use smallvec::{SmallVec, smallvec};

use super::{address, symbol_offset, vector};
use crate::{ApInt, CastOp, Compound, Constant, Context, GlobalKind, Type};

/// The most bytes that are put together into one scalar or vector.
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
    while stored.ty() != ty
        && let Some(index) = member_at(cx, stored.ty(), offset)
        && let Some((member, start)) = cx.member(stored.ty(), index)
        && covers(member, offset - start)
    {
        (stored, offset) = (cx.member_of(stored, index)?, offset - start);
    }
    match stored {
        _ if stored.ty() == ty => Some(stored),
        Constant::Zero(_) => Some(cx.zero(ty)),
        Constant::Undef(_) => Some(Constant::Undef(ty)),
        Constant::Poison(_) => Some(Constant::Poison(ty)),
        _ if ty.is_aggregate() || ty.is_vector() && ty.scalar().is_pointer() => {
            vector::build(cx, ty, &|index| {
                cx.member(ty, index)
                    .and_then(|(member, start)| extract(cx, stored, offset + start, member))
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

fn reinterpret(cx: &Context, stored: Constant, offset: u64, ty: Type) -> Option<Constant> {
    let size = Some(cx.store_size(ty)).filter(|&size| size <= MAX_BYTES)?;
    let mut bytes: SmallVec<[u8; 32]> = smallvec![0; size as usize];
    read(cx, stored, offset, &mut bytes)?;
    if cx.layout().is_big_endian() {
        bytes.reverse();
    }
    let bits = ApInt::from_le_bytes(cx.layout().bits(ty) as u32, &bytes);
    if ty.is_pointer() {
        return address::cast(cx, CastOp::IntToPtr, ty, cx.apint(Type::int(bits.bits()), &bits));
    }
    vector::unpack(cx, ty, &bits)
}

/// Copies the bytes of `stored` from `offset` on. Padding and undefined bytes are left as they are.
fn read(cx: &Context, stored: Constant, offset: u64, out: &mut [u8]) -> Option<()> {
    let ty = stored.ty();
    if stored.is_undefined() || cx.is_zero(stored) {
        return Some(());
    }
    let copy = |bytes: &[u8], out: &mut [u8]| {
        out.iter_mut()
            .zip(bytes.get(offset as usize..).unwrap_or_default())
            .for_each(|(out, &byte)| *out = byte);
    };
    match cx.as_compound(stored) {
        Some(Compound::Data(bytes))
            if !cx.layout().is_big_endian() && bytes.len() as u64 == cx.size_of(ty) =>
        {
            copy(bytes, out);
        }
        _ if ty.is_aggregate() => {
            let end = offset + out.len() as u64;
            let members =
                (member_at(cx, ty, offset).unwrap_or(u64::MAX)..u64::MAX).map_while(|index| {
                    Some((index, cx.member(ty, index)?.1)).filter(|&(_, start)| start < end)
                });
            for (index, start) in members {
                let rest = &mut out[start.saturating_sub(offset) as usize..];
                read(cx, cx.member_of(stored, index)?, offset.saturating_sub(start), rest)?;
            }
        }
        _ => {
            let mut bytes = vector::pack(cx, stored)?.to_le_bytes();
            if cx.layout().is_big_endian() {
                bytes.reverse();
            }
            copy(&bytes, out);
        }
    }
    Some(())
}
