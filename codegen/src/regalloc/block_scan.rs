//! Liveness within each block, from one backward pass over the instructions.
//!
//! The pass numbers the program points, replaces aliases by the values that they stand for, and
//! records:
//!
//! - an interval for each value in each block that uses or defines it;
//! - the next use of each operand, which tells the local allocator what to evict;
//! - the registers that each instruction clobbers;
//! - hints and affinities, from fixed registers and two-address instructions.
//!
//! Definitions come before their uses in the block order. So on reaching a definition the pass has
//! seen all its uses, and can tell whether the value is local or global.
//!
//! The global steps work from these tables alone, and never look at an instruction.

use super::intervals::{
    BlockInfo, Interval, IntervalId, LiveIntervals, NEVER, NextUses, Point, Pressure, ValueInfo,
    ValueKind,
};
use crate::flow::{CfgBlock, MachineCfg};
use crate::mir::{MachineFunction, Reg, Span};
use crate::x86::target::{self, Inst, SOURCE_SLOTS, Slot, Subtarget};

/// An instruction that clobbers more registers than this counts as a call, and makes the values
/// that cross it global. The local allocator can step around a division or a shift by itself.
const MAX_CLOBBERS_OF_NON_CALL: usize = 4;

pub(super) fn run(func: &mut MachineFunction, cfg: &MachineCfg, live: &mut LiveIntervals) {
    reset(func, cfg, live);
    let mut scan = BlockScan {
        subtarget: Subtarget::of(func),
        block: cfg.entry(),
        frequency: 0.0,
        point: func.insts.len() as Point,
        next_call: NEVER,
        live,
    };
    for block in cfg.blocks.keys().rev() {
        scan.scan_block(func, cfg, block);
    }
    live.first_point = scan.point;
    live.scanned_intervals = live.intervals.len();
}

/// Empties the tables, and sizes them for `func`.
fn reset(func: &mut MachineFunction, cfg: &MachineCfg, live: &mut LiveIntervals) {
    live.values.0.clear();
    live.values.0.reserve(func.regs.len());
    for index in 0..func.regs.len() {
        let name = func.resolve_alias(index);
        let reg = func.regs[index];
        let kind = if reg.remat.is_some() { ValueKind::Remat } else { ValueKind::Local };
        live.values.0.push(ValueInfo::new(name, reg.size, kind));
    }
    live.unused_callee_saved = func.frame.callee_saved;
    live.intervals.clear();
    live.affinities.clear();
    live.definitions.clear();
    live.remats.clear();
    live.blocks.clear();
    live.blocks.reserve(cfg.blocks.len());
    for _ in 0..cfg.blocks.len() {
        live.blocks.push(BlockInfo::default());
    }
    live.pressure.clear();
    live.pressure.resize(func.insts.len(), Pressure::default());
    // The next uses are written before they are read, so there is no need to clear them.
    live.next_uses.resize(func.insts.len().max(live.next_uses.len()), NextUses::NONE);
    live.listed_next_uses.resize(func.operands.len(), NEVER);
}

struct BlockScan<'a> {
    live: &'a mut LiveIntervals,
    subtarget: Subtarget,
    block: CfgBlock,
    /// How often `block` runs.
    frequency: f32,
    point: Point,
    /// The nearest call after `point` in this block, or [`NEVER`].
    next_call: Point,
}

impl BlockScan<'_> {
    fn scan_block(&mut self, func: &mut MachineFunction, cfg: &MachineCfg, block: CfgBlock) {
        let contents = func.blocks[cfg.blocks[block].label];
        self.block = block;
        self.frequency = cfg.blocks[block].frequency;
        self.next_call = NEVER;
        let first_definition = self.live.definitions.len();

        // The arguments of the edges are used at the very end of the block.
        self.live.blocks[block].end = self.point;
        for edge in cfg.successors(block) {
            for arg in &mut func.reg_lists[edge.args.range()] {
                *arg = self.resolve_alias(*arg);
                if self.live.values[*arg].kind != ValueKind::Remat {
                    self.make_live_out(*arg);
                }
            }
        }

        for index in contents.insts.range().rev() {
            let inst = &mut func.insts[index];
            if target::is_meta(inst) {
                continue;
            }
            self.point -= 1;
            if target::is_constrained(inst) {
                self.scan_constrained(func, index);
            } else {
                self.scan_unconstrained(inst);
            }
        }

        // The parameters are defined at the very start, and are global if they are used at all.
        self.live.blocks[block].start = self.point;
        for &param in &func.reg_lists[contents.params.range()] {
            self.live.values[param].is_param = true;
            if self.live.values[param].first_interval.is_some() {
                self.make_global(param, self.point);
            }
        }
        let definitions = Span::new(first_definition, self.live.definitions.len());
        self.live.blocks[block].definitions = definitions;
    }

    /// Scans an instruction that takes any registers and clobbers none.
    #[inline]
    fn scan_unconstrained(&mut self, inst: &mut Inst) {
        let mut next_uses = NextUses::NONE;
        let result = inst.reg(Slot::Dst);
        if result.is_virtual() {
            next_uses[Slot::Dst] = self.record_definition(result);
        }
        // Look up all next uses before recording any use. Otherwise a value in two slots would
        // find this very instruction as its next use.
        for slot in SOURCE_SLOTS {
            let source = &mut inst.regs[slot as usize];
            if source.is_virtual() {
                *source = self.resolve_alias(*source);
                next_uses[slot] = self.next_use(*source);
            }
        }
        for slot in SOURCE_SLOTS {
            if inst.reg(slot).is_virtual() {
                self.record_use(inst.reg(slot));
            }
        }
        self.live.next_uses[self.point as usize] = next_uses;
        if self.subtarget.is_tied(inst) {
            self.hint_tied_sources(inst, &next_uses);
        }
    }

    /// Scans an instruction with fixed registers, clobbers or an operand list, in the same order:
    /// definitions, next uses, uses.
    fn scan_constrained(&mut self, func: &mut MachineFunction, index: usize) {
        let list = func.operand_list_or_empty(&func.insts[index]);
        let inst = &mut func.insts[index];
        let mut next_uses = NextUses::NONE;

        for (slot, result) in inst.defs() {
            if result.is_virtual() {
                next_uses[slot] = self.record_definition(result);
            }
        }
        for position in list.operands.range() {
            let operand = func.operands[position];
            if operand.is_use() {
                continue;
            }
            // No store can follow assembly that jumps, so its results stay in registers as far as
            // the edges.
            if !list.labels.is_empty() {
                self.make_live_out(operand.reg);
            }
            self.live.listed_next_uses[position] = self.record_definition(operand.reg);
        }

        for slot in SOURCE_SLOTS {
            if inst.reg(slot).is_virtual() && !inst.is_def(slot) {
                let source = self.resolve_alias(inst.reg(slot));
                inst.regs[slot as usize] = source;
                next_uses[slot] = self.next_use(source);
            }
        }
        for position in list.operands.range() {
            let operand = &mut func.operands[position];
            if operand.is_use() {
                operand.reg = self.resolve_alias(operand.reg);
                self.live.listed_next_uses[position] = self.next_use(operand.reg);
            }
        }
        self.live.next_uses[self.point as usize] = next_uses;

        // To any other value, the register of a fixed operand is as good as clobbered.
        let mut clobbered = inst.clobbers() | list.clobbers;
        for slot in Slot::ALL {
            let value = inst.reg(slot);
            if !value.is_virtual() {
                continue;
            }
            if !inst.is_def(slot) {
                self.record_constrained_use(value, inst.fixed(slot));
            }
            if let Some(reg) = inst.fixed(slot) {
                clobbered.insert(reg);
                self.add_affinity(value, reg);
            }
        }
        for operand in &func.operands[list.operands.range()] {
            if operand.is_use() {
                self.record_constrained_use(operand.reg, operand.fixed());
            }
            if let Some(reg) = operand.fixed() {
                clobbered.insert(reg);
                self.add_affinity(operand.reg, reg);
            }
        }
        self.live.pressure[self.point as usize].clobbered = clobbered;
        self.live.blocks[self.block].max_pressure.clobbered |= clobbered;
        if clobbered.len() > MAX_CLOBBERS_OF_NON_CALL {
            self.next_call = self.point;
        }

        if self.subtarget.is_tied(inst) {
            // Steer the result away from the fixed registers. That of a shift, for one, cannot be
            // in the register of the count.
            self.live.pressure[self.point as usize + 1].hinted |= clobbered;
            self.hint_tied_sources(inst, &next_uses);
        }
    }

    /// A two-address instruction needs no copy if the source that it overwrites dies there and is
    /// already in the register of the result. Records that wish.
    #[inline(always)]
    fn hint_tied_sources(&mut self, inst: &Inst, next_uses: &NextUses) {
        let result = inst.reg(Slot::Dst);
        if !result.is_virtual() {
            return;
        }
        for slot in [Slot::A, Slot::Rm] {
            let source = inst.reg(slot);
            let dies_here = source.is_virtual() && next_uses[slot] == NEVER;
            if dies_here && (slot == Slot::A || inst.commutes()) {
                self.live.values[source].hint = result;
                self.add_affinity(source, result);
            }
        }
    }

    #[inline]
    fn add_affinity(&mut self, value: Reg, other: Reg) {
        // A rematerialized value can be computed into any register, so it never needs a copy.
        if self.live.values[value].kind != ValueKind::Remat {
            self.live.add_affinity(value, other, self.frequency);
        }
    }

    /// Until coalescing, a value's leader is the end of its chain of aliases.
    #[inline]
    fn resolve_alias(&self, value: Reg) -> Reg {
        self.live.values[value].leader
    }

    /// The value's interval in this block, if it has one yet. That is always the newest.
    #[inline]
    fn interval_here(&self, value: Reg) -> Option<IntervalId> {
        let newest = self.live.values[value].first_interval.expand()?;
        (self.live.intervals[newest].block == self.block).then_some(newest)
    }

    /// The value's interval in this block. If it has none yet, it gets one that ends at `end`.
    #[inline(always)]
    fn ensure_interval(&mut self, value: Reg, end: Point) -> &mut Interval {
        if let Some(id) = self.interval_here(value) {
            return &mut self.live.intervals[id];
        }
        let info = &mut self.live.values[value];
        if info.kind == ValueKind::Remat && info.first_interval.is_none() {
            self.live.remats.push(value);
        }
        let mut interval = Interval::new(value, self.block, end - 1..end);
        interval.next_of_value = info.first_interval;
        let id = self.live.intervals.push(interval);
        info.first_interval = id.into();
        &mut self.live.intervals[id]
    }

    /// The value's first use after the current instruction in this block, or [`NEVER`].
    #[inline]
    fn next_use(&self, value: Reg) -> Point {
        match self.interval_here(value) {
            Some(_) => self.live.values[value].next_use,
            None => NEVER,
        }
    }

    #[inline(always)]
    fn record_use(&mut self, value: Reg) {
        let point = self.point;
        let interval = self.ensure_interval(value, point + 1);
        interval.start = point;
        interval.first_use = point;
        interval.last_use = interval.last_use.max(point);
        self.live.values[value].next_use = point;
    }

    fn record_constrained_use(&mut self, value: Reg, fixed: Option<Reg>) {
        self.record_use(value);
        if let Some(reg) = fixed {
            self.live.values[value].hint = reg;
            self.live.pressure[self.point as usize].hinted.insert(reg);
        }
    }

    /// Starts the value's interval after the current instruction, and decides whether the value is
    /// global. Returns its first use in this block.
    #[inline]
    fn record_definition(&mut self, value: Reg) -> Point {
        let first_use = self.next_use(value);
        let Some(newest) = self.live.values[value].first_interval.expand() else {
            return first_use;
        };
        let interval = &mut self.live.intervals[newest];
        let stays_in_block =
            interval.block == self.block && interval.next_of_value.is_none() && !interval.live_out;
        // An argument of the call does not cross it.
        let crosses_call = interval.end - 1 > self.next_call;
        if stays_in_block && !crosses_call {
            interval.start = self.point + 1;
        } else {
            self.make_global(value, self.point + 1);
        }
        first_use
    }

    fn make_live_out(&mut self, value: Reg) {
        let end = self.live.blocks[self.block].end;
        self.ensure_interval(value, end).live_out = true;
        self.live.values[value].next_use = end;
    }

    /// Marks a value that this block defines as global, and starts its interval at `start`.
    fn make_global(&mut self, value: Reg, start: Point) {
        let is_param = self.live.values[value].is_param;
        let interval = self.ensure_interval(value, start + 1);
        interval.start = start;
        interval.live_in = is_param;
        self.live.values[value].kind = ValueKind::Global;
        self.live.definitions.push(value);
    }
}
