//! The local allocator's heuristics: which register a value gets, and which value is evicted.
//!
//! Nothing here affects correctness, as long as the result is among the registers allowed.

use super::{IN_LATER_BLOCK, LocalAllocator};
use crate::mir::{Reg, RegSet};
use crate::regalloc::intervals::{MAX_HINT_CHAIN, Point, ValueKind};

/// How many instructions ahead a choice looks for clobbers and assignments. For a value that lives
/// longer it uses the block's summary, which keeps long blocks from taking quadratic time.
const MAX_LOOKAHEAD: usize = 64;

/// How many instructions beyond the end of the block a value's next use is taken to be, if the
/// global assignment wants it in a register there. It will be used soon, or reloaded on the edge.
const DISTANCE_IF_WANTED_AT_EXIT: u32 = 8;

/// The same if the global assignment expects it in memory. It must be stored anyway, so this is
/// larger than any real distance, and such a value is evicted first.
const DISTANCE_IF_SPILLED_AT_EXIT: u32 = 1 << 20;

/// How much farther away the next use of a clean value counts. Evicting it costs only a reload,
/// where a dirty value costs a store too.
const CLEAN_DISTANCE_FACTOR: u64 = 2;

/// What would happen to the registers while some value is in one of them.
pub(super) struct Lookahead {
    /// Those from which it would be evicted, because they are clobbered or assigned.
    pub taken: RegSet,
    /// Those that other values would like.
    pub hinted: RegSet,
}

impl LocalAllocator<'_> {
    /// Chooses a register among `allowed` for `value` from the point `from` on, and makes it free.
    /// A value that has to make room for that is not moved into `keep_free`.
    #[inline]
    pub(super) fn acquire_register(
        &mut self,
        value: Reg,
        from: Point,
        allowed: RegSet,
        keep_free: RegSet,
    ) -> Reg {
        let allowed = allowed & RegSet::of_class(value.class());
        let free = allowed - self.regs.occupied;
        if let Some(assigned) = self.assigned_register(value)
            && allowed.contains(assigned)
        {
            if free.contains(assigned) {
                return assigned;
            }
            if self.outranks_occupant(value, assigned) {
                self.vacate(assigned, keep_free);
                return assigned;
            }
        }
        if let Some(reg) = self.best_free_register(value, from, free) {
            return reg;
        }
        let victim = self.eviction_victim(allowed);
        self.evict(victim);
        victim
    }

    /// The best of the `free` registers for a value from the point `from` on.
    #[inline]
    pub(super) fn best_free_register(&self, value: Reg, from: Point, free: RegSet) -> Option<Reg> {
        let ahead = self.look_ahead(value, from);
        let lasting = free - ahead.taken;
        if let Some(hint) = self.hinted_register(value)
            && lasting.contains(hint)
        {
            return Some(hint);
        }
        let cheap = self.cheap_registers();
        let ideal = (lasting & cheap) - ahead.hinted;
        let by_preference = [
            // Leave the callee-saved registers to values that cross calls.
            ideal - self.func.frame.callee_saved,
            ideal,
            lasting & cheap,
            // Moving the value later is usually cheaper than saving one more register.
            free & cheap,
            lasting,
            free,
        ];
        by_preference.into_iter().find_map(RegSet::first)
    }

    /// The register to evict among `allowed`, which are all occupied: the one whose value is used
    /// farthest in the future.
    pub(super) fn eviction_victim(&self, allowed: RegSet) -> Reg {
        let victim = allowed.iter().max_by_key(|&reg| self.next_use_distance(reg));
        victim.expect("an instruction has fewer operands than there are registers")
    }

    /// The number of instructions until the value in `reg` is used, adjusted for what evicting it
    /// would cost.
    #[inline]
    fn next_use_distance(&self, reg: Reg) -> u64 {
        let value = self.regs.value_in(reg);
        let next_use = self.live.values[value].next_use;
        let block_end = self.live.blocks[self.block].end;
        let distance = u64::from(if next_use < block_end {
            next_use - self.point
        } else if self.is_wanted_at_exit(value) {
            block_end - self.point + DISTANCE_IF_WANTED_AT_EXIT
        } else {
            block_end - self.point + DISTANCE_IF_SPILLED_AT_EXIT
        });
        if self.regs.clean.contains(reg) { distance * CLEAN_DISTANCE_FACTOR } else { distance }
    }

    /// The register that the global assignment has set aside for a value in this block.
    #[inline]
    pub(super) fn assigned_register(&self, value: Reg) -> Option<Reg> {
        if self.live.values[value].kind == ValueKind::Local {
            return None;
        }
        self.interval(value)?.assigned.as_physical()
    }

    /// The register in which a value, or a result that overwrites it, will later be wanted.
    #[inline]
    pub(super) fn hinted_register(&self, value: Reg) -> Option<Reg> {
        let hint = self.live.values.follow_hint(self.live.values[value].hint);
        if !hint.is_virtual() {
            return hint.as_physical();
        }
        let definition = self.live.values[hint].first_interval.expand()?;
        self.live.intervals[definition].assigned.as_physical()
    }

    /// The registers that can be used without making the prologue save one more.
    #[inline]
    pub(super) fn cheap_registers(&self) -> RegSet {
        let unsaved = if self.output.frameless {
            self.func.frame.callee_saved
        } else {
            self.live.unused_callee_saved - self.output.usage.written
        };
        self.output.allocatable - unsaved
    }

    /// Looks from the point `from` to where `value` would give up a register that it took there.
    #[inline]
    pub(super) fn look_ahead(&self, value: Reg, from: Point) -> Lookahead {
        let block = &self.live.blocks[self.block];
        let end = match self.interval(value) {
            Some(interval) if !interval.live_out => self.end_of_tied_chain(value).max(interval.end),
            Some(interval) if interval.in_reg_at_exit => interval.end,
            // It leaves the block in memory.
            Some(interval) => interval.last_use.max(from) + 1,
            // It is rematerialized or spilled everywhere, and only its next use is known.
            None => self.live.values[value].next_use.clamp(from, IN_LATER_BLOCK) + 1,
        };
        let points = from as usize..end.min(block.end).max(from) as usize;
        let mut ahead = Lookahead { taken: block.assigned_throughout, hinted: RegSet::EMPTY };
        if points.len() > MAX_LOOKAHEAD {
            ahead.taken |= block.max_pressure.clobbered | block.max_pressure.assigned;
            return ahead;
        }
        // Clobbers are added one point late, since the last instruction reads the value first.
        let mut just_clobbered = RegSet::EMPTY;
        for pressure in &self.live.pressure[points] {
            ahead.taken |= just_clobbered | pressure.assigned;
            ahead.hinted |= pressure.hinted;
            just_clobbered = pressure.clobbered;
        }
        ahead
    }

    /// A two-address result inherits the register of the value that it overwrites, so that register
    /// should last for the whole chain. Returns where the chain's last local result ends, or zero.
    #[inline]
    fn end_of_tied_chain(&self, value: Reg) -> Point {
        let values = &self.live.values;
        let mut last = value;
        for _ in 0..MAX_HINT_CHAIN {
            let result = values[last].hint;
            if !result.is_virtual() || values[result].kind != ValueKind::Local {
                break;
            }
            last = result;
        }
        match values[last].first_interval.expand() {
            Some(id) if last != value => self.live.intervals[id].end,
            _ => 0,
        }
    }

    /// Whether `value` should take its assigned register `reg` from the value that is in it.
    fn outranks_occupant(&self, value: Reg, reg: Reg) -> bool {
        let Some(own) = self.interval(value) else { return false };
        match self.interval(self.regs.value_in(reg)) {
            // Both were assigned the register. The one that was split expected to lose it.
            Some(occupant) if occupant.assigned == reg => {
                occupant.has_conflict && !own.has_conflict
            }
            // The occupant has no right to it. But for a last few uses any register will do.
            _ => own.in_reg_at_exit || !own.live_in,
        }
    }

    /// Frees a register. Its value moves to a free register outside `keep_free` if a good one
    /// exists, and is spilled otherwise.
    pub(super) fn vacate(&mut self, reg: Reg, keep_free: RegSet) {
        match self.register_to_move_to(self.regs.value_in(reg), keep_free) {
            Some(to) => self.move_value(reg, to),
            None => self.evict(reg),
        }
    }

    /// A free register to which moving `value` is better than spilling it.
    fn register_to_move_to(&self, value: Reg, keep_free: RegSet) -> Option<Reg> {
        let allocatable = self.output.allocatable & RegSet::of_class(value.class());
        let free = allocatable - self.regs.occupied - keep_free;
        if let Some(assigned) = self.assigned_register(value)
            && free.contains(assigned)
        {
            return Some(assigned);
        }
        let kind = self.live.values[value].kind;
        if !self.is_wanted_again(value) || kind == ValueKind::Remat {
            return None;
        }
        let ahead = self.look_ahead(value, self.point + 1);
        let lasting = free - ahead.taken;
        let cheap = lasting & self.cheap_registers();
        if let Some(reg) = (cheap - ahead.hinted).first().or(cheap.first()) {
            return Some(reg);
        }
        // Saving one more register costs no more than a spill in a block that runs on every call.
        let is_worth_saving =
            kind == ValueKind::Local && self.frequency >= 1.0 && !self.output.frameless;
        if is_worth_saving { lasting.first() } else { None }
    }

    /// When `reg` must be freed and all of `allowed` are occupied: one of them that should be
    /// evicted instead, so that the value in `reg` can move there.
    pub(super) fn better_victim(&self, reg: Reg, allowed: RegSet) -> Option<Reg> {
        let value = self.regs.value_in(reg);
        let info = &self.live.values[value];
        let allowed = allowed & RegSet::of_class(value.class());
        let all_occupied = !allowed.is_empty() && (allowed - self.regs.occupied).is_empty();
        let is_used_in_block = info.next_use < self.live.blocks[self.block].end;
        let needs_store = info.kind != ValueKind::Remat && !self.regs.clean.contains(reg);
        if !all_occupied || !is_used_in_block || !needs_store {
            return None;
        }
        let victim = self.eviction_victim(allowed);
        let is_used_later = self.live.values[self.regs.value_in(victim)].next_use > info.next_use;
        is_used_later.then_some(victim)
    }

    /// Moves the values in `regs` to their assigned registers, as far as those are or become free.
    pub(super) fn move_to_assigned(&mut self, mut regs: RegSet) {
        loop {
            let before = regs;
            for reg in before {
                if let Some(assigned) = self.assigned_register(self.regs.value_in(reg))
                    && !self.regs.occupied.contains(assigned)
                {
                    self.move_value(reg, assigned);
                    regs.remove(reg);
                }
            }
            if regs == before {
                return;
            }
        }
    }
}
