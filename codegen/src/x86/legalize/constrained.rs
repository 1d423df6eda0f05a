//! Constrained floating point becomes the ordinary operation, and a use that keeps it alive:
//!
//! ```text
//! %r = call @llvm.experimental.constrained.fdiv(%a, %b, ...)   =>   %r = fdiv %a, %b
//!                                                                   call @llvm.fake.use(%r)
//! ```
//!
//! That is enough because the back end never folds arithmetic on constants, and computes each
//! operation where it stands. Selection would move only a comparison, and does not in a strict
//! function. What remains is that an expansion must round as the environment says and raise just the
//! exceptions of the operation: see the users of [`Legalizer::is_strict`].

use gepard_ir::{Constrained, Flags, Intrinsic, Op, Type, Value};

use super::legalizer::Outcome::{Kept, Replaced};
use super::legalizer::{Legalizer, Outcome};

impl Legalizer<'_> {
    /// A call that is not well formed is kept, for selection to refuse.
    pub(super) fn constrained_float(&mut self, inst: Value) -> Outcome {
        let Some(operation) = Constrained::of(self.func(), self.cx(), inst) else { return Kept };
        self.has_constrained_operations = true;
        let ty = self.ty(inst);
        let result = match operation.op {
            Op::Intrinsic(which, ..) => self.intrinsic(which, ty, &operation.args),
            op if operation.is_signaling => self.b.inst(op, ty, Flags::SIGNALING, &operation.args),
            op => self.b.inst(op, ty, Flags::NONE, &operation.args),
        };
        self.intrinsic(Intrinsic::FakeUse, Type::VOID, &[result]);
        Replaced(result)
    }
}
