//! Fused multiply-adds, which negate their product or their addend for free.

use gepard_ir::{Op, Type, Value};

use super::emit::for_floats;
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
    /// The instruction for the lanes of `vector`, if those are `float` or `double`.
    pub fn instruction(self, vector: Type, form: ScalarOrPacked) -> Option<X86> {
        use X86::*;
        let [ss, sd, ps, pd] = match (self.negates_product, self.negates_addend) {
            (false, false) => [Vfmadd213ss, Vfmadd213sd, Vfmadd231ps, Vfmadd231pd],
            (false, true) => [Vfmsub213ss, Vfmsub213sd, Vfmsub231ps, Vfmsub231pd],
            (true, false) => [Vfnmadd213ss, Vfnmadd213sd, Vfnmadd231ps, Vfnmadd231pd],
            (true, true) => [Vfnmsub213ss, Vfnmsub213sd, Vfnmsub231ps, Vfnmsub231pd],
        };
        match form {
            ScalarOrPacked::Scalar => for_floats(vector, ss, sd),
            ScalarOrPacked::Packed => for_floats(vector, ps, pd),
        }
    }
}

impl Legalizer<'_> {
    /// `a * b + addend`, for `float` or `double`.
    pub(super) fn fused_multiply_add(&mut self, operands: [Value; 3]) -> Value {
        let ty = self.ty(operands[0]);
        self.map_registers(ty, operands, |this, registers| {
            let negated =
                registers.map(|register| this.before_negation(register, element_bits(ty)));
            let signs = FusedSigns {
                negates_product: negated[0].is_some() != negated[1].is_some(),
                negates_addend: negated[2].is_some(),
            };
            let op = signs.instruction(ty, ScalarOrPacked::Packed).expect("the lanes are floats");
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
