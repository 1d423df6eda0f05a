//! Vectors from scalars: `insertelement`, and the results of scalarized operations.
//!
//! A chain of `insertelement`s is lowered as a whole, at its last link. Each register that changes
//! is then a [shuffle](super::shuffle) of the old one, of constants, and of the scalars that are in
//! vector registers already. Scalars in general registers are inserted afterwards by `pinsr`, or
//! moved to a vector register first if that does not exist or they are needed twice.

use gepard_ir::{Align, CastOp, Constant, Flags, IntPredicate, Op, Type, Value};

use super::byte_picks::{BytePicks, Domain, Pick, pad};
use crate::x86::legalize::legalizer::Outcome::{Kept, Replaced};
use crate::x86::legalize::legalizer::{Legalizer, Outcome, Values};
use crate::x86::machine_op::MachineOp;
use crate::x86::value_registers::working_size;
use crate::x86::vector_layout::{CHUNK_BYTES, VectorLayout, is_mask, lane_count, register_type};
use crate::x86::{Op as X86, Size};

const CHUNK: usize = CHUNK_BYTES as usize;
const INSERT: [X86; 4] = [X86::Pinsrb, X86::Pinsrw, X86::Pinsrd, X86::Pinsrq];

/// A scalar and the lane that it goes into.
#[derive(Clone, Copy)]
struct Insertion {
    lane: u32,
    scalar: Value,
}

impl Legalizer<'_> {
    /// The vector of type `ty` that has these lanes.
    pub(super) fn build_vector(&mut self, ty: Type, lanes: &[Value]) -> Value {
        if is_mask(ty) {
            return self.build_mask(ty, lanes);
        }
        if self.try_layout(ty).is_some() {
            let insertions = (0..).zip(lanes).map(|(lane, &scalar)| Insertion { lane, scalar });
            let base = self.b.func.poison(ty);
            return self.insert_lanes(base, &insertions.collect::<Vec<_>>());
        }
        let parts_per_lane = self.member_count(ty.scalar());
        if parts_per_lane == 1 {
            return self.join(ty, lanes);
        }
        let mut parts = Values::new();
        for &lane in lanes {
            parts.extend(self.members(lane, parts_per_lane));
        }
        self.join(ty, &parts)
    }

    pub(super) fn insert_element(&mut self, inst: Value) -> Outcome {
        let [vector, scalar, index] = self.func().unpack(inst);
        let ty = self.ty(vector);
        let Some(layout) = self.try_layout(ty) else {
            return Replaced(self.insert_by_rebuilding(vector, scalar, index));
        };
        Replaced(match self.func().as_int(index) {
            // An index out of range gives poison.
            Some(position) if position >= layout.lanes.into() => vector,
            _ if is_mask(ty) => {
                let wide = self.wide_mask(vector);
                let wide_type = self.ty(wide);
                let lane = self.b.cast(CastOp::SExt, scalar, wide_type.scalar());
                let operands = [wide, lane, index];
                let wide = self.b.inst(Op::InsertElement, wide_type, Flags::NONE, &operands);
                self.narrow_mask(wide)
            }
            Some(_) if self.is_inner_link(inst) => return Kept,
            Some(_) => self.insert_chain(inst),
            None if layout.is_packed => {
                let copy = self.copy_to_stack(layout, vector, index);
                self.b.store(scalar, copy.lane_address, Align::ONE);
                self.b.load(ty, copy.slot, Align::ONE)
            }
            None => self.insert_by_rebuilding(vector, scalar, index),
        })
    }

    /// What `value` inserts, if it is an `insertelement` at a known lane in the current block.
    fn as_insertion(&self, value: Value) -> Option<Insertion> {
        let func = self.func();
        if func.op(value) != Op::InsertElement || func.block_of(value) != Some(self.b.block()) {
            return None;
        }
        let [_, scalar, index] = func.unpack(value);
        let lane = func.as_int(index).filter(|&lane| lane < lane_count(func.ty(value)).into())?;
        Some(Insertion { lane: lane as u32, scalar })
    }

    /// Whether the only user of `inst` is the next link of a chain, whose lowering leaves it dead.
    fn is_inner_link(&mut self, inst: Value) -> bool {
        if !self.vectors.is_tidied_later || inst >= self.first_added {
            return false;
        }
        let &[user] = self.users(inst) else { return false };
        self.as_insertion(user).is_some()
    }

    fn insert_chain(&mut self, last: Value) -> Value {
        let mut insertions = Vec::new();
        let mut base = last;
        while let Some(insertion) = self.as_insertion(base) {
            insertions.push(insertion);
            base = self.func().operand(base, 0);
        }
        // The sort is stable, so the latest insertion into a lane stays.
        insertions.sort_by_key(|insertion| insertion.lane);
        insertions.dedup_by_key(|insertion| insertion.lane);
        self.insert_lanes(base, &insertions)
    }

    /// Takes the vector apart, and builds it again with one lane replaced.
    fn insert_by_rebuilding(&mut self, vector: Value, scalar: Value, index: Value) -> Value {
        let ty = self.ty(vector);
        let known_index = self.func().as_int(index);
        let index = self.zext_or_trunc(index, Type::I32);
        let mut lanes = Values::new();
        for position in 0..lane_count(ty) {
            let old = self.lane(vector, position);
            lanes.push(match known_index {
                Some(known) if known == position.into() => scalar,
                Some(_) => old,
                None => {
                    let is_this_lane = self.icmp_imm(IntPredicate::Eq, index, position.into());
                    self.b.select(is_this_lane, scalar, old)
                }
            });
        }
        self.build_vector(ty, &lanes)
    }

    /// `base` with `insertions`, which are in the order of their lanes.
    fn insert_lanes(&mut self, base: Value, insertions: &[Insertion]) -> Value {
        let ty = self.ty(base);
        let layout = self.layout(ty);
        let per_register = layout.size.bytes() / layout.lane_bytes();
        let mut registers = self.registers(base);
        for group in insertions.chunk_by(|a, b| a.lane / per_register == b.lane / per_register) {
            let index = group[0].lane / per_register;
            let mut picks = BytePicks::new();
            for lane in (index * per_register..layout.lanes).take(per_register as usize) {
                self.pick_lane(&mut picks, base, &registers, lane);
            }
            let within =
                |&Insertion { lane, scalar }| Insertion { lane: lane % per_register, scalar };
            let group: Vec<_> = group.iter().map(within).collect();
            registers[index as usize] = self.insert_in_register(ty, picks, &group);
        }
        self.join_registers(ty, &registers)
    }

    /// One register of a vector of type `ty`: the bytes that `picks` name, with `insertions`.
    fn insert_in_register(
        &mut self,
        ty: Type,
        mut picks: BytePicks,
        insertions: &[Insertion],
    ) -> Value {
        let layout = self.layout(ty);
        let width = layout.lane_bytes() as usize;
        let constants = self.inserted_constants(layout, insertions);
        let mut from_general = Vec::new();
        for (position, &insertion) in insertions.iter().enumerate() {
            let Insertion { lane, scalar } = insertion;
            let start = lane as usize * width;
            let is_same = |other: &&Insertion| other.scalar == scalar;
            let mut lane_picks = BytePicks::new();
            if let Some(earlier) = insertions[..position].iter().find(is_same) {
                lane_picks.extend_from_slice(&picks[earlier.lane as usize * width..][..width]);
            } else if self.func().as_constant(scalar).is_some_and(Constant::is_undefined) {
                pad(&mut lane_picks, layout, Pick::Any);
            } else if self.number_bits(scalar) == Some(0) {
                pad(&mut lane_picks, layout, Pick::Zero);
            } else if self.number_bits(scalar).is_some() {
                lane_picks.extend((start..start + width).map(|byte| Pick::of(constants, byte)));
            } else if let Some((register, first)) = self.place_in_vector(scalar, layout) {
                lane_picks.extend((first..first + width).map(|byte| Pick::of(register, byte)));
            } else if self.supports(layout.pick(INSERT))
                && insertions.iter().filter(is_same).count() == 1
            {
                from_general.push(insertion);
                pad(&mut lane_picks, layout, Pick::Any);
            } else {
                let register = self.move_to_vector(scalar);
                lane_picks.extend((0..width).map(|byte| Pick::of(register, byte)));
            }
            picks[start..][..width].copy_from_slice(&lane_picks);
        }

        let per_chunk = CHUNK_BYTES / layout.lane_bytes();
        for group in from_general.chunk_by(|a, b| a.lane / per_chunk == b.lane / per_chunk) {
            let chunk = picks.chunks_mut(CHUNK).nth((group[0].lane / per_chunk) as usize);
            self.insert_from_general(layout, chunk.expect("the lane is in range"), group);
        }
        self.shuffle_bytes(picks, layout.size, Domain::of(ty))
    }

    /// The bits of `scalar`, if it is a number that is known.
    fn number_bits(&self, scalar: Value) -> Option<u64> {
        match self.func().as_constant(scalar)? {
            Constant::Int(_, bits) | Constant::Float(_, bits) => Some(bits),
            Constant::Zero(_) => Some(0),
            _ => None,
        }
    }

    /// A register that has the known numbers among `insertions` in their places.
    fn inserted_constants(&mut self, layout: VectorLayout, insertions: &[Insertion]) -> Value {
        let width = layout.lane_bytes() as usize;
        let mut bytes = vec![0; layout.size.bytes() as usize];
        for &Insertion { lane, scalar } in insertions {
            let bits = self.number_bits(scalar).unwrap_or(0).to_le_bytes();
            bytes[lane as usize * width..][..width].copy_from_slice(&bits[..width]);
        }
        self.constant_register(layout.size, &bytes)
    }

    /// The vector register that has `scalar`, and the byte at which it begins there.
    fn place_in_vector(&mut self, scalar: Value, layout: VectorLayout) -> Option<(Value, usize)> {
        use X86::*;
        if self.ty(scalar).is_float() {
            return Some((self.resize_register(scalar, Size::S128), 0));
        }
        let func = self.func();
        let is_truncated = func.op(scalar) == Op::Cast(CastOp::Trunc);
        let word = if is_truncated { func.operand(scalar, 0) } else { scalar };
        let extract = MachineOp::of(func, word)?;
        let bytes = match extract.op {
            Pextrb | Pextrw | Pextrd | Pextrq | MovdFromVector | MovqFromVector => {
                extract.op.row().rm_bytes(extract.size)
            }
            _ => return None,
        };
        let first = usize::from(extract.imm) * bytes as usize;
        (bytes >= layout.lane_bytes()).then(|| (func.operand(word, 0), first))
    }

    /// An `xmm` register that begins with an integer or a pointer. The bits above those of its type
    /// are unspecified up to bit 32 or 64, and zero from there on.
    fn move_to_vector(&mut self, scalar: Value) -> Value {
        let size = working_size(self.ty(scalar));
        let op = if size == Size::S64 { X86::MovqToVector } else { X86::MovdToVector };
        self.emit_conversion(op, size, register_type(Size::S128), scalar)
    }

    /// Makes the chunk that `picks` describe, inserts scalars from general registers, and points
    /// `picks` at the result.
    fn insert_from_general(
        &mut self,
        layout: VectorLayout,
        picks: &mut [Pick<Value>],
        mut insertions: &[Insertion],
    ) {
        let width = layout.lane_bytes() as usize;
        let per_chunk = CHUNK_BYTES / layout.lane_bytes();
        // `movd` and `movq` fill the first lane without waiting for an older value.
        let is_left_as_needed = |(byte, &pick): (usize, &Pick<Value>)| {
            pick == Pick::Any || (pick == Pick::Zero && byte >= width.max(4))
        };
        let mut chunk = match insertions {
            [first, others @ ..]
                if first.lane.is_multiple_of(per_chunk)
                    && picks.iter().enumerate().all(is_left_as_needed) =>
            {
                insertions = others;
                self.move_to_vector(first.scalar)
            }
            _ => self.shuffle_bytes(BytePicks::from_slice(picks), Size::S128, Domain::Integer),
        };
        for &Insertion { lane, scalar } in insertions {
            let position = (lane % per_chunk) as u8;
            chunk = self.emit_binary_imm(layout.pick(INSERT), chunk, scalar, position);
        }
        for (byte, pick) in picks.iter_mut().enumerate() {
            *pick = Pick::of(chunk, byte);
        }
    }
}
