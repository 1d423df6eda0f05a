//! Vectors that do not fit one register, and operations on vectors that have no instruction.

use gepard_ir::{Constant, Type, Value};

use super::{Legalizer, Outcome};
use crate::Cause;
use crate::features::Features;
use crate::parts::Shapes;

/// Whether values of this fixed vector type can be compiled at all.
pub(super) fn is_supported(_: Type) -> bool {
    false
}

/// The type of each [part](crate::parts) of a vector, and how many there are.
pub(crate) fn parts(vector: Type, _: Features) -> (Type, u32) {
    (vector, 1)
}

/// One part of a constant vector that has several.
pub(crate) fn constant_part(_: Shapes<'_>, whole: Constant, _: u32) -> Constant {
    whole
}

impl Legalizer<'_> {
    /// Rewrites an instruction with a vector as its result or an operand. Calls, phis and members never come here.
    pub(super) fn vector(&mut self, _: Value) -> Result<Outcome, Cause> {
        Err(Cause::unsupported("an operation on vectors"))
    }
}
