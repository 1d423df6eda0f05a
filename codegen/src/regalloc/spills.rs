//! The last step of allocation: where each spilled value is stored, which slots are shared, and the
//! finished blocks.
//!
//! A value never changes, so one store behind its definition can stand for the stores at all its
//! evictions. Whichever of the two runs less often is kept. That leaves a loop counter that only a
//! cold call evicts unstored on the hot path.

use super::code::{Code, Origin};
use super::ranges::{Ranges, Scope};
use crate::flow::{Flow, Redirects};
use crate::frame::coloring::Sharing;
use crate::mir::{Edge, MachineBlock, MachineFunction, Span, Weight};
use crate::x86::{Inst, Label, Op, Reg};

#[derive(Default)]
pub(super) struct Scratch {
    sharing: Sharing,
    /// The values that are stored where they are defined, under that place in the output.
    stored_at_definition: Vec<(u32, Reg)>,
}

/// Lets webs share a slot if one's life ends, in flow order, before the other's begins.
pub(super) fn share_slots(
    func: &mut MachineFunction,
    flow: &Flow,
    ranges: &Ranges,
    code: &Code,
    scratch: &mut Scratch,
) {
    if func.frame.calls_returns_twice {
        return;
    }
    for &leader in
        code.spilled.iter().filter(|&&leader| ranges.values[leader].scope != Scope::Pinned)
    {
        let (mut start, mut end) = (u32::MAX, 0);
        for value in ranges.members(leader) {
            for segment in ranges.segments_of(value).map(|id| &ranges.segments[id]) {
                (start, end) = (start.min(segment.from), end.max(segment.to));
            }
            if let Some(first) =
                ranges.values[value].segments.expand().filter(|_| ranges.values[value].is_param)
            {
                // The edges write a parameter's slot while the predecessors' values are still read.
                for edge in flow.predecessors(ranges.segments[first].node) {
                    let exit = ranges.blocks[edge.from].to;
                    (start, end) = (start.min(exit - 1), end.max(exit));
                }
            }
        }
        scratch.sharing.add(ranges.values[leader].slot.unwrap(), Span { start, end });
    }
    scratch.sharing.apply(&mut func.frame);
}

/// Replaces the function's instructions and edges by the allocated ones, whose weights are their
/// frequencies. `inserted` gets, for each instruction, whether allocation made it.
pub(super) fn write_back(
    func: &mut MachineFunction,
    flow: &Flow,
    ranges: &mut Ranges,
    code: &mut Code,
    scratch: &mut Scratch,
    inserted: Option<&mut Vec<bool>>,
) {
    let stored = &mut scratch.stored_at_definition;
    stored.clear();
    let values = code.evicted.iter().map(|&value| (&ranges.values[value], value));
    stored.extend(
        values
            .filter(|(data, _)| data.eviction_cost >= 0.0)
            .map(|(data, value)| (data.defined_at, value)),
    );
    stored.sort_unstable();
    stored.dedup();
    func.insts.clear();
    func.edges.clear();
    let edges = flow.edges.iter().map(|edge| Edge {
        to: flow.nodes[edge.to].label,
        weight: Weight::Known(edge.frequency),
        args: Span::default(),
    });
    func.edges.extend(edges);
    for block in func.blocks.values_mut() {
        (block.insts, block.edges, block.params) = Default::default();
    }
    let mut writer = Writer { func, ranges, code, stored, inserted };
    for (node, data) in &flow.nodes {
        let block = writer.code.blocks[node];
        let start = writer.func.insts.len();
        let is_branch =
            |&index: &u32| matches!(writer.code.insts[index as usize].op, Op::Jcc | Op::Location);
        let branches = (block.body.start..block.body.end - 1)
            .rev()
            .take_while(|index| !block.tail.is_empty() && is_branch(index));
        let jump = branches.last().unwrap_or(block.body.end - 1);
        writer.copy_with_stores(Span { end: jump, ..block.body });
        writer.copy(block.tail);
        writer.copy(Span { start: jump, ..block.body });
        let insts = Span::new(start, writer.func.insts.len());
        let block = &mut writer.func.blocks[data.label];
        (block.insts, block.edges, block.frequency) = (insts, data.successors, data.frequency);
    }
    writer.split_edges(flow);
}

struct Writer<'a> {
    func: &'a mut MachineFunction,
    ranges: &'a mut Ranges,
    code: &'a mut Code,
    /// The stores at definitions that are still to come.
    stored: &'a [(u32, Reg)],
    inserted: Option<&'a mut Vec<bool>>,
}

impl Writer<'_> {
    #[inline]
    fn push(&mut self, inst: Inst, is_inserted: bool) {
        self.func.insts.push(inst);
        if let Some(inserted) = &mut self.inserted {
            inserted.push(is_inserted);
        }
    }

    #[inline]
    fn copy(&mut self, span: Span) {
        for index in span.range() {
            match self.code.origins[index] {
                Origin::Eviction(value) if self.ranges.values[value].eviction_cost >= 0.0 => {}
                origin => self.push(self.code.insts[index], origin != Origin::Selected),
            }
        }
    }

    #[inline]
    fn copy_with_stores(&mut self, mut span: Span) {
        while let Some((&(at, value), rest)) =
            self.stored.split_first().filter(|(first, _)| first.0 <= span.end)
        {
            self.copy(Span { end: at, ..span });
            let reg = self.ranges.values[value].defined_in;
            let store = self.code.store(&mut self.func.frame, self.ranges, value, reg);
            self.push(store, true);
            (span.start, self.stored) = (at, rest);
        }
        self.copy(span);
    }

    /// Gives each edge that has code left a block, and sends the predecessor there.
    fn split_edges(&mut self, flow: &Flow) {
        self.code.split_edges.sort_unstable_by_key(|&(index, _)| index);
        let mut redirects = Redirects::default();
        let splits = std::mem::take(&mut self.code.split_edges);
        for group in splits.chunk_by(|a, b| flow.edges[a.0].from == flow.edges[b.0].from) {
            for &(index, span) in group {
                let start = self.func.insts.len();
                self.copy(span);
                if start < self.func.insts.len() {
                    let old = self.func.edges[index].to;
                    let new = self.end_edge_block(start, index);
                    redirects.add(old, new);
                }
            }
            redirects.apply(self.func, flow.nodes[flow.edges[group[0].0].from].label);
        }
        redirects.finish(self.func);
        self.code.split_edges = splits;
    }

    fn end_edge_block(&mut self, start: usize, index: usize) -> Label {
        let edge = self.func.edges[index];
        self.push(Inst::jump(edge.to), true);
        let (insts, edges) =
            (Span::new(start, self.func.insts.len()), Span::append(&mut self.func.edges, [edge]));
        let block = self.func.blocks.push(MachineBlock {
            insts,
            edges,
            frequency: edge.weight.value(),
            frameless: self.func.blocks[edge.to].frameless,
            ..MachineBlock::default()
        });
        self.func.edges[index].to = block;
        block
    }
}
