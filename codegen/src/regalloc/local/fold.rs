//! Folding: an instruction reads a spilled value straight from its slot, and saves the reload.
//!
//! ```text
//! c = add a, b       if b is spilled:                        ra += [slot b]
//! c = add a, b       if a and c are in one spilled bundle:   [slot a] += rb
//! ```
//!
//! A constant that would be rematerialized by a load is folded in the same way.

use super::LocalAllocator;
use crate::mir::{Reg, RegSet, RelocTarget};
use crate::regalloc::intervals::ValueKind;
use crate::x86::target::{self, Address, Inst, SOURCE_SLOTS, Slot};

/// A place in memory that holds some value.
struct MemoryCopy {
    address: Address,
    /// What is known of its alignment, in bytes.
    align: u32,
}

impl LocalAllocator<'_> {
    /// `inst` with one spilled operand in memory, if that is possible and better than a reload.
    /// Otherwise `inst` unchanged.
    pub(super) fn fold_spilled_operand(&mut self, inst: Inst) -> Inst {
        if target::has_memory_operand(&inst) {
            return inst;
        }
        for slot in [Slot::A, Slot::Rm] {
            let value = inst.reg(slot);
            let is_spilled = value.is_virtual() && self.location(value).is_none();
            if !is_spilled || inst.fixed(slot).is_some() {
                continue;
            }
            // If it is another operand too, it has to be reloaded anyway.
            if SOURCE_SLOTS.into_iter().any(|other| other != slot && inst.reg(other) == value) {
                continue;
            }
            if slot == Slot::A {
                let updated_in_place = self.fold_source_and_result(&inst);
                if let Some(folded) = updated_in_place {
                    return folded;
                }
            }
            let read_in_place = self.fold_source(&inst, slot);
            if let Some(folded) = read_in_place {
                return folded;
            }
        }
        inst
    }

    /// `inst` reading the source in `slot` from memory.
    fn fold_source(&mut self, inst: &Inst, slot: Slot) -> Option<Inst> {
        let value = inst.reg(slot);
        let reads_past_value = inst.memory_bytes() > self.live.values[value].size.bytes();
        if self.is_worth_reloading(value) || reads_past_value {
            return None;
        }
        // Only the second source can be memory, so folding the first commutes the instruction. The
        // result then overwrites the second, which would need a copy if it lives on.
        let second = inst.reg(Slot::Rm);
        if slot == Slot::A
            && self.subtarget.is_tied(inst)
            && second.is_virtual()
            && !self.is_dead(second)
        {
            return None;
        }
        let memory = match self.func.remat_inst(value) {
            Some(remat) => self.memory_loaded_by(remat, inst.memory_bytes())?,
            None => {
                let spill = self.output.spill_slot(&mut self.func.frame, self.live, value);
                MemoryCopy { address: Address::slot(spill.slot), align: spill.alignment() }
            }
        };
        if self.subtarget.needs_alignment(inst) && memory.align < inst.memory_bytes() {
            return None;
        }
        inst.with_source_in_memory(slot, memory.address)
    }

    /// Whether one reload would serve a later use too: the value is wanted again, and a register is
    /// free now and likely to last until then.
    fn is_worth_reloading(&self, value: Reg) -> bool {
        let cheap = self.cheap_registers() & RegSet::of_class(value.class());
        let free = cheap - self.regs.occupied;
        if !self.is_wanted_again(value) || free.is_empty() {
            return false;
        }
        self.assigned_register(value).is_some()
            || !(free - self.look_ahead(value, self.point).taken).is_empty()
    }

    /// The memory that `remat` reads, if it is a plain load of at least `bytes`.
    fn memory_loaded_by(&self, remat: &Inst, bytes: u32) -> Option<MemoryCopy> {
        if !target::is_plain_load(remat) || remat.memory_bytes() < bytes {
            return None;
        }
        let address = remat.address();
        let align = match remat.reloc_target() {
            Some(RelocTarget::Constant(id)) if address.disp == 0 => self.func.constants[id].align,
            _ => 1,
        };
        Some(MemoryCopy { address, align })
    }

    /// The two-address `inst` as a read-modify-write of the slot of its first source. That source
    /// must die here, and the result must have the same slot and not be wanted in a register.
    fn fold_source_and_result(&mut self, inst: &Inst) -> Option<Inst> {
        let result = inst.reg(Slot::Dst);
        let source = inst.reg(Slot::A);
        if !result.is_virtual() || !self.subtarget.is_tied(inst) || !self.is_dead(source) {
            return None;
        }
        let info = &self.live.values[result];
        let shares_slot =
            info.kind == ValueKind::Global && info.leader == self.live.values[source].leader;
        let is_used_in_block = info.next_use < self.live.blocks[self.block].end;
        if !shares_slot || is_used_in_block || self.assigned_register(result).is_some() {
            return None;
        }
        // The operation must cover the whole slot, and so must the source. A narrower source
        // may be a parameter, with the upper bytes of a wider argument still in the slot.
        let spill = self.output.spill_slot(&mut self.func.frame, self.live, source);
        if inst.size != spill.size || self.live.values[source].size < spill.size {
            return None;
        }
        inst.with_result_in_memory(Address::slot(spill.slot))
    }
}
