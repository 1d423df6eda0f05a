//! Vectors of any size, lowered to SSE2 and to the later extensions that the function may use.
//!
//! Each rewrite yields [machine operations](crate::x86::machine_op) on the
//! [registers](crate::x86::vector_layout) of its operands, or simpler vector IR that is lowered in
//! turn. Without AVX, for example:
//!
//! ```text
//! %r = add <8 x i32> %a, %b    =>    %a0 = extractvalue %a, 0        ; likewise %a1, %b0, %b1
//!                                    %r0 = paddd %a0, %b0
//!                                    %r1 = paddd %a1, %b1
//!                                    %r  = insertvalue (insertvalue poison, %r0, 0), %r1, 1
//! ```
//!
//! A rewrite that knows no good sequence returns `None`, and the operation is then scalarized.

mod arithmetic;
mod avx512;
mod bit_counts;
mod bitcast;
mod build;
pub(super) mod byte_picks;
mod casts;
mod compare;
mod divide;
mod emit;
mod fma;
mod half;
mod idioms;
mod intrinsics;
mod known_bits;
mod lanes;
mod masks;
mod memory;
mod mmx;
mod reduce;
mod registers;
mod resize;
mod shifts;
mod shuffle;
mod strict;
mod tidy;
mod x86_intrinsics;

use gepard_ir::{CastOp, Function, Intrinsic, Op, Type, Value};

use self::reduce::ReductionOp;
pub(super) use self::tidy::remove_dead_code;
use super::legalizer::Outcome::{Kept, Replaced};
use super::legalizer::{Legalizer, Outcome};
use super::operations::SignOp;
use crate::Cause;
use crate::x86::value_registers::HALF;
use crate::x86::vector_layout::is_mask;

impl Legalizer<'_> {
    /// Rewrites an instruction whose result, or one of whose operands, is a vector. Calls, phis,
    /// `extractvalue` and `insertvalue` never come here.
    pub(super) fn vector(&mut self, inst: Value) -> Result<Outcome, Cause> {
        self.begin_vector_rewrite();
        if let Some(outcome) = self.avx512_masked_access(inst) {
            return Ok(outcome);
        }
        let func = self.func();
        let ty = func.ty(inst);
        let result = match func.op(inst) {
            Op::Load(access) => return Ok(self.load_vector(inst, access)),
            Op::Store(access) => return Ok(self.store_vector(inst, access)),
            Op::Intrinsic(Intrinsic::MaskedLoad | Intrinsic::MaskedGather, ..) => {
                self.masked_load(inst)
            }
            Op::Intrinsic(Intrinsic::MaskedStore | Intrinsic::MaskedScatter, ..) => {
                return Ok(self.masked_store(inst));
            }
            Op::Select if func.ty(func.operand(inst, 0)) == Type::I1 => {
                if self.regs.is_single(ty) {
                    return Ok(Kept);
                }
                self.select_members(inst)
            }
            Op::VaArg => self.va_arg(inst)?,
            Op::ExtractElement => self.extract_element(inst),
            Op::InsertElement => return Ok(self.insert_element(inst)),
            Op::Machine(_) => self.split_idiom(inst),
            Op::ShuffleVector => self.shuffle_vector(inst),
            Op::Cast(CastOp::BitCast) => self.vector_bitcast(func.operand(inst, 0), ty),
            Op::Intrinsic(which, ..) if let Some(op) = ReductionOp::of(which) => {
                self.reduce(inst, op)
            }
            op if op.is_computation() => match self.lower_lanewise(inst) {
                Some(result) => result,
                None => self.scalarize(inst),
            },
            op => return Err(Cause::unsupported(format!("`{}` on vectors", op.keyword()))),
        };
        Ok(Replaced(result))
    }

    /// Lowers an operation whose lanes are independent, if vector instructions can do it.
    fn lower_lanewise(&mut self, inst: Value) -> Option<Value> {
        let has_wide_lanes = |ty: Type| ty.is_vector() && self.try_layout(ty).is_none();
        if types_of(self.func(), inst).any(has_wide_lanes) || self.would_break_strictness(inst) {
            return None;
        }
        if self.has_avx512()
            && let Some(result) = self.avx512_lanewise(inst)
        {
            return Some(result);
        }
        let ty = self.ty(inst);
        match self.func().op(inst) {
            Op::Binary(op) if is_mask(ty) => self.mask_binary(inst, op),
            Op::Binary(op) if ty.scalar() == HALF => self.half_binary(inst, op),
            Op::FCmp(predicate) if self.ty(self.func().operand(inst, 0)).scalar() == HALF => {
                self.compare_halves(inst, predicate)
            }
            Op::Binary(op) => self.vector_binary(inst, op),
            Op::FNeg => Some(self.vector_sign(inst, SignOp::Negate)),
            Op::ICmp(predicate) => self.compare_integers(inst, predicate),
            Op::FCmp(predicate) => self.compare_floats(inst, predicate),
            Op::Select => Some(self.select_lanes(inst)),
            Op::Cast(op) => self.vector_cast(op, self.func().operand(inst, 0), ty),
            Op::Intrinsic(which, ..) => self.vector_intrinsic(inst, which),
            _ => None,
        }
    }
}

/// The types of the operands and of the result of `inst`.
fn types_of(func: &Function, inst: Value) -> impl Iterator<Item = Type> {
    func.operands(inst).chain([inst]).map(|value| func.ty(value))
}
