//! The machine function: what selection fills, [`Finisher`](crate::Finisher) allocates and lays
//! out, and emission writes.
//!
//! # After selection
//!
//! - Virtual registers are in SSA form: one definition each, which dominates its uses. Blocks take
//!   [parameters](MachineFunction::set_params) in place of phis. [`Op::Copy`](crate::x86::Op::Copy)
//!   between virtual registers, and [`alias`](MachineFunction::alias), are renamings that cost
//!   nothing.
//! - The only physical registers that instructions name are `rsp`, and `rbp` as the frame pointer.
//!   Everything else is asked for through the opcode table or the [`Operand`]s of a [`Site`].
//! - A [rematerialized](MachineFunction::remat) register has no definition in any block. The
//!   allocator computes it where it is needed, or before a loop that has room for it.
//! - Block 0 is the entry and has no predecessors. Other blocks come in any order, and may be
//!   unreachable.
//! - Every block ends with an instruction that does not fall through, after any number of `jcc`s.
//!   Each successor is also declared by [`add_edge`](MachineFunction::add_edge). Critical edges are
//!   left alone: the allocator splits those that need code.
//! - The entry and each landing pad begin with [`Op::Receive`](crate::x86::Op::Receive). A call
//!   with a landing pad, or assembly with labels, is followed by nothing but the block's `jmp`.
//! - The flags are never live from one block into another. Inside a block they may be live
//!   anywhere, since nothing that the allocator inserts changes them.
//!
//! # Ready to emit
//!
//! [`MachineFunction::layout`] lists the blocks to write. Their registers are physical, in operand
//! lists too, no stack slot is left, and prologue, epilogues and unwind notes are ordinary
//! instructions. A block that does not end in a jump falls into the next. Edges and parameters no
//! longer mean anything.

mod assembly;
mod dump;
mod frame;
mod function;
mod site;
mod weights;

pub use assembly::{AsmBase, AsmMemory, AsmOperand, Assembly};
pub use frame::{Frame, Hazard, Lifetime, SlotData, Variable};
pub use function::{BlockData, Edge, MachineFunction, PoolEntry, Span, VirtualReg, Weight};
pub use site::{CallMarks, CaughtTypes, Clause, Handler, Operand, Role, Site, SiteData, Unwind};
