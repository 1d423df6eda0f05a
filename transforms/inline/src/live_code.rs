//! Which blocks of a callee can run for the arguments of one call. The cost model and the copier
//! both walk this way.

use gepard_ir::{Block, Constant, EntityRef, Function, Op, refill};

use crate::schedule::Callee;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Dead,
    /// Reached, and may leave by any edge.
    Live,
    /// Reached, and leaves by one edge to this block.
    Decided(Block),
}

/// Filled in while the callee's blocks are taken in reverse postorder.
#[derive(Default)]
pub(crate) struct LiveCode(Vec<State>);

impl LiveCode {
    pub fn start(&mut self, callee: Callee<'_>) {
        let states = refill(&mut self.0, callee.body.block_bound(), State::Dead);
        states[callee.body.entry().index()] = State::Live;
    }

    pub fn is_live(&self, block: Block) -> bool {
        self.0[block.index()] != State::Dead
    }

    /// Whether the edges from `from`, which has been left, to `to` can be taken.
    pub fn is_edge_live(&self, from: Block, to: Block) -> bool {
        self.0[from.index()] == State::Live || self.0[from.index()] == State::Decided(to)
    }

    /// Whether a block that has been left goes on by one known edge.
    pub fn is_decided(&self, block: Block) -> bool {
        matches!(self.0[block.index()], State::Decided(_))
    }

    /// Marks where a live block can go when its condition is `condition`, and returns the target if
    /// that is decided.
    pub fn leave(
        &mut self,
        callee: Callee<'_>,
        block: Block,
        condition: Option<Constant>,
    ) -> Option<Block> {
        // In irreducible flow, a block that was passed over as dead could be entered from a later
        // one.
        let decided = condition
            .filter(|_| callee.summary.is_reducible)
            .and_then(|c| target(callee.body, block, c));
        for next in decided.as_ref().map_or(callee.body.successors(block), std::slice::from_ref) {
            if self.0[next.index()] == State::Dead {
                self.0[next.index()] = State::Live;
            }
        }
        if let Some(target) = decided {
            self.0[block.index()] = State::Decided(target);
        }
        decided
    }
}

fn target(func: &Function, block: Block, condition: Constant) -> Option<Block> {
    let (terminator, value) = (func.terminator(block), condition.as_int()?);
    let edge = match func.op(terminator) {
        Op::Branch => usize::from(value == 0),
        Op::Switch => func
            .operands(terminator)
            .skip(1)
            .position(|case| func.as_int(case) == Some(value))
            .map_or(0, |i| i + 1),
        _ => return None,
    };
    Some(func.successors(block)[edge])
}
