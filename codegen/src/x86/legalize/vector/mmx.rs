//! The intrinsics of MMX, done in the low half of an `xmm` register.
//!
//! Gepard never allocates an MMX register, so its code needs no `emms`. (That intrinsic is still the
//! instruction, for the sake of inline assembly.)

use gepard_ir::{Align, CastOp, IntPredicate, Intrinsic, Type, Value};

use crate::x86::legalize::legalizer::Outcome::{Removed, Replaced};
use crate::x86::legalize::legalizer::{Legalizer, Outcome, Values};
use crate::x86::vector_layout::{register_type, vector_of};
use crate::x86::{Op as X86, Size};

/// The bits of an index that `pshufb` reads on an MMX register.
const PSHUFB_BITS: u64 = 0x87;

impl Legalizer<'_> {
    /// Rewrites a call of the intrinsic that has these words after `llvm.x86`.
    pub(super) fn mmx_intrinsic(
        &mut self,
        words: &[&str],
        ty: Type,
        args: &[Value],
    ) -> Option<Outcome> {
        let mmx = vector_of(Type::I64, 1);
        let ["mmx" | "sse" | "ssse3", name @ ..] = words else { return None };
        if ty != mmx && !args.iter().any(|&arg| self.ty(arg) == mmx) {
            return None;
        }
        let types: Vec<Type> = args.iter().map(|&arg| self.ty(arg)).collect();
        let stem = name.concat();
        match (stem.as_str(), args) {
            ("movntdq", &[pointer, lanes]) if types == [Type::PTR, mmx] && ty == Type::VOID => {
                self.b.store(lanes, pointer, Align::ONE);
                Some(Removed)
            }
            ("maskmovq", &[lanes, signs, pointer])
                if types == [mmx, mmx, Type::PTR] && ty == Type::VOID =>
            {
                let [lanes, signs] = [lanes, signs].map(|it| self.as_lanes_of(Type::I8, it));
                let mask = self.icmp_imm(IntPredicate::Slt, signs, 0);
                self.intrinsic(Intrinsic::MaskedStore, ty, &[lanes, pointer, mask]);
                Some(Removed)
            }
            ("pextrw", &[lanes, index]) if types == [mmx, Type::I32] && ty == Type::I32 => {
                let index = self.func().as_int(index)? as u32 % 4;
                let words = self.as_lanes_of(Type::I16, lanes);
                let word = self.b.extract_lane(words, index);
                Some(Replaced(self.zext_or_trunc(word, ty)))
            }
            ("pinsrw", &[lanes, word, index])
                if types == [mmx, Type::I32, Type::I32] && ty == mmx =>
            {
                let index = self.func().as_int(index)? as u32 % 4;
                let words = self.as_lanes_of(Type::I16, lanes);
                let word = self.zext_or_trunc(word, Type::I16);
                let words = self.b.insert_lane(words, word, index);
                Some(Replaced(self.b.cast(CastOp::BitCast, words, ty)))
            }
            _ => {
                // The upper halves are cleared, so that they raise no exception and set no bit.
                let mut widened = Values::new();
                for &arg in args {
                    widened.push(if self.ty(arg) == mmx {
                        self.with_zero_upper_half(arg)
                    } else {
                        arg
                    });
                }
                let wide_type = if ty == mmx { register_type(Size::S128) } else { ty };
                let result = self.mmx_computation(&stem, wide_type, &widened)?;
                Some(Replaced(self.reinterpret(result, ty)))
            }
        }
    }

    fn as_lanes_of(&mut self, element: Type, mmx: Value) -> Value {
        let lanes = 64 / element.int_bits().expect("it is an integer");
        self.b.cast(CastOp::BitCast, mmx, vector_of(element, lanes))
    }

    fn with_zero_upper_half(&mut self, mmx: Value) -> Value {
        let register = self.register(mmx, 0);
        self.emit_unary(X86::Movq, register)
    }

    /// An intrinsic whose MMX operands and result have become `xmm` registers.
    fn mmx_computation(&mut self, stem: &str, ty: Type, args: &[Value]) -> Option<Value> {
        let xmm = register_type(Size::S128);
        let has_two = matches!(*args, [a, b, ..] if self.ty(a) == xmm && self.ty(b) == xmm);
        match (stem, args) {
            // These fill their result from both operands side by side.
            (_, &[a, b]) if has_two && ["pack", "ph"].iter().any(|it| stem.starts_with(it)) => {
                let both = self.emit_binary(X86::Punpcklqdq, a, b);
                self.computing_intrinsic(stem, ty, &[both, both])
            }
            (_, &[a, b]) if has_two && stem.starts_with("punpckh") => {
                let whole = self.computing_intrinsic(&stem.replace('h', "l"), ty, &[a, b])?;
                Some(self.emit_shift(X86::Psrldq, whole, 8))
            }
            ("pshufb", &[table, indices]) if has_two => {
                let indices = self.emit_with_splat(X86::Pand, indices, 8, PSHUFB_BITS);
                self.computing_intrinsic(stem, ty, &[table, indices])
            }
            ("palignrb", &[high, low, count]) if has_two && ty == xmm => {
                let count = self.func().as_int(count)? as u8;
                let both = self.emit_binary(X86::Punpcklqdq, low, high);
                Some(self.emit_shift(X86::Psrldq, both, count.into()))
            }
            ("cvtpi2ps", &[kept, integers]) if self.ty(kept) == ty && self.ty(integers) == xmm => {
                let floats = self.computing_intrinsic("cvtdq2ps", ty, &[integers])?;
                self.computing_intrinsic("movsd", ty, &[kept, floats])
            }
            ("cvtps2pi" | "cvttps2pi", &[floats]) => {
                let low = self.computing_intrinsic("movq", xmm, &[floats])?;
                self.computing_intrinsic(&stem.replace("pi", "dq"), ty, &[low])
            }
            ("cvtpd2pi" | "cvttpd2pi" | "cvtpi2pd", _) => {
                self.computing_intrinsic(&stem.replace("pi", "dq"), ty, args)
            }
            ("pshufw", _) => self.computing_intrinsic("pshuflw", ty, args),
            _ => self.computing_intrinsic(stem, ty, args),
        }
    }
}
