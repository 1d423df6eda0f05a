//! Whether two locations in one object overlap, from the arithmetic of their addresses.

use gepard_ir::{Context, Flags, Function, Op, Value};

use super::dereferenceable::variable_size;
use super::{Alias, Location, split_offset};
use crate::{Address, underlying_base};

/// How two locations alias when `a` starts `distance` bytes after `b`.
pub(super) fn at_distance(distance: i64, a: &Location, b: &Location) -> Alias {
    let (Some(a_size), Some(b_size)) = (a.size, b.size) else { return Alias::May };
    let size_of_lower = if distance < 0 { a_size } else { b_size };
    if distance.unsigned_abs() >= size_of_lower {
        Alias::No
    } else if distance == 0 && a_size == b_size {
        Alias::Must
    } else {
        Alias::May
    }
}

/// How two locations alias when TBAA says that they do not. TBAA is believed unless the addresses
/// show an overlap, which keeps the common kinds of type punning working.
pub(super) fn despite_tbaa(func: &Function, cx: &Context, a: &Location, b: &Location) -> Alias {
    let base = underlying_base(func, cx, a.pointer);
    if base != underlying_base(func, cx, b.pointer) {
        return Alias::No;
    }
    // A location without a size stands for all iterations of a loop, whose accesses only a
    // dependence test can compare.
    let (Some(a_size), Some(b_size)) = (a.size, b.size) else { return Alias::May };
    // An access of a whole variable overlaps every other access of it.
    if variable_size(func, cx, base) == Some(a_size.max(b_size)) {
        return Alias::May;
    }
    match Address::of(func, cx, a.pointer).distance_from(&Address::of(func, cx, b.pointer)) {
        Some(distance) => at_distance(distance, a, b),
        None => Alias::No,
    }
}

/// How two locations alias when they have the same underlying object.
pub(super) fn in_same_object(func: &Function, cx: &Context, a: &Location, b: &Location) -> Alias {
    let (Some(a_size), Some(b_size)) = (a.size, b.size) else { return Alias::May };
    if let Some(a_field) = ElementField::of(func, cx, a)
        && let Some(b_field) = ElementField::of(func, cx, b)
        && a_field.is_disjoint_from(&b_field)
    {
        return Alias::No;
    }
    let a_address = Address::of(func, cx, a.pointer);
    let Some(difference) = a_address.minus(&Address::of(func, cx, b.pointer)) else {
        return Alias::May;
    };
    let scales = difference.indices().iter().map(|index| index.scale);
    let Some(period_log2) = scales.map(|scale| scale.trailing_zeros()).min() else {
        return at_distance(difference.offset, a, b);
    };
    // The variable terms add a multiple of `period`, even if they wrap. So modulo `period`, `b`
    // starts at 0 and `a` at `phase`.
    let period = 1u64 << period_log2;
    let phase = difference.offset as u64 % period;
    if phase >= b_size && period - phase >= a_size { Alias::No } else { Alias::May }
}

/// Some bytes of an unknown element of an array, such as `array[i].field`.
struct ElementField {
    array: Value,
    /// The size of an element.
    stride: u64,
    bytes: std::ops::Range<u64>,
}

impl ElementField {
    fn of(func: &Function, cx: &Context, location: &Location) -> Option<Self> {
        let (element, offset) = split_offset(func, location.pointer);
        let Op::Gep(ty) = func.op(element) else { return None };
        // `inbounds` keeps the index from wrapping to somewhere between two elements.
        let is_indexed =
            func.operand_count(element) == 2 && func.flags(element).contains(Flags::INBOUNDS);
        if !is_indexed || !cx.has_fixed_size(ty) {
            return None;
        }
        let stride = cx.size_of(ty);
        let start = u64::try_from(offset).ok()?;
        let end = start.checked_add(location.size?)?;
        (end <= stride).then(|| Self { array: func.operand(element, 0), stride, bytes: start..end })
    }

    /// Whether the two are different fields in one array, whichever elements they are in.
    fn is_disjoint_from(&self, other: &Self) -> bool {
        self.array == other.array
            && self.stride == other.stride
            && (self.bytes.end <= other.bytes.start || other.bytes.end <= self.bytes.start)
    }
}
