//! Full unrolling: a loop with a small constant count becomes that many copies of its body.
//!
//! The copies are left for the simplifier to fold. The size estimate anticipates that: whatever
//! depends only on constant counters is not counted.
//!
//! Needs: loops and their counts. Invalidates: everything. Cost: linear in the copies, for up to
//! three levels of a nest.

use gepard_analysis::scev::{Evolution, Exit};
use gepard_analysis::{Analyses, Flow, Loop, LoopHints};
use gepard_edit::cfg::{fold_to_jump, remove_unreachable_blocks};
use gepard_edit::clone::{CloneMap, add_exit_edges, clone_blocks};
use gepard_edit::size::inst_size;
use gepard_edit::{Changed, Eagerness};
use gepard_ir::{Block, Context, Function, Op, Value};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::canonicalize::{prepare, settle};
use crate::metadata::set_loop_metadata;
use crate::region::{close_loops, copyable_size, loop_insts};
use crate::{Scratch, prefers_small_code};

/// The most that the copies may come to.
const MAX_SIZE: u64 = 160;
/// The same in a function that is to be small.
const MAX_SMALL_SIZE: u64 = 8;
/// The same when the user asks for unrolling.
const MAX_FORCED_SIZE: u64 = 4096;
/// How many levels of a nest are unrolled.
const MAX_ROUNDS: usize = 3;

struct Unrolling {
    id: Loop,
    preheader: Block,
    latch: Block,
    /// The last iteration that can begin, counting from 0.
    last: u64,
    /// The exiting blocks with a constant count.
    exits: SmallVec<[(Block, u64); 2]>,
}

/// Unrolls innermost loops, and then those that this has made innermost.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    scratch: &mut Scratch,
    eagerness: Eagerness,
) -> Changed {
    let mut changed = Changed::NO;
    for _ in 0..MAX_ROUNDS {
        prepare(func, cx, analyses);
        let flow = analyses.loops(func);
        scratch.scev.clear();
        let mut scev = scratch.scev.on(func, cx, flow);
        let innermost = flow.loops.iter().filter(|&id| flow.loops.is_innermost(id));
        let plans: Vec<_> =
            innermost.filter_map(|id| plan(func, cx, flow, &mut scev, id, eagerness)).collect();
        if plans.is_empty() {
            break;
        }
        let mut parents = plans.iter().filter_map(|plan| flow.loops.parent(plan.id));
        let may_go_on =
            parents.any(|parent| scev.count(parent).max.is_some_and(|max| max < MAX_FORCED_SIZE));
        close_loops(func, flow, plans.iter().map(|plan| plan.id));
        plans.iter().for_each(|plan| unroll(func, cx, flow.loops.blocks(plan.id), plan));
        changed += settle(analyses, Changed(plans.len() as u32));
        remove_unreachable_blocks(func, analyses.cfg(func));
        analyses.invalidate();
        if !may_go_on {
            break;
        }
    }
    changed
}

fn plan(
    func: &Function,
    cx: &Context,
    flow: Flow<'_>,
    scev: &mut Evolution<'_>,
    id: Loop,
    eagerness: Eagerness,
) -> Option<Unrolling> {
    let (preheader, latch) = (flow.loops.preheader(flow.cfg, id)?, flow.loops.latch(flow.cfg, id)?);
    (func.op(func.terminator(preheader)) == Op::Jump).then_some(())?;
    let last = scev.count(id).max.filter(|&max| max < MAX_FORCED_SIZE)?;
    let all: SmallVec<[Exit; 4]> = SmallVec::from_slice(scev.exits(id));
    let is_branch = |exit: &&Exit| func.op(func.terminator(exit.block)) == Op::Branch;
    let constant = |exit: &Exit| Some((exit.block, scev.as_unsigned(exit.count.exact?)?));
    let exits: SmallVec<_> = all.iter().filter(is_branch).filter_map(constant).collect();
    let hints = LoopHints::of(func, cx, flow, id);
    let limit = match () {
        () if last == 0 => MAX_FORCED_SIZE,
        () if hints.contains(LoopHints::NO_UNROLL) => return None,
        () if eagerness == Eagerness::Force || hints.contains(LoopHints::UNROLL) => MAX_FORCED_SIZE,
        // With only a maximum, every copy keeps its test.
        () if exits.is_empty() => return None,
        () if prefers_small_code(func, cx) => MAX_SMALL_SIZE,
        () => MAX_SIZE,
    };
    copyable_size(func, cx, flow.loops.blocks(id), 4 * limit as u32)?;
    let size = size_of_copy(func, flow, scev, id).max(1);
    (size * (last + 1) <= limit).then_some(Unrolling { id, preheader, latch, last, exits })
}

/// The size of one iteration once its counters are constants.
fn size_of_copy(func: &Function, flow: Flow<'_>, scev: &mut Evolution<'_>, id: Loop) -> u64 {
    let (mut constants, mut size) = (FxHashSet::default(), 0);
    for inst in loop_insts(func, flow, id) {
        let is_known = |value: Value| func.is_constant(value) || constants.contains(&value);
        let vanishes = match func.op(inst) {
            Op::Phi => scev
                .affine(inst, id)
                .is_some_and(|at| scev.as_signed(at.start).and(scev.as_signed(at.step)).is_some()),
            Op::Gep(_)
                if !is_known(func.operand(inst, 0))
                    && func.operands(inst).skip(1).all(is_known) =>
            {
                continue;
            }
            op => (op.is_computation() || op == Op::Branch) && func.operands(inst).all(is_known),
        };
        if vanishes {
            constants.insert(inst);
        } else {
            size += u64::from(inst_size(func, inst));
        }
    }
    size
}

/// Chains the copies between the preheader and the exits, which leaves the original unreachable.
fn unroll(func: &mut Function, cx: &Context, blocks: &[Block], plan: &Unrolling) {
    let (header, mut map) = (blocks[0], CloneMap::default());
    let phis: SmallVec<[Value; 8]> = func.phis(header).collect();
    let (mut source, mut edge) = (plan.preheader, (plan.preheader, header));
    for iteration in 0..=plan.last {
        let carried = |&phi: &Value| {
            map.value(func.incoming_from(phi, source).expect("a phi has an operand for each edge"))
        };
        let values: SmallVec<[Value; 8]> = phis.iter().map(carried).collect();
        let after =
            map.block(if iteration == 0 { plan.preheader } else { blocks[blocks.len() - 1] });
        map.clear();
        phis.iter().zip(values).for_each(|(&phi, value)| map.set_value(phi, value));
        clone_blocks(func, cx, blocks, after, &mut map);
        add_exit_edges(func, blocks, &map);
        redirect(func, edge, map.block(header));
        set_loop_metadata(func, cx, func.terminator(map.block(plan.latch)), None);
        for &(block, count) in &plan.exits {
            let stays = usize::from(!blocks.contains(&func.successors(block)[0]));
            let target = func.successors(map.block(block))
                [if iteration < count { stays } else { 1 - stays }];
            fold_to_jump(func, map.block(block), target);
        }
        (source, edge) = (plan.latch, (map.block(plan.latch), map.block(header)));
    }
    if func.successors(edge.0).contains(&edge.1) {
        let never = func.add_block_after(edge.0);
        func.set_terminator(never, Op::Unreachable, &[], &[]);
        redirect(func, edge, never);
    }
}

fn redirect(func: &mut Function, (from, to): (Block, Block), target: Block) {
    func.successors_mut(from)
        .iter_mut()
        .filter(|successor| **successor == to)
        .for_each(|successor| *successor = target);
}
