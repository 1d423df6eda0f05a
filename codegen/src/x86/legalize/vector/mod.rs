//! Vectors of any shape, lowered onto SSE2 and onto what later extensions the function may use.
//!
//! Each rewrite yields [machine instructions](machine) on the [registers](shape) of its operands,
//! or simpler vector IR that is lowered in turn. A rewrite that knows no better way returns `None`,
//! and the operation is done lane by lane.

mod arithmetic;
mod avx512;
mod convert;
mod intrinsics;
mod lanes;
mod machine;
mod masks;
mod memory;
mod shuffle;

use gepard_ir::{CastOp, Intrinsic, Op, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Outcome::{Kept, Replaced};
use super::{Legalizer, Outcome, asks_for_order};
use crate::Cause;
use crate::x86::machine_op::MachineOp;
use crate::x86::vector_layout::{VectorLayout, is_mask};

/// What is remembered about vectors whose own instructions have been replaced.
#[derive(Default)]
pub(super) struct Vectors {
    /// For a mask, the integer vector that it was narrowed from.
    wide_masks: FxHashMap<Value, Value>,
    /// Whether a parameter or a call's result holds a mask, found when first asked for.
    receives_masks: Option<bool>,
    /// The vectors whose lanes are all equal.
    splats: FxHashSet<Value>,
    /// The index of the first value that the current rewrite has made.
    first_new: usize,
}

impl Legalizer<'_> {
    /// Rewrites an instruction with a vector as its result or an operand. Calls, phis and members
    /// never come here.
    pub(super) fn vector(&mut self, inst: Value) -> Result<Outcome, Cause> {
        let func = &*self.b.func;
        let (op, ty) = (func.op(inst), func.ty(inst));
        if MachineOp::of(func, inst).is_some() {
            return Ok(Kept);
        }
        func.operands(inst).try_for_each(|operand| self.check_type(func.ty(operand)))?;
        self.vectors.first_new = func.value_bound();
        let fits_lanes = |value| {
            !func.ty(value).is_vector()
                || VectorLayout::of(func.ty(value), self.shapes.processor).is_some()
        };
        let in_registers = func.operands(inst).chain([inst]).all(fits_lanes);
        let lowered = match op {
            Op::Load(access) => return Ok(self.load_vector(inst, access)),
            Op::Store(access) => return Ok(self.store_vector(inst, access)),
            Op::Intrinsic(which, ..) if memory::is_masked(which) => {
                return Ok(self.masked_access(inst, which));
            }
            Op::Select if func.ty(func.operand(inst, 0)) == Type::I1 => {
                return Ok(if self.shapes.is_single(ty) {
                    Kept
                } else {
                    Replaced(self.select_members(inst))
                });
            }
            Op::VaArg => Some(self.next_argument(inst)?),
            Op::ExtractElement => Some(self.extract_element(inst)),
            Op::InsertElement => Some(self.insert_element(inst)),
            Op::ShuffleVector => Some(self.shuffle_vector(inst)),
            Op::Cast(CastOp::BitCast) => Some(self.bit_cast(func.operand(inst, 0), ty)),
            Op::Intrinsic(which, ..) if let Some(step) = intrinsics::reduction_step(which) => {
                Some(self.reduce(inst, step))
            }
            _ if !op.is_computation() => {
                return Err(Cause::unsupported(format!("`{}` on vectors", op.keyword())));
            }
            _ if !in_registers || self.would_add_exceptions(inst) => None,
            Op::Binary(op) if is_mask(ty) => self.mask_binary(inst, op),
            Op::Binary(op) => self.vector_binary(inst, op),
            Op::FNeg => self.vector_sign(inst, None),
            Op::ICmp(predicate) => self.compare_integers(inst, predicate),
            Op::FCmp(predicate) => self.compare_floats(inst, predicate),
            Op::Select => Some(self.select_lanes(inst)),
            Op::Cast(op) => self.vector_cast(op, func.operand(inst, 0), ty),
            Op::Intrinsic(which, ..) => self.vector_intrinsic(inst, which),
            _ => None,
        };
        Ok(Replaced(lowered.unwrap_or_else(|| self.scalarize(inst))))
    }

    /// Whether vector instructions for `inst` could raise a floating-point exception that a strict
    /// function must not see: for what follows the last lane, or for comparing a quiet NaN.
    fn would_add_exceptions(&self, inst: Value) -> bool {
        let func = &*self.b.func;
        let types = || func.operands(inst).chain([inst]).map(|value| func.ty(value));
        if !types().any(|ty| ty.scalar().is_float()) || !self.is_strict() {
            return false;
        }
        match func.op(inst) {
            Op::FNeg | Op::Select | Op::Intrinsic(Intrinsic::FAbs | Intrinsic::CopySign, ..) => {
                false
            }
            Op::FCmp(predicate) if asks_for_order(predicate) => true,
            Op::Intrinsic(Intrinsic::MinNum | Intrinsic::MaxNum, ..) => true,
            _ => types()
                .any(|ty| ty.is_vector() && !is_mask(ty) && !self.shape(ty).fills_registers()),
        }
    }
}
