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
        let sets = vec![Vec::new(); cfg.block_bound()];
        let (mut live, mut ends) = (Self { live_in: sets.clone(), live_out: sets }, Vec::new());
        // In ascending order, which sorts each set and makes its last member the only possible
        // repeat.
        for value in
            (0..func.value_bound()).map(Value::new).filter(|&value| !func.is_constant(value))
        {
            for user in uses.users(value).chunk_by(Value::eq).map(|run| run[0]) {
                if func.op(user) == Op::Phi {
                    ends.extend(
                        func.incoming(user).filter(|edge| edge.0 == value).map(|edge| edge.1),
                    );
                } else if let Some(block) = func.block_of(user) {
                    live.need_in(func, cfg, value, block, &mut ends);
                }
            }
            while let Some(block) = ends.pop() {
                if cfg.is_reachable(block) && add(&mut live.live_out[block.index()], value) {
                    live.need_in(func, cfg, value, block, &mut ends);
                }
            }
        }
        live
    }

    fn need_in(
        &mut self,
        func: &Function,
        cfg: &Cfg,
        value: Value,
        block: Block,
        ends: &mut Vec<Block>,
    ) {
        if func.block_of(value) != Some(block)
            && cfg.is_reachable(block)
            && add(&mut self.live_in[block.index()], value)
        {
            ends.extend(cfg.predecessors(block));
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

fn add(set: &mut Vec<Value>, value: Value) -> bool {
    let is_new = set.last() != Some(&value);
    set.extend(is_new.then_some(value));
    is_new
}
