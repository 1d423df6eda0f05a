//! Permutations of bytes and words without `pshufb`.
//!
//! SSE2 permutes doublewords freely, and words within each 64 bits. Bytes it moves only by
//! shifting, unpacking and packing.

use super::picks::{CHUNK, Move, Node, Picks, find_slot};
use super::plan::Planner;
use crate::x86::legalize::vector::byte_picks::Pick;
use crate::x86::{Op as X86, Size};

/// The words in half of a chunk.
const HALF: usize = 4;

impl Planner<'_> {
    /// Permutes one `xmm` register.
    pub fn permute_without_pshufb(&mut self, picks: &Picks) -> Option<Node> {
        if picks.lane_width() == 1 {
            return self.first(
                picks,
                &[Self::double_bytes, Self::swap_bytes, Self::two_shifts, Self::widen_then_pack],
            );
        }
        self.search(
            picks,
            &[
                Self::doublewords_then_words,
                Self::words_then_doublewords,
                Self::pair_words_first,
                Self::blend_crossing_words,
            ],
        )
    }

    /// Does a shuffle of `words` that stay in their halves: `pshuflw`, then `pshufhw`.
    fn permute_halves(&mut self, words: &Picks) -> Option<Node> {
        let mut source = words.only_source()?;
        for half in 0..2 {
            let step = Picks::from_fn(2 * HALF, |to| {
                Pick::of(source, if to / HALF == half { words[to].index_or(to) } else { to })
            });
            source = self.lower(&step.bytes(2));
        }
        Some(source)
    }

    /// Applies if each half of the result reads at most two doublewords.
    fn doublewords_then_words(&mut self, picks: &Picks) -> Option<Node> {
        let (source, words) = (picks.only_source()?, picks.lanes(2)?);
        let mut doublewords = [[None; 2]; 2];
        let mut places = [0; 2 * HALF];
        let stays = words.moves().all(|step| step.from / HALF == step.to / HALF);
        if stays {
            return self.permute_halves(&words);
        }
        for Move { from, to, .. } in words.moves() {
            let slot = find_slot(&mut doublewords[to / HALF], from / 2)?;
            places[to] = to / HALF * HALF + 2 * slot + from % 2;
        }
        let first = Picks::from_fn(4, |to| match doublewords[to / 2][to % 2] {
            Some(from) => Pick::of(source, from),
            None => Pick::Any,
        });
        let moved = self.lower(&first.bytes(4));
        self.permute_halves(&words.map_moves(|step| Pick::of(moved, places[step.to])))
    }

    /// Applies if the doublewords of the result can be made within the halves of the source.
    fn words_then_doublewords(&mut self, picks: &Picks) -> Option<Node> {
        let words = picks.lanes(2)?;
        let mut pairs = [[None; 2]; 2];
        let mut places = [None; 4];
        for (to, pair) in words.chunks(2).enumerate() {
            let mut halves = pair.iter().filter(|&&pick| pick != Pick::Any);
            let Some(half) = halves.next().map(|pick| pick.index_or(0) / HALF) else { continue };
            if halves.any(|pick| pick.index_or(0) / HALF != half) {
                return None;
            }
            places[to] = Some(2 * half + find_slot(&mut pairs[half], [pair[0], pair[1]])?);
        }
        let first = Picks::from_fn(2 * HALF, |to| {
            pairs[to / HALF][to / 2 % 2].map_or(Pick::Any, |pair| pair[to % 2])
        });
        let paired = self.permute_halves(&first)?;
        let second = |to: usize| places[to].map_or(Pick::Any, |from| Pick::of(paired, from));
        Some(self.lower(&Picks::from_fn(4, second).bytes(4)))
    }

    /// Applies if each half of the result reads at most two words from each half of the source.
    /// Those are first put into one doubleword.
    fn pair_words_first(&mut self, picks: &Picks) -> Option<Node> {
        let words = picks.lanes(2)?;
        let mut pairs = [[None; 2]; 4];
        let mut places = [0; 2 * HALF];
        for Move { from, to, .. } in words.moves() {
            let doubleword = 2 * (from / HALF) + to / HALF;
            places[to] = 2 * doubleword + find_slot(&mut pairs[doubleword], words[to])?;
        }
        let first = Picks::from_fn(2 * HALF, |to| pairs[to / 2][to % 2].unwrap_or(Pick::Any));
        let paired = self.permute_halves(&first)?;
        let second = words.map_moves(|step| Pick::of(paired, places[step.to]));
        self.doublewords_then_words(&second.bytes(2))
    }

    /// Does the words that stay in their half apart from those that leave it.
    fn blend_crossing_words(&mut self, picks: &Picks) -> Option<Node> {
        let stays = |to: usize| picks[to].index_or(to) / 8 == to / 8;
        if picks.moves().all(|step| stays(step.to)) || picks.moves().all(|step| !stays(step.to)) {
            return None;
        }
        self.blend_groups(picks, stays)
    }

    /// Applies if both bytes of each word are the same, as in a broadcast.
    fn double_bytes(&mut self, picks: &Picks) -> Option<Node> {
        let source = picks.only_source()?;
        let mut bytes = Picks::any(2 * HALF);
        for (to, &pick) in picks.iter().enumerate() {
            if !bytes[to / 2].unify(pick) {
                return None;
            }
        }
        let words = bytes.map_moves(|step| {
            let start = step.from / 8 * 8;
            let doubled = self.lower(&Picks::from_fn(CHUNK, |to| Pick::of(source, start + to / 2)));
            Pick::of(doubled, step.from % 8)
        });
        Some(self.lower(&words.bytes(2)))
    }

    /// Applies if whole words move, each with its bytes swapped, as in `bswap`.
    fn swap_bytes(&mut self, picks: &Picks) -> Option<Node> {
        let source = picks.only_source()?;
        let words = picks.map_moves(|step| Pick::of(source, step.from ^ 1)).lanes(2)?;
        let swapped = self.two_shifts(&Picks::from_fn(CHUNK, |to| Pick::of(source, to ^ 1)))?;
        Some(self.lower(&words.map_moves(|step| Pick::of(swapped, step.from)).bytes(2)))
    }

    /// A rotation of lanes, as a shift each way.
    fn two_shifts(&mut self, picks: &Picks) -> Option<Node> {
        let mut operands = [Node::ZERO; 2];
        for (operand, rises) in operands.iter_mut().zip([true, false]) {
            let own = |step: Move| (step.from < step.to) == rises;
            let pick = |step: Move| if own(step) { picks[step.to] } else { Pick::Zero };
            *operand = self.one_instruction(&picks.map_moves(pick))?;
        }
        self.instruction(X86::Por, Size::S128, 0, &operands)
    }

    /// Extends the bytes to words, shuffles those, and packs them. This does any shuffle.
    pub fn widen_then_pack(&mut self, picks: &Picks) -> Option<Node> {
        if picks.lane_width() > 1 || self.supports(X86::Pshufb, Size::S128) {
            return None;
        }
        // If only even or only odd bytes are read, one register holds all their words.
        let parity = picks.moves().next()?.from % 2;
        let has_one_parity = picks.moves().all(|step| step.from % 2 == parity);
        let words = picks.map_moves(|Move { source, from, .. }| {
            let byte_of =
                |word| if has_one_parity { 2 * word + parity } else { from / 8 * 8 + word };
            let widened = self.lower(&Picks::from_fn(CHUNK, |to| match to % 2 {
                0 => Pick::of(source, byte_of(to / 2)),
                _ => Pick::Zero,
            }));
            Pick::of(widened, if has_one_parity { from / 2 } else { from % 8 })
        });
        let halves = [0, 8].map(|start| self.lower(&words.part(start, 8).bytes(2)));
        self.instruction(X86::Packuswb, Size::S128, 0, &halves)
    }
}
