//! Finds the edges to thread, and their paths.

use gepard_analysis::conditions::Conditions;
use gepard_analysis::{Cfg, DomTree};
use gepard_edit::clone::can_clone;
use gepard_edit::size::inst_size;
use gepard_ir::{Block, Context, EntityRef, Function, Op, Value, refill};
use smallvec::{SmallVec, smallvec};

use super::MAX_PATH_SIZE_IF_FORCED;
use super::evaluate::PathEvaluator;

/// The most blocks on a path. Empty blocks cost nothing to copy, so the size alone is no bound.
const MAX_PATH_BLOCKS: usize = 6;
/// The most predecessors or successors of a block on a path. Each threaded edge scans them, so this
/// keeps the pass linear.
const MAX_EDGES: usize = 96;
/// The most instructions in such a block, for the same reason. Phis count here but have no size.
const MAX_BLOCK_LENGTH: usize = 96;
/// How many phis of a join are searched for the result of a minimum or maximum.
const MAX_MIN_MAX_PHIS: usize = 2;

/// An edge and the way that control is sure to go after it.
pub struct ThreadedEdge {
    pub source: Block,
    /// Its position among the source's successors.
    pub index: usize,
    /// The blocks to copy, starting with the edge's destination.
    pub path: SmallVec<[Block; 4]>,
    /// Where the copy jumps to. `None` if it keeps the path's last branch.
    pub target: Option<Block>,
}

#[derive(Clone, Copy)]
enum CopyCost {
    NotComputed,
    Size(u32),
    Forbidden,
}

#[derive(Default)]
pub struct PathFinder {
    edges: Vec<ThreadedEdge>,
    /// For each block.
    costs: Vec<CopyCost>,
}

impl PathFinder {
    /// Finds the edges whose paths have a size of at most `budget`.
    pub fn find(
        &mut self,
        func: &Function,
        cx: &Context,
        cfg: &Cfg,
        dom: &DomTree,
        conditions: &mut Conditions,
        budget: u32,
    ) -> &mut [ThreadedEdge] {
        self.edges.clear();
        refill(&mut self.costs, func.block_bound(), CopyCost::NotComputed);
        conditions.clear();
        for &source in dom.preorder() {
            conditions.enter(dom.depth(source));
            if let [predecessor] = *cfg.predecessors(source) {
                let mut successors = cfg.successors(predecessor).iter().take(MAX_EDGES);
                if let Some(index) = successors.position(|&successor| successor == source) {
                    conditions.learn_edge(func, predecessor, index);
                }
            }
            let terminator_op = func.op(func.terminator(source));
            if !matches!(terminator_op, Op::Jump | Op::Branch | Op::Switch | Op::Invoke(_)) {
                continue;
            }
            for (index, &join) in cfg.successors(source).iter().enumerate() {
                if cfg.predecessors(join).len() < 2
                    || self.copy_size(func, cx, cfg, join).is_none_or(|size| size > budget)
                {
                    continue;
                }
                // The edge's own condition goes in a scope that the next `enter` closes.
                conditions.enter(dom.depth(source) + 1);
                conditions.learn_edge(func, source, index);
                let evaluator = PathEvaluator { func, cx, conditions };
                if let Some(mut path) = self.follow(&evaluator, cfg, source, join, budget) {
                    let target = path.pop();
                    self.edges.push(ThreadedEdge { source, index, path, target });
                } else if brings_comparison(func, source, join) {
                    let path = smallvec![join];
                    self.edges.push(ThreadedEdge { source, index, path, target: None });
                }
            }
        }
        &mut self.edges
    }

    /// The longest affordable path from an edge that ends with a decided branch, followed by the
    /// block that this branch goes to.
    fn follow(
        &mut self,
        evaluator: &PathEvaluator<'_>,
        cfg: &Cfg,
        source: Block,
        join: Block,
        mut budget: u32,
    ) -> Option<SmallVec<[Block; 4]>> {
        let func = evaluator.func;
        let mut blocks: SmallVec<[Block; 8]> = smallvec![source, join];
        // The length of `blocks` after the last decided branch. Jumps beyond it gain nothing.
        let mut useful_length = None;
        for _ in 0..MAX_PATH_BLOCKS {
            let block = blocks[blocks.len() - 1];
            match self.copy_size(func, evaluator.cx, cfg, block) {
                Some(size) if size <= budget => budget -= size,
                _ => break,
            }
            let terminator = func.terminator(block);
            if func.op(terminator) == Op::Jump {
                blocks.push(cfg.successors(block)[0]);
            } else if let Some(taken) = evaluator.edge_taken(&blocks, terminator) {
                blocks.push(cfg.successors(block)[taken]);
                useful_length = Some(blocks.len());
            } else {
                break;
            }
        }
        Some(blocks[1..useful_length?].into())
    }

    /// The size of a copy of `block`, if a path may go through it. The result is cached.
    fn copy_size(&mut self, func: &Function, cx: &Context, cfg: &Cfg, block: Block) -> Option<u32> {
        let cost = &mut self.costs[block.index()];
        if let CopyCost::NotComputed = cost {
            *cost = copy_cost(func, cx, cfg, block);
        }
        if let CopyCost::Size(size) = *cost { Some(size) } else { None }
    }
}

fn copy_cost(func: &Function, cx: &Context, cfg: &Cfg, block: Block) -> CopyCost {
    let predecessors = cfg.predecessors(block);
    let successors = cfg.successors(block);
    let terminator = func.terminator(block);
    if !matches!(func.op(terminator), Op::Jump | Op::Branch | Op::Switch)
        || predecessors.len().max(successors.len()) > MAX_EDGES
        || predecessors.iter().any(|&predecessor| cfg.is_retreating(predecessor, block))
        || is_min_or_max(func, terminator, successors)
    {
        return CopyCost::Forbidden;
    }
    let condition = func.operands(terminator).next();
    let mut size = 0;
    for (position, inst) in func.insts(block).take_while(|&inst| inst != terminator).enumerate() {
        let op = func.op(inst);
        let folds_in_copy = Some(inst) == condition && op.is_computation();
        if !folds_in_copy {
            size += inst_size(func, inst);
        }
        let can_copy =
            !op.is_pad() && !matches!(op, Op::Alloca { .. }) && can_clone(func, cx, inst);
        if !can_copy || position > MAX_BLOCK_LENGTH || size > MAX_PATH_SIZE_IF_FORCED {
            return CopyCost::Forbidden;
        }
    }
    CopyCost::Size(size)
}

/// Whether `source` jumps to a block that only branches, on a comparison that `source` has made.
fn brings_comparison(func: &Function, source: Block, join: Block) -> bool {
    let branch = func.first_non_phi(join);
    if func.op(branch) != Op::Branch || func.op(func.terminator(source)) != Op::Jump {
        return false;
    }
    let phi = func.operand(branch, 0);
    if func.block_of(phi) != Some(join) {
        return false;
    }
    func.incoming_from(phi, source).is_some_and(|condition| {
        matches!(func.op(condition), Op::ICmp(_) | Op::FCmp(_))
            && func.block_of(condition) == Some(source)
    })
}

/// Whether a branch only picks the lesser or greater of two values. If-conversion removes such a
/// branch, but no longer can once it is threaded.
fn is_min_or_max(func: &Function, terminator: Value, successors: &[Block]) -> bool {
    let (Op::Branch, &[if_true, if_false]) = (func.op(terminator), successors) else {
        return false;
    };
    let condition = func.operand(terminator, 0);
    if !matches!(func.op(condition), Op::ICmp(predicate) if !predicate.is_equality()) {
        return false;
    }
    let skip_empty = |block| match func.first_inst(block).map(|first| func.op(first)) {
        Some(Op::Jump) => func.successors(block)[0],
        _ => block,
    };
    let join = skip_empty(if_true);
    let compared = func.operand(condition, 0);
    let merges_compared = |phi| func.operands(phi).take(MAX_EDGES).any(|value| value == compared);
    join == skip_empty(if_false) && func.phis(join).take(MAX_MIN_MAX_PHIS).any(merges_compared)
}
