//! Instructions that take any registers and clobber none, which are the great majority.
//!
//! The sources are brought into registers, those that die are released, and then the result gets a
//! register. A two-address instruction overwrites its first source, so that is copied first if it
//! is still needed:
//!
//! ```text
//!                    a dies here         b dies here         both live on
//! c = add a, b       ra += rb            rb += ra            rc = ra
//!                                        (commuted)          rc += rb
//! ```

use super::{Cleanliness, LocalAllocator};
use crate::mir::{Reg, RegSet};
use crate::regalloc::output::InstOrigin;
use crate::x86::target::{self, Inst, SOURCE_SLOTS, Slot};

/// The registers that an instruction reads.
#[derive(Clone, Copy, Default)]
struct SourceRegs {
    all: RegSet,
    /// Those that are free afterwards.
    dying: RegSet,
}

impl LocalAllocator<'_> {
    #[inline]
    pub(super) fn allocate_unconstrained(&mut self, mut inst: Inst) {
        let next_uses = self.live.next_uses[self.point as usize];
        let mut sources = SourceRegs::default();
        let mut has_spilled_source = false;
        for slot in SOURCE_SLOTS {
            let value = inst.reg(slot);
            if !value.is_virtual() {
                continue;
            }
            self.set_next_use(value, next_uses[slot]);
            match self.location(value) {
                Some(reg) if self.is_dead(value) => sources.dying.insert(reg),
                Some(reg) => sources.all.insert(reg),
                None => has_spilled_source = true,
            }
        }
        sources.all |= sources.dying;
        if inst.reg(Slot::Dst).is_virtual() {
            self.begin_interval(inst.reg(Slot::Dst), next_uses[Slot::Dst]);
        }

        let selected_result = inst.reg(Slot::Dst);
        if has_spilled_source {
            inst = self.fold_spilled_operand(inst);
            self.reload_sources(&inst, &mut sources);
        }
        for slot in SOURCE_SLOTS {
            let source = &mut inst.regs[slot as usize];
            if source.is_virtual() {
                *source = self.live.values[*source].location;
            }
        }
        for reg in sources.dying {
            self.release(reg);
        }

        // Folding may have moved the result into memory, so look at the slot again.
        let result = inst.reg(Slot::Dst);
        if !result.is_virtual() {
            self.output.push(inst, InstOrigin::Selected);
            if selected_result.is_virtual() {
                self.output.note_definition(self.func, selected_result, None);
            }
            return;
        }
        let reg = if self.subtarget.is_tied(&inst) {
            self.allocate_tied_result(&mut inst, sources)
        } else {
            self.acquire_register(result, self.point + 1, self.output.allocatable, sources.all)
        };
        self.output.push(inst.with(Slot::Dst, reg), InstOrigin::Selected);
        // The peephole pass may delete a copy.
        if !target::is_copy(&inst) {
            self.output.note_definition(self.func, result, Some(reg));
        }
        self.define(result, reg);
    }

    /// Reloads the sources that are in no register, without evicting the others.
    fn reload_sources(&mut self, inst: &Inst, sources: &mut SourceRegs) {
        let result = inst.reg(Slot::Dst);
        for slot in SOURCE_SLOTS {
            let value = inst.reg(slot);
            if !value.is_virtual() || self.location(value).is_some() {
                continue;
            }
            // A source that is about to be overwritten is loaded straight into the register that
            // suits the result. It needs no copy, because it is still in its slot afterwards.
            let is_overwritten =
                slot == Slot::A && self.subtarget.is_tied(inst) && result.is_virtual();
            let chosen_for = if is_overwritten { result } else { value };
            let allowed = self.output.allocatable - sources.all;
            let reg = self.acquire_register(chosen_for, self.point, allowed, sources.all);
            self.output.reload(self.func, self.live, value, reg);
            self.occupy(reg, value, Cleanliness::Clean);
            sources.all.insert(reg);
            if is_overwritten || self.is_dead(value) {
                sources.dying.insert(reg);
            }
        }
    }

    /// Chooses the register of a two-address result, and gets the first source into it. The sources
    /// of `inst` are physical by now.
    #[inline]
    fn allocate_tied_result(&mut self, inst: &mut Inst, sources: SourceRegs) -> Reg {
        let result = inst.reg(Slot::Dst);
        let assigned = self.assigned_register(result);
        let preferred = assigned.or_else(|| self.hinted_register(result));

        // Overwrite the second source instead if that saves a copy, now or later.
        let second = inst.reg(Slot::Rm);
        if inst.commutes()
            && sources.dying.contains(second)
            && (!sources.dying.contains(inst.reg(Slot::A)) || preferred == Some(second))
        {
            *inst = target::commuted(inst);
        }

        let first = inst.reg(Slot::A);
        let non_sources = self.output.allocatable - sources.all;
        let reg = if sources.dying.contains(first) {
            // No copy is needed. Make one anyway if the result would have to move later: always for
            // an assigned register, and for a mere hint only if the copy is free.
            let destination = if target::absorbs_copy(inst) { preferred } else { assigned };
            match destination {
                Some(reg) if (non_sources - self.regs.occupied).contains(reg) => reg,
                _ => first,
            }
        } else {
            // The source's own register is a candidate too. Taking it evicts or moves the source.
            let allowed = non_sources.with(first) & self.output.allocatable;
            self.acquire_register(result, self.point + 1, allowed, sources.all)
        };
        if reg != first {
            self.output.emit_copy(self.live.values[result].size.max(inst.size), reg, first);
            *inst = inst.with(Slot::A, reg);
        }
        reg
    }
}
