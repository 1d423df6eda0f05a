//! What AVX-512 adds to the lowering of vectors: masks in `k` registers, write masks, and the
//! instructions that AVX2 lacks.
//!
//! The other rewrites work on `zmm` registers as they do on smaller ones, so an operation that is
//! not taken here falls through to them. So does one whose instruction needs an extension that the
//! function lacks, such as VL for an `xmm` register or BW for bytes.
//!
//! A `select` first becomes a blend of its own. Once the whole function is legal, [`combine`] folds
//! that into the instruction before it:
//!
//! ```text
//! %m = icmp ult <16 x i32> %a, %b             %m = vpcmpud 1, %a, %b      %m = vpcmpud 1, %a, %b
//! %s = add <16 x i32> %a, %b             =>   %s = paddd %a, %b      =>   %r = paddd {%m} %a, %b, %c
//! %r = select %m, <16 x i32> %s, %c           %r = vpblendmd {%m} %c, %s
//! ```

mod arithmetic;
mod casts;
mod combine;
mod compare;
mod emit;
mod half;
mod intrinsics;
mod logic;
mod mask_shuffle;
mod masks;
mod memory;
mod names;
mod scalars;

use gepard_ir::{Features, Op, Value};

use crate::x86::legalize::legalizer::Legalizer;
use crate::x86::value_registers::{BFLOAT, HALF};
use crate::x86::vector_layout::is_mask;

impl Legalizer<'_> {
    pub(in crate::x86::legalize) fn has_avx512(&self) -> bool {
        self.has(Features::AVX512F)
    }

    /// Lowers an operation whose lanes are independent, if AVX-512 does it better than AVX2.
    pub(super) fn avx512_lanewise(&mut self, inst: Value) -> Option<Value> {
        let ty = self.ty(inst);
        match self.func().op(inst) {
            Op::Binary(_) | Op::Intrinsic(..) if ty.scalar() == HALF => self.half_arithmetic(inst),
            Op::Binary(_) | Op::Intrinsic(..) if ty.scalar() == BFLOAT => {
                self.bfloat_arithmetic(inst)
            }
            Op::Binary(op) if is_mask(ty) => self.mask_register_logic(inst, op),
            Op::Binary(op) => self.avx512_binary(inst, op),
            Op::ICmp(predicate) => self.compare_integers_into_mask(inst, predicate),
            Op::FCmp(predicate) => self.compare_floats_into_mask(inst, predicate),
            Op::Select => self.select_by_mask_register(inst),
            Op::Cast(op) => self.avx512_cast(op, self.func().operand(inst, 0), ty),
            Op::Intrinsic(which, ..) => self.avx512_integer_intrinsic(inst, which),
            _ => None,
        }
    }
}
