//! Instructions on vectors.

use gepard_ir::Value;

use super::Selection;
use crate::Cause;

impl Selection<'_> {
    /// Whether the result or an operand of `inst` is a vector.
    pub(super) fn involves_vectors(&self, inst: Value) -> bool {
        self.func.operands(inst).chain([inst]).any(|value| self.func.ty(value).is_vector())
    }

    /// Selects an instruction that [involves vectors](Self::involves_vectors) and is no call, phi or terminator.
    pub(super) fn vector_inst(&mut self, _: Value) -> Result<(), Cause> {
        Err(Cause::unsupported("an operation on vectors"))
    }
}
