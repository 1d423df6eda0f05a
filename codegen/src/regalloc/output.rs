//! The allocated code while it is being written, and the spills and reloads that go into it.
//!
//! Blocks are written first and the code of edges afterwards, all into one vector. In the end
//! [`rewrite`](super::rewrite) puts the pieces in order.

use cranelift_entity::PrimaryMap;

use super::cost;
use super::intervals::LiveIntervals;
use crate::flow::{CfgBlock, MachineCfg};
use crate::frame::RegisterUsage;
use crate::mir::{Frame, MachineFunction, Reg, RegSet, Span, StackSlot, StackSlotData};
use crate::x86::target::{self, Inst, Size};

/// Why an instruction is in the output.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum InstOrigin {
    /// It was in the input.
    Selected,
    /// The allocator added it.
    Inserted,
    /// It stores this value as the value loses its register. It is provisional: `rewrite` drops it
    /// if one store after the definition is cheaper.
    Eviction(Reg),
}

/// The output for one block.
#[derive(Clone, Copy, Default)]
pub(super) struct BlockOutput {
    pub body: Span,
    /// The code of one of its outgoing edges, which is to go before the block's branches.
    pub edge_code: Span,
}

/// An edge whose code needs a block of its own.
#[derive(Clone, Copy)]
pub(super) struct SplitEdge {
    /// Its position in [`MachineCfg::edges`].
    pub index: usize,
    pub code: Span,
}

/// A spill slot, and the size of every store to it and reload from it.
#[derive(Clone, Copy)]
pub(super) struct SpillSlot {
    pub slot: StackSlot,
    pub size: Size,
}

impl SpillSlot {
    /// Adds a slot to the frame.
    pub fn new(frame: &mut Frame, size: Size) -> SpillSlot {
        let slot = frame.slots.push(StackSlotData {
            size: size.bytes().into(),
            align: alignment(size),
            is_spill: true,
            ..StackSlotData::default()
        });
        SpillSlot { slot, size }
    }

    /// In bytes.
    pub fn alignment(self) -> u32 {
        alignment(self.size)
    }

    #[inline]
    pub fn store(self, from: Reg) -> Inst {
        target::spill(self.size, from, self.slot)
    }

    #[inline]
    pub fn load(self, to: Reg) -> Inst {
        target::reload(self.size, to, self.slot)
    }
}

/// Vectors that are wider than the stack's alignment are spilled unaligned, which saves realigning
/// the stack.
fn alignment(size: Size) -> u32 {
    size.bytes().min(target::STACK_ALIGN)
}

#[derive(Default)]
pub(super) struct Output {
    pub insts: Vec<Inst>,
    /// Parallel to `insts`.
    pub origins: Vec<InstOrigin>,
    pub blocks: PrimaryMap<CfgBlock, BlockOutput>,
    pub split_edges: Vec<SplitEdge>,
    /// The leaders of the bundles that have a spill slot.
    pub spilled_bundles: Vec<Reg>,
    /// The value of each [`InstOrigin::Eviction`].
    pub evicted_values: Vec<Reg>,
    /// Slots that held a register for a few instructions, and are free again.
    free_scratch_slots: Vec<SpillSlot>,
    /// The registers that the code may use.
    pub allocatable: RegSet,
    pub usage: RegisterUsage,
    /// Whether the code being written runs before the prologue of a shrink-wrapped function.
    pub frameless: bool,
}

impl Output {
    pub fn reset(&mut self, cfg: &MachineCfg, allocatable: RegSet) {
        self.insts.clear();
        self.origins.clear();
        self.blocks.clear();
        self.blocks.reserve(cfg.blocks.len());
        self.split_edges.clear();
        self.spilled_bundles.clear();
        self.evicted_values.clear();
        self.free_scratch_slots.clear();
        self.allocatable = allocatable;
        self.usage = RegisterUsage::default();
    }

    #[inline]
    pub fn push(&mut self, inst: Inst, origin: InstOrigin) {
        self.insts.push(inst);
        self.origins.push(origin);
    }

    /// Appends an instruction that was not in the input.
    #[inline]
    pub fn emit(&mut self, inst: Inst) {
        self.push(inst, InstOrigin::Inserted);
    }

    #[inline]
    pub fn emit_copy(&mut self, size: Size, to: Reg, from: Reg) {
        self.usage.written.insert(to);
        self.emit(target::copy(size, to, from));
    }

    /// A slot for use within one run of inserted instructions. Those are reused, so that the frame
    /// does not grow with the number of edges.
    pub fn acquire_scratch_slot(&mut self, frame: &mut Frame, size: Size) -> SpillSlot {
        match self.free_scratch_slots.iter().rposition(|slot| slot.size == size) {
            Some(index) => self.free_scratch_slots.swap_remove(index),
            None => SpillSlot::new(frame, size),
        }
    }

    pub fn release_scratch_slot(&mut self, slot: SpillSlot) {
        self.free_scratch_slots.push(slot);
    }

    /// The spill slot of a value's bundle. It is made when it is first asked for.
    #[inline]
    pub fn spill_slot(
        &mut self,
        frame: &mut Frame,
        live: &mut LiveIntervals,
        value: Reg,
    ) -> SpillSlot {
        let leader = live.values[value].leader;
        let bundle = &mut live.values[leader];
        if bundle.spill_slot.is_none() {
            bundle.spill_slot = SpillSlot::new(frame, bundle.spill_size).slot.into();
            self.spilled_bundles.push(leader);
        }
        SpillSlot { slot: bundle.spill_slot.unwrap(), size: bundle.spill_size }
    }

    /// Brings a value that is in no register into `to`, from its slot or by rematerializing it.
    pub fn reload(
        &mut self,
        func: &mut MachineFunction,
        live: &mut LiveIntervals,
        value: Reg,
        to: Reg,
    ) {
        self.usage.written.insert(to);
        match func.remat_inst(value) {
            Some(remat) if target::is_undefined(remat) => {}
            Some(remat) => self.emit(target::rematerialize(remat, to)),
            None => {
                let slot = self.spill_slot(&mut func.frame, live, value);
                self.emit(slot.load(to));
            }
        }
    }

    /// Stores `from` in the spill slot of `value`. Unlike an eviction's store, this one is final.
    #[inline]
    pub fn store(&mut self, frame: &mut Frame, live: &mut LiveIntervals, value: Reg, from: Reg) {
        let slot = self.spill_slot(frame, live, value);
        self.emit(slot.store(from));
    }

    /// Stores a value that is about to lose its register, at a place that runs this often.
    pub fn store_evicted(
        &mut self,
        frame: &mut Frame,
        live: &mut LiveIntervals,
        value: Reg,
        from: Reg,
        frequency: f32,
    ) {
        if self.frameless {
            // The store that could replace this one would come after the prologue: too late.
            self.store(frame, live, value, from);
            return;
        }
        let slot = self.spill_slot(frame, live, value);
        self.push(slot.store(from), InstOrigin::Eviction(value));
        self.evicted_values.push(value);
        live.values[value].saving_from_early_store += cost::memory_access(frequency);
    }
}
