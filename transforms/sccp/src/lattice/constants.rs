//! The lattice of Wegman and Zadeck: one constant, or anything.

use gepard_ir::{Constant, Context};

use super::{Lattice, Operation};

/// A value that is always the same constant, or `None` for bottom: one that varies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Constants(pub Option<Constant>);

impl Lattice for Constants {
    const ANY: Self = Self(None);

    fn of_constant(_cx: &Context, constant: Constant) -> Self {
        Self(Some(constant))
    }

    fn as_constant(self) -> Option<Constant> {
        self.0
    }

    fn join(self, _cx: &Context, other: Self) -> Self {
        if self == other { self } else { Self::ANY }
    }

    fn evaluate(cx: &Context, operation: Operation, operands: &[Self]) -> Self {
        operation.fold(cx, operands)
    }
}
