//! The allocator for -O0: one backward pass, like LLVM's `RegAllocFast`. It needs no liveness, no
//! control flow graph and no look-ahead.
//!
//! Going backwards, a value gets a register at its last use and frees it at its definition. So a
//! fixed use is seen before a register is chosen. When a value loses its register, to a call or at
//! the start of a block, a reload is written there, and its definition later gets a store. Only
//! caller-saved registers are used.
//!
//! ```text
//! before           after                 read upwards
//! a = ...          rax = ...             3. the definition stores a, since a has a slot
//!                  [slot a] = rax
//! call f           call f
//!                  rdi = [slot a]        2. the call clobbers rdi, so a is reloaded after it
//! call g(a{rdi})   call g                1. a is expected in rdi
//! ```
//!
//! **Everything here is written in reverse:** what is pushed later runs earlier.
//!
//! Each block parameter has a *phi slot*. Predecessors store the argument there before they jump,
//! and the block loads it on entry. So no edge ever needs code.
//!
//! Gives up on inline assembly and unusual calling conventions: see [`supports`].

use cranelift_entity::packed_option::PackedOption;
use gepard_ir::refill;
use smallvec::SmallVec;

use super::checker::Checker;
use super::output::{InstOrigin, SpillSlot};
use crate::frame::RegisterUsage;
use crate::mir::{Label, MachineFunction, OperandList, PerReg, Reg, RegSet, Span, StackSlot};
use crate::x86::target::{self, Inst, SCRATCH_REGISTERS, SOURCE_SLOTS, Slot, Subtarget};

/// Room for the register arguments and results of nearly any call, without a heap allocation.
const INLINE_FIXED_OPERANDS: usize = 16;

#[derive(Clone, Copy)]
struct ValueState {
    /// The register in which the code written so far expects it, or [`Reg::NONE`].
    location: Reg,
    /// Its spill slot, if it is reloaded anywhere.
    spill_slot: PackedOption<StackSlot>,
    /// For a parameter, the slot in which its arguments are passed.
    phi_slot: PackedOption<StackSlot>,
    /// Whether its definition has been written.
    is_defined: bool,
}

/// An operand that must be in a particular register.
#[derive(Clone, Copy)]
struct FixedOperand {
    value: Reg,
    reg: Reg,
    is_def: bool,
}

type FixedOperands = SmallVec<[FixedOperand; INLINE_FIXED_OPERANDS]>;

#[derive(Default)]
pub(super) struct Scratch {
    values: Vec<ValueState>,
    /// The output, last instruction first.
    reversed: Vec<Inst>,
    /// Each block's part of `reversed`, last block first.
    block_spans: Vec<Span>,
}

/// Whether this allocator can handle `func`: it has the C convention, and every operand in an
/// operand list is in a fixed register other than the frame pointer.
pub(crate) fn supports(func: &MachineFunction) -> bool {
    let is_supported = |fixed: Option<Reg>| fixed.is_some_and(|reg| reg != target::FRAME_POINTER);
    func.assembly.is_empty()
        && func.frame.callee_saved == target::CALLEE_SAVED
        && func.operands.iter().all(|operand| is_supported(operand.fixed()))
}

pub(super) fn run(
    func: &mut MachineFunction,
    scratch: &mut Scratch,
    checker: Option<&mut Checker>,
) -> RegisterUsage {
    let Scratch { values, reversed, block_spans } = scratch;
    let unseen = ValueState {
        location: Reg::NONE,
        spill_slot: None.into(),
        phi_slot: None.into(),
        is_defined: false,
    };
    refill(values, func.regs.len(), unseen);
    let mut allocator = FastAllocator {
        subtarget: Subtarget::of(func),
        func,
        values,
        reversed,
        checker,
        contents: PerReg::filled(Reg::NONE),
        occupied: RegSet::EMPTY,
        usage: RegisterUsage::default(),
        missed_store: false,
        wrote_block_entry: false,
    };
    // Selection nearly always fills a definition's block before those of its uses. If it did not,
    // a store may have been missed, and a second round knows every value that needs one.
    allocator.allocate_blocks(block_spans);
    while allocator.missed_store {
        allocator.allocate_blocks(block_spans);
    }
    let FastAllocator { usage, checker, .. } = allocator;

    // Turn the output the right way round.
    if let Some(checker) = checker {
        checker.is_inserted.reverse();
    }
    func.insts.clear();
    func.insts.extend(reversed.iter().rev());
    let total = reversed.len() as u32;
    for (&block, span) in func.filled.iter().rev().zip(block_spans.iter()) {
        func.blocks[block].insts = Span { start: total - span.end, end: total - span.start };
    }
    for operand in &mut func.operands {
        operand.reg = operand.allowed.first().unwrap_or(Reg::NONE);
    }
    usage
}

struct FastAllocator<'a> {
    func: &'a mut MachineFunction,
    subtarget: Subtarget,
    values: &'a mut [ValueState],
    reversed: &'a mut Vec<Inst>,
    checker: Option<&'a mut Checker>,
    /// The value that the code written so far expects in each occupied register.
    contents: PerReg<Reg>,
    occupied: RegSet,
    usage: RegisterUsage,
    /// Whether some value got a slot after its definition had been written.
    missed_store: bool,
    /// Whether the current block's entry code has been written already, after its `Receive`.
    wrote_block_entry: bool,
}

impl FastAllocator<'_> {
    fn allocate_blocks(&mut self, block_spans: &mut Vec<Span>) {
        self.missed_store = false;
        self.reversed.clear();
        if let Some(checker) = &mut self.checker {
            checker.is_inserted.clear();
        }
        block_spans.clear();
        for index in (0..self.func.filled.len()).rev() {
            let start = self.reversed.len();
            self.allocate_block(self.func.filled[index]);
            block_spans.push(Span::new(start, self.reversed.len()));
        }
    }

    fn allocate_block(&mut self, block: Label) {
        let mut insts = self.func.blocks[block].insts;
        if self.func.block_edges(block).iter().any(|edge| !edge.args.is_empty()) {
            insts.end = self.allocate_terminators(block, insts);
        }
        self.wrote_block_entry = false;
        for index in insts.range().rev() {
            self.allocate_inst(block, self.func.insts[index]);
        }
        if !self.wrote_block_entry {
            self.write_block_entry(block, RegSet::EMPTY);
        }
    }

    /// Writes the branches at the end of a block, and before them the stores of the arguments.
    /// Returns where the rest of `insts` ends.
    fn allocate_terminators(&mut self, block: Label, mut insts: Span) -> u32 {
        while let Some(&last) = self.func.insts[insts.range()].last()
            && (target::is_branch(&last) || target::is_source_location(&last))
        {
            self.allocate_inst(block, last);
            insts.end -= 1;
        }
        let call = self.func.insts[insts.range()].last().and_then(OperandList::of);
        let unwind = call.and_then(|list| self.func.operand_lists[list].unwind);
        let landing_pad = unwind.map(|unwind| unwind.pad);
        self.store_arguments(block, |successor| Some(successor) != landing_pad);
        // The arguments of a landing pad must be stored before the call that may throw.
        if landing_pad.is_some() {
            insts.end -= 1;
            self.allocate_inst(block, self.func.insts[insts.end as usize]);
            self.store_arguments(block, |successor| Some(successor) == landing_pad);
        }
        insts.end
    }

    #[inline]
    fn allocate_inst(&mut self, block: Label, inst: Inst) {
        if target::is_constrained(&inst) {
            self.allocate_constrained(block, inst);
        } else {
            self.allocate_operands(inst, RegSet::EMPTY);
        }
    }

    /// Writes an instruction, with registers outside `blocked` for the operands that are still
    /// virtual.
    #[inline(always)]
    fn allocate_operands(&mut self, mut inst: Inst, mut blocked: RegSet) {
        let mut tied_source = None;
        if inst.reg(Slot::Dst).is_virtual() {
            let reg = self.define(inst.reg(Slot::Dst), blocked);
            inst.regs[Slot::Dst as usize] = reg;
            if self.subtarget.is_tied(&inst) {
                tied_source = Some(self.resolve_alias(inst.reg(Slot::A)));
                inst.regs[Slot::A as usize] = reg;
                blocked.insert(reg);
            }
        }
        let mut rematerialized = RegSet::EMPTY;
        for slot in SOURCE_SLOTS {
            if inst.reg(slot).is_virtual() {
                let value = self.resolve_alias(inst.reg(slot));
                let reg = self.use_anywhere(value, blocked, &mut rematerialized);
                inst.regs[slot as usize] = reg;
                blocked.insert(reg);
            }
        }
        self.push(inst, InstOrigin::Selected);
        if let Some(value) = tied_source {
            self.use_in(value, inst.reg(Slot::Dst));
        }
        for reg in rematerialized {
            self.reload(reg);
        }
    }

    fn allocate_constrained(&mut self, block: Label, mut inst: Inst) {
        let list = self.func.operand_list_or_empty(&inst);
        let mut fixed = FixedOperands::new();
        self.collect_fixed_operands(&mut inst, list.operands, &mut fixed);
        let mut sources = RegSet::EMPTY;
        let mut results = RegSet::EMPTY;
        let mut results_in_place = RegSet::EMPTY;
        for operand in &fixed {
            if !operand.is_def {
                sources.insert(operand.reg);
                continue;
            }
            results.insert(operand.reg);
            if self.location(operand.value) == Some(operand.reg) {
                results_in_place.insert(operand.reg);
            }
        }
        let clobbers = inst.clobbers() | list.clobbers;
        if target::falls_through(&inst) {
            self.usage.written |= clobbers;
        }
        self.usage.written |= results | sources;
        self.usage.calls |= inst.may_call();

        // Nothing may precede a `Receive`, so the block's entry code goes after it.
        if target::is_receive(&inst) {
            let locations = fixed.iter().filter_map(|operand| self.location(operand.value));
            self.write_block_entry(block, locations.fold(RegSet::EMPTY, RegSet::with));
            self.wrote_block_entry = true;
        }

        // What later code expects in an overwritten register is reloaded after the instruction. A
        // result can be copied there instead, unless another result appears in that register.
        let is_result = |value| fixed.iter().any(|it| it.is_def && it.value == value);
        for reg in (clobbers | results | sources) & (self.occupied - results_in_place) {
            if results.contains(reg) || !is_result(self.contents[reg]) {
                self.reload(reg);
            }
        }
        for result in fixed.iter().filter(|operand| operand.is_def) {
            self.define_in(result.value, result.reg);
        }

        let mut blocked = sources | inst.early_clobbers();
        if inst.is_def(Slot::B) && inst.reg(Slot::B).is_virtual() {
            // A second result needs a register that neither the first nor any source has.
            let first = self.location(inst.reg(Slot::Dst));
            let avoided = first.map_or(blocked, |reg| blocked.with(reg));
            let reg = self.define(inst.reg(Slot::B), avoided);
            inst = inst.with(Slot::B, reg);
            blocked.insert(reg);
        }
        self.allocate_operands(inst, blocked);
        for source in fixed.iter().filter(|operand| !operand.is_def) {
            let value = self.resolve_alias(source.value);
            self.use_in(value, source.reg);
        }
    }

    /// Lists the fixed operands of `inst`, and writes their registers into its slots.
    #[inline(always)]
    fn collect_fixed_operands(&self, inst: &mut Inst, listed: Span, fixed: &mut FixedOperands) {
        for operand in &self.func.operands[listed.range()] {
            if let Some(reg) = operand.allowed.first() {
                fixed.push(FixedOperand { value: operand.reg, reg, is_def: !operand.is_use() });
            }
        }
        for slot in Slot::ALL {
            let value = inst.reg(slot);
            if let Some(reg) = inst.fixed(slot)
                && value.is_virtual()
            {
                fixed.push(FixedOperand { value, reg, is_def: inst.is_def(slot) });
                *inst = inst.with(slot, reg);
            }
        }
    }

    /// Writes the start of a block: loads its parameters, and reloads whatever it expects in
    /// registers other than `received`.
    fn write_block_entry(&mut self, block: Label, received: RegSet) {
        for index in self.func.blocks[block].params.range() {
            let param = self.func.reg_lists[index];
            let state = self.values[param.virtual_index()];
            let is_used = state.location.is_physical() || state.spill_slot.is_some();
            if is_used {
                let reg = self.define(param, received);
                let slot = self.phi_slot(param);
                self.insert(slot.load(reg));
            }
            self.values[param.virtual_index()].is_defined = true;
        }
        for reg in self.occupied - received {
            self.reload(reg);
        }
    }

    /// Stores the arguments for the successors that `includes` accepts in their phi slots.
    fn store_arguments(&mut self, block: Label, includes: impl Fn(Label) -> bool) {
        for edge_index in self.func.blocks[block].edges.range() {
            let edge = self.func.edges[edge_index];
            if !includes(edge.to) {
                continue;
            }
            let params = self.func.blocks[edge.to].params;
            for (param_index, arg_index) in params.range().zip(edge.args.range()) {
                let arg = self.resolve_alias(self.func.reg_lists[arg_index]);
                let mut rematerialized = RegSet::EMPTY;
                let reg = self.use_anywhere(arg, RegSet::EMPTY, &mut rematerialized);
                let slot = self.phi_slot(self.func.reg_lists[param_index]);
                self.insert(slot.store(reg));
                for reg in rematerialized {
                    self.reload(reg);
                }
            }
        }
    }

    fn phi_slot(&mut self, param: Reg) -> SpillSlot {
        let size = self.func.size_of(param);
        let state = &mut self.values[param.virtual_index()];
        if state.phi_slot.is_none() {
            state.phi_slot = SpillSlot::new(&mut self.func.frame, size).slot.into();
        }
        SpillSlot { slot: state.phi_slot.unwrap(), size }
    }

    #[inline]
    fn resolve_alias(&mut self, value: Reg) -> Reg {
        let is_alias = self.func.regs[value.virtual_index()].name != value;
        if is_alias { self.func.resolve_alias(value.virtual_index()) } else { value }
    }

    #[inline]
    fn location(&self, value: Reg) -> Option<Reg> {
        self.values[value.virtual_index()].location.as_physical()
    }

    #[inline]
    fn is_remat(&self, value: Reg) -> bool {
        self.func.regs[value.virtual_index()].remat.is_some()
    }

    #[inline]
    fn push(&mut self, inst: Inst, origin: InstOrigin) {
        self.reversed.push(inst);
        if let Some(checker) = &mut self.checker {
            checker.is_inserted.push(origin != InstOrigin::Selected);
        }
    }

    #[inline]
    fn insert(&mut self, inst: Inst) {
        self.push(inst, InstOrigin::Inserted);
    }

    /// A register outside `blocked` for `value`, which is freed if need be.
    #[inline]
    fn acquire_register(&mut self, value: Reg, blocked: RegSet) -> Reg {
        let allowed = (SCRATCH_REGISTERS & RegSet::of_class(value.class())) - blocked;
        if let Some(free) = (allowed - self.occupied).first() {
            return free;
        }
        let victim = allowed.last().expect("an instruction has fewer operands than registers");
        self.reload(victim);
        victim
    }

    #[inline]
    fn occupy(&mut self, reg: Reg, value: Reg) {
        self.contents[reg] = value;
        self.occupied.insert(reg);
        self.values[value.virtual_index()].location = reg;
    }

    /// The register from which the next instruction to be written reads `value`. If the value must
    /// be computed just before that instruction, the register is added to `rematerialized`.
    #[inline]
    fn use_anywhere(&mut self, value: Reg, blocked: RegSet, rematerialized: &mut RegSet) -> Reg {
        if let Some(location) = self.location(value) {
            return location;
        }
        let reg = self.acquire_register(value, blocked);
        self.occupy(reg, value);
        if self.is_remat(value) {
            rematerialized.insert(reg);
        }
        reg
    }

    /// Makes sure that `value` is in the free register `reg` before the instruction just written.
    #[inline]
    fn use_in(&mut self, value: Reg, reg: Reg) {
        if let Some(location) = self.location(value) {
            self.insert(target::copy(self.func.size_of(value), reg, location));
            return;
        }
        self.occupy(reg, value);
        if self.is_remat(value) || !SCRATCH_REGISTERS.contains(reg) {
            self.reload(reg);
        }
    }

    /// Reloads or rematerializes the value expected in `reg` here, which frees the register for the
    /// code before.
    fn reload(&mut self, reg: Reg) {
        let value = self.contents[reg];
        self.occupied.remove(reg);
        let state = &mut self.values[value.virtual_index()];
        state.location = Reg::NONE;
        if let Some(remat) = self.func.remat_inst(value) {
            self.insert(target::rematerialize(remat, reg));
            return;
        }
        let size = self.func.size_of(value);
        if state.spill_slot.is_none() {
            state.spill_slot = SpillSlot::new(&mut self.func.frame, size).slot.into();
            self.missed_store |= state.is_defined;
        }
        let slot = state.spill_slot.unwrap();
        self.insert(target::reload(size, reg, slot));
    }

    /// Handles the definition of `value`, and returns the register that it is written to: where it
    /// is expected, or else one outside `blocked`.
    #[inline]
    fn define(&mut self, value: Reg, blocked: RegSet) -> Reg {
        let reg = match self.location(value) {
            Some(location) => location,
            None => self.acquire_register(value, blocked),
        };
        self.define_in(value, reg);
        reg
    }

    /// Handles the definition of `value` in `reg`: copies it to where it is expected, and stores it
    /// if it is reloaded anywhere.
    #[inline]
    fn define_in(&mut self, value: Reg, reg: Reg) {
        let state = &mut self.values[value.virtual_index()];
        let ValueState { location, spill_slot, .. } = *state;
        state.location = Reg::NONE;
        state.is_defined = true;
        if location.is_physical() {
            self.occupied.remove(location);
            if location != reg {
                self.insert(target::copy(self.func.size_of(value), location, reg));
            }
        }
        if let Some(slot) = spill_slot.expand() {
            self.insert(target::spill(self.func.size_of(value), reg, slot));
        }
    }
}
