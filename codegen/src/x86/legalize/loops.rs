//! Builds a loop of one block in the place of an instruction.
//!
//! ```text
//! preheader:                    preheader:
//!   before                        before
//!   inst                 =>     body:
//!   after                         ...
//!                                 br %done, label %exit, label %body
//!                               exit:
//!                                 inst          ; the caller then replaces it
//!                                 after
//! ```

use gepard_edit::cfg::split_block_cheaply;
use gepard_ir::{Block, Position, Value};

use super::legalizer::Legalizer;

/// A loop that is being built.
#[derive(Clone, Copy)]
pub(super) struct OpenLoop {
    pub preheader: Block,
    pub body: Block,
    pub exit: Block,
    /// The instruction before which the loop runs.
    inst: Value,
}

impl Legalizer<'_> {
    /// Starts a loop before `inst`. New instructions go into its body until it is closed.
    pub(super) fn open_loop(&mut self, inst: Value) -> OpenLoop {
        let preheader = self.b.block();
        if preheader == self.func().entry() {
            self.hoist_static_allocas(inst);
        }
        let exit = split_block_cheaply(self.b.func, inst);
        let body = self.b.func.add_block_after(preheader);
        self.b.func.set_successors(preheader, &[body]);
        self.b.position = Position::End(body);
        OpenLoop { preheader, body, exit, inst }
    }

    /// Ends the body, which repeats until `done` holds. New instructions go after the loop.
    pub(super) fn close_loop(&mut self, open: OpenLoop, done: Value) {
        self.b.branch(done, open.exit, open.body);
        self.b.position = Position::Before(open.inst);
    }

    /// A phi of the loop that is `start` in the first iteration.
    pub(super) fn loop_variable(&mut self, open: OpenLoop, start: Value) -> Value {
        self.b.phi(self.ty(start), &[(start, open.preheader)])
    }

    /// Gives a [loop variable](Self::loop_variable) its value for the next iteration.
    pub(super) fn set_next(&mut self, open: OpenLoop, variable: Value, next: Value) {
        self.b.func.add_incoming(variable, next, open.body);
    }

    /// Moves the static `alloca`s that follow `inst` in front of it. Outside the entry block they
    /// would become dynamic, and be neither probed nor placed next to the canary.
    fn hoist_static_allocas(&mut self, inst: Value) {
        let mut next = self.func().next_inst(inst);
        while let Some(later) = next {
            next = self.func().next_inst(later);
            if self.func().static_alloca_size(self.cx(), later).is_some() {
                self.b.func.move_before(inst, later);
            }
        }
    }
}
