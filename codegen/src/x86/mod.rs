//! The x86-64 instruction set: registers, the instruction record, and the one table that describes
//! every opcode.

mod address;
pub(crate) mod assemble;
pub(crate) mod code_model;
mod described;
pub(crate) mod encode;
pub(crate) mod expand;
pub(crate) mod features;
mod inst;
pub(crate) mod legalize;
mod machine_op;
pub(crate) mod parse;
pub(crate) mod peephole;
pub(crate) mod print;
mod reg;
pub(crate) mod select;
mod stack_layout;
mod table;
#[cfg(test)]
mod tests;
pub(crate) mod value_registers;
mod vector_constants;
mod vector_layout;
pub(crate) mod vzeroupper;
pub(crate) mod zmm;

pub use address::{
    Access, Address, Anchor, Constant, JumpTable, Label, Segment, StackSlot, Symbol,
};
pub use inst::{Cfi, Cond, Form, Inst, Size, Slot};
pub use reg::{Reg, RegClass, RegSet};
pub(crate) use table::SseEncoding;
pub use table::{Op, Props, Row};
