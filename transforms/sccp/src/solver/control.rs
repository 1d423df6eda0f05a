//! Turns edges and phis into equations.
//!
//! When the walk leaves a block, it joins each outgoing edge into the reachability of its target,
//! and each phi operand on that edge into its phi. In dominator-tree preorder most targets have not
//! been entered yet, and these are plain joins. A target that has been entered closes a cycle, and
//! was given cyclic joins to take the late arrivals.

use cranelift_entity::EntityRef;
use gepard_ir::{Block, Op, Type, Value, refill};
use smallvec::SmallVec;

use super::graph::Node;
use super::rules::Rule;
use super::translate::EquationBuilder;
use crate::Lattice;

/// How many times a loop's phi may grow before it is widened. Once lets a variable that takes just
/// two values keep an exact range. Each further time would cost another round of the loop.
const WIDENING_DELAY_IN_LOOPS: u8 = 1;

/// What flows along the edges of the function being translated.
#[derive(Default)]
pub(super) struct EdgeTables {
    /// The operands of all phis, in one linked list for each source block. Searching a phi for the
    /// operand of one block would make a wide phi quadratic.
    phi_operands: Vec<PhiOperand>,
    /// For each block, the head of its list in `phi_operands`.
    first_phi_operand: Vec<Option<u32>>,
    /// For each block, the edge into it from the predecessor that the walk left last.
    latest_entry: Vec<IncomingEdge>,
}

#[derive(Clone, Copy)]
struct PhiOperand {
    phi: Value,
    value: Value,
    next: Option<u32>,
}

/// The edge from one block to another, or all of them if there are several.
#[derive(Clone, Copy)]
struct IncomingEdge {
    source: Option<Block>,
    reach: Node,
    /// Its index among the successors of the source. `None` if there are several such edges, and so
    /// no one condition holds.
    successor: Option<u32>,
}

impl IncomingEdge {
    const NONE: Self = Self { source: None, reach: Node::UNREACHABLE, successor: None };
}

impl<L: Lattice> EquationBuilder<'_, L> {
    /// Files the operands of all phis under their source blocks, and starts each phi at top.
    pub fn index_phi_operands(&mut self) {
        let func = self.func;
        let EdgeTables { phi_operands, first_phi_operand, latest_entry } = &mut *self.edge_tables;
        phi_operands.clear();
        refill(first_phi_operand, func.block_bound(), None);
        refill(latest_entry, func.block_bound(), IncomingEdge::NONE);
        for &block in self.dom.preorder() {
            for phi in func.phis(block) {
                self.values[phi.index()].result = Node::TOP;
                for (value, source) in func.incoming(phi) {
                    let head = &mut first_phi_operand[source.index()];
                    phi_operands.push(PhiOperand { phi, value, next: *head });
                    *head = Some(phi_operands.len() as u32 - 1);
                }
            }
        }
    }

    /// Whether the walk enters `target` before it leaves `source`.
    fn is_retreating(&self, source: Block, target: Block) -> bool {
        self.dom.preorder_index(target) <= self.dom.preorder_index(source)
            && self.cfg.is_reachable(source)
    }

    /// Starts a block and defines its phis. Returns its first other instruction.
    pub fn enter_block(&mut self, block: Block) -> Value {
        let Self { func, cx, cfg, dom, .. } = *self;
        self.narrowings.current.enter(dom.depth(block));

        let sources = cfg.predecessors(block);
        let mut closes_cycle = false;
        let mut is_irreducible_entry = false;
        for &source in sources {
            if self.is_retreating(source, block) {
                closes_cycle = true;
                is_irreducible_entry |= !dom.dominates(block, source);
            }
        }

        // A back edge cannot be the first way into its header. In an irreducible loop, though, an
        // edge that the walk has yet to see can be.
        self.reach = self.blocks[block.index()].reach;
        if is_irreducible_entry {
            self.reach = self.graph.cyclic_join(cx, Type::I1, self.reach, WIDENING_DELAY_IN_LOOPS);
            self.blocks[block.index()].reach = self.reach;
        }

        let entry = self.edge_tables.latest_entry[block.index()];
        if sources.len() == 1
            && let IncomingEdge { source: Some(source), successor: Some(successor), .. } = entry
        {
            self.assume_edge(source, successor as usize);
        }

        for inst in func.insts(block) {
            if !matches!(func.op(inst), Op::Phi) {
                return inst;
            }
            // The node of the phi is already the join over the forward edges.
            if closes_cycle {
                let forward = self.values[inst.index()].result;
                let ty = func.ty(inst);
                let join = self.graph.cyclic_join(cx, ty, forward, WIDENING_DELAY_IN_LOOPS);
                self.define(inst, join);
            }
        }
        unreachable!("a block ends with a terminator")
    }

    /// Ends a block: passes reachability and the operands of phis along its edges.
    pub fn leave_block(&mut self, block: Block) {
        self.blocks[block.index()].first_edge = self.edges.len() as u32;
        for (successor, &target) in self.func.successors(block).iter().enumerate() {
            let reach = self.edge_reach(block, successor);
            self.edges.push(reach);
            self.record_entry(block, successor, target, reach);
            self.pass_reach(block, target, reach);
        }
        self.pass_phi_operands(block);
    }

    /// The reachability of one edge out of the current block.
    #[inline]
    fn edge_reach(&mut self, block: Block, successor: usize) -> Node {
        let Self { func, cx, .. } = *self;
        let terminator = func.terminator(block);
        let op = func.op(terminator);
        if !matches!(op, Op::Branch | Op::Switch | Op::IndirectBr) {
            return self.reach;
        }
        let selector = self.read(func.operand(terminator, 0));
        if selector == Node::BOTTOM {
            return self.reach;
        }
        let case = match op {
            Op::Branch if successor == 0 => self.true_node(),
            Op::Branch => self.false_node(),
            Op::Switch if successor > 0 => self.read(func.operand(terminator, successor)),
            Op::Switch => {
                let mut inputs = SmallVec::<[Node; 8]>::new();
                inputs.push(self.reach);
                for operand in func.operands(terminator) {
                    inputs.push(self.read(operand));
                }
                return self.graph.apply(cx, Rule::DefaultEdge, &inputs);
            }
            _ => {
                let label = func.label(func.successors(block)[successor]);
                return self.graph.apply(cx, Rule::IndirectEdge(label), &[self.reach, selector]);
            }
        };
        self.graph.apply(cx, Rule::CaseEdge, &[self.reach, selector, case])
    }

    #[inline]
    fn record_entry(&mut self, source: Block, successor: usize, target: Block, reach: Node) {
        let entry = &mut self.edge_tables.latest_entry[target.index()];
        if entry.source == Some(source) {
            entry.reach = self.graph.either_reached(self.cx, entry.reach, reach);
            entry.successor = None;
        } else {
            *entry =
                IncomingEdge { source: Some(source), reach, successor: Some(successor as u32) };
        }
    }

    /// Joins the reachability of an edge into that of its target.
    #[inline]
    fn pass_reach(&mut self, source: Block, target: Block, edge: Node) {
        let so_far = self.blocks[target.index()].reach;
        if self.is_retreating(source, target) {
            if !self.dom.dominates(target, source) {
                self.graph.add_to_join(self.cx, Type::I1, so_far, Node::REACHABLE, edge);
            }
            return;
        }
        // A block cannot be more reachable than its immediate dominator. So an edge that has the
        // same node as that decides the matter, and no join is needed.
        let of_dominator = self.dom.idom(target).map(|idom| self.blocks[idom.index()].reach);
        self.blocks[target.index()].reach = match of_dominator {
            Some(reach) if reach == edge || reach == so_far => reach,
            _ => self.graph.either_reached(self.cx, so_far, edge),
        };
    }

    /// Joins each phi operand that comes from `source` into its phi.
    fn pass_phi_operands(&mut self, source: Block) {
        let Self { func, cx, .. } = *self;
        // The target of the edge whose condition is in force.
        let mut narrowed_for = None;
        let mut next_operand = self.edge_tables.first_phi_operand[source.index()];
        while let Some(position) = next_operand {
            let PhiOperand { phi, value, next } = self.edge_tables.phi_operands[position as usize];
            next_operand = next;
            let so_far = self.values[phi.index()].result;
            if so_far == Node::BOTTOM {
                continue;
            }
            let target = func.block_of(phi).expect("a phi is in a block");
            let edge = self.edge_tables.latest_entry[target.index()];

            // An operand is read on its edge, where the condition of that edge holds. The operands
            // for one target are adjacent in the list, so they share a scope.
            if !func.is_constant(value) && narrowed_for != Some(target) {
                narrowed_for = Some(target);
                self.narrowings.current.enter(self.dom.depth(source) + 1);
                if let Some(successor) = edge.successor {
                    self.assume_edge(source, successor as usize);
                }
            }
            let operand = self.read(value);

            let ty = func.ty(phi);
            if self.is_retreating(source, target) {
                self.graph.add_to_join(cx, ty, so_far, edge.reach, operand);
            } else {
                let joined =
                    self.graph.fieldwise(cx, ty, [so_far, operand], |graph, [so_far, operand]| {
                        graph.join_if_reached(cx, so_far, edge.reach, operand)
                    });
                self.define(phi, joined);
            }
        }
    }
}
