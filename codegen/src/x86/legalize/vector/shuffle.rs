//! `shufflevector`, lowered one chunk of the result at a time.
//!
//! Whatever the element type, the mask is first restated in [bytes](BytePicks). Then:
//!
//! - A chunk with one source is *permuted*, by the first of these that fits: nothing, `pshufd`,
//!   `punpck`, a byte shift, `pshufb`, or before SSSE3 a detour through 16-bit lanes.
//! - Two sources are *merged*, by `punpck`, `shufps` or `palignr` if one fits. Otherwise each is
//!   permuted alone, and the results are blended.
//! - Further sources are merged into the result one by one.
//!
//! Both halves of a `ymm` register are done at once if they make the same moves, or by `vpermd`.

use gepard_ir::{Constant, Type, Value};
use smallvec::SmallVec;

use super::byte_picks::{BytePicks, immediate_for, splat_source};
use super::emit::shuffle_imm;
use crate::x86::legalize::legalizer::{Legalizer, Values};
use crate::x86::vector_layout::{CHUNK_BYTES, VectorLayout, is_mask, lane_count};
use crate::x86::{Op as X86, Size};

const YMM_BYTES: u32 = 2 * CHUNK_BYTES;

/// The operands of a shuffle. Their bytes are numbered as if each filled whole registers and the
/// second followed the first.
#[derive(Clone, Copy)]
struct ShuffleInputs {
    vectors: [Value; 2],
    layout: VectorLayout,
}

impl ShuffleInputs {
    /// The number of the first byte of the second vector.
    fn stride(self) -> u32 {
        self.layout.part_count() * self.layout.size.bytes()
    }

    /// Where the bytes of one chunk of the result come from.
    fn picks_for_chunk(self, mask: &[Option<u32>], chunk: u32) -> BytePicks {
        let lane_bytes = self.layout.lane_bytes();
        BytePicks::from_fn(|byte| {
            let offset = chunk * CHUNK_BYTES + byte;
            let from = (*mask.get((offset / lane_bytes) as usize)?)?;
            let vector = from / self.layout.lanes;
            let lane = from % self.layout.lanes;
            Some(vector * self.stride() + lane * lane_bytes + offset % lane_bytes)
        })
    }
}

/// What the source numbers in a [`BytePicks`] stand for.
#[derive(Clone, Copy)]
enum PickSources {
    /// The chunks of the inputs.
    Chunks(ShuffleInputs),
    /// The `ymm` registers of the inputs, each under the number of its low chunk. The instructions
    /// then shuffle both halves alike.
    YmmRegisters(ShuffleInputs),
    /// These two registers.
    Pair([Value; 2]),
}

impl Legalizer<'_> {
    pub(super) fn shuffle_vector(&mut self, inst: Value) -> Value {
        let ty = self.ty(inst);
        let [a, b, _] = self.func().unpack(inst);
        let mask = self.shuffle_mask(inst);
        if is_mask(ty) {
            let [a, b] = self.matching_wide_masks([a, b]);
            let wide = self.b.shuffle(a, b, &mask);
            return self.narrow_mask(wide);
        }
        let Some(layout) = self.try_layout(self.ty(a)) else {
            return self.shuffle_scalars(ty, a, b, &mask);
        };
        let result = self.shuffle_registers(ty, ShuffleInputs { vectors: [a, b], layout }, &mask);
        if mask.iter().all(|&from| from.is_some() && from == mask[0]) {
            self.vectors.splats.insert(result);
        }
        result
    }

    /// The lane that each lane of the result comes from, or `None` if it is poison. If both
    /// operands are the same, only the first is named.
    fn shuffle_mask(&self, inst: Value) -> Vec<Option<u32>> {
        let func = self.func();
        let [a, b, mask] = func.unpack(inst);
        let input_lanes = lane_count(func.ty(a));
        let source_lane = |lane: u32| {
            let from = self.cx().member_of(func.as_constant(mask)?, lane.into())?.as_int()? as u32;
            let source = if from < input_lanes { a } else { b };
            if let Some(Constant::Poison(_)) = func.as_constant(source) {
                return None;
            }
            Some(if a == b { from % input_lanes } else { from })
        };
        (0..lane_count(func.ty(inst))).map(source_lane).collect()
    }

    /// Lanes of over 64 bits are in registers of their own, so they are simply picked.
    fn shuffle_scalars(&mut self, ty: Type, a: Value, b: Value, mask: &[Option<u32>]) -> Value {
        let input_lanes = lane_count(self.ty(a));
        let mut lanes = Values::new();
        for from in mask {
            let from = from.unwrap_or(0);
            let source = if from < input_lanes { a } else { b };
            lanes.push(self.lane(source, from % input_lanes));
        }
        self.build_vector(ty, &lanes)
    }

    fn shuffle_registers(
        &mut self,
        ty: Type,
        inputs: ShuffleInputs,
        mask: &[Option<u32>],
    ) -> Value {
        let layout = self.layout(ty);
        let mut registers = Values::new();
        for index in 0..layout.part_count() {
            if layout.size == Size::S128 {
                let picks = inputs.picks_for_chunk(mask, index);
                registers.push(self.gather(picks, PickSources::Chunks(inputs)));
            } else {
                let low = inputs.picks_for_chunk(mask, 2 * index);
                let high = inputs.picks_for_chunk(mask, 2 * index + 1);
                registers.push(self.shuffle_ymm(inputs, low, high));
            }
        }
        self.join_registers(ty, &registers)
    }

    /// One `ymm` register of the result, given the picks for its halves.
    fn shuffle_ymm(&mut self, inputs: ShuffleInputs, low: BytePicks, high: BytePicks) -> Value {
        if inputs.layout.size == Size::S256 {
            if let Some(picks) = same_in_both_halves(low, high) {
                return self.gather(picks, PickSources::YmmRegisters(inputs));
            }
            if let Some(result) = self.shuffle_by_vpermd(inputs, low, high) {
                return result;
            }
        }
        let sources = PickSources::Chunks(inputs);
        let low_half = self.gather(low, sources);
        let is_repeated = high.defined().all(|pick| low.get(pick.to) == Some(pick.from));
        let high_half = if is_repeated { low_half } else { self.gather(high, sources) };
        self.join_halves(low_half, high_half)
    }

    /// `vpermd` makes any permutation of the eight 32-bit lanes of one register.
    fn shuffle_by_vpermd(
        &mut self,
        inputs: ShuffleInputs,
        low: BytePicks,
        high: BytePicks,
    ) -> Option<Value> {
        if !self.supports_at(X86::Vpermd, Size::S256) {
            return None;
        }
        let halves = [low.as_lanes::<4>()?, high.as_lanes::<4>()?];
        let lanes = halves.as_flattened();
        let register = lanes.iter().flatten().next()? / 8;
        if lanes.iter().flatten().any(|lane| lane / 8 != register) {
            return None;
        }
        let mut indices = Vec::new();
        for lane in lanes {
            indices.extend((lane.unwrap_or(0) % 8).to_le_bytes());
        }
        let indices = self.constant_register(Size::S256, &indices);
        let source = self.pick_source(PickSources::YmmRegisters(inputs), 2 * register);
        Some(self.emit_binary(X86::Vpermd, indices, source))
    }

    /// The register that is source `number`.
    fn pick_source(&mut self, sources: PickSources, number: u32) -> Value {
        let offset = number * CHUNK_BYTES;
        match sources {
            PickSources::Chunks(inputs) => {
                let vector = inputs.vectors[(offset / inputs.stride()) as usize];
                self.chunk(vector, offset % inputs.stride() / CHUNK_BYTES)
            }
            PickSources::YmmRegisters(inputs) => {
                let vector = inputs.vectors[(offset / inputs.stride()) as usize];
                self.register(vector, offset % inputs.stride() / YMM_BYTES)
            }
            PickSources::Pair(registers) => registers[number as usize],
        }
    }

    /// Picks bytes out of any number of sources.
    fn gather(&mut self, picks: BytePicks, sources: PickSources) -> Value {
        let mut numbers: SmallVec<[u32; 16]> =
            picks.defined().map(|pick| pick.from / CHUNK_BYTES).collect();
        numbers.sort_unstable();
        numbers.dedup();
        let first = numbers.first().copied().unwrap_or(0);
        let mut result = self.pick_source(sources, first);
        // Where the bytes that have been gathered so far lie in `result`.
        let mut in_result = picks.of_source(first);
        if numbers.len() < 2 {
            return self.permute(result, in_result);
        }
        for &next in &numbers[1..] {
            let in_next = picks.of_source(next);
            let step = BytePicks::from_fn(|byte| match in_next.get(byte) {
                Some(from) => Some(CHUNK_BYTES + from),
                None => in_result.get(byte),
            });
            let source = self.pick_source(sources, next);
            result = self.merge(result, source, step);
            in_result = BytePicks::from_fn(|byte| step.get(byte).map(|_| byte));
        }
        result
    }

    /// Picks bytes out of two sources.
    fn merge(&mut self, a: Value, b: Value, picks: BytePicks) -> Value {
        if let Some(merged) = self.merge_directly(a, b, picks) {
            return merged;
        }
        if let Some(merged) = self.merge_directly(b, a, picks.commuted()) {
            return merged;
        }

        // Bring the bytes of each source to their final places, and blend.
        let a = self.permute(a, picks.of_source(0));
        let b = self.permute(b, picks.of_source(1));
        let blend = BytePicks::from_fn(|byte| Some(picks.get(byte)? & CHUNK_BYTES | byte));
        if self.supports(X86::Pblendw)
            && let Some(words) = blend.as_lanes::<8>()
        {
            let mut words_from_b = 0;
            for (word, &from) in words.iter().enumerate() {
                if from >= Some(8) {
                    words_from_b |= 1 << word;
                }
            }
            return self.emit_binary_imm(X86::Pblendw, a, b, words_from_b);
        }
        let bytes_from_b = blend.0.map(|from| if from >= Some(CHUNK_BYTES) { 0xff } else { 0 });
        let mask = self.constant_register(self.register_size(a), &bytes_from_b);
        self.emit_blend(mask, b, a)
    }

    /// Merges two sources by an instruction that does exactly these picks, if there is one.
    fn merge_directly(&mut self, a: Value, b: Value, picks: BytePicks) -> Option<Value> {
        if let Some(unpack) = picks.as_unpack(1) {
            return Some(self.emit_binary(unpack, a, b));
        }
        // `shufps` takes its two low lanes from `a`, and its two high lanes from `b`.
        if let Some(lanes) = picks.as_lanes::<4>()
            && lanes[..2].iter().flatten().all(|&from| from < 4)
            && lanes[2..].iter().flatten().all(|&from| from >= 4)
        {
            return Some(self.emit_binary_imm(X86::Shufps, a, b, immediate_for(&lanes)));
        }
        // The end of `a`, followed by the start of `b`.
        let distance = u32::try_from(picks.as_shift()?).ok()?;
        if self.supports(X86::Palignr) {
            return Some(self.emit_binary_imm(X86::Palignr, b, a, distance as u8));
        }
        let low = self.emit_shift(X86::Psrldq, a, distance);
        let high = self.emit_shift(X86::Pslldq, b, CHUNK_BYTES - distance);
        Some(self.emit_binary(X86::Por, low, high))
    }

    /// Picks bytes out of one source.
    fn permute(&mut self, source: Value, picks: BytePicks) -> Value {
        if picks.matches(|byte| byte) {
            source
        } else if let Some(lanes) = picks.as_lanes::<4>() {
            self.emit_unary_imm(X86::Pshufd, source, immediate_for(&lanes))
        } else if let Some(unpack) = picks.as_unpack(0) {
            self.emit_binary(unpack, source, source)
        } else if let Some(distance) = picks.as_shift() {
            let op = if distance > 0 { X86::Psrldq } else { X86::Pslldq };
            self.emit_shift(op, source, distance.unsigned_abs())
        } else if self.supports(X86::Pshufb) {
            let indices = picks.0.map(|from| from.unwrap_or(0) as u8);
            let indices = self.constant_register(self.register_size(source), &indices);
            self.emit_binary(X86::Pshufb, source, indices)
        } else if let Some(words) = picks.as_lanes::<8>() {
            self.permute_words(source, words)
        } else {
            self.permute_bytes(source, picks)
        }
    }

    /// Permutes 16-bit lanes with SSE2. `pshuflw` and `pshufhw` each stay within 64 bits, so the
    /// lanes that cross the middle come from a copy whose halves are swapped.
    fn permute_words(&mut self, source: Value, words: [Option<u32>; 8]) -> Value {
        if let Some(word) = splat_source(&words) {
            let unpack = if word < 4 { X86::Punpcklwd } else { X86::Punpckhwd };
            let doubled = self.emit_binary(unpack, source, source);
            return self.emit_pshufd(doubled, [word as u8 % 4; 4]);
        }
        let mut crossing_mask = [0; CHUNK_BYTES as usize];
        let mut any_stays = false;
        for (to, from) in words.into_iter().enumerate() {
            let Some(from) = from else { continue };
            if from as usize / 4 == to / 4 {
                any_stays = true;
            } else {
                crossing_mask[2 * to..][..2].fill(0xff);
            }
        }
        if !crossing_mask.contains(&0xff) {
            return self.permute_within_halves(source, words);
        }
        let staying =
            if any_stays { Some(self.permute_within_halves(source, words)) } else { None };
        let swapped = self.emit_pshufd(source, [2, 3, 0, 1]);
        let crossing = self.permute_within_halves(swapped, words);
        let Some(staying) = staying else { return crossing };
        let mask = self.constant_register(Size::S128, &crossing_mask);
        self.emit_blend(mask, crossing, staying)
    }

    /// Permutes 16-bit lanes as if each came from its own half of `source`.
    fn permute_within_halves(&mut self, mut source: Value, words: [Option<u32>; 8]) -> Value {
        for (op, half) in [(X86::Pshuflw, &words[..4]), (X86::Pshufhw, &words[4..])] {
            let imm = immediate_for(half);
            if imm != shuffle_imm([0, 1, 2, 3]) {
                source = self.emit_unary_imm(op, source, imm);
            }
        }
        source
    }

    /// Permutes bytes with SSE2: doubles each into a 16-bit lane, shuffles those, and packs them.
    fn permute_bytes(&mut self, source: Value, picks: BytePicks) -> Value {
        let low = self.emit_binary(X86::Punpcklbw, source, source);
        let high = self.emit_binary(X86::Punpckhbw, source, source);
        if let Some(byte) = splat_source(&picks.0) {
            let doubled = if byte < 8 { low } else { high };
            return self.permute_words(doubled, [Some(byte % 8); 8]);
        }
        let mut halves = Values::new();
        for first_byte in [0, 8] {
            let word_picks =
                BytePicks::from_fn(|byte| Some(2 * picks.get(first_byte + byte / 2)? + byte % 2));
            let words = self.gather(word_picks, PickSources::Pair([low, high]));
            halves.push(self.emit_shift(X86::Psrlw, words, 8));
        }
        self.emit_binary(X86::Packuswb, halves[0], halves[1])
    }
}

/// The picks for the low half of a `ymm` register that also serve for its high half. They exist if
/// the low half reads only low halves, and the high half makes the same moves from the high halves.
fn same_in_both_halves(low: BytePicks, high: BytePicks) -> Option<BytePicks> {
    // In the number of a source byte, this bit is set for the high half of a register.
    const HIGH_HALF: u32 = CHUNK_BYTES;
    let picks = BytePicks::from_fn(|byte| match low.get(byte) {
        Some(from) => Some(from),
        None => Some(high.get(byte)? & !HIGH_HALF),
    });
    let reads_low_halves = picks.defined().all(|pick| pick.from & HIGH_HALF == 0);
    let high_does_the_same = high.matches(|byte| picks.get(byte).unwrap_or(0) | HIGH_HALF);
    (reads_low_halves && high_does_the_same).then_some(picks)
}
