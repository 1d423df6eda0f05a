//! Allocation for -O0: one backward pass, with no liveness, no flow graph and no look-ahead.
//!
//! Going backwards, a value gets a register at its last use and gives it back at its definition, so
//! a fixed use is known before the register is chosen. A value that loses its register, to a call
//! or at the start of a block, is loaded at that place and stored at its definition. Only scratch
//! registers are used.
//!
//! Each block parameter has a slot for its argument, which predecessors fill before they jump and
//! the block empties on entry. So no edge ever needs code.
//!
//! Gives up on: inline assembly and unusual conventions, which [`suits`] leaves to the optimizing
//! allocator.

use cranelift_entity::packed_option::PackedOption;

use smallvec::SmallVec;

use super::code::spill_slot;
use super::scan::is_constrained;
use crate::frame::RegisterUsage;
use crate::mir::{MachineFunction, OperandList, Role, Span};
use crate::x86::{Address, Inst, Label, Op, Props, Reg, RegSet, Slot, StackSlot};

const SCRATCH: RegSet = RegSet(!RegSet::C_CALLEE_SAVED.with(Reg::RSP).0);

#[derive(Clone, Copy)]
struct Value {
    /// The register it is expected in by the code already written, or [`Reg::NONE`].
    location: Reg,
    /// The slot that it is stored to when defined.
    slot: PackedOption<StackSlot>,
    /// For a parameter, the slot that its arguments are passed in.
    inbox: PackedOption<StackSlot>,
    is_defined: bool,
}

#[derive(Default)]
pub(super) struct Scratch {
    values: Vec<Value>,
    /// The output, last instruction first.
    insts: Vec<Inst>,
    spans: Vec<Span>,
}

pub(super) fn suits(func: &MachineFunction) -> bool {
    let is_fixed = |allowed: RegSet| allowed.len() == 1 && allowed != RegSet::EMPTY.with(Reg::RBP);
    func.assembly.is_empty()
        && func.frame.callee_saved == RegSet::C_CALLEE_SAVED
        && func.operands.iter().all(|operand| is_fixed(operand.allowed))
}

/// Allocates the blocks in place. `inserted` gets, for each instruction, whether allocation made
/// it.
pub(super) fn run(
    func: &mut MachineFunction,
    scratch: &mut Scratch,
    inserted: Option<&mut Vec<bool>>,
) -> RegisterUsage {
    let fresh =
        Value { location: Reg::NONE, slot: None.into(), inbox: None.into(), is_defined: false };
    gepard_ir::refill(&mut scratch.values, func.regs.len(), fresh);
    let Scratch { values, insts, spans } = scratch;
    let usage = RegisterUsage { written: RegSet::EMPTY, calls: false };
    let holders = [Reg::NONE; Reg::PHYSICAL_COUNT];
    let mut pass = Pass {
        func,
        values,
        insts,
        inserted,
        holders,
        occupied: RegSet::EMPTY,
        usage,
        missed_store: true,
        has_entered: false,
    };
    // Blocks are usually filled with definitions first. If not, a second round knows every value
    // that needs a slot.
    while std::mem::take(&mut pass.missed_store) {
        pass.insts.clear();
        pass.inserted.iter_mut().for_each(|inserted| inserted.clear());
        spans.clear();
        for index in (0..pass.func.filled.len()).rev() {
            let start = pass.insts.len();
            pass.block(pass.func.filled[index]);
            spans.push(Span::new(start, pass.insts.len()));
        }
    }
    let usage = pass.usage;
    pass.inserted.into_iter().for_each(|inserted| inserted.reverse());
    func.insts.clear();
    func.insts.extend(insts.iter().rev());
    let total = insts.len() as u32;
    for (&block, span) in func.filled.iter().rev().zip(spans.iter()) {
        func.blocks[block].insts = Span { start: total - span.end, end: total - span.start };
    }
    func.operands
        .iter_mut()
        .for_each(|operand| operand.reg = operand.allowed.first().unwrap_or(Reg::NONE));
    usage
}

struct Pass<'a> {
    func: &'a mut MachineFunction,
    values: &'a mut [Value],
    insts: &'a mut Vec<Inst>,
    inserted: Option<&'a mut Vec<bool>>,
    holders: [Reg; Reg::PHYSICAL_COUNT],
    occupied: RegSet,
    usage: RegisterUsage,
    /// Whether a value was given a slot after its definition was written.
    missed_store: bool,
    /// Whether the start of the block is written already, behind its `Receive`.
    has_entered: bool,
}

impl Pass<'_> {
    fn block(&mut self, block: Label) {
        let insts = self.func.blocks[block].insts.range();
        let has_arguments = self.func.block_edges(block).iter().any(|edge| !edge.args.is_empty());
        let mut end = insts.end;
        if has_arguments {
            while end > insts.start
                && matches!(
                    self.func.insts[end - 1].op,
                    Op::Jmp | Op::Jcc | Op::JmpTable | Op::Location
                )
            {
                end -= 1;
                self.inst(block, self.func.insts[end]);
            }
            let call = self.func.insts[insts.start..end].last().and_then(OperandList::of);
            let pad =
                call.and_then(|site| self.func.operand_lists[site].unwind).map(|unwind| unwind.pad);
            self.pass_arguments(block, |to| Some(to) != pad);
            if pad.is_some() {
                end -= 1;
                self.inst(block, self.func.insts[end]);
                self.pass_arguments(block, |to| Some(to) == pad);
            }
        }
        for index in (insts.start..end).rev() {
            self.inst(block, self.func.insts[index]);
        }
        if !std::mem::take(&mut self.has_entered) {
            self.enter(block, RegSet::EMPTY);
        }
    }

    #[inline]
    fn inst(&mut self, block: Label, inst: Inst) {
        if is_constrained(&inst) {
            self.constrained(block, inst)
        } else {
            self.operands(inst, RegSet::EMPTY)
        }
    }

    /// Writes an instruction, with registers outside `blocked` for the operands that are still
    /// virtual.
    #[inline(always)]
    fn operands(&mut self, mut inst: Inst, mut blocked: RegSet) {
        let mut first_source = None;
        if inst.regs[0].is_virtual() {
            let reg = self.define(inst.regs[0], blocked);
            inst.regs[0] = reg;
            if inst.is_tied(self.func.vex) {
                first_source = Some(self.name(std::mem::replace(&mut inst.regs[1], reg)));
                blocked.insert(reg);
            }
        }
        let mut recomputed = RegSet::EMPTY;
        for slot in 1..5 {
            if inst.regs[slot].is_virtual() {
                let value = self.name(inst.regs[slot]);
                inst.regs[slot] = self.locate(value, blocked, &mut recomputed);
                blocked.insert(inst.regs[slot]);
            }
        }
        self.push(inst, false);
        if let Some(value) = first_source {
            self.supply(value, inst.regs[0]);
        }
        recomputed.iter().for_each(|reg| self.evict(reg));
    }

    fn constrained(&mut self, block: Label, mut inst: Inst) {
        let site =
            OperandList::of(&inst).map(|site| self.func.operand_lists[site]).unwrap_or_default();
        let mut fixed: SmallVec<[(Reg, Reg, bool); 16]> = SmallVec::new();
        for operand in &self.func.operands[site.operands.range()] {
            fixed.extend(
                operand.allowed.first().map(|reg| (operand.reg, reg, operand.role != Role::Use)),
            );
        }
        for slot in Slot::ALL {
            if let Some(reg) = inst.fixed(slot).filter(|_| inst.reg(slot).is_virtual()) {
                fixed.push((inst.reg(slot), reg, inst.is_def(slot)));
                inst = inst.with(slot, reg);
            }
        }
        let (mut results, mut sources, mut in_place) =
            (RegSet::EMPTY, RegSet::EMPTY, RegSet::EMPTY);
        for &(value, reg, is_def) in &fixed {
            if is_def { &mut results } else { &mut sources }.insert(reg);
            if is_def && self.values[value.virtual_index()].location == reg {
                in_place.insert(reg);
            }
        }
        let clobbers = inst.clobbers() | site.clobbers;
        if !inst.has(Props::NO_FALL_THROUGH) {
            self.usage.written |= clobbers;
        }
        self.usage.written |= results | sources;
        self.usage.calls |= inst.may_call();
        if inst.op == Op::Receive {
            self.has_entered = true;
            let locations =
                fixed.iter().map(|&(value, ..)| self.values[value.virtual_index()].location);
            self.enter(
                block,
                locations.filter(|reg| reg.is_physical()).fold(RegSet::EMPTY, RegSet::with),
            );
        }
        // A result may be wanted in a clobbered register, but not where another result appears.
        let is_result = |value| fixed.iter().any(|&(result, _, is_def)| is_def && result == value);
        for reg in ((clobbers | results | sources) & (self.occupied - in_place)).iter() {
            if results.contains(reg) || !is_result(self.holders[reg.physical_index()]) {
                self.evict(reg);
            }
        }
        fixed
            .iter()
            .filter(|entry| entry.2)
            .for_each(|&(value, reg, _)| self.define_in(value, reg));
        let mut blocked = sources | inst.early_clobbers();
        if inst.is_def(Slot::B) && inst.reg(Slot::B).is_virtual() {
            // Two results without fixed registers: the second gets one that neither the first nor a
            // source has.
            let first = self.values[inst.reg(Slot::Dst).virtual_index()].location;
            let reg = self.define(
                inst.reg(Slot::B),
                if first.is_physical() { blocked.with(first) } else { blocked },
            );
            (inst, blocked) = (inst.b(reg), blocked.with(reg));
        }
        self.operands(inst, blocked);
        for &(value, reg, _) in fixed.iter().filter(|entry| !entry.2) {
            let value = self.name(value);
            self.supply(value, reg);
        }
    }

    /// Writes the start of a block: loads the parameters, and whatever is expected in registers
    /// other than `received`.
    fn enter(&mut self, block: Label, received: RegSet) {
        for index in self.func.blocks[block].params.range() {
            let param = self.func.reg_lists[index];
            let data = self.values[param.virtual_index()];
            if data.location.is_physical() || data.slot.is_some() {
                let reg = self.define(param, received);
                let load =
                    Inst::load(self.func.regs[param.virtual_index()].size, reg, self.inbox(param));
                self.push(load, true);
            }
            self.values[param.virtual_index()].is_defined = true;
        }

        (self.occupied - received).iter().for_each(|reg| self.evict(reg));
    }

    fn pass_arguments(&mut self, block: Label, applies: impl Fn(Label) -> bool) {
        for index in self.func.blocks[block].edges.range() {
            let edge = self.func.edges[index];
            for (param, arg) in self.func.blocks[edge.to]
                .params
                .range()
                .zip(edge.args.range())
                .filter(|_| applies(edge.to))
            {
                let (param, arg) =
                    (self.func.reg_lists[param], self.name(self.func.reg_lists[arg]));
                let mut recomputed = RegSet::EMPTY;
                let reg = self.locate(arg, RegSet::EMPTY, &mut recomputed);
                let store =
                    Inst::store(self.func.regs[param.virtual_index()].size, reg, self.inbox(param));
                self.push(store, true);
                recomputed.iter().for_each(|reg| self.evict(reg));
            }
        }
    }

    fn inbox(&mut self, param: Reg) -> Address {
        let inbox = &mut self.values[param.virtual_index()].inbox;
        if inbox.is_none() {
            *inbox =
                spill_slot(&mut self.func.frame, self.func.regs[param.virtual_index()].size).into();
        }
        Address::slot(inbox.unwrap())
    }

    #[inline]
    fn name(&mut self, value: Reg) -> Reg {
        let name = self.func.regs[value.virtual_index()].name;
        if name == value { value } else { self.func.resolve_alias(value.virtual_index()) }
    }

    #[inline]
    fn push(&mut self, inst: Inst, is_inserted: bool) {
        self.insts.push(inst);
        if let Some(inserted) = &mut self.inserted {
            inserted.push(is_inserted);
        }
    }

    /// A register outside `blocked` for a value of this class, freed if need be.
    #[inline]
    fn free_register(&mut self, value: Reg, blocked: RegSet) -> Reg {
        let allowed = (SCRATCH & RegSet::of_class(value.class())) - blocked;
        (allowed - self.occupied).first().unwrap_or_else(|| {
            let victim = allowed
                .iter()
                .last()
                .expect("an instruction has fewer operands than there are registers");
            self.evict(victim);
            victim
        })
    }

    #[inline]
    fn take(&mut self, reg: Reg, value: Reg) {
        self.holders[reg.physical_index()] = value;
        self.occupied.insert(reg);
        self.values[value.virtual_index()].location = reg;
    }

    /// The register that a source is read from. One that must be computed just before is added to
    /// `recomputed`.
    #[inline]
    fn locate(&mut self, value: Reg, blocked: RegSet, recomputed: &mut RegSet) -> Reg {
        let location = self.values[value.virtual_index()].location;
        if location.is_physical() {
            return location;
        }
        let reg = self.free_register(value, blocked);
        self.take(reg, value);
        if self.func.regs[value.virtual_index()].remat.is_some() {
            recomputed.insert(reg);
        }
        reg
    }

    /// Gets a value into a free register before the instruction just written.
    #[inline]
    fn supply(&mut self, value: Reg, reg: Reg) {
        let location = self.values[value.virtual_index()].location;
        if location.is_physical() {
            return self
                .push(Inst::copy(self.func.regs[value.virtual_index()].size, reg, location), true);
        }
        self.take(reg, value);
        if self.func.regs[value.virtual_index()].remat.is_some() || !SCRATCH.contains(reg) {
            self.evict(reg);
        }
    }

    /// Frees a register, by loading or computing its value here.
    fn evict(&mut self, reg: Reg) {
        let value = self.holders[reg.physical_index()];
        self.occupied.remove(reg);
        let data = &mut self.values[value.virtual_index()];
        data.location = Reg::NONE;
        if let Some(recipe) = self.func.remat_inst(value) {
            return self.push(recipe.dst(reg), true);
        }
        let size = self.func.regs[value.virtual_index()].size;
        if data.slot.is_none() {
            data.slot = spill_slot(&mut self.func.frame, size).into();
            self.missed_store |= data.is_defined;
        }
        let load = Inst::load(size, reg, Address::slot(data.slot.unwrap()));
        self.push(load, true);
    }

    /// Ends the life of a result, and returns the register outside `blocked` that it is written to.
    #[inline]
    fn define(&mut self, value: Reg, blocked: RegSet) -> Reg {
        let mut reg = self.values[value.virtual_index()].location;
        if !reg.is_physical() {
            reg = self.free_register(value, blocked);
        }
        self.define_in(value, reg);
        reg
    }

    /// Ends the life of a result that is written to `reg`, and takes it from there to where it is
    /// expected.
    #[inline]
    fn define_in(&mut self, value: Reg, reg: Reg) {
        let data = &mut self.values[value.virtual_index()];
        let (location, slot) = (std::mem::replace(&mut data.location, Reg::NONE), data.slot);
        data.is_defined = true;
        if location.is_physical() {
            self.occupied.remove(location);
            if location != reg {
                self.push(
                    Inst::copy(self.func.regs[value.virtual_index()].size, location, reg),
                    true,
                );
            }
        }
        if let Some(slot) = slot.expand() {
            self.push(
                Inst::store(self.func.regs[value.virtual_index()].size, reg, Address::slot(slot)),
                true,
            );
        }
    }
}
