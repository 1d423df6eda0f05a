//! A memory operand as the hardware and the assembler see it.

use crate::mir::{Access, Reg, RelocTarget};
use crate::x86::{Address, RegClass, Segment};

/// `segment:[target + base + (index << shift) + disp]`.
///
/// An [`Address`] keeps its relocation target in place of the base register. Here the two are
/// apart.
pub(super) struct MemoryOperand {
    pub segment: Segment,
    pub target: Option<RelocTarget>,
    /// A physical register, or [`Reg::NONE`].
    pub base: Reg,
    /// A physical register, or [`Reg::NONE`].
    pub index: Reg,
    pub shift: u8,
    pub disp: i32,
}

impl MemoryOperand {
    #[inline]
    pub fn new(address: Address) -> MemoryOperand {
        let Address { base, index, shift, segment, disp } = address;
        let mut operand = MemoryOperand { segment, target: None, base, index, shift, disp };
        if !base.is_physical() {
            operand.target = base.reloc_target();
            operand.base = Reg::NONE;
            // An unscaled index is shorter as the base, which needs no SIB byte.
            if shift == 0 && index.class() == RegClass::General {
                operand.base = index;
                operand.index = Reg::NONE;
            }
        }
        operand
    }
}

/// Whether an address with this relocation target is relative to `rip`. The others are offsets into
/// thread-local storage, which are added to registers.
#[inline]
pub(in crate::x86) fn is_rip_relative(target: RelocTarget) -> bool {
    !matches!(target, RelocTarget::Symbol(_, Access::DtpOff | Access::TpOff))
}
