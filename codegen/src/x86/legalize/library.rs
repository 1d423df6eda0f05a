//! Expands the small calls of `memcmp` and `bcmp` that reach the back end, as they do in IR that
//! another optimizer has produced. [`gepard_edit::memcmp`] builds the code.

use gepard_analysis::LibraryFunction;
use gepard_edit::memcmp::{ResultUse, SmallMemcmp};
use gepard_ir::{Function, Op, Tail, Type, Value};

use super::legalizer::Outcome::{Kept, Replaced};
use super::legalizer::{Legalizer, Outcome};

/// Whether a call has the shape of `memcmp` with a constant length. This filter looks at no symbol,
/// so it is cheap enough for every call.
#[inline]
pub(super) fn may_be_comparison(func: &Function, call: Value) -> bool {
    func.ty(call) == Type::I32
        && func.operand_count(call) == 4
        && func.is_constant(func.operand(call, 3))
}

impl Legalizer<'_> {
    pub(super) fn inline_library_call(&mut self, call: Value) -> Outcome {
        let Some(memcmp) = self.small_memcmp(call) else { return Kept };
        let users = self.users(call).to_vec();
        let result_use = ResultUse::of(self.b.func, &users);
        if memcmp.loses_sign(result_use) {
            self.b.func.end_variables_of(|value| value == call);
        }
        match memcmp.expand(&mut self.b, result_use) {
            Some(result) => Replaced(result),
            None => Kept,
        }
    }

    fn small_memcmp(&self, call: Value) -> Option<SmallMemcmp> {
        let func = &*self.b.func;
        if !self.options.optimize
            || !may_be_comparison(func, call)
            || matches!(func.op(call), Op::Call(_, Tail::Required))
        {
            return None;
        }
        SmallMemcmp::of(func, call, LibraryFunction::called_by(func, self.b.cx, call)?)
    }
}
