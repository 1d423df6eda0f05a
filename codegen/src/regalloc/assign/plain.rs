//! Instructions without fixed registers, which are most: loading or folding their sources, and
//! honouring ties.

use super::super::code::Origin;
use super::super::ranges::{NEVER, Scope};
use super::{BEYOND, Walk};
use crate::x86::{Address, Form, Inst, Op, Reg, RegSet, RelocTarget, Slot};

const SOURCES: [Slot; 4] = [Slot::A, Slot::B, Slot::Rm, Slot::Index];

impl Walk<'_> {
    #[inline]
    pub(super) fn plain(&mut self, mut inst: Inst) {
        let next = self.ranges.next_uses[self.point as usize];
        let (mut sources, mut dying, mut missing) = (RegSet::EMPTY, RegSet::EMPTY, false);
        for slot in SOURCES {
            let value = inst.reg(slot);
            if value.is_virtual() {
                let lives = self.advance(value, next[slot as usize]);
                match self.location(value) {
                    Some(reg) if lives => sources.insert(reg),
                    Some(reg) => dying.insert(reg),
                    None => missing = true,
                }
            }
        }
        sources |= dying;
        if inst.reg(Slot::Dst).is_virtual() {
            self.announce(inst.reg(Slot::Dst), next[0]);
        }
        if missing {
            inst = self.fold(inst);
            self.load_sources(&inst, &mut sources, &mut dying);
        }
        for reg in &mut inst.regs[1..] {
            if reg.is_virtual() {
                *reg = self.ranges.values[*reg].location;
            }
        }
        dying.iter().for_each(|reg| self.release(reg));
        let value = inst.reg(Slot::Dst);
        if !value.is_virtual() {
            return self.code.push(inst, Origin::Selected);
        }
        let reg = if inst.is_tied(self.func.vex) {
            self.tie(&mut inst, sources, dying)
        } else {
            self.choose(value, self.point + 1, self.code.allocatable, sources)
        };
        self.code.push(inst.dst(reg), Origin::Selected);
        self.define(value, reg, false);
    }

    fn load_sources(&mut self, inst: &Inst, sources: &mut RegSet, dying: &mut RegSet) {
        for slot in SOURCES {
            let value = inst.reg(slot);
            if !value.is_virtual() || self.location(value).is_some() {
                continue;
            }
            // A source that the result overwrites is loaded where the result belongs, and then
            // forgotten.
            let overwritten =
                slot == Slot::A && inst.is_tied(self.func.vex) && inst.reg(Slot::Dst).is_virtual();
            let owner = if overwritten { inst.reg(Slot::Dst) } else { value };
            let reg = self.choose(owner, self.point, self.code.allocatable - *sources, *sources);
            self.code.load(self.func, self.ranges, value, reg);
            self.take(reg, value, true);
            sources.insert(reg);
            if overwritten || self.is_dead(value) {
                dying.insert(reg);
            }
        }
    }

    /// Picks the register of a result that overwrites `a`, and gets `a` there.
    #[inline]
    fn tie(&mut self, inst: &mut Inst, sources: RegSet, dying: RegSet) -> Reg {
        let value = inst.reg(Slot::Dst);
        let planned = self.planned(value);
        let wanted = planned.or_else(|| self.hinted(value));
        let (a, rm) = (inst.reg(Slot::A), inst.reg(Slot::Rm));
        if inst.commutes() && dying.contains(rm) && (!dying.contains(a) || wanted == Some(rm)) {
            *inst = inst.a(rm).rm(a);
        }
        let a = inst.reg(Slot::A);
        let others = self.code.allocatable - sources;
        let reg = if dying.contains(a) {
            // A copy before an addition becomes a `lea`; a copy after it would not.
            let eager = planned.or(wanted.filter(|_| inst.op == Op::Add));
            eager.filter(|&reg| (others - self.regs.occupied).contains(reg)).unwrap_or(a)
        } else {
            self.choose(
                value,
                self.point + 1,
                if self.code.allocatable.contains(a) { others.with(a) } else { others },
                sources,
            )
        };
        if reg != a {
            self.code.copy(self.ranges.values[value].size.max(inst.size), reg, a);
            *inst = inst.a(reg);
        }
        reg
    }

    /// The instruction with one of its absent sources read, or updated, in memory, if that is
    /// possible and wise.
    pub(super) fn fold(&mut self, inst: Inst) -> Inst {
        if inst.form().has_address() {
            return inst;
        }
        let distinct = |slot: Slot| {
            SOURCES.into_iter().all(|other| other == slot || inst.reg(other) != inst.reg(slot))
        };
        for slot in [Slot::A, Slot::Rm] {
            let value = inst.reg(slot);
            if !value.is_virtual()
                || self.location(value).is_some()
                || inst.fixed(slot).is_some()
                || !distinct(slot)
            {
                continue;
            }
            let folded = if slot == Slot::A { self.update_in_memory(&inst) } else { None };
            if let Some(folded) = folded.or_else(|| self.read_in_memory(&inst, slot)) {
                return folded;
            }
        }
        inst
    }

    fn read_in_memory(&mut self, inst: &Inst, slot: Slot) -> Option<Inst> {
        let value = inst.reg(slot);
        let data = &self.ranges.values[value];
        let is_wanted = data.next_use < BEYOND
            || self.segment(value).is_some_and(|segment| segment.resident_out);
        let has_room =
            !((self.cheap() & RegSet::of_class(value.class())) - self.regs.occupied).is_empty();
        if (is_wanted && has_room && self.survives_to_next_use(value))
            || inst.memory_bytes() > data.size.bytes()
        {
            return None;
        }
        // Commuting makes the result overwrite `rm`, which would have to be copied if it lives on.
        let rm = inst.reg(Slot::Rm);
        if slot == Slot::A && inst.is_tied(self.func.vex) && rm.is_virtual() && !self.is_dead(rm) {
            return None;
        }
        let (address, align) = match self.func.remat_inst(value) {
            Some(recipe) => self.address_read_by(recipe, inst.memory_bytes())?,
            None => {
                let (slot, size) = self.code.home(&mut self.func.frame, self.ranges, value);
                (Address::slot(slot), size.bytes().min(16))
            }
        };
        let is_aligned = !inst.needs_alignment(self.func.vex) || align >= inst.memory_bytes();
        inst.with_source_in_memory(slot, address).filter(|_| is_aligned)
    }

    fn survives_to_next_use(&self, value: Reg) -> bool {
        let (lost, _) = self.wanted_ahead(value, self.point);
        self.planned(value).is_some()
            || !((self.cheap() & RegSet::of_class(value.class())) - self.regs.occupied - lost)
                .is_empty()
    }

    /// The address and known alignment of a recipe that is a plain load of at least `bytes`.
    fn address_read_by(&self, recipe: &Inst, bytes: u32) -> Option<(Address, u32)> {
        let is_load = recipe.form() == Form::Mem && recipe.is_plain_move();
        let align = match recipe.reloc_target() {
            Some(RelocTarget::Constant(constant)) if recipe.disp == 0 => {
                self.func.constants[constant].align
            }
            _ => 1,
        };
        (is_load && recipe.memory_bytes() >= bytes).then(|| (recipe.address(), align))
    }

    /// `slot op= x`, for a result that shares the slot of `a` and is not wanted in a register.
    fn update_in_memory(&mut self, inst: &Inst) -> Option<Inst> {
        let (result, a) = (inst.reg(Slot::Dst), inst.reg(Slot::A));
        if !result.is_virtual()
            || !inst.is_tied(self.func.vex)
            || self.ranges.values[a].next_use != NEVER
        {
            return None;
        }
        let data = &self.ranges.values[result];
        let is_wanted =
            data.next_use < self.ranges.blocks[self.node].to || self.planned(result).is_some();
        if data.scope != Scope::Global || data.leader != self.ranges.values[a].leader || is_wanted {
            return None;
        }
        let (slot, size) = self.code.home(&mut self.func.frame, self.ranges, a);
        // A wider operation may read a narrow value from its register only, where the upper half is
        // known.
        let fits = inst.size == size && size <= self.ranges.values[a].size;
        inst.with_result_in_memory(Address::slot(slot)).filter(|_| fits)
    }
}
