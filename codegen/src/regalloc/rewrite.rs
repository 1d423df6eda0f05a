//! The last step: decides where each spilled value is stored, and copies the [`Output`] back into
//! the function, with the code of the edges in its place.
//!
//! An SSA value never changes, and its definition dominates all its evictions. So one store right
//! after the definition can replace the stores at all of them. For each value, whichever of the two
//! runs less often is kept:
//!
//! ```text
//! defined outside a loop, evicted in it        defined in a loop, evicted on a cold path
//!
//!       r = ...                                loop: r = r + 1
//!       [slot] = r         <- added                  if rare:
//! loop: ...                                              [slot] = r      <- kept
//!       [slot] = r         <- dropped                    call f
//!       call f                                           r = [slot]
//!       r = [slot]
//! ```

use super::checker::Checker;
use super::intervals::LiveIntervals;
use super::output::{InstOrigin, Output};
use crate::flow::{CfgBlock, MachineCfg, Redirects};
use crate::mir::{Edge, Label, MachineBlock, MachineFunction, Reg, Span, Weight};
use crate::x86::target::{self, Inst};

/// A store that goes right after the definition of its value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct EarlyStore {
    /// The position in the output before which it goes.
    position: u32,
    value: Reg,
}

#[derive(Default)]
pub(super) struct Scratch {
    early_stores: Vec<EarlyStore>,
}

/// Replaces the function's instructions and edges by the allocated ones. The weight of each edge
/// becomes its frequency, and unreachable blocks become empty.
pub(super) fn run(
    func: &mut MachineFunction,
    cfg: &MachineCfg,
    live: &mut LiveIntervals,
    output: &mut Output,
    scratch: &mut Scratch,
    checker: Option<&mut Checker>,
) {
    let early_stores = &mut scratch.early_stores;
    early_stores.clear();
    for &value in &output.evicted_values {
        let info = &live.values[value];
        if info.is_stored_at_definition() {
            early_stores.push(EarlyStore { position: info.defined_at, value });
        }
    }
    early_stores.sort_unstable();
    early_stores.dedup();

    func.insts.clear();
    func.edges.clear();
    func.edges.extend(cfg.edges.iter().map(|edge| Edge {
        to: cfg.blocks[edge.to].label,
        weight: Weight::Known(edge.frequency),
        args: Span::default(),
    }));
    for block in func.blocks.values_mut() {
        block.insts = Span::default();
        block.edges = Span::default();
        block.params = Span::default();
    }

    let mut rewriter = Rewriter { func, live, output, early_stores, checker };
    for block in cfg.blocks.keys() {
        rewriter.write_block(cfg, block);
    }
    rewriter.split_edges(cfg);
}

struct Rewriter<'a> {
    func: &'a mut MachineFunction,
    live: &'a mut LiveIntervals,
    output: &'a mut Output,
    /// Those that have yet to be written, in order.
    early_stores: &'a [EarlyStore],
    checker: Option<&'a mut Checker>,
}

impl Rewriter<'_> {
    #[inline]
    fn write_block(&mut self, cfg: &MachineCfg, block: CfgBlock) {
        let start = self.func.insts.len();
        let body = self.output.blocks[block].body;
        let edge_code = self.output.blocks[block].edge_code;

        // The code of an edge goes before the final jump and any conditional branches.
        let mut branches = body.end - 1;
        while !edge_code.is_empty() && branches > body.start {
            let previous = &self.output.insts[branches as usize - 1];
            if !target::is_conditional_branch(previous) && !target::is_source_location(previous) {
                break;
            }
            branches -= 1;
        }
        self.write_span_with_early_stores(Span { start: body.start, end: branches });
        self.write_span(edge_code);
        self.write_span(Span { start: branches, end: body.end });

        let data = &cfg.blocks[block];
        let written = &mut self.func.blocks[data.label];
        written.insts = Span::new(start, self.func.insts.len());
        written.edges = data.successors;
        written.frequency = data.frequency;
    }

    #[inline]
    fn push(&mut self, inst: Inst, origin: InstOrigin) {
        self.func.insts.push(inst);
        if let Some(checker) = &mut self.checker {
            checker.is_inserted.push(origin != InstOrigin::Selected);
        }
    }

    /// Copies a part of the output, without the stores that an early store replaces.
    #[inline]
    fn write_span(&mut self, span: Span) {
        for index in span.range() {
            match self.output.origins[index] {
                InstOrigin::Eviction(value)
                    if self.live.values[value].is_stored_at_definition() => {}
                origin => self.push(self.output.insts[index], origin),
            }
        }
    }

    /// Like [`Self::write_span`], and adds the early stores that belong in that part.
    #[inline]
    fn write_span_with_early_stores(&mut self, mut span: Span) {
        while let [EarlyStore { position, value }, ref rest @ ..] = *self.early_stores
            && position <= span.end
        {
            self.write_span(Span { start: span.start, end: position });
            let slot = self.output.spill_slot(&mut self.func.frame, self.live, value);
            self.push(slot.store(self.live.values[value].defined_in), InstOrigin::Inserted);
            span.start = position;
            self.early_stores = rest;
        }
        self.write_span(span);
    }

    /// Gives each edge that needs one a block, and redirects its predecessor there.
    fn split_edges(&mut self, cfg: &MachineCfg) {
        let mut splits = std::mem::take(&mut self.output.split_edges);
        splits.sort_unstable_by_key(|split| split.index);
        let mut redirects = Redirects::default();
        // One predecessor at a time, so that a large jump table is rewritten only once.
        for group in splits.chunk_by(|a, b| cfg.edges[a.index].from == cfg.edges[b.index].from) {
            for split in group {
                let start = self.func.insts.len();
                self.write_span(split.code);
                // The code may have been nothing but stores that were dropped.
                if self.func.insts.len() > start {
                    let old = self.func.edges[split.index].to;
                    let new = self.finish_edge_block(start, split.index);
                    redirects.add(old, new);
                }
            }
            let predecessor = cfg.edges[group[0].index].from;
            redirects.apply(self.func, cfg.blocks[predecessor].label);
        }
        redirects.finish(self.func);
        self.output.split_edges = splits;
    }

    /// Makes the instructions from `start` on a new block on the edge with this index.
    fn finish_edge_block(&mut self, start: usize, edge_index: usize) -> Label {
        let edge = self.func.edges[edge_index];
        self.push(target::jump(edge.to), InstOrigin::Inserted);
        let block = self.func.blocks.push(MachineBlock {
            insts: Span::new(start, self.func.insts.len()),
            edges: Span::append(&mut self.func.edges, [edge]),
            frequency: edge.weight.value(),
            frameless: self.func.blocks[edge.to].frameless,
            ..MachineBlock::default()
        });
        self.func.edges[edge_index].to = block;
        block
    }
}
