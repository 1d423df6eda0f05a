//! Operands that do not fit an instruction: those of calls, returns, function entry and inline
//! assembly.

use cranelift_entity::{EntityRef, entity_impl};
use rustc_hash::FxHashMap;

use super::Span;
use crate::x86::{Inst, Label, Props, Reg, RegSet, Symbol};

/// The operand list of one instruction.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Site(u32);
entity_impl!(Site, "site");

impl Site {
    /// The site of `inst`, if its opcode has one.
    #[inline]
    pub fn of(inst: &Inst) -> Option<Site> {
        inst.has(Props::OPERAND_LIST).then(|| Site::new(inst.imm as usize))
    }
}

/// The clauses of one `landingpad`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Handler(u32);
entity_impl!(Handler, "handler");

/// One reason to stop at a landing pad. A type is the symbol of its description, or `None` for any.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum Clause {
    /// An exception of this type.
    Catch(Option<Symbol>),
    /// An exception of none of these types.
    Filter(Vec<Option<Symbol>>),
    /// Any exception, which goes on afterwards.
    Cleanup,
}

/// The types that a function's landing pads name, numbered from 1.
#[derive(Clone, Default, Debug)]
pub struct CaughtTypes {
    list: Vec<Option<Symbol>>,
    ids: FxHashMap<Option<Symbol>, u32>,
}

impl CaughtTypes {
    /// The number of a type, which is added if it is new.
    pub fn id(&mut self, caught: Option<Symbol>) -> u32 {
        *self.ids.entry(caught).or_insert_with(|| {
            self.list.push(caught);
            self.list.len() as u32
        })
    }

    /// The types in the order of their numbers.
    pub fn list(&self) -> &[Option<Symbol>] {
        &self.list
    }
}

/// Where a call goes on when its callee throws.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Unwind {
    /// The block that the unwinder enters. Calls that shared one may each get their own.
    pub pad: Label,
    /// The exceptions for which it does so.
    pub handler: Handler,
}

/// What an instruction does with an operand.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Role {
    /// Reads it before writing anything.
    Use,
    /// Writes it after all reading, so it may share a register with a use.
    Def,
    /// Writes it at any time, so it shares a register with no use.
    EarlyDef,
    /// Writes the register of the use at this position in the list.
    TiedDef(u8),
}

/// An entry of an operand list.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Operand {
    /// Virtual before allocation, physical after.
    pub reg: Reg,
    /// Whether it is read or written.
    pub role: Role,
    /// The registers that it may be given.
    pub allowed: RegSet,
}

impl Operand {
    /// An operand in any register of its class.
    #[inline]
    pub fn any(reg: Reg, role: Role) -> Operand {
        Operand { reg, role, allowed: RegSet::of_class(reg.class()) }
    }

    /// `reg` is read from the physical register `from`.
    #[inline]
    pub fn fixed_use(reg: Reg, from: Reg) -> Operand {
        Operand { reg, role: Role::Use, allowed: RegSet::EMPTY.with(from) }
    }

    /// `reg` is left in the physical register `to`.
    #[inline]
    pub fn fixed_def(reg: Reg, to: Reg) -> Operand {
        Operand { reg, role: Role::Def, allowed: RegSet::EMPTY.with(to) }
    }
}

bitflags::bitflags! {
    /// The attributes of a call that still matter after selection.
    #[derive(Clone, Copy, PartialEq, Eq, Default, Debug)]
    pub struct CallMarks: u8 {
        /// It keeps a return address of its own.
        const NO_MERGE = 1;
        /// Its target need not begin with `endbr64`.
        const NO_TRACK = 1 << 1;
        /// An indirect jump may come back to its return address.
        const RETURNS_TWICE = 1 << 2;
    }
}

/// What a [`Site`] says.
#[derive(Clone, Copy, Default, Debug)]
pub struct SiteData {
    /// Its part of [`MachineFunction::operands`](super::MachineFunction::operands).
    pub operands: Span,
    /// Registers that lose their contents. Fixed operands may be among them.
    pub clobbers: RegSet,
    /// The landing pad of an `invoke`.
    pub unwind: Option<Unwind>,
    /// The blocks that assembly may jump to: its part of
    /// [`MachineFunction::labels`](super::MachineFunction::labels).
    pub labels: Span,
    /// Which piece of inline assembly this is.
    pub assembly: u32,
    /// How far above its usual place `rsp` is when a call returns, or when a tail call jumps.
    pub stack_shift: i32,
    /// What the attributes of a call ask for.
    pub marks: CallMarks,
}
