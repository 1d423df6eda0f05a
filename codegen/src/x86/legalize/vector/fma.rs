//! Fused multiply-adds, which negate their product or their addend for free.

use gepard_ir::{Op, Value};

use crate::x86::Op as X86;
use crate::x86::legalize::legalizer::Legalizer;
use crate::x86::vector_layout::element_bits;

#[derive(Clone, Copy)]
pub(super) struct FusedSigns {
    pub negates_product: bool,
    pub negates_addend: bool,
}

#[derive(Clone, Copy)]
pub(super) enum ScalarOrPacked {
    /// Overwrites the lowest lane of the first factor.
    Scalar,
    /// Overwrites the addend, which in a loop is mostly the sum so far.
    Packed,
}

impl FusedSigns {
    /// The instructions for `half`, `float` and `double`.
    pub fn instructions(self, form: ScalarOrPacked) -> [X86; 3] {
        use ScalarOrPacked::{Packed, Scalar};
        use X86::*;
        match (form, self.negates_product, self.negates_addend) {
            (Scalar, false, false) => [Vfmadd213sh, Vfmadd213ss, Vfmadd213sd],
            (Scalar, false, true) => [Vfmsub213sh, Vfmsub213ss, Vfmsub213sd],
            (Scalar, true, false) => [Vfnmadd213sh, Vfnmadd213ss, Vfnmadd213sd],
            (Scalar, true, true) => [Vfnmsub213sh, Vfnmsub213ss, Vfnmsub213sd],
            (Packed, false, false) => [Vfmadd231ph, Vfmadd231ps, Vfmadd231pd],
            (Packed, false, true) => [Vfmsub231ph, Vfmsub231ps, Vfmsub231pd],
            (Packed, true, false) => [Vfnmadd231ph, Vfnmadd231ps, Vfnmadd231pd],
            (Packed, true, true) => [Vfnmsub231ph, Vfnmsub231ps, Vfnmsub231pd],
        }
    }
}

impl Legalizer<'_> {
    /// `a * b + addend`, for lanes that the processor has the instruction for.
    pub(super) fn fused_multiply_add(&mut self, operands: [Value; 3]) -> Value {
        let ty = self.ty(operands[0]);
        self.map_registers(ty, operands, |this, registers| {
            let negated =
                registers.map(|register| this.before_negation(register, element_bits(ty)));
            let signs = FusedSigns {
                negates_product: negated[0].is_some() != negated[1].is_some(),
                negates_addend: negated[2].is_some(),
            };
            let op = this
                .for_any_floats(ty, signs.instructions(ScalarOrPacked::Packed))
                .expect("the caller has checked the lanes");
            let [a, b, addend] = [0, 1, 2].map(|at| negated[at].unwrap_or(registers[at]));
            // Only the second factor can be in memory.
            let is_load = matches!(this.func().op(a), Op::Load(_));
            let [a, b] = if is_load { [b, a] } else { [a, b] };
            this.emit_ternary(op, addend, b, a)
        })
    }

    /// The register whose floats of `bits` were negated to give `register`.
    pub(super) fn before_negation(&self, register: Value, bits: u32) -> Option<Value> {
        self.before_xor(register, &(1u64 << (bits - 1)).to_le_bytes()[..bits as usize / 8])
    }
}
