//! Everything that is particular to x86-64.
//!
//! | Files | Their job |
//! |---|---|
//! | `reg.rs`, `address.rs`, `inst/` | registers, memory operands and the instruction record |
//! | `table/` | the one description of every opcode |
//! | `legalize/`, `select/` | from IR to machine instructions |
//! | `features.rs`, `code_model.rs` | what a module may ask of the target |
//! | `target.rs`, `debug.rs` | all that the target-independent passes may ask about x86-64 |
//! | `avx512_moves.rs`, `broadcast_constants.rs`, `vzeroupper.rs`, `peephole.rs`, `frame/` | the passes after register allocation |
//! | `mc/` | one instruction as bytes or text |
//! | `assembler/` | inline assembly as instructions |
//! | `emit/` | one function as bytes or text, and the psABI's rules for object files |
//!
//! The other files hold what legalization, selection and emission share, such as the registers
//! that a value of each type takes.

mod address;
mod asm_operands;
mod assembler;
pub(crate) mod avx512_moves;
pub(crate) mod broadcast_constants;
pub(crate) mod code_model;
mod debug;
pub(crate) mod emit;
pub(crate) mod features;
pub(crate) mod frame;
mod inst;
pub(crate) mod legalize;
mod machine_op;
mod mc;
pub(crate) mod peephole;
mod reciprocal;
mod reg;
pub(crate) mod select;
mod stack_layout;
mod table;
pub(crate) mod target;
pub(crate) mod value_registers;
mod vector_constants;
mod vector_layout;
pub(crate) mod vzeroupper;

pub use address::{Address, Segment};
pub use asm_operands::{AsmBase, AsmMemory, AsmOperand, Assembly};
pub use inst::{Cond, Evex, Form, Inst, Masking, Rounding, Size, Slot};
pub use reg::RegClass;
pub(crate) use table::SseEncoding;
pub use table::{Op, Props, Row};
