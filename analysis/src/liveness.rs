//! Liveness by path exploration: from each use, walk backwards until the definition (Brandner and
//! others, 2011).
//!
//! A phi uses its operand at the end of the incoming block, and is itself not live into its own
//! block. Cost: the size of the result.

use gepard_ir::{Block, Cfg, EntityRef, Function, Op, Value};

use crate::Uses;

/// The parameters and instructions whose values are still needed at the borders of each block.
pub struct Liveness {
    live_in: Vec<Vec<Value>>,
    live_out: Vec<Vec<Value>>,
}

impl Liveness {
    /// The liveness of a function's reachable blocks.
    pub fn new(func: &Function, cfg: &Cfg, uses: &Uses) -> Self {
        let empty_sets = vec![Vec::new(); cfg.block_bound()];
        let mut liveness = Self { live_in: empty_sets.clone(), live_out: empty_sets };
        // The blocks at whose end the current value is live.
        let mut pending = Vec::new();
        // Taking values in ascending order keeps each set sorted.
        for value in (0..func.value_bound()).map(Value::new) {
            if func.is_constant(value) {
                continue;
            }
            // A user is listed once for each use, but a wide phi must be searched only once.
            for repeats in uses.users(value).chunk_by(Value::eq) {
                let user = repeats[0];
                if func.op(user) == Op::Phi {
                    let edges = func.incoming(user).filter(|&(incoming, _)| incoming == value);
                    pending.extend(edges.map(|(_, source)| source));
                } else if let Some(block) = func.block_of(user) {
                    liveness.mark_live_in(func, cfg, value, block, &mut pending);
                }
            }
            while let Some(block) = pending.pop() {
                let live_out = &mut liveness.live_out[block.index()];
                if cfg.is_reachable(block) && !has_current(live_out, value) {
                    live_out.push(value);
                    liveness.mark_live_in(func, cfg, value, block, &mut pending);
                }
            }
        }
        liveness
    }

    /// Notes that `value` is needed in `block`. Unless it is defined there, it is then live at the
    /// start, and so at the end of each predecessor; those are added to `pending`.
    fn mark_live_in(
        &mut self,
        func: &Function,
        cfg: &Cfg,
        value: Value,
        block: Block,
        pending: &mut Vec<Block>,
    ) {
        if func.block_of(value) == Some(block) || !cfg.is_reachable(block) {
            return;
        }
        let live_in = &mut self.live_in[block.index()];
        if !has_current(live_in, value) {
            live_in.push(value);
            pending.extend(cfg.predecessors(block));
        }
    }

    /// The values live at the start of a block, in ascending order.
    pub fn live_in(&self, block: Block) -> &[Value] {
        &self.live_in[block.index()]
    }

    /// The values live at the end of a block, in ascending order.
    pub fn live_out(&self, block: Block) -> &[Value] {
        &self.live_out[block.index()]
    }
}

/// Whether a set holds the value being explored, which can only be its last member.
fn has_current(set: &[Value], value: Value) -> bool {
    set.last() == Some(&value)
}
