//! The x86-64 instruction set: registers, the instruction record, and the one table that describes every opcode.

mod address;
mod inst;
mod reg;
mod row;
mod table;

pub use address::{Access, Address, Anchor, Constant, JumpTable, Label, Segment, StackSlot, Symbol};
pub use inst::{Cfi, Cond, Form, Inst, Size, Slot};
pub use reg::{Reg, RegClass, RegSet};
pub use row::{Props, Row};
pub use table::Op;
