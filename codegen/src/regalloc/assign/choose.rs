//! Which register a value gets, and which value gives one up.

use super::super::ranges::{Point, Scope};
use super::super::webs::{TIE_CHAIN, end_of_ties};
use super::{BEYOND, Walk};
use crate::x86::{Reg, RegSet};

/// How many instructions ahead a choice looks for clobbers and claims before it settles for the
/// block's summary.
const LOOKAHEAD: usize = 64;

impl Walk<'_> {
    /// The register that the plan keeps for a value here.
    #[inline]
    pub(super) fn planned(&self, value: Reg) -> Option<Reg> {
        if self.ranges.values[value].scope == Scope::Local {
            return None;
        }
        self.segment(value).map(|segment| segment.planned).filter(|reg| reg.is_physical())
    }

    /// The register in which the value will later be wanted.
    #[inline]
    pub(super) fn hinted(&self, value: Reg) -> Option<Reg> {
        let hint = match end_of_ties(&self.ranges.values, self.ranges.values[value].hint) {
            result if result.is_virtual() => {
                self.ranges.segments[self.ranges.values[result].segments.expand()?].planned
            }
            fixed => fixed,
        };
        Some(hint).filter(|reg| reg.is_physical())
    }

    /// The registers that cost nothing to use: all but the callee-saved ones that the function
    /// leaves alone so far.
    #[inline]
    pub(super) fn cheap(&self) -> RegSet {
        self.code.allocatable
            - if self.code.frameless {
                self.func.frame.callee_saved
            } else {
                self.ranges.untouched - self.code.written
            }
    }

    /// The registers that the value would lose if it took one at `from`, and those that others
    /// would like meanwhile.
    #[inline]
    pub(super) fn wanted_ahead(&self, value: Reg, from: Point) -> (RegSet, RegSet) {
        let block = &self.ranges.blocks[self.node];
        let to = match self.segment(value) {
            Some(segment) if !segment.live_out => self.end_of_heirs(value).max(segment.to),
            Some(segment) if segment.resident_out => segment.to,
            Some(segment) => segment.last_use.max(from) + 1,
            None => self.ranges.values[value].next_use.clamp(from, BEYOND) + 1,
        };
        let points = from as usize..to.min(block.to).max(from) as usize;
        if points.len() > LOOKAHEAD {
            return (block.peak.clobbered | block.peak.claimed | block.through, RegSet::EMPTY);
        }
        let (mut lost, mut hinted, mut clobbered) = (block.through, RegSet::EMPTY, RegSet::EMPTY);
        for demand in &self.ranges.demands[points] {
            lost |= std::mem::replace(&mut clobbered, demand.clobbered) | demand.claimed;
            hinted |= demand.hinted;
        }
        (lost, hinted)
    }

    /// Where the last of the local results ends that will in turn overwrite the value, and so
    /// inherit its register.
    #[inline]
    fn end_of_heirs(&self, value: Reg) -> Point {
        let heir = |&value: &Reg| {
            Some(self.ranges.values[value].hint)
                .filter(|&heir| heir.is_virtual() && self.ranges.values[heir].scope == Scope::Local)
        };
        let last = std::iter::successors(heir(&value), heir).take(TIE_CHAIN).last();
        last.and_then(|last| self.ranges.values[last].segments.expand())
            .map_or(0, |id| self.ranges.segments[id].to)
    }

    /// A register among `allowed` for `value` from the point `from` on, made free if need be.
    /// Whatever has to move for that does not move into `keep`.
    #[inline]
    pub(super) fn choose(&mut self, value: Reg, from: Point, allowed: RegSet, keep: RegSet) -> Reg {
        let allowed = allowed & RegSet::of_class(value.class());
        let free = allowed - self.regs.occupied;
        if let Some(planned) = self.planned(value).filter(|&planned| allowed.contains(planned)) {
            if free.contains(planned) {
                return planned;
            }
            if self.has_better_claim(value, planned) {
                self.vacate(planned, keep);
                return planned;
            }
        }
        self.choose_free(value, from, free).unwrap_or_else(|| {
            let victim = self.victim(allowed);
            self.spill(victim);
            victim
        })
    }

    #[inline]
    pub(super) fn choose_free(&self, value: Reg, from: Point, free: RegSet) -> Option<Reg> {
        let (lost, hinted) = self.wanted_ahead(value, from);
        let (safe, cheap) = (free - lost, self.cheap());
        if let Some(hint) = self.hinted(value).filter(|&hint| safe.contains(hint)) {
            return Some(hint);
        }
        let best = (safe & cheap) - hinted;
        // Of the callee-saved registers the plan has had its pick, and later code may find use for
        // the rest.
        let choices =
            [best - self.func.frame.callee_saved, best, safe & cheap, free & cheap, safe, free];
        choices.into_iter().find_map(RegSet::first)
    }

    /// Whether `value` should take its planned register from the value that is in it.
    fn has_better_claim(&self, value: Reg, reg: Reg) -> bool {
        let Some(own) = self.segment(value) else { return false };
        match self.segment(self.regs.holder(reg)) {
            Some(other) if other.planned == reg => other.contested && !own.contested,
            _ => own.resident_out || !own.live_in,
        }
    }

    /// The occupied register among `allowed` whose value is missed least.
    pub(super) fn victim(&self, allowed: RegSet) -> Reg {
        let end = self.ranges.blocks[self.node].to;
        let distance = |&reg: &Reg| {
            let value = self.regs.holder(reg);
            let distance = match self.ranges.values[value].next_use {
                next if next < end => next - self.point,
                _ if self.segment(value).is_some_and(|segment| segment.resident_out) => {
                    end - self.point + 8
                }
                _ => end - self.point + (1 << 20),
            };
            // Dropping a clean value costs no store.
            u64::from(distance) << u32::from(self.regs.clean.contains(reg))
        };
        allowed
            .iter()
            .max_by_key(distance)
            .expect("an instruction has fewer operands than there are registers")
    }

    /// Leaves the value of a register in memory alone.
    pub(super) fn spill(&mut self, reg: Reg) {
        let value = self.regs.holder(reg);
        if !self.regs.clean.contains(reg) && !self.is_dead(value) {
            self.code.evict(&mut self.func.frame, self.ranges, value, reg, self.frequency);
        }
        self.release(reg);
    }

    /// Frees a register, by moving its value to one outside `keep` if that is worth while.
    pub(super) fn vacate(&mut self, reg: Reg, keep: RegSet) {
        match self.refuge(self.regs.holder(reg), keep) {
            Some(refuge) => self.relocate(reg, refuge),
            None => self.spill(reg),
        }
    }

    /// Moves the value of `reg` to one of `allowed`, if all are taken and one holds a value that is
    /// needed later.
    pub(super) fn displace(&mut self, reg: Reg, allowed: RegSet) -> bool {
        let (value, end) = (self.regs.holder(reg), self.ranges.blocks[self.node].to);
        let (data, allowed) =
            (&self.ranges.values[value], allowed & RegSet::of_class(value.class()));
        let (next_use, is_full) =
            (data.next_use, (allowed - self.regs.occupied).is_empty() && !allowed.is_empty());
        let is_worth_it = is_full
            && next_use < end
            && data.scope != Scope::Remat
            && !self.regs.clean.contains(reg);
        let is_later =
            |victim: &Reg| self.ranges.values[self.regs.holder(*victim)].next_use > next_use;
        let Some(victim) = is_worth_it.then(|| self.victim(allowed)).filter(is_later) else {
            return false;
        };
        self.spill(victim);
        self.relocate(reg, victim);
        true
    }

    fn refuge(&self, value: Reg, keep: RegSet) -> Option<Reg> {
        let free =
            (self.code.allocatable & RegSet::of_class(value.class())) - self.regs.occupied - keep;
        let data = &self.ranges.values[value];
        if let Some(planned) = self.planned(value).filter(|&planned| free.contains(planned)) {
            return Some(planned);
        }
        let is_wanted = data.next_use < BEYOND
            || self.segment(value).is_some_and(|segment| segment.resident_out);
        if !is_wanted || data.scope == Scope::Remat {
            return None;
        }
        let (lost, hinted) = self.wanted_ahead(value, self.point + 1);
        let safe = (free & self.cheap()) - lost;
        // Saving a register once costs no more than one spill in a block that runs on every call.
        let may_save = data.scope == Scope::Local && self.frequency >= 1.0 && !self.code.frameless;
        (safe - hinted).first().or(safe.first()).or((free - lost).first().filter(|_| may_save))
    }

    fn relocate(&mut self, from: Reg, to: Reg) {
        let (value, clean) = (self.regs.holder(from), self.regs.clean.contains(from));
        self.code.copy(self.ranges.values[value].size, to, from);
        self.release(from);
        self.take(to, value, clean);
    }

    /// Moves the values of `regs` to their planned registers, as far as those are or become free.
    pub(super) fn move_to_planned(&mut self, mut regs: RegSet) {
        loop {
            let before = regs;
            for reg in before.iter() {
                let planned = self.planned(self.regs.holder(reg));
                if let Some(planned) =
                    planned.filter(|&planned| !self.regs.occupied.contains(planned))
                {
                    self.relocate(reg, planned);
                    regs.remove(reg);
                }
            }
            if regs == before {
                return;
            }
        }
    }
}
