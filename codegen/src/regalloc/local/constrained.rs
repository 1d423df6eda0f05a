//! Instructions with fixed registers or clobbers: calls, returns, divisions, shifts and inline
//! assembly. Also those whose encoding reaches only some registers of a class.
//!
//! Such an instruction is allocated in four steps. Here `a` and `b` are in each other's argument
//! registers, and `c` is live across the call in a register that the call clobbers:
//!
//! ```text
//! r = call f(a{rdi}, b{rsi})
//!
//! 1. choose a register for each operand
//! 2. save what would be overwritten          rbx = rcx   or   [slot c] = rcx
//! 3. bring the sources into place            exchange rdi, rsi
//!                                            call f
//! 4. record the results                      r is in rax
//! ```

use super::{Cleanliness, LocalAllocator};
use crate::FinishError;
use crate::mir::{Operand, OperandListData, Reg, RegSet, Role};
use crate::regalloc::output::InstOrigin;
use crate::x86::target::{self, Inst, SOURCE_SLOTS, Slot};

/// If an instruction overwrites no more registers than this, a value in one of them may evict a
/// less urgent value to get out of the way. That suits multiplications and divisions. Around a
/// call, the global assignment has already decided which values stay in registers. Unlike the block
/// scan's limit on clobbers, this counts the registers of fixed operands too.
const MAX_OVERWRITTEN_FOR_REPLACEMENT: usize = 3;

/// Where an operand's register is recorded.
#[derive(Clone, Copy)]
enum OperandPosition {
    Slot(Slot),
    /// An index of `MachineFunction::operands`.
    Listed(usize),
}

/// An operand of the current instruction.
#[derive(Clone, Copy)]
pub(super) struct PendingOperand {
    operand: Operand,
    position: OperandPosition,
    /// The register that holds its value before the instruction.
    location: Option<Reg>,
    /// The register that the instruction will find or leave it in. [`Reg::NONE`] until chosen.
    chosen: Reg,
}

impl PendingOperand {
    #[inline]
    fn value(&self) -> Reg {
        self.operand.reg
    }

    #[inline]
    fn is_open(&self) -> bool {
        self.chosen == Reg::NONE
    }

    /// Whether it is a source that has to be copied or reloaded into its register.
    #[inline]
    fn needs_move(&self) -> bool {
        self.operand.is_use() && self.location != Some(self.chosen)
    }
}

/// The registers that the current instruction touches, as far as they are chosen.
#[derive(Default)]
struct Footprint {
    uses: RegSet,
    defs: RegSet,
    clobbers: RegSet,
    /// The registers that are overwritten before all sources are read, and so cannot hold one.
    written_early: RegSet,
}

/// The registers that hold the operands' values before the instruction.
fn locations(operands: &[PendingOperand]) -> RegSet {
    operands.iter().filter_map(|it| it.location).fold(RegSet::EMPTY, RegSet::with)
}

impl LocalAllocator<'_> {
    pub(super) fn allocate_constrained(&mut self, inst: Inst) -> Result<(), FinishError> {
        let list = self.func.operand_list_or_empty(&inst);
        let mut operands = std::mem::take(&mut self.scratch.operands);
        let mut inst = self.collect_operands(inst, &list, &mut operands);

        let mut footprint = self.clobbers_of(&inst, &list);
        self.choose_fixed(&mut operands, &mut footprint)?;
        if operands.iter().any(PendingOperand::is_open) {
            self.choose_open(&mut operands, &mut footprint)?;
        }
        let destroyed = footprint.clobbers | footprint.defs;
        self.save_overwritten(&operands, destroyed, footprint.uses);
        self.move_sources_into_place(&operands);

        for pending in &operands {
            match pending.position {
                OperandPosition::Slot(slot) => inst = inst.with(slot, pending.chosen),
                OperandPosition::Listed(index) => self.func.operands[index].reg = pending.chosen,
            }
        }
        self.output.push(inst, InstOrigin::Selected);
        // What a tail call clobbers is no longer this function's concern.
        if target::falls_through(&inst) {
            self.output.usage.written |= footprint.clobbers & self.output.allocatable;
        }
        self.output.usage.calls |= inst.may_call();

        self.update_sources(&operands, destroyed);
        self.define_results(&operands, &list);
        self.scratch.operands = operands;
        Ok(())
    }

    /// Lists the virtual operands, those of the operand list first, and moves their values on to
    /// their next uses. Returns the instruction, with a spilled source folded into it if possible.
    fn collect_operands(
        &mut self,
        mut inst: Inst,
        list: &OperandListData,
        operands: &mut Vec<PendingOperand>,
    ) -> Inst {
        operands.clear();
        for index in list.operands.range() {
            let operand = self.func.operands[index];
            let next_use = self.live.listed_next_uses[index];
            if operand.is_use() {
                self.set_next_use(operand.reg, next_use);
            } else {
                self.begin_interval(operand.reg, next_use);
            }
            operands.push(self.pending(operand, OperandPosition::Listed(index)));
        }

        let next_uses = self.live.next_uses[self.point as usize];
        for slot in Slot::ALL.into_iter().filter(|&slot| inst.reg(slot).is_virtual()) {
            if inst.is_def(slot) {
                self.begin_interval(inst.reg(slot), next_uses[slot]);
            } else {
                self.set_next_use(inst.reg(slot), next_uses[slot]);
            }
        }
        // By the time a tail call reads its target, the frame and its spill slots are gone.
        if !target::is_tail_call(&inst) {
            inst = self.fold_spilled_operand(inst);
        }

        let position_of_first_source = operands.len() as u8;
        for slot in SOURCE_SLOTS {
            if inst.reg(slot).is_virtual() {
                let role = if inst.is_def(slot) { Role::Def } else { Role::Use };
                operands.push(self.pending_in_slot(&inst, slot, role));
            }
        }
        if inst.reg(Slot::Dst).is_virtual() {
            let is_tied = self.subtarget.is_tied(&inst);
            let role = if is_tied { Role::TiedDef(position_of_first_source) } else { Role::Def };
            operands.push(self.pending_in_slot(&inst, Slot::Dst, role));
        }
        inst
    }

    #[inline]
    fn pending(&self, operand: Operand, position: OperandPosition) -> PendingOperand {
        let chosen = operand.fixed().unwrap_or(Reg::NONE);
        PendingOperand { operand, position, location: self.location(operand.reg), chosen }
    }

    #[inline]
    fn pending_in_slot(&self, inst: &Inst, slot: Slot, role: Role) -> PendingOperand {
        let mut operand = Operand::any(inst.reg(slot), role);
        operand.allowed -= self.subtarget.unencodable(inst);
        if let Some(fixed) = inst.fixed(slot) {
            operand.allowed = RegSet::EMPTY.with(fixed);
        }
        self.pending(operand, OperandPosition::Slot(slot))
    }

    /// The footprint of an instruction apart from its operands.
    #[inline]
    fn clobbers_of(&self, inst: &Inst, list: &OperandListData) -> Footprint {
        let mut clobbers = inst.clobbers() | list.clobbers;
        if list.unwind.is_some() {
            clobbers |= target::UNWINDER_REGISTERS;
        }
        let written_early = if target::is_inline_assembly(inst) {
            clobbers
        } else if target::is_tail_call(inst) {
            // The epilogue restores them before the jump.
            inst.early_clobbers() | self.func.frame.callee_saved
        } else {
            inst.early_clobbers()
        };
        Footprint { clobbers, written_early, ..Footprint::default() }
    }

    /// Adds the operands that have no choice to the footprint.
    fn choose_fixed(
        &self,
        operands: &mut [PendingOperand],
        footprint: &mut Footprint,
    ) -> Result<(), FinishError> {
        for index in 0..operands.len() {
            let PendingOperand { operand, chosen, .. } = operands[index];
            if chosen == Reg::NONE {
                continue;
            }
            if !self.output.allocatable.contains(chosen) {
                return Err(FinishError::OutOfRegisters);
            }
            match operand.role {
                Role::Use => footprint.uses.insert(chosen),
                Role::Def => footprint.defs.insert(chosen),
                Role::EarlyDef => {
                    footprint.defs.insert(chosen);
                    footprint.written_early.insert(chosen);
                }
                Role::TiedDef(source) => {
                    footprint.defs.insert(chosen);
                    footprint.uses.insert(chosen);
                    operands[usize::from(source)].chosen = chosen;
                }
            }
        }
        Ok(())
    }

    /// Chooses registers for the other operands, the most constrained first: tied pairs, sources,
    /// early-clobber results, and then ordinary results.
    fn choose_open(
        &self,
        operands: &mut [PendingOperand],
        footprint: &mut Footprint,
    ) -> Result<(), FinishError> {
        let sources = locations(operands);
        for index in 0..operands.len() {
            let result = operands[index];
            let Role::TiedDef(tied) = result.operand.role else { continue };
            if !result.is_open() {
                continue;
            }
            let source = &mut operands[usize::from(tied)];
            if source.is_open() {
                let taken = footprint.uses | footprint.defs | footprint.clobbers;
                let allowed = (result.operand.allowed & source.operand.allowed) - taken;
                // A dying source stays where it is, unless the result belongs elsewhere.
                let assigned = self.assigned_register(result.value());
                let can_stay = self.is_dead(source.value())
                    && (assigned.is_none() || assigned == source.location);
                let preferred = if can_stay { source.location } else { None };
                source.chosen = self.choose_one(result.value(), preferred, allowed, sources)?;
                footprint.uses.insert(source.chosen);
            }
            let reg = source.chosen;
            operands[index].chosen = reg;
            footprint.defs.insert(reg);
        }

        for source in operands.iter_mut().filter(|it| it.operand.is_use() && it.is_open()) {
            let allowed = source.operand.allowed - footprint.uses - footprint.written_early;
            source.chosen = self.choose_one(source.value(), source.location, allowed, sources)?;
            footprint.uses.insert(source.chosen);
        }

        for role in [Role::EarlyDef, Role::Def] {
            for result in operands.iter_mut().filter(|it| it.operand.role == role && it.is_open()) {
                let mut allowed = result.operand.allowed - footprint.defs - footprint.clobbers;
                if role == Role::EarlyDef {
                    allowed -= footprint.uses;
                }
                result.chosen = self.choose_one(result.value(), None, allowed, sources)?;
                footprint.defs.insert(result.chosen);
            }
        }
        Ok(())
    }

    /// Chooses a register among `allowed` for one operand. It may still be occupied:
    /// [`Self::save_overwritten`] frees it. `sources` are the registers that hold the sources now.
    fn choose_one(
        &self,
        value: Reg,
        preferred: Option<Reg>,
        allowed: RegSet,
        sources: RegSet,
    ) -> Result<Reg, FinishError> {
        let allowed = allowed & self.output.allocatable;
        if allowed.is_empty() {
            return Err(FinishError::OutOfRegisters);
        }
        if let Some(reg) = preferred
            && allowed.contains(reg)
        {
            return Ok(reg);
        }
        let mut free = allowed - self.regs.occupied;
        for reg in sources & allowed {
            if self.is_dead(self.regs.value_in(reg)) {
                free.insert(reg);
            }
        }
        if let Some(reg) = self.assigned_register(value)
            && free.contains(reg)
        {
            return Ok(reg);
        }
        if let Some(reg) = self.best_free_register(value, self.point + 1, free) {
            return Ok(reg);
        }
        let non_sources = allowed - sources;
        Ok(self.eviction_victim(if non_sources.is_empty() { allowed } else { non_sources }))
    }

    /// Moves or spills the live values in the registers that the instruction destroys, or that a
    /// source is about to be moved into.
    fn save_overwritten(&mut self, operands: &[PendingOperand], destroyed: RegSet, uses: RegSet) {
        let mut overwritten = destroyed;
        for source in operands.iter().filter(|it| it.needs_move()) {
            overwritten.insert(source.chosen);
        }
        // A register that is freed here still holds its value, and may yet be read as a source. So
        // nothing may be moved into it.
        let keep_free = overwritten | uses;
        let replaceable = if overwritten.len() <= MAX_OVERWRITTEN_FOR_REPLACEMENT {
            self.output.allocatable - keep_free - locations(operands)
        } else {
            RegSet::EMPTY
        };
        for reg in overwritten & self.regs.occupied {
            if self.is_dead(self.regs.value_in(reg)) {
                self.release(reg);
            } else if !replaceable.is_empty()
                && let Some(victim) = self.better_victim(reg, replaceable)
            {
                self.evict(victim);
                self.move_value(reg, victim);
            } else {
                self.vacate(reg, keep_free);
            }
        }
    }

    /// Fills the registers of the sources. Reloads come last, since they could overwrite a register
    /// that a copy reads.
    fn move_sources_into_place(&mut self, operands: &[PendingOperand]) {
        for source in operands.iter().filter(|it| it.needs_move()) {
            if let Some(from) = source.location {
                let size = self.live.values[source.value()].size;
                self.scratch.copies.add(size, source.chosen, from);
            }
        }
        let in_use = self.regs.occupied | locations(operands);
        self.scratch.copies.emit(in_use, &mut self.func.frame, self.output);
        for source in operands.iter().filter(|it| it.operand.is_use() && it.location.is_none()) {
            self.output.reload(self.func, self.live, source.value(), source.chosen);
        }
    }

    /// After the instruction, releases the sources that died. A source that is otherwise only in
    /// memory stays in the register that it was passed in, if that survived.
    fn update_sources(&mut self, operands: &[PendingOperand], destroyed: RegSet) {
        for source in operands.iter().filter(|it| it.operand.is_use()) {
            let value = source.value();
            let location = self.location(value);
            if self.is_dead(value) {
                if let Some(reg) = location {
                    self.release(reg);
                }
            } else if location.is_none()
                && !(destroyed | self.regs.occupied).contains(source.chosen)
            {
                self.occupy(source.chosen, value, Cleanliness::Clean);
            }
        }
    }

    /// Records the results, and moves them from their fixed registers to their assigned ones.
    fn define_results(&mut self, operands: &[PendingOperand], list: &OperandListData) {
        let results = operands.iter().filter(|it| !it.operand.is_use());
        if !list.labels.is_empty() {
            for result in results {
                self.define_by_asm_goto(result.value(), result.chosen);
            }
            return;
        }
        for result in results.clone() {
            self.output.note_definition(self.func, result.value(), Some(result.chosen));
        }
        let occupied_before = self.regs.occupied;
        for result in results {
            self.define(result.value(), result.chosen);
        }
        self.move_to_assigned(self.regs.occupied - occupied_before);
    }
}
