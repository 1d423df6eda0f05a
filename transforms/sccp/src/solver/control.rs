//! Turns edges and phis into equations.
//!
//! Each block, as it is left, adds its share to the reachability and the phis of its successors. If
//! a successor has been entered already, the edge closes a cycle and feeds a node that was left
//! open for it.

use cranelift_entity::EntityRef;
use gepard_ir::{Block, Op, Type, Value, refill};
use smallvec::SmallVec;

use super::graph::Node;
use super::rules::Rule;
use super::translate::Translator;
use crate::Lattice;

/// How often the phi of a loop may grow before it is widened. Once is enough for a flag to settle.
const PATIENCE_IN_LOOPS: u8 = 1;

/// What crosses the edges of a function.
#[derive(Default)]
pub(super) struct Crossings {
    /// The operands of all phis, in one linked list per source block, since a phi cannot be
    /// searched by block quickly.
    operands: Vec<PhiOperand>,
    last_operand: Vec<Option<u32>>,
    arrivals: Vec<Arrival>,
}

#[derive(Clone, Copy)]
struct PhiOperand {
    phi: Value,
    value: Value,
    earlier: Option<u32>,
}

/// How the predecessor that was left last leads to a block.
#[derive(Clone, Copy)]
struct Arrival {
    source: Option<Block>,
    gate: Node,
    /// Which successor of the source the block is, unless it is several.
    successor: Option<u32>,
}

impl<L: Lattice> Translator<'_, L> {
    pub fn list_crossings(&mut self) {
        let (func, Crossings { operands, last_operand, arrivals }) =
            (self.func, &mut *self.crossings);
        operands.clear();
        refill(last_operand, func.block_bound(), None);
        refill(
            arrivals,
            func.block_bound(),
            Arrival { source: None, gate: Node::NEVER, successor: None },
        );
        for phi in self.dom.preorder().iter().flat_map(|&block| func.phis(block)) {
            self.values[phi.index()].result = Node::NEVER;
            for (value, source) in func.incoming(phi) {
                let earlier = last_operand[source.index()].replace(operands.len() as u32);
                operands.push(PhiOperand { phi, value, earlier });
            }
        }
    }

    fn is_entered_before_leaving(&self, target: Block, source: Block) -> bool {
        self.dom.preorder_index(target) <= self.dom.preorder_index(source)
            && self.cfg.is_reachable(source)
    }

    /// Starts a block and defines its phis. Returns its first other instruction.
    pub fn enter(&mut self, block: Block) -> Value {
        let (func, cx, sources) = (self.func, self.cx, self.cfg.predecessors(block));
        self.narrowings.current.enter(self.dom.depth(block));
        let (mut closes_cycle, mut has_late_entry) = (false, false);
        for &source in
            sources.iter().filter(|&&source| self.is_entered_before_leaving(block, source))
        {
            closes_cycle = true;
            has_late_entry |= !self.dom.dominates(block, source);
        }
        self.reach = self.blocks[block.index()].reach;
        if has_late_entry {
            self.reach = self.graph.cycle(cx, Type::I1, self.reach, PATIENCE_IN_LOOPS);
            self.blocks[block.index()].reach = self.reach;
        }
        if let Arrival { source: Some(source), successor: Some(successor), .. } =
            self.crossings.arrivals[block.index()]
            && sources.len() == 1
        {
            self.assume_edge(source, successor as usize);
        }
        for inst in func.insts(block) {
            if !matches!(func.op(inst), Op::Phi) {
                return inst;
            }
            let first = self.values[inst.index()].result;
            let node = if closes_cycle {
                self.graph.cycle(cx, func.ty(inst), first, PATIENCE_IN_LOOPS)
            } else {
                first
            };
            self.define(inst, node);
        }
        unreachable!("a block ends with a terminator")
    }

    /// Ends a block: passes reachability and the operands of phis along its edges.
    pub fn leave(&mut self, block: Block) {
        self.blocks[block.index()].first_edge = self.edges.len() as u32;
        for (successor, &target) in self.func.successors(block).iter().enumerate() {
            let gate = self.edge(block, successor);
            self.edges.push(gate);
            self.arrive(block, successor, target, gate);
        }
        self.pass_phi_operands(block);
    }

    /// The reachability of one edge.
    #[inline]
    fn edge(&mut self, block: Block, successor: usize) -> Node {
        let (func, cx, terminator) = (self.func, self.cx, self.func.terminator(block));
        let op = func.op(terminator);
        if !matches!(op, Op::Branch | Op::Switch | Op::IndirectBr) {
            return self.reach;
        }
        let selector = self.read(func.operand(terminator, 0));
        let (rule, case) = match op {
            _ if selector == Node::ANY => return self.reach,
            Op::Branch if successor == 0 => (Rule::Case, self.true_node()),
            Op::Branch => (Rule::Case, self.false_node()),
            Op::Switch if successor > 0 => {
                (Rule::Case, self.read(func.operand(terminator, successor)))
            }
            Op::Switch => {
                let mut inputs: SmallVec<[Node; 8]> = [self.reach].into_iter().collect();
                inputs.extend(func.operands(terminator).map(|operand| self.read(operand)));
                return self.graph.apply(cx, Rule::Default, &inputs);
            }
            _ => (Rule::Goto(func.label(func.successors(block)[successor])), Node::ANY),
        };
        self.graph.apply(cx, rule, &[self.reach, selector, case])
    }

    #[inline]
    fn arrive(&mut self, source: Block, successor: usize, target: Block, gate: Node) {
        let (cx, earlier) = (self.cx, self.crossings.arrivals[target.index()]);
        self.crossings.arrivals[target.index()] = if earlier.source == Some(source) {
            Arrival { gate: self.graph.either(cx, earlier.gate, gate), successor: None, ..earlier }
        } else {
            Arrival { source: Some(source), gate, successor: Some(successor as u32) }
        };
        let reach = self.blocks[target.index()].reach;
        if !self.is_entered_before_leaving(target, source) {
            // A block is only reached through its immediate dominator, so an edge that is as sure
            // as that settles it.
            let surest = self.dom.idom(target).map(|idom| self.blocks[idom.index()].reach);
            let sure = surest.filter(|&surest| surest == gate || surest == reach);
            self.blocks[target.index()].reach =
                sure.unwrap_or_else(|| self.graph.either(cx, reach, gate));
        } else if !self.dom.dominates(target, source) {
            self.graph.feed(cx, Type::I1, reach, Node::ANY, gate);
        }
    }

    fn pass_phi_operands(&mut self, source: Block) {
        let (func, cx) = (self.func, self.cx);
        let (mut next, mut assumed) = (self.crossings.last_operand[source.index()], None);
        while let Some(PhiOperand { phi, value, earlier }) =
            next.map(|index| self.crossings.operands[index as usize])
        {
            next = earlier;
            let (merged, target) =
                (self.values[phi.index()].result, func.block_of(phi).expect("a phi is in a block"));
            if merged == Node::ANY {
                continue;
            }
            let Arrival { gate, successor, .. } = self.crossings.arrivals[target.index()];
            if !func.is_constant(value) && assumed.replace(target) != Some(target) {
                self.narrowings.current.enter(self.dom.depth(source) + 1);
                if let Some(successor) = successor {
                    self.assume_edge(source, successor as usize);
                }
            }
            let node = self.read(value);
            if self.is_entered_before_leaving(target, source) {
                self.graph.feed(cx, func.ty(phi), merged, gate, node);
            } else {
                self.values[phi.index()].result =
                    self.graph.zip(cx, func.ty(phi), [merged, node], |graph, [merged, node]| {
                        graph.admit(cx, merged, gate, node)
                    });
            }
        }
    }
}
