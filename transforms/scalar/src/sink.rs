//! Sinking: an instruction that only one side of a branch needs moves to that side.
//!
//! Blocks are visited in postorder and each from its end, so users have moved before their operands
//! are looked at. An instruction only ever moves into a successor that has no other predecessor, so
//! never into a loop.
//!
//! Needs: dominators. Keeps every edge. Cost: linear, with a cap on the distance.
//! Gives up on: loads that a write follows in their block, and functions whose pointers a collector
//! may move.

use cranelift_entity::packed_option::PackedOption;
use gepard_analysis::{Analyses, Cfg, DomTree};
use gepard_edit::Changed;
use gepard_ir::{Block, Context, EntityRef, Function, Op, Value, refill};

/// The most branches that a computation moves past.
const MAX_BRANCHES: usize = 8;

/// The memory that [`run`] reuses.
#[derive(Default)]
pub(crate) struct Scratch {
    /// For each value, the first and last block that uses it, in the dominator tree's preorder.
    users: Vec<(PackedOption<Block>, PackedOption<Block>)>,
}

/// Moves computations and loads down to where they are needed.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    scratch: &mut crate::Scratch,
) -> Changed {
    if func.next_block(func.entry()).is_none() || cx.function(func.symbol()).gc.is_some() {
        return Changed::NO;
    }
    let (cfg, dom) = analyses.dominators(func);
    let users = refill(&mut scratch.sink.users, func.value_bound(), Default::default());
    let note =
        |users: &mut [(PackedOption<Block>, PackedOption<Block>)], value: Value, block: Block| {
            let (first, last) = &mut users[value.index()];
            *first = first
                .expand()
                .filter(|&b| dom.preorder_index(b) < dom.preorder_index(block))
                .unwrap_or(block)
                .into();
            *last = last
                .expand()
                .filter(|&b| dom.preorder_index(b) > dom.preorder_index(block))
                .unwrap_or(block)
                .into();
        };
    for phi in cfg.rpo().iter().flat_map(|&block| func.phis(block)) {
        func.incoming(phi).for_each(|(value, source)| note(users, value, source));
    }
    let mut changed = Changed::NO;
    for &block in cfg.rpo().iter().rev() {
        let (mut next, mut is_memory_final) = (func.last_inst(block), true);
        while let Some(inst) = next.filter(|&inst| func.op(inst) != Op::Phi) {
            next = func.prev_inst(inst);
            let branches = match func.op(inst) {
                Op::Load(access) if access.is_plain() => usize::from(is_memory_final),
                op if op.is_computation() => MAX_BRANCHES,
                _ => {
                    is_memory_final = is_memory_final && !func.may_write(cx, inst);
                    0
                }
            };
            let (first, last) = users[inst.index()];
            let ends = first.expand().zip(last.expand()).filter(|&(first, _)| first != block);
            let target = ends.and_then(|ends| deepest(cfg, dom, block, ends, branches));
            if let Some(start) = target.and_then(|target| func.insertion_point(target)) {
                func.move_before(start, inst);
                changed.bump();
            }
            let home = func.block_of(inst).unwrap_or(block);
            func.operands(inst)
                .filter(|&operand| !func.is_constant(operand))
                .for_each(|x| note(users, x, home));
        }
    }
    changed
}

/// The last of a chain of private successors from `block` on that dominates both `ends`.
fn deepest(
    cfg: &Cfg,
    dom: &DomTree,
    block: Block,
    (first, last): (Block, Block),
    branches: usize,
) -> Option<Block> {
    let step = |&from: &Block| {
        let covers = |&to: &Block| {
            cfg.predecessors(to).len() == 1 && dom.dominates(to, first) && dom.dominates(to, last)
        };
        cfg.successors(from).iter().copied().take(MAX_BRANCHES).find(covers)
    };
    std::iter::successors(Some(block), step).skip(1).take(branches).last()
}
