//! The ids of the things that a machine function refers to, and how an operand names one of them.

use cranelift_entity::entity_impl;

use super::reg::{FIRST_RELOC_TARGET, Reg};

/// A basic block of a machine function.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Label(u32);
entity_impl!(Label, "b");

/// A region of a function's stack frame.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StackSlot(u32);
entity_impl!(StackSlot, "slot");

/// An entry of a function's constant pool.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PoolConstant(u32);
entity_impl!(PoolConstant, "constant");

/// One of a function's jump tables. Each entry is the 32-bit distance from the table to a block.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JumpTable(u32);
entity_impl!(JumpTable, "table");

/// A global of the module, by the index of its id.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Symbol(u32);
entity_impl!(Symbol, "symbol");

/// How an instruction reaches a symbol, which decides the kind of its relocation.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Access {
    /// Relative to the program counter. A call goes through the PLT if the linker needs that.
    Direct,
    /// `@GOTPCREL`: the GOT entry that holds the address.
    Got,
    /// `@tlsgd`: the argument of `__tls_get_addr` in the general dynamic TLS model.
    TlsGd,
    /// `@tlsld`: the argument of `__tls_get_addr` in the local dynamic TLS model.
    TlsLd,
    /// `@gottpoff`: the GOT entry that holds the offset from the thread pointer.
    GotTpOff,
    /// `@dtpoff`: the offset in the module's TLS block.
    DtpOff,
    /// `@tpoff`: the offset from the thread pointer.
    TpOff,
}

impl Access {
    /// Every variant, in the order of declaration.
    const ALL: [Access; 7] = {
        use Access::*;
        [Direct, Got, TlsGd, TlsLd, GotTpOff, DtpOff, TpOff]
    };
}

/// Something whose address is filled in later: by frame layout, by the encoder or by the linker.
///
/// It is the base of a memory operand, or the target of a direct jump or call. Only stack slots and
/// the two TLS offsets can be combined with an index register. The others are relative to the
/// program counter.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum RelocTarget {
    /// A stack slot. Frame layout replaces it by a base register and an offset.
    Slot(StackSlot),
    /// An entry of the constant pool.
    Constant(PoolConstant),
    /// A block of this function.
    Label(Label),
    /// A jump table.
    JumpTable(JumpTable),
    /// A global.
    Symbol(Symbol, Access),
}

// To keep instructions small, a target is packed into the `Reg` that it replaces: the top bit is
// set, the next four give the kind, and the rest are the index.
const INDEX_BITS: u32 = 27;
const KIND_SLOT: u32 = 0;
const KIND_CONSTANT: u32 = 1;
const KIND_LABEL: u32 = 2;
const KIND_JUMP_TABLE: u32 = 3;
/// Symbols have one kind for each [`Access`], from this one up.
const KIND_SYMBOL: u32 = 4;

impl From<RelocTarget> for Reg {
    #[inline]
    fn from(target: RelocTarget) -> Reg {
        let (kind, index) = match target {
            RelocTarget::Slot(slot) => (KIND_SLOT, slot.0),
            RelocTarget::Constant(constant) => (KIND_CONSTANT, constant.0),
            RelocTarget::Label(label) => (KIND_LABEL, label.0),
            RelocTarget::JumpTable(table) => (KIND_JUMP_TABLE, table.0),
            RelocTarget::Symbol(symbol, access) => (KIND_SYMBOL + access as u32, symbol.0),
        };
        debug_assert!(index < 1 << INDEX_BITS);
        Reg(FIRST_RELOC_TARGET | kind << INDEX_BITS | index)
    }
}

impl Reg {
    /// The relocation target that this operand holds in place of a register, if it holds one.
    #[inline]
    pub fn reloc_target(self) -> Option<RelocTarget> {
        let bits = self.0.checked_sub(FIRST_RELOC_TARGET)?;
        let index = bits & ((1 << INDEX_BITS) - 1);
        Some(match bits >> INDEX_BITS {
            KIND_SLOT => RelocTarget::Slot(StackSlot(index)),
            KIND_CONSTANT => RelocTarget::Constant(PoolConstant(index)),
            KIND_LABEL => RelocTarget::Label(Label(index)),
            KIND_JUMP_TABLE => RelocTarget::JumpTable(JumpTable(index)),
            kind => RelocTarget::Symbol(Symbol(index), Access::ALL[(kind - KIND_SYMBOL) as usize]),
        })
    }
}
