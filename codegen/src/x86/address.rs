//! The memory operand of x86-64.

use crate::mir::{Reg, RelocTarget, StackSlot};

/// A segment override.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Segment {
    /// Ordinary memory.
    None,
    /// Relative to the thread pointer; address space 257.
    Fs,
    /// Address space 256.
    Gs,
}

/// `segment:[base + (index << shift) + disp]`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Address {
    /// A register, a [`RelocTarget`], or [`Reg::NONE`].
    pub base: Reg,
    /// A register other than `rsp`, or [`Reg::NONE`].
    pub index: Reg,
    /// The logarithm of the index's scale, 0 to 3.
    pub shift: u8,
    /// The segment override.
    pub segment: Segment,
    /// The displacement in bytes.
    pub disp: i32,
}

impl Address {
    /// `[base + disp]`, where `base` is a register or a relocation target.
    #[inline]
    pub fn new(base: impl Into<Reg>, disp: i32) -> Address {
        Address { base: base.into(), index: Reg::NONE, shift: 0, segment: Segment::None, disp }
    }

    /// The start of a stack slot.
    #[inline]
    pub fn slot(slot: StackSlot) -> Address {
        Address::new(RelocTarget::Slot(slot), 0)
    }

    /// This address with `index << shift` as its index.
    #[inline]
    pub fn indexed(self, index: Reg, shift: u8) -> Address {
        Address { index, shift, ..self }
    }

    /// The address `bytes` further on.
    #[inline]
    pub fn offset(self, bytes: i32) -> Address {
        Address { disp: self.disp.wrapping_add(bytes), ..self }
    }
}
