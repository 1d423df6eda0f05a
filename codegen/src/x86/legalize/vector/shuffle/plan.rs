//! The search for a cheap sequence of instructions. Nothing here touches the function, so an
//! attempt that loses is simply dropped.

use gepard_ir::{Processor, Value};
use smallvec::SmallVec;

use super::picks::{CHUNK, Move, Node, Picks};
use crate::x86::legalize::vector::byte_picks::{Domain, Pick};
use crate::x86::machine_op::{MachineOp, SourceSlots};
use crate::x86::{Op as X86, Size};

// Costs, in quarters of an ordinary shuffle instruction.
const SHUFFLE_COST: u32 = 4;
/// Logic and blends run on more ports.
const LOGIC_COST: u32 = 3;
/// Crossing chunks takes three cycles, and a blend by a register two or three operations.
const SLOW_COST: u32 = 5;
/// A load from the constant pool, which a loop does only once.
const CONSTANT_COST: u32 = 2;
const ZERO_COST: u32 = 1;

/// A register of the function.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Input {
    pub value: Value,
    /// The bytes of its first chunk from this one on are known to be zero.
    pub zero_from: usize,
}

#[derive(PartialEq)]
pub(super) enum Step {
    Zero,
    Input(Input),
    Constant(Vec<u8>),
    /// Each operand is cut or widened to the size that the instruction reads.
    Instruction {
        machine: MachineOp,
        result: Size,
        operands: SmallVec<[Node; 3]>,
    },
}

impl Step {
    fn cost(&self) -> u32 {
        use X86::*;
        let (machine, operands) = match self {
            Self::Zero | Self::Input(_) => return 0,
            Self::Constant(_) => return CONSTANT_COST,
            Self::Instruction { machine, operands, .. } => (machine, operands),
        };
        let own = match machine.op {
            Pand | Por | Andps | Andnps | Orps | Blendps | Vpblendd | Movq | MovupsZeroing
            | Vpternlogd => LOGIC_COST,
            Vpblendvb | Vperm2f128 | Vpermq | Vpermpd | Vpermd | Vpermps => SLOW_COST,
            VpermqVar | VpermpdVar | Vpermw | Vpermb | Vpermt2d | Vpermt2q | Vpermt2ps
            | Vpermt2pd => SLOW_COST,
            Vpermt2w | Vpermt2b => SLOW_COST + 1,
            _ => SHUFFLE_COST,
        };
        if operands.contains(&Node::ZERO) { own + ZERO_COST } else { own }
    }
}

/// One way to do a shuffle. `None` if it does not apply.
pub(super) type Strategy<'a> = fn(&mut Planner<'a>, &Picks) -> Option<Node>;

pub(super) struct Planner<'a> {
    processor: &'a Processor,
    pub domain: Domain,
    pub steps: Vec<Step>,
    /// How many more nested searches compare their options. Deeper ones take the first that works.
    search_depth: u32,
}

impl<'a> Planner<'a> {
    pub fn new(processor: &'a Processor, domain: Domain, search_depth: u32) -> Self {
        Self { processor, domain, steps: vec![Step::Zero], search_depth }
    }

    /// Plans any shuffle. Its result may be a register of another size than the picks: the bytes
    /// that it lacks are [`Pick::Any`].
    pub fn lower(&mut self, picks: &Picks) -> Node {
        if let Some(node) = self.without_instructions(picks) {
            return node;
        }
        let half = picks.len() / 2;
        if picks.len() > CHUNK && picks.part(half, half).is_undefined() {
            return self.lower(&picks.part(0, half));
        }
        let planned = if picks.moves().any(|step| step.from >= picks.len()) {
            self.narrow(picks)
        } else if let Some(node) = self.one_instruction(picks) {
            Some(node)
        } else if picks.crosses_chunks() {
            self.across_chunks(picks)
        } else {
            self.within_chunks(picks)
        };
        planned.expect("each list of strategies has one that always applies")
    }

    /// The result, if it is one of the sources or a constant.
    fn without_instructions(&mut self, picks: &Picks) -> Option<Node> {
        let Some(Move { source, .. }) = picks.moves().next() else { return Some(Node::ZERO) };
        let zero_from = match self.steps[source.index()] {
            Step::Input(input) => input.zero_from,
            _ => CHUNK,
        };
        let is_in_place = |(to, &pick): (usize, &Pick<Node>)| match pick {
            Pick::Any => true,
            Pick::Zero => (zero_from..CHUNK).contains(&to),
            _ => pick == Pick::of(source, to),
        };
        if picks.iter().enumerate().all(is_in_place) {
            return Some(source);
        }
        if !matches!(self.steps[source.index()], Step::Constant(_)) {
            return None;
        }
        let mut bytes = vec![0; picks.len()];
        for Move { source, from, to } in picks.moves() {
            let Step::Constant(constant) = &self.steps[source.index()] else { return None };
            bytes[to] = constant[from];
        }
        Some(self.add(Step::Constant(bytes)))
    }

    /// The result of the first of `strategies` that applies.
    pub fn first(&mut self, picks: &Picks, strategies: &[Strategy<'a>]) -> Option<Node> {
        strategies.iter().find_map(|strategy| strategy(self, picks))
    }

    /// The result of the cheapest of `strategies`, each of which ends in a smaller shuffle.
    pub fn search(&mut self, picks: &Picks, strategies: &[Strategy<'a>]) -> Option<Node> {
        let depth = self.search_depth;
        self.cheapest(strategies, |this, strategy| {
            this.search_depth = depth.saturating_sub(1);
            let result = strategy(this, picks);
            this.search_depth = depth;
            result
        })
    }

    /// Makes an attempt with each of `options`, and keeps the steps of the first that costs least.
    pub fn cheapest<T>(
        &mut self,
        options: impl IntoIterator<Item = T>,
        attempt: impl Fn(&mut Self, T) -> Option<Node>,
    ) -> Option<Node> {
        let start = self.steps.len();
        let mut best = None;
        let mut best_steps = Vec::new();
        let mut best_cost = u32::MAX;
        for option in options {
            let result = attempt(self, option);
            let steps = self.steps.split_off(start);
            let cost = steps.iter().map(Step::cost).sum();
            if result.is_some() && cost < best_cost {
                (best, best_steps, best_cost) = (result, steps, cost);
            }
            if best.is_some() && self.search_depth == 0 {
                break;
            }
        }
        self.steps.append(&mut best_steps);
        best
    }

    pub fn supports(&self, op: X86, size: Size) -> bool {
        op.exists_at(size) && self.processor.has(op.required_features(size))
    }

    /// The form of an instruction for this domain, or else the other. `None` if neither exists.
    pub fn choose(&self, integer: X86, float: X86, size: Size) -> Option<X86> {
        let order = match self.domain {
            Domain::Integer => [integer, float],
            Domain::Float => [float, integer],
        };
        order.into_iter().find(|&op| self.supports(op, size))
    }

    /// Adds a step, unless the plan has it already.
    pub fn add(&mut self, step: Step) -> Node {
        let known = self.steps.iter().position(|known| *known == step);
        if known.is_none() {
            self.steps.push(step);
        }
        Node(known.unwrap_or(self.steps.len() - 1) as u16)
    }

    /// Adds an instruction whose operands are `rm`, or `a` and `rm`, or `a`, `rm` and `b`. `None` if
    /// the processor lacks it.
    pub fn instruction(&mut self, op: X86, size: Size, imm: u8, operands: &[Node]) -> Option<Node> {
        let sources = match operands.len() {
            1 => SourceSlots::Rm,
            2 => SourceSlots::ARm,
            _ => SourceSlots::ARmB,
        };
        self.machine_step(MachineOp { op, size, sources, imm }, size, operands)
    }

    pub fn machine_step(
        &mut self,
        machine: MachineOp,
        result: Size,
        operands: &[Node],
    ) -> Option<Node> {
        if !self.supports(machine.op, machine.size) {
            return None;
        }
        Some(self.add(Step::Instruction { machine, result, operands: operands.into() }))
    }

    pub fn constant(&mut self, len: usize, byte: impl Fn(usize) -> u8) -> Node {
        self.add(Step::Constant((0..len).map(byte).collect()))
    }
}
