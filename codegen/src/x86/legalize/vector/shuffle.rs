//! `shufflevector`, as moves of bytes into one 128-bit chunk at a time.
//!
//! Each chunk of the result tries the instructions that do it in one step. Failing those, each
//! source is arranged alone and the results are blended. One source needs `pshufb`, or before SSSE3
//! a detour through 16-bit lanes.

use gepard_ir::{Type, Value};
use smallvec::SmallVec;

use crate::x86::features::Features;
use crate::x86::legalize::Legalizer;
use crate::x86::legalize::build::Values;
use crate::x86::vector_layout::{VectorLayout, is_mask, lane_count};
use crate::x86::{Op as X86, Size};

/// For lanes of 8, 16, 32 and 64 bits, the instructions that interleave the low and the high halves
/// of two registers.
pub(super) const UNPACKS: [[X86; 2]; 4] = {
    use X86::*;
    [
        [Punpcklbw, Punpckhbw],
        [Punpcklwd, Punpckhwd],
        [Punpckldq, Punpckhdq],
        [Punpcklqdq, Punpckhqdq],
    ]
};

/// For each byte of a chunk, where it comes from: 16 times the number of a source, plus a position
/// in it.
#[derive(Clone, Copy)]
struct Picks([Option<u32>; 16]);

impl Picks {
    fn from_fn(pick: impl FnMut(u32) -> Option<u32>) -> Self {
        Self(std::array::from_fn(|byte| byte as u32).map(pick))
    }

    fn defined(self) -> impl Iterator<Item = (u32, u32)> {
        (0..).zip(self.0).filter_map(|(byte, from)| Some((byte, from?)))
    }

    fn matches(self, pattern: impl Fn(u32) -> u32) -> bool {
        self.defined().all(|(byte, from)| pattern(byte) == from)
    }

    /// The same as moves of `N` whole lanes, if it is that.
    fn lanes<const N: usize>(self) -> Option<[Option<u32>; N]> {
        let (width, mut lanes) = (16 / N as u32, [None; N]);
        let is_whole = |(byte, from): (u32, u32)| {
            from % width == byte % width
                && *lanes[(byte / width) as usize].get_or_insert(from / width) == from / width
        };
        self.defined().all(is_whole).then_some(lanes)
    }

    /// The bytes that come from one source, as picks from it alone.
    fn of_source(self, source: u32) -> Self {
        Self(self.0.map(|from| from.filter(|from| from / 16 == source).map(|from| from % 16)))
    }
}

/// The immediate that picks four lanes out of four.
fn control(lanes: &[Option<u32>]) -> u8 {
    (0..)
        .zip(lanes)
        .map(|(position, lane)| (lane.unwrap_or(position) as u8 % 4) << (2 * position))
        .sum()
}

impl Legalizer<'_> {
    pub(super) fn shuffle_vector(&mut self, inst: Value) -> Value {
        let (cx, ty, [a, b, mask]) = (self.shapes.cx, self.ty(inst), self.b.func.unpack(inst));
        let (count, mask) = (lane_count(self.ty(a)), self.b.func.as_constant(mask));
        let is_poison = |source| {
            matches!(self.b.func.as_constant(source), Some(gepard_ir::Constant::Poison(_)))
        };
        let pick = |lane: u32| {
            let from = cx.member_of(mask?, lane.into())?.as_int()? as u32;
            (!is_poison(if from < count { a } else { b })).then_some(if a == b {
                from % count
            } else {
                from
            })
        };
        let picks: Vec<Option<u32>> = (0..lane_count(ty)).map(pick).collect();
        if is_mask(ty) {
            let [a, b] = self.masks_alike([a, b]);
            let wide = self.b.shuffle(a, b, &picks);
            return self.narrow_mask(wide);
        }
        let Some(shape) = VectorLayout::of(ty, self.shapes.processor) else {
            let lane = |from: &Option<u32>| {
                self.lane(if from.unwrap_or(0) < count { a } else { b }, from.unwrap_or(0) % count)
            };
            let lanes: Values = picks.iter().map(lane).collect();
            return self.with_lanes(ty, &lanes);
        };
        let result = self.shuffle_lanes(ty, shape, [a, b], &picks);
        if picks.iter().all(|&from| from.is_some() && from == picks[0]) {
            self.vectors.splats.insert(result);
        }
        result
    }

    fn shuffle_lanes(
        &mut self,
        ty: Type,
        shape: VectorLayout,
        inputs: [Value; 2],
        lanes: &[Option<u32>],
    ) -> Value {
        let source = self.shape(self.ty(inputs[0]));
        // The chunks of both inputs are numbered as if each filled whole registers.
        let stride = source.part_count() * source.size.bytes();
        let picks_of = |chunk: u32| {
            Picks::from_fn(|byte| {
                let position = 16 * chunk + byte;
                let from = (*lanes.get((position / shape.lane_bytes()) as usize)?)?;
                Some(
                    from / source.lanes * stride
                        + from % source.lanes * shape.lane_bytes()
                        + position % shape.lane_bytes(),
                )
            })
        };
        let chunk = |this: &mut Self, number: u32| {
            this.chunk(inputs[(16 * number / stride) as usize], number % (stride / 16))
        };
        let register = |this: &mut Self, number: u32| {
            this.register(inputs[(32 * number / stride) as usize], number % (stride / 32))
        };
        let build = |index: u32| {
            if shape.size == Size::S128 {
                return self.gather_chunk(picks_of(index), &chunk);
            }
            let halves = [picks_of(2 * index), picks_of(2 * index + 1)];
            let whole = if source.size == Size::S256 {
                self.gather_register(halves, &register)
            } else {
                None
            };
            whole.unwrap_or_else(|| {
                let low = self.gather_chunk(halves[0], &chunk);
                let repeats = halves[1]
                    .defined()
                    .all(|(byte, from)| halves[0].0[byte as usize] == Some(from));
                let high = if repeats { low } else { self.gather_chunk(halves[1], &chunk) };
                self.both_halves(low, high)
            })
        };
        let registers: Values = (0..shape.part_count()).map(build).collect();
        self.in_registers(ty, &registers)
    }

    /// Both halves of a `ymm` register at once: if they do the same within their own halves, or by
    /// `vpermd`.
    fn gather_register(
        &mut self,
        [low, high]: [Picks; 2],
        register: &dyn Fn(&mut Self, u32) -> Value,
    ) -> Option<Value> {
        let either = Picks::from_fn(|byte| {
            low.0[byte as usize].or(high.0[byte as usize].map(|from| from & !16))
        });
        if either.defined().all(|(_, from)| from & 16 == 0)
            && high.matches(|byte| either.0[byte as usize].unwrap_or(0) | 16)
        {
            return Some(self.gather_chunk(either, &|this, number| register(this, number / 2)));
        }
        let words = [low.lanes::<4>()?, high.lanes::<4>()?];
        let first = words.as_flattened().iter().flatten().next()? / 8;
        if !self.has(Features::AVX2)
            || words.as_flattened().iter().flatten().any(|word| word / 8 != first)
        {
            return None;
        }
        let indices: Vec<u8> = words
            .as_flattened()
            .iter()
            .flat_map(|word| (word.unwrap_or(0) % 8).to_le_bytes())
            .collect();
        let (indices, source) = (self.repeated(Size::S256, &indices), register(self, first));
        Some(self.binary(X86::Vpermd, indices, source))
    }

    /// Picks bytes out of any number of sources, which `source` supplies by number.
    fn gather_chunk(&mut self, picks: Picks, source: &dyn Fn(&mut Self, u32) -> Value) -> Value {
        let mut numbers: SmallVec<[u32; 16]> = picks.defined().map(|(_, from)| from / 16).collect();
        numbers.sort_unstable();
        numbers.dedup();
        let mut result = source(self, numbers.first().copied().unwrap_or(0));
        if numbers.len() < 2 {
            return self.arrange(result, Picks(picks.0.map(|from| from.map(|from| from % 16))));
        }
        for (done, &next) in numbers.iter().enumerate().skip(1) {
            let step = Picks::from_fn(|byte| match picks.0[byte as usize]? {
                from if from / 16 == next => Some(16 + from % 16),
                from if from / 16 < next => Some(if done == 1 { from % 16 } else { byte }),
                _ => None,
            });
            let other = source(self, next);
            result = self.merge(result, other, step);
        }
        result
    }

    /// The unpacking instruction that does `picks`, where the second source starts at `second`.
    fn unpack_for(picks: Picks, second: u32) -> Option<X86> {
        let mut variants = (0..4).flat_map(|log| [(log, 0), (log, 1)]);
        let (log, half) = variants.find(|&(log, half): &(u32, u32)| {
            picks.matches(|byte| {
                (byte >> log & 1) * second
                    + 8 * half
                    + (byte >> (log + 1) << log)
                    + byte % (1 << log)
            })
        })?;
        Some(UNPACKS[log as usize][half as usize])
    }

    fn merge(&mut self, a: Value, b: Value, picks: Picks) -> Value {
        let exchanged = Picks(picks.0.map(|from| from.map(|from| from ^ 16)));
        if let Some(merged) =
            self.merge_in_one_step(a, b, picks).or_else(|| self.merge_in_one_step(b, a, exchanged))
        {
            return merged;
        }
        let (a, b) = (self.arrange(a, picks.of_source(0)), self.arrange(b, picks.of_source(1)));
        let chosen = Picks::from_fn(|byte| picks.0[byte as usize].map(|from| from & 16 | byte));
        if let Some(words) = chosen.lanes::<8>().filter(|_| self.has(Features::SSE41)) {
            return self.binary_imm(
                X86::Pblendw,
                a,
                b,
                (0..8).map(|word| u8::from(words[word] >= Some(8)) << word).sum(),
            );
        }
        let mask = self.repeated(
            self.size_of(a),
            &chosen.0.map(|from| if from >= Some(16) { 0xff } else { 0 }),
        );
        self.blend(mask, b, a)
    }

    fn merge_in_one_step(&mut self, a: Value, b: Value, picks: Picks) -> Option<Value> {
        if let Some(unpack) = Self::unpack_for(picks, 16) {
            return Some(self.binary(unpack, a, b));
        }
        if let Some(words) = picks
            .lanes::<4>()
            .filter(|words| (0..4).all(|i| words[i as usize].is_none_or(|from| from / 4 == i / 2)))
        {
            return Some(self.binary_imm(X86::Shufps, a, b, control(&words)));
        }
        let (byte, from) = picks.defined().next()?;
        let distance =
            from.checked_sub(byte).filter(|&distance| picks.matches(|byte| byte + distance))?;
        if self.has(Features::SSSE3) {
            return Some(self.binary_imm(X86::Palignr, b, a, distance as u8));
        }
        let (low, high) =
            (self.shift(X86::Psrldq, a, distance), self.shift(X86::Pslldq, b, 16 - distance));
        Some(self.binary(X86::Por, low, high))
    }

    /// Picks bytes out of one source.
    fn arrange(&mut self, source: Value, picks: Picks) -> Value {
        let Some((byte, from)) = picks.defined().find(|(byte, from)| byte != from) else {
            return source;
        };
        if let Some(words) = picks.lanes::<4>() {
            self.unary(X86::Pshufd, source, control(&words))
        } else if let Some(unpack) = Self::unpack_for(picks, 0) {
            self.binary(unpack, source, source)
        } else if picks.matches(|other| (other + from).wrapping_sub(byte)) {
            self.shift(
                if from > byte { X86::Psrldq } else { X86::Pslldq },
                source,
                from.abs_diff(byte),
            )
        } else if self.has(Features::SSSE3) {
            let indices =
                self.repeated(self.size_of(source), &picks.0.map(|from| from.unwrap_or(0) as u8));
            self.binary(X86::Pshufb, source, indices)
        } else if let Some(words) = picks.lanes::<8>() {
            self.arrange_words(source, words)
        } else {
            self.arrange_bytes(source, picks)
        }
    }

    /// `pshuflw` and `pshufhw` stay within a half, so words that change halves come from an
    /// exchanged copy.
    fn arrange_words(&mut self, source: Value, words: [Option<u32>; 8]) -> Value {
        let mut defined = words.iter().flatten();
        if let Some(&word) = defined.next().filter(|&word| defined.all(|other| other == word)) {
            let doubled = self.binary(UNPACKS[1][word as usize / 4], source, source);
            return self.unary(X86::Pshufd, doubled, control(&[Some(word); 4]));
        }
        let crosses: [_; 8] =
            std::array::from_fn(|word| words[word].map(|from| from / 4 != word as u32 / 4));
        let within_halves = |this: &mut Self, crossing: bool| {
            let source =
                if crossing { this.unary(X86::Pshufd, source, 0b01_00_11_10) } else { source };
            [(X86::Pshuflw, &words[..4]), (X86::Pshufhw, &words[4..])].into_iter().fold(
                source,
                |source, (op, half)| {
                    if control(half) == 0b11_10_01_00 {
                        source
                    } else {
                        this.unary(op, source, control(half))
                    }
                },
            )
        };
        if !crosses.contains(&Some(true)) || !crosses.contains(&Some(false)) {
            return within_halves(self, crosses.contains(&Some(true)));
        }
        let (near, far) = (within_halves(self, false), within_halves(self, true));
        let mask = self.repeated(
            Size::S128,
            crosses.map(|far| [if far == Some(true) { 0xff } else { 0 }; 2]).as_flattened(),
        );
        self.blend(mask, far, near)
    }

    /// Doubles each byte into a word, arranges those, and packs them again.
    fn arrange_bytes(&mut self, source: Value, picks: Picks) -> Value {
        let doubled = UNPACKS[0].map(|unpack| self.binary(unpack, source, source));
        let arrange = |this: &mut Self, half: u32| {
            let words = Picks::from_fn(|byte| {
                Some(2 * picks.0[(8 * half + byte / 2) as usize]? + byte % 2)
            });
            this.gather_chunk(words, &|_, number| doubled[number as usize])
        };
        let mut defined = picks.defined().map(|(_, from)| from);
        if let Some(only) = defined.next().filter(|&first| defined.all(|other| other == first)) {
            return self.arrange_words(doubled[only as usize / 8], [Some(only % 8); 8]);
        }
        let [low, high] = [0, 1].map(|half| {
            let words = arrange(self, half);
            self.shift(X86::Psrlw, words, 8)
        });
        self.binary(X86::Packuswb, low, high)
    }
}
