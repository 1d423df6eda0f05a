//! The EVEX prefix, from chapter 2.7 of the Intel manual's volume 2.
//!
//! ```text
//! 62   R X B R' 0 mmm   W vvvv 1 pp   z L'L b V' aaa
//! ```
//!
//! As in a VEX prefix, all bits of register numbers are stored inverted. R' and V' are the fifth
//! bits of ModRM's register field and of vvvv. Where an instruction has no index, X is that of the
//! r/m field; where the index is a vector, V' is the fifth bit of that.

use super::described::Described;
use super::encode::REX_X;
use crate::x86::table::{EvexOptions, RegField};
use crate::x86::{Props, Rounding, Size, Slot};

const EVEX: u8 = 0x62;

/// The prefix of a lowered instruction, given the R, X and B bits that a REX prefix would have.
#[inline(never)]
pub(super) fn bytes(described: Described<'_>, mut rex_bits: u8) -> [u8; 4] {
    let Described { inst, form, row, encoding } = described;
    let fields = inst.evex_fields();
    let is_high = |field| encoding.slot_in(field).is_some_and(|it| inst.reg(it).is_high_vector());

    if !form.has_address() && is_high(RegField::Rm) {
        rex_bits |= REX_X;
    }
    let rxb_r = rex_bits << 1 | u8::from(is_high(RegField::Reg));
    let first = !rxb_r << 4 | encoding.map as u8;

    let is_wide =
        described.is_wide() || encoding.vex_wide || row.evex.options.contains(EvexOptions::WIDE);
    let vvvv = encoding.slot_in(RegField::Vvvv).map_or(0, |slot| inst.reg(slot).number());
    let second = u8::from(is_wide) << 7 | (!vvvv & 0xf) << 3 | 1 << 2 | encoding.prefix as u8;

    // Embedded rounding implies the full length, and puts its direction in that field.
    let length = match fields.rounding {
        Rounding::Current => described.vector_size() as u8 - Size::S128 as u8,
        Rounding::NoExceptions => 0,
        direction => direction as u8 - Rounding::Nearest as u8,
    };
    let b = fields.broadcasts || fields.rounding != Rounding::Current;
    let v = is_high(RegField::Vvvv)
        || (row.has(Props::VECTOR_INDEX) && inst.reg(Slot::Index).is_high_vector());
    let third = u8::from(fields.zeroes) << 7
        | length << 5
        | u8::from(b) << 4
        | u8::from(!v) << 3
        | fields.mask_number;
    [EVEX, first, second, third]
}

/// The logarithm of the unit in which a displacement of one byte counts: N in the manual's disp8*N.
pub(super) fn disp8_shift(described: Described<'_>) -> u32 {
    let form = &described.row.evex;
    if form.options.contains(EvexOptions::ELEMENTWISE) {
        form.element_bytes.ilog2()
    } else {
        described.inst.memory_bytes().ilog2()
    }
}
