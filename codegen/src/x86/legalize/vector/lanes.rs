//! Single lanes: reading and writing them, and doing an operation one lane at a time.

use gepard_ir::{Align, BinOp, CastOp, Flags, IntPredicate, Intrinsic, Op, Type, Value};

use super::shuffle::UNPACKS;
use crate::x86::features::Features;
use crate::x86::legalize::Legalizer;
use crate::x86::legalize::build::Values;
use crate::x86::machine_op::{MachineOp, SourceSlots};
use crate::x86::value_registers::is_sse_float;
use crate::x86::vector_layout::{VectorLayout, integers_like, is_mask, lane_count, register_type};
use crate::x86::{Op as X86, Size};

impl Legalizer<'_> {
    /// The last resort for any operation whose lanes are independent.
    pub(super) fn scalarize(&mut self, inst: Value) -> Value {
        let (cx, func, ty) = (self.shapes.cx, &*self.b.func, self.ty(inst));
        let (op, flags, operands) =
            (func.op(inst), func.flags(inst), func.operands(inst).collect::<Values>());
        let lanes =
            operands.iter().chain([&inst]).find_map(|&value| func.ty(value).lanes()).unwrap_or(1);
        let fields = cx.struct_body(ty).map(|body| &body.fields[..]);
        let result = fields.map_or(ty.scalar(), |all| {
            cx.struct_type(&all.iter().map(|field| field.scalar()).collect::<Vec<_>>())
        });
        let compute = |index| {
            let scalar = |&operand: &Value| {
                if self.ty(operand).is_vector() { self.lane(operand, index) } else { operand }
            };
            let operands: Values = operands.iter().map(scalar).collect();
            self.b.inst(op, result, flags, &operands)
        };
        let results: Values = (0..lanes).map(compute).collect();
        match fields {
            Some(fields) => self.assemble(ty, |this, field| {
                let members: Values =
                    results.iter().map(|&result| this.member(result, field)).collect();
                this.with_lanes(fields[field as usize], &members)
            }),
            None if ty.is_vector() => self.with_lanes(ty, &results),
            None => results[0],
        }
    }

    /// One lane of any vector.
    pub(super) fn lane(&mut self, vector: Value, index: u32) -> Value {
        let (ty, element) = (self.ty(vector), self.ty(vector).scalar());
        if let Some(known) = self
            .b
            .func
            .as_constant(vector)
            .and_then(|all| self.shapes.cx.member_of(all, index.into()))
        {
            return self.b.constant(known);
        }
        let Some(shape) = VectorLayout::of(ty, self.shapes.processor) else {
            let words = self.member_count(element);
            let first = self.member(vector, index * words);
            return if words == 1 {
                first
            } else {
                self.assemble(element, |this, word| this.member(vector, index * words + word))
            };
        };
        let start = index * shape.lane_bytes();
        let chunk = self.chunk(vector, start / 16);
        if is_sse_float(element) {
            let chunk = self.moved_to_front(chunk, start % 16);
            return self.moved(chunk, element);
        }
        let word = self.lane_in_word(shape, chunk, start % 16);
        let bits = self.resize(word, Type::int(self.bits(vector)), false);
        self.of_bits(bits, element)
    }

    fn moved_to_front(&mut self, chunk: Value, start: u32) -> Value {
        if start == 0 {
            chunk
        } else {
            self.unary(X86::Pshufd, chunk, 0b11_10_01_00u8.rotate_right(start / 2))
        }
    }

    /// An `i32` or `i64` that begins with the lane at byte `start` of a chunk.
    fn lane_in_word(&mut self, shape: VectorLayout, mut chunk: Value, start: u32) -> Value {
        use X86::*;
        let ty = if shape.lane_bits == 64 { Type::I64 } else { Type::I32 };
        let (op, position) = match shape.lane_bits {
            _ if start != 0 && self.has(Features::SSE41) => {
                (shape.pick([Pextrb, Pextrw, Pextrd, Pextrq]), start / shape.lane_bytes())
            }
            8 | 16 if start != 0 => (Pextrw, start / 2),
            _ => {
                chunk = self.moved_to_front(chunk, start);
                (if ty == Type::I64 { MovqFromVector } else { MovdFromVector }, 0)
            }
        };
        let size = crate::x86::value_registers::working_size(ty);
        let word = self.machine(
            MachineOp { op, size, sources: SourceSlots::A, imm: position as u8 },
            ty,
            &[chunk],
        );
        self.op_imm(BinOp::LShr, word, if op == Pextrw { 8 * i64::from(start % 2) } else { 0 })
    }

    /// An `i32` or `i64` that begins with the bits of a scalar.
    fn word_with(&mut self, scalar: Value) -> Value {
        let bits = self.bits_of(scalar);
        self.resize(bits, if self.bits(bits) > 32 { Type::I64 } else { Type::I32 }, false)
    }

    /// An `xmm` register whose first lane is a scalar of up to 64 bits. After an integer come
    /// zeros.
    pub(super) fn scalar_in_register(&mut self, scalar: Value) -> Value {
        let xmm = register_type(Size::S128);
        if is_sse_float(self.ty(scalar)) {
            return self.moved(scalar, xmm);
        }
        let word = self.word_with(scalar);
        let size = crate::x86::value_registers::working_size(self.ty(word));
        let op = if size == Size::S64 { X86::MovqToVector } else { X86::MovdToVector };
        self.machine(MachineOp { op, size, sources: SourceSlots::Rm, imm: 0 }, xmm, &[word])
    }

    /// The vector with these lanes.
    pub(super) fn with_lanes(&mut self, ty: Type, lanes: &[Value]) -> Value {
        let Some(shape) = VectorLayout::of(ty, self.shapes.processor) else {
            let words = self.member_count(ty.scalar());
            return self.assemble(ty, |this, index| match lanes[(index / words) as usize] {
                lane if words == 1 => lane,
                lane => this.member(lane, index % words),
            });
        };
        if is_mask(ty) {
            let wide: Values = lanes
                .iter()
                .map(|&lane| self.b.cast(CastOp::SExt, lane, Type::int(shape.lane_bits)))
                .collect();
            let wide = self.with_lanes(integers_like(ty, shape.lane_bits), &wide);
            return self.narrow_mask(wide);
        }
        let chunks: Values = lanes
            .chunks(128 / shape.lane_bits as usize)
            .map(|lanes| self.interleave(shape, lanes))
            .collect();
        self.in_chunks(ty, &chunks)
    }

    /// Joins neighbouring scalars into pairs, those into fours, and so on.
    fn interleave(&mut self, mut shape: VectorLayout, lanes: &[Value]) -> Value {
        let mut runs: Values = lanes.iter().map(|&lane| self.scalar_in_register(lane)).collect();
        while runs.len() > 1 {
            let [unpack, _] = shape.pick(UNPACKS);
            runs = runs
                .chunks(2)
                .map(|pair| if let [a, b] = *pair { self.binary(unpack, a, b) } else { pair[0] })
                .collect();
            shape.lane_bits *= 2;
        }
        runs[0]
    }

    pub(super) fn extract_element(&mut self, inst: Value) -> Value {
        let [vector, index] = self.b.func.unpack(inst);
        let (ty, lanes) = (self.ty(vector), lane_count(self.ty(vector)));
        if let Some(index) = self.b.func.as_int(index) {
            return self.lane(vector, index.min(u64::from(lanes) - 1) as u32);
        }
        if let Some((_, address)) = self.spilled_lane(vector, index) {
            return self.b.load(ty.scalar(), address, Align::ONE);
        }
        let (first, index) = (self.lane(vector, 0), self.resize(index, Type::I32, false));
        (1..lanes).fold(first, |chosen, position| {
            let (lane, is_this) = (
                self.lane(vector, position),
                self.compare_imm(IntPredicate::Eq, index, position.into()),
            );
            self.b.select(is_this, lane, chosen)
        })
    }

    /// Stores a packed vector in the frame, and returns its address and that of the lane at a
    /// variable index.
    fn spilled_lane(&mut self, vector: Value, index: Value) -> Option<(Value, Value)> {
        let shape = VectorLayout::of(self.ty(vector), self.shapes.processor)
            .filter(|shape| shape.is_packed)?;
        let slot = self.temporary(self.shapes.cx.array_type(Type::I8, shape.bytes().into()));
        self.b.store(vector, slot, Align::ONE);
        // An index out of range gives poison, but must not reach other memory.
        let (index, last) =
            (self.resize(index, Type::I64, false), self.int(Type::I64, i64::from(shape.lanes) - 1));
        let index = match shape.lanes.is_power_of_two() {
            true => self.op(BinOp::And, index, last),
            false => self.apply(Intrinsic::UMin, Type::I64, &[index, last]),
        };
        Some((slot, self.b.gep(Type::int(shape.lane_bits), Flags::NONE, slot, &[index])))
    }

    pub(super) fn insert_element(&mut self, inst: Value) -> Value {
        let [vector, scalar, index] = self.b.func.unpack(inst);
        let (ty, known) = (self.ty(vector), self.b.func.as_int(index));
        match (VectorLayout::of(ty, self.shapes.processor), known) {
            (Some(shape), Some(index)) if index >= shape.lanes.into() => vector,
            (Some(_), _) if is_mask(ty) => {
                let wide = self.wide_mask(vector);
                let lane = self.b.cast(CastOp::SExt, scalar, self.ty(wide).scalar());
                let wide = self.b.inst(
                    Op::InsertElement,
                    self.ty(wide),
                    Flags::NONE,
                    &[wide, lane, index],
                );
                self.narrow_mask(wide)
            }
            (Some(shape), Some(index)) => {
                let (mut chunks, start) = (self.chunks(vector), index as u32 * shape.lane_bytes());
                let is_first = index == 0
                    && self.b.func.as_constant(vector).is_some_and(|all| all.is_undefined());
                let chunk = &mut chunks[start as usize / 16];
                *chunk = if is_first {
                    self.scalar_in_register(scalar)
                } else {
                    self.insert_in_chunk(shape, *chunk, scalar, start % 16)
                };
                self.in_chunks(ty, &chunks)
            }
            _ if let Some((slot, address)) = self.spilled_lane(vector, index) => {
                self.b.store(scalar, address, Align::ONE);
                self.b.load(ty, slot, Align::ONE)
            }
            _ => self.insert_by_choosing(vector, scalar, index),
        }
    }

    fn insert_by_choosing(&mut self, vector: Value, scalar: Value, index: Value) -> Value {
        let (known, index) = (self.b.func.as_int(index), self.resize(index, Type::I32, false));
        let ty = self.ty(vector);
        let choose = |position: u32| {
            let lane = self.lane(vector, position);
            if let Some(known) = known {
                return if known == position.into() { scalar } else { lane };
            }
            let is_this = self.compare_imm(IntPredicate::Eq, index, position.into());
            self.b.select(is_this, scalar, lane)
        };
        let lanes: Values = (0..lane_count(ty)).map(choose).collect();
        self.with_lanes(ty, &lanes)
    }

    fn insert_in_chunk(
        &mut self,
        shape: VectorLayout,
        chunk: Value,
        scalar: Value,
        start: u32,
    ) -> Value {
        use X86::*;
        let (position, is_float) =
            ((start / shape.lane_bytes()) as u8, is_sse_float(self.ty(scalar)));
        if !is_float && (shape.lane_bits == 16 || self.has(Features::SSE41)) {
            let word = self.word_with(scalar);
            return self.binary_imm(
                shape.pick([Pinsrb, Pinsrw, Pinsrd, Pinsrq]),
                chunk,
                word,
                position,
            );
        }
        if shape.lane_bits == 8 {
            let words = VectorLayout { lane_bits: 16, ..shape };
            let (pair, byte) =
                (self.lane_in_word(words, chunk, start & !1), self.word_with(scalar));
            let shift = 8 * i64::from(start % 2);
            let (kept, placed) = (
                self.op_imm(BinOp::And, pair, 0xff00 >> shift),
                self.op_imm(BinOp::Shl, byte, shift),
            );
            let pair = self.op(BinOp::Or, kept, placed);
            return self.binary_imm(Pinsrw, chunk, pair, position / 2);
        }
        let lane = self.scalar_in_register(scalar);
        match (shape.lane_bits, position) {
            (64, 0) => self.binary(MovsdMerge, chunk, lane),
            (64, _) => self.binary(Unpcklpd, chunk, lane),
            (_, 0) => self.binary(MovssMerge, chunk, lane),
            _ if self.has(Features::SSE41) => self.binary_imm(Insertps, chunk, lane, position << 4),
            _ => {
                // Exchanging the lane with the first is its own inverse.
                let exchange = 0b11_10_01_00 & !(3 << (2 * position)) | position;
                let exchanged = self.unary(Pshufd, chunk, exchange);
                let merged = self.binary(MovssMerge, exchanged, lane);
                self.unary(Pshufd, merged, exchange)
            }
        }
    }
}
