//! The allocator's output while it is being written, and the instructions that allocation inserts.

use cranelift_entity::PrimaryMap;

use super::ranges::{Ranges, SIZE_COST};
use crate::flow::{Flow, Node};
use crate::mir::{Frame, MachineFunction, Span, StackSlotData};
use crate::x86::{Address, Inst, Op, Reg, RegSet, Size, StackSlot};

/// Why an instruction is in the output.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Selected,
    Inserted,
    /// It stores this value as it loses its register, and is dropped if a store at the definition
    /// is cheaper.
    Eviction(Reg),
}

/// The code of one block.
#[derive(Clone, Copy, Default)]
pub(super) struct BlockCode {
    pub body: Span,
    /// The code of one of its edges, which goes before its jumps.
    pub tail: Span,
}

#[derive(Default)]
pub(super) struct Code {
    pub insts: Vec<Inst>,
    pub origins: Vec<Origin>,
    pub blocks: PrimaryMap<Node, BlockCode>,
    /// The edges that need a block of their own, by their index in the flow, with its code.
    pub split_edges: Vec<(usize, Span)>,
    /// The leaders of the webs that have a slot.
    pub spilled: Vec<Reg>,
    /// The value of each eviction store.
    pub evicted: Vec<Reg>,
    pub allocatable: RegSet,
    /// The registers that the output writes.
    pub written: RegSet,
    /// Whether it calls anything, or has assembly that might.
    pub calls: bool,
    /// Whether the code being written precedes the prologue, where the stores that stand for
    /// definitions go.
    pub frameless: bool,
}

impl Code {
    pub fn reset(&mut self, flow: &Flow, allocatable: RegSet) {
        self.insts.clear();
        self.origins.clear();
        self.blocks.clear();
        self.blocks.reserve(flow.nodes.len());
        self.split_edges.clear();
        self.spilled.clear();
        self.evicted.clear();
        (self.allocatable, self.written, self.calls) = (allocatable, RegSet::EMPTY, false);
    }

    #[inline]
    pub fn push(&mut self, inst: Inst, origin: Origin) {
        self.insts.push(inst);
        self.origins.push(origin);
    }

    #[inline]
    pub fn insert(&mut self, inst: Inst) {
        self.push(inst, Origin::Inserted);
    }

    #[inline]
    pub fn copy(&mut self, size: Size, to: Reg, from: Reg) {
        self.written.insert(to);
        self.insert(Inst::copy(size, to, from));
    }

    /// The spill slot of a value's web, and the size of every access to it.
    #[inline]
    pub fn home(
        &mut self,
        frame: &mut Frame,
        ranges: &mut Ranges,
        value: Reg,
    ) -> (StackSlot, Size) {
        let leader = ranges.values[value].leader;
        let web = &mut ranges.values[leader];
        if web.slot.is_none() {
            web.slot = spill_slot(frame, web.slot_size).into();
            self.spilled.push(leader);
        }
        (web.slot.unwrap(), web.slot_size)
    }

    /// Brings a value that is in no register into `reg`.
    pub fn load(&mut self, func: &mut MachineFunction, ranges: &mut Ranges, value: Reg, reg: Reg) {
        self.written.insert(reg);
        match func.remat_inst(value) {
            Some(recipe) if recipe.op == Op::Undef => {}
            Some(recipe) => self.insert(recipe.dst(reg)),
            None => {
                let (slot, size) = self.home(&mut func.frame, ranges, value);
                self.insert(Inst::load(size, reg, Address::slot(slot)));
            }
        }
    }

    /// The instruction that stores `reg` as the value's copy in memory.
    #[inline]
    pub fn store(&mut self, frame: &mut Frame, ranges: &mut Ranges, value: Reg, reg: Reg) -> Inst {
        let (slot, size) = self.home(frame, ranges, value);
        Inst::store(size, reg, Address::slot(slot))
    }

    /// Stores a value that is about to lose `reg`, at a place that runs this often.
    pub fn evict(
        &mut self,
        frame: &mut Frame,
        ranges: &mut Ranges,
        value: Reg,
        reg: Reg,
        frequency: f32,
    ) {
        let store = self.store(frame, ranges, value, reg);
        if self.frameless {
            return self.insert(store);
        }
        self.push(store, Origin::Eviction(value));
        self.evicted.push(value);
        ranges.values[value].eviction_cost += frequency + SIZE_COST;
    }
}

/// A new slot for a register of this size. Wider vectors are moved unaligned, which spares
/// realigning the stack.
pub(super) fn spill_slot(frame: &mut Frame, size: Size) -> StackSlot {
    frame.slots.push(StackSlotData {
        size: size.bytes().into(),
        align: size.bytes().min(16),
        is_spill: true,
        ..StackSlotData::default()
    })
}
