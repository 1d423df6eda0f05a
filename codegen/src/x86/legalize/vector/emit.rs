//! Adds single machine operations. Their operands are *registers*: values of one register part.

use gepard_ir::{BinOp, Constant, Features, Flags, Type, Value};

use super::byte_picks::{Domain, Pick};
use crate::x86::legalize::legalizer::{Legalizer, Values};
use crate::x86::machine_op::{MachineOp, SourceSlots};
use crate::x86::value_registers::HALF;
use crate::x86::vector_constants::register_image;
use crate::x86::vector_layout::register_type;
use crate::x86::{Cond, Op as X86, Props, Size};

/// For lanes of 8, 16, 32 and 64 bits, the instruction that interleaves the low halves of two
/// chunks.
pub(super) const UNPACK_LOW: [X86; 4] =
    [X86::Punpcklbw, X86::Punpcklwd, X86::Punpckldq, X86::Punpcklqdq];
/// Likewise for the high halves.
pub(super) const UNPACK_HIGH: [X86; 4] =
    [X86::Punpckhbw, X86::Punpckhwd, X86::Punpckhdq, X86::Punpckhqdq];

/// The immediate with which `pshufd` and its kin take these four source lanes, in order.
pub(super) const fn shuffle_imm(lanes: [u8; 4]) -> u8 {
    lanes[0] | lanes[1] << 2 | lanes[2] << 4 | lanes[3] << 6
}

/// The instruction for the lanes of `vector`, if those are `float` or `double`.
pub(super) fn for_floats(vector: Type, for_float: X86, for_double: X86) -> Option<X86> {
    match vector.scalar() {
        Type::F32 => Some(for_float),
        Type::F64 => Some(for_double),
        _ => None,
    }
}

/// The instructions that do `op` on one `half`, `float` and `double`.
pub(super) fn scalar_arithmetic(op: BinOp) -> Option<[X86; 3]> {
    use X86::*;
    match op {
        BinOp::FAdd => Some([Vaddsh, Addss, Addsd]),
        BinOp::FSub => Some([Vsubsh, Subss, Subsd]),
        BinOp::FMul => Some([Vmulsh, Mulss, Mulsd]),
        BinOp::FDiv => Some([Vdivsh, Divss, Divsd]),
        _ => None,
    }
}

/// The twin of a bitwise instruction on floats, which takes AVX512DQ on `zmm` registers.
fn integer_logic(op: X86) -> Option<X86> {
    match op {
        X86::Andps | X86::Andpd => Some(X86::Pand),
        X86::Andnps | X86::Andnpd => Some(X86::Pandn),
        X86::Orps | X86::Orpd => Some(X86::Por),
        X86::Xorps | X86::Xorpd => Some(X86::Pxor),
        _ => None,
    }
}

fn half_of(size: Size) -> Size {
    Size::holding(size.bytes() / 2)
}

impl Legalizer<'_> {
    /// Whether `op` exists at `size`, and the function may use it.
    pub(super) fn may_use(&self, op: X86, size: Size) -> bool {
        op.exists_at(size) && self.supports_at(op, size)
    }

    /// The instruction for the lanes of `vector`, out of those for `half`, `float` and `double`.
    /// `None` for other lanes, and for `half` without AVX512-FP16.
    pub(super) fn for_any_floats(&self, vector: Type, ops: [X86; 3]) -> Option<X86> {
        let [for_half, for_float, for_double] = ops;
        match vector.scalar() {
            HALF => self.has(Features::AVX512FP16).then_some(for_half),
            _ => for_floats(vector, for_float, for_double),
        }
    }

    /// Adds any instruction, with a result of type `ty`.
    pub(super) fn emit(&mut self, machine: MachineOp, ty: Type, sources: &[Value]) -> Value {
        if machine.op.row().has(Props::EVEX)
            && self.evex_size(machine.op, machine.size) > Some(machine.size.max(Size::S128))
        {
            return self.emit_on_zmm(machine, sources);
        }
        if machine.size >= Size::S256 && !self.supports_at(machine.op, machine.size) {
            return match integer_logic(machine.op) {
                Some(op) => self.emit(MachineOp { op, ..machine }, ty, sources),
                None => self.emit_on_halves(machine, sources),
            };
        }
        self.b.inst(machine.pack(), ty, Flags::NONE, sources)
    }

    /// AVX without AVX2 has no integer instructions on `ymm` registers, and AVX-512 lacks some on
    /// `zmm` registers, so this runs one on each half. That is right only for an instruction that
    /// moves nothing between the halves: callers check that the processor has any other before they
    /// ask for it.
    fn emit_on_halves(&mut self, machine: MachineOp, sources: &[Value]) -> Value {
        let size = half_of(machine.size);
        let mut results = Values::new();
        for half in 0..2 {
            let mut halves = Values::new();
            for &source in sources {
                halves.push(self.half(source, half));
            }
            results.push(self.emit(MachineOp { size, ..machine }, register_type(size), &halves));
        }
        self.join_halves(results[0], results[1])
    }

    /// Whether `register` is an `xmm`, a `ymm` or a `zmm`.
    pub(super) fn register_size(&self, register: Value) -> Size {
        let size = self.regs.register(self.ty(register)).size;
        size.max(Size::S128)
    }

    /// An instruction whose result is as large as its first source.
    pub(super) fn emit_same_size(
        &mut self,
        op: X86,
        slots: SourceSlots,
        imm: u8,
        sources: &[Value],
    ) -> Value {
        let size = self.register_size(sources[0]);
        self.emit(MachineOp { op, size, sources: slots, imm }, register_type(size), sources)
    }

    pub(super) fn emit_unary(&mut self, op: X86, source: Value) -> Value {
        self.emit_unary_imm(op, source, 0)
    }

    pub(super) fn emit_unary_imm(&mut self, op: X86, source: Value, imm: u8) -> Value {
        self.emit_same_size(op, SourceSlots::Rm, imm, &[source])
    }

    pub(super) fn emit_binary(&mut self, op: X86, a: Value, b: Value) -> Value {
        self.emit_binary_imm(op, a, b, 0)
    }

    pub(super) fn emit_binary_imm(&mut self, op: X86, a: Value, b: Value, imm: u8) -> Value {
        self.emit_same_size(op, SourceSlots::ARm, imm, &[a, b])
    }

    pub(super) fn emit_ternary(&mut self, op: X86, a: Value, rm: Value, b: Value) -> Value {
        self.emit_same_size(op, SourceSlots::ARmB, 0, &[a, rm, b])
    }

    /// `ptest` or its kin: an `i32` that is 1 if `cond` holds afterwards, and otherwise 0.
    pub(super) fn emit_test(&mut self, op: X86, cond: Cond, a: Value, b: Value) -> Value {
        let size = self.register_size(a);
        self.emit(
            MachineOp { op, size, sources: SourceSlots::Test, imm: cond as u8 },
            Type::I32,
            &[a, b],
        )
    }

    /// A shift by an immediate.
    pub(super) fn emit_shift(&mut self, op: X86, source: Value, count: u32) -> Value {
        self.emit_same_size(op, SourceSlots::AImm, count as u8, &[source])
    }

    /// `pshufd`: each 32-bit lane of the result is the lane of `source` that `lanes` names.
    pub(super) fn emit_pshufd(&mut self, source: Value, lanes: [u8; 4]) -> Value {
        self.emit_unary_imm(X86::Pshufd, source, shuffle_imm(lanes))
    }

    /// An instruction with one source, whose size and result type are given.
    pub(super) fn emit_conversion(
        &mut self,
        op: X86,
        size: Size,
        ty: Type,
        source: Value,
    ) -> Value {
        self.emit(MachineOp { op, size, sources: SourceSlots::Rm, imm: 0 }, ty, &[source])
    }

    /// The low bits of a vector register, read as a float or as a vector of another size.
    pub(super) fn emit_copy(&mut self, source: Value, ty: Type) -> Value {
        self.emit_conversion(X86::Copy, Size::S128, ty, source)
    }

    /// The low bytes of a vector register or a float, as a register of `size`. Any that it lacks are
    /// unspecified.
    pub(super) fn resize_register(&mut self, mut source: Value, size: Size) -> Value {
        loop {
            let (ty, own_size) = (self.ty(source), self.register_size(source));
            if ty.is_vector() && own_size == size {
                return source;
            }
            if let Some(mut bytes) = self.constant_bytes(source).filter(|_| ty.is_vector()) {
                bytes.truncate(size.bytes() as usize);
                return self.constant_register(size, &bytes);
            }
            let keeps_the_bytes = match MachineOp::of(self.func(), source) {
                Some(MachineOp { op: X86::Copy, .. }) => true,
                Some(MachineOp { op: X86::Vinsertf128, imm: 1.., .. }) => size == Size::S128,
                Some(MachineOp { op: X86::Vinsertf64x4, imm: 1, .. }) => size <= Size::S256,
                _ => false,
            };
            if !keeps_the_bytes {
                return self.emit_copy(source, register_type(size));
            }
            source = self.func().operand(source, 0);
        }
    }

    /// The bytes of `register`, if it is a constant.
    pub(super) fn constant_bytes(&self, register: Value) -> Option<Vec<u8>> {
        let image = register_image(self.regs, self.func().as_constant(register)?, 0);
        Some(image[..self.register_size(register).bytes() as usize].into())
    }

    /// Whether `register` is a constant that is filled with copies of `pattern`.
    pub(super) fn is_filled_with(&self, register: Value, pattern: &[u8]) -> bool {
        self.constant_bytes(register)
            .is_some_and(|bytes| bytes.chunks(pattern.len()).all(|lane| lane == pattern))
    }

    /// The register whose `xor` with copies of `pattern` is `register`.
    pub(super) fn before_xor(&self, register: Value, pattern: &[u8]) -> Option<Value> {
        let machine = MachineOp::of(self.func(), register)?;
        if !matches!(machine.op, X86::Pxor | X86::Xorps) {
            return None;
        }
        let [source, constant] = self.func().unpack(register);
        self.is_filled_with(constant, pattern).then_some(source)
    }

    /// `op` of `source` and a constant that has `number` in each lane of `lane_bits`.
    pub(super) fn emit_with_splat(
        &mut self,
        op: X86,
        source: Value,
        lane_bits: u32,
        number: u64,
    ) -> Value {
        let lane = &number.to_le_bytes()[..lane_bits as usize / 8];
        let splat = self.constant_register(self.register_size(source), lane);
        self.emit_binary(op, source, splat)
    }

    /// A register of `size` that is filled with copies of `pattern`.
    pub(super) fn constant_register(&mut self, size: Size, pattern: &[u8]) -> Value {
        let mut bytes = Vec::new();
        for index in 0..size.bytes() as usize {
            bytes.push(Constant::Int(Type::I8, pattern[index % pattern.len()].into()));
        }
        self.b.constant(self.cx().aggregate(register_type(size), &bytes))
    }

    /// The even lanes of one register and the odd lanes of another.
    pub(super) fn alternate_lanes(&mut self, even: Value, odd: Value, lane_bits: u32) -> Value {
        let size = self.register_size(even);
        let pick = |byte: usize| Pick::of([even, odd][8 * byte / lane_bits as usize % 2], byte);
        self.shuffle_bytes((0..size.bytes() as usize).map(pick).collect(), size, Domain::Integer)
    }

    /// The low (0) or high (1) half of a `ymm` or `zmm` register. An `xmm` register, such as a shift
    /// count, is its own halves.
    pub(super) fn half(&mut self, register: Value, half: u32) -> Value {
        match self.register_size(register) {
            Size::S128 => register,
            size => self.piece(register, half_of(size), half),
        }
    }

    /// One of the `xmm` or `ymm` registers that a larger one consists of.
    pub(super) fn piece(&mut self, register: Value, size: Size, index: u32) -> Value {
        if index == 0 {
            return self.resize_register(register, size);
        }
        if let Some(bytes) = self.constant_bytes(register) {
            return self.constant_register(size, &bytes[(index * size.bytes()) as usize..]);
        }
        let whole = self.register_size(register);
        let half = half_of(whole);
        let machine = MachineOp::of(self.func(), register);
        if machine.is_some_and(|machine| (machine.op, machine.imm) == (insert_half(whole), 1)) {
            let pieces_per_half = half.bytes() / size.bytes();
            let source = self.func().operand(register, (index / pieces_per_half) as usize);
            return self.piece(source, size, index % pieces_per_half);
        }
        let op = if size == Size::S128 { X86::Vextractf128 } else { X86::Vextractf64x4 };
        let extract = MachineOp { op, size: whole, sources: SourceSlots::A, imm: index as u8 };
        self.emit(extract, register_type(size), &[register])
    }

    /// The register that has these `xmm` or `ymm` registers as its halves.
    pub(super) fn join_halves(&mut self, low: Value, high: Value) -> Value {
        let size = Size::holding(2 * self.register_size(high).bytes());
        let insert = MachineOp { op: insert_half(size), size, sources: SourceSlots::ARm, imm: 1 };
        self.b.inst(insert.pack(), register_type(size), Flags::NONE, &[low, high])
    }
}

/// The instruction that replaces half of a register of `size`.
fn insert_half(size: Size) -> X86 {
    if size == Size::S256 { X86::Vinsertf128 } else { X86::Vinsertf64x4 }
}
