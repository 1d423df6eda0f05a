//! Sparse liveness: from each block that reads a value, walk up the predecessors to its definition.
//!
//! Cost: the number of segments made. That is quadratic when many values cross many blocks, so it
//! is capped: the values that reach least far go first, and those for which no fuel is left are
//! pinned to memory.
//!
//! A rematerialized value has no definition to walk to. It is made live throughout the loops that
//! read it often, which lets the plan keep it in a register there.

use cranelift_entity::EntityRef;

use super::ranges::{Fuel, Ranges, Scope, Segment, SegmentId};
use crate::flow::{Flow, Loop, Node};
use crate::mir::MachineFunction;
use crate::x86::{Op, Reg};

const SEGMENTS_PER_POINT: usize = 24;

/// The share of a loop's iterations that must read a rematerialized value for it to be worth a
/// register.
const HOISTING_SHARE: f32 = 0.25;

#[derive(Default)]
pub(super) struct Scratch {
    /// For each block, the last value that was walked through it, and its segment there.
    latest: Vec<(Reg, SegmentId)>,
    stack: Vec<Node>,
    loops: Vec<Loop>,
}

fn pin(ranges: &mut Ranges, value: Reg) {
    ranges.values[value].scope = Scope::Pinned;
    let first = ranges.values[value].segments.unwrap();
    ranges.segments[first].live_in = false;
}

pub(super) fn run(func: &MachineFunction, flow: &Flow, ranges: &mut Ranges, scratch: &mut Scratch) {
    gepard_ir::refill(&mut scratch.latest, flow.nodes.len(), (Reg::NONE, SegmentId::new(0)));
    let mut fuel = Fuel::per_point(ranges, SEGMENTS_PER_POINT);
    let mut globals = std::mem::take(&mut ranges.globals);
    globals.clone_from(&ranges.defined);
    if !fuel.covers(globals.len() * flow.nodes.len()) {
        globals.sort_by_cached_key(|&value| reach(ranges, value));
    }
    globals.retain(|&value| {
        let affordable = !fuel.is_spent();
        if affordable {
            extend(flow, ranges, value, scratch, &mut fuel)
        } else {
            pin(ranges, value)
        }
        affordable
    });
    ranges.globals = globals;
    for index in 0..ranges.remats.len() {
        let value = ranges.remats[index];
        if !flow.loops.is_empty()
            && !fuel.is_spent()
            && func.remat_inst(value).is_some_and(|inst| inst.op != Op::Undef)
        {
            hoist(flow, ranges, value, scratch, &mut fuel);
        }
    }
}

/// How many blocks lie between a value's definition and its last use, in flow order.
fn reach(ranges: &Ranges, value: Reg) -> usize {
    let mut nodes = ranges.segments_of(value).map(|id| ranges.segments[id].node.index());
    let first = nodes.next().unwrap_or(0);
    nodes.last().map_or(0, |last| last - first)
}

fn extend(flow: &Flow, ranges: &mut Ranges, value: Reg, scratch: &mut Scratch, fuel: &mut Fuel) {
    let definition = ranges.values[value].segments.unwrap();
    if ranges.segments[definition].live_in {
        make_live_in(ranges, definition);
    }
    let (mut next, mut count, first_new) = (Some(definition), 0, ranges.segments.len());
    while let Some(id) = next {
        let Segment { node, sibling, .. } = ranges.segments[id];
        scratch.latest[node.index()] = (value, id);
        count += 1;
        if id != definition {
            make_live_in(ranges, id);
            scratch.stack.push(node);
        }
        next = sibling.expand();
    }
    while let Some(node) = scratch.stack.pop() {
        fuel.burn(flow.predecessor_count(node));
        for edge in flow.predecessors(node) {
            if cover(ranges, value, edge.from, scratch) {
                scratch.stack.push(edge.from);
            }
        }
    }
    ranges.values[value].planned_segments = count + (ranges.segments.len() - first_new) as u32;
}

/// Makes a rematerialized value live in the outermost loops that read it often themselves.
fn hoist(flow: &Flow, ranges: &mut Ranges, value: Reg, scratch: &mut Scratch, fuel: &mut Fuel) {
    scratch.loops.clear();
    for id in ranges.segments_of(value) {
        let node = &flow.nodes[ranges.segments[id].node];
        scratch.latest[ranges.segments[id].node.index()] = (value, id);
        let Some(innermost) = node.innermost.expand() else { continue };
        let data = &flow.loops[innermost];
        let often =
            (flow.nodes[data.header].frequency * HOISTING_SHARE).max(data.entry_frequency * 1.5);
        if node.frequency >= often {
            scratch.loops.push(innermost);
        }
    }
    scratch.loops.sort_unstable();
    let mut done = 0;
    for index in 0..scratch.loops.len() {
        let nodes = flow.loops[scratch.loops[index]].nodes();
        if nodes.start < done {
            continue;
        }
        done = nodes.end;
        fuel.burn(nodes.len());
        ranges.values[value].planned_segments += nodes.len() as u32;
        for node in nodes.map(Node::new) {
            if !cover(ranges, value, node, scratch) {
                make_live_in(ranges, scratch.latest[node.index()].1);
            }
        }
    }
}

/// Makes `value` live out of a block. Returns whether it had no segment there, and so passes right
/// through.
#[inline(always)]
fn cover(ranges: &mut Ranges, value: Reg, node: Node, scratch: &mut Scratch) -> bool {
    let (block, latest) = (&mut ranges.blocks[node], &mut scratch.latest[node.index()]);
    if latest.0 == value {
        let segment = &mut ranges.segments[latest.1];
        (segment.to, segment.live_out) = (block.to, true);
        return false;
    }
    // It goes second in the list, since the first segment is the definition's.
    let (first, id) = (ranges.values[value].segments.unwrap(), ranges.segments.next_key());
    let sibling = std::mem::replace(&mut ranges.segments[first].sibling, id.into());
    let neighbour = std::mem::replace(&mut block.live_in, id.into());
    let segment = Segment::new(value, node, block.from, block.to, sibling);
    *latest = (
        value,
        ranges.segments.push(Segment { neighbour, live_in: true, live_out: true, ..segment }),
    );
    true
}

#[inline]
fn make_live_in(ranges: &mut Ranges, id: SegmentId) {
    let segment = &mut ranges.segments[id];
    let block = &mut ranges.blocks[segment.node];
    (segment.from, segment.live_in, segment.neighbour) = (block.from, true, block.live_in);
    block.live_in = id.into();
}
