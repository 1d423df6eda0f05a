//! The common intrinsics of AVX-512, computed with AVX2.
//!
//! Libraries choose their AVX-512 code at run time, so it must compile, and be right, in any
//! program that uses them. An instruction that works within 128-bit lanes is run on each half of
//! its operands; the others become plain IR. Gives up on: explicit rounding, and the intrinsics
//! that take a mask, apart from comparisons.

use gepard_ir::{
    Align, BinOp, CastOp, Flags, FloatPredicate, IntPredicate, Intrinsic, Op, Signature, Tail,
    Type, Value,
};

use crate::x86::Op as X86;
use crate::x86::legalize::Legalizer;
use crate::x86::legalize::build::Values;
use crate::x86::vector_layout::{element_bits, integers_like, lane_count, vector_of};

/// The intrinsics that AVX2 has under the same name.
const WITHIN_LANES: &str = "packssdw packsswb packusdw packuswb pavg.b pavg.w pmaddubs.w pmaddw.d pmul.hr.sw pmulh.w \
    pmulhu.w psad.bw pshuf.b psll.w psll.d psll.q psrl.w psrl.d psrl.q psra.w psra.d pslli.w pslli.d pslli.q psrli.w \
    psrli.d psrli.q psrai.w psrai.d psllv.d psllv.q psrlv.d psrlv.q psrav.d vpermilvar.ps vpermilvar.pd aesenc \
    aesenclast aesdec aesdeclast pclmulqdq";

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
        let name = name
            .strip_prefix("avx512.")
            .or((width == "512").then(|| name.trim_start_matches("aesni.")))?;
        let (ty, args) = (self.ty(inst), self.args(inst));
        // A declaration may have any type.
        let bits = width.parse().ok().filter(|bits| matches!(bits, 128 | 256 | 512))?;
        let is_full = |ty: Type| {
            ty.is_vector()
                && (matches!(ty.scalar(), Type::F32 | Type::F64)
                    || matches!(ty.scalar().int_bits(), Some(8 | 16 | 32 | 64)))
                && element_bits(ty) * lane_count(ty) == bits
        };
        let (full, rest) =
            args.split_at(args.iter().take_while(|&&arg| is_full(self.ty(arg))).count());
        self.vectors.first_new = self.b.func.value_bound();
        if name.starts_with("mask.cmp.p") {
            return self.masked_comparison(ty, full, rest);
        }
        if !is_full(ty) || full.is_empty() {
            return None;
        }
        if bits == 512 && WITHIN_LANES.split(' ').any(|known| known == name) {
            return Some(self.by_registers(name, ty, full, rest));
        }
        let operation = name.split('.').next()?;
        match (operation, full, rest) {
            ("permvar", &[table, indices], []) => self.look_up(ty, &[table], indices),
            ("vpermi2var", &[low, indices, high], []) => self.look_up(ty, &[low, high], indices),
            _ if ty.scalar().is_float() => self.rounded(name, ty, full, rest),
            _ => {
                let full: Values = full.iter().map(|&arg| self.as_type(arg, ty)).collect();
                self.on_integers(operation, ty, &full, rest)
            }
        }
    }

    fn as_type(&mut self, vector: Value, ty: Type) -> Value {
        if self.ty(vector) == ty { vector } else { self.b.cast(CastOp::BitCast, vector, ty) }
    }

    /// Calls AVX2's namesake on each register of the `full` arguments. Every call gets the `rest`.
    fn by_registers(&mut self, name: &str, ty: Type, full: &[Value], rest: &[Value]) -> Value {
        let cx = self.shapes.cx;
        self.assemble(ty, |this, index| {
            let mut args: Values = full.iter().map(|&arg| this.register(arg, index)).collect();
            args.extend_from_slice(rest);
            let types: Vec<_> = args.iter().map(|&arg| this.ty(arg)).collect();
            let sig = cx.sig(Signature::new(cx.function_type(types[0], &types, false)));
            args.insert(
                0,
                this.b.constant(
                    cx.address_of(cx.declare_function(&format!("llvm.x86.avx2.{name}"), sig)),
                ),
            );
            this.b.inst(
                Op::Intrinsic(Intrinsic::Other, sig, Tail::Unmarked),
                types[0],
                Flags::NONE,
                &args,
            )
        })
    }

    fn masked_comparison(&mut self, ty: Type, full: &[Value], rest: &[Value]) -> Option<Value> {
        let (&[a, b], &[predicate, mask, ..]) = (full, rest) else { return None };
        let floats = self.ty(a);
        let predicate = PREDICATES[self.b.func.as_int(predicate)? as usize % PREDICATES.len()];
        let fits = floats.scalar().is_float() && self.ty(b) == floats;
        (fits && [ty, self.ty(mask)] == [integers_like(floats, 1); 2]).then(|| {
            let holds = self.b.fcmp(predicate, a, b);
            self.op(BinOp::And, holds, mask)
        })
    }

    fn rounded(&mut self, name: &str, ty: Type, full: &[Value], rest: &[Value]) -> Option<Value> {
        let &[rounding] = rest else { return None };
        if self.b.func.as_int(rounding) != Some(CURRENT_ROUNDING)
            || full.iter().any(|&arg| self.ty(arg) != ty)
        {
            return None;
        }
        Some(match (name.split('.').next()?, full) {
            ("add", &[a, b]) => self.op(BinOp::FAdd, a, b),
            ("sub", &[a, b]) => self.op(BinOp::FSub, a, b),
            ("mul", &[a, b]) => self.op(BinOp::FMul, a, b),
            ("div", &[a, b]) => self.op(BinOp::FDiv, a, b),
            ("sqrt", [_]) => self.apply(Intrinsic::Sqrt, ty, full),
            ("vfmadd", [_, _, _]) => self.apply(Intrinsic::Fma, ty, full),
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
                self.ternary_logic([c, b, a], self.b.func.as_int(table)? as u8)
            }
            ("psllv", _, &[lanes, counts], []) => self.clamped_shift(BinOp::Shl, lanes, counts),
            ("psrlv", _, &[lanes, counts], []) => self.clamped_shift(BinOp::LShr, lanes, counts),
            ("psrav", _, &[lanes, counts], []) => self.clamped_shift(BinOp::AShr, lanes, counts),
            ("psrai", 64, &[lanes], &[count]) if self.ty(count) == Type::I32 => {
                let count = self.resize(count, Type::I64, false);
                let first = self.b.func.poison(ty);
                let first = self.b.insert_lane(first, count, 0);
                let counts = self.b.shuffle(first, first, &vec![Some(0); lane_count(ty) as usize]);
                self.clamped_shift(BinOp::AShr, lanes, counts)
            }
            ("vpdpbusd" | "vpdpbusds", 32, &[sum, unsigned, signed], []) => {
                let products = self.byte_products(unsigned, signed);
                match operation {
                    "vpdpbusd" => self.op(BinOp::Add, sum, products),
                    _ => self.apply(Intrinsic::SAddSat, ty, &[sum, products]),
                }
            }
            ("vpdpwssd", 32, &[sum, a, b], []) => {
                let products = self.lanewise(X86::Pmaddwd, a, b);
                self.op(BinOp::Add, sum, products)
            }
            _ => return None,
        })
    }

    /// Any function of three bits is an exclusive or of products, which the Möbius transform of its
    /// `table` lists.
    fn ternary_logic(&mut self, inputs: [Value; 3], table: u8) -> Value {
        let terms = [(1, 0x55), (2, 0x33), (4, 0x0f)]
            .iter()
            .fold(table, |terms, (step, low)| terms ^ (terms & low) << step);
        let ty = self.ty(inputs[0]);
        let products: Values = (0..8)
            .filter(|term| terms >> term & 1 != 0)
            .map(|term| {
                let factors =
                    (0..3).filter(|input| term >> input & 1 != 0).map(|input| inputs[input]);
                factors.reduce(|a, b| self.op(BinOp::And, a, b)).unwrap_or_else(|| self.int(ty, -1))
            })
            .collect();
        products
            .into_iter()
            .reduce(|a, b| self.op(BinOp::Xor, a, b))
            .unwrap_or_else(|| self.int(ty, 0))
    }

    /// A shift by counts of any size, which may shift out every bit.
    fn clamped_shift(&mut self, op: BinOp, lanes: Value, counts: Value) -> Value {
        let (ty, most) = (self.ty(lanes), i64::from(self.bits(lanes)) - 1);
        let (fits, most) = (self.compare_imm(IntPredicate::Ule, counts, most), self.int(ty, most));
        let counts = self.b.select(fits, counts, most);
        let (shifted, zero) = (self.op(op, lanes, counts), self.int(ty, 0));
        if op == BinOp::AShr { shifted } else { self.b.select(fits, shifted, zero) }
    }

    /// For each 32 bits, the sum of the four products of their bytes.
    fn byte_products(&mut self, unsigned: Value, signed: Value) -> Value {
        let ty = self.ty(signed);
        let words = vector_of(Type::I16, 2 * lane_count(ty));
        let [even, odd] = [8, 0].map(|lift| {
            let [a, b] = [(unsigned, BinOp::LShr), (signed, BinOp::AShr)].map(|(bytes, extend)| {
                let pairs = self.as_type(bytes, words);
                let high = self.op_imm(BinOp::Shl, pairs, lift);
                self.op_imm(extend, high, 8)
            });
            self.each_register(ty, [a, b], |this, [a, b]| this.binary(X86::Pmaddwd, a, b))
        });
        self.op(BinOp::Add, even, odd)
    }

    /// The lanes of `tables`, laid end to end, that the low bits of `indices` choose.
    fn look_up(&mut self, ty: Type, tables: &[Value], indices: Value) -> Option<Value> {
        if tables.iter().any(|&table| self.ty(table) != ty)
            || self.ty(indices) != integers_like(ty, element_bits(ty))
        {
            return None;
        }
        let (cx, lanes) = (self.shapes.cx, lane_count(ty));
        let last = lanes * tables.len() as u32 - 1;
        if let Some(indices) = self.b.func.as_constant(indices) {
            let index =
                |lane: u32| Some(cx.member_of(indices, lane.into())?.as_int()? as u32 & last);
            return Some(self.b.shuffle(
                tables[0],
                *tables.last()?,
                &(0..lanes).map(index).collect::<Vec<_>>(),
            ));
        }
        let memory = self.temporary(cx.array_type(ty.scalar(), u64::from(last) + 1));
        for (&table, position) in tables.iter().zip(0..) {
            let address = self.b.offset(Flags::NONE, memory, position * cx.size_of(ty) as i64);
            self.b.store(table, address, Align::ONE);
        }
        Some((0..lanes).fold(self.b.func.poison(ty), |result, lane| {
            let index = self.b.extract_lane(indices, lane);
            let index = self.resize(index, Type::I64, false);
            let index = self.op_imm(BinOp::And, index, last.into());
            let address = self.b.gep(ty.scalar(), Flags::NONE, memory, &[index]);
            let element = self.b.load(ty.scalar(), address, Align::ONE);
            self.b.insert_lane(result, element, lane)
        }))
    }
}
