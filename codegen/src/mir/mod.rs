//! Machine IR: the function that selection fills, that [`Finisher`](crate::Finisher) allocates and
//! lays out, and that emission writes.
//!
//! # After selection
//!
//! ```text
//! remat v3 = Mov.32 $0               ; has no definition in any block
//! b0:
//!     Receive.64 def v0{rdi}         ; an operand list asks for a fixed register
//!     Jmp.64 Label(b1)
//!     -> b1 [v3]                     ; an edge, with its arguments
//! b1 [v1]:                           ; block parameters take the place of phis
//!     v2 = Add.64 v1 v0
//! ```
//!
//! - Virtual registers are in SSA form: each has one definition, which dominates its uses. A copy
//!   between two of them is recorded as an [alias](MachineFunction::alias), and costs nothing.
//! - The only physical registers that instructions name are the stack pointer and the frame
//!   pointer. Any other is requested by the opcode or by an [`OperandList`].
//! - A [rematerialized](MachineFunction::remat) register has no definition in any block. The
//!   allocator computes it where it is needed, or before a loop that has room for it.
//! - Block 0 is the entry and has no predecessors. Other blocks come in any order, and may be
//!   unreachable.
//! - Every block ends with an instruction that does not fall through, after any number of
//!   conditional branches. Each successor is also declared with
//!   [`add_edge`](MachineFunction::add_edge). Critical edges are left alone: the allocator splits
//!   those that need code.
//! - The entry and each landing pad begin with a `Receive`, which defines the incoming registers. A
//!   call with a landing pad, or assembly with labels, is followed by nothing but the block's jump.
//! - The flags are never live from one block into another. Inside a block they may be live
//!   anywhere, since nothing that the allocator inserts changes them.
//!
//! # Ready to emit
//!
//! [`MachineFunction::layout`] lists the blocks to write. Their registers are physical, in operand
//! lists too, and no stack slot is left. The prologue, the epilogues and the [`Cfi`] directives are
//! ordinary instructions. A block that does not end in a jump falls into the next. Edges and
//! parameters no longer mean anything.

mod cfi;
mod debug;
mod dump;
mod entities;
mod entry_hooks;
mod exceptions;
mod frame;
mod function;
mod operands;
mod reg;
mod span;
mod weights;

pub use crate::x86::target::RegClass;
pub use cfi::Cfi;
pub use debug::{
    Assignment, Binding, BindingData, DebugNote, DebugTables, Meaning, Term, TrackedValue,
    TrackedValueData, Variable, VariableData,
};
pub use entities::{Access, JumpTable, Label, PoolConstant, RelocTarget, StackSlot, Symbol};
pub use entry_hooks::{EntryHooks, PatchableNops};
pub use exceptions::{CaughtTypes, Clause, Handler, Unwind};
pub use frame::{Frame, Hazard, Lifetime, LifetimeMarker, StackSlotData, Zeroing};
pub use function::{Edge, MachineBlock, MachineFunction};
pub use operands::{CallMarks, Operand, OperandList, OperandListData, Role};
pub use reg::{PerClass, PerReg, Reg, RegSet};
pub use span::Span;
pub use weights::Weight;
