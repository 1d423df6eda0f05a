//! References from one part of the output to another, before they become relocations.

use cranelift_entity::EntityRef;
use gepard_ir::GlobalId;

use crate::mir::{JumpTable, Label, PoolConstant, Symbol};

/// Anything in the output that has an address, like LLVM's `MCSymbol`. Only the first kind is in
/// the symbol table as a rule; the others are local labels.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub(crate) enum OutputSymbol {
    /// A global, which the linker may bind to another module's definition.
    Global(GlobalId),
    /// This module's definition of a global, whatever the linker binds the name to.
    Definition(GlobalId),
    /// A block of a function, or another point in its code.
    Label(GlobalId, Label),
    /// An entry of a function's constant pool.
    Constant(GlobalId, PoolConstant),
    JumpTable(GlobalId, JumpTable),
    ExceptionTable(GlobalId),
    /// The no-ops before a function's entry.
    PatchablePrefix(GlobalId),
    /// A word that holds the address of a personality routine.
    Personality(GlobalId),
    /// The start of a section of debug information.
    DebugSection(gimli::SectionId),
}

impl From<GlobalId> for Symbol {
    #[inline]
    fn from(id: GlobalId) -> Symbol {
        Symbol::new(id.index())
    }
}

impl From<Symbol> for GlobalId {
    #[inline]
    fn from(symbol: Symbol) -> GlobalId {
        GlobalId::new(symbol.index())
    }
}

/// What the linker computes from the address of a reference's target.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum RelocKind {
    /// The address itself.
    Absolute,
    /// Its distance from the reference.
    Relative,
    /// Its distance from another symbol.
    Minus(OutputSymbol),
    /// The distance from the reference to the target or to its PLT entry.
    Plt,
    /// The distance from the reference to the target's GOT entry.
    Got,
    /// The same, in a call or jump that the linker may make direct.
    GotBranch,
    /// The same, in a load that the linker may turn into a computation of the address.
    GotLoad,
    /// The distance to the argument of `__tls_get_addr`, in the general dynamic model.
    TlsGd,
    /// The same in the local dynamic model.
    TlsLd,
    /// The distance to the GOT entry that holds the offset from the thread pointer.
    GotTpOff,
    /// The offset in the module's block of thread-local storage.
    DtpOff,
    /// The offset from the thread pointer.
    TpOff,
}

/// A number in the output that depends on an address.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reference {
    pub target: OutputSymbol,
    pub kind: RelocKind,
    pub addend: i64,
    /// In bytes: 1, 2, 4 or 8.
    pub size: u8,
}

impl Reference {
    /// A reference without an addend.
    pub fn new(target: OutputSymbol, kind: RelocKind, size: u8) -> Reference {
        Reference { target, kind, addend: 0, size }
    }
}
