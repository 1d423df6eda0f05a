//! The x86-64 instruction set: registers, the instruction record, and the one table that describes every opcode.

mod address;
pub(crate) mod assemble;
mod described;
pub(crate) mod encode;
pub(crate) mod expand;
mod inst;
pub(crate) mod parse;
pub(crate) mod print;
mod reg;
mod row;
mod table;
#[cfg(test)]
mod tests;

pub use address::{Access, Address, Anchor, Constant, JumpTable, Label, Segment, StackSlot, Symbol};
pub use inst::{Cfi, Cond, Form, Inst, Size, Slot};
pub use reg::{Reg, RegClass, RegSet};
pub use row::{Props, Row};
pub use table::Op;
