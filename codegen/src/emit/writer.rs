//! What the module's layout tells an output format.

use cranelift_entity::EntityRef;
use gepard_ir::{Align, GlobalId};

use super::CompiledFunction;
use super::except::ExceptionTable;
use super::section::Section;
use crate::x86::{JumpTable, Label, PoolConstant, RelocTarget, Symbol};

/// Something in the output that has an address.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub(super) enum Place {
    /// A symbol, which the linker may bind to another module's definition.
    Global(GlobalId),
    /// This module's definition of a symbol that promises not to be preempted.
    Definition(GlobalId),
    /// A block of a function, or another point in its code.
    Point(GlobalId, Label),
    Constant(GlobalId, PoolConstant),
    JumpTable(GlobalId, JumpTable),
    ExceptionTable(GlobalId),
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

impl Place {
    /// What an anchor in the code of `function` refers to.
    #[inline]
    pub fn of_anchor(function: GlobalId, anchor: RelocTarget) -> Place {
        match anchor {
            RelocTarget::Symbol(symbol, _) => Place::Global(symbol.into()),
            RelocTarget::Label(label) => Place::Point(function, label),
            RelocTarget::Constant(constant) => Place::Constant(function, constant),
            RelocTarget::JumpTable(table) => Place::JumpTable(function, table),
            RelocTarget::Slot(slot) => unreachable!("{slot} has no place in the frame"),
        }
    }
}

/// What the linker computes from the address of a reference's target.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Relation {
    /// The address itself.
    Absolute,
    /// Its distance from the reference.
    Relative,
    /// Its distance from another place.
    Minus(Place),
    /// The distance from the reference to the target or to its PLT entry.
    Plt,
    /// The distance from the reference to the target's GOT entry.
    Got,
    /// The same, in a `call` or `jmp` that the linker may make direct.
    GotBranch,
    /// The same, in a load that the linker may turn into `lea`.
    GotLoad,
    TlsGd,
    TlsLd,
    GotTpOff,
    DtpOff,
    TpOff,
}

/// A number of 1, 2, 4 or 8 bytes that depends on an address.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reference {
    pub target: Place,
    pub relation: Relation,
    pub addend: i64,
    pub size: u8,
}

impl Reference {
    pub fn new(target: Place, relation: Relation, size: u8) -> Reference {
        Reference { target, relation, addend: 0, size }
    }
}

/// What kind of thing a symbol names.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum SymbolKind {
    Function,
    IndirectFunction,
    Data,
    ThreadData,
}

/// The source of the code from a point of a function on.
#[derive(Clone, Copy)]
pub(super) struct LineRow {
    pub point: Label,
    pub file: u32,
    pub line: u32,
    pub column: u32,
    pub ends_prologue: bool,
}

/// An output format. Everything is appended to the current section.
pub(super) trait Writer<'a> {
    fn switch_to(&mut self, section: Section<'a>);
    /// Pads with zeros, or in code with no-ops.
    fn align(&mut self, align: Align);
    /// Puts a place other than a symbol here.
    fn label(&mut self, place: Place);
    /// Defines a symbol here. Its linkage and visibility are the global's.
    fn begin_symbol(&mut self, id: GlobalId, kind: SymbolKind);
    /// Sets the size of a symbol to what was written since it began.
    fn end_symbol(&mut self, id: GlobalId);
    /// Defines a symbol at an offset from `base`, which is no alias and is already defined.
    fn alias(
        &mut self,
        id: GlobalId,
        kind: SymbolKind,
        base: GlobalId,
        offset: i64,
        size: Option<u64>,
    );
    /// Leaves it to the linker to allocate a variable.
    fn common(&mut self, id: GlobalId, size: u64, align: Align);
    fn bytes(&mut self, bytes: &[u8]);
    fn zeros(&mut self, count: u64);
    fn reference(&mut self, reference: Reference);
    /// Writes a function's instructions, and records how to unwind it.
    fn code(&mut self, function: &'a CompiledFunction, lines: &[LineRow]);
    /// Offers numbered paths for the line table. Returns whether this writer builds that table from
    /// [`LineRow`]s.
    fn source_files(&mut self, files: &[(u32, Vec<u8>)]) -> bool;
    /// Writes the distances that make up a function's exception table, and whatever lies between
    /// them.
    fn call_sites(&mut self, function: &'a CompiledFunction, table: &ExceptionTable);
}
