//! The x86-64 instruction set: registers, the instruction record, and the one table that describes
//! every opcode.

mod address;
mod asm_operands;
pub(crate) mod assemble;
pub(crate) mod code_model;
mod described;
pub(crate) mod encode;
pub(crate) mod expand;
pub(crate) mod features;
pub(crate) mod frame;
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
pub(crate) mod target;
#[cfg(test)]
mod tests;
pub(crate) mod value_registers;
mod vector_constants;
mod vector_layout;
pub(crate) mod vzeroupper;
pub(crate) mod zmm;

pub use crate::mir::{Access, Cfi, JumpTable, Label, PoolConstant, Reg, RegSet};
pub use crate::mir::{RelocTarget, StackSlot, Symbol};
pub use address::{Address, Segment};
pub use asm_operands::{AsmBase, AsmMemory, AsmOperand, Assembly};
pub use inst::{Cond, Form, Inst, Size, Slot};
pub use reg::RegClass;
pub(crate) use table::SseEncoding;
pub use table::{Op, Props, Row};
