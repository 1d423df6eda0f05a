//! Instructions with fixed registers or clobbers: calls, returns, divisions, shifts and inline
//! assembly.
//!
//! First every operand is given a target register. Then the values that live on leave the registers
//! that are about to be overwritten, and one parallel copy brings the sources to their targets.

use super::super::code::Origin;
use super::super::ranges::Point;
use super::Walk;
use crate::FinishError;
use crate::flow::UNWINDER_REGISTERS;
use crate::mir::{Operand, OperandList, OperandListData, Role};
use crate::x86::{Inst, Op, Props, Reg, RegSet, Slot};

/// Where an operand is written down.
#[derive(Clone, Copy)]
enum Place {
    Slot(Slot),
    List(usize),
}

/// An operand of the instruction at hand, from a slot or from its site.
#[derive(Clone, Copy)]
pub(super) struct Item {
    operand: Operand,
    place: Place,
    /// The register that the value is in beforehand.
    source: Option<Reg>,
    target: Reg,
}

impl Item {
    fn is_use(&self) -> bool {
        self.operand.role == Role::Use
    }
}

/// The registers spoken for while targets are chosen.
#[derive(Default)]
struct Targets {
    uses: RegSet,
    defs: RegSet,
    /// Written before all sources are read.
    early: RegSet,
    clobbers: RegSet,
}

impl Walk<'_> {
    pub(super) fn constrained(&mut self, inst: Inst) -> Result<(), FinishError> {
        let site =
            OperandList::of(&inst).map(|site| self.func.operand_lists[site]).unwrap_or_default();
        let mut items = std::mem::take(&mut self.scratch.operands);
        let mut inst = self.gather(inst, &site, &mut items);
        let mut targets =
            Targets { clobbers: inst.clobbers() | site.clobbers, ..Targets::default() };
        if site.unwind.is_some() {
            targets.clobbers |= UNWINDER_REGISTERS;
        }
        targets.early =
            if inst.op == Op::InlineAsm { targets.clobbers } else { inst.early_clobbers() };
        self.choose_targets(&mut items, &mut targets, inst.op)?;
        let destroyed = targets.clobbers | targets.defs;
        self.prepare(&items, destroyed, targets.uses);
        for item in &items {
            match item.place {
                Place::Slot(slot) => inst = inst.with(slot, item.target),
                Place::List(index) => self.func.operands[index].reg = item.target,
            }
        }
        self.code.push(inst, Origin::Selected);
        if !inst.has(Props::NO_FALL_THROUGH) {
            self.code.written |= targets.clobbers & self.code.allocatable;
        }
        self.code.calls |= inst.may_call();
        self.settle(&items, destroyed, !site.labels.is_empty());
        self.scratch.operands = items;
        Ok(())
    }

    /// Lists the operands, those of the site first, and returns the instruction with a source
    /// folded if one can be.
    fn gather(&mut self, mut inst: Inst, site: &OperandListData, items: &mut Vec<Item>) -> Inst {
        items.clear();
        for index in site.operands.range() {
            let operand = self.func.operands[index];
            self.note_operand(
                operand.reg,
                operand.role == Role::Use,
                self.ranges.site_next_uses[index],
            );
            items.push(self.item(operand, Place::List(index)));
        }
        let next = self.ranges.next_uses[self.point as usize];
        for slot in Slot::ALL.into_iter().filter(|&slot| inst.reg(slot).is_virtual()) {
            self.note_operand(inst.reg(slot), !inst.is_def(slot), next[slot as usize]);
        }
        // A tail call's frame is gone by the time it reads its target.
        if inst.op != Op::TailCall {
            inst = self.fold(inst);
        }
        let position_of_a = items.len() as u8;
        for slot in [Slot::A, Slot::B, Slot::Rm, Slot::Index, Slot::Dst]
            .into_iter()
            .filter(|&s| inst.reg(s).is_virtual())
        {
            let role = match slot {
                Slot::Dst if inst.is_tied(self.func.vex) => Role::TiedDef(position_of_a),
                _ if inst.is_def(slot) => Role::Def,
                _ => Role::Use,
            };
            let mut operand = Operand::any(inst.reg(slot), role);
            if let Some(fixed) = inst.fixed(slot) {
                operand.allowed = RegSet::EMPTY.with(fixed);
            }
            items.push(self.item(operand, Place::Slot(slot)));
        }
        inst
    }

    #[inline]
    fn note_operand(&mut self, value: Reg, is_use: bool, next: Point) {
        if is_use {
            self.advance(value, next);
        } else {
            self.announce(value, next);
        }
    }

    #[inline]
    fn item(&self, operand: Operand, place: Place) -> Item {
        let target =
            operand.allowed.first().filter(|_| operand.allowed.len() == 1).unwrap_or(Reg::NONE);
        Item { operand, place, source: self.location(operand.reg), target }
    }

    fn choose_targets(
        &mut self,
        items: &mut [Item],
        targets: &mut Targets,
        op: Op,
    ) -> Result<(), FinishError> {
        let mut open = false;
        for index in 0..items.len() {
            let Item { operand, target, .. } = items[index];
            if target == Reg::NONE {
                open = true;
                continue;
            }
            if !self.code.allocatable.contains(target) {
                return Err(FinishError::OutOfRegisters);
            }
            targets.add(operand.role, target);
            if let Role::TiedDef(tied) = operand.role {
                items[tied as usize].target = target;
                targets.uses.insert(target);
            }
        }
        if open { self.choose_open_targets(items, targets, op) } else { Ok(()) }
    }

    /// Chooses for the operands without a fixed register: tied pairs, then uses, then results.
    fn choose_open_targets(
        &mut self,
        items: &mut [Item],
        targets: &mut Targets,
        op: Op,
    ) -> Result<(), FinishError> {
        let sources = items.iter().filter_map(|item| item.source).fold(RegSet::EMPTY, RegSet::with);
        for index in 0..items.len() {
            let Item { operand, target: Reg::NONE, .. } = items[index] else { continue };
            let Role::TiedDef(tied) = operand.role else { continue };
            let used = &mut items[tied as usize];
            if used.target == Reg::NONE {
                let allowed = (operand.allowed & used.operand.allowed)
                    - targets.uses
                    - targets.defs
                    - targets.clobbers;
                let reusable = used.source.filter(|_| self.is_dead(used.operand.reg));
                let reusable = reusable
                    .filter(|&reg| self.planned(operand.reg).is_none_or(|planned| planned == reg));
                used.target = self.choose_target(operand.reg, reusable, allowed, sources)?;
                targets.uses.insert(used.target);
            }
            items[index].target = items[tied as usize].target;
            targets.defs.insert(items[index].target);
        }
        for item in items.iter_mut().filter(|item| item.is_use() && item.target == Reg::NONE) {
            // The epilogue runs before a tail call.
            let restored =
                if op == Op::TailCall { self.func.frame.callee_saved } else { RegSet::EMPTY };
            let allowed = item.operand.allowed - targets.uses - targets.early - restored;
            item.target = self.choose_target(item.operand.reg, item.source, allowed, sources)?;
            targets.uses.insert(item.target);
        }
        for role in [Role::EarlyDef, Role::Def] {
            for item in items
                .iter_mut()
                .filter(|item| item.operand.role == role && item.target == Reg::NONE)
            {
                let read = if role == Role::EarlyDef { targets.uses } else { RegSet::EMPTY };
                let allowed = item.operand.allowed - targets.defs - targets.clobbers - read;
                item.target = self.choose_target(item.operand.reg, None, allowed, sources)?;
                targets.defs.insert(item.target);
            }
        }
        Ok(())
    }

    fn choose_target(
        &self,
        value: Reg,
        at_hand: Option<Reg>,
        allowed: RegSet,
        sources: RegSet,
    ) -> Result<Reg, FinishError> {
        let allowed = allowed & self.code.allocatable;
        let dying = sources
            .iter()
            .filter(|&reg| self.is_dead(self.regs.holder(reg)))
            .fold(RegSet::EMPTY, RegSet::with);
        let free = allowed - (self.regs.occupied - dying);
        let chosen = (at_hand.filter(|&reg| allowed.contains(reg)))
            .or_else(|| self.planned(value).filter(|&reg| free.contains(reg)))
            .or_else(|| self.choose_free(value, self.point + 1, free));
        let victims = if (allowed - sources).is_empty() { allowed } else { allowed - sources };
        chosen
            .or_else(|| (!victims.is_empty()).then(|| self.victim(victims)))
            .ok_or(FinishError::OutOfRegisters)
    }

    /// Saves what lives on from the registers that will be overwritten, and fills the targets of
    /// the uses.
    fn prepare(&mut self, items: &[Item], destroyed: RegSet, use_targets: RegSet) {
        let filled = items.iter().filter(|item| item.is_use() && item.source != Some(item.target));
        let overwritten = filled.clone().fold(destroyed, |set, item| set.with(item.target));
        // A register that is vacated still serves as a source, so nothing may move into it.
        let keep = overwritten | use_targets;
        let sources = items.iter().filter_map(|item| item.source).fold(RegSet::EMPTY, RegSet::with);
        // What survives a call is the plan's to decide; `mul` and its like only need a register or
        // two.
        let may_displace = overwritten.len() <= 3;
        for reg in (overwritten & self.regs.occupied).iter() {
            if self.is_dead(self.regs.holder(reg)) {
                self.release(reg);
            } else if !(may_displace && self.displace(reg, self.code.allocatable - keep - sources))
            {
                self.vacate(reg, keep);
            }
        }
        for item in filled.clone() {
            if let Some(source) = item.source {
                self.scratch.copies.add(
                    self.ranges.values[item.operand.reg].size,
                    item.target,
                    source,
                );
            }
        }
        self.scratch.copies.emit(&mut self.func.frame, self.code);
        for item in filled.filter(|item| item.source.is_none()) {
            self.code.load(self.func, self.ranges, item.operand.reg, item.target);
        }
    }

    /// Brings the state of the registers to what it is after the instruction.
    fn settle(&mut self, items: &[Item], destroyed: RegSet, may_leave: bool) {
        for item in items.iter().filter(|item| item.is_use()) {
            let value = item.operand.reg;
            match self.location(value) {
                Some(reg) if self.is_dead(value) => self.release(reg),
                None if !self.is_dead(value)
                    && !(destroyed | self.regs.occupied).contains(item.target) =>
                {
                    self.take(item.target, value, true);
                }
                _ => {}
            }
        }
        let before = self.regs.occupied;
        for item in items.iter().filter(|item| !item.is_use()) {
            self.define(item.operand.reg, item.target, may_leave);
        }
        if !may_leave {
            self.move_to_planned(self.regs.occupied - before);
        }
    }
}

impl Targets {
    fn add(&mut self, role: Role, reg: Reg) {
        match role {
            Role::Use => self.uses.insert(reg),
            Role::Def | Role::TiedDef(_) => self.defs.insert(reg),
            Role::EarlyDef => {
                self.defs.insert(reg);
                self.early.insert(reg);
            }
        }
    }
}
