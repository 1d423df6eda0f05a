//! Memory operands, and the things other than registers that they can be relative to.

use cranelift_entity::entity_impl;

use super::reg::{FIRST_ANCHOR, Reg};

/// A basic block of a machine function.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Label(u32);
entity_impl!(Label, "b");

/// A piece of a function's frame.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StackSlot(u32);
entity_impl!(StackSlot, "slot");

/// An entry of a function's constant pool.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Constant(u32);
entity_impl!(Constant, "constant");

/// One of a function's jump tables. Each entry is the 32-bit distance from the table to a block.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JumpTable(u32);
entity_impl!(JumpTable, "table");

/// A global of the module, by the index of its id.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Symbol(u32);
entity_impl!(Symbol, "symbol");

/// How an instruction reaches a symbol.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Access {
    /// `symbol(%rip)`, or the target of a call or jump, through the PLT if the linker needs one.
    Direct,
    /// `symbol@GOTPCREL(%rip)`: the GOT entry that holds the address.
    Got,
    /// `symbol@tlsgd(%rip)`, for [`Op::CallTls`](super::Op::CallTls) in the general dynamic model.
    TlsGd,
    /// `symbol@tlsld(%rip)`, for [`Op::CallTls`](super::Op::CallTls) in the local dynamic model.
    TlsLd,
    /// `symbol@gottpoff(%rip)`: the GOT entry that holds the offset from the thread pointer.
    GotTpOff,
    /// `symbol@dtpoff`: the offset in the module's TLS block. Not relative to `rip`, so it takes an
    /// index.
    DtpOff,
    /// `symbol@tpoff`: the offset from the thread pointer. Not relative to `rip`, so it takes an
    /// index.
    TpOff,
}

impl Access {
    const ALL: [Access; 7] = {
        use Access::*;
        [Direct, Got, TlsGd, TlsLd, GotTpOff, DtpOff, TpOff]
    };
}

/// What an address is relative to, when that is not a register.
///
/// Only stack slots and the two TLS offsets combine with an index; the rest are relative to `rip`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Anchor {
    /// A stack slot. Frame layout replaces it by `rsp` or `rbp` before emission.
    Slot(StackSlot),
    /// An entry of the constant pool.
    Constant(Constant),
    /// A block of this function.
    Label(Label),
    /// A jump table.
    JumpTable(JumpTable),
    /// A global.
    Symbol(Symbol, Access),
}

const INDEX_BITS: u32 = 27;

impl From<Anchor> for Reg {
    #[inline]
    fn from(anchor: Anchor) -> Reg {
        let (kind, index) = match anchor {
            Anchor::Slot(slot) => (0, slot.0),
            Anchor::Constant(constant) => (1, constant.0),
            Anchor::Label(label) => (2, label.0),
            Anchor::JumpTable(table) => (3, table.0),
            Anchor::Symbol(symbol, access) => (4 + access as u32, symbol.0),
        };
        debug_assert!(index < 1 << INDEX_BITS);
        Reg(FIRST_ANCHOR | kind << INDEX_BITS | index)
    }
}

impl Reg {
    /// The anchor that a base slot holds in place of a register.
    #[inline]
    pub fn anchor(self) -> Option<Anchor> {
        let bits = self.0.checked_sub(FIRST_ANCHOR)?;
        let index = bits & ((1 << INDEX_BITS) - 1);
        Some(match bits >> INDEX_BITS {
            0 => Anchor::Slot(StackSlot(index)),
            1 => Anchor::Constant(Constant(index)),
            2 => Anchor::Label(Label(index)),
            3 => Anchor::JumpTable(JumpTable(index)),
            kind => Anchor::Symbol(Symbol(index), Access::ALL[kind as usize - 4]),
        })
    }
}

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
    /// A register, an [`Anchor`], or [`Reg::NONE`].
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
    /// `[base + disp]`, where `base` is a register or an anchor.
    #[inline]
    pub fn new(base: impl Into<Reg>, disp: i32) -> Address {
        Address { base: base.into(), index: Reg::NONE, shift: 0, segment: Segment::None, disp }
    }

    /// The start of a stack slot.
    #[inline]
    pub fn slot(slot: StackSlot) -> Address {
        Address::new(Anchor::Slot(slot), 0)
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
