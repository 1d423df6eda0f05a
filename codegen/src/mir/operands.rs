//! Operand lists: the register constraints of calls, returns, function entry and inline assembly.
//!
//! An instruction has room for a few registers only. One that needs more carries the id of an
//! [`OperandList`], which the function stores. The list for `r = f(a, b)` reads:
//!
//! ```text
//! use a{rdi}  use b{rsi}  def r{rax}  clobbers {rax, rcx, rdx, rsi, rdi, r8, ...}
//! ```

use cranelift_entity::entity_impl;

use super::{Reg, RegSet, Span, Unwind};
use crate::x86::target::{self, Inst};

/// The operand list of one instruction.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OperandList(u32);
entity_impl!(OperandList, "operands");

impl OperandList {
    /// The operand list of `inst`, if its opcode has one.
    #[inline]
    pub fn of(inst: &Inst) -> Option<OperandList> {
        target::operand_list(inst)
    }
}

/// What an instruction does with an operand.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Role {
    /// Reads it before writing anything.
    Use,
    /// Writes it after all reading, so it may share a register with a use.
    Def,
    /// Writes it at any time, so it shares a register with no use: an early clobber.
    EarlyDef,
    /// Writes it to the register of the use at this position in the list.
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

    /// Whether the instruction reads it, rather than writes it.
    #[inline]
    pub fn is_use(&self) -> bool {
        self.role == Role::Use
    }

    /// The register that it must be given, if there is no choice.
    #[inline]
    pub fn fixed(&self) -> Option<Reg> {
        self.allowed.only()
    }
}

bitflags::bitflags! {
    /// The attributes of a call that still matter after selection.
    #[derive(Clone, Copy, PartialEq, Eq, Default, Debug)]
    pub struct CallMarks: u8 {
        /// `nomerge`: it keeps a return address of its own.
        const NO_MERGE = 1;
        /// `nocf_check`: its target need not be marked as the target of an indirect branch.
        const NO_TRACK = 1 << 1;
        /// `returns_twice`: an indirect jump may come back to its return address.
        const RETURNS_TWICE = 1 << 2;
        /// On a return: it is `llvm.eh.return`, which goes to a handler on another stack.
        const EH_RETURN = 1 << 3;
    }
}

/// The contents of an [`OperandList`].
#[derive(Clone, Copy, Default, Debug)]
pub struct OperandListData {
    /// Its part of [`MachineFunction::operands`](super::MachineFunction::operands).
    pub operands: Span,
    /// Registers that lose their contents. Fixed operands may be among them.
    pub clobbers: RegSet,
    /// The landing pad of an `invoke`.
    pub unwind: Option<Unwind>,
    /// The blocks that assembly may jump to: its part of
    /// [`MachineFunction::labels`](super::MachineFunction::labels).
    pub labels: Span,
    /// For inline assembly, its index in
    /// [`MachineFunction::assembly`](super::MachineFunction::assembly).
    pub assembly: u32,
    /// How many bytes above its usual place the stack pointer is when a call returns, or when a
    /// tail call jumps.
    pub stack_shift: i32,
    /// What the attributes of a call ask for.
    pub marks: CallMarks,
}
