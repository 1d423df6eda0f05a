//! Edge resolution: the code that takes the registers from their state at the end of a block to the
//! state that a join expects, and that passes the join its arguments.
//!
//! ```text
//! value    exit of predecessor    entry of join    code on the edge
//! a        rax, dirty             memory           [slot a] = rax
//! b        rcx                    rax              rax = rcx
//! c        memory                 rcx              rcx = [slot c]
//! d        rdx, clean             memory           nothing
//! ```
//!
//! All of an edge's moves must appear to happen at once. So they are written in an order in which
//! none destroys the source of another:
//!
//! 1. stores of dirty values to their own slots;
//! 2. saving, in scratch slots, the values in slots that steps 3 and 5 overwrite;
//! 3. stores of arguments from registers to the slots of parameters;
//! 4. copies between registers, as a [`ParallelCopy`];
//! 5. copies from memory to the slots of parameters;
//! 6. reloads.
//!
//! The code goes at the end of the predecessor if that has no other successor, or if it is cheap
//! and harmless to the others. Only otherwise is the edge split. The stores of step 1 count in that
//! choice, although an early store may later replace them.

use gepard_ir::refill;

use super::intervals::LiveIntervals;
use super::local::{BlockStates, SavedState};
use super::output::{Output, SpillSlot, SplitEdge};
use super::parallel_copy::ParallelCopy;
use crate::flow::{CfgBlock, CfgEdge, MachineCfg};
use crate::mir::{MachineFunction, Reg, RegSet, Span};
use crate::x86::target::{self, Inst, Slot, Subtarget};

/// The most instructions that an edge may have placed before its branch, where the other side runs
/// them in vain. Two moves cost about as much as the jump that they save.
const MAX_SPECULATED_INSTS: usize = 2;

/// The least probability of such an edge. Below it, the other side wastes more than this one saves.
const MIN_SPECULATED_PROBABILITY: f32 = 0.3;

/// The most predecessors of the join that such an edge leads to. Where more edges meet, their
/// blocks tend to be equal, and tail merging makes them one.
const MAX_SPECULATED_PREDECESSORS: usize = 3;

/// Stands for no edge in [`Scratch::slot_written_by`].
const NO_EDGE: u32 = u32::MAX;

/// A move whose source is in no register at the end of the predecessor: it is in its spill slot, or
/// is rematerialized.
#[derive(Clone, Copy)]
struct MoveFromMemory {
    value: Reg,
    to: Destination,
    /// Where the value was saved, if the edge overwrites its slot.
    scratch_slot: Option<SpillSlot>,
}

#[derive(Clone, Copy)]
enum Destination {
    Register(Reg),
    /// The spill slot of this parameter, which the join expects in memory.
    ParameterSlot(Reg),
}

/// An argument that is in a register, for a parameter that the join expects in memory.
#[derive(Clone, Copy)]
struct ArgumentStore {
    param: Reg,
    from: Reg,
}

#[derive(Default)]
pub(super) struct Scratch {
    stores: Vec<ArgumentStore>,
    copies: ParallelCopy,
    from_memory: Vec<MoveFromMemory>,
    /// For each leader, the latest edge that passes a new value in the slot of its bundle.
    slot_written_by: Vec<u32>,
}

pub(super) fn run(
    func: &mut MachineFunction,
    cfg: &MachineCfg,
    live: &mut LiveIntervals,
    states: &BlockStates,
    output: &mut Output,
    scratch: &mut Scratch,
) {
    // Without block parameters no edge overwrites a slot, and the table can stay empty.
    let has_params = !func.reg_lists.is_empty();
    refill(&mut scratch.slot_written_by, if has_params { func.regs.len() } else { 0 }, NO_EDGE);

    for (block, entry) in states.joins() {
        if !cfg.predecessors(block).all(CfgEdge::is_forward) {
            make_live_in_intervals_current(live, block);
        }
        // While a join is resolved, each value's `location` is where the join expects it.
        for reg in entry.occupied {
            live.values[entry.value_in(reg)].location = reg;
        }
        for index in cfg.incoming_edges(block) {
            let edge = &cfg.edges[index];
            let exit = states.exit(edge.from);
            let dirty = if edge.is_forward() {
                states.dirty_on_edge[index]
            } else {
                exit.dirty_into(live, block)
            };
            let start = output.insts.len();
            output.frameless = cfg.blocks[edge.from].frameless;
            let edge_index = index as u32;
            EdgeResolver { func, cfg, live, output, scratch, edge, edge_index, exit, entry }
                .write_moves(dirty);

            let code = Span::new(start, output.insts.len());
            if code.is_empty() {
                continue;
            }
            let is_only_successor = func.only_jump(cfg.blocks[edge.from].label).is_some();
            if is_only_successor || can_speculate(cfg, edge, exit, output, code) {
                output.blocks[edge.from].edge_code = code;
            } else {
                output.split_edges.push(SplitEdge { index, code });
            }
        }
        for reg in entry.occupied {
            live.values[entry.value_in(reg)].location = Reg::NONE;
        }
    }
}

/// Prepares for [`SavedState::dirty_into`].
fn make_live_in_intervals_current(live: &mut LiveIntervals, block: CfgBlock) {
    let mut next = live.blocks[block].first_live_in;
    while let Some(id) = next.expand() {
        let interval = &live.intervals[id];
        live.values[interval.value].current_interval = id.into();
        next = interval.next_live_in;
    }
}

/// Whether the `code` of one side of a branch may as well run before the branch, which saves a
/// block and a jump.
fn can_speculate(
    cfg: &MachineCfg,
    edge: &CfgEdge,
    exit: SavedState<'_>,
    output: &Output,
    code: Span,
) -> bool {
    let predecessor = &cfg.blocks[edge.from];
    let is_profitable = code.len() <= MAX_SPECULATED_INSTS
        && edge.frequency >= predecessor.frequency * MIN_SPECULATED_PROBABILITY
        && cfg.predecessor_count(edge.to) <= MAX_SPECULATED_PREDECESSORS;
    // A block has room for the code of one edge only.
    let written = output.blocks[edge.from];
    if !is_profitable
        || !written.edge_code.is_empty()
        || predecessor.frameless != cfg.blocks[edge.to].frameless
    {
        return false;
    }
    let body = output.insts[written.body.range()].iter();
    let before_jump = body.filter(|inst| !target::is_meta(inst)).nth_back(1);
    // The other side must not notice, so only free registers may be written.
    let is_harmless =
        |inst: &Inst| target::is_cheap_move(inst) && !exit.occupied.contains(inst.reg(Slot::Dst));
    before_jump.is_some_and(target::is_conditional_branch)
        && output.insts[code.range()].iter().all(is_harmless)
}

/// A register that is borrowed for a copy from memory to memory.
struct ScratchRegister {
    reg: Reg,
    /// Where its contents are kept meanwhile, if it was not free.
    saved_in: Option<SpillSlot>,
}

struct EdgeResolver<'a> {
    func: &'a mut MachineFunction,
    cfg: &'a MachineCfg,
    live: &'a mut LiveIntervals,
    output: &'a mut Output,
    scratch: &'a mut Scratch,
    edge: &'a CfgEdge,
    edge_index: u32,
    /// The registers at the end of the predecessor.
    exit: SavedState<'a>,
    /// The registers as the join expects them.
    entry: SavedState<'a>,
}

impl EdgeResolver<'_> {
    /// Writes the edge's code. `dirty` are the predecessor's dirty registers that stay live.
    fn write_moves(&mut self, dirty: RegSet) {
        self.scratch.from_memory.clear();
        self.scratch.stores.clear();
        self.store_dirty_values(dirty);
        self.collect_moves();
        self.save_overwritten_slots();
        for &ArgumentStore { param, from } in &self.scratch.stores {
            self.output.store(&mut self.func.frame, self.live, param, from);
        }
        let in_use = self.exit.occupied | self.entry.occupied;
        self.scratch.copies.emit(in_use, &mut self.func.frame, self.output);
        if !self.scratch.from_memory.is_empty() {
            self.write_moves_from_memory();
        }
    }

    /// Stores the values that the join expects in memory, or in a clean register.
    fn store_dirty_values(&mut self, dirty: RegSet) {
        for reg in dirty {
            let value = self.exit.value_in(reg);
            let expected = self.live.values[value].location;
            if !expected.is_physical() || self.entry.clean.contains(expected) {
                self.store_evicted(value, reg);
            }
        }
    }

    fn store_evicted(&mut self, value: Reg, from: Reg) {
        let frequency = self.edge.frequency;
        self.output.store_evicted(&mut self.func.frame, self.live, value, from, frequency);
    }

    /// Lists a move for each parameter, and for each other value that the join has in a register.
    #[inline]
    fn collect_moves(&mut self) {
        let mut param_regs = RegSet::EMPTY;
        let params = self.func.blocks[self.cfg.blocks[self.edge.to].label].params;
        for (param_index, arg_index) in params.range().zip(self.edge.args.range()) {
            let param = self.func.reg_lists[param_index];
            let arg = self.func.reg_lists[arg_index];
            let info = &self.live.values[param];
            let is_used = info.first_interval.is_some();
            if let Some(reg) = info.location.as_physical() {
                param_regs.insert(reg);
                self.pass_in_register(arg, reg);
            } else if is_used {
                self.pass_in_memory(arg, param);
            }
        }
        for reg in self.entry.occupied - param_regs {
            self.pass_in_register(self.entry.value_in(reg), reg);
        }
    }

    #[inline]
    fn pass_in_register(&mut self, value: Reg, to: Reg) {
        match self.exit.find(value, to) {
            Some(from) => self.scratch.copies.add(self.live.values[value].size, to, from),
            None => self.add_move_from_memory(value, Destination::Register(to)),
        }
    }

    fn add_move_from_memory(&mut self, value: Reg, to: Destination) {
        self.scratch.from_memory.push(MoveFromMemory { value, to, scratch_slot: None });
    }

    fn pass_in_memory(&mut self, arg: Reg, param: Reg) {
        let leader = self.live.values[param].leader;
        let location = self.exit.find(arg, Reg::NONE);
        if self.live.values[arg].leader == leader {
            // Coalescing gave both the same slot, so it is enough for the argument to be spilled.
            if let Some(reg) = location
                && !self.exit.clean.contains(reg)
            {
                self.store_evicted(arg, reg);
            }
            return;
        }
        match location {
            Some(from) => self.scratch.stores.push(ArgumentStore { param, from }),
            None => self.add_move_from_memory(arg, Destination::ParameterSlot(param)),
        }
        self.scratch.slot_written_by[leader.virtual_index()] = self.edge_index;
    }

    /// Copies aside each value that is to be read from a slot that this edge also writes. That
    /// happens when spilled parameters are swapped around a loop.
    fn save_overwritten_slots(&mut self) {
        for index in 0..self.scratch.from_memory.len() {
            let value = self.scratch.from_memory[index].value;
            let leader = self.live.values[value].leader;
            if self.scratch.slot_written_by.get(leader.virtual_index()) != Some(&self.edge_index) {
                continue;
            }
            let slot = self.output.spill_slot(&mut self.func.frame, self.live, value);
            let scratch_slot = self.output.acquire_scratch_slot(&mut self.func.frame, slot.size);
            let borrowed = self.borrow_register(value, self.exit.occupied);
            self.output.emit(slot.load(borrowed.reg));
            self.output.emit(scratch_slot.store(borrowed.reg));
            self.give_back(borrowed);
            self.scratch.from_memory[index].scratch_slot = Some(scratch_slot);
        }
    }

    /// Writes the moves from memory to memory, and then the reloads. In that order, the former can
    /// borrow the registers of the latter.
    fn write_moves_from_memory(&mut self) {
        let mut filled = self.entry.occupied;
        for pending in &self.scratch.from_memory {
            if let Destination::Register(reg) = pending.to {
                filled.remove(reg);
            }
        }
        for index in 0..self.scratch.from_memory.len() {
            let pending = self.scratch.from_memory[index];
            if let Destination::ParameterSlot(param) = pending.to {
                self.copy_to_parameter_slot(pending, param, filled);
            }
        }
        for index in 0..self.scratch.from_memory.len() {
            let pending = self.scratch.from_memory[index];
            if let Destination::Register(reg) = pending.to {
                self.load(pending, reg);
            }
        }
    }

    fn copy_to_parameter_slot(&mut self, pending: MoveFromMemory, param: Reg, in_use: RegSet) {
        // An undefined value or a small constant needs no register.
        if let Some(&remat) = self.func.remat_inst(pending.value) {
            let spill = self.output.spill_slot(&mut self.func.frame, self.live, param);
            if target::is_undefined(&remat) {
                return;
            }
            if let Some(store) = target::spill_constant(spill.size, &remat, spill.slot) {
                self.output.emit(store);
                return;
            }
        }
        let borrowed = self.borrow_register(pending.value, in_use);
        self.load(pending, borrowed.reg);
        self.output.store(&mut self.func.frame, self.live, param, borrowed.reg);
        self.give_back(borrowed);
    }

    fn load(&mut self, pending: MoveFromMemory, to: Reg) {
        match pending.scratch_slot {
            Some(slot) => {
                self.output.emit(slot.load(to));
                self.output.release_scratch_slot(slot);
            }
            None => self.output.reload(self.func, self.live, pending.value, to),
        }
    }

    /// Borrows a register of the class of `value`. If all are `in_use`, one is saved first.
    fn borrow_register(&mut self, value: Reg, in_use: RegSet) -> ScratchRegister {
        let reserved = self.cfg.blocks[self.edge.to].reserved_at_entry();
        let usable = (self.output.allocatable & RegSet::of_class(value.class())) - reserved;
        let free = usable - in_use;
        // Prefer one that the prologue need not save for this alone.
        if let Some(reg) = (free - self.live.unused_callee_saved).first().or(free.first()) {
            self.output.usage.written.insert(reg);
            return ScratchRegister { reg, saved_in: None };
        }
        let reg = usable.first().expect("each class has registers");
        let size = Subtarget::of(self.func).register_size(reg.class());
        let slot = self.output.acquire_scratch_slot(&mut self.func.frame, size);
        self.output.emit(slot.store(reg));
        ScratchRegister { reg, saved_in: Some(slot) }
    }

    fn give_back(&mut self, borrowed: ScratchRegister) {
        if let Some(slot) = borrowed.saved_in {
            self.output.emit(slot.load(borrowed.reg));
            self.output.release_scratch_slot(slot);
        }
    }
}
