//! Values as bytes and back, and `bitcast`.
//!
//! Each byte of a stored address remembers its provenance and its place in the address. A load that
//! finds all of them in order gets the address back; any other gets chosen bits.

use smallvec::SmallVec;

use super::memory::PointerFragment;
use super::{Byte, Datum, Scalar, State};
use crate::fold::vector::lane_position;
use crate::{ApInt, Context, Type};

/// The type and offset of each member, if the members of `ty` start on byte boundaries.
fn placed_members(cx: &Context, ty: Type) -> Option<Vec<(Type, u64)>> {
    (0..cx.member_count(ty)?).map(|index| cx.member(ty, index)).collect()
}

/// Writes a value at the start of `out`.
pub(super) fn encode(cx: &Context, ty: Type, datum: &Datum, out: &mut [Byte]) {
    let out = &mut out[..cx.store_size(ty) as usize];
    if let Some(members) = placed_members(cx, ty) {
        // Padding is `undef`.
        out.fill(Byte::uncertain(0, State::Undef));
        for ((ty, offset), member) in members.into_iter().zip(datum.members()) {
            encode(cx, ty, member, &mut out[offset as usize..]);
        }
        return;
    }
    match datum {
        Datum::Scalar(scalar) => encode_little_endian(scalar, out),
        Datum::Members(_) => {
            let all_lanes = extract_bits(cx, ty, datum, 0, cx.layout().bits(ty) as u32);
            encode_little_endian(&all_lanes, out);
        }
    }
    if cx.layout().is_big_endian() {
        out.reverse();
    }
}

fn encode_little_endian(scalar: &Scalar, out: &mut [Byte]) {
    let Scalar { state, origin, param_tag, is_partly_undef, .. } = *scalar;
    let values = scalar.bits.to_le_bytes();
    let chosen = scalar.chosen.to_le_bytes();
    for (index, byte) in out.iter_mut().enumerate() {
        *byte = Byte {
            state,
            chosen: chosen[index],
            is_partly_undef,
            fragment: origin.map(|origin| PointerFragment {
                origin,
                param_tag,
                index: index as u8,
            }),
            ..Byte::new(values[index])
        };
    }
    let bits_in_top_byte = scalar.width() % 8;
    if bits_in_top_byte != 0
        && let Some(top) = out.last_mut()
    {
        top.chosen |= u8::MAX << bits_in_top_byte;
        top.odd_width = scalar.width() as u8;
    }
}

/// Reads a value from the start of `bytes`.
pub(super) fn decode(cx: &Context, ty: Type, bytes: &[Byte]) -> Datum {
    if let Some(members) = placed_members(cx, ty) {
        let decode_member = |(ty, offset)| decode(cx, ty, &bytes[offset as usize..]);
        return members.into_iter().map(decode_member).collect();
    }
    let mut bytes: SmallVec<[Byte; 16]> = bytes[..cx.store_size(ty) as usize].into();
    if cx.layout().is_big_endian() {
        bytes.reverse();
    }
    let width = cx.layout().bits(ty) as u32;
    let can_hold_address =
        ty.is_pointer() || ty.is_int() && width == cx.layout().pointer_bits(Type::PTR);
    let address = if can_hold_address { whole_address(&bytes) } else { None };
    let whole = Datum::from(decode_little_endian(&bytes, width, address));
    if ty.is_vector() { bitcast(cx, Type::int(width), &whole, ty) } else { whole }
}

/// The first fragment, if the bytes are those of one address in order.
fn whole_address(bytes: &[Byte]) -> Option<PointerFragment> {
    let first = bytes[0].fragment?;
    for (byte, index) in bytes.iter().zip(0..) {
        if byte.fragment != Some(PointerFragment { index, ..first }) {
            return None;
        }
    }
    Some(first)
}

fn decode_little_endian(bytes: &[Byte], width: u32, address: Option<PointerFragment>) -> Scalar {
    let origin = address.map(|first| first.origin);
    let param_tag = address.and_then(|first| first.param_tag);
    let mut values = SmallVec::<[u8; 16]>::new();
    let mut chosen = SmallVec::<[u8; 16]>::new();
    for byte in bytes {
        let is_stray_fragment = byte.fragment.is_some() && address.is_none();
        values.push(byte.value);
        chosen.push(if is_stray_fragment { u8::MAX } else { byte.chosen });
    }
    let bits = ApInt::from_le_bytes(width, &values);
    let state = join_states(bytes.iter().map(|byte| byte.state));
    if state != State::Defined {
        return Scalar { origin, param_tag, ..Scalar::uncertain(bits, state) };
    }
    // A type with padding bits can only be loaded from where the same type was stored.
    if !width.is_multiple_of(8) && bytes[bytes.len() - 1].odd_width != width as u8 {
        return Scalar::uncertain(bits, State::MaybePoison);
    }
    let is_undef_or_exact = |byte: &Byte| {
        byte.fragment.is_none()
            && (byte.chosen == 0 || byte.state == State::Undef || byte.is_partly_undef)
    };
    let chosen = ApInt::from_le_bytes(width, &chosen);
    let is_partly_undef = !chosen.is_zero() && bytes.iter().all(is_undef_or_exact);
    Scalar { bits, chosen, state, origin, param_tag, is_partly_undef }
}

/// The state of a value put together from parts.
fn join_states(mut parts: impl Iterator<Item = State> + Clone) -> State {
    if let Some(state @ (State::MaybePoison | State::Poison)) = parts.clone().max() {
        return state;
    }
    if parts.all(|state| state == State::Undef) { State::Undef } else { State::Defined }
}

/// `width` bits from `start` on, of a scalar or of a vector seen as one integer.
fn extract_bits(cx: &Context, ty: Type, datum: &Datum, start: u32, width: u32) -> Scalar {
    let mut part = Scalar::new(ApInt::zero(width));
    let mut states = SmallVec::<[State; 64]>::new();
    for (lane, index) in datum.members().iter().zip(0..) {
        let lane = lane.scalar();
        let position = lane_position(cx, ty, index);
        if position >= start + width || start >= position + lane.width() {
            continue;
        }
        let shift_into_place = |bits: &ApInt| {
            bits.lshr(start.saturating_sub(position))
                .zext_or_trunc(width)
                .shl(position.saturating_sub(start))
        };
        let chosen =
            if lane.origin.is_some() { ApInt::all_ones(lane.width()) } else { lane.chosen.clone() };
        part.bits = part.bits.or(&shift_into_place(&lane.bits));
        part.chosen = part.chosen.or(&shift_into_place(&chosen));
        states.push(lane.state);
    }
    match join_states(states.iter().copied()) {
        State::Defined => part,
        state => Scalar::uncertain(part.bits, state),
    }
}

pub(super) fn bitcast(cx: &Context, from: Type, datum: &Datum, to: Type) -> Datum {
    if from == to {
        return datum.clone();
    }
    let width = cx.layout().bits(to.scalar()) as u32;
    let lane = |index| extract_bits(cx, from, datum, lane_position(cx, to, index), width).into();
    match to.lanes() {
        Some(count) => (0..count).map(lane).collect(),
        None => lane(0),
    }
}
