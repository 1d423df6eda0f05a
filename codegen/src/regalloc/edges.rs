//! The code that takes the registers at the end of a block to what a join expects, and passes its
//! arguments.
//!
//! All of an edge's transfers must seem to happen at once. They are done in an order in which none
//! destroys another's source: stores from registers, copies between registers, copies between
//! slots, loads.

use super::assign::{Boundaries, Registers};
use super::code::{Code, spill_slot};
use super::moves::ParallelCopy;
use super::ranges::Ranges;
use crate::flow::{Flow, FlowEdge};
use crate::mir::{MachineFunction, Span};
use crate::x86::{Address, Form, Inst, Op, Props, Reg, RegClass, RegSet, Size, Slot, StackSlot};

/// The most instructions, the least probability and the largest join of an edge whose code goes
/// before its branch.
const HOISTED_INSTS: usize = 2;
const HOISTED_SHARE: f32 = 0.3;
const HOISTED_JOIN: usize = 3;

/// A value that is in no register at the end of the predecessor, and who gets it.
#[derive(Clone, Copy)]
struct Fetch {
    value: Reg,
    /// A physical register, or a parameter that lives in memory.
    to: Reg,
    /// Where the value was put because the edge overwrites its slot.
    parked: Option<StackSlot>,
}

#[derive(Default)]
pub(super) struct Scratch {
    copies: ParallelCopy,
    fetches: Vec<Fetch>,
    /// Parameters that live in memory, and the registers that their arguments are in.
    stores: Vec<(Reg, Reg)>,
    /// For each web, the last edge that wrote its slot.
    written_by: Vec<u32>,
}

pub(super) fn resolve(
    func: &mut MachineFunction,
    flow: &Flow,
    ranges: &mut Ranges,
    boundaries: &Boundaries,
    code: &mut Code,
    scratch: &mut Scratch,
) {
    gepard_ir::refill(
        &mut scratch.written_by,
        if func.reg_lists.is_empty() { 0 } else { func.regs.len() },
        u32::MAX,
    );
    for (node, entry) in &boundaries.joins {
        let comes_back = flow.predecessors(*node).any(|edge| edge.from >= *node);
        let mut next = if comes_back { ranges.blocks[*node].live_in } else { None.into() };
        while let Some(id) = next.expand() {
            ranges.values[ranges.segments[id].value].current = next;
            next = ranges.segments[id].neighbour;
        }
        entry.occupied.iter().for_each(|reg| ranges.values[entry.holder(reg)].location = reg);
        for index in flow.predecessor_indices(*node) {
            let edge = &flow.edges[index];
            let start = code.insts.len();
            code.frameless = flow.nodes[edge.from].frameless;
            let exit = &boundaries.exits[edge.from];
            let unsaved = if edge.from < *node {
                boundaries.unsaved[index]
            } else {
                exit.unsaved(ranges, *node)
            };
            Transfer { func, flow, ranges, code, scratch, edge, index: index as u32, exit, entry }
                .write(unsaved);
            let span = Span::new(start, code.insts.len());
            if span.is_empty() {
                continue;
            }
            if func.only_jump(flow.nodes[edge.from].label).is_some()
                || can_go_before_branch(flow, edge, exit, code, span)
            {
                code.blocks[edge.from].tail = span;
            } else {
                code.split_edges.push((index, span));
            }
        }
        entry.occupied.iter().for_each(|reg| ranges.values[entry.holder(reg)].location = Reg::NONE);
    }
}

/// Whether the code of one side of a branch is so slight and harmless that both sides may as well
/// run it, which saves a block and a jump. Where many edges meet it is not, since they may share
/// their blocks.
fn can_go_before_branch(
    flow: &Flow,
    edge: &FlowEdge,
    exit: &Registers,
    code: &Code,
    span: Span,
) -> bool {
    let (block, from) = (code.blocks[edge.from], &flow.nodes[edge.from]);
    let mut selected =
        code.insts[block.body.range()].iter().rev().filter(|inst| !inst.has(Props::NOTE));
    let is_harmless = |inst: &Inst| {
        let is_cheap = matches!(
            (inst.op, inst.form()),
            (Op::Copy | Op::Lea | Op::VectorZero, _) | (Op::Mov, Form::Imm)
        );
        is_cheap && !exit.occupied.contains(inst.reg(Slot::Dst))
    };
    span.len() <= HOISTED_INSTS
        && block.tail.is_empty()
        && edge.frequency >= from.frequency * HOISTED_SHARE
        && flow.predecessor_count(edge.to) <= HOISTED_JOIN
        && from.frameless == flow.nodes[edge.to].frameless
        && selected.nth(1).is_some_and(|inst| inst.op == Op::Jcc)
        && code.insts[span.range()].iter().all(is_harmless)
}

/// The work on one edge. Meanwhile each value's `location` is where the successor expects it.
struct Transfer<'a> {
    func: &'a mut MachineFunction,
    flow: &'a Flow,
    ranges: &'a mut Ranges,
    code: &'a mut Code,
    scratch: &'a mut Scratch,
    edge: &'a FlowEdge,
    index: u32,
    exit: &'a Registers,
    entry: &'a Registers,
}

impl Transfer<'_> {
    fn write(&mut self, unsaved: RegSet) {
        self.scratch.fetches.clear();
        self.scratch.stores.clear();
        self.store_evicted(unsaved);
        let mut defined = RegSet::EMPTY;
        let params = self.func.blocks[self.flow.nodes[self.edge.to].label].params;
        for (param, arg) in params.range().zip(self.edge.args.range()) {
            let (param, arg) = (self.func.reg_lists[param], self.func.reg_lists[arg]);
            let data = &self.ranges.values[param];
            if data.location.is_physical() {
                defined.insert(data.location);
                self.pass_in_register(arg, data.location);
            } else if data.segments.is_some() {
                self.pass_in_memory(arg, param);
            }
        }
        for reg in (self.entry.occupied - defined).iter() {
            self.pass_in_register(self.entry.holder(reg), reg);
        }
        self.park_overwritten();
        for index in 0..self.scratch.stores.len() {
            let (param, reg) = self.scratch.stores[index];
            let store = self.code.store(&mut self.func.frame, self.ranges, param, reg);
            self.code.insert(store);
        }
        self.scratch.copies.emit(&mut self.func.frame, self.code);
        if !self.scratch.fetches.is_empty() {
            self.fetch();
        }
    }

    /// Stores the values that the successor expects in memory.
    fn store_evicted(&mut self, unsaved: RegSet) {
        for reg in unsaved.iter() {
            let value = self.exit.holder(reg);
            let location = self.ranges.values[value].location;
            if !location.is_physical() || self.entry.clean.contains(location) {
                self.code.evict(&mut self.func.frame, self.ranges, value, reg, self.edge.frequency);
            }
        }
    }

    #[inline]
    fn pass_in_register(&mut self, value: Reg, to: Reg) {
        match self.exit.find(value, to) {
            Some(from) => self.scratch.copies.add(self.ranges.values[value].size, to, from),
            None => self.scratch.fetches.push(Fetch { value, to, parked: None }),
        }
    }

    fn pass_in_memory(&mut self, arg: Reg, param: Reg) {
        let web = self.ranges.values[param].leader;
        let same_slot = self.ranges.values[arg].leader == web;
        match self.exit.find(arg, Reg::NONE) {
            Some(reg) if same_slot && !self.exit.clean.contains(reg) => {
                return self.code.evict(
                    &mut self.func.frame,
                    self.ranges,
                    arg,
                    reg,
                    self.edge.frequency,
                );
            }
            _ if same_slot => return,
            Some(reg) => self.scratch.stores.push((param, reg)),
            None => self.scratch.fetches.push(Fetch { value: arg, to: param, parked: None }),
        }
        self.scratch.written_by[web.virtual_index()] = self.index;
    }

    /// Copies aside the values that are fetched from a slot that this edge writes.
    fn park_overwritten(&mut self) {
        for index in 0..self.scratch.fetches.len() {
            let value = self.scratch.fetches[index].value;
            let web = self.ranges.values[value].leader;
            if self.scratch.written_by.get(web.virtual_index()) == Some(&self.index) {
                let (slot, size) = self.code.home(&mut self.func.frame, self.ranges, value);
                let parked = spill_slot(&mut self.func.frame, size);
                self.with_spare(value, self.exit.occupied, |transfer, spare| {
                    transfer.code.insert(Inst::load(size, spare, Address::slot(slot)));
                    transfer.code.insert(Inst::store(size, spare, Address::slot(parked)));
                });
                self.scratch.fetches[index].parked = Some(parked);
            }
        }
    }

    fn fetch(&mut self) {
        let to_load = self.scratch.fetches.iter().filter(|fetch| fetch.to.is_physical());
        let filled = to_load.fold(self.entry.occupied, |set, fetch| set.without(fetch.to));
        for index in 0..self.scratch.fetches.len() {
            let fetch = self.scratch.fetches[index];
            if fetch.to.is_virtual() && !self.store_constant(fetch) {
                self.with_spare(fetch.value, filled, |transfer, spare| {
                    transfer.load(fetch, spare);
                    let store = transfer.code.store(
                        &mut transfer.func.frame,
                        transfer.ranges,
                        fetch.to,
                        spare,
                    );
                    transfer.code.insert(store);
                });
            }
        }
        for index in 0..self.scratch.fetches.len() {
            let fetch = self.scratch.fetches[index];
            if fetch.to.is_physical() {
                self.load(fetch, fetch.to);
            }
        }
    }

    fn load(&mut self, fetch: Fetch, reg: Reg) {
        match fetch.parked {
            Some(parked) => {
                let (_, size) = self.code.home(&mut self.func.frame, self.ranges, fetch.value);
                self.code.insert(Inst::load(size, reg, Address::slot(parked)));
            }
            None => self.code.load(self.func, self.ranges, fetch.value, reg),
        }
    }

    /// Passes an undefined value or a small constant without a register, if that is what is
    /// fetched.
    fn store_constant(&mut self, fetch: Fetch) -> bool {
        let Some(&recipe) = self.func.remat_inst(fetch.value) else { return false };
        let (slot, size) = self.code.home(&mut self.func.frame, self.ranges, fetch.to);
        let extends_alike = recipe.imm >= 0 || recipe.size >= size;
        if recipe.op == Op::Mov && recipe.form() == Form::Imm && extends_alike {
            self.code.insert(Inst::new(Op::Mov, size).imm_to_mem(recipe.imm, Address::slot(slot)));
            return true;
        }
        recipe.op == Op::Undef
    }

    /// Lends `work` a register of the class of `value`. If all are `in_use`, one is saved
    /// meanwhile.
    fn with_spare(&mut self, value: Reg, in_use: RegSet, work: impl FnOnce(&mut Self, Reg)) {
        let usable = (self.code.allocatable & RegSet::of_class(value.class()))
            - self.flow.nodes[self.edge.to].reserved();
        let free = usable - in_use;
        if let Some(spare) = (free - self.ranges.untouched).first().or(free.first()) {
            self.code.written.insert(spare);
            return work(self, spare);
        }
        let spare = usable.first().expect("each class has registers");
        let size = match spare.class() {
            RegClass::General => Size::S64,
            RegClass::Vector if self.func.vex => Size::S256,
            RegClass::Vector => Size::S128,
        };
        let saved = Address::slot(spill_slot(&mut self.func.frame, size));
        self.code.insert(Inst::store(size, spare, saved));
        work(self, spare);
        self.code.insert(Inst::load(size, spare, saved));
    }
}
