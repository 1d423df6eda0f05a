//! The things that want a register, and how much they want it.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, SecondaryMap};

use super::super::ranges::{Ranges, SIZE_COST, Scope, Segment, SegmentId};
use crate::flow::{Flow, Loop, Node};
use crate::mir::Span;
use crate::x86::{Reg, RegClass, RegSet};

/// How many levels of idle loops count as one.
const IDLE_DEPTH: usize = 6;

/// What computing an integer constant or address again costs, where a load costs 1.
const REMAT_COST: f32 = 0.4;

/// Segments that want one register: a web, or the part of one in a loop or on one side of the
/// prologue.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub leader: Reg,
    /// Its stretch of [`Pieces::parts`], which is in flow order.
    pub parts: Span,
    /// What its loads would cost if it lived in memory.
    pub loads: f32,
    /// What its stores would cost.
    pub stores: f32,
    /// The price of one load.
    pub load_cost: f32,
    pub density: f32,
}

/// A segment of a piece.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub id: SegmentId,
    pub node: Node,
    /// The outermost loop around it in which the piece is neither read nor defined.
    pub idle_in: PackedOption<Loop>,
    /// The registers that it cannot have throughout, as of the piece's turn.
    pub conflicts: RegSet,
    pub live_in: bool,
    pub live_out: bool,
    /// Whether it spans its block without being read or defined there, as most do.
    pub is_passive: bool,
}

#[derive(Default)]
pub(super) struct Pieces {
    pub list: Vec<Piece>,
    pub parts: Vec<Part>,
    /// For each leader, where the next part of its web goes.
    cursors: Vec<u32>,
    /// For each loop, one more than the index of the last piece that it reads or defines.
    active: SecondaryMap<Loop, u32>,
}

impl Pieces {
    /// Makes the pieces of the webs that `leaders` lead, and of the rematerialized values that are
    /// live through loops.
    pub fn collect(&mut self, flow: &Flow, ranges: &Ranges, leaders: &[Reg]) {
        self.list.clear();
        self.active.clear();
        self.distribute(flow, ranges, leaders);
        let mut start = 0;
        for &leader in leaders {
            let end = self.cursors[leader.virtual_index()] as usize;
            let framed = start
                + self.parts[start..end]
                    .iter()
                    .take_while(|part| flow.nodes[part.node].frameless)
                    .count();
            for parts in [Span::new(start, framed), Span::new(framed, end)]
                .into_iter()
                .filter(|parts| !parts.is_empty())
            {
                self.add(flow, ranges, leader, parts);
            }
            start = end;
        }
        for &value in &ranges.remats {
            while start < self.cursors[value.virtual_index()] as usize {
                let header = &flow.nodes[self.parts[start].node];
                let end = start + flow.loops[header.innermost.unwrap()].nodes().len();
                self.add(flow, ranges, value, Span::new(start, end));
                start = end;
            }
        }
    }

    /// A counting sort of the segments by web. Those of a web are in flow order, the frameless
    /// first.
    fn distribute(&mut self, flow: &Flow, ranges: &Ranges, leaders: &[Reg]) {
        self.cursors.resize(ranges.values.0.len().max(self.cursors.len()), 0);
        let mut total = 0;
        for &leader in leaders.iter().chain(&ranges.remats) {
            self.cursors[leader.virtual_index()] = total;
            total += ranges
                .members(leader)
                .map(|value| ranges.values[value].planned_segments)
                .sum::<u32>();
        }
        let (id, node, conflicts) = (SegmentId::new(0), flow.entry(), RegSet::EMPTY);
        let blank = Part {
            id,
            node,
            idle_in: None.into(),
            conflicts,
            live_in: false,
            live_out: false,
            is_passive: false,
        };
        self.parts.resize((total as usize).max(self.parts.len()), blank);
        let mut put = |id: SegmentId, segment: &Segment| {
            let value = &ranges.values[segment.value];
            let cursor = &mut self.cursors[value.leader.virtual_index()];
            let Segment { node, live_in, live_out, .. } = *segment;
            let is_passive =
                live_in && live_out && !segment.is_read() && value.segments != id.into();
            self.parts[*cursor as usize] =
                Part { id, node, live_in, live_out, is_passive, ..blank };
            *cursor += 1;
        };
        for frameless in
            [true, false].into_iter().skip(usize::from(!flow.nodes[flow.entry()].frameless))
        {
            for (node, block) in
                ranges.blocks.iter().filter(|&(node, _)| flow.nodes[node].frameless == frameless)
            {
                let mut next = ranges.blocks[node].live_in;
                while let Some(id) = next.expand() {
                    put(id, &ranges.segments[id]);
                    next = ranges.segments[id].neighbour;
                }
                for &value in &ranges.defined[block.defined.range()] {
                    let id = ranges.values[value].segments.unwrap();
                    if ranges.values[value].scope == Scope::Global && !ranges.segments[id].live_in {
                        put(id, &ranges.segments[id]);
                    }
                }
            }
        }
    }

    /// Adds a piece for each outermost loop that reads a split piece but in which it has no
    /// register at all.
    pub fn add_second_chances(&mut self, flow: &Flow, ranges: &Ranges, piece: Piece) {
        let mut start = piece.parts.start as usize;
        while let rest @ [first, ..] = &self.parts[start..piece.parts.end as usize] {
            let mut length = 1;
            if let Some(data) =
                flow.loop_headed_by(first.node).filter(|_| first.live_in && first.idle_in.is_none())
            {
                let inside =
                    &rest[..rest.partition_point(|part| part.node.index() < data.nodes().end)];
                if inside.iter().all(|part| ranges.segments[part.id].planned == Reg::NONE) {
                    length = inside.len();
                    self.add(flow, ranges, piece.leader, Span::new(start, start + length));
                }
            }
            start += length;
        }
    }

    fn add(&mut self, flow: &Flow, ranges: &Ranges, leader: Reg, parts: Span) {
        let stamp = self.list.len() as u32 + 1;
        let is_remat = ranges.values[leader].scope == Scope::Remat;
        let load_cost =
            if is_remat && leader.class() == RegClass::General { REMAT_COST } else { 1.0 };
        let (mut loads, mut stores, mut size) = (0.0, 0.0, f32::MIN_POSITIVE);
        for part in self.parts[parts.range()].iter().filter(|part| !part.is_passive) {
            let (segment, frequency) = (&ranges.segments[part.id], flow.nodes[part.node].frequency);
            if segment.is_read() {
                let reads = if segment.first_use == segment.last_use { 1.0 } else { 1.5 };
                loads += (frequency + SIZE_COST) * reads * load_cost;
            }
            if !segment.live_in {
                stores += frequency + SIZE_COST;
            }
            size += frequency * (segment.to - segment.from + 1) as f32;
            let around = flow.loops_around(part.node);
            around
                .take_while(|&id| std::mem::replace(&mut self.active[id], stamp) != stamp)
                .for_each(drop);
        }
        let mut latest = (PackedOption::default(), PackedOption::default());
        for part in self.parts[parts.range()].iter_mut().filter(|part| part.is_passive) {
            let (node, block) = (&flow.nodes[part.node], &ranges.blocks[part.node]);
            if node.innermost != latest.0 {
                let idle = flow.loops_around(part.node).take_while(|&id| self.active[id] != stamp);
                latest = (node.innermost, idle.take(IDLE_DEPTH).last().into());
            }
            part.idle_in = latest.1;
            size += if latest.1.is_none() {
                node.frequency * (block.to - block.from + 1) as f32
            } else {
                0.0
            };
        }
        if !is_remat {
            stores += copies_across_edges(ranges, leader);
        }
        self.list.push(Piece {
            leader,
            parts,
            loads,
            stores,
            load_cost,
            density: (loads + stores) / size,
        });
    }
}

/// How often values pass between this web and others, each time through memory if the web lives
/// there.
fn copies_across_edges(ranges: &Ranges, leader: Reg) -> f32 {
    let params = ranges.members(leader).filter(|&value| ranges.values[value].is_param);
    let related = params
        .flat_map(|value| ranges.affinities_of(value))
        .filter(|affinity| affinity.other.is_virtual());
    related
        .filter(|affinity| ranges.values[affinity.other].leader != leader)
        .map(|affinity| affinity.frequency)
        .sum()
}
