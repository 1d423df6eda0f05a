//! Call frame information: what the unwinder needs to know to find a function's caller.

use super::Reg;

/// A DWARF call frame directive, in force from the next instruction on.
///
/// The CFA, or canonical frame address, is the value that the stack pointer had before the call.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Cfi {
    /// The CFA is this register plus this offset.
    DefCfa(Reg, i32),
    /// The CFA keeps its register and has this offset.
    DefCfaOffset(i32),
    /// The CFA keeps its offset and has this register.
    DefCfaRegister(Reg),
    /// The caller's value of this register is saved at this (negative) offset from the CFA.
    Offset(Reg, i32),
    /// This register holds the caller's value again.
    Restore(Reg),
    /// Pushes the current rules.
    RememberState,
    /// Pops the rules pushed last.
    RestoreState,
}
