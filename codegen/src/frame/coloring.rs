//! Slots that are never in use at the same time share their memory.
//!
//! A slot's life is taken as one interval of the flow order, so sharing is interval colouring, in
//! one sweep. For a local variable the interval covers whatever can be reached from a start of its
//! lifetime without passing an end.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use cranelift_entity::EntityRef;
use gepard_ir::refill;

use crate::flow::{Flow, Node};
use crate::mir::{Frame, MachineFunction, Span};
use crate::x86::StackSlot;

/// How many blocks the search for lifetimes may visit, for each block and marker of the function.
const VISITS_PER_ITEM: usize = 32;

/// How many of the free slots are looked at for the best fit.
const CANDIDATES: usize = 16;

/// Slots and the intervals in which they are in use.
#[derive(Default)]
pub(crate) struct Sharing {
    lives: Vec<(Span, StackSlot)>,
    /// The owners in use, under the end of that use.
    busy: BinaryHeap<Reverse<(u32, StackSlot)>>,
    free: Vec<StackSlot>,
}

impl Sharing {
    pub fn add(&mut self, slot: StackSlot, life: Span) {
        self.lives.push((life, slot));
    }

    /// Shares what was added, and forgets it.
    pub fn apply(&mut self, frame: &mut Frame) {
        self.lives.sort_unstable_by_key(|&(life, slot)| (life.start, slot));
        for (life, slot) in self.lives.drain(..) {
            while let Some(&Reverse((_, owner))) =
                self.busy.peek().filter(|first| first.0.0 <= life.start)
            {
                self.free.push(owner);
                self.busy.pop();
            }
            let data = frame.slots[slot];
            let recent = self.free.iter().enumerate().rev().take(CANDIDATES);
            // A slot of another hazard is in the wrong part of a protected frame.
            let alike = recent.filter(|&(_, &owner)| frame.slots[owner].hazard == data.hazard);
            let best = alike.min_by_key(|&(_, &owner)| frame.slots[owner].size.abs_diff(data.size));
            let owner =
                best.map(|(index, _)| index).map_or(slot, |index| self.free.swap_remove(index));
            if owner != slot {
                frame.slots[slot].shares = Some(owner);
                let owner = &mut frame.slots[owner];
                (owner.size, owner.align) =
                    (owner.size.max(data.size), owner.align.max(data.align));
            }
            self.busy.push(Reverse((life.end, owner)));
        }
        self.busy.clear();
        self.free.clear();
    }
}

/// A start or end of a lifetime. Its time orders it among the markers and the ends of blocks.
#[derive(Clone, Copy)]
struct Marker {
    slot: StackSlot,
    node: Node,
    time: u32,
    starts: bool,
}

#[derive(Default)]
pub(crate) struct Scratch {
    sharing: Sharing,
    markers: Vec<Marker>,
    /// The times at which each block begins; one more for the end.
    times: Vec<u32>,
    /// For each block, the last slot that was found live into it.
    reached: Vec<Option<StackSlot>>,
    stack: Vec<Node>,
}

/// Shares the slots of local variables by their lifetime markers.
pub(crate) fn share_locals(func: &mut MachineFunction, flow: &Flow, scratch: &mut Scratch) {
    let (frame, scratch) = (&mut func.frame, scratch);
    if frame.lifetimes.len() <= 2 || frame.calls_returns_twice {
        return;
    }
    let markers = frame.lifetimes.iter().filter_map(|marker| {
        Some(Marker {
            slot: marker.slot,
            node: flow.node(marker.block)?,
            time: 0,
            starts: marker.kind == crate::mir::Lifetime::Start,
        })
    });
    let mut markers = {
        scratch.markers.clear();
        scratch.markers.extend(markers);
        std::mem::take(&mut scratch.markers)
    };
    markers.sort_by_key(|marker| marker.node);
    scratch.times.clear();
    let (mut time, mut rest) = (0, markers.iter_mut().peekable());
    for node in (0..=flow.nodes.len()).map(Node::new) {
        scratch.times.push(time);
        time += 1;
        while let Some(marker) = rest.next_if(|marker| marker.node == node) {
            marker.time = time;
            time += 1;
        }
    }
    markers.sort_by_key(|marker| marker.slot);
    refill(&mut scratch.reached, flow.nodes.len(), None);
    let mut fuel = VISITS_PER_ITEM * (flow.nodes.len() + markers.len());
    for own in markers
        .chunk_by(|a, b| a.slot == b.slot)
        .filter(|own| own[0].slot.index() >= Frame::FIXED_SLOTS)
    {
        if let Some(life) = scratch.life(flow, own, &mut fuel) {
            scratch.sharing.add(own[0].slot, life);
        }
    }
    scratch.sharing.apply(frame);
    scratch.markers = markers;
}

impl Scratch {
    /// The interval in which the slot of these markers is in use, unless it never starts or the
    /// search runs dry.
    fn life(&mut self, flow: &Flow, markers: &[Marker], fuel: &mut usize) -> Option<Span> {
        markers.iter().find(|marker| marker.starts)?;
        let mut life = Span { start: markers[0].time, end: markers[markers.len() - 1].time };
        self.stack.clear();
        let last_markers = markers.chunk_by(|a, b| a.node == b.node).filter_map(<[Marker]>::last);
        self.stack.extend(last_markers.filter(|last| last.starts).map(|last| last.node));
        while let Some(node) = self.stack.pop() {
            *fuel = fuel.checked_sub(1 + flow.successors(node).len())?;
            life.end = life.end.max(self.times[node.index() + 1]);
            for edge in flow.successors(node) {
                if self.reached[edge.to.index()]
                    .replace(markers[0].slot)
                    .is_none_or(|slot| slot != markers[0].slot)
                {
                    life.start = life.start.min(self.times[edge.to.index()]);
                    if markers.binary_search_by_key(&edge.to, |marker| marker.node).is_err() {
                        self.stack.push(edge.to);
                    }
                }
            }
        }
        Some(life)
    }
}
