//! Builds [machine operations](crate::x86::machine_op) on the registers of vectors.

use gepard_ir::{Constant, EntityRef, Flags, Op, Type, Value};

use crate::x86::features::Features;
use crate::x86::legalize::Legalizer;
use crate::x86::legalize::build::Values;
use crate::x86::machine_op::{MachineOp, SourceSlots};
use crate::x86::vector_constants::{constant_part, register_image};
use crate::x86::vector_layout::{VectorLayout, register_type};
use crate::x86::{Op as X86, Size};

impl MachineOp {
    /// AVX alone has no integer instructions on `ymm` registers. Those that are asked for here stay
    /// within each half.
    fn needs_avx2(self) -> bool {
        self.size == Size::S256 && self.op.row().mnemonic.starts_with('p')
    }
}

/// Single instructions.
impl Legalizer<'_> {
    pub(super) fn has(&self, features: Features) -> bool {
        self.shapes.processor.has(features)
    }

    /// Any instruction, with a result of type `ty`.
    pub(super) fn machine(&mut self, machine: MachineOp, ty: Type, sources: &[Value]) -> Value {
        if machine.needs_avx2() && !self.has(Features::AVX2) {
            let [low, high] = [0, 1].map(|half| {
                let halves: Values =
                    sources.iter().map(|&source| self.half(source, half)).collect();
                self.machine(
                    MachineOp { size: Size::S128, ..machine },
                    register_type(Size::S128),
                    &halves,
                )
            });
            return self.both_halves(low, high);
        }
        self.b.inst(machine.pack(), ty, Flags::NONE, sources)
    }

    /// The size of the register that holds a vector of one part.
    pub(super) fn size_of(&self, register: Value) -> Size {
        self.shapes.register(self.ty(register)).1.max(Size::S128)
    }

    fn on_registers(&mut self, op: X86, kind: SourceSlots, imm: u8, sources: &[Value]) -> Value {
        let size = self.size_of(sources[0]);
        self.machine(MachineOp { op, size, sources: kind, imm }, register_type(size), sources)
    }

    pub(super) fn unary(&mut self, op: X86, source: Value, imm: u8) -> Value {
        self.on_registers(op, SourceSlots::Rm, imm, &[source])
    }

    pub(super) fn binary(&mut self, op: X86, a: Value, b: Value) -> Value {
        self.binary_imm(op, a, b, 0)
    }

    pub(super) fn binary_imm(&mut self, op: X86, a: Value, b: Value, imm: u8) -> Value {
        self.on_registers(op, SourceSlots::ARm, imm, &[a, b])
    }

    pub(super) fn ternary(&mut self, op: X86, a: Value, rm: Value, b: Value) -> Value {
        self.on_registers(op, SourceSlots::ARmB, 0, &[a, rm, b])
    }

    pub(super) fn shift(&mut self, op: X86, source: Value, count: u32) -> Value {
        self.on_registers(op, SourceSlots::AImm, count as u8, &[source])
    }

    /// An instruction from a vector register to another of `size`.
    pub(super) fn widening(&mut self, op: X86, size: Size, source: Value) -> Value {
        self.machine(
            MachineOp { op, size, sources: SourceSlots::Rm, imm: 0 },
            register_type(size),
            &[source],
        )
    }

    /// The low bits of a vector register, read as a float or as a vector of another size.
    pub(super) fn moved(&mut self, source: Value, ty: Type) -> Value {
        self.machine(
            MachineOp { op: X86::Copy, size: Size::S128, sources: SourceSlots::Rm, imm: 0 },
            ty,
            &[source],
        )
    }

    /// A register of `size` that holds `pattern` over and over.
    pub(super) fn repeated(&mut self, size: Size, pattern: &[u8]) -> Value {
        let bytes = pattern
            .iter()
            .cycle()
            .take(size.bytes() as usize)
            .map(|&byte| Constant::Int(Type::I8, byte.into()));
        self.b.constant(self.shapes.cx.aggregate(register_type(size), &bytes.collect::<Vec<_>>()))
    }

    /// `op` of a register and of `number` in each lane of `lane_bits`.
    pub(super) fn binary_splat(
        &mut self,
        op: X86,
        source: Value,
        lane_bits: u32,
        number: u64,
    ) -> Value {
        let splat =
            self.repeated(self.size_of(source), &number.to_le_bytes()[..lane_bits as usize / 8]);
        self.binary(op, source, splat)
    }

    /// Takes each bit from `if_true` where `mask` has a one. Each byte of the mask is uniform.
    pub(super) fn blend(&mut self, mask: Value, if_true: Value, if_false: Value) -> Value {
        let is_zero = |value| {
            self.b.func.as_constant(value).is_some_and(|constant| self.shapes.cx.is_zero(constant))
        };
        match (is_zero(if_true), is_zero(if_false)) {
            (_, true) => self.binary(X86::Andps, if_true, mask),
            (true, _) => self.binary(X86::Andnps, mask, if_false),
            _ if self.has(Features::AVX2) => self.ternary(X86::Vpblendvb, if_false, if_true, mask),
            _ => {
                let (kept, others) = (
                    self.binary(X86::Andps, if_true, mask),
                    self.binary(X86::Andnps, mask, if_false),
                );
                self.binary(X86::Orps, kept, others)
            }
        }
    }
}

/// From vectors to their registers and back.
impl Legalizer<'_> {
    /// The shape of a vector whose lanes fit in 64 bits.
    pub(super) fn shape(&self, vector: Type) -> VectorLayout {
        VectorLayout::of(vector, self.shapes.processor).expect("wider lanes are scalarized")
    }

    /// One register of a vector.
    pub(super) fn register(&mut self, vector: Value, index: u32) -> Value {
        let vector = self.b.func.resolve(vector);
        let is_wrapped = self.b.func.op(vector) == Op::InsertValue;
        match self.b.func.as_constant(vector).filter(|&constant| self.is_plain(constant)) {
            Some(constant) => self.b.constant(constant_part(self.shapes, constant, index)),
            None if !is_wrapped
                && self.shapes.is_single(self.ty(vector))
                && !self.b.func.is_constant(vector) =>
            {
                vector
            }
            None => self.member(vector, index),
        }
    }

    pub(super) fn registers(&mut self, vector: Value) -> Values {
        (0..self.member_count(self.ty(vector))).map(|index| self.register(vector, index)).collect()
    }

    /// The vector of type `ty` in these registers.
    pub(super) fn in_registers(&mut self, ty: Type, registers: &[Value]) -> Value {
        match *registers {
            [only] if self.ty(only) == ty => only,
            // Nothing has seen the type of an instruction that was made just now.
            [only]
                if only.index() >= self.vectors.first_new
                    && MachineOp::of(self.b.func, only).is_some() =>
            {
                self.b.func.set_type(only, ty);
                only
            }
            _ => self.join(ty, registers),
        }
    }

    /// The low or high 128 bits of a `ymm` register. An `xmm` register, such as a shift count, is
    /// both of its halves.
    pub(super) fn half(&mut self, register: Value, half: u32) -> Value {
        let (func, xmm) = (&*self.b.func, register_type(Size::S128));
        let is_joined =
            MachineOp::of(func, register).is_some_and(|made| made.op == X86::Vinsertf128);
        match half {
            _ if self.size_of(register) == Size::S128 => register,
            _ if is_joined => func.operand(register, half as usize),
            _ if let Some(constant) = func.as_constant(register) => {
                let image = register_image(self.shapes, constant, 0);
                self.repeated(Size::S128, &image[16 * half as usize..][..16])
            }
            0 => self.moved(register, xmm),
            _ => self.machine(
                MachineOp {
                    op: X86::Vextractf128,
                    size: Size::S256,
                    sources: SourceSlots::A,
                    imm: 1,
                },
                xmm,
                &[register],
            ),
        }
    }

    pub(super) fn both_halves(&mut self, low: Value, high: Value) -> Value {
        let insert =
            MachineOp { op: X86::Vinsertf128, size: Size::S256, sources: SourceSlots::ARm, imm: 1 };
        self.machine(insert, register_type(Size::S256), &[low, high])
    }

    /// One 128-bit piece of a vector. Work across lanes is done on these, since little on x86
    /// crosses their borders.
    pub(super) fn chunk(&mut self, vector: Value, index: u32) -> Value {
        let per_register = self.shape(self.ty(vector)).size.bytes() / 16;
        let register = self.register(vector, index / per_register);
        self.half(register, index % per_register)
    }

    pub(super) fn chunks(&mut self, vector: Value) -> Values {
        (0..self.shape(self.ty(vector)).chunk_count())
            .map(|index| self.chunk(vector, index))
            .collect()
    }

    /// The vector of type `ty` whose lanes lie in these 128-bit pieces; any beyond its end are
    /// ignored.
    pub(super) fn in_chunks(&mut self, ty: Type, chunks: &[Value]) -> Value {
        let shape = self.shape(ty);
        let chunks = &chunks[..shape.chunk_count() as usize];
        if shape.size == Size::S128 {
            return self.in_registers(ty, chunks);
        }
        let registers: Values =
            chunks.chunks(2).map(|pair| self.both_halves(pair[0], pair[pair.len() - 1])).collect();
        self.in_registers(ty, &registers)
    }

    /// A vector of type `ty` that `make` computes register by register from those of `inputs`,
    /// which lie alike.
    pub(super) fn each_register<const N: usize>(
        &mut self,
        ty: Type,
        inputs: [Value; N],
        mut make: impl FnMut(&mut Self, [Value; N]) -> Value,
    ) -> Value {
        let count = self.member_count(ty);
        let compute = |index| {
            let sources = inputs.map(|input| self.register(input, index));
            make(self, sources)
        };
        let registers: Values = (0..count).map(compute).collect();
        self.in_registers(ty, &registers)
    }

    /// `op` on each pair of registers of two vectors.
    pub(super) fn lanewise(&mut self, op: X86, a: Value, b: Value) -> Value {
        self.each_register(self.ty(a), [a, b], |this, [a, b]| this.binary(op, a, b))
    }

    /// The registers of `vector` as a vector of another type that lies alike.
    pub(super) fn relabelled(&mut self, vector: Value, ty: Type) -> Value {
        if self.ty(vector) == ty {
            return vector;
        }
        let registers = self.registers(vector);
        self.join(ty, &registers)
    }
}
