//! One backward pass over the instructions, which is the only time that allocation reads them
//! before the walk.
//!
//! It resolves aliases, and finds each operand's next use, each block's segment of each value it
//! mentions, the clobbers at each point, and which registers values would like. Definitions come
//! before their uses in flow order, so when the scan reaches one it knows how far the value lives.

use cranelift_entity::packed_option::PackedOption;

use super::ranges::{BlockRange, Demand, NEVER, Point, Ranges, Scope, Segment, SegmentId, Value};
use crate::flow::{Flow, Node};
use crate::mir::{MachineFunction, OperandList, Role, Span};
use crate::x86::{Inst, Props, Reg, RegSet, Slot};

/// An instruction that clobbers more than this many registers counts as a call.
const FEW_CLOBBERS: usize = 4;

pub(super) fn run(func: &mut MachineFunction, flow: &Flow, ranges: &mut Ranges) {
    reset(func, flow, ranges);
    let point = ranges.demands.len() as Point;
    let mut scan = Scan { ranges, node: flow.entry(), frequency: 0.0, point, next_call: NEVER };
    for node in flow.nodes.keys().rev() {
        scan.block(func, flow, node);
    }
    ranges.first_point = scan.point;
    ranges.scanned_segments = ranges.segments.len();
}

fn reset(func: &mut MachineFunction, flow: &Flow, ranges: &mut Ranges) {
    ranges.values.0.clear();
    for index in 0..func.regs.len() {
        let name = func.resolve_alias(index);
        let reg = func.regs[index];
        ranges.values.0.push(Value {
            segments: None.into(),
            current: None.into(),
            planned_segments: 0,
            next_use: NEVER,
            location: Reg::NONE,
            hint: Reg::NONE,
            affinities: None.into(),
            leader: name,
            next_member: Reg::NONE,
            slot: None.into(),
            defined_at: 0,
            defined_in: Reg::NONE,
            eviction_cost: 0.0,
            size: reg.size,
            slot_size: reg.size,
            scope: if reg.remat.is_some() { Scope::Remat } else { Scope::Local },
            is_param: false,
        });
    }
    ranges.untouched = func.frame.callee_saved;
    ranges.segments.clear();
    ranges.affinities.clear();
    ranges.defined.clear();
    ranges.remats.clear();
    ranges.blocks.clear();
    for _ in 0..flow.nodes.len() {
        ranges.blocks.push(BlockRange::default());
    }
    ranges.demands.clear();
    ranges.demands.resize(func.insts.len(), Demand::default());
    // Every entry that the walk reads is written first, so what is left from other functions does
    // no harm.
    ranges.next_uses.resize(func.insts.len().max(ranges.next_uses.len()), [NEVER; 5]);
    ranges.site_next_uses.resize(func.operands.len(), NEVER);
}

/// Whether the instruction has a fixed register or a clobber.
#[inline]
pub(super) fn is_constrained(inst: &Inst) -> bool {
    let fixes = |slot| inst.fixed(slot).is_some() && inst.reg(slot) != Reg::NONE;
    inst.has(Props::OPERAND_LIST | Props::CONSTRAINED)
        && (inst.has(Props::OPERAND_LIST)
            || !inst.clobbers().is_empty()
            || Slot::ALL.into_iter().any(fixes))
}

struct Scan<'a> {
    ranges: &'a mut Ranges,
    node: Node,
    frequency: f32,
    point: Point,
    next_call: Point,
}

impl Scan<'_> {
    fn block(&mut self, func: &mut MachineFunction, flow: &Flow, node: Node) {
        let block = func.blocks[flow.nodes[node].label];
        (self.node, self.frequency, self.next_call) = (node, flow.nodes[node].frequency, NEVER);
        self.ranges.blocks[node].to = self.point;
        let first_defined = self.ranges.defined.len();
        for edge in flow.successors(node) {
            for arg in &mut func.reg_lists[edge.args.range()] {
                *arg = self.ranges.values[*arg].leader;
                if self.ranges.values[*arg].scope != Scope::Remat {
                    self.keep_to_end(*arg);
                }
            }
        }
        for index in block.insts.range().rev() {
            let inst = &mut func.insts[index];
            if inst.has(Props::NOTE) {
                continue;
            }
            self.point -= 1;
            if is_constrained(inst) {
                self.constrained(func, index);
            } else {
                self.plain(inst, func.vex);
            }
        }
        self.ranges.blocks[node].from = self.point;
        for &param in &func.reg_lists[block.params.range()] {
            if let Some(id) = self.segment_here(param) {
                (self.ranges.segments[id].from, self.ranges.segments[id].live_in) =
                    (self.point, true);
            }
            self.ranges.values[param].is_param = true;
            if self.ranges.values[param].segments.is_some() {
                self.make_global(param, self.point);
            }
        }
        self.ranges.blocks[node].defined = Span::new(first_defined, self.ranges.defined.len());
    }

    #[inline]
    fn plain(&mut self, inst: &mut Inst, vex: bool) {
        let mut next = [NEVER; 5];
        let dst = inst.regs[0];
        if dst.is_virtual() {
            next[0] = self.define(dst);
        }
        // A register in two slots gets the same next use in both.
        for (reg, next) in inst.regs[1..].iter_mut().zip(&mut next[1..]) {
            if reg.is_virtual() {
                *reg = self.ranges.values[*reg].leader;
                *next = self.next_use(*reg);
            }
        }
        for &reg in &inst.regs[1..] {
            if reg.is_virtual() {
                self.read(reg);
            }
        }
        self.ranges.next_uses[self.point as usize] = next;
        self.note_tie(inst, &next, vex);
    }

    /// A source that is not read again would like the register of the result that overwrites it.
    #[inline(always)]
    fn note_tie(&mut self, inst: &Inst, next: &[Point; 5], vex: bool) {
        let dst = inst.reg(Slot::Dst);
        if !inst.is_tied(vex) || !dst.is_virtual() {
            return;
        }
        for slot in [Slot::A, Slot::Rm] {
            let source = inst.reg(slot);
            if source.is_virtual()
                && next[slot as usize] == NEVER
                && (slot == Slot::A || inst.commutes())
            {
                self.ranges.values[source].hint = dst;
                if self.ranges.values[source].scope != Scope::Remat {
                    self.ranges.add_affinity(source, dst, self.frequency);
                }
            }
        }
    }

    fn constrained(&mut self, func: &mut MachineFunction, index: usize) {
        let inst = &mut func.insts[index];
        let site = OperandList::of(inst).map(|site| func.operand_lists[site]).unwrap_or_default();
        let operands = &mut func.operands[site.operands.range()];
        let mut next = [NEVER; 5];
        let mut clobbered = inst.clobbers() | site.clobbers;
        for (slot, reg) in inst.defs().filter(|(_, reg)| reg.is_virtual()) {
            next[slot as usize] = self.define(reg);
        }
        for (operand, index) in
            operands.iter().zip(site.operands.range()).filter(|(o, _)| o.role != Role::Use)
        {
            if !site.labels.is_empty() {
                // Nothing can be stored behind assembly that jumps, so its results stay in
                // registers to the edges.
                self.keep_to_end(operand.reg);
            }
            self.ranges.site_next_uses[index] = self.define(operand.reg);
        }
        for (slot, reg) in inst.clone().uses().filter(|(_, reg)| reg.is_virtual()) {
            inst.regs[slot as usize] = self.ranges.values[reg].leader;
            next[slot as usize] = self.next_use(inst.reg(slot));
        }
        for (operand, index) in
            operands.iter_mut().zip(site.operands.range()).filter(|(o, _)| o.role == Role::Use)
        {
            operand.reg = self.ranges.values[operand.reg].leader;
            self.ranges.site_next_uses[index] = self.next_use(operand.reg);
        }
        for slot in Slot::ALL.into_iter().filter(|&slot| inst.reg(slot).is_virtual()) {
            self.constrained_operand(
                inst.reg(slot),
                !inst.is_def(slot),
                inst.fixed(slot),
                &mut clobbered,
            );
        }
        for operand in operands.iter() {
            let fixed = operand.allowed.first().filter(|_| operand.allowed.len() == 1);
            self.constrained_operand(operand.reg, operand.role == Role::Use, fixed, &mut clobbered);
        }
        self.ranges.next_uses[self.point as usize] = next;
        self.ranges.demands[self.point as usize].clobbered = clobbered;
        self.ranges.blocks[self.node].peak.clobbered |= clobbered;
        if clobbered.len() > FEW_CLOBBERS {
            self.next_call = self.point;
        }
        if inst.is_tied(func.vex) {
            // The result of a shift cannot be in the register of the count.
            self.ranges.demands[self.point as usize + 1].hinted |= clobbered;
            self.note_tie(inst, &next, func.vex);
        }
    }

    fn constrained_operand(
        &mut self,
        value: Reg,
        is_use: bool,
        fixed: Option<Reg>,
        clobbered: &mut RegSet,
    ) {
        if is_use {
            self.read(value);
        }
        let Some(reg) = fixed else { return };
        clobbered.insert(reg);
        if is_use {
            self.ranges.values[value].hint = reg;
            self.ranges.demands[self.point as usize].hinted.insert(reg);
        }
        if self.ranges.values[value].scope != Scope::Remat {
            self.ranges.add_affinity(value, reg, self.frequency);
        }
    }

    #[inline]
    fn segment_here(&self, value: Reg) -> Option<SegmentId> {
        self.ranges.values[value]
            .segments
            .expand()
            .filter(|&id| self.ranges.segments[id].node == self.node)
    }

    #[inline]
    fn next_use(&self, value: Reg) -> Point {
        if self.segment_here(value).is_some() { self.ranges.values[value].next_use } else { NEVER }
    }

    /// The value's segment in this block; a new one ends at `to`.
    #[inline(always)]
    fn segment(&mut self, value: Reg, to: Point) -> &mut Segment {
        let id = self.segment_here(value).unwrap_or_else(|| {
            let data = &mut self.ranges.values[value];
            if data.scope == Scope::Remat && data.segments.is_none() {
                self.ranges.remats.push(value);
            }
            let id = self.ranges.segments.push(Segment::new(
                value,
                self.node,
                to - 1,
                to,
                data.segments,
            ));
            data.segments = PackedOption::from(id);
            id
        });
        &mut self.ranges.segments[id]
    }

    #[inline(always)]
    fn read(&mut self, value: Reg) {
        let point = self.point;
        let segment = self.segment(value, point + 1);
        (segment.from, segment.first_use, segment.last_use) =
            (point, point, segment.last_use.max(point));
        self.ranges.values[value].next_use = point;
    }

    fn keep_to_end(&mut self, value: Reg) {
        let end = self.ranges.blocks[self.node].to;
        self.segment(value, end).live_out = true;
        self.ranges.values[value].next_use = end;
    }

    /// Returns the value's first use in this block.
    #[inline]
    fn define(&mut self, value: Reg) -> Point {
        let next = self.next_use(value);
        let Some(id) = self.ranges.values[value].segments.expand() else { return next };
        let segment = &mut self.ranges.segments[id];
        if segment.node == self.node {
            segment.from = self.point + 1;
            if segment.sibling.is_none() && !segment.live_out && segment.to - 1 <= self.next_call {
                return next;
            }
        }
        self.make_global(value, self.point + 1);
        next
    }

    /// The first segment of a global value is that of its definition, which starts at `from`.
    fn make_global(&mut self, value: Reg, from: Point) {
        let is_param = self.ranges.values[value].is_param;
        let segment = self.segment(value, from + 1);
        (segment.from, segment.live_in) = (from, is_param);
        self.ranges.values[value].scope = Scope::Global;
        self.ranges.defined.push(value);
    }
}
