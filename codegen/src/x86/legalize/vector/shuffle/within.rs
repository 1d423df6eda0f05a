//! Shuffles in which no byte leaves its chunk, and that take several instructions.
//!
//! Each strategy leaves shuffles that have fewer sources or fewer defined bytes, or that move wider
//! lanes. That is why the recursion ends.

use super::patterns::{Unpack, as_blend};
use super::picks::{CHUNK, Move, Node, Picks, chunk_start, find_slot};
use super::plan::Planner;
use crate::x86::legalize::vector::byte_picks::Pick;
use crate::x86::{Op as X86, Size};

impl Planner<'_> {
    pub fn within_chunks(&mut self, picks: &Picks) -> Option<Node> {
        let size = picks.size();
        if size > Size::S128 && !self.supports(X86::Pshufb, size) && picks.lane_width() < 4 {
            return self.first(picks, &[Self::blend, Self::by_halves]);
        }
        match picks.sources().len() {
            1 if !picks.has_zeros() => self.permute_without_pshufb(picks),
            1 | 2 => self.search(
                picks,
                &[
                    Self::permute_then_unpack,
                    Self::permute_then_blend,
                    Self::blend_then_permute,
                    Self::unpack_then_permute,
                    Self::rotate_then_permute,
                    Self::gather_then_shufps,
                    Self::shufps_then_permute,
                    Self::clear_then_combine,
                    Self::widen_then_pack,
                ],
            ),
            _ => self.first(
                picks,
                &[
                    Self::insert_last_lane,
                    Self::first_unpack,
                    Self::gather_then_shufps,
                    Self::permute_then_blend,
                ],
            ),
        }
    }

    /// Any blend of two sources, one of which may be zero.
    fn blend(&mut self, picks: &Picks) -> Option<Node> {
        use X86::*;
        let ([first, second], from_second) = as_blend(picks)?;
        if let Some(node) =
            self.first(picks, &[Self::blend_by_immediate, Self::clear_bytes, Self::blend_by_logic])
        {
            return Some(node);
        }
        let size = picks.size();
        let mask = self.byte_mask(picks.len(), from_second);
        if self.supports(Vpblendvb, size) {
            return self.instruction(Vpblendvb, size, 0, &[first, second, mask]);
        }
        let kept = self.instruction(self.choose(Pandn, Andnps, size)?, size, 0, &[mask, first])?;
        let taken = self.instruction(self.choose(Pand, Andps, size)?, size, 0, &[second, mask])?;
        self.instruction(self.choose(Por, Orps, size)?, size, 0, &[kept, taken])
    }

    /// Brings the bytes of half of the sources to their places, then those of the others, and
    /// blends the two. This does any shuffle that has two sources or more, counting zero as one.
    pub fn permute_then_blend(&mut self, picks: &Picks) -> Option<Node> {
        let sources = picks.sources();
        if sources.len() == 1 && !picks.has_zeros() {
            return None;
        }
        let first_sources = &sources[..sources.len().div_ceil(2)];
        self.blend_groups(picks, |to| {
            picks[to].source().is_some_and(|source| first_sources.contains(&source))
        })
    }

    /// Plans the picks at the places that `is_first` accepts, then the others, and blends the two.
    pub fn blend_groups(
        &mut self,
        picks: &Picks,
        is_first: impl Fn(usize) -> bool,
    ) -> Option<Node> {
        let [first, second] = [true, false].map(|wanted| {
            let own = |to| if is_first(to) == wanted { picks[to] } else { Pick::Any };
            self.lower(&Picks::from_fn(picks.len(), own))
        });
        let blended = Picks::from_fn(picks.len(), |to| {
            let source = if is_first(to) { first } else { second };
            match picks[to] {
                Pick::Any => Pick::Any,
                _ if source == Node::ZERO => Pick::Zero,
                _ => Pick::of(source, to),
            }
        });
        self.first(&blended, &[Self::one_instruction, Self::blend])
    }

    /// Permutes each source, with zeros in the places of the other, and combines them by `por`.
    fn clear_then_combine(&mut self, picks: &Picks) -> Option<Node> {
        let [first, second] = picks.sources()[..] else { return None };
        let operands = [first, second].map(|own| {
            let pick = |step: Move| if step.source == own { picks[step.to] } else { Pick::Zero };
            self.lower(&picks.map_moves(pick))
        });
        let size = picks.size();
        self.instruction(self.choose(X86::Por, X86::Orps, size)?, size, 0, &operands)
    }

    fn permute_then_unpack(&mut self, picks: &Picks) -> Option<Node> {
        self.cheapest(Unpack::all(), |this, unpack| this.ending_with(unpack, picks))
    }

    /// Like [`Self::permute_then_unpack`], without a search. This builds a vector from scalars, as
    /// a tree.
    fn first_unpack(&mut self, picks: &Picks) -> Option<Node> {
        Unpack::all().find_map(|unpack| self.ending_with(unpack, picks))
    }

    /// Prepares the operands of `unpack`, if no source would go into both.
    fn ending_with(&mut self, unpack: Unpack, picks: &Picks) -> Option<Node> {
        if unpack.width < 4 && !self.supports(X86::Punpcklbw, picks.size()) {
            return None;
        }
        let mut operands = [Picks::any(picks.len()); 2];
        for (to, &pick) in picks.iter().enumerate() {
            operands[unpack.operand(to)][chunk_start(to) + unpack.byte(to)] = pick;
        }
        let first_sources = operands[0].sources();
        if operands.iter().any(Picks::is_undefined)
            || operands[1].moves().any(|step| first_sources.contains(&step.source))
        {
            return None;
        }
        let operands = operands.map(|operand| self.lower(&operand));
        self.unpack_instruction(unpack, picks.size(), operands)
    }

    /// Puts in the last lane by `insertps`, which can load it, if its source gives no other.
    fn insert_last_lane(&mut self, picks: &Picks) -> Option<Node> {
        let mut lanes = picks.lanes(4).filter(|_| self.supports(X86::Insertps, picks.size()))?;
        let last = lanes.moves().last()?;
        lanes[last.to] = Pick::Any;
        if lanes.sources().contains(&last.source) {
            return None;
        }
        let others = self.lower(&lanes.bytes(4));
        let imm = (last.from << 6 | last.to << 4) as u8;
        self.instruction(X86::Insertps, Size::S128, imm, &[others, last.source])
    }

    /// `shufps` wants each half of a chunk from one source, so another gathers each half that has
    /// two.
    fn gather_then_shufps(&mut self, picks: &Picks) -> Option<Node> {
        let mut lanes = picks.repeated_lanes(4)?;
        for half in lanes.chunks_mut(2) {
            if let (Some(first), Some(second)) = (half[0].source(), half[1].source())
                && first != second
            {
                let mut apart = Picks::any(4);
                (apart[0], apart[2]) = (half[0], half[1]);
                let gathered = self.shufps(&apart.repeat(picks.len()))?;
                (half[0], half[1]) = (Pick::of(gathered, 0), Pick::of(gathered, 2));
            }
        }
        self.shufps(&lanes.repeat(picks.len()))
    }
}

/// These merge two sources into one register, and then permute that.
impl Planner<'_> {
    /// Does `picks` by way of `merged`, a shuffle that one instruction does and that has all their
    /// bytes.
    pub fn by_way_of(&mut self, merged: &Picks, picks: &Picks) -> Option<Node> {
        let mut places = *picks;
        for Move { to, .. } in picks.moves() {
            let chunk = &merged[chunk_start(to)..][..CHUNK];
            let place = chunk.iter().position(|&pick| pick == picks[to])?;
            places[to] = Pick::of(Node::ZERO, chunk_start(to) + place);
        }
        let source = self.one_instruction(merged)?;
        Some(self.lower(&places.map_moves(|step| Pick::of(source, step.from))))
    }

    fn blend_then_permute(&mut self, picks: &Picks) -> Option<Node> {
        let [_, _] = picks.sources()[..] else { return None };
        let mut merged = Picks::any(picks.len());
        for Move { from, to, .. } in picks.moves() {
            if !merged[from].unify(picks[to]) {
                return None;
            }
        }
        let blended = self.blend(&merged)?;
        Some(self.lower(&picks.map_moves(|step| Pick::of(blended, step.from))))
    }

    fn unpack_then_permute(&mut self, picks: &Picks) -> Option<Node> {
        let [first, second] = picks.sources()[..] else { return None };
        // Narrower lanes would tear apart those that the shuffle moves.
        let width = picks.lane_width();
        self.cheapest(Unpack::all().filter(|unpack| unpack.width >= width), |this, unpack| {
            let merged = Picks::from_fn(picks.len(), |to| {
                Pick::of([first, second][unpack.operand(to)], chunk_start(to) + unpack.byte(to))
            });
            this.by_way_of(&merged, picks)
        })
    }

    fn rotate_then_permute(&mut self, picks: &Picks) -> Option<Node> {
        let [first, second] = picks.sources()[..] else { return None };
        let width = picks.lane_width();
        self.cheapest([[first, second], [second, first]], |this, sources| {
            let of_low = picks.moves().filter(|step| step.source == sources[0]);
            let distance = of_low.map(|step| step.from % CHUNK).min()? / width * width;
            let merged = Picks::from_fn(picks.len(), |to| {
                let from = to % CHUNK + distance;
                Pick::of(sources[from / CHUNK], chunk_start(to) + from % CHUNK)
            });
            this.by_way_of(&merged, picks)
        })
    }

    fn shufps_then_permute(&mut self, picks: &Picks) -> Option<Node> {
        let [first, second] = picks.sources()[..] else { return None };
        let mut lanes = [[None; 2]; 2];
        for Move { source, from, .. } in picks.moves() {
            find_slot(&mut lanes[usize::from(source == second)], from % CHUNK / 4)?;
        }
        let merged = Picks::from_fn(4, |to| match lanes[to / 2][to % 2] {
            Some(lane) => Pick::of([first, second][to / 2], lane),
            None => Pick::Any,
        });
        self.by_way_of(&merged.repeat(picks.len()), picks)
    }
}
