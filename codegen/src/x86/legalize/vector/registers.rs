//! From vectors to their registers or [chunks](crate::x86::vector_layout), and back.
//!
//! Lanewise operations work register by register. Those that move data between lanes work chunk by
//! chunk, because few x86 instructions cross the middle of a `ymm` register.

use gepard_ir::{EntityRef, Op, Type, Value};

use super::emit::UNPACK_LOW;
use crate::x86::legalize::constants::is_selectable;
use crate::x86::legalize::legalizer::{Legalizer, Values};
use crate::x86::vector_constants::constant_part;
use crate::x86::vector_layout::{CHUNK_BYTES, VectorLayout};
use crate::x86::{Op as X86, Size};

impl Legalizer<'_> {
    /// Notes that the values from now on belong to one new rewrite.
    pub(super) fn begin_vector_rewrite(&mut self) {
        self.vectors.first_of_rewrite = self.func().value_bound();
    }

    /// `None` if the lanes have over 64 bits.
    pub(super) fn try_layout(&self, vector: Type) -> Option<VectorLayout> {
        VectorLayout::of(vector, self.regs.processor)
    }

    /// The layout of a vector whose lanes are known to fit in 64 bits.
    pub(super) fn layout(&self, vector: Type) -> VectorLayout {
        self.try_layout(vector).expect("wider lanes are scalarized")
    }

    /// The layout of `ty`, if it is a vector that looks the same in registers as in memory.
    pub(super) fn packed_layout(&self, ty: Type) -> Option<VectorLayout> {
        if ty.is_vector() { self.try_layout(ty).filter(|layout| layout.is_packed) } else { None }
    }

    /// One register of a vector.
    pub(super) fn register(&mut self, vector: Value, index: u32) -> Value {
        let func = self.func();
        let vector = func.resolve(vector);
        match func.as_constant(vector) {
            Some(constant) if is_selectable(func, self.regs, constant) => {
                self.b.constant(constant_part(self.regs, constant, index))
            }
            // A vector in one register serves as that register, unless it only wraps another value.
            None if self.regs.is_single(func.ty(vector)) && func.op(vector) != Op::InsertValue => {
                vector
            }
            _ => self.member(vector, index),
        }
    }

    pub(super) fn registers(&mut self, vector: Value) -> Values {
        let mut registers = Values::new();
        for index in 0..self.member_count(self.ty(vector)) {
            registers.push(self.register(vector, index));
        }
        registers
    }

    /// The vector of type `ty` that is in these registers.
    pub(super) fn join_registers(&mut self, ty: Type, registers: &[Value]) -> Value {
        if let [only] = *registers {
            if self.ty(only) == ty {
                return only;
            }
            // Nothing depends yet on the type of a machine operation that this rewrite has added,
            // so it can simply take the new one.
            let is_new = only.index() >= self.vectors.first_of_rewrite;
            if is_new && matches!(self.func().op(only), Op::Machine(_)) {
                self.b.func.set_type(only, ty);
                return only;
            }
        }
        self.join(ty, registers)
    }

    /// The registers of `vector`, read as another type that is held in the same registers.
    pub(super) fn reinterpret(&mut self, vector: Value, ty: Type) -> Value {
        if self.ty(vector) == ty {
            return vector;
        }
        let registers = self.registers(vector);
        self.join(ty, &registers)
    }

    pub(super) fn chunk(&mut self, vector: Value, index: u32) -> Value {
        let chunks_per_register = self.layout(self.ty(vector)).size.bytes() / CHUNK_BYTES;
        let register = self.register(vector, index / chunks_per_register);
        self.piece(register, Size::S128, index % chunks_per_register)
    }

    pub(super) fn chunks(&mut self, vector: Value) -> Values {
        let mut chunks = Values::new();
        for index in 0..self.layout(self.ty(vector)).chunk_count() {
            chunks.push(self.chunk(vector, index));
        }
        chunks
    }

    /// The vector of type `ty` that is in these chunks. Any beyond its end are ignored.
    pub(super) fn join_chunks(&mut self, ty: Type, chunks: &[Value]) -> Value {
        let layout = self.layout(ty);
        self.join_pieces(
            ty,
            Values::from_slice(&chunks[..layout.chunk_count() as usize]),
            CHUNK_BYTES,
        )
    }

    /// The vector of type `ty` that consists of the low `bytes` of each of `pieces`.
    pub(super) fn join_pieces(&mut self, ty: Type, mut pieces: Values, mut bytes: u32) -> Value {
        while pieces.len() > self.member_count(ty) as usize {
            let mut joined = Values::new();
            for pair in pieces.chunks(2) {
                // A last, odd piece fills both halves.
                let [low, high] = [pair[0], pair[pair.len() - 1]];
                joined.push(match UNPACK_LOW.get(bytes.ilog2() as usize) {
                    Some(&unpack) => self.emit_binary(unpack, low, high),
                    None => self.join_halves(low, high),
                });
            }
            pieces = joined;
            bytes *= 2;
        }
        self.join_registers(ty, &pieces)
    }

    /// A register that begins with `count` bytes of `vector`, from a multiple of `count` on.
    pub(super) fn bytes_from(&mut self, vector: Value, offset: u32, count: u32) -> Value {
        let whole = self.layout(self.ty(vector)).size.bytes();
        let register = self.register(vector, offset / whole);
        let size = Size::holding(count.max(CHUNK_BYTES));
        let piece = self.piece(register, size, offset % whole / size.bytes());
        match offset % CHUNK_BYTES {
            0 => piece,
            distance => self.emit_shift(X86::Psrldq, piece, distance),
        }
    }

    /// A vector of type `ty`, each register of which `lower` computes from the matching registers
    /// of `inputs`. All must be held in the same number and size of registers.
    pub(super) fn map_registers<const N: usize>(
        &mut self,
        ty: Type,
        inputs: [Value; N],
        lower: impl Fn(&mut Self, [Value; N]) -> Value,
    ) -> Value {
        let mut results = Values::new();
        for index in 0..self.member_count(ty) {
            let mut sources = inputs;
            for source in &mut sources {
                *source = self.register(*source, index);
            }
            results.push(lower(self, sources));
        }
        self.join_registers(ty, &results)
    }

    /// `op` on each register of `vector`, giving a vector of type `ty`.
    pub(super) fn map_unary(&mut self, op: X86, ty: Type, vector: Value) -> Value {
        self.map_registers(ty, [vector], |this, [register]| this.emit_unary(op, register))
    }

    /// `op` on each pair of registers of two vectors.
    pub(super) fn map_binary(&mut self, op: X86, a: Value, b: Value) -> Value {
        self.map_registers(self.ty(a), [a, b], |this, [a, b]| this.emit_binary(op, a, b))
    }
}
