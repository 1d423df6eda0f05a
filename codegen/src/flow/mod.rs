//! The control flow graph of a machine function, with its loops and block frequencies.
//!
//! The reachable blocks are renumbered in the *block order*: a reverse postorder in which the
//! blocks of each loop are consecutive. So a definition comes before its uses, a loop is a range of
//! blocks, and an edge is a back edge exactly if it does not lead to a higher number. Several edges
//! between the same two blocks are merged into one.
//!
//! Cost: linear, apart from dominators and loops, which are computed only if there is a cycle.

mod computed_jumps;
mod frequency;
mod redirect;

use std::ops::Range;

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, PrimaryMap, entity_impl};
pub(crate) use gepard_analysis::Loop;
use gepard_analysis::{Cfg, DomTree, Loops};
use gepard_ir::{Block, refill};

pub(crate) use self::redirect::Redirects;
use crate::mir::{Label, MachineFunction, RegSet, Span, Weight};
use crate::x86::target;

/// A reachable block, identified by its position in the block order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CfgBlock(u32);
entity_impl!(CfgBlock, "cfg_block");

#[derive(Clone, Copy)]
pub(crate) struct CfgBlockData {
    /// Its name in the machine function.
    pub label: Label,
    /// Its part of [`MachineCfg::edges`].
    pub successors: Span,
    /// Its part of [`MachineCfg::incoming`].
    predecessors: Span,
    /// How often it runs for each call of the function.
    pub frequency: f32,
    pub innermost_loop: PackedOption<Loop>,
    pub is_landing_pad: bool,
    /// Whether it runs without a frame, and so should avoid callee-saved registers and spills.
    pub frameless: bool,
}

impl CfgBlockData {
    /// The registers that cannot carry values into the block.
    pub fn reserved_at_entry(&self) -> RegSet {
        if self.is_landing_pad { target::UNWINDER_REGISTERS } else { RegSet::EMPTY }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct CfgEdge {
    pub from: CfgBlock,
    pub to: CfgBlock,
    /// Its arguments, in [`MachineFunction::reg_lists`].
    pub args: Span,
    /// How often it is taken for each call of the function.
    pub frequency: f32,
    weight: Weight,
}

impl CfgEdge {
    /// Whether it leads to a later block, rather than back to the start of a cycle.
    #[inline]
    pub fn is_forward(&self) -> bool {
        self.from < self.to
    }
}

/// A natural loop.
#[derive(Clone, Copy)]
pub(crate) struct CfgLoop {
    pub header: CfgBlock,
    block_count: u32,
    /// 1 for an outermost loop.
    pub depth: u32,
    parent: PackedOption<Loop>,
    /// How often it is entered for each call of the function.
    pub entry_frequency: f32,
}

impl CfgLoop {
    /// The indices of its blocks.
    pub fn blocks(&self) -> Range<usize> {
        self.header.index()..self.header.index() + self.block_count as usize
    }
}

#[derive(Default)]
pub(crate) struct MachineCfg {
    pub blocks: PrimaryMap<CfgBlock, CfgBlockData>,
    /// The edges, grouped by source.
    pub edges: Vec<CfgEdge>,
    /// Each loop comes before those inside it.
    pub loops: PrimaryMap<Loop, CfgLoop>,
    /// Indices of `edges`, grouped by target.
    incoming: Vec<u32>,
    /// For each label, its block if that is reachable.
    block_of_label: Vec<PackedOption<CfgBlock>>,

    // The rest are buffers for `compute`.
    /// For each block, the latest edge into it so far.
    latest_edge: Vec<u32>,
    /// The graph in the form that the IR's analyses take, where a `Block` stands for a label.
    graph: Cfg,
    dominators: DomTree,
    loop_forest: Loops,
    frequency: frequency::Scratch,
}

impl MachineCfg {
    /// Analyzes a selected function, after making sure that each of its edges can be split.
    pub fn compute(&mut self, func: &mut MachineFunction) {
        computed_jumps::make_edges_splittable(func);
        self.graph.compute_graph(func.blocks.len(), Block::new(0), |block, successors| {
            let edges = func.block_edges(Label::new(block.index()));
            successors.extend(edges.iter().map(|edge| Block::new(edge.to.index())));
        });
        self.blocks.clear();
        self.loops.clear();
        refill(&mut self.block_of_label, func.blocks.len(), None.into());
        if has_cycle(&self.graph) {
            self.dominators.compute(&self.graph);
            self.loop_forest.compute(&self.graph, &self.dominators);
            self.add_blocks_and_loops(func);
        } else {
            for index in 0..self.graph.rpo().len() {
                self.add_block(func, self.graph.rpo()[index], None);
            }
        }
        self.mark_landing_pads(func);
        self.add_edges(func);
        self.group_edges_by_target();
        frequency::estimate(func, self);
    }

    #[inline]
    fn add_block(&mut self, func: &MachineFunction, block: Block, innermost_loop: Option<Loop>) {
        let label = Label::new(block.index());
        let id = self.blocks.push(CfgBlockData {
            label,
            successors: Span::default(),
            predecessors: Span::default(),
            frequency: 1.0,
            innermost_loop: innermost_loop.into(),
            is_landing_pad: false,
            frameless: func.blocks[label].frameless,
        });
        self.block_of_label[label.index()] = id.into();
    }

    fn add_blocks_and_loops(&mut self, func: &MachineFunction) {
        for index in 0..self.loop_forest.order().len() {
            let block = self.loop_forest.order()[index];
            self.add_block(func, block, self.loop_forest.loop_of(block));
        }
        let forest = &self.loop_forest;
        for id in forest.iter() {
            self.loops.push(CfgLoop {
                header: self.block_of_label[forest.header(id).index()].unwrap(),
                block_count: forest.blocks(id).len() as u32,
                depth: forest.depth(id),
                parent: forest.parent(id).into(),
                entry_frequency: 0.0,
            });
        }
    }

    fn mark_landing_pads(&mut self, func: &MachineFunction) {
        if func.handlers.is_empty() {
            return;
        }
        for unwind in func.operand_lists.values().filter_map(|list| list.unwind) {
            if let Some(pad) = self.block_of(unwind.pad) {
                self.blocks[pad].is_landing_pad = true;
            }
        }
    }

    /// Fills `edges`, and counts each block's predecessors in the end of its `predecessors`.
    fn add_edges(&mut self, func: &MachineFunction) {
        self.edges.clear();
        refill(&mut self.latest_edge, self.blocks.len(), u32::MAX);
        for from in self.blocks.keys() {
            let start = self.edges.len();
            for edge in func.block_edges(self.blocks[from].label) {
                let to = self.block_of_label[edge.to.index()].unwrap();
                let latest = &mut self.latest_edge[to.index()];
                if let Some(parallel) = self.edges.get_mut(*latest as usize)
                    && parallel.from == from
                {
                    parallel.weight = parallel.weight.plus(edge.weight);
                    continue;
                }
                *latest = self.edges.len() as u32;
                let weight = edge.weight;
                self.edges.push(CfgEdge { from, to, args: edge.args, frequency: 1.0, weight });
                self.blocks[to].predecessors.end += 1;
            }
            self.blocks[from].successors = Span::new(start, self.edges.len());
        }
    }

    /// Fills `incoming` by a counting sort.
    fn group_edges_by_target(&mut self) {
        let mut start = 0;
        for block in self.blocks.values_mut() {
            let count = block.predecessors.end;
            block.predecessors = Span { start, end: start };
            start += count;
        }
        refill(&mut self.incoming, self.edges.len(), 0);
        for (index, edge) in self.edges.iter().enumerate() {
            let end = &mut self.blocks[edge.to].predecessors.end;
            self.incoming[*end as usize] = index as u32;
            *end += 1;
        }
    }

    #[inline]
    pub fn entry(&self) -> CfgBlock {
        CfgBlock(0)
    }

    /// The block with this label, unless it is unreachable or was added after the analysis.
    #[inline]
    pub fn block_of(&self, label: Label) -> Option<CfgBlock> {
        self.block_of_label.get(label.index())?.expand()
    }

    /// The edges out of a block.
    #[inline]
    pub fn successors(&self, block: CfgBlock) -> &[CfgEdge] {
        &self.edges[self.blocks[block].successors.range()]
    }

    /// The positions in [`Self::edges`] of the edges into a block, in the order of their sources.
    #[inline]
    pub fn incoming_edges(&self, block: CfgBlock) -> impl Iterator<Item = usize> {
        self.incoming[self.blocks[block].predecessors.range()].iter().map(|&index| index as usize)
    }

    /// The edges into a block, in the order of their sources.
    #[inline]
    pub fn predecessors(&self, block: CfgBlock) -> impl Iterator<Item = &CfgEdge> {
        self.incoming_edges(block).map(|index| &self.edges[index])
    }

    #[inline]
    pub fn predecessor_count(&self, block: CfgBlock) -> usize {
        self.blocks[block].predecessors.len()
    }

    /// The loops that contain a block, innermost first.
    #[inline]
    pub fn loops_around(&self, block: CfgBlock) -> impl Iterator<Item = Loop> {
        let innermost = self.blocks[block].innermost_loop.expand();
        std::iter::successors(innermost, |&id| self.loops[id].parent.expand())
    }

    #[inline]
    pub fn loop_headed_by(&self, block: CfgBlock) -> Option<Loop> {
        self.blocks[block].innermost_loop.expand().filter(|&id| self.loops[id].header == block)
    }
}

fn has_cycle(graph: &Cfg) -> bool {
    let goes_back = |from| graph.successors(from).iter().any(|&to| graph.is_retreating(from, to));
    graph.rpo().iter().copied().any(goes_back)
}
