//! Inline assembly after selection, which has decided on a place for each of its operands.

use gepard_ir::InlineAsm;

use super::{Segment, Size};
use crate::mir::{StackSlot, Symbol};

/// The text of one `call asm`, and what its `$0`, `$1` and so on stand for.
#[derive(Clone, Debug)]
pub struct Assembly {
    /// The template and its dialect.
    pub source: InlineAsm,
    /// One for each constraint that is not a clobber, in order.
    pub operands: Vec<AsmOperand>,
}

/// What the template substitutes for one operand. Positions count the operands of the instruction's
/// operand list.
#[derive(Clone, Copy, Debug)]
pub enum AsmOperand {
    /// The register at this position, named for this size unless a modifier asks for another.
    Register(u8, Size),
    /// Memory.
    Memory(AsmMemory),
    /// A number.
    Immediate(i64),
    /// An address at this offset from a symbol, as a constant.
    Symbol(Symbol, i64),
    /// This one of the operand list's labels.
    Label(u32),
    /// `st(n)`.
    X87(u8),
    /// A condition left in the flags, which the template cannot name.
    Flags,
}

/// The address of a memory operand.
#[derive(Clone, Copy, Debug)]
pub struct AsmMemory {
    /// The segment override.
    pub segment: Segment,
    /// What the offset counts from.
    pub base: AsmBase,
    /// In bytes.
    pub offset: i64,
}

/// What a memory operand is relative to.
#[derive(Clone, Copy, Debug)]
pub enum AsmBase {
    /// The register at this position.
    Register(u8),
    /// A slot of the frame.
    Slot(StackSlot),
    /// A symbol that is in reach of `rip`.
    Symbol(Symbol),
}
