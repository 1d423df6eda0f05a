//! The common intrinsics of AVX-512, emulated with AVX2.
//!
//! Libraries choose their AVX-512 code at run time, so it must compile, and be right, in any
//! program that uses them. An instruction that works within each 128-bit chunk is run on each `ymm`
//! register of its operands. The others become plain IR.
//!
//! Gives up on: explicit rounding, and the intrinsics that take a mask, apart from comparisons.

use gepard_ir::{
    Align, BinOp, CastOp, Flags, FloatPredicate, IntPredicate, Intrinsic, Op, Signature, Tail,
    Type, Value,
};

use crate::x86::Op as X86;
use crate::x86::legalize::legalizer::{Legalizer, Values};
use crate::x86::vector_layout::{element_bits, integers_like, lane_count, vector_of};

/// The intrinsics that work within each chunk, and that AVX2 has under the same name.
const SAME_IN_AVX2: &str = "\
    packssdw packsswb packusdw packuswb pavg.b pavg.w pmaddubs.w pmaddw.d pmul.hr.sw pmulh.w \
    pmulhu.w psad.bw pshuf.b psll.w psll.d psll.q psrl.w psrl.d psrl.q psra.w psra.d pslli.w \
    pslli.d pslli.q psrli.w psrli.d psrli.q psrai.w psrai.d psllv.d psllv.q psrlv.d psrlv.q \
    psrav.d vpermilvar.ps vpermilvar.pd aesenc aesenclast aesdec aesdeclast pclmulqdq";

/// The last argument of an operation that rounds as the control register says.
const CURRENT_ROUNDING: u64 = 4;

/// In the order of the immediate of `vcmpps`, whose next bit only chooses which NaNs raise a flag.
const PREDICATES: [FloatPredicate; 16] = {
    use FloatPredicate::*;
    [Oeq, Olt, Ole, Uno, Une, Uge, Ugt, Ord, Ueq, Ult, Ule, False, One, Oge, Ogt, True]
};

impl Legalizer<'_> {
    /// Computes a call of `llvm.x86.{name}`. `None` if that is left to selection.
    pub(in crate::x86::legalize) fn avx512(&mut self, inst: Value, name: &str) -> Option<Value> {
        let (name, width) = name.rsplit_once('.')?;
        let name = match name.strip_prefix("avx512.") {
            Some(name) => name,
            None if width == "512" => name.trim_start_matches("aesni."),
            None => return None,
        };
        let bits = width.parse().ok().filter(|bits| matches!(bits, 128 | 256 | 512))?;

        // A declaration may have any type, so the types are checked here. The arguments are `full`
        // vectors of that width, followed by the `rest`: immediates, masks and shift counts.
        let is_full = |ty: Type| {
            ty.is_vector()
                && (matches!(ty.scalar(), Type::F32 | Type::F64)
                    || matches!(ty.scalar().int_bits(), Some(8 | 16 | 32 | 64)))
                && element_bits(ty) * lane_count(ty) == bits
        };
        let ty = self.ty(inst);
        let args = self.args(inst);
        let full_count = args.iter().take_while(|&&arg| is_full(self.ty(arg))).count();
        let (full, rest) = args.split_at(full_count);
        self.begin_vector_rewrite();
        if name.starts_with("mask.cmp.p") {
            return self.masked_comparison(ty, full, rest);
        }
        if !is_full(ty) || full.is_empty() {
            return None;
        }
        if bits == 512 && SAME_IN_AVX2.split(' ').any(|known| known == name) {
            return Some(self.by_registers(name, ty, full, rest));
        }
        let operation = name.split('.').next()?;
        match (operation, full, rest) {
            ("permvar", &[table, indices], []) => self.look_up(ty, &[table], indices),
            ("vpermi2var", &[low, indices, high], []) => self.look_up(ty, &[low, high], indices),
            _ if ty.scalar().is_float() => self.rounded(name, ty, full, rest),
            _ => {
                let mut full = Values::from_slice(full);
                for arg in &mut full {
                    *arg = self.b.cast(CastOp::BitCast, *arg, ty);
                }
                self.on_integers(operation, ty, &full, rest)
            }
        }
    }

    /// Calls the AVX2 intrinsic `name` on each register of the `full` arguments. Every call gets
    /// the `rest`.
    fn by_registers(&mut self, name: &str, ty: Type, full: &[Value], rest: &[Value]) -> Value {
        let cx = self.cx();
        let mut results = Values::new();
        for index in 0..self.member_count(ty) {
            let mut operands = Values::new();
            for &arg in full {
                operands.push(self.register(arg, index));
            }
            operands.extend_from_slice(rest);
            let result = self.ty(operands[0]);
            let sig = cx.sig(Signature::new(self.function_type(result, &operands)));
            let callee = cx.declare_function(&format!("llvm.x86.avx2.{name}"), sig);
            operands.insert(0, self.b.constant(cx.address_of(callee)));
            let op = Op::Intrinsic(Intrinsic::Other, sig, Tail::Unmarked);
            results.push(self.b.inst(op, result, Flags::NONE, &operands));
        }
        self.join(ty, &results)
    }

    fn masked_comparison(&mut self, ty: Type, full: &[Value], rest: &[Value]) -> Option<Value> {
        let (&[a, b], &[predicate, mask, ..]) = (full, rest) else { return None };
        let floats = self.ty(a);
        let predicate = PREDICATES[self.func().as_int(predicate)? as usize % PREDICATES.len()];
        let has_right_types = floats.scalar().is_float()
            && self.ty(b) == floats
            && ty == integers_like(floats, 1)
            && self.ty(mask) == ty;
        if !has_right_types {
            return None;
        }
        let holds = self.b.fcmp(predicate, a, b);
        Some(self.binary(BinOp::And, holds, mask))
    }

    /// Arithmetic on floats, whose last argument is a rounding mode.
    fn rounded(&mut self, name: &str, ty: Type, full: &[Value], rest: &[Value]) -> Option<Value> {
        let &[rounding] = rest else { return None };
        if self.func().as_int(rounding) != Some(CURRENT_ROUNDING)
            || full.iter().any(|&arg| self.ty(arg) != ty)
        {
            return None;
        }
        Some(match (name.split('.').next()?, full) {
            ("add", &[a, b]) => self.binary(BinOp::FAdd, a, b),
            ("sub", &[a, b]) => self.binary(BinOp::FSub, a, b),
            ("mul", &[a, b]) => self.binary(BinOp::FMul, a, b),
            ("div", &[a, b]) => self.binary(BinOp::FDiv, a, b),
            ("sqrt", [_]) => self.intrinsic(Intrinsic::Sqrt, ty, full),
            ("vfmadd", [_, _, _]) => self.intrinsic(Intrinsic::Fma, ty, full),
            ("min" | "max", [_, _]) | ("vfmaddsub", [_, _, _]) => {
                self.by_registers(name, ty, full, &[])
            }
            _ => return None,
        })
    }

    fn on_integers(
        &mut self,
        operation: &str,
        ty: Type,
        full: &[Value],
        rest: &[Value],
    ) -> Option<Value> {
        Some(match (operation, element_bits(ty), full, rest) {
            ("pternlog", _, &[a, b, c], &[table]) => {
                self.ternary_logic([c, b, a], self.func().as_int(table)? as u8)
            }
            ("psllv", _, &[lanes, counts], []) => self.clamped_shift(BinOp::Shl, lanes, counts),
            ("psrlv", _, &[lanes, counts], []) => self.clamped_shift(BinOp::LShr, lanes, counts),
            ("psrav", _, &[lanes, counts], []) => self.clamped_shift(BinOp::AShr, lanes, counts),
            ("psrai", 64, &[lanes], &[count]) if self.ty(count) == Type::I32 => {
                let count = self.zext_or_trunc(count, Type::I64);
                let first = self.b.func.poison(ty);
                let first = self.b.insert_lane(first, count, 0);
                let counts = self.b.shuffle(first, first, &vec![Some(0); lane_count(ty) as usize]);
                self.clamped_shift(BinOp::AShr, lanes, counts)
            }
            ("vpdpbusd" | "vpdpbusds", 32, &[sum, unsigned, signed], []) => {
                let products = self.byte_products(unsigned, signed);
                match operation {
                    "vpdpbusd" => self.binary(BinOp::Add, sum, products),
                    _ => self.intrinsic(Intrinsic::SAddSat, ty, &[sum, products]),
                }
            }
            ("vpdpwssd", 32, &[sum, a, b], []) => {
                let products = self.map_binary(X86::Pmaddwd, a, b);
                self.binary(BinOp::Add, sum, products)
            }
            _ => return None,
        })
    }

    /// `vpternlog`. Any function of three bits is an exclusive or of products of them (its
    /// algebraic normal form). Bit `n` of the Möbius transform of the truth table tells whether the
    /// product of the inputs whose bits are set in `n` is among them.
    fn ternary_logic(&mut self, inputs: [Value; 3], table: u8) -> Value {
        let mut terms = table;
        for (distance, without_input) in [(1, 0x55), (2, 0x33), (4, 0x0f)] {
            terms ^= (terms & without_input) << distance;
        }
        let ty = self.ty(inputs[0]);
        let mut products = Values::new();
        for term in (0..8).filter(|term| terms >> term & 1 != 0) {
            let factors: Values =
                (0..3).filter(|input| term >> input & 1 != 0).map(|input| inputs[input]).collect();
            let ones = self.int(ty, -1);
            products.push(self.combine_all(BinOp::And, &factors).unwrap_or(ones));
        }
        let zero = self.int(ty, 0);
        self.combine_all(BinOp::Xor, &products).unwrap_or(zero)
    }

    /// `None` if there are no `values`.
    fn combine_all(&mut self, op: BinOp, values: &[Value]) -> Option<Value> {
        let mut result = *values.first()?;
        for &value in &values[1..] {
            result = self.binary(op, result, value);
        }
        Some(result)
    }

    /// A shift by counts of any size, which may shift out every bit.
    fn clamped_shift(&mut self, op: BinOp, lanes: Value, counts: Value) -> Value {
        let ty = self.ty(lanes);
        let largest = self.int(ty, i64::from(self.bits(lanes)) - 1);
        let is_in_range = self.b.icmp(IntPredicate::Ule, counts, largest);
        let counts = self.b.select(is_in_range, counts, largest);
        let shifted = self.binary(op, lanes, counts);
        if op == BinOp::AShr {
            return shifted;
        }
        let zero = self.int(ty, 0);
        self.b.select(is_in_range, shifted, zero)
    }

    /// For each 32 bits, the sum of the four products of their bytes.
    fn byte_products(&mut self, unsigned: Value, signed: Value) -> Value {
        let ty = self.ty(signed);
        let mut sums = Values::new();
        // First the even bytes, then the odd ones.
        for lift in [8, 0] {
            let a = self.bytes_as_words(unsigned, lift, BinOp::LShr);
            let b = self.bytes_as_words(signed, lift, BinOp::AShr);
            sums.push(
                self.map_registers(ty, [a, b], |this, [a, b]| this.emit_binary(X86::Pmaddwd, a, b)),
            );
        }
        self.binary(BinOp::Add, sums[0], sums[1])
    }

    /// Every other byte of a vector of `i32`, extended to 16 bits: each is shifted left by `lift`
    /// into the top of its pair, and down again by `extend`.
    fn bytes_as_words(&mut self, vector: Value, lift: i64, extend: BinOp) -> Value {
        let words = vector_of(Type::I16, 2 * lane_count(self.ty(vector)));
        let pairs = self.b.cast(CastOp::BitCast, vector, words);
        let lifted = self.binary_imm(BinOp::Shl, pairs, lift);
        self.binary_imm(extend, lifted, 8)
    }

    /// The lanes of `tables`, laid end to end, that the low bits of `indices` choose.
    fn look_up(&mut self, ty: Type, tables: &[Value], indices: Value) -> Option<Value> {
        if tables.iter().any(|&table| self.ty(table) != ty)
            || self.ty(indices) != integers_like(ty, element_bits(ty))
        {
            return None;
        }
        let cx = self.cx();
        let lanes = lane_count(ty);
        let last = lanes * tables.len() as u32 - 1;
        if let Some(indices) = self.func().as_constant(indices) {
            let index =
                |lane: u32| Some(cx.member_of(indices, lane.into())?.as_int()? as u32 & last);
            let mask: Vec<_> = (0..lanes).map(index).collect();
            return Some(self.b.shuffle(tables[0], *tables.last()?, &mask));
        }

        // Variable indices go through memory, lane by lane.
        let memory = self.stack_temporary(cx.array_type(ty.scalar(), u64::from(last) + 1));
        for (position, &table) in tables.iter().enumerate() {
            let offset = position as u64 * cx.size_of(ty);
            let address = self.b.offset(Flags::NONE, memory, offset as i64);
            self.b.store(table, address, Align::ONE);
        }
        let mut result = self.b.func.poison(ty);
        for lane in 0..lanes {
            let index = self.b.extract_lane(indices, lane);
            let index = self.zext_or_trunc(index, Type::I64);
            let index = self.binary_imm(BinOp::And, index, last.into());
            let address = self.b.gep(ty.scalar(), Flags::NONE, memory, &[index]);
            let element = self.b.load(ty.scalar(), address, Align::ONE);
            result = self.b.insert_lane(result, element, lane);
        }
        Some(result)
    }
}
