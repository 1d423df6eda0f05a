//! The simplifier: one walk of the dominator tree that does all the cheap things at once.
//!
//! Each instruction is folded, rewritten by the peephole rules and numbered. Comparisons are
//! decided from the branches above them, loads take the value last loaded or stored at their
//! address, and branches on known conditions fold at once, so that the walk skips dead blocks and
//! sees simpler phis. Dead code and the graph are cleaned up afterwards.
//!
//! Needs: dominators. Changes edges. Cost: linear; each search through memory or facts has a cap.
//! Gives up on: whatever is only known around a loop's back edge, and loads whose value differs by
//! predecessor.

mod calls;
mod memory;
mod phis;
mod terminators;

use gepard_analysis::conditions::Conditions;
use gepard_analysis::{Analyses, Cfg, DomTree};
use gepard_edit::{Changed, Numbering, Rewriter, cfg};
use gepard_ir::{Block, Context, EntityRef, Function, Op, Value, refill};

use self::memory::Memory;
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
    blocks: Vec<BlockState>,

    memory: Memory,
}

#[derive(Clone, Copy, Default)]
struct BlockState {
    /// Whether the walk has entered it, which it does unless it is sure to be dead.
    is_live: bool,
    /// How many edges lead to it from the live blocks so far.
    entries: u32,
    /// The latest of them: its source and its index there.
    last_entry: Option<(Block, u32)>,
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
    let crate::Scratch { simplify: Scratch { numbering, blocks, memory }, facts, .. } = scratch;
    numbering.reset(func);
    facts.clear();
    memory.reset(func);
    let blocks = refill(blocks, func.block_bound(), BlockState::default());
    let rw = Rewriter::new(func, cx).with_numbering(numbering, dom);
    let mut walk =
        Simplifier { rw, cfg, dom, stage, blocks, facts, memory, has_changed_edges: false };
    dom.preorder().iter().for_each(|&block| walk.visit_block(block));

    let (mut changed, has_changed_edges) = (walk.rw.changed, walk.has_changed_edges);
    let pruned = cfg::retain_blocks(func, |block| blocks[block.index()].is_live);
    if has_changed_edges || pruned.any() {
        analyses.invalidate();
    }
    changed += pruned + dce::run(func, cx, scratch);
    changed + simplify_cfg::run(func, cx, analyses, scratch)
}

struct Simplifier<'a> {
    rw: Rewriter<'a>,
    /// The graph and tree from before the walk. Edges only disappear, so what the tree says stays
    /// true.
    cfg: &'a Cfg,
    dom: &'a DomTree,
    stage: Stage,
    blocks: &'a mut [BlockState],
    facts: &'a mut Conditions,
    memory: &'a mut Memory,
    has_changed_edges: bool,
}

impl Simplifier<'_> {
    fn visit_block(&mut self, block: Block) {
        if !self.enter(block) {
            return;
        }
        let mut walk = self.rw.func.walk(block);
        while let Some(inst) = walk.next(self.rw.func) {
            self.visit(block, inst);
        }
        self.memory.leave(block);
        for (index, successor) in self.rw.func.successors(block).iter().enumerate() {
            let state = &mut self.blocks[successor.index()];
            (state.entries, state.last_entry) = (state.entries + 1, Some((block, index as u32)));
        }
    }

    /// Sets up what is known at the start of a block. Returns whether it can run.
    fn enter(&mut self, block: Block) -> bool {
        let (dom, BlockState { entries, last_entry, .. }) = (self.dom, self.blocks[block.index()]);
        let (mut has_back_edge, mut has_side_entry, mut has_dead_source) = (false, false, false);
        for &source in self.cfg.predecessors(block) {
            if dom.dominates(block, source) {
                has_back_edge = true;
            } else if self.is_dead(source, block) {
                has_dead_source = true;
            } else {
                has_side_entry |= !self.blocks[source.index()].is_live;
            }
        }
        if dom.idom(block).is_some_and(|idom| {
            !self.blocks[idom.index()].is_live || entries == 0 && !has_side_entry
        }) {
            return false;
        }
        self.blocks[block.index()].is_live = true;
        if has_dead_source {
            self.drop_dead_incoming(block);
        }
        self.facts.enter(dom.depth(block));
        if let Some((source, index)) = last_entry.filter(|_| entries == 1 && !has_side_entry) {
            self.facts.learn_edge(self.rw.func, source, index as usize);
        }
        let sources = self
            .cfg
            .predecessors(block)
            .iter()
            .copied()
            .filter(|source| self.blocks[source.index()].is_live);
        self.memory.enter(dom.depth(block), (!has_back_edge && !has_side_entry).then_some(sources));
        true
    }

    /// Whether `source` is known not to run, now that the walk has reached `current`.
    fn is_dead(&self, source: Block, current: Block) -> bool {
        let is_passed = self.dom.preorder_index(source) < self.dom.preorder_index(current);
        !self.blocks[source.index()].is_live && (is_passed || !self.cfg.is_reachable(source))
    }

    #[inline]
    fn visit(&mut self, block: Block, inst: Value) {
        match self.rw.func.op(inst) {
            Op::Load(access) if access.is_plain() => {
                if self.rw.simplify(inst).is_none() {
                    self.memory.load(&mut self.rw, self.dom, inst);
                }
            }
            Op::Store(access) if access.is_plain() => self.memory.store(&mut self.rw, inst),
            Op::ICmp(_) | Op::FCmp(_) => {
                match self.facts.decide_comparison(self.rw.func, self.rw.cx, inst) {
                    Some(truth) => self.replace_by_truth(inst, truth),
                    None => _ = self.rw.simplify(inst),
                }
            }
            Op::Select => {
                if let Some(truth) =
                    self.facts.decide(self.rw.func, self.rw.cx, self.rw.func.operand(inst, 0))
                {
                    return self
                        .rw
                        .replace(inst, self.rw.func.operand(inst, if truth { 1 } else { 2 }));
                }
                self.rw.simplify(inst);
            }
            Op::Phi => self.visit_phi(block, inst),
            Op::Jump | Op::Ret | Op::Alloca { .. } => {}
            Op::Branch => self.visit_branch(block, inst),
            Op::Switch => self.visit_switch(block, inst),
            Op::Invoke(_) => self.visit_invoke(block, inst),
            Op::Call(..) => self.visit_call(inst),
            Op::Intrinsic(intrinsic, ..) => self.visit_intrinsic(block, inst, intrinsic),
            op if op.is_computation() => _ = self.rw.simplify(inst),
            _ => self.memory.note_effects(&self.rw, inst),
        }
    }

    fn replace_by_truth(&mut self, inst: Value, truth: bool) {
        let constant = self.rw.int(self.rw.func.ty(inst), truth.into());
        self.rw.replace(inst, constant);
    }

    fn note_changed_edges(&mut self) {
        self.has_changed_edges = true;
        self.rw.changed.bump();
    }
}
