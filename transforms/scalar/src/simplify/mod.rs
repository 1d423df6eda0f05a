//! The simplifier: one walk of the dominator tree that does all the cheap things at once. It stands
//! in for LLVM's `instcombine`, `early-cse` and parts of `correlated-propagation`.
//!
//! - Each instruction is constant-folded, rewritten by the peephole rules and value-numbered.
//! - Comparisons are decided from the conditions of dominating branches.
//! - Loads take the value last loaded or stored at their address (`memory.rs`).
//! - Branches on known conditions fold at once (`terminators.rs`), so the walk skips dead blocks
//!   and sees simpler phis (`phis.rs`).
//!
//! Dead code elimination and `simplify_cfg` then clean up.
//!
//! Needs: dominators. Changes edges. Cost: linear; each search through memory or conditions has a
//! cap. Gives up on: whatever is only known around a loop's back edge, and loads whose value
//! differs by predecessor, which are left to `gvn`.

mod calls;
mod memory;
mod phis;
mod terminators;

use gepard_analysis::conditions::Conditions;
use gepard_analysis::{Analyses, Cfg, DomTree};
use gepard_edit::{Changed, Numbering, Rewriter, cfg};
use gepard_ir::{Block, Context, EntityRef, Function, Intrinsic, Op, Value, refill};

use self::memory::AvailableValues;
use crate::{dce, simplify_cfg};

/// Whether later passes may still learn more about the function's arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The function may yet be inlined, so `llvm.is.constant` and `llvm.objectsize` wait unless
    /// their answer is sure.
    Early,
    /// They get their final answer.
    Final,
}

/// The memory that [`run`] reuses.
#[derive(Default)]
pub(crate) struct Scratch {
    numbering: Numbering,
    blocks: Vec<Reachability>,
    memory: AvailableValues,
}

/// What the walk has found out about reaching a block.
#[derive(Clone, Copy, Default)]
struct Reachability {
    /// Whether the walk has entered it, which it does unless the block is sure to be dead.
    is_live: bool,
    /// How many edges lead to it from the live blocks so far.
    live_edges: u32,
    /// The latest of them.
    last_edge: Option<OutEdge>,
}

/// An edge, as its source and its position among that block's successors.
#[derive(Clone, Copy)]
struct OutEdge {
    source: Block,
    index: u32,
}

/// Simplifies instructions and control flow, and removes dead code.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    stage: Stage,
    scratch: &mut crate::Scratch,
) -> Changed {
    let (cfg, dom) = analyses.dominators(func);
    let crate::Scratch { simplify: Scratch { numbering, blocks, memory }, conditions, .. } =
        scratch;
    numbering.reset(func);
    conditions.clear();
    memory.reset(func);
    let blocks = refill(blocks, func.block_bound(), Reachability::default());
    let rw = Rewriter::new(func, cx).with_numbering(numbering, dom);
    let mut simplifier = Simplifier { rw, cfg, dom, stage, blocks, conditions, memory };
    for &block in dom.preorder() {
        simplifier.visit_block(block);
    }

    let mut changed = simplifier.rw.changed;
    changed += cfg::retain_blocks(func, |block| blocks[block.index()].is_live);
    changed += dce::run(func, cx, scratch);
    changed + simplify_cfg::run(func, cx, analyses, scratch)
}

struct Simplifier<'a> {
    rw: Rewriter<'a>,
    /// The CFG and dominators from before the walk. Edges only disappear, so what dominates a block
    /// goes on dominating it.
    cfg: &'a Cfg,
    dom: &'a DomTree,
    stage: Stage,
    blocks: &'a mut [Reachability],
    conditions: &'a mut Conditions,
    memory: &'a mut AvailableValues,
}

/// The kinds of predecessor that a block has, other than live ones that the walk has left.
#[derive(Clone, Copy, Default)]
struct Predecessors {
    /// One that the block dominates.
    has_back_edge: bool,
    /// One that the block does not dominate and that comes later in the walk, as in an irreducible
    /// loop.
    has_unvisited: bool,
    has_dead: bool,
}

impl Simplifier<'_> {
    fn visit_block(&mut self, block: Block) {
        let predecessors = self.classify_predecessors(block);
        if let Some(idom) = self.dom.idom(block) {
            let has_no_way_in =
                self.blocks[block.index()].live_edges == 0 && !predecessors.has_unvisited;
            if has_no_way_in || !self.blocks[idom.index()].is_live {
                return;
            }
        }
        self.enter(block, predecessors);
        let mut walk = self.rw.func.walk(block);
        while let Some(inst) = walk.next(self.rw.func) {
            self.visit(block, inst);
        }
        self.memory.ssa.leave_block(block);
        // The terminator has been simplified, so only the edges that remain count.
        for (index, successor) in self.rw.func.successors(block).iter().enumerate() {
            let successor = &mut self.blocks[successor.index()];
            successor.live_edges += 1;
            successor.last_edge = Some(OutEdge { source: block, index: index as u32 });
        }
    }

    fn classify_predecessors(&self, block: Block) -> Predecessors {
        let mut kinds = Predecessors::default();
        for &predecessor in self.cfg.predecessors(block) {
            if self.dom.dominates(block, predecessor) {
                kinds.has_back_edge = true;
            } else if !self.blocks[predecessor.index()].is_live {
                let was_skipped =
                    self.dom.preorder_index(predecessor) < self.dom.preorder_index(block);
                if was_skipped || !self.cfg.is_reachable(predecessor) {
                    kinds.has_dead = true;
                } else {
                    kinds.has_unvisited = true;
                }
            }
        }
        kinds
    }

    /// Marks a block live, and sets up what is known at its start.
    fn enter(&mut self, block: Block, predecessors: Predecessors) {
        self.blocks[block.index()].is_live = true;
        if predecessors.has_dead {
            self.drop_dead_incoming(block);
        }

        // If control can only arrive along one edge, its condition holds here.
        let depth = self.dom.depth(block);
        self.conditions.enter(depth);
        if let Reachability { live_edges: 1, last_edge: Some(edge), .. } =
            self.blocks[block.index()]
            && !predecessors.has_unvisited
        {
            self.conditions.learn_edge(self.rw.func, edge.source, edge.index as usize);
        }

        self.memory.enter_scope(depth);
        if predecessors.has_back_edge || predecessors.has_unvisited {
            self.memory.ssa.enter_loop_header(block);
        } else {
            let all = self.cfg.predecessors(block).iter().copied();
            let live = all.filter(|predecessor| self.blocks[predecessor.index()].is_live);
            self.memory.ssa.enter_block(block, live);
        }
    }

    #[inline]
    fn visit(&mut self, block: Block, inst: Value) {
        match self.rw.func.op(inst) {
            Op::Load(access) if access.is_plain() => self.visit_load(inst),
            Op::Store(access) if access.is_plain() => self.memory.visit_store(&mut self.rw, inst),
            Op::ICmp(_) | Op::FCmp(_) | Op::Intrinsic(Intrinsic::IsFpClass, ..) => {
                match self.conditions.decide_comparison(self.rw.func, self.rw.cx, inst) {
                    Some(truth) => self.replace_by_int(inst, truth.into()),
                    None => _ = self.rw.simplify(inst),
                }
            }
            Op::Select => {
                let [condition, if_true, if_false] = self.rw.func.unpack(inst);
                match self.conditions.decide(self.rw.func, self.rw.cx, condition) {
                    Some(true) => self.rw.replace(inst, if_true),
                    Some(false) => self.rw.replace(inst, if_false),
                    None => _ = self.rw.simplify(inst),
                }
            }
            Op::Phi => self.visit_phi(block, inst),
            Op::ExtractValue => self.visit_extract_value(inst),
            Op::Jump | Op::Ret | Op::Alloca { .. } => {}
            Op::Branch => self.visit_branch(block, inst),
            Op::Switch => self.visit_switch(block, inst),
            Op::Invoke(_) => self.visit_invoke(block, inst),
            Op::Call(..) => self.visit_call(inst),
            Op::Intrinsic(intrinsic, ..) => self.visit_intrinsic(block, inst, intrinsic),
            op if op.is_computation() => _ = self.rw.simplify(inst),
            _ => self.memory.visit_other(&self.rw, inst),
        }
    }

    #[inline]
    fn visit_load(&mut self, load: Value) {
        let folded = self.rw.simplify(load);
        if folded.is_none() {
            self.memory.visit_load(&mut self.rw, self.dom, load);
        }
    }

    fn replace_by_int(&mut self, inst: Value, number: u64) {
        let constant = self.rw.int(self.rw.func.ty(inst), number);
        self.rw.replace(inst, constant);
    }
}
