//! Finds where the variables of the source are at each instruction of the finished code, and which
//! code belongs to which line and scope. The method is that of LLVM's instruction-referencing
//! `LiveDebugValues`: variables are bound to values, and values are followed through the machine.
//!
//! ```text
//! code                   notes               rdi  rbx  slot     x is in
//!                        x = v1              v1                 rdi
//! mov rbx, rdi                               v1   v1            rdi
//! call f                                          v1            rbx
//! mov [slot], rbx                                 v1   v1       rbx
//! add rbx, 4             v2 is in rbx             v2   v1       the slot
//!                        x = v2                   v2   v1       rbx
//! ```
//!
//! Selection notes the assignments, and allocation notes where each value is defined. All else is
//! read off the instructions: a move copies a value, and any other write destroys one. So no pass
//! has to keep a location right, and one that is shown holds on every path.
//!
//! | File | Its job |
//! |---|---|
//! | `node.rs` | reads metadata |
//! | `lower.rs`, `encode.rs` | from `!DIExpression` to terms, and from terms to DWARF |
//! | `bindings.rs` | numbers what variables are bound to |
//! | `state.rs` | what is known at one point, and how an instruction changes it |
//! | `flow.rs` | the state at the start of each block |
//! | `scopes.rs` | the lexical blocks and inlined calls |
//! | `locate.rs`, `ranges.rs` | the walk over the finished code, and the ranges that it finds |
//! | `call_sites.rs` | the arguments of calls, from which debuggers recover entry values |
//! | `output.rs` | the result, which [`crate::emit`] writes as DWARF |
//!
//! Cost: linear, by budgets on the size of a state, the sweeps over the blocks and the changes of
//! location. Gives up on: the variables that exceed those, and a variable that the predecessors of
//! a block bind differently.

pub(crate) mod bindings;
mod call_sites;
pub(crate) mod encode;
mod flow;
mod locate;
pub(crate) mod lower;
pub(crate) mod node;
pub(crate) mod output;
mod ranges;
mod scopes;
mod state;

use gepard_ir::{Context, GlobalId, KnownMd};

use self::flow::EntryStates;
use self::node::DebugNode;
use self::output::FunctionDebugInfo;
use crate::FinishOptions;
use crate::mir::MachineFunction;

/// The versions of DWARF that are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Version {
    Four = 4,
    Five = 5,
}

impl Version {
    pub fn of_module(cx: &Context) -> Version {
        if cx.module_flag("Dwarf Version") >= 5 { Version::Five } else { Version::Four }
    }
}

/// The function that is being described.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    cx: &'a Context,
    subprogram: DebugNode<'a>,
}

impl<'a> Subject<'a> {
    /// `None` if the function has no debug information.
    pub fn of(cx: &'a Context, function: GlobalId) -> Option<Subject<'a>> {
        let attached = cx.attached(cx.global(function).attachments, KnownMd::Dbg)?;
        Some(Subject { cx, subprogram: DebugNode::new(cx, attached)? })
    }
}

/// Describes functions one after another, and keeps its buffers between them.
#[derive(Default)]
pub(crate) struct Describer {
    entry_states: EntryStates,
    locate: locate::Scratch,
}

impl Describer {
    /// Follows the variables of an optimized function along its edges.
    ///
    /// This must come after the last pass that changes what a block computes, and before jumps skip
    /// the blocks that hold nothing but notes.
    pub fn follow_edges(&mut self, func: &MachineFunction) {
        self.entry_states.compute(func);
    }

    /// Describes a function whose frame is laid out, but whose instructions still name its slots.
    /// Replaces its notes by the labels that the result refers to.
    pub fn describe(
        &mut self,
        func: &mut MachineFunction,
        subject: Subject<'_>,
        options: FinishOptions,
    ) -> FunctionDebugInfo {
        if !options.optimize {
            self.entry_states.compute_for_entry(func);
        }
        locate::run(func, subject, options, &self.entry_states, &mut self.locate)
    }
}
