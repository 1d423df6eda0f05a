//! The control flow of a machine function, numbered for the passes that follow selection.
//!
//! Reachable blocks become *nodes* in an order like reverse postorder with each loop in one piece,
//! so that a loop is a range of nodes and a definition comes before its uses. Repeated edges are
//! merged.

mod frequency;
mod indirect;
mod redirect;

use std::ops::Range;

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, PrimaryMap, entity_impl};
pub(crate) use gepard_analysis::Loop;
use gepard_analysis::{Cfg, DomTree, Loops};
use gepard_ir::{Block, refill};

pub(crate) use self::redirect::Redirects;
use crate::mir::{MachineFunction, Span, Weight};
use crate::x86::{Label, Reg, RegSet};

/// The registers in which the unwinder hands a landing pad the exception and its selector.
pub(crate) const UNWINDER_REGISTERS: RegSet = RegSet::of(&[Reg::RAX, Reg::RDX]);

/// A reachable block, by its place in the flow order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Node(u32);
entity_impl!(Node, "node");

#[derive(Clone, Copy)]
pub(crate) struct NodeData {
    pub label: Label,
    /// Its part of [`Flow::edges`].
    pub successors: Span,
    /// Its part of [`Flow::incoming`].
    predecessors: Span,
    /// How often it runs for each call of the function.
    pub frequency: f32,
    pub innermost: PackedOption<Loop>,
    pub is_landing_pad: bool,
    /// Whether it should do without callee-saved registers and spill slots.
    pub frameless: bool,
}

impl NodeData {
    /// The registers that hold something else than values when the block is entered.
    pub fn reserved(&self) -> RegSet {
        if self.is_landing_pad { UNWINDER_REGISTERS } else { RegSet::EMPTY }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct FlowEdge {
    pub from: Node,
    pub to: Node,
    pub args: Span,
    /// How often it is taken for each call of the function.
    pub frequency: f32,
    weight: Weight,
}

#[derive(Clone, Copy)]
pub(crate) struct LoopData {
    pub header: Node,
    size: u32,
    pub depth: u32,
    parent: PackedOption<Loop>,
    /// How often it is entered for each call of the function.
    pub entry_frequency: f32,
}

impl LoopData {
    /// The indices of its nodes.
    pub fn nodes(&self) -> Range<usize> {
        self.header.index()..self.header.index() + self.size as usize
    }
}

#[derive(Default)]
pub(crate) struct Flow {
    pub nodes: PrimaryMap<Node, NodeData>,
    /// The edges, grouped by source.
    pub edges: Vec<FlowEdge>,
    /// Each loop comes before those inside it.
    pub loops: PrimaryMap<Loop, LoopData>,
    /// Indices of edges, grouped by target.
    incoming: Vec<u32>,
    node_of: Vec<PackedOption<Node>>,
    /// For each node, the last edge into it so far.
    latest: Vec<u32>,
    cfg: Cfg,
    dominators: DomTree,
    forest: Loops,
    estimate: frequency::Scratch,
}

impl Flow {
    /// Numbers the blocks of a selected function.
    pub fn compute(&mut self, func: &mut MachineFunction) {
        indirect::separate_jumps(func);
        self.cfg.compute_graph(func.blocks.len(), Block::new(0), |block, targets| {
            targets.extend(
                func.block_edges(Label::new(block.index()))
                    .iter()
                    .map(|edge| Block::new(edge.to.index())),
            );
        });
        let cfg = &self.cfg;
        let cyclic =
            |&from: &Block| cfg.successors(from).iter().any(|&to| cfg.is_retreating(from, to));
        let has_loops = cfg.rpo().iter().any(cyclic);
        if has_loops {
            self.dominators.compute(cfg);
            self.forest.compute(cfg, &self.dominators);
        }
        self.number(func, has_loops);
        self.connect(func);
        frequency::estimate(func, self);
    }

    fn number(&mut self, func: &MachineFunction, has_loops: bool) {
        self.nodes.clear();
        self.loops.clear();
        refill(&mut self.node_of, func.blocks.len(), None.into());
        for &block in if has_loops { self.forest.order() } else { self.cfg.rpo() } {
            let node = self.nodes.push(NodeData {
                label: Label::new(block.index()),
                successors: Span::default(),
                predecessors: Span::default(),
                frequency: 1.0,
                innermost: has_loops.then(|| self.forest.loop_of(block)).flatten().into(),
                is_landing_pad: false,
                frameless: func.blocks[Label::new(block.index())].frameless,
            });
            self.node_of[block.index()] = node.into();
        }
        for id in self.forest.iter().filter(|_| has_loops) {
            let header = self.node_of[self.forest.header(id).index()].unwrap();
            let (size, depth) = (self.forest.blocks(id).len() as u32, self.forest.depth(id));
            self.loops.push(LoopData {
                header,
                size,
                depth,
                parent: self.forest.parent(id).into(),
                entry_frequency: 0.0,
            });
        }
        for unwind in func
            .operand_lists
            .values()
            .filter(|_| !func.handlers.is_empty())
            .filter_map(|site| site.unwind)
        {
            if let Some(pad) = self.node_of[unwind.pad.index()].expand() {
                self.nodes[pad].is_landing_pad = true;
            }
        }
    }

    fn connect(&mut self, func: &MachineFunction) {
        self.edges.clear();
        refill(&mut self.latest, self.nodes.len(), u32::MAX);
        for from in self.nodes.keys() {
            let start = self.edges.len();
            for edge in func.block_edges(self.nodes[from].label) {
                let to = self.node_of[edge.to.index()].unwrap();
                match self
                    .edges
                    .get_mut(self.latest[to.index()] as usize)
                    .filter(|known| known.from == from)
                {
                    Some(known) => known.weight = known.weight.plus(edge.weight),
                    None => {
                        self.latest[to.index()] = self.edges.len() as u32;
                        self.edges.push(FlowEdge {
                            from,
                            to,
                            args: edge.args,
                            frequency: 1.0,
                            weight: edge.weight,
                        });
                        self.nodes[to].predecessors.end += 1;
                    }
                }
            }
            self.nodes[from].successors = Span::new(start, self.edges.len());
        }
        let mut start = 0;
        for node in self.nodes.values_mut() {
            start += std::mem::replace(&mut node.predecessors, Span { start, end: start }).end;
        }
        refill(&mut self.incoming, self.edges.len(), 0);
        for (index, edge) in self.edges.iter().enumerate() {
            let end = &mut self.nodes[edge.to].predecessors.end;
            self.incoming[*end as usize] = index as u32;
            *end += 1;
        }
    }

    #[inline]
    pub fn entry(&self) -> Node {
        Node(0)
    }

    /// The node of a reachable block that selection made.
    #[inline]
    pub fn node(&self, label: Label) -> Option<Node> {
        self.node_of.get(label.index())?.expand()
    }

    #[inline]
    pub fn successors(&self, node: Node) -> &[FlowEdge] {
        &self.edges[self.nodes[node].successors.range()]
    }

    /// The positions in [`Self::edges`] of the edges into a node, by rising source.
    #[inline]
    pub fn predecessor_indices(&self, node: Node) -> impl Iterator<Item = usize> + Clone {
        self.incoming[self.nodes[node].predecessors.range()].iter().map(|&index| index as usize)
    }

    #[inline]
    pub fn predecessors(&self, node: Node) -> impl Iterator<Item = &FlowEdge> + Clone {
        self.predecessor_indices(node).map(|index| &self.edges[index])
    }

    #[inline]
    pub fn predecessor_count(&self, node: Node) -> usize {
        self.nodes[node].predecessors.len()
    }

    /// The loops around a node, innermost first.
    #[inline]
    pub fn loops_around(&self, node: Node) -> impl Iterator<Item = Loop> {
        std::iter::successors(self.nodes[node].innermost.expand(), |&id| {
            self.loops[id].parent.expand()
        })
    }

    #[inline]
    pub fn loop_headed_by(&self, node: Node) -> Option<&LoopData> {
        self.nodes[node].innermost.map(|id| &self.loops[id]).filter(|data| data.header == node)
    }
}
