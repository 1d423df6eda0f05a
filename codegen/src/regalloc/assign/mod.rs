//! The walk: one forward pass that gives every operand a register and inserts the loads, stores and
//! copies.
//!
//! A block with one predecessor starts where that one ended. A join starts as the plan says. Within
//! a block a value goes to its planned register if it has one, and otherwise to one that nothing
//! wants during its life. When there is none, the value whose next use is furthest away gives up
//! its own (Belady, 1966). A value is loaded only when it is read, and stays as long as its
//! register is not needed.

mod choose;
mod constrained;
mod plain;

use cranelift_entity::PrimaryMap;

use super::code::{BlockCode, Code, Origin};
use super::moves::ParallelCopy;
use super::ranges::{NEVER, Point, Ranges, SIZE_COST, Scope, Segment};
use super::scan::is_constrained;
use crate::FinishError;
use crate::flow::{Flow, Node};
use crate::mir::{MachineFunction, Span};
use crate::x86::{Props, Reg, RegSet};

/// The next use of a value that only later blocks read.
const BEYOND: Point = NEVER - 1;

/// Which value each register holds. A value is in at most one.
#[derive(Clone, Copy)]
pub(super) struct Registers {
    holders: [Reg; Reg::PHYSICAL_COUNT],
    pub occupied: RegSet,
    /// The registers whose value is also in its slot, or has a recipe.
    pub clean: RegSet,
}

impl Registers {
    const EMPTY: Registers = Registers {
        holders: [Reg::NONE; Reg::PHYSICAL_COUNT],
        occupied: RegSet::EMPTY,
        clean: RegSet::EMPTY,
    };

    /// The value in an occupied register.
    #[inline]
    pub fn holder(&self, reg: Reg) -> Reg {
        self.holders[reg.physical_index()]
    }

    /// The dirty registers whose values live on into `node`, whose segments must be the current
    /// ones.
    #[inline]
    pub fn unsaved(&self, ranges: &Ranges, node: Node) -> RegSet {
        let lives_on = |&reg: &Reg| {
            let value = &ranges.values[self.holder(reg)];
            let is_live_in = value
                .current
                .map(|id| ranges.segments[id].node == node && ranges.segments[id].live_in)
                == Some(true);
            // A parameter of the successor is about to get a new value.
            (is_live_in && value.current != value.segments) || value.scope == Scope::Pinned
        };
        (self.occupied - self.clean).iter().filter(lives_on).fold(RegSet::EMPTY, RegSet::with)
    }

    /// The register that holds a value; `likely` is where to look first.
    #[inline]
    pub fn find(&self, value: Reg, likely: Reg) -> Option<Reg> {
        if likely.is_physical() && self.occupied.contains(likely) && self.holder(likely) == value {
            return Some(likely);
        }
        (self.occupied & RegSet::of_class(value.class()))
            .iter()
            .find(|&reg| self.holder(reg) == value)
    }
}

/// The registers at the ends of the blocks.
#[derive(Default)]
pub(super) struct Boundaries {
    pub exits: PrimaryMap<Node, Registers>,
    /// The blocks that do not simply go on from their predecessor.
    pub joins: Vec<(Node, Registers)>,
    /// For each forward edge into a join, the dirty registers whose values live on.
    pub unsaved: Vec<RegSet>,
}

#[derive(Default)]
pub(super) struct Scratch {
    operands: Vec<constrained::Item>,
    copies: ParallelCopy,
}

struct Walk<'a> {
    func: &'a mut MachineFunction,
    ranges: &'a mut Ranges,
    code: &'a mut Code,
    scratch: &'a mut Scratch,
    regs: Registers,
    node: Node,
    frequency: f32,
    point: Point,
}

pub(super) fn run(
    func: &mut MachineFunction,
    flow: &Flow,
    ranges: &mut Ranges,
    boundaries: &mut Boundaries,
    code: &mut Code,
    scratch: &mut Scratch,
) -> Result<(), FinishError> {
    boundaries.exits.clear();
    boundaries.joins.clear();
    boundaries.unsaved.resize(flow.edges.len(), RegSet::EMPTY);
    let (regs, node) = (Registers::EMPTY, flow.entry());
    let mut walk = Walk { func, ranges, code, scratch, regs, node, frequency: 0.0, point: 0 };
    flow.nodes.keys().try_for_each(|node| walk.block(flow, node, boundaries))
}

impl Walk<'_> {
    fn block(
        &mut self,
        flow: &Flow,
        node: Node,
        boundaries: &mut Boundaries,
    ) -> Result<(), FinishError> {
        let data = &flow.nodes[node];
        let block = self.func.blocks[data.label];
        (self.node, self.frequency, self.point) =
            (node, data.frequency, self.ranges.blocks[node].from);
        let start = self.code.insts.len();
        self.code.frameless = data.frameless;
        let only_edge =
            flow.predecessors(node).next().filter(|_| flow.predecessor_count(node) == 1);
        match only_edge.filter(|edge| {
            block.params.is_empty() && !self.func.ends_in_asm_goto(flow.nodes[edge.from].label)
        }) {
            Some(edge) => self.inherit(&boundaries.exits[edge.from], data.is_landing_pad),
            None => {
                self.start_join(flow, boundaries);
                boundaries.joins.push((node, self.regs));
            }
        }
        if data.label == self.func.frame.prologue {
            // What is defined before the prologue is better stored after it.
            (self.regs.occupied - self.regs.clean)
                .iter()
                .for_each(|reg| self.note_definition(self.regs.holder(reg), reg));
        }
        for index in block.insts.range() {
            let inst = self.func.insts[index];
            if inst.has(Props::NOTE) {
                self.code.push(inst, Origin::Selected);
                continue;
            }
            if is_constrained(&inst) {
                self.constrained(inst)?;
            } else {
                self.plain(inst);
            }
            self.point += 1;
        }
        self.code.blocks.push(BlockCode {
            body: Span::new(start, self.code.insts.len()),
            tail: Span::default(),
        });
        boundaries.exits.push(self.regs);
        self.regs.occupied.iter().for_each(|reg| self.release(reg));
        Ok(())
    }

    /// Makes the segments that are live into the block current, and visits each value with the
    /// register it is resident in.
    #[inline]
    fn enter_segments(&mut self, mut visit: impl FnMut(&mut Self, Reg, Option<Reg>)) {
        let mut next = self.ranges.blocks[self.node].live_in;
        while let Some(id) = next.expand() {
            let segment = &self.ranges.segments[id];
            let value = &mut self.ranges.values[segment.value];
            (value.current, value.next_use) =
                (next, segment.first_use.min(if segment.live_out { BEYOND } else { NEVER }));
            next = segment.neighbour;
            visit(self, segment.value, segment.resident_in.then_some(segment.planned));
        }
    }

    fn inherit(&mut self, exit: &Registers, is_landing_pad: bool) {
        self.enter_segments(|_, _, _| {});
        let mut misplaced = RegSet::EMPTY;
        for reg in exit.occupied.iter() {
            let value = exit.holder(reg);
            if let Some(segment) = self.segment(value).filter(|segment| segment.live_in) {
                if segment.resident_in && segment.planned != reg {
                    misplaced.insert(reg);
                }
                self.take(reg, value, exit.clean.contains(reg));
            }
        }
        // The unwinder's registers are not known to be taken until the pad's first instruction.
        if !is_landing_pad {
            self.move_to_planned(misplaced);
        }
    }

    fn start_join(&mut self, flow: &Flow, boundaries: &mut Boundaries) {
        let node = self.node;
        let reserved = flow.nodes[node].reserved();
        let mut in_memory = false;
        self.enter_segments(|walk, value, resident| match resident {
            Some(reg) if !(walk.regs.occupied | reserved).contains(reg) => {
                walk.take(reg, value, true)
            }
            _ => in_memory = true,
        });
        let is_forward = flow.predecessors(node).all(|edge| edge.from < node);
        if in_memory && is_forward {
            self.keep_common(flow, boundaries);
        }
        let params = self.func.blocks[flow.nodes[node].label].params;
        let mut defined = RegSet::EMPTY;
        for index in params.range() {
            let param = self.func.reg_lists[index];
            if let Some(reg) = self.location(param) {
                self.note_definition(param, reg);
                defined.insert(reg);
            }
        }
        // A value is clean if every edge seen so far leaves it so. One that is clean on entering a
        // loop stays so.
        for index in flow.predecessor_indices(node).filter(|&index| flow.edges[index].from < node) {
            let exit = &boundaries.exits[flow.edges[index].from];
            boundaries.unsaved[index] = exit.unsaved(self.ranges, node);
            for location in boundaries.unsaved[index]
                .iter()
                .map(|reg| self.ranges.values[exit.holder(reg)].location)
            {
                if location.is_physical() {
                    self.regs.clean.remove(location);
                }
            }
        }
        self.regs.clean -= defined;
    }

    /// Keeps the values that the plan leaves in memory, but that all predecessors happen to have in
    /// one register.
    fn keep_common(&mut self, flow: &Flow, boundaries: &Boundaries) {
        let mut exits = flow.predecessors(self.node).map(|edge| &boundaries.exits[edge.from]);
        let Some(first) = exits.next() else { return };
        let mut common = first.occupied - self.regs.occupied - flow.nodes[self.node].reserved();
        for exit in exits {
            let same = (common & exit.occupied)
                .iter()
                .filter(|&reg| exit.holder(reg) == first.holder(reg));
            common = same.fold(RegSet::EMPTY, RegSet::with);
        }
        for reg in common.iter() {
            let value = first.holder(reg);
            if self.segment(value).is_some_and(|segment| segment.live_in)
                && self.location(value).is_none()
            {
                self.take(reg, value, true);
            }
        }
    }

    /// The value's segment in this block, if the plan or its definition made it known.
    #[inline]
    fn segment(&self, value: Reg) -> Option<&Segment> {
        self.ranges.values[value]
            .current
            .map(|id| &self.ranges.segments[id])
            .filter(|segment| segment.node == self.node)
    }

    #[inline]
    fn location(&self, value: Reg) -> Option<Reg> {
        Some(self.ranges.values[value].location).filter(|reg| reg.is_physical())
    }

    /// Records when the value is read after this instruction, and returns whether it ever is.
    #[inline]
    fn advance(&mut self, value: Reg, mut next: Point) -> bool {
        let is_local = self.ranges.values[value].scope == Scope::Local;
        if next == NEVER && !is_local && self.segment(value).is_some_and(|segment| segment.live_out)
        {
            next = BEYOND;
        }
        self.ranges.values[value].next_use = next;
        next != NEVER
    }

    #[inline]
    fn is_dead(&self, value: Reg) -> bool {
        self.ranges.values[value].next_use == NEVER
    }

    #[inline]
    fn take(&mut self, reg: Reg, value: Reg, clean: bool) {
        self.regs.holders[reg.physical_index()] = value;
        self.regs.occupied.insert(reg);
        self.regs.clean =
            if clean { self.regs.clean.with(reg) } else { self.regs.clean.without(reg) };
        self.ranges.values[value].location = reg;
        self.code.written.insert(reg);
    }

    #[inline]
    fn release(&mut self, reg: Reg) {
        self.ranges.values[self.regs.holder(reg)].location = Reg::NONE;
        self.regs.occupied.remove(reg);
    }

    /// Readies a value that the current instruction defines for the choice of its register.
    #[inline]
    fn announce(&mut self, value: Reg, next: Point) {
        let data = &mut self.ranges.values[value];
        data.current = data.segments;
        self.advance(value, next);
    }

    /// Makes this the place where one store could stand for all evictions of the value.
    #[inline]
    fn note_definition(&mut self, value: Reg, reg: Reg) {
        let data = &mut self.ranges.values[value];
        (data.defined_at, data.defined_in) = (self.code.insts.len() as u32, reg);
        data.eviction_cost = -self.frequency - SIZE_COST;
    }

    /// Notes that the instruction just written left `value` in `reg`. Nothing can follow one that
    /// `may_leave`.
    #[inline]
    fn define(&mut self, value: Reg, reg: Reg, may_leave: bool) {
        self.note_definition(value, reg);
        let data = &mut self.ranges.values[value];
        let stored = data.scope == Scope::Pinned && !may_leave;
        if may_leave {
            data.eviction_cost = f32::NEG_INFINITY;
        }
        if stored {
            let store = self.code.store(&mut self.func.frame, self.ranges, value, reg);
            self.code.insert(store);
        }
        self.code.written.insert(reg);
        if !self.is_dead(value) {
            self.take(reg, value, stored);
        }
    }
}
