//! Shuffles that move bytes between chunks, and that take several instructions.
//!
//! Few instructions cross chunks, and before AVX-512 those move no less than 32 bits. So the work
//! is split into a coarse move across chunks and a fine one within them, in either order.

use super::picks::{CHUNK, Move, Node, Picks, chunk_start, find_slot, vector_size};
use super::plan::Planner;
use crate::x86::Op as X86;
use crate::x86::legalize::vector::byte_picks::Pick;
use crate::x86::machine_op::{MachineOp, SourceSlots};

impl Planner<'_> {
    pub fn across_chunks(&mut self, picks: &Picks) -> Option<Node> {
        self.search(
            picks,
            &[
                Self::within_then_across,
                Self::chunks_then_within,
                Self::by_halves,
                Self::permute_then_blend,
            ],
        )
    }

    /// Makes the low and the high half of the result apart, and joins them. This does any shuffle.
    pub fn by_halves(&mut self, picks: &Picks) -> Option<Node> {
        let half = picks.len() / 2;
        let halves = [0, half].map(|start| self.lower(&picks.part(start, half)));
        let op = if half == CHUNK { X86::Vinsertf128 } else { X86::Vinsertf64x4 };
        self.instruction(op, picks.size(), 1, &halves)
    }

    /// Makes each lane of the result within the chunk that has its bytes, and then moves the lanes
    /// to their places.
    fn within_then_across(&mut self, picks: &Picks) -> Option<Node> {
        self.cheapest([8, CHUNK, 4], |this, width| {
            let per_chunk = CHUNK / width;
            let mut slots = [None; CHUNK];
            let mut places = Picks::any(picks.len() / width);
            for (to, lane) in picks.chunks(width).enumerate() {
                if lane.iter().all(|&pick| pick == Pick::Any) {
                    continue;
                }
                let chunk = only_chunk(lane, to / per_chunk)?;
                let slot = find_slot(&mut slots[chunk * per_chunk..][..per_chunk], lane)?;
                places[to] = Pick::of(Node::ZERO, chunk * per_chunk + slot);
            }
            let first = Picks::from_fn(picks.len(), |to| {
                slots[to / width].map_or(Pick::Any, |lane| lane[to % width])
            });
            let made = this.lower(&first);
            this.one_instruction(&places.map_moves(|step| Pick::of(made, step.from)).bytes(width))
        })
    }

    /// If each chunk of the result reads at most two chunks, first brings those to its place in two
    /// registers.
    fn chunks_then_within(&mut self, picks: &Picks) -> Option<Node> {
        if picks.lanes(CHUNK).is_some() {
            return None;
        }
        // Chunks that are in place should share a register, since that may need no instruction. But
        // in the order of first use, the chunks more often make the same moves.
        self.cheapest([true, false], |this, favours_chunks_in_place| {
            let chunk_of = |step: Move| Pick::of(step.source, step.from / CHUNK);
            let is_in_place = |step: &Move| step.from / CHUNK == step.to / CHUNK;
            let favoured =
                picks.moves().filter(|step| favours_chunks_in_place && is_in_place(step));
            let mut needed = [[None; 2]; 4];
            for step in favoured.chain(picks.moves()) {
                find_slot(&mut needed[step.to / CHUNK], chunk_of(step))?;
            }
            let operands = [0, 1].map(|operand| {
                let chunk = |to: usize| needed[to][operand].unwrap_or(Pick::Any);
                this.lower(&Picks::from_fn(picks.len() / CHUNK, chunk).bytes(CHUNK))
            });
            Some(this.lower(&picks.map_moves(|step| {
                let operand = usize::from(needed[step.to / CHUNK][1] == Some(chunk_of(step)));
                Pick::of(operands[operand], chunk_start(step.to) + step.from % CHUNK)
            })))
        })
    }

    /// A shuffle that reads beyond the size of its result.
    pub fn narrow(&mut self, picks: &Picks) -> Option<Node> {
        self.search(picks, &[Self::extract_then_shuffle, Self::shuffle_at_full_size])
    }

    fn extract_then_shuffle(&mut self, picks: &Picks) -> Option<Node> {
        let len = picks.len();
        let mut narrowed = *picks;
        for Move { source, from, to } in picks.moves().filter(|step| step.from >= len) {
            let machine = MachineOp {
                op: if len == CHUNK { X86::Vextractf128 } else { X86::Vextractf64x4 },
                size: vector_size(from + 1),
                sources: SourceSlots::A,
                imm: (from / len) as u8,
            };
            let piece = self.machine_step(machine, picks.size(), &[source])?;
            narrowed[to] = Pick::of(piece, from % len);
        }
        Some(self.lower(&narrowed))
    }

    fn shuffle_at_full_size(&mut self, picks: &Picks) -> Option<Node> {
        let size = vector_size(picks.moves().map(|step| step.from + 1).max()?);
        let widened = picks.part(0, size.bytes() as usize);
        self.cheapest([Self::one_instruction, Self::within_then_across], |this, strategy| {
            strategy(this, &widened)
        })
    }
}

/// The chunk that all the bytes of `lane` come from, which is `default` for zeros.
fn only_chunk(lane: &[Pick<Node>], default: usize) -> Option<usize> {
    let mut chunk = [None];
    for &pick in lane {
        if let Pick::From(_, from) = pick {
            find_slot(&mut chunk, usize::from(from) / CHUNK)?;
        }
    }
    Some(chunk[0].unwrap_or(default))
}
