//! The kind of loop that vectorization and partial unrolling accept.

use gepard_analysis::scev::{Exit, Expr, MinMax, Sign};
use gepard_analysis::{Flow, Loop};
use gepard_edit::cfg::incoming_value;
use gepard_edit::expand::Expander;
use gepard_ir::{Block, Function, Op, Value};
use smallvec::SmallVec;

use crate::queries::{copyable_size, loop_insts};

/// The most instructions that computing the backedge-taken count may add to the preheader. They run
/// even when the loop turns out to be short.
const MAX_COUNT_COST: u32 = 24;

/// The control flow that a pass accepts in a loop. In either case a block may branch out of the loop
/// after a known number of iterations, as a bounds check does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// An iteration that takes no exit runs every instruction, in order.
    StraightLine,
    /// Blocks may also branch within the loop, and take exits that have no count.
    Branching,
}

/// An innermost loop of which it is known on entry how many iterations it can do.
pub struct CountedLoop {
    pub id: Loop,
    pub preheader: Block,
    pub header: Block,
    pub latch: Block,
    /// All its blocks, in program order.
    pub blocks: SmallVec<[Block; 2]>,
    /// The phis of the header.
    pub phis: SmallVec<[Value; 4]>,
    /// The instructions other than those phis and the terminators, in program order.
    pub body: Vec<Value>,
    /// The estimated number of machine instructions in the loop.
    pub size: u32,
    /// The exiting blocks whose exits have no count.
    pub early_exits: SmallVec<[Block; 2]>,
    /// How many iterations reach the back edge, unless an early exit is taken first. The trip count
    /// is one more.
    pub backedge_taken_count: Expr,
    /// A constant upper bound on that.
    pub max_backedge_taken_count: u64,
}

impl CountedLoop {
    /// Recognizes a counted loop of at most `max_size` instructions, all of which may be copied.
    pub fn of(expander: &mut Expander<'_>, id: Loop, shape: Shape, max_size: u32) -> Option<Self> {
        let flow = expander.flow;
        let (preheader, latch) = expander.preheader_and_latch(id)?;
        if !flow.loops.is_innermost(id) || !has_shape(expander.func, flow, id, shape) {
            return None;
        }
        let size = copyable_size(expander.func, expander.cx, flow.loops.blocks(id), max_size)?;
        let count = expander.scev().count(id);
        let mut early_exits = SmallVec::new();
        let (backedge_taken_count, max_backedge_taken_count) = match count.exact {
            Some(exact) => (exact, count.max?),
            None if shape == Shape::Branching => {
                (count_without_early_exits(expander, id, &mut early_exits)?, u64::MAX)
            }
            None => return None,
        };
        // A call that unwinds or never returns would end the loop before its count.
        if !expander.is_affordable(backedge_taken_count, MAX_COUNT_COST)
            || !expander.scev().always_continues(id)
        {
            return None;
        }
        let func = &*expander.func;
        let header = flow.loops.header(id);
        let is_in_body = |&inst: &Value| match func.op(inst) {
            Op::Phi => func.block_of(inst) != Some(header),
            op => !op.is_terminator(),
        };
        Some(Self {
            id,
            preheader,
            header,
            latch,
            blocks: flow.loops.blocks(id).into(),
            phis: func.phis(header).collect(),
            body: loop_insts(func, flow, id).filter(is_in_body).collect(),
            size,
            early_exits,
            backedge_taken_count,
            max_backedge_taken_count,
        })
    }

    /// Lowers the count of a loop with early exits to at most `limit`. Such a loop never relies on
    /// ending at its count.
    pub fn limit_count(&mut self, expander: &mut Expander<'_>, limit: u64) {
        let mut scev = expander.scev();
        let limit_expr = scev.constant(u64::BITS, limit as i64);
        self.backedge_taken_count =
            scev.min_max(MinMax::UMin, self.backedge_taken_count, limit_expr);
        let (_, max) = scev.range_on_entry(self.backedge_taken_count, self.id).unsigned();
        self.max_backedge_taken_count = max.min(limit);
    }

    /// The value of a header phi in the first iteration.
    pub fn start_value(&self, func: &Function, phi: Value) -> Value {
        incoming_value(func, phi, self.preheader)
    }

    /// The value that a header phi takes on the back edge.
    pub fn backedge_value(&self, func: &Function, phi: Value) -> Value {
        incoming_value(func, phi, self.latch)
    }
}

/// The least count, in 64 bits, of the exits that have one. The others go to `early_exits`.
fn count_without_early_exits(
    expander: &mut Expander<'_>,
    id: Loop,
    early_exits: &mut SmallVec<[Block; 2]>,
) -> Option<Expr> {
    let mut scev = expander.scev();
    let exits: SmallVec<[Exit; 4]> = SmallVec::from_slice(scev.exits(id));
    let mut least = scev.constant(u64::BITS, -1);
    for Exit { block, count } in exits {
        let Some(exact) = count.exact else {
            early_exits.push(block);
            continue;
        };
        // The count of an exit that is never reached may be poison.
        let exact = scev.frozen(exact);
        let exact = scev.resize(Sign::Unsigned, exact, u64::BITS);
        least = scev.min_max(MinMax::UMin, least, exact);
    }
    (!early_exits.is_empty()).then_some(least)
}

fn has_shape(func: &Function, Flow { cfg, loops, .. }: Flow<'_>, id: Loop, shape: Shape) -> bool {
    let has_only_branches =
        |&block: &Block| matches!(func.op(func.terminator(block)), Op::Jump | Op::Branch);
    let is_straight = |&block: &Block| {
        let successors_in_loop =
            cfg.successors(block).iter().filter(|&&successor| loops.contains(id, successor));
        successors_in_loop.count() == 1
            && (block == loops.header(id) || func.phis(block).next().is_none())
    };
    let blocks = loops.blocks(id);
    blocks.iter().all(has_only_branches)
        && match shape {
            Shape::StraightLine => blocks.iter().all(is_straight),
            Shape::Branching => loops.is_reducible(id),
        }
}
