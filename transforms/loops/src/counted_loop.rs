//! The kind of loop that vectorization and partial unrolling accept.

use gepard_analysis::scev::Expr;
use gepard_analysis::{Flow, Loop};
use gepard_edit::cfg::incoming_value;
use gepard_edit::expand::Expander;
use gepard_ir::{Block, Function, Op, Value};
use smallvec::SmallVec;

use crate::queries::{copyable_size, loop_insts};

/// The most instructions that computing the backedge-taken count may add to the preheader. They run
/// even when the loop turns out to be short.
const MAX_COUNT_COST: u32 = 24;

/// An innermost loop whose backedge-taken count is known on entry, and whose body is straight-line
/// code.
///
/// The body may have several blocks, and each may branch out of the loop, as a bounds check does.
/// But no block branches *within* the loop, so an iteration that takes no exit runs every
/// instruction, in order.
pub struct CountedLoop {
    pub id: Loop,
    pub preheader: Block,
    pub header: Block,
    pub latch: Block,
    /// All its blocks, in program order.
    pub blocks: SmallVec<[Block; 2]>,
    /// The phis of the header. No other block has any.
    pub phis: SmallVec<[Value; 4]>,
    /// The instructions other than phis and terminators, in program order.
    pub body: Vec<Value>,
    /// The estimated number of machine instructions in the loop.
    pub size: u32,
    /// How many iterations reach the back edge before any exit is taken. The trip count is one
    /// more.
    pub backedge_taken_count: Expr,
    /// A constant upper bound on that.
    pub max_backedge_taken_count: u64,
}

impl CountedLoop {
    /// Recognizes a counted loop of at most `max_size` instructions, all of which may be copied.
    pub fn of(expander: &mut Expander<'_>, id: Loop, max_size: u32) -> Option<Self> {
        let flow = expander.flow;
        let (preheader, latch) = expander.preheader_and_latch(id)?;
        if !flow.loops.is_innermost(id) || !is_straight_line(expander.func, flow, id) {
            return None;
        }
        let size = copyable_size(expander.func, expander.cx, flow.loops.blocks(id), max_size)?;
        let count = expander.scev().count(id);
        let backedge_taken_count = count.exact?;
        // A call that unwinds or never returns would end the loop before its count.
        if !expander.is_affordable(backedge_taken_count, MAX_COUNT_COST)
            || !expander.scev().always_continues(id)
        {
            return None;
        }
        let func = &*expander.func;
        let header = flow.loops.header(id);
        let is_in_body = |&inst: &Value| func.op(inst) != Op::Phi && !func.op(inst).is_terminator();
        Some(Self {
            id,
            preheader,
            header,
            latch,
            blocks: flow.loops.blocks(id).into(),
            phis: func.phis(header).collect(),
            body: loop_insts(func, flow, id).filter(is_in_body).collect(),
            size,
            backedge_taken_count,
            max_backedge_taken_count: count.max?,
        })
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

/// Whether each block of a loop has exactly one successor in it, and only the header has phis.
fn is_straight_line(func: &Function, Flow { cfg, loops, .. }: Flow<'_>, id: Loop) -> bool {
    loops.blocks(id).iter().all(|&block| {
        let successors_in_loop =
            cfg.successors(block).iter().filter(|&&successor| loops.contains(id, successor));
        matches!(func.op(func.terminator(block)), Op::Jump | Op::Branch)
            && successors_in_loop.count() == 1
            && (block == loops.header(id) || func.phis(block).next().is_none())
    })
}
